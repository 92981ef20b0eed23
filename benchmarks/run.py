"""Builds and times the programs that prepare.py wrote, and prints the tables of docs/benchmarks.md.

Usage: run.py FOLDER. It needs nvcc and a GPU, and leaves every time in FOLDER/times.csv.
"""

import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

LARGE_GRID = 131072
HELD_OUT = ("autocorrelation", "distinct", "neville")
"""No default was chosen by their times."""
ROWS = (("constant", "constant", True), ("run-time", "run-time", True), ("run-time, small grid", "run-time", False))


class Time(NamedTuple):
    kernel: str
    program: str
    variant: str
    size: int
    threads: int
    block: int
    microseconds: float


def build(source: Path) -> None:
    subprocess.run(["nvcc", "-w", "-std=c++20", "-arch=native", source, "-o", source.with_suffix("")], check=True)


def measure(folder: Path) -> list[Time]:
    """Of all the programs of one kernel, which must give the same bits."""
    sizes = folder / "bytes.json"
    in_bytes = json.loads(sizes.read_text()) if sizes.exists() else {}
    print(f"measuring {folder.name}", file=sys.stderr, flush=True)
    times, digests = [], dict[tuple[str, str], str]()
    for program in sorted(folder.glob("*/main")):
        for line in subprocess.check_output([program], text=True).splitlines():
            variant, n, threads, block, microseconds, digest = line.split()
            if digests.setdefault((n, threads), digest) != digest:
                raise SystemExit(f"{program} gives other results at {n} as {variant}, for {threads} threads")
            size = in_bytes.get(n, int(n))
            times.append(
                Time(folder.name, program.parent.name, variant, size, int(threads), int(block), float(microseconds))
            )
    return times


def best(times: list[Time], program: str, like: Time, any_block: bool = False) -> float:
    alike = (each for each in times if (each.kernel, each.size, each.threads) == (like.kernel, like.size, like.threads))
    return min(
        each.microseconds for each in alike if each.program == program and (any_block or each.block == like.block)
    )


def ratios(times: list[Time], program: str, is_large: bool = True) -> dict[Time, float]:
    own = (each for each in times if each.program == program and (each.threads == LARGE_GRID) == is_large)
    return {each: each.microseconds / best(times, f"{program}-expert", each) for each in own}


def print_heap_tables(times: list[Time]) -> None:
    print("| kernels | size | launches | over the expert's time | launches over 1.6 | at worst | gain |")
    print("|---|---|--:|--:|--:|---|--:|")
    for is_held_out, (label, program, is_large) in product((False, True), ROWS):
        found = ratios([each for each in times if (each.kernel in HELD_OUT) == is_held_out], program, is_large)
        worst = max(found, key=found.__getitem__)
        gains = [best(times, "original", each, any_block=True) / each.microseconds for each in found]
        where = f"{found[worst]:.2f} ({worst.kernel}, {worst.size} bytes, blocks of {worst.block})"
        gain = f"{min(gains):,.1f} to {max(gains):,.0f} times"
        group, mean = "held out" if is_held_out else "tuned on", geometric_mean(found.values())
        behind = sum(ratio > 1.6 for ratio in found.values())
        print(f"| {group} | {label} | {len(found)} | {mean:.2f} | {behind} | {where} | {gain} |")
    print("\n| kernel | constant | at worst | run-time | at worst |\n|---|--:|--:|--:|--:|")
    for kernel in sorted({each.kernel for each in times}):
        found = [
            [ratio for each, ratio in ratios(times, name).items() if each.kernel == kernel]
            for name in ("constant", "run-time")
        ]
        print(f"| {kernel} | " + " | ".join(f"{geometric_mean(each):.2f} | {max(each):.2f}" for each in found) + " |")


def print_reduction_table(times: list[Time]) -> None:
    print("\n| kernel | n | original | patched |\n|---|--:|--:|--:|")
    for each in (each for each in times if each.program == "original"):
        print(f"| {each.kernel} | {each.size} | {each.microseconds:,.0f} | {best(times, 'patched', each):,.0f} |")


def main(root: Path) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(build, sorted(root.glob("*/*/*/main.cu"), key=lambda source: "constant" not in str(source))))
    heap, reductions = (
        [time for each in sorted(root.glob(f"{name}/*")) for time in measure(each)] for name in ("heap", "reductions")
    )
    with (root / "times.csv").open("w", newline="") as file:
        csv.writer(file).writerows([Time._fields, *heap, *reductions])
    subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], check=True)
    print_heap_tables(heap)
    print_reduction_table(reductions)
    print(subprocess.check_output([root / "local-arrays/costs/original/main"], text=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) == 2 else sys.exit(__doc__))
