"""The source tree around the given paths: its files, and who includes whom."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from .errors import UserError
from .source import SourceFile

CUDA_SUFFIXES = (".cu",)
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".tcc", ".ipp")
HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
CODE_SUFFIXES = CUDA_SUFFIXES + HEADER_SUFFIXES + HOST_SUFFIXES
SCRIPT_SUFFIXES = (".py", ".pyx", ".jl", ".m", ".java", ".cs", ".rs", ".go", ".f90", ".cuf")
"""Languages that launch kernels by name."""

_INCLUDE = re.compile(r"""(?:^|[\n\r\xbf])[ \t]*#[ \t]*include[ \t]*["<]([^">\r\n]+)""")
_MAIN = re.compile(r"\bmain\s*\([^;{}]*\)\s*(?:try\s*)?\{")
_FOREIGN_FOLDERS = ("node_modules", "site-packages", "__pycache__", "CMakeFiles")
_TOOLKIT_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "math.h", "string.h", "time.h", "stdint.h")


def search_root(path: Path, working_dir: Path) -> Path:
    """The folder searched for a file's program: its repository, else the working directory, else its own folder."""
    folder = path if path.is_dir() else path.parent
    too_wide = (Path.home(), Path(folder.anchor))
    for candidate in (folder, *folder.parents):
        if candidate not in too_wide and (candidate / ".git").exists():
            return candidate
    return working_dir if folder.is_relative_to(working_dir) and working_dir not in too_wide else folder


def walk(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _FOREIGN_FOLDERS)
        for name in sorted(names):
            if name.lower().endswith(suffixes) and Path(parent, name).is_file():
                yield os.path.realpath(Path(parent, name))


def distance(first: str, second: str) -> int:
    """How many folders lie between `first` and the deepest one that also holds `second`."""
    mine, theirs = first.split(os.sep)[:-1], second.split(os.sep)[:-1]  # noqa: PTH206 - this is on a hot path
    return len(mine) - sum(1 for _ in takewhile(bool, map(str.__eq__, mine, theirs)))


class Tree:
    """Reads each file once. `overlay` replaces or adds files without touching the disk."""

    def __init__(self, roots: tuple[Path, ...], overlay: Mapping[str, SourceFile] | None = None) -> None:
        self.roots = roots
        self.overlay = dict(overlay or {})
        self._sources = dict(self.overlay)
        self._included: dict[str, dict[str, str]] = {}

    def with_overlay(self, overlay: Mapping[str, SourceFile]) -> "Tree":
        tree = Tree(self.roots, {**self.overlay, **overlay})
        tree._sources = {**self._sources, **tree.overlay}
        tree.files = sorted({*self.files, *overlay})
        return tree

    def source(self, path: str) -> SourceFile:
        if path not in self._sources:
            self._sources[path] = SourceFile.read(path)
        return self._sources[path]

    def text(self, path: str) -> str:
        try:
            return self.source(path).text
        except UserError:
            return ""

    @cached_property
    def files(self) -> list[str]:
        found = {path for root in self.roots for path in walk(root, CODE_SUFFIXES + SCRIPT_SUFFIXES)}
        return sorted(found | self.overlay.keys())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for path in self.files:
            names.setdefault(Path(path).name, []).append(path)
        return names

    def containing(self, word: str) -> list[str]:
        return [path for path in self.files if word in self.text(path)]

    def defines_main(self, path: str) -> bool:
        source = self.source(path)
        return any(_MAIN.match(source.text, token.start) for token in source.tokens.spelling("main"))

    def includes(self, path: str) -> dict[str, str]:
        """Each include line's name, with the nearest file of the tree that it can mean."""
        if path not in self._included:
            self._included[path] = {}
            for name in _INCLUDE.findall(self.text(path)):
                name = os.fsdecode(name.encode("latin-1")).replace("\\", "/")
                beside = os.path.realpath(Path(path).parent / name)
                if beside in self.overlay or os.path.isfile(beside):  # noqa: PTH113 - never raises on odd names
                    self._included[path][name] = beside
                elif name not in _TOOLKIT_HEADERS:
                    matches = [file for file in self._by_name.get(Path(name).name, []) if file.endswith("/" + name)]
                    if matches:
                        self._included[path][name] = min(matches, key=lambda file: distance(path, file))
        return self._included[path]

    def closure(self, path: str) -> list[str]:
        """`path` and every file of the tree that it includes, in any `#if` branch."""
        found = {path: None}
        pending = [path]
        for current in pending:
            for included in self.includes(current).values():
                if included not in found:
                    found[included] = None
                    pending.append(included)
        return pending

    def include_dirs(self, path: str) -> tuple[str, ...]:
        """The folders that a build of `path` must have on its include path."""
        folders = {
            included[: -len(name) - 1]: None
            for file in self.closure(path)
            for name, included in self.includes(file).items()
            if included.endswith("/" + name) and not name.startswith("/")
        }
        return tuple(folders)

    @cached_property
    def _includers(self) -> dict[str, list[str]]:
        includers: dict[str, list[str]] = {}
        for path in self.files:
            for included in self.includes(path).values():
                includers.setdefault(included, []).append(path)
        return includers

    def units_of(self, path: str) -> list[str]:
        """The files to parse in order to see `path` as the compiler does."""
        reached = [path]
        for current in reached:
            reached += [file for file in self._includers.get(current, []) if file not in reached]
        outermost = [file for file in reached if not self._includers.get(file)]
        compiled = [file for file in outermost if file.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES)]
        return sorted(compiled) or [path]
