"""The order in which a fill stores its elements."""

from itertools import combinations

from cuda_refactor.analysis.loops import CountedLoop, counted_loop, is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.model.code import Node

from .slots import Slot, is_never_negative
from .stretch import Stretch


def _counted(stretch: Stretch, loop: Node) -> CountedLoop:
    counted = counted_loop(stretch.array.frame, loop)
    if counted is None or counted.step.constant is None:
        raise Obstacle(
            "it is filled by a loop whose passes cannot be counted", loop, "use a for loop with a constant step"
        )
    return counted


def extreme(stretch: Stretch, slot: Slot, within: Node | None, sign: int) -> Poly:
    """The slot's highest index, or lowest for a negative `sign`, over the loops inside `within`."""
    value, ranges = slot.index, Ranges(stretch.array.frame, slot.statements[0])
    for loop in slot.loops[: slot.loops.index(within) if within else None]:
        counted = _counted(stretch, loop)
        factor, rest = value.split(counted.counter)
        rises = is_never_negative(ranges, factor * counted.direction)
        if not (
            is_invariant(factor, loop)
            and is_invariant(rest, loop)
            and (rises or is_never_negative(ranges, -factor * counted.direction))
        ):
            raise Obstacle("its indices do not follow the loops that fill it", slot.elements[0])
        value = factor * (counted.last if rises == (sign > 0) else counted.first) + rest
    return value


def is_monotonic(stretch: Stretch, slots: list[Slot], direction: int) -> bool:
    frame = stretch.array.frame

    def precedes(earlier: Slot, later: Slot, within: Node | None, next_pass: bool) -> bool:
        start = extreme(stretch, later, within, -direction)
        if next_pass and within:
            counted = _counted(stretch, within)
            start = start.replace(lambda atom: atom.poly + counted.step if atom == counted.counter else None)
        gap = (start - extreme(stretch, earlier, within, direction)) * direction - 1
        is_steady = not (next_pass and within) or _only_counter_varies(stretch, (earlier, later), within, gap)
        return is_steady and is_never_negative(Ranges(frame, later.statements[0]), gap)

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
    parts = [part for slot in slots for part in extreme(stretch, slot, loop, 1).split(counter)]
    return all(is_invariant(part, loop) for part in (gap, *parts))
