"""Whether code may run earlier than it did, ahead of the tests that protect it."""

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import escapes_from, type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program, with_callees

_BRANCHING = (Kind.CONDITIONAL, Kind.SWITCH, Kind.FOR, Kind.WHILE)
_STOPS = ("__trap", "__builtin_trap", "__assert", "exit", "abort")


def is_conditional(node: Node, within: Node) -> bool:
    """Whether `within` can be evaluated without the part `node`, jumps aside."""
    return any(
        _may_be_skipped(part) for part in (node, *node.ancestors()) if part is not within and within.contains(part)
    )


def _may_be_skipped(node: Node) -> bool:
    parent = node.parent
    if parent.kind in _BRANCHING or parent.is_op(Kind.BINARY, "&&", "||"):
        return node.position > 0
    if parent.kind in (Kind.IF, Kind.RANGE_FOR):
        return node.is_statement
    return parent.kind in (Kind.LAMBDA, Kind.SIZEOF, Kind.OPAQUE, Kind.DO)


def always_reaches(program: Program, first: Node, node: Node) -> bool:
    """Whether `node` is evaluated whenever the statement `first`, earlier in a block around it, begins."""
    earlier = [
        sibling
        for part in (node, *node.ancestors())
        if first.parent.contains(part.parent)
        for sibling in part.parent.children[: part.position]
        if sibling.index >= first.index
    ]
    can_stop = any(library_name(each).startswith(_STOPS) for part in earlier for each in with_callees(program, part))
    return not (is_conditional(node, first.parent) or can_stop or any(map(escapes_from, earlier)))


def may_divide_by_zero(program: Program, code: Node) -> bool:
    """In integers, where that is undefined."""
    return any(
        node.kind in (Kind.BINARY, Kind.ASSIGN)
        and node.op in ("/", "%", "/=", "%=")
        and not node[1].value
        and not any(type_of(side).kind is TypeKind.FLOAT for side in node.children)
        for node in with_callees(program, code)
    )
