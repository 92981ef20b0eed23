"""Which files a run is about, and through which file the compiler sees each of them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cuda_refactor.project.embedded.paths import HOST_FILE_SUFFIXES, can_embed, host_path
from cuda_refactor.project.embedded.reading import may_hold_cuda
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import CODE_SUFFIXES, CUDA_SUFFIXES, is_within, search_root, walk
from cuda_refactor.project.gitignore import Patterns
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.skim import has_kernel
from cuda_refactor.project.tree import Tree
from cuda_refactor.project.unread import UNREAD_SUFFIXES, why_unread
from cuda_refactor.rewrite.support import SUPPORT_HEADER

from .result import FileReport, FileState


def tree_around(paths: Sequence[Path], working_dir: Path, use_cache: bool = False) -> Tree:
    roots = dict.fromkeys(search_root(path, working_dir) for path in paths if os.path.exists(path))  # noqa: PTH110
    return Tree(tuple(roots), use_cache=use_cache)


def exclusions(settings: Settings, working_dir: Path) -> Patterns:
    return Patterns(settings.exclude, os.path.realpath(working_dir / (settings.exclude_base or "")))


def has_device_code(tree: Tree, path: str) -> bool:
    return path.lower().endswith(CUDA_SUFFIXES) or any(word in tree.text(path) for word in ("__global__", "__device__"))


class Scope:
    def __init__(self, given: Sequence[Path], tree: Tree, settings: Settings, working_dir: Path) -> None:
        """`given` are real paths."""
        self.tree = tree
        self.reports: list[FileReport] = []
        """For the paths that need no parsing."""
        self._excluded = exclusions(settings, working_dir)
        self._given = set(map(str, given))
        self._folders = [str(path if os.path.isdir(path) else path.parent) for path in given]  # noqa: PTH112
        listed = dict.fromkeys(file for path in given for file in self._expand(path))
        self.files = dict.fromkeys(file for file in listed if self._has_text(file))

    def _expand(self, path: Path) -> list[str]:
        if not os.path.isdir(path):  # noqa: PTH112
            if not self._excluded.verdict(str(path)):
                is_host = can_embed(str(path)) and self.tree.text(str(path))
                return self._programs_in(str(path), is_named=True) if is_host else [str(path)]
            self.reports.append(FileReport(str(path), FileState.OK, ("the file is excluded",)))
            return []
        # Naming a folder that git ignores asks for its files all the same.
        is_wanted = self.tree.is_ignored(str(path / "any"))
        found = [file for file in walk(path, CODE_SUFFIXES, self._note_unreadable) if has_device_code(self.tree, file)]

        def is_kept(file: str) -> bool:
            return not self._excluded.verdict(file) and (is_wanted or not self.tree.is_ignored(file))

        found = [file for file in found if Path(file).name not in ("cuda_refactor.cuh", SUPPORT_HEADER)]
        kept = list(filter(is_kept, found))
        unread = [f for f in walk(path, UNREAD_SUFFIXES) if has_kernel(self.tree.text(f)) and is_kept(f)]
        self.reports += [FileReport(file, FileState.OK, (why_unread(file),)) for file in unread]
        hosts = [file for file in walk(path, HOST_FILE_SUFFIXES) if may_hold_cuda(self.tree.text(file))]
        found += [file for file in hosts if has_kernel(self.tree.text(file))]
        kept += [program for file in filter(is_kept, hosts) for program in self._programs_in(file)]
        if not kept and not any(is_within(report.path + os.sep, str(path)) for report in self.reports):
            problem = "the folder's CUDA code is all excluded or ignored" if found else "the folder has no CUDA code"
            self.reports.append(FileReport(str(path), FileState.OK, (problem,)))
        return kept

    def _programs_in(self, host: str, is_named: bool = False) -> list[str]:
        contents = self.tree.contents(host)
        # A script may read a file that is not in the tree.
        files = [path for path, file in contents.files.items() if not file.reads or self.tree.includes(path)]
        if contents.skipped:
            self.reports.append(FileReport(host, FileState.PARTIAL, contents.skipped))
        elif is_named and not files:
            self.reports.append(FileReport(host, FileState.OK, ("the file has no CUDA code",)))
        return files

    def _note_unreadable(self, folder: str, error: OSError) -> None:
        inside = f"{folder}/any"
        if not self._excluded.verdict(inside) and not self.tree.is_ignored(inside):
            self.reports.append(FileReport(folder, FileState.FAILED, (f"cannot read the folder: {error.strerror}",)))

    def _has_text(self, path: str) -> bool:
        try:
            if self.tree.source(path).text.strip():
                return True
            self.reports.append(FileReport(path, FileState.OK, ("the file is empty",)))
        except UserError as error:
            self.reports.append(FileReport(path, FileState.FAILED, (str(error),)))
        return False

    def covers(self, path: str) -> bool:
        """The named files, and the headers that they include from their own folder or below."""
        if path in self.files:
            return True
        is_near = path in self._included and any(is_within(path, folder) for folder in self._folders)
        return is_near and not self._excluded.verdict(host_path(path)) and not self.tree.is_ignored(path)

    @cached_property
    def _included(self) -> set[str]:
        return {path for file in self.files for path in self.tree.closure(file)}

    def root_of(self, path: str) -> str:
        """A header is read through a file that includes it, preferably one that nvcc compiles."""
        roots = self.tree.units_of(path)
        return min(roots, key=lambda root: (not root.lower().endswith(CUDA_SUFFIXES), root not in self.files, root))

    def parts(self, flags_of: Callable[[str], ParseFlags] = lambda _: ParseFlags()) -> "list[Part]":
        """Every covered file is owned by one root."""
        owned: dict[str, list[str]] = {}
        for path in self.files:
            owned.setdefault(self.root_of(path), []).append(path)
        taken, parts = set(self.files), []
        for root, files in owned.items():
            covered = [path for path in self.tree.closure(root) if self.covers(path)]
            files += [path for path in covered if path not in taken]
            taken.update(covered)
            shared = tuple(path for path in covered if path not in files)
            parts.append(Part(root, tuple(files), shared, is_named=not self._given.isdisjoint(files)))
        return self._without_repeats(parts, flags_of)

    def _without_repeats(self, parts: "list[Part]", flags_of: Callable[[str], ParseFlags]) -> "list[Part]":
        """A shared header needs a further look only where it may be compiled in a new way."""
        shared = {path for part in parts for path in part.shared if self.tree.source(path).skim.has_conditional_code}

        def ways(part: Part, paths: tuple[str, ...]) -> dict[str, object]:
            contexts = self.tree.include_contexts(part.root) if shared.intersection(paths) else {}
            return {path: (path, contexts.get(path), flags_of(part.root)) for path in paths if path in shared}

        known, result = {way for part in parts for way in ways(part, part.owned).values()}, []
        for part in parts:
            new = {path: way for path, way in ways(part, part.shared).items() if way not in known}
            known.update(new.values())
            result.append(replace(part, shared=tuple(new)))
        return result


@dataclass(frozen=True)
class Part:
    """A file to parse, and what to check in it."""

    root: str
    owned: tuple[str, ...]
    shared: tuple[str, ...] = ()
    """Files that another root owns. Only their functions under `#if` are checked here, as it may not see those."""
    is_named: bool = False
    """The user named one of its files, and so wants to hear of its errors."""
