"""Published models, fetched from Hugging Face by name, against ONNX Runtime.

ctest does not run these: see docs/onnx.md.
"""

import importlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from command_line import product_kernels, profile, run_file
from runtimes import Array, difference, run_peer

MINILM = "Xenova/all-MiniLM-L6-v2"
SIZES = [(1, 7), (3, 20), (2, 64)]


def download(repository: str, name: str) -> Path:
    return Path(importlib.import_module("huggingface_hub").hf_hub_download(repository, name))


def tokens(batch: int, length: int) -> list[Array]:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return [ids, mask.astype("i8"), np.zeros_like(ids)]


@pytest.mark.parametrize(("batch", "length"), SIZES)
def test_sentence_encoder(batch: int, length: int) -> None:
    path, inputs = download(MINILM, "onnx/model.onnx"), tokens(batch, length)
    (expected,) = run_peer(onnx.load(path), inputs)
    assert difference(run_file(path, inputs)[0], expected, 1e-4, 1e-4) is None


@pytest.mark.parametrize(("batch", "length"), SIZES)
def test_quantised_sentence_encoder(batch: int, length: int) -> None:
    path, inputs = download(MINILM, "onnx/model_quantized.onnx"), tokens(batch, length)
    (expected,) = run_peer(onnx.load(path), inputs)
    (unquantised,) = run_peer(onnx.load(download(MINILM, "onnx/model.onnx")), inputs)
    # A last digit can tip a rounding, and 24 quantisations follow one another. So the measure is
    # what quantising itself costs.
    error = np.linalg.norm(run_file(path, inputs)[0] - expected)
    assert error < np.linalg.norm(unquantised - expected)


def test_quantised_sentence_encoder_multiplies_its_weights_in_integers() -> None:
    path = download(MINILM, "onnx/model_quantized.onnx")
    steps = [step for step in profile(path, tokens(1, 16)) if "MatMulInteger" in step["node"]]
    kernels = product_kernels(steps)
    assert len(kernels) == 36
    assert not [name for name in kernels if "f32" in name or "reference" in name]


def test_voice() -> None:
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    # "Hello", with Piper's marks for the start, the gaps and the end.
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    text = [phonemes, np.array([phonemes.size])]
    quiet = [*text, np.array([0, 1, 0], "f4")]
    (expected,) = run_peer(onnx.load(path), quiet)
    assert difference(run_file(path, quiet)[0], expected, 1e-3, 1e-3) is None
    (speech,) = run_file(path, [*text, np.array([0.667, 1, 0.8], "f4")])
    assert 0.5 < speech.size / expected.size < 2
    assert 0.3 < speech.std() / expected.std() < 3
