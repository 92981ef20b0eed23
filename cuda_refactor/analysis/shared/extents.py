"""How many bytes of a dynamic shared array a launch uses."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product

from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.flow.uniformity import variation_of
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import exits_of

from ..flow.guards import has_only_guards, other_deciders
from ..flow.loops import CountedLoop, counted_loop
from ..values.frames import Frame
from ..values.sizes import at_launch, given_bytes
from ..values.symbolic import Poly, builtin, maximum, operation
from .accesses import SharedAccess, SharedArray


def extents(array: SharedArray, direct_only: bool = False) -> list[Poly]:
    """Sizes in bytes that hold every store, best first. A read beyond all stores would be of nothing, and so would an
    update, like a histogram's, beyond the range that was filled."""
    stores = [store for store in array.writes if not (direct_only and store.is_indirect)]
    if any(store.ends and store.end not in store.ends and not _is_update(array, store) for store in stores):
        stores = [store for store in stores if store.ends or not _is_update(array, store)]
    return [] if array.escapes and not direct_only else sizes_holding(stores)


def sizes_holding(accesses: Sequence[SharedAccess]) -> list[Poly]:
    if not accesses or not all(access.ends for access in accesses):
        return []
    accesses = _furthest(accesses)
    candidates = dict.fromkeys(end for access in accesses for end in access.ends)
    ends_by = cache(SharedAccess.ends_by)
    enough = [size for size in candidates if all(ends_by(access, size) for access in accesses)]
    best = list(dict.fromkeys(access.ends[0] for access in accesses))
    for size in best[::-1]:
        others = [other for other in best if other != size]
        if all(any(ends_by(access, other) for other in others) for access in accesses):
            best = others
    return list(dict.fromkeys([maximum(best), *enough]))


def _furthest(accesses: Sequence[SharedAccess]) -> list[SharedAccess]:
    """Without those that plainly end no later than another, so that unrolled code costs no more than its loop."""
    kept: list[SharedAccess] = []
    for access in accesses:
        if not any(other.ends_no_sooner_than(access) for other in kept):
            kept = [other for other in kept if not access.ends_no_sooner_than(other)] + [access]
    return kept


def chosen_length(sizes: Sequence[Poly], launches: Sequence[Frame]) -> Poly:
    """Of sizes that each hold every store. Where neither the block nor the launches settle it, the least."""
    is_small = not any(atom.variable for atom in sizes[0].leaves())
    if is_small or (launches and all(is_mentioned(sizes[0], launch) for launch in launches)):
        return sizes[0]
    unlike = {frozenset(size.leaves()): size for size in reversed(sizes)}  # the best of those made of the same values
    return reduce(lambda smaller, size: operation("min", [smaller, size]), reversed(unlike.values()))


def is_mentioned(size: Poly, launch: Frame) -> bool:
    """Whether the launch's byte count is made of the same values."""
    own = {atom for atom in at_launch(launch, size).atoms if not atom.is_sizeof}
    return given_bytes(launch) != 0 and own <= set(given_bytes(launch).atoms)


def _is_update(array: SharedArray, store: SharedAccess) -> bool:
    """The element is read first, whenever the store runs."""
    last, dominators = store.instruction, store.frame.body.dominators
    alike = (read.instruction for read in array.reads if read.frame is store.frame and read.has_index_of(store))
    return store not in array.fills or any(
        read.index <= last.index and dominators.dominates(read.block, last.block) for read in alike
    )


def runs_in_every_launch(store: SharedAccess) -> bool:
    """Not under a flag or an `#if`, with which a launch may rightly pass nothing."""
    tests = [(frame, guard.test) for frame, guard in store.guards if not (guard.is_loop_test or guard.is_assertion)]
    for frame, step in store.path:
        if step.block.closure or frame.function.has_unknown_flow:
            return False
        ends = other_deciders(frame.program, step.origin)
        tests += [(frame, end) for end in ends if end.origin not in frame.body.loops]
    return all(variation_of(frame, test) for frame, test in tests)


def reaches_its_end(access: SharedAccess, in_a_full_block: bool = False) -> bool:
    """Nothing keeps a thread from it. In a full block, neither does a bound on the index in the grid."""
    return (
        all(g.is_loop_test or (in_a_full_block and _is_edge_of_grid(frame, g.test)) for frame, g in access.guards)
        and all(has_only_guards(frame.program, step.origin) for frame, step in access.path)
        and has_dense_index(access)
    )


def _is_edge_of_grid(frame: Frame, test: ir.Instruction) -> bool:
    if not isinstance(test, ir.Compare) or test.operator in ("==", "!="):
        return False
    atoms = [atom for atom in (frame.of(test.left) - frame.of(test.right)).atoms if not is_launch_wide(atom)]
    return {atom.name[:-2] for atom in atoms} == {"threadIdx", "blockIdx"}


def has_dense_index(access: SharedAccess) -> bool:
    """It is made of thread indices and loop counters that take every value of their ranges."""
    loops = [(frame, counted_loop(frame, loop.origin)) for frame, loop in access.loops]
    if access.offset is None or not access.ends or not all(loop for _, loop in loops):
        return False
    counters = {loop.counter for frame, loop in loops if loop and _leaves_no_gaps(frame, loop)}
    return all(
        (atom in counters or atom.name.startswith("threadIdx")) and access.offset.split(atom)[0].only(is_launch_wide)
        for atom in access.offset.atoms
        if not atom.poly.only(is_launch_wide)
    )


def _leaves_no_gaps(frame: Frame, loop: CountedLoop) -> bool:
    is_block_stride = (loop.first, loop.step) == (builtin("threadIdx.x"), builtin("blockDim.x"))
    is_whole = loop.last.only(is_launch_wide) and not exits_of(frame.body, loop.loop)
    return is_whole and (is_block_stride or (loop.is_dense and loop.first.only(is_launch_wide)))


def ends_beyond(access: SharedAccess, sizes: Sequence[Poly]) -> bool:
    pairs = list(product(access.ends, sizes))
    return bool(pairs) and all(end != size and access.ranges.proves(end - size) for end, size in pairs)
