"""Writes .tflite files whose outputs are their inputs, so that a test sees what the command fed."""

from dataclasses import dataclass

import flatbuffers
import numpy as np

TYPE_CODES = {
    "float32": 0,
    "float16": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    "bool": 6,
    "int16": 7,
    "int8": 9,
}
CUSTOM = 32


@dataclass
class Tensor:
    shape: tuple  # -1 is dynamic.
    dtype: str = "float32"
    name: str | bytes = "x"
    quantization: tuple | None = None  # (scale, zero point)


class Writer:
    """A table is a dict from slot to offset, or to a (builder method, scalar) pair."""

    def __init__(self):
        self.builder = flatbuffers.Builder(1024)

    def table(self, fields):
        self.builder.StartObject(8)
        for slot, value in fields.items():
            method, value = value if isinstance(value, tuple) else ("UOffsetTRelative", value)
            getattr(self.builder, f"Prepend{method}Slot")(slot, value, 0)
        return self.builder.EndObject()

    def numbers(self, values, dtype="int32"):
        return self.builder.CreateNumpyVector(np.array(values, dtype))

    def tables(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def tensor(self, tensor):
        fields = {
            0: self.numbers([abs(extent) for extent in tensor.shape]),
            1: ("Int8", TYPE_CODES[tensor.dtype]),
            3: self.builder.CreateString(tensor.name),
            7: self.numbers(tensor.shape),
        }
        if tensor.quantization:
            scale, zero_point = tensor.quantization
            fields[4] = self.table(
                {2: self.numbers([scale], "float32"), 3: self.numbers([zero_point], "int64")}
            )
        return self.table(fields)


def model_bytes(tensors, custom_operator=None):
    """With `custom_operator`, that makes the second of two tensors from the first."""
    writer = Writer()
    inputs = outputs = list(range(len(tensors)))
    codes, operators = [], []
    if custom_operator:
        inputs, outputs = [0], [1]
        name = writer.builder.CreateString(custom_operator)
        codes = [writer.table({0: ("Int8", CUSTOM), 1: name, 3: ("Int32", CUSTOM)})]
        operators = [writer.table({1: writer.numbers(inputs), 2: writer.numbers(outputs)})]
    graph = writer.table(
        {
            0: writer.tables([writer.tensor(tensor) for tensor in tensors]),
            1: writer.numbers(inputs),
            2: writer.numbers(outputs),
            3: writer.tables(operators),
        }
    )
    model = writer.table(
        {
            0: ("Uint32", 3),
            1: writer.tables(codes),
            2: writer.tables([graph]),
            4: writer.tables([writer.table({})]),
        }
    )
    writer.builder.Finish(model, b"TFL3")
    return bytes(writer.builder.Output())
