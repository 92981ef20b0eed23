"""Parses one file into a `Unit`."""

import os
from functools import cache
from pathlib import Path

from clang import cindex

from cuda_refactor.model.code import Problem, Unit
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.source import Span
from cuda_refactor.project.tree import Tree

from . import libclang, prelude
from .declarations import lower_declarations
from .dialect import mended, unknown_scopes
from .entities import Entities

_PARSE_OPTIONS = 0x01 | 0x200  # keep the preprocessing record, keep going after fatal errors
_STANDARDS = ("c++14", "c++17", "c++20", "c++23")


@cache
def _index() -> cindex.Index:
    libclang.version()  # a clear error if the library does not load
    return cindex.Index.create(excludeDecls=True)


def parse(path: str, flags: ParseFlags, tree: Tree, use_cache: bool = True) -> Unit:
    """Raises `UserError` if the file cannot be read. Compiler errors become the unit's problems."""
    parsed, entities = _parse(path, flags, tree, use_cache)
    lower_declarations(parsed.cursor, entities)
    _record_preprocessing(parsed, entities)
    return entities.unit


def parse_errors(path: str, flags: ParseFlags, tree: Tree, use_cache: bool = True) -> list[Problem]:
    parsed, entities = _parse(path, flags, tree, use_cache)
    _record_preprocessing(parsed, entities)
    return entities.unit.problems


def _parse(path: str, flags: ParseFlags, tree: Tree, use_cache: bool) -> tuple[cindex.TranslationUnit, Entities]:
    tree.source(path)
    standard = flags.standard if flags.standard in _STANDARDS else "c++17"
    arguments = [*prelude.base_arguments(standard), *flags.macros]
    arguments += [f"-I{folder}" for folder in flags.include_dirs]
    arguments += [word for folder in tree.include_dirs(path) for word in ("-iquote", folder)]
    # After the system's folders, so that a guess never hides a standard header.
    guessed = [word for folder in tree.include_dirs(path) for word in ("-idirafter", folder)]
    forced = [word for file in flags.forced_includes for word in ("-include", file)]
    sources = [tree.source(file) for file in tree.closure(path) if tree.text(file) or file == path]
    unknown: set[str] = set()

    def attempt(start: list[str]) -> cindex.TranslationUnit | None:
        files = {source.path: source for source in (*sources, *tree.overlay.values())}
        for source in tree.overlay.values():  # Clang finds a file that is not on disk only by the very path it builds
            for name, target in tree.includes(source.path).items():
                if name.startswith("..") and target in tree.overlay and not Path(target).exists():
                    files[f"{Path(source.path).parent}/{name}"] = tree.overlay[target]
        buffers = [(os.fsencode(name), mended(source, unknown).encode("latin-1")) for name, source in files.items()]
        words = [os.fsencode(word) for word in (*arguments, *guessed, *start, *forced)]
        try:
            # "-isystem" as text keeps the bindings from adding a libc++ of their own.
            return _index().parse(os.fsencode(path), [*words, "-isystem", "/nonexistent"], buffers, _PARSE_OPTIONS)
        except cindex.TranslationUnitLoadError:
            return None

    def first_that_works() -> cindex.TranslationUnit:
        parsed = None
        # Macros with reserved names can change what the CUDA headers mean.
        if use_cache and not any(name.startswith(("_", "CUDA")) for name in flags.macro_names):
            parsed = attempt(prelude.precompiled_prelude(standard))
            parsed = parsed or attempt(prelude.precompiled_prelude(standard, rebuild=True))
        parsed = parsed or attempt(prelude.plain_prelude())
        if parsed is None:
            raise UserError("libclang could not parse the file")
        return parsed

    parsed = first_that_works()
    unknown |= unknown_scopes(map(libclang.diagnostic_text, parsed.diagnostics), sources)
    if unknown:
        parsed = first_that_works()
    unit = Unit(path, flags.macro_names, {source.path: source for source in sources})
    return parsed, Entities(unit, tree)


def _record_preprocessing(parsed: cindex.TranslationUnit, entities: Entities) -> None:
    unit = entities.unit
    for handle, start, end in libclang.skipped_ranges(parsed):
        if entities.is_users(handle):
            unit.inactive.append(Span(entities.path(handle), start, end))
    for diagnostic in parsed.diagnostics:
        if diagnostic.severity >= cindex.Diagnostic.Error:
            handle, offset = libclang.place(diagnostic.location)
            span = Span(entities.path(handle), offset, offset) if entities.is_users(handle) else Span("", 0, 0)
            unit.problems.append(Problem(span, libclang.diagnostic_text(diagnostic)))
