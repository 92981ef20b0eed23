"""Which library headers of a file can be precompiled without changing its meaning, and which files share them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from weakref import WeakKeyDictionary

from .conditions import USUAL_MACROS, likely_holds
from .disk import header_name
from .flags import ParseFlags
from .skim import Line, words_in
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
_THRUST_CORE = "thrust/copy.h"
INCLUDES_THRUST_CORE = re.compile(
    r"thrust/(?:count|(?:device|host)_vector|equal|extrema|find|inner_product|logical|mismatch|partition|reduce|remove"
    r"|scatter|sort|transform_reduce|uninitialized_copy|unique)\.h"
)
"""The core is nine tenths of each of these, so one layer of it serves files that have no header in common."""
_STREAM_CORE = "istream"
_INCLUDES_STREAM_CORE = re.compile(r"(?:io|f|s)stream")
_PYTORCH_HEADER = re.compile(r"(?:ATen|c10|torch)/[\w/.]+")
_PYTORCH_CORE = "ATen/ATen.h"
_INCLUDES_PYTORCH_CORE = re.compile(r"ATen/ATen\.h|torch/(?:all|extension|torch|types)\.h")
_C_HEADER = re.compile(
    r"c?(?:assert|ctype|errno|float|inttypes|limits|math|std(?:arg|def|int|io|lib)|string|time)(?:\.h)?"
    r"|utility|type_traits|cuda(?:_runtime(?:_api)?)?\.h"
)
"""These are too small to be worth a layer."""
_USING_DIRECTIVE = re.compile(r"using\s+namespace\s+(?:::)?(?:std|thrust|cub|cuda|cooperative_groups|nvcuda)\b")
_MAX_INCLUDE_DEPTH = 64


@dataclass
class Preamble:
    """What a file does up to its last library header that may be read ahead of all its own text."""

    headers: list[str] = field(default_factory=list)
    defined: dict[str, list[Span]] = field(default_factory=dict)
    """Macros set before one of the headers, with `(` if they take arguments, and where that is done."""
    tested: dict[str, int] = field(default_factory=dict)
    """Macros tested before one of the headers, with how many of those come before the first test."""
    must_be_active: list[Span] = field(default_factory=list)
    """Include lines under `#if` that were guessed to lead to one of the headers."""


_preambles: WeakKeyDictionary[Tree, dict[tuple[str, ParseFlags], Preamble]] = WeakKeyDictionary()
"""Forked workers inherit those that were read to plan the layers."""


def preamble_of(path: str, flags: ParseFlags, tree: Tree) -> Preamble:
    known = _preambles.setdefault(tree, {})
    if (path, flags) not in known:
        reader = _Reader(flags, tree)
        if not flags.forced_includes:
            reader.read(path, guessed=(), depth=0)
        known[path, flags] = reader.preamble
    return known[path, flags]


class _Branches:
    """Follows the `#if` lines of one file."""

    def __init__(self, macros: Mapping[str, str]) -> None:
        self._macros = macros
        self._groups: list[list[bool]] = []
        """For each open `#if`, whether each of its branches so far is taken."""

    @property
    def is_active(self) -> bool:
        return all(group[-1] for group in self._groups)

    def step(self, line: Line) -> None:
        if line.keyword.startswith("if"):
            self._groups.append([self.is_active and likely_holds(line.keyword, line.rest, self._macros)])
        elif line.keyword == "endif":
            del self._groups[-1:]
        elif line.keyword.startswith("el") and self._groups:
            holds = line.keyword == "else" or likely_holds(line.keyword, line.rest, self._macros)
            self._groups[-1].append(holds and not any(self._groups[-1]))


class _Reader:
    def __init__(self, flags: ParseFlags, tree: Tree) -> None:
        self.flags, self.tree = flags, tree
        self.preamble = Preamble()
        self._seen: set[str] = set()
        self._defined = [(name, ALWAYS) for name in flags.macro_names]
        self._tested: dict[str, int] = {}
        self._macros = USUAL_MACROS | {name: body or "1" for name, body in flags.macro_bodies.items()}

    def read(self, path: str, guessed: tuple[Span, ...] | None, depth: int) -> bool:
        """False once no later header can be moved up.

        `guessed` are the conditional include lines that lead here, or None if one of them is likely inactive.
        """
        if path in self._seen or not self.tree.text(path):
            return True
        self._seen.add(path)
        skim = self.tree.source(path).skim
        # After `using namespace std`, a library's names would compete with the user's.
        using = _USING_DIRECTIVE.search(skim.code) if self.tree.source(path).has(_USING_DIRECTIVE) else None
        branches = _Branches(self._macros)
        for line in skim.lines:
            if using and using.start() < line.start:
                break
            branches.step(line)
            span = Span(path, line.start, line.end)
            here = (*guessed, *[span] * line.is_conditional) if guessed is not None and branches.is_active else None
            if line.keyword in ("define", "undef"):
                for name in re.findall(r"^\w+\(?", line.rest):
                    self._defined.append((name, ALWAYS if here == () else span))
                    if here is not None:
                        self._macros[name] = line.rest[len(name) :].strip()
                        if line.keyword == "undef":
                            del self._macros[name]
            elif line.keyword.startswith(("if", "elif")):
                for name in words_in(line.rest):
                    self._tested.setdefault(name, len(self.preamble.headers))
            elif line.keyword == "include" and not self._include(path, header_name(line.rest), here, depth):
                return False
        return not using

    def _include(self, path: str, name: str, guessed: tuple[Span, ...] | None, depth: int) -> bool:
        by_flags = (f"{folder}/{name}" for folder in self.flags.include_dirs)
        found = next((os.path.realpath(file) for file in by_flags if self.tree.stamp(file)), None)
        if not name or depth >= _MAX_INCLUDE_DEPTH:
            return False
        if own := found or self.tree.includes(path).get(name):
            return self.read(own, guessed, depth + 1)
        if self._defined and not _cost(name) and max(map(_cost, self.preamble.headers), default=0) > 1:
            return True  # a large library mostly has it already, and would clash with some macro set since
        packaged = (f"{folder}/{name}" for folder in self.flags.package_dirs if is_of_pytorch(name))
        is_library = is_costly_header(name) or any(map(self.tree.stamp, packaged))
        if guessed is not None and is_library and name not in self.preamble.headers:
            self.preamble.must_be_active += guessed
            self.preamble.headers.append(name)
            for macro, place in self._defined:
                self.preamble.defined.setdefault(macro, []).append(place)
            self._defined.clear()
            self.preamble.tested |= self._tested
        return True


def is_costly_header(name: str) -> bool:
    return bool(_LIBRARY_HEADER.fullmatch(name))


def is_of_pytorch(name: str) -> bool:
    return bool(_PYTORCH_HEADER.fullmatch(name))


def is_library_header(name: str) -> bool:
    return is_costly_header(name) or bool(_C_HEADER.fullmatch(name))


def _cost(header: str) -> int:
    """PyTorch takes ten seconds to read, Thrust and CUB three, CUDA's others a half, a standard header a tenth."""
    if is_of_pytorch(header):
        return 3 + (header == _PYTORCH_CORE)
    return 2 if header.startswith(("thrust/", "cub/")) else 0 if re.fullmatch(_STANDARD_HEADERS, header) else 1


def _with_core(headers: list[str]) -> list[str]:
    cores = {
        _THRUST_CORE: INCLUDES_THRUST_CORE,
        _PYTORCH_CORE: _INCLUDES_PYTORCH_CORE,
        _STREAM_CORE: _INCLUDES_STREAM_CORE,
    }
    included = (core for core, users in cores.items() if any(map(users.fullmatch, headers)))
    return list(dict.fromkeys([*included, *headers]))


class Layering:
    """Layers headers for sharing: the costliest and commonest lowest, and a new one where files part."""

    def __init__(self, preambles: Iterable[list[str]]) -> None:
        preambles = list(map(_with_core, preambles))
        self._popularity = Counter(header for headers in preambles for header in headers)
        ranked = list(map(self._ranked, preambles))
        users = Counter(own[: length + 1] for own in ranked for length in range(len(own)))
        always_continued = {prefix[:-1] for prefix, count in users.items() if users[prefix[:-1]] == count}
        self._ends = {
            prefix for prefix, count in users.items() if count > 2 or (count > 1 and _cost(prefix[-1]))
        } - always_continued
        self._ends.add((_PYTORCH_CORE,))  # also for the files that are parsed for their calls

    def _ranked(self, headers: list[str]) -> tuple[str, ...]:
        return tuple(sorted(headers, key=lambda header: (-_cost(header), -self._popularity[header], header)))

    def chain(self, headers: list[str]) -> Chain:
        own = self._ranked(_with_core(headers))
        ends = [end for end in range(1, len(own) + 1) if end == len(own) or own[:end] in self._ends]
        return tuple(own[start:end] for start, end in pairwise([0, *ends]))
