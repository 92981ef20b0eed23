"""Writes a launch's expressions so that they stand alone: what the host function cannot tell becomes an input."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from cuda_refactor.analysis.memory.access import changes
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span, readable

from ..instrumented.text import Replacement, replaced

INPUTS = "cuda_refactor_inputs"
_PURE_FUNCTIONS = ("min", "max")
"""Also where their arguments have a template's types."""
_PLAN_MEMBER = re.compile(r"\w+\.(?:shared_bytes|arena\(\))")
_OPERATIONS = (Kind.BINARY, Kind.CAST, Kind.CONDITIONAL, Kind.INIT_LIST, Kind.LITERAL, Kind.NULL, Kind.FUNCTION_NAME)


def is_plan(variable: Variable | None) -> bool:
    """The support header's, which a driver declares as the host code does."""
    return variable is not None and variable.type.canonical.endswith("cuda_refactor::Plan")


def type_text(type_: Type) -> str:
    type_ = type_.value
    return type_.spelling if "type-parameter" in type_.canonical or "(" in type_.canonical else type_.canonical


def quoted(text: str) -> str:
    return json.dumps(readable(text))


class LaunchText:
    """`calls` lead to the launch's function, innermost first. Inputs are known by the text that they stand for."""

    def __init__(self, program: Program, calls: Sequence[Node], inputs: dict[str, str], pins: Mapping[str, str]):
        self.program = program
        self.calls = calls
        self.inputs = inputs
        """The C++ for each input. The two versions of a launch share this."""
        self.pins = pins
        self.used: set[str] = set()
        self.copied: list[Span] = []
        self.passed_on: list[Span] = []
        self.guesses: list[str] = []
        """Inputs whose values the host function restricts in ways that the driver does not know."""
        self._role, self._axes = "", 1

    def in_role(self, role: str, axes: int, node: Node) -> str:
        """New inputs in the node are drawn as parts of a "block" or a "grid" with so many axes."""
        self._role, self._axes = role, axes
        try:
            return self.of(node)
        finally:
            self._role, self._axes = "", 1

    def draw_as_bytes(self, node: Node) -> None:
        """If a launch's byte count is an input of its own, a size's range would leave out nearly every case."""
        key = self.key(node)
        if key not in self.inputs and self.of(node) == self.inputs.get(key):
            self.inputs[key] = f"(({type_text(node.type)}){INPUTS}.shared_bytes({quoted(key)}))"

    def of(self, node: Node) -> str:
        if not node.exact:
            raise Obstacle("a launch is written in a macro's body")
        return replaced(node.text, dict.fromkeys(self._replacements(node, node.span)), node.span.start)

    def _replacements(self, node: Node, within: Span) -> Iterator[Replacement]:
        text = self._stand_in(node)
        if text is None:
            for child in node.children if node.kind is not Kind.SIZEOF else ():
                yield from self._replacements(child, within)
        elif node.exact and node.span.start < node.span.end:
            yield node.span.start, node.span.end, text
        elif node.kind is Kind.NAME and node.spelled_at and within.start <= node.spelled_at[1] < within.end:
            yield node.spelled_at[1], node.spelled_at[1] + len(node.name), text
        elif node.span.start < node.span.end:
            raise Obstacle(f"a macro in a launch uses `{node.name or node.text}`")

    def _stand_in(self, node: Node) -> str | None:
        """None if the node can be written as it is, apart from its children."""
        if node.exact and self.key(node) in self.pins:
            self.used.add(self.key(node))
            return self.pins[self.key(node)]
        if "CUstream_st" in node.type.canonical:
            return "0"
        if (
            node.exact
            and node.kind is not Kind.BINARY
            and node.text.startswith(("cuda_refactor::symbol_value", "cuda_refactor::read_symbol"))
        ):
            return node.text
        if (
            node.exact
            and node.kind in (Kind.MEMBER, Kind.CALL)
            and _PLAN_MEMBER.fullmatch(node.text)
            and any(map(is_plan, (name.variable for name in node.find(Kind.NAME))))
        ):
            return node.text
        if node.kind is Kind.SIZEOF:
            is_local = any(name.variable and name.variable.is_automatic for name in node.find(Kind.NAME))
            return f"sizeof({type_text(node[0].type)})" if is_local else None
        if node.kind is Kind.NAME and node.variable:
            variable = node.variable
            if variable.storage is Storage.TEMPLATE or (not variable.is_automatic and _is_constant(node)):
                return None
            with suppress(Obstacle):  # then its value is drawn
                if text := self._inlined(node):
                    return text
            return self.input(node)
        return None if self._is_operation(node) else self.input(node)

    def _is_operation(self, node: Node) -> bool:
        if node.type.value.canonical.removeprefix("const ").startswith("cuda_refactor::"):
            return True
        if node.kind is Kind.UNARY:
            return node.op in ("-", "+", "!", "~")
        if node.kind is Kind.MEMBER:
            return bool(node.children) and node[0].type.value.canonical.endswith("dim3")
        if node.kind is Kind.CALL:
            numbers = [argument.type.value.is_arithmetic for argument in node.arguments]
            is_pure = not node.receiver and bool(numbers) and all(numbers)
            return is_pure or node.name in _PURE_FUNCTIONS or node.text.startswith("cuda_refactor::")
        return node.kind in (*_OPERATIONS, Kind.CONSTRUCT) or node.text.startswith("cuda_refactor::")

    def _definition(self, name: Node) -> Node | None:
        """The one expression that gives a local variable its value."""
        variable, function = name.variable, name.function
        if name.kind is not Kind.NAME or variable is None or not variable.is_automatic:
            return None
        declaration, writes = function.declaration(variable), changes(self.program, variable, function.root)
        if variable in function.parameters:
            position = function.parameters.index(variable)
            callees = [self._launcher, *(call.function for call in self.calls)]
            call = self.calls[callees.index(function)] if function in callees[:-1] else None
            return call.arguments[position] if call and not writes and position < len(call.arguments) else None
        if declaration and declaration.initialiser and not writes:
            return declaration.initialiser
        assignment = writes[0].parent if len(writes) == 1 else None
        is_sole = assignment and assignment.is_op(Kind.ASSIGN, "=") and assignment[0] is writes[0]
        if assignment and is_sole and assignment.parent.contains(name) and assignment.end <= name.index:
            return assignment[1]
        return None

    @property
    def _launcher(self) -> object:
        return self.program.targets(self.calls[0]).functions[0] if self.calls else None

    def _inlined(self, name: Node) -> str | None:
        value, type_ = self._definition(name), name.type.value
        is_plain = type_.is_arithmetic or type_.kind is TypeKind.PARAMETER or type_.canonical.endswith("dim3")
        if value is None or not is_plain or not value.exact:
            return None
        self.copied.append(value.span)
        if value.kind in (Kind.CONSTRUCT, Kind.INIT_LIST) and type_.canonical.endswith("dim3"):
            parts = [part for part in value.children if part.span.start < part.span.end]
            return f"dim3({', '.join(map(self.of, parts))})"
        return f"(({type_text(type_)})({self.of(value)}))"

    def origin(self, node: Node) -> str:
        """The words of an argument that the driver replaces, seen through variables that only pass it on."""
        while (value := self._definition(node)) or (node.kind is Kind.CONSTRUCT and len(node.children) == 1):
            node = value or node[0]
            self.passed_on.append(node.span)
        return " ".join(token.text for token in node.tokens)

    def key(self, node: Node) -> str:
        """The same for a struct and for a copy of it."""
        while node.kind is Kind.CONSTRUCT and len(node.children) == 1 and node[0].type.value.kind is TypeKind.RECORD:
            node = node[0]
        if node.kind is Kind.MEMBER and node.children and node[0].kind is not Kind.THIS:
            return f"{self.key(node[0])}.{node.name}"
        if node.is_op(Kind.UNARY, "*"):
            return self.key(node[0])
        value = self._definition(node) if node.type.value.kind is TypeKind.RECORD else None
        copied = value[0] if value and value.kind is Kind.CONSTRUCT and len(value.children) == 1 else value
        if copied and copied.type.value.kind is TypeKind.RECORD and copied.kind in (Kind.NAME, Kind.MEMBER):
            return self.key(copied)
        return node.name if node.kind is Kind.NAME else "".join(token.text for token in node.tokens)

    def input(self, node: Node) -> str:
        key, type_ = self.key(node), node.type.value
        if type_.kind in (TypeKind.UNKNOWN, TypeKind.VOID) or type_.is_indexable:
            raise Obstacle(f"a launch depends on `{readable(node.text)}`, which the driver cannot make")
        base = next((name for name in node.find(Kind.NAME) if name.variable and name.variable.is_automatic), None)
        if base and base.variable and node.kind in (Kind.NAME, Kind.MEMBER):
            writes = changes(self.program, base.variable, base.function.root)
            is_set_here = any(
                write.enclosing(Kind.ASSIGN) or write.parent.op.strip("post") in ("++", "--") for write in writes
            )
            if is_set_here or (base.variable.storage is Storage.LOCAL and not writes):
                self.guesses.append(key)
        self.used.add(key)
        return self.inputs.setdefault(key, self.drawn(key, type_))

    def drawn(self, key: str, type_: Type) -> str:
        if type_.canonical.endswith("dim3"):
            return f"{INPUTS}.{self._role or 'block'}({quoted(key)}, {self._axes})"
        if self._role and type_.kind is TypeKind.INTEGER:
            axes = f", {self._axes}" if self._role == "block" else ""
            return f"(({type_text(type_)}){INPUTS}.{self._role}_side({quoted(key)}{axes}))"
        return f"{INPUTS}.value< {type_text(type_)} >({quoted(key)})"


def _is_constant(name: Node) -> bool:
    """And has a name outside its function."""
    assert name.variable is not None
    return (name.variable.constant is not None or name.type.const) and not name.function.declaration(name.variable)
