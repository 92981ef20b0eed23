"""Options that all analysing commands take."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from cuda_refactor.project.settings import DEFAULT_LOCAL_BYTES, DEFAULT_SHARED_BYTES, Settings

Words = list[str] | None


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


FormatOption = Annotated[Format, typer.Option("--format", help="What to print on stdout.")]


@dataclass(frozen=True)
class Request:
    paths: list[Path]
    settings: Settings


def _names(values: Words) -> tuple[str, ...]:
    return tuple(name.strip() for value in values or () for name in value.strip(", ").split(","))


def rule_names(incomplete: str) -> list[str]:
    """For shell completion, also after a comma. The entry points' names spare loading the rules."""
    from importlib.metadata import entry_points

    done = incomplete[: incomplete.rfind(",") + 1]
    return sorted(done + name for name in entry_points(group="cuda_refactor.transforms").names)


def _rules(text: str) -> Any:
    return typer.Option(metavar="RULES", help=text, autocompletion=rule_names)


def _bytes(text: str, default: int) -> Any:
    return typer.Option(min=0, metavar="N", help=f"{text} ({default} by default).")


def _request(
    context: typer.Context,
    named: Annotated[
        Words,
        typer.Argument(
            metavar="[PATH]...", help="Files or folders (default: this folder). Flags after `--` are nvcc's."
        ),
    ] = None,
    build_dir: Annotated[
        str | None, typer.Option("-p", metavar="BUILD_DIR", help="The folder with compile_commands.json.")
    ] = None,
    include: Annotated[Words, typer.Option("-I", metavar="DIR", help="Add an include folder.")] = None,
    define: Annotated[Words, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")] = None,
    select: Annotated[Words, _rules("Run only these rules.")] = None,
    ignore: Annotated[Words, _rules("Skip these rules.")] = None,
    exclude: Annotated[
        Words, typer.Option(metavar="PATTERN", help="Neither check nor edit these files; written as in .gitignore.")
    ] = None,
    unsafe: Annotated[bool | None, typer.Option(help="Also make the fixes that need review.")] = None,
    assume: Annotated[Words, typer.Option(metavar="BOUND", help="Promise a bound, such as 'n<=32'.")] = None,
    max_local_bytes: Annotated[int | None, _bytes("Limit on a kernel's new local arrays", DEFAULT_LOCAL_BYTES)] = None,
    max_shared_bytes: Annotated[int | None, _bytes("Limit on a block's shared slices", DEFAULT_SHARED_BYTES)] = None,
    merge_shared: Annotated[
        bool | None, typer.Option(help="Also merge extern __shared__ arrays that alias on purpose.")
    ] = None,
    style: Annotated[
        str | None,
        typer.Option(metavar="guarded|plain", help="With plain, shared slices get no run-time check and no header."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this in place of the nearest cuda-refactor.toml.")
    ] = None,
    no_config: Annotated[bool, typer.Option("--no-config", help="Read no cuda-refactor.toml.")] = False,
    jobs: Annotated[int | None, typer.Option("-j", "--jobs", min=1, metavar="N", help="Worker processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler, not in local processes.")
    ] = None,
    cache: Annotated[bool | None, typer.Option(help="Read and write the cache (the default).")] = None,
) -> Request:
    from .settings import configured, overridden, paths_and_flags, with_excludes

    paths, last_flags = paths_and_flags(named or (), context.obj or ())
    flags = [*(f"-I{folder}" for folder in include or ()), *(f"-D{macro}" for macro in define or ())]
    settings = overridden(
        Settings() if no_config else configured(paths, config),
        flags=[*flags, *last_flags],
        assume=_names(assume),
        build_dir=build_dir,
        select=_names(select) or None,
        ignore=_names(ignore) or None,
        unsafe=unsafe,
        max_local_bytes=max_local_bytes,
        max_shared_bytes=max_shared_bytes,
        merge_shared=merge_shared,
        style=style,
        jobs=jobs,
        scheduler=scheduler,
        use_cache=cache,
    )
    return Request(paths, with_excludes(settings, exclude or (), paths))


def with_common_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the common options in place of the command's first parameter, a `Request`."""
    common = inspect.signature(_request).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    def wrapper(**values: Any) -> None:
        command(_request(**{name: values.pop(name) for name in common}), **values)

    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*common.values(), *own)}
    wrapper.__dict__["__signature__"] = inspect.Signature(
        [each.replace(kind=each.KEYWORD_ONLY) for each in (*common.values(), *own)]
    )
    return wrapper
