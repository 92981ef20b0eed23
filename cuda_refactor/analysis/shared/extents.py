"""How many bytes of a dynamic shared array a launch uses."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import product

from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.flow.uniformity import variation_of
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import escapes_from, step_of

from ..flow.guards import guards
from ..flow.loops import CountedLoop, counted_loop
from ..flow.uniformity import Varies
from ..values.frames import Frame
from ..values.sizes import at_launch, given_bytes
from ..values.symbolic import Poly, builtin, maximum, operation
from .accesses import SharedAccess, SharedArray


def extents(array: SharedArray, direct_only: bool = False) -> list[Poly]:
    """Sizes in bytes that hold every store, best first. A read beyond all stores would be of nothing, and so would an
    update, like a histogram's, beyond the range that was filled."""
    stores = [store for store in array.writes if not (direct_only and store.is_indirect)]
    is_filled = any(store.ends and store.end not in store.ends and not _is_update(array, store) for store in stores)
    stores = [store for store in stores if store.ends or not (is_filled and _is_update(array, store))]
    return [] if array.escapes and not direct_only else sizes_holding(stores)


def sizes_holding(accesses: Sequence[SharedAccess]) -> list[Poly]:
    if not accesses or not all(access.ends for access in accesses):
        return []
    candidates = dict.fromkeys(end for access in accesses for end in access.ends)
    ends_by = cache(SharedAccess.ends_by)
    enough = [size for size in candidates if all(ends_by(access, size) for access in accesses)]
    best = list(dict.fromkeys(access.ends[0] for access in accesses))
    for size in best[::-1]:
        others = [other for other in best if other != size]
        if all(any(ends_by(access, other) for other in others) for access in accesses):
            best = others
    return list(dict.fromkeys([maximum(best), *enough]))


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
    return any(
        read.node is store.node
        or (
            read.frame is store.frame
            and read.has_index_of(store)
            and step_of(read.node).index <= step_of(store.node).index
            and set(guards(store.frame.program, read.node)) <= set(guards(store.frame.program, store.node))
        )
        for read in array.reads
    )


def runs_in_every_launch(store: SharedAccess) -> bool:
    """Not under a flag, with which a launch may rightly pass nothing."""
    for frame, node in store.chain:
        loop_tests = {above[1] for above in node.ancestors() if above.kind is Kind.FOR}
        flags = [
            guard
            for guard in guards(frame.program, node)
            if guard.condition not in loop_tests and not guard.is_assertion
        ]
        if any(variation_of(frame, guard.test) is Varies.NEVER for guard in flags):
            return False
        branch_at = node.source.directives.branch_at
        is_optional = branch_at(node.span.start) != branch_at(node.function.body.span.start)
        if is_optional or node.enclosing(Kind.SWITCH, Kind.LAMBDA) or node.function.has_unknown_flow:
            return False
    return True


def reaches_its_end(access: SharedAccess, in_a_full_block: bool = False) -> bool:
    """Nothing keeps a thread from it. In a full block, neither does a bound on the index in the grid."""
    for frame, node in access.chain:
        conditions = [guard.condition for guard in guards(frame.program, node)]
        tests = [each for each in conditions if each.parent.kind not in LOOPS]
        if not all(in_a_full_block and _is_edge_of_grid(frame, test) for test in tests):
            return False
        guarded = [step_of(test).parent for test in tests]
        returns = [each for each in node.function.root.find(Kind.RETURN, Kind.GOTO) if each.end <= node.index]
        if any(each.enclosing(Kind.IF) not in guarded for each in returns):
            return False
    return has_dense_index(access)


def _is_edge_of_grid(frame: Frame, test: Node) -> bool:
    if not test.is_op(Kind.BINARY, "<", "<=", ">", ">="):
        return False
    atoms = [atom for atom in (frame.value(test[0]) - frame.value(test[1])).atoms if not is_launch_wide(atom)]
    return {atom.name[:-2] for atom in atoms} == {"threadIdx", "blockIdx"}


def has_dense_index(access: SharedAccess) -> bool:
    """It is made of thread indices and loop counters that take every value of their ranges."""
    loops = [counted_loop(f, above) for f, node in access.chain for above in node.ancestors() if above.kind in LOOPS]
    if access.offset is None or not access.ends or None in loops:
        return False
    counters = {loop.counter for loop in loops if loop and _leaves_no_gaps(loop)}
    return all(
        (atom in counters or atom.name.startswith("threadIdx")) and access.offset.split(atom)[0].only(is_launch_wide)
        for atom in access.offset.atoms
        if not atom.poly.only(is_launch_wide)
    )


def _leaves_no_gaps(loop: CountedLoop) -> bool:
    is_block_stride = (loop.first, loop.step) == (builtin("threadIdx.x"), builtin("blockDim.x"))
    is_whole = loop.last.only(is_launch_wide) and not escapes_from(loop.body)
    return is_whole and (is_block_stride or (loop.is_dense and loop.first.only(is_launch_wide)))


def ends_beyond(access: SharedAccess, sizes: Sequence[Poly]) -> bool:
    pairs = list(product(access.ends, sizes))
    return bool(pairs) and all(end != size and access.ranges.proves(end - size) for end, size in pairs)
