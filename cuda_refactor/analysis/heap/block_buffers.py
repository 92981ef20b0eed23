"""Buffers that one thread allocates for its whole block, and publishes in a `__shared__` pointer."""

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.memory.pointers.graph import is_block_pointer
from cuda_refactor.analysis.memory.pointers.tracing import trace
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.program.program import Program

from ..flow.contexts import under_launches
from ..values.frames import Frame
from ..values.symbolic import builtin
from .buffers import Buffer, Group


def as_block_wide(program: Program, group: Group) -> Group | None:
    """The group, followed on through the `__shared__` pointer that gets it straight from the allocation."""
    origin, target = group.buffers[0].origin, group.buffers[0].target
    if len(group.buffers) > 1 or target is None or target.kind is not Kind.NAME or target.variable is None:
        return None
    if not is_block_pointer(target.variable) or not target.parent.is_statement:
        return None
    flow = trace(program, [origin], may_share=True)
    return Group((Buffer(origin, flow, target),), flow, is_block_wide=True)


def doubt_about_sharing(program: Program, group: Group) -> str | None:
    """One region serves the block only if the block never has two of these buffers in use."""
    origin = group.buffers[0].origin
    if origin.function.is_kernel and not can_repeat(program, origin) and _only_first_thread_runs(program, origin):
        return None
    return "assumes that all threads of the block are done with one such buffer before the next is allocated"


def is_by_first_column(program: Program, node: Node) -> bool:
    """Whether only threads whose `threadIdx.x` is 0 run the node."""
    return Ranges(Frame(program, node.function), node).proves(-builtin("threadIdx.x"))


def _only_first_thread_runs(program: Program, node: Node) -> bool:
    """Along each axis, a guard picks the first thread or every launch has only one."""
    ranges = Ranges(Frame(program, node.function), node)
    unguarded = [axis for axis in "xyz" if not ranges.proves(-builtin(f"threadIdx.{axis}"))]
    launches = under_launches(program, node.function)
    return all(
        launches and all(frame.builtin(f"blockDim.{axis}").folded().constant == 1 for frame in launches)
        for axis in unguarded
    )
