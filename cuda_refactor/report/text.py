"""Findings for people, in the style of a compiler."""

from collections.abc import Iterator

from rich.text import Text

from cuda_refactor.engine.result import FileState, Result
from cuda_refactor.findings.finding import Finding, Status
from cuda_refactor.project.source import Span, readable

from .wording import by_rule, counted, one_line, printable

__all__ = ["file_lines", "finding_lines", "printable", "summary_lines"]
_STYLES = {Status.SAFE: "green", Status.REPAIR: "red", Status.REVIEW: "yellow", Status.DECLINED: "blue"}
_EXCERPT_WIDTH = 160


def _place(result: Result, span: Span) -> str:
    source = result.tree.source(span.path)
    return printable(f"{result.relative(span.path)}:{source.line_number(span.start)}:{source.column(span.start)}")


def _excerpt(result: Result, span: Span, style: str) -> Iterator[Text]:
    source = result.tree.source(span.path)
    start, end = source.line_start(span.start), source.line_end(span.start)
    line, before = (printable(readable(source.text[start:stop])).expandtabs(4) for stop in (end, span.start))
    width = len(readable(source.text[span.start : min(span.end, end)]).expandtabs(4))
    skipped = max(0, len(before) - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
    yield Text(f"{source.line_number(span.start):5} | {line[skipped : skipped + _EXCERPT_WIDTH]}")
    marks = "^" + "~" * (min(width, _EXCERPT_WIDTH // 2) - 1)
    yield Text.assemble("      | " + " " * (len(before) - skipped), (marks, style))


def finding_lines(result: Result, finding: Finding) -> Iterator[Text]:
    style = _STYLES[finding.status]
    head = (f"{_place(result, finding.span)}: ", "bold")
    yield Text.assemble(head, (f"{finding.status}: ", style), one_line(finding.message), f" [{finding.rule}]")
    yield from _excerpt(result, finding.span, style)
    if finding.obstacle and finding.obstacle.start != finding.span.start:
        yield Text.assemble((f"{_place(result, finding.obstacle)}: ", "bold"), f"note: {one_line(finding.reason)}")
        yield from _excerpt(result, finding.obstacle, style)
    elif finding.reason:
        yield Text(f"      = note: {one_line(finding.reason)}")
    if finding.remedy:
        yield Text(f"      = help: {one_line(finding.remedy)}")


def file_lines(result: Result) -> Iterator[Text]:
    for file in result.files:
        if file.problems:
            label = {FileState.FAILED: ("error", "red"), FileState.PARTIAL: ("warning", "yellow")}.get(file.state)
            shown = "; ".join(file.problems[: 2 if file.state is FileState.FAILED else 1])
            if file.state is FileState.PARTIAL:
                more = " (and more: see --format json)" if len(file.problems) > 1 else ""
                shown = f"only partly understood: {shown}{more}"
            yield Text.assemble(printable(f"{result.relative(file.path)}: "), label or "note", f": {printable(shown)}")


def summary_lines(result: Result, verb: str) -> Iterator[Text]:
    """What was fixed, what `--unsafe` would add and what was declined."""
    having = {status: [f for f in result.findings if f.status is status] for status in Status}
    fixed = having[Status.SAFE] + having[Status.REPAIR] + (having[Status.REVIEW] if result.settings.unsafe else [])
    if not result.findings:
        count = sum(file.state is not FileState.FAILED for file in result.files)
        yield Text(f"Nothing to rewrite in {counted(count, 'file')}.")
        return
    yield Text(f"{verb}: {by_rule(fixed) or 'nothing'}.")
    if having[Status.REPAIR]:
        yield Text(f"Repairs, which change what a wrong program does: {by_rule(having[Status.REPAIR])}.")
    if having[Status.REVIEW]:
        lead = "Resting on assumptions, so review them" if result.settings.unsafe else "--unsafe would add"
        yield Text(f"{lead}: {by_rule(having[Status.REVIEW])}.")
    if having[Status.DECLINED]:
        yield Text(f"Declined: {by_rule(having[Status.DECLINED])}.")
