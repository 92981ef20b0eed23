"""Writes unified diffs that `git apply` and `patch -p1` both take."""

import difflib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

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
        before, after = split_lines(change.before or b""), split_lines(change.after)
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, old, _label("b/", change.path, base)):
            parts.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(parts)
