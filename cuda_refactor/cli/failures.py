"""Ends a run that goes wrong with one line, and with a status that no command uses for a result."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from typer.core import TyperGroup

from cuda_refactor.project.errors import UserError

from .output import say
from .running import ERROR

_PIPE_CLOSED = 141  # as a shell reports SIGPIPE


class Commands(TyperGroup):
    """Gets in before typer, which exits with 1 at a closed pipe: here that means a finding or a refuted patch."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _minding_pipes():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            with _minding_pipes():
                return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "possibilities"):  # typer does not export its NoSuchOption
                _hint_at_flags(error)
            raise


def _hint_at_flags(error: Any) -> None:
    """typer reads `-std=c++17` as `-s`, `-t` and so on."""
    word = next((word for word in sys.argv if word.startswith(error.option_name)), error.option_name)
    if any("-D" in parameter.opts for parameter in error.ctx.command.params):
        error.message = f"No such option: {word}. nvcc's own flags go last, after `--`."


@contextmanager
def _minding_pipes() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        sys.exit(_PIPE_CLOSED)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, UserError | BrokenPipeError) and os.environ.get("CUDA_REFACTOR_DEBUG"):
            raise
        with suppress(OSError):
            say(f"error: {_described(error)}")
        sys.exit(ERROR)
    finally:
        _drop_unwritten()


def _described(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"a fault in cuda-refactor: {error!r}; CUDA_REFACTOR_DEBUG=1 shows where"


def _drop_unwritten() -> None:
    """Or Python tries again as it exits, and changes the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
