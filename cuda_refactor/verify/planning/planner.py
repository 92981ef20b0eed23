"""Turns a patch into jobs for the runner: one for each program that it changes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuda_refactor.project.database import read_commands
from cuda_refactor.project.embedded.paths import host_path
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.folders import CODE_SUFFIXES, stamp
from cuda_refactor.project.source import readable
from cuda_refactor.project.tokens import TokenKind
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.runtime.runner import job as runner
from cuda_refactor.runtime.runner.job import PROGRAM, Job, Kernel

from ..changes.counters import Site
from ..changes.outline import SUPPORT_HEADERS
from ..judgement import Judgement, Verdict
from ..subject import Subject
from .copies import named_data, nearest_data, paths_under, require_modest
from .embedded import plan_with_hosts
from .flags import Flags
from .inputs import reads_stdin, sample_inputs, start_folder
from .packing import Packing, listed
from .programs import COMPILED_SUFFIXES, Target, driven_files, targets
from .rig import Program, Rig, build_rigs

_PROSE_SUFFIXES = (".md", ".rst")
_WITHOUT_HOST_CODE = ["-Xlinker", "--unresolved-symbols=ignore-all"]
"""A driver calls none of the host functions that its files may lack."""
_STRING = re.compile(r'"([^"\n]{1,255})"')
_SHELL_WORD = re.compile(r"[^\s<>=;|&'\"]+")


@dataclass(frozen=True)
class Planned:
    job: Job
    versions: dict[str, dict[str, bytes]]
    """The files in which each version differs from the tree on disk, by their real paths."""
    sources: tuple[str, ...]
    fallbacks: tuple["Planned", ...] = ()


@dataclass
class Plan:
    root: Path
    jobs: list[Planned] = field(default_factory=list)
    settled: list[Judgement] = field(default_factory=list)
    """Changes that no job covers."""


def needs_proof(path: str) -> bool:
    """The support header is proven with the files that include it."""
    return not path.endswith((*_PROSE_SUFFIXES, *SUPPORT_HEADERS))


def plan_jobs(subject: Subject, stays_here: bool = False, root: Path | None = None, parses: bool = True) -> Plan:
    """Only a copy that `stays_here` gets files that nothing names. Unless it `parses`, buffers have no types."""
    has_own_build = _has_own_build(subject.settings.verify)
    return plan_with_hosts(subject, has_own_build, lambda opened: _Planner(opened, stays_here, root).plan(parses))


def _has_own_build(options: VerifySettings) -> bool:
    return not options.driver and bool(options.build or (options.run and PROGRAM not in options.run))


def _readable(names: Sequence[str]) -> list[str]:
    return list(map(readable, names))


def _readable_kernel(kernel: Kernel) -> Kernel:
    return kernel._replace(name=readable(kernel.name), parameters=_readable(kernel.parameters))


class _Planner:
    def __init__(self, subject: Subject, stays_here: bool, root: Path | None) -> None:
        self.stays_here = stays_here
        self.subject, self.tree, self.options = subject, subject.tree, subject.settings.verify
        if self.options.build and not self.options.run:
            raise UserError("--build needs --run, the command that runs what it builds")
        if self.options.build and PROGRAM in (self.options.run or ""):
            raise UserError(f"{PROGRAM} is what nvcc builds without --build: in --run, name what your command builds")
        self.has_own_build = _has_own_build(self.options)
        existing = [change.path for change in subject.changes if change.before is not None]
        build_dir = subject.settings.build_dir
        commands = read_commands(str(subject.working_dir / build_dir)) if build_dir else {}
        self.targets = targets(self.tree, filter(self._is_code, existing), commands, self.options.driver)
        sources = [path for target in self.targets for path in self._sources([*target.roots, *target.companions])]
        folders = [*self.tree.roots, *(Path(path).parent for path in (*sources, *subject.originals))]
        folders += [subject.working_dir] if self.has_own_build or not folders else []
        self.root = root or Path(os.path.commonpath(folders))
        self.flags = Flags(self.tree, subject.settings.nvcc_flags, commands, subject.working_dir, self.root)

    def _is_code(self, path: str) -> bool:
        return (
            path.lower().endswith(CODE_SUFFIXES)
            or bool(self.tree.includers(path))
            or "__global__" in self.tree.text(path)
        )

    def _sources(self, roots: Sequence[str]) -> list[str]:
        trees = (self.tree, self.subject.patched)
        found = dict.fromkeys(path for root in roots for tree in trees for path in tree.closure(root))
        tops = {Path(root).parts[:2] for root in (*roots, *map(str, self.tree.roots))}
        return [path for path in found if Path(path).parts[:2] in tops]  # not `#include "/usr/include/…"`

    def _relative(self, path: str | Path) -> str:
        return os.path.relpath(path, self.root)

    def plan(self, parses: bool) -> Plan:
        plan, groups = Plan(self.root), [[target] for target in self.targets]
        if self.has_own_build and self.subject.changes:
            groups = [self.targets]
        programs = [self._program(group) for group in groups]
        for number, rigs in enumerate(build_rigs(self.subject, programs, parses)):
            plan.jobs.append(self._job(groups[number], programs[number], rigs, f"jobs/{number}"))
        covered = {path for each in plan.jobs for path in each.job.changed}
        for path in self.subject.originals:
            if self._relative(path) not in covered and needs_proof(path):
                name = os.path.relpath(path, self.subject.working_dir)
                cause = "no program that nvcc builds uses this file: give --build and --run"
                plan.settled.append(Judgement(name, Verdict.INCONCLUSIVE, cause, (self._relative(path),)))
        return plan

    def _companions(self, group: list[Target]) -> list[str]:
        """They are only a guess at what the link needs, so one that git ignores does not leave this machine."""
        roots = {root for target in group for root in target.roots}
        found = dict.fromkeys(path for target in group for path in target.companions if path not in roots)
        packing = Packing(self.tree, self.root, self.subject.working_dir)
        return [path for path in found if self.stays_here or packing.is_public(path) or path in self.flags.commands]

    def _program(self, group: list[Target]) -> Program:
        roots = list(dict.fromkeys(root for target in group for root in target.roots))
        driver_roots = list(dict.fromkeys(root for target in group for root in driven_files(self.tree, target)))
        own = self._sources(roots)
        changed = [change.path for change in self.subject.changes if self.has_own_build or change.path in own]
        sources = self._sources([*roots, *driver_roots, *self._companions(group)])
        return Program(roots, driver_roots, sources, changed, not self.has_own_build and not group[0].has_main)

    def _job(self, group: list[Target], program: Program, rigs: list[Rig], folder: str) -> Planned:
        options, sources, companions = self.options, program.sources, self._companions(group)
        built = [] if self.has_own_build else list(dict.fromkeys([*program.roots, *self.flags.sources]))
        start = self._start(program.roots, sources)
        stdin, input_doubts = self._stdin(program, start)
        copied = self._copied(built + companions, sources, start) | ({stdin} if stdin else set())
        folders = {path for path in copied if Path(path).is_dir()}
        uncounted = [path for path in program.changed if path not in sources]
        name = options.run or "" if self.has_own_build else os.path.relpath(group[0].path, self.subject.working_dir)
        planned = []
        for number, rig in enumerate(rigs):
            compiled = list(dict.fromkeys([*rig.drivers, *self.flags.sources])) if rig.drivers else built
            link_flags = [self.flags.in_copy(flag) for flag in self.flags.for_link(compiled[0])] if compiled else []
            job = Job(
                name=name,
                folder=f"{folder}-{number}" if number else folder,
                files=sorted(map(self._relative, copied - folders)),
                changed=list(map(self._relative, program.changed)),
                start=self._relative(start),
                sources=[self._source(path, rig.drivers.get(path, path)) for path in compiled],
                companions=[self._source(path, path) for path in companions if compiled and path not in compiled],
                link_flags=link_flags + _WITHOUT_HOST_CODE if rig.drivers else link_flags,
                build=self.flags.in_copy(options.build) if options.build and not compiled else None,
                run=self.flags.in_copy(options.run)
                if options.run and not (rig.drivers or program.needs_driver)
                else None,
                kernels=[_readable_kernel(kernel) for kernel in rig.kernels],
                sites=[self._site(site) for site in rig.sites],
                records=rig.records,
                variables=rig.variables,
                has_reference=bool(rig.reference.edits),
                seeds_from_clock=rig.seeds_from_clock,
                driven=_readable(rig.driven),
                obstacle=readable(rig.obstacle),
                doubts=_readable(rig.doubts) + ([] if rig.drivers else input_doubts),
                changes_host=rig.changes_host,
                defined_kernels=_readable(rig.defined_kernels),
                folders=sorted(map(self._relative, folders)),
                uncounted=[self._relative(path) for path in uncounted if needs_proof(path)],
                gaps=[gap._replace(text=readable(gap.text), kernels=tuple(_readable(gap.kernels))) for gap in rig.gaps],
                uses_atomics=rig.uses_atomics,
                may_fuse=rig.may_fuse,
                is_sliced=rig.is_sliced,
                needs_clean_sanitizer=rig.needs_clean_sanitizer,
                is_hand_written=rig.is_hand_written,
                stdin=self._relative(stdin) if stdin and not rig.drivers else "",
            )
            planned.append(Planned(job, rig.versions, tuple(sources)))
        return replace(planned[0], fallbacks=tuple(planned[1:]))

    def _stdin(self, program: Program, start: Path) -> tuple[str, list[str]]:
        """A file, and the doubt that remains: a variable that is never read keeps junk that differs between builds."""
        sources = (self.tree.source(path) for path in program.sources if self.tree.text(path))
        if self.options.run or program.needs_driver or not reads_stdin(sources):
            return "", []
        packing, advice = Packing(self.tree, self.root, start), "(use --run '{program} < FILE')"
        for path in filter(packing.is_public, sample_inputs(Path(host_path(program.roots[0])).parent)):
            return path, [f"{Path(path).name} may not be the input that the program reads {advice}"]
        return "", [f"the program got none of the input that it reads {advice}"]

    def _source(self, path: str, compiled: str) -> runner.Source:
        flags = [self.flags.in_copy(flag) for flag in self.flags.for_source(path)]
        is_known_to_nvcc = compiled.lower().endswith(COMPILED_SUFFIXES) and not compiled.endswith(".CU")
        return runner.Source(self._relative(compiled), flags if is_known_to_nvcc else [*flags, "-x", "cu"])

    def _site(self, site: Site) -> runner.Site:
        tree = self.tree if site.is_removed else self.subject.patched
        line = tree.source(site.span.path).line_number(site.span.start)
        place = f"{os.path.relpath(site.span.path, self.subject.working_dir)}:{line}"
        return runner.Site(
            place, _readable(site.kernels), site.is_fast_path, site.is_on_host, site.outcome, site.is_removed
        )

    def _start(self, roots: list[str], sources: list[str]) -> Path:
        """Commands run where the user is. So does a program alone, if the user is near it and it finds its data."""
        here = self.subject.working_dir
        if self.has_own_build or (self.options.run and here.is_relative_to(self.root)):
            return here
        is_near = here.is_relative_to(os.path.commonpath([Path(host_path(path)).parent for path in sources]))
        usual = here if is_near else Path(host_path(roots[0])).parent
        return start_folder(usual, self.root, self._strings(sources))

    def _copied(self, built: list[str], sources: list[str], start: Path) -> set[str]:
        if not self.stays_here:
            found = self._packed(built, sources, start)
        elif self.has_own_build:
            found = {*paths_under(self.root), *sources}
        else:
            found = self._for_nvcc(built, sources, start)
        found.update(listed((self.subject.working_dir / path for path in self.options.pack), self.root))
        found = {path for path in found if Path(path).is_relative_to(self.root) and Path(path).exists()}
        require_modest(found, self.root)
        return found

    def _strings(self, sources: list[str]) -> list[str]:
        tokens = (token for path in sources if self.tree.text(path) for token in self.tree.source(path).tokens.all)
        texts = (token.text for token in tokens if token.kind is TokenKind.STRING)
        return [readable(text) for literal in texts for text in _STRING.findall(literal)]

    def _packed(self, built: list[str], sources: list[str], start: Path) -> set[str]:
        packing = Packing(self.tree, self.root, start)
        needed = [*sources, *self._sources(self.flags.sources)]
        # An argument names a folder even without a slash. A build's folders hold more than it needs.
        arguments = [f"./{word}" for word in _SHELL_WORD.findall(self.options.run or "") if not word.startswith("/")]
        scripts = [word for word in _SHELL_WORD.findall(self.options.build or "") if stamp(str(start / word))]
        scripts = [word for word in scripts if (start / word).is_file()]
        found = {*needed, *packing.named([*self._strings(needed), *arguments, *scripts])}
        if self.has_own_build:
            return found | packing.for_own_build()
        words = [word for path in built for word in (*self.flags.for_source(path), *self.flags.libraries)]
        return found | packing.for_flags(self.flags.folders(words), words, needed)

    def _for_nvcc(self, built: list[str], sources: list[str], start: Path) -> set[str]:
        """The sources, the data that they name or are near, and the headers and libraries that the flags name."""
        needed = [*sources, *self._sources(self.flags.sources)]
        base = Path(os.path.commonpath([start, *(Path(path).parent for path in sources)]))
        found = {*needed, *nearest_data(paths_under(base, needed))}
        arguments = _SHELL_WORD.findall(self.options.run or "")
        found.update(nearest_data(named_data([*self._strings(sources), *arguments], start, self.root)))
        words = [word for path in built for word in (*self.flags.for_source(path), *self.flags.libraries)]
        for named in self.flags.folders(words):
            if named.is_file():
                found.add(str(named))
            elif not named.is_relative_to(base):
                found.update(
                    path for path in paths_under(named, needed) if path.endswith((*CODE_SUFFIXES, ".a", ".so"))
                )
        return found
