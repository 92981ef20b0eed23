"""Code that reads a buffer before it sets it. That works on a fresh heap, which is all zeroes, and nowhere else.

Zeroes cost only time, so a buffer gets them unless each read looks as if it follows a store.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_null, strip_casts
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program

from ..flow.guards import guards
from ..values.frames import frame_of
from ..values.symbolic import Poly
from .allocations import Allocation
from .buffer_accesses import BufferAccess, buffer_accesses
from .buffers import Buffer, Group
from .construction import Construction
from .elements import element_types
from .factories import is_handed_out, taken_by_callers
from .subscripts import is_cursor


def with_unset_reads(program: Program, allocation: Allocation, buffer: Buffer, group: Group) -> Allocation:
    """Plain data gets zeroes. What a constructor leaves unset cannot be given any, and is a doubt."""
    types = element_types(program, buffer.origin, allocation.element.scalar) or []
    is_followed = not buffer.flow.has_other_sources and not any(row.alternates for row in buffer.rows)
    reads = _unset_reads(program, allocation, [buffer], group) if is_followed else ()
    is_data = all(type_.plain for type_ in types)
    if is_data or not allocation.constructs:
        is_unset = not allocation.initialiser and (_is_unterminated(buffer) or any(reads))
        if is_unset and not is_data:
            return replace(allocation, unset_part="each element")
        return replace(allocation, initialiser="()", is_read_unset=True) if is_unset else allocation
    construction = Construction(program, allocation, types)
    part = next(filter(None, (construction.unset_part(read.fields) for read in reads)), None)
    return replace(allocation, unset_part=f"`{'.'.join(part)}`") if part else allocation


def _unset_reads(program: Program, allocation: Allocation, path: list[Buffer], group: Group) -> Iterator[BufferAccess]:
    """`path` is the allocation, and then the calls that hand it on, up to one in the function of `group`."""
    frames = [frame_of(program, path[-1].origin.function)]
    for call, callee in zip(reversed(path[1:]), reversed(path[:-1]), strict=True):
        frames.insert(0, frames[0].enter(call.origin, callee.origin.function))
    accesses = [
        access
        for frame, each in zip(frames, path, strict=True)
        for access in buffer_accesses(frame, each.flow)
        if access.node.function is not each.origin.function or access.node.index > each.origin.index
    ]
    count = allocation.count(frames[0])
    writes, done = [each for each in accesses if each.writes], 0
    for access in accesses:
        if access.reads and not _looks_set(access, writes[:done], writes[done:], count):
            yield access
        done += access.writes
    if not is_handed_out(group) or any(_fills(each, count) for each in accesses if each.writes):
        return
    for taken in taken_by_callers(program, group):
        for result in taken.buffers:
            yield from _unset_reads(program, allocation, [*path, result], taken)


def _is_unterminated(buffer: Buffer) -> bool:
    """Text that is never freed, so always on a fresh heap, and that gets letters but nothing that could end them."""
    stores = [write.parent for write in buffer.flow.writes]
    is_text = bool(stores) and all(
        store.is_op(Kind.ASSIGN, "=") and store[0].type.canonical == "char" for store in stores
    )
    is_freed = bool(buffer.flow.frees or buffer.flow.common_frees)
    return is_text and not is_freed and not any(is_null(store[1]) for store in stores)


def _looks_set(read: BufferAccess, earlier: list[BufferAccess], later: list[BufferAccess], count: Poly) -> bool:
    earlier, later = ([each for each in part if each.has_fields_of(read)] for part in (earlier, later))
    stores = [each for each in earlier if each.writes and (not each.reads or each.subscript is None)]
    subscript, loops = read.subscript, {loop for _, loop in read.loops}
    if read.writes and subscript is None and not library_name(read.node).startswith("atomic"):
        return True  # a call that is out of sight, and may set it
    if any(_fills(each, count) and not _shares_loop(each, read) for each in stores if _is_always_made(each, stores)):
        return True
    if subscript is None:
        return bool(stores)
    constants = {each.subscript.constant for each in stores if each.subscript is not None} - {None}
    if len(constants) == count.constant:
        return True
    same = [each for each in stores if each.subscript == subscript]
    if len(same) > 1 or any(_conditions(each) <= _conditions(read) for each in same):
        return True
    stores += [each for each in later if each.writes and not each.reads and loops & {loop for _, loop in each.loops}]
    return any(_covers(each, read, stores, count) for each in stores)


def _conditions(access: BufferAccess) -> set[Node]:
    return {guard.condition for guard in guards(access.frame.program, access.node)}


def _shares_loop(store: BufferAccess, read: BufferAccess) -> bool:
    """Whether the read is inside a loop that moves the store."""
    moving = {
        loop.loop for counter, loop in store.counters.items() if store.subscript and counter in store.subscript.leaves()
    }
    return not moving.isdisjoint(loop for _, loop in read.loops)


def _is_always_made(store: BufferAccess, stores: Iterable[BufferAccess]) -> bool:
    """In each pass of its loop, by this store or by one in another branch."""
    own = [loop.origin for frame, loop in store.loops if frame is store.frame][:1]
    inner = {each for each in _conditions(store) for loop in own if loop[-1].contains(each)}
    return not inner or any(each is not store and each.subscript == store.subscript for each in stores)


def _range(access: BufferAccess) -> tuple[Poly, Poly] | None:
    """The first and the last subscript, if loops in steps of one run through those between."""
    low = high = access.subscript
    for counter, loop in access.counters.items():
        if low is None or high is None:
            return None
        factor = high.split(counter)[0]
        if factor != 0 and not loop.is_dense:
            return None
        grows = all(each > 0 for each in factor.terms.values()) == (loop.direction > 0)
        least, most = (loop.first, loop.last) if grows else (loop.last, loop.first)
        low, high = (end.replace({counter: value}.get) for end, value in ((low, least), (high, most)))
    return None if low is None or high is None else (low, high)


def _is_at_least(value: Poly, other: Poly) -> bool:
    gap = (value - other).constant
    return gap is not None and gap >= 0


def _is_block_store(store: BufferAccess) -> bool:
    return library_name(store.node).endswith(("memset", "memcpy")) and len(store.node.children) == 3


def _fills(store: BufferAccess, count: Poly) -> bool:
    node = store.node
    if _is_block_store(store):
        element = store.frame.size_of(strip_casts(node[0]).type.pointee)
        return _is_at_least(store.frame.value(node[2]).in_this_build(), (count * element).in_this_build())
    if store.subscript is None:
        is_unseen = store.pointer is None and not library_name(node)
        return not is_unseen and not library_name(node).startswith("atomic")
    ends = _range(store)
    return ends is not None and _is_at_least(Poly(0), ends[0]) and _is_at_least(ends[1], count - 1)


def _covers(store: BufferAccess, read: BufferAccess, stores: list[BufferAccess], count: Poly) -> bool:
    """Whether the store looks like the one that sets what the read gets."""
    ends, read_ends = _range(store), _range(read)
    if _is_block_store(store):  # several are the pieces of one copy
        return sum(map(_is_block_store, stores)) > 1 or (read_ends is not None and _fills(store, read_ends[1] + 1))
    if store.subscript is None or read.subscript is None:
        return False
    if any(is_cursor(store, atom) for atom in store.subscript.leaves()):  # a stack, a queue or a list
        return not (
            read.counters.keys() & set(read.subscript.leaves()) and read_ends and _is_at_least(read_ends[1], count - 1)
        )
    is_update = read.writes
    if _shares_loop(store, read):  # a recurrence, which looks back at what it has stored
        if store.other_subscripts != read.other_subscripts:
            return not is_update
        return not is_update and not _is_at_least(
            read.subscript * _direction(store), store.subscript * _direction(store)
        )
    if ends is None or not _is_always_made(store, stores) or not store.counters.keys() & set(store.subscript.leaves()):
        return False
    starts_low = (
        _is_at_least(Poly(0), ends[0]) or len(stores) > 1 or (read_ends and _is_at_least(read_ends[0], ends[0]))
    )
    ends_high = _is_at_least(ends[1], count - 1) or (read_ends is not None and _is_at_least(ends[1], read_ends[1]))
    return bool(starts_low) and (ends_high or Ranges(read.frame, read.node).proves(ends[1] - read.subscript))


def _direction(store: BufferAccess) -> int:
    """Whether its subscript rises or falls from pass to pass."""
    for counter, loop in store.counters.items():
        if store.subscript and (factor := store.subscript.split(counter)[0].constant):
            return loop.direction * (1 if factor > 0 else -1)
    return 1
