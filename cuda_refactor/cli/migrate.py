"""The `migrate` command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_refactor.project.errors import UserError

from .options import Format, FormatOption, Request, with_common_options
from .output import say, show
from .running import ERROR, FOUND, print_findings, run_analysis
from .tune import INTERRUPTED, NO_GPU, BudgetOption, can_measure, require_own_inputs, run_tuning
from .verify_options import with_verify_options

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result
    from cuda_refactor.report.migrate.folder import OutputFolder
    from cuda_refactor.report.migrate.migration import Migration
    from cuda_refactor.verify.judgement import Judgement


@with_common_options
@with_verify_options
def migrate(
    request: Request,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="For the patches and reports.")],
    verify: Annotated[bool, typer.Option("--verify", help="Build and run each changed program.")] = False,
    tune: Annotated[bool, typer.Option("--tune", help="Add the rewrites that `tune` measures as faster.")] = False,
    budget: BudgetOption = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Write a patch series and a report for a whole code base. Touches no source."""
    from cuda_refactor.engine.result import FileState
    from cuda_refactor.project.toolkit import find_nvcc
    from cuda_refactor.report.migrate.folder import OutputFolder
    from cuda_refactor.report.migrate.migration import Migration
    from cuda_refactor.report.migrate.resume import forget_judgements
    from cuda_refactor.report.migrate.summary import closing_lines
    from cuda_refactor.report.text import summary_lines
    from cuda_refactor.report.tuning import conclusion
    from cuda_refactor.verify.judgement import Verdict

    root, folder = _root(request), OutputFolder(output)
    if tune and not can_measure(request):
        raise UserError(NO_GPU)
    if tune:
        require_own_inputs(request)
    elif budget:
        say("warning: --budget has no effect without --tune")
    if (verify or tune) and not request.settings.scheduler:
        find_nvcc()  # fails now, not after the analysis
    folder.prepare()
    result = default = run_analysis(request, quiet_seconds=0)
    tuned = run_tuning(request, result, budget) if tune else None
    result, is_interrupted = (tuned.result, tuned.ending == "interrupted") if tuned else (result, False)
    migration = Migration(result, root, _verify(result, folder) if verify and not is_interrupted else None, tuned)
    _write(migration, folder, output_format)
    forget_judgements(folder)
    show(summary_lines(default, "In the patches"), stderr=True)
    say("\n".join([*(conclusion(tuned) if tuned else ()), *closing_lines(migration, output)]))
    if result.has_failures and all(file.state is FileState.FAILED for file in result.files):
        raise typer.Exit(ERROR)
    raise typer.Exit(INTERRUPTED if is_interrupted else FOUND if migration.verdicts[Verdict.DIFFERENT] else 0)


def _root(request: Request) -> Path:
    for path in request.paths:
        try:
            path.stat()
        except FileNotFoundError as error:
            raise UserError(f"{path} does not exist") from error
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
    return Path(os.path.commonpath([path.resolve() for path in request.paths]))


def _verify(result: "Result", folder: "OutputFolder") -> "list[Judgement]":
    from cuda_refactor.report.migrate.resume import SavedJudgements
    from cuda_refactor.report.wording import counted
    from cuda_refactor.verify.verifier import verify_result

    if not result.patches:
        return []
    saved = SavedJudgements(folder, result)
    if saved.judgements:
        say(f"Resuming with the verdicts on {counted(len(saved.judgements), 'program')}.")
    return verify_result(result, progress=say, on_judgement=saved.add, known=saved.judgements)


def _write(migration: "Migration", folder: "OutputFolder", output_format: Format) -> None:
    from cuda_refactor.report.json_report import as_json
    from cuda_refactor.report.migrate.folder import HTML, JSON, SARIF
    from cuda_refactor.report.migrate.html import html_report

    texts = {JSON: as_json(migration.json_report()), SARIF: as_json(migration.sarif_log())}
    reports = {name: f"{text}\n".encode() for name, text in texts.items()} | {HTML: html_report(migration)}
    for warning in folder.fill({migration.file_name(patch): patch.mail for patch in migration.series}, reports):
        say(f"warning: {warning}")
    if output_format in (Format.JSON, Format.SARIF):
        print(texts[JSON if output_format is Format.JSON else SARIF])
    else:
        print_findings(migration.result, output_format)
