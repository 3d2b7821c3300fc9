"""A tensor with an extent of 0 costs no memory, however large the others. It must cost no time."""

import copy
import functools
import itertools
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_server import run_bytes, server
from runtimes import Array, RanvierError, difference, run_ranvier
from test_node_cases import all_cases, model_of, tensors_of

HUGE = 1 << 34


@functools.cache
def wait_for_start(_pid: int) -> None:
    """A sanitizer maps terabytes as its process starts, which a cap would refuse."""
    with pytest.raises(RanvierError, match="bad_model"):
        run_bytes(b"no model", [], "cpu")


def cap_the_server() -> None:
    """Gives it a further GiB, and a further 10 seconds."""
    pid = server().pid
    wait_for_start(pid)
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
    for kind, cap in (
        (resource.RLIMIT_DATA, pages * resource.getpagesize() + (1 << 30)),
        (resource.RLIMIT_CPU, ticks // os.sysconf("SC_CLK_TCK") + 10),
    ):
        resource.prlimit(pid, kind, (cap, resource.getrlimit(kind)[1]))


def hollowed(inputs: list[Array]) -> Iterator[list[Array]]:
    """For each two axes of an input: that input alone, and with the others that share them."""
    for index, x in enumerate(inputs):
        for empty, huge in itertools.permutations(range(x.ndim), 2):
            shape = list(x.shape)
            shape[empty], shape[huge] = 0, HUGE
            hollow = np.empty(shape, x.dtype)
            yield [hollow if at == index else other for at, other in enumerate(inputs)]
            if len(inputs) > 1:
                changes = {x.shape[huge]: HUGE, x.shape[empty]: 0}
                yield [
                    hollow if other.shape == x.shape else alike(other, changes) for other in inputs
                ]


def alike(x: Array, changes: dict[int, int]) -> Array:
    shape = [changes.get(extent, extent) for extent in x.shape]
    return np.empty(shape, x.dtype) if 0 in shape and shape.count(HUGE) <= 1 else x


def with_constants(model: onnx.ModelProto, inputs: list[Array], first: int) -> onnx.ModelProto:
    """The inputs from `first` on become constants, and the others take any extents."""
    model = copy.deepcopy(model)
    for info, x in zip(model.graph.input[first:], inputs[first:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(x, info.name))
    del model.graph.input[first:]
    for info in [*model.graph.input, *model.graph.output]:
        for axis in info.type.tensor_type.shape.dim:
            axis.Clear()
    return model


def outcome(model: onnx.ModelProto, inputs: list[Array], backend: str) -> list[Array] | str:
    """The outputs, or the kind of error."""
    cap_the_server()
    try:
        return run_ranvier(model, inputs, backend)
    except RanvierError as error:
        return "crash" if "out of memory" in str(error) else error.kind


def fault(model: onnx.ModelProto, inputs: list[Array]) -> str | None:
    """Constants take their own ways, into kernels' weights or through folding, to the same end."""
    expected = outcome(with_constants(model, inputs, len(inputs)), inputs, "reference")
    for first in {0, 1, len(inputs)}:
        actual = outcome(with_constants(model, inputs, first), inputs[:first], "cpu")
        if "crash" in (actual, expected):
            return "it ran out of time or memory, or crashed"
        if isinstance(actual, str) or expected in ("limit", "unsupported"):
            continue
        # An empty result's other extents depend on what was known when loading, and hold nothing.
        if isinstance(expected, str):
            if all(y.size for y in actual):
                return f"with constants from input {first} on, it is no longer {expected}"
            continue
        for y, wanted in zip(actual, expected, strict=True):
            if (y.size or wanted.size) and (found := difference(y, wanted, 1e-3, 1e-4)):
                return found
    return None


def test_hollow_inputs(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RANVIER_MAX_BYTES", "4000000")
    monkeypatch.setenv("RANVIER_MAX_OPERATIONS", "20000000")
    monkeypatch.setenv("RANVIER_MAX_ITERATIONS", "100")
    faults, tried = [], 0
    for case in all_cases():
        if len(model_of(case).graph.node) > 1:
            continue
        for inputs in hollowed((tensors_of(case) or ([], []))[0]):
            tried += 1
            if found := fault(model_of(case), inputs):
                faults.append(f"{case.name} {[x.shape for x in inputs]}: {found}")
                break
    assert not faults, "\n".join(faults)
    assert tried > 10_000
