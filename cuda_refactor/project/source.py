"""Source files as they are on disk."""

import codecs
import hashlib
import re
import stat
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from .bodies import Body, function_bodies
from .directives import Directives
from .errors import UserError
from .skim import Skim, words_in
from .tokens import Token, Tokens

Value = TypeVar("Value")
_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_HIGH_BYTE_AND_BACKSLASH = re.compile(r"\\(?<=[\x81-\xfe]\\)")
_DOUBLE_BYTE_CHARACTERS = {"cp932": r"[\x81-\x9f\xe0-\xfc].", "gbk": r"[\x81-\xfe]."}


def decodes(text: str, encoding: str) -> bool:
    try:
        text.encode("latin-1").decode(encoding)
    except UnicodeError:
        return False
    return True


class Span(NamedTuple):
    """A half-open range of byte offsets in a file."""

    path: str
    start: int
    end: int

    def covers(self, other: "Span") -> bool:
        return self.path == other.path and self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Span") -> bool:
        return self.path == other.path and self.start < other.end and other.start < self.end


def readable(text: str) -> str:
    """Byte text, as `SourceFile.text` holds it, decoded for people."""
    try:
        data = text.encode("latin-1")
    except UnicodeEncodeError:
        return text
    try:
        return data.decode("utf-8").removeprefix("\ufeff")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


@dataclass(frozen=True, eq=False)
class SourceFile:
    """A file's bytes. `text` holds one character a byte, so string indices are Clang's offsets in any encoding."""

    path: str
    text: str
    wide_encoding: str | None = None
    """Set for UTF-16, which Clang cannot read: `text` then holds the file's UTF-8 form."""
    shown_lines: tuple[int, ...] = ()
    """For embedded code, the line of the Python file or the notebook's cell on which each of its own stands."""

    @classmethod
    def from_bytes(cls, path: str, data: bytes) -> "SourceFile":
        encoding = _WIDE_ENCODINGS.get(data[:2])
        if encoding:
            try:
                data = data.decode(encoding).encode("utf-8")
            except UnicodeError as error:
                raise UserError("the file starts as UTF-16 but is not valid UTF-16") from error
        if b"\0" in data and "\0" in Skim(data.decode("latin-1")).code:  # compilers allow it in a comment
            raise UserError("this is a binary file, not source code")
        return cls(path, data.decode("latin-1"), encoding)

    @classmethod
    def read(cls, path: str) -> "SourceFile":
        try:
            if stat.S_ISFIFO(Path(path).stat().st_mode):  # opening one waits for a writer
                raise UserError("this is a pipe; save its text to a file")
            return cls.from_bytes(path, Path(path).read_bytes())
        except OSError as error:
            raise UserError(f"cannot read the file: {error.strerror}") from error

    def to_bytes(self) -> bytes:
        data = self.text.encode("latin-1")
        return data.decode("utf-8").encode(self.wide_encoding) if self.wide_encoding else data

    def with_text(self, text: str) -> "SourceFile":
        return SourceFile(self.path, text, self.wide_encoding)

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceFile, (self.path, self.text, self.wide_encoding, self.shown_lines)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha1(self.text.encode("latin-1"), usedforsecurity=False).hexdigest() + (self.wide_encoding or "")

    @cached_property
    def lexable(self) -> str:
        """`text` without the backslashes that are only the second byte of a Shift-JIS or GBK character."""
        if not _HIGH_BYTE_AND_BACKSLASH.search(self.text) or decodes(self.text, "utf-8"):
            return self.text
        for encoding, character in _DOUBLE_BYTE_CHARACTERS.items():
            if decodes(self.text, encoding):
                return re.sub(character, lambda match: match[0].replace("\\", "\x80"), self.text)
        return self.text

    @cached_property
    def skim(self) -> Skim:
        return Skim(self.lexable)

    @cached_property
    def bodies(self) -> list[Body]:
        return function_bodies(self.skim)

    @cached_property
    def macro_words(self) -> list[tuple[str, frozenset[str]]]:
        """Each macro's name, and the words of its definition."""
        return [(name, frozenset(words_in(rest))) for name, rest in self.skim.macros]

    @cached_property
    def words(self) -> frozenset[str]:
        """Outside comments and strings."""
        return frozenset(words_in(self.skim.code))

    @cached_property
    def words_in_braces(self) -> frozenset[str]:
        """From the first `{` to the last `}`."""
        return frozenset(words_in(self.skim.code.partition("{")[2].rpartition("}")[0]))

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.lexable)

    @property
    def is_lexed(self) -> bool:
        return "tokens" in vars(self) and self.tokens.is_lexed

    def has(self, pattern: re.Pattern[str]) -> bool:
        """In its code. The answer is kept, as a header is asked again for each file that includes it."""
        if pattern not in self._has:
            self._has[pattern] = bool(pattern.search(self.skim.code))
        return self._has[pattern]

    @cached_property
    def _has(self) -> dict[re.Pattern[str], bool]:
        return {}

    def forget_tokens(self) -> None:
        for name in ("tokens", "directives"):
            vars(self).pop(name, None)

    @cached_property
    def directives(self) -> Directives:
        return Directives(self.tokens, self.text, self.skim.guard_start)

    @cached_property
    def _line_starts(self) -> list[int]:
        first = 3 if self.text.startswith("\xef\xbb\xbf") else 0
        return [first, *(match.end() for match in re.finditer(r"\r\n|\n|\r", self.text))]

    def span(self, first: Token, last: Token | None = None) -> Span:
        return Span(self.path, first.start, (last or first).end)

    def slice(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def line_number(self, offset: int) -> int:
        return max(1, bisect_right(self._line_starts, offset))

    def shown_line(self, offset: int) -> int:
        """The line's number for messages."""
        return self.shown_lines[self.line_number(offset) - 1] if self.shown_lines else self.line_number(offset)

    def column(self, offset: int) -> int:
        return len(readable(self.text[self.line_start(offset) : offset])) + 1

    def line_start(self, offset: int) -> int:
        return self._line_starts[self.line_number(offset) - 1]

    def next_line_start(self, offset: int) -> int:
        line = self.line_number(offset)
        return self._line_starts[line] if line < len(self._line_starts) else len(self.text)

    def line_end(self, offset: int) -> int:
        return self.line_start(offset) + len(self.line(offset))

    def line(self, offset: int) -> str:
        return self.text[self.line_start(offset) : self.next_line_start(offset)].rstrip("\r\n")

    def indentation(self, offset: int) -> str:
        line = self.line(offset)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def starts_line(self, offset: int) -> bool:
        return not self.text[self.line_start(offset) : offset].strip(" \t")

    def newline(self, offset: int) -> str:
        """The line end in use at `offset`."""
        ending = self.text[self.line_end(offset) : self.next_line_start(offset)]
        if not ending and self.line_number(offset) > 1:
            return self.newline(self.line_start(offset) - 1)
        return ending or "\n"


def per_source(work: Callable[[SourceFile], Value]) -> Callable[[SourceFile], Value]:
    """Keeps each result for as long as its file lives. A header is asked about once for each file that includes it."""
    known: WeakKeyDictionary[SourceFile, Value] = WeakKeyDictionary()

    @wraps(work)
    def remembered(source: SourceFile) -> Value:
        if source not in known:
            known[source] = work(source)
        return known[source]

    return remembered
