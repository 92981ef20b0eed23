"""The part of an nvcc command line that affects parsing."""

import json
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .errors import UserError

_OPTIONS = {
    "--include-path": "-I",
    "--system-include": "-I",
    "-isystem": "-I",
    "-I": "-I",
    "--define-macro": "-D",
    "-D": "-D",
    "--undefine-macro": "-U",
    "-U": "-U",
    "--pre-include": "-include",
    "-include": "-include",
    "--std": "-std",
    "-std": "-std",
    "--options-file": "-optf",
    "-optf": "-optf",
}
_MAX_NESTING = 16


@dataclass(frozen=True)
class ParseFlags:
    include_dirs: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    """`-DNAME=value` and `-UNAME`, in order."""
    forced_includes: tuple[str, ...] = ()
    standard: str | None = None

    def __add__(self, later: "ParseFlags") -> "ParseFlags":
        return ParseFlags(
            self.include_dirs + later.include_dirs,
            self.macros + later.macros,
            self.forced_includes + later.forced_includes,
            later.standard or self.standard,
        )

    @property
    def macro_names(self) -> frozenset[str]:
        return frozenset(flag[2:].partition("=")[0] for flag in self.macros)

    def for_nvcc(self) -> list[str]:
        forced = [word for path in self.forced_includes for word in ("-include", path)]
        standard = [f"-std={self.standard}"] if self.standard else []
        return [*(f"-I{folder}" for folder in self.include_dirs), *self.macros, *forced, *standard]


def parse_flags(words: Sequence[str], folder: Path, nesting: int = 0) -> ParseFlags:
    """Picks flags by an allow-list, with paths taken relative to `folder`."""
    flags, pending = ParseFlags(), list(reversed(words))
    while pending:
        word = pending.pop()
        spelling = next((name for name in _OPTIONS if word.startswith(name)), None)
        if spelling is None:
            continue
        option, value = _OPTIONS[spelling], word[len(spelling) :].removeprefix("=")
        if not value and not pending:
            raise UserError(f"the flag {word} needs a value")
        value = value or pending.pop()
        paths = tuple(os.path.normpath(folder / part) for part in value.split(","))
        if option == "-I":
            flags += ParseFlags(include_dirs=paths)
        elif option == "-include":
            flags += ParseFlags(forced_includes=paths)
        elif option == "-std":
            flags += ParseFlags(standard=value)
        elif option == "-optf":
            for path in paths:
                flags += parse_flags(_options_file(path, nesting), folder, nesting + 1)
        else:
            flags += ParseFlags(macros=(option + value,))
    return flags


def _options_file(path: str, nesting: int) -> list[str]:
    if nesting >= _MAX_NESTING:
        raise UserError(f"the options file {path} includes itself")
    try:
        return shlex.split(Path(path).read_text(encoding="utf-8-sig", errors="surrogateescape"))
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read the options file {path}: {error}") from error


def read_database(build_dir: str) -> dict[str, ParseFlags]:
    """The flags of each file in a `compile_commands.json`."""
    path = Path(build_dir) if Path(build_dir).is_file() else Path(build_dir, "compile_commands.json")
    try:
        flags = {}
        for entry in json.loads(path.read_bytes()):
            folder = path.parent.absolute() / entry["directory"]
            words = entry.get("arguments") or shlex.split(entry["command"])
            flags[os.path.realpath(folder / entry["file"])] = parse_flags(words, folder)
        return flags
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a compilation database: {error!r}") from error
