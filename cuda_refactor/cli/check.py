"""The `check` command."""

from .options import Format, FormatOption, Request, with_common_options
from .output import show
from .running import FOUND, finish, print_findings, run_analysis


@with_common_options
def check(request: Request, output_format: FormatOption = Format.TEXT) -> None:
    """List findings with source excerpts. Exits with 1 if any has a fix."""
    from cuda_refactor.report.text import finding_lines

    result = run_analysis(request)
    if output_format is Format.TEXT:
        show(line for finding in result.findings for line in finding_lines(result, finding))
    print_findings(result, output_format)
    finish(result, "Can fix", FOUND if any(finding.fix for finding in result.findings) else 0)
