"""Lays the command line over the project's configuration."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from cuda_refactor.project.config import find_config, read_config
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.settings import Assumption, Settings

from .output import say

_TAKES_A_HEADER = ("-include", "--pre-include", "-imacros")


def paths_and_flags(named: Sequence[str], after_dashes: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Without a PATH a command takes the whole folder, which nobody means by `-- a.cu` or by an unset variable."""
    try:
        Path.cwd()
    except FileNotFoundError as error:
        raise UserError("the working directory no longer exists") from error
    if "" in named:
        raise UserError("a PATH is empty; write `.` for this folder")
    paths = list(named)
    flags: list[str] = []
    for before, word in pairwise(["", *after_dashes]):
        is_source = word.lower().endswith((".cu", ".cuh")) and word[0] != "-" and before not in _TAKES_A_HEADER
        is_path = is_source or (not flags and os.path.lexists(word))
        (paths if is_path and not named else flags).append(word)
    return list(map(Path, paths or ["."])), flags


def configured(paths: Sequence[Path], config: Path | None) -> Settings:
    """From the named file, else the one that is nearest to the paths, else the one for the working directory."""
    if config is None:
        real = [os.path.realpath(path) for path in paths]
        config = find_config(Path(os.path.commonpath(real))) or find_config(Path())
        for other in sorted({found for path in real if (found := find_config(Path(path))) and found != config}):
            say(f"warning: {other} is not used, as some of the paths lie outside its folder")
    return read_config(config) if config else Settings()


def overridden(settings: Settings, flags: Sequence[str], assume: Sequence[str], **chosen: Any) -> Settings:
    """Flags and assumptions add to the configured ones. The other options replace theirs, unless they are None."""
    chosen = {name: value for name, value in chosen.items() if value is not None}
    if "select" in chosen:
        chosen.setdefault("ignore", tuple(name for name in settings.ignore if name not in chosen["select"]))
    added = tuple(map(Assumption.parse, assume))
    kept = tuple(old for old in settings.assumptions if all(old.name != new.name for new in added))
    return replace(settings, nvcc_flags=(*settings.nvcc_flags, *flags), assumptions=kept + added, **chosen)


def with_excludes(settings: Settings, patterns: Sequence[str], paths: Sequence[Path]) -> Settings:
    """Adds patterns that hold below the working directory and below each of the paths."""
    if not patterns:
        return settings
    real = [Path(os.path.realpath(path)) for path in paths]
    folders = dict.fromkeys([Path.cwd(), *(path if path.is_dir() else path.parent for path in real)])
    placed = [(Path(settings.exclude_base or ".").resolve(), pattern) for pattern in settings.exclude]
    for pattern in patterns:
        if pattern.startswith(("./", "../")) or (pattern.startswith("/") and os.path.lexists(pattern)):
            path = Path(os.path.realpath(pattern))
            placed.append((Path(path.anchor), path.as_posix()))
        else:
            placed += [(folder, pattern) for folder in folders]
    base = Path(os.path.commonpath([folder for folder, _ in placed]))
    exclude = tuple(_moved(pattern, folder.relative_to(base)) for folder, pattern in placed)
    return replace(settings, exclude=exclude, exclude_base=str(base))


def _moved(pattern: str, folder: Path) -> str:
    """A `.gitignore` pattern of `folder`, as its parent folders must write it."""
    body = pattern.removeprefix("!")
    if not folder.parts or not body.strip() or pattern.startswith("#"):
        return pattern
    anywhere = "" if "/" in body.rstrip("/") else "**/"
    literal = re.sub(r"([][*?\\])", r"\\\1", folder.as_posix())
    return f"{'!' * (body != pattern)}/{literal}/{anywhere}{body.lstrip('/')}"
