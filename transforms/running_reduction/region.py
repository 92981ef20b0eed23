"""The region of code in which an array is filled and reduced, and what stays the same over it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import step_of, type_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.templates import concrete_types

from .array import Array
from .hoisting import always_reaches, may_divide_by_zero
from .loads import callee_loads, is_load, writes_memory


@dataclass(frozen=True)
class FusionRegion:
    """The statements of one block from the first store to the last reduction."""

    arrays: tuple[Array, ...]
    """The array, and its companions: those that are stored and reduced along with it, element for element."""
    block: Node
    first: Node
    elements: tuple[Node, ...]
    """Each `array[index]` of the fill, in order."""
    hoisted: set[Node] = field(default_factory=set)
    """The declarations that move ahead of the fill, because a reducer needs them."""

    @property
    def array(self) -> Array:
        return self.arrays[0]

    @property
    def frame(self) -> Frame:
        return self.array.frame

    def loops_around(self, node: Node) -> list[Node]:
        """Innermost first."""
        return [above for above in node.ancestors() if above.kind in LOOPS and self.block.contains(above)]

    def before(self, at: Node) -> list[Node]:
        """The nodes that can run between the start of the fill and `at`."""
        loops = self.loops_around(at)
        nodes = at.function.nodes[self.first.index : (loops[-1] if loops else step_of(at)).end]
        return [node for node in nodes if not at.contains(node) and (loops or not node.contains(at))]

    def require_steady(
        self, code: Node, at: Node, is_own: Callable[[Node], bool] | None = None, given: Mapping[Variable, Node] = {}
    ) -> None:
        """`code`, which runs at `at`, must mean the same at every store, and be safe to run there.

        The parts that are its own move with it. `given` has the arguments of the helper that it stands in.
        """
        pending = [code]
        for node in pending:
            if is_own and is_own(node):
                continue
            pending += node.children
            if node.variable in given and node.variable:
                self.require_steady(given[node.variable], at)
            elif is_load(node) or callee_loads(self.frame.program, node) or self._may_be_a_view(node):
                self._require_same_memory(node, at)
            if node.kind is Kind.NAME and node.variable and node.function is at.function:
                self._require_unchanged(node, node.variable, at)
        if may_divide_by_zero(self.frame.program, code):
            self._require_reached(at, "divides by a variable")
        if any(node.kind in (*LOOPS, Kind.GOTO) for node in self.frame.program.nodes_run_by(*code.walk())):
            self._require_reached(at, "calls code that has a loop")

    def _may_be_a_view(self, node: Node) -> bool:
        """In a template, the operators of a class have no nodes."""
        if node.kind is not Kind.NAME or type_of(node).kind is not TypeKind.PARAMETER:
            return False
        types = concrete_types(self.frame.program, node.function, type_of(node))
        return not types or not all(each.is_arithmetic for each in types)

    def _require_reached(self, at: Node, action: str) -> None:
        has_branches = at.source.directives.branches_within(self.first.span.start, at.span.start)
        if has_branches or not always_reaches(self.frame.program, self.first, at):
            reason = f"the reduction {action}, and may be skipped by a test that comes after the first store"
            raise Obstacle(reason, at, "make that test before the fill")

    def _require_same_memory(self, load: Node, at: Node) -> None:
        private = [array.variable for array in self.arrays]
        for write in (node for node in self.before(at) if writes_memory(self.frame, node, private)):
            reason = f"the reduction reads `{load.text}`, and memory may change here, after the first store"
            raise Obstacle(reason, write, "read it into a variable before the fill")
        self._require_reached(at, f"reads `{load.text}`")

    def _hoist(self, declaration: Node) -> bool:
        """If it only computes, from what is known before the fill, and its name means nothing else on the way."""
        statement, variable, program = declaration.parent, declaration.variable, self.frame.program
        if statement.parent is not self.block or len(statement.children) > 1 or not statement.exact or not variable:
            return False
        passed = statement.source.tokens.between(self.first.span.start, statement.span.start)
        is_plain = variable.type.scalar.is_arithmetic and variable.is_automatic and not side_effect(program, statement)
        has_branches = statement.source.directives.branches_within(self.first.span.start, statement.span.end)
        if not is_plain or has_branches or any(token.text == variable.name for token in passed):
            return False
        if program.names(statement.function.unit).is_taken(variable.name) or any(
            each.kind is Kind.DECLARATION and not each.children for each in self.before(statement)
        ):
            return False
        try:
            for part in declaration.children:
                self.require_steady(part, statement)
        except Obstacle:
            return False
        self.hoisted.add(statement)
        return True

    def _require_unchanged(self, name: Node, variable: Variable, at: Node) -> None:
        frame, before = self.frame, self.before(at)
        changes = frame.changes(variable)
        if any(variable is array.variable for array in self.arrays):
            raise Obstacle("the reduction needs this element before it is stored", name, "keep it in a variable")
        for node in reversed(before):
            is_declared = node.kind is Kind.VARIABLE and node.variable and node.variable.name == variable.name
            if is_declared and node.variable is variable and self._hoist(node):
                continue
            if is_declared or node in (changes or ()):
                fault = "is declared" if is_declared else "changes"
                reason = f"the reduction needs `{variable.name}`, which {fault} here, after the first store"
                raise Obstacle(reason, node, "give it its value before the fill")
        if changes is None and variable.is_automatic:
            for span in frame.program.mentions(frame.function).hidden(variable):
                raise Obstacle(f"the reduction needs `{variable.name}`, which another build may change here", span)
            self._require_same_memory(name, at)
        for closure in _closures(name):
            own = {node.variable for node in closure.find(Kind.VARIABLE)}
            self.require_steady(closure, at, {n for n in closure.find(Kind.NAME) if n.variable in own}.__contains__)


def _closures(name: Node) -> list[Node]:
    """The lambdas that went into a variable's first value."""
    found, pending = [], [name.variable]
    for variable in pending:
        is_object = variable and variable.type.value.kind in (TypeKind.RECORD, TypeKind.UNKNOWN, TypeKind.PARAMETER)
        declaration = name.function.declaration(variable) if variable and is_object else None
        if declaration and not declaration.contains(name):
            found += declaration.find(Kind.LAMBDA)
            pending += {node.variable for node in declaration.find(Kind.NAME)}.difference(pending)
    return found
