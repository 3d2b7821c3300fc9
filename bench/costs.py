"""What speed may not cost: replanning, idle CPU time, the library's size and accuracy."""

import contextlib
import gzip
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.engines import Build, Ranvier
from bench.peers import LiteRt
from bench.timing import median_ratio, wait_until_idle
from bench.workload import Array, Workload

DEFAULT_THREADS = 0
CALLS_A_SECOND = 30
FASHION = Path("/usr/share/datasets/fashion-mnist")
BUNDLED_MODEL = Path(__file__).resolve().parents[1] / "examples/fashion/model.tflite"


def _seconds(action: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    action()
    return clock() - start


def unseen_shape(build: Build, work: Workload) -> float:
    """The first run at a new length of text, over the run after it."""
    engine = Ranvier(build, work, 1)
    engine.results()
    longest = work.inputs[0].shape[1]
    ratios = []
    for length in np.random.default_rng(0).permutation(range(8, longest, 3)):
        engine.set_inputs([array[:, :length] for array in work.inputs])
        first, second = (_seconds(engine.results, time.perf_counter) for _ in range(2))
        ratios.append(first / second)
    return statistics.median(ratios)


def _time_of_all_threads() -> float:
    """The process's own clock lags by up to a tick for each other thread that is running."""
    clocks = (~int(thread.name) << 3 | 6 for thread in Path("/proc/self/task").iterdir())
    for clock in clocks:
        with contextlib.suppress(OSError):  # It has just ended.
            time.clock_gettime(clock)  # As pthread_getcpuclockid names it. Reading settles it.
    return time.process_time()


def idle_share(build: Build, work: Workload) -> float:
    """Of one CPU, in the second that follows a run with the default threads."""
    engine = Ranvier(build, work, DEFAULT_THREADS)
    engine.results()
    return _seconds(lambda: time.sleep(1), _time_of_all_threads)


def paced_cost(build: Build, work: Workload) -> float:
    """CPU time with the default threads over that with one, for a model that is called in pace."""
    engines = [Ranvier(build, work, count) for count in (DEFAULT_THREADS, 1)]
    used: list[list[float]] = [[], []]
    turns = list(zip(engines, used, strict=True))
    # Each turn takes so little that the median needs many.
    for _ in range(50):
        turns.reverse()
        for engine, samples in turns:
            engine.results()
            wait_until_idle()
            start = time.process_time()
            for _ in range(CALLS_A_SECOND // 3):
                engine.run()
                time.sleep(1 / CALLS_A_SECOND)
            samples.append(time.process_time() - start)
    return median_ratio(used[0], used[1])


def stripped_bytes(library: Path, scratch: Path) -> int:
    subprocess.run(["strip", "-o", scratch / library.name, library], check=True)
    return (scratch / library.name).stat().st_size


def fashion_accuracy(build: Build) -> dict[str, float]:
    """The percentage of the test pictures that the bundled model gets right."""

    def read(name: str, header: int) -> Array:
        data = gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    labels = read("labels-idx1", 8)
    pixels = read("images-idx3", 16).reshape(-1, 1, 28, 28, 1)
    (source,) = LiteRt.start().Interpreter(str(BUNDLED_MODEL)).get_input_details()
    scale, zero_point = source["quantization"]
    pictures = np.round(pixels / 255 / scale + zero_point).astype(source["dtype"])
    work = Workload("fashion", BUNDLED_MODEL, [pictures[0]], lambda _: True)

    def accuracy(engine: Ranvier | LiteRt) -> float:
        right = 0
        for picture, label in zip(pictures, labels, strict=True):
            engine.set_inputs([picture])
            right += int(engine.results()[0].argmax() == label)
        return 100 * right / len(labels)

    return {
        "Ranvier": accuracy(Ranvier(build, work, 1)),
        "LiteRT": accuracy(LiteRt(work.model, work.inputs, 1, "XNNPACK")),
    }
