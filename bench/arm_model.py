"""Prints the tables of docs/arm.md: instructions that qemu counts, loops that llvm-mca models."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from bench.qemu_trace import Trace, trace_run

# The CPU that qemu plays for each set, and the modelled cores that can run it.
SETS = {
    "neon": ("cortex-a72", ("cortex-a55", "neoverse-n1", "neoverse-v1")),
    "dotprod": ("cortex-a76", ("cortex-a55", "neoverse-n1", "neoverse-v1")),
    "i8mm": ("max,pauth=off,sve=off", ("neoverse-v1",)),
}
CORES = SETS["neon"][1]
# Multiply-adds, and operands with which the instruction runs at its peak.
PRODUCTS = {
    "fmla": (4, "4s", "4s"),
    "smlal": (4, "4s", "4h"),
    "sdot": (16, "4s", "16b"),
    "usdot": (16, "4s", "16b"),
    "usmmla": (32, "4s", "16b"),
}
LLVM = ["-mattr=+dotprod,+i8mm"]
HOT_SHARE = 0.02


def output_of(command: list[str], text: str) -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def disassemble(words: list[int]) -> list[str]:
    listing = " ".join(hex(byte) for word in words for byte in word.to_bytes(4, "little"))
    text = output_of(["llvm-mc-19", "--disassemble", "-triple=aarch64", *LLVM], listing)
    return [" ".join(line.split("//")[0].split()) for line in text.splitlines()[1:]]


def cycles(loop: list[str], core: str) -> float:
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", *LLVM, "-iterations=200"]
    found = re.search(r"Total Cycles: +(\d+)", output_of(command, "\n".join(loop)))
    assert found
    return int(found[1]) / 200


@cache
def peak(product: str, core: str) -> float:
    """Multiply-adds in a cycle."""
    count, sums, operands = PRODUCTS[product]
    loop = [f"{product} v{index}.{sums}, v30.{operands}, v31.{operands}" for index in range(24)]
    return count * len(loop) / cycles(loop, core)


def products_in(loop: list[str]) -> list[str]:
    names = (line.split()[0].removesuffix("2") for line in loop)
    return [name for name in names if name in PRODUCTS]


def kernel_name(function: str) -> str | None:
    name = output_of(["llvm-cxxfilt-19"], function)
    kind = "float32" if "Float" in name or "SpanOutput" in name else "8-bit"
    if tile := re.search(r"multiply_panel<.*, (\d+)ul, (\d+)ul, 1ul, ", name):
        return f"{kind} product, {tile[1]}x{4 * int(tile[2])}"
    if tile := re.search(r"depthwise_sliding<.*DepthwiseTile\{3, (\d)", name):
        return f"{kind} 3x3 depthwise, stride {tile[1]}"
    return None


def hottest_loop(trace: Trace, blocks: list[int]) -> list[str]:
    def products(block: int) -> int:
        return len(products_in(disassemble(trace.code[block]))) * trace.successors[block].total()

    start = max(sorted(blocks, key=trace.weight)[-8:], key=products)
    words = trace.loop_through(start)
    if words is None:
        raise SystemExit(f"no loop was found in {trace.function[start]}")
    return disassemble(words)


def loop_row(name: str, isa: str, loop: list[str]) -> str:
    products = products_in(loop)
    issued = useful = PRODUCTS[products[0]][0] * len(products)
    if "depthwise" in name and "dot" in products[0]:
        useful = issued * 3 // 4  # One product in each lane meets a weight of zero.
    shares = []
    for core in CORES:
        limit = peak(products[0], core) * cycles(loop, core) if core in SETS[isa][1] else 0
        shares.append(f"{useful / limit:.0%}" if limit else "")
    spills = sum(bool(re.match(r"st\w+ [qd]\d.*\[sp", line)) for line in loop)
    return f"| {name} | `{isa}` | `{products[0]}` | {len(loop)} | {' | '.join(shares)} | {spills} |"


def main(program: Path, models: list[Path]) -> None:
    counts = []
    loops: dict[tuple[str, str], list[str]] = {}
    for model in models:
        traces = {"neon": trace_run(program, model, SETS["neon"][0])}
        # The other sets differ only in their products of bytes.
        if any("Integer" in function for function in traces["neon"].function.values()):
            traces = {
                isa: traces.get(isa) or trace_run(program, model, cpu)
                for isa, (cpu, _) in SETS.items()
            }
        millions = " | ".join(f"{trace.instructions() / 1e6:.1f}" for trace in traces.values())
        counts.append(f"| {model.parent.name} | {millions} |" + " |" * (len(SETS) - len(traces)))
        for isa, trace in traces.items():
            for function, blocks in trace.blocks_by_function().items():
                if sum(map(trace.weight, blocks)) < HOT_SHARE * trace.instructions():
                    break
                name = kernel_name(function)
                if name and f"{len(isa)}{isa}" in function:
                    loops.setdefault((name, isa), hottest_loop(trace, blocks))
    if not any("product" in name for name, _ in loops):
        raise SystemExit("no hot function is a product: kernel_name may not know their names")
    print("| Millions of instructions |", " | ".join(f"`{isa}`" for isa in SETS), "|")
    print("|---|--:|--:|--:|", *counts, sep="\n", end="\n\n")
    print(
        "| Loop | Set | Product | Instructions | Cortex-A55 | Neoverse N1 | Neoverse V1 | Spills |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|")
    for (name, isa), loop in sorted(loops.items()):
        print(loop_row(name, isa, loop))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(model) for model in sys.argv[2:]])
