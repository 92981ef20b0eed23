"""Precompiled headers in layers: CUDA's own at the bottom, then the libraries that files open with."""

import math
import os
import re
import tempfile
import time
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cuda_refactor.model.resolutions import Side
from cuda_refactor.project import cache
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import stamp
from cuda_refactor.project.preamble import ALWAYS, Chain, Preamble
from cuda_refactor.project.skim import Skim, words_in
from cuda_refactor.project.source import Span

from . import libclang
from .arguments import CUDA_WRAPPER, base_arguments, environment_folders, search_arguments, target_arguments
from .translation import PRECOMPILING, READING, Translation

_STEERS_CUDA_HEADERS = re.compile(r"-[DU](?:_|CUDA|NDEBUG|THRUST|CUB_|CCCL)")
_DEFINITION = re.compile(r"#\s*define\s+(\w+)")
_REVERSED_CALL = re.compile(r"\(\s*(\w+)")


@dataclass(frozen=True)
class _Layer:
    checksum: int | None
    """None if the headers have errors, which each file must then meet for itself."""
    files: frozenset[str]
    """With those of the layers below."""
    words: frozenset[str]
    """A word that stands before `(` is also there with it."""
    macros: frozenset[str]


_checked: dict[Path, tuple[int, _Layer]] = {}
"""Layers that this process found whole, with their time of change."""
_full_folders: dict[Path, float] = {}
"""When a layer could last not be saved in each. Every new try would cost a parse."""
_SECONDS_UNTIL_NEXT_TRY = 600


@dataclass(frozen=True)
class Layers:
    prelude: list[str]
    """The arguments that load the bottom layer. Empty if it cannot be had."""
    libraries: list[str] = field(default_factory=list)
    """Those that load all the layers. Empty if one would change the file's meaning, however they are layered."""
    must_be_inactive: list[Span] = field(default_factory=list)
    """Definitions under `#if` of macros that the libraries spell."""


def precompiled(
    folder: Path,
    standard: str,
    flags: ParseFlags,
    chain: Chain,
    preamble: Preamble,
    rebuild: bool,
    side: Side = Side.DEVICE,
) -> Layers:
    built_in = [flag for flag in flags.macros if _STEERS_CUDA_HEADERS.match(flag)]
    known = ParseFlags(macros=tuple(built_in)).macro_names
    arguments = [*base_arguments(standard, side), *target_arguments(flags, side)]
    arguments += [*search_arguments(ParseFlags()), *built_in]
    loading: list[str] = []
    prelude: list[str] = []
    clashes: list[Span] = []
    below = None
    for headers in ((CUDA_WRAPPER,), *chain):
        key = cache.digest(
            (libclang.version(), environment_folders(), arguments, loading, below and below.checksum, headers)
        )
        path = folder / f"{key}.pch"
        try:
            layer = _obtain(path, headers, arguments + loading, below, rebuild)
        except OSError:
            return Layers(prelude)
        for name in preamble.defined.keys() & layer.words:
            clashes += preamble.defined[name][name in known :]
        if layer.checksum is None or ALWAYS in clashes:
            return Layers(prelude)
        loading, below = ["-include-pch", str(path)], layer
        if tested := frozenset(preamble.tested & layer.macros):
            before, after = (_defined(tested, (*arguments, *each), layer.checksum) for each in (prelude, loading))
            if after is None or before != after:
                return Layers(prelude)
        prelude = prelude or loading
    return Layers(prelude, loading if chain else [], clashes)


@lru_cache(maxsize=256)
def _defined(names: frozenset[str], arguments: tuple[str, ...], _checksum: int) -> frozenset[str] | None:
    """Those that the loaded layers define. A header's text also has definitions for other builds."""
    text = "".join(f"#ifdef {name}\n#error {name}\n#endif\n" for name in names)
    parsed = Translation.parse("probe.cu", arguments, {"probe.cu": text}, READING)
    return frozenset(message for _, message in parsed.errors) if parsed else None


def _obtain(path: Path, headers: tuple[str, ...], arguments: list[str], below: _Layer | None, rebuild: bool) -> _Layer:
    if not rebuild and (layer := _stored(path)):
        return layer
    if time.monotonic() < _full_folders.get(path.parent, -math.inf) + _SECONDS_UNTIL_NEXT_TRY:
        raise OSError("the folder is full")
    from filelock import FileLock  # slow to import, and needed only to build

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        # Another process may have built it meanwhile.
        layer = _stored(path)
        if layer is None or (rebuild and not _loads(path, arguments)):
            try:
                layer = _build(path, headers, arguments, below)
            except OSError:
                for suffix in (".cuh", ".lock") if layer is None else ():
                    path.with_suffix(suffix).unlink(missing_ok=True)
                raise
            cache.store(path.with_suffix(".layer"), layer)
            _checked[path] = path.stat().st_mtime_ns, layer
        return layer


def _stored(path: Path) -> _Layer | None:
    """Clang trusts what it loads, and may crash on a damaged file."""
    try:
        changed = path.stat().st_mtime_ns
        if path not in _checked or _checked[path][0] != changed:
            layer = cache.load(path.with_suffix(".layer"))
            if not isinstance(layer, _Layer) or layer.checksum not in (None, zlib.crc32(path.read_bytes())):
                return None
            _checked[path] = changed, layer
        return _checked[path][1]
    except OSError:
        return None


def _loads(path: Path, arguments: list[str]) -> bool:
    """False once a header that went into it has changed."""
    own = arguments[: arguments.index("-include-pch")] if "-include-pch" in arguments else arguments
    empty = str(path.with_suffix(".cu"))
    return Translation.parse(empty, [*own, "-include-pch", str(path)], {empty: ""}, 0) is not None


def _build(path: Path, headers: tuple[str, ...], arguments: list[str], below: _Layer | None) -> _Layer:
    header = path.with_suffix(".cuh")
    header.write_text("".join(f"#include <{name}>\n" for name in headers))
    os.utime(header, (1, 1))  # Clang rejects a layer whose input has a new time
    parsed = Translation.parse(str(header), arguments, {}, PRECOMPILING)
    if parsed is None:
        raise OSError("the layer below is stale")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        saved = Path(scratch, "layer")
        if parsed.errors:
            saved.touch()
        elif not parsed.save(str(saved)):
            _full_folders[path.parent] = time.monotonic()
            raise OSError("cannot save the layer")
        checksum = None if parsed.errors else zlib.crc32(saved.read_bytes())
        saved.replace(path)
    files = frozenset(parsed.included_files()) | (below.files if below else frozenset())
    parsed.close()
    scanned = [_scan(file, stamp(file)) for file in files - below.files] if below else []
    words, macros = (frozenset[str]().union(*(each[part] for each in scanned)) for part in (0, 1))
    return _Layer(checksum, files, words, macros)


@lru_cache(maxsize=2048)
def _scan(path: str, _stamp: object) -> tuple[set[str], set[str]]:
    """A header's words and macros. The standard ones recur in many layers."""
    code = Skim(Path(path).read_text("latin-1")).code
    called = {name[::-1] + "(" for name in set(_REVERSED_CALL.findall(code[::-1]))}
    return words_in(code) | called, set(_DEFINITION.findall(code))
