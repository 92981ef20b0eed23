"""The points-to graph of one function. It ignores the order of instructions, so it holds at every point."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import ANY_FIELD, Declare, Function, Instruction, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.memo import table
from cuda_refactor.program.program import Program

from .cells import (
    OTHER,
    READ,
    UNKNOWN,
    VARY,
    WRITE,
    WRITES,
    Action,
    Cell,
    Effect,
    Fields,
    Invocation,
    Object,
    Region,
    Site,
    Summary,
    overlap,
    pointee,
)

_CHANGES = {*WRITES, Action.DEFERRED, Action.FREE}
_NO_CELLS: frozenset[Cell] = frozenset()
_KEEP_LOCAL = "keep the pointer in local variables of one thread"


def site_of(program: Program, node: Node) -> Site:
    function = node.function
    site = Site(function.unit.path, function.name_span, function.symbol, node.index)
    table(program, Site)[site[:-1]] = function
    return site


def node_at(program: Program, site: Site) -> Node:
    function: Function = table(program, Site)[site[:-1]]
    return function.nodes[site.node]


def is_block_pointer(variable: Variable) -> bool:
    return variable.storage is Storage.SHARED and not variable.at_file_scope and variable.type.kind is TypeKind.POINTER


class PointsTo:
    def __init__(self, program: Program, body: Body, summary_of: Callable[[Function], Summary | None]) -> None:
        self.program, self.body, self.summary_of = program, body, summary_of
        self.variables = {slot: variable for variable, slot in body.slots.items()}
        self.values: dict[Instruction, set[Cell]] = {}
        self.memory: dict[Object, dict[Fields, set[Cell]]] = {}
        self.effects: dict[Instruction, set[tuple[Cell, Effect]]] = {}
        self.leaked: set[Object] = set()
        self.lambda_arguments: dict[tuple[Node, int], set[Cell]] = {}
        self.lambda_results: dict[Node, set[Cell]] = {}
        self.lambdas_run: dict[Instruction, set[Node]] = {}
        self.invocations: set[Invocation] = set()
        self.pinned: set[Instruction | Object] = set()
        """Values and objects that hold a result of which `Summary.pins_result` is true."""
        self._held: dict[Cell, frozenset[Cell]] = {}
        self._successors: dict[Object, list[Object]] = {}
        """These two are dropped whenever `memory` or `leaked` grows."""
        self.has_grown = False
        self.is_settled = False
        """A pointer that still leads nowhere is now taken to lead anywhere."""

    def __getitem__(self, value: Instruction) -> set[Cell] | frozenset[Cell]:
        return self.values.get(value, _NO_CELLS)

    def grow(self, cells: set[Cell], more: Iterable[Cell]) -> None:
        before = len(cells)
        cells.update(more)
        self.has_grown |= len(cells) > before

    def define(self, value: Instruction, cells: Iterable[Cell]) -> None:
        self.grow(self.values.setdefault(value, set()), cells)

    def is_exposed(self, object_: Object) -> bool:
        """Whether code that is not followed, or another thread, can reach it."""
        return object_.region in (Region.GLOBAL, Region.FOREIGN, Region.UNKNOWN) or object_ in self.leaked

    def _block_pointer(self, object_: Object) -> Variable | None:
        variable = (
            self.variables[object_.key] if isinstance(object_.key, int) and object_.region is Region.GLOBAL else None
        )
        return variable if variable and is_block_pointer(variable) else None

    def entries(self, start: Cell) -> Iterator[tuple[Fields, Cell]]:
        """The pointers that a cell holds, each with the fields below the cell where it lies."""
        pending: list[tuple[Fields, Cell]] = [((), Cell(start.object, start.fields))]
        seen = {pending[0][1]}
        while pending:
            above, cell = pending.pop()
            if cell.object.is_callers:
                yield above, pointee(cell)
            if cell.object in self.leaked or (self.is_exposed(cell.object) and not self._block_pointer(cell.object)):
                yield above, UNKNOWN
            for fields, values in self.memory.get(cell.object, {}).items():
                if not overlap(fields, cell.fields):
                    continue
                below = (*above, *fields[len(cell.fields) :])
                rest = (ANY_FIELD,) if ANY_FIELD in (*fields, *cell.fields) else cell.fields[len(fields) :]
                for value in values:
                    if not value.is_contents:
                        yield below, value
                    elif (source := Cell(value.object, value.fields).field(*rest)) not in seen:
                        seen.add(source)
                        pending.append((below, source))

    def pointers(self, values: Iterable[Cell]) -> set[Cell]:
        """The pointers that these values are, or hold if they are copies of objects."""
        found: set[Cell] = set()
        for value in values:
            if value.is_contents:
                if value not in self._held:
                    self._held[value] = frozenset(pointer for _, pointer in self.entries(value))
                found |= self._held[value]
            else:
                found.add(value)
        return found

    def targets(self, address: Instruction) -> set[Cell]:
        return self.pointers(self[address])

    def held_in(self, cells: Iterable[Cell]) -> set[Cell]:
        return self.pointers(cell.contents for cell in cells)

    def reachable(self, values: Iterable[Cell]) -> list[Object]:
        """By stores that are in sight."""
        found = dict.fromkeys(cell.object for cell in self.pointers(values))
        pending = list(found)
        while pending:
            if (holder := pending.pop()) not in self._successors:
                stored = set[Cell]().union(*self.memory.get(holder, {}).values())
                self._successors[holder] = list({cell.object for cell in self.pointers(stored)})
            fresh = [each for each in self._successors[holder] if each not in found]
            found.update(dict.fromkeys(fresh))
            pending += fresh
        return list(found)

    def _memory_has_grown(self) -> None:
        self.has_grown = True
        self._held.clear()
        self._successors.clear()

    def note(self, at: Instruction, cells: Iterable[Cell], *effects: Effect) -> None:
        self.effects.setdefault(at, set()).update((cell, effect) for cell in cells for effect in effects)

    def note_anything(self, at: Instruction) -> None:
        self.note(at, [UNKNOWN], READ, WRITE, OTHER, VARY)

    def leak(self, at: Instruction, values: Iterable[Cell], effect: Effect | str) -> None:
        """With all that they lead to."""
        if isinstance(effect, str):
            effect = Effect(Action.LEAK, effect, span=at.origin.span, remedy=_KEEP_LOCAL)
        direct = {cell.object for cell in self.pointers(values)}
        is_lambda = any(each.region is Region.CLOSURE for each in direct)
        inner = effect._replace(is_read_only=False, action=Action.LEAK)
        inner = inner._replace(text="it is captured by a lambda that may run elsewhere") if is_lambda else inner
        for object_ in self.reachable(map(Cell, direct)):
            own = effect if object_ in direct else inner
            self.note(at, [Cell(object_)], own)
            if not own.is_read_only and object_ not in self.leaked:
                self.leaked.add(object_)
                self._memory_has_grown()

    def store(self, at: Instruction, targets: Iterable[Cell], values: Iterable[Cell]) -> None:
        if not (values := set(values)):
            return
        leaks: dict[Effect | str, None] = {}
        for target in set(targets) or ([UNKNOWN] if self.is_settled else []):
            object_ = target.object
            if object_ != UNKNOWN.object:
                stored = self.memory.setdefault(object_, {}).setdefault(target.fields, set())
                if not values <= stored:
                    stored |= values
                    self._memory_has_grown()
            if variable := self._block_pointer(object_):
                reason = f"it is kept in `{variable.name}`, where the block's other threads can reach it"
                remedy = f"allocate it straight into `{variable.name}`, in one thread"
                leaks[Effect(Action.SHARE, reason, span=at.origin.span, remedy=remedy)] = None
            elif object_.region is Region.GLOBAL and isinstance(object_.key, int):
                name = self.variables[object_.key].name
                leaks[f"it is kept in `{name}`, where other threads or later calls can reach it"] = None
            elif object_.region in (Region.FOREIGN, Region.UNKNOWN) or (
                object_.is_callers and self.body.function.is_kernel
            ):
                leaks["it is stored in memory that other threads or later calls can reach"] = None
        for leak in leaks:
            self.leak(at, values, leak)

    def effects_of(self, instruction: Instruction) -> set[tuple[Cell, Effect]]:
        """With those of the lambdas that it runs."""
        if instruction not in self.lambdas_run:
            return self.effects.get(instruction, set())
        found, seen, pending = set(), set[Node](), [instruction]
        while pending:
            found |= self.effects.get(current := pending.pop(), set())
            fresh = self.lambdas_run.get(current, set()) - seen
            seen |= fresh
            pending += [each for node in fresh for each in self.body.code_of(node) if each.block.closure is node]
        return found

    @cached_property
    def writes(self) -> dict[tuple[Cell, Effect], list[Instruction]]:
        """Of a graph that is solved: what may change each cell. A declaration counts, as it unsets its variable."""
        found: dict[tuple[Cell, Effect], list[Instruction]] = {}
        for at in self.body.instructions:
            effects = {(cell, WRITE) for cell in self[at.address]} if isinstance(at, Declare) else self.effects_of(at)
            for each in (each for each in effects if each[1].action in _CHANGES):
                found.setdefault(each, []).append(at)
        return found
