"""What every analysing command does before and after its own work."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import typer

from .options import Request

if TYPE_CHECKING:
    from rich.text import Text

    from cuda_refactor.engine.result import Result

FOUND, ERROR, INCONCLUSIVE = 1, 2, 3


def show(lines: "Iterable[Text]", stderr: bool = False) -> None:
    from rich.console import Console

    console = Console(stderr=stderr, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(line)


def run_analysis(request: Request) -> "Result":
    from cuda_refactor.engine.analyse import analyse
    from cuda_refactor.report.text import file_lines

    result = analyse(request.paths, request.settings)
    show(file_lines(result), stderr=True)
    return result


def finish(result: "Result", verb: str, status: int = 0) -> None:
    from cuda_refactor.report.text import summary_lines

    show(summary_lines(result, verb), stderr=True)
    raise typer.Exit(ERROR if result.has_failures else status)
