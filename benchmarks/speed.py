"""Times `cuda-refactor check` beside clang-tidy on any folder: python benchmarks/speed.py FOLDER…

clang-tidy runs one cheap check on the files that `check` parses, with the same flags and as many processes.
Each figure is a wall time and a CPU time; on a busy machine only the second means anything.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from cuda_refactor.engine.scope import Scope, tree_around
from cuda_refactor.frontend.arguments import CUDA_WRAPPER, base_arguments, search_arguments
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import CODE_SUFFIXES, walk
from cuda_refactor.project.settings import Settings

SMALL = """\
__global__ void pick(const int *in, int *out) {
    int *v = new int[%d];
    for (int i = 0; i < 4; i++) v[i] = in[i];
    *out = v[in[0]];
    delete[] v;
}
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """User and system time, with that of all its processes."""
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.megabytes:.0f} MB"


def run(command: list[str], folder: Path, cache: str = "", statuses: tuple[int, ...] = (0, 1, 2)) -> Cost:
    start = time.perf_counter()
    environment = {**os.environ, "XDG_CACHE_HOME": cache}
    process = subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in statuses:
        sys.exit(f"{' '.join(command)} ended with {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def check(folder: Path, cache: str, jobs: int, path: str = ".") -> Cost:
    return run([sys.executable, "-m", "cuda_refactor", "check", path, "--no-config", f"-j{jobs}"], folder, cache)


def counts(folder: Path, cache: str) -> str:
    """Of the files in each state, and of the findings with each status."""
    command = [sys.executable, "-m", "cuda_refactor", "check", "--no-config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env={**os.environ, "XDG_CACHE_HOME": cache}, capture_output=True)
    report = json.loads(done.stdout)
    found = Counter([file["state"] for file in report["files"]] + [each["status"] for each in report["findings"]])
    return ", ".join(f"{count} {name}" for name, count in found.items())


def from_empty_cache(folder: Path, jobs: int) -> Cost:
    with tempfile.TemporaryDirectory() as cache:
        return check(folder, cache, jobs)


def tidy_commands(folder: Path, tidy: str) -> list[list[str]]:
    tree = tree_around([folder], folder)
    start = [tidy, "--quiet", "--config={Checks: '-*,readability-delete-null-pointer'}"]
    flags = [*base_arguments("c++17"), "-include", CUDA_WRAPPER]
    return [
        [*start, part.root, "--", *flags, *search_arguments(ParseFlags(), tree.include_dirs(part.root))]
        for part in Scope([folder], tree, Settings(), folder).parts()
    ]


def clang_tidy(commands: list[list[str]], folder: Path, options: argparse.Namespace) -> Cost:
    """With a sample, the times are scaled up to all files."""
    start, sample = time.perf_counter(), sorted(commands)[options.sample // 2 :: options.sample]
    with ThreadPoolExecutor(options.jobs) as pool:
        costs = list(pool.map(lambda command: run(command, folder, statuses=(0, 1)), sample))
    factor, cpu_seconds = len(commands) / len(sample), sum(cost.cpu_seconds for cost in costs)
    return Cost(factor * (time.perf_counter() - start), factor * cpu_seconds, max(cost.megabytes for cost in costs))


def median(costs: list[Cost]) -> Cost:
    seconds, cpu_seconds, megabytes = zip(*map(astuple, costs), strict=True)
    return Cost(statistics.median(seconds), statistics.median(cpu_seconds), max(megabytes))


def compare(folder: Path, options: argparse.Namespace) -> None:
    cold, warm = [], []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(check(folder, cache, options.jobs))
            warm.append(check(folder, cache, options.jobs))
            found = counts(folder, cache)
    commands = tidy_commands(folder, options.clang_tidy)
    print(f"{folder.name}: {len(commands)} files\n  empty cache: {median(cold)}\n  nothing changed: {median(warm)}")
    print(f"  {found}")
    tidy, own = clang_tidy(commands, folder, options), median(cold)
    print(
        f"  clang-tidy: {tidy}\n  {tidy.seconds / own.seconds:.1f}x, in CPU {tidy.cpu_seconds / own.cpu_seconds:.1f}x"
    )


def scale(folder: Path, options: argparse.Namespace) -> None:
    """Copies share all their names, which is the worst case for finding a function's uses."""
    with tempfile.TemporaryDirectory() as scratch:
        costs = []
        for copies in (range(1), range(1, 10)):
            for copy, file in ((copy, file) for copy in copies for file in walk(folder, CODE_SUFFIXES)):
                if Path(file).is_relative_to(folder):
                    target = Path(scratch, str(copy), Path(file).relative_to(folder))
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, target)
            costs.append(from_empty_cache(Path(scratch), options.jobs))
    one, ten = costs
    print(f"{folder.name}: once {one}; ten times {ten} ({ten.cpu_seconds / one.cpu_seconds:.1f}x)")


def small_file(jobs: int) -> None:
    """The file is new each time, so that only the CUDA prelude is cached. It has a fix, so it is parsed twice."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        times = []
        for length in range(4, 14):
            Path(folder, "small.cu").write_text(SMALL % length)
            times.append(check(Path(folder), cache, jobs, "small.cu").seconds)
    print(f"one small file: {statistics.median(times[1:]):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--clang-tidy", default="clang-tidy", help="the program to compare with")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--repeats", type=int, default=3, help="runs from an empty cache")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="run clang-tidy on every Nth file only")
    parser.add_argument("--scale", action="store_true", help="compare one copy of each folder with ten, instead")
    options = parser.parse_args()
    if options.folders and not options.scale and not shutil.which(options.clang_tidy):
        parser.error(f"{options.clang_tidy} not found: pip install clang-tidy")
    if not options.folders:
        small_file(options.jobs)
    for folder in options.folders:
        (scale if options.scale else compare)(folder.resolve(), options)


if __name__ == "__main__":
    main()
