"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from cuda_refactor.project.errors import UserError
from cuda_refactor.version import VERSION

from .apply import apply
from .options import Format, FormatOption, Request, with_common_options
from .running import ERROR, FOUND, finish, run_analysis, show
from .verify import verify

app = typer.Typer(
    help="Rewrites how CUDA kernels use memory. Flags after `--` are nvcc's.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cuda-refactor {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exists to carry `--version`."""


@app.command()
@with_common_options
def check(request: Request, output_format: FormatOption = Format.TEXT) -> None:
    """List findings with source excerpts. Exits with 1 if any has a fix."""
    from cuda_refactor.report.json_report import findings_as_json
    from cuda_refactor.report.text import finding_lines

    result = run_analysis(request)
    if output_format is Format.JSON:
        print(findings_as_json(result))
    else:
        show(line for finding in result.findings for line in finding_lines(result, finding))
    finish(result, "Can fix", FOUND if any(finding.fix for finding in result.findings) else 0)


@app.command()
@with_common_options
def diff(
    request: Request,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Write the diff to this file.")] = None,
) -> None:
    """Print one unified diff. Touches no source."""
    result = run_analysis(request)
    if output is None:
        sys.stdout.buffer.write(result.diff())
        sys.stdout.flush()
    elif os.path.realpath(output) in {*result.tree.files, *(file.path for file in result.files)}:
        raise UserError(f"{output} is a source file; give -o another name")
    else:
        try:
            output.write_bytes(result.diff())
        except OSError as error:
            raise UserError(f"cannot write {output}: {error.strerror}") from error
    if any(not Path(change.path).is_relative_to(result.working_dir) for change in result.changes):
        print(
            "note: the diff has paths outside this folder; run from a folder above them for `git apply`",
            file=sys.stderr,
        )
    finish(result, "In the diff")


app.command()(apply)
app.command()(verify)


@app.command()
def explain(rule: Annotated[str | None, typer.Argument(help="Leave out to list the rules.")] = None) -> None:
    """Print a rule's page."""
    from cuda_refactor.engine.rules import installed_rules, rule_named, rule_page

    if rule:
        print(rule_page(rule_named(rule)), end="")
    else:
        for each in installed_rules().values():
            print(f"{each.name:19}{each.summary}")


@app.command()
def doctor() -> None:
    """Check libclang, the CUDA headers, nvcc and the GPU. Exits with 2 if analysis cannot work."""
    from cuda_refactor.verify.doctor import diagnose

    can_analyse = True
    for diagnosis in diagnose():
        print(f"{diagnosis.part:10}{'ok' if diagnosis.works else 'missing':9}{diagnosis.detail}")
        can_analyse &= diagnosis.works or diagnosis.is_for_verify_only
    raise typer.Exit(0 if can_analyse else ERROR)


def main() -> None:
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="replace")  # users' text must not fail on an ASCII terminal
    try:
        app(arguments[:split], prog_name="cuda-refactor", obj=arguments[split + 1 :])
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(ERROR)
