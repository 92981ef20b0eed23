"""Which files count as code, and where to look for them."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

CUDA_SUFFIXES = (".cu", ".hip")
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".tcc", ".ipp", ".cui", ".h++", ".tpp")
HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++")
CODE_SUFFIXES = CUDA_SUFFIXES + HEADER_SUFFIXES + HOST_SUFFIXES
SCRIPT_SUFFIXES = (".py", ".ipynb", ".ipynb", ".pyx", ".pxd", ".jl", ".m", ".java", ".cs", ".rs", ".go", ".f90", ".i")
"""Languages that call host functions, and launch kernels by name."""
DIALECT_SUFFIXES = (".cuf", ".cuda", ".mm", *(f"{suffix}.in" for suffix in CODE_SUFFIXES))
"""Files that can launch and call as CUDA does, but are not parsed."""
FOREIGN_SUFFIXES = SCRIPT_SUFFIXES + DIALECT_SUFFIXES

_TOOL_FOLDERS = {"node_modules", "site-packages", "__pycache__", "CMakeFiles"}
_TOOL_FOLDERS |= {".git", ".hg", ".svn", ".cache", ".history", ".ipynb_checkpoints", ".pc", ".vs", ".idea"}
_MARKS_OF_A_TOOL = {".git", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
"""A hidden folder with one of these holds another checkout, an environment or a cache."""

OnError = Callable[[str, OSError], None]


def search_root(path: Path, working_dir: Path) -> Path:
    """The folder searched for a file's program: its repository, else the working directory, else its own folder."""
    folder = path if os.path.isdir(path) else path.parent  # noqa: PTH112
    too_wide = (Path.home(), Path(folder.anchor))
    for candidate in (folder, *folder.parents):
        is_part_of_the_work = candidate.parent.is_relative_to(working_dir) and _is_submodule(candidate)
        if candidate not in too_wide and os.path.exists(candidate / ".git") and not is_part_of_the_work:  # noqa: PTH110
            return candidate
    return working_dir if folder.is_relative_to(working_dir) and working_dir not in too_wide else folder


def _is_submodule(folder: Path) -> bool:
    try:
        return b"/modules/" in (folder / ".git").read_bytes()
    except OSError:
        return False


def walk(folder: Path, suffixes: tuple[str, ...], on_error: OnError | None = None) -> Iterator[str]:
    return (real for _, real in entries(folder, suffixes, on_error=on_error))


def entries(
    folder: Path, suffixes: tuple[str, ...], hidden: bool = False, on_error: OnError | None = None
) -> Iterator[tuple[str, str]]:
    """Paths with their real paths, a folder's files before its subfolders'. Links to folders are not followed."""
    pending = [(os.path.realpath(folder), False)]
    while pending:
        path, is_hidden = pending.pop()
        try:
            found = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            if on_error:
                on_error(path, error)
            continue
        if is_hidden and any(entry.name in _MARKS_OF_A_TOOL for entry in found):
            continue
        for entry in found:
            is_metadata = entry.name.startswith("._")  # macOS writes one beside each file that it copies out
            if entry.name.lower().endswith(suffixes) and not is_metadata and _is_file(entry):
                yield entry.path, os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        folders = [entry for entry in found if entry.is_dir(follow_symlinks=False) and entry.name not in _TOOL_FOLDERS]
        wanted = [entry for entry in reversed(folders) if hidden or entry.name[0] != "."]
        pending += [(entry.path, is_hidden or entry.name[0] == ".") for entry in wanted]


def _is_file(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_file()
    except OSError:  # a link that leads to itself
        return False


def distance(first: str, second: str) -> int:
    """How many folders lie between `first` and the deepest one that also holds `second`."""
    mine, theirs = first.split(os.sep)[:-1], second.split(os.sep)[:-1]  # noqa: PTH206 - this is on a hot path
    return len(mine) - sum(1 for _ in takewhile(bool, map(str.__eq__, mine, theirs)))


def nearer_than(limit: int, path: str, others: Sequence[str]) -> Sequence[str]:
    """Those of the sorted `others` whose `distance` from `path` is below `limit`."""
    folder = path.rsplit(os.sep, limit)[0]
    first, last = (bisect_left(others, folder + end) for end in (os.sep, chr(ord(os.sep) + 1)))
    return others[first:last] if limit else ()


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip(os.sep) + os.sep)


def stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - this is on a hot path
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns
