"""Times rivals in turns, so that a slow spell of the machine falls on all of them."""

import statistics
import time
from collections.abc import Callable, Sequence

TURN_SECONDS = 0.03
LEAST_ROUNDS = 5
LEAST_CALLS = 4
# A pool's workers may spin for a while after a run, on the cores that the next rival needs.
REST_SECONDS = 0.05


def _turn(run: Callable[[], object]) -> float:
    """The median call, of those after the first quarter, which refills the caches."""
    clock = time.perf_counter
    samples: list[float] = []
    deadline = clock() + TURN_SECONDS
    while len(samples) < LEAST_CALLS or clock() < deadline:
        start = clock()
        run()
        samples.append(clock() - start)
    return statistics.median(samples[len(samples) // 4 :])


def time_in_turns(
    rivals: Sequence[Callable[[], object]], seconds: float, threaded: bool
) -> list[list[float]]:
    """For each rival, its seconds for one call in each round. Who goes first alternates."""
    times: list[list[float]] = [[] for _ in rivals]
    order = list(range(len(rivals)))
    deadline = time.perf_counter() + seconds
    while len(times[0]) < LEAST_ROUNDS or time.perf_counter() < deadline:
        for index in order:
            if threaded:
                time.sleep(REST_SECONDS)
            times[index].append(_turn(rivals[index]))
        order.reverse()
    return times
