"""Times one workload on Ranvier and on each peer, at each number of threads."""

import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.engines import Build, Engine, Ranvier, round_trip_seconds
from bench.peers import Peer, peers_for
from bench.timing import median_ratio, time_in_turns, wait_until_idle
from bench.workload import Workload

OURS = "Ranvier"
EXACT = "Ranvier, exact"
LEAST_ROUNDS = 5
# A later setting must beat the peer's default by this much, since the trial is short.
MARGIN = 0.97


@dataclass
class Entry:
    engine: Engine
    passes: bool
    setting: str = ""


def _entry(work: Workload, engine: Engine, setting: str = "") -> Entry:
    return Entry(engine, work.accepts(engine.results()), setting)


def _at_its_best(peer: Peer, work: Workload, threads: int) -> Entry | str:
    """The peer's fastest setting of those that pass, or why it can't run the model."""
    entries: list[Entry] = []
    refusal = ""
    for setting in peer.settings:
        try:
            entries.append(_entry(work, peer(work.model, work.inputs, threads, setting), setting))
        except Exception as error:  # Each peer has its own kinds.
            refusal = " ".join(str(error).split())[:300]
    entries = [entry for entry in entries if entry.passes] or entries[:1]
    if len(entries) < 2:
        return entries[0] if entries else refusal
    runs = {index: entry.engine.run for index, entry in enumerate(entries)}
    first = time_in_turns(runs, threads > 1, rounds=1)
    close = {index: runs[index] for index in runs if first[index][0] < 1.7 * min(first.values())[0]}
    times = time_in_turns(close, threads > 1, rounds=2) if len(close) > 1 else first
    best = {index: min(first[index] + times[index]) / (MARGIN if index else 1) for index in close}
    return entries[min(best, key=best.__getitem__)]


def measure(build: Build, work: Workload, counts: list[int], seconds: float) -> dict[str, Any]:
    """All the numbers of threads take turns too, so that their times can be compared."""
    entries: dict[tuple[str, int], Entry] = {}
    rows: dict[int, dict[str, Any]] = {count: {"runtimes": {}} for count in counts}
    for count in counts:
        try:
            ours = Ranvier(build, work, count)
            entries[OURS, count] = _entry(work, ours, ours.isa)
            rows[count]["untuned_steps"] = ours.untuned_steps()
            if work.is_quantised and count == counts[0]:
                entries[EXACT, count] = _entry(work, Ranvier(build, work, count, exact=True))
        except RuntimeError as error:
            rows[count]["runtimes"][OURS] = {"refusal": str(error)}
        for peer in peers_for(work.model):
            if isinstance(entry := _at_its_best(peer, work, count), str):
                rows[count]["runtimes"][peer.name] = {"refusal": entry}
            else:
                entries[peer.name, count] = entry

    runs = {key: entry.engine.run for key, entry in entries.items()}
    threaded = max(counts) > 1
    trips: list[float] = []

    def note_round_trip() -> None:
        if threaded:
            wait_until_idle()
            trips.append(round_trip_seconds(build.library))

    times = time_in_turns(runs, threaded, LEAST_ROUNDS, seconds * len(counts), note_round_trip)
    if trips:
        rows[max(counts)]["round_trip_ns"] = 1e9 * statistics.median(trips)
    for (name, count), entry in entries.items():
        figures = rows[count]["runtimes"][name] = {
            "ms": 1000 * statistics.median(times[name, count]),
            "passes": entry.passes,
            "setting": entry.setting,
        }
        if (OURS, count) in times:
            figures["over_ours"] = median_ratio(times[name, count], times[OURS, count])
        if (name, 1) in times and count > 1:
            figures["gain_over_one_thread"] = median_ratio(times[name, 1], times[name, count])
    return {str(count): row for count, row in rows.items()}


def measure_bf16(build: Build, work: Workload, seconds: float) -> dict[str, float]:
    """Beside Ranvier's own float32, on one thread. The error is the first output's relative RMS."""
    engines = {bf16: Ranvier(build, work, 1, bf16=bf16) for bf16 in (False, True)}
    full, rounded = (engine.results()[0].astype("f8") for engine in engines.values())
    times = time_in_turns({key: e.run for key, e in engines.items()}, False, LEAST_ROUNDS, seconds)
    return {
        "ms": 1000 * statistics.median(times[True]),
        "gain": median_ratio(times[False], times[True]),
        "error": float(np.linalg.norm(rounded - full) / np.linalg.norm(full)),
    }
