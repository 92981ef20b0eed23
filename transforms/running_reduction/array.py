"""A temporary array, on the stack or on the heap, and the stretch of code in which it is filled and reduced."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import Access, access, is_dereference
from cuda_refactor.analysis.allocations import Allocation, Form, read_allocation
from cuda_refactor.analysis.buffers import doubt_about_elements, groups, require_no_overrun, require_private
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.analysis.templates import concrete_types
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.declarations import written_type
from cuda_refactor.findings.naming import fresh_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable


@dataclass(frozen=True)
class Array:
    frame: Frame
    variable: Variable
    declaration: Node
    element_text: str
    length: Poly | None
    is_zeroed: bool
    allocation: Allocation | None = None
    frees: tuple[Node, ...] = ()
    doubt: str | None = None

    @property
    def element(self) -> Type:
        return self.variable.type.pointee

    @property
    def initial_values(self) -> list[Node]:
        values = self.declaration.initialiser
        return values.children if values and values.kind is Kind.INIT_LIST and not self.is_zeroed else []

    @property
    def zero(self) -> str:
        return "0" if self.element.is_arithmetic else f"{self.element_text}()"

    def name(self, wanted: str, owner: object) -> str:
        return fresh_name(self.frame.program, wanted, [self.frame.function], (self.variable.span, owner))

    def is_write(self, mention: Node) -> bool:
        is_element = mention.parent.kind is Kind.INDEX and mention.position == 0
        return is_element and access(self.frame.program, mention.parent) in (Access.WRITE, Access.UPDATE)

    def may_be_floating(self, type_: Type) -> bool:
        if type_.kind is TypeKind.UNKNOWN:
            type_ = self.element
        types = concrete_types(self.frame.program, self.frame.function, type_)
        return types is None or not all(each.is_integer for each in types)


def read_array(frame: Frame, declaration: Node) -> Array | None:
    variable = declaration.variable
    if variable is None or variable.storage is not Storage.LOCAL or declaration.parent.parent.kind is not Kind.BLOCK:
        return None
    element = variable.type.pointee
    if element.volatile or not (element.is_arithmetic or element.kind in (TypeKind.RECORD, TypeKind.PARAMETER)):
        return None
    if element.kind is TypeKind.RECORD and not element.plain:
        return None
    return (
        _on_stack(frame, declaration, variable)
        if variable.type.kind is TypeKind.ARRAY
        else _on_heap(frame, declaration, variable)
    )


def _on_stack(frame: Frame, declaration: Node, variable: Variable) -> Array | None:
    values = declaration.initialiser
    if values is not None and values.kind is Kind.CONSTRUCT and not values.children:
        values = None
    if values is not None and values.kind is not Kind.INIT_LIST:
        return None
    is_zeroed = values is not None and all(
        not value.find(Kind.NAME) and value.text.rstrip("fF.0") == "" for value in values.children
    )
    if values is not None and not is_zeroed and len(values.children) != (variable.type.count or len(values.children)):
        return None
    sizes = [child for child in declaration.children if child is not declaration.initialiser]
    length = frame.value(sizes[0]) if sizes else Poly(variable.type.count) if variable.type.count else None
    words = written_type(frame.program, frame.function.unit, variable).text.split()
    text = " ".join(word for word in words if word != "const")
    types = concrete_types(frame.program, frame.function, variable.type.pointee)
    if types and not all(type_.plain for type_ in types):
        return None
    doubt = None if types else f"not all instantiations are in sight: assumes that `{text}` is plain data"
    return Array(frame, variable, declaration, text, length, is_zeroed, doubt=doubt)


def _on_heap(frame: Frame, declaration: Node, variable: Variable) -> Array | None:
    program = frame.program
    for group in groups(program, frame.function):
        buffer = group.buffers[0]
        if len(group.buffers) == 1 and buffer.target is declaration:
            require_private(group)
            allocation = read_allocation(buffer.origin)
            is_plain = allocation.form is not Form.OBJECT and (allocation.is_zeroed or not allocation.initialiser)
            if not is_plain or allocation.size is None or side_effect(program, allocation.size):
                raise Obstacle("its allocation does more than make room", buffer.origin)
            require_no_overrun(program, allocation, buffer)
            length, doubt = allocation.count(frame), doubt_about_elements(program, allocation)
            frees = tuple(group.flow.frees)
            return Array(
                frame,
                variable,
                declaration,
                allocation.element_text,
                length,
                allocation.is_zeroed,
                allocation,
                frees,
                doubt,
            )
    return None


@dataclass(frozen=True)
class Stretch:
    """The statements of one block from the first store to the last reduction."""

    array: Array
    block: Node
    first: Node

    def between(self, last: Node) -> list[Node]:
        """From the first store up to the statement that holds `last`, which is included."""
        return self.block.children[self.first.position : self.block.child_towards(last).position + 1]

    def is_steady(self, expression: Node) -> bool:
        """Whether an expression of the array's function has the same meaning and value at every store."""
        frame, statements = self.array.frame, self.between(expression)
        for node in expression.walk():
            if node.variable and not self._holds_still(node, statements):
                return False
            if is_dereference(node):
                return False
        return side_effect(frame.program, expression) is None and not reads_memory_in_calls(frame, expression)

    def _holds_still(self, node: Node, statements: list[Node]) -> bool:
        variable, frame = node.variable, self.array.frame
        assert variable is not None
        if any(
            other.variable and other.variable.name == variable.name
            for s in statements
            for other in s.find(Kind.VARIABLE)
        ):
            return False
        if variable.constant is not None or variable.storage is Storage.TEMPLATE:
            return True
        changes = frame.changes(variable)
        return changes is not None and not any(
            statement.contains(change) for statement in statements for change in changes
        )


def reads_memory_in_calls(frame: Frame, expression: Node) -> bool:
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
        for callee in callees
        for node in callee.nodes
    )
