"""Guesses how to run a program that has no `--run`: in which folder, and with what on stdin."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuda_refactor.project.folders import CODE_SUFFIXES
from cuda_refactor.project.source import SourceFile

_READS_STDIN = re.compile(r"\bcin\s*>>|\bscanf\s*\(")
_SAMPLE_INPUT = re.compile(r"input[\w-]*(?:\.txt|\.dat)?|in\d*\.txt|[\w-]+\.in", re.IGNORECASE)


def reads_stdin(sources: Iterable[SourceFile]) -> bool:
    return any(_READS_STDIN.search(source.skim.code) for source in sources)


def sample_inputs(folder: Path) -> list[str]:
    """The files beside a program that are named like its input."""
    return sorted(str(path) for path in folder.glob("*") if _SAMPLE_INPUT.fullmatch(path.name) and path.is_file())


def start_folder(usual: Path, root: Path, strings: Sequence[str]) -> Path:
    """The one from which the program's strings name the most data files. Many programs expect to run in `build/`."""
    paths = {text for text in strings if not text.startswith("/") and not text.lower().endswith(CODE_SUFFIXES)}

    def files_found(folder: Path) -> int:
        named = (Path(os.path.normpath(folder / path)) for path in paths)
        return sum(path.is_relative_to(root) and os.path.isfile(path) for path in named)  # noqa: PTH113 - never raises

    above = [folder for folder in usual.parents if folder.is_relative_to(root)]
    others = [*above, *(folder / "build" for folder in (usual, *above))]
    return usual if files_found(usual) else max([usual, *others], key=files_found)
