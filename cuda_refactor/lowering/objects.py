"""How objects come to be: initialisers, constructors, `new` and `delete`."""

from cuda_refactor.ir.instructions import (
    ANY_FIELD,
    Alloc,
    Convert,
    Field,
    Free,
    Index,
    Instruction,
    Operand,
    Store,
    Unknown,
)
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, is_parenthesised_list, is_placement, type_of
from cuda_refactor.model.types import ADDRESS, UNSIGNED, Role, Type, TypeKind

from . import implicit
from .builder import Builder
from .calls import emit_call


def initialise(b: Builder, address: Instruction, type_: Type, node: Node, origin: Node) -> list[Node]:
    """Gives the object at `address` its first value. Returns the expressions that it is made from."""
    start, given = len(b.body.instructions), [node]
    if type_.kind is TypeKind.REFERENCE:
        b.emit(Store(address, b.address(node[0] if _is_list(node) else node), type=ADDRESS), origin)
    elif _is_made_in_place(b, node):
        given = _make(b, address, type_, node)
    else:
        b.emit(Store(address, b.converted(b.value(node), type_, node), type=type_), origin)
    b.body.extents[node] = range(start, len(b.body.instructions))
    return given


def _is_list(node: Node) -> bool:
    return len(node.children) == 1 and (node.kind is Kind.INIT_LIST or is_parenthesised_list(node))


def _is_made_in_place(b: Builder, node: Node) -> bool:
    if node.kind is Kind.CAST and node.type.kind is TypeKind.RECORD:
        return _is_made_in_place(b, node[0])
    if node.kind is Kind.CONSTRUCT:
        return not any(call.callee and call.callee.is_method for call in b.program.implicit_calls(node))
    return node.kind is Kind.INIT_LIST or is_parenthesised_list(node)


def temporary_object(b: Builder, node: Node) -> Operand:
    if node.callee and node.callee.is_implicit and len(node.children) == 1 and not node.implicit:
        return Operand(b.value(node[0]))
    temporary = b.temporary(node)
    _make(b, temporary, node.type, node)
    implicit.destroy_at_end_of_scope(b, node, temporary, node.type)
    return Operand(temporary, True)


def _make(b: Builder, address: Instruction, type_: Type, node: Node) -> list[Node]:
    values = node.children
    if node.kind is Kind.CAST:
        return initialise(b, address, type_, node[0], node)
    b.body.addresses[node] = address
    if type_.canonical == "dim3" and values and (len(values) > 1 or type_of(values[0]).is_integer):
        _make_dim3(b, address, node)
    elif node.callee and not node.callee.is_implicit and (values or not node.callee.is_defaulted):
        is_array = type_.kind is TypeKind.ARRAY
        element = (
            b.emit(Index(address, b.constant(None, node), type_.pointee, type=ADDRESS), node) if is_array else address
        )
        emit_call(b, node, Operand(element, True))
    elif len(values) == 1 and _is_copy(type_, node):
        values = initialise(b, address, type_, values[0], node) or values
    elif node.kind is Kind.INIT_LIST:
        _make_aggregate(b, address, type_, node)
    else:  # in a template: the constructor is among the implicit calls, if there is one
        for value in values:
            b.store_anywhere(address, b.value(value), node)
    if not has_no_ifdef(node):
        b.store_anywhere(address, b.emit(Unknown("an #if branch that this build leaves out"), node), node)
    implicit.construct(b, node, address, type_, values)
    for call in implicit.calls_in_role(b, node, Role.CONVERSION) if node.kind is not Kind.INIT_LIST else ():
        if not (call.callee and call.callee.is_method):
            implicit.construct_with(b, call, node, address, type_, values)
    return values


def _is_copy(type_: Type, node: Node) -> bool:
    if node.callee or type_.is_arithmetic or type_.kind is TypeKind.POINTER:
        return True
    return type_of(node[0]).canonical == type_.canonical and type_.kind is not TypeKind.ARRAY


def _make_dim3(b: Builder, address: Instruction, node: Node) -> None:
    sizes = [b.converted(b.value(child), UNSIGNED, child) for child in node.children]
    for position, axis in enumerate("xyz"):
        size = sizes[position] if position < len(sizes) else b.constant(1, node, UNSIGNED)
        b.emit(Store(b.emit(Field(address, axis, type=ADDRESS), node), size, type=UNSIGNED), node)


def _make_aggregate(b: Builder, address: Instruction, type_: Type, node: Node) -> None:
    """Braces may be left out, and a designator names another member. From there on, a value can go anywhere."""
    is_in_step = not type_.is_union
    for position, value in enumerate(node.children):
        member = type_.fields[position] if type_.fields and position < len(type_.fields) else None
        wanted = member.type if member else type_.element if type_.kind is TypeKind.ARRAY else None
        is_in_step = is_in_step and wanted is not None and _fills(value, wanted)
        if is_in_step and wanted:
            if member:
                part = member_of(b, address, member.name, [type_], node)
            else:
                part = b.emit(Index(address, b.constant(position, node), wanted, type=ADDRESS), node)
            initialise(b, part, wanted, value, node)
            continue
        is_designated = value.kind is Kind.OPAQUE and value.type.kind is TypeKind.VOID and bool(value.children)
        value = value[-1] if is_designated else value
        operand = b.operand(value)
        b.store_anywhere(address, b.value_from(operand, value), node)
        if operand.is_address and not value.is_loaded and not (type_.scalar.plain or type_.kind is TypeKind.PARAMETER):
            b.store_anywhere(address, operand.value, node)  # a reference member may be bound to it


def _fills(value: Node, member: Type) -> bool:
    is_scalar = member.is_arithmetic or member.kind in (TypeKind.POINTER, TypeKind.REFERENCE)
    return value.kind is not Kind.OPAQUE and (
        is_scalar or value.kind is Kind.INIT_LIST or type_of(value).canonical == member.canonical
    )


def new(b: Builder, node: Node) -> Instruction:
    """Its children are where to put it, its sizes and its initialiser, as far as it has them."""
    parts, element = node.children, node.type.pointee
    made = parts.pop() if parts and _is_initialiser(parts[-1]) else None
    values = tuple(b.value(part) for part in parts)
    if is_placement(node):
        pointer = next((each for each in values if not each.type.is_arithmetic), None) or b.nothing(node).value
        pointer = b.emit(Convert(pointer, True, type=node.type), node)
    else:
        pointer = b.emit(Alloc(values, type=node.type), node)
    given = []
    if made:
        given = initialise(b, pointer, made.type if made.type.kind is TypeKind.ARRAY else element, made, node)
    implicit.construct(b, node, pointer, element, given)
    return pointer


def _is_initialiser(part: Node) -> bool:
    if part.kind in (Kind.CONSTRUCT, Kind.INIT_LIST) or is_parenthesised_list(part):
        return True
    tokens = part.source.tokens
    closer = tokens.before(part.parent.span.end)
    is_written = tokens.at(part.parent.span.start).text in ("new", "::")
    return is_written and closer.text == ")" and part.outer.start >= tokens.partner(closer).start


def delete(b: Builder, node: Node) -> Instruction:
    pointer, element = b.value(node[-1]), type_of(node[-1]).pointee
    implicit.destroy(b, implicit.destructors(b, node, element), pointer, element, node)
    for call in implicit.calls_in_role(b, node, Role.INITIALISER, Role.CONVERSION):  # an `operator delete`
        implicit.construct_with(b, call, node, pointer, element, ())
    return b.emit(Free(pointer, type=node.type), node)


def member_of(b: Builder, base: Instruction, name: str, owners: list[Type], node: Node) -> Instruction:
    """`owners` are the types that the object can have."""
    name = ANY_FIELD if any(each.is_union for each in owners) or not name.isidentifier() else name
    is_exact = name != ANY_FIELD and all(each.has_independent_fields for each in owners)
    return b.emit(Field(base, name, is_exact, type=ADDRESS), node)
