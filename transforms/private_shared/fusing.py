"""Whether a value that stays in a register can round differently.

The store to shared memory rounds a product. Without it, the compiler may fuse that product into a sum that reads it.
It sees products in more places than the text does: in helpers, intrinsics, divisions and memory that was just stored.
So this lists what is known to be no product, and what is known to be no sum.
"""

from cuda_refactor.analysis.flow.accesses import Accesses, MemoryAccess, is_input, is_output
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Function
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types


def may_fuse(frame: Frame, accesses: Accesses) -> bool:
    floats = [
        each for each in accesses.all if not _has_only_integers(frame.program, frame.function, type_of(each.node))
    ]
    if not any(_may_reach_a_sum(access) for access in floats):
        return False
    stores = [access.instruction for access in floats if access.writes]
    sources = reachable(stores, lambda value: _passed_on(frame, value, accesses) or [])
    return any(_passed_on(frame, value, accesses) is None for value in sources)


def _has_only_integers(program: Program, function: Function, type_: Type) -> bool:
    def is_integral(each: Type) -> bool:
        if each.scalar.kind is TypeKind.RECORD:  # a half keeps its bits in an integer
            fields = None if each.scalar.canonical.startswith("__") else each.scalar.fields
            return fields is not None and all(is_integral(field.type) for field in fields)
        return each.scalar.is_integer or each.scalar.kind is TypeKind.POINTER

    types = concrete_types(program, function, type_)
    return types is not None and all(map(is_integral, types))


def _may_reach_a_sum(access: MemoryAccess) -> bool:
    """Unless the value is only compared, or copied to memory that the kernel never reads."""
    frame, users = access.frame, access.frame.body.users
    if not isinstance(access.instruction, ir.Load):
        return not (isinstance(access.instruction, ir.Store) and access.node.parent.is_statement)
    load: ir.Instruction = access.instruction
    copies = reachable([load], lambda value: (user for user in users.get(value, ()) if isinstance(user, ir.Convert)))
    return not all(
        isinstance(user, ir.Convert | ir.Compare) or (isinstance(user, ir.Store) and is_output(frame, user.address))
        for value in copies
        for user in users.get(value, ())
    )


def _passed_on(frame: Frame, value: ir.Instruction, accesses: Accesses) -> list[ir.Instruction] | None:
    """What reaches the value without being rounded again. None if it may be a product."""
    if value.type.is_integer:
        return []
    match value:
        case ir.Const() | ir.Symbol() | ir.Binary("+" | "-"):
            return []
        case ir.Param() if not value.block.closure:
            return []
        case ir.Store(_, inner) | ir.Convert(inner) | ir.Unary("-", inner):
            return [inner]
        case ir.Phi(_, when_true, when_false):
            return [when_true, when_false]
        case ir.Load(address) if isinstance(local := ir.split_fields(address)[0], ir.Local):
            stores = frame.stores_at(local)
            return None if stores is None else [*stores]
        case ir.Load(address) if not isinstance(address, ir.Phi):
            return [] if accesses.points_into(frame, address) or is_input(frame, address) else None
    return None
