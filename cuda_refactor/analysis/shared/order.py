"""The order in which a block's threads can make two accesses."""

from collections.abc import Sequence

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.program.library_calls import is_barrier
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.cfg import step_of, steps_after
from ..flow.guards import guards, leaves
from ..flow.loops import is_invariant
from ..flow.uniformity import Varies, variation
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
def _block_wide_tests(_: Program, access: SharedAccess) -> list[tuple[tuple[str, Poly, Poly], bool]]:
    """The guards on which all threads of a block agree for the whole launch, as (operator, left, right) and outcome."""
    tests = []
    for frame, node in access.chain:
        loops = [above for above in node.ancestors() if above.kind in LOOPS]
        for guard in guards(node):
            condition = guard.condition
            if condition.is_op(Kind.BINARY, "==", "!=", "<", "<=", ">", ">="):
                operator, left, right = condition.op, frame.value(condition[0]), frame.value(condition[1])
            else:
                operator, left, right = "!=", frame.unconverted(condition), Poly(0)
            is_steady = all(is_invariant(side, loop) for side in (left, right) for loop in loops)
            if is_steady and Varies.BY_THREAD not in variation(frame, condition):
                opposite = {"!=": "==", ">=": "<", "<=": ">"}.get(operator)
                tests.append(((opposite or operator, left.folded(), right.folded()), guard.holds != bool(opposite)))
        tests += [
            (("==", frame.value(value).folded(), frame.value(label).folded()), True)
            for value, label in _cases(frame, node, loops)
        ]
    return tests


def _cases(frame: Frame, node: Node, loops: list[Node]) -> list[tuple[Node, Node]]:
    """The value of each steady `switch` around the node, with the one label that leads to it."""
    found = []
    for switch in (above for above in node.ancestors() if above.kind is Kind.SWITCH and above[1].contains(node)):
        statements = switch[1].children[: switch[1].child_towards(node).position + 1] if node is not switch[1] else []
        start = max((position for position, each in enumerate(statements) if each.kind is Kind.CASE), default=0)
        label, before = statements[start : start + 1], statements[max(0, start - 1) : start]
        is_sole = (
            bool(label)
            and label[0].kind is Kind.CASE
            and len(label[0].children) == 2
            and label[0][1].kind is not Kind.CASE
        )
        is_steady = all(is_invariant(frame.value(switch[0]), loop) for loop in loops)
        falls_in = any(not leaves(each[-1] if each.kind is Kind.CASE else each) for each in before)
        if is_sole and is_steady and not falls_in and Varies.BY_THREAD not in variation(frame, switch[0]):
            found.append((switch[0], label[0][0]))
    return found


def are_exclusive(first: SharedAccess, second: SharedAccess) -> bool:
    """Whether they are under conditions that cannot both hold in one block."""
    for test, holds in _block_wide_tests(first.frame.program, first):
        for other, other_holds in _block_wide_tests(second.frame.program, second):
            if test == other and holds != other_holds:
                return True
            if holds and other_holds and test[0] == "==" and test[:2] == other[:2] and (test[2] - other[2]).constant:
                return True
    return False
