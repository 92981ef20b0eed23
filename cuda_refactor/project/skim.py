"""A first look at a file with regular expressions, many times quicker than making its tokens."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""/(?:/(?:[^\\\r\n]+|\\\r?\n|\\)*|\*(?:[^*]++|\*(?!/))*+(?:\*/)?)
      | "(?:(?<=R")([^\s()\\]{0,16})\(.*?\)\1"|(?:[^"\\\r\n]++|\\\r\n|\\.)*")
      | '(?<![0-9]')(?:\\.[0-9A-Fa-f]*|[^'\\\r\n])'""",
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(r"#[ \t]*([a-z]+)[ \t]*((?:[^\\\r\n]+|\\[ \t]*\r?\n|\\)*)")
_HEADER_NAME = re.compile(r"""[ \t]*["<]([^">\r\n]+)""")
_NOT_WORDS = str.maketrans({code: " " for code in range(128) if not (chr(code).isalnum() or chr(code) in "_$")})
_MACRO_NAME = re.compile(r"[\w$\x80-\xff]+")
_KERNEL = re.compile(r"__global__\b[^;]{0,400}?\bvoid\b[^;]*?\)(?:\s|\\[nr]?|[\"',+])*\{|\bvoid\s+__global__\b")


def words_in(text: str) -> set[str]:
    return set(text.translate(_NOT_WORDS).split())


def only_code(text: str) -> str:
    """Quicker than `Skim.code`, as offsets do not stay."""
    return _NOT_CODE.sub(" ", text)


def words_leading_to(words: set[str], definitions: Collection[tuple[str, Collection[str]]]) -> set[str]:
    """The words, and the names whose definitions lead to one of them."""
    while more := {name for name, body in definitions if name not in words and not words.isdisjoint(body)}:
        words = words | more
    return words


def has_kernel(text: str) -> bool:
    return "__global__" in text and bool(_KERNEL.search(text))


class Line(NamedTuple):
    """A preprocessor line."""

    start: int
    end: int
    keyword: str
    rest: str
    """For an `include`, the header's name as written; empty if a macro gives it."""
    is_conditional: bool
    """It stands in an `#if` branch other than an include guard."""


class Skim:
    def __init__(self, text: str) -> None:
        self._text = text
        self.code = _NOT_CODE.sub(lambda match: " " * len(match[0]), text)
        """The text at its own length, with spaces for comments, strings and characters."""

    @cached_property
    def _directives(self) -> list[re.Match[str]]:
        return [match for match in _DIRECTIVE.finditer(self.code) if self._starts_line(match.start())]

    @cached_property
    def guard_start(self) -> int | None:
        """Where the `#if` of an include guard stands."""
        lines = [match for match in self._directives if match[1] != "pragma"]
        if not _is_guard(lines):
            return None
        outside = _DIRECTIVE.sub("", self.code[: lines[0].start()]) + self.code[lines[-1].end() :]
        return None if outside.removeprefix("\xef\xbb\xbf").strip() else lines[0].start()

    @property
    def guard_macro(self) -> str | None:
        definitions = (line for line in self.lines if line.keyword == "define")
        return None if self.guard_start is None else next(definitions).rest.partition(" ")[0].strip()

    @cached_property
    def lines(self) -> list[Line]:
        lines, depth = [], 0 if self.guard_start is None else -1
        for match in self._directives:
            keyword, rest = match.groups()
            if keyword == "include":
                name = _HEADER_NAME.match(self._text, match.end(1))
                rest = name[1] if name else ""
            lines.append(Line(match.start(), match.end(), keyword, rest, depth > 0))
            depth += keyword.startswith("if") - (keyword == "endif")
        return lines

    @cached_property
    def without_directives(self) -> str:
        code = bytearray(self.code, "latin-1")
        for line in self.lines:
            code[line.start : line.end] = b" " * (line.end - line.start)
        return code.decode("latin-1")

    def _starts_line(self, offset: int) -> bool:
        before = self.code[self.code.rfind("\n", 0, offset) + 1 : offset].rpartition("\r")[2]
        return not before.strip(" \t\f\xef\xbb\xbf")

    @cached_property
    def includes(self) -> list[Line]:
        return [line for line in self.lines if line.keyword == "include" and line.rest]

    @cached_property
    def macros(self) -> list[tuple[str, str]]:
        """Each definition's name, and the parameters and body after it."""
        named = ((_MACRO_NAME.match(line.rest), line.rest) for line in self.lines if line.keyword == "define")
        return [(name[0], rest[name.end() :]) for name, rest in named if name]

    @cached_property
    def is_read_once(self) -> bool:
        has_pragma = any(line.keyword == "pragma" and line.rest.strip() == "once" for line in self.lines)
        return has_pragma or self.guard_start is not None

    @cached_property
    def has_code_before(self) -> list[bool]:
        """Between each line and the one before it; and lastly, after all of them."""
        starts, ends = [0, *(line.end for line in self.lines)], [*(line.start for line in self.lines), len(self.code)]
        return [
            bool(self.code[start:end].strip(" \t\r\n\xef\xbb\xbf")) for start, end in zip(starts, ends, strict=True)
        ]

    @cached_property
    def has_conditional_code(self) -> bool:
        return any(line.is_conditional and has for line, has in zip(self.lines, self.has_code_before, strict=False))

    def lines_between(self, start: int, end: int) -> list[Line]:
        first, last = (bisect_left(self.lines, offset, key=lambda line: line.start) for offset in (start, end))
        return self.lines[first:last]

    def is_conditional(self, offset: int) -> bool:
        following = bisect_right(self.lines, offset, key=lambda line: line.start)
        return following < len(self.lines) and self.lines[following].is_conditional


def _is_guard(lines: list[re.Match[str]]) -> bool:
    if len(lines) < 3 or (lines[1][1], lines[-1][1]) != ("define", "endif"):
        return False
    name = lines[1][2].split()[:1]
    if re.findall(r"\w+|!", f"{lines[0][1]} {lines[0][2]}") not in (["ifndef", *name], ["if", "!", "defined", *name]):
        return False
    depth = 0
    for line in lines[:-1]:
        depth += line[1].startswith("if") - (line[1] == "endif")
        if depth == 0:
            return False
    return True
