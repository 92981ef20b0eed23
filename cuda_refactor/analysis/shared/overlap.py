"""Whether two accesses to dynamic shared memory touch the same bytes."""

from math import gcd

from cuda_refactor.analysis.bounds.factoring import holds_a_count
from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.uniformity import Varies, variation
from ..values.symbolic import Atom, Poly
from .accesses import SharedAccess

_HALO_ELEMENTS = 2


def share_a_pattern(first: SharedAccess, second: SharedAccess) -> bool:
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


def are_apart(first: SharedAccess, second: SharedAccess) -> bool:
    return _are_apart(first.frame.program, (first, second))


@memoised
def _are_apart(_: Program, pair: tuple[SharedAccess, SharedAccess]) -> bool:
    first, second = pair
    return not share_a_pattern(first, second) or _lies_beyond(first, second) or _lies_beyond(second, first)


def _lies_beyond(upper: SharedAccess, lower: SharedAccess) -> bool:
    start = start_of(upper)
    return start is not None and any(upper.ranges.proves(start.folded() - end.folded()) for end in lower.ends)


def collide(first: SharedAccess, second: SharedAccess) -> bool:
    """Evidence that they meet: one index, starts that differ by a halo at most, or a start inside the other's data."""
    starts = start_of(first), start_of(second)
    if starts[0] is None or starts[1] is None or are_apart(first, second):
        return False
    gap = (starts[0] - starts[1]).in_this_build().constant
    widest = max(each.size.in_this_build().constant or 8 for each in (first, second))
    if first.has_index_of(second) or (gap is not None and abs(gap) <= _HALO_ELEMENTS * widest):
        return True
    return any(
        outer.ends
        and not outer.stores_a_constant
        and holds_a_count(start - outer_start)
        and all(holds_a_count(end - start - 1, sizes_are_positive=True) for end in outer.ends)
        for outer, outer_start, start in ((first, starts[0], starts[1]), (second, starts[1], starts[0]))
    )


def start_of(access: SharedAccess) -> Poly | None:
    return _start(access.frame.program, access)


@memoised
def _start(_: Program, access: SharedAccess) -> Poly | None:
    """The lowest offset. An index from data counts from zero, but data that is added to an index is an offset."""
    if access.offset is None:
        return None
    is_sum = sum(not all(map(is_launch_wide, atoms)) for atoms in access.offset.terms) > 1

    def stays(atom: Atom) -> bool:
        return is_launch_wide(atom) or (is_sum and _is_block_wide(atom, access))

    lowest = access.ranges.lower_bound(access.offset, stays)
    counts_down = any(factor < 0 and not all(map(stays, atoms)) for atoms, factor in access.offset.terms.items())
    if lowest is not None or counts_down:
        return lowest
    return access.offset.replace(lambda atom: None if stays(atom) or atom.operands else 0)


def _is_block_wide(atom: Atom, access: SharedAccess) -> bool:
    origin = atom.node
    if origin is None or any(loop.origin is origin for _, loop in access.loops):
        return False
    return Varies.BY_THREAD not in variation(atom.frame, origin)
