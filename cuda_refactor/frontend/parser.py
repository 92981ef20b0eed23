"""Parses one file into a `Unit`."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuda_refactor.model.code import Problem, Unit
from cuda_refactor.model.resolutions import Compilation, Side
from cuda_refactor.project import interrupts
from cuda_refactor.project.bodies import Body
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.folders import HOST_SUFFIXES
from cuda_refactor.project.hip import is_hip
from cuda_refactor.project.preamble import Layering, is_of_pytorch, preamble_of
from cuda_refactor.project.shared_headers import SharedHeaders, files_of
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree

from . import dialect, stand_ins, standards, switches
from .arguments import (
    CUDA_WRAPPER,
    STUBS,
    base_arguments,
    search_arguments,
    target_arguments,
)
from .entities import Entities
from .foreign_headers import note_foreign_headers, possible_headers
from .lowering import Parsed, UnitLowering
from .precompiled import Layers, precompiled
from .project_layer import project_layer
from .resolutions import compilation
from .skipping import unused_bodies, used_names, without_bodies
from .translation import CHECKING, READING, Translation

_STAND_IN_LINES = str(STUBS / "for_this_file.h")
_MAX_NESTED_SWITCHES = 3
_BROKEN_LIBRARY = 50
"""More errors than this in a library's own headers."""


@dataclass(frozen=True)
class Precompiling:
    folder: Path | None
    """Where precompiled headers are kept. None turns them off."""
    layering: Layering = field(default_factory=lambda: Layering([]))
    shared_headers: SharedHeaders = field(default_factory=SharedHeaders)


def parse(
    path: str,
    flags: ParseFlags,
    tree: Tree,
    precompiling: Precompiling,
    wanted: Collection[str] = (),
    is_sketch: bool = False,
) -> Unit:
    """Raises `UserError` if the file cannot be read. Compiler errors become the unit's problems.

    If only the functions of the `wanted` files are going to be checked, bodies that they do not need are skipped.
    In a sketch they then count as empty.
    """

    def parse_whole() -> Parsed:
        whole = _Parser(path, flags, tree, precompiling, READING, Side.DEVICE)
        whole.needs_instantiations = True
        return whole.with_entities(whole.run(), unit.sources)

    parser = _Parser(path, flags, tree, precompiling, READING, Side.DEVICE)
    if path in wanted:
        parser.skipped = unused_bodies(parser.sources, wanted, is_sketch)
    elif wanted and path.lower().endswith(HOST_SUFFIXES):  # it is parsed for a call, which is mostly in the file itself
        parser.skipped = unused_bodies(parser.sources, [path], is_sketch=False)
    parser.sketched = used_names(parser.sources, wanted) if is_sketch and path in wanted else None
    parsed = parser.with_entities(parser.run(), parser.sources)
    unit = UnitLowering(replace(parsed, skipped={}) if is_sketch else parsed, parse_whole).unit(
        path, parser.flags.macro_bodies
    )
    unit.inactive.extend(_inactive(parsed.translation, unit.sources))
    unit.problems.extend(_problems(parsed.translation, unit.sources))
    note_foreign_headers(parsed.translation, unit.sources, flags, tree)
    return unit


def compile_for(side: Side, path: str, flags: ParseFlags, tree: Tree, precompiling: Precompiling) -> Compilation:
    """Its problems include those that a unit's leave out, such as a call from device code to the host."""
    parser = _Parser(path, flags, tree, precompiling, CHECKING, side)
    parsed, entities = parser.run(), Entities(parser.sources, tree)
    found = compilation(parsed.root, entities, _problems(parsed, entities.sources))
    parsed.close()
    return found


def _inactive(parsed: Translation, sources: Collection[str]) -> list[Span]:
    return [span for span in parsed.inactive if span.path in sources]


def _problems(parsed: Translation, sources: Collection[str]) -> list[Problem]:
    return [error if error.span.path in sources else Problem(Span("", 0, 0), error.message) for error in parsed.errors]


class _Parser:
    def __init__(
        self, path: str, flags: ParseFlags, tree: Tree, precompiling: Precompiling, options: int, side: Side
    ) -> None:
        self.options, self.side = options, side
        self.path, self.flags, self.tree, self.precompiling = path, flags, tree, precompiling
        self.sources = {path: tree.source(path)} | {
            file: tree.source(file) for file in tree.closure(path) if tree.text(file)
        }
        self.preamble = preamble_of(path, flags, tree)
        self.stand_in_headers = [str(STUBS / name) for name in stand_ins.headers_for(self.sources.values())]
        if any("warpSize" in source.text for source in self.sources.values()) and is_hip(tree, path):
            self.stand_in_headers.append(str(STUBS / "wavefront.h"))
        self.unknown_scopes: set[str] = set()
        self.redefined_names: set[str] = set()
        self.stand_in_lines: list[str] = []
        self.skipped: dict[str, list[Body]] = {}
        self.sketched: set[str] | None = None
        """In a sketch, the names that matter."""
        self.needs_instantiations = False
        self._precompiled_files: Collection[str] = ()

    def with_entities(self, parsed: Translation, sources: dict[str, SourceFile]) -> Parsed:
        entities, flags = Entities(sources, self.tree), self.flags
        lines = (line for source in sources.values() for line in source.skim.lines)
        has_computed_include = any(line.keyword == "include" and not line.rest for line in lines)
        if flags.include_dirs or flags.forced_includes or has_computed_include:
            folders = (*flags.include_dirs, *map(os.path.dirname, flags.forced_includes), *map(str, self.tree.roots))
            packages = tuple(folder + os.sep for folder in flags.package_dirs)  # a virtual environment in the tree
            entities.add_headers([file for file in parsed.included_files if not file.startswith(packages)], folders)
        skipped = {path: [Span(path, each.start, each.end) for each in own] for path, own in self.skipped.items()}
        return Parsed(parsed, entities, _problems(parsed, entities.sources), skipped)

    def run(self) -> Translation:
        """Parses again for as long as a parse shows what would make the next one better."""
        sources, standard = self.sources.values(), standards.first_choice(self.flags.standard)
        if self.side is Side.PLAIN:
            return self._parse(standard)
        self.stand_in_lines = guessed = stand_ins.likely_lines(self.sources[self.path], sources)
        parsed = self._with_device_code(standard)
        if guessed and parsed.errors and not stand_ins.are_harmless(_messages(parsed)):
            parsed.close()
            self.stand_in_lines = guessed = []
            parsed = self._parse(standard)
        if other := standards.second_choice(self.flags.standard, _messages(parsed), sources):
            again = self._parse(other)
            if len(again.errors) < len(parsed.errors):
                parsed, standard = again, other
        self.unknown_scopes = dialect.unknown_scopes(_messages(parsed), sources)
        self.redefined_names = dialect.redefined_names(_messages(parsed), sources)
        self.stand_in_lines = list(dict.fromkeys(stand_ins.lines_for(_messages(parsed), sources) + guessed))
        if len(parsed.errors) > _BROKEN_LIBRARY:
            self.stand_in_lines += self._libraries_ahead(parsed)
        if not self.unknown_scopes and not self.redefined_names and self.stand_in_lines == guessed:
            return parsed
        parsed.close()
        return self._parse(standard)

    def _libraries_ahead(self, parsed: Translation) -> list[str]:
        """A macro of the user's can break today's version of a library that is included after it."""
        outside = [each for each in _problems(parsed, self.sources) if not each.span.path]
        is_broken = len(outside) > _BROKEN_LIBRARY and bool(self.preamble.defined)
        return [f"#include <{header}>" for header in self.preamble.headers if is_broken]

    def _with_device_code(self, standard: str) -> Translation:
        parsed, root = self._parse(standard), self.sources[self.path]
        for _ in range(_MAX_NESTED_SWITCHES if switches.is_all_conditional(root) else 0):
            branch = switches.hiding_branch(root, _inactive(parsed, self.sources))
            guessed = switches.switches_of(branch, root, self.flags, self.sources.values()) if branch else None
            if not (guessed and guessed.macros):
                break
            parsed.close()
            self.flags += guessed
            self.preamble = preamble_of(self.path, self.flags, self.tree)
            parsed = self._parse(standard)
        return parsed

    def _parse(self, standard: str) -> Translation:
        interrupts.poll()
        arguments = [*base_arguments(standard, self.side), *target_arguments(self.flags, self.side), *self.flags.macros]
        arguments += search_arguments(self.flags, self.tree.include_dirs(self.path))
        texts, added = self._texts()
        forced = [word for file in (*added, *self.flags.forced_includes) for word in ("-include", file)]

        def read(start: list[str]) -> Translation | None:
            self._precompiled_files = ()
            return Translation.parse(self.path, [*arguments, *start, *forced], self._shortened(texts), self.options)

        def attempt(start: list[str]) -> Translation | None:
            return read(start) if start else None

        folder, chain = self.precompiling.folder, self.precompiling.layering.chain(self.preamble.headers)
        if self.side is Side.PLAIN and not any(map(is_of_pytorch, self.preamble.headers)):
            folder = None  # few files are parsed this way, so no other layer would pay
        parsed = None
        for rebuild in (False, True):  # Clang refuses a layer once a header in it has changed
            if folder and not parsed:
                layers = precompiled(folder, standard, self.flags, chain, self.preamble, rebuild, self.side)
                if layers.of_package and not self.sources.keys().isdisjoint(layers.of_package.included_files):
                    layers = Layers(layers.prelude)  # the package includes a header of the user's, which it would hide
                start = layers.libraries or layers.prelude
                parsed = self._on_shared_headers(arguments, [*start, *forced], texts, layers.checksum) or attempt(start)
                if parsed and layers.libraries and not self._was_guessed_right(layers.must_be_inactive, parsed):
                    parsed.close()
                    parsed = attempt(layers.prelude)
                elif parsed and layers.of_package:
                    parsed.prepend([], layers.of_package)
        parsed = parsed or read([] if self.side is Side.PLAIN else ["-include", CUDA_WRAPPER])
        if parsed is None:
            raise UserError("libclang could not parse the file")
        return parsed

    def _texts(self) -> tuple[dict[str, str], list[str]]:
        """What Clang reads for each file, and the stand-ins that come first."""
        if self.side is Side.PLAIN:  # as it is written: the definitions that stand in for CUDA's keywords count here
            return {name: each.lexable for name, each in self._buffers().items()}, []
        texts = {
            name: dialect.mended(each, self.tree, self.unknown_scopes, self.redefined_names)
            for name, each in self._buffers().items()
        }
        if not self.stand_in_lines:
            return texts, self.stand_in_headers
        texts[_STAND_IN_LINES] = "\n".join(self.stand_in_lines) + "\n"
        return texts, [*self.stand_in_headers, _STAND_IN_LINES]

    def _shortened(self, texts: dict[str, str]) -> dict[str, str]:
        own = {path: bodies for path, bodies in self.skipped.items() if path not in self._precompiled_files}
        return texts | {path: without_bodies(texts[path], self.sources[path], bodies) for path, bodies in own.items()}

    def _on_shared_headers(
        self, arguments: list[str], start: list[str], texts: dict[str, str], checksum: int | None
    ) -> Translation | None:
        """`start` loads the layers below, and `checksum` is that of the top one."""
        folder, tree = self.precompiling.folder, self.tree
        if not folder or checksum is None or self.options != READING:
            return None
        if self.skipped and not self.sources[self.path].words_in_braces:
            return None  # it only instantiates templates, which costs nothing while their bodies are skipped
        if not (headers := self.precompiling.shared_headers.of(self.path, self.flags, tree)):
            return None
        sources = {file: self.sources[file] for file in files_of(headers, tree)}
        own = {file: text for file, text in texts.items() if file in sources or file == _STAND_IN_LINES}
        present = sorted(filter(tree.stamp, set(possible_headers(sources.values(), self.flags, tree))))
        layer = project_layer(folder, headers, arguments + start, own, Entities(sources, tree), (checksum, present))
        if layer is None or (layer.has_instantiations and self.needs_instantiations):
            return None
        self._precompiled_files = set(sources)
        parsed = layer.parse(self.path, arguments, self._shortened(texts), self.sketched)
        if parsed:  # the problems must not depend on whether there is a layer
            unread = [Span(path, body.start, body.end) for path in sources for body in self.skipped.get(path, ())]
            parsed.errors[:] = [error for error in parsed.errors if not any(each.covers(error.span) for each in unread)]
        return parsed

    def _was_guessed_right(self, places: list[Span], parsed: Translation) -> bool:
        """Whether `places` are inactive, and the includes of the precompiled libraries are not."""
        if not places and not self.preamble.must_be_active:
            return True
        paths = {place.path for place in (*places, *self.preamble.must_be_active)}
        inactive = _inactive(parsed, paths)
        readings = Counter(map(os.path.realpath, parsed.included_files.elements()))

        def is_ever_active(place: Span) -> bool:
            return sum(span.covers(place) for span in inactive) < readings[place.path]

        return all(map(is_ever_active, set(self.preamble.must_be_active))) and not any(map(is_ever_active, places))

    def _buffers(self) -> dict[str, SourceFile]:
        overlay = self.tree.overlay
        buffers = {**self.sources, **overlay}
        for source in overlay.values():  # Clang finds a file that is not on disk only by the very path it builds
            for name, target in self.tree.includes(source.path).items():
                if name.startswith("..") and target in overlay and not Path(target).exists():
                    buffers[f"{Path(source.path).parent}/{name}"] = overlay[target]
        return buffers


def _messages(parsed: Translation) -> list[str]:
    return [error.message for error in parsed.errors]
