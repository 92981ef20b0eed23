"""Which part of a buffer a pointer is worked out from."""

from collections.abc import Iterator, Mapping

from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Node
from cuda_refactor.model.types import TypeKind

STAYS, NOT_FOLLOWED = 0, -1
Shifts = Mapping[ir.Instruction, int]
"""The values of the parts that move. Those with the same number move by the same amount."""


def shifts_of(frame: Frame, pointer: ir.Instruction, shifts: Shifts) -> set[int]:
    found, pending, seen = set(), [(frame, pointer)], set()
    while pending:
        at = pending.pop()
        if at in seen:
            continue
        seen.add(at)
        sources = _sources(*at)
        if at[1] in shifts:
            found.add(shifts[at[1]])
        elif sources:
            pending += sources
        else:
            found.add(NOT_FOLLOWED if sources is None else STAYS)
    return found


def _sources(frame: Frame, pointer: ir.Instruction) -> list[tuple[Frame, ir.Instruction]] | None:
    """None where it comes out of memory, or from a call that is not followed."""
    match pointer:
        case ir.Index(base) | ir.Field(base) | ir.Convert(base):
            return [(frame, base)]
        case ir.Phi(_, first, second):
            return [(frame, first), (frame, second)]
        case ir.Load(address):
            stored = frame.stored_value(pointer)
            return [(frame, stored)] if stored else _held_in(frame, address)
        case ir.Param(position) if (
            frame.caller and frame.site and frame.site.is_positional and not pointer.block.closure
        ):
            site = frame.site
            given = site.receiver if position == ir.THIS else next(iter(site.arguments[position:]), None)
            if given is None:
                return None
            is_copied = position != ir.THIS and frame.function.parameters[position].type.kind is not TypeKind.REFERENCE
            return (
                _held_in(frame.caller, given.value) if given.is_address and is_copied else [(frame.caller, given.value)]
            )
        case ir.Param():
            return [] if frame.function.is_kernel and not pointer.block.closure else None
        case ir.Call() if callee := frame.callee(pointer):
            return [(callee, end.result.value) for end in callee.body.returns if end.result] or None
        case ir.Local() | ir.Global() | ir.Const():
            return []
    return None


def _held_in(frame: Frame, address: ir.Instruction) -> list[tuple[Frame, ir.Instruction]] | None:
    if not isinstance(address, ir.Local) or address.variable is None:
        return None
    accesses = frame.body.registers.get(address.slot)
    stores = frame.stores_to(address.variable) if accesses is None else [a for a in accesses if isinstance(a, ir.Store)]
    return [(frame, store.value) for store in stores or ()] or None


def uses_of_addresses(frame: Frame, shifts: Shifts) -> Iterator[Node]:
    """Where a moved pointer is compared with one that moves otherwise, subtracted from it, made a number or kept."""
    for at in frame.body.instructions:
        match at:
            case ir.Compare(_, left, right) | ir.Binary(_, left, right) if (
                left.type.is_indexable and right.type.is_indexable
            ):
                both = shifts_of(frame, left, shifts) | shifts_of(frame, right, shifts)
                if len(both) > 1 and max(both) > STAYS and not ir.is_zero(left) and not ir.is_zero(right):
                    yield at.origin
            case ir.Convert(value) if value.type.is_indexable and at.type.kind is TypeKind.INTEGER:
                if _moves(frame, value, shifts):
                    yield at.origin
            case ir.Store(address, value) if value.type.is_indexable and not isinstance(address, ir.Local):
                if _moves(frame, value, shifts):
                    yield value.origin
            case ir.Call(_, arguments) if any(
                _moves(frame, each.value, shifts)
                for each in arguments
                if each.is_address or each.value.type.is_indexable
            ):
                if callee := frame.callee(at):
                    yield from uses_of_addresses(callee, shifts)


def _moves(frame: Frame, pointer: ir.Instruction, shifts: Shifts) -> bool:
    return max(shifts_of(frame, pointer, shifts), default=STAYS) > STAYS
