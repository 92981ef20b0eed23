"""How the array is filled: each element once, and in what order."""

from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.control import extent_of, paths_from
from cuda_refactor.analysis.flow.loops import CountedLoop, counted_loop, is_invariant
from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable

from .array import Needed, subscripts
from .cursor import Cursor
from .headers import stops_at_its_limit
from .region import FusionRegion
from .slots import Slot, Subscript, dead_end, is_never_negative, read_slots

_INCREMENTS = ("++", "post++")


@dataclass(frozen=True)
class Fill:
    region: FusionRegion
    slots: list[Slot]
    direction: int = 1
    """1 if indices only rise, -1 if they only fall, 0 if they do neither but still never repeat."""
    counter: Variable | None = None
    """The index of every slot, if it is incremented after each."""

    def ranges(self, slot: Slot) -> Ranges:
        ranges = Ranges(self.region.frame, slot.statements[0])
        for subscript, length in zip(slot.subscripts, self.region.array.lengths, strict=True):
            if slot.is_certain:  # and so in bounds
                ranges.facts += [subscript.value] + ([length - 1 - subscript.value] if length is not None else [])
        return ranges

    def final_count(self, at: Node) -> Poly | None:
        """The counter's value at `at`, if it is still above every index that was stored."""
        declaration = at.function.declaration(self.counter) if self.counter else None
        if not self.counter or not declaration or not declaration.parent.parent.contains(at):
            return None
        is_kept = increments(self.region, self.counter, at) is not None
        return self.region.array.as_index(self.region.frame.variable(self.counter, (), at)) if is_kept else None


def read_fill(region: FusionRegion, is_wide: bool) -> Fill:
    """If `is_wide`, each slot takes in the conditions under which its element is stored."""
    fill, arrays = _read_order(region, is_wide), region.arrays
    if len(arrays) > 1 and (len(fill.slots) > 1 or not all(map(fill.slots[0].elements_of, arrays))):
        reason = f"`{arrays[1].variable.name}` is reduced with it, but is not stored beside it"
        raise Obstacle(reason, arrays[1].site, "store both in one place")
    return fill


def _read_order(region: FusionRegion, is_wide: bool) -> Fill:
    array, elements = region.array, region.elements
    if array.initial_values:
        return Fill(region, _listed_slots(region))
    slots = read_slots(region, is_wide)
    counter = _counter(region, slots) if array.rank == 1 else None
    if (cursor := array.cursor) and (counter is not cursor.variable or not _starts_with_the_fill(region, cursor)):
        reason = f"`{cursor.variable.name}` does not step once after each store"
        raise Obstacle(reason, cursor.declaration, "declare it just before the fill, and store by `*p++ = …` alone")
    if counter:
        return Fill(region, slots, 1, counter)
    for subscript in (subscript for element in elements for subscript in subscripts(element)):
        if effect := side_effect(array.frame.program, subscript):
            reason = "this index has a side effect, and is not a counter that only rises, once after each store"
            raise Obstacle(reason, effect, "write `a[count++] = …`, and change `count` nowhere else in the fill")
    try:
        if (disorder := _disorder(region, slots, 1)) is None:
            return Fill(region, slots, 1)
        if _disorder(region, slots, -1) is None:
            return Fill(region, slots, -1)
        by_column = [replace(slot, subscripts=slot.subscripts[::-1]) for slot in slots]
        if array.rank > 1 and _disorder(region, by_column, 1) is None:
            return Fill(region, slots, 0)
        reason = "this element may have been stored before, or may come out of order"
        raise Obstacle(reason, disorder.elements[0], "store each once, in index order")
    except Obstacle as obstacle:
        is_tally = any(access(array.frame.program, store) is Access.UPDATE for store in array.stores)
        raise Needed(obstacle.reason) if is_tally else obstacle from None


def _starts_with_the_fill(region: FusionRegion, cursor: Cursor) -> bool:
    uses = region.frame.function.mentions(cursor.variable)
    return cursor.declaration.parent.parent is region.block and uses[0].index >= region.first.index


def _listed_slots(region: FusionRegion) -> list[Slot]:
    array, values = region.array, region.array.initial_values
    if region.elements:
        raise Obstacle("an element is used again after the initialiser", region.elements[0], "store each once")
    if array.rank > 1 or (array.lengths[0] or Poly(len(values))).folded() != len(values):
        raise Needed("a table")
    if len(region.first.children) > 1:
        raise Obstacle("it is initialised together with other variables", region.first, "declare it on its own")
    return [Slot((value,), (region.first,), (Subscript(Poly(at), str(at)),)) for at, value in enumerate(values)]


def increments(region: FusionRegion, counter: Variable, until: Node) -> list[Node] | None:
    """Those of the counter in the region. None if it changes in another way too."""
    changes, before = region.frame.changes(counter), region.before(until)
    start = region.first[0].walk() if region.first.kind is Kind.FOR else []
    steps = [change.parent for change in changes or [] if change in before and change not in start]
    return steps if changes is not None and all(step.op in _INCREMENTS for step in steps) else None


def _counter(region: FusionRegion, slots: list[Slot]) -> Variable | None:
    """The `k` of `a[k++] = …` or `a[k] = …; k++;`: every way from a store to the next, or on, increments it."""
    written = [(subscripts(element)[0], slot.step) for slot in slots for element in slot.elements]
    indices = [index[0] if index is step else index for index, step in written]
    counter = indices[0].variable
    declaration = region.frame.function.declaration(counter) if counter else None
    if not (counter and declaration and all(each.names(counter) and (each.type.size or 0) >= 4 for each in indices)):
        return None
    is_reborn = any(loop[-1].contains(declaration) for slot in slots for loop in slot.loops)
    overlap = any(later.statements[0].index < earlier.statements[-1].end for earlier, later in pairwise(slots))
    if is_reborn or overlap or increments(region, counter, region.elements[-1].parent) is None:
        return None
    body, changes = region.frame.body, region.frame.changes(counter) or []
    steps = {body.start_of(each) for each in changes if each.parent.op in _INCREMENTS}
    fill = extent_of(body, [region.first, region.block.child_towards(region.elements[-1])])
    stores = {index for slot in slots for index in extent_of(body, slot.statements)}
    for slot in (slot for slot in slots if not slot.step):
        for each in paths_from(body.instructions[extent_of(body, slot.statements).stop], steps.__contains__):
            if each.index in stores or not (each in steps or each.index in fill):
                return None
    return counter


def _counted(region: FusionRegion, loop: Node) -> CountedLoop:
    counted = counted_loop(region.frame, loop)
    if counted is None or counted.step.constant is None or not stops_at_its_limit(region.frame, counted):
        remedy = "use a for loop with a constant step, and a limit that it does not change"
        raise Obstacle("it is filled by a loop whose passes cannot be counted", loop, remedy)
    return counted


def _extreme(region: FusionRegion, slot: Slot, within: Node | None, sign: int) -> Poly:
    """The slot's highest index, or lowest for a negative `sign`, over the loops inside `within`."""
    value, ranges = slot.index, Ranges(region.frame, slot.statements[0])
    for loop in slot.loops[: slot.loops.index(within) if within else None]:
        counted = _counted(region, loop)
        factor, rest = value.split(counted.counter)
        rises = is_never_negative(ranges, factor * counted.direction)
        is_monotonic = rises or is_never_negative(ranges, -factor * counted.direction)
        if not (is_monotonic and is_invariant(factor, loop) and is_invariant(rest, loop)):
            reason = "this index does not follow the loops around it"
            raise Obstacle(reason, slot.elements[0], "store each element once, in index order")
        value = factor * (counted.last if rises == (sign > 0) else counted.first) + rest
    return value


def _disorder(region: FusionRegion, slots: list[Slot], direction: int) -> Slot | None:
    """A slot whose index may not lie beyond all that were stored before it."""

    def follows(earlier: Slot, later: Slot, loop: Node | None, in_next_pass: bool) -> bool:
        start, end = _extreme(region, later, loop, -direction), _extreme(region, earlier, loop, direction)
        if loop and in_next_pass:
            counted = _counted(region, loop)
            (factor, rest), ends = start.split(counted.counter), end.split(counted.counter)
            start += factor * counted.step
            if not all(is_invariant(part, loop) for part in (start - end, factor, rest, *ends)):
                return False
        return is_never_negative(Ranges(region.frame, later.statements[0]), (start - end) * direction - 1)

    for earlier, later in combinations(slots, 2):
        loop = next((each for each in earlier.loops if each in later.loops), None)
        branch = dead_end(region, earlier.statements[0])
        is_skipped = branch and (loop,) == earlier.loops[:1] and not branch.contains(later.statements[0])
        if not is_skipped and not follows(earlier, later, loop, False):
            return later
    for earlier, later in product(slots, slots):
        if not all(follows(earlier, later, loop, True) for loop in earlier.loops if loop in later.loops):
            return later
    return None
