"""Records what NumPy and TensorFlow give for the operators that move or resample elements.

With tensorflow 2.19 installed:

    python record_moves.py [CASES_OF_EACH] > moves.txt

Each line is an operator, its attributes, its inputs, and after "->" the shape and a checksum of
each output. moves_test.cpp builds the same inputs and compares. Float inputs are small integers,
so that sums of their products are exact.
"""

import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from record_tflite_8bit import interpret, scrambled, tensor
from tensorflow.lite.python import schema_py_generated as schema

chance = random.Random(1)
between = chance.randint


@dataclass
class Input:
    array: NDArray[Any]
    is_listed: bool = False  # Otherwise it holds the pattern of `data`.
    quantization: tuple[float, int] | None = None

    def __str__(self) -> str:
        scale, zero_point = self.quantization or (0, 0)
        values = counted(self.array.ravel() if self.is_listed else [])
        return f"{self.array.dtype} {scale} {zero_point} {counted(self.array.shape)} {values}"


def counted(numbers: Any) -> str:
    return " ".join(str(int(number)) for number in [len(numbers), *numbers])


def data(
    shape: Sequence[int], dtype: str = "float32", quantization: tuple[float, int] | None = None
) -> Input:
    count = int(np.prod(shape))
    pattern = scrambled(2 * count)[count:].astype(np.uint8)
    stored = pattern if dtype == "uint8" else pattern.view(np.int8).astype(dtype)
    return Input(stored.reshape(shape), quantization=quantization)


def listed(values: Any) -> Input:
    return Input(np.array(values, np.int32), is_listed=True)


def extents(rank: int, most: int = 5) -> list[int]:
    return [between(1, most) for _ in range(rank)]


def any_data(rank: int) -> Input:
    return data(extents(rank), chance.choice(["int8", "int16", "float32", "int64"]))


def indices_into(shape: Sequence[int], leading: Sequence[int]) -> Input:
    rows = [[chance.randrange(extent) for extent in shape] for _ in np.ndindex(*leading)]
    return listed(np.reshape(rows, [*leading, len(shape)]))


def record(name: str, attributes: Any, inputs: list[Input], outputs: Sequence[Any]) -> None:
    results = []
    for output in map(np.asarray, outputs):
        weights = scrambled(output.size).astype(np.int64)
        checksum = (output.ravel().astype(np.int64) * weights).sum()
        results.append(f"{counted(output.shape)} {checksum}")
    print(name, counted(attributes), len(inputs), *inputs, "->", len(results), *results)


def lite(name: str, kind: str, options: dict[str, int], inputs: list[Input], y: Input) -> Any:
    """TensorFlow Lite's reference kernel, for an output of the type of `y`."""
    graph = schema.SubGraphT()
    graph.tensors = [
        tensor(str(x.array.dtype), x.array.shape, x.quantization) for x in [*inputs, y]
    ]
    operator = schema.OperatorT()
    operator.inputs, operator.outputs = list(range(len(inputs))), [len(inputs)]
    operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
    operator.builtinOptions = getattr(schema, kind + "T")()
    vars(operator.builtinOptions).update(options)
    graph.operators = [operator]
    return interpret(name, graph, [x.array for x in inputs])


def strided_slice() -> None:
    x, count = any_data(4), between(1, 4)
    ellipsis = chance.choice([0, 1 << between(0, count - 1)])
    masks = [between(0, 15), between(0, 15), between(0, 15) & between(0, 15), ellipsis]
    masks.append(between(0, 15) & between(0, 15))
    steps = [chance.choice([1, 1, 2, -1, -2]) for _ in range(count)]
    begins = [between(-7, 1) if step > 0 else between(-2, 7) for step in steps]
    ends = [between(-2, 7) if step > 0 else between(-7, 1) for step in steps]
    for entry in range(count):
        if masks[2] >> entry & 1:
            begins[entry], steps[entry] = between(-1, 0), 1
            masks[0] &= ~(1 << entry)
    y = tf.strided_slice(x.array, begins, ends, steps, *masks[:2], *masks[3:], masks[2])
    record("Slice", masks, [x, listed(begins), listed(ends), listed(steps)], [y])


def rearrangements() -> None:
    x = any_data(between(1, 5))
    rank = x.array.ndim
    order = chance.sample(range(rank), rank)
    record("Transpose", [], [x, listed(order)], [x.array.transpose(order)])
    record("Reverse", [], [x, listed(order[:2])], [np.flip(x.array, order[:2])])
    copies = extents(rank, 3)
    record("Tile", [], [x, listed(copies)], [np.tile(x.array, copies)])
    modes: list[Any] = ["constant", "reflect", "symmetric", "edge"]
    for code, mode in enumerate(modes):
        pads = [[chance.randrange(n + (mode != "reflect")) for _ in "ab"] for n in x.array.shape]
        record("Pad", [code], [x, listed(pads)], [np.pad(x.array, pads, mode)])


def joins_and_splits() -> None:
    shape, axis = extents(3), between(-3, 2)
    parts = [listed(np.reshape(chance.choices(range(99), k=12), (2, 3, 2))) for _ in range(3)]
    place = between(-4, 3)
    record("Stack", [place], parts, [np.stack([part.array for part in parts], place)])
    x = data(shape)
    record("Unstack", [axis], [x], tf.unstack(x.array, axis=axis))
    sizes = [between(0, shape[axis] // 2), -1, between(0, shape[axis] // 2)]
    record("Split", [], [x, listed(axis), listed(sizes)], tf.split(x.array, sizes, axis))
    scales = [chance.choice([0.25, 0.5, round(chance.uniform(0.2, 1), 3)]) for _ in range(3)]
    a, b, y = (
        data([9, width], "uint8", (scale, between(90, 160)))
        for width, scale in zip([40, 31, 1], scales, strict=True)
    )
    joined = lite("CONCATENATION", "ConcatenationOptions", {"axis": 1}, [a, b], y)
    # The last input only gives the output's type.
    record("Concat", [1], [a, b, y], [joined])


def blocks() -> None:
    block, (n, h, w, c) = between(2, 3), extents(4, 3)
    x = data([n, h * block, w * block, c])
    record("SpaceToDepth", [block], [x], [tf.nn.space_to_depth(x.array, block)])
    x = data([n, h, w, c * block * block])
    record("DepthToSpace", [block, 0], [x], [tf.nn.depth_to_space(x.array, block)])
    shuffled = x.array.reshape(n, h, w, c, block, block).transpose(0, 1, 4, 2, 5, 3)
    record("DepthToSpace", [block, 1], [x], [shuffled.reshape(n, h * block, w * block, c)])
    sides = extents(between(1, 3), 4)
    x = data([n, *extents(len(sides), 9), *extents(between(0, 2), 3)])
    pads = []
    for extent, side in zip(x.array.shape[1:], sides, strict=False):
        before = between(0, 6)
        pads.append([before, -(extent + before) % side + side * between(0, 1)])
    y = tf.space_to_batch(x.array, sides, pads)
    record("SpaceToBatch", [], [x, listed(sides), listed(pads)], [y])
    x = data(y.shape)
    y = tf.batch_to_space(x.array, sides, pads)
    record("BatchToSpace", [], [x, listed(sides), listed(pads)], [y])


def indexed() -> None:
    x = data(extents(4))
    shape, shared = x.array.shape, between(0, 2)
    leading = [*shape[:shared], *extents(between(0, 2), 3)]
    axis = between(shared, 3)
    picks = listed(indices_into([shape[axis]], leading).array[..., 0])
    y = tf.gather(x.array, picks.array, axis=axis, batch_dims=shared)
    record("Gather", [axis, shared], [x, picks], [y])
    rows = indices_into(shape[shared : between(shared + 1, 4)], leading)
    record("GatherNd", [shared], [x, rows], [tf.gather_nd(x.array, rows.array, shared)])

    x = data(extents(3, 3), chance.choice(["float32", "int32"]))
    depth = between(1, 3)
    rows = indices_into(x.array.shape[:depth], [2, 1])
    updates = data([2, 1, *x.array.shape[depth:]], str(x.array.dtype))
    combines: list[Any] = [lambda _, b: b, np.add, np.subtract, np.multiply, np.minimum, np.maximum]
    for code, combine in enumerate(combines):
        y = x.array.copy()
        for at in np.ndindex(2, 1):
            y[tuple(rows.array[at])] = combine(y[tuple(rows.array[at])], updates.array[at])
        record("ScatterNd", [code], [x, rows, updates], [y])

    x = data([2, 90, 2], chance.choice(["float32", "int8", "uint8"]))
    k, smallest = between(1, 90), between(0, 1)
    order = np.argsort(x.array * (1.0 if smallest else -1.0), axis=1, kind="stable")[:, :k]
    record("TopK", [1, smallest], [x, listed(k)], [np.take_along_axis(x.array, order, 1), order])


def resizes() -> None:
    for dtype, zero_point in (("int8", -3), ("uint8", 7), ("int16", 0)):
        x = data([2, *extents(2, 9), 3], dtype, (0.5, zero_point))
        doubled = [2 * extent for extent in x.array.shape[1:3]]
        inputs = [x, listed(chance.choice([doubled, extents(2, 25), extents(2, 25)]))]
        corners, centres = chance.choice([(0, 0), (1, 0), (0, 1)])
        options = {"alignCorners": corners, "halfPixelCenters": centres}
        y = lite("RESIZE_BILINEAR", "ResizeBilinearOptions", options, inputs, x)
        record("Resize", [1, corners, centres], inputs, [y])
        y = lite("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions", options, inputs, x)
        record("Resize", [0, corners, centres], inputs, [y])


def convolutions() -> None:
    strides, same, taps = extents(3, 3), between(0, 1), extents(3, 3)
    padding = "SAME" if same else "VALID"
    x, kernel = data([2, *(n + 2 for n in extents(3)), 3]), data([4, *taps, 3])
    y = tf.nn.conv3d(x.array, np.moveaxis(kernel.array, 0, -1), [1, *strides, 1], padding)
    record("Conv", [same, *strides], [x, kernel], [y])

    # The same window, the other way.
    small, kernel, bias = data(y.shape), data([3, *taps, 4]), data([3])
    y = tf.nn.conv3d_transpose(
        small.array, np.moveaxis(kernel.array, 0, -2), x.array.shape, strides, padding
    )
    inputs = [small, kernel, bias, listed(x.array.shape)]
    record("TransposedConv", [same, *strides], inputs, [y + bias.array])

    for dtype, middle in (("int8", 0), ("uint8", 128)):
        wanted = listed([2, *x.array.shape[1:3], 3])
        image = data([2, *small.array.shape[1:3], 4], dtype, (0.31, middle + between(-50, 50)))
        kernel = data([3, *taps[:2], 4], dtype, (0.013, middle and between(100, 150)))
        bias, like = data([3], "int32"), data([1], dtype, (0.9, middle + between(-50, 50)))
        options = {"padding": 1 - same, "strideH": strides[0], "strideW": strides[1]}
        scaled_bias = Input(bias.array, quantization=(0.31 * 0.013, 0))
        operands = [wanted, kernel, image, scaled_bias]
        y = lite("TRANSPOSE_CONV", "TransposeConvOptions", options, operands, like)
        record("TransposedConv", [same, *strides[:2]], [image, kernel, bias, wanted, like], [y])


def main() -> None:
    families: list[Callable[[], None]] = [strided_slice] * 5
    families += [rearrangements, joins_and_splits, blocks, indexed, resizes, convolutions]
    for family in families:
        for _ in range(int(sys.argv[1]) if len(sys.argv) > 1 else 8):
            family()


if __name__ == "__main__":
    main()
