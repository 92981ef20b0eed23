"""The entry points of verification."""

import io
import tarfile
import tempfile
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuda_refactor.engine.executors import executor_for
from cuda_refactor.engine.processes import Lost
from cuda_refactor.engine.result import Patch, Result
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.toolkit import find_nvcc
from cuda_refactor.runtime.runner.job import BundleError, read_manifest
from cuda_refactor.runtime.runner.main import default_workers, run_jobs

from .bundle import located, write_bundle
from .judgement import Judgement, Verdict
from .planner import Plan, plan_jobs
from .subject import Subject

Progress = Callable[[str], None]


def verify_result(
    result: Result,
    patches: Sequence[Patch] | None = None,
    *,
    progress: Progress | None = None,
    on_judgement: Callable[[Judgement], None] | None = None,
    known: Sequence[Judgement] = (),
) -> list[Judgement]:
    """One judgement for each program that the patches change; by default, all the result's patches.

    Programs that `known` names are not run again. The callbacks come on the caller's thread.
    """
    return verify(Subject.of_result(result, patches), progress, on_judgement, known)


def verify(
    subject: Subject,
    progress: Progress | None = None,
    on_judgement: Callable[[Judgement], None] | None = None,
    known: Sequence[Judgement] = (),
) -> list[Judgement]:
    plan = plan_jobs(subject)
    names = [each.job.name for each in plan.jobs] + [judgement.program for judgement in plan.settled]
    judged = {judgement.program: judgement for judgement in known}
    pending = replace(plan, jobs=[each for each in plan.jobs if each.job.name not in judged])
    running = _on_cluster(subject, pending) if subject.settings.scheduler else _here(subject, pending, progress)
    with closing(running):
        for judgement in (each for source in (plan.settled, running) for each in source if each.program not in judged):
            judged[judgement.program] = located(judgement, plan.root)
            if on_judgement:
                on_judgement(judged[judgement.program])
            if progress and len(names) > 1:
                done = sum(name in judged for name in names)
                progress(f"{judgement.program}: {judgement.verdict} ({done} of {len(names)})")
    return [judged[name] for name in names]


def _run_bundle(folder: Path, workers: int | None, progress: Progress | None) -> Generator[dict[str, Any]]:
    try:
        _, options, jobs = read_manifest(folder)
        for _, judged in run_jobs(
            folder, options, jobs, find_nvcc(), workers or default_workers(), progress or (lambda _: None)
        ):
            yield judged
    except BundleError as error:
        raise UserError(str(error)) from error


def _here(subject: Subject, plan: Plan, progress: Progress | None) -> Generator[Judgement]:
    if plan.jobs:
        with tempfile.TemporaryDirectory(prefix="cuda-refactor-") as scratch:
            write_bundle(subject, plan, Path(scratch, "bundle"))
            with closing(_run_bundle(Path(scratch, "bundle"), subject.settings.jobs, progress)) as results:
                yield from map(Judgement.from_json, results)


def _on_cluster(subject: Subject, plan: Plan) -> Generator[Judgement]:
    """Each program travels as a bundle of its own, so the workers need no shared files."""
    if plan.jobs:
        packed = [_packed(subject, Plan(plan.root, [each])) for each in plan.jobs]
        with executor_for(subject.settings) as executor:
            for position, judged in executor.run(run_packed_bundle, packed, needs_gpu=True):
                job = plan.jobs[position].job
                if isinstance(judged, Lost):
                    yield Judgement(job.name, Verdict.INCONCLUSIVE, "the worker that ran it died", tuple(job.changed))
                else:
                    yield Judgement.from_json(judged)


def _packed(subject: Subject, plan: Plan) -> bytes:
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="cuda-refactor-") as scratch:
        write_bundle(subject, plan, Path(scratch, "bundle"))
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            archive.add(Path(scratch, "bundle"), ".")
    return packed.getvalue()


def run_packed_bundle(packed: bytes) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="cuda-refactor-") as scratch:
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(scratch)
        [judged] = _run_bundle(Path(scratch), 1, None)
    return judged
