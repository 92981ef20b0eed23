"""Tells dynamic shared arrays that overwrite each other by mistake from those that alias on purpose."""

from dataclasses import dataclass
from enum import Enum, auto

from cuda_refactor.model.code import Kind

from .ranges import is_launch_wide
from .shared_accesses import SharedAccess, SharedArray
from .shared_extents import extents
from .shared_order import can_follow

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


def aliasing(first: SharedArray, second: SharedArray) -> Aliasing:
    pairs = ((first, second), (second, first))
    if any(_is_offset_by_hand(array, other) or _views(array, other) for array, other in pairs):
        return Aliasing(Relation.ONE_OBJECT)
    if any(array.escapes and not array.writes for array in (first, second)):
        return Aliasing(Relation.ONE_OBJECT)
    clashes = [clash for array, other in pairs if (clash := _clash(array, other))]
    if not clashes:
        races = [race for array, other in pairs if (race := _race(array, other))]
        return races[0] if races else Aliasing(Relation.APART)
    if not all(array.reads or array.escapes for array in (first, second)):
        return Aliasing(Relation.ONE_OBJECT)
    best = min(clashes, key=lambda clash: clash.doubt is not None)
    is_same_stretch = {size.folded() for size in extents(first)} & {size.folded() for size in extents(second)}
    if is_same_stretch and first.element.size != second.element.size:
        return Aliasing(Relation.CLASH, best.read, best.overwrite, "they cover the same bytes, as two views would")
    return best


def _is_offset_by_hand(array: SharedArray, other: SharedArray) -> bool:
    """No access starts near the beginning, or all start beyond the other array."""
    starts = [(access, access.offset) for access in array.accesses if access.offset is not None]
    lowest = [(access, access.ranges.lower_bound(start, is_launch_wide)) for access, start in starts]
    known = [(access, low) for access, low in lowest if low is not None]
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


def _views(array: SharedArray, other: SharedArray) -> bool:
    """Something is read through `array` that only `other` can have written."""
    return any(
        not any(can_follow(store, read) for store in array.writes if store.node is not read.node)
        and any(can_follow(store, read) for store in other.writes)
        for read in array.reads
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
