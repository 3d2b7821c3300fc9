"""Ranvier and LiteRT behind one face. `run` is a foreign function on both: no Python runs in it."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.workload import Array

MAX_RANK = 8
CACHE_LINE = 64


def _raise_if(message: bytes | None) -> None:
    if message is not None:
        raise RuntimeError(message.decode())


def _aligned_copy(array: Array) -> Array:
    """On a cache line, as the tensors are that LiteRT copies its inputs to."""
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % CACHE_LINE :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy.reshape(array.shape)


def hide_avx512(library: Path) -> None:
    """Call it before the first `LiteRt`, which is when XNNPACK asks what the CPU has."""
    hide = ctypes.CDLL(str(library)).bench_hide_avx512
    hide.restype = c_bool
    if not hide():
        raise RuntimeError("this machine cannot hide AVX-512: its CPU lacks the flag cpuid_fault")


class Ranvier:
    def __init__(
        self,
        library: Path,
        model: bytes,
        inputs: list[Array],
        threads: int,
        isa: str | None,
        exact: bool,
    ) -> None:
        self._shim = shim = ctypes.CDLL(str(library))
        for name in ("open", "isa", "add_input", "run", "count_untuned"):
            getattr(shim, f"bench_{name}").restype = c_char_p
        shim.bench_output.restype = c_bool

        self._engine = engine = c_void_p()
        cap = isa.encode() if isa else None
        size = c_size_t(len(model))
        _raise_if(shim.bench_open(model, size, threads, cap, c_bool(exact), byref(engine)))
        self._inputs = [_aligned_copy(array) for array in inputs]
        for array in self._inputs:
            data, extents = c_void_p(array.ctypes.data), (c_int64 * array.ndim)(*array.shape)
            _raise_if(shim.bench_add_input(engine, data, extents, c_size_t(array.ndim)))
        self.isa: str = shim.bench_isa(engine).decode()
        self.run: Callable[[], bytes | None] = functools.partial(shim.bench_run, engine)

    def close(self) -> None:
        self._shim.bench_close(self._engine)

    def results(self) -> list[Array]:
        """Runs once, and returns copies of the outputs."""
        _raise_if(self.run())
        outputs: list[Array] = []
        data, extents, rank, dtype = c_void_p(), (c_int64 * MAX_RANK)(), c_size_t(), c_char_p()
        while self._shim.bench_output(
            self._engine, c_size_t(len(outputs)), byref(data), extents, byref(rank), byref(dtype)
        ):
            output = np.empty(extents[: rank.value], (dtype.value or b"").decode())
            ctypes.memmove(output.ctypes.data, data, output.nbytes)
            outputs.append(output)
        return outputs

    def untuned_steps(self) -> int:
        count = c_int64()
        _raise_if(self._shim.bench_count_untuned(self._engine, byref(count)))
        return count.value


class LiteRt:
    def __init__(
        self, model: bytes, inputs: list[Array], threads: int, reference: bool = False
    ) -> None:
        self._interpreter = interpreter = Interpreter(
            model_content=model,
            num_threads=threads,
            experimental_op_resolver_type=(
                OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
            ),
        )
        interpreter.allocate_tensors()
        for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], array)
        # XNNPACK is the only delegate that is applied unasked.
        nodes = interpreter._get_ops_details()
        self.uses_xnnpack = any(node["op_name"] == "DELEGATE" for node in nodes)
        # Beneath `invoke`, whose checks in Python would count against LiteRT.
        self.run: Callable[[], object] = interpreter._interpreter.Invoke

    def results(self) -> list[Array]:
        """Runs once, and returns copies of the outputs."""
        self.run()
        outputs = self._interpreter.get_output_details()
        return [self._interpreter.get_tensor(details["index"]) for details in outputs]
