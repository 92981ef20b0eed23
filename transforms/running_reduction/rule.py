from collections.abc import Iterator

from cuda_refactor.analysis.allocations import runs_on_device
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.finding import Finding, declined, fixable
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.program.program import Program

from .array import Array, read_array
from .collapse import collapse
from .loop_reducer import LoopReducer
from .preset import with_preset
from .reducers import Reducer, find_reducers
from .stretch import Stretch

NAME = "running-reduction"


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame, findings = Frame(program, function), list[Finding]()
    for declaration in function.root.find(Kind.VARIABLE) if not function.has_goto else ():
        array = read_array(frame, declaration) if declaration.type.is_indexable else None
        if array and runs_on_device(declaration) and not any(f.fix and f.span == array.site.span for f in findings):
            findings += _check_array(array)
    return iter(findings)


def _check_array(array: Array) -> list[Finding]:
    """An array is a candidate if all that happens after its last store is reduction."""
    try:
        array = with_preset(array)
    except Obstacle:
        return []
    stores = [array.declaration] * bool(array.initial_values)
    stores += [use for use in array.mentions if array.is_stored(array.element_at(use))]
    reducers = list(find_reducers(array, stores[0], stores[-1].statement.walk()[-1])) if stores else []
    bodies = [reducer.code.body for reducer in reducers if isinstance(reducer, LoopReducer)]
    companions = tuple({each.variable: each for body in bodies for each in body.companions}.values())
    elements = _filled_elements([array, *companions], reducers)
    if elements is None:
        return []
    block = stores[0]
    for node in (*elements, *(part for reducer in reducers for part in _uses([array, *companions], reducer))):
        block = block.common_ancestor(node)
    reduced = min(use.index for reducer in reducers for use in _uses([array, *companions], reducer))
    if block.kind is not Kind.BLOCK or (elements and block.child_towards(elements[-1]).end > reduced):
        return []
    first = block.child_towards(min(stores + elements, key=lambda node: node.index))
    stretch = Stretch(array, block, first, tuple(body.sweep.node for body in bodies), companions)
    try:
        fix, doubts = collapse(stretch, elements, reducers)
    except Obstacle as obstacle:
        if not all(_looks_like_a_reduction(reducer, block) for reducer in reducers):
            return []
        minor = Inapplicable(obstacle.reason, obstacle.span, obstacle.remedy)
        return [declined(NAME, array.site, f"`{array.variable.name}` is only reduced, but stays an array", minor)]
    message = "is only reduced, so each element can go straight into the result"
    return [fixable(NAME, each.site, f"`{each.variable.name}` {message}", fix, doubts) for each in (array, *companions)]


def _looks_like_a_reduction(reducer: Reducer, block: Node) -> bool:
    """An array that is gone through again and again, or weighed against other memory, is there for a reason."""
    is_repeated = any(above.kind in LOOPS and block.contains(above) for above in reducer.place.ancestors())
    body = reducer.code.body if isinstance(reducer, LoopReducer) else None
    return not is_repeated and not (body and (body.loads or body.outputs) and not body.compares)


def _uses(arrays: list[Array], reducer: Reducer) -> list[Node]:
    return [use for array in arrays for use in array.mentions if any(part.contains(use) for part in reducer.parts)]


def _filled_elements(arrays: list[Array], reducers: list[Reducer]) -> list[Node] | None:
    """The elements that no reducer has, in order. None unless all other mentions belong to one reducer each."""
    reduced = [use for reducer in reducers for use in _uses(arrays, reducer)]
    found = [array.element_at(use) for array in arrays for use in array.mentions if use not in reduced]
    elements = sorted(filter(None, found), key=lambda node: node.index)
    return elements if reducers and len(reduced) == len(set(reduced)) and len(elements) == len(found) else None
