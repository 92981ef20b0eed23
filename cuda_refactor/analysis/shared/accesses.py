"""Every read and write of a kernel's dynamic shared arrays, callees included, with its offset in bytes."""

from dataclasses import dataclass, field
from functools import cached_property

from cuda_refactor.analysis.bounds.factoring import simpler_quotient
from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.memory.pointers.flow import POINTER, RESULT, Flow
from cuda_refactor.analysis.memory.pointers.tracing import trace_result, trace_variable
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_part_of, type_of
from cuda_refactor.model.types import Storage, Type, Variable
from cuda_refactor.program.library_calls import MAXIMA, MINIMA, is_atomic, is_pure, library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.contexts import call_chain, frames_below
from ..obstacles import Obstacle
from ..values.frames import Frame
from ..values.symbolic import AtomKind, Poly
from .offsets import offset_of
from .shared_memory import is_dynamic_array, shared_variables

_MAX_DEPTH = 12
_OF_CONSTANTS = (Kind.LITERAL, Kind.NULL, Kind.CAST, Kind.INIT_LIST, Kind.CONSTRUCT, Kind.UNARY)


@dataclass(frozen=True, eq=False)
class SharedAccess:
    frame: Frame
    node: Node
    writes: bool
    offset: Poly | None
    size: Poly
    is_indirect: bool = False

    @cached_property
    def chain(self) -> list[tuple[Frame, Node]]:
        """From the kernel's own node down to this one."""
        return list(call_chain(self.frame, self.node))[::-1]

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.frame, self.node, sizes_are_positive=True)

    @cached_property
    def ranges_from_zero(self) -> Ranges:
        """What also holds where a parameter, such as a radius, is zero."""
        ranges = Ranges(self.frame, self.node)
        values = [*ranges.facts, *self.ends, *filter(None, [self.end])]
        sizes = {atom for value in values for atom in value.leaves() if is_launch_wide(atom)}
        ranges.facts[:0] = [atom.poly for atom in sorted(sizes) if atom.kind is not AtomKind.BUILTIN]
        return ranges

    def ends_by(self, size: Poly) -> bool:
        if [atom.poly for atom in size.atoms if atom.name == "min"] == [size] and all(
            map(self.ends_by, size.atoms[0].operands)
        ):
            return True
        gaps = [size - end for end in (*self.ends, *filter(None, [self.end]))]
        return any(map(_is_sum_of_sizes, gaps)) or any(map(self.ranges_from_zero.proves, gaps))

    @property
    def described(self) -> str:
        place = f"`{self.node.text}` on line {self.node.line}"
        return f"{place} of `{self.node.function.name}`" if self.frame.caller else place

    @property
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
            own = Ranges(self.frame, self.node, sizes_are_positive=True)
            own.facts = [fact for fact in own.facts if not _has_block_index(fact)]
            in_the_block = [bound.replace(simpler_quotient) for bound in own.upper_bounds(self.end, is_launch_wide)]
            tight.sort(key=lambda bound: bound not in in_the_block)
        return tight

    @property
    def is_of_a_part(self) -> bool:
        return _element(self.node) is not self.node or self.node.kind is Kind.MEMBER

    @property
    def stores_a_constant(self) -> bool:
        """As a store that clears does: a literal, or a vector or a structure of them."""
        store = self.node.parent
        if not store.is_op(Kind.ASSIGN, "="):
            return False
        parts = store[1].walk()
        return all(part.kind in _OF_CONSTANTS or part.value is not None or is_pure(part) for part in parts)

    def has_index_of(self, other: "SharedAccess") -> bool:
        if self.offset is None or other.offset is None:
            return False
        return (self.offset.folded(), self.size.folded()) == (other.offset.folded(), other.size.folded())


def _is_sum_of_sizes(value: Poly) -> bool:
    terms = value.folded().terms.items()
    return all(factor > 0 and all(is_launch_wide(atom) for atom in atoms) for atoms, factor in terms)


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

    @property
    def reads(self) -> list[SharedAccess]:
        return [access for access in self.accesses if not access.writes]

    @property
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
                    _collect(array, frame, trace_variable(program, user, variable), is_outermost=True)
    return list(arrays.values())


def _collect(array: SharedArray, frame: Frame, flow: Flow, is_outermost: bool) -> None:
    if is_outermost:
        array.escapes += flow.escapes
        if flow.exits == [(RESULT, POINTER)] and frame.caller and frame.call:
            _collect(array, frame.caller, trace_result(frame.program, frame.call), is_outermost=True)
        else:
            array.escapes += [Obstacle("it is returned to a caller", node) for node, _ in flow.returns]
        array.escapes += [Obstacle("it is handed to a caller", frame.function.name_span)] * bool(flow.stores)
        array.alignment = max(array.alignment, flow.alignment)
    array.casts += [
        (frame, node) for node in sorted(flow.alias_expressions, key=lambda node: node.index) if node.kind is Kind.CAST
    ]
    for node in sorted(flow.alias_expressions, key=lambda node: node.index):
        if _is_put_in_a_table(frame, node):  # from here on, anything after that address may be written and read
            offset, size = offset_of(frame.value(node)), frame.opaque(node.parent)
            array.accesses.append(SharedAccess(frame, node, True, offset, size, is_indirect=True))
        elif node.parent.kind is Kind.CALL and frame.program.calls_unknown(node.parent):
            array.accesses.append(SharedAccess(frame, node.parent, False, None, Poly(1)))
    followed = set()
    for nodes, writes in ((flow.reads, False), (flow.writes, True)):
        for node in dict.fromkeys(nodes):
            if node not in flow.lends:
                array.accesses += [_element_access(frame, each, writes) for each in _choices(node, flow)]
            elif library_name(node):
                array.accesses += [
                    _library_access(frame, node, part, writes)
                    for part in node.children
                    if part in flow.alias_expressions
                ]
            elif node in followed or _follow_call(array, frame, node, flow):
                followed.add(node)
            else:
                array.accesses += _lent_elements(frame, node, writes, array)


def _is_put_in_a_table(frame: Frame, pointer: Node) -> bool:
    store = pointer.parent
    is_stored = store.is_op(Kind.ASSIGN, "=") and pointer.position == 1 and store[0].kind is Kind.INDEX
    return is_stored and offset_of(frame.location(store[0])) is not None


def _choices(node: Node, flow: Flow) -> list[Node]:
    """The array's elements among those that `?:` or `std::min` chooses from."""
    if node.kind is Kind.CONDITIONAL or library_name(node) in MINIMA + MAXIMA:
        options = [each for each in node.children[-2:] if not flow.alias_expressions.isdisjoint(each.walk())]
        return [choice for option in options for choice in _choices(option, flow)]
    return [node]


def _element(node: Node) -> Node:
    """From `cells[i].x`, `cells[i]`."""
    while node.child_indices and is_part_of(node[0]) and node[0].kind is not Kind.NAME:
        node = node[0]
    return node


def _element_access(frame: Frame, node: Node, writes: bool) -> SharedAccess:
    element = _element(node)
    if element.is_op(Kind.MEMBER, "->"):
        return SharedAccess(
            frame, node, writes, offset_of(frame.value(element[0])), frame.size_of(type_of(element[0]).pointee)
        )
    return SharedAccess(frame, node, writes, offset_of(frame.location(element)), frame.size_of(type_of(element)))


def _library_access(frame: Frame, call: Node, pointer: Node, writes: bool) -> SharedAccess:
    offset, size = offset_of(frame.value(pointer)), frame.size_of(type_of(pointer).pointee)
    if call.name.startswith(("mem", "__pipeline_memcpy")) and len(call.children) == 3:
        count = frame.value(call[2]).folded().divided(size.folded())
        size = size * count if count is not None and count.constant else frame.value(call[2])
    elif not is_atomic(call):
        offset = None
    return SharedAccess(frame, call, writes, offset, size)


def _lent_elements(frame: Frame, call: Node, writes: bool, array: SharedArray) -> list[SharedAccess]:
    """A callee can only reach the very elements that it gets by reference, as a `swap` does."""
    elements = [node for node in call.children if node.kind is Kind.INDEX and node[0].name == array.name]
    reached = frame.program.nodes_run_by(call)
    takes_address = any(
        node.is_op(Kind.UNARY, "&") or (node.kind is Kind.CAST and not node[0].is_loaded) for node in reached
    )
    if (
        takes_address
        or not elements
        or any(node.name == array.name and node.parent not in elements for node in call.find(Kind.NAME))
    ):
        return [SharedAccess(frame, call, writes, None, Poly(1))]
    return [_element_access(frame, element, writes) for element in elements]


def _follow_call(array: SharedArray, frame: Frame, call: Node, flow: Flow) -> bool:
    program = frame.program
    positions = [position for position, argument in enumerate(call.arguments) if argument in flow.alias_expressions]
    targets = program.targets(call).functions
    is_plain = all(type_of(call.arguments[position]).is_indexable for position in positions)
    if (
        not positions
        or not is_plain
        or len(targets) != 1
        or frame.depth > _MAX_DEPTH
        or program.reach(targets[0]).recursive
    ):
        return False
    inner = frame.enter(call, targets[0])
    for position in positions:
        _collect(array, inner, trace_variable(program, targets[0], targets[0].parameters[position]), is_outermost=False)
    return True
