"""The conditions that hold whenever a node runs."""

from collections.abc import Iterator
from typing import NamedTuple

from cuda_refactor.model.code import JUMPS, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, is_built_with
from cuda_refactor.program.library_calls import library_name


class Guard(NamedTuple):
    condition: Node
    holds: bool
    is_assertion: bool = False
    """`assert` checks nothing under NDEBUG."""


def leaves(statement: Node) -> bool:
    """Whether control never reaches the statement's end."""
    last = statement.statements[-1:]
    jumps = bool(last) and (last[0].kind in JUMPS or library_name(last[0]) in ("__trap", "exit", "abort"))
    return jumps and is_built_with(last[0], statement.parent)


def asserted(statement: Node) -> Node | None:
    if statement.kind is Kind.CONDITIONAL and library_name(statement[2]).startswith("__assert"):
        return statement[0][0] if statement[0].kind is Kind.CAST else statement[0]
    return None


def guards(node: Node) -> list[Guard]:
    """Split at `&&`, `||` and `!` as far as logic allows. Code that another build may leave out guards nothing."""
    if node.function.has_unknown_flow:
        return []
    found = []
    pending = [
        each for each in _raw_guards(node) if is_built_with(each.condition, node) and has_no_ifdef(each.condition)
    ]
    while pending:
        guard = pending.pop()
        condition = guard.condition
        if condition.is_op(Kind.UNARY, "!"):
            pending.append(guard._replace(condition=condition[0], holds=not guard.holds))
        elif condition.is_op(Kind.BINARY, "&&" if guard.holds else "||"):
            pending += [guard._replace(condition=part) for part in condition.children]
        elif condition.kind is not Kind.EMPTY:
            found.append(guard)
    return found


def _raw_guards(node: Node) -> Iterator[Guard]:
    for parent in node.ancestors():
        position, count = node.position, len(parent.child_indices)
        if parent.kind is Kind.IF and position >= count - 2:
            yield Guard(parent[-3], position == count - 2)
        elif parent.kind is Kind.CONDITIONAL and position:
            yield Guard(parent[0], position == 1)
        elif parent.is_op(Kind.BINARY, "&&", "||") and position:
            yield Guard(parent[0], parent.op == "&&")
        elif parent.kind in (Kind.FOR, Kind.WHILE) and position == count - 1:
            yield Guard(parent[1 if parent.kind is Kind.FOR else 0], True)
        elif parent.kind is Kind.BLOCK and node.kind is not Kind.CASE:
            for earlier in reversed(parent.children[:position]):
                if earlier.kind is Kind.CASE:
                    break
                if earlier.kind is Kind.IF and leaves(earlier[-2]) != leaves(earlier[-1]):
                    yield Guard(earlier[-3], leaves(earlier[-1]))
                elif condition := asserted(earlier):
                    yield Guard(condition, True, True)
        node = parent
