"""Grows small random ONNX graphs, rich in the patterns that passes and back ends rewrite."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from runtimes import Array, make_model

OPSET = 19
MAX_ELEMENTS = 20000


class RandomGraph:
    """Every function in it is continuous, so that rounding cannot make two results far apart.

    Each step returns a new tensor's name, or None if it does not suit its operand.
    """

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.inputs: dict[str, Array] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        spatial = [self.random.randint(1, 9) for _ in range(self.pick(0, 1, 2, 2, 2, 2, 3))]
        x = self.input(self.pick(1, 1, 2), self.pick(1, 2, 3, 4, 8, 17), *spatial)
        for _ in range(self.random.randint(2, 9)):
            source = x if self.chance(0.85) else self.pick(*self.shapes)
            made = self.random.choice(STEPS)(self, source)
            if made is not None and np.prod(self.shapes[made]) <= MAX_ELEMENTS:
                x = made
        # An inner tensor that is also an output must survive every fusion.
        inner = [
            name
            for name in self.shapes
            if name not in self.inputs and name != x and self.chance(0.1)
        ]
        outputs = [x if x not in self.inputs else self.add("Identity", x), *inner]
        self.model = make_model(
            self.nodes, self.inputs, self.constants, outputs, OPSET, symbolic=self.chance(0.4)
        )

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def each(self, count: int, *choices: int) -> list[int]:
        return [self.pick(*choices) for _ in range(count)]

    def input(self, *shape: int) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.numbers.normal(0, 1, shape).astype("f4")
        self.shapes[name] = shape
        return name

    def constant(self, values: Any, dtype: str = "f4") -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(values, dtype)
        return name

    def weights(self, *shape: int, depth: float = 1) -> str:
        return self.constant(self.numbers.normal(0, depth**-0.5, shape))

    def add(self, op_type: str, *operands: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        node = onnx.helper.make_node(op_type, operands, [name], **attributes)
        self.nodes.append(node)
        data = {
            x: onnx.numpy_helper.from_array(self.constants[x])
            for x in operands
            if x in self.constants
        }
        types = {
            x: onnx.helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
            for x, tensor in data.items()
        }
        types |= {
            x: onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, self.shapes[x])
            for x in operands
            if x in self.shapes
        }
        types[""] = onnx.TypeProto()
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op_type, OPSET), node, types, data
        )
        self.shapes[name] = tuple(axis.dim_value for axis in inferred[name].tensor_type.shape.dim)
        return name

    def axis(self, x: str) -> int:
        return self.random.randrange(-len(self.shapes[x]), len(self.shapes[x]))

    def window(self, x: str, dilations: tuple[int, ...]) -> dict[str, Any] | None:
        extents = self.shapes[x][2:]
        if not 1 <= len(extents) <= 3:
            return None
        taps = (
            self.each(len(extents), 1, 2, 3, 3)
            if self.chance(0.5)
            else [self.pick(1, 3, 5)] * len(extents)
        )
        pads = [self.random.randrange(count) for count in taps * 2]
        gaps = self.each(len(extents), *dilations)
        for axis, extent in enumerate(extents):
            if (taps[axis] - 1) * gaps[axis] >= extent + pads[axis] + pads[axis + len(extents)]:
                return None
        return {
            "kernel_shape": taps,
            "pads": pads,
            "dilations": gaps,
            "strides": self.each(len(extents), 1, 1, 2),
        }


def conv(g: RandomGraph, x: str) -> str | None:
    window = g.window(x, (1, 1, 1, 2))
    if window is None:
        return None
    channels = g.shapes[x][1]
    groups = g.pick(1, 1, channels, 2 - channels % 2)
    outputs = groups * (g.pick(1, 1, 2) if groups == channels else g.pick(1, 3, 8, 19))
    shape = (outputs, channels // groups, *window["kernel_shape"])
    bias = [g.weights(outputs)] if g.chance(0.7) else []
    return g.add(
        "Conv", x, g.weights(*shape, depth=float(np.prod(shape[1:]))), *bias, group=groups, **window
    )


def transposed_conv(g: RandomGraph, x: str) -> str | None:
    axes = len(g.shapes[x]) - 2
    if not 1 <= axes <= 2:
        return None
    channels, taps = g.shapes[x][1], g.each(axes, 2, 3, 4)
    groups = g.pick(1, 1, channels)
    weights = g.weights(channels, g.pick(1, 2, 5), *taps, depth=channels / groups * 4)
    return g.add(
        "ConvTranspose",
        x,
        weights,
        group=groups,
        strides=g.each(axes, 1, 2, 3),
        pads=g.each(axes, 0, 1) + [0] * axes,
    )


def pool(g: RandomGraph, x: str) -> str | None:
    window = g.window(x, (1,))
    if window is None:
        return None
    if g.chance(0.2):
        return g.add(g.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    if g.chance(0.5):
        return g.add("MaxPool", x, **window)
    return g.add("AveragePool", x, count_include_pad=g.pick(0, 1), **window)


def normalization(g: RandomGraph, x: str) -> str | None:
    shape = g.shapes[x]
    if len(shape) < 2:
        return None
    scale, bias = g.weights(shape[1]), g.weights(shape[1])
    if g.chance(0.6):
        return g.add(
            "BatchNormalization",
            x,
            scale,
            bias,
            g.weights(shape[1]),
            g.constant(g.numbers.uniform(0.5, 2, shape[1])),
        )
    if len(shape) > 2 and g.chance(0.3):
        return g.add("InstanceNormalization", x, scale, bias, epsilon=0.1)
    if g.chance(0.5):
        return g.add(
            "LayerNormalization", x, g.weights(shape[-1]), g.weights(shape[-1]), epsilon=0.1
        )
    centred = g.add("Sub", x, g.add("ReduceMean", x, g.constant([-1], "i8")))
    variance = g.add("ReduceMean", g.add("Pow", centred, g.constant(2)), g.constant([-1], "i8"))
    y = g.add("Div", centred, g.add("Sqrt", g.add("Add", variance, g.constant(0.1))))
    return g.add("Add", g.add("Mul", y, g.weights(shape[-1])), g.weights(shape[-1]))


def activation(g: RandomGraph, x: str) -> str:
    kind = g.random.randrange(8)
    if kind == 0:
        return g.add("Clip", x, g.constant(g.pick(0, -1)), g.constant(g.pick(6, 0.5)))
    if kind == 1:
        return g.add("Mul", x, g.add(g.pick("Sigmoid", "HardSigmoid"), x))
    if kind == 2:  # Hard swish, or something close to it.
        gate = g.add(
            "Clip", g.add("Add", x, g.constant(g.pick(3, 3, 2))), g.constant(0), g.constant(6)
        )
        return g.add("Div", g.add("Mul", x, gate), g.constant(g.pick(6, 6, 5)))
    if kind == 3:  # The same for GELU.
        gate = g.add(
            "Add", g.add("Erf", g.add("Div", x, g.constant(g.pick(2**0.5, 2)))), g.constant(1)
        )
        return g.add("Mul", g.add("Mul", x, gate), g.constant(0.5))
    if kind == 4:
        return g.add("Relu", x)
    names = (
        "Sigmoid Tanh LeakyRelu Elu Selu HardSwish HardSigmoid Softplus Softsign Abs Neg Sin Mish"
    )
    return g.add(g.pick(*names.split()), x)


def arithmetic(g: RandomGraph, x: str) -> str:
    shape = g.shapes[x]
    stretched = [g.pick(1, extent) for extent in shape[g.random.randint(0, len(shape)) :]]
    if g.chance(0.15):
        return g.add("Div", x, g.constant(g.numbers.uniform(0.5, 2, stretched)))
    if g.chance(0.1):
        return g.add("PRelu", x, g.weights(*stretched))
    if g.chance(0.5):
        other = g.pick(*[name for name, known in g.shapes.items() if known == shape])
    else:
        other = g.weights(*stretched) if g.chance(0.8) else g.input(*stretched)
    return g.add(g.pick("Add", "Add", "Sub", "Mul", "Min", "Max"), *g.random.sample([x, other], 2))


def product(g: RandomGraph, x: str) -> str | None:
    if not g.shapes[x]:
        return None
    depth, columns = g.shapes[x][-1], g.pick(1, 4, 7, 33)
    if len(g.shapes[x]) == 2 and g.chance(0.5):
        weights = g.weights(columns, depth, depth=depth)
        return g.add(
            "Gemm",
            x,
            weights,
            g.weights(columns),
            transB=1,
            alpha=g.pick(1.0, 0.5),
            beta=g.pick(1.0, 2.0),
        )
    if len(g.shapes[x]) >= 2 and g.chance(0.3):
        order = [*range(len(g.shapes[x]))]
        order[-2:] = order[-1], order[-2]
        return g.add("MatMul", g.add("Tanh", x), g.add("Transpose", x, perm=order))
    y = g.add("MatMul", x, g.weights(depth, columns, depth=depth))
    return g.add("Add", y, g.weights(columns)) if g.chance(0.6) else y


def reduction(g: RandomGraph, x: str) -> str | None:
    rank = len(g.shapes[x])
    if rank == 0:
        return None
    if g.chance(0.3):
        return g.add(g.pick("Softmax", "LogSoftmax"), x, axis=g.axis(x))
    if g.chance(0.1):
        return g.add("CumSum", x, g.constant(g.axis(x), "i8"), reverse=g.pick(0, 1))
    axes = g.constant(g.random.sample(range(rank), g.random.randint(1, min(rank, 2))), "i8")
    return g.add(
        "Reduce" + g.pick("Mean", "Mean", "Sum", "Max", "Min", "L2"),
        x,
        axes,
        keepdims=g.pick(0, 1, 1),
    )


def reshaping(g: RandomGraph, x: str) -> str | None:
    shape = g.shapes[x]
    if not shape:
        return None
    kind = g.random.randrange(5)
    if kind == 0:
        return g.add("Flatten", x, axis=g.axis(x))
    if kind == 1 and len(shape) < 5:
        return g.add("Unsqueeze", x, g.constant([g.axis(x)], "i8"))
    if kind == 2 and 1 in shape:
        return g.add("Squeeze", x, g.constant([shape.index(1)], "i8"))
    if kind == 3:
        return g.add(
            "Reshape",
            x,
            g.constant([0, *g.pick([-1], [-1, shape[-1]] if len(shape) > 1 else [1])], "i8"),
        )
    return g.add("Transpose", x, perm=g.random.sample(range(len(shape)), len(shape)))


def regrouping(g: RandomGraph, x: str) -> str | None:
    """Parts or joins axes, often between transposes, as from an image to its tokens and back."""
    if not 2 <= len(g.shapes[x]) <= 5:
        return None
    for step in range(3):
        shape = list(g.shapes[x])
        axis = g.random.randrange(1, len(shape))
        if step != 1:
            order = [0, *g.random.sample(range(1, len(shape)), len(shape) - 1)]
            x = g.add("Transpose", x, perm=order) if g.chance(0.6) else x
            continue
        if axis > 1 and g.chance(0.5):
            shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
        else:
            part = g.pick(*[n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
            shape[axis : axis + 1] = [part, shape[axis] // part]
        x = g.add("Reshape", x, g.constant([g.pick(0, -1, shape[0]), *shape[1:]], "i8"))
    return x


def movement(g: RandomGraph, x: str) -> str | None:
    shape = g.shapes[x]
    if not shape:
        return None
    axis, kind = g.axis(x), g.random.randrange(5)
    if kind == 0:
        same = [name for name, known in g.shapes.items() if known == shape]
        return g.add(
            "Concat", *g.random.sample([x, *g.random.choices(same, k=2)], g.pick(2, 3)), axis=axis
        )
    if kind == 1:
        step = g.pick(1, 1, 2, -1)
        bounds = (g.random.randrange(shape[axis]), 99999 * step, axis, step)
        return g.add("Slice", x, *[g.constant([bound], "i8") for bound in bounds])
    if kind == 2:
        picks = g.numbers.integers(-shape[axis], shape[axis], g.pick((), (3,)))
        return g.add("Gather", x, g.constant(picks, "i8"), axis=axis)
    if kind == 3:
        return g.add("Tile", x, g.constant(g.each(len(shape), 1, 1, 2), "i8"))
    return g.add(
        "Expand", x, g.constant([g.pick(1, 3) if extent == 1 else 1 for extent in shape], "i8")
    )


def padding(g: RandomGraph, x: str) -> str | None:
    shape = g.shapes[x]
    if len(shape) < 3:
        return None
    mode = g.pick("constant", "constant", "constant", "reflect", "edge")
    pads = [
        g.random.randrange(min(extent, 3)) if axis % len(shape) > 1 else 0
        for axis, extent in enumerate(shape * 2)
    ]
    filler = [g.constant(g.pick(0, -1))] if mode == "constant" and g.chance(0.4) else []
    y = g.add("Pad", x, g.constant(pads, "i8"), *filler, mode=mode)
    return g.pick(conv, pool)(g, y) or y


def resizing(g: RandomGraph, x: str) -> str | None:
    if len(g.shapes[x]) != 4:
        return None
    if g.shapes[x][1] % 4 == 0 and g.chance(0.3):
        return g.add("DepthToSpace", x, blocksize=2, mode=g.pick("DCR", "CRD"))
    mapping = g.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    return g.add(
        "Resize",
        x,
        "",
        g.constant([1, 1, *g.each(2, 1, 2, 2, 3)]),
        mode=g.pick("nearest", "linear"),
        coordinate_transformation_mode=mapping,
        nearest_mode=g.pick("floor", "round_prefer_floor"),
    )


STEPS: list[Callable[[RandomGraph, str], str | None]] = [
    *[conv, activation, arithmetic] * 4,
    *[normalization, product, reshaping, regrouping, movement, pool] * 2,
    *[transposed_conv, reduction, padding, resizing],
]
