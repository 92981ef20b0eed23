"""Solves each function's points-to graph, callees first, and turns it into a summary for its callers."""

from collections.abc import Iterable

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function
from cuda_refactor.lowering.function import body_of
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program
from cuda_refactor.project.recursion import deep_recursion

from .cells import UNKNOWN, WRITE, Action, Cell, Effect, Object, Region, Returned, Site, Summary
from .graph import PointsTo
from .transfer import add

_MAX_RECURSIVE_STORES = 10
"""Recursion over a tree whose nodes have several links gains paths exponentially."""
_OF_ANY_MEMORY = (Action.READ, Action.WRITE, Action.CLEAR, Action.FREE, Action.OTHER, Action.VARY)


def points_to(program: Program, function: Function) -> PointsTo:
    with deep_recursion():
        return _solver(program, None).solved(function)[0]


def summary_of(program: Program, function: Function) -> Summary:
    with deep_recursion():
        return _solver(program, None).solved(function)[1]


@memoised
def _solver(program: Program, _: None) -> "_Solver":
    return _Solver(program)


class _Solver:
    """Functions that call each other start from empty summaries, and are solved again until those stop growing."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._final: dict[Function, tuple[PointsTo, Summary]] = {}
        self._provisional: dict[Function, tuple[PointsTo, Summary]] = {}
        self._guesses: dict[Function, Summary | None] = {}
        """None for one that grew too large. Calls within the cycle then count as unknown."""
        self._stack: list[Function] = []
        self._cycle_head: int | None = None
        """The lowest place in the stack whose guess has been used."""

    def solved(self, function: Function) -> tuple[PointsTo, Summary]:
        if found := self._final.get(function):
            return found
        depth, outer_head = len(self._stack), self._cycle_head
        self._stack.append(function)
        try:
            while True:
                self._cycle_head, before = None, dict(self._guesses)
                graph = _solve(PointsTo(self._program, body_of(self._program, function), self._summary))
                found = graph, _summarise(graph)
                if self._cycle_head is None:
                    self._final[function] = found
                    return found
                self._provisional[function] = found
                if self._guesses.get(function, Summary()) is not None:
                    self._guesses[function] = found[1] if len(found[1].stores) <= _MAX_RECURSIVE_STORES else None
                if self._cycle_head < depth:
                    return found
                members, self._provisional = self._provisional, {}
                if self._guesses == before:
                    self._final |= members
                    self._cycle_head = None
                    return found
        finally:
            self._stack.pop()
            heads = [head for head in (outer_head, self._cycle_head) if head is not None and head < depth]
            self._cycle_head = min(heads, default=None)

    def _summary(self, function: Function) -> Summary | None:
        if function not in self._stack and function not in self._provisional:
            return self.solved(function)[1]
        head = self._stack.index(function) if function in self._stack else 0
        self._cycle_head = min(head, self._cycle_head if self._cycle_head is not None else head)
        return self._guesses.get(function, Summary())


def _solve(graph: PointsTo) -> PointsTo:
    """Arithmetic moves no pointer, so after the first pass only the rest is repeated."""
    code = graph.body.instructions
    for is_settled in (False, True):
        graph.is_settled = is_settled
        graph.has_grown = True
        while graph.has_grown:
            graph.has_grown = False
            for instruction in code:
                add(graph, instruction)
            _leak_lambdas_that_leave(graph)
            code = [each for each in code if not isinstance(each, _DONE_IN_ONE_PASS) and not _is_on_register(each)]
    return graph


_DONE_IN_ONE_PASS = (ir.Local, ir.Global, ir.Const, ir.Symbol, ir.Compare, ir.Declare, ir.Jump, ir.Branch, ir.Builtin)


def _is_on_register(instruction: ir.Instruction) -> bool:
    if isinstance(instruction, ir.Load | ir.Store):
        return instruction.type.is_arithmetic and isinstance(instruction.address, ir.Local)
    return isinstance(instruction, ir.Binary | ir.Unary) and instruction.type.is_arithmetic


def _outgoing(graph: PointsTo) -> set[Cell]:
    """The values that the caller gets, or finds in its own memory."""
    stored = (cells for object_, parts in graph.memory.items() if object_.is_callers for cells in parts.values())
    return set[Cell]().union(*stored, *(graph[each] for each in graph.body.returns))


def _leak_lambdas_that_leave(graph: PointsTo) -> None:
    for object_ in graph.reachable(_outgoing(graph)):
        if object_.region is Region.CLOSURE and isinstance(object_.key, int):
            graph.leak(graph.body.instructions[object_.key], [Cell(object_)], "its lambda leaves the function")


def _summarise(graph: PointsTo) -> Summary:
    function, made, copied = graph.body.function, set[Object](), set[Object]()

    def exported(cell: Cell) -> Cell:
        object_, key = cell.object, cell.object.key
        if object_.is_callers:
            return cell
        if isinstance(key, Site):
            key = Returned(0, key.node, key)
        elif isinstance(key, Returned):
            key = Returned(0, key.call, key.made)
        elif object_.region is Region.LOCAL and (cell.is_contents or object_ in copied):
            key = Returned(0, 0, (function.symbol, key))
        else:
            return UNKNOWN.contents if cell.is_contents else UNKNOWN
        return Cell(Object(Region.RETURNED, key), cell.fields, cell.is_contents)

    def all_of(cells: Iterable[Cell]) -> frozenset[Cell]:
        return frozenset(UNKNOWN if _dangles(cell) else exported(cell) for cell in cells)

    pending, stores, pins_result = list(_outgoing(graph)), set[tuple[Cell, Cell]](), False
    while pending:
        cell = pending.pop()
        pins_result |= _dangles(cell) or (cell.object.region is Region.LOCAL and cell.object in graph.leaked)
        if cell.object not in made and not _dangles(cell):
            made.add(cell.object)
            copied.update([cell.object] if cell.object.region is Region.LOCAL else [])
            pending += [value for values in graph.memory.get(cell.object, {}).values() for value in values]
    for object_, parts in graph.memory.items():
        if object_.is_callers or (object_ in made and exported(Cell(object_)) != UNKNOWN):
            stores |= {(exported(Cell(object_, fields)), each) for fields in parts for each in all_of(parts[fields])}
    effects = {
        found
        for own in graph.effects.values()
        for cell, effect in own
        if (found := _seen_by_caller(graph, cell, effect, exported(cell) if cell.object in made else None))
    }
    results = [each.result for each in graph.body.returns if each.result]
    return Summary(
        frozenset(effects),
        frozenset(stores),
        all_of(cell for result in results for cell in graph[result.value]),
        frozenset(
            each._replace(arguments=tuple(given._replace(cells=all_of(given.cells)) for given in each.arguments))
            for each in graph.invocations
        ),
        any(result.is_address for result in results),
        pins_result and not function.result.is_indexable and not function.result.is_arithmetic,
    )


def _dangles(value: Cell) -> bool:
    """A pointer to a local stays good only in an object that is returned without a copy."""
    return value.object.region is Region.LOCAL and not value.is_contents


def _seen_by_caller(graph: PointsTo, cell: Cell, effect: Effect, made: Cell | None) -> tuple[Cell, Effect] | None:
    effect = WRITE if effect.action is Action.UNSEEN else effect
    if cell.object.is_callers:
        return cell, effect
    if made and made != UNKNOWN and effect.action in (Action.LEAK, Action.SHARE):
        return made, effect
    is_private = cell.object.region in (Region.LOCAL, Region.HEAP, Region.RETURNED, Region.CLOSURE)
    return None if is_private or effect.action not in _OF_ANY_MEMORY else (UNKNOWN, effect)
