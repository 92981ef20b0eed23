"""Tells what has changed on disk."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cuda_refactor.project.errors import UserError
from cuda_refactor.project.folders import CODE_SUFFIXES, SCRIPT_SUFFIXES, walk
from cuda_refactor.project.source import SourceFile

Stamp = tuple[int, int, int] | None
"""None for a file that is not there."""


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 - runs for every file of a tree
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size


def stamps(inputs: Iterable[str]) -> Iterator[tuple[str, Stamp]]:
    """A folder stands for the sources in it."""
    for path in inputs:
        is_folder = os.path.isdir(path)  # noqa: PTH112 - never raises on odd names
        for file in walk(Path(path), (*CODE_SUFFIXES, *SCRIPT_SUFFIXES, ".gitignore")) if is_folder else [path]:
            yield file, stamp(file)


def text(path: str, buffers: Mapping[str, SourceFile] | None = None) -> str:
    """From its buffer, if it has one. Empty for a file that cannot be read, as in a `Tree`."""
    try:
        return (buffers[path] if buffers and path in buffers else SourceFile.read(path)).text
    except UserError:
        return ""
