"""The body of a reducing loop: what it accumulates, and from what."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.flow.dependence import (
    is_in_memory,
)
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import STEPS, is_dereference, root_variable, subscripted, type_of, whole_use
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.library_calls import MAXIMA, MINIMA
from cuda_refactor.program.program import with_callees

from .array import Array, subscripts
from .min_max_patterns import MIRRORED, is_same
from .traversal import Traversal

_FOLDS = {"+", "-", "*", "|", "&", "^", "||", "&&", "++", "post++"}
_STRUCTURE = (Kind.BLOCK, Kind.IF, Kind.EMPTY, Kind.DECLARATION)


def is_skip(statement: Node) -> bool:
    """`if (…) continue;`, which as the last statement may have an `else`."""
    if statement.kind is not Kind.IF or len(statement.children) != 3:
        return False
    has_plain_else = statement is statement.parent[-1] and not statement[2].find(Kind.CONTINUE, Kind.BREAK)
    is_plain = statement[2].kind is Kind.EMPTY or has_plain_else
    return is_plain and [each.kind for each in statement[1].statements] == [Kind.CONTINUE]


def _stands_alone(node: Node) -> bool:
    return node.is_statement or (node.parent.is_op(Kind.BINARY, ",") and _stands_alone(node.parent))


@dataclass(frozen=True)
class LoopBody:
    array: Array
    traversal: Traversal
    companions: tuple[Array, ...] = ()

    @cached_property
    def updates(self) -> list[Node]:
        return [node for node in self.traversal.nodes if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS)]

    @cached_property
    def breaks(self) -> list[Node]:
        return [node for node in self.traversal.nodes if node.kind is Kind.BREAK]

    @cached_property
    def outputs(self) -> dict[Variable, Node]:
        """Results that are kept in memory, like `out[t]`, each with the variable that will stand in for it."""
        found: list[Node] = []
        for target in (update[0] for update in self.updates):
            is_output = root_variable(target) is None or is_in_memory(self.traversal.frame.body, target)
            if is_output and not any(is_same(target, other) for other in found):
                found.append(target)
        return {Variable("", "", type_of(node), Storage.LOCAL, node.span): node for node in found}

    @cached_property
    def accumulators(self) -> list[Variable]:
        targets = filter(None, (self.target_of(update[0]) for update in self.updates))
        return [target for target in dict.fromkeys(targets) if target not in self.temporaries]

    @cached_property
    def temporaries(self) -> list[Variable]:
        return [node.variable for node in self.traversal.nodes if node.kind is Kind.VARIABLE and node.variable]

    @cached_property
    def loads(self) -> list[Node]:
        """What it reads from memory, other than elements and outputs."""
        own = [whole_use(node) for node in self.traversal.nodes if self.output_at(node) or self.array_at(node)]
        loads = (node for node in self.traversal.nodes if is_in_memory(self.traversal.frame.body, node))
        return [load for load in loads if not any(each.contains(load) for each in own)]

    def output_at(self, node: Node) -> Variable | None:
        return next((output for output, place in self.outputs.items() if is_same(place, node)), None)

    def target_of(self, lvalue: Node) -> Variable | None:
        return self.output_at(lvalue) or root_variable(lvalue)

    def accumulators_in(self, within: Node) -> list[Variable]:
        found = (self.output_at(node) or (node.variable if node.kind is Kind.NAME else None) for node in within.walk())
        return [variable for variable in found if variable and variable in self.accumulators]

    def is_own(self, node: Node) -> bool:
        """An element, a result, a temporary or a counter."""
        own = (*self.accumulators, *self.temporaries, *self.traversal.counters)
        return (node.kind is Kind.NAME and node.variable in own) or bool(self.output_at(node) or self.array_at(node))

    def own_parts(self, *within: Node) -> list[Node]:
        """With the fields that are taken of them."""
        return [whole_use(node) for part in within for node in part.walk() if self.is_own(node)]

    def array_at(self, node: Node) -> Array | None:
        """The array of which this is an element."""
        if self.traversal.names_the_element(node):
            return self.array
        pairs = [(self.traversal.subject, self.array), *((each.variable, each) for each in self.companions)]
        is_whole = len(subscripts(node)) == self.array.rank
        return next((array for variable, array in pairs if is_whole and subscripted(node).names(variable)), None)

    def elements(self, *within: Node) -> list[Node]:
        return [node for part in within for node in part.walk() if self.array_at(node)]

    def counters_in(self, *within: Node) -> list[Node]:
        """Outside the subscripts of elements."""
        names = (node for part in within for node in part.find(Kind.NAME) if node.variable in self.traversal.counters)
        return [name for name in names if not any(element.contains(name) for element in self.elements(*within))]

    def is_current(self, node: Node) -> bool:
        return self.array_at(node) is not None and (node.kind is Kind.NAME or self.traversal.is_at_index(node))

    def is_kept(self, element: Node) -> bool:
        """`array[best]`"""
        is_own = self.traversal.counter is not None and self.array_at(element) is self.array
        return is_own and element[1].variable in self.accumulators

    @property
    def is_reducer(self) -> bool:
        """It reads the current element, changes nothing but accumulators, and builds on them."""
        if not self.accumulators or not self._reads_only_its_elements() or not all(map(self._is_update, self.updates)):
            return False
        if not all(map(self._is_movable, self.traversal.nodes)) or any(map(self.elements, self.loads)):
            return False  # in the second case, the array is a table of places, not of values
        uses = [whole_use(n) for n in self.traversal.nodes if (self.output_at(n) or n.variable) in self.accumulators]
        feeds_back = any(not (use.parent.is_op(Kind.ASSIGN, "=") and use.position == 0) for use in uses)
        operators = {update[1].op if update.op == "=" else update.op.removesuffix("=") for update in self.updates}
        sets_flags = all(update.op == "=" and update[1].kind is Kind.LITERAL for update in self.updates)
        return bool(self.breaks) or sets_flags or (feeds_back and (self.compares or operators <= _FOLDS))

    def _reads_only_its_elements(self) -> bool:
        traversal, elements = self.traversal, self.elements(*self.traversal.statements)
        arrays = [traversal.subject, *(each.variable for each in self.companions)]
        indices = [axis.loop.variable for axis in traversal.axes if axis.loop]
        return (
            any(self.is_current(element) and self.array_at(element) is self.array for element in elements)
            and all(self.is_current(element) or self.is_kept(element) for element in elements)
            and all(name.variable in indices for name in self.counters_in(*traversal.statements))
            and all(any(e.contains(node) for e in elements) for node in traversal.nodes if node.variable in arrays)
        )

    def _is_update(self, update: Node) -> bool:
        target, place = self.target_of(update[0]), update[0]
        if not _stands_alone(update) or target is None:
            return False
        if target not in self.outputs:
            return self.traversal.frame.changes(target) is not None
        inner = place.walk()[1:]
        is_fixed = not any(
            self.is_own(node) or (is_dereference(node) and type_of(node).is_arithmetic) for node in inner
        )
        return place.exact and is_fixed and (target.type.is_arithmetic or target.type.kind is TypeKind.PARAMETER)

    def _is_movable(self, node: Node) -> bool:
        if node.kind is Kind.CONTINUE:
            return any(is_skip(each) and each.contains(node) for each in self.traversal.statements)
        if node.kind is Kind.BREAK:  # nothing may follow it in its statement
            inside = [each for each in (node, *node.ancestors()) if each.parent in self.traversal.nodes]
            return len(self.traversal.loops) < 2 and all(e.parent.kind is Kind.IF or e is e.parent[-1] for e in inside)
        if _stands_alone(node):
            return node.kind in _STRUCTURE or node in self.updates or node.op == ","
        is_whole_value = node.parent.kind in (Kind.IF, Kind.VARIABLE) or node.parent in self.updates
        return not node.is_op(Kind.UNARY, "&") and not (
            is_whole_value and side_effect(self.traversal.frame.program, node)
        )

    @property
    def compares(self) -> bool:
        """Whether some accumulator takes part in a comparison."""
        for node in filter(self.accumulators_in, self.traversal.nodes):
            parts = with_callees(self.traversal.frame.program, node) if node.kind is Kind.CALL else [node]
            if any(p.is_op(Kind.BINARY, *MIRRORED) or p.name.removeprefix("__h") in MINIMA + MAXIMA for p in parts):
                return True
        return False
