"""Finds the code that reduces an array: loops, calls of helpers, library algorithms and nested min or max."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from cuda_refactor.analysis.access import Access, access
from cuda_refactor.model.code import LOOPS, Kind, Node

from .array import Array, base_of, read_array
from .fill import Fill
from .helpers import read_helper
from .library_reducers import outermost_pick, read_algorithm, read_nested_calls
from .loop_body import LoopBody
from .loop_reducer import LoopReducer
from .moved_code import MovedCode
from .reduction import Reduction
from .sweep import read_sweep


class Reducer(Protocol):
    @property
    def place(self) -> Node: ...

    @property
    def parts(self) -> list[Node]:
        """All that it has in the array's function."""

    def reduction(self, fill: Fill) -> Reduction: ...


def find_reducers(array: Array, first_store: Node, last_store: Node) -> Iterator[Reducer]:
    later = [mention for mention in array.mentions if mention.index > last_store.index]
    loops = dict.fromkeys(above for mention in later for above in mention.ancestors() if above.kind in LOOPS)
    for loop in (loop for loop in loops if not loop.contains(last_store)):
        if sweep := read_sweep(array, array.frame, array.variable, loop):
            body = LoopBody(array, sweep)
            body = replace(body, companions=_companions(body, first_store))
            if body.is_reducer:
                yield _own_loop(body, first_store)
    for call in dict.fromkeys(filter(None, (mention.enclosing(Kind.CALL) for mention in later))):
        if helper := read_helper(array, call):
            yield LoopReducer(*helper)
        elif len(array.lengths) == 1 and (algorithm := read_algorithm(array, call)):
            yield algorithm
    nests = dict.fromkeys(outermost_pick(mention.parent) for mention in later if len(array.lengths) == 1)
    yield from filter(None, (read_nested_calls(array, call) for call in nests))


def _companions(body: LoopBody, first_store: Node) -> tuple[Array, ...]:
    """The other arrays that the loop reads, and that have one store, in the same block as this array's first."""
    frame, found = body.array.frame, []
    for variable in dict.fromkeys(base_of(load).variable for load in body.loads):
        declaration = frame.function.declaration(variable) if variable else None
        other = read_array(frame, declaration) if declaration else None
        stores = [use for use in other.mentions if other.is_stored(other.element_at(use))] if other else []
        is_alike = (
            other and len(other.lengths) == len(body.array.lengths) and not other.declaration.find(Kind.INIT_LIST)
        )
        if other and is_alike and [use.statement.parent for use in stores] == [first_store.statement.parent]:
            found.append(other)
    return tuple(found)


def _reads_the_winner(body: LoopBody, element: Node) -> bool:
    """`array[best]` is only read, and `best` is as the loop left it."""
    frame = body.sweep.frame
    value = frame.value(element[1])
    left = [atom.poly for atom in value.atoms if atom.node is body.sweep.node and atom.variable is element[1].variable]
    return left == [value] and access(frame.program, element) in (Access.READ, Access.UNEVALUATED)


def _own_loop(body: LoopBody, first_store: Node) -> LoopReducer:
    loop = body.sweep.node
    before = [statement for statement in loop.parent.children[: loop.position] if statement.index > first_store.index]
    results = [
        element
        for element in body.elements(loop.function.body)
        if element.index >= loop.end and body.sweep.counter and body.array_at(element) is body.array
        if element[1].variable in body.accumulators and _reads_the_winner(body, element)
    ]
    return LoopReducer(MovedCode(body), body.seeds_in(before) if loop.parent.kind is Kind.BLOCK else [], results)
