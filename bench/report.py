"""Turns saved results into the Markdown of docs/performance.md."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bench.peers import PEERS
from bench.speed import EXACT, OURS

Json = dict[str, Any]

NAMED_INT8 = ("keras_mobilenet_v2_int8", "keras_mobilenet_v3_int8", "keras_efficientnet_b0_int8")
LONG_MS = 2
LEGEND = (
    "A figure in brackets is of a runtime whose outputs fail the model's pass rule, and does not "
    "count. A dash is a runtime that refuses the model."
)


def _counted(runtimes: Json) -> list[Json]:
    return [runtimes[name] for name in PEERS if runtimes.get(name, {}).get("passes")]


def speed_up(row: Json, threads: str) -> float | None:
    """The time of the fastest peer that passes, over Ranvier's."""
    runtimes = row["threads"].get(threads, {}).get("runtimes", {})
    if not runtimes.get(OURS, {}).get("passes"):
        return None
    return min((peer["over_ours"] for peer in _counted(runtimes)), default=None)


def _figure(row: Json, threads: str, runtime: str, key: str) -> float | None:
    figure: float | None = (
        row["threads"].get(threads, {}).get("runtimes", {}).get(runtime, {}).get(key)
    )
    return figure


def _share_of_best(runtimes: Json, key: str) -> float | None:
    best = min((peer[key] for peer in _counted(runtimes) if key in peer), default=None)
    return runtimes[OURS][key] / best if best and key in runtimes[OURS] else None


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.{2 if value < 10 else 1}f}"


def _cell(runtime: Json | None, key: str = "ms") -> str:
    if runtime is None:
        return ""
    if key not in runtime:
        return "-"
    value = runtime[key]
    text = f"{value:.{1 if key == 'mib' or value >= 10 else 4 if value < 0.1 else 3}f}"
    return text if runtime["passes"] else f"({text})"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _header(titles: Sequence[str], align: str = "---:") -> str:
    return f"{_line(titles)}\n|---|{f'{align}|' * (len(titles) - 1)}"


RATIO_TITLES = ("Speed-up", "On 2 threads", "2 threads over 1", "Exact over default")
SPEED_HEADER = _header(["Model", *PEERS, OURS, *RATIO_TITLES, "Round trip, ns"])
STARTUP_HEADER = _header(
    ["Model"]
    + [f"{name}, {unit}" for unit in ("ms", "MiB") for name in (*PEERS, OURS)]
    + ["Time over best", "Memory over best", "Time on 2 threads over best"]
)


def speed_line(name: str, row: Json) -> str:
    fewest = min(row["threads"], key=int)
    runtimes = row["threads"][fewest]["runtimes"]
    ratios = [
        speed_up(row, fewest),
        speed_up(row, "2"),
        _figure(row, "2", OURS, "gain_over_one_thread"),
        _figure(row, fewest, EXACT, "over_ours"),
    ]
    times = (_cell(runtimes.get(runtime)) for runtime in (*PEERS, OURS))
    trip = row["threads"].get("2", {}).get("round_trip_ns")
    return _line([name, *times, *map(_ratio, ratios), f"{trip:.0f}" if trip else ""])


def bf16_line(name: str, row: Json) -> str:
    return _line([name, f"{row['ms']:.2f}", _ratio(row["gain"]), f"{row['error']:.2%}"])


def startup_line(name: str, runtimes: Json) -> str:
    keys = ("ms", "mib")
    figures = [_cell(runtimes.get(runtime), key) for key in keys for runtime in (*PEERS, OURS)]
    shares = (_ratio(_share_of_best(runtimes, key)) for key in (*keys, "ms_on_two"))
    return _line([name, *figures, *shares])


def _known(rows: Json, figure: Callable[[Json], float | None]) -> dict[str, float]:
    return {name: value for name, row in rows.items() if (value := figure(row)) is not None}


def _each(measure: str, values: dict[str, float], target: float, least: bool) -> list[str]:
    """A target that every model must meet: the worst, and how many do."""
    if not values:
        return []
    worst = (min if least else max)(values, key=values.__getitem__)
    met = sum(value >= target if least else value <= target for value in values.values())
    median = statistics.median(values.values())
    found = f"median {median:.2f}; worst {values[worst]:.2f}, {worst}"
    bound = f"{target} or {'more' if least else 'less'}"
    return [_line([measure, bound, found, f"{met} of {len(values)}"])]


def _single(measure: str, target: str, found: str, holds: bool) -> str:
    return _line([measure, target, found, "yes" if holds else "no"])


def _speed_targets(models: Json) -> list[str]:
    lines = []
    ratios = _known(models, lambda row: speed_up(row, "1"))
    for kind, quantised, target in (("Quantised", True, 2.0), ("Float", False, 1.4)):
        group = [n for n, row in models.items() if row["shared"] and row["quantised"] == quantised]
        if values := [ratios[name] for name in group if name in ratios]:
            mean = statistics.geometric_mean(values)
            found = f"{mean:.2f}, over {len(values)} of {len(group)} models"
            measure = f"{kind} published models, geometric mean"
            lines.append(_single(measure, f"{target} or more", found, mean >= target))
    lines += [
        _single(name, "1.8 or more", _ratio(ratios[name]), ratios[name] >= 1.8)
        for name in NAMED_INT8
        if name in ratios
    ]
    long = {n: row for n, row in models.items() if (_figure(row, "1", OURS, "ms") or 0) > LONG_MS}
    gains = _known(long, lambda row: _figure(row, "2", OURS, "gain_over_one_thread"))
    exact = _known(models, lambda row: _figure(row, "1", EXACT, "over_ours"))
    return [
        *lines,
        *_each("Speed-up, one thread", ratios, 1.0, True),
        *_each("Speed-up, two threads", _known(models, lambda row: speed_up(row, "2")), 1.0, True),
        *_each(f"Two threads over one, above {LONG_MS} ms", gains, 1.7, True),
        *_each("Exact mode's time over the default's", exact, 1.4, False),
    ]


def _cost_targets(results: Json) -> list[str]:
    startup, costs = results.get("startup", {}), results.get("costs", {})
    load = _known(startup, lambda runtimes: _share_of_best(runtimes, "ms"))
    load_on_two = _known(startup, lambda runtimes: _share_of_best(runtimes, "ms_on_two"))
    memory = _known(startup, lambda runtimes: _share_of_best(runtimes, "mib"))
    lines = [
        *_each("Load to first result, over the best peer's", load, 0.5, False),
        *_each("The same, with two threads each", load_on_two, 0.5, False),
        *_each("Peak memory, over the best peer's", memory, 1.0, False),
        *_each("An unseen shape over a repeated one", costs.get("unseen_shape", {}), 1.1, False),
    ]
    if size := costs.get("stripped_bytes"):
        lines.append(
            _single("libranvier.so, stripped", "under 5 MB", f"{size / 1e6:.2f} MB", size < 5e6)
        )
    if (idle := costs.get("idle_share")) is not None:
        lines.append(_single("An idle session's CPU", "under 0.1%", f"{idle:.2%}", idle < 0.001))
    if paced := costs.get("paced_cost"):
        measure = "A wake word at 30 calls a second: CPU time with default threads over one"
        lines.append(_single(measure, "1, within 5% of noise", _ratio(paced), paced <= 1.05))
    if accuracy := costs.get("fashion_accuracy"):
        ours, theirs = accuracy[OURS], accuracy["LiteRT"]
        found = f"{ours:.2f}%, and LiteRT {theirs:.2f}%"
        holds = abs(ours - theirs) <= 0.1
        lines.append(_single("Fashion-MNIST accuracy", "within 0.1 of LiteRT's", found, holds))
    return lines


def targets(results: Json) -> str:
    lines = _speed_targets(results.get("models", {})) + _cost_targets(results)
    return "\n".join([_header(["Measure", "Target", "Measured", "Holds"], "---"), *lines])


def describe(machine: Json) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["peers"].items())
    return f"{versions}; {machine['cpu']}, with Ranvier's {machine['isa']} kernels"


def markdown(results: Json) -> str:
    parts = [describe(results["machine"]), "## Targets", targets(results)]
    models = results.get("models", {}).items()
    sections = {
        "Published quantised models": [m for m in models if m[1]["shared"] and m[1]["quantised"]],
        "Published float models": [m for m in models if m[1]["shared"] and not m[1]["quantised"]],
        "Built models": [m for m in models if not m[1]["shared"]],
        "Operators": list(results.get("operators", {}).items()),
    }
    for title, rows in sections.items():
        if rows:
            lines = (speed_line(name, row) for name, row in sorted(rows))
            parts += [f"## {title}", "\n".join([SPEED_HEADER, *lines])]
    if bf16 := results.get("bf16"):
        header = _header(["Model", "ms", "Over float32", "RMS error"])
        lines = (bf16_line(name, row) for name, row in sorted(bf16.items()))
        parts += ["## bfloat16", "\n".join([header, *lines])]
    if startup := results.get("startup"):
        lines = (startup_line(name, runtimes) for name, runtimes in sorted(startup.items()))
        parts += ["## Load to first result, and peak memory", "\n".join([STARTUP_HEADER, *lines])]
    return "\n\n".join([*parts, LEGEND])
