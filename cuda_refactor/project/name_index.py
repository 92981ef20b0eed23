"""Which files spell each name. Workers and later runs share the index of a large tree through the cache folder."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import cache
from .skim import words_in
from .source import SourceFile

_MIN_STORED_BYTES = 1 << 20
_MAX_CHANGED = 0.1
"""The share of the text that may have changed before the stored index is built again."""


@dataclass(frozen=True)
class _Table:
    files: list[tuple[str, str]]
    """Each with the digest of its text."""
    by_name: dict[str, list[int]]

    @classmethod
    def of(cls, sources: Mapping[str, SourceFile]) -> "_Table":
        by_name: dict[str, list[int]] = {}
        for number, source in enumerate(sources.values()):
            for word in words_in(source.text.encode("ascii", "replace").decode()):
                if word in by_name:
                    by_name[word].append(number)
                elif not word[0].isdigit():
                    by_name[word] = [number]
        return cls([(path, source.digest) for path, source in sources.items()], by_name)


class NameIndex:
    def __init__(self, table: _Table, sources: Mapping[str, SourceFile]) -> None:
        """Files that differ from those of `table` get a small table of their own."""
        self._table = table
        self._current = {path for path, digest in table.files if path in sources and sources[path].digest == digest}
        self._changed = _Table.of({path: source for path, source in sources.items() if path not in self._current})

    def files(self, name: str) -> list[str]:
        """`name` is an ASCII identifier."""
        stored = (self._table.files[number][0] for number in self._table.by_name.get(name, ()))
        changed = [self._changed.files[number][0] for number in self._changed.by_name.get(name, ())]
        return [path for path in stored if path in self._current] + changed

    @classmethod
    def load(cls, path: Path | None, sources: Mapping[str, SourceFile]) -> "NameIndex | None":
        """None if there is none at `path`, or too much has changed."""
        table = cache.load(path) if path else None
        if not isinstance(table, _Table):
            return None
        known = set(table.files)
        changed = {path: source for path, source in sources.items() if (path, source.digest) not in known}
        return cls(table, sources) if _size(changed) <= _MAX_CHANGED * _size(sources) else None

    @classmethod
    def build(cls, path: Path | None, sources: Mapping[str, SourceFile]) -> "NameIndex":
        """Of processes that want it at once, one builds it and the others load it."""
        if path and _size(sources) >= _MIN_STORED_BYTES:
            from filelock import FileLock  # slow to import

            with suppress(OSError):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with FileLock(path.with_suffix(".lock")):
                    if index := cls.load(path, sources):
                        return index
                    cache.store(path, table := _Table.of(sources))
                    return cls(table, sources)
        return cls(_Table.of(sources), sources)


def _size(sources: Mapping[str, SourceFile]) -> int:
    return sum(len(source.text) for source in sources.values())
