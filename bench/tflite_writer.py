"""Writes .tflite files of one operator."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from bench.workload import Array

ABSENT = -1


def serialize(model: Any) -> bytes:
    builder = flatbuffers.Builder(1 << 16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _table(kind: str, **fields: object) -> Any:
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        if not hasattr(table, name):
            raise AttributeError(f"{kind} has no field {name}")
        setattr(table, name, value)
    return table


class OneOperator:
    """Gathers tensors, seeded, and then writes the operator that joins them."""

    def __init__(self) -> None:
        self.inputs: list[Array] = []
        self._random = np.random.default_rng(0)
        self._graph = _table("SubGraph", tensors=[], inputs=[], outputs=[])
        self._buffers = [_table("Buffer")]

    def values(self, dtype: str, shape: Sequence[int], spread: float = 1) -> Array:
        """Uniform within `spread`, times the type's largest value for integers."""
        values = self._random.uniform(-spread, spread, shape)
        return (values if dtype == "float32" else values * np.iinfo(dtype).max).astype(dtype)

    def tensor(
        self, dtype: str, shape: Sequence[int], scale: float = 0, zero_point: int = 0
    ) -> int:
        tensor = _table("Tensor", shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        tensor.name = f"tensor{len(self._graph.tensors)}"
        if scale and dtype != "float32":
            tensor.quantization = _table(
                "QuantizationParameters", scale=[scale], zeroPoint=[zero_point]
            )
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def input(self, dtype: str, shape: Sequence[int], scale: float = 1 / 128) -> int:
        self.inputs.append(self.values(dtype, shape))
        index = self.tensor(dtype, shape, scale)
        self._graph.inputs.append(index)
        return index

    def output(
        self, dtype: str, shape: Sequence[int], scale: float = 1 / 128, zero_point: int = 0
    ) -> None:
        self._graph.outputs.append(self.tensor(dtype, shape, scale, zero_point))

    def variable(self, dtype: str, shape: Sequence[int], scale: float = 1 / 128) -> int:
        index = self.tensor(dtype, shape, scale)
        self._graph.tensors[index].isVariable = True
        return index

    def constant(self, values: Array, scale: float = 0) -> int:
        index = self.tensor(values.dtype.name, values.shape, scale)
        self._graph.tensors[index].buffer = len(self._buffers)
        self._buffers.append(_table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def integers(self, values: Sequence[object]) -> int:
        return self.constant(np.array(values, np.int32))

    def weights(self, dtype: str, shape: Sequence[int], spread: float) -> int:
        """Real values within `spread`, whatever the type."""
        if dtype == "float32":
            return self.constant(self.values(dtype, shape, spread))
        return self.constant(self.values(dtype, shape), spread / 127)

    def bias(self, dtype: str, count: int, weight_spread: float) -> int:
        """For an input of `dtype` at the default scale, and weights within `weight_spread`."""
        if dtype == "float32":
            return self.constant(self.values(dtype, [count], 0.1))
        return self.constant(self.values("int32", [count], 1e-6), weight_spread / 127 / 128)

    def write(
        self,
        name: str,
        operands: Sequence[int],
        options: str | None = None,
        intermediates: Sequence[int] = (),
        **fields: object,
    ) -> bytes:
        operator = _table("Operator", inputs=list(operands), outputs=self._graph.outputs)
        operator.intermediates = list(intermediates)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = _table(options, **fields)
        self._graph.operators = [operator]
        number = getattr(schema.BuiltinOperator, name)
        code = _table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        model = _table("Model", version=3, operatorCodes=[code], buffers=self._buffers)
        model.subgraphs = [self._graph]
        return serialize(model)
