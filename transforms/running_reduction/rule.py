from collections.abc import Iterator

from cuda_refactor.analysis.heap.allocations import runs_on_device
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.finding import Finding, declined, fixable
from cuda_refactor.model.code import LOOPS, Function, Kind
from cuda_refactor.program.library_calls import MAXIMA, MINIMA
from cuda_refactor.program.program import Program

from .array import Array, Needed, read_array
from .collapse import collapse
from .min_max_patterns import MIRRORED
from .preset import with_preset
from .reducers import find_reducers
from .reduction import Reducer
from .region import FusionRegion

NAME = "running-reduction"


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame, findings = Frame(program, function), list[Finding]()
    for declaration in function.root.find(Kind.VARIABLE) if not function.has_unknown_flow else ():
        array = read_array(frame, declaration) if declaration.type.is_indexable else None
        if array and runs_on_device(declaration) and not any(f.fix and f.span == array.site.span for f in findings):
            findings += _check_array(with_preset(array))
    return iter(findings)


def _check_array(array: Array) -> list[Finding]:
    """An array is a candidate if all that happens after its last store is reduction."""
    arrays, reducers = find_reducers(array)
    region = _region(arrays, reducers) if reducers else _reduced_in_place(array)
    if region is None or any(each.has_objects for each in arrays):
        return []
    try:
        fix, doubts = collapse(region, reducers)
    except Obstacle as obstacle:
        if isinstance(obstacle, Needed) or not reducers or not all(reducer.is_plain(region) for reducer in reducers):
            return []
        minor = Inapplicable(obstacle.reason, obstacle.span, obstacle.remedy)
        return [declined(NAME, array.site, f"`{array.variable.name}` is only reduced, but stays an array", minor)]
    message = "is only reduced, so each element can go straight into the result"
    return [fixable(NAME, each.site, f"`{each.variable.name}` {message}", fix, doubts) for each in arrays]


def _reduced_in_place(array: Array) -> FusionRegion | None:
    """Of an array whose elements go into a minimum or a maximum in the very pass that stores them."""
    elements = [element for element in map(array.element_at, array.mentions) if element]
    loop = elements[0].enclosing(*LOOPS) if elements else None
    if loop is None or len(elements) < len(array.mentions) or array.preset or array.declaration.initialiser:
        return None
    reads = [element for element in elements if element not in array.stores]
    is_compared = any(
        read.parent.name in MINIMA + MAXIMA or read.parent.is_op(Kind.BINARY, *MIRRORED) for read in reads
    )
    is_in_one_loop = all(element.enclosing(*LOOPS) is loop for element in elements)
    if not is_compared or not is_in_one_loop or loop.parent.kind is not Kind.BLOCK:
        return None
    is_fresh = array.site.statement.parent is loop.parent  # no element is left from an outer loop's earlier pass
    return FusionRegion((array,), loop.parent, loop, tuple(elements)) if is_fresh else None


def _region(arrays: list[Array], reducers: list[Reducer]) -> FusionRegion | None:
    """None unless each mention belongs to one reducer, or is an element in a fill that ends before them."""
    parts = [part for reducer in reducers for part in reducer.parts]
    reduced = [use for array in arrays for use in array.mentions for part in parts if part.contains(use)]
    others = [array.element_at(use) for array in arrays for use in array.mentions if use not in reduced]
    if not reduced or len(set(reduced)) < len(reduced) or not all(others):
        return None
    filled = sorted(filter(None, others), key=lambda node: node.index)
    block = first = arrays[0].declaration if arrays[0].initial_values else filled[0]
    for node in (*filled, *reduced):
        block = block.common_ancestor(node)
    end = block.child_towards([first, *filled][-1]).end
    if block.kind is not Kind.BLOCK or any(use.index < end for use in reduced):
        return None
    return FusionRegion(tuple(arrays), block, block.child_towards(first), tuple(filled))
