"""Patterns in the syntax of `.gitignore`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .folders import is_within

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Patterns:
    def __init__(self, lines: Iterable[str], base: str) -> None:
        self._base = base
        self._spec = _compile([line for line in lines if line.strip()])

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if the last pattern that matches lists `path`, False if it takes it back, None if none matches."""
        if self._spec is None or not is_within(path, self._base):
            return None
        return self._spec.check_file(Path(path).relative_to(self._base).as_posix() + "/" * is_folder).include


def _compile(lines: list[str]) -> "GitIgnoreSpec | None":
    if not lines:
        return None
    from pathspec import GitIgnoreSpec  # slow to import, and most runs have no patterns

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except Exception:  # git skips what it cannot read, and pathspec's errors have no common base
            return False
        return True

    try:
        return GitIgnoreSpec.from_lines(lines)
    except Exception:
        return GitIgnoreSpec.from_lines(filter(is_valid, lines))


class GitIgnore:
    """The `.gitignore` files at and below some folders. Read here, as running git can run a project's hooks."""

    def __init__(self, roots: tuple[Path, ...]) -> None:
        self._roots = set(map(str, roots))
        self._patterns: dict[str, list[Patterns]] = {}
        self._listed_folders: dict[str, bool] = {}

    def lists(self, path: str, is_folder: bool = False) -> bool:
        parent = str(Path(path).parent)
        if path in self._roots or not any(is_within(path, root) for root in self._roots):
            return False
        if parent not in self._listed_folders:
            self._listed_folders[parent] = self.lists(parent, is_folder=True)
        verdicts = (patterns.verdict(path, is_folder) for patterns in self._in_force(parent))
        return self._listed_folders[parent] or next((verdict for verdict in verdicts if verdict is not None), False)

    def _in_force(self, folder: str) -> list[Patterns]:
        """The deepest first."""
        if folder not in self._patterns:
            above = [] if folder in self._roots else self._in_force(str(Path(folder).parent))
            lines = _lines(Path(folder, ".gitignore"))
            self._patterns[folder] = [Patterns(lines, folder), *above] if lines else above
        return self._patterns[folder]


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes().removeprefix(b"\xef\xbb\xbf")).splitlines()
    except OSError:
        return []
