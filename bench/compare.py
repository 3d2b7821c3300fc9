"""Times Ranvier beside LiteRT, in turns in one process, and prints a Markdown table.

Both get the same file, inputs and number of threads, and only the inference is timed. A time is
the median over the rounds. The speed-up is the median of each round's ratio, with its quartiles.
The exit status is 1 if an output of Ranvier's is wrong.
"""

import argparse
import statistics
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from bench import models, operators
from bench.engines import LiteRt, Ranvier, hide_avx512
from bench.timing import time_in_turns
from bench.workload import Workload

HEADER = """\
| Name | Threads | LiteRT, ms | Ranvier, ms | Speed-up | Quartiles | LiteRT's kernels | Ranvier's | Outputs |
| --- | ---: | ---: | ---: | ---: | --- | --- | --- | --- |"""  # noqa: E501


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog="example: bench/run models mobilenet_v2 --threads 1 2 --avx2",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", nargs="?", choices=["models", "operators"], default="models")
    parser.add_argument("names", nargs="*", metavar="NAME", help="only rows whose name has this")
    parser.add_argument("--threads", nargs="+", type=int, default=[1], metavar="N")
    parser.add_argument("--isa", metavar="SET", help="caps Ranvier's instruction set, not LiteRT's")
    parser.add_argument("--avx2", action="store_true", help="hides AVX-512 from both")
    parser.add_argument("--exact", action="store_true", help="runs Ranvier in exact mode")
    parser.add_argument("--seconds", type=float, default=2, help="for each row (default: 2)")
    parser.add_argument("--library", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_intermixed_args()


def choose(available: list[str], default: list[str], patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not any(pattern in name for name in available):
            raise ValueError(f"no name has '{pattern}'; the names are {', '.join(available)}")
    return [name for name in available if any(part in name for part in patterns)] or default


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, "an unnamed CPU")


def milliseconds(times: list[float]) -> str:
    value = 1000 * statistics.median(times)
    return f"{value:.{4 if value < 0.1 else 3 if value < 10 else 1}f}"


def print_row(work: Workload, threads: int, arguments: argparse.Namespace) -> bool:
    """Returns whether Ranvier's outputs are right."""
    peer = LiteRt(work.model, work.inputs, threads)
    if work.needs_xnnpack and not peer.uses_xnnpack:
        raise RuntimeError(f"LiteRT does not use XNNPACK for {work.name}")
    with closing(
        Ranvier(arguments.library, work.model, work.inputs, threads, arguments.isa, arguments.exact)
    ) as ours:
        outputs = {"Ranvier": ours.results(), "LiteRT": peer.results()}
        untuned = ours.untuned_steps()
        peer_times, our_times = time_in_turns([peer.run, ours.run], arguments.seconds, threads > 1)
    wrong = [name for name, results in outputs.items() if not work.accepts(results)]
    ratios = [theirs / own for theirs, own in zip(peer_times, our_times, strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    cells = [
        work.name,
        str(threads),
        milliseconds(peer_times),
        milliseconds(our_times),
        f"{middle:.2f}",
        f"{low:.2f} to {high:.2f}",
        "XNNPACK" if peer.uses_xnnpack else "builtin",
        ours.isa + (f", {untuned} untuned" if untuned else ""),
        ", ".join(f"{name}'s differ" for name in wrong) or "pass",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return "Ranvier" not in wrong


def main() -> int:
    arguments = parse_arguments()
    if arguments.avx2:
        hide_avx512(arguments.library)
        arguments.isa = "avx2"
    if arguments.suite == "models":
        names = choose(models.names(), models.DEFAULT_NAMES, arguments.names)
        workloads = map(models.workload, names)
    else:
        names = choose(operators.names(), operators.names(), arguments.names)
        workloads = map(operators.workload, names)
    mode = ", Ranvier in exact mode" if arguments.exact else ""
    mode += ", AVX-512 hidden from both" if arguments.avx2 else ""
    print(f"LiteRT {version('ai-edge-litert')} on {processor()}{mode}\n\n{HEADER}", flush=True)
    right = [print_row(work, count, arguments) for work in workloads for count in arguments.threads]
    return 0 if all(right) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"bench/run: {error}")
