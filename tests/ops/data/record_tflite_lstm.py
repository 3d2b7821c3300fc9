"""Records what TensorFlow Lite gives for its int8 UNIDIRECTIONAL_SEQUENCE_LSTM.

With tensorflow 2.19 installed:

    python record_tflite_lstm.py > tflite_lstm.txt

Line N has the options that the bits of N choose. It holds the checksums of the output and of the
final cell state. recurrent_test.cpp builds the same layers and compares.
"""

from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from record_tflite_8bit import scrambled
from tensorflow.lite.python import schema_py_generated as schema

STEPS, BATCH, WIDTH, UNITS = 20, 2, 9, 21
TANH = 4


def record(options: int) -> list[int]:
    projects, coupled, peeps, norms, clips_cell, clips_h = (options >> bit & 1 for bit in range(6))
    model, graph, op = schema.ModelT(), schema.SubGraphT(), schema.OperatorT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors, graph.operators, op.inputs = [], [op], [-1] * 24

    def add(dtype: str, shape: list[int], scale: float, zero_point: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.type, tensor.shape = getattr(schema.TensorType, dtype.upper()), shape
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero_point]
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def values(index: int, dtype: str, shape: list[int]) -> NDArray[Any]:
        words = scrambled(1000 * index + int(np.prod(shape)))[1000 * index :].reshape(shape)
        return words.astype("int16").astype(dtype)

    def constant(index: int, dtype: str, shape: list[int], scale: float) -> None:
        op.inputs[index] = add(dtype, shape, scale * (16 + index))
        graph.tensors[-1].buffer = len(model.buffers)
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = values(index, dtype, shape).reshape(-1).view(np.uint8)

    # The kernel clips stored values around 0, whatever the zero point is.
    h_zero = 0 if clips_h else 11
    op.inputs[0] = add("int8", [STEPS, BATCH, WIDTH], 0.015, -7)
    for gate in range(coupled, 4):
        constant(1 + gate, "int8", [UNITS, WIDTH], 2**-12)
        constant(5 + gate, "int8", [UNITS, UNITS], 2**-13)
        constant(12 + gate, "int32", [UNITS], 2**-20)
        if peeps and gate != 2:
            constant(9 + min(gate, 2), "int16", [UNITS], 2**-20)
        if norms:
            constant(20 + gate, "int16", [UNITS], 2**-20)
    if projects:
        constant(16, "int8", [UNITS, UNITS], 2**-14)
        constant(17, "int32", [UNITS], 2**-20)
    op.inputs[18] = add("int8", [BATCH, UNITS], 0.012, h_zero)
    op.inputs[19] = add("int16", [BATCH, UNITS], 2.0 ** -(9 + options % 7))
    graph.tensors[-1].isVariable = graph.tensors[-2].isVariable = True
    op.outputs = [add("int8", [STEPS, BATCH, UNITS], 0.012, h_zero)]
    op.intermediates = [add("int16", [0], scale) for scale in (3e-4, 4e-4, 5e-4, 6e-4)]
    op.intermediates.append(add("int8", [0], 0.009, -5))
    graph.inputs, graph.outputs = op.inputs[:1], op.outputs

    op.builtinOptionsType = schema.BuiltinOptions.UnidirectionalSequenceLSTMOptions
    op.builtinOptions = schema.UnidirectionalSequenceLSTMOptionsT()
    op.builtinOptions.fusedActivationFunction, op.builtinOptions.timeMajor = TANH, True
    op.builtinOptions.cellClip, op.builtinOptions.projClip = 0.6 * clips_cell, 0.7 * clips_h
    code = schema.OperatorCodeT()
    code.builtinCode = schema.BuiltinOperator.UNIDIRECTIONAL_SEQUENCE_LSTM
    code.deprecatedBuiltinCode = code.builtinCode
    model.operatorCodes = [code]

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = tf.lite.Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(op.inputs[0], values(0, "int8", [STEPS, BATCH, WIDTH]))
    interpreter.invoke()
    results = [interpreter.get_tensor(index).ravel() for index in (op.outputs[0], op.inputs[19])]
    return [int(result.astype(np.int64) @ np.arange(1, result.size + 1)) for result in results]


if __name__ == "__main__":
    for number in range(64):
        print(*record(number))
