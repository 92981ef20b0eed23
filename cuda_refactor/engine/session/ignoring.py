"""Writes the comment that silences a finding."""

from collections.abc import Iterable

from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.project.source import SourceFile


def ignore_comment(source: SourceFile, offset: int, rules: Iterable[str]) -> Edit:
    """On a line of its own above the code at `offset`, or after that code where a new line would do harm."""
    annotation = f"cuda-refactor: ignore[{', '.join(rules)}]"
    start = source.line_start(offset)
    if _can_break_before(source, start):
        return insert(source.path, start, f"{source.indentation(offset)}// {annotation}{source.newline(offset)}")
    line_end = source.line_end(offset)
    ends = [token.end for token in source.tokens.between(offset, line_end) if token.end <= line_end]
    return insert(source.path, max(ends, default=offset), f" /* {annotation} */")


def _can_break_before(source: SourceFile, start: int) -> bool:
    """Not within a continued line, a comment or a string, nor between another annotation and its code."""
    above = source.line(start - 1) if source.line_number(start) > 1 else ""
    if above.rstrip().endswith("\\") or "cuda-refactor:" in above:
        return False
    tokens = source.tokens
    neighbour = tokens.before(start)
    return not any(first < start < end for first, end in (*tokens.comments, (neighbour.start, neighbour.end)))
