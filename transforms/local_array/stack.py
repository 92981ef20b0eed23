"""What a local array adds to its thread's stack and registers."""

from cuda_refactor.analysis.flow.grid_barriers import doubt_about_waiting
from cuda_refactor.analysis.heap.allocations import Allocation
from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.heap.elements import element_types
from cuda_refactor.analysis.heap.registers import (
    UNADORNED_BYTES,
    arrays_need_bounds,
    doubt_about_registers,
    launch_bound,
)
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.findings.requests import RegistersRequest
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types

from ..lending import AllocationRoute
from .choice import budget_for, may_live_in_registers
from .length import Length

_MOST_ALIGNMENT = 256
_STACK_LIMIT = "cudaLimitStackSize"


def element_bytes(program: Program, allocation: Allocation) -> int:
    """The most over all instantiations. A type that is out of sight counts as a double."""
    cells, element = 1, allocation.element
    while element.kind is TypeKind.ARRAY:
        if element.count is None:
            raise Inapplicable("the length of its rows depends on a template", allocation.node)
        cells, element = cells * element.count, element.pointee
    types = concrete_types(program, allocation.node.function, element) or []
    return cells * max((type_.size or 0 for type_ in types), default=8)


def require_known_on_host(group: Group) -> None:
    """On the host, no test tells a local array from the heap."""
    if group.buffers[0].origin.function.on_host:
        for release in group.flow.common_frees:
            raise Inapplicable("on the host, a release that sees other memory too would free a local array", release)


def stack_costs(
    program: Program, route: AllocationRoute, lengths: list[Length]
) -> tuple[list[str | None], list[RegistersRequest]]:
    """Raises if the stack is no place for it. Gives the assumptions, and what each kernel gains."""
    allocation, node, owner = route.allocation, route.allocation.node, route.last.origin.function
    for call in (call for flow in route.flows for call in flow.atomics + flow.global_only):
        raise Inapplicable(f"it is passed to `{call.name}`, which does not work on local memory", call)
    types = element_types(program, node, allocation.element.scalar) or []
    if not allocation.constructs and not all(type_.plain for type_ in types):
        raise Inapplicable(f"a local `{allocation.element_text}` would be constructed, and these never were", node)
    if route.alignment > _MOST_ALIGNMENT:
        raise Obstacle("it asks for an alignment that is large, or not a constant", node)
    if route.last.rows and route.alignment > (allocation.element.alignment or 1):
        raise Obstacle("its rows are cast to a wider type, and those of a local array are not aligned for that", node)
    budget, size = budget_for(program, route), element_bytes(program, allocation)
    for length in lengths:
        size *= 1 if length.largest is None else length.largest
    if size > budget:
        raise Inapplicable(
            f"it can take {size} bytes, and a local array may have {budget}", node, "raise --max-local-bytes"
        )
    if owner in program.reach(owner).recursive and size > UNADORNED_BYTES and not program.tree.containing(_STACK_LIMIT):
        reason = f"`{owner.name}` is recursive, and larger frames could overflow the device's stack"
        raise Obstacle(reason, owner.name_span, f"make room with cudaDeviceSetLimit({_STACK_LIMIT}, …)")
    doubts, kernels = [length.doubt for length in lengths], program.kernels_reaching(owner)
    unseen = [
        each for each in program.callers(owner) if each.on_device and not each.is_kernel and program.uses(each).others
    ]
    for function in unseen[:1] if size > UNADORNED_BYTES else ():
        if function.is_virtual:
            doubts.append(f"assumes that the stack has room for it wherever `{function.name}` is called")
        elif may_live_in_registers(program, route):
            how = program.uses(function).others[0].description
            doubts.append(f"assumes that large blocks still have enough registers where `{function.name}` is {how}")
    if owner in program.reach(owner).recursive:
        doubts.append(f"assumes that {_STACK_LIMIT} leaves {size} more bytes for each level of `{owner.name}`")
    for kernel in kernels:
        doubts.append(doubt_about_waiting(program, kernel) if size > UNADORNED_BYTES else None)
        for recursive in [each for each in program.reach(kernel).recursive if each is not owner][:1]:
            doubts.append(f"assumes that the stack still has room for the recursion in `{recursive.name}`")
    size = budget if any(length.largest is None for length in lengths) else size
    unbounded = [
        each for each in kernels if arrays_need_bounds(program, each, size) and not launch_bound(program, each)
    ]
    doubts += map(doubt_about_registers, unbounded)
    return doubts, [RegistersRequest(kernel, size, budget) for kernel in kernels if kernel not in unbounded]
