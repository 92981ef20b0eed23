"""Functions that do nothing but free what they are given, whose calls are releases like any other."""

from dataclasses import dataclass

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_null, root_variable, strip_casts, type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library_calls import DEALLOCATORS, library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from .effects import side_effect

_STRUCTURE = (Kind.BLOCK, Kind.IF, Kind.FOR, Kind.EMPTY, Kind.RETURN)


@dataclass(frozen=True)
class Releaser:
    frees: frozenset[Node]
    clears: bool
    """It also sets a pointer of its caller's to null."""


@memoised
def releaser(program: Program, function: Function) -> Releaser | None:
    is_seen = not function.source.directives.branches_within(function.span.start, function.span.end)
    has_errors = bool(function.problems)
    if function.result.kind is not TypeKind.VOID or function.is_special or has_errors or not is_seen:
        return None
    reach = program.reach(function)
    if reach.recursive or any(map(_chooses_a_pointer, reach.functions)):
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
        elif node.is_statement and node.is_op(Kind.ASSIGN, "=") and _clears_what_is_freed(program, node, frees):
            own = root_variable(node[0])
            clears |= own is None or not own.is_automatic or own.type.kind is TypeKind.REFERENCE
        elif side_effect(program, node, (function,)):
            return None
    return Releaser(frozenset(frees), clears) if frees else None


def _pointers(values: list[Node]) -> list[Node]:
    return [value for value in values if not type_of(value).is_arithmetic and not is_null(value)]


def _chooses_a_pointer(function: Function) -> bool:
    """Whether pointers from several places can meet in one, so that a release is of any of them."""
    root = function.root
    gatherings = [node.children for node in root.find(Kind.INIT_LIST, Kind.CONSTRUCT)]
    gatherings += [call.children for call in _pointers(root.find(Kind.CALL)) if not call.is_statement]
    gatherings.append([value for statement in root.find(Kind.RETURN) for value in statement.children])
    choices = root.find(Kind.CONDITIONAL) + [assignment[1] for assignment in root.find(Kind.ASSIGN)]
    return bool(_pointers(choices)) or any(len(_pointers(values)) > 1 for values in gatherings)


def _as_release(program: Program, statement: Node) -> Releaser | None:
    if statement.kind is Kind.DELETE or library_name(statement) in DEALLOCATORS:
        return Releaser(frozenset([statement]), False) if statement.children else None
    targets = program.targets(statement)
    is_one = statement.kind is Kind.CALL and targets.complete and len(targets.functions) == 1
    return releaser(program, targets.functions[0]) if is_one else None


def _freed_by(program: Program, release: Node) -> list[Node]:
    """The operands that are themselves freed, unlike a length or another pointer that goes along."""
    if release.kind is Kind.DELETE or library_name(release) in DEALLOCATORS:
        return [strip_casts(release[-1])]
    callee = program.targets(release).functions[0]
    inner = releaser(program, callee)
    freed = {pointer.variable for each in (inner.frees if inner else ()) for pointer in _freed_by(program, each)}
    pairs = zip(release.arguments, callee.parameters, strict=False)
    return [strip_casts(argument) for argument, parameter in pairs if parameter in freed]


def _clears_what_is_freed(program: Program, assignment: Node, frees: set[Node]) -> bool:
    target, value = assignment.children
    freed = (pointer for release in frees for pointer in _freed_by(program, release) if pointer.exact)
    is_freed = any((pointer.text, pointer.variable) == (target.text, target.variable) for pointer in freed)
    return target.exact and is_null(value) and is_freed
