"""Carries spans from one text of a file to the next."""

from dataclasses import dataclass

from cuda_refactor.project.source import SourceFile, Span


@dataclass(frozen=True)
class Change:
    """The one stretch outside which two texts are the same."""

    span: Span
    """In the new text."""
    growth: int

    @classmethod
    def between(cls, old: SourceFile, new: SourceFile) -> "Change":
        head = _common_length(old.text, new.text)
        tail = _common_length(old.text[head:][::-1], new.text[head:][::-1])
        return cls(Span(new.path, head, len(new.text) - tail), len(new.text) - len(old.text))

    def touches(self, span: Span) -> bool:
        """Of a span in the new text."""
        return span.path == self.span.path and span.start <= self.span.end and self.span.start <= span.end

    def carry(self, span: Span) -> Span | None:
        """Where a span of the old text is now, unless its own text has changed."""
        if span.path != self.span.path or span.end <= self.span.start:
            return span
        if span.start >= self.span.end - self.growth:
            return Span(span.path, span.start + self.growth, span.end + self.growth)
        return None


def _common_length(first: str, second: str) -> int:
    """By halving, which leaves the comparing of characters to C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low
