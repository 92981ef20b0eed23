"""The files under some folders as they were first read, with the indexes that make questions about them quick."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import permutations
from pathlib import Path

from . import cache
from .embedded.paths import can_embed
from .embedded.reading import may_hold_cuda
from .errors import UserError
from .folders import CODE_SUFFIXES, FOREIGN_SUFFIXES, distance, entries
from .name_index import NameIndex
from .source import SourceFile, per_source

_INCLUDE = re.compile(r"""#[ \t]*include(?:[ \t]*["<]([^">\r\n]+)|[ \t]+[A-Za-z_])""")
_IDLE_PARTS = re.compile(r"(?:^|(?<=/))(?:\./+)+|(?<=/)/+")
_MANGLED = re.compile(r"_Z[NL0-9]")
_TOOLKIT_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "math.h", "string.h", "time.h", "stdint.h")
_SCANS_BEFORE_INDEXING = 20
"""Indexing every word costs about as much as this many searches."""
_MAX_LEXED_BYTES = 3_000_000


def header_name(written: str) -> str:
    name = os.fsdecode(written.encode("latin-1")).replace("\\", "/")
    return _IDLE_PARTS.sub("", name) if "./" in name or "//" in name else name


@per_source
def included_names(source: SourceFile) -> set[str]:
    """The last part of each, in lower case; "" for one that a macro gives."""
    return {header_name(name).rpartition("/")[2].lower() for name in _INCLUDE.findall(source.text)}


def mentions(text: str, word: str) -> bool:
    """As a whole word, or as a part of a mangled name."""
    if word not in text or not word.isidentifier():
        return word in text
    escaped = re.escape(word)
    return bool(re.search(rf"{escaped}(?<![A-Za-z0-9_$]{escaped})(?![A-Za-z0-9_$])", text)) or _mangles(text, word)


def _mangles(text: str, word: str) -> bool:
    return f"{len(word)}{word}" in text and bool(_MANGLED.search(text))


class Disk:
    def __init__(self, roots: tuple[Path, ...], use_cache: bool) -> None:
        self.roots = roots
        self._index_path = cache.cache_folder() / "names" / cache.digest(roots) if use_cache else None
        self._index: NameIndex | None = None
        self._sources: dict[str, SourceFile | str] = {}
        self._includes: dict[str, dict[str, str]] = {}
        self._includers: dict[str, dict[str, list[str]]] = {}
        self._containing: dict[str, list[str]] = {}

    def source(self, path: str) -> SourceFile:
        if path not in self._sources:
            try:
                self._sources[path] = SourceFile.read(path)
            except UserError as error:
                self._sources[path] = str(error)
        found = self._sources[path]
        if isinstance(found, str):
            raise UserError(found)
        return found

    def text(self, path: str) -> str:
        try:
            return self.source(path).text
        except UserError:
            return ""

    def forget_tokens(self, in_use: Collection[str]) -> None:
        """Keeps a long run's memory flat: tokens take forty times the room of their text."""
        lexed = [source for source in self._sources.values() if isinstance(source, SourceFile) and source.is_lexed]
        room = _MAX_LEXED_BYTES
        for source in sorted(lexed, key=lambda source: (source.path not in in_use, len(source.text))):
            room -= len(source.text)
            if room < 0:
                source.forget_tokens()

    @cached_property
    def files(self) -> list[str]:
        return sorted(set(self._entries.values()))

    @cached_property
    def hosts(self) -> list[str]:
        """The Python files and notebooks that may hold CUDA."""
        return [path for path in self.files if can_embed(path) and may_hold_cuda(self.text(path))]

    @cached_property
    def _entries(self) -> dict[str, str]:
        """Each name with its real path: those of code, and of whatever code includes."""
        listed = dict(sorted(entry for root in self.roots for entry in entries(root, ("",), hidden=True)))
        found = {name: real for name, real in listed.items() if name.lower().endswith(CODE_SUFFIXES + FOREIGN_SUFFIXES)}
        included = {name for path in set(found.values()) for name in self._included_names(path)}
        return found | {name: real for name, real in listed.items() if name.rpartition(os.sep)[2].lower() in included}

    def _included_names(self, path: str) -> set[str]:
        return included_names(self.source(path)) if self.text(path) else set()

    def naming(self, name: str) -> list[str]:
        return self._by_included_name.get(name, [])

    def links_to(self, path: str) -> list[str]:
        return self._links.get(path, [])

    @cached_property
    def _links(self) -> dict[str, list[str]]:
        links: dict[str, list[str]] = {}
        for name, real in self._entries.items():
            if name != real:
                links.setdefault(real, []).append(name)
        by_inode: dict[tuple[int, int], list[str]] = {}
        for path in self.files:
            with suppress(OSError):
                if (status := os.stat(path)).st_nlink > 1:  # noqa: PTH116 - this is on a hot path
                    by_inode.setdefault((status.st_dev, status.st_ino), []).append(path)
        for names in by_inode.values():
            for name, other in permutations(names, 2):
                links.setdefault(name, []).append(other)
        return links

    def containing(self, word: str) -> list[str]:
        if word not in self._containing:
            if not self._containing:
                self._index = NameIndex.load(self._index_path, self._readable)
            elif self._index is None and len(self._containing) >= _SCANS_BEFORE_INDEXING:
                self._index = NameIndex.build(self._index_path, self._readable)
            if self._index and word.isascii() and word.isidentifier():
                mangled = (path for path in self._with_mangled_names if _mangles(self.text(path), word))
                self._containing[word] = sorted({*self._index.files(word), *mangled})
            else:
                self._containing[word] = [path for path, each in self._readable.items() if mentions(each.text, word)]
        return self._containing[word]

    @cached_property
    def _readable(self) -> dict[str, SourceFile]:
        return {path: self.source(path) for path in self.files if self.text(path)}

    @cached_property
    def _with_mangled_names(self) -> list[str]:
        return [path for path in self.files if _MANGLED.search(self.text(path))]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for path in self._entries:
            names.setdefault(path.rpartition(os.sep)[2].lower(), []).append(path)
        return names

    def includes(self, path: str) -> dict[str, str]:
        if path not in self._includes:
            self._includes[path] = self.resolve_includes(self.source(path)) if self.text(path) else {}
        return self._includes[path]

    def resolve_includes(self, source: SourceFile, unsaved: Collection[str] = ()) -> dict[str, str]:
        """Each include line's name, with the nearest file that it can mean."""
        names = (header_name(line.rest) for line in source.skim.includes)
        return {name: target for name in names if (target := self._resolve(source.path, name, unsaved))}

    def _resolve(self, path: str, name: str, unsaved: Collection[str]) -> str | None:
        beside = os.path.join(os.path.dirname(path), name)  # noqa: PTH118, PTH120 - this is on a hot path
        if os.path.isfile(beside) or os.path.normpath(beside) in unsaved:  # noqa: PTH113 - never raises on odd names
            return os.path.realpath(beside)
        namesakes = self._by_name.get(name.rpartition("/")[2].lower())
        if not namesakes or name.lower() in _TOOLKIT_HEADERS:
            return None
        # Code from Windows and macOS may spell a name in another case than the file's.
        matches = (
            [file for file in namesakes if file.lower() == os.path.normpath(beside).lower()]
            or [file for file in namesakes if file.endswith("/" + name)]
            or [file for file in namesakes if file.lower().endswith("/" + name.lower())]
        )
        return self._entries[min(matches, key=lambda file: distance(path, file))] if matches else None

    def includers(self, path: str) -> list[str]:
        names = {name.rpartition(os.sep)[2].lower() for name in (path, *self.links_to(path))}
        return sorted({file for name in names for file in self._includers_by_name(name).get(path, ())})

    @cached_property
    def _by_included_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.files:
            for name in self._included_names(path):
                index.setdefault(name, []).append(path)
        return index

    def _includers_by_name(self, name: str) -> dict[str, list[str]]:
        """For all files of one name at once, so that only files that spell it are looked at, and only once."""
        if name not in self._includers:
            self._includers[name] = {}
            for file in self._by_included_name.get(name, ()):
                for target in self.includes(file).values():
                    self._includers[name].setdefault(target, []).append(file)
        return self._includers[name]
