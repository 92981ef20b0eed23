"""Writes unified diffs that `git apply` and `patch -p1` both take."""

import difflib
import os
import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from diff_match_patch import diff_match_patch

_ESCAPES = {ord("\\"): b"\\\\", ord('"'): b'\\"', ord("\t"): b"\\t", ord("\n"): b"\\n", ord("\r"): b"\\r"}


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes | None
    """None for a new file."""
    after: bytes


def split_lines(data: bytes) -> list[bytes]:
    """Only at LF, as the tools that apply patches do."""
    *lines, last = data.split(b"\n")
    return [line + b"\n" for line in lines] + [last] * bool(last)


def _label(prefix: str, path: str, base: Path) -> bytes:
    name = os.fsencode(prefix + Path(os.path.relpath(path, base)).as_posix())
    if any(byte in _ESCAPES for byte in name):
        return b'"' + b"".join(_ESCAPES.get(byte, bytes([byte])) for byte in name) + b'"'
    return name + b"\t" * (b" " in name)  # without the tab, `patch` ends the name at its first space


def unified_diff(changes: Iterable[FileChange], base: Path) -> bytes:
    """Has no `diff --git` lines: with them, `git apply` in a subfolder silently skips the patch."""
    parts = []
    for change in changes:
        old = b"/dev/null" if change.before is None else _label("a/", change.path, base)
        if hunks := _hunks(split_lines(change.before or b""), split_lines(change.after)):
            parts += [b"--- %s\n+++ %s\n" % (old, _label("b/", change.path, base)), *hunks]
    return b"".join(part if part.endswith(b"\n") else part + b"\n\\ No newline at end of file\n" for part in parts)


class LineMatcher(difflib.SequenceMatcher[Hashable]):
    """Finds the fewest changes. difflib takes the longest match first, which can be a kernel's copy for the host."""

    def __init__(self, before: Sequence[Hashable], after: Sequence[Hashable]) -> None:
        super().__init__(None, before, after)
        letters = {line: chr(1 + number % sys.maxunicode) for number, line in enumerate(dict.fromkeys(before))}
        old, new = ("".join(letters.get(line, "\0") for line in each) for each in (before, after))
        myers = diff_match_patch()
        myers.Diff_Timeout = 0  # the result must not depend on the machine's speed
        self._blocks, at_old, at_new = [], 0, 0
        for operation, text in myers.diff_main(old, new, checklines=False):
            self._blocks += [difflib.Match(at_old, at_new, len(text))] * (operation == myers.DIFF_EQUAL)
            at_old += len(text) * (operation != myers.DIFF_INSERT)
            at_new += len(text) * (operation != myers.DIFF_DELETE)
        self._blocks.append(difflib.Match(at_old, at_new, 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _hunks(before: list[bytes], after: list[bytes]) -> list[bytes]:
    lines = []
    for group in LineMatcher(before, after).get_grouped_opcodes():
        lines.append(b"@@ -%s +%s @@\n" % (_range(group[0][1], group[-1][2]), _range(group[0][3], group[-1][4])))
        for tag, start, end, new_start, new_end in group:
            lines += [(b" " if tag == "equal" else b"-") + line for line in before[start:end]]
            lines += [b"+" + line for line in after[new_start:new_end] if tag != "equal"]
    return lines


def _range(start: int, end: int) -> bytes:
    """An empty range is named by the line before it."""
    return b"%d" % end if end == start + 1 else b"%d,%d" % (start + (end > start), end - start)
