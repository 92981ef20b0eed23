"""Runs all the jobs of a bundle."""

import argparse
import contextlib
import json
import os
import queue
import shutil
import signal
import sys
import tarfile
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple, Union

from .job import ARCHIVE, DIFFERENT, FORMAT, INCONCLUSIVE, RESULTS, BundleError, Job, Options, Problem, read_manifest
from .machine import Machine, find_gpu
from .trial import Trial
from .verdicts import judge

Judged = Dict[str, Any]


def run_jobs(
    bundle: Path, options: Options, jobs: List[Job], nvcc: List[str], workers: int, progress: Callable[[str], None]
) -> Iterator[Tuple[int, Judged]]:
    """Each job's position and judgement, as it is ready. `progress` is called on the caller's thread."""
    messages: queue.Queue[Union[str, int]] = queue.Queue()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_cleaning_up_when_terminated())
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cuda-refactor-"))
        pool = stack.enter_context(ThreadPoolExecutor(workers))
        unpacked = Path(scratch, "bundle").resolve()
        _unpack(bundle / ARCHIVE, unpacked)
        machine = Machine(nvcc, find_gpu(), unpacked, unpacked.parent)

        def run_job(position: int) -> Judged:
            try:
                with tempfile.TemporaryDirectory(dir=str(machine.scratch)) as own:
                    trial = Trial(jobs[position], options, machine, Path(own))
                    try:
                        trial.conduct(messages.put)
                    except OSError as error:
                        trial.problems.append(Problem(INCONCLUSIVE, f"its copy could not be made or used: {error}"))
                    except Exception as error:  # a fault on one program must not cost the user the others
                        if os.environ.get("CUDA_REFACTOR_DEBUG"):
                            raise
                        trial.problems.append(Problem(INCONCLUSIVE, f"internal error: {error!r}"))
                    return judge(trial)
            finally:
                messages.put(position)

        futures = [pool.submit(run_job, position) for position in range(len(jobs))]
        try:
            for _ in futures:
                message = messages.get()
                while isinstance(message, str):
                    progress(message)
                    message = messages.get()
                yield message, futures[message].result()
        finally:
            machine.cancel.set()
            for future in futures:
                future.cancel()


@contextlib.contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    """Programs run in sessions of their own, so they would outlive a runner that just died."""
    is_free = (
        threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if is_free:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        yield
    finally:
        if is_free:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _unpack(archive: Path, folder: Path) -> None:
    """The sources travel packed, so that nothing takes a bundle in a project's folder for more of its code."""
    try:
        with tarfile.open(str(archive)) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(str(folder))
    except (OSError, tarfile.TarError) as error:
        raise BundleError(f"cannot unpack {archive}: {error}") from error


def default_workers() -> int:
    """Each job builds two or three versions at once."""
    return max(1, len(os.sched_getaffinity(0)) // 2)


def _find_nvcc() -> List[str]:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    found = shutil.which("nvcc") or shutil.which("nvcc", path=os.pathsep.join(f"{home}/bin" for home in homes if home))
    if not found:
        raise BundleError("nvcc not found: put the CUDA toolkit on PATH, or set CUDA_HOME")
    return [found]


def _say(text: str, stream: Any = None) -> None:
    print("".join(char if char.isprintable() else "?" for char in text), file=stream or sys.stderr, flush=True)


def main(arguments: Optional[List[str]] = None) -> int:
    """Exits as `cuda-refactor verify` does."""
    bundle = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(
        description="Builds and runs the programs of this bundle, before and after their patch."
    )
    parser.add_argument("-o", "--output", type=Path, default=bundle / RESULTS, help="where to write the results")
    parser.add_argument("-j", "--jobs", type=int, default=default_workers(), help="programs to build at once")
    chosen = parser.parse_args(arguments)
    try:
        manifest, options, jobs = read_manifest(bundle)
        staged = chosen.output.with_name(chosen.output.name + ".part")
        staged.touch()  # to learn before the work if the results cannot be written
        try:
            judged = dict(run_jobs(bundle, options, jobs, _find_nvcc(), max(1, chosen.jobs), _say))
            programs = [judged[position] for position in range(len(jobs))] + manifest["settled"]
            results = {"version": FORMAT, "origin": manifest["origin"], "programs": programs}
            staged.write_text(json.dumps(results, indent=1), encoding="utf-8")
            staged.replace(chosen.output)
        finally:
            if staged.exists():
                staged.unlink()
    except (BundleError, OSError) as error:
        _say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    for program in programs:
        _say(f"{program['program']}: {program['verdict']}: {program['cause']}", sys.stdout)
    _say(f"Wrote {chosen.output}. Read it with `cuda-refactor verify --results`.")
    verdicts = {program["verdict"] for program in programs}
    return 1 if DIFFERENT in verdicts else 3 if INCONCLUSIVE in verdicts or not verdicts else 0
