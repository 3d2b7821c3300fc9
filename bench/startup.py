"""Load to first result, and peak memory, each in a fresh process.

The process has loaded its runtime's libraries and the inputs before the clock starts, and its
memory at that moment is the bare process.
"""

import ctypes
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import Build, Engine, Ranvier, aligned
from bench.peers import PEERS, peers_for
from bench.speed import OURS
from bench.workload import Workload

ROUNDS = 3
MOBILE_BYTES = range(1 << 20, 22 << 20)


def is_mobile_sized(work: Workload) -> bool:
    return work.model.stat().st_size in MOBILE_BYTES


def measure(build: Build, work: Workload, scratch: Path) -> dict[str, Any]:
    inputs, outputs = scratch / "inputs.npz", scratch / "outputs.npz"
    np.savez(inputs, *work.inputs)
    samples: dict[str, list[dict[str, float]]] = {
        name: [] for name in [OURS, *(peer.name for peer in peers_for(work.model))]
    }
    figures: dict[str, Any] = {}

    def sample(name: str, threads: int) -> dict[str, float]:
        arguments = [name, work.model, inputs, outputs, build.library, build.isa or "", threads]
        command = [sys.executable, "-m", __name__, *map(str, arguments)]
        child = subprocess.run(command, capture_output=True, text=True, check=True)
        with np.load(outputs) as arrays:
            passes = figures.get(name, {}).get("passes", True)
            figures[name] = {"passes": passes and work.accepts(list(arrays.values()))}
        measured: dict[str, float] = json.loads(child.stdout.splitlines()[-1])
        return measured

    for _ in range(ROUNDS):
        for name in list(samples):
            try:
                samples[name].append(sample(name, 1) | {"ms_on_two": sample(name, 2)["ms"]})
            except subprocess.CalledProcessError as error:
                figures[name] = {"refusal": " ".join(error.stderr.split())[-300:]}
                del samples[name]
    for name, runs in samples.items():
        figures[name] |= {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    return figures


def _mebibytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024


def _first_result(
    name: str, model: str, inputs: str, outputs: str, library: str, isa: str, threads: str
) -> None:
    loaded = list(np.load(inputs).values())  # Kept, so that no runtime inherits their pages.
    work = Workload(name, Path(model), [aligned(array) for array in loaded], lambda _: True)
    if name == OURS:
        ctypes.CDLL(library)
    else:
        PEERS[name].start()
    Path("/proc/self/clear_refs").write_text("5")  # Lowers the peak to the present size.
    bare = _mebibytes("VmRSS")
    start = time.perf_counter()
    engine: Engine
    if name == OURS:
        engine = Ranvier(Build(Path(library), isa), work, int(threads))
    else:
        engine = PEERS[name](work.model, work.inputs, int(threads), PEERS[name].settings[0])
    results = engine.results()
    elapsed = time.perf_counter() - start
    print(json.dumps({"ms": 1000 * elapsed, "mib": _mebibytes("VmHWM") - bare}))
    np.savez(outputs, *results)


if __name__ == "__main__":
    _first_result(*sys.argv[1:])
