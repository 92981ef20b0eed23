"""Empties the functions that have nothing to do with an edit, so that a first look costs little in a long file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cuda_refactor.model.code import Function
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile, Span

from .carry import Change

_HEAD = re.compile(r"[^{}]*\)\s*(?:const\s*)?\{")
_MATTERS_OUTSIDE = re.compile(r"#|cuda-refactor:")
_BODY_GIVES_MEANING = {"constexpr", "consteval", "auto"}
_BLANKS = bytes(code if code in b"\r\n" else ord(" ") for code in range(256))


class Extent(NamedTuple):
    """What is remembered of a function from one text to the next."""

    name: str
    span: Span
    is_kernel: bool
    is_special: bool

    @classmethod
    def of(cls, function: Function) -> "Extent":
        return cls(function.name, function.span, function.is_kernel, function.is_special)


def sketch(source: SourceFile, change: Change, before: Sequence[Extent]) -> SourceFile:
    """Offsets and lines stay. It goes by spelling, so its findings are only good until the whole text is checked."""
    others, edited = [], set()
    for extent in (extent for extent in before if extent.span.path == source.path):
        span = change.carry(extent.span)
        if span and not change.touches(span):
            others.append(extent._replace(span=span))
        elif extent.is_special:  # its callers need not name it
            return source
        else:
            edited.add(extent.name)
    start = max((each.span.end for each in others if each.span.end <= change.span.start), default=0)
    end = min((each.span.start for each in others if each.span.start >= change.span.end), default=None)
    related = _related(source, others, edited, words_in(source.skim.code[start:end]))
    if any(extent.is_special for extent in related):
        return source
    text = bytearray(source.text, "latin-1")
    for extent in others:
        if extent not in related and (body := _body(source, extent)):
            text[body] = text[body].translate(_BLANKS)
    return source.with_text(text.decode("latin-1"))


def _related(source: SourceFile, others: list[Extent], edited: set[str], used: set[str]) -> set[Extent]:
    """All that leads to the edited functions, and all that these or those call. Macros count as functions."""
    code = source.skim.code
    named: list[tuple[str, set[str], Extent | None]] = [
        (name, words_in(body), None) for name, body in source.skim.macros
    ]
    named += [(each.name, words_in(code[each.span.start : each.span.end]), each) for each in others]
    kept: set[int] = set()
    while callers := [at for at, (_, words, _) in enumerate(named) if at not in kept and words & edited]:
        kept.update(callers)
        edited = edited | {named[at][0] for at in callers}
    callable_ = [at for at, (_, _, extent) in enumerate(named) if not (extent and extent.is_kernel)]
    while True:
        used = used.union(*(named[at][1] for at in kept))
        if not (callees := [at for at in callable_ if at not in kept and named[at][0] in used]):
            return {extent for at in kept if (extent := named[at][2])}
        kept.update(callees)


def _body(source: SourceFile, extent: Extent) -> slice | None:
    """Between its braces, if the rest of the file means the same without it."""
    code, span = source.skim.code, extent.span
    head = _HEAD.match(code, span.start, span.end)
    if extent.is_special or not head or code[span.end - 1] != "}" or words_in(head[0]) & _BODY_GIVES_MEANING:
        return None
    return None if _MATTERS_OUTSIDE.search(source.text, span.start, span.end) else slice(head.end(), span.end - 1)
