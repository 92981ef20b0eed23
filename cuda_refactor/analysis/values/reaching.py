"""Which assignment gives a variable the value that it has at a node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import STEPS, has_no_ifdef, is_built_with, type_of, whole_use
from cuda_refactor.model.types import TypeKind, Variable

from ..memory.access import Access, access, changes
from ..memory.readonly_arguments import is_only_read_by_callee, may_change_unseen
from ..memory.self_contained import is_self_contained
from .symbolic import Atom, AtomKind, Poly, TooComplexError

if TYPE_CHECKING:
    from .frames import Frame

Fields = tuple[str, ...]
_MAX_BRANCHES = 4


class Reaching:
    """Where that cannot be told, the value is an atom for the variable's version: two such are equal if nothing between
    their places can change it."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.program = frame.program
        self.function = frame.function
        self._changes: dict[Variable, list[Node] | None] = {}
        self._results: dict[tuple[Variable, Fields, Node], Poly] = {}

    def value(self, variable: Variable, fields: Fields, at: Node) -> Poly:
        declaration = self.function.declaration(variable)
        if self.changes(variable) is None or declaration is None:
            return self._version(variable, fields, at, "at")
        return self._reaching(variable, fields, at, declaration)

    def changes(self, variable: Variable) -> list[Node] | None:
        if variable not in self._changes:
            found = changes(self.program, variable, self.function.root)
            found = [node for node in found if not is_only_read_by_callee(self.program, node)]
            declaration = self.function.declaration(variable)
            is_reference = variable.type.kind is TypeKind.REFERENCE
            is_tracked = (
                variable.is_automatic
                and declaration is not None
                and not variable.type.volatile
                and is_self_contained(self.program, declaration)
                and (not is_reference or (not found and self._is_bound_steadily(variable)))
                and not may_change_unseen(self.program, self.function, variable)
                and all(self._is_plain_change(node, declaration) for node in found)
                and not (found and self.function.has_unknown_flow)
            )
            self._changes[variable] = found if is_tracked else None
        return self._changes[variable]

    def _is_bound_steadily(self, variable: Variable) -> bool:
        """A reference is as steady as a value, if the caller passes one of its own that never changes."""
        if variable not in self.function.parameters or not self.frame.caller:
            return False
        given = self.frame.arguments[self.function.parameters.index(variable) :][:1]
        if all(argument.is_loaded or argument.kind is Kind.LITERAL for argument in given):
            return True  # a temporary
        parts = [node for argument in given for node in argument.walk()]
        return all(
            self.frame.caller.changes(node.variable) == [] if node.variable else _only_builds(node) for node in parts
        )

    def _is_plain_change(self, node: Node, declaration: Node) -> bool:
        if access(self.program, node) is Access.ALIAS:
            return _is_launch_argument(node)
        return node.enclosing(Kind.LAMBDA) is declaration.enclosing(Kind.LAMBDA)

    def _version(self, variable: Variable, fields: Fields, origin: Node | None, when: str = "after") -> Poly:
        name = ".".join((variable.name, *fields))
        key = f"{name}:{variable.span.start}{f' {when} {origin.index}' if origin else ''}@{self.frame.key}"
        type_ = variable.type.value
        for mention in self.function.mentions(variable) if fields else []:
            if _fields_of(whole_use(mention)) == fields:
                type_ = whole_use(mention).type
        return Atom(AtomKind.VARIABLE, key, name, type_, variable=variable, node=origin, frame=self.frame).poly

    def _writes(self, variable: Variable, fields: Fields) -> list[Node]:
        found = []
        for node in self.changes(variable) or []:
            written = _fields_of(whole_use(node))
            if not _is_launch_argument(node) and all(a == b for a, b in zip(written, fields, strict=False)):
                found.append(node)
        return found

    def _reaching(self, variable: Variable, fields: Fields, at: Node, declaration: Node) -> Poly:
        """Walks backwards through the statements that run before `at`."""
        writes = self._writes(variable, fields)
        node = at
        while writes and node.parent.kind is not Kind.FUNCTION:
            parent = node.parent
            if parent.kind is Kind.LAMBDA and not parent.contains(declaration):
                return self._version(variable, fields, at, "at")
            if parent.kind in LOOPS and not (parent.kind is Kind.FOR and node.position == 0):
                repeated = parent.children[1:] if parent.kind is Kind.FOR else parent.children
                if not any(part.contains(declaration) for part in repeated) and _any_in(writes, repeated):
                    return self._in_loop(variable, fields, at, node, writes)
            earlier = parent.children[: node.position]
            if parent.kind is Kind.FOR:
                earlier = earlier[:1]
            elif parent.kind is Kind.IF:
                earlier = parent.children[: min(node.position, len(parent.children) - 2)]
            if not node.is_statement and parent.kind not in (Kind.IF, Kind.DECLARATION, *LOOPS):
                others = [child for child in parent.children if child is not node]
                is_assigned_after = parent.kind is Kind.ASSIGN and whole_use(parent[0]) in map(whole_use, writes)
                if _any_in(writes, others) and not (is_assigned_after and node.position == 1):
                    return self._version(variable, fields, at, "at")
                earlier = []
            for statement in (node, *reversed(earlier)):
                if statement is not node and statement.contains(declaration):
                    later = [write for write in writes if statement.contains(write)]
                    return self._version(variable, fields, statement) if later else self._initial(declaration, fields)
                switch = statement.enclosing(Kind.SWITCH) if statement.kind is Kind.CASE else None
                if switch and not statement.contains(declaration) and _any_in([declaration, *writes], [switch]):
                    return self._version(variable, fields, at, "at")
                if statement is not node and _any_in(writes, [statement]):
                    if not is_built_with(statement, at):
                        return self._version(variable, fields, statement)
                    return self._after(variable, fields, statement, writes)
            node = parent
        return self._initial(declaration, fields)

    def _in_loop(self, variable: Variable, fields: Fields, at: Node, part: Node, writes: list[Node]) -> Poly:
        loop = part.parent
        condition = loop[1] if loop.kind in (Kind.FOR, Kind.DO) else loop[0]
        body = loop[0] if loop.kind is Kind.DO else loop[-1]
        follows_body = part is not body and (loop.kind is Kind.DO or part is not condition)
        if _any_in(writes, [condition]) or (follows_body and _any_in(writes, [body])):
            return self._version(variable, fields, part, "in")
        return self._version(variable, fields, loop, "head of")

    def before_loop(self, variable: Variable, loop: Node) -> Poly:
        """The value with which a variable enters a loop."""
        declaration, writes = self.function.declaration(variable), self._writes(variable, ())
        if loop.kind is Kind.FOR and declaration:
            if loop[0].contains(declaration):
                return self._initial(declaration, ())
            if _any_in(writes, [loop[0]]):
                return self._after(variable, (), loop[0], writes)
        return self.frame.variable(variable, (), loop)

    def on_entry(self, parameter: Variable, fields: Fields = ()) -> Poly:
        declaration = self.function.declaration(parameter)
        assert declaration is not None
        return self._initial(declaration, fields)

    def _initial(self, declaration: Node, fields: Fields) -> Poly:
        variable = declaration.variable
        assert variable is not None
        given: tuple[Frame, Node] | None = (self.frame, declaration[-1]) if declaration.initialiser else None
        if variable in self.function.parameters and self.frame.caller:
            position = self.function.parameters.index(variable)
            given = (
                (self.frame.caller, self.frame.arguments[position]) if position < len(self.frame.arguments) else None
            )
            if given is None and not fields and (default := self.frame.default_argument(position)) is not None:
                return Poly(default)
        if given and has_no_ifdef(given[1].parent):
            frame, node = given
            value = frame.field(node, fields) if fields else frame.value(node)
            if not fields:
                return frame.converted(value, node, node.converted, variable.type.value)
            if not any(atom.kind is AtomKind.OPAQUE for atom in value.atoms):
                return value
        return self._version(variable, fields, None if variable in self.function.parameters else declaration)

    def _after(self, variable: Variable, fields: Fields, statement: Node, writes: list[Node]) -> Poly:
        key = variable, fields, statement
        if key not in self._results:
            try:
                self._results[key] = self._result(variable, fields, statement, writes)
            except TooComplexError:
                self._results[key] = self._version(variable, fields, statement)
        return self._results[key]

    def _result(self, variable: Variable, fields: Fields, statement: Node, writes: list[Node]) -> Poly:
        if not has_no_ifdef(statement):
            return self._version(variable, fields, statement)
        while statement.is_op(Kind.BINARY, ",") and _any_in(writes, [statement[0]]) != _any_in(writes, [statement[1]]):
            statement = statement[0] if _any_in(writes, [statement[0]]) else statement[1]
        inside = [whole_use(write) for write in writes if statement.contains(write)]
        is_simple = len(inside) == 1 and inside[0].parent is statement
        if is_simple and statement.is_op(Kind.ASSIGN, "="):
            rest = fields[len(_fields_of(inside[0])) :]
            if len(_fields_of(inside[0])) <= len(fields):
                value = self.frame.field(statement[1], rest) if rest else self.frame.value(statement[1])
                target = type_of(inside[0])
                return value if rest else self.frame.converted(value, statement[1], statement[1].converted, target)
        elif is_simple and not fields and not _fields_of(inside[0]) and (type_of(inside[0]).size or 0) >= 4:
            operator = statement.op[-1] if statement.op in STEPS else statement.op[:-1]
            if operator in ("+", "-", "*", "/", "%", "<<", ">>", "&", "|"):
                amount = Poly(1) if statement.op in STEPS else self.frame.value(statement[1])
                return self.frame.arithmetic(statement, operator, self.frame.value(inside[0]), amount)
        elif statement.kind is Kind.IF and len(statement.children) == 3 and not _any_in(writes, [statement[0]]):
            arms = [[each for each in arm.statements if _any_in(writes, [each])] for arm in statement.children[1:]]
            if len(statement.find(Kind.IF)) <= _MAX_BRANCHES and not statement.find(Kind.CASE):
                before = self.frame.variable(variable, fields, statement)
                results = [self._after(variable, fields, arm[-1], writes) if arm else before for arm in arms]
                return self.frame.choice(statement[0], *results)
        return self._version(variable, fields, statement)


def _only_builds(node: Node) -> bool:
    """It names no memory that its operands do not."""
    is_temporary = node.kind in (Kind.LITERAL, Kind.BUILTIN, Kind.CAST, Kind.CONSTRUCT, Kind.INIT_LIST, Kind.SIZEOF)
    return is_temporary or node.is_op(Kind.MEMBER, ".") or (node.kind is Kind.BINARY and node.op != ",")


def _any_in(nodes: list[Node], regions: list[Node]) -> bool:
    return any(region.contains(node) for region in regions for node in nodes)


def _fields_of(node: Node) -> Fields:
    fields: Fields = ()
    while node.kind in (Kind.MEMBER, Kind.INDEX):
        node, fields = node[0], ((node.name, *fields) if node.kind is Kind.MEMBER else ())
    return fields


def _is_launch_argument(mention: Node) -> bool:
    """`&n` in the `void *args[]` that only launch calls read."""
    table = mention.enclosing(Kind.VARIABLE)
    if not mention.parent.is_op(Kind.UNARY, "&") or table is None or table.variable is None:
        return False
    users = [node.parent.name for node in mention.function.mentions(table.variable)]
    return table.type.canonical.startswith("void *[") and all(name.startswith("cudaLaunch") for name in users)
