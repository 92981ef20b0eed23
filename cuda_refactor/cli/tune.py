"""The `tune` command."""

import signal
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_refactor.project.errors import UserError

from .options import Request, with_common_options
from .output import say
from .progress import Progress
from .running import ERROR, INCONCLUSIVE, run_analysis
from .verify_options import ResultsOption, with_verify_options

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result
    from cuda_refactor.tune.tuned import Tuned

INTERRUPTED = 128 + signal.SIGINT
NO_GPU = "there is no GPU to measure on: `tune --bundle DIR` writes a folder to run on one elsewhere"
BudgetOption = Annotated[
    float | None, typer.Option(min=0.001, metavar="SECONDS", help="End the builds and runs of tuning after this long.")
]


class TuneFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@with_common_options
@partial(with_verify_options, without="driver")
def tune(
    request: Request,
    output_format: Annotated[TuneFormat, typer.Option("--format", help="What to print on stdout.")] = TuneFormat.TEXT,
    apply: Annotated[bool, typer.Option("--apply", help="Write the diff into the sources.")] = False,
    budget: BudgetOption = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a folder to run on a GPU elsewhere.")
    ] = None,
    results: ResultsOption = None,
) -> None:
    """Time alternative rewrites on a GPU. Prints the diff of those that are faster and verified."""
    from cuda_refactor.patch.write import write_changes
    from cuda_refactor.report.json_report import as_json
    from cuda_refactor.report.tuning import conclusion, table_lines, tuning_fields
    from cuda_refactor.report.wording import counted

    if bundle and (results or apply):
        raise UserError(f"--bundle only writes a bundle: give {'--results' if results else '--apply'} once it has run")
    require_own_inputs(request)
    if not bundle and not results and not can_measure(request):
        say(f"Nothing was tuned, as {NO_GPU}.")
        raise typer.Exit(INCONCLUSIVE)
    default = run_analysis(request, writes=apply)
    if bundle:
        raise typer.Exit(_write_bundle(request, default, bundle, budget))
    tuned = run_tuning(request, default, budget, results)
    diff, is_written = tuned.result.diff(), apply and tuned.ending != "interrupted"
    if is_written:
        write_changes(tuned.result.changes)
    if output_format is TuneFormat.JSON:
        print(as_json({"version": 1, **tuning_fields(tuned, default), "diff": diff.decode("utf-8", "surrogateescape")}))
    elif not is_written:
        sys.stdout.buffer.write(diff)
    sys.stdout.flush()
    say("\n".join([*table_lines(tuned), *conclusion(tuned)]))
    if count := sum(len(patch.findings) for patch in default.patches):
        say(f"The diff builds on the default patch, which has {counted(count, 'fix')}.")
    if apply and diff:
        say(f"Wrote {counted(len(tuned.result.changes), 'file')}." if is_written else "No file was changed.")
    status = INTERRUPTED if tuned.ending == "interrupted" else INCONCLUSIVE if tuned.is_inconclusive else 0
    raise typer.Exit(ERROR if default.has_failures else status)


def can_measure(request: Request) -> bool:
    from cuda_refactor.verify.gpu import gpu_name

    return bool(request.settings.scheduler or gpu_name())


def require_own_inputs(request: Request) -> None:
    if request.settings.verify.driver:
        raise UserError("generated inputs say nothing of a program's speed: tune with its own, without --driver")


def run_tuning(request: Request, default: "Result", budget: float | None, results: Path | None = None) -> "Tuned":
    from cuda_refactor.tune import tuner

    with tuner.proposal_for(default, request.paths) as proposal, Progress("Preparing candidates") as counting:
        return tuner.read_results(proposal, results) if results else tuner.tune(proposal, budget, counting, say)


def _write_bundle(request: Request, default: "Result", folder: Path, budget: float | None) -> int:
    from cuda_refactor.tune import tuner
    from cuda_refactor.tune.proposal import NO_PROGRAM
    from cuda_refactor.verify.bundle import packing_list

    with tuner.proposal_for(default, request.paths) as proposal, Progress("Preparing candidates") as counting:
        plan = tuner.bundle(proposal, folder, budget, counting)
    if plan:
        say(packing_list(plan))
        say(f"Wrote {folder}. Run `python3 run.py` in it where there is a GPU.")
        say(f"Then repeat this command with `--results {folder}` in place of `--bundle`.")
    else:
        reason = f"a kernel has candidates, but {NO_PROGRAM}" if proposal.alternatives else "there is nothing to try"
        say(f"Wrote no bundle: {reason}.")
    return ERROR if default.has_failures else INCONCLUSIVE if proposal.alternatives and not plan else 0
