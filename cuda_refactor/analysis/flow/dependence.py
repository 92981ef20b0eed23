"""What code reads and writes, and whether it may run earlier than it does."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cuda_refactor.analysis.memory.aliasing import Place, may_alias
from cuda_refactor.analysis.memory.pointers.cells import (
    READ,
    UNKNOWN,
    VOLATILE,
    WRITE,
    WRITES,
    Action,
    Cell,
    Effect,
    Region,
    alias_class,
)
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.templates import concrete_types

from .running import code_run_by

_CHANGES = (*WRITES, Action.FREE)
_TOTAL = (
    *(ir.Const, ir.Symbol, ir.Param, ir.Builtin, ir.Unary, ir.Compare, ir.Convert, ir.Phi, ir.FunctionAddress),
    *(ir.Closure, ir.Local, ir.Global, ir.Declare, ir.Load, ir.Store, ir.Jump, ir.Branch, ir.Fork, ir.Return),
)


class MemoryAccess(NamedTuple):
    node: Node
    """The lvalue, or the call that makes the access."""
    place: Place
    alias_class: str
    is_write: bool


def dependence(
    first: Sequence[MemoryAccess], second: Sequence[MemoryAccess]
) -> tuple[MemoryAccess, MemoryAccess] | None:
    """Two accesses whose order matters: they may touch the same memory, and one of them writes it."""
    for one in {each[1:]: each for each in first}.values():
        for other in second:
            if (one.is_write or other.is_write) and may_alias(*one[1:3], *other[1:3]):
                return one, other
    return None


def accesses(frame: Frame, code: Sequence[ir.Instruction]) -> list[MemoryAccess]:
    """With those of callees. A lambda's body counts where it is called."""
    found = []
    for at in (each for each in code if each.block.closure is code[0].block.closure):
        if isinstance(at, ir.Declare):
            found += lvalue_accesses(frame, at.origin, is_write=True)
        effects = frame.graph.effects_of(at) | ({(UNKNOWN, READ)} if _may_be_a_view(frame, at) else set())
        for cell, effect in ((cell, WRITE if effect == VOLATILE else effect) for cell, effect in effects):
            if effect.action in (Action.READ, *_CHANGES) and not _is_local_to_a_lambda(frame, at, cell):
                found += [
                    MemoryAccess(node, place, effect.text, effect.action in _CHANGES)
                    for node in _lvalues(frame, at, cell)
                    for place in frame.places(cell)
                ]
    return found


def lvalue_accesses(frame: Frame, lvalue: Node, *, is_write: bool) -> list[MemoryAccess]:
    """Those that a load from it, or a store to it, would make."""
    address, type_ = frame.body.addresses.get(lvalue), lvalue.type if lvalue.variable else type_of(lvalue)
    places = frame.locate(address, (), type_).places if address else ()
    return [MemoryAccess(lvalue, place, alias_class(type_), is_write) for place in places]


def _may_be_a_view(frame: Frame, load: ir.Instruction) -> bool:
    """A template with no instantiation shows no calls for the operators of a class."""
    is_generic = isinstance(load, ir.Load) and load.type.kind is TypeKind.PARAMETER and load.origin.variable is not None
    return is_generic and not concrete_types(frame.program, frame.function, load.type)


def _is_local_to_a_lambda(frame: Frame, call: ir.Instruction, cell: Cell) -> bool:
    if call not in frame.graph.lambdas_run or cell.object.region is not Region.LOCAL:
        return False
    mentions = (each for each in frame.body.instructions if isinstance(each, ir.Local) and each.slot == cell.object.key)
    home = next((each.block.closure for each in mentions), None)
    return home is not None and not home.contains(call.origin)


def _lvalues(frame: Frame, at: ir.Instruction, cell: Cell) -> list[Node]:
    """What a callee does to a reference argument is put down to that argument, unless it follows pointers."""
    if not isinstance(at, ir.Call) or cell == UNKNOWN:
        return [at.origin]
    addresses = [each.value for each in at.arguments if each.is_address]
    given = [each.origin for each in addresses if any(c.object == cell.object for c in frame.graph.targets(each))]
    follows_pointers = (_may_follow_pointer(frame, each) for each in (at, *_callee_code(frame, at.origin)))
    return given if given and not any(follows_pointers) else [at.origin]


def _callee_code(frame: Frame, node: Node) -> list[ir.Instruction]:
    return code_run_by(frame.program, node)[len(frame.body.code_of(node)) :]


def may_synchronise(frame: Frame, code: Sequence[ir.Instruction]) -> bool:
    """Whether other threads' stores may be ordered after it: by a barrier, a fence, an atomic or unknown code."""
    effects = (each for at in code for each in frame.graph.effects_of(at))
    return any(
        effect == VOLATILE or effect.action is Action.ATOMIC or (cell == UNKNOWN and _is_any_write(effect))
        for cell, effect in effects
    )


def _is_any_write(effect: Effect) -> bool:
    """Unlike a store of some type through an unknown pointer."""
    return effect.action in WRITES and not effect.text


def speculation_hazard(frame: Frame, node: Node, ignored: Collection[Node] = ()) -> Node | None:
    """A part that could fault or hang if the node ran where it does not now."""
    code, program = frame.body.code_of(node), frame.program
    found = [each.origin for each in code if not _is_total(frame, each) or _loads_reference(each)]
    found += [each.node for each in accesses(frame, code) if not each.place.is_distinct]
    recurs = any(program.reach(callee).recursive for callee in program.run_by(*node.walk()))
    if recurs or any(not _is_total(frame, each) or _jumps_back(each) for each in _callee_code(frame, node)):
        found.append(node)
    return next((each for each in found if not any(part.contains(each) for part in ignored)), None)


def _is_total(frame: Frame, at: ir.Instruction) -> bool:
    """Whether it is defined for all operands, apart from the memory that it touches and the code that it calls."""
    match at:
        case ir.Call() | ir.Field():
            return not _may_follow_pointer(frame, at)
        case ir.Binary():
            return not _may_divide_by_zero(at)
        case ir.Return(None):
            body, function = body_of(frame.program, at.origin.function), at.origin.function
            return at not in body.returns or function.result.kind is TypeKind.VOID
        case _:
            return isinstance(at, _TOTAL)


def _may_follow_pointer(frame: Frame, at: ir.Instruction) -> bool:
    if isinstance(at, ir.Call):
        return frame.program.calls_unknown(at.origin)
    return isinstance(at, ir.Index) or (isinstance(at, ir.Field) and at.origin.op == "->")


def _loads_reference(at: ir.Instruction) -> bool:
    """People bind `out[t]` before they test `t`."""
    variable = at.address.variable if isinstance(at, ir.Load) and isinstance(at.address, ir.Local) else None
    is_reference = variable is not None and variable.type.kind is TypeKind.REFERENCE
    return is_reference and variable not in at.origin.function.parameters


def _may_divide_by_zero(at: ir.Binary) -> bool:
    if at.operator not in ("/", "%"):
        return False
    return not at.right.origin.value and TypeKind.FLOAT not in (at.left.type.kind, at.right.type.kind)


def _jumps_back(at: ir.Instruction) -> bool:
    targets = at.block.successors if isinstance(at, ir.TERMINATORS) else []
    return any(block.instructions[0].index <= at.index for block in targets)


def is_in_memory(body: Body, node: Node) -> bool:
    """Whether it is an lvalue that is not a local variable, a field of one, or a constant."""
    address = body.addresses.get(node)
    match ir.split_fields(address)[0] if address and address.origin is node else None:
        case ir.Global(_, variable):
            return not variable.type.const and variable.type.kind is not TypeKind.ARRAY
        case base:
            return isinstance(base, ir.Index | ir.Load | ir.Param)
