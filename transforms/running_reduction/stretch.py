"""The stretch of code in which an array is filled and reduced, and what stays the same over it."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import STEPS, is_dereference, root_variable
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.values import Frame
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage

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
        can_load = not reads_memory(frame, expression) or self.keeps_memory(expression)
        return can_load and side_effect(frame.program, expression) is None

    def keeps_memory(self, until: Node) -> bool:
        """Whether a load at `until` can be made at the stores: nothing on the way writes memory, waits or leaves."""
        *statements, last = self.between(until)
        earlier = [] if last in self.sweeps else last.children
        parts = [node for statement in (*statements, *earlier) for node in statement.walk()]
        return not any(map(escapes_from, statements)) and not any(map(self._may_write, parts))

    def _may_write(self, node: Node) -> bool:
        frame = self.array.frame
        if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS):
            variable = root_variable(node[0])
            is_element = any(base_of(node[0]).names(each.variable) for each in (self.array, *self.companions))
            return not is_element and (variable is None or frame.changes(variable) is None)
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
        return changes is not None and not any(each.contains(change) for each in statements for change in changes)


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
