"""The accesses to a buffer, with their subscripts."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Kind, Node

from ..flow.accesses import Accesses, MemoryAccess, element_of
from ..flow.loops import CountedLoop, counted_loop
from ..memory.pointers.cells import Fields, overlap
from ..memory.pointers.flow import Flow
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly


@dataclass(frozen=True, eq=False)
class BufferAccess(MemoryAccess):
    reads: bool
    """An update is one access that reads and writes."""

    @cached_property
    def fields(self) -> Fields:
        """The part of the element, as far as the function that makes the access names it."""
        parts = {cell.fields for cell in self.frame.graph.targets(self.pointer)} if self.pointer else set()
        return parts.pop() if len(parts) == 1 else ()

    def has_fields_of(self, other: "BufferAccess") -> bool:
        """False if the two name different fields of their elements."""
        return overlap(self.fields, other.fields)

    @cached_property
    def subscript(self) -> Poly | None:
        """The last one. None for a call that gets a pointer, and through a pointer that a loop moves."""
        is_a_call = isinstance(self.instruction, ir.Call) and self.node is self.instruction.origin
        if self.pointer is None or self.address is None or is_a_call:
            return None
        cell = ir.split_fields(self.pointer)[0]
        if isinstance(cell, ir.Index) and element_of(cell) is not cell:
            return self.frame.of(cell.offset)
        starts = [atom for atom in self.address.atoms if _is_pointer(atom)]
        is_in_range_for = any(isinstance(atom.instruction, ir.Const) for atom in self.address.atoms)
        if len(starts) != 1 or is_in_range_for or _moves_in_a_loop(starts[0]):
            return None
        offset = self.address - starts[0].poly
        count = offset.divided(self.size)
        return offset.in_this_build().divided(self.size.in_this_build()) if count is None else count

    @cached_property
    def other_subscripts(self) -> list[Poly]:
        """The `r` of `rows[r][i]`."""
        cell = ir.split_fields(self.pointer)[0] if self.pointer else None
        if not isinstance(cell, ir.Index):
            return []
        base = ir.without_conversions(cell.base)
        row = element_of(base.address if isinstance(base, ir.Load) else base)
        return [self.frame.of(row.offset)] if isinstance(row, ir.Index) and row.origin.kind is Kind.INDEX else []

    @cached_property
    def counters(self) -> dict[Atom, CountedLoop]:
        counted = (counted_loop(home, loop.origin) for home, loop in self.loops)
        return {each.counter: each for each in counted if each}


def _is_pointer(atom: Atom) -> bool:
    if atom.name == "either" and atom.operands:
        return any(_is_pointer(inner) for operand in atom.operands for inner in operand.atoms)
    return atom.kind is AtomKind.ADDRESS or (atom.type.is_indexable and not atom.is_sizeof)


def _moves_in_a_loop(pointer: Atom) -> bool:
    stores = pointer.frame.stores_to(pointer.variable) if pointer.variable and pointer.loop else None
    return any(store.block.loop and isinstance(ir.without_conversions(store.value), ir.Index) for store in stores or ())


def buffer_accesses(frame: Frame, flow: Flow) -> list[BufferAccess]:
    """In the order of the code. What `new` and `delete` themselves do to the elements is left out."""
    ends = [*flow.frees, *(node for node in flow.alias_expressions if node.kind is Kind.NEW)]
    by_place: dict[tuple[object, Node], list[MemoryAccess]] = {}
    for access in Accesses(frame, flow.objects).all:
        if not any(end.contains(step.origin) for end in ends for _, step in access.path):
            by_place.setdefault((access.path[:-1], access.node), []).append(access)
    return [
        BufferAccess(
            first.path,
            first.node,
            any(each.writes for each in (first, *others)),
            first.pointer,
            first.address,
            first.size,
            reads=not all(each.writes for each in (first, *others)),
        )
        for first, *others in by_place.values()
    ]
