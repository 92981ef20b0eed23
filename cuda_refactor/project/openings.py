"""Which library headers of a file can be precompiled without changing its meaning, and which files share them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from .disk import header_name
from .flags import ParseFlags
from .skim import words_in
from .source import Span
from .tree import Tree

Chain = tuple[tuple[str, ...], ...]
"""The headers of each precompiled layer, from the bottom up."""

ALWAYS = Span("", 0, 0)
"""The place of a line that no `#if` can switch off."""
_STANDARD_HEADERS = (
    "algorithm|any|array|atomic|bitset|chrono|complex|condition_variable|deque|exception|filesystem|fstream|functional"
    "|future|iomanip|ios|iostream|istream|iterator|list|locale|map|memory|mutex|numeric|optional|ostream|queue|random"
    "|regex|set|sstream|stack|stdexcept|string|string_view|thread|tuple|unordered_map|unordered_set|valarray|variant"
    "|vector"
)
_CUDA_HEADERS = r"(?:thrust|cub|cuda|cooperative_groups)/[\w/.]+|(?:cooperative_groups|cuda_[bf][fp]\d+|mma)\.h"
_LIBRARY_HEADER = re.compile(f"{_STANDARD_HEADERS}|{_CUDA_HEADERS}")
_USING_DIRECTIVE = re.compile(r"using\s+namespace\s+(?:::)?(?:std|thrust|cub|cuda|cooperative_groups|nvcuda)\b")
_MAX_INCLUDE_DEPTH = 64


@dataclass
class Opening:
    """What a file does up to its last library header that may be read ahead of all its own text."""

    headers: list[str] = field(default_factory=list)
    defined: dict[str, list[Span]] = field(default_factory=dict)
    """Macros set before one of the headers, with `(` if they take arguments, and where that is done."""
    tested: set[str] = field(default_factory=set)
    """Macros tested before one of the headers. A layer that defines one would change the test."""


def opening_of(path: str, flags: ParseFlags, tree: Tree) -> Opening:
    reader = _Reader(flags, tree)
    if not flags.forced_includes:
        reader.read(path, is_certain=True, depth=0)
    return reader.opening


class _Reader:
    def __init__(self, flags: ParseFlags, tree: Tree) -> None:
        self.flags, self.tree = flags, tree
        self.opening = Opening()
        self._seen: set[str] = set()
        self._defined = [(name, ALWAYS) for name in flags.macro_names]
        self._tested: set[str] = set()

    def read(self, path: str, is_certain: bool, depth: int) -> bool:
        """False once no later header can be moved up."""
        if path in self._seen or not self.tree.text(path):
            return True
        self._seen.add(path)
        skim = self.tree.source(path).skim
        # After `using namespace std`, a library's names would compete with the user's.
        using = _USING_DIRECTIVE.search(skim.code)
        for line in skim.lines:
            if using and using.start() < line.start:
                break
            place = ALWAYS if is_certain and not line.is_conditional else Span(path, line.start, line.end)
            if line.keyword in ("define", "undef"):
                self._defined += [(name, place) for name in re.findall(r"^\w+\(?", line.rest)]
            elif line.keyword.startswith(("if", "elif")):
                self._tested |= words_in(line.rest)
            elif line.keyword == "include" and not self._include(path, header_name(line.rest), place is ALWAYS, depth):
                return False
        return not using

    def _include(self, path: str, name: str, is_certain: bool, depth: int) -> bool:
        by_flags = (str(Path(folder, name)) for folder in self.flags.include_dirs)
        own = next((file for file in by_flags if self.tree.stamp(file)), None) or self.tree.includes(path).get(name)
        if not name or depth >= _MAX_INCLUDE_DEPTH:
            return False
        if own:
            return self.read(own, is_certain, depth + 1)
        if is_certain and _LIBRARY_HEADER.fullmatch(name) and name not in self.opening.headers:
            self.opening.headers.append(name)
            for macro, place in self._defined:
                self.opening.defined.setdefault(macro, []).append(place)
            self._defined.clear()
            self.opening.tested |= self._tested
        return True


def _cost(header: str) -> int:
    """Thrust and CUB take seconds to read, CUDA's other libraries half a second, a standard header a tenth."""
    return 2 if header.startswith(("thrust/", "cub/")) else 0 if re.fullmatch(_STANDARD_HEADERS, header) else 1


class Sharing:
    """Layers headers for sharing: the costliest and commonest lowest, and a new one where files part."""

    def __init__(self, openings: Iterable[list[str]]) -> None:
        openings = list(openings)
        self._popularity = Counter(header for headers in openings for header in headers)
        ranked = list(map(self._ranked, openings))
        users = Counter(own[: length + 1] for own in ranked for length in range(len(own)))
        always_continued = {prefix[:-1] for prefix, count in users.items() if users[prefix[:-1]] == count}
        self._ends = {
            prefix for prefix, count in users.items() if count > 2 or (count > 1 and _cost(prefix[-1]))
        } - always_continued

    def _ranked(self, headers: list[str]) -> tuple[str, ...]:
        return tuple(sorted(headers, key=lambda header: (-_cost(header), -self._popularity[header], header)))

    def chain(self, headers: list[str]) -> Chain:
        own = self._ranked(headers)
        ends = [end for end in range(1, len(own) + 1) if end == len(own) or own[:end] in self._ends]
        return tuple(own[start:end] for start, end in pairwise([0, *ends]))
