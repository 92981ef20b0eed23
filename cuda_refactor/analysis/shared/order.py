"""The order in which a block's threads can make two accesses."""

import math
from bisect import bisect_right
from collections.abc import Iterable

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.paths import loops_around
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import is_barrier
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.accesses import Step
from ..flow.loops import is_invariant
from ..flow.running import code_run_by
from ..flow.uniformity import Varies, variation_of
from ..values.symbolic import Poly
from .accesses import SharedAccess

Calls = tuple[Step, ...]


class Order:
    """Along the paths that pass no avoided access. A loop or a branch with one in it counts as making it."""

    def __init__(self, avoiding: Iterable[SharedAccess] = (), avoids_barriers: bool = False) -> None:
        self._avoids_barriers = avoids_barriers
        self._avoided: dict[Calls, set[ir.Instruction]] = {}
        """For each chain of calls, the instructions at its end that make an avoided access."""
        for access in avoiding:
            for depth, (_, step) in enumerate(access.path):
                self._avoided.setdefault(access.path[:depth], set()).add(step)
        self._walls: dict[Calls, _Walls] = {}

    def can_follow(self, first: SharedAccess, second: SharedAccess) -> bool:
        """Whether `second` can run after `first`."""
        depth = _fork(first, second)
        start, goal = first.path[depth][1], second.path[depth][1]
        is_updated = start is goal and not first.writes  # by one call, such as an atomic
        if not (is_updated or self._walls_at(first.path[: depth + 1]).lets_pass(start, goal)) or _are_exclusive(
            first, second
        ):
            return False
        return not any(  # the call that makes it makes an avoided access first
            other.index < second.path[inner][1].index
            for inner in range(depth + 1, len(second.path))
            for other in self._avoided.get(second.path[:inner], ())
        )

    def comes_before(self, first: SharedAccess, second: SharedAccess) -> bool:
        """Whether `second` can run after `first` in the same pass of every loop."""
        depth = _fork(first, second)
        return first.path[depth][1].index < second.path[depth][1].index and self.can_follow(first, second)

    def _walls_at(self, path: Calls) -> "_Walls":
        frame, calls = path[-1][0], path[:-1]
        if calls not in self._walls:
            code = frame.body.instructions if self._avoids_barriers else ()
            barriers = (each for each in code if _waits(frame.program, each))
            self._walls[calls] = _Walls(frame.body, [*self._avoided.get(calls, ()), *barriers])
        return self._walls[calls]


class _Walls:
    """The instructions of one function that a path must not pass."""

    def __init__(self, body: Body, walls: list[ir.Instruction]) -> None:
        self._in_block: dict[ir.Block, list[int]] = {}
        for wall in sorted(walls, key=lambda each: each.index):
            self._in_block.setdefault(wall.block, []).append(wall.index)
        around = set(reachable((wall.origin for wall in walls), lambda node: [node.parent]))
        joins = (block for block in body.blocks if block.origin in around and block.instructions)
        self._beyond = {block for block in joins if block.instructions[-1].index > body.end_of(block.origin).index}
        """Where control comes out of a loop or a branch that has a wall in it."""
        self._entered: dict[ir.Instruction, set[ir.Block]] = {}

    def lets_pass(self, start: ir.Instruction, goal: ir.Instruction) -> bool:
        if goal.block is start.block and goal.index > start.index:
            return self._is_clear(start.block, start.index, goal.index)
        if not self._is_clear(start.block, start.index, math.inf) or not self._is_clear(goal.block, -1, goal.index):
            return False
        if start not in self._entered:

            def successors(block: ir.Block) -> list[ir.Block]:
                return [
                    each for each in block.successors if each not in self._beyond or each.origin.contains(start.origin)
                ]

            entered = reachable(
                successors(start.block), lambda each: [] if each in self._in_block else successors(each)
            )
            self._entered[start] = set(entered)
        return goal.block in self._entered[start]

    def _is_clear(self, block: ir.Block, after: int, before: float) -> bool:
        walls = self._in_block.get(block, [])
        following = bisect_right(walls, after)
        return following == len(walls) or walls[following] >= before


def _fork(first: SharedAccess, second: SharedAccess) -> int:
    """The depth of calls at which the two part."""
    depth, last = 0, min(len(first.path), len(second.path)) - 1
    while depth < last and first.path[depth] == second.path[depth]:
        depth += 1
    return depth


def _waits(program: Program, instruction: ir.Instruction) -> bool:
    """Code that waits for its warp alone is taken to know its block's size."""
    if not isinstance(instruction, ir.Call | ir.Unknown):
        return False
    return any(
        (isinstance(each, ir.Call) and (is_barrier(each.origin) or each.origin.name == "__syncwarp"))
        or (isinstance(each, ir.Unknown) and "bar" in each.origin.text)
        for each in code_run_by(program, instruction.origin)
    )


@memoised
def _block_wide_tests(_: Program, access: SharedAccess) -> list[tuple[tuple[str, Poly, Poly], bool]]:
    """The guards on which all threads of a block agree for the whole launch, as (operator, left, right) and outcome."""
    tests = []
    for frame, (test, holds, _branch) in access.guards:
        if isinstance(test, ir.Compare):
            operator, left, right = test.operator, frame.of(test.left), frame.of(test.right)
        else:
            operator, left, right = "!=", frame.of(test), Poly(0)
        loops = loops_around(test.block)
        is_steady = all(is_invariant(side, loop.origin) for side in (left, right) for loop in loops)
        if is_steady and Varies.BY_THREAD not in variation_of(frame, test):
            opposite = {"!=": "==", ">=": "<", "<=": ">"}.get(operator)
            tests.append(((opposite or operator, left.folded(), right.folded()), holds != bool(opposite)))
    return tests


def _are_exclusive(first: SharedAccess, second: SharedAccess) -> bool:
    """Whether they are under conditions that cannot both hold in one block."""
    for test, holds in _block_wide_tests(first.frame.program, first):
        for other, other_holds in _block_wide_tests(second.frame.program, second):
            if test == other and holds != other_holds:
                return True
            if holds and other_holds and test[0] == "==" and test[:2] == other[:2] and (test[2] - other[2]).constant:
                return True
    return False
