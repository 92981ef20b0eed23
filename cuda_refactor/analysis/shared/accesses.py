"""Every read and write of a kernel's dynamic shared arrays, callees included, with its offset in bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cuda_refactor.analysis.bounds.factoring import simpler_quotient
from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide, may_be_a_size
from cuda_refactor.analysis.flow.accesses import Accesses, MemoryAccess, element_of, path_to
from cuda_refactor.analysis.flow.guards import Guard, guards
from cuda_refactor.analysis.memory.pointers.flow import POINTER, RESULT, Flow
from cuda_refactor.analysis.memory.pointers.tracing import trace_result, trace_variable
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, Type, Variable
from cuda_refactor.program.library_calls import is_pure
from cuda_refactor.program.memo import memoised, table
from cuda_refactor.program.program import Program

from ..flow.contexts import frames_below
from ..obstacles import Obstacle
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly
from .offsets import offset_of
from .shared_memory import is_dynamic_array, shared_variables

_OF_CONSTANTS = (ir.Const, ir.Symbol, ir.Convert, ir.Unary, ir.Binary, ir.Field, ir.Index, ir.Load, ir.Store)


@dataclass(frozen=True, eq=False)
class SharedAccess(MemoryAccess):
    is_indirect: bool = False
    """It stands for whatever is done through a pointer that is put in a table."""
    no_sizes: frozenset[Atom] = frozenset()
    """Its bounds take every other parameter for a size, which is not negative. `signs.py` checks that."""

    @cached_property
    def offset(self) -> Poly | None:
        return None if self.address is None else offset_of(self.address)

    @cached_property
    def index(self) -> tuple[Poly, Poly] | None:
        """Equal for two accesses that a thread makes to the same bytes."""
        return None if self.offset is None else (self.offset.folded(), self.size.folded())

    @cached_property
    def guards(self) -> list[tuple[Frame, Guard]]:
        places = [*((frame, call.origin) for frame, call in self.path[:-1]), (self.frame, self.node)]
        return [(frame, guard) for frame, node in places for guard in guards(frame.program, node)]

    @cached_property
    def ranges(self) -> Ranges:
        """Accesses under the same conditions share their proofs."""
        own = Ranges(self.frame, self.node, sizes_are_positive=True, no_sizes=self.no_sizes)
        known: dict[object, Ranges] = table(self.frame.program, SharedAccess)
        return known.setdefault((self.frame, self.no_sizes, *own.facts), own)

    @cached_property
    def ranges_from_zero(self) -> Ranges:
        """What also holds where a parameter, such as a radius, is zero."""
        ranges = Ranges(self.frame, self.node)
        values = [*ranges.facts, *self.ends, *filter(None, [self.end])]
        sizes = {atom for value in values for atom in value.leaves() if self._is_size(atom)}
        ranges.facts[:0] = [atom.poly for atom in sorted(sizes) if atom.kind is not AtomKind.BUILTIN]
        return ranges

    def ends_by(self, size: Poly) -> bool:
        if [atom.poly for atom in size.atoms if atom.name == "min"] == [size] and all(
            map(self.ends_by, size.atoms[0].operands)
        ):
            return True
        gaps = [size - end for end in (*self.ends, *filter(None, [self.end]))]
        return any(map(self._is_sum_of_sizes, gaps)) or any(map(self.ranges_from_zero.proves, gaps))

    def ends_no_sooner_than(self, other: "SharedAccess") -> bool:
        """In every thread that makes both, which are under the same conditions."""
        if self.ranges is not other.ranges or self.end is None or other.end is None:
            return False
        return self._is_sum_of_sizes(self.end - other.end)

    def _is_size(self, atom: Atom) -> bool:
        return is_launch_wide(atom) and may_be_a_size(atom, self.no_sizes)

    def _is_sum_of_sizes(self, value: Poly) -> bool:
        return all(factor > 0 and all(map(self._is_size, atoms)) for atoms, factor in value.folded().terms.items())

    @property
    def described(self) -> str:
        place = f"`{self.node.text}` on line {self.node.line}"
        return f"{place} of `{self.node.function.name}`" if self.frame.caller else place

    @cached_property
    def end(self) -> Poly | None:
        return None if self.offset is None else self.offset + self.size

    @cached_property
    def ends(self) -> list[Poly]:
        """Launch-wide bounds on `end`, best first: from the block's size, from parameters, from the grid's edge."""
        if self.end is None:
            return []
        bounds = [bound.replace(simpler_quotient) for bound in self.ranges.upper_bounds(self.end, is_launch_wide)]
        bounds = [b for b in bounds if not any(atom.name.startswith("gridDim") for atom in b.leaves())] or bounds
        tight = [b for b in bounds if not any(other != b and self.ranges.proves(b - other - 1) for other in bounds)]
        tight.sort(key=lambda bound: sum(atom.kind is AtomKind.VARIABLE for atom in bound.leaves()))
        if len(tight) > 1 and any(map(_has_block_index, self.ranges.facts)) and not _has_block_index(self.end):
            own = Ranges(self.frame, self.node, sizes_are_positive=True, no_sizes=self.no_sizes)
            own.facts = [fact for fact in own.facts if not _has_block_index(fact)]
            in_the_block = [bound.replace(simpler_quotient) for bound in own.upper_bounds(self.end, is_launch_wide)]
            tight.sort(key=lambda bound: bound not in in_the_block)
        return tight

    @cached_property
    def is_of_a_part(self) -> bool:
        return self.pointer is not None and element_of(self.pointer) is not self.pointer

    @cached_property
    def stores_a_constant(self) -> bool:
        """As a store that clears does: a literal, or a vector or a structure of them."""
        if not isinstance(self.instruction, ir.Store):
            return False
        value = self.instruction.value.origin
        return value.value is not None or all(
            isinstance(each, _OF_CONSTANTS)
            or (isinstance(each, ir.Local) and not each.variable)
            or is_pure(each.origin)
            for each in self.frame.body.code_of(value)
        )

    def has_index_of(self, other: "SharedAccess") -> bool:
        return self.index is not None and self.index == other.index


def _has_block_index(value: Poly) -> bool:
    return any(atom.name.startswith("blockIdx") for atom in value.leaves())


@dataclass(eq=False)
class SharedArray:
    """All the declarations with one name, which are one object."""

    name: str
    element: Type
    unit: Poly
    """An element's size."""
    users: list[tuple[Function, Variable]] = field(default_factory=list)
    accesses: list[SharedAccess] = field(default_factory=list)
    escapes: list[Obstacle] = field(default_factory=list)
    """Uses that could not be followed, so there may be more accesses."""
    casts: list[tuple[Frame, Node]] = field(default_factory=list)
    alignment: int = 1
    has_unseen_uses: bool = False
    """Text with no syntax tree names it, or a pointer into it."""

    @cached_property
    def reads(self) -> list[SharedAccess]:
        return [access for access in self.accesses if not access.writes]

    @cached_property
    def writes(self) -> list[SharedAccess]:
        return [access for access in self.accesses if access.writes]

    @cached_property
    def fills(self) -> list[SharedAccess]:
        """The stores that do not build on the old value."""
        updated = {read.node for read in self.reads}
        return [store for store in self.writes if store.node not in updated]

    def shares_a_user_with(self, other: "SharedArray") -> bool:
        """Two functions may each have their own name for one buffer. One function has no need of two."""
        return not {user for user, _ in self.users}.isdisjoint(user for user, _ in other.users)


@memoised
def shared_arrays(program: Program, kernel: Function) -> list[SharedArray]:
    arrays: dict[str, SharedArray] = {}
    root = Frame(program, kernel)
    for function, variable in shared_variables(program, kernel, Storage.DYNAMIC_SHARED):
        if is_dynamic_array(program, function, variable) and not function.qualified_name.startswith("cuda_refactor"):
            name, element = variable.name, variable.type.pointee
            array = arrays.setdefault(name, SharedArray(name, element, root.size_of(element)))
            array.users.append((function, variable))
            array.has_unseen_uses |= bool(program.mentions(function).hidden(variable))
    frames = frames_below(root, {user for array in arrays.values() for user, _ in array.users})
    for array in arrays.values():
        if frames is None:
            array.escapes.append(
                Obstacle("the calls that lead to it are implicit, or too many to follow", kernel.name_span)
            )
        for frame in frames or ():
            for user, variable in array.users:
                if user is frame.function:
                    array.unit = array.unit if array.accesses else frame.size_of(array.element)
                    _collect(array, frame, trace_variable(program, user, variable))
    return list(arrays.values())


def _collect(array: SharedArray, frame: Frame, flow: Flow) -> None:
    array.escapes += flow.escapes
    if flow.exits == [(RESULT, POINTER)] and frame.caller and frame.call:
        _collect(array, frame.caller, trace_result(frame.program, frame.call))
    else:
        array.escapes += [Obstacle("it is returned to a caller", node) for node, _ in flow.returns]
    if flow.stores:
        array.escapes.append(Obstacle("it is handed to a caller", frame.function.name_span))
    array.alignment = max(array.alignment, flow.alignment)
    found = Accesses(frame, flow.objects)
    for home in found.objects:
        casts = home.function.root.find(Kind.CAST)
        values = ((cast, home.body.values.get(cast)) for cast in casts)
        array.casts += [(home, cast) for cast, value in values if value and found.points_into(home, value)]
        array.accesses += _accesses_out_of_sight(found, home)
        unseen = (each.pointer for each in home.body.instructions if isinstance(each, ir.Unseen))
        array.has_unseen_uses |= any(pointer and found.points_into(home, pointer) for pointer in unseen)
    array.accesses += [SharedAccess(a.path, a.node, a.writes, a.pointer, a.address, a.size) for a in found.all]


def _accesses_out_of_sight(found: Accesses, frame: Frame) -> Iterator[SharedAccess]:
    for at in frame.body.instructions:
        match at:
            case ir.Store(ir.Index() as slot, pointer) if found.points_into(frame, pointer):
                if offset_of(frame.of(slot)) is not None:  # anything after that address may now be written and read
                    path, size = (*path_to(frame), (frame, at)), frame.opaque(at.origin.parent)
                    yield SharedAccess(path, pointer.origin, True, pointer, frame.of(pointer), size, is_indirect=True)
            case ir.Call(_, arguments) if any(found.points_into(frame, each.value) for each in arguments):
                if not at.implicit and frame.program.calls_unknown(at.origin):
                    yield SharedAccess((*path_to(frame), (frame, at)), at.origin, False, None, None, Poly(1))
