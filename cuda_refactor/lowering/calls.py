"""Calls that are written out, allocations among them."""

from cuda_refactor.ir.instructions import Alloc, Call, Free, Instruction, Launch, Operand, Phi, Store, Trap
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import strip_casts, type_of
from cuda_refactor.model.types import ADDRESS, Role, Type, TypeKind
from cuda_refactor.program.library import library_function
from cuda_refactor.program.library_calls import DEALLOCATORS, MAXIMA, MINIMA, is_malloc, library_name

from . import implicit
from .builder import Builder

_ANY_ALIGNMENT = 1 << 30
_NEVER_RETURN = ("__trap", "__builtin_trap", "exit", "abort", "__assert_fail", "__assertfail")


def call(b: Builder, node: Node, as_value: bool) -> Operand:
    name, count = library_name(node), len(node.children)
    if is_malloc(node):
        sizes, alignment = tuple(map(b.value, node.children)), (node[1].value or _ANY_ALIGNMENT) if count > 1 else 0
        is_fixed = count == 1 or not b.program.names(b.function.unit).is_configurable(node[1].text)
        return Operand(b.emit(Alloc(sizes, alignment if is_fixed else _ANY_ALIGNMENT, type=node.type), node))
    if (name, count) == ("cudaMalloc", 2):
        target, pointer = b.value(node[0]), b.emit(Alloc((b.value(node[1]),), type=ADDRESS), node)
        b.emit(Store(target, pointer, type=type_of(strip_casts(node[0])).pointee), node)
        return Operand(b.constant(None, node, node.type))
    if name in DEALLOCATORS and count == 1:
        return Operand(b.emit(Free(b.value(node[0]), type=node.type), node))
    if name in ("move", "forward") and count == 1:
        return b.operand(node[0], as_value)
    if name in MINIMA + MAXIMA and count == 2 and not as_value and _may_return_reference(node):
        return Operand(b.emit(Phi(None, b.address(node[0]), b.address(node[1]), type=ADDRESS), node), True)
    made = emit_call(b, node, _receiver(b, node))
    if name in _NEVER_RETURN:
        b.end(Trap(), node)
    if made.returns_address or not implicit.destructors(b, node, node.type):
        return Operand(made, made.returns_address)
    temporary = b.spilled(made, node)
    implicit.destroy_at_end_of_scope(b, node, temporary, node.type)
    return Operand(temporary, True)


def _may_return_reference(node: Node) -> bool:
    callee = node.callee
    return callee is not None and (callee.returns_reference or (callee.parameters is None and "std" in node.text))


def emit_call(b: Builder, node: Node, receiver: Operand | None) -> Call:
    callee, known = node.callee, library_function(node.callee)
    takes_copies = _is_by_value(node) or (
        known is not None and known.takes_copies and not (callee and callee.candidates)
    )
    parameters = callee.parameters if callee else None
    arguments = []
    for position, argument in enumerate(node.arguments):
        wanted = parameters[position] if parameters and position < len(parameters) else None
        is_hidden = parameters is None and not takes_copies
        is_bound = wanted is not None and wanted.kind is TypeKind.REFERENCE
        arguments.append(_argument(b, argument, wanted, is_hidden or (is_bound and not _is_copied(node, wanted))))
    for default in implicit.calls_in_role(b, node, Role.INITIALISER) if node.kind is Kind.CALL else ():
        b.emit(Call(default.callee, (), implicit=default, is_positional=False), node)
    if known is not None and known.is_pure and node.name in MINIMA + MAXIMA:
        returns_address = False
    else:
        returns_address = callee.returns_reference if callee and parameters is not None else not takes_copies
    type_ = ADDRESS if returns_address else node.type
    has_pack = any(each.kind is Kind.OPAQUE and each.text.endswith("...") for each in node.arguments)
    made = Call(
        callee, tuple(arguments), receiver, returns_address, None, not has_pack, b.handler is not None, type=type_
    )
    b.emit(made, node)
    b.may_throw(node)
    return made


def _is_by_value(node: Node) -> bool:
    """It is a call through a pointer to a function that takes and returns no reference."""
    signature = type_of(node[0]).canonical if node.is_op(Kind.CALL, "()") else ""
    return signature.endswith(")") and not any(part in signature for part in ("&", "lambda", "type-parameter"))


def _is_copied(node: Node, wanted: Type | None) -> bool:
    """A library function in the table only reads what it takes by `const` reference."""
    known = library_function(node.callee)
    return known is not None and not known.is_observer and wanted is not None and wanted.value.const


def _argument(b: Builder, node: Node, wanted: Type | None, by_address: bool) -> Operand:
    type_ = type_of(node)
    if not by_address or type_.kind is TypeKind.ARRAY:
        value = b.value(node)
        return Operand(b.converted(value, wanted, node) if wanted and wanted.is_arithmetic else value)
    return Operand(b.address(node), True, wanted is not None and wanted.value.const and type_.has_independent_fields)


def _receiver(b: Builder, node: Node) -> Operand | None:
    if node.op not in (".", "->", "()"):
        return None
    if node.op == "->":
        address, type_ = b.value(node[0]), type_of(node[0]).pointee
    else:
        address, type_ = b.address(node[0]), type_of(node[0])
    return Operand(address, True, node.callee is not None and node.callee.is_const and type_.has_independent_fields)


def launch(b: Builder, node: Node) -> Instruction:
    return b.emit(Launch(tuple(b.value(child) for child in node.children)), node)
