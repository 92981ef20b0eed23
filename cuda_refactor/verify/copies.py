"""Chooses the files that a program's copy gets, and the flags that build it there."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cuda_refactor.project.database import CompileCommand
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import anchored, as_one_item, split_command
from cuda_refactor.project.folders import CODE_SUFFIXES
from cuda_refactor.project.tree import Tree
from cuda_refactor.runtime.runner.job import MANIFEST, ROOT

from .programs import COMPILED_SUFFIXES

_MAX_DATA_FILE, _MAX_DATA, _MAX_COPY = 256 << 20, 1 << 30, 4 << 30
_FILE_OVERHEAD = 64 << 10
"""Copying a file takes as long as copying this many more bytes."""
_STALE = ("CMakeCache.txt", "CMakeFiles", "__pycache__", "node_modules")
_OBJECT_SUFFIXES = (".o", ".obj", ".d")
_NAMES_AN_OUTPUT = ("-o", "--output-file", "-MF", "-MT", "-odir", "--output-directory", "--dependency-output")
_NAMES_A_PHASE = ("-c", "--compile", "-MD", "-MMD", "-MP", "-dw", "-ptx", "--ptx", "-cubin", "-fatbin", "-shared")
_LINKED_SUFFIXES = (".a", ".so", ".o")


def files_under(folder: Path, sources: Collection[str] | None = None) -> Iterator[str]:
    """With `sources`, folders that hold only other programs are left out. So is whatever an earlier build made."""
    needed = {parent for path in sources or () for parent in Path(path).parents}
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        is_foreign = (
            sources is not None and here not in needed and any(name.endswith(COMPILED_SUFFIXES) for name in names)
        )
        is_build = "CMakeCache.txt" in names and "CMakeLists.txt" not in names and sources is None
        is_loop = here.is_symlink() and any(
            here.resolve() in (above.resolve(), *above.resolve().parents) for above in here.parents
        )
        if here != folder and (
            is_foreign or is_build or is_loop or "pyvenv.cfg" in names or {MANIFEST, "run.py"} <= set(names)
        ):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _STALE)
        stems = {Path(name).stem for name in names if name.endswith(COMPILED_SUFFIXES)}
        for path in (here / name for name in sorted(names) if name not in _STALE):
            is_stale = path.suffix in _OBJECT_SUFFIXES and path.stem in stems
            is_readable = not is_stale and os.access(path, os.R_OK) and path.is_file()
            if is_readable and (path.suffix in CODE_SUFFIXES or path.stat().st_size <= _MAX_DATA_FILE):
                yield str(path)


def require_modest(paths: Collection[str], folder: Path) -> None:
    size = sum(Path(path).stat().st_size for path in paths)
    if size > _MAX_COPY:
        raise UserError(f"{folder} holds {size >> 30} GB, too much to copy for each build: verify from a smaller tree")


def nearest_data(paths: Iterable[str]) -> Iterator[str]:
    """A program that lies in a large folder, such as a home, needs little of it."""
    room = _MAX_DATA
    for _, size, path in sorted((len(Path(path).parts), Path(path).stat().st_size, path) for path in paths):
        room -= size + _FILE_OVERHEAD
        if room < 0:
            return
        yield path


class Flags:
    """In what it gives, `ROOT` stands for the copy of `root`."""

    def __init__(
        self, tree: Tree, given: Sequence[str], commands: Mapping[str, CompileCommand], start: Path, root: Path
    ) -> None:
        self.tree = tree
        self.commands = commands
        self.root = root
        words = anchored(given, start)
        is_file = [
            word.endswith(COMPILED_SUFFIXES + _LINKED_SUFFIXES) and not word.startswith("-") and before != "-include"
            for before, word in zip(["", *words], words, strict=False)
        ]
        files = [os.path.normpath(start / word) for word, flag in zip(words, is_file, strict=True) if flag]
        self.given = _without_phase([word for word, flag in zip(words, is_file, strict=True) if not flag])
        self.sources = [path for path in files if path.endswith(COMPILED_SUFFIXES)]
        self.libraries = [path for path in files if path not in self.sources]

    def _recorded(self, path: str) -> list[str]:
        command = self.commands.get(path)
        if command is None or not command.is_nvcc:
            return command.flags.for_nvcc() if command else []
        folder = Path(command.directory)
        words = [word for word in command.arguments[1:] if os.path.realpath(folder / word) != path]
        return _without_phase(list(_opened(anchored(words, folder), folder)))

    def for_source(self, path: str) -> list[str]:
        guessed = [as_one_item(f"-I{folder}") for folder in self.tree.include_dirs(path)]
        return [*self._recorded(path), *self.given, *guessed]

    def for_link(self, path: str) -> list[str]:
        words = [*self.libraries, *self._recorded(path), *self.given]
        dropped = {at + step for at, word in enumerate(words) if word in ("-x", "--x") for step in (0, 1)}
        return [word for at, word in enumerate(words) if at not in dropped]

    def folders(self, words: Sequence[str]) -> list[Path]:
        """Those in the tree that the flags name."""
        named = [Path(re.sub("^-[IL]", "", word).replace("\\,", ",")) for word in words]
        return [path for path in dict.fromkeys(named) if path.is_relative_to(self.root) and path.exists()]

    def in_copy(self, text: str) -> str:
        root = "|".join(re.escape(form) for form in (str(self.root), as_one_item(str(self.root))))
        return (
            re.sub(rf"(?:(?<![\w./-])|(?<=-[IL]))(?:{root})(?![\w.-])", ROOT, text)
            if len(self.root.parts) > 1
            else text
        )


def _opened(words: list[str], folder: Path) -> Iterator[str]:
    """With the flags of options files in their place, since those name folders of the tree."""
    pending = iter(words)
    for word in pending:
        if word != "-optf":
            yield word
        elif (path := Path(next(pending).replace("\\,", ","))).is_file():
            yield from anchored(split_command(os.fsdecode(path.read_bytes())), folder)


def _without_phase(words: list[str]) -> list[str]:
    outputs = {at + step for at, word in enumerate(words) if word in _NAMES_AN_OUTPUT for step in (0, 1)}
    kept = [word for at, word in enumerate(words) if at not in outputs and word not in _NAMES_A_PHASE]
    return ["-rdc=true" if word in ("-dc", "--device-c") else word for word in kept]
