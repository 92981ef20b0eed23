"""The `lsp` command."""

import sys
from typing import Annotated

import typer

from .output import say


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True, help="Some clients pass this unasked.")] = True,
) -> None:
    """Run the language server on stdin and stdout."""
    from cuda_refactor.lsp.server import serve

    if sys.stdin.isatty():
        say("note: `lsp` is for an editor to start, and now waits for its messages; Ctrl-C ends it")
    serve()
