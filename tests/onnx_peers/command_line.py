"""The `ranvier` program, for what needs a model's path or its profile."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from runtimes import Array, RanvierError


def _call(command: str, model: Path, inputs: Sequence[Array], folder: Path, *flags: str) -> str:
    emulator = os.environ.get("RANVIER_EMULATOR", "").split()
    arguments = [*emulator, os.environ["RANVIER_COMMAND"], command, str(model), *flags]
    for index, x in enumerate(inputs):
        np.save(folder / f"input_{index}.npy", x)
        arguments += ["--input", str(folder / f"input_{index}.npy")]
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=folder, check=False)
    if done.returncode != 0:
        raise RanvierError(f"status {done.returncode}", done.stderr)
    return done.stdout


def run_file(model: Path, inputs: Sequence[Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _call("run", model, inputs, folder, "--output-dir", name)
        count = len(list(folder.glob("output_*.npy")))
        return [np.load(folder / f"output_{index}.npy") for index in range(count)]


def profile(model: Path, inputs: Sequence[Array]) -> list[dict[str, str]]:
    """Each step of a run, with its "node" and its "kernel"."""
    with tempfile.TemporaryDirectory() as name:
        return list(json.loads(_call("profile", model, inputs, Path(name), "--json"))["steps"])


def product_kernels(steps: Sequence[dict[str, str]]) -> list[str]:
    """The kernels of the steps that multiply by weights."""
    return [step["kernel"] for step in steps if step["multiply_adds"]]
