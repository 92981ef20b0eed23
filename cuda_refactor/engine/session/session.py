"""Analyses the files of one project again and again, doing as little anew as it can."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.engine.result import Result
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree

from .answers import TRUSTED, Checkpoint, Inspection, Rewrite, Site, without_edits
from .carry import Change
from .project import Project
from .sketch import Extent, sketch
from .snapshot import Snapshot
from .texts import Texts

Answer = TypeVar("Answer")
_SHORT_BYTES = 2500
"""So little code is checked whole at once: carrying findings over would save nothing that shows."""


class _Seen(NamedTuple):
    inspection: Inspection
    functions: list[Extent]


class Session:
    def __init__(self, project: Project, checkpoint: Checkpoint) -> None:
        self.project = project
        self._checkpoint = checkpoint
        self._texts = Texts(project)
        self._snapshot: Snapshot | None = None
        self._epoch = self._texts.epoch
        self._seen: dict[str, _Seen] = {}

    def update(self, buffers: Mapping[str, SourceFile], disk_revision: int) -> None:
        self._texts.update(buffers, disk_revision)
        self._seen = {path: seen for path, seen in self._seen.items() if path in buffers}

    def _snapshot_of(self, tree: Tree) -> Snapshot:
        if self._snapshot is None or self._snapshot.tree is not tree:
            self._texts.index(self._checkpoint)
            fresh = Snapshot(tree, self.project, self._checkpoint)
            if self._snapshot:
                fresh.take_over(self._snapshot, reuses=self._epoch == self._texts.epoch)
            self._snapshot, self._epoch = fresh, self._texts.epoch
        return self._snapshot

    def _complete(self, work: Callable[[Snapshot], Answer]) -> Answer:
        """Does the work again if it read a header from disk, beyond the root, that has an unsaved buffer."""
        while True:
            now = self._snapshot_of(self._texts.tree)
            answer = work(now)
            for unit, flags in now.parsed():
                self._texts.note_included(unit.sources, flags)
            if now.tree is self._texts.tree:
                return answer

    def inspect(self, path: str, must_settle: bool) -> Inspection:
        """Unless it must settle, only the functions that changed since the last inspection of `path` are checked."""
        last, now = self._seen.get(path), self._snapshot
        is_known = now and now.tree is self._texts.tree and now.is_planned(path)
        if must_settle or is_known or not last or _size(last.functions) <= _SHORT_BYTES:
            self._seen[path] = self._complete(lambda now: _settled(now, path))
        else:
            self._seen[path] = self._first_look(path, last)
        return replace(self._seen[path].inspection, inputs=frozenset(self._texts.outside))

    def _first_look(self, path: str, last: _Seen) -> _Seen:
        tree, earlier = self._texts.tree, last.inspection
        changes = {
            file: Change.between(old, SourceFile(file, tree.text(file))) for file, old in earlier.sources.items()
        }
        if not (self._snapshot and self._snapshot.tree is tree) and tree.text(path):
            now = self._snapshot_of(tree.with_overlay({path: sketch(tree.source(path), changes[path], last.functions)}))
        else:
            now = self._snapshot_of(tree)
        functions = now.functions(path)
        touched = [function for function in functions if changes[path].touches(function.span)]
        fresh = now.unproven(touched)
        sites = {each.span: each for each in (*_carried(earlier.findings, changes, touched), *fresh)}
        silencers = dict(_carried_silencers(earlier, changes[path])) | now.silencers(path, fresh, touched)
        findings = [sites[span] for span in sorted(sites)]
        inspection = Inspection(without_edits(findings), silencers, now.problems(path), _sources(tree, path, findings))
        return _Seen(replace(inspection, is_settled=False), list(map(Extent.of, functions)))

    def rewrites(self, path: str, sites: Sequence[Site] | None) -> tuple[Rewrite, ...]:
        """The fixes at `sites`, or else all that `apply` makes. Raises `UserError` if they are no longer the same."""
        return self._complete(lambda now: now.rewrites(_chosen(now, path, sites)))

    def result(self, path: str, sites: Sequence[Site]) -> Result:
        """As the commands would have it with just these fixes."""
        chosen = self._complete(lambda now: _chosen(now, path, sites))
        settings = replace(self.project.settings, only=tuple(finding.span for finding in chosen))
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


def _size(functions: list[Extent]) -> int:
    return sum(function.span.end - function.span.start for function in functions)


def _settled(now: Snapshot, path: str) -> _Seen:
    functions, findings = now.functions(path), now.planned(path)
    silencers, sources = now.silencers(path, findings, functions), _sources(now.tree, path, findings)
    return _Seen(
        Inspection(without_edits(findings), silencers, now.problems(path), sources), list(map(Extent.of, functions))
    )


def _carried(findings: Iterable[Finding], changes: Mapping[str, Change], redone: list[Function]) -> Iterable[Finding]:
    def moved(span: Span | None) -> Span | None:
        return changes[span.path].carry(span) if span and span.path in changes else None

    for finding in findings:
        span = moved(finding.span)
        if span and not any(function.span.overlaps(span) for function in redone):
            yield replace(finding, span=span, obstacle=moved(finding.obstacle))


def _carried_silencers(earlier: Inspection, change: Change) -> Iterable[tuple[Span, Edit]]:
    for site, edit in earlier.silencers.items():
        if (span := change.carry(site)) and (place := change.carry(edit.span)):
            yield span, Edit(place, edit.text)


def _sources(tree: Tree, path: str, findings: Sequence[Finding]) -> dict[str, SourceFile]:
    paths = {path, *(span.path for finding in findings for span in (finding.span, finding.obstacle) if span)}
    return {file: SourceFile(file, tree.text(file)) for file in paths}
