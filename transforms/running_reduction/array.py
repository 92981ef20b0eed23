"""A temporary array, on the stack or on the heap."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.heap.allocations import Allocation, Form, read_allocation
from cuda_refactor.analysis.heap.buffers import doubt_about_elements, groups, require_private
from cuda_refactor.analysis.heap.overruns import require_no_overrun
from cuda_refactor.analysis.heap.sites import allocation_nodes
from cuda_refactor.analysis.memory.access import Access, access, only_value
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly, operation
from cuda_refactor.findings.declarations import declare, written_type
from cuda_refactor.findings.edit import Edit, remove_statement
from cuda_refactor.findings.naming import derived_name, fresh_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable
from cuda_refactor.program.templates import concrete_types

from ..heap import null_assignments, remove_null_checks, remove_releases
from .cursor import Cursor, find_cursor


class Needed(Obstacle):
    """The array is there for a reason, so its code is fine as it is."""


@dataclass(frozen=True)
class Preset:
    """Gives the elements one constant before the fill."""

    statement: Node
    text: str
    last: Poly | None = None
    """The highest index that it sets, unless it sets all."""


@dataclass(frozen=True)
class Array:
    frame: Frame
    variable: Variable
    declaration: Node
    element_text: str
    allocation: Allocation | None = None
    cleanup: tuple[Edit, ...] = ()
    """Removes the statements that only manage it."""
    preset: Preset | None = None

    @property
    def element(self) -> Type:
        return self.variable.type.pointee.scalar

    @property
    def rank(self) -> int:
        return 1 if self.allocation else len(_counts(self.declaration.type))

    @cached_property
    def lengths(self) -> tuple[Poly | None, ...]:
        """One for each dimension. Asked for late: a value needs the summaries of all callees."""
        if self.allocation:
            return (self.allocation.count(self.frame),)
        declaration, counts = self.declaration, _counts(self.declaration.type)
        sizes = [each for each in declaration.children if each is not declaration.initialiser]
        sizes.sort(key=lambda size: size.span)
        return tuple(map(self.frame.value, sizes)) if len(sizes) == len(counts) else tuple(counts)

    @cached_property
    def _element_types(self) -> list[Type] | None:
        """Asked for late: in a template it needs all the callers."""
        return concrete_types(self.frame.program, self.frame.function, self.variable.type.scalar)

    @property
    def has_objects(self) -> bool:
        return not self.allocation and not all(type_.plain for type_ in self._element_types or ())

    @property
    def doubt(self) -> str | None:
        if self.allocation:
            return doubt_about_elements(self.frame.program, self.allocation)
        assumed = f"not all instantiations are in sight: assumes that `{self.element_text}` is plain data"
        return None if self._element_types else assumed

    @property
    def site(self) -> Node:
        return self.allocation.node if self.allocation else self.declaration

    @cached_property
    def cursor(self) -> Cursor | None:
        return find_cursor(self.frame, self.variable)

    @cached_property
    def mentions(self) -> list[Node]:
        """Those that can reach an element, by the array's name or by its cursor's."""
        function, cursor = self.frame.function, self.cursor
        uses = [
            use for use in function.mentions(self.variable) if not any(e.span.covers(use.span) for e in self.cleanup)
        ]
        if cursor:
            uses = [use for use in uses if not any(e.contains(use) for e in (cursor.declaration, *cursor.distances))]
            uses += [use for element in cursor.elements for use in element.find(Kind.NAME)]
        return sorted(uses, key=lambda use: use.index)

    def as_index(self, counter: Poly) -> Poly:
        """The value of a cursor is an address."""
        if self.cursor is None:
            return counter
        start, size = (
            self.frame.value(self.cursor.declaration[-1]),
            self.frame.size_of(self.cursor.variable.type.pointee),
        )
        return operation("/", [counter - start, size]).folded()

    @cached_property
    def stores(self) -> list[Node]:
        elements = filter(None, map(self.element_at, self.mentions))
        return [each for each in elements if access(self.frame.program, each) in (Access.WRITE, Access.UPDATE)]

    @property
    def initial_values(self) -> list[Node]:
        values = self.declaration.initialiser
        return values.children if values and values.kind is Kind.INIT_LIST and not self.preset else []

    @property
    def zero(self) -> str:
        return "0" if self.element.is_arithmetic else f"{self.element_text.removeprefix('struct ')}()"

    @property
    def unset(self) -> str:
        """Will do for an element that the fill does not store."""
        return self.preset.text if self.preset else self.zero

    def holder(self, name: str) -> str:
        """Declares a variable for an element."""
        return f"{declare(self.element_text, name)} = {self.unset};"

    def name(self, wanted: str, owner: object) -> str:
        return fresh_name(self.frame.program, wanted, [self.frame.function], (self.variable.span, owner))

    def own_name(self, suffix: str, owner: Node) -> str:
        return self.name(derived_name(self.variable.name, suffix), (owner.span, suffix))

    def element_at(self, mention: Node) -> Node | None:
        if self.cursor and mention.names(self.cursor.variable):
            return next(element for element in self.cursor.elements if element.contains(mention))
        for _ in range(self.rank):
            if mention.parent.kind is not Kind.INDEX or mention.position:
                return None
            mention = mention.parent
        return mention

    def may_be_floating(self, type_: Type) -> bool:
        if type_.kind is TypeKind.UNKNOWN:
            type_ = self.element
        types = concrete_types(self.frame.program, self.frame.function, type_)
        return types is None or not all(each.is_integer for each in types)


def subscripts(element: Node) -> list[Node]:
    """A cursor is its own subscript."""
    if element.is_op(Kind.UNARY, "*"):
        return [element[0]]
    return [*subscripts(element[0]), element[1]] if element.kind is Kind.INDEX else []


def read_array(frame: Frame, declaration: Node) -> Array | None:
    variable = declaration.variable
    if variable is None or variable.storage is not Storage.LOCAL or declaration.parent.parent.kind is not Kind.BLOCK:
        return None
    element = variable.type.pointee.scalar
    is_data = element.is_arithmetic or element.kind is TypeKind.PARAMETER
    if element.volatile or not (is_data or (element.kind is TypeKind.RECORD and element.plain)):
        return None
    try:
        return (_on_stack if variable.type.kind is TypeKind.ARRAY else _on_heap)(frame, declaration, variable)
    except Obstacle:
        return None  # the heap rules explain these


def _on_stack(frame: Frame, declaration: Node, variable: Variable) -> Array | None:
    values = declaration.initialiser
    if values and values.kind is not Kind.INIT_LIST and (values.kind is not Kind.CONSTRUCT or values.children):
        return None
    words = written_type(frame.program, frame.function.unit, variable).text.split()
    text = " ".join(word for word in words if word != "const")
    return Array(frame, variable, declaration, text)


def _counts(type_: Type) -> list[Poly | None]:
    counts = []
    while type_.kind is TypeKind.ARRAY:
        counts.append(Poly(type_.count) if type_.count else None)
        type_ = type_.pointee
    return counts


def _on_heap(frame: Frame, declaration: Node, variable: Variable) -> Array | None:
    program = frame.program
    value = only_value(program, frame.function, variable) if allocation_nodes(frame.function) else None
    owners = (each for each in groups(program, frame.function) if value and value.contains(each.buffers[0].origin))
    group = next(owners, None)
    if group is None or len(group.buffers) > 1 or variable.type.pointee.kind is TypeKind.ARRAY:
        return None
    buffer, allocation = group.buffers[0], read_allocation(group.buffers[0].origin)
    require_private(group)
    require_no_overrun(program, allocation, buffer)
    is_plain = allocation.form is not Form.OBJECT and (allocation.is_zeroed or not allocation.initialiser)
    if not is_plain or allocation.size is None or side_effect(program, allocation.size):
        return None
    statement, frees = allocation.node.statement, group.flow.frees
    resets = [each for each in null_assignments(variable, declaration) if each.index > statement.index]
    follow_frees = all(each.position and each.parent[each.position - 1] in frees for each in resets)
    if (
        value is not allocation.expression
        or not follow_frees
        or any(next_read(program, variable, each, frees) for each in resets)
    ):
        return None
    cleanup = remove_null_checks(variable, allocation.node) + remove_releases(program, frees, resets)
    if buffer.target is not declaration:
        uses = (use for use in frame.function.mentions(variable) if not any(e.contains(use) for e in frees + resets))
        is_always_set = all(statement.parent.contains(use) and use.index > statement.index for use in uses)
        if value.parent is not statement or statement.parent.kind is not Kind.BLOCK or not is_always_set:
            return None
        cleanup.append(remove_statement(statement))
    frame = Frame(program, frame.function)
    return Array(frame, variable, declaration, allocation.element_text, allocation, tuple(cleanup))
