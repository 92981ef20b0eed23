"""Updates whose place depends on the thread, as in a histogram. They race if there are more threads than places."""

from math import prod

from cuda_refactor.analysis.bounds.executions import sample_launches
from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.flow.uniformity import Varies, variation_of
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.ir import instructions as ir

from .updates import Update
from .writers import conditions, kernel_of, may_be_private, other_tests, tests_an_index


def may_be_a_bin(frame: Frame, update: Update) -> bool:
    return _highest_bin(frame, update) is not None


def _highest_bin(frame: Frame, update: Update) -> Poly | None:
    """Of `bins[index]`, where the index comes from data alone, and every thread that has work gets there."""
    element = frame.body.addresses.get(update.target)
    if not isinstance(element, ir.Index) or Varies.BY_THREAD in variation_of(frame, element.base):
        return None
    index = frame.of(element.offset)
    varying = [atom for atom in index.leaves() if not is_launch_wide(atom)]
    if (
        not varying
        or not all(isinstance(atom.instruction, ir.Load) for atom in varying)
        or may_be_private(frame, element)
    ):
        return None
    tests = [(outer, guard.test) for outer, guard in conditions(frame, update.node) if variation_of(outer, guard.test)]
    if other_tests(frame, update.node) or not all(_bounds_the_grid(*test) for test in tests):
        return None
    return Ranges(frame, update.node).upper_bound(index, is_launch_wide)


def must_collide(frame: Frame, update: Update) -> bool:
    """Whether some launch has more threads than bins, whatever its inputs."""
    highest = _highest_bin(frame, update)
    launches = under_launches(frame.program, kernel_of(frame), in_tree=True) or []
    if highest is None:
        return False
    table = frame.body.addresses[update.target].operands[0]
    is_per_block = Varies.BY_BLOCK in variation_of(frame, table)
    return any(_has_more_threads(launch, highest + 1, is_per_block) for launch in launches)


def _has_more_threads(launch: Frame, bins: Poly, is_per_block: bool) -> bool:
    """A grid that follows the data's length is taken to be large."""
    count = at_launch(launch, bins).in_this_build().constant
    threads = [prod(each.block) * (1 if is_per_block else prod(each.grid)) for each in sample_launches(launch)]
    return count is not None and count < max(threads, default=0)


def _bounds_the_grid(frame: Frame, test: ir.Instruction) -> bool:
    """As `i < n` does, unlike a test that lets the threads take turns."""
    leaves = (atom for side in test.operands for atom in frame.of(side).leaves())
    return tests_an_index(frame, test) and any(atom.variable and is_launch_wide(atom) for atom in leaves)
