"""Finds where a function is done with all its buffers, so that later ones can have the same memory."""

from cuda_refactor.analysis.heap.buffers import groups, is_large
from cuda_refactor.analysis.heap.sites import allocation_nodes
from cuda_refactor.findings.requests import Lifetime, Option, ScratchRequest
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.program import Program


def phase_starts(program: Program, function: Function, requests: list[ScratchRequest]) -> list[Node]:
    """The statements of the body that allocate, themselves or in a callee, once all earlier buffers are dead."""
    requests = [each for each in requests if Option.PerBlock not in each.options]
    lifetimes = [each for request in requests if request.function is function for each in request.lifetimes]
    if function.has_unknown_flow or not lifetimes:
        return []
    allocating = {request.function.name_span for request in requests}
    own = [*(each.allocation for each in lifetimes), *_large_allocations(program, function)]
    starts: list[Node] = []
    for statement in function.body.children:
        since = starts[-1].index if starts else 0
        earlier = [each for each in lifetimes if since <= each.allocation.index < statement.index]
        if not earlier or not all(_ends_before(each, statement) for each in earlier) or not statement.exact:
            continue
        callees = program.run_by(*statement.walk())
        calls = any(each.name_span in allocating or _large_allocations(program, each) for each in callees)
        if calls or any(map(statement.contains, own)):
            starts.append(statement)
    return starts


def _large_allocations(program: Program, function: Function) -> list[Node]:
    """If they stay on the heap, they may need the room of earlier buffers that did not fit the arena."""
    return [node for node in allocation_nodes(function) if is_large(program, node) or _escapes(program, node)]


def _escapes(program: Program, allocation: Node) -> bool:
    owners = (each for each in groups(program, allocation.function) if each.flow.escapes or each.flow.exits)
    return any(buffer.origin is allocation for each in owners for buffer in each.buffers)


def _ends_before(lifetime: Lifetime, statement: Node) -> bool:
    return lifetime.last_use is not None and lifetime.last_use.index < statement.index
