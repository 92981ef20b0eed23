"""Expressions. An lvalue becomes its address, and is loaded where its value is wanted."""

from cuda_refactor.ir.instructions import (
    THIS,
    Binary,
    Branch,
    Builtin,
    Compare,
    Convert,
    Field,
    FunctionAddress,
    Index,
    Instruction,
    Load,
    Operand,
    Param,
    Phi,
    Store,
    Unary,
)
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_parenthesised_list, type_of
from cuda_refactor.model.types import ADDRESS, BOOL, INT, Storage, Type, TypeKind
from cuda_refactor.program.library_calls import is_malloc, library_name
from cuda_refactor.program.names import TYPE_WORDS

from . import calls, objects, unknown
from .builder import Builder, pointer_to
from .closures import closure
from .implicit import instantiated_types, with_overloads
from .objects import member_of
from .symbols import named_constant, unnamed_constant

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_WORDS_OF_A_VALUE_CAST = TYPE_WORDS | {"(", ")", "<", ">", "*", "static_cast", "reinterpret_cast", "auto"}


def expression(b: Builder, node: Node, as_value: bool) -> Operand:
    start = len(b.body.instructions)
    named = named_constant(b.program.names(b.function.unit), node)
    if named and node.child_indices:
        _meaning(b, node, as_value)  # Clang gives `(count++, 4)` a value too
    result = Operand(b.emit(named, node)) if named else _meaning(b, node, as_value)
    (b.body.addresses if result.is_address else b.body.values)[node] = result.value
    result = with_overloads(b, node, result)
    b.body.extents[node] = range(start, len(b.body.instructions))
    return result


def _meaning(b: Builder, node: Node, as_value: bool) -> Operand:
    match node.kind:
        case Kind.NAME:
            return _name(b, node)
        case Kind.LITERAL | Kind.SIZEOF:
            return Operand(b.emit(unnamed_constant(b.program.names(b.function.unit), node), node))
        case Kind.NULL:
            return Operand(b.constant(0, node, ADDRESS))
        case Kind.FUNCTION_NAME if node.callee:
            return Operand(b.emit(FunctionAddress(node.callee, type=ADDRESS), node))
        case Kind.BUILTIN:
            return Operand(b.emit(Builtin(node.name, type=node.type), node))
        case Kind.THIS:
            return Operand(b.emit(Param(THIS, type=ADDRESS), node))
        case Kind.MEMBER:
            return Operand(_member(b, node), True)
        case Kind.INDEX:
            base, offset = reversed(node.children) if type_of(node[1]).is_indexable else node.children
            return Operand(b.emit(Index(_pointer(b, base), b.value(offset), type_of(node), type=ADDRESS), node), True)
        case Kind.UNARY:
            return _unary(b, node, as_value)
        case Kind.BINARY:
            return _binary(b, node, as_value)
        case Kind.ASSIGN:
            return _assignment(b, node, as_value)
        case Kind.CONDITIONAL:
            return _conditional(b, node, as_value)
        case Kind.CAST:
            return _cast(b, node, as_value)
        case Kind.CALL:
            return calls.call(b, node, as_value)
        case Kind.LAUNCH:
            return Operand(calls.launch(b, node))
        case Kind.CONSTRUCT | Kind.INIT_LIST:
            return objects.temporary_object(b, node)
        case Kind.NEW:
            return Operand(objects.new(b, node))
        case Kind.DELETE if node.children:
            return Operand(objects.delete(b, node))
        case Kind.LAMBDA:
            return Operand(closure(b, node))
        case Kind.OPAQUE if _is_constant(node):
            return Operand(b.emit(unnamed_constant(b.program.names(b.function.unit), node), node))
        case Kind.OPAQUE if is_parenthesised_list(node):
            return objects.temporary_object(b, node)
        case _:
            return unknown.construct(b, node)


def _is_constant(node: Node) -> bool:
    """Such as a type trait, or `__func__`."""
    is_text = node.type.kind is TypeKind.ARRAY and node.type.const
    return (node.value is not None or is_text) and all(each.kind in (Kind.OPAQUE, Kind.LITERAL) for each in node.walk())


def _name(b: Builder, node: Node) -> Operand:
    variable = node.variable
    assert variable is not None
    if variable.constant is not None and not variable.is_automatic:  # a static constant or an enumerator of its own
        declaration = b.function.declaration(variable)
        if declaration and declaration.initialiser:
            return Operand(b.converted(b.value(declaration[-1]), variable.type, node))
        return Operand(b.constant(variable.constant, node, variable.type))
    address = b.variable(variable, node)
    if variable.type.kind is TypeKind.REFERENCE:
        return Operand(b.emit(Load(address, type=ADDRESS), node), True)
    # An `extern __shared__` pointer is meant as an array.
    return Operand(
        address, variable.storage is not Storage.DYNAMIC_SHARED or variable.type.kind is not TypeKind.POINTER
    )


def _pointer(b: Builder, node: Node) -> Instruction:
    """The value of what is subscripted or dereferenced. A template can hide whether that is an array."""
    is_copy = node.variable is not None and node.variable.type.kind is not TypeKind.REFERENCE
    if type_of(node).is_indexable or (is_copy and node.variable and node.variable.storage is Storage.PARAMETER):
        return b.value(node)
    operand, kinds = b.operand(node), {each.value.kind for each in instantiated_types(node)}
    if operand.is_address and kinds == {TypeKind.ARRAY}:
        return operand.value
    value = b.value_from(operand, node)
    if not operand.is_address or (kinds and TypeKind.ARRAY not in kinds):
        return value
    return b.emit(Phi(None, value, operand.value, type=ADDRESS), node)


def _member(b: Builder, node: Node) -> Instruction:
    if node.op == "->":
        base, owner = _pointer(b, node[0]), type_of(node[0]).pointee
    else:
        base, owner = b.address(node[0]), type_of(node[0])
    owners = [owner]
    if owner.is_dependent and node[0].kind is not Kind.THIS:
        owners = [each.value.pointee if node.op == "->" else each.value for each in instantiated_types(node[0])]
    return member_of(b, base, node.name, owners, node)


def _unary(b: Builder, node: Node, as_value: bool) -> Operand:
    inner = node[0]
    if node.op == "*":
        pointer = _pointer(b, inner)
        return Operand(b.emit(Index(pointer, b.constant(0, node), type_of(node), type=ADDRESS), node), True)
    if node.op == "&":
        if inner.kind is Kind.FUNCTION_NAME:
            return Operand(b.value(inner))
        # `(&v.x)[1]` is how people reach `v.y`.
        spills = inner.kind is Kind.MEMBER and inner.type.kind not in (
            TypeKind.POINTER,
            TypeKind.RECORD,
            TypeKind.ARRAY,
        )
        return Operand(b.emit(Convert(b.address(inner), spills, type=type_of(node)), node))
    if node.op in ("+", "-", "~", "!"):
        value = b.value(inner)
        return Operand(value if node.op == "+" else b.emit(Unary(node.op, value, type=node.type), node))
    address = b.address(inner)
    old, new = _update(b, node, address, node.op[-1], b.constant(1, node))
    return Operand(old) if node.op.startswith("post") else Operand(new) if as_value else Operand(address, True)


def _assignment(b: Builder, node: Node, as_value: bool) -> Operand:
    target, source = node.children
    value = unknown.if_extended(b, b.value(source), node)
    address, type_ = b.address(target), type_of(target)
    if node.op == "=":
        value = b.converted(value, type_, source)
        b.emit(Store(address, value, type=type_), target)
    else:
        _, value = _update(b, node, address, node.op[:-1], value)
    is_truncated = isinstance(address, Field) and not address.is_exact
    return Operand(value) if as_value and not is_truncated else Operand(address, True)


def _update(
    b: Builder, node: Node, address: Instruction, operator: str, amount: Instruction
) -> tuple[Instruction, Instruction]:
    """Returns the old value and the new."""
    target, type_ = node[0], type_of(node[0])
    b.body.values[target] = old = b.emit(Load(address, type=type_), target)
    wide = INT if type_.is_integer and (type_.size or 0) < 4 else type_
    if type_.is_integer and (amount.type.kind is TypeKind.FLOAT or operator in ("/", "%")):
        wide = amount.type  # Clang has converted it to the common type
    new = _arithmetic(b, node, operator, (b.converted(old, wide, node), wide), (amount, amount.type), wide)
    new = b.converted(new, type_, node)
    b.emit(Store(address, new, type=type_), target)
    return old, new


def _binary(b: Builder, node: Node, as_value: bool) -> Operand:
    if node.op == ",":
        b.operand(node[0])
        return b.operand(node[1], as_value)
    left = b.value(node[0])
    if node.op in ("&&", "||"):
        second, after = b.new_block(node), b.new_block(node)
        b.end(Branch(left), node, *((second, after) if node.op == "&&" else (after, second)), then=second)
        right = b.value(node[1])
        b.jump(after, node)
        arms = (right, left) if node.op == "&&" else (left, right)
        return Operand(b.emit(Phi(left, *arms, node.op, type=BOOL), node))
    right = b.value(node[1])
    if node.op in _COMPARISONS:
        return Operand(b.emit(Compare(node.op, left, right, type=BOOL), node))
    return Operand(_arithmetic(b, node, node.op, (left, type_of(node[0])), (right, type_of(node[1])), type_of(node)))


Typed = tuple[Instruction, Type]


def _arithmetic(b: Builder, node: Node, operator: str, left: Typed, right: Typed, type_: Type) -> Instruction:
    if operator not in ("+", "-") or left[1].is_indexable == right[1].is_indexable:
        return b.emit(Binary(operator, left[0], right[0], type=type_), node)
    (pointer, pointer_type), (offset, _) = (left, right) if left[1].is_indexable else (right, left)
    if operator == "-":
        offset = b.emit(Unary("-", offset, type=offset.type), node)
    return b.emit(Index(pointer, offset, pointer_type.pointee, type=type_), node)


def _conditional(b: Builder, node: Node, as_value: bool) -> Operand:
    condition = b.value(node[0])
    first, second, after = (b.new_block(node) for _ in range(3))
    b.end(Branch(condition, library_name(node[2]).startswith("__assert")), node, first, second)
    by_address = not as_value and node.type.kind not in (TypeKind.VOID, TypeKind.ARRAY)
    by_address = by_address and not (node[1].is_loaded or node[2].is_loaded)
    arms = []
    for arm, following in ((node[1], second), (node[2], after)):
        arms.append(b.address(arm) if by_address else b.value(arm))
        b.jump(after, node, then=following)
    phi = Phi(condition, arms[0], arms[1], type=ADDRESS if by_address else node.type)
    return Operand(b.emit(phi, node), by_address)


def _cast(b: Builder, node: Node, as_value: bool) -> Operand:
    inner, target = node[0], node.type
    source = type_of(inner)
    if target.kind is TypeKind.VOID:
        b.operand(inner)
        return b.nothing(node)
    if _may_be_to_reference(node) and not (as_value and _is_spelled_as_value(node)):
        operand = b.operand(inner)
        if operand.is_address and (source.canonical == target.canonical or inner.kind is Kind.CONSTRUCT):
            return operand
        if operand.is_address and not _is_spelled_as_value(node):
            return Operand(b.emit(Convert(operand.value, True, type=pointer_to(target)), node), True)
        if operand.is_address and inner.type.is_dependent:  # `(T)x` is `x` itself if T is a reference
            copy = b.spilled(b.emit(Convert(b.value_from(operand, inner), type=target), node), node)
            return Operand(b.emit(Phi(None, copy, operand.value, type=ADDRESS), node), True)
        value = b.value_from(operand, inner)
    else:
        value = b.value(inner)
    pointees = (source.pointee, target.pointee)
    is_retyped = target.kind is TypeKind.POINTER and pointees[0].canonical != pointees[1].canonical
    is_harmless = target.pointee.kind is TypeKind.VOID or all(each.kind is TypeKind.POINTER for each in pointees)
    names_the_element = is_malloc(inner)
    return Operand(b.emit(Convert(value, is_retyped and not is_harmless and not names_the_element, type=target), node))


def _may_be_to_reference(cast: Node) -> bool:
    """Clang gives such a cast the type without the reference, and does not load its operand."""
    if cast[0].is_loaded:
        return False
    return type_of(cast[0]).kind is not TypeKind.ARRAY or not (
        cast.type.kind is TypeKind.POINTER or _is_spelled_as_value(cast)
    )


def _is_spelled_as_value(cast: Node) -> bool:
    words = {token.text for token in cast.source.tokens.between(cast.span.start, cast[0].outer.start)}
    if cast.type.is_dependent or cast[0].type.is_dependent:
        return cast.exact and words.isdisjoint(("&", "&&"))
    return cast.exact and words <= _WORDS_OF_A_VALUE_CAST
