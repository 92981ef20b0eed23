"""Functions that do nothing but free what they are given, whose calls are releases like any other."""

from dataclasses import dataclass

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from . import library
from .access import is_null, root_variable, type_of
from .effects import side_effect
from .memo import memoised

_STRUCTURE = (Kind.BLOCK, Kind.IF, Kind.FOR, Kind.EMPTY, Kind.RETURN)


@dataclass(frozen=True)
class Releaser:
    frees: frozenset[Node]
    clears: bool
    """It also sets a pointer of its caller's to null."""


@memoised
def releaser(program: Program, function: Function) -> Releaser | None:
    is_seen = not function.source.directives.branches_within(function.span.start, function.span.end)
    has_errors = any(function.span.covers(problem.span) for problem in function.unit.problems)
    if function.result.kind is not TypeKind.VOID or function.is_special or has_errors or not is_seen:
        return None
    choices = function.root.find(Kind.CONDITIONAL) + [each[1] for each in function.root.find(Kind.ASSIGN)]
    chooses_a_pointer = any(not type_of(value).is_arithmetic and not is_null(value) for value in choices)
    if chooses_a_pointer or program.reach(function).recursive:
        return None
    frees: set[Node] = set()
    clears, pending = False, [function.body]
    while pending:
        node = pending.pop()
        if node.kind in _STRUCTURE:
            pending += reversed(node.children)
        elif node.is_statement and (inner := _as_release(program, node)):
            frees.add(node)
            clears |= inner.clears
            pending += node.children
        elif node.is_statement and node.is_op(Kind.ASSIGN, "=") and is_null(node[1]) and _is_freed(node[0], frees):
            own = root_variable(node[0])
            clears |= own is None or not own.is_automatic or own.type.kind is TypeKind.REFERENCE
        elif side_effect(program, node, (function,)):
            return None
    return Releaser(frozenset(frees), clears) if frees else None


def _as_release(program: Program, statement: Node) -> Releaser | None:
    if statement.kind is Kind.DELETE or library.library_name(statement) in library.DEALLOCATORS:
        return Releaser(frozenset([statement]), False) if statement.children else None
    targets = program.targets(statement)
    is_one = statement.kind is Kind.CALL and targets.complete and len(targets.functions) == 1
    return releaser(program, targets.functions[0]) if is_one else None


def _is_freed(pointer: Node, frees: set[Node]) -> bool:
    return pointer.exact and any(release[-1].exact and release[-1].text == pointer.text for release in frees)
