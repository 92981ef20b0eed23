"""The `verify` command."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_refactor.project.errors import UserError

from .options import Format, FormatOption, Request, with_common_options
from .output import say
from .running import FOUND, INCONCLUSIVE, finish, run_analysis
from .verify_options import ResultsOption, with_verify_options

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result
    from cuda_refactor.patch.diff import FileChange
    from cuda_refactor.verify.judgement import Judgement


@with_common_options
@with_verify_options
def verify(
    request: Request,
    output_format: FormatOption = Format.TEXT,
    patch: Annotated[
        typer.FileBinaryRead | None, typer.Option(metavar="FILE", help="Verify this diff instead of the tool's.")
    ] = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a folder to run on a GPU elsewhere.")
    ] = None,
    results: ResultsOption = None,
) -> None:
    """Build and run before and after. Exits with 0 if proven, 1 if refuted, 3 if inconclusive."""
    from cuda_refactor.verify import verifier
    from cuda_refactor.verify.bundle import packing_list, write_bundle
    from cuda_refactor.verify.own_patch import with_rules_proof
    from cuda_refactor.verify.planning.planner import plan_jobs
    from cuda_refactor.verify.results import read_results
    from cuda_refactor.verify.subject import Subject

    if bundle and results:
        raise UserError("--bundle writes a bundle and --results reads one that has run: give one of them")
    is_analysed = not patch and not results
    result = run_analysis(request) if is_analysed else _without_analysis(request, patch.read() if patch else None)
    subject = Subject.of_result(result)
    if patch and not results:
        subject = with_rules_proof(Subject(result.tree, result.changes, result.settings, result.working_dir))
    if bundle and subject.changes:
        plan = plan_jobs(subject)
        write_bundle(subject, plan, bundle)
        say(packing_list(plan))
        say(f"Wrote {bundle}. Run `python3 run.py` in it where there is a GPU, then `verify --results {bundle}` here.")
        status = 0
    else:
        if results:
            judgements = read_results(results, result.working_dir, result.changes if patch else None)
        else:
            judgements = verifier.verify(subject, progress_for(request))
        _print(result, judgements, output_format)
        status = exit_status(judgements)
    if not is_analysed:
        raise typer.Exit(status)
    finish(result, "In the patch", status)


def progress_for(request: Request) -> Callable[[str], None] | None:
    """What is sent to a scheduler is listed even where nobody watches."""
    return say if sys.stderr.isatty() or request.settings.scheduler else None


def _without_analysis(request: Request, diff: bytes | None) -> "Result":
    from cuda_refactor.engine.result import Result
    from cuda_refactor.engine.scope import tree_around

    here = Path.cwd().resolve()
    for path in request.paths:
        if not os.path.exists(path):  # noqa: PTH110 - never raises
            raise UserError(f"{path} does not exist")
    changes = [each for each in ([] if diff is None else _changes_in(diff, here)) if each.before != each.after]
    tree = tree_around([Path(change.path) for change in changes] or [here], here)
    return Result((), (), tuple(changes), request.settings, here, tree)


def _changes_in(diff: bytes, here: Path) -> "list[FileChange]":
    """`git diff` names files from the repository's top, wherever it runs. Other diffs name them from here."""
    from cuda_refactor.patch.read import read_diff
    from cuda_refactor.project.folders import search_root

    try:
        return read_diff(diff, here)
    except UserError:
        if (top := search_root(here, here)) == here:
            raise
        return read_diff(diff, top)


def _print(result: "Result", judgements: "Sequence[Judgement]", output_format: Format) -> None:
    from cuda_refactor.report.json_report import as_json
    from cuda_refactor.report.judgements import judgement_annotations, judgements_log
    from cuda_refactor.report.verdicts import verdict_lines

    if output_format is Format.JSON:
        programs = [{**each.as_json(), "files": list(map(result.relative, each.files))} for each in judgements]
        print(as_json({"version": 1, "programs": programs}))
    elif output_format is Format.SARIF:
        print(as_json(judgements_log(result, judgements)))
    else:
        lines = (
            judgement_annotations(result, judgements) if output_format is Format.GITHUB else verdict_lines(judgements)
        )
        sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()
    if not judgements:
        say("There is no change to verify.")


def exit_status(judgements: "Sequence[Judgement]") -> int:
    from cuda_refactor.verify.judgement import Verdict, overall

    return {Verdict.DIFFERENT: FOUND, Verdict.INCONCLUSIVE: INCONCLUSIVE}.get(overall(judgements), 0)
