"""Runs an ONNX model in Ranvier or in ONNX Runtime, and compares results."""

import functools
import os
import struct
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime

Array = npt.NDArray[Any]

BACKENDS = ("cpu", "reference")
# In the orders of ranvier::DataType and ranvier::ErrorKind.
DTYPES = [
    np.dtype(code)
    for code in ("f4", "f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?")
]
ERROR_KINDS = ("bad_model", "bad_input", "bad_option", "unsupported", "io", "limit")


class RanvierError(Exception):
    """An error that Ranvier reported, or of the kind "crash", the end of its process."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(f"{kind}: {message}")
        self.kind = kind


@functools.cache
def _server() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [os.environ["RANVIER_ONNX_SERVER"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def _numbers(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def _text(data: bytes) -> bytes:
    return _numbers(len(data)) + data


def _read(count: int) -> bytes:
    server = _server()
    assert server.stdout is not None
    data = server.stdout.read(count)
    if len(data) < count:
        _server.cache_clear()
        raise RanvierError("crash", f"status {server.wait()}")
    return data


def _read_number() -> int:
    return int(struct.unpack("q", _read(8))[0])


def _read_tensor() -> Array:
    dtype = DTYPES[_read_number()]
    shape = [_read_number() for _ in range(_read_number())]
    return np.frombuffer(_read(_read_number()), dtype).reshape(shape)


def run_ranvier(model: onnx.ModelProto, inputs: Sequence[Array], backend: str) -> list[Array]:
    """Speaks the protocol that server.cpp describes."""
    request = _text(backend.encode()) + _text(model.SerializeToString()) + _numbers(len(inputs))
    for x in inputs:
        request += _numbers(DTYPES.index(x.dtype), x.ndim, *x.shape) + _text(x.tobytes())
    pipe = _server().stdin
    assert pipe is not None
    pipe.write(request)
    pipe.flush()
    if status := _read_number():
        raise RanvierError(ERROR_KINDS[status - 1], _read(_read_number()).decode(errors="replace"))
    return [_read_tensor() for _ in range(_read_number())]


def run_peer(model: onnx.ModelProto, inputs: Sequence[Array]) -> list[Array]:
    """ONNX Runtime, without its rewrites of the graph."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return list(
        session.run(None, {info.name: x for info, x in zip(model.graph.input, inputs, strict=True)})
    )


def difference(actual: Array, expected: Array, rtol: float, atol: float) -> str | None:
    """Says how two tensors differ, if they do. Only floats have a tolerance."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if actual.dtype.kind == "f":
        wrong = ~np.isclose(actual.astype("f8"), expected.astype("f8"), rtol, atol, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {actual.size} differ: {actual[wrong][:3]}, not {expected[wrong][:3]}"


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Array],
    constants: Mapping[str, Array],
    outputs: Sequence[str],
    opset: int,
    symbolic: bool = False,
) -> onnx.ModelProto:
    """With `symbolic`, the file leaves every extent of its inputs open."""
    helper = onnx.helper
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if symbolic else x.shape
        )
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "test",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    domains = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=domains, ir_version=10)
