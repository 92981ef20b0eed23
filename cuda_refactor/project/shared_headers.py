"""Finds the project's headers that many files read before anything else, so that one parse can serve them all."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from .disk import header_name
from .flags import ParseFlags
from .preamble import is_library_header
from .skim import Line
from .source import SourceFile
from .tree import Tree

Headers = tuple[str, ...]
"""Real paths of the project's headers, and names of the system's, in the order in which they are read."""

_MIN_BYTES = 200_000
"""Less takes Clang no longer to parse than to load."""
_MIN_USERS = 3
"""Precompiling costs about two parses."""
_MAX_DEPTH = 3


@dataclass(frozen=True)
class SharedHeaders:
    prefixes: frozenset[tuple[ParseFlags, Headers]] = frozenset()

    @classmethod
    def among(cls, roots: Iterable[tuple[str, ParseFlags]], tree: Tree, min_users: int = _MIN_USERS) -> "SharedHeaders":
        """The longest prefixes come first. A shorter one needs users of its own."""
        large = [(root, flags) for root, flags in roots if _size(tree.closure(root)[1:], tree) >= _MIN_BYTES]
        left = [(flags, leading_headers(root, flags, tree)) for root, flags in large if len(large) >= min_users]
        chosen: set[tuple[ParseFlags, Headers]] = set()
        for length in range(max((len(headers) for _, headers in left), default=0), 0, -1):
            users = Counter((flags, headers[:length]) for flags, headers in left if len(headers) >= length)
            common = (key for key, count in users.items() if count >= min_users)
            chosen.update((flags, prefix) for flags, prefix in common if _is_worth_a_layer(prefix, tree))
            left = [(flags, headers) for flags, headers in left if (flags, headers[:length]) not in chosen]
        return cls(frozenset(chosen))

    def of(self, root: str, flags: ParseFlags, tree: Tree) -> Headers:
        headers = leading_headers(root, flags, tree) if self.prefixes else ()
        prefixes = (headers[:length] for length in range(len(headers), 0, -1))
        return next((prefix for prefix in prefixes if (flags, prefix) in self.prefixes), ())


def files_of(headers: Headers, tree: Tree) -> list[str]:
    own = (header for header in headers if not is_library_header(header))
    return list(dict.fromkeys(file for header in own for file in tree.closure(header) if tree.text(file)))


def _is_worth_a_layer(headers: Headers, tree: Tree) -> bool:
    files = [] if is_library_header(headers[-1]) else files_of(headers, tree)
    return _size(files, tree) >= _MIN_BYTES and not _may_instantiate_explicitly(tuple(map(tree.source, files)))


@lru_cache(maxsize=8)  # an editor asks at each keystroke
def _may_instantiate_explicitly(sources: tuple[SourceFile, ...]) -> bool:
    """libclang would not show such an instantiation, as nothing needs to use it."""
    macros: set[str] = set()
    while True:
        start = "|".join([r"template\s+(?=[\w:])", *(rf"{re.escape(name)}\b" for name in sorted(macros))])
        found = {
            name
            for source in sources
            for name, body in source.skim.macros
            if name not in macros and any(_definitions(start, body))
        }
        if not found:
            break
        macros |= found
    for skim in (source.skim for source in sources):
        for offset in _definitions(start, skim.code):
            before = skim.lines_between(0, offset + 1)[-1:]
            if not any(offset < line.end for line in before):  # in a macro, it counts where that is used
                return True
    return False


def _definitions(start: str, code: str) -> Iterator[int]:
    """Where `start` matches, other than after `extern` or as in `x.template f<T>()`."""
    for match in re.finditer(start, code):
        before = code[max(0, match.start() - 200) : match.start()]
        if not re.search(r"\w$", before[-1:]) and not before.rstrip(" \t\r\n\\").endswith(("extern", ".", "->", "::")):
            yield match.end() - 1


def _size(files: Sequence[str], tree: Tree) -> int:
    return sum(len(tree.text(file)) for file in files)


def leading_headers(root: str, flags: ParseFlags, tree: Tree) -> Headers:
    """Including any prefix of these ahead of the file changes nothing, as each is read only once."""
    return () if flags.forced_includes else tuple(dict.fromkeys(_leading(root, flags, tree, [root])))


def _leading(path: str, flags: ParseFlags, tree: Tree, open_files: list[str]) -> Iterator[str]:
    """A header comes after those that it starts with, so that files with a header of their own share the rest."""
    for line in _leading_lines(path, tree):
        name = header_name(line.rest)
        target = tree.includes(path).get(name)
        by_flags = {os.path.realpath(f"{each}/{name}") for each in flags.include_dirs if tree.stamp(f"{each}/{name}")}
        if by_flags - {target}:
            return
        if target is None and is_library_header(name):
            yield name
            continue
        if target is None or not _can_go_first(target, tree, open_files):
            return
        if len(open_files) <= _MAX_DEPTH:
            yield from _leading(target, flags, tree, [*open_files, target])
        if not tree.source(target).skim.is_read_once or any(file in tree.overlay for file in tree.closure(target)):
            return  # a file that is being edited would be precompiled at each keystroke
        yield target


def _leading_lines(path: str, tree: Tree) -> Iterator[Line]:
    """The include lines before any code or other directive, apart from an include guard."""
    skim = tree.source(path).skim
    guard = [line for line in skim.lines if line.keyword != "pragma"][:2] if skim.guard_start is not None else []
    for line, has_code_before in zip(skim.lines, skim.has_code_before, strict=False):
        is_idle = line in guard or (line.keyword, line.rest.strip()) == ("pragma", "once")
        if has_code_before or not (is_idle or (line.keyword == "include" and line.rest)):
            return
        if not is_idle:
            yield line


def _can_go_first(header: str, tree: Tree, open_files: list[str]) -> bool:
    """It neither includes the files around it, nor tests their include guards."""
    guards = [guard for path in open_files if (guard := tree.source(path).skim.guard_macro)]
    files = tree.closure(header)
    is_entangled = any(file in open_files or any(guard in tree.text(file) for guard in guards) for file in files)
    return bool(tree.text(header)) and '"' not in header and not is_entangled
