"""How the array is filled: each element once, and in what order."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import Access, access
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.loops import counted_loop, is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable

from .array import subscripts
from .order import extreme, is_monotonic
from .slots import Slot, Subscript, flat, read_slot
from .stretch import Stretch

_INCREMENTS = ("++", "post++")


@dataclass(frozen=True)
class Fill:
    stretch: Stretch
    slots: tuple[Slot, ...]
    direction: int
    """1 if indices only rise, -1 if they only fall."""
    counter: Variable | None

    def ranges(self, slot: Slot) -> Ranges:
        array = self.stretch.array
        ranges = Ranges(array.frame, slot.statements[0])
        for subscript, length in zip(slot.subscripts, array.lengths, strict=True):
            ranges.facts += [subscript.value] + ([length - 1 - subscript.value] if length is not None else [])
        return ranges

    def is_final_count(self, node: Node) -> bool:
        """Whether `node` reads the counter when it is still above every index that was stored."""
        if self.counter is None or not node.names(self.counter):
            return False
        changes = self.stretch.array.frame.changes(self.counter) or []
        later = [change for change in changes if any(part.contains(change) for part in self.stretch.between(node))]
        return all(change.parent.op in _INCREMENTS for change in later)

    def is_the_same_in(self, outer: Node) -> bool:
        """Whether every pass of a loop around the fill stores the same elements."""
        stretch = self.stretch
        for slot in self.slots:
            loops = [counted_loop(stretch.array.frame, loop) for loop in slot.loops]
            if self.counter or not _always_stores(stretch, slot) or not all(loops):
                return False
            counters = {loop.counter for loop in loops if loop}
            values = [slot.index, *(value for loop in loops if loop for value in (loop.first, loop.last, loop.step))]
            if not all(
                atom in counters or is_invariant(atom.poly, outer) for value in values for atom in value.leaves()
            ):
                return False
        return True

    def covers(self, low: Poly, high: Poly) -> bool:
        """Whether every element from `low` to `high` is stored in each pass."""
        frame, stretch = self.stretch.array.frame, self.stretch
        ranges, reached = Ranges(frame, stretch.first), low
        ranges.facts += [length - 1 - high for length in stretch.array.lengths if length is not None]
        for slot in self.slots[:: self.direction] if not self.counter else ():
            counted = [counted_loop(frame, loop) for loop in slot.loops]
            if (
                not _always_stores(stretch, slot)
                or len(counted) > 1
                or not all(loop and loop.is_dense for loop in counted)
            ):
                return False
            if any(loop and slot.index.split(loop.counter)[0].constant not in (1, -1) for loop in counted):
                return False
            first, last = (extreme(stretch, slot, None, sign) for sign in (-1, 1))
            if not ranges.proves(reached - first) and not ranges.proves(-first):
                return False
            reached = last + 1
        return ranges.proves(reached - 1 - high)


def _always_stores(stretch: Stretch, slot: Slot) -> bool:
    above = [node for node in slot.statements[0].ancestors() if stretch.block.contains(node)]
    is_unconditional = all(node.kind in (Kind.BLOCK, Kind.FOR, Kind.WHILE) for node in above)
    is_assigned = stretch.array.has_first_value or not slot.elements[0].children or _assigns(slot.statements[0], slot)
    return is_unconditional and is_assigned and not any(escapes_from(loop[-1]) for loop in slot.loops)


def _assigns(statement: Node, slot: Slot) -> bool:
    if statement.kind is Kind.IF:
        return _assigns(statement[-2], slot) and _assigns(statement[-1], slot)
    if statement.kind is Kind.BLOCK:
        return any(_assigns(inner, slot) for inner in statement.children)
    return statement.is_op(Kind.ASSIGN, "=") and statement[0] in slot.elements


def read_fill(stretch: Stretch, elements: list[Node]) -> Fill:
    """`elements` are all the `array[index]` before the reductions."""
    array = stretch.array
    if array.initial_values:
        if elements:
            raise Obstacle("an element is set again after the initialiser", elements[0])
        statement = (array.declaration.parent,)
        slots = [
            Slot((value,), statement, (Subscript(Poly(at), str(at)),), ())
            for at, value in enumerate(array.initial_values)
        ]
        return Fill(stretch, tuple(slots), 1, None)
    by_index: dict[Poly, list[Node]] = {}
    for element in elements:
        if access(array.frame.program, element) is Access.ALIAS or not element.exact:
            raise Obstacle("an element's address is taken, or it is named in a macro", element)
        by_index.setdefault(flat([array.frame.value(node).folded() for node in subscripts(element)]), []).append(
            element
        )
    slots = [read_slot(stretch, index, group) for index, group in by_index.items()]
    slots.sort(key=lambda slot: slot.statements[-1].end)
    if len(array.lengths) == 1 and (counter := _counter(stretch, slots)):
        return Fill(stretch, tuple(slots), 1, counter)
    for subscript in (subscript for element in elements for subscript in subscripts(element)):
        if effect := side_effect(array.frame.program, subscript):
            raise Obstacle("an index has a side effect", effect)
    for direction in (1, -1):
        if is_monotonic(stretch, slots, direction):
            return Fill(stretch, tuple(slots), direction, None)
    raise Obstacle(
        "its elements may be stored more than once, or out of order", elements[0], "store each once, in index order"
    )


def _counter(stretch: Stretch, slots: list[Slot]) -> Variable | None:
    """The `k` of `a[k++] = …` or `a[k] = …; k++;`, if nothing else in the fill lowers it."""
    written = [slot.elements[0][1] for slot in slots]
    counters = {(node[0] if node.is_op(Kind.UNARY, "post++") else node).variable for node in written}
    counter = counters.pop()
    changes = stretch.array.frame.changes(counter) if counter and not counters else None
    if counter is None or changes is None or (counter.type.size or 0) < 4:
        return None
    statements = stretch.between(slots[-1].statements[-1])
    declaration = stretch.array.frame.function.declaration(counter)
    inside = [change.parent for change in changes if any(statement.contains(change) for statement in statements)]
    if (
        declaration is None
        or declaration.index >= stretch.first.index
        or not all(step.op in _INCREMENTS for step in inside)
    ):
        return None
    for slot, subscript in zip(slots, written, strict=True):
        last = slot.statements[-1]
        following = last.parent.children[last.position + 1 :] if last.parent.kind is Kind.BLOCK else []
        is_own_step = (
            subscript in inside
            and len(slot.elements) == 1
            and last.is_op(Kind.ASSIGN, "=")
            and last[0] is subscript.parent
        )
        is_own_step = is_own_step and not any(node.names(counter) for node in last[1].walk())
        if not is_own_step and not (subscript.kind is Kind.NAME and following[:1] and following[0] in inside):
            return None
    return counter
