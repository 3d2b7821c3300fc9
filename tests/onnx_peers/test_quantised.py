"""Quantised operators and graphs against ONNX Runtime.

RANVIER_SEEDS=FIRST:END chooses other random graphs, or more of them.
"""

import itertools
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from command_line import profile
from onnxruntime import quantization
from runtimes import BACKENDS, Array, difference, make_model, run_peer, run_ranvier
from stretches import rounded_values, steps_apart, stretch_faults, with_outputs
from test_operators import single_node

rng = np.random.default_rng(0)
logging.disable(logging.WARNING)  # The quantiser's advice.


def codes(dtype: str, *shape: int) -> Array:
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def coding(dtype: str, scale: float, steps_above_lowest: int) -> list[Array]:
    return [np.array(scale, "f4"), np.array(np.iinfo(dtype).min + steps_above_lowest, dtype)]


def float_steps(model: onnx.ModelProto, inputs: Sequence[Array], folder: Path) -> list[str]:
    onnx.save(model, folder / "profiled.onnx")
    steps = profile(folder / "profiled.onnx", inputs)
    return [f"{s['node']}: {s['kernel']}" for s in steps if s["output"].startswith("float")]


def qlinear_cases(t: str) -> dict[str, tuple[list[Array | None], dict[str, Any]]]:
    """The operands, of which the first is an input, and the attributes."""
    x = [codes(t, 2, 20, 6, 5), *coding(t, 0.031, 101)]
    other = [codes(t, 20, 1, 5), *coding(t, 0.017, 140)]
    y = coding(t, 0.043, 117)
    # The peer's kernels do not saturate on weights of 7 bits, whatever the CPU.
    filters = [codes("i1", 8, 20, 3, 3) // 2, *coding("i1", 0.001, 128)]
    matrix = [codes("i1", 7, 30) // 2, rng.uniform(1e-3, 3e-3, 7).astype("f4"), np.zeros(7, "i1")]
    rows, bias = [codes(t, 4, 30), *x[1:]], rng.integers(-9000, 9000, 8).astype("i4")
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    return {
        "QLinearAdd": ([*x, *other, *y], {}),
        "QLinearMul": ([*x, *other, *y], {}),
        "QLinearAveragePool": ([*x, *y], window),
        "QLinearAveragePool counting": ([*x, *y], {**window, "count_include_pad": 1}),
        "QLinearAveragePool last": ([*x, *y], {**window, "channels_last": 1}),
        "QLinearConv": ([*x, *filters, *y, bias], {"pads": [1, 0, 0, 1]}),
        "QLinearGlobalAveragePool": ([*x, *coding(t, 0.011, 60)], {}),
        "QLinearGlobalAveragePool last": ([*x, *coding(t, 0.011, 60)], {"channels_last": 1}),
        "QLinearLeakyRelu": ([*x, *y], {"alpha": 0.3}),
        "QLinearSigmoid": ([*x, *coding(t, 1 / 256, 0)], {}),
        "QLinearSoftmax": ([*x, *coding(t, 1 / 256, 0)], {"axis": -1, "opset_attribute": 13}),
        "QLinearSoftmax flat": ([*x, *coding(t, 1 / 256, 0)], {"axis": 2, "opset_attribute": 11}),
        "QLinearWhere": ([codes(t, 6, 5) % 2 == 0, *x, *other, *y], {"varying": 2}),
        "QLinearConcat": ([*y, *x, codes(t, 2, 3, 6, 5), *other[1:]], {"axis": 1}),
        "QGemm": ([*rows, *matrix, bias[:7], *y], {"transB": 1}),
    }


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("case", qlinear_cases("u1"))
def test_qlinear_operators(tmp_path: Path, case: str, dtype: str) -> None:
    operands, attributes = qlinear_cases(dtype)[case]
    name = case.split()[0]
    opset = attributes.pop("opset_attribute", None)
    model, inputs = single_node(f"com.microsoft.{name}", operands, **attributes)
    if opset:
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    if name == "QLinearConcat":
        # Its first tensor is the third operand.
        constants = {f"x{index}": x for index, x in enumerate(operands) if x is not None}
        inputs = [constants.pop("x2")]
        model = make_model(model.graph.node, {"x2": inputs[0]}, constants, ["y0"], 21)
    (expected,) = run_peer(model, inputs)
    tuned, plain = (run_ranvier(model, inputs, backend)[0] for backend in BACKENDS)
    assert difference(tuned, plain, 0, 0) is None
    assert steps_apart(tuned, expected) is None
    if dtype == "u1":
        assert not float_steps(model, inputs, tmp_path)


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("scale", [0.03, 3e37])
def test_dequantised_bytes_rank_as_they_are(tmp_path: Path, name: str, scale: float) -> None:
    """Unless their real values overflow, and so tie."""
    x = codes("u1", 2, 9, 30)
    nodes = [
        onnx.helper.make_node("DequantizeLinear", ["x", "scale", "zero"], ["real"]),
        onnx.helper.make_node(name, ["real"], ["y"], axis=1),
    ]
    constants = dict(zip(("scale", "zero"), coding("u1", scale, 99), strict=True))
    model = make_model(nodes, {"x": x}, constants, ["y"], 19)
    expected = run_peer(model, [x])[0]
    for backend in BACKENDS:
        assert difference(run_ranvier(model, [x], backend)[0], expected, 0, 0) is None
    assert bool(float_steps(model, [x], tmp_path)) == (scale > 1)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_qlinear_reduce_mean(dtype: str) -> None:
    """ONNX Runtime defines it, but has no kernel."""
    x, x_coding, y_coding = codes(dtype, 3, 40, 5), coding(dtype, 0.03, 99), coding(dtype, 0.01, 50)
    case = single_node("com.microsoft.QLinearReduceMean", [x, *x_coding, *y_coding], axes=[1])
    mean = (x.astype("f8") - x_coding[1]).mean(1, keepdims=True) * x_coding[0]
    expected = (np.round(mean / y_coding[0]) + y_coding[1]).astype(dtype)
    for backend in BACKENDS:
        assert steps_apart(run_ranvier(*case, backend)[0], expected) is None


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("has_bias", [False, True])
def test_dynamic_products_give_the_same_bits(dtype: str, has_bias: bool) -> None:
    weights = codes(dtype, 70, 33) // 2
    scales, zeros = rng.uniform(0.01, 0.02, 33).astype("f4"), codes(dtype, 33) // 2
    bias = rng.normal(0, 1, 33).astype("f4") if has_bias else None
    x_scale, x_zero = coding("u1", 0.02, 77)
    for name, operands in {
        "DynamicQuantizeMatMul": [
            rng.normal(0, 1, (2, 5, 70)).astype("f4"),
            weights,
            scales,
            zeros,
        ],
        "MatMulIntegerToFloat": [codes("u1", 2, 5, 70), weights, x_scale, scales, x_zero, zeros],
    }.items():
        case = single_node(f"com.microsoft.{name}", [*operands, bias])
        tuned, plain = (run_ranvier(*case, backend)[0] for backend in BACKENDS)
        assert difference(tuned, plain, 0, 0) is None
        assert difference(tuned, run_peer(*case)[0], 1e-6, 1e-6) is None


@pytest.mark.parametrize(("bits", "block"), [(4, 16), (4, 32), (4, 128), (8, 32), (8, 64)])
@pytest.mark.parametrize("level", [0, 4])
def test_weights_in_blocks(tmp_path: Path, bits: int, block: int, level: int) -> None:
    for rows, depth, has_zero_points in itertools.product((1, 13), (256, 200), (False, True)):
        blocks = -(-depth // block)
        operands = [
            rng.normal(0, 1, (rows, depth)).astype("f4"),
            codes("u1", 70, blocks, block * bits // 8),
            rng.normal(0, 0.2 / 2**bits, (70, blocks)).astype("f4"),
            codes("u1", 70, -(-blocks * bits // 8)) if has_zero_points else None,
            None,
            rng.normal(0, 1, 70).astype("f4"),
        ]
        sizes: dict[str, Any] = {"K": depth, "N": 70, "bits": bits, "block_size": block}
        case = single_node("com.microsoft.MatMulNBits", operands, accuracy_level=level, **sizes)
        if level == 4 and (x := operands[0]) is not None:
            # The level only permits rounding, and the peer's depends on the CPU. So it is given.
            parts = np.pad(x, [(0, 0), (0, blocks * block - depth)]).reshape(rows, blocks, block)
            largest = np.abs(parts).max(2, keepdims=True)
            rounded = np.round(parts * (127 / largest)) * (largest / 127)
            operands[0] = rounded.reshape(rows, -1)[:, :depth]
        (expected,) = run_peer(*single_node("com.microsoft.MatMulNBits", operands, **sizes))
        for backend in BACKENDS:
            assert difference(run_ranvier(*case, backend)[0], expected, 1e-5, 1e-5) is None
    assert any("_blocks" in step for step in float_steps(*case, tmp_path))


class Network:
    """A random float network of images, and then of rows."""

    def __init__(self, seed: int, stages: Sequence[Callable[["Network"], None]] = ()) -> None:
        self.rng = np.random.default_rng(seed)
        self.shape = [
            self.between(1, 2),
            self.between(1, 20),
            self.between(4, 9),
            self.between(4, 9),
        ]
        self.x = self.rng.normal(0.3, 1, self.shape).astype("f4")
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.last = "x"
        for stage in stages or [self.choose(*STAGES) for _ in range(self.between(1, 6))]:
            stage(self)
        if stages or self.between(0, 1):
            self.head()
        self.model = make_model(self.nodes, {"x": self.x}, self.constants, [self.last], 19)
        self.model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def choose(self, *choices: Any) -> Any:
        return choices[self.between(0, len(choices) - 1)]

    def real(self, *shape: int) -> Array:
        return self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f4")

    def add(self, op_type: str, *operands: str | Array, **attributes: Any) -> str:
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                self.constants[names[-1]] = operand
        self.last = f"{op_type}{len(self.nodes)}"
        self.nodes.append(
            onnx.helper.make_node(op_type, names, [self.last], self.last, **attributes)
        )
        return self.last

    def conv(self, outputs: int = 0) -> None:
        channels, taps = self.shape[1], self.choose(1, 3, 3)
        groups = self.choose(1, 1, channels, 1 if channels % 2 else 2)
        self.shape[1] = outputs or self.choose(channels, groups * self.between(1, 40 // groups + 1))
        operands = [
            self.real(self.shape[1], channels // groups, taps, taps),
            self.real(self.shape[1]),
        ]
        self.add(
            "Conv", self.last, *operands[: self.between(1, 2)], group=groups, pads=[taps // 2] * 4
        )
        if self.between(0, 1):
            self.add("Relu", self.last)

    def branch(self) -> None:
        x = self.last
        self.conv(self.shape[1])
        if self.add(self.choose("Add", "Mul"), x, self.last).startswith("Mul"):
            self.add("Concat", self.last, x, axis=1)
            self.shape[1] *= 2

    def activation(self) -> None:
        self.add(self.choose("LeakyRelu", "Sigmoid", "HardSwish", "HardSigmoid", "Tanh"), self.last)

    def gate(self) -> None:
        x = self.last
        self.add("Mul", x, self.add(self.choose("Sigmoid", "HardSigmoid"), x))

    def pool(self) -> None:
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}
        if self.between(0, 2):
            self.add("AveragePool", self.last, count_include_pad=self.between(0, 1), **window)
        else:
            self.add("MaxPool", self.last, **window)
        self.shape[2:] = [(extent + 1) // 2 for extent in self.shape[2:]]

    def resize(self) -> None:
        self.add(
            "Resize",
            self.last,
            "",
            np.array([1, 1, 2, 1], "f4"),
            mode=self.choose("nearest", "linear"),
        )
        self.shape[2] *= 2

    def pad(self) -> None:
        self.add(
            "Pad",
            self.last,
            np.array([0, 0, 1, 0, 0, 0, 0, 2]),
            mode=self.choose("constant", "edge"),
        )
        self.shape[2:] = [self.shape[2] + 1, self.shape[3] + 2]

    def shuffle(self) -> None:
        images, channels, *plane = self.shape
        self.add("Reshape", self.last, np.array([images, 2, channels // 2, *plane]))
        self.add("Transpose", self.last, perm=[0, 2, 1, 3, 4])
        self.add("Reshape", self.last, np.array(self.shape))

    def softmax(self) -> None:
        self.add("Softmax", self.last, axis=self.choose(1, -1))

    def head(self) -> None:
        self.add("Flatten", self.add("GlobalAveragePool", self.last))
        width = self.between(2, 70)
        self.add("Gemm", self.last, self.real(width, self.shape[1]), self.real(width), transB=1)
        self.add("Add", self.add("MatMul", self.last, self.real(9, width).T.copy()), self.real(9))

    def quantised(self, form: str, folder: Path) -> onnx.ModelProto:
        kinds = quantization.QuantType
        x_type = self.choose(kinds.QUInt8, kinds.QInt8) if form == "QDQ" else kinds.QUInt8
        # Signed weights of 7 bits, like unsigned ones, do not saturate the peer's kernels.
        w_type = self.choose(kinds.QInt8, x_type)
        options = {"weight_type": w_type, "reduce_range": w_type == kinds.QInt8}
        options["per_channel"] = self.choose(False, True)
        source, target = folder / "float.onnx", folder / "quantised.onnx"
        onnx.save(self.model, source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, target, **options)
            return onnx.load(target)
        samples = iter([{"x": self.x}])

        class Samples:
            def get_next(self) -> dict[str, Array] | None:
                return next(samples, None)

        kind = quantization.QuantFormat[form]
        quantization.quantize_static(
            source, target, Samples(), kind, activation_type=x_type, **options
        )
        return onnx.load(target)


STAGES = [
    *(Network.conv, Network.conv, Network.branch, Network.activation, Network.gate),
    *(Network.pool, Network.resize, Network.pad, Network.softmax),
]


def faults_of(model: onnx.ModelProto, x: Array) -> list[str]:
    shown = with_outputs(model, rounded_values(model, [x]))
    faults = []
    for backend in BACKENDS:
        outputs = run_ranvier(shown, [x], backend)
        faults += [f"{backend}, {fault}" for fault in stretch_faults(shown, [x], outputs)]
        # What the outputs kept from being fused or moved must not matter.
        (unseen,) = run_ranvier(model, [x], backend)
        if found := difference(unseen, outputs[0], 1e-5, 1e-5):
            faults.append(f"{backend}, with one output: {found}")
    return faults


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_random_quantised_graphs(tmp_path: Path, form: str) -> None:
    first, end = map(int, os.environ.get("RANVIER_SEEDS", "0:60").split(":"))
    failures = []
    for seed in range(first, end):
        network = Network(seed)
        if faults := faults_of(network.quantised(form, tmp_path), network.x):
            failures.append(f"seed {seed}: {'; '.join(faults)}")
    assert not failures, f"{len(failures)} graphs differ:\n" + "\n".join(failures[:10])


@pytest.mark.parametrize("seed", range(4))
def test_qdq_graphs_stay_in_integers(tmp_path: Path, seed: int) -> None:
    network = Network(seed, STAGES)
    steps = float_steps(network.quantised("QDQ", tmp_path), [network.x], tmp_path)
    assert len(steps) == 1, steps  # The output's conversion.


@pytest.mark.parametrize("seed", range(4))
def test_a_qdq_channel_shuffle_is_one_step(tmp_path: Path, seed: int) -> None:
    def conv(network: Network) -> None:
        network.add("Conv", network.last, network.real(24, network.shape[1], 1, 1))
        network.shape[1] = 24

    steps = []
    for stages in ([conv, conv], [conv, Network.shuffle, conv]):
        network = Network(seed, stages)
        assert not faults_of(network.quantised("QDQ", tmp_path), network.x)
        steps.append(profile(tmp_path / "quantised.onnx", [network.x]))
    assert len(steps[1]) == len(steps[0]) + 1, steps[1]


@pytest.mark.parametrize("seed", range(4))
def test_dynamic_layers_are_two_steps(tmp_path: Path, seed: int) -> None:
    network = Network(seed, [Network.conv] * 4)
    network.quantised("dynamic", tmp_path)
    kernels = [step["kernel"] for step in profile(tmp_path / "quantised.onnx", [network.x])]
    work = [name[:3] for name in kernels if "copy" not in name]
    assert work == ["dyn", "w8_"] * 4 + ["f32"] + ["dyn", "w8_"] * 2, kernels
