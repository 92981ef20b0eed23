"""Puts a macro such as `#define LEN DEG + 1` in parentheses where an edit makes it an operand."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit
from cuda_refactor.model.code import Unit
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind, Tokens

from .files import applied, ordered
from .offsets import Offsets

_LOOSEST_FIRST = ("= += -= *= /=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {operator: rank for rank, operators in enumerate(_LOOSEST_FIRST) for operator in operators.split()}
_TIGHTEST = len(_LOOSEST_FIRST)
_POSTFIX = ("[", ".", "->", "++", "--")


class _Use(NamedTuple):
    """Of a macro whose operator binds no tighter than one beside it."""

    name: Token
    last: Token
    before: Token
    after: Token
    shape: tuple[str, str, str]
    """The macro, between the operators that split it."""
    only_regroups: bool
    """As in `2 * W * H`."""


def with_macros_parenthesised(program: Program, edits: list[Edit]) -> list[Edit]:
    found = []
    for path, own in groupby(sorted(edits, key=lambda edit: edit.span.path), key=lambda edit: edit.span.path):
        unit = next(filter(None, map(program.unit, program.tree.units_of(path))), None)
        ranks = _loose_macros(program, unit) if unit else {}
        source, in_file = program.tree.source(path), list(own)
        if unit and any(name in text for name in ranks for text in (source.text, *(edit.text for edit in in_file))):
            in_file = _parenthesised(source, ordered(in_file), ranks, [*unit.sources.values()])
        found += in_file
    return found


@memoised
def _loose_macros(program: Program, unit: Unit) -> dict[str, int]:
    """The precedence of each macro that is an expression with an operator outside any parentheses."""
    bodies = program.names(unit).macro_bodies
    expressions = [(name, Tokens(body)) for name, own in bodies.items() for body in own if set(body).isdisjoint(";{#")]
    ranks: dict[str, int] = {}
    while True:
        before = dict(ranks)
        for name, tokens in expressions:
            if (rank := _rank(tokens, ranks)) < ranks.get(name, _TIGHTEST):
                ranks[name] = rank
        if ranks == before:
            return ranks


def _rank(body: Tokens, ranks: Mapping[str, int]) -> int:
    rank, token = _TIGHTEST, body[0]
    while token.text:
        if token.text == "," or (token is body.all[-1] and token.text in _PRECEDENCE):
            return _TIGHTEST  # a list or a type
        is_binary = token.text in _PRECEDENCE and _ends_operand(body.after(token, -1))
        rank = min(rank, _PRECEDENCE[token.text] if is_binary else ranks.get(token.text, _TIGHTEST))
        token = body.after(body.partner(token) if token.text in ("(", "[") else token)
    return rank


def _ends_operand(token: Token) -> bool:
    return token.text in (")", "]") or (token.text not in ("", "return") and token.kind is not TokenKind.PUNCTUATION)


def _split_uses(tokens: Tokens, ranks: Mapping[str, int]) -> Iterator[_Use]:
    for name in (token for token in tokens.all if token.text in ranks):
        before, rank = tokens.after(name, -1), ranks[name.text]
        last = tokens.partner(tokens.after(name)) if tokens.after(name).text == "(" else name
        if last is NO_TOKEN or before.directive != name.directive or before.text == "define":
            continue
        after, is_binary = tokens.after(last), _ends_operand(tokens.after(before, -1))
        is_prefix = before.text in ("!", "~", ")") or (before.text in ("-", "*", "&") and not is_binary)
        left = _TIGHTEST if is_prefix else -1 if before.text == "?" else _PRECEDENCE.get(before.text, -1)
        right = _TIGHTEST if after.text in _POSTFIX else _PRECEDENCE.get(after.text, -1) + (after.text == "?")
        if left >= rank or right > rank:
            shape = (before.text * (left >= rank), name.text, after.text * (right > rank))
            yield _Use(name, last, before, after, shape, left == rank >= right and before.text in "+*")


def _parenthesised(
    source: SourceFile, edits: list[Edit], ranks: Mapping[str, int], originals: list[SourceFile]
) -> list[Edit]:
    offsets, brackets = Offsets({source.path: edits}), []
    new_texts = offsets.new_texts[source.path]
    for use in _split_uses(applied(source, edits).tokens, ranks):
        if not any(new.start < use.after.end and use.before.start < new.end for new in new_texts):
            continue
        homes = (each.tokens for each in originals if use.name.text in words(each.skim.code))
        old = {each.shape for tokens in homes for each in _split_uses(tokens, {use.name.text: ranks[use.name.text]})}
        if not any(use.shape[side] and use.shape[side] == shape[side] for shape in old for side in (0, 2)):
            brackets += [(use.name.start, "("), (use.last.end, ")")]
        elif not use.only_regroups:  # it may be the user's own code, moved here, which has to keep its meaning
            reason = f"`{use.name.text}` has no parentheses, so that the operator beside it splits it"
            raise Obstacle(reason, None, f"put the body of `{use.name.text}` in parentheses")
    edits, added = list(edits), []
    for offset, bracket in sorted(brackets, reverse=True):
        at = bisect_right(new_texts, offset, key=lambda new: new.start) - 1
        if at >= 0 and offset <= new_texts[at].end:
            inside = offset - new_texts[at].start
            edits[at] = replace(edits[at], text=edits[at].text[:inside] + bracket + edits[at].text[inside:])
        elif original := offsets.original(Span(source.path, offset, offset)):
            added.append(Edit(original, bracket))
    return edits + added
