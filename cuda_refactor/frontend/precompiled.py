"""Precompiled headers in layers: CUDA's own at the bottom, then the libraries that files open with."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from cuda_refactor.model.code import Problem
from cuda_refactor.model.resolutions import Side
from cuda_refactor.project import cache
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import stamp
from cuda_refactor.project.preamble import ALWAYS, Chain, Preamble, is_of_pytorch
from cuda_refactor.project.skim import Skim, only_code, words_in
from cuda_refactor.project.source import Span

from . import layer_files, libclang
from .arguments import (
    CUDA_WRAPPER,
    base_arguments,
    environment_folders,
    search_arguments,
    system_folders,
    target_arguments,
)
from .translation import PRECOMPILING, Record, Translation

_STEERS_CUDA_HEADERS = re.compile(r"-[DU](?:_|CUDA|NDEBUG|THRUST|CUB_|CCCL)")
_DEFINITION = re.compile(r"#\s*define\s+(\w+)")
_MISSING = re.compile(r"'(.+)' file not found")
_REVERSED_CALL = re.compile(r"\(\s*(\w+)")


@dataclass(frozen=True)
class _Layer(layer_files.Layer):
    files: frozenset[str]
    """With those of the layers below."""
    words: frozenset[str]
    """A word that stands before `(` is also there with it."""
    macros: frozenset[str]
    errors: tuple[Problem, ...] = ()
    """With those of the layers below. Only PyTorch's can have any: it includes CUDA libraries that may be missing."""


@dataclass(frozen=True)
class Layers:
    prelude: list[str]
    """The arguments that load the bottom layer. Empty if it cannot be had."""
    libraries: list[str] = field(default_factory=list)
    """Those that load all the layers. Empty if one would change the file's meaning, however they are layered."""
    must_be_inactive: list[Span] = field(default_factory=list)
    """Definitions under `#if` of macros that the libraries spell."""
    checksum: int | None = None
    """Of the top layer."""
    of_package: Record | None = None
    """What a parse on PyTorch's layers would have found without them."""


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
    has_package = any(map(is_of_pytorch, preamble.headers))
    known = flags.macro_names if has_package else ParseFlags(macros=tuple(built_in)).macro_names
    target = [*base_arguments(standard, side), *target_arguments(flags, side)]
    arguments = [*target, *search_arguments(ParseFlags()), *built_in]
    loading: list[str] = []
    prelude: list[str] = []
    clashes: list[Span] = []
    below = None
    for headers in (() if side is Side.PLAIN else (CUDA_WRAPPER,), *chain):
        if below and has_package:  # it is found, and configured, by the user's flags
            arguments = [*target, *search_arguments(flags), *flags.macros]
        key = cache.digest(
            (libclang.version(), environment_folders(), arguments, loading, below and below.checksum, headers)
        )
        path = folder / f"{key}.pch"
        try:
            build = partial(_build, path, headers, arguments + loading, below, bool(below and has_package))
            layer = layer_files.obtain(path, build, partial(_is_stale, path, arguments, flags, rebuild))
        except OSError:
            return Layers(prelude)
        for name in layer.words.intersection(preamble.defined):
            clashes += preamble.defined[name][name in known :]
        if layer.checksum is None or ALWAYS in clashes:
            return Layers(prelude)
        loading, below = ["-include-pch", str(path)], layer
        if _changes_a_test(layer, preamble, arguments, prelude, loading):
            return Layers(prelude)
        prelude = prelude or loading
    record = Record(list(layer.errors), [], Counter(layer.files)) if has_package else None
    return Layers(prelude, loading if chain else [], clashes, layer.checksum, record)


def _changes_a_test(
    layer: _Layer, preamble: Preamble, arguments: list[str], prelude: list[str], loading: list[str]
) -> bool:
    """Whether the layers define a macro that is not yet defined where the file tests it, or the reverse."""
    tested = frozenset(layer.macros.intersection(preamble.tested))
    if not tested:
        return False
    before, after = (_defined(tested, (*arguments, *each), "", layer.checksum) for each in (prelude, loading))
    if before is None or after is None or before - after:
        return True
    early = after - before
    for position, header in enumerate(preamble.headers):
        for part in (*_first_include(header), header):
            if not early or any(preamble.tested[name] <= position for name in early):
                return bool(early)
            early -= _defined(early, (*arguments, *prelude), part, stamp(prelude[-1])) or frozenset()
    return bool(early)


def _first_include(header: str) -> list[str]:
    """It mostly has the library's configuration, and takes a hundredth of the time to read."""
    paths = [path for folder in system_folders() if stamp(path := f"{folder}/{header}")]
    lines = Skim(Path(paths[0]).read_text("latin-1")).includes if paths else []
    return [line.rest for line in lines[:1] if not line.is_conditional]


@lru_cache(maxsize=256)
def _defined(names: frozenset[str], arguments: tuple[str, ...], header: str, _state: object) -> frozenset[str] | None:
    """Those that the loaded layers and the header define. Their text also has definitions for other builds."""
    text = f"#include <{header}>\n" * bool(header) + "".join(f"#ifdef {n}\n#error {n}\n#endif\n" for n in names)
    parsed = Translation.parse("probe.cu", arguments, {"probe.cu": text}, PRECOMPILING)
    return names.intersection(error.message for error in parsed.errors) if parsed else None


def _is_stale(path: Path, arguments: list[str], flags: ParseFlags, was_refused: bool, layer: _Layer) -> bool:
    """Clang refuses a layer once a header that went into it has changed, but not when one that it lacks has come."""
    folders = (*flags.include_dirs, *flags.package_dirs, *flags.toolkit_dirs, *environment_folders(), *system_folders())
    missing = {name for error in layer.errors for name in _MISSING.findall(error.message)}
    if any(stamp(f"{folder}/{name}") for name in missing for folder in folders):
        return True
    empty = str(path.with_suffix(".cu"))
    return was_refused and Translation.parse(empty, [*arguments, "-include-pch", str(path)], {empty: ""}, 0) is None


def _build(path: Path, headers: tuple[str, ...], arguments: list[str], below: _Layer | None, may_err: bool) -> _Layer:
    header = layer_files.write_header(path, "".join(f"#include <{name}>\n" for name in headers))
    parsed = Translation.parse(header, arguments, {}, PRECOMPILING)
    if parsed is None:
        raise OSError("the layer below is stale")
    checksum = layer_files.save(path, None if parsed.errors and not may_err else parsed)
    errors = (*(below.errors if below else ()), *parsed.errors)
    files = frozenset(parsed.included_files) | (below.files if below else frozenset())
    parsed.close()
    scanned = [_scan(file, stamp(file)) for file in files - below.files] if below else []
    words, macros = (frozenset[str]().union(*(each[part] for each in scanned)) for part in (0, 1))
    return _Layer(checksum, files, words, macros, errors)


@lru_cache(maxsize=2048)
def _scan(path: str, _stamp: object) -> tuple[set[str], set[str]]:
    """A header's words and macros. The standard ones recur in many layers."""
    code = only_code(Path(path).read_text("latin-1"))
    called = {name[::-1] + "(" for name in set(_REVERSED_CALL.findall(code[::-1]))}
    return words_in(code) | called, set(_DEFINITION.findall(code))
