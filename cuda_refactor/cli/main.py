"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cuda_refactor.project.errors import UserError
from cuda_refactor.version import VERSION

from .apply import apply
from .check import check
from .diff import diff
from .lsp import lsp
from .migrate import migrate
from .options import rule_names
from .running import ERROR, say
from .verify import verify

_PIPE_CLOSED = 141  # as a shell reports SIGPIPE


class _Commands(TyperGroup):
    def invoke(self, context: Any) -> Any:
        """typer exits with 1 at a closed pipe, which here would mean a finding or a refuted patch."""
        try:
            try:
                return super().invoke(context)
            finally:
                sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes, and fails, again
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(_PIPE_CLOSED) from error
            raise
        except Exception as error:
            if re.fullmatch(r"-\w", getattr(error, "option_name", "")):  # typer does not export its NoSuchOption
                raise UserError(f"{error}. nvcc's own flags go last, after `--`") from error
            raise


app = typer.Typer(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    help="Rewrites how CUDA kernels use memory. Flags after `--` are nvcc's.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cuda-refactor {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Exists to carry `--version`."""


app.command()(check)
app.command()(diff)
app.command()(apply)
app.command()(verify)
app.command()(migrate)
app.command()(lsp)


@app.command()
def explain(
    rule: Annotated[str | None, typer.Argument(help="Leave out to list the rules.", autocompletion=rule_names)] = None,
) -> None:
    """Print a rule's page."""
    from cuda_refactor.engine.rules import installed_rules, rule_named, rule_page

    if rule:
        print(rule_page(rule_named(rule)), end="")
    else:
        for each in installed_rules().values():
            print(f"{each.name:19}{each.summary}")


@app.command()
def doctor() -> None:
    """Check libclang, the CUDA headers, nvcc and the GPU. Exits with 2 if analysis cannot work."""
    from cuda_refactor.verify.doctor import diagnose

    can_analyse = True
    for diagnosis in diagnose():
        print(f"{diagnosis.part:10}{'ok' if diagnosis.works else 'missing':9}{diagnosis.detail}")
        can_analyse &= diagnosis.works or diagnosis.is_for_verify_only
    raise typer.Exit(0 if can_analyse else ERROR)


def main() -> None:
    arguments = sys.argv[1:]
    split = arguments.index("--") if "--" in arguments else len(arguments)
    # Python leaves a stream None if the caller has closed it.
    sys.stdout, sys.stderr = (stream or Path(os.devnull).open("w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="replace")  # users' text must not fail on an ASCII terminal
    try:
        app(arguments[:split], prog_name="cuda-refactor", obj=arguments[split + 1 :])
    except Exception as error:
        if not isinstance(error, UserError) and os.environ.get("CUDA_REFACTOR_DEBUG"):
            raise
        say(f"error: {_described(error)}")
        sys.exit(ERROR)


def _described(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"a fault in cuda-refactor: {error!r}; CUDA_REFACTOR_DEBUG=1 shows where"
