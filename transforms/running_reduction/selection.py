"""Statements that keep the best element so far, and whether the order of the elements shows in a result."""

from dataclasses import dataclass

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import type_of
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind

from .loop_body import ORDERINGS, LoopBody, spelled


@dataclass(frozen=True)
class Selection:
    """A statement that keeps the element whose key wins a comparison, and never takes a NaN."""

    key: Node
    """`array[i]`, or a field of it."""
    wins: str
    """The operator under which a new key beats the kept one, or the name of a function that picks one."""
    keeps_more: bool
    """It also keeps an index or another field, so ties show."""


def ignores_order(body: LoopBody) -> bool:
    statements = body.sweep.statements
    targets = [body.target_of(update[0]) for update in body.updates]
    return len(set(targets)) == len(statements) == len(targets) and all(_commutes(body, each) for each in statements)


def _commutes(body: LoopBody, statement: Node) -> bool:
    if statement.is_op(Kind.ASSIGN, "+=") and statement[0].type.kind is TypeKind.INTEGER:
        return _is_key(body, statement[1]) and type_of(statement[1]).is_integer
    selection = selection_in(body, statement)
    if selection is None or selection.keeps_more:
        return False
    return selection.wins not in ORDERINGS or not body.array.may_be_floating(type_of(selection.key))


def _is_key(body: LoopBody, node: Node) -> bool:
    while node.is_op(Kind.MEMBER, "."):
        node = node[0]
    return body.is_current(node) and body.array_at(node) is body.array


def selection_in(body: LoopBody, statement: Node) -> Selection | None:
    if statement.kind is Kind.IF and len(statement.children) == 3 and statement[2].kind is Kind.EMPTY:
        return _selection_by_branch(body, statement[0], statement[1].statements)
    if not statement.is_op(Kind.ASSIGN, "=") or statement[0].kind is not Kind.NAME:
        return None
    kept, value = statement[0], statement[1]
    if value.kind is Kind.CONDITIONAL and (found := _comparison(body, value[0])) and found[2].names(kept.variable):
        key, wins, _ = found
        if _same(value[1], key) and value[2].names(kept.variable):
            return _typed(key, wins, kept, False)
        if _same(value[2], key) and value[1].names(kept.variable) and not body.array.may_be_floating(type_of(key)):
            return _typed(key, ORDERINGS[wins], kept, False)
    name = library.library_name(value)
    if name in library.MINIMA + library.MAXIMA and len(value.children) == 2 and value.callee:
        keys = [child for child in value.children if _is_key(body, child)]
        if len(keys) == 1 and value[1 - keys[0].position].names(kept.variable):
            is_floating = body.array.may_be_floating(type_of(keys[0]))
            if is_floating and "::" not in value.text.partition("(")[0]:
                return _typed(keys[0], name, kept, False)
            if not is_floating or keys[0].position == 1:
                return _typed(keys[0], "<" if name in library.MINIMA else ">", kept, False)
    return None


def _comparison(body: LoopBody, condition: Node) -> tuple[Node, str, Node] | None:
    """As (key, operator, what it is compared with)."""
    if not condition.is_op(Kind.BINARY, *ORDERINGS):
        return None
    if _is_key(body, condition[0]):
        return condition[0], condition.op, condition[1]
    return (condition[1], ORDERINGS[condition.op], condition[0]) if _is_key(body, condition[1]) else None


def _selection_by_branch(body: LoopBody, condition: Node, taken: list[Node]) -> Selection | None:
    found = _comparison(body, condition)
    if found is None or not all(node.is_op(Kind.ASSIGN, "=") and node[0].kind is Kind.NAME for node in taken):
        return None
    key, wins, kept = found
    counter = body.sweep.counter.name if body.sweep.counter else ""
    if not all(_is_key(body, node[1]) or node[1].names(body.sweep.counter) for node in taken):
        return None
    for node in taken:
        index = node[0].text
        keeps_key = kept.names(node[0].variable) and _same(node[1], key)
        keeps_index = node[1].names(body.sweep.counter) and list(spelled(kept)) == [
            index if word == counter else word for word in spelled(key)
        ]
        if keeps_key or keeps_index:
            return _typed(key, wins, kept, keeps_index or len(taken) > 1)
    return None


def _typed(key: Node, wins: str, kept: Node, keeps_more: bool) -> Selection | None:
    """Only if keeping the key loses nothing of it."""
    source, target = type_of(key), type_of(kept)
    holds = bool(
        source.limits
        and target.limits
        and target.limits[0] <= source.limits[0]
        and source.limits[1] <= target.limits[1]
    )
    is_same = source.canonical == target.canonical and source.kind is not TypeKind.UNKNOWN
    return Selection(key, wins, keeps_more) if is_same or holds else None


def _same(left: Node, right: Node) -> bool:
    return left.exact and right.exact and spelled(left) == spelled(right)
