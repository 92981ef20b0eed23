"""What every analysing command does before and after its own work."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from .options import Format, Request
from .output import say, show
from .progress import Progress

if TYPE_CHECKING:
    from cuda_refactor.engine.result import Result

FOUND, ERROR, INCONCLUSIVE = 1, 2, 3


def run_analysis(request: Request, writes: bool = False, quiet_seconds: float = 1) -> "Result":
    """A command that `writes` sources first undoes an `apply` that was killed. The others only warn of one."""
    from cuda_refactor.engine.analyse import analyse
    from cuda_refactor.report.text import file_lines

    _mind_killed_writes(request, writes)
    with Progress("Analysing", quiet_seconds) as progress:
        result = analyse(request.paths, request.settings, progress=progress)
    show(file_lines(result), stderr=True)
    _warn_of_database(result)
    return result


def _mind_killed_writes(request: Request, writes: bool) -> None:
    from cuda_refactor.patch.journal import journals_under
    from cuda_refactor.patch.write import undo_killed_writes
    from cuda_refactor.project.folders import search_root

    paths = [Path(os.path.realpath(path)) for path in request.paths if os.path.exists(path)]  # noqa: PTH110
    roots = [search_root(path, Path.cwd()) for path in paths]
    if not writes:
        if any(journal.replacing.exists() for journal in journals_under(roots)):
            say("warning: an `apply` has not finished here, so a fix may be half made; run `apply` again")
    elif restored := undo_killed_writes(roots):
        say(f"note: first undid an interrupted `apply` in {', '.join(map(os.path.relpath, restored))}")


def _warn_of_database(result: "Result") -> None:
    if not result.settings.build_dir:
        return
    from cuda_refactor.project.database import read_commands

    commands = read_commands(str(result.working_dir / result.settings.build_dir))
    sources = [file.path for file in result.files if file.path.endswith(".cu")]
    if sources and not any(path in commands for path in sources):
        say("warning: compile_commands.json names none of these files; if the project has moved, generate it again")
    for problem in sorted({problem for path in sources if path in commands for problem in commands[path].problems}):
        say(f"warning: {problem}")


def print_findings(result: "Result", output_format: Format) -> None:
    """In a format for programs. Each command prints its own text."""
    if output_format is Format.JSON:
        from cuda_refactor.report.json_report import as_json, findings_report

        print(as_json(findings_report(result)))
    elif output_format is Format.SARIF:
        from cuda_refactor.report.json_report import as_json
        from cuda_refactor.report.sarif import findings_log

        print(as_json(findings_log(result)))
    elif output_format is Format.GITHUB:
        from cuda_refactor.report.github import finding_annotations

        sys.stdout.writelines(f"{line}\n" for line in finding_annotations(result))


def finish(result: "Result", verb: str, status: int = 0) -> None:
    from cuda_refactor.report.text import summary_lines

    show(summary_lines(result, verb), stderr=True)
    raise typer.Exit(ERROR if result.has_failures else status)
