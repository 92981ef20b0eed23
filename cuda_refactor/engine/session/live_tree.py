"""Keeps a tree in step with the editor's buffers and with the disk."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from cuda_refactor.project.disk import header_name
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import CODE_SUFFIXES, CUDA_SUFFIXES, is_within, stamp
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from . import disk
from .answers import Checkpoint
from .project import Project

_MANY_FILES = 1000
"""From here on, reading them takes long enough to be worth telling."""
_MAX_OVERLAY = 32
"""Every parse is handed all of it."""


class LiveTree:
    """`tree` is a new object after every change. `epoch` changes too, unless only known `.cu` files were edited."""

    def __init__(self, project: Project) -> None:
        self.tree = Tree((project.root,), use_cache=project.settings.use_cache)
        self.epoch = 0
        self.readings = 0
        """How often the tree has been read afresh."""
        self.unlisted: set[str] = set()
        """The included files that a look at the root misses: those beyond it, or with a name such as `sizes.def`."""
        self._project = project
        self._stamps: dict[str, disk.Stamp] = {}
        self._disk_revision: int | None = None
        self._buffers: Mapping[str, SourceFile] = {}
        self._unread: list[str] | None = None
        self._indexed: set[str] = set()
        """The files that were on disk when the tree was made."""
        self._followed: set[tuple[str, str, tuple[str, ...]]] = set()

    def update(self, buffers: Mapping[str, SourceFile], disk_revision: int) -> None:
        stale = (self._buffers.keys() & self.tree.overlay.keys()) - buffers.keys()
        if disk_revision != self._disk_revision:
            stale |= self._changed_on_disk()
        # Saving a buffer changes nothing: its text is known.
        stale -= buffers.keys() & self.tree.overlay.keys()
        self._buffers, self._disk_revision = buffers, disk_revision
        self._reread(stale)
        self._take_buffers()

    def _changed_on_disk(self) -> set[str]:
        before = self._stamps
        self._stamps = dict(disk.stamps([*self._project.inputs, *self.unlisted]))
        return {path for path, _ in before.items() ^ self._stamps.items()}

    def _reread(self, paths: set[str]) -> None:
        """A few edited files are laid over the tree. Files that come or go, and build flags, take a new one."""
        is_few = len(paths) + len(self.tree.overlay) <= _MAX_OVERLAY
        if self._unread is not None and is_few and all(path.endswith(CODE_SUFFIXES) for path in paths):
            sources = {path: SourceFile(path, disk.text(path)) for path in paths}
            if all(source.text and path in self._indexed for path, source in sources.items()):
                self._overlay(sources)
                return
        if paths:
            self.tree = Tree(self.tree.roots, use_cache=self._project.settings.use_cache)
            self._unread, self._followed = None, set()
            self.epoch += 1
            self.readings += 1

    def _take_buffers(self) -> None:
        """Another project's buffers stay out, or its launches would be taken for this one's."""
        self._overlay({path: source for path, source in self._buffers.items() if self._is_own(path)})

    def _overlay(self, sources: Mapping[str, SourceFile]) -> None:
        if changed := {path: source for path, source in sources.items() if source.text != self.tree.text(path)}:
            self.epoch += not all(path.endswith(CUDA_SUFFIXES) and self.tree.text(path) for path in changed)
            self.tree = self.tree.with_overlay(changed)

    def _is_own(self, path: str) -> bool:
        return path in self.unlisted or is_within(path, str(self._project.root))

    def _watch(self, path: str) -> None:
        if not (self._is_own(path) and path in self._stamps):
            self.unlisted.add(path)
            # It may have changed since it was read.
            self._stamps[path] = stamp(path) if disk.text(path) == self.tree.text(path) else None

    def note_included(self, paths: Iterable[str], flags: ParseFlags) -> None:
        """Finds the unlisted files that a unit of these can reach, and takes their buffers."""
        pending = [*paths, *map(os.path.realpath, flags.forced_includes)]
        for path in pending:
            if not self.tree.text(path):
                continue
            self._watch(path)
            for name in (header_name(line.rest) for line in self.tree.source(path).skim.includes):
                if (path, name, flags.include_dirs) not in self._followed:
                    self._followed.add((path, name, flags.include_dirs))
                    places = (str(Path(folder, name)) for folder in (str(Path(path).parent), *flags.include_dirs))
                    pending += [os.path.realpath(place) for place in places if stamp(place)][:1]
        self._take_buffers()

    def index(self, checkpoint: Checkpoint) -> None:
        """Reads the tree in steps, so that a large one can be interrupted and goes on where it stopped."""
        if self._unread is None:
            self._unread, self._indexed = list(self.tree.files), self._stamps.keys() & self.tree.files
            for path in set(self.tree.files) - self._indexed - self.tree.overlay.keys():
                self._watch(path)
        while self._unread:
            checkpoint(is_indexing=len(self._indexed) >= _MANY_FILES)
            self.tree.text(self._unread.pop())
