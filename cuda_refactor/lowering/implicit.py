"""Calls that no expression names: destructors, conversions, initialisers, and the operators of instantiations."""

from collections.abc import Iterable, Sequence

from cuda_refactor.ir.instructions import ANY_FIELD, Call, Field, Instruction, Load, Local, Operand, Phi, Unknown
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import ADDRESS, Callee, ImplicitCall, Role, Type, TypeKind
from cuda_refactor.program.classes import optional_destructor
from cuda_refactor.program.library import library_function

from .builder import Builder

_MAKE_AN_OBJECT = (Kind.VARIABLE, Kind.NEW, Kind.INIT_LIST)


def calls_in_role(b: Builder, node: Node, *roles: Role) -> list[ImplicitCall]:
    """Without those on a library's classes of numbers, which do what the built-in operators do."""
    return [call for call in b.program.implicit_calls(node) if call.role in roles and not _is_on_numbers(call.callee)]


def _is_on_numbers(callee: Callee | None) -> bool:
    known = library_function(callee)
    return known is not None and not known.is_observer


def _is_constructor(callee: Callee) -> bool:
    return callee.qualified_name.split("::")[-2:][0] == callee.name and "::" in callee.qualified_name


def _object_for(b: Builder, call: ImplicitCall, address: Instruction, type_: Type, node: Node) -> Operand:
    """The object itself, or any part of it if the call is for another class."""
    owner = call.callee.qualified_name.rpartition("::")[0] if call.callee else ""
    is_whole = owner == type_.scalar.canonical.partition("<")[0] and type_.kind is not TypeKind.ARRAY
    return Operand(address if is_whole else b.emit(Field(address, ANY_FIELD, False, type=ADDRESS), node), True)


def _evaluated(b: Builder, nodes: Iterable[Node]) -> tuple[Operand, ...]:
    """The addresses of expressions that have just been lowered."""
    found = []
    for node in nodes:
        address, value = b.body.addresses.get(node), b.body.values.get(node)
        if address and type_of(node).kind is TypeKind.ARRAY:
            found.append(Operand(address))
        elif address and not node.is_loaded:
            found.append(Operand(address, True))
        elif value:
            found.append(Operand(b.spilled(value, node), True))
    return tuple(found)


def construct(b: Builder, node: Node, address: Instruction, type_: Type, given: Sequence[Node] = ()) -> None:
    """Runs the constructors and initialisers that `node` implies for the object that it makes from `given`."""
    roles = (Role.INITIALISER, Role.CONVERSION) if node.kind in _MAKE_AN_OBJECT else (Role.INITIALISER,)
    for call in calls_in_role(b, node, *roles):
        construct_with(b, call, node, address, type_, given)


def construct_with(
    b: Builder, call: ImplicitCall, node: Node, address: Instruction, type_: Type, given: Sequence[Node]
) -> None:
    arguments = _evaluated(b, given)
    if call.callee and call.callee.is_method:  # it converts one of the values
        for argument in arguments:
            b.store_anywhere(address, b.emit(Call(call.callee, (), argument, implicit=call), node), node)
        return
    is_on_object = call.callee is None or _is_constructor(call.callee)
    receiver = _object_for(b, call, address, type_, node) if is_on_object else None
    b.emit(Call(call.callee, arguments, receiver, implicit=call, is_positional=False), node)


def destructors(b: Builder, node: Node, type_: Type) -> list[ImplicitCall]:
    found = calls_in_role(b, node, Role.DESTRUCTOR)
    if type_.scalar.kind is TypeKind.RECORD and (name := optional_destructor(b.function.unit, type_.scalar)):
        description = f"the destructor that `{name}` has in an #if branch that this build leaves out"
        found.append(ImplicitCall(Role.DESTRUCTOR, None, description))
    return found


def destroy(b: Builder, calls: list[ImplicitCall], address: Instruction, type_: Type, node: Node) -> None:
    for call in calls:
        b.emit(Call(call.callee, (), _object_for(b, call, address, type_, node), implicit=call), node)


def destroy_at_end_of_scope(b: Builder, node: Node, local: Local, type_: Type) -> None:
    if calls := destructors(b, node, type_):
        b.clean_ups.append(
            lambda: destroy(b, calls, b.emit(Local(local.slot, local.variable, type=ADDRESS), node), type_, node)
        )


def with_overloads(b: Builder, node: Node, result: Operand) -> Operand:
    """In an instantiation, an operator can be a call, and a value can go through a conversion."""
    for call in calls_in_role(b, node, Role.OPERATOR):
        operands = _evaluated(b, node.children)
        is_method = bool(operands) and (call.callee is None or call.callee.is_method)
        receiver = operands[0] if is_method else None
        chosen = Call(call.callee, operands[is_method:], receiver, True, call, type=ADDRESS)
        result = _either(b, node, result, b.emit(chosen, node))
    conversions = [] if node.kind in _MAKE_AN_OBJECT else calls_in_role(b, node, Role.CONVERSION)
    if node.kind is Kind.CONSTRUCT:  # its constructors have run
        conversions = [call for call in conversions if call.callee and call.callee.is_method]
    for call in conversions:
        source = Operand(b.address_from(result, node), True)
        if call.callee and call.callee.is_method:
            converted: Instruction = b.emit(Call(call.callee, (), source, True, call, type=ADDRESS), node)
            if len(conversions) == 1 and node.kind is Kind.CONSTRUCT:
                return Operand(converted, True)
        else:
            converted = b.temporary(node)
            given = (source, *_evaluated(b, node.children if node.kind is Kind.CAST else ()))
            b.emit(Call(call.callee, given, Operand(converted, True), implicit=call, is_positional=False), node)
            destroy_at_end_of_scope(b, node, converted, node.type)
        result = _either(b, node, result, converted)
    return result


def _either(b: Builder, node: Node, first: Operand, address: Instruction) -> Operand:
    if first.is_address:
        return Operand(b.emit(Phi(None, first.value, address, type=ADDRESS), node), True)
    return Operand(b.emit(Phi(None, first.value, b.emit(Load(address), node), type=first.value.type), node))


def instantiated_types(node: Node) -> list[Type]:
    known = node.function.unit.instantiated_calls
    found = known.types.get(node.variable.span if node.variable else node.span, ()) if known else ()
    return list(found)


def may_be_reference(node: Node) -> bool:
    """Whether a template's argument makes what this declaration or initialiser sets a reference, or gives it one."""
    known = node.function.unit.instantiated_calls
    if node.initialises:
        calls = (call for each in known.calls.values() for call in each) if known else ()
        return any(call.description == f"the reference member `{node.initialises.name}`" for call in calls)
    types = instantiated_types(node) if node.variable else []
    return any(each.kind is TypeKind.REFERENCE or not each.has_independent_fields for each in types)


def bind_references(b: Builder, node: Node, type_: Type, given: Sequence[Node]) -> None:
    if type_.is_dependent and type_.kind is not TypeKind.REFERENCE and may_be_reference(node):
        lvalues = (b.body.addresses.get(each) for each in given if not each.is_loaded)
        b.emit(Unknown("a reference that only an instantiation shows", tuple(filter(None, lvalues))), node)
