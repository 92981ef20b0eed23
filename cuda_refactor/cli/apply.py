"""The `apply` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Format, FormatOption, Request, with_common_options
from .output import say
from .running import INCONCLUSIVE, finish, print_findings, run_analysis
from .verify import exit_status, progress_for
from .verify_options import ResultsOption, with_verify_options

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result
    from cuda_refactor.verify.judgement import Judgement


@with_common_options
@with_verify_options
def apply(
    request: Request,
    output_format: FormatOption = Format.TEXT,
    verify: Annotated[bool, typer.Option("--verify", help="Write only the fixes that `verify` proves.")] = False,
    results: ResultsOption = None,
) -> None:
    """Make the edits of `diff` in place."""
    from cuda_refactor.patch.write import write_changes

    result, status = run_analysis(request, writes=True), 0
    if (verify or results) and result.patches:
        result, status = _proven(request, result, results)
    write_changes(result.changes)
    print_findings(result, output_format)
    if status and not result.changes and not result.has_failures:
        raise typer.Exit(status)  # the summary would say that there is nothing to rewrite
    finish(result, "Fixed", status)


def _proven(request: Request, result: "Result", results: Path | None) -> "tuple[Result, int]":
    """The status is that of `verify` for the whole patch."""
    from cuda_refactor.engine.analyse import analyse
    from cuda_refactor.report.verdicts import verdict_lines
    from cuda_refactor.verify.proven import only_proven, prove, slowed_down
    from cuda_refactor.verify.results import read_results
    from cuda_refactor.verify.verifier import verify_result

    rounds: list[list[Judgement]] = []

    def shown(judgements: "list[Judgement]") -> "list[Judgement]":
        if rounds:
            say("Without the fixes that were left out:")
        rounds.append(judgements)
        say("\n".join(verdict_lines(judgements)))
        return judgements

    if results:
        proven = only_proven(result, shown(read_results(results, result.working_dir, result.changes)))
    else:
        proven = prove(
            result,
            lambda each, known: shown(verify_result(each, progress=progress_for(request), known=known)),
            lambda spans: analyse(request.paths, replace(request.settings, only=spans)),
        )
    written = {finding.span for patch in proven.patches for finding in patch.findings}
    left = {finding.span for patch in result.patches for finding in patch.findings} - written
    slower = left & {finding.span for each in rounds for finding in slowed_down(result, each)}
    is_proven = not any(map(exit_status, rounds))
    others = "as they go with those" if slower and is_proven else "for want of proof"
    for spans, reason in ((slower, "as they made their kernels slower"), (left - slower, others)):
        if spans:
            say(f"Left out {len(spans)} of {len(left) + len(written)} fixes, {reason}.")
    findings = tuple(finding for finding in result.findings if finding.span not in left)
    status = exit_status(rounds[0]) or (INCONCLUSIVE if left and not (slower and is_proven) else 0)
    return replace(proven, findings=findings, settings=result.settings), status
