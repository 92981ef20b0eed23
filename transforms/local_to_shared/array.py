"""A local array's declaration, and how to put other statements in its place."""

from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.declarations import specifiers
from cuda_refactor.findings.edit import Edit, replace_statement, surround
from cuda_refactor.findings.naming import derived_name, fresh_name
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, is_null
from cuda_refactor.model.types import Variable
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program

from ..candidates import written_lengths

_NOT_OF_THE_TYPE = {
    "__align__",
    "alignas",
    "__attribute__",
    "register",
    "struct",
    "union",
    "class",
    "enum",
    "constexpr",
}


@dataclass(frozen=True)
class LocalArray:
    program: Program
    declaration: Node
    variable: Variable

    @cached_property
    def lengths(self) -> list[str]:
        return [self.declaration.source.slice(span) for span in written_lengths(self.declaration)]

    @property
    def brackets(self) -> str:
        return "".join(f"[{length}]" for length in self.lengths)

    @cached_property
    def element_text(self) -> str:
        statement, tokens = self.declaration.parent, self.declaration.source.tokens
        text, macros = specifiers(statement), self.program.names(statement.function.unit).macros
        spelled = {*words(text), *(t.text for word in words(text) for _, m in macros.get(word, []) for t in m.body)}
        ends_plainly = tokens.at(written_lengths(self.declaration)[-1].end)
        has_attribute = tokens.after(ends_plainly).text not in (";", ",", "=", "{")
        if has_attribute or spelled & (_NOT_OF_THE_TYPE - {"struct"}) or "{" in text or "(" in text:
            raise Obstacle("its declaration has an attribute or defines a type", self.declaration)
        first = tokens.at(self.variable.span.start)
        start = first
        while tokens.after(start, -1).text in ("*", "const", "volatile", "__restrict__"):
            start = tokens.after(start, -1)
        stars = self.declaration.source.text[start.start : first.start]
        return f"{text} {stars[stars.index('*') :]}".strip() if "*" in stars else text

    @property
    def is_zeroed(self) -> bool:
        """Raises if it has other initial values."""
        values = self.declaration.initialiser
        if values is None or (values.kind is Kind.CONSTRUCT and not values.children and not self._has_braces):
            return False
        parts = [node for node in values.walk() if node.kind is not Kind.INIT_LIST]
        if not self.variable.type.scalar.is_arithmetic or not all(map(_is_zero, parts)):
            raise Obstacle("it has initial values", values, "set the elements after the declaration")
        return True

    @property
    def _has_braces(self) -> bool:
        return self.declaration.text.endswith("}")

    def name_for(self, suffix: str) -> str:
        wanted = derived_name(self.variable.name, suffix)
        return fresh_name(self.program, wanted, [self.declaration.function], (LocalArray, self.variable.span))

    @property
    def removals(self) -> tuple[RemovalRequest, ...]:
        """Raises unless the declarator can leave its statement."""
        statement = self.declaration.parent
        if (
            statement.kind is not Kind.DECLARATION
            or statement.parent.kind is not Kind.BLOCK
            or not has_no_ifdef(statement)
        ):
            raise Obstacle("it is not declared by a plain statement of a block", self.declaration)
        if len(statement.children) == 1:
            return ()
        is_followed = any(each.initialiser and each.initialiser.children for each in statement.children)
        if is_followed or any(statement.contains(use) for use in statement.function.mentions(self.variable)):
            raise Obstacle("it shares its statement with initialisers", self.declaration, "declare it on its own")
        return (RemovalRequest((self.declaration,)),)

    def replaced_by(self, lines: list[str]) -> list[Edit]:
        statement = self.declaration.parent
        return surround(statement, after=lines) if self.removals else [replace_statement(statement, lines)]


def _is_zero(node: Node) -> bool:
    return is_null(node) or (node.kind is Kind.LITERAL and node.exact and not node.text.strip("0.fF"))
