"""Tells which files compile a header in the very same way, so that parsing one of them is enough."""

import hashlib
import os
from typing import Protocol

from .disk import header_name
from .source import SourceFile

_MAX_INCLUDE_DEPTH = 64


class Files(Protocol):
    """The part of `Tree` that is needed here."""

    def text(self, path: str) -> str: ...
    def source(self, path: str) -> SourceFile: ...
    def includes(self, path: str, /) -> dict[str, str]: ...
    def closure(self, path: str, /) -> list[str]: ...
    def containing(self, word: str, /) -> list[str]: ...


def include_contexts(tree: Files, root: str) -> dict[str, str]:
    """For each file that `root` reads, a digest of all the code and directives up to its end."""
    reader = _Reader(tree, root)
    reader.read(root, is_certain=True, depth=0)
    return dict.fromkeys(tree.closure(root), root) | reader.contexts | {root: root}


class _Reader:
    def __init__(self, tree: Files, root: str) -> None:
        self.tree, self.root = tree, root
        self.contexts: dict[str, str] = {}
        self._digest = hashlib.sha1(usedforsecurity=False)
        self._read_for_good: set[str] = set()

    def _add(self, text: str) -> None:
        self._digest.update(text.encode(errors="backslashreplace") + b"\0")

    def read(self, path: str, is_certain: bool, depth: int) -> None:
        if path in self._read_for_good or not self.tree.text(path):
            return
        if path in self.contexts or depth > _MAX_INCLUDE_DEPTH:  # this may be the time that counts, or one more
            self._add(path)
            again = (file for file in self.tree.closure(path) if file not in self._read_for_good)
            self.contexts.update(dict.fromkeys(again, self._digest.hexdigest()))
            return
        self.contexts[path] = self._digest.hexdigest()
        skim = self.tree.source(path).skim
        if is_certain and skim.is_read_once:
            self._read_for_good.add(path)
        guard = self._private_guard(path)
        for position, (line, has_code_before) in enumerate(zip(skim.lines, skim.has_code_before, strict=False)):
            is_idle = line.start in guard or (line.keyword, line.rest.strip()) == ("pragma", "once")
            if has_code_before or not (is_idle or line.keyword == "include"):
                self._add(f"{path} {position}")
            if line.keyword == "include":
                name = header_name(line.rest)
                target = self.tree.includes(path).get(name)
                if target != os.path.normpath(f"{path}/../{name}"):  # flags may lead elsewhere
                    self._add(f"{name or path} {target}")
                if target:
                    self.read(target, is_certain and not line.is_conditional, depth + 1)
        if skim.has_code_before[-1]:
            self._add(path)
        self.contexts[path] = self._digest.hexdigest()

    def _private_guard(self, path: str) -> list[int]:
        """Where the lines of its include guard start, unless another file can test it."""
        skim = self.tree.source(path).skim
        lines = [line for line in skim.lines if line.keyword != "pragma"]
        if skim.guard_start is None or len(self.tree.containing(lines[1].rest.split()[0])) > 1:
            return []
        return [line.start for line in (*lines[:2], lines[-1])]
