"""Findings as diagnostics and as hover text."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from lsprotocol import types
from pygls.capabilities import get_capability

from cuda_refactor.engine.rules import rule_named, rule_page
from cuda_refactor.engine.session.answers import Inspection
from cuda_refactor.findings.finding import Finding, Status
from cuda_refactor.project.source import readable

from .documents import Document, Documents

SOURCE = "cuda-refactor"
_SEVERITIES = {
    Status.SAFE: types.DiagnosticSeverity.Warning,
    Status.REPAIR: types.DiagnosticSeverity.Warning,
    Status.REVIEW: types.DiagnosticSeverity.Information,
    Status.DECLINED: types.DiagnosticSeverity.Hint,
}
_REASON_LABELS = {Status.REPAIR: "Repair", Status.REVIEW: "Needs review", Status.DECLINED: "Not rewritten"}

ByFile = dict[str, list[types.Diagnostic]]


def one_line(text: str) -> str:
    return " ".join(readable(text).split())


def _sentences(finding: Finding) -> list[str]:
    labelled = [(_REASON_LABELS.get(finding.status, "Note"), finding.reason), ("Help", finding.remedy)]
    return [one_line(finding.message), *(f"{label}: {one_line(text)}" for label, text in labelled if text)]


class Converted:
    """An inspection in the client's terms."""

    def __init__(self, inspection: Inspection, documents: Documents) -> None:
        self._documents = documents
        self._positions = {path: documents.positions(source) for path, source in inspection.sources.items()}
        self.diagnostics = {finding: self._diagnostic(finding) for finding in inspection.findings}
        self.by_file: ByFile = {}
        for problem in inspection.problems:
            place = self._positions[problem.span.path].range(problem.span)
            severity = types.DiagnosticSeverity.Information
            diagnostic = types.Diagnostic(place, one_line(problem.message), severity, source=SOURCE)
            self.by_file.setdefault(problem.span.path, []).append(diagnostic)
        for finding, diagnostic in self.diagnostics.items():
            self.by_file.setdefault(finding.span.path, []).append(diagnostic)

    def _diagnostic(self, finding: Finding) -> types.Diagnostic:
        related = None
        if (obstacle := finding.obstacle) and obstacle.path in self._positions:
            place = types.Location(self._documents.uri(obstacle.path), self._positions[obstacle.path].range(obstacle))
            related = [types.DiagnosticRelatedInformation(place, one_line(finding.reason))]
        return types.Diagnostic(
            self._positions[finding.span.path].range(finding.span),
            "\n".join(_sentences(finding)),
            _SEVERITIES[finding.status],
            code=finding.rule,
            source=SOURCE,
            related_information=related,
            data={"status": finding.status.value},
        )


class Publisher:
    """Sends a file's diagnostics once for each version, and again when they change."""

    def __init__(self, documents: Documents, send: Callable[[types.PublishDiagnosticsParams], None]) -> None:
        self._documents, self._send = documents, send
        self._shown: dict[str, tuple[Document | None, list[types.Diagnostic]]] = {}

    def show(self, analysed: Iterable[tuple[Document, ByFile]]) -> None:
        """A header that is not open gets what its includers found. A buffer that has moved on is left alone."""
        wanted: dict[str, tuple[Document | None, list[types.Diagnostic]]] = {}
        for document, by_file in analysed:
            if self._documents.get(document.uri) is document:
                wanted[document.uri] = document, by_file.get(document.path, [])
            for path in by_file:
                if not self._documents.at(path):
                    wanted.setdefault(self._documents.uri(path), (None, by_file[path]))
        for uri in [uri for uri in self._shown if uri not in wanted and not self._documents.get(uri)]:
            del self._shown[uri]
            self._send(types.PublishDiagnosticsParams(uri, []))
        for uri, (owner, diagnostics) in wanted.items():
            if self._shown.get(uri) != (owner, diagnostics):
                self._shown[uri] = owner, diagnostics
                self._send(types.PublishDiagnosticsParams(uri, diagnostics, owner.version if owner else None))


@cache
def _page(rule: str) -> str:
    return rule_page(rule_named(rule))


def hover_text(finding: Finding, client: types.ClientCapabilities) -> types.MarkupContent:
    """The finding, then the rule's page. Findings quote the user's code, which must stay text."""
    own, page = "\n".join(_sentences(finding)), _page(finding.rule)
    formats = get_capability(client, "text_document.hover.content_format")
    if formats and types.MarkupKind.Markdown not in formats:
        return types.MarkupContent(types.MarkupKind.PlainText, f"{own}\n\n{page}")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", own))])
    return types.MarkupContent(types.MarkupKind.Markdown, f"{fence}text\n{own}\n{fence}\n\n{page}")
