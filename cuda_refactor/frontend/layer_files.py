"""Keeps precompiled headers in a folder that processes share. Each is built once, and checked before it is loaded."""

import math
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from cuda_refactor.project import cache

from .translation import Translation


@dataclass(frozen=True)
class Layer:
    checksum: int | None
    """None if the headers cannot be precompiled, so that each file must read them for itself."""


AnyLayer = TypeVar("AnyLayer", bound=Layer)
_checked: dict[Path, tuple[int, Layer]] = {}
"""Layers that this process found whole, with their time of change."""
_full_folders: dict[Path, float] = {}
"""When a layer could last not be saved in each. Every new try would cost a parse."""
_SECONDS_UNTIL_NEXT_TRY = 600


def obtain(path: Path, build: Callable[[], AnyLayer], is_stale: Callable[[AnyLayer], bool]) -> AnyLayer:
    """Raises `OSError` if the layer is not there and cannot be built."""
    layer = cast(AnyLayer | None, _stored(path))
    if layer and not is_stale(layer):
        return layer
    if time.monotonic() < _full_folders.get(path.parent, -math.inf) + _SECONDS_UNTIL_NEXT_TRY:
        raise OSError("the folder is full")
    from filelock import FileLock  # slow to import, and needed only to build

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        layer = cast(AnyLayer | None, _stored(path))  # another process may have built it meanwhile
        if layer is None or is_stale(layer):
            try:
                layer = build()
            except OSError:
                for suffix in (".cuh", ".lock") if layer is None else ():
                    path.with_suffix(suffix).unlink(missing_ok=True)
                raise
            cache.store(path.with_suffix(".layer"), layer)
            _checked[path] = path.stat().st_mtime_ns, layer
        return layer


def _stored(path: Path) -> Layer | None:
    """Clang trusts what it loads, and may crash on a damaged file."""
    try:
        changed = path.stat().st_mtime_ns
        if path not in _checked or _checked[path][0] != changed:
            layer = cache.load(path.with_suffix(".layer"))
            if not isinstance(layer, Layer) or layer.checksum not in (None, zlib.crc32(path.read_bytes())):
                return None
            _checked[path] = changed, layer
        return _checked[path][1]
    except OSError:
        return None


def write_header(path: Path, text: str) -> str:
    """The file that the layer at `path` is built from."""
    header = path.with_suffix(".cuh")
    header.write_bytes(os.fsencode(text))
    os.utime(header, (1, 1))  # Clang rejects a layer whose input has a new time
    return str(header)


def save(path: Path, parsed: Translation | None) -> int | None:
    """Returns the checksum. Without a parse, an empty file records that there can be no layer."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        saved = Path(scratch, "layer")
        if parsed is None:
            saved.touch()
        elif not parsed.save(str(saved)):
            _full_folders[path.parent] = time.monotonic()
            raise OSError("cannot save the layer")
        checksum = zlib.crc32(saved.read_bytes()) if parsed else None
        saved.replace(path)
    return checksum
