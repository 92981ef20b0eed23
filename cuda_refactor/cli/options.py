"""Options that all analysing commands take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from cuda_refactor.project.settings import DEFAULT_LOCAL_BYTES, DEFAULT_SHARED_BYTES, Assumption, Settings

Words = list[str] | None


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the results.")]


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    settings: Settings


def _names(values: Words) -> tuple[str, ...]:
    return tuple(name.strip() for value in values or () for name in value.split(","))


def _request(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Files or folders (default: this folder).", readable=False)
    ] = None,
    build_dir: Annotated[str | None, typer.Option("-p", metavar="BUILD_DIR", help="Has compile_commands.json.")] = None,
    include: Annotated[Words, typer.Option("-I", metavar="DIR", help="Add an include folder.")] = None,
    define: Annotated[Words, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")] = None,
    select: Annotated[Words, typer.Option(metavar="RULES", help="Run only these rules.")] = None,
    ignore: Annotated[Words, typer.Option(metavar="RULES", help="Skip these rules.")] = None,
    unsafe: Annotated[bool, typer.Option("--unsafe", help="Also make the fixes that need review.")] = False,
    assume: Annotated[Words, typer.Option(metavar="BOUND", help="Promise a bound, such as 'n<=32'.")] = None,
    max_local_bytes: Annotated[int, typer.Option(min=0, help="The largest local array.")] = DEFAULT_LOCAL_BYTES,
    max_shared_bytes: Annotated[
        int, typer.Option(min=0, help="Above this a block uses a workspace.")
    ] = DEFAULT_SHARED_BYTES,
    merge_shared: Annotated[
        bool, typer.Option("--merge-shared", help="Also merge arrays that alias on purpose.")
    ] = False,
    jobs: Annotated[int | None, typer.Option("-j", "--jobs", min=1, help="Files to parse at once.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")] = False,
) -> Request:
    flags = [
        *(f"-I{folder}" for folder in include or ()),
        *(f"-D{macro}" for macro in define or ()),
        *(context.obj or ()),
    ]
    settings = Settings(
        nvcc_flags=tuple(flags),
        build_dir=build_dir,
        select=_names(select),
        ignore=_names(ignore),
        unsafe=unsafe,
        assumptions=tuple(map(Assumption.parse, _names(assume))),
        max_local_bytes=max_local_bytes,
        max_shared_bytes=max_shared_bytes,
        merge_shared=merge_shared,
        jobs=jobs,
        use_cache=not no_cache,
    )
    return Request(paths or [Path()], settings)


def with_common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the common options in place of the command's first parameter, a `Request`."""
    common = inspect.signature(_request).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    def wrapper(**values: Any) -> None:
        command(_request(**{name: values.pop(name) for name in common}), **values)

    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*common.values(), *own)}
    wrapper.__dict__["__signature__"] = inspect.Signature([*common.values(), *own])
    return wrapper
