"""The `verify` command."""

import json
import sys
from typing import Annotated

import typer

from .options import Format, FormatOption, Request, with_common_options
from .running import ERROR, FOUND, INCONCLUSIVE, finish, run_analysis


@with_common_options
def verify(
    request: Request,
    output_format: FormatOption = Format.TEXT,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds that one run of a program may take.")] = 120,
    patch: Annotated[typer.FileBinaryRead | None, typer.Option(help="Verify this diff instead of the tool's.")] = None,
) -> None:
    """Build and run before and after. Exits with 0 if proven, 1 if refuted, 3 if inconclusive."""
    from cuda_refactor.report.text import printable
    from cuda_refactor.verify import compare

    result = run_analysis(request)
    judgements = compare.verify(result, timeout, patch.read() if patch else None)
    if output_format is Format.JSON:
        print(json.dumps({"version": 1, "programs": [vars(judgement) for judgement in judgements]}, indent=2))
    else:
        for judgement in judgements:
            print(printable(f"{judgement.program}: {judgement.verdict}: {judgement.cause}"))
    verdicts = {judgement.verdict for judgement in judgements}
    status = (
        FOUND
        if compare.Verdict.DIFFERENT in verdicts
        else 0
        if verdicts == {compare.Verdict.VERIFIED}
        else INCONCLUSIVE
    )
    if not judgements:
        print("There is no change to verify.", file=sys.stderr)
    if patch:
        raise typer.Exit(ERROR if result.has_failures else status)
    finish(result, "In the patch", status)
