"""Analyses the files of one project again and again, doing as little anew as it can."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.engine.result import Result
from cuda_refactor.findings.finding import Finding, Fix
from cuda_refactor.model.code import Function
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.source import SourceFile, Span

from .answers import TRUSTED, Inspection, Rewrite, Site
from .carry import Change
from .project import Project
from .snapshot import Snapshot
from .texts import Texts

_SHORT_BYTES = 4000
"""So little code is checked whole at once: carrying findings over would save nothing that shows."""


class Session:
    def __init__(self, project: Project, checkpoint: Callable[[], None]) -> None:
        self.project = project
        self._checkpoint = checkpoint
        self._texts = Texts(project)
        self._snapshot: Snapshot | None = None
        self._epoch = self._texts.epoch
        self._inspections: dict[str, Inspection] = {}

    def update(self, buffers: Mapping[str, SourceFile], disk_revision: int) -> None:
        self._texts.update(buffers, disk_revision)
        self._inspections = {path: inspection for path, inspection in self._inspections.items() if path in buffers}

    def _now(self) -> Snapshot:
        texts, last = self._texts, self._snapshot
        if last is None or last.tree is not texts.tree:
            texts.index(self._checkpoint)
            fresh = Snapshot(texts.tree, self.project, self._checkpoint)
            if last:
                fresh.take_over(last, reuses=self._epoch == texts.epoch)
            self._snapshot, self._epoch = fresh, texts.epoch
            return fresh
        return last

    def inspect(self, path: str, must_settle: bool) -> Inspection:
        """Unless it must settle, only the functions that changed since the last inspection of `path` are checked."""
        while True:
            now, last = self._now(), self._inspections.get(path)
            if must_settle or last is None or now.is_planned(path):
                inspection = _inspection(now, path, now.planned(path), now.rivals(now.functions(path)), is_settled=True)
            else:
                inspection = _first_look(now, path, last)
            for unit, flags in now.parsed():
                self._texts.note_included(unit.sources, flags)
            if now.tree is self._texts.tree:  # or it read a header from disk that has an unsaved buffer
                self._inspections[path] = inspection
                return replace(inspection, inputs=frozenset(self._texts.outside))

    def rewrites(self, path: str, sites: Sequence[Site] | None) -> tuple[Rewrite, ...]:
        """The fixes at `sites`, or else all that `apply` makes. Raises `UserError` if they are no longer the same."""
        chosen = self._chosen(path, sites)
        return self._now().rewrites(chosen)

    def result(self, path: str, sites: Sequence[Site]) -> Result:
        """As the commands would have it with just these fixes."""
        settings = replace(self.project.settings, only=tuple(finding.span for finding in self._chosen(path, sites)))
        return analyse([path], settings, self.project.working_dir, overlay=self._texts.tree.overlay)

    def _chosen(self, path: str, sites: Sequence[Site] | None) -> list[Finding]:
        self.inspect(path, must_settle=True)
        findings = self._now().planned(path)
        if sites is None:
            return [finding for finding in findings if finding.status in TRUSTED]
        chosen = [finding for finding in findings if finding.fix and Site.of(finding) in sites]
        if not chosen or len(chosen) < len(set(sites)):
            spans = {site.span for site in sites}
            reason = next((f": {f.reason}" for f in findings if f.span in spans and f.reason), "")
            raise UserError(f"this fix no longer applies as it was offered{reason}")
        return chosen


def _first_look(now: Snapshot, path: str, last: Inspection) -> Inspection:
    changes = {file: Change.between(old, now.text_of(file)) for file, old in last.sources.items()}
    functions = now.functions(path)
    if sum(function.span.end - function.span.start for function in functions) <= _SHORT_BYTES:
        touched, carried = list(functions), []
    else:
        touched = [function for function in functions if changes[path].touches(function.span)]
        carried = list(_carried(last.findings, changes, touched))
    rivals = {moved: rules for span, rules in last.rivals.items() if (moved := changes[span.path].carry(span))}
    findings = sorted([*carried, *now.unproven(touched)], key=lambda finding: (finding.span, finding.rule))
    return _inspection(now, path, findings, rivals | now.rivals(touched), is_settled=False)


def _carried(findings: Iterable[Finding], changes: Mapping[str, Change], redone: list[Function]) -> Iterable[Finding]:
    def moved(span: Span | None) -> Span | None:
        return changes[span.path].carry(span) if span and span.path in changes else None

    for finding in findings:
        span = moved(finding.span)
        if span and not any(function.span.overlaps(span) for function in redone):
            yield replace(finding, span=span, obstacle=moved(finding.obstacle))


def _inspection(
    now: Snapshot, path: str, findings: Sequence[Finding], rivals: Mapping[Span, tuple[str, ...]], is_settled: bool
) -> Inspection:
    markers = {finding.fix: Fix() for finding in findings if finding.fix}
    plain = tuple(replace(finding, fix=markers[finding.fix]) if finding.fix else finding for finding in findings)
    paths = {path, *(span.path for finding in findings for span in (finding.span, finding.obstacle) if span)}
    rivals = {finding.span: rivals.get(finding.span, ()) for finding in findings}
    sources = {file: now.text_of(file) for file in paths}
    return Inspection(plain, rivals, now.problems(path), sources, is_settled=is_settled)
