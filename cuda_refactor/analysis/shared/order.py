"""The order in which a block's threads can make two accesses."""

from collections.abc import Sequence

from cuda_refactor.analysis.flow.uniformity import variation_of
from cuda_refactor.analysis.source.steps import steps_after
from cuda_refactor.ir.instructions import Compare
from cuda_refactor.ir.paths import loops_around
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import step_of
from cuda_refactor.program.library_calls import is_barrier
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.guards import guards
from ..flow.loops import is_invariant
from ..flow.uniformity import Varies
from ..values.frames import Frame
from ..values.symbolic import Poly
from .accesses import SharedAccess


def _fork(first: SharedAccess, second: SharedAccess) -> int:
    """The depth of calls at which the two part."""
    pairs = list(zip(first.chain, second.chain, strict=False))
    return next((depth for depth, (left, right) in enumerate(pairs) if left[1] is not right[1]), len(pairs) - 1)


def can_follow(
    first: SharedAccess, second: SharedAccess, avoiding: Sequence[SharedAccess] = (), without_barrier: bool = False
) -> bool:
    """Whether `second` can run after `first`. A loop or branch with an avoided access in it counts as making it."""
    depth = _fork(first, second)
    (frame, start), (_, goal) = first.chain[depth], second.chain[depth]
    if start.function is not goal.function or are_exclusive(first, second):
        return False
    prefix = [node for _, node in first.chain[:depth]]
    walls = [
        _widened(other.chain[depth][1], start, goal)
        for other in avoiding
        if len(other.chain) > depth and [node for _, node in other.chain[:depth]] == prefix
    ]
    if without_barrier:
        walls += [
            _widened(call, start, goal)
            for call in start.function.root.find(Kind.CALL, Kind.ASM)
            if _has_barrier(frame, call)
        ]
    if _is_walled_in_callee(second, depth, avoiding):
        return False
    if step_of(start) is step_of(goal) and (start is not first.node or not first.writes) and start is not goal:
        return True
    return step_of(goal) in steps_after(
        start, lambda step: any(wall.contains(step) or step.contains(wall) for wall in walls)
    )


def comes_before(first: SharedAccess, second: SharedAccess) -> bool:
    """Whether `second` can run after `first` in the same pass of every loop."""
    return _comes_before(first.frame.program, (first, second))


@memoised
def _comes_before(_: Program, pair: tuple[SharedAccess, SharedAccess]) -> bool:
    first, second = pair
    depth = _fork(first, second)
    start, goal = first.chain[depth][1], second.chain[depth][1]
    is_earlier = step_of(start).index < step_of(goal).index or (start is not first.node and start.index < goal.index)
    return is_earlier and can_follow(first, second)


def _is_walled_in_callee(goal: SharedAccess, depth: int, avoided: Sequence[SharedAccess]) -> bool:
    """The call that makes `goal` makes an avoided access first."""
    for other in avoided:
        fork = _fork(other, goal)
        if fork > depth and other.chain[fork][1].end <= step_of(goal.chain[fork][1]).index:
            return True
    return False


def _widened(node: Node, *ends: Node) -> Node:
    while node.index and not any(node.parent.contains(end) for end in ends):
        node = node.parent
    return node


def _has_barrier(frame: Frame, call: Node) -> bool:
    """Code that waits for its warp alone is taken to know its block's size."""
    reached = frame.program.nodes_run_by(call) if call.kind is Kind.CALL else []
    return any(
        is_barrier(node) or node.name == "__syncwarp" or (node.kind is Kind.ASM and "bar" in node.text)
        for node in [call, *reached]
    )


@memoised
def _block_wide_tests(program: Program, access: SharedAccess) -> list[tuple[tuple[str, Poly, Poly], bool]]:
    """The guards on which all threads of a block agree for the whole launch, as (operator, left, right) and outcome."""
    tests = []
    for frame, node in access.chain:
        loops = loops_around(frame.body.start_of(node).block)
        for test, holds, _ in guards(program, node):
            if isinstance(test, Compare):
                operator, left, right = test.operator, frame.of(test.left), frame.of(test.right)
            else:
                operator, left, right = "!=", frame.of(test), Poly(0)
            is_steady = all(is_invariant(side, loop.origin) for side in (left, right) for loop in loops)
            if is_steady and Varies.BY_THREAD not in variation_of(frame, test):
                opposite = {"!=": "==", ">=": "<", "<=": ">"}.get(operator)
                tests.append(((opposite or operator, left.folded(), right.folded()), holds != bool(opposite)))
    return tests


def are_exclusive(first: SharedAccess, second: SharedAccess) -> bool:
    """Whether they are under conditions that cannot both hold in one block."""
    for test, holds in _block_wide_tests(first.frame.program, first):
        for other, other_holds in _block_wide_tests(second.frame.program, second):
            if test == other and holds != other_holds:
                return True
            if holds and other_holds and test[0] == "==" and test[:2] == other[:2] and (test[2] - other[2]).constant:
                return True
    return False
