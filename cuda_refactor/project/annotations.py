"""`// cuda-refactor: …` comments."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from .errors import UserError
from .settings import Assumption
from .source import SourceFile, Span, per_source

_ANNOTATION = re.compile(r"/[/*]+\s*cuda-refactor:(.*)", re.DOTALL)
_LENGTH = re.compile(r"length\s*\(\s*(\w+)\s*\)\s*=\s*(\S.*)")
_NOESCAPE = re.compile(r"noescape\s*\(\s*(\w+)\s*\)")
_ASSUME = re.compile(r"assume\b\s*(.*)")
_IGNORE = re.compile(r"ignore(?:\[([\w\s,-]*)\])?(?:\s.*)?")


def _annotations(source: SourceFile, span: Span) -> list[tuple[int, str]]:
    if "cuda-refactor:" not in source.text:
        return []
    start = source.tokens.before(span.start).end
    comments = [(first, last) for first, last in source.tokens.comments if start <= first < span.end]
    matches = [(first, _ANNOTATION.fullmatch(source.text, first, last)) for first, last in comments]
    return [(first, match[1].removesuffix("*/").strip()) for first, match in matches if match]


def lengths(source: SourceFile, span: Span) -> dict[str, str]:
    """`length(name) = expression`, in `span` or in the comments just before it."""
    matches = (_LENGTH.fullmatch(text) for _, text in _annotations(source, span))
    return {match[1]: match[2] for match in matches if match}


@per_source
def noescape_callees(source: SourceFile) -> set[str]:
    """The names in each `noescape(name)` of the file."""
    matches = (_NOESCAPE.fullmatch(text) for _, text in _annotations(source, Span(source.path, 0, len(source.text))))
    return {match[1] for match in matches if match}


def assumptions(source: SourceFile, span: Span) -> list[Assumption]:
    """`assume n <= 32`, in `span` or in the comments just before it. `problems` reports unreadable ones."""
    found = []
    for _, text in _annotations(source, span):
        try:
            found += _assumptions(text)
        except UserError:
            continue
    return found


def _assumptions(text: str) -> list[Assumption]:
    match = _ASSUME.fullmatch(text)
    return [Assumption.parse(part.strip(" '\"()")) for part in match[1].split(",")] if match else []


def ignores(source: SourceFile, offset: int, rule: str) -> bool:
    """Whether `ignore[rule]` stands on the line of `offset`, or alone on the line before."""
    line = source.line_number(offset)
    for start, text in _annotations(source, Span(source.path, 0, source.line_end(offset))):
        match = _IGNORE.fullmatch(text)
        applies = source.line_number(start) + source.starts_line(start) == line
        if match and applies and (match[1] is None or rule in map(str.strip, match[1].split(","))):
            return True
    return False


def problems(source: SourceFile, rules: Collection[str]) -> list[str]:
    return [f"line {source.shown_line(start)}: {message}" for start, message in unreadable(source, rules)]


def unreadable(source: SourceFile, rules: Collection[str]) -> list[tuple[int, str]]:
    """Where each such annotation starts, and what is wrong with it."""
    found = []
    for start, text in _annotations(source, Span(source.path, 0, len(source.text))):
        try:
            if not (_assumptions(text) or any(each.fullmatch(text) for each in (_LENGTH, _NOESCAPE, _IGNORE))):
                known = "assume, length(name) = …, noescape(name) or ignore[rule]"
                raise UserError(f"unknown annotation {text!r}: use {known}")
            _require_no_misspelt_rule(text, rules)
        except UserError as error:
            found.append((start, str(error)))
    return found


def _require_no_misspelt_rule(text: str, rules: Collection[str]) -> None:
    """A name like none of them may be a rule that is installed elsewhere."""
    match = _IGNORE.fullmatch(text)
    for name in map(str.strip, (match[1] or "").split(",")) if match else ():
        if name not in rules and (meant := get_close_matches(name, rules, 1, cutoff=0.8)):
            raise UserError(f"there is no rule {name!r} to ignore: did you mean {meant[0]}?")
