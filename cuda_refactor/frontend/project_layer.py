"""Precompiles the project's own headers, as the top layer. Unlike a library's, their functions are analysed."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from clang.cindex import CursorKind

from cuda_refactor.project import cache
from cuda_refactor.project.folders import stamp
from cuda_refactor.project.preamble import is_library_header
from cuda_refactor.project.shared_headers import Headers
from cuda_refactor.version import VERSION

from . import layer_files
from .arguments import STUBS
from .cursors import Cursor
from .entities import FUNCTION_KINDS, Entities
from .translation import PRECOMPILING_PROJECT, READING, Record, Translation

_MARKER = str(STUBS / "layer_marker.h")
_FREE_FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE)


@dataclass(frozen=True)
class ProjectLayer(layer_files.Layer):
    path: Path
    record: Record
    stamps: dict[str, object]
    """Of the other headers that went into it."""
    has_instantiations: bool
    """Of the user's templates. libclang lists none of them, and finds one only through a use."""

    def parse(
        self, path: str, arguments: Sequence[str], texts: Mapping[str, str], only: Collection[str] | None
    ) -> Translation | None:
        """As if the file had read the layer's headers itself. `only` names the free functions to list, if not all."""
        loading = ["-include-pch", str(self.path), "-include", _MARKER]
        parsed = Translation.parse(path, [*arguments, *loading], texts, READING)
        block = _block(parsed) if parsed else None
        if parsed is None or block is None:
            return None
        parsed.prepend(block.children if only is None else list(_needed(block, only)), self.record)
        parsed.hides_instantiations = self.has_instantiations and only is None  # a sketch does without them
        return parsed


def project_layer(
    folder: Path, headers: Headers, arguments: list[str], texts: Mapping[str, str], entities: Entities, context: object
) -> ProjectLayer | None:
    """`texts` are those of the project's files that the headers lead to. `context` is all else that they depend on."""
    key = cache.digest((VERSION, headers, arguments, sorted(texts.items()), context))
    path = folder / f"{key}.pch"
    try:
        layer = layer_files.obtain(path, lambda: _build(path, headers, arguments, texts, entities), _is_stale)
    except OSError:
        return None
    return None if layer.checksum is None else layer


def _is_stale(layer: ProjectLayer) -> bool:
    return any(stamp(file) != known for file, known in layer.stamps.items())


def _build(
    path: Path, headers: Headers, arguments: list[str], texts: Mapping[str, str], entities: Entities
) -> ProjectLayer:
    """libclang shows no declaration of a precompiled header, so they go into a block that can be found again."""
    lines = [f"#include <{name}>\n" if is_library_header(name) else f'#include "{name}"\n' for name in headers]
    lines.append(f'#include "{_MARKER}"\n')
    header = layer_files.write_header(path, 'extern "C++" {\n' + "".join(lines) + "}\n")
    parsed = Translation.parse(header, arguments, texts, PRECOMPILING_PROJECT)
    if parsed is None:
        raise OSError("the layer below is stale")
    try:
        own = os.path.realpath(header)
        # The block can be the cause of an error: unbalanced braces, or a C function that is declared again.
        is_broken = any(error.span.path == own or "language linkage" in error.message for error in parsed.errors)
        has_instantiations = any(each.kind in FUNCTION_KINDS and entities.owns(each) for each in parsed.root.children)
        stamps: dict[str, object] = {
            file: stamp(file) for file in parsed.included_files if os.path.realpath(file) not in texts
        }
        checksum = layer_files.save(path, None if is_broken else parsed)
        return ProjectLayer(checksum, path, parsed.record(without=header), stamps, has_instantiations)
    finally:
        parsed.close()


def _block(parsed: Translation) -> Cursor | None:
    marker = next((each for each in parsed.root.children if each.is_declaration), None)
    block = marker.canonical.lexical_parent if marker else None
    return block if block and block.kind == CursorKind.LINKAGE_SPEC else None


def _needed(scope: Cursor, names: Collection[str]) -> Iterator[Cursor]:
    for cursor in scope.children:
        if cursor.kind == CursorKind.LINKAGE_SPEC:
            yield from _needed(cursor, names)
        elif cursor.kind not in _FREE_FUNCTIONS or (name := cursor.spelling) in names or not name.isidentifier():
            yield cursor
