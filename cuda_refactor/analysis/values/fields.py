"""The value of a field: of a variable, of a launch's dimensions, or of an object that a caller lends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, strip_copies, type_of
from cuda_refactor.model.types import Storage, Type, TypeKind
from cuda_refactor.program.program import Program

from ..memory.access import Access, access
from ..memory.stores import initialised_member, last_stored
from .reaching import Fields
from .symbolic import Atom, AtomKind, Poly

if TYPE_CHECKING:
    from .frames import Frame

_MAX_CALLS = 8
_AXES = ("x", "y", "z")


def field_value(frame: Frame, node: Node, fields: Fields) -> Poly:
    start = node = strip_copies(node)
    while node.is_op(Kind.MEMBER, ".") and not type_of(node[0]).is_union:
        node, fields = strip_copies(node[0]), (node.name, *fields)
    if node.is_op(Kind.MEMBER, "->"):
        if lent := _lent_object(frame, node[0]):
            return field_value(*lent, (node.name, *fields))
        if node[0].kind is Kind.THIS and not fields and (stored := last_stored(frame.program, node)):
            return frame.converted(frame.value(stored), stored, stored.converted, node.type)
    if node.kind is Kind.CAST and fields and node[0].type.canonical == node.type.canonical:
        return field_value(frame, node[0], fields)
    is_dim3 = node.type.canonical == "dim3" or (node.callee is not None and node.callee.name == "dim3")
    if node.kind in (Kind.CONSTRUCT, Kind.INIT_LIST) and is_dim3 and len(fields) == 1 and fields[0] in _AXES:
        if len(node.children) > 1 or all(map(frame.is_integer, node.children)):
            position = _AXES.index(fields[0])
            return frame.value(node[position]) if position < len(node.children) else Poly(1)
    elif fields and (given := _initial_field(frame, node, fields[0])):
        home, value, type_ = given
        if fields[1:]:
            return field_value(home, value, fields[1:])
        return home.converted(home.value(value), value, value.converted, type_)
    elif node.kind is Kind.NAME and node.variable:
        is_shared = node.variable.storage is Storage.SHARED and node.type.is_integer and not node.type.volatile
        if is_shared and (stored := last_stored(frame.program, node)):  # anything else would be a race
            return frame.converted(frame.value(stored), stored, stored.converted, node.type)
        return frame.variable(node.variable, fields, node)
    key = f"<{start.index}.{'.'.join(fields)}@{frame.key}>"
    return Atom(AtomKind.OPAQUE, key, type=type_of(start), node=start, frame=frame).poly


def _initial_field(frame: Frame, made: Node, name: str) -> tuple[Frame, Node, Type] | None:
    """What an aggregate's list, or a constructor that only initialises, gives a field."""
    fields = made.type.fields or ()
    position = next((at for at, each in enumerate(fields) if each.name == name), None)
    if (
        position is None
        or made.type.is_union
        or fields[position].type.kind is TypeKind.REFERENCE
        or not has_no_ifdef(made)
    ):
        return None
    if made.kind is Kind.INIT_LIST and position < len(made.children):
        earlier = zip(fields[: position + 1], made.children, strict=False)
        is_one_each = all(_fills(value, each.type) for each, value in earlier)
        return (frame, made[position], fields[position].type) if is_one_each else None
    targets = frame.program.targets(made)
    if (
        made.kind is not Kind.CONSTRUCT
        or not targets.complete
        or len(targets.functions) != 1
        or frame.depth > _MAX_CALLS
    ):
        return None
    constructor = targets.functions[0]
    values = [
        each
        for each in constructor.root.children[:-1]
        if each.kind is not Kind.VARIABLE and initialised_member(each) == name
    ]
    uses = [node.parent for node in constructor.root.find(Kind.THIS)]
    is_kept = all(
        use.kind is Kind.MEMBER and (use.name != name or access(frame.program, use) is Access.READ) for use in uses
    )
    is_seen = has_no_ifdef(constructor.root) and not any(map(frame.program.calls_unknown, constructor.nodes))
    return (
        (frame.enter(made, constructor), values[0], fields[position].type) if values and is_kept and is_seen else None
    )


def _fills(value: Node, member: Type) -> bool:
    """Whether a value in a list sets just this member. Braces may be left out, and a designator names another."""
    is_scalar = member.is_arithmetic or member.kind is TypeKind.POINTER
    return value.kind is not Kind.OPAQUE and (
        is_scalar or value.kind is Kind.INIT_LIST or value.type.canonical == member.canonical
    )


def _lent_object(frame: Frame, pointer: Node) -> tuple[Frame, Node] | None:
    """What `this` or a parameter points to in a caller, if nothing changes that during the call."""
    caller, call, parameters = frame.caller, frame.call, frame.function.parameters
    if caller is None or call is None or frame.launch:
        return None
    if pointer.kind is Kind.THIS:
        return (caller, call[0]) if call.op == "." and _only_reads(frame.program, call) else None
    if pointer.variable not in parameters[: len(frame.arguments)] or pointer.variable is None:
        return None
    given = frame.arguments[parameters.index(pointer.variable)]
    if frame.changes(pointer.variable) != []:
        return None
    if not given.is_op(Kind.UNARY, "&"):
        return _lent_object(caller, given)
    return (caller, given[0]) if given[0].variable and caller.changes(given[0].variable) == [] else None


def _only_reads(program: Program, call: Node) -> bool:
    return access(program, call[0]) is Access.READ
