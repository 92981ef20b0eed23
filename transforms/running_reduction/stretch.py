"""The stretch of code in which an array is filled and reduced, and what stays the same over it."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import STEPS, is_dereference, root_variable
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.hidden_reads import hidden_reader
from cuda_refactor.analysis.hoisting import always_reaches, may_divide_by_zero
from cuda_refactor.analysis.values import Frame
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, TypeKind

from .array import Array, base_of

_MAY_WRITE = (Kind.CALL, Kind.CONSTRUCT, Kind.NEW, Kind.DELETE, Kind.ASM, Kind.LAUNCH, Kind.OPAQUE, Kind.LAMBDA)


@dataclass(frozen=True)
class Stretch:
    """The statements of one block from the first store to the last reduction."""

    array: Array
    block: Node
    first: Node
    sweeps: tuple[Node, ...] = ()
    """The reducing loops, whose own stores are looked after."""
    companions: tuple[Array, ...] = ()
    """Other arrays that are stored and reduced along with it, element for element."""

    def between(self, last: Node) -> list[Node]:
        """From the first store up to the statement that holds `last`, which is included."""
        return self.block.children[self.first.position : self.block.child_towards(last).position + 1]

    def is_steady(self, expression: Node) -> bool:
        """Whether an expression of the array's function has the same meaning and value at every store."""
        frame, statements = self.array.frame, self.between(expression)
        if not all(self._holds_still(node, statements) for node in expression.walk() if node.variable):
            return False
        return self.can_run_early(expression, expression) and side_effect(frame.program, expression) is None

    def can_run_early(self, code: Node, at: Node) -> bool:
        """Whether the loads and divisions of `code`, which runs at `at`, can be made at the stores."""
        frame = self.array.frame
        if reads_memory(frame, code):
            return self.keeps_memory(at)
        return not may_divide_by_zero(frame.program, code) or self.always_reaches(at)

    def always_reaches(self, node: Node) -> bool:
        """The conditions inside a reducing loop move with it."""
        whole = next((sweep for sweep in self.sweeps if sweep.contains(node)), node)
        return always_reaches(self.array.frame.program, self.first, whole)

    def keeps_memory(self, until: Node) -> bool:
        """Whether a load at `until` can be made at the stores: nothing on the way writes memory, waits or leaves."""
        *statements, last = self.between(until)
        earlier = [] if last in self.sweeps else last.children
        parts = [node for statement in (*statements, *earlier) for node in statement.walk()]
        return self.always_reaches(until) and not any(map(self._may_write, parts))

    def _may_write(self, node: Node) -> bool:
        frame = self.array.frame
        if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS):
            variable = root_variable(node[0])
            is_element = any(base_of(node[0]).names(each.variable) for each in (self.array, *self.companions))
            is_private = variable and frame.changes(variable) is not None
            return not is_element and not (variable and is_private and not hidden_reader(frame.program, variable, node))
        return node.kind in _MAY_WRITE and side_effect(frame.program, node) is not None

    def _holds_still(self, node: Node, statements: list[Node]) -> bool:
        variable, frame = node.variable, self.array.frame
        assert variable is not None
        declared = (other.variable for statement in statements for other in statement.find(Kind.VARIABLE))
        if any(other and other.name == variable.name for other in declared):
            return False
        if variable.constant is not None or variable.storage is Storage.TEMPLATE:
            return True
        if not variable.is_automatic:
            return self.keeps_memory(node)
        changes = frame.changes(variable)
        if changes is None or any(each.contains(change) for each in statements for change in changes):
            return False
        return all(self._closure_holds_still(closure, node, statements) for closure in _closures(node))

    def _closure_holds_still(self, closure: Node, use: Node, statements: list[Node]) -> bool:
        own = {node.variable for node in closure.find(Kind.VARIABLE)}
        captured = [node for node in closure.find(Kind.NAME) if node.variable and node.variable not in own]
        return self.can_run_early(closure, use) and all(
            self._holds_still(node, statements) for node in captured if node.variable and node.variable.is_automatic
        )


def _closures(name: Node) -> list[Node]:
    """The lambdas that went into a variable's first value."""
    found, pending = [], [name.variable]
    for variable in pending:
        is_object = variable and variable.type.kind in (TypeKind.RECORD, TypeKind.UNKNOWN, TypeKind.PARAMETER)
        declaration = name.function.declaration(variable) if variable and is_object else None
        if declaration and not declaration.contains(name):
            found += declaration.find(Kind.LAMBDA)
            pending += {node.variable for node in declaration.find(Kind.NAME)}.difference(pending)
    return found


def reads_memory(frame: Frame, expression: Node) -> bool:
    callees = frame.program.run_by(*expression.find(Kind.CALL))
    return any(
        is_dereference(node)
        or node.kind is Kind.THIS
        or (
            node.variable is not None
            and node.variable.storage is not Storage.TEMPLATE
            and not node.variable.is_automatic
            and node.variable.constant is None
        )
        for nodes in (expression.walk(), *(callee.nodes for callee in callees))
        for node in nodes
    )
