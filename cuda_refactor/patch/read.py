"""Applies a unified diff to files in memory."""

import codecs
import os
from pathlib import Path

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from cuda_refactor.project.errors import UserError

from .diff import FileChange, split_lines


def read_diff(diff: bytes, base: Path) -> list[FileChange]:
    """Every context line must match. Paths are taken as `patch -p1` takes them, and must stay under `base`."""
    try:
        # Latin-1 keeps every byte, and splitting the lines here keeps CRLF.
        patches = PatchSet([line.decode("latin-1") for line in split_lines(diff)])
    except UnidiffParseError as error:
        raise UserError(f"not a unified diff: {error}") from error
    changes = []
    for patch in patches:
        path = _target(patch.target_file, base)
        try:
            before = None if patch.source_file == "/dev/null" else path.read_bytes()
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        old, new, position = split_lines(before or b""), [], 0
        for hunk in patch:
            start = hunk.source_start - bool(hunk.source_length)
            lines: list[tuple[str, bytes]] = []
            for line in hunk:
                if line.line_type == "\\":
                    lines[-1] = (lines[-1][0], lines[-1][1].removesuffix(b"\n"))
                elif line.line_type:
                    lines.append((line.line_type, line.value.encode("latin-1")))
            expected = [text for kind, text in lines if kind != "+"]
            if start < position or old[start : start + len(expected)] != expected:
                raise UserError(f"the patch does not match {path} at line {hunk.source_start}")
            new += old[position:start] + [text for kind, text in lines if kind != "-"]
            position = start + len(expected)
        changes.append(FileChange(str(path), before, b"".join(new + old[position:])))
    return changes


def _target(label: str, base: Path) -> Path:
    name = label.encode("latin-1")
    if name.startswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    path = (base / os.fsdecode(name).partition("/")[2]).resolve()
    if not path.is_relative_to(base.resolve()):
        raise UserError(f"the patch changes {path}, which is outside {base}")
    return path
