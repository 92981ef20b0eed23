"""Evidence that two dynamic shared arrays which clash are meant to be separate. Without it, they may be views."""

from collections.abc import Sequence
from itertools import product

from cuda_refactor.ir import instructions as ir

from ..flow.uniformity import Varies, variation_of
from ..values.frames import Frame
from .accesses import SharedAccess, SharedArray
from .extents import reaches_its_end
from .order import Order
from .overlap import start_of
from .witnesses import overlap


def is_overwritten_by_mistake(array: SharedArray, other: SharedArray, launches: Sequence[Frame]) -> bool:
    """No use of views would explain what a store through `other` does to the data in `array`."""
    is_alike = array.element.canonical == other.element.canonical and array.shares_a_user_with(other)
    if is_alike and not _replaces_a_part(other, array) and not _replaces_a_part(array, other):
        return True
    unread, unsynchronised = Order(avoiding=array.reads + other.reads), Order(avoids_barriers=True)
    for store, overwrite in product(array.fills, other.fills):
        if store.stores_a_constant:
            continue
        if unread.can_follow(store, overwrite) and _covers(overwrite, store):
            return True
        is_pad = _is_preset(store) and (other.element.scalar.size or 0) < (array.element.scalar.size or 0)
        may_race = not is_pad and unsynchronised.can_follow(store, overwrite)
        if may_race and overlap(launches, [store], [overwrite], by_two_threads=True):
            return True
    return False


def _replaces_a_part(view: SharedArray, whole: SharedArray) -> bool:
    """Only some of the threads that filled `whole` then store through `view`, as in a factorisation in place."""
    return bool(view.fills) and all(
        any(_conditions(each) > _conditions(store) and Order().can_follow(store, each) for store in whole.fills)
        for each in view.fills
    )


def _covers(overwrite: SharedAccess, store: SharedAccess) -> bool:
    """Whenever `store` runs, and in all of its bytes."""
    if store.is_of_a_part or overwrite.is_of_a_part:
        return False
    if overwrite.has_index_of(store) and _conditions(overwrite) <= _conditions(store):
        return True
    is_whole = reaches_its_end(overwrite) and start_of(overwrite) == 0 and _leaves_no_bytes_out(overwrite)
    return is_whole and store.ends_by(overwrite.ends[0])


def _conditions(access: SharedAccess) -> set[tuple[object, ...]]:
    return {
        (test.operator, frame.of(test.left), frame.of(test.right), holds)
        if isinstance(test, ir.Compare)
        else (frame.of(test), holds)
        for frame, (test, holds, branch) in access.guards
        if not branch.is_assertion
    }


def _leaves_no_bytes_out(access: SharedAccess) -> bool:
    offset = access.offset
    return offset is not None and any(offset.split(atom)[0] == access.size for atom in offset.atoms)


def _is_preset(store: SharedAccess) -> bool:
    """All threads store one value, such as a pad for the data to go over."""
    at = store.instruction
    return isinstance(at, ir.Store) and Varies.BY_THREAD not in variation_of(store.frame, at.value)
