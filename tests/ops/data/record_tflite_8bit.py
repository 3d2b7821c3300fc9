"""Records what TensorFlow Lite's reference kernels give for 8-bit operators.

With tensorflow 2.19 installed:

    python record_tflite_8bit.py [CASES_OF_EACH] > tflite_8bit.txt

Each line is one operator with its quantisation, and a checksum of its output.
tflite_8bit_test.cpp builds the same inputs and compares.
"""

import random
import sys
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.lite.python import schema_py_generated as schema

UNARY = [
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "LEAKY_RELU",
    "LOGISTIC",
    "TANH",
    "HARD_SWISH",
    "QUANTIZE",
]
BINARY = ["ADD", "SUB", "MUL", "PRELU"]
WINDOWED = ["AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN"]
LINEWISE = ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"]
ONLY_INT8 = ["ELU", "GELU", "ABS", "EXP", "LOG", "RSQRT", "SQUARED_DIFFERENCE"]
ONLY_UINT8 = ["DIV", "SUM"]  # The reference kernel of int8 SUM gives -1 for any input.
OPTIONS = {
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
    "DIV": "DivOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "GELU": "GeluOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "SUM": "ReducerOptions",
    "SOFTMAX": "SoftmaxOptions",
    "L2_NORMALIZATION": "L2NormOptions",
}

Quantization = tuple[float, int]


@dataclass
class Case:
    name: str
    dtype: str
    a: Quantization
    b: Quantization
    y: Quantization
    activation: int  # none, ReLU, ReLU1 or ReLU6
    size: int  # of a window, a reduced axis or a line
    real: float  # alpha or beta


def choose(name: str, dtype: str, chance: random.Random) -> Case:
    low = int(np.iinfo(dtype).min)

    def quantization(least: float, most: float) -> Quantization:
        scale = least * (most / least) ** chance.random()
        return float(f"{scale:.3g}"), low + chance.randrange(256)

    a, b, y = (quantization(0.004, 0.2) for _ in range(3))
    fixed = {
        "LOGISTIC": (1 / 256, low),
        "SOFTMAX": (1 / 256, low),
        "LOG_SOFTMAX": (1 / 16, low + 255),
        "TANH": (1 / 128, low + 128),
        "L2_NORMALIZATION": (1 / 128, low + 128),
        "AVERAGE_POOL_2D": a,
        "MAX_POOL_2D": a,
        # With a coarser output the kernel shifts by 32 bits or more, and gives nonsense.
        "DIV": quantization(a[0] / b[0] / 250, a[0] / b[0] / 100),
        "SUM": quantization(a[0] * 10, a[0] * 40),
    }
    # These refuse inputs that are negative, or zero.
    if name == "RSQRT":
        a = a[0], low
    if name == "DIV":
        b = b[0], 2 * (b[1] // 2)
    # This one aborts if a line's powers add up to 512.
    if name == "SOFTMAX":
        a = quantization(0.04, 0.3)
    fuses = name in ("ADD", "SUB", "MUL", "DIV") or name.endswith("POOL_2D")
    return Case(
        name,
        dtype,
        a,
        b,
        fixed.get(name, y),
        activation=chance.choice([0, 0, 1, 2, 3]) if fuses else 0,
        size=chance.choice([3, 10, 77, 1001]) if name in LINEWISE else chance.randint(2, 7),
        real=round(chance.uniform(0.3, 2), 2) if name in ("LEAKY_RELU", "SOFTMAX") else 1,
    )


def scrambled(count: int) -> NDArray[np.uint64]:
    index = np.arange(1, count + 1, dtype=np.uint64)
    return (index * index * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)


def inputs_of(case: Case) -> list[NDArray[Any]]:
    every_byte = np.arange(256, dtype=np.uint8).view(case.dtype)
    if case.name in [*BINARY, "SQUARED_DIFFERENCE", "DIV"]:
        b = every_byte | 1 if case.name == "DIV" else every_byte
        return [every_byte.repeat(256).reshape(256, 256), b.reshape(1, 256)]
    if case.name not in [*WINDOWED, *LINEWISE, "SUM"]:
        return [every_byte]
    shape = (20, case.size) if case.name in LINEWISE else (2, case.size + 6, 7, 40)
    return [scrambled(int(np.prod(shape))).astype(np.uint8).view(case.dtype).reshape(shape)]


def tensor(dtype: str, shape: tuple[int, ...], quantization: Quantization | None) -> Any:
    result = schema.TensorT()
    result.type = getattr(schema.TensorType, dtype.upper())
    result.shape = list(shape)
    if quantization:
        result.quantization = schema.QuantizationParametersT()
        result.quantization.scale = [quantization[0]]
        result.quantization.zeroPoint = [quantization[1]]
    return result


def operator(case: Case, input_count: int) -> Any:
    result = schema.OperatorT()
    result.inputs, result.outputs = list(range(input_count)), [input_count]
    if case.name in OPTIONS:
        options = getattr(schema, OPTIONS[case.name] + "T")()
        # Each kind of options packs only the fields that it has.
        options.fusedActivationFunction = case.activation
        options.alpha = options.beta = case.real
        options.strideH = options.strideW = 2
        options.filterHeight, options.filterWidth = case.size, 3
        result.builtinOptions = options
        result.builtinOptionsType = getattr(schema.BuiltinOptions, OPTIONS[case.name])
    return result


def run(case: Case) -> NDArray[Any]:
    inputs = inputs_of(case)
    graph = schema.SubGraphT()
    graph.tensors = [
        tensor(case.dtype, x.shape, q) for x, q in zip(inputs, [case.a, case.b], strict=False)
    ]
    if case.name in ("MEAN", "SUM"):
        inputs.append(np.array([1, 2], np.int32))
        graph.tensors.append(tensor("int32", (2,), None))
    graph.tensors.append(tensor(case.dtype, (), case.y))
    graph.operators = [operator(case, len(inputs))]
    return interpret(case.name, graph, inputs)


def interpret(name: str, graph: Any, inputs: list[NDArray[Any]]) -> NDArray[Any]:
    """Runs a graph of one operator, whose tensors are its inputs and then its output."""
    graph.inputs, graph.outputs = graph.operators[0].inputs, graph.operators[0].outputs
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, name)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    model = schema.ModelT()
    model.version, model.buffers = 3, [schema.BufferT()]
    model.subgraphs, model.operatorCodes = [graph], [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")

    # ELU has one kernel, which the reference resolver does not list.
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if name == "ELU" else "BUILTIN_REF"
    interpreter = tf.lite.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType[resolver],
    )
    interpreter.allocate_tensors()
    for index, x in enumerate(inputs):
        interpreter.set_tensor(index, x)
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(len(inputs)))


def main() -> None:
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    chance = random.Random(1)
    for dtype, more in (("int8", ONLY_INT8), ("uint8", ONLY_UINT8)):
        for name in UNARY + BINARY + WINDOWED + LINEWISE + more:
            for _ in range(repeats):
                case = choose(name, dtype, chance)
                output = run(case).view(np.uint8).ravel()
                checksum = int((output * scrambled(output.size)).sum())
                numbers = [*case.a, *case.b, *case.y, case.activation, case.size, case.real]
                print(name, dtype, *numbers, checksum)


if __name__ == "__main__":
    main()
