"""Prints for people."""

import os
import sys
from collections.abc import Iterable

import typer


def show(lines: Iterable[str], stderr: bool = False) -> None:
    """Keeps the lines' colours only on a terminal, unless NO_COLOR or FORCE_COLOR is set."""
    color = False if os.environ.get("NO_COLOR") else bool(os.environ.get("FORCE_COLOR")) or None
    text = "".join(f"{line}\n" for line in lines)
    typer.echo(text, sys.stderr if stderr else sys.stdout, nl=False, color=color)


def say(message: str) -> None:
    """A line on stderr, which may quote users' text."""
    from cuda_refactor.report.wording import printable

    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)
