"""The face that every runtime shows the benchmark, and Ranvier behind it."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.workload import Array, Workload

MAX_RANK = 8
CACHE_LINE = 64


class Engine(Protocol):
    @property
    def run(self) -> Callable[[], object]:
        """A foreign function: no Python runs in it."""

    def results(self) -> list[Array]:
        """Runs once, and returns copies of the outputs."""


@dataclass(frozen=True)
class Build:
    """Which Ranvier is measured."""

    library: Path
    isa: str | None = None


def _raise_if(message: bytes | None) -> None:
    if message is not None:
        raise RuntimeError(message.decode())


def aligned(array: Array) -> Array:
    """On a cache line, as the tensors are that LiteRT copies its inputs to."""
    if array.ctypes.data % CACHE_LINE == 0 and array.flags.c_contiguous:
        return array
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    copy = room[-room.ctypes.data % CACHE_LINE :][: array.nbytes].view(array.dtype)
    copy[:] = array.ravel()
    return copy.reshape(array.shape)


def hide_avx512(library: Path) -> None:
    """Call it before a peer is imported, which is when some ask what the CPU has."""
    hide = ctypes.CDLL(str(library)).bench_hide_avx512
    hide.restype = c_bool
    if not hide():
        raise RuntimeError("this machine cannot hide AVX-512: its CPU lacks the flag cpuid_fault")


def round_trip_seconds(library: Path) -> float:
    """Of a cache line between two cores."""
    measure = ctypes.CDLL(str(library)).bench_round_trip
    measure.restype = ctypes.c_double
    return float(measure())


class Ranvier:
    def __init__(
        self, build: Build, work: Workload, threads: int, exact: bool = False, bf16: bool = False
    ) -> None:
        """No `threads` stands for the default."""
        self._shim = shim = ctypes.CDLL(str(build.library))
        for name in ("open", "isa", "add_input", "run", "count_untuned"):
            getattr(shim, f"bench_{name}").restype = c_char_p
        shim.bench_output.restype = c_bool

        self._engine = engine = c_void_p()
        cap = build.isa.encode() if build.isa else None
        modes = c_bool(exact), c_bool(bf16)
        _raise_if(shim.bench_open(bytes(work.model), threads, cap, *modes, byref(engine)))
        self.set_inputs(work.inputs)
        self.isa: str = shim.bench_isa(engine).decode()
        self.run: Callable[[], bytes | None] = functools.partial(shim.bench_run, engine)

    def __del__(self) -> None:
        self._shim.bench_close(self._engine)

    def set_inputs(self, inputs: list[Array]) -> None:
        self._shim.bench_clear_inputs(self._engine)
        self._inputs = [aligned(array) for array in inputs]
        for array in self._inputs:
            data, extents = c_void_p(array.ctypes.data), (c_int64 * array.ndim)(*array.shape)
            _raise_if(self._shim.bench_add_input(self._engine, data, extents, c_size_t(array.ndim)))

    def results(self) -> list[Array]:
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
