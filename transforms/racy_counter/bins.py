"""Updates whose place depends on the thread, as in a histogram. They race if there are more threads than places."""

from math import prod

from cuda_refactor.analysis.bounds.executions import sample_launches
from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.flow.guards import Guard
from cuda_refactor.analysis.flow.uniformity import Varies, variation, variation_of
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly
from cuda_refactor.model.code import Kind

from .updates import Update
from .writers import conditions, is_in_shared_memory, kernel_of, switches, tests_an_index


def may_be_a_bin(frame: Frame, update: Update) -> bool:
    return _highest_bin(frame, update) is not None


def _highest_bin(frame: Frame, update: Update) -> Poly | None:
    """Of `bins[index]`, where the index comes from data alone, and every thread that has work gets there."""
    target = update.target
    if (
        target.kind is not Kind.INDEX
        or target[0].kind is not Kind.NAME
        or Varies.BY_THREAD in variation(frame, target[0])
    ):
        return None
    index = frame.value(target[1])
    varying = [atom for atom in index.leaves() if not is_launch_wide(atom)]
    if not varying or not all(
        atom.kind is AtomKind.OPAQUE and atom.node and atom.node.kind is Kind.INDEX for atom in varying
    ):
        return None
    tests = [(outer, guard) for outer, guard in conditions(frame, update.node) if variation_of(outer, guard.test)]
    if switches(frame, update.node) or not all(
        tests_an_index(f, g.condition) and _bounds_the_grid(f, g) for f, g in tests
    ):
        return None
    return Ranges(frame, update.node).upper_bound(index, is_launch_wide)


def must_collide(frame: Frame, update: Update) -> bool:
    """Whether some launch has more threads than bins, whatever its inputs."""
    highest = _highest_bin(frame, update)
    launches = under_launches(frame.program, kernel_of(frame), in_tree=True) or []
    return highest is not None and any(_has_more_threads(launch, update, highest + 1) for launch in launches)


def _has_more_threads(launch: Frame, update: Update, bins: Poly) -> bool:
    """A grid that follows the data's length is taken to be large."""
    count = at_launch(launch, bins).in_this_build().constant
    samples = sample_launches(launch)
    threads = [prod(each.block) * (1 if is_in_shared_memory(update.target) else prod(each.grid)) for each in samples]
    return count is not None and count < max(threads, default=0)


def _bounds_the_grid(frame: Frame, guard: Guard) -> bool:
    """As `i < n` does, unlike a test that lets the threads take turns."""
    sides = frame.value(guard.condition[0]) - frame.value(guard.condition[1])
    return any(atom.variable and is_launch_wide(atom) for atom in sides.leaves())
