"""Tells dynamic shared arrays that overwrite each other by mistake from those that alias on purpose."""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations
from math import gcd

from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.program import Program

from .guards import Guard, guards
from .memo import memoised
from .ranges import is_launch_wide
from .shared_accesses import SharedAccess, SharedArray, shared_arrays
from .shared_extents import ends_of, extents, runs_in_every_launch
from .shared_order import can_follow, comes_before
from .symbolic import Poly
from .uniformity import Varies, variation

_HALO_ELEMENTS = 2


class Relation(Enum):
    APART = auto()
    """Never live together: exclusive branches, or reuse in phases."""
    ONE_OBJECT = auto()
    """Typed views, or offsets chosen by hand. They must stay where they are relative to each other."""
    CLASH = auto()


@dataclass(frozen=True)
class Aliasing:
    relation: Relation
    read: SharedAccess | None = None
    overwrite: SharedAccess | None = None
    doubt: str | None = None
    """Evidence that it may be meant after all."""


Pair = tuple[SharedArray, SharedArray]


@memoised
def relations(program: Program, kernel: Function) -> dict[Pair, Aliasing]:
    """For each two of the kernel's dynamic shared arrays."""
    return {pair: _aliasing(*pair) for pair in combinations(shared_arrays(program, kernel), 2)}


def _aliasing(first: SharedArray, second: SharedArray) -> Aliasing:
    pairs = ((first, second), (second, first))
    if any(_is_offset_by_hand(array, other) or _views(array, other) for array, other in pairs):
        return Aliasing(Relation.ONE_OBJECT)
    if any(array.escapes and not array.writes for array in (first, second)):
        return Aliasing(Relation.ONE_OBJECT)
    if not any(_may_overlap(left, right) for left in first.accesses for right in second.accesses):
        return Aliasing(Relation.ONE_OBJECT if first.accesses and second.accesses else Relation.APART)
    clashes = [clash for array, other in pairs if (clash := _clash(array, other))]
    if not clashes:
        races = [race for array, other in pairs if (race := _race(array, other))]
        return races[0] if races else Aliasing(Relation.APART)
    if not all(_is_consumed(array) for array in (first, second)):
        return Aliasing(Relation.ONE_OBJECT)
    best = min(clashes, key=lambda clash: clash.doubt is not None)
    is_optional = not any(map(runs_in_every_launch, first.writes + second.writes))
    if is_optional and not _flags(first) & _flags(second):
        return Aliasing(Relation.CLASH, best.read, best.overwrite, "each is filled only under a condition of its own")
    is_same_stretch = {size.folded() for size in extents(first)} & {size.folded() for size in extents(second)}
    looks_like_views = is_same_stretch or _reads_beyond_its_stores(first) or _reads_beyond_its_stores(second)
    if looks_like_views and first.element.size != second.element.size:
        return Aliasing(
            Relation.CLASH, best.read, best.overwrite, "they are used as two views of the same bytes would be"
        )
    return best


def _is_offset_by_hand(array: SharedArray, other: SharedArray) -> bool:
    """No access starts near the beginning, or all start beyond the other array. A halo that both have is no offset."""
    starts = [(access, access.offset) for access in array.accesses if access.offset is not None]
    known = _lowest_starts(array.accesses)
    if _start_together(array, other):
        return False
    near = _HALO_ELEMENTS * (array.element.size or 8)
    if known and all(
        (low.in_this_build().constant is None and access.ranges.proves(low - 1))
        or (low.in_this_build().constant or 0) > near
        for access, low in known
    ):
        return True
    is_beyond = (
        bool(starts) and all(access.ranges.proves(start - size) for access, start in starts) for size in extents(other)
    )
    return any(is_beyond)


def _start_together(first: SharedArray, second: SharedArray) -> bool:
    """Whether the stores of both begin at one offset."""
    stores = [_lowest_starts(array.writes) for array in (first, second)]
    common = {low for _, low in stores[0]} & {low for _, low in stores[1]}
    return any(all(store.ranges.proves(low - start) for store, low in stores[0] + stores[1]) for start in common)


def _lowest_starts(accesses: list[SharedAccess]) -> list[tuple[SharedAccess, Poly]]:
    lowest = [
        (each, each.ranges.lower_bound(each.offset, is_launch_wide)) for each in accesses if each.offset is not None
    ]
    return [(access, low) for access, low in lowest if low is not None]


def _may_overlap(first: SharedAccess, second: SharedAccess) -> bool:
    """False if both keep to their own bytes of a repeating pattern, like `[2 * i]` and `[2 * j + 1]`."""
    if first.offset is None or second.offset is None:
        return True
    offsets = [first.offset.in_this_build(), second.offset.in_this_build()]
    sizes = [first.size.in_this_build().constant, second.size.in_this_build().constant]
    period = gcd(*(factor for offset in offsets for atoms, factor in offset.terms.items() if atoms))
    gap = offsets[1].terms.get((), 0) - offsets[0].terms.get((), 0)
    if sizes[0] is None or sizes[1] is None:
        return True
    if period == 0:
        return -sizes[1] < gap < sizes[0]
    return gap % period < sizes[0] or period - gap % period < sizes[1]


def _views(array: SharedArray, other: SharedArray) -> bool:
    """Something is read through `array` that only `other` can have written."""
    return any(
        not any(comes_before(store, read) and _may_overlap(store, read) for store in array.writes)
        and any(can_follow(store, read) and _may_overlap(store, read) for store in other.writes)
        for read in array.reads
    )


def _reads_beyond_its_stores(array: SharedArray) -> bool:
    sizes = extents(array)
    return bool(sizes) and any(
        ends and all(end != size and read.ranges.proves(end - size) for end in ends for size in sizes)
        for read in array.reads
        for ends in [ends_of(read)]
    )


def _flags(array: SharedArray) -> set[Guard]:
    """The launch-wide conditions of its stores. Arrays that are filled under the same one are in use together."""
    found = [(frame, guard) for store in array.writes for frame, node in store.chain for guard in guards(node)]
    return {guard for frame, guard in found if variation(frame, guard.condition) is Varies.NEVER}


def _is_consumed(array: SharedArray) -> bool:
    """Something is taken out by its own name. An array that is only updated is a way to change another."""
    updates = {store.node for store in array.writes if store.node.statement in (store.node, store.node.parent)}
    return bool(array.escapes) or any(
        read.node not in updates or read.node.name.startswith("mem") for read in array.reads
    )


def _replacements(array: SharedArray) -> list[SharedAccess]:
    """The stores that do not build on the old value."""
    return [store for store in array.writes if not any(read.node is store.node for read in array.reads)]


def _clash(array: SharedArray, other: SharedArray) -> Aliasing | None:
    """A read of `array` that can see a store through `other` in place of its own data."""
    own, found = _replacements(array), None
    for overwrite in other.writes:
        for read in array.reads:
            if can_follow(overwrite, read, avoiding=own):
                is_unread = any(
                    can_follow(store, overwrite, avoiding=array.reads) for store in own if not _stores_a_constant(store)
                )
                if is_unread or array.element.canonical != other.element.canonical:
                    return Aliasing(Relation.CLASH, read, overwrite)
                doubt = f"`{array.name}` may be read for what was left in `{other.name}`"
                found = found or Aliasing(Relation.CLASH, read, overwrite, doubt)
    return found


def _stores_a_constant(store: SharedAccess) -> bool:
    return store.node.parent.kind is Kind.ASSIGN and store.node.parent[1].kind is Kind.LITERAL


def _race(array: SharedArray, other: SharedArray) -> Aliasing | None:
    """Reuse in phases with no barrier between them: a fast thread overwrites what a slow one has yet to read."""
    for read in array.reads:
        for overwrite in other.writes:
            is_own_slot = read.offset is not None and (read.offset.folded(), read.size.folded()) == (
                overwrite.offset and overwrite.offset.folded(),
                overwrite.size.folded(),
            )
            if not is_own_slot and can_follow(read, overwrite, without_barrier=True):
                return Aliasing(Relation.CLASH, read, overwrite, "they may be meant as phases that lack a barrier")
    return None
