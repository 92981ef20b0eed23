"""The analysis of one file in one state of a tree. Interrupted work goes on after the last function that was done."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.engine.embedding import saved_edit, saved_edits, shown_findings
from cuda_refactor.engine.rules import installed_rules
from cuda_refactor.engine.scope import Part, Scope, has_device_code
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function, Problem, Unit
from cuda_refactor.project import annotations, interrupts
from cuda_refactor.project.embedded.paths import can_embed, is_virtual
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.shared_headers import SharedHeaders
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Question, Tree
from cuda_refactor.rewrite.compose import compose
from cuda_refactor.rewrite.files import edited_files, file_edits

from .answers import TRUSTED, Checkpoint, Rewrite, Site, Sites, without_edits
from .ignoring import ignore_comment
from .project import Project

_KEPT_UNITS = 24
_SHORT_SECONDS = 0.03
"""A step that takes longer is broken off for a keystroke, at the cost of all that has been checked."""


class Snapshot:
    def __init__(self, tree: Tree, project: Project, checkpoint: Checkpoint) -> None:
        self.tree = tree
        self.asked: set[Question] = set()
        self._patience = _SHORT_SECONDS
        self.is_spoilt = False
        """A step was broken off, so only its units can be trusted."""
        self._project, self._checkpoint = project, checkpoint
        self._analyser = Analyser(tree, project.settings, project.working_dir)
        self._checked: dict[Function, list[Finding]] = {}
        self._parts: dict[str, list[Part]] = {}
        self._unshown: dict[Finding, Finding] = {}
        self._plans: dict[str, tuple[Finding, ...]] = {}

    def take_over(self, earlier: "Snapshot", reuses: bool) -> None:
        """Keeps the units whose texts are the same, if it `reuses` any, and frees Clang's memory for the others."""
        if earlier.tree is self.tree and earlier.is_spoilt:  # or requests that keep coming would keep it from ending
            self._patience = 8 * earlier._patience
        units = earlier._analyser.units
        for age, unit in enumerate(reversed(units.loaded.values())):
            is_same = reuses and not (units.is_sketch and unit.path in units.wanted)
            is_same = is_same and all(self.tree.text(path) == source.text for path, source in unit.sources.items())
            if is_same and age < _KEPT_UNITS:
                self._analyser.units.loaded = {unit.path: unit, **self._analyser.units.loaded}
            else:
                unit.lowering.release()

    def only_sketch(self, path: str) -> None:
        """Makes it quick to check the file's own functions, and good for nothing else."""
        units = self._analyser.units
        units.wanted, units.is_sketch = {path, *(part.root for part in self._parts_of(path))}, True

    @contextmanager
    def _step(self) -> Iterator[None]:
        self._checkpoint()
        deadline = time.monotonic() + self._patience
        try:
            with interrupts.polling(lambda: self._checkpoint() if time.monotonic() > deadline else None):
                yield
        except BaseException as error:
            self.is_spoilt |= not isinstance(error, Exception)
            raise

    def parsed(self) -> Iterator[tuple[Unit, ParseFlags]]:
        units = self._analyser.units
        return ((unit, units.flags.of(path)) for path, unit in units.loaded.items())

    def _parts_of(self, path: str) -> list[Part]:
        """None for a file that is excluded, or is plain C++: editors send those too. A script can have several."""
        if path not in self._parts:
            parts = Scope([Path(path)], self.tree, self._project.settings, self._project.working_dir).parts()
            is_cuda = any(name.lower().endswith((".cu", ".cuh")) for name in (path, *(part.root for part in parts)))
            is_cuda |= has_device_code(self.tree, path) or can_embed(path)
            self._parts[path] = parts if is_cuda else []
            self._precompile_headers_of(self._parts[path])
        return self._parts[path]

    def _precompile_headers_of(self, parts: list[Part]) -> None:
        """An open file is parsed again at each keystroke, so its headers are worth it even if no other has them."""
        units = self._analyser.units
        shared = SharedHeaders.among([(part.root, units.flags.of(part.root)) for part in parts], self.tree, min_users=1)
        units.precompiling = replace(units.precompiling, shared_headers=shared)

    def _unit(self, part: Part) -> Unit:
        if (unit := self._analyser.unit(part.root)) is None:
            raise UserError(self._analyser.units.failures[part.root])
        return unit

    def functions(self, path: str) -> list[Function]:
        """Those that `check` looks at when it is given `path`."""
        found: dict[Span, Function] = {}
        for part in self._parts_of(path):
            for function in self._unit(part).functions:
                if function.source.path in part.owned:
                    found.setdefault(function.name_span, function)
        return list(found.values())

    def _check(self, functions: Sequence[Function]) -> list[Finding]:
        for function in functions:
            if function not in self._checked:
                with self._step():
                    self._checked[function] = self._analyser.check_function(function)
        return [finding for function in functions for finding in self._checked[function]]

    def _recheck(self, edits: Sequence[Edit]) -> None:
        with self._step():
            self._analyser.recheck(edits)

    def planned(self, path: str) -> tuple[Finding, ...]:
        """One finding for each site, as `check` reports them."""
        if path not in self._plans:
            plan = self._analyser.plan(self._check(self.functions(path)), self._recheck)
            shown = shown_findings(self.tree, plan.findings)
            self._unshown |= {new: old for old, new in shown.items()}
            self._plans[path] = tuple(shown.values())
        return self._plans[path]

    def unproven(self, functions: Sequence[Function]) -> tuple[Finding, ...]:
        """The same for some functions alone, without trying their fixes out."""
        findings = self._check(functions)
        stand_ins = without_edits(findings)
        whole = dict(zip(stand_ins, findings, strict=True))
        return tuple(whole.get(finding, finding) for finding in self._analyser.plan(stand_ins, lambda _: None).findings)

    def chosen(self, path: str, sites: Sites) -> list[Finding]:
        """The findings whose fixes the user has picked. Raises `UserError` if they are not as they were offered."""
        if sites is None:
            return [finding for finding in self.planned(path) if finding.status in TRUSTED]

        def among(findings: Sequence[Finding]) -> list[Finding]:
            found = [finding for finding in findings if finding.fix and Site.of(finding) in sites]
            return found if len(found) == len(set(sites)) else []

        # A fix is whole by itself, so it need not wait for the rest of the file.
        spans = {site.span for site in sites}
        around = [function for function in self.functions(path) if any(map(function.span.covers, spans))]
        if chosen := among([] if path in self._plans else self.unproven(around)) or among(self.planned(path)):
            return chosen
        reason = next((f": {each.reason}" for each in self.planned(path) if each.span in spans and each.reason), "")
        raise UserError(f"this fix no longer applies as it was offered{reason}")

    def silencers(self, path: str, findings: Sequence[Finding], functions: Sequence[Function]) -> dict[Span, Edit]:
        """Each names every rule that has a finding at its site: silencing one would only bring out the next."""
        own = (self._unshown.get(finding, finding) for finding in findings if finding.span.path == path)
        rules = {finding.span: {finding.rule: None} for finding in own}
        for finding in self._check(functions):
            rules.get(finding.span, {}).setdefault(finding.rule)
        comments = {span: ignore_comment(self.tree.source(span.path), span.start, each) for span, each in rules.items()}
        saved = {self.tree.host_span(span): saved_edit(self.tree, edit) for span, edit in comments.items()}
        return {span: edit for span, edit in saved.items() if edit}

    def rewrites(self, findings: Sequence[Finding]) -> tuple[Rewrite, ...]:
        findings = [self._unshown.get(finding, finding) for finding in findings]
        try:
            edits = compose(self._analyser.program, dict.fromkeys(finding.fix for finding in findings if finding.fix))
            self._recheck(edits)
        except Obstacle as obstacle:
            raise UserError(f"this fix cannot be made on its own: {obstacle.reason}") from obstacle
        by_file = {path: own for path, own in file_edits(self.tree, edits).items() if not is_virtual(path)}
        by_file |= saved_edits(self.tree, edited_files(self.tree, edits))
        return tuple(Rewrite(SourceFile(path, self.tree.text(path)), tuple(own)) for path, own in by_file.items())

    def problems(self, path: str) -> tuple[Problem, ...]:
        """Compiler errors are left to clangd, but for a missing header: that may be missing only for us."""
        top = Span(path, 0, 0)
        found = [Problem(top, note) for note in self.tree.contents(path).skipped]
        for part in self._parts_of(path):
            source = self.tree.source(part.root if can_embed(path) else path)
            unreadable = annotations.unreadable(source, installed_rules())
            found += [Problem(Span(source.path, at, source.line_end(at)), text) for at, text in unreadable]
            found += [Problem(top, fault.message) for fault in self._analyser.faults]
            for problem in self._unit(part).problems:
                if "file not found" in problem.message:
                    help_ = "so some code cannot be analysed: add its folder to include-dirs in cuda-refactor.toml"
                    span = problem.span if problem.span.path == source.path else top
                    found.append(Problem(span, f"{problem.message}, {help_}"))
        return tuple(dict.fromkeys(Problem(self.tree.host_span(each.span), each.message) for each in found))
