"""What certainly happens at a node, as opposed to what may. It is the evidence for a fault in the original."""

from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import exits_of, loops_around

from .guards import guards
from .loops import counted_loop, is_invariant


def _loops_since(frame: Frame, node: Node, since: Node) -> list[ir.Loop]:
    """Innermost first."""
    return [loop for loop in loops_around(frame.body.start_of(node).block) if not loop.origin.contains(since)]


def _is_reached(frame: Frame, node: Node, since: Node, value: Poly) -> bool:
    """Whether some thread that runs `since` runs `node` in each pass of the loops around it, whatever `value` is.

    Tests of a pointer do not count, nor tests before those loops that only pick threads.
    """
    loops = _loops_since(frame, node, since)
    for guard in set(guards(frame.program, node)) - set(guards(frame.program, since)):
        sides = guard.test.operands if isinstance(guard.test, ir.Compare) else [guard.test]
        if sides[0].type.is_indexable or any(loop.test is guard.branch for loop in loops):
            continue
        picks_threads = any(_varies_by_thread(frame.of(side)) for side in sides) and not _varies_by_thread(value)
        if not picks_threads or (loops and loops[-1].contains(guard.branch.block)):
            return False
    return True


def _varies_by_thread(value: Poly) -> bool:
    return any(atom.kind is AtomKind.BUILTIN and "Idx" in atom.name for atom in value.leaves())


def largest_reached(frame: Frame, node: Node, value: Poly, since: Node) -> Poly | None:
    """What `value` is at `node` in the last or first pass of the loops around it, whichever is larger."""
    if not _is_reached(frame, node, since, value):
        return None
    for loop in _loops_since(frame, node, since):
        counted = counted_loop(frame, loop.origin)
        if (
            counted is None
            or not counted.is_dense
            or exits_of(frame.body, loop)
            or len(loop.header.predecessors[-1].predecessors) > 1
        ):
            return None
        factor, rest = value.split(counted.counter)
        signs = {each > 0 for each in factor.folded().terms.values()}
        if len(signs) > 1 or not is_invariant(rest, loop.origin) or not is_invariant(factor, loop.origin):
            return None
        grows = (True in signs) == (counted.direction > 0)
        value = factor * (counted.last if grows else counted.first) + rest
    return value
