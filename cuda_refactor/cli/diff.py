"""The `diff` command."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cuda_refactor.project.errors import UserError

from .options import Format, FormatOption, Request, with_common_options
from .output import say
from .running import finish, print_findings, run_analysis

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result


@with_common_options
def diff(
    request: Request,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the diff to this file.")
    ] = None,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Print one unified diff. Touches no source."""
    result = run_analysis(request)
    if output is not None and str(output) != "-":
        _write(result, output)
    elif output_format is Format.TEXT:
        sys.stdout.buffer.write(result.diff())
        sys.stdout.flush()
    if output_format is Format.JSON:
        from cuda_refactor.report.json_report import as_json, findings_report

        print(as_json(findings_report(result) | {"diff": result.diff().decode("utf-8", "surrogateescape")}))
    else:
        print_findings(result, output_format)
    if any(not Path(change.path).is_relative_to(result.working_dir) for change in result.changes):
        say("note: the diff has paths outside this folder; run from a folder above them for `git apply`")
    finish(result, "In the diff")


def _write(result: "Result", output: Path) -> None:
    from cuda_refactor.patch.replace import is_read_only, write_whole
    from cuda_refactor.project.folders import CODE_SUFFIXES

    real = os.path.realpath(output)
    is_read = real in {*result.tree.files, *(file.path for file in result.files)}
    if is_read or (real.lower().endswith(CODE_SUFFIXES) and os.path.lexists(real)):
        raise UserError(f"{output} is a source file; give -o another name")
    try:
        if output.exists() and (not output.is_file() or str(output.parent) in ("/dev", "/dev/fd")):
            output.write_bytes(result.diff())  # a pipe or a device
        elif is_read_only(output):
            raise UserError(f"{output} is read-only")
        else:
            write_whole(Path(real), result.diff())
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from error
