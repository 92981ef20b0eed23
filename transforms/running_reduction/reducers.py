"""Finds the code that reduces an array, and the region in which that can be fused with the fill."""

from dataclasses import replace

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import subscripted
from cuda_refactor.program.library_calls import MAXIMA, MINIMA

from .array import Array, read_array, subscripts
from .helpers import read_helper
from .loop_body import LoopBody
from .loop_reducer import LoopReducer
from .min_max_patterns import MIRRORED
from .moved_code import MovedCode
from .other_reducers import LoneReads, is_only_read, read_algorithm, read_nest
from .preset import with_preset
from .reduction import Reducer
from .region import FusionRegion
from .starts import starts_in
from .traversal import read_traversal


def find_region(array: Array) -> tuple[FusionRegion | None, list[Reducer]]:
    arrays, reducers = _find_reducers(array)
    return _region(arrays, reducers) if reducers else _reduced_in_place(array), reducers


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


def _find_reducers(array: Array) -> tuple[list[Array], list[Reducer]]:
    """The array with its companions, and the reducers after its last store, in order."""
    stores, arrays, reducers = [array.declaration] * bool(array.initial_values) + array.stores, [array], list[Reducer]()
    unclaimed = [use for use in array.mentions if stores and use.index >= stores[-1].statement.end]
    around: set[Node] = set()
    for node in unclaimed:
        while (node := node.parent) not in around and not node.contains(stores[-1]):
            around.add(node)
    for node in sorted(around, key=lambda node: node.index):  # outermost first
        is_claimed = any(part.contains(node) for reducer in reducers for part in reducer.parts)
        if not is_claimed and (reducer := _reducer_at(array, node, stores[0])):
            # `min(a[0], a[1])` is no reducer of its own if it starts this one.
            reducers = [each for each in reducers if not any(part.contains(each.parts[0]) for part in reducer.parts)]
            reducers.append(reducer)
            unclaimed = [use for use in unclaimed if not any(part.contains(use) for part in reducer.parts)]
    bodies = [reducer.code.body for reducer in reducers if isinstance(reducer, LoopReducer)]
    arrays += {each.variable: each for body in bodies for each in body.companions}.values()
    block = stores[-1].common_ancestor(reducers[0].parts[0]) if bodies else None
    lone = [array.element_at(use) for use in unclaimed if block and use.index >= block.child_towards(stores[-1]).end]
    if elements := list(filter(None, lone)):
        reducers.append(LoneReads(array, elements))
    return arrays, reducers


def _reducer_at(array: Array, node: Node, first_store: Node) -> Reducer | None:
    if node.kind in LOOPS:
        traversal = read_traversal(array, array.frame, array.variable, node)
        body = LoopBody(array, traversal) if traversal else None
        body = replace(body, companions=_companions(body, first_store)) if body else None
        return _own_loop(body, first_store) if body and body.is_reducer else None
    if node.kind is Kind.CALL and (helper := read_helper(array, node)):
        return LoopReducer(*helper)
    return (read_algorithm(array, node) or read_nest(array, node)) if array.rank == 1 else None


def _companions(body: LoopBody, first_store: Node) -> tuple[Array, ...]:
    """The other arrays that the loop reads, and that are stored only at the index of this one's first store."""
    frame, found = body.array.frame, []
    place = tuple(map(frame.value, subscripts(first_store)))
    for variable in dict.fromkeys(subscripted(load).variable for load in body.loads):
        declaration = frame.function.declaration(variable) if variable else None
        other = read_array(frame, declaration) if declaration else None
        other = with_preset(other) if other else None
        places = {tuple(map(frame.value, subscripts(store))) for store in other.stores} if other else None
        if other and places == {place} and not other.initial_values:
            found.append(other)
    return tuple(found)


def _own_loop(body: LoopBody, first_store: Node) -> LoopReducer:
    loop = body.traversal.node
    earlier = loop.parent.children[: loop.position] if loop.parent.kind is Kind.BLOCK else []
    starts = starts_in(body, [statement for statement in earlier if statement.index > first_store.index])
    results = [element for element in body.elements(loop.function.body) if _reads_the_winner(body, element)]
    return LoopReducer(MovedCode(body), starts, results)


def _reads_the_winner(body: LoopBody, element: Node) -> bool:
    """It is an `array[best]` after the loop, and `best` is as the loop left it."""
    if element.index < body.traversal.node.end or not body.is_kept(element):
        return False
    value = body.traversal.frame.value(element[1])
    left = [
        atom.poly for atom in value.atoms if atom.node is body.traversal.node and atom.variable is element[1].variable
    ]
    return left == [value] and is_only_read(body.array, element)
