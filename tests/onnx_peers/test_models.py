"""Whole models: the faults that users met elsewhere, files, rewrites and quantised forms."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from command_line import product_kernels, profile, run_file
from model_server import run_again, run_bytes
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from runtimes import (
    BACKENDS,
    Array,
    RanvierError,
    difference,
    make_model,
    run_peer,
    run_ranvier,
)
from unsigned_weights import with_unsigned_weights

rng = np.random.default_rng(0)


def real(*shape: int) -> Array:
    return rng.normal(0, 0.5, shape).astype("f4")


def f32(values: Any) -> Array:
    return np.array(values, "f4")


def node(formula: str, **attributes: Any) -> onnx.NodeProto:
    """From the likes of "y = Add a b"."""
    outputs, call = formula.split(" = ")
    name, *operands = call.split(" ")
    domain, _, op_type = name.rpartition(".")
    return helper.make_node(op_type, operands, outputs.split(" "), domain=domain, **attributes)


def model_of(
    nodes: Sequence[onnx.NodeProto], x: Array, outputs: str = "y", **constants: Array
) -> onnx.ModelProto:
    return make_model(nodes, {"x": x}, constants, outputs.split(" "), 19)


def expect(model: onnx.ModelProto, x: Array, expected: Sequence[Array], atol: float = 1e-5) -> None:
    for backend in BACKENDS:
        for actual, wanted in zip(run_ranvier(model, [x], backend), expected, strict=True):
            assert difference(actual, wanted, 1e-5, atol) is None, backend


def saved(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_integer_products_do_not_saturate() -> None:
    x = np.full((1, 64), 255, "u1")
    model = model_of([node("y = MatMulInteger x w")], x, w=np.full((64, 16), 127, "i1"))
    expect(model, x, [np.full((1, 16), 2_072_640, "i4")])
    for isa in ["generic", *["sse41", "avx2", "avx512"] * (platform.machine() == "x86_64")]:
        assert (run_bytes(model.SerializeToString(), [x], "cpu", isa=isa)[0] == 2_072_640).all()


@pytest.mark.parametrize("is_constant", [True, False])
def test_integer_padding_holds_the_zero_point(is_constant: bool) -> None:
    given = {"x": np.full((1, 1, 3, 3), 129, "u1"), "zero": np.array(128, "u1")}
    constants = {"w": np.ones((1, 1, 3, 3), "u1")}
    if is_constant:
        constants["zero"] = given.pop("zero")
    model = make_model(
        [node("y = ConvInteger x w zero", pads=[1] * 4)], given, constants, ["y"], 19
    )
    for backend in BACKENDS:
        (y,) = run_ranvier(model, list(given.values()), backend)
        assert y.tolist() == [[[[4, 6, 4], [6, 9, 6], [4, 6, 4]]]]


@pytest.mark.parametrize(
    ("mode", "y"), [("SAME_UPPER", [1, 1, 3, 2, 5, 3]), ("SAME_LOWER", [1, 3, 2, 5, 3, 3])]
)
def test_transposed_convolution_pads_itself(mode: str, y: list[int]) -> None:
    x = f32([[[1, 2, 3]]])
    conv = node("y = ConvTranspose x w", strides=[2], auto_pad=mode)
    expect(model_of([conv], x, w=f32([[[1, 1, 1]]])), x, [f32([[y]])])


def test_an_average_counts_padding_but_not_overhang() -> None:
    x = f32([[[1, 2, 3, 4]]])
    pool = node(
        "y = AveragePool x",
        kernel_shape=[3],
        strides=[2],
        pads=[1, 1],
        ceil_mode=1,
        count_include_pad=1,
    )
    expect(model_of([pool], x), x, [f32([[[1, 3, 2]]])])


@pytest.mark.parametrize(("counts", "y"), [(1, [3, 5, 3]), (0, [3, 5, 6])])
def test_an_average_pads_each_end_on_its_own(counts: int, y: list[int]) -> None:
    x = f32([[[2, 4, 6]]])
    pool = node("y = AveragePool x", kernel_shape=[2], pads=[0, 1], count_include_pad=counts)
    expect(model_of([pool], x), x, [f32([[y]])])


def test_a_detector_may_find_nothing() -> None:
    x, other = real(0, 4), real(2, 4)
    nodes = [
        node("a = ReduceMax x", keepdims=0),
        node("b = ReduceSum x", keepdims=0),
        node("c = Concat x other", axis=0),
    ]
    expect(model_of(nodes, x, "a b c", other=other), x, [f32(-np.inf), f32(0), other])


def test_zeros_before_a_max_pool_count() -> None:
    x = np.full((1, 1, 2, 2), -1, "f4")
    nodes = [node("p = Pad x pads"), node("y = MaxPool p", kernel_shape=[2, 2], strides=[2, 2])]
    expect(model_of(nodes, x, pads=np.array([0, 0, 1, 1] * 2)), x, [x * 0])


def test_a_value_within_a_fusion_may_be_an_output() -> None:
    x, w, b = real(3, 8), real(8, 5), real(5)
    nodes = [node("inner = MatMul x w"), node("y = Add inner b")]
    expect(model_of(nodes, x, "y inner", w=w, b=b), x, [x @ w + b, x @ w])
    expect(model_of(nodes, x, w=w, b=b), x, [x @ w + b])


@pytest.mark.parametrize(("direction", "count"), [("bidirectional", 2), ("reverse", 1)])
def test_a_backward_pass_starts_at_the_sequence_length(direction: str, count: int) -> None:
    x = real(4, 2, 3)
    weights = {"w": real(count, 20, 3), "r": real(count, 20, 5), "b": real(count, 40)}
    alone = node("y h c = LSTM x w r b", hidden_size=5, direction=direction)
    y, h, c = run_peer(model_of([alone], x[:2, 1:], "y h c", **weights), [x[:2, 1:]])
    both = node("y h c = LSTM x w r b lengths", hidden_size=5, direction=direction)
    model = model_of([both], x, "y h c", lengths=np.array([4, 2], "i4"), **weights)
    for backend in BACKENDS:
        outputs = run_ranvier(model, [x], backend)
        for actual, wanted in zip(outputs, [np.concatenate([y, 0 * y]), h, c], strict=True):
            assert difference(actual[..., 1:, :], wanted, 1e-5, 1e-5) is None


def external_model(x: Array, location: str, offset: int = 0) -> onnx.ModelProto:
    """It adds a tensor like `x` from another file."""
    model = model_of([node("y = Add x w")], x, w=x)
    tensor = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, location, offset, x.nbytes)
    tensor.ClearField("raw_data")
    return model


def test_external_data_are_found_in_a_cache_of_links(tmp_path: Path) -> None:
    x, w = real(4), real(4)
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "1a").write_bytes(external_model(x, "model.data", 3).SerializeToString())
    (blobs / "2b").write_bytes(b"odd" + w.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.data").symlink_to("../../blobs/2b")
    assert np.array_equal(run_file(snapshot / "model.onnx", [x])[0], x + w)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../outside", "within the model's folder"),
        ("{root}/outside", "within the model's folder"),
        ("link", "leads out of the model's folder"),
        ("absent", "belongs beside the model"),
        ("short", "lie outside the 3 of its external file"),
    ],
)
def test_external_data_stay_in_the_folder(tmp_path: Path, location: str, message: str) -> None:
    x = real(4)
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside").write_bytes(x.tobytes())
    (folder / "link").symlink_to("../outside")
    (folder / "short").write_bytes(b"abc")
    (folder / "m").write_bytes(
        external_model(x, location.format(root=tmp_path)).SerializeToString()
    )
    with pytest.raises(RanvierError, match=message):
        run_file(folder / "m", [x])


def test_missing_operators_are_listed_at_once() -> None:
    x = real(2)
    model = model_of([node("a = Zeta x"), node("b = Relu a"), node("y = my.Alpha b")], x)
    with pytest.raises(RanvierError, match=r"unsupported: .*lacks: Zeta, my\.Alpha"):
        run_ranvier(model, [x], "cpu")


def with_function(model: onnx.ModelProto, body: Sequence[onnx.NodeProto]) -> onnx.ModelProto:
    slope = helper.make_attribute("slope", 0.5)
    model.functions.append(
        helper.make_function(
            "my", "Leak", ["a"], ["b"], body, list(model.opset_import), attribute_protos=[slope]
        )
    )
    return model


def test_functions_take_attributes_and_nodes_any_order() -> None:
    x = f32([-8, 8])
    leak = node("b = LeakyRelu a")
    leak.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    model = model_of([node("y = my.Leak a", slope=0.25), node("a = my.Leak x")], x)
    expect(with_function(model, [leak]), x, [f32([-1, 8])])


def test_a_function_that_calls_itself_is_refused() -> None:
    x = real(2)
    model = with_function(model_of([node("y = my.Leak x")], x), [node("b = my.Leak a")])
    with pytest.raises(RanvierError, match="nested beyond the limit of 48 levels"):
        run_ranvier(model, [x], "cpu")


def test_loops_and_branches_read_outer_values() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 19]>
        halve (float[2] x) => (float[2] y, float[?, 2] steps) <int64 trips = {9}, bool go = {1},
                float one = {1}, float half = {0.5}> {
          y, steps = Loop (trips, go, x) <body = pass (int64 i, bool c, float[2] v) =>
                (bool more, float[2] next, float[2] seen) {
            top = ReduceMax <keepdims = 0> (v)
            more = Greater (top, one)
            next = If (more) <then_branch = a () => (float[2] less) { less = Mul (v, half) },
                              else_branch = b () => (float[2] sum) { sum = Add (v, x) }>
            seen = Identity (v)
          }>
        }""")
    expect(model, f32([4, 2]), [f32([5, 2.5]), f32([[4, 2], [2, 1], [1, 0.5]])])


def test_a_scan_of_unknown_length_stacks_along_a_later_axis() -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 19]>
        totals (float[2] first, float[2, n] x) => (float[2] last, float[2, n] y) {
          last, y = Scan (first, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_output_axes = [1],
                body = pass (float[2] sum, float[2] term) => (float[2] next, float[2] seen) {
            next = Add (sum, term)
            seen = Identity (next)
          }>
        }""")
    x = real(2, 5)
    for backend in BACKENDS:
        _, y = run_ranvier(model, [f32([0, 0]), x], backend)
        np.testing.assert_allclose(y, x.cumsum(1), atol=1e-6)


def test_a_loop_cannot_stack_beyond_the_limit(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 19]>
        hoard (float[1000] x) => (float[?, 1000] all) <int64 trips = {99999999}, bool go = {1}> {
          all = Loop (trips, go) <body = pass (int64 i, bool c) => (bool more, float[1000] seen) {
            more = Identity (c)
            seen = Neg (x)
          }>
        }""")
    onnx.save(model, tmp_path / "hoard.onnx")
    monkeypatch.setenv("RANVIER_MAX_BYTES", "100000")
    with pytest.raises(RanvierError, match=r"104000 bytes.*RANVIER_MAX_BYTES"):
        run_file(tmp_path / "hoard.onnx", [real(1000)])


@pytest.mark.parametrize("name", ["Reshape", "Squeeze"])
def test_constants_that_do_not_fit_are_not_folded(name: str) -> None:
    nodes = [node(f"wrong = {name} c how"), node("y = Add x wrong")]
    how = np.array([64, 64] if name == "Reshape" else [0])
    model = model_of(nodes, real(1), c=real(0, 64, 64), how=how)
    with pytest.raises(RanvierError, match=r"do not fit shape|must have extent 1"):
        run_ranvier(model, [real(1)], "reference")


def small_network(x: Array) -> onnx.ModelProto:
    nodes = [
        node("a = Conv x w1 b1", pads=[1] * 4),
        node("b = Relu a"),
        node("c = MaxPool b", kernel_shape=[2, 2], strides=[2, 2]),
        node("d = Conv c w2 b2", pads=[1] * 4, group=8),
        node("e = Add d c"),
        node("f = Conv e w3"),
        node("g = Sigmoid f"),
        node("h = Concat g e", axis=1),
        node("i = GlobalAveragePool h"),
        node("j = Flatten i"),
        node("k = Gemm j w4 b4", transB=1),
        node("y = MatMul k w5"),
    ]
    shapes = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (8, 1, 3, 3), "b2": (8,), "w3": (4, 8, 1, 1)}
    weights: Mapping[str, Sequence[int]] = {**shapes, "w4": (6, 12), "b4": (6,), "w5": (6, 5)}
    model = model_of(nodes, x, "y", **{name: real(*shape) for name, shape in weights.items()})
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [2, 5])
    )
    return model


def test_damaged_files_are_errors() -> None:
    x = real(2, 3, 8, 8)
    whole = small_network(x).SerializeToString()

    class Damaged:
        def __init__(self, data: bytes) -> None:
            self.SerializeToString = lambda: data

    kinds = set()
    for _ in range(400):
        data = bytearray(whole[: rng.integers(len(whole))] if rng.random() < 0.1 else whole)
        for place in rng.integers(0, min(len(data), 600) + 1, 2):
            data[place : place + 1] = rng.bytes(1)
        model: Any = Damaged(bytes(data))
        try:
            run_ranvier(model, [x], "cpu")
        except RanvierError as error:
            kinds.add(error.kind)
    assert "bad_model" in kinds
    assert "crash" not in kinds


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantised_models_run_in_integers(tmp_path: Path, form: str, per_channel: bool) -> None:
    x = real(2, 3, 8, 8)
    source, target = saved(small_network(x), tmp_path), tmp_path / "quantised.onnx"

    class Samples:
        left = iter([{"x": x}])

        def get_next(self) -> dict[str, Array] | None:
            return next(self.left, None)

    # The quantiser ignores this type for a QLinearConv with a scale for each channel.
    types = {"weight_type": quantization.QuantType.QUInt8, "per_channel": per_channel}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **types)
    else:
        quantization.quantize_static(
            source,
            target,
            Samples(),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
            **types,
        )
    model = onnx.load(target)
    (expected,) = run_peer(with_unsigned_weights(model), [x])
    expect(model, x, [expected], atol=1.5 * float(np.ptp(np.append(expected, 0))) / 255)
    assert (
        np.array_equal(*(run_ranvier(model, [x], backend)[0] for backend in BACKENDS))
        or form == "dynamic"
    )
    kernels = product_kernels(profile(target, [x]))
    assert len(kernels) == 5
    assert not [name for name in kernels if "f32" in name or "reference" in name]


FORMULAS = {
    "hard-swish": ["a = Add x three", "b = Clip a zero six", "c = Mul x b", "y = Div c six"],
    "GELU": ["a = Div x root", "b = Erf a", "c = Add b one", "d = Mul x c", "y = Mul d half"],
    "layer norm": [
        *("a = ReduceMean x last", "b = Sub x a", "c = Pow b two", "d = ReduceMean c last"),
        *("e = Add d tiny", "f = Sqrt e", "g = Div b f", "h = Mul g gain", "y = Add h gain"),
    ],
}


@pytest.mark.parametrize("error", [0, 0.01])
@pytest.mark.parametrize("name", FORMULAS)
def test_only_true_formulas_become_one_step(tmp_path: Path, name: str, error: float) -> None:
    x = 4 * real(3, 16)
    numbers = {"zero": 0, "half": 0.5, "one": 1, "six": 6, "tiny": 1e-3}
    numbers |= {"three": 3 + error, "root": 2**0.5 + error, "two": 4 if error else 2}
    constants = {key: f32(value) for key, value in numbers.items()}
    model = model_of(
        [node(line) for line in FORMULAS[name]],
        x,
        "y",
        last=np.array([-1]),
        gain=real(16),
        **constants,
    )
    expect(model, x, list(ReferenceEvaluator(model).run(None, {"x": x})))
    assert (len(profile(saved(model, tmp_path), [x])) == 1) == (error == 0)


def test_a_scale_from_an_extent_costs_no_step(tmp_path: Path) -> None:
    x = real(3, 16)
    lines = ["s = Shape x", "n = Gather s last", "r = Sqrt f", "y = Div x r"]
    nodes = [*map(node, lines[:2]), node("f = Cast n", to=1), *map(node, lines[2:])]
    model = make_model(nodes, {"x": x}, {"last": np.array([-1])}, ["y"], 19, symbolic=True)
    expect(model, x, [x / 4])
    assert np.allclose(run_again([x[:, :4].copy()])[0], x[:, :4] / 2)
    assert len(profile(saved(model, tmp_path), [x])) == 1


def test_a_cast_to_float16_rounds_what_was_wider() -> None:
    x = np.array([1, 2049], "f2")
    wide = [node("a = Cast x", to=1), node("b = Sqrt a"), node("c = Cast b", to=10)]
    model = model_of([*wide, node("y = Cast c", to=1)], x)
    expect(model, x, [np.sqrt(x).astype("f4")], atol=0)


def test_tuned_casts_keep_the_edge_cases() -> None:
    x = f32([np.nan, -np.inf, -1, 0, 0.9, 254.9, 255, 1e10, np.inf] * 3)
    nodes = [node("a = Cast x", to=2), node("m = Cast x", to=9), node("b = Cast m", to=1)]
    nodes += [node("i = Cast a", to=6), node("c = Cast i", to=1)]
    stored = np.array([0, 0, 0, 0, 0, 254, 255, 255, 255] * 3, "u1")
    expect(model_of(nodes, x, "a b c"), x, [stored, f32(x != 0), f32(stored)])


def test_constant_indices_scatter() -> None:
    x, updates = real(3, 4, 2), real(4, 2)
    at = np.array([[0, 3], [1, 0], [-1, -2], [0, 0]])
    y = x.copy()
    y[at[:, 0], at[:, 1]] = updates
    nodes = [node("y = ScatterND x at updates")]
    expect(model_of(nodes, x, at=at, updates=updates), x, [y])
    with pytest.raises(RanvierError, match="index 4"):
        run_ranvier(model_of(nodes, x, at=at + 1, updates=updates), [x], "cpu")
