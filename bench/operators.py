"""One operator to a row, at a size that real models use, judged by LiteRT's reference kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import LiteRt
from bench.tflite_writer import ABSENT, OneOperator
from bench.workload import Array, Workload

TANH = 4  # The schema's number for that activation.
# The default rounding differs from the reference's by one step.
INTEGER_TOLERANCE = 1
FLOAT_TOLERANCE = 1e-4  # Of the largest magnitude.

Writer = Callable[[OneOperator, str], bytes]


def grouped_conv(groups: int, op: OneOperator, dtype: str) -> bytes:
    x, spread = op.input(dtype, [1, 28, 28, 256]), 0.05
    weights = op.weights(dtype, [256, 3, 3, 256 // groups], spread)
    operands = [x, weights, op.bias(dtype, 256, spread)]
    op.output(dtype, [1, 28, 28, 256])
    return op.write("CONV_2D", operands, "Conv2DOptions", strideW=1, strideH=1)


def transposed_conv(op: OneOperator, dtype: str) -> bytes:
    shape, spread = [1, 64, 64, 64], 0.05
    weights = op.weights(dtype, [64, 4, 4, 128], spread)
    x = op.input(dtype, [1, 32, 32, 128])
    op.output(dtype, shape)
    operands = [op.integers(shape), weights, x, op.bias(dtype, 64, spread)]
    return op.write("TRANSPOSE_CONV", operands, "TransposeConvOptions", strideW=2, strideH=2)


def depthwise(height: int, width: int, channels: int, taps: int, stride: int) -> Writer:
    def write(op: OneOperator, dtype: str) -> bytes:
        x, spread = op.input(dtype, [1, height, width, channels]), 0.6 / taps
        weights = op.weights(dtype, [1, taps, taps, channels], spread)
        operands = [x, weights, op.bias(dtype, channels, spread)]
        op.output(dtype, [1, height // stride, width // stride, channels])
        fields = {"strideW": stride, "strideH": stride, "depthMultiplier": 1}
        return op.write("DEPTHWISE_CONV_2D", operands, "DepthwiseConv2DOptions", (), **fields)

    return write


def conv_3d(op: OneOperator, dtype: str) -> bytes:
    x, spread = op.input(dtype, [1, 8, 28, 28, 32]), 0.05
    operands = [x, op.weights(dtype, [3, 3, 3, 32, 32], spread), op.bias(dtype, 32, spread)]
    op.output(dtype, [1, 8, 28, 28, 32])
    return op.write("CONV_3D", operands, "Conv3DOptions", strideD=1, strideW=1, strideH=1)


def batch_matmul(op: OneOperator, dtype: str) -> bytes:
    operands = [op.input(dtype, [12, 128, 64]), op.input(dtype, [12, 128, 64])]
    op.output(dtype, [12, 128, 128], 1 / 16)
    return op.write("BATCH_MATMUL", operands, "BatchMatMulOptions", adjY=True)


def plain(
    name: str,
    shape: Sequence[int],
    constants: Sequence[Sequence[object]],
    result: Sequence[int],
    options: str | None = None,
    **fields: object,
) -> Writer:
    """An operator of one input, and of lists of integers."""

    def write(op: OneOperator, dtype: str) -> bytes:
        operands = [op.input(dtype, shape), *map(op.integers, constants)]
        op.output(dtype, result)
        return op.write(name, operands, options, (), **fields)

    return write


def bilinear(side: int, channels: int, factor: int) -> Writer:
    size = [side * factor] * 2
    x, y = [1, side, side, channels], [1, *size, channels]
    return plain("RESIZE_BILINEAR", x, [size], y, "ResizeBilinearOptions", halfPixelCenters=True)


def softmax(shape: Sequence[int], op: OneOperator, dtype: str) -> bytes:
    x = op.input(dtype, shape, 1 / 16)
    op.output(dtype, shape, 1 / 256, -128)
    return op.write("SOFTMAX", [x], "SoftmaxOptions", beta=1.0)


def broadcast(name: str, other: Sequence[int], op: OneOperator, dtype: str) -> bytes:
    operands = [op.input(dtype, [1, 56, 56, 96]), op.input(dtype, other)]
    op.output(dtype, [1, 56, 56, 96], 1 / 64)
    return op.write(name, operands, f"{name.capitalize()}Options")


def rnn(op: OneOperator, dtype: str) -> bytes:
    x, spread = op.input(dtype, [1, 100, 256]), 0.06
    weights = [op.weights(dtype, [256, 256], spread) for _ in range(2)]
    operands = [x, *weights, op.bias(dtype, 256, spread), op.variable(dtype, [1, 256])]
    op.output(dtype, [1, 100, 256])
    name = "UNIDIRECTIONAL_SEQUENCE_RNN"
    return op.write(name, operands, "SequenceRNNOptions", fusedActivationFunction=TANH)


def svdf(op: OneOperator, dtype: str) -> bytes:
    weights = [op.weights(dtype, [512, width], 0.1) for width in (256, 32)]
    state = op.variable(dtype, [1, 512 * 32])
    operands = [op.input(dtype, [1, 256]), *weights, op.bias(dtype, 256, 0.1), state]
    op.output(dtype, [1, 256])
    return op.write("SVDF", operands, "SVDFOptions", rank=2)


def lstm(units: int, steps: int, op: OneOperator, dtype: str) -> bytes:
    x, spread = op.input(dtype, [1, steps, units]), units**-0.5
    weights = [op.weights(dtype, [units, units], spread) for _ in range(8)]
    biases = [op.bias(dtype, units, spread) for _ in range(4)]
    is_float = dtype == "float32"
    h = op.variable(dtype, [1, units])
    c = op.variable(dtype if is_float else "int16", [1, units], 2**-11)
    op.output(dtype, [1, steps, units])
    inner = [] if is_float else [("int16", 2**-12)] * 4 + [("int8", 1 / 128)]
    return op.write(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *weights, *[ABSENT] * 3, *biases, ABSENT, ABSENT, h, c, *[ABSENT] * 4],
        "UnidirectionalSequenceLSTMOptions",
        [op.tensor(kind, [0], scale) for kind, scale in inner],
        fusedActivationFunction=TANH,
    )


IMAGE = [1, 64, 64, 64]
NO_BORDER = [[0, 0], [0, 0]]

BOTH_TYPES: dict[str, Writer] = {
    **{
        f"grouped_conv_28x28x256_{groups}_groups": partial(grouped_conv, groups)
        for groups in (8, 32, 64)
    },
    "transposed_conv_32x32x128_to_64x64x64": transposed_conv,
    "depthwise_64x64x24_stride_2": depthwise(64, 64, 24, 3, 2),
    "depthwise_7x7_64x64x8": depthwise(64, 64, 8, 7, 1),
    "depthwise_368x640x64": depthwise(368, 640, 64, 3, 1),
    "depthwise_368x640x64_stride_2": depthwise(368, 640, 64, 3, 2),
    "depthwise_5x5_368x640x64": depthwise(368, 640, 64, 5, 1),
    "batch_matmul_12x128x64": batch_matmul,
    "transpose_channels_64x64x64": plain("TRANSPOSE", IMAGE, [[0, 3, 1, 2]], IMAGE),
    "transpose_heads_128x12x64": plain(
        "TRANSPOSE", [1, 128, 12, 64], [[0, 2, 1, 3]], [1, 12, 128, 64]
    ),
    "depth_to_space_128x128x12": plain(
        "DEPTH_TO_SPACE",
        [1, 128, 128, 12],
        [],
        [1, 256, 256, 3],
        "DepthToSpaceOptions",
        blockSize=2,
    ),
    "space_to_depth_64x64x64": plain(
        "SPACE_TO_DEPTH", IMAGE, [], [1, 32, 32, 256], "SpaceToDepthOptions", blockSize=2
    ),
    "space_to_batch_64x64x64": plain(
        "SPACE_TO_BATCH_ND", IMAGE, [[2, 2], NO_BORDER], [4, 32, 32, 64]
    ),
    "batch_to_space_4x32x32x64": plain(
        "BATCH_TO_SPACE_ND", [4, 32, 32, 64], [[2, 2], NO_BORDER], IMAGE
    ),
    "resize_bilinear_32x32x64_by_2": bilinear(32, 64, 2),
    "resize_bilinear_32x32x3_by_8": bilinear(32, 3, 8),
    "resize_nearest_32x32x64_by_2": plain(
        "RESIZE_NEAREST_NEIGHBOR",
        [1, 32, 32, 64],
        [[64, 64]],
        IMAGE,
        "ResizeNearestNeighborOptions",
    ),
    "mean_over_pixels_64x64x64": plain("MEAN", IMAGE, [[1, 2]], [1, 64], "ReducerOptions"),
    "mean_over_rows_128x768": plain("MEAN", [128, 768], [[1]], [128], "ReducerOptions"),
    "max_over_channels_64x64x64": plain("REDUCE_MAX", IMAGE, [[3]], IMAGE[:3], "ReducerOptions"),
    "l2_norm_128x768": plain("L2_NORMALIZATION", [128, 768], [], [128, 768], "L2NormOptions"),
    "softmax_12x128x128": partial(softmax, [12, 128, 128]),
    "softmax_128x128x21": partial(softmax, [1, 128, 128, 21]),
    "max_pool_2x2_64x64x16": plain(
        "MAX_POOL_2D",
        [1, 64, 64, 16],
        [],
        [1, 32, 32, 16],
        "Pool2DOptions",
        strideW=2,
        strideH=2,
        filterWidth=2,
        filterHeight=2,
    ),
    "mul_by_channel_56x56x96": partial(broadcast, "MUL", [1, 1, 1, 96]),
    "add_by_pixel_56x56x96": partial(broadcast, "ADD", [1, 56, 56, 1]),
    **{
        f"lstm_{units}_units_{steps}_steps": partial(lstm, units, steps)
        for units in (256, 1024)
        for steps in (1, 100)
    },
}

FLOAT_ONLY: dict[str, Writer] = {
    "local_response_norm_64x64x64": plain(
        "LOCAL_RESPONSE_NORMALIZATION",
        IMAGE,
        [],
        IMAGE,
        "LocalResponseNormalizationOptions",
        radius=2,
        bias=2.0,
        alpha=0.01,
        beta=0.75,
    ),
    "conv_3d_8x28x28x32": conv_3d,
    "rnn_256_units_100_steps": rnn,
    "svdf_256_units": svdf,
}

ROWS: dict[str, tuple[Writer, str]] = {
    **{f"{name}_f32": (write, "float32") for name, write in (BOTH_TYPES | FLOAT_ONLY).items()},
    **{f"{name}_int8": (write, "int8") for name, write in BOTH_TYPES.items()},
}


def names() -> list[str]:
    return sorted(ROWS)


def workload(name: str, scratch: Path) -> Workload:
    write, dtype = ROWS[name]
    op = OneOperator()
    model = scratch / f"{name}.tflite"
    model.write_bytes(write(op, dtype))
    # The reference kernel of this one leaves out the last element of the window.
    setting = "builtin" if name.startswith("local_response_norm") else "reference"
    (expected,) = LiteRt(model, op.inputs, 1, setting).results()
    tolerance = INTEGER_TOLERANCE if dtype == "int8" else FLOAT_TOLERANCE * np.abs(expected).max()

    def accepts(outputs: list[Array]) -> bool:
        if [(output.dtype.name, output.shape) for output in outputs] != [(dtype, expected.shape)]:
            return False
        return bool(np.abs(outputs[0].astype(np.float64) - expected).max() <= tolerance)

    return Workload(name, model, op.inputs, accepts, is_quantised=dtype == "int8")
