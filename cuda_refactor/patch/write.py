"""Writes changes to disk: all of them or none."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from cuda_refactor.project.errors import UserError

from .diff import FileChange


def write_changes(changes: Sequence[FileChange]) -> None:
    """Stages every file beside its target before replacing any, and puts the originals back if a step fails."""
    staged: dict[FileChange, Path] = {}
    replaced: list[FileChange] = []
    try:
        for change in changes:
            staged[change] = _staging_path(change)
            _stage(change, change.after, staged[change])
        for change in changes:
            _require_unchanged(change)
        for change in changes:
            staged[change].replace(change.path)
            replaced.append(change)
    except BaseException as error:
        for done in reversed(replaced):
            _restore(done)
        if isinstance(error, OSError):
            raise UserError(f"cannot write {change.path}: {error.strerror}; nothing was changed") from error
        raise
    finally:
        for path in staged.values():
            with contextlib.suppress(OSError):
                path.unlink()


def _staging_path(change: FileChange) -> Path:
    return Path(change.path).with_name(f".cuda-refactor-{secrets.token_hex(6)}")


def _stage(change: FileChange, data: bytes, path: Path) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if change.before is not None and Path(change.path).exists():
        shutil.copymode(change.path, path)


def _require_unchanged(change: FileChange) -> None:
    path = Path(change.path)
    if (path.read_bytes() if path.exists() else None) != change.before:
        raise UserError(f"{change.path} changed while it was being analysed; nothing was written, so run again")


def _restore(change: FileChange) -> None:
    if change.before is None:
        Path(change.path).unlink()
    else:
        path = _staging_path(change)
        _stage(change, change.before, path)
        path.replace(change.path)
