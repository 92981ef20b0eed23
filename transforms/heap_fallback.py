"""A scratch keeps the buffers that did not fit its arena until it ends. That must not raise the heap's peak."""

from contextlib import suppress

from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.heap.buffers import Buffer, Group, groups, is_large
from cuda_refactor.analysis.heap.factories import is_handed_out, taken_by_callers
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import Node
from cuda_refactor.program.program import Program

from .local_storage import anchor_of


def is_followed_by_heap_use(program: Program, group: Group) -> bool:
    """Whether something may be allocated after a release, while the scratch would still hold the buffer."""
    return any(
        _may_need_heap(program, node) and not _starts_a_phase(program, buffer, node)
        for buffer in group.buffers
        for release in group.flow.frees
        for node in _while_held(program, buffer, release)
    )


def _while_held(program: Program, buffer: Buffer, release: Node) -> set[Node]:
    """The code after the release, until the buffer's scratch is reset or ends."""
    body = body_of(program, release.function)
    scope = anchor_of(buffer).parent if can_repeat(program, buffer.repeated) else release.function.root
    reset = body.start_of(buffer.repeated)
    code = reachable_after(body.start_of(release), lambda each: each is reset or not scope.contains(each.origin))
    return {each.origin for each in code if each is not reset and scope.contains(each.origin)}


def _may_need_heap(program: Program, node: Node) -> bool:
    own = [each for each in groups(program, node.function) if any(buffer.origin is node for buffer in each.buffers)]
    called = [each for callee in program.run_by(node) for each in groups(program, callee)]
    return any(
        not _is_temporary(program, each)
        or any(is_large(program, buffer.origin) or buffer.rows for buffer in each.buffers)
        for each in own + called
    )


def _is_temporary(program: Program, group: Group) -> bool:
    """Its function, or every caller that gets it, keeps it to itself."""
    with suppress(Obstacle):
        taken = taken_by_callers(program, group) if is_handed_out(group) else []
        return not group.flow.escapes and all(_is_temporary(program, each) for each in taken)
    return False


def _starts_a_phase(program: Program, buffer: Buffer, node: Node) -> bool:
    """All earlier buffers are dead before its statement in the body, so the planner releases the scratch there."""
    function = node.function
    statement = next((each for each in function.body.children if each.contains(node)), None)
    if statement is None or function.has_unknown_flow or can_repeat(program, buffer.repeated):
        return False
    own = (each for group in groups(program, function) for each in group.buffers)
    earlier = [buffer, *(each for each in own if each.origin.index < statement.index)]
    uses = (use for each in earlier for holder in each.alias_variables for use in function.mentions(holder))
    return all(use.index < statement.index for use in (buffer.origin, *uses))
