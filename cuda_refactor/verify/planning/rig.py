"""What the code of one program contributes to its job: the versions to build, and what to look at in them."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.aliasing import ON_PURPOSE
from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.engine.processes import Lost, ProcessPool
from cuda_refactor.findings.finding import Finding
from cuda_refactor.patch.diff import FileChange
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile, readable
from cuda_refactor.project.tree import Tree
from cuda_refactor.runtime.runner.job import Kernel, Problem

from ..changes.counters import Site
from ..changes.effects import changes_host, describe_kernel, keeps_atomic_sums, may_fuse
from ..changes.element_types import device_variables, layouts, plain_name, records_of, records_reached, reinterpreted
from ..changes.listed.program import needed_checks, needs_clean_sanitizer, unlisted_changes
from ..changes.outline import Outline
from ..changes.own_memory import keeps_to_own_memory
from ..changes.sites import find_sites
from ..changes.unprovable import unprovable_changes
from ..drivers.driver import generate_driver, kernels_named
from ..drivers.slicing import sliced
from ..instrumented.bounds import checked_files
from ..instrumented.counting import counting_files, skipping_files
from ..instrumented.extents import extent_edits
from ..instrumented.overruns import bounds_edits
from ..instrumented.reference import Reference, build_reference
from ..instrumented.seeds import seeds_from_clock, with_fixed_seeds
from ..instrumented.text import rewritten
from ..instrumented.watching import FileEdit, heap_edits, junk_edits, pause_edits, skew_edits
from ..subject import Subject

_DRIVEN_LIKE = {"reference": "before", "skipping": "after"}


@dataclass
class Rig:
    """Its fields are those of a `Job`, with real paths."""

    sites: list[Site]
    versions: dict[str, dict[str, bytes]]
    """The files in which each version differs from the tree on disk."""
    changes_host: bool
    defined_kernels: list[str]
    gaps: list[Problem]
    uses_atomics: bool
    may_fuse: bool
    seeds_from_clock: bool = False
    kernels: list[Kernel] = field(default_factory=list)
    records: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    reference: Reference = field(default_factory=Reference)
    drivers: dict[str, str] = field(default_factory=dict)
    """The generated file that is compiled in place of each of the user's."""
    driven: list[str] = field(default_factory=list)
    obstacle: str = ""
    doubts: list[str] = field(default_factory=list)
    is_sliced: bool = False
    needs_clean_sanitizer: bool = False
    is_hand_written: bool = False


@dataclass(frozen=True)
class Program:
    roots: list[str]
    driver_roots: list[str]
    """The files that a generated driver includes."""
    sources: list[str]
    changed: list[str]
    needs_driver: bool


def build_rigs(subject: Subject, programs: Sequence[Program], parses: bool = True) -> list[list[Rig]]:
    """For each program its rig, then those to fall back on. Parsing can crash, so it happens in other processes."""
    if not parses:
        return [_Builder(subject, program).without_parsing("it was not parsed") for program in programs]
    settings, tree = subject.settings, subject.tree
    builder = _InWorker(
        tree.roots, tree.overlay, subject.changes, settings, subject.working_dir, subject.repairs, subject.is_from_rules
    )
    pool = ProcessPool(settings.jobs or len(os.sched_getaffinity(0)))
    try:
        found = dict(pool.run(builder, programs, settings.max_file_seconds))
    finally:
        pool.close()
    return [
        _Builder(subject, program).without_parsing(_cause(rigs)) if isinstance(rigs := found[at], Lost) else rigs
        for at, program in enumerate(programs)
    ]


def _cause(lost: Lost) -> str:
    return "parsing took too long" if lost.timed_out else "the parser crashed"


@dataclass(frozen=True)
class _InWorker:
    """A subject's parts that can be pickled."""

    roots: tuple[Path, ...]
    overlay: dict[str, SourceFile]
    changes: tuple[FileChange, ...]
    settings: Settings
    working_dir: Path
    repairs: tuple[Finding, ...]
    is_from_rules: bool

    @cached_property
    def subject(self) -> Subject:
        tree = Tree(self.roots, self.overlay)
        return Subject(tree, self.changes, self.settings, self.working_dir, self.repairs, self.is_from_rules)

    def __call__(self, program: Program) -> list[Rig]:
        return _Builder(self.subject, program).rigs()


class _Builder:
    def __init__(self, subject: Subject, program: Program) -> None:
        self.subject, self.program = subject, program
        self.trees = subject.tree, subject.patched
        self.sources = [subject.tree.source(path) for path in program.sources if subject.tree.text(path)]
        self.old, self.new = (
            Outline(tree.source(path) for path in program.sources if tree.text(path)) for tree in self.trees
        )
        self.sites = find_sites(self.new, {path: subject.originals[path] for path in program.changed})
        self.names = list(dict.fromkeys(name for site in self.sites for name in site.kernels))
        own = {path for root in program.roots for path in subject.tree.closure(root)}
        self.repairs = [finding for finding in subject.repairs if finding.span.path in own]
        self.is_unproven = not subject.is_from_rules and not subject.repairs

    def without_parsing(self, reason: str) -> list[Rig]:
        """Buffers then have no types, and there is neither a reference nor a driver."""
        rig = self._from_tokens()
        if self.repairs:
            rig.doubts.append(f"a repair changes the results, and has no reference, as {reason}")
        if self.program.needs_driver:
            rig.obstacle = f"there is no main() to run them, and no driver could be generated: {reason}"
        return [self._with_fixed_seeds(self._with_counters(rig))]

    def rigs(self) -> list[Rig]:
        rig, subject = self._from_tokens(), self.subject
        before, after = (Analyser(tree, subject.settings, subject.working_dir) for tree in self.trees)
        self._add_types(rig, before)
        self._mark_kernels_without_results(rig, before, after)
        if self.repairs and (reason := _obstacle(lambda: _add_reference(rig, before, self.repairs))):
            rig.doubts.append(f"a repair changes the results, and has no reference, as {reason}")
        driven = deepcopy(self._with_counters(rig))
        if reason := _obstacle(lambda: _add_driver(driven, before, after, self.program.driver_roots)):
            if self.program.needs_driver:
                rig.obstacle = f"there is no main() to run them, and no driver could be generated: {reason}"
            return [self._with_fixed_seeds(rig)]
        self._with_fixed_seeds(driven)
        cut = replace(driven, versions=sliced(driven.versions, self.sources, driven.drivers.values()), is_sliced=True)
        return [driven, cut] if self.program.needs_driver else [self._with_fixed_seeds(rig), cut, driven]

    def _from_tokens(self) -> Rig:
        subject, old, new = self.subject, self.old, self.new
        overlay = subject.tree.overlay
        unsaved = {path: source.to_bytes() for path, source in overlay.items() if path in self.program.sources}
        after = unsaved | {each.path: each.after for each in subject.changes if each.path in self.program.changed}
        versions = {
            "before": unsaved,
            "reference": dict(unsaved),
            "after": after,
            "skipping": after | skipping_files(subject.patched, new, self.names),
        }
        gaps = list(unprovable_changes(old, new, self.names))
        gaps += unlisted_changes(old, new) if self.is_unproven else []
        changes_only_code = set(self.program.changed) <= set(self.program.sources)  # else it may change the flags
        rig = Rig(
            self.sites,
            versions,
            changes_host(old, new),
            list(new.kernels),
            gaps,
            keeps_atomic_sums(old, new),
            may_fuse(old, new) and changes_only_code,
        )
        rig.is_hand_written = self.is_unproven
        rig.needs_clean_sanitizer = self.is_unproven and needs_clean_sanitizer(old, new)
        rig.kernels = [describe_kernel(old, new, name, []) for name in self.names]
        return rig

    def _add_types(self, rig: Rig, before: Analyser) -> None:
        roots = [root for root in self.program.driver_roots if self.subject.tree.text(root)]
        kernels = kernels_named(before, roots, self.names)
        variables = device_variables(before.program, kernels)
        records = [*records_reached(before.program, kernels), *records_of(kernels, variables)]
        rig.records = layouts(records, reinterpreted(before.program, kernels))
        rig.variables = {readable(variable.name): readable(plain_name(variable.type.scalar)) for variable in variables}
        for at, kernel in enumerate(rig.kernels):
            overloads = [each for each in kernels if each.name == kernel.name]
            if len(overloads) == 1:
                rig.kernels[at] = kernel._replace(parameters=[each.name for each in overloads[0].parameters])

    def _mark_kernels_without_results(self, rig: Rig, *versions: Analyser) -> None:
        def has_none(analyser: Analyser, name: str) -> bool:
            kernels = kernels_named(analyser, roots, [name])
            return len(kernels) == 1 and keeps_to_own_memory(analyser.program, kernels[0])

        roots = [root for root in self.program.driver_roots if self.subject.tree.text(root)]
        for at, kernel in enumerate(rig.kernels):
            rig.kernels[at] = kernel._replace(has_no_results=all(has_none(each, kernel.name) for each in versions))

    def _watching(self, outline: Outline) -> list[FileEdit]:
        edits = (edit for kind in (junk_edits, skew_edits, pause_edits) for edit in kind(outline, self.names))
        return [*edits, *heap_edits(outline)]

    def _with_counters(self, rig: Rig) -> Rig:
        roots, sites = [*self.program.roots, *self.program.driver_roots], self.sites
        old, new = (self._watching(side) for side in (self.old, self.new))
        if self.is_unproven:
            new[:0] = extent_edits(self.new, needed_checks(self.old, self.new))
        new[:0] = bounds_edits(self.old, self.new)
        original = counting_files(self.trees[0], roots, sites, old, rig.reference)
        rig.versions["counted-original"] = rig.versions["before"] | original
        rig.versions["counted"] = rig.versions["after"] | counting_files(self.trees[1], roots, sites, new, None)
        return rig

    def _with_fixed_seeds(self, rig: Rig) -> Rig:
        rig.seeds_from_clock = seeds_from_clock("\n".join(source.text for source in self.sources))
        for source in (each for each in self.sources if rig.seeds_from_clock and seeds_from_clock(each.text)):
            unchanged = with_fixed_seeds(source)
            for files in rig.versions.values():
                own = SourceFile.from_bytes(source.path, files[source.path]) if source.path in files else None
                files[source.path] = (with_fixed_seeds(own) if own else unchanged).to_bytes()
        return rig


def _obstacle(step: Callable[[], None]) -> str:
    try:
        step()
    except Obstacle as obstacle:
        return obstacle.reason
    except Exception as error:  # a fault on one program must not cost the user the others
        if isinstance(error, UserError) or os.environ.get("CUDA_REFACTOR_DEBUG"):
            raise
        return f"there was an internal error: {error!r}"
    return ""


def _add_reference(rig: Rig, analyser: Analyser, repairs: list[Finding]) -> None:
    rig.reference = reference = build_reference(analyser, repairs)
    for path, edits in reference.edits.items():
        rig.versions["reference"][path] = rewritten(analyser.program.tree.source(path), edits, reference.head)
    rig.kernels = [kernel._replace(is_repaired=kernel.name in reference.kernels) for kernel in rig.kernels]
    if any(ON_PURPOSE in finding.reason for finding in repairs):
        rig.doubts.append("the reference separates arrays that the patch takes to alias on purpose")


def _add_driver(rig: Rig, before: Analyser, after: Analyser, roots: list[str]) -> None:
    names = [kernel.name for kernel in rig.kernels]
    driver = generate_driver(before, after, roots, names, rig.sites)
    rig.drivers, rig.driven = driver.roots, driver.kernels
    rig.doubts += driver.doubts
    for version, files in rig.versions.items():
        files.update(driver.versions[_DRIVEN_LIKE.get(version, version)])
    checked = checked_files(before.program, kernels_named(before, roots, names), rig.reference)
    rig.versions["checked"] = {**rig.versions["before"], **checked}
