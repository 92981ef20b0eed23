"""Where a slice of shared memory is faster than a local array of constant size. docs/benchmarks.md has the figures."""

from cuda_refactor.analysis.bounds.constant_launches import frames_under_launches
from cuda_refactor.analysis.bounds.ranges import is_constant
from cuda_refactor.analysis.flow.contexts import block_threads, under_callers
from cuda_refactor.analysis.heap.allocations import Form
from cuda_refactor.analysis.heap.kernel_limits import rules_out_shared
from cuda_refactor.analysis.heap.sites import allocation_nodes
from cuda_refactor.analysis.heap.subscripts import subscripts_of
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program
from cuda_refactor.project.settings import DEFAULT_LOCAL_BYTES

from ..lending import AllocationRoute
from ..scratch_notes import FEWEST_RESIDENT_THREADS

_TINY_BYTES = 16
"""Up to this size, a subscript that depends on data costs a local array little, even in a loop."""
_SMALL_BYTES = 128
"""The same for one that is evaluated once."""
_MOST_UNROLLED = 128
"""Longer loops are unrolled only if their bodies are very small."""
_UNROLLED_BYTES = 4096


def is_faster_as_slice(program: Program, route: AllocationRoute, elements: int, size: int) -> bool:
    """Only where every launch will give the slice. Under a launch that does not, it would be on the heap."""
    allocation, function = route.allocation, route.allocation.node.function
    if size <= _TINY_BYTES or allocation.form is Form.OBJECT or route.results or route.buffer.flow.common_frees:
        return False
    frames, kernels = frames_under_launches(program, function), program.kernels_reaching(function)
    is_edited = all(launch.syntax for kernel in kernels for launch in program.uses(kernel).launches)
    if not frames or not is_edited or any(rules_out_shared(program, kernel) for kernel in kernels):
        return False
    counts = {allocation.count(frame).folded() for frame in frames}
    if not all(count.only(is_constant) for count in counts):
        return False  # only a bound is constant, and most buffers may be far smaller
    if len(counts) > 1 and not all(
        allocation.count(each).only(is_constant) for each in under_callers(program, function)
    ):
        return True  # each launch has its own constant, so no loop unrolls
    subscripts = subscripts_of(frames[0], route.buffer.flow)
    if subscripts.unroll:
        fewest = 1 if subscripts.repeat else FEWEST_RESIDENT_THREADS
        return elements > _MOST_UNROLLED and _all_fit_shared(program, function, size, fewest)
    return subscripts.vary_in_loop or size > _SMALL_BYTES


def _all_fit_shared(program: Program, function: Function, size: int, fewest: int) -> bool:
    """For a block, and for `fewest` threads, if the function's other buffers are about as large."""
    threads = [count or 0 for kernel in program.kernels_reaching(function) for count in block_threads(program, kernel)]
    return size * len(allocation_nodes(function)) * max([fewest, *threads]) <= program.max_shared_bytes(function)


def budget_for(program: Program, route: AllocationRoute) -> int:
    """Arrays whose subscripts unroll may have more than the default: registers hold them far faster than any memory."""
    chosen, function = program.settings.max_local_bytes, route.allocation.node.function
    frames = [] if chosen != DEFAULT_LOCAL_BYTES or route.results else frames_under_launches(program, function)
    counts = {route.allocation.count(frame).folded() for frame in frames}
    is_one_constant = len(counts) == 1 and counts.pop().constant is not None
    if not is_one_constant or not route.buffer.flow.reads or not subscripts_of(frames[0], route.buffer.flow).unroll:
        return chosen
    return _UNROLLED_BYTES


def may_live_in_registers(program: Program, route: AllocationRoute) -> bool:
    frames = under_callers(program, route.last.origin.function)
    return subscripts_of(frames[0], route.last.flow).unroll
