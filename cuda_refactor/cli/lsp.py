"""The `lsp` command."""

from typing import Annotated

import typer


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True, help="Some clients pass this unasked.")] = True,
) -> None:
    """Run the language server on stdin and stdout."""
    from cuda_refactor.lsp.server import serve

    serve()
