"""How the array is filled: each element once, and in what order."""

from dataclasses import dataclass
from itertools import combinations

from cuda_refactor.analysis.access import Access, access, type_of
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.loops import CountedLoop, counted_loop, is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.types import Type, TypeKind, Variable

from .array import Stretch

INT = Type(TypeKind.INTEGER, "int", "int", 4, 4, signed=True)
_INCREMENTS = ("++", "post++")


@dataclass(frozen=True)
class Slot:
    """The statements that give one element its final value."""

    elements: tuple[Node, ...]
    """Each `array[index]` in them; for an initialiser list, the value."""
    statements: tuple[Node, ...]
    index: Poly
    index_text: str
    loops: tuple[Node, ...]
    """Those of the fill around it, innermost first."""
    index_type: Type = INT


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
        ranges.facts += [slot.index] + ([array.length - 1 - slot.index] if array.length is not None else [])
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
            first, last = (_extreme(stretch, slot, None, sign) for sign in (-1, 1))
            if not ranges.proves(reached - first) and not ranges.proves(-first):
                return False
            reached = last + 1
        return ranges.proves(reached - 1 - high)


def _always_stores(stretch: Stretch, slot: Slot) -> bool:
    above = [node for node in slot.statements[0].ancestors() if stretch.block.contains(node)]
    is_unconditional = all(node.kind in (Kind.BLOCK, Kind.FOR) for node in above)
    is_assigned = stretch.array.is_zeroed or not slot.elements[0].children or _assigns(slot.statements[0], slot)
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
        slots = [Slot((value,), statement, Poly(at), str(at), ()) for at, value in enumerate(array.initial_values)]
        return Fill(stretch, tuple(slots), 1, None)
    by_index: dict[Poly, list[Node]] = {}
    for element in elements:
        if access(array.frame.program, element) is Access.ALIAS or not element.exact:
            raise Obstacle("an element's address is taken, or it is named in a macro", element)
        by_index.setdefault(array.frame.value(element[1]).folded(), []).append(element)
    slots = [_slot(stretch, index, group) for index, group in by_index.items()]
    slots.sort(key=lambda slot: slot.statements[-1].end)
    if counter := _counter(stretch, slots):
        return Fill(stretch, tuple(slots), 1, counter)
    for slot in slots:
        if effect := next(
            filter(None, (side_effect(array.frame.program, element[1]) for element in slot.elements)), None
        ):
            raise Obstacle("an index has a side effect", effect)
    for direction in (1, -1):
        if _is_monotonic(stretch, slots, direction):
            return Fill(stretch, tuple(slots), direction, None)
    raise Obstacle(
        "its elements may be stored more than once, or out of order", elements[0], "store each once, in index order"
    )


def _slot(stretch: Stretch, index: Poly, elements: list[Node]) -> Slot:
    frame = stretch.array.frame
    top = elements[0].statement.common_ancestor(elements[-1].statement)
    for loop in [above for above in top.ancestors() if above.kind in LOOPS and stretch.block.contains(above)]:
        if not is_invariant(index, loop):
            break
        top = loop
    statements = [top.statement]
    if top.kind is Kind.BLOCK:
        statements = top.children[
            top.child_towards(elements[0]).position : top.child_towards(elements[-1]).position + 1
        ]
    if not any(stretch.array.is_write(element[0]) for element in elements):
        raise Obstacle("an element is read back while others are being stored", elements[0])
    for jump in (jump for statement in statements for jump in escapes_from(statement) if jump.kind is not Kind.RETURN):
        raise Obstacle("control can leave while an element is half built", jump)
    subscript = elements[0][1]
    subscript = subscript[0] if subscript.is_op(Kind.UNARY, "post++") else subscript
    for node in subscript.find(Kind.NAME):
        declaration = frame.function.declaration(node.variable) if node.variable else None
        changes = [
            change for change in (frame.changes(node.variable) if node.variable else None) or [] if change is not node
        ]
        if any(s.contains(each) for s in statements for each in [*changes, *filter(None, [declaration])]):
            raise Obstacle("the index changes, or goes out of scope, while the element is built", node)
    loops = [above for above in statements[0].ancestors() if above.kind in LOOPS and stretch.block.contains(above)]
    if (
        any(not loop[0 if loop.kind is Kind.DO else -1].contains(statements[0]) for loop in loops)
        or not subscript.exact
    ):
        raise Obstacle("an element is stored in a loop's header or a macro", elements[0])
    return Slot(
        tuple(elements), tuple(statements), frame.value(subscript), subscript.text, tuple(loops), type_of(subscript)
    )


def _counter(stretch: Stretch, slots: list[Slot]) -> Variable | None:
    """The `k` of `a[k++] = …` or `a[k] = …; k++;`, if nothing else in the fill lowers it."""
    subscripts = [slot.elements[0][1] for slot in slots]
    counters = {(node[0] if node.is_op(Kind.UNARY, "post++") else node).variable for node in subscripts}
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
    for slot, subscript in zip(slots, subscripts, strict=True):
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


def _counted(stretch: Stretch, loop: Node) -> CountedLoop:
    counted = counted_loop(stretch.array.frame, loop)
    if counted is None or counted.step.constant is None:
        raise Obstacle(
            "it is filled by a loop whose passes cannot be counted", loop, "use a for loop with a constant step"
        )
    return counted


def _extreme(stretch: Stretch, slot: Slot, within: Node | None, sign: int) -> Poly:
    """The slot's highest index, or lowest for a negative `sign`, over the loops inside `within`."""
    value, ranges = slot.index, Ranges(stretch.array.frame, slot.statements[0])
    for loop in slot.loops[: slot.loops.index(within) if within else None]:
        counted = _counted(stretch, loop)
        factor, rest = value.split(counted.counter)
        rises = ranges.proves(factor * counted.direction)
        if not (
            is_invariant(factor, loop)
            and is_invariant(rest, loop)
            and (rises or ranges.proves(-factor * counted.direction))
        ):
            raise Obstacle("its indices do not follow the loops that fill it", slot.elements[0])
        value = factor * (counted.last if rises == (sign > 0) else counted.first) + rest
    return value


def _is_monotonic(stretch: Stretch, slots: list[Slot], direction: int) -> bool:
    frame = stretch.array.frame

    def precedes(earlier: Slot, later: Slot, within: Node | None, next_pass: bool) -> bool:
        start = _extreme(stretch, later, within, -direction)
        if next_pass and within:
            counted = _counted(stretch, within)
            start = start.replace(lambda atom: atom.poly + counted.step if atom == counted.counter else None)
        gap = (start - _extreme(stretch, earlier, within, direction)) * direction - 1
        is_steady = not (next_pass and within) or _only_counter_varies(stretch, (earlier, later), within, gap)
        return is_steady and Ranges(frame, later.statements[0]).proves(gap)

    for earlier, later in combinations(slots, 2):
        if not precedes(earlier, later, next((loop for loop in earlier.loops if loop in later.loops), None), False):
            return False
    pairs = [
        (earlier, later, loop) for earlier in slots for later in slots for loop in earlier.loops if loop in later.loops
    ]
    return all(precedes(*pair, next_pass=True) for pair in pairs)


def _only_counter_varies(stretch: Stretch, slots: tuple[Slot, Slot], loop: Node | None, gap: Poly) -> bool:
    assert loop is not None
    counter = _counted(stretch, loop).counter
    parts = [part for slot in slots for part in _extreme(stretch, slot, loop, 1).split(counter)]
    return all(is_invariant(part, loop) for part in (gap, *parts))
