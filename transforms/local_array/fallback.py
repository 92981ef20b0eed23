"""The last resort for a size with no constant bound: the buffer is local whenever it turns out to be small."""

from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.heap.sites import allocation_nodes
from cuda_refactor.analysis.memory.access import only_value
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import local_array_bytes
from cuda_refactor.findings.edit import Edit
from cuda_refactor.model.code import Function, Node
from cuda_refactor.model.shapes import strip_casts
from cuda_refactor.program.program import Program

from ..heap import guard_release, release_edits
from ..lending import AllocationRoute
from ..local_storage import anchor_of
from .length import Length, length_of
from .stack import element_bytes

_MOST_ZEROED = 64
"""Unused elements cost no time, unless they have to be zeroed."""
_FEWEST_ELEMENTS = 8


def length_or_capacity(program: Program, route: AllocationRoute, anchor: Node) -> Length:
    try:
        return length_of(program, route.allocation, anchor)
    except Inapplicable:
        if capacity := _capacity(program, route):
            return capacity
        raise


def _share_of_stack(program: Program, function: Function) -> int:
    """The bytes that a kernel's arrays may still take, divided among its allocations."""
    shares = []
    for top in program.kernels_reaching(function) or [function]:
        allocations = sum(len(allocation_nodes(each)) for each in program.reach(top).functions)
        shares.append((program.settings.max_local_bytes - local_array_bytes(program, top)) // max(1, allocations))
    return 1 << min(shares).bit_length() - 1 if min(shares) > 0 else 0


def _capacity(program: Program, route: AllocationRoute) -> Length | None:
    """None where the buffer is seldom small."""
    allocation, function = route.allocation, route.allocation.node.function
    count = allocation.count(Frame(program, function))
    grows_with_grid = any(atom.name.startswith(("blockIdx", "gridDim")) for atom in count.atoms)
    has_values = allocation.initialiser and not allocation.is_zeroed
    capacity = _share_of_stack(program, function) // max(1, element_bytes(program, allocation))
    capacity = min(capacity, _MOST_ZEROED) if allocation.initialiser else capacity
    if function.on_host or route.buffer.rows or grows_with_grid or has_values or capacity < _FEWEST_ELEMENTS:
        return None
    doubt = f"assumes that `{allocation.count_text}` is mostly at most {capacity}; a larger buffer stays on the heap"
    return Length(str(capacity), capacity, is_exact=False, doubt=doubt, is_guess=True)


def fallback_releases(program: Program, group: Group, storage: dict[AllocationRoute, str]) -> list[Edit]:
    """A pointer that never moves is compared with its storage. Any other is asked where it points."""
    flow, (route, name) = group.flow, next(iter(storage.items()))
    buffer, anchor = route.buffer, anchor_of(route.buffer)
    variable = buffer.target.variable if buffer.target else None
    is_steady = (
        variable is not None and only_value(program, buffer.origin.function, variable) is route.allocation.expression
    )
    is_direct = all(
        release.index > anchor.index and release not in flow.inner_frees and strip_casts(release[-1]).names(variable)
        for release in flow.frees
    )
    if len(group.buffers) == 1 and is_steady and is_direct and not flow.common_frees:
        return [
            edit
            for each in flow.frees
            for edit in guard_release(program, each, flow.frees, f"{route.allocation.name} != {name}")
        ]
    return release_edits(program, flow.with_common_frees(Obstacle("it may be on the heap")))
