"""What the node tests leave out, against ONNX Runtime: its own operators, and rarer attributes."""

import itertools
from typing import Any

import numpy as np
import onnx
import pytest
from runtimes import BACKENDS, Array, RanvierError, difference, make_model, run_peer, run_ranvier

rng = np.random.default_rng(0)


def real(*shape: int) -> Array:
    return rng.normal(0, 0.7, shape).astype("f4")


def ints(values: Any, dtype: str = "i8") -> Array:
    return np.array(values, dtype)


def single_node(
    name: str,
    operands: list[Array | None],
    outputs: int = 1,
    opset: int = 21,
    varying: int = 1,
    symbolic: bool = False,
    **attributes: Any,
) -> tuple[onnx.ModelProto, list[Array]]:
    """The first `varying` operands are inputs, and the others constants."""
    domain, _, op_type = name.rpartition(".")
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    given = [(name, x) for name, x in zip(names, operands, strict=True) if x is not None]
    results = [f"y{index}" for index in range(outputs)]
    node = onnx.helper.make_node(op_type, names, results, domain=domain, **attributes)
    inputs = dict(given[:varying])
    return make_model([node], inputs, dict(given[varying:]), results, opset, symbolic), list(
        inputs.values()
    )


def check(name: str, operands: list[Array | None], atol: float = 2e-5, **options: Any) -> None:
    expected = run_peer(*single_node(name, operands, **options))
    for backend, symbolic in itertools.product(BACKENDS, (False, True)):
        outputs = run_ranvier(*single_node(name, operands, symbolic=symbolic, **options), backend)
        for actual, wanted in zip(outputs, expected, strict=True):
            found = difference(actual, wanted, 1e-4, atol)
            assert found is None, f"{name} {options} on {backend}: {found}"


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("LSTM", {}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "Relu"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        (
            "GRU",
            {
                "activations": ["Sigmoid", "ScaledTanh"],
                "activation_alpha": [0.8],
                "activation_beta": [1.5],
            },
        ),
        ("RNN", {}),
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Sigmoid"]}),
        ("RNN", {"activations": ["Softsign"]}),
    ],
)
def test_recurrent_layers(name: str, attributes: dict[str, Any], direction: str) -> None:
    ways = 2 if direction == "bidirectional" else 1
    rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[name] * 5
    operands: list[Array | None] = [
        real(4, 2, 3),
        real(ways, rows, 3),
        real(ways, rows, 5),
        real(ways, 2 * rows),
        ints([4, 2], "i4"),
        real(ways, 2, 5),
    ]
    if name == "LSTM":
        operands += [real(ways, 2, 5), real(ways, 15)]
    each_way = {
        key: value * ways if isinstance(value, list) else value for key, value in attributes.items()
    }
    for varying, lengths in itertools.product((1, len(operands)), (operands[4], None)):
        operands[4] = lengths
        check(
            name,
            operands,
            outputs=3 if name == "LSTM" else 2,
            varying=varying,
            hidden_size=5,
            direction=direction,
            **each_way,
        )


@pytest.mark.parametrize("scales", [(2,), (2, 20)])
def test_quantized_lstm(scales: tuple[int, ...]) -> None:
    codes = [rng.integers(-60, 60, (2, depth, 20)).astype("i1") for depth in (3, 5)]
    coding = [rng.uniform(0.005, 0.01, scales).astype("f4"), np.zeros(scales, "i1")]
    # ONNX Runtime also rounds the activations to 8 bits.
    check(
        "com.microsoft.DynamicQuantizeLSTM",
        [real(4, 2, 3), *codes, real(2, 40), None, None, None, None, *coding, *coding],
        atol=0.01,
        outputs=3,
        hidden_size=5,
        direction="bidirectional",
    )


def test_gelu_variants() -> None:
    check("com.microsoft.Gelu", [real(3, 8)])
    check("com.microsoft.QuickGelu", [real(3, 8)])
    check("com.microsoft.FastGelu", [real(3, 8)])
    check("com.microsoft.FastGelu", [real(3, 8), real(8)])
    check("com.microsoft.BiasGelu", [real(3, 8), real(8)])


def test_fused_matmul() -> None:
    name = "com.microsoft.FusedMatMul"
    check(name, [real(2, 3, 4), real(4, 5)], alpha=0.25)
    check(name, [real(2, 4, 3), real(2, 5, 4)], varying=2, transA=1, transB=1)
    check(name, [real(4), real(2, 5, 4)], varying=2, transB=1, alpha=-2.0)


def test_layer_norm_variants() -> None:
    x, skip = real(2, 3, 8), real(2, 3, 8)
    check("SimplifiedLayerNormalization", [x, real(8)], axis=-1, epsilon=1e-3)
    check("com.microsoft.SkipLayerNormalization", [x, skip, real(8), real(8), real(8)], varying=2)
    check("com.microsoft.SkipSimplifiedLayerNormalization", [x, skip, real(8), real(8)], varying=2)
    words, segments = ints([[1, 5, 2], [0, 3, 3]], "i4"), ints([[0, 0, 1], [0, 1, 1]], "i4")
    mask = ints([[1, 1, 1], [1, 1, 0]], "i4")
    check(
        "com.microsoft.EmbedLayerNormalization",
        [words, segments, real(6, 8), real(5, 8), real(2, 8), real(8), real(8), mask],
        outputs=3,
        varying=2,
    )


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [None, [5, 3], [5, 4, 1, 0], [[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]]])
def test_attention(mask: list[Any] | None, unidirectional: int) -> None:
    given = None if mask is None else ints(mask, "i4")
    options = {"num_heads": 2, "unidirectional": unidirectional}
    weights, bias = real(6, 24), real(24)
    check(
        "com.microsoft.Attention",
        [real(2, 3, 6), weights, bias, given, real(2, 2, 2, 2, 4)],
        outputs=2,
        **options,
    )
    check(
        "com.microsoft.Attention",
        [real(2, 5, 6), weights, bias, given, None, real(1, 2, 5, 5)],
        qkv_hidden_sizes=[6, 6, 12],
        num_heads=2,
    )
    q, k, v = real(2, 3, 8), real(2, 3, 8), real(2, 3, 8)
    if mask != [5, 4, 1, 0]:
        check(
            "com.microsoft.MultiHeadAttention",
            [q, k, v, bias, given, real(2, 2, 3, 5), real(2, 2, 2, 4), real(2, 2, 2, 4)],
            outputs=3,
            varying=3,
            **options,
        )


@pytest.mark.parametrize("scales", [(), (24,)])
def test_quantized_attention(scales: tuple[int, ...]) -> None:
    x, weights = (rng.integers(0, 256, shape).astype("u1") for shape in ((2, 3, 6), (6, 24)))
    coding = [np.array(0.01, "f4"), rng.uniform(0.003, 0.006, scales).astype("f4")]
    zeros = [ints(120, "u1"), rng.integers(100, 150, scales).astype("u1")]
    operands = [x, weights, real(24), *coding, ints([5, 3], "i4"), *zeros, real(2, 2, 2, 2, 4)]
    check("com.microsoft.QAttention", operands, outputs=2, num_heads=2, unidirectional=1)


def test_quantized_embedding() -> None:
    words, segments = ints([[1, 5, 2], [0, 3, 3]], "i4"), ints([[0, 0, 1], [0, 1, 1]], "i4")
    tables = [rng.integers(0, 256, shape).astype("u1") for shape in ((6, 8), (5, 8), (2, 8), 8, 8)]
    scales = [np.array(0.002 * n, "f4") for n in range(1, 6)]
    zeros = [ints(100 + 9 * n, "u1") for n in range(5)]
    operands = [words, segments, *tables, ints([[1, 1, 1], [1, 1, 0]], "i4"), *scales, *zeros]
    check("com.microsoft.QEmbedLayerNormalization", operands, outputs=2, varying=2)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("steps", [[2], [[0, 1, 2], [4, 2, 3]]])
def test_rotary_embedding(steps: list[Any], interleaved: int) -> None:
    for x in (real(2, 3, 16), real(2, 2, 3, 8)):
        check(
            "com.microsoft.RotaryEmbedding",
            [x, ints(steps), real(6, 4), real(6, 4)],
            varying=2,
            interleaved=interleaved,
        )


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_block_quantized_matmul(bits: int, has_zero_points: bool) -> None:
    codes = rng.integers(0, 256, (5, 3, 16 * bits // 8)).astype("u1")
    zeros = rng.integers(0, 256, (5, (3 * bits + 7) // 8)).astype("u1") if has_zero_points else None
    check(
        "com.microsoft.MatMulNBits",
        [real(2, 3, 40), codes, real(5, 3) / 2**bits, zeros, None, real(5)],
        K=40,
        N=5,
        bits=bits,
        block_size=16,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "mapping",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"],
)
def test_resize(mode: str, mapping: str) -> None:
    x = real(2, 3, 5, 7)
    for nearest in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        options = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": nearest}
        for factors in ([1, 1, 2, 4], [1, 1, 3, 0.5]):
            check("Resize", [x, None, np.array(factors, "f4")], **options)
        check("Resize", [x, None, None, ints([2, 3, 8, 1])], varying=2, **options)


def test_older_opsets() -> None:
    x = real(2, 3, 4, 5)
    check("Upsample", [x], opset=7, scales=[1.0, 1.0, 2.0, 3.0])
    check("Upsample", [x, np.array([1, 1, 2, 2], "f4")], opset=9, mode="linear")
    check("Resize", [x, np.array([1, 1, 0.6, 0.6], "f4")], opset=10)
    check("Pad", [x], opset=9, pads=[0, 1, -1, 2, 0, 0, 1, -2], value=1.5)
    check("Slice", [x], opset=9, starts=[1, -3], ends=[9, -1], axes=[1, 3])
    check("Clip", [x], opset=9, min=-0.5)
    check("TopK", [x], opset=9, outputs=2, k=2, axis=1)
    check("Split", [x], opset=11, outputs=2, axis=-1, split=[1, 4])
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        check(name, [x], opset=11, axis=2)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...qd,...kd->...qk", [(2, 3, 4, 5), (2, 1, 6, 5)]),
        ("i...j,j", [(2, 3, 4, 5), (5,)]),
        ("bi,ijk,bj->bk", [(2, 3), (3, 4, 5), (2, 4)]),
        ("i,j,ij->", [(3,), (4,), (3, 4)]),
        ("ab,cd,de,eb->ca", [(2, 3), (4, 5), (5, 6), (6, 3)]),
        ("ijk,jl->li", [(2, 3, 4), (3, 5)]),
        ("ijk->ki", [(2, 3, 4)]),
        ("ij,ij->ij", [(2, 1), (2, 3)]),
        (",i->i", [(), (3,)]),
        ("abcdefg,abcdefg->abcdefg", [(2, 1, 2, 1, 2, 1, 2)] * 2),
    ],
)
def test_einsum(equation: str, shapes: list[tuple[int, ...]]) -> None:
    check("Einsum", [real(*shape) for shape in shapes], varying=len(shapes), equation=equation)


def test_einsum_stretches_an_axis_that_it_sums() -> None:
    operands = [real(2, 1), real(3, 4), real(4)]
    model, inputs = single_node("Einsum", [*operands], varying=3, equation="ij,jk,k->i")
    for backend in BACKENDS:
        (actual,) = run_ranvier(model, inputs, backend)
        np.testing.assert_allclose(actual, np.einsum("ij,jk,k->i", *operands), atol=1e-5)


def test_rare_forms() -> None:
    check("Pad", [real(2, 3), ints([3, 7, 4, 2])], mode="wrap")
    check("Einsum", [real(2, 3, 4), real(2, 4, 5, 6)], varying=2, equation="bqc,bchw->bhqw")
    check("Einsum", [real(2, 3, 3), real(3)], varying=2, equation="...ii,i")
    check("DFT", [real(2, 105, 2), ints(90), ints(1)], inverse=1)
    check("STFT", [real(2, 64, 1), ints(5), real(12)], atol=1e-4)
    boxes = np.array([[0, 1, 9, 7], [-4, -3, 20, 5], [3, 3, 3.2, 3.4]], "f4")
    for mode, mapping in itertools.product(("avg", "max"), ("half_pixel", "output_half_pixel")):
        check(
            "RoiAlign",
            [real(2, 3, 6, 7), boxes, ints([1, 0, 1])],
            opset=16,
            mode=mode,
            coordinate_transformation_mode=mapping,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
        )
    big = ints([2**64 - 1, 2**63, 7], "u8")
    for name in ("Div", "Mod", "Max", "Less"):
        check(name, [big, ints([3, 2**64 - 5, 2], "u8")], varying=2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_operators_have_their_distributions(backend: str) -> None:
    def draw(name: str, x: Array, **attributes: Any) -> Array:
        return run_ranvier(*single_node(name, [x], seed=1.0, **attributes), backend)[0]

    x = np.full(40000, 0.3, "f4")
    normal = draw("RandomNormalLike", x, mean=3.0, scale=2.0)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    assert np.mean(np.abs(normal - 3) < 2) == pytest.approx(0.683, abs=0.01)
    uniform = draw("RandomUniformLike", x, low=-1.0, high=3.0)
    assert np.quantile(uniform, [0, 0.25, 0.5, 1]) == pytest.approx([-1, 0, 1, 3], abs=0.05)
    assert draw("Bernoulli", x).mean() == pytest.approx(0.3, abs=0.01)
    classes = draw("Multinomial", np.log(np.array([[1, 6, 3]], "f4")), sample_size=40000)
    assert np.bincount(classes[0]) / 40000 == pytest.approx([0.1, 0.6, 0.3], abs=0.01)


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "message"),
    [
        ("GatherElements", [real(2, 2), ints([[0, 2]])], {}, "index 2 is out of range"),
        ("ScatterElements", [real(2), ints([0]), real(2)], {}, "updates must have"),
        ("Range", [ints(0), ints(5), ints(0)], {}, "step must not be 0"),
        ("Einsum", [real(2, 3)], {"equation": "ij->k"}, "must occur once"),
        ("Einsum", [real(2, 3)], {"equation": "ijk"}, "does not name the axes"),
        ("Resize", [real(2, 3), None, -(real(2) ** 2)], {}, "factor must be positive"),
        ("Resize", [real(2, 3), None, real(2)], {"mode": "area"}, "nearest or linear or cubic"),
        ("RoiAlign", [real(1, 1, 2, 2), real(1, 4), ints([1])], {}, "index 1 is out of range"),
        ("GRU", [real(1, 1, 2), real(1, 6, 2), real(1, 5, 2)], {}, "recurrent weights"),
        ("Expand", [real(2), ints([3])], {}, "do not broadcast"),
    ],
)
def test_bad_operands_are_named(
    name: str, operands: list[Array | None], attributes: dict[str, Any], message: str
) -> None:
    for backend in BACKENDS:
        with pytest.raises(RanvierError, match=message):
            run_ranvier(*single_node(name, operands, varying=len(operands), **attributes), backend)


@pytest.mark.parametrize("offset", range(4))
def test_weights_may_lie_at_any_byte_of_the_file(offset: int) -> None:
    node = onnx.helper.make_node
    branch = onnx.helper.make_graph(
        [node("MatMul", ["rows", "captured"], ["inner"])],
        "branch",
        [],
        [onnx.helper.make_empty_tensor_value_info("inner")],
    )
    nodes = [
        node("Conv", ["image", "filter"], ["conv"]),
        node("Conv", ["image", "pointwise"], ["mixed"]),
        node("Conv", ["image", "depthwise"], ["apart"], group=48),
        node("Gemm", ["rows", "transposed"], ["gemm"], transB=1),
        node("MatMul", ["rows", "shared"], ["product"]),
        node("Neg", ["shared"], ["negated"]),
        node("MatMul", ["fixed", "folded"], ["constant"]),
        node("MatMul", ["rows", "captured"], ["outer"]),
        node("If", ["yes"], ["chosen"], then_branch=branch, else_branch=branch),
    ]
    inputs = {"image": real(1, 48, 6, 7), "rows": real(3, 48), "yes": np.array(True)}
    constants = {
        "filter": real(9, 48, 3, 3),
        "pointwise": real(99, 48, 1, 1),
        "depthwise": real(48, 1, 5, 5),
        "transposed": real(90, 48),
        "fixed": real(1, 48),
    } | {name: real(48, 30) for name in ("shared", "folded", "captured")}
    model = make_model(nodes, inputs, constants, [each.output[0] for each in nodes], 21)
    model.producer_name = "p" * (1 + offset)
    expected = run_peer(model, list(inputs.values()))
    for backend in BACKENDS:
        outputs = run_ranvier(model, list(inputs.values()), backend)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert difference(actual, wanted, 1e-4, 1e-4) is None, backend


@pytest.mark.parametrize("offset", range(4))
def test_attributes_and_sparse_values_may_lie_at_any_byte_too(offset: int) -> None:
    helper, to_tensor = onnx.helper, onnx.numpy_helper.from_array
    x, dense, stored = real(2, 48), real(48, 30), real(48, 30)
    nodes = [
        helper.make_node("Constant", [], ["dense"], value=to_tensor(dense)),
        helper.make_node("MatMul", ["x", "dense"], ["first"]),
        helper.make_node("MatMul", ["x", "sparse"], ["second"]),
    ]
    model = make_model(nodes, {"x": x}, {}, ["first", "second"], 21)
    places = to_tensor(2 * np.arange(stored.size))
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(to_tensor(stored, "sparse"), places, [48, 60])
    )
    model.producer_name = "p" * (1 + offset)
    spread = np.stack([stored, np.zeros_like(stored)], -1).reshape(48, 60)
    for backend in BACKENDS:
        first, second = run_ranvier(model, [x], backend)
        assert difference(first, x @ dense, 1e-4, 1e-4) is None, backend
        assert difference(second, x @ spread, 1e-4, 1e-4) is None, backend


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_phase_of_a_silent_bin_is_zero(backend: str) -> None:
    """As PyTorch exports `angle`. Any other quotient of zeros is still NaN."""
    make = onnx.helper.make_node
    nodes = [
        make("STFT", ["x", "hop", "", "hop"], ["spectrum"]),
        make("Transpose", ["spectrum"], ["turned"], perm=[0, 2, 1, 3]),
        make("Gather", ["turned", "zero"], ["re"], axis=3),
        make("Gather", ["turned", "one"], ["im"], axis=3),
        make("Div", ["im", "re"], ["tangent"]),
        make("Atan", ["tangent"], ["phase"]),
        make("Div", ["im", "re"], ["quotient"]),
        make("Div", ["x", "x"], ["ones"]),
        make("Atan", ["ones"], ["angle"]),
    ]
    x = np.concatenate([real(1, 20, 1), np.zeros((1, 20, 1), "f4")], axis=1)
    constants = {"hop": ints(20), "zero": ints(0), "one": ints(1)}
    model = make_model(nodes, {"x": x}, constants, ["phase", "quotient", "angle"], 21)
    phase, quotient, angle = run_ranvier(model, [x], backend)
    bins = np.fft.rfft(x[0, :20, 0].astype("f8"))
    np.testing.assert_allclose(phase[0, :, 0], np.arctan(bins.imag / bins.real), atol=1e-4)
    assert (phase[0, :, 1] == 0).all()
    assert np.isnan(quotient[0, :, 1]).all()
    assert np.isnan(angle[0, 20:]).all()
