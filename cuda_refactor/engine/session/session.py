"""Analyses the files of one project again and again, doing as little anew as it can."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.engine.result import Result
from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.source import SourceFile, Span

from .answers import TRUSTED, Checkpoint, Inspection, Rewrite, Site, without_edits
from .carry import Change
from .ignoring import ignore_comment
from .project import Project
from .snapshot import Snapshot
from .texts import Texts

Answer = TypeVar("Answer")
_SHORT_BYTES = 2500
"""So little code is checked whole at once: carrying findings over would save nothing that shows."""


class Session:
    def __init__(self, project: Project, checkpoint: Checkpoint) -> None:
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

    def _complete(self, work: Callable[[Snapshot], Answer]) -> Answer:
        """Does the work again if it read a header from disk, beyond the root, that has an unsaved buffer."""
        while True:
            now = self._now()
            answer = work(now)
            for unit, flags in now.parsed():
                self._texts.note_included(unit.sources, flags)
            if now.tree is self._texts.tree:
                return answer

    def inspect(self, path: str, must_settle: bool) -> Inspection:
        """Unless it must settle, only the functions that changed since the last inspection of `path` are checked."""
        last = None if must_settle else self._inspections.get(path)
        self._inspections[path] = self._complete(lambda now: _look(now, path, last))
        return replace(self._inspections[path], inputs=frozenset(self._texts.outside))

    def rewrites(self, path: str, sites: Sequence[Site] | None) -> tuple[Rewrite, ...]:
        """The fixes at `sites`, or else all that `apply` makes. Raises `UserError` if they are no longer the same."""
        return self._complete(lambda now: now.rewrites(_chosen(now, path, sites)))

    def result(self, path: str, sites: Sequence[Site]) -> Result:
        """As the commands would have it with just these fixes."""
        self.inspect(path, must_settle=True)
        settings = replace(self.project.settings, only=tuple(f.span for f in _chosen(self._now(), path, sites)))
        return analyse([path], settings, self.project.working_dir, overlay=self._texts.tree.overlay)


def _chosen(now: Snapshot, path: str, sites: Sequence[Site] | None) -> list[Finding]:
    if sites is None:
        return [finding for finding in now.planned(path) if finding.status in TRUSTED]

    def among(findings: Iterable[Finding]) -> list[Finding]:
        chosen = [finding for finding in findings if finding.fix and Site.of(finding) in sites]
        return chosen if len(chosen) == len(set(sites)) else []

    # A fix is whole by itself, so it need not wait for the rest of the file.
    around = [function for function in now.functions(path) if any(function.span.covers(site.span) for site in sites)]
    if chosen := among([] if now.is_planned(path) else now.unproven(around)) or among(now.planned(path)):
        return chosen
    spans = {site.span for site in sites}
    reason = next((f": {f.reason}" for f in now.planned(path) if f.span in spans and f.reason), "")
    raise UserError(f"this fix no longer applies as it was offered{reason}")


def _look(now: Snapshot, path: str, last: Inspection | None) -> Inspection:
    functions = now.functions(path)
    is_short = sum(function.span.end - function.span.start for function in functions) <= _SHORT_BYTES
    if last is None or is_short or now.is_planned(path):
        return _inspection(now, path, now.planned(path), now.rivals(functions), is_settled=True)
    changes = {file: Change.between(old, now.text_of(file)) for file, old in last.sources.items()}
    touched = [function for function in functions if changes[path].touches(function.span)]
    sites = {each.span: each for each in (*_carried(last.findings, changes, touched), *now.unproven(touched))}
    findings = [sites[span] for span in sorted(sites)]
    rivals = {moved: rules for span, rules in last.rivals.items() if (moved := changes[span.path].carry(span))}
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
    paths = {path, *(span.path for finding in findings for span in (finding.span, finding.obstacle) if span)}
    rivals = {each.span: tuple(dict.fromkeys([each.rule, *rivals.get(each.span, ())])) for each in findings}
    own = [span for span in rivals if span.path == path]
    silencers = {span: ignore_comment(now.tree.source(path), span.start, rivals[span]) for span in own}
    sources = {file: now.text_of(file) for file in paths}
    return Inspection(without_edits(findings), rivals, silencers, now.problems(path), sources, is_settled=is_settled)
