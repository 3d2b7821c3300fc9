"""Published models, fetched from Hugging Face by name, against ONNX Runtime.

Each runs in one session, whatever shapes its inputs take. export.py makes the ONNX files of those
that are published for PyTorch.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from command_line import profile
from export import pictures
from huggingface_hub import hf_hub_download
from model_server import Array, difference, run_again, run_bytes
from onnxruntime import quantization
from onnxruntime.transformers import fusion_options, optimizer
from runtimes import open_peer
from stretches import rounded_values, stretch_faults, with_outputs
from unsigned_weights import with_unsigned_weights

Steps = Sequence[dict[str, Any]]


def minilm(name: str = "model") -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def tokens(batch: int, length: int) -> list[Array]:
    """Each item is one token shorter than the one before."""
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return [ids, mask.astype("i8"), np.zeros_like(ids)]


SENTENCES = [tokens(*size) for size in [(1, 7), (3, 20), (2, 64), (1, 7)]]


def run_each(path: Path, cases: Sequence[Sequence[Array]]) -> list[list[Array]]:
    return [run_bytes(path.read_bytes(), cases[0], "cpu"), *map(run_again, cases[1:])]


def expect_close(outputs: Iterable[Array], expected: Iterable[Array]) -> None:
    for actual, wanted in zip(outputs, expected, strict=True):
        assert difference(actual, wanted, 0, 1e-4 * float(np.abs(wanted).max())) is None


def expect_peers_results(path: Path, cases: Sequence[Sequence[Array]]) -> None:
    peer = open_peer(path)
    for inputs, outputs in zip(cases, run_each(path, cases), strict=True):
        expect_close(outputs, peer(inputs))


def expect_within_quantisation(path: Path, source: Path, cases: Sequence[Sequence[Array]]) -> None:
    """A last digit can tip a rounding, and many follow one another. So the measure is what
    quantising `source` itself costs."""
    peer, unquantised = open_peer(with_unsigned_weights(onnx.load(path))), open_peer(source)
    for inputs, (actual,) in zip(cases, run_each(path, cases), strict=True):
        (expected,), (exact,) = peer(inputs), unquantised(inputs)
        cost = np.linalg.norm(expected - exact)
        assert np.linalg.norm(actual - expected) < cost
        assert np.linalg.norm(actual - exact) < 1.1 * cost


def multiply_adds(steps: Steps, in_floats: bool) -> int:
    assert not [step for step in steps if step["multiply_adds"] and step["kernel"] == "reference"]
    return sum(step["multiply_adds"] for step in steps if ("f32" in step["kernel"]) == in_floats)


def operators_with_own_steps(steps: Steps) -> Counter[str]:
    """A fused step counts for the first of its nodes."""
    return Counter(re.findall(r"\(([\w.]+)\)", step["node"])[0] for step in steps)


def expect_fused(steps: Steps, norms: int, gelus: int) -> None:
    """For a transformer: formulas have become single steps, and shapes cost none."""
    left = operators_with_own_steps(steps)
    assert not left.keys() & {"Erf", "Tanh", "Pow", "ReduceMean", "Sqrt", "Shape", "Unsqueeze"}
    assert sum("moment_norm" in step["kernel"] for step in steps) == norms
    assert sum("gelu" in step["kernel"] for step in steps) == gelus


def expect_channels_last(steps: Steps) -> None:
    """Nothing is copied between the first convolution and the last."""
    places = [
        at for at, step in enumerate(steps) if step["multiply_adds"] and "(Conv)" in step["node"]
    ]
    assert not [step for step in steps[places[0] : places[-1]] if "copy" in step["kernel"]]


def test_sentence_encoder() -> None:
    expect_peers_results(minilm(), SENTENCES)
    expect_fused(profile(minilm(), tokens(2, 16)), norms=13, gelus=6)


def test_quantised_sentence_encoder() -> None:
    path = minilm("model_quantized")
    expect_within_quantisation(path, minilm(), SENTENCES)
    steps = profile(path, tokens(1, 16))
    assert multiply_adds(steps, in_floats=False) == 16 * 6 * 12 * 384**2  # Every weight.
    assert multiply_adds(steps, in_floats=True) == 6 * 2 * 16**2 * 384  # Attention, which has none.


def test_quantised_sentence_encoder_from_one_rounding_to_the_next() -> None:
    path = minilm("model_quantized")
    model = onnx.load(path)
    names = rounded_values(model, SENTENCES[0])
    assert len(names) == 24
    shown = with_outputs(model, names).SerializeToString()
    peers = with_outputs(with_unsigned_weights(onnx.load(path)), names)
    for inputs in SENTENCES[:3]:
        assert not stretch_faults(peers, inputs, run_bytes(shown, inputs, "cpu"))


def optimised_minilm(folder: Path, attention: str) -> Path:
    path = folder / f"minilm_{attention}.onnx"
    if not path.exists():
        options = fusion_options.FusionOptions("bert")
        options.use_multi_head_attention = attention == "MultiHeadAttention"
        model = optimizer.optimize_model(str(minilm()), "bert", 12, 384, options, opt_level=0)
        model.save_model_to_file(str(path))
    return path


@pytest.mark.parametrize("attention", ["Attention", "MultiHeadAttention"])
def test_sentence_encoder_after_the_transformer_optimiser(cache_dir: Path, attention: str) -> None:
    path = optimised_minilm(cache_dir, attention)
    fused = {node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"}
    assert fused >= {attention, "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}
    expect_peers_results(path, SENTENCES)


def test_sentence_encoder_after_the_optimiser_and_the_quantiser(cache_dir: Path) -> None:
    source, path = optimised_minilm(cache_dir, "Attention"), cache_dir / "minilm_QAttention.onnx"
    if not path.exists():
        # With unsigned weights, the peer's kernels do not saturate on any CPU.
        quantization.quantize_dynamic(
            source,
            path,
            weight_type=quantization.QuantType.QUInt8,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
    assert "QAttention" in {node.op_type for node in onnx.load(path).graph.node}
    expect_within_quantisation(path, source, SENTENCES)
    assert multiply_adds(profile(path, tokens(1, 16)), in_floats=True) == 6 * 2 * 16**2 * 384


def test_voice() -> None:
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = Path(hf_hub_download("rhasspy/piper-voices", name))
    # "Hello", with Piper's marks for the start, the gaps and the end.
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    quiet = [phonemes, np.array([phonemes.size]), np.array([0, 1, 0], "f4")]
    noisy = [*quiet[:2], np.array([0.667, 1, 0.8], "f4")]
    (expected,) = open_peer(path)(quiet)
    (plain,), (speech,), (other,) = run_each(path, [quiet, noisy, noisy])
    assert difference(plain, expected, 1e-3, 1e-3) is None

    def spectrum(sound: Array) -> Array:
        frames = sound.ravel()[: sound.size // 256 * 256].reshape(-1, 256) * np.hanning(256)
        return np.log((np.abs(np.fft.rfft(frames)) ** 2).mean(0))

    # It is another take of the same word in the same voice.
    assert not np.array_equal(speech, other)
    assert 0.5 < speech.size / expected.size < 2
    assert 0.3 < speech.std() / expected.std() < 3
    assert np.corrcoef(spectrum(speech), spectrum(expected))[0, 1] > 0.8


@pytest.mark.parametrize("name", ["resnet18", "resnet18_batch_norm"])
def test_resnet(cache_dir: Path, name: str) -> None:
    path = cache_dir / f"{name}.onnx"
    expect_peers_results(path, [[pictures(1, 9)], [pictures(3, 9)]])
    steps = profile(path, [pictures(1)])
    expect_channels_last(steps)
    assert not operators_with_own_steps(steps).keys() & {"BatchNormalization", "Relu", "Flatten"}


def test_quantised_resnet(cache_dir: Path) -> None:
    path = cache_dir / "resnet18_qdq.onnx"
    cases = [[pictures(1, 9)], [pictures(3, 9)]]
    expect_within_quantisation(path, cache_dir / "resnet18.onnx", cases)
    steps = profile(path, cases[0])
    expect_channels_last(steps)
    assert multiply_adds(steps, in_floats=True) == 0
    assert multiply_adds(steps, in_floats=False) > 1.8e9


def test_vision_transformer(cache_dir: Path) -> None:
    path = cache_dir / "vit_base.onnx"
    expect_peers_results(path, [[pictures(2, 9)]])
    expect_fused(profile(path, [pictures(1)]), norms=25, gelus=12)


def test_speech_recogniser(cache_dir: Path) -> None:
    encoder, decoder = (cache_dir / f"whisper_tiny_{part}.onnx" for part in ("encoder", "decoder"))
    bands = np.random.default_rng(0).uniform(-1, 1, (1, 20, 300)).astype("f4")
    sound = [bands.repeat(4, 1).repeat(10, 2)]
    (heard,) = open_peer(encoder)(sound)
    # Single elements are ill-conditioned: each runtime strays by 7e-5 of the largest from float64.
    (actual,) = run_each(encoder, [sound])[0]
    assert difference(actual, heard, 0, 3e-4 * float(np.abs(heard).max())) is None
    assert np.linalg.norm(actual - heard) < 2e-5 * np.linalg.norm(heard)
    steps = profile(encoder, sound)
    expect_channels_last(steps)
    expect_fused(steps, norms=9, gelus=6)
    # The start of an English transcript without times, and then "Thank you".
    ids = np.array([[50258, 50259, 50359, 50363, 1044, 291]])
    expect_peers_results(decoder, [[ids[:, :length], heard] for length in (1, 4, 6)])
    expect_fused(profile(decoder, [ids, heard]), norms=13, gelus=4)


def test_language_model_with_its_cache(cache_dir: Path) -> None:
    path = cache_dir / "distilgpt2.onnx"
    peer = open_peer(path)
    ids = np.array([[464, 3139, 286, 4881, 318], [7454, 2402, 257, 640, 11]])
    cache = peers_cache = [np.zeros((2, 12, 0, 64), "f4")] * 12
    for step in range(12):
        past, count = cache[0].shape[2], ids.shape[1]
        text = [ids, np.ones((2, past + count), "i8"), np.tile(past + np.arange(count), (2, 1))]
        outputs = run_again(text + cache) if step else run_each(path, [text + cache])[0]
        expected = peer(text + peers_cache)
        expect_close(outputs, expected)
        ids = outputs[0][:, -1:].argmax(-1)
        assert np.array_equal(ids, expected[0][:, -1:].argmax(-1))
        cache, peers_cache = outputs[1:], expected[1:]
    expect_fused(profile(path, [ids, np.ones((2, 17), "i8"), text[2] + 1, *cache]), 13, 6)


def test_speech_from_phases() -> None:
    """Kokoro takes the phase of bins that hold only rounding, so no two runtimes give one wave."""

    def decibels(wave: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(wave[0], 1024)[::256]
        power = np.abs(np.fft.rfft(frames * np.hanning(1024))[:, :512]) ** 2
        return np.asarray(10 * np.log10(power.reshape(-1, 32, 16).sum(2) + 1e-4))

    path = Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    phonemes = np.array([[0, 50, 157, 43, 135, 16, 53, 135, 46, 16, 43, 102, 16, 56, 156, 4, 0]])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype("f4")
    inputs = [phonemes, style, np.ones(1, "f4")]
    ((actual,),), (expected,) = run_each(path, [inputs]), open_peer(path)(inputs)
    assert actual.shape == expected.shape
    assert np.abs(decibels(actual) - decibels(expected)).mean() < decibels(expected).std() / 4
