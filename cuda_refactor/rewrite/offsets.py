"""Maps places between the original files and the patched ones."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from cuda_refactor.findings.edit import Edit
from cuda_refactor.project.source import Span


class Offsets:
    """Each file's edits are in order."""

    def __init__(self, edits: Mapping[str, Sequence[Edit]]) -> None:
        self._old = {path: [edit.span for edit in own] for path, own in edits.items()}
        self.new_texts: dict[str, list[Span]] = {}
        for path, own in edits.items():
            shifts = accumulate((len(edit.text) - (edit.span.end - edit.span.start) for edit in own), initial=0)
            starts = (edit.span.start + shift for edit, shift in zip(own, shifts, strict=False))
            self.new_texts[path] = [Span(path, at, at + len(edit.text)) for at, edit in zip(starts, own, strict=True)]

    def original(self, span: Span) -> Span | None:
        """Where patched text came from. None if any of it is new."""
        edits = self.new_texts.get(span.path, [])
        position = bisect_right(edits, span.start, key=lambda edit: edit.end)
        if position < len(edits) and edits[position].start < span.end:
            return None
        shift = self._old[span.path][position - 1].end - edits[position - 1].end if position else 0
        return Span(span.path, span.start + shift, span.end + shift)

    def edit_at(self, span: Span) -> Span:
        """The original text that was replaced by the new text in `span`."""
        return self._old[span.path][bisect_right(self.new_texts[span.path], span.start, key=lambda edit: edit.end)]

    def is_edited(self, original: Span) -> bool:
        edits = self._old.get(original.path, [])
        position = bisect_right(edits, original.start, key=lambda edit: edit.end)
        return position < len(edits) and edits[position].start < original.end
