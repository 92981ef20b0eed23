"""A block's buffer of a small constant size needs no launch's help: it is a `__shared__` array."""

from cuda_refactor.analysis.flow.thread_local_code import calls_unknown_library
from cuda_refactor.analysis.heap.allocations import Form
from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.memory.pointers.cells import HEAP_ALIGNMENT
from cuda_refactor.analysis.shared.shared_memory import may_use_dynamic, static_bytes
from cuda_refactor.analysis.source.builds import require_defined_at
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.edit import surround
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.requests import StaticRequest
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.program import Program

from ..heap import release_edits, use_pointer
from ..lending import AllocationRoute

_MOST_BYTES = 1024


def as_shared_array(program: Program, group: Group, route: AllocationRoute) -> Fix | None:
    allocation, function, target = route.allocation, route.allocation.node.function, route.buffer.target
    count = allocation.count(Frame(program, function))
    size = (count.folded().constant or 0) * (allocation.element.size or 0)
    pointer = function.declaration(target.variable) if target and target.variable else None
    kernels = program.kernels_reaching(function)
    if not 0 < size <= _MOST_BYTES or pointer is None or pointer.parent.parent.kind is not Kind.BLOCK:
        return None
    if allocation.initialiser or group.flow.global_only or not allocation.element.scalar.is_arithmetic:
        return None
    if not kernels or program.unknown_caller(function) or not all(_has_only_static(program, each) for each in kernels):
        return None
    name, is_object = route.name(program, "storage", [function]), allocation.form is Form.OBJECT
    aligned = f"__align__({HEAP_ALIGNMENT}) " * (route.alignment > (allocation.element.alignment or 1))
    declarator = name if is_object else f"{name}[{render(count, constant=True)}]"
    declaration = f"__shared__ {aligned}{declare(allocation.element_text, declarator)};"
    require_defined_at(program, declaration, allocation.node, pointer)
    edits = [*surround(pointer.parent, before=[declaration]), *use_pointer(allocation, "&" * is_object + name)]
    requests = tuple(StaticRequest(kernel, size + HEAP_ALIGNMENT) for kernel in kernels)
    return Fix((*edits, *release_edits(program, group.flow)), requests)


def _has_only_static(program: Program, kernel: Function) -> bool:
    """Static bytes come out of what a launch may ask for."""
    uses = program.uses(kernel)
    gets_none = uses.is_closed and all(launch.passes_no_bytes for launch in uses.launches)
    is_all_seen = not calls_unknown_library(program, kernel)
    return (
        gets_none and is_all_seen and not may_use_dynamic(program, kernel) and static_bytes(program, kernel) is not None
    )
