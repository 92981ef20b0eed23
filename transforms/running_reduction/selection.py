"""Loops that only keep the best element. These can do without an early seed, and often without an order."""

from dataclasses import dataclass

from cuda_refactor.findings.edit import replace, replace_statement
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import STEPS, type_of, whole_use
from cuda_refactor.model.types import TypeKind

from .loop_body import LoopBody
from .min_max_patterns import MIRRORED, holds, is_same, read_pick
from .moved_code import MovedCode
from .reduction import Index, Reduction, guarded
from .region import FusionRegion
from .seeding import seed_of
from .starts import Start

_FOLDS = (*STEPS, "+=", "-=", "*=", "|=", "&=", "^=")


@dataclass(frozen=True)
class Selection:
    """A statement that keeps the element whose key wins a comparison, and never takes a NaN."""

    key: Node
    """`array[i]`, or a field of it."""
    wins: str
    """The operator under which a new key beats the kept one, or the name of a function that picks one."""
    keeps_more: bool = False
    """It also keeps an index or another field, so ties show."""


def ignores_order(body: LoopBody) -> bool:
    is_simple = not body.breaks and not body.temporaries and len(body.accumulators) == len(body.updates)
    return is_simple and all(_commutes(body, statement) for statement in body.traversal.statements)


def _commutes(body: LoopBody, statement: Node) -> bool:
    if selection := _selection_in(body, statement):
        is_inexact = selection.wins in MIRRORED and body.array.may_be_floating(type_of(selection.key))
        return not selection.keeps_more and not is_inexact
    updates = [each for each in body.updates if statement.contains(each)]
    return len(body.accumulators_in(statement)) == len(updates) and all(
        each[0].type.kind is TypeKind.INTEGER and type_of(each[-1]).is_integer and each.op in _FOLDS for each in updates
    )


def _is_key(body: LoopBody, node: Node) -> bool:
    while node.is_op(Kind.MEMBER, "."):
        node = node[0]
    return body.is_current(node) and body.array_at(node) is body.array


def _sets_a_variable(statement: Node) -> bool:
    return statement.is_op(Kind.ASSIGN, "=") and statement[0].kind is Kind.NAME


def _selection_in(body: LoopBody, statement: Node) -> Selection | None:
    if statement.kind is Kind.IF and len(statement.children) == 3 and statement[2].kind is Kind.EMPTY:
        return _by_branch(body, statement[0], statement[1].statements)
    if not _sets_a_variable(statement) or not (pick := read_pick(body.array, statement[1])):
        return None
    for key, kept, wins in zip(pick.operands, pick.operands[::-1], pick.wins, strict=True):
        if wins and _is_key(body, key) and is_same(kept, statement[0]) and holds(type_of(kept), type_of(key)):
            return Selection(key, wins)
    return None


def _by_branch(body: LoopBody, condition: Node, taken: list[Node]) -> Selection | None:
    targets = {node[0].variable for node in taken if _sets_a_variable(node)}
    if not condition.is_op(Kind.BINARY, *MIRRORED) or len(targets) < len(taken):
        return None
    (key, kept), wins = condition.children, condition.op
    if not _is_key(body, key):
        key, kept, wins = kept, key, MIRRORED[wins]
    indices = [node[0] for node in taken if body.traversal.counter and node[1].names(body.traversal.counter)]
    values = [node for node in taken if _is_key(body, node[1])]
    if not _is_key(body, key) or not holds(type_of(kept), type_of(key)) or len(indices + values) < len(taken):
        return None
    if any(is_same(node[0], kept) and is_same(node[1], key) for node in values):
        return Selection(key, wins, len(taken) > 1)
    for rival in filter(body.is_kept, body.elements(kept)):
        is_alike = whole_use(rival) is kept and _fields(rival) == _fields(body.elements(key)[0])
        if is_alike and any(is_same(rival[1], index) for index in indices):
            return Selection(key, wins, True)
    return None


def _fields(element: Node) -> str:
    return element.source.text[element.outer.end : whole_use(element).span.end]


def start_late(code: MovedCode, region: FusionRegion, starts: list[Start], reduction: Reduction) -> bool:
    """If it can be done: the fill finds the best element, and the loop's body runs once, for that."""
    body, array, loop, statements = code.body, code.body.array, code.place, code.body.traversal.statements
    is_simple = len(statements) == array.rank == 1 and not (body.outputs or body.companions or code.call)
    selection = _selection_in(body, statements[0]) if is_simple else None
    fields = _fields(body.elements(selection.key)[0]) if selection else ""
    if selection is None or not selection.key.exact or (fields and selection.wins not in MIRRORED):
        return False
    best, at, first = (array.own_name(part, loop) for part in ("best", "at", "seed"))

    def track(index: Index, value: str) -> list[str]:
        key, wins, taking = value + fields, selection.wins, f"{at} = {index[0]};"
        if wins not in MIRRORED:
            return [f"{best} = {at} < 0 ? {value} : {wins}({best}, {value});", taking]
        opening = f"? {key} == {key} :" if array.may_be_floating(type_of(selection.key)) else "||"
        return guarded(f"{at} < 0 {opening} {key} {wins} {best}{fields}", [f"{best} = {value};", taking], loop)

    seeds_read = body.elements(*(start.node for start in starts))
    holders = [first] * bool(seeds_read) + list(code.kept.values())
    reduction.step = track
    reduction.seeds = seed_of(code, region, starts, lambda _, value: [f"{name} = {value};" for name in holders], True)
    reduction.before_fill += [array.holder(best), *[array.holder(first)] * bool(seeds_read), f"int {at} = -1;"]
    reduction.edits += [replace(element, first) for element in seeds_read]
    reduction.edits.append(replace_statement(loop, guarded(f"{at} >= 0", code.step((at,), best), loop)))
    return True
