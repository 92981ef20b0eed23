"""Tells dynamic shared arrays that overwrite each other by mistake from those that alias on purpose."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import combinations, product

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import loops_around
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.loops import is_invariant
from ..values.symbolic import total
from .accesses import SharedAccess, SharedArray, shared_arrays
from .doubts import doubts_about
from .extents import extents
from .intent import is_overwritten_by_mistake
from .launch_bytes import itemise, launches_of
from .order import Order
from .overlap import are_apart, collide, share_a_pattern, start_of
from .witnesses import overlap

ON_PURPOSE = "alias on purpose"
"""In the reason of a repair that leaves some arrays on top of each other."""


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
    is_like_a_view: bool = False
    """One name reads what the other stored, which is gone once they are apart. No byte count outweighs that."""


Pair = tuple[SharedArray, SharedArray]


@memoised
def relations(program: Program, kernel: Function) -> dict[Pair, Aliasing]:
    """For each two of the kernel's dynamic shared arrays."""
    arrays = shared_arrays(program, kernel)
    found = {pair: _aliasing(*pair) for pair in combinations(arrays, 2)}
    are_one = [pair for pair, each in found.items() if each.relation is Relation.ONE_OBJECT]
    clashes = {pair: clash for pair in are_one if (clash := _clash(*pair) or _clash(*pair[::-1]))}
    if clashes and _are_paid_for_apart(program, kernel, arrays):
        for (first, second), clash in clashes.items():
            if overlap(launches_of(program, kernel), first.writes, second.writes):
                doubtful = replace(clash, doubt="they are used as one object would be")
                found[first, second] = _as_view(first, second, clash) or doubtful
    return found


def _are_paid_for_apart(program: Program, kernel: Function, arrays: list[SharedArray]) -> bool:
    """Every launch passes the sum of their lengths, which views of one buffer have no need of."""
    lengths = [extents(array, direct_only=True)[:1] for array in arrays]
    return all(lengths) and itemise(launches_of(program, kernel), total(each[0] for each in lengths))


def _as_view(first: SharedArray, second: SharedArray, clash: Aliasing) -> Aliasing | None:
    order = Order()
    for array, other in ((first, second), (second, first)):
        is_unfilled = any(not any(order.can_follow(store, read) for store in array.fills) for read in array.reads)
        if is_unfilled or _views(array, other):
            is_plain = is_unfilled or array.element.canonical != other.element.canonical
            return replace(clash, doubt=f"`{array.name}` is read before its first store", is_like_a_view=is_plain)
    return None


def _aliasing(first: SharedArray, second: SharedArray) -> Aliasing:
    both_ways = ((first, second), (second, first))
    if any(array.escapes and not array.writes for array in (first, second)):
        return Aliasing(Relation.ONE_OBJECT)
    if not first.accesses or not second.accesses:
        return Aliasing(Relation.APART)

    # What the author meant: two arrays, one seen through two names, or parts at offsets of their own.
    is_meant_as_two = any(_is_told_apart(*pair) for pair in both_ways)
    view = next((array for array, other in both_ways if _views(array, other)), None)
    stores = list(product(first.fills or first.writes, second.fills or second.writes))
    collides = any(collide(*pair) for pair in stores)
    is_laid_out = not collides and all(start_of(each) is not None for pair in stores for each in pair)
    if not is_meant_as_two and (is_laid_out or (view and not _are_passed_together(first, second))):
        return Aliasing(Relation.ONE_OBJECT)

    # Whether one loses data to the other.
    clashes = [clash for pair in both_ways if (clash := _clash(*pair))]
    if clashes and not is_meant_as_two and not (_is_consumed(first) and _is_consumed(second)):
        return Aliasing(Relation.ONE_OBJECT)
    best = min(clashes, key=lambda clash: clash.doubt is not None, default=None)
    best = best or _race(first, second) or _race(second, first)
    if best is None:
        return Aliasing(Relation.ONE_OBJECT if view or is_laid_out else Relation.APART)

    # Why that may be meant after all.
    if like_a_view := _as_view(first, second, best):
        return like_a_view
    if is_meant_as_two:
        return replace(best, doubt=None)
    doubts = [doubt for pair in both_ways for doubt in doubts_about(*pair)]
    if not collides:
        doubts.append("they may be indexed from different starts")
    if not any(start_of(own) == 0 and start_of(theirs) == 0 for own, theirs in stores):
        doubts.append("one may be meant to replace a part of the other")
    doubt = doubts[0] if doubts else best.doubt
    kernel = first.accesses[0].path[0][0]
    if doubt or any(
        is_overwritten_by_mistake(*pair, launches_of(kernel.program, kernel.function)) for pair in both_ways
    ):
        return replace(best, doubt=doubt)
    return replace(best, doubt="one may be a view through which the other is changed")


def _is_told_apart(array: SharedArray, other: SharedArray) -> bool:
    """Two accesses would make no sense for one object: it is cleared twice, copied onto itself or replaced at once."""
    reads = array.reads + other.reads
    unread = Order(avoiding=reads)
    for store, twin in product(array.fills, other.accesses):
        assignment = store.instruction
        if not isinstance(assignment, ir.Store) or twin.node is store.node or store.is_of_a_part or twin.is_of_a_part:
            continue
        if store.stores_a_constant:
            is_alike = twin.stores_a_constant and bool(store.ends) and store.ends == twin.ends
            is_pointless = is_alike and collide(store, twin) and unread.can_follow(store, twin)
        elif assignment.value is twin.instruction:
            is_pointless = twin.has_index_of(store) and array.element.canonical == other.element.canonical
        else:
            is_next = twin.writes and twin.has_index_of(store) and twin.node.parent in _beside(store.node.parent)
            is_pointless = is_next and not any(twin.node.parent.contains(read.node) for read in reads)
        if is_pointless:
            return True
    return False


def _beside(assignment: Node) -> list[Node]:
    """Its value, as in `a[i] = b[i] = x`, and the next statement."""
    block = assignment.parent
    return [assignment[-1], *(block.children[assignment.position + 1 :][:1] if block.kind is Kind.BLOCK else [])]


def _views(array: SharedArray, other: SharedArray) -> bool:
    """Something is read through `array` that only `other` can have written."""
    order, by_index = Order(), {store.index: store for store in reversed(array.writes) if store.index}
    for theirs, read in product(other.writes if other.escapes else other.fills, array.reads):
        twin = by_index.get(theirs.index) if theirs.index else None
        if twin and order.comes_before(twin, read) and not are_apart(theirs, twin):
            continue  # the common case, which needs no proof for each pair
        if not order.can_follow(theirs, read) or are_apart(theirs, read):
            continue
        own = (store for store in array.writes if order.comes_before(store, read) and share_a_pattern(store, read))
        if all(are_apart(theirs, store) for store in own):
            return True
    return False


def _are_passed_together(first: SharedArray, second: SharedArray) -> bool:
    """A function has no use for two pointers of one type to one place."""
    calls = [{node.parent for user, own in each.users for node in user.mentions(own)} for each in (first, second)]
    is_alike = first.element.canonical == second.element.canonical
    return is_alike and any(call.kind is Kind.CALL for call in calls[0] & calls[1])


def _is_consumed(array: SharedArray) -> bool:
    """Something is taken out by its own name. An array that is only updated is a way to change another."""
    written = (store.node for store in array.writes)
    updates = {node for node in written if (node if node.kind is Kind.CALL else node.parent).is_statement}
    return bool(array.escapes) or any(
        read.node not in updates or read.node.name.startswith("mem") for read in array.reads
    )


def _clash(array: SharedArray, other: SharedArray) -> Aliasing | None:
    """A read of `array` that can see a store through `other` in place of its own data."""
    statements = {store.node.statement for store in other.writes}  # what goes into one of those is not yet used up
    final_reads = (read for read in array.reads if not any(each.contains(read.node) for each in statements))
    not_refilled, unread, found = Order(avoiding=array.fills), Order(avoiding=final_reads), None
    data = [store for store in array.fills if not store.stores_a_constant]
    for overwrite in other.writes:
        later = (read for read in array.reads if not_refilled.can_follow(overwrite, read))
        if read := next((read for read in later if not _converts_in_place(read, overwrite, array.fills)), None):
            if array.shares_a_user_with(other) and any(unread.can_follow(store, overwrite) for store in data):
                return Aliasing(Relation.CLASH, read, overwrite)
            doubt = f"`{array.name}` may be read for what was left in `{other.name}`"
            found = found or Aliasing(Relation.CLASH, read, overwrite, doubt)
    return found


def _converts_in_place(read: SharedAccess, overwrite: SharedAccess, refills: list[SharedAccess]) -> bool:
    """Each pass of a loop reads another element, and then replaces it."""
    loops = [loop.origin for loop in loops_around(read.instruction.block) if loop.origin.contains(overwrite.node)]
    return (
        bool(loops)
        and read.offset is not None
        and read.has_index_of(overwrite)
        and read.instruction.index <= overwrite.instruction.index
        and not is_invariant(read.offset, loops[0])
        and all(any(loop.contains(store.node) for store in refills) for loop in loops[1:])
    )


def _race(array: SharedArray, other: SharedArray) -> Aliasing | None:
    """Reuse in phases with no barrier between them: a fast thread overwrites what a slow one has yet to read."""
    unsynchronised = Order(avoids_barriers=True)
    for read, overwrite in product(array.reads, other.writes):
        if read.offset is not None and not read.has_index_of(overwrite) and unsynchronised.can_follow(read, overwrite):
            return Aliasing(Relation.CLASH, read, overwrite, "they may be meant as phases that lack a barrier")
    return None
