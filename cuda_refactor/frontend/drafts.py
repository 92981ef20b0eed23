"""Nodes while they are being made, and which of them a macro keeps from being edited."""

from dataclasses import dataclass, field
from itertools import pairwise

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import UNKNOWN_TYPE, Callee, Field, ImplicitCall, Type, Variable
from cuda_refactor.project.source import Span

from . import libclang
from .cursors import Cursor

_HAVE_NO_TOKENS = (Kind.CONSTRUCT, Kind.CALL, Kind.OPAQUE)
"""Conversions can give these the very extent of their child."""
_SHARE_TOKENS = (Kind.FUNCTION, Kind.DECLARATION, Kind.LAMBDA)


@dataclass(slots=True)
class Draft:
    kind: Kind
    span: Span
    outer: Span
    type: Type = UNKNOWN_TYPE
    converted: Type = UNKNOWN_TYPE
    is_loaded: bool = False
    op: str = ""
    name: str = ""
    value: int | None = None
    variable: Variable | None = None
    callee: Callee | None = None
    spelled_at: tuple[str, int] | None = None
    implicit: tuple[ImplicitCall, ...] = ()
    initialises: Field | None = None
    cursor: Cursor | None = None
    exact: bool = True
    parent: int = 0
    children: list[int] = field(default_factory=list)

    def node(self, function: Function, index: int, end: int) -> Node:
        place = (function, index, end, self.parent, tuple(self.children), self.kind, self.span, self.outer, self.exact)
        meaning = (
            self.type,
            self.converted,
            self.is_loaded,
            self.op,
            self.name,
            self.value,
            self.variable,
            self.callee,
        )
        return Node(*place, *meaning, self.spelled_at, self.implicit, self.initialises)


def mark_macro_parts(drafts: list[Draft], function: Function) -> None:
    """Nodes from a macro's body all get the extent of its use, so they overlap a sibling or fill their parent."""
    for draft in [each for each in drafts if _has_only_arguments(each, drafts, function)]:
        draft.span = draft.outer = _macro_use(draft.span, function)
    for parent in (draft for draft in drafts if draft.children):
        children = [drafts[index] for index in parent.children if drafts[index].span.start < drafts[index].span.end]
        for child in children:
            fills_parent = child.outer == parent.span and parent.kind not in _HAVE_NO_TOKENS
            if fills_parent or (not parent.exact and child.outer.covers(parent.span)):
                child.exact = False
        for left, right in pairwise(children) if parent.kind not in _SHARE_TOKENS else ():
            if left.outer.overlaps(right.outer):
                _mark_overlap(drafts, left, right)
    for draft in drafts[1:]:
        draft.exact = draft.exact and _is_balanced(draft.span, function)


def _mark_overlap(drafts: list[Draft], left: Draft, right: Draft) -> None:
    """With `#define N 3 + 1`, `2 * N` is `(2 * 3) + 1`: no node that reaches into `N` means what its text says."""
    zone = left.outer._replace(start=max(left.outer.start, right.outer.start), end=min(left.outer.end, right.outer.end))
    arguments = [side for side in (left, right) if side.outer == zone and not _starts_in_macro(side)]
    pending = [side for side in (left, right) if all(side is not argument for argument in arguments)]
    for draft in pending:
        is_argument = draft.outer == zone and not _starts_in_macro(draft)
        if draft.outer.covers(zone) and not is_argument:
            draft.exact = False
            pending += [drafts[index] for index in draft.children]


def _has_only_arguments(draft: Draft, drafts: list[Draft], function: Function) -> bool:
    """With `#define SQR(x) x * x`, the extent of `SQR(n)` is just `n`."""
    if draft.kind not in (Kind.BINARY, Kind.ASSIGN, Kind.CONDITIONAL, Kind.MEMBER) or not draft.exact:
        return False
    first, last = drafts[draft.children[0]], drafts[draft.children[-1]]
    end = draft.span.end if draft.kind is Kind.MEMBER else drafts[draft.children[1]].outer.start
    if first.kind is Kind.THIS or (draft.op or "?") in function.source.skim.code[first.outer.end : end]:
        return False
    while last.children:
        last = drafts[last.children[-1]]
    return not _starts_in_macro(draft) and not _starts_in_macro(last)


def _macro_use(arguments: Span, function: Function) -> Span:
    """Within another macro, it is not known which of them has the operator. That extent is left unbalanced."""
    tokens = function.source.tokens
    opener = tokens.enclosing(tokens.at(arguments.start))
    name, closer = tokens.after(opener, -1), tokens.partner(opener)
    macros = {name for source in function.unit.sources.values() for name, _ in source.skim.macros}
    if name.text not in macros:  # the operator has another spelling, such as `and`
        return arguments
    is_alone = tokens.after(tokens.enclosing(name), -1).text not in macros
    return arguments._replace(start=name.start if is_alone else arguments.start, end=max(closer.end, arguments.end))


def _starts_in_macro(draft: Draft) -> bool:
    start = libclang.start_of(draft.cursor.extent) if draft.cursor is not None else None
    return start is None or libclang.place(start) != libclang.place(start, spelled=True)


def _is_balanced(span: Span, function: Function) -> bool:
    """False where a node starts in a macro's body and ends in one of its arguments, or the reverse."""
    if span.end - span.start > 200:
        return True
    code = function.source.skim.code[span.start : span.end]
    return bool(code) and code.count("(") == code.count(")")
