"""Keeps a tree in step with the editor's buffers and with the disk."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from cuda_refactor.project.disk import header_name
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import CUDA_SUFFIXES, is_within
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from . import disk
from .project import Project


class Texts:
    """`tree` is a new object after every change. `epoch` changes too, unless only known `.cu` files were edited."""

    def __init__(self, project: Project) -> None:
        self.tree = Tree((project.root,))
        self.epoch = 0
        self.outside: dict[str, SourceFile] = {}
        """The headers beyond the root that its files include."""
        self._project = project
        self._stamps: dict[str, disk.Stamp] = {}
        self._disk_revision: int | None = None
        self._buffers: Mapping[str, SourceFile] = {}
        self._unread: list[str] | None = None
        self._followed: set[tuple[str, str, tuple[str, ...]]] = set()

    def update(self, buffers: Mapping[str, SourceFile], disk_revision: int) -> None:
        self._buffers = buffers
        is_stale = disk_revision != self._disk_revision and self._has_disk_changed()
        self._disk_revision = disk_revision
        if is_stale or not self.tree.overlay.keys() <= buffers.keys():
            self.tree, self.outside, self._unread, self._followed = Tree(self.tree.roots), {}, None, set()
            self.epoch += 1
        self._take_buffers()

    def _has_disk_changed(self) -> bool:
        """Saving a buffer changes nothing: its text is known."""
        before, self._stamps = self._stamps, dict(disk.stamps(self._project.inputs))
        changed = {path for path, _ in before.items() ^ self._stamps.items()}
        changed |= {path for path, source in self.outside.items() if not disk.holds(source)}
        return not changed <= self.tree.overlay.keys()

    def _take_buffers(self) -> None:
        """Another project's buffers stay out, or its launches would be taken for this one's."""
        own = [path for path in self._buffers if path in self.outside or self._is_inside(path)]
        changed = {path: self._buffers[path] for path in own if self._buffers[path].text != self.tree.text(path)}
        if changed:
            self.epoch += not all(path.endswith(CUDA_SUFFIXES) and self.tree.text(path) for path in changed)
            self.tree = self.tree.with_overlay(changed)

    def _is_inside(self, path: str) -> bool:
        return is_within(path, str(self._project.root))

    def note_included(self, paths: Iterable[str], flags: ParseFlags) -> None:
        """Finds the headers beyond the root that a unit of these files can reach, and takes their buffers."""
        pending = [*paths, *map(os.path.realpath, flags.forced_includes)]
        for path in pending:
            if not self.tree.text(path):
                continue
            if not self._is_inside(path):
                self.outside.setdefault(path, self.tree.source(path))
            for name in (header_name(line.rest) for line in self.tree.source(path).skim.includes):
                if (path, name, flags.include_dirs) not in self._followed:
                    self._followed.add((path, name, flags.include_dirs))
                    places = (str(Path(folder, name)) for folder in (str(Path(path).parent), *flags.include_dirs))
                    pending += [os.path.realpath(place) for place in places if disk.stamp(place)][:1]
        self._take_buffers()

    def index(self, checkpoint: Callable[[], None]) -> None:
        """Reads the tree in steps, so that a large one can be interrupted and goes on where it stopped."""
        if self._unread is None:
            self._unread = list(self.tree.files)
        while self._unread:
            checkpoint()
            self.tree.text(self._unread.pop())
