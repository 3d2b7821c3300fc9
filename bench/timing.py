"""Times rivals in turns, so that a slow spell of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")

TURN_SECONDS = 0.025
LEAST_CALLS = 3


def wait_until_idle() -> None:
    """A pool's workers may spin after a run, on the cores that the next rival needs."""
    pause = 0.005  # Longer than a tick of the kernel, which is when it counts a busy thread's time.
    for _ in range(400):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return
    raise RuntimeError("a runtime's workers still spin 2 seconds after its run")


def _turn(run: Callable[[], object]) -> float:
    """The median call, of those after the first third, which refills the caches."""
    clock = time.perf_counter
    samples: list[float] = []
    deadline = clock() + TURN_SECONDS
    while len(samples) < LEAST_CALLS or clock() < deadline:
        start = clock()
        run()
        samples.append(clock() - start)
    return statistics.median_low(samples[len(samples) // 3 :])


def time_in_turns(
    rivals: Mapping[Key, Callable[[], object]],
    threaded: bool,
    rounds: int,
    seconds: float = 0,
    after_round: Callable[[], object] = lambda: None,
) -> dict[Key, list[float]]:
    """For each rival, its seconds for one call in each round. Who goes first alternates."""
    times: dict[Key, list[float]] = {key: [] for key in rivals}
    order = list(rivals)
    deadline = time.perf_counter() + seconds
    while len(times[order[0]]) < rounds or time.perf_counter() < deadline:
        for key in order:
            if threaded:
                wait_until_idle()
            times[key].append(_turn(rivals[key]))
        order.reverse()
        after_round()
    return times


def median_ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))
