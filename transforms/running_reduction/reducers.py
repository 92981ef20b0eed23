"""Finds the code that reduces an array."""

from dataclasses import replace

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import subscripted

from .array import Array, read_array, subscripts
from .helpers import read_helper
from .loop_body import LoopBody
from .loop_reducer import LoopReducer
from .moved_code import MovedCode
from .other_reducers import LoneReads, is_only_read, read_algorithm, read_nest
from .preset import with_preset
from .reduction import Reducer
from .starts import starts_in
from .traversal import read_traversal


def find_reducers(array: Array) -> tuple[list[Array], list[Reducer]]:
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
    return (read_algorithm(array, node) or read_nest(array, node)) if len(array.lengths) == 1 else None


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
