"""Which files count as code, and where to look for them."""

import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

CUDA_SUFFIXES = (".cu",)
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".tcc", ".ipp", ".cui", ".h++", ".tpp")
HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++")
CODE_SUFFIXES = CUDA_SUFFIXES + HEADER_SUFFIXES + HOST_SUFFIXES
SCRIPT_SUFFIXES = (".py", ".pyx", ".jl", ".m", ".java", ".cs", ".rs", ".go", ".f90", ".cuf")
"""Languages that launch kernels by name."""

_FOREIGN_FOLDERS = ("node_modules", "site-packages", "__pycache__", "CMakeFiles")


def search_root(path: Path, working_dir: Path) -> Path:
    """The folder searched for a file's program: its repository, else the working directory, else its own folder."""
    folder = path if path.is_dir() else path.parent
    too_wide = (Path.home(), Path(folder.anchor))
    for candidate in (folder, *folder.parents):
        if candidate not in too_wide and (candidate / ".git").exists():
            return candidate
    return working_dir if folder.is_relative_to(working_dir) and working_dir not in too_wide else folder


def walk(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    return (real for _, real in entries(folder, suffixes))


def entries(folder: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Paths with their real paths, a folder's files before its subfolders'. Links to folders are not followed."""
    pending = [os.path.realpath(folder)]
    while pending:
        try:
            found = sorted(os.scandir(pending.pop()), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in found:
            if entry.name.lower().endswith(suffixes) and _is_file(entry):
                yield entry.path, os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        pending += [
            entry.path
            for entry in reversed(found)
            if entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and entry.name not in _FOREIGN_FOLDERS
        ]


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link that leads to itself
        return False


def distance(first: str, second: str) -> int:
    """How many folders lie between `first` and the deepest one that also holds `second`."""
    mine, theirs = first.split(os.sep)[:-1], second.split(os.sep)[:-1]  # noqa: PTH206 - this is on a hot path
    return len(mine) - sum(1 for _ in takewhile(bool, map(str.__eq__, mine, theirs)))


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip(os.sep) + os.sep)


def stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - this is on a hot path
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns
