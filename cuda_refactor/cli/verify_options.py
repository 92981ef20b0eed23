"""Options that `verify` and `apply --verify` share. Each overrides its key under `[verify]`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Request
from .output import say

ResultsOption = Annotated[Path | None, typer.Option(metavar="PATH", help="Read the results of a bundle; run nothing.")]


def _options(
    timeout: Annotated[
        float | None, typer.Option(min=0.001, metavar="SECONDS", help="Limit on one run (120 by default).")
    ] = None,
    build: Annotated[str | None, typer.Option(metavar="CMD", help="Build each copy with this command.")] = None,
    run: Annotated[str | None, typer.Option(metavar="CMD", help="Run this; {program} is what nvcc built.")] = None,
    rtol: Annotated[
        float | None, typer.Option(min=0, metavar="X", help="Relative tolerance for floating point.")
    ] = None,
    atol: Annotated[
        float | None, typer.Option(min=0, metavar="X", help="Absolute tolerance for floating point.")
    ] = None,
    ignore_output: Annotated[
        list[str] | None, typer.Option(metavar="REGEX", help="Leave out lines of output that match.")
    ] = None,
    pack: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Also copy this file or folder for the program to use.")
    ] = None,
    driver: Annotated[
        bool | None, typer.Option("--driver", help="Use generated inputs, even if there is a main.")
    ] = None,
    sanitize: Annotated[
        bool | None, typer.Option("--sanitize/--no-sanitize", help="Run compute-sanitizer (the default).")
    ] = None,
) -> None:
    """Exists for its signature."""


def with_verify_options(command: Callable[..., None], without: str = "") -> Callable[..., None]:
    """Adds the options to a command, and hands it their values in its `Request`."""
    shared = {name: option for name, option in inspect.signature(_options).parameters.items() if name != without}
    own = inspect.signature(command).parameters

    def wrapper(request: Request, **values: Any) -> None:
        given = {name: value for name in shared if (value := values.pop(name)) not in (None, [])}
        if given and values.get("verify") is False and not values.get("tune"):
            say(f"warning: --{next(iter(given)).replace('_', '-')} has no effect without --verify")
        for name in given.keys() & {"ignore_output", "pack"}:
            given[name] = (*getattr(request.settings.verify, name), *given[name])
        settings = replace(request.settings, verify=replace(request.settings.verify, **given))
        command(replace(request, settings=settings), **values)

    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__dict__["__signature__"] = inspect.Signature([*own.values(), *shared.values()])
    return wrapper
