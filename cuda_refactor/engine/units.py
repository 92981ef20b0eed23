"""Parses files on demand."""

from collections.abc import Mapping
from pathlib import Path

from cuda_refactor.frontend.parser import Precompiling, compile_for, parse
from cuda_refactor.frontend.preprocessing import files_read
from cuda_refactor.model.code import Unit
from cuda_refactor.model.resolutions import Compilation, Side
from cuda_refactor.project.build_flags import BuildFlags
from cuda_refactor.project.cache import cache_folder
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .processes import working_on


class Units:
    def __init__(self, tree: Tree, settings: Settings, working_dir: Path) -> None:
        self.tree = tree
        self.settings = settings
        self.flags = BuildFlags(settings, working_dir)
        self.precompiling = Precompiling(cache_folder() / "headers" if settings.use_cache else None)
        self.loaded: dict[str, Unit] = {}
        """A caller may add units of an earlier tree, if none of their sources has changed."""
        self.failures: dict[str, str] = {}
        self._consulted: set[str] = set()
        self._noted: set[str] = set()
        self.wanted: set[str] = set()
        """The files whose functions are going to be checked."""
        self.is_sketch = False
        """The units of those are only for an editor's first diagnostics."""

    def load(self, path: str) -> Unit | None:
        if path not in self.loaded and path not in self.failures:
            try:
                self._require_within_limit(path)
                with working_on(path):
                    self.loaded[path] = parse(
                        path, self.flags.of(path), self.tree, self.precompiling, self.wanted, self.is_sketch
                    )
            except UserError as error:
                self.failures[path] = str(error)
        elif path in self.loaded and path not in self._noted:  # a unit of an earlier tree depends on these too
            for file in (*self.tree.closure(path), *self.loaded[path].sources):
                self.tree.text(file)
        self._noted.add(path)
        return self.loaded.get(path)

    def files_read(self, path: str) -> set[str] | None:
        """Without parsing it. None if the file has a problem that its directives show."""
        if path in self.failures:
            return None
        try:
            self._require_within_limit(path)
            with working_on(path):
                return files_read(path, self.flags_of(path), self.tree, self.precompiling.folder)
        except UserError:
            return None

    def _require_within_limit(self, path: str) -> None:
        limit = self.settings.max_file_bytes
        for file in self.tree.closure(path):
            if (size := len(self.tree.text(file))) > limit:
                subject = "the file" if file == path else f"its header {Path(file).name}"
                raise UserError(f"{subject} has {size:,} bytes, and the limit is {limit:,} (max-file-bytes)")

    def close(self) -> None:
        for unit in self.loaded.values():
            unit.lowering.release()

    def compile_for(self, side: Side, path: str, overlay: Mapping[str, SourceFile]) -> Compilation:
        """A file's errors and resolutions once `overlay` has replaced part of the tree."""
        if path in self.failures:
            raise UserError(self.failures[path])
        self._require_within_limit(path)
        with working_on(path):
            return compile_for(side, path, self.flags_of(path), self.tree.with_overlay(overlay), self.precompiling)

    def flags_of(self, path: str) -> ParseFlags:
        self._consulted.add(path)
        return self.flags.of(path)

    def flags_used(self) -> dict[str, ParseFlags]:
        return {path: self.flags.of(path) for path in sorted({*self.loaded, *self._consulted})}
