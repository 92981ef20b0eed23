"""The reducer's own text, as it reads at a store."""

from dataclasses import dataclass, field

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.findings.edit import Edit, apply_within, indentation, replace, require_exact, statement_span
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, Variable
from cuda_refactor.program.names import substitute
from cuda_refactor.program.template_values import may_be_unsigned, value_parameters

from .array import Array
from .loop_body import LoopBody, is_skip
from .reduction import Index, block, guarded
from .region import FusionRegion


def companion_value(companion: Array) -> str:
    return companion.name(derived_name(companion.variable.name, "value"), "value")


@dataclass
class MovedCode:
    body: LoopBody
    call: Node | None = None
    """Of the helper that the code is in."""
    renames: dict[Variable, str] = field(default_factory=dict)
    kept: dict[Variable, str] = field(default_factory=dict)
    """For each accumulator that indexes the array, the variable that holds that element."""
    held: dict[Node, str] = field(default_factory=dict)
    """For the elements that a start needs after their own stores, the variables that hold them."""

    @property
    def place(self) -> Node:
        return self.call or self.body.traversal.node

    @property
    def done(self) -> str:
        """The flag that a `break` becomes."""
        return self.body.array.own_name("done", self.place)

    @property
    def arguments(self) -> dict[Variable, Node]:
        helper = self.body.traversal.node.function
        return dict(zip(helper.parameters, self.call.arguments, strict=False)) if self.call else {}

    def in_caller(self, node: Node) -> Node:
        return self.arguments.get(node.variable, node) if node.variable else node

    def name_of(self, variable: Variable) -> str:
        return self.renames.get(variable, variable.name)

    def in_callers_terms(self, text: str) -> str:
        return substitute(text, self._template_arguments)

    @property
    def _template_arguments(self) -> dict[str, str]:
        frame = self.body.traversal.frame
        texts = {name: each.text for name, each in frame.bindings.items()}
        caller, values = self.place.function, value_parameters(frame.function)
        for name in texts.keys() & values.keys():
            type_, text = values[name], parenthesised(texts[name])
            is_int = type_.canonical == "int" and not may_be_unsigned(frame.program.names(caller.unit), caller, text)
            wanted = type_.canonical if type_.is_arithmetic else texts.get(type_.spelling)
            texts[name] = text if is_int or not wanted or text in ("true", "false") else f"(({wanted}){text})"
        return texts

    def cast(self, type_: Type) -> str:
        return f"({type_.canonical if type_.is_arithmetic else self.in_callers_terms(type_.spelling)})"

    def require_movable(self, region: FusionRegion, code: Node) -> None:
        """Apart from accumulators, the loop's counters and the elements."""
        region.require_movable(code, self.place, self.body.traversal.frame, self.body.own_parts(code))

    def early_text(self, region: FusionRegion, bound: Node, counter: Variable | None = None) -> str:
        """A limit or an index as an operand at the stores, with the value that `counter` would have."""
        for node in filter(self.body.is_own, bound.walk()):
            raise Obstacle(f"the range that is reduced depends on `{node.text}`", node, "work it out before the fill")
        self.require_movable(region, bound)
        text, limits = parenthesised(self.text(bound)), counter.type.limits if counter else None
        fits = bound.kind is Kind.LITERAL and bound.type.signed and limits and 0 <= (bound.value or 0) <= limits[1]
        is_converted = counter and not fits and type_of(bound).canonical != counter.type.canonical
        return self.cast(counter.type) + text if counter and is_converted else text

    def step(self, index: Index, value: str) -> list[str]:
        """The loop's body. What follows a `continue` or a `break` goes under the opposite test."""
        lines: list[str] = []
        for statement in reversed(self.body.traversal.statements):
            if is_skip(statement) and statement[2].kind is not Kind.EMPTY:
                lines = [self.text(each, index, value) for each in statement[2].statements]
            if not is_skip(statement):
                rest = guarded(f"!{self.done}", lines, self.place) if statement.find(Kind.BREAK) else lines
                lines = [self.text(statement, index, value), *rest]
            elif statement[0].is_op(Kind.UNARY, "!"):
                lines = guarded(self.text(statement[0][0], index, value), lines, self.place)
            else:
                lines = guarded(f"!{parenthesised(self.text(statement[0], index, value))}", lines, self.place)
            lines = self._comments(statement) + lines if lines else []
        if self.body.breaks:
            return guarded(f"!{self.done}", lines, self.place)
        return [block(lines, self.place)] if self.body.temporaries else lines

    def _comments(self, statement: Node) -> list[str]:
        """Those above a statement or beside it. They all go above it."""
        source, traversal, found = statement.source, self.body.traversal, []
        for start, end in source.tokens.comments:
            if traversal.node.span.start < start < traversal.node.span.end:
                later = (each for each in traversal.statements if start < source.line_end(each.span.end))
                is_copied = statement.span.start < start < statement.span.end and not is_skip(statement)
                if next(later, traversal.statements[-1]) is statement and not is_copied:
                    found.append(source.text[start:end].replace("\r", ""))
        return found

    def text(self, node: Node, index: Index = (), value: str = "") -> str:
        """The node's text for one element. That of a statement has its semicolon."""
        require_exact(node)
        edits, skip_until = list[Edit](), 0
        for part in node.walk():
            if part.index < skip_until:
                continue
            if (text := self._replacement(part, index, value)) is not None:
                edits.append(replace(part, text))
                skip_until = part.end
            elif part.kind is Kind.ASSIGN and part[0].variable in self.kept and part in self.body.updates:
                edits += self._keep_element(part, index, value)
            elif part.kind is Kind.VARIABLE and part.variable and part.variable in self.renames:
                edits.append(Edit(part.variable.span, self.renames[part.variable]))
        edits += self._template_edits(node, edits)
        span = statement_span(node) if node.is_statement else node.span
        text = apply_within(node.source, span, dict.fromkeys(edits)).replace("\r\n", "\n")
        return text.replace("\n" + indentation(node), "\n")

    def _template_edits(self, node: Node, others: list[Edit]) -> list[Edit]:
        """Only the helper's own words are replaced: the caller may use the same names for other things."""
        given, source = self._template_arguments, node.source
        return [
            Edit(source.span(token), given[token.text])
            for token in node.tokens
            if token.text in given and source.tokens.after(token, -1).text not in (".", "->", "::")
            if not any(edit.span.covers(source.span(token)) for edit in others)
        ]

    def _replacement(self, node: Node, index: Index, value: str) -> str | None:
        body = self.body
        if node.kind is Kind.BREAK:
            return f"{self.done} = true"
        if node in self.held:
            return self.held[node]
        if output := body.output_at(node):
            return self.renames[output]
        if array := body.array_at(node):
            kept = self.kept.get(node[1].variable) if node.kind is Kind.INDEX and node[1].variable else None
            return (
                companion_value(array) if array is not body.array else kept if kept and (index or not value) else value
            )
        for axis, text in zip(body.traversal.axes, index, strict=False):
            if axis.loop and node.names(axis.loop.variable):
                return text
        return self._given(node)

    def _given(self, node: Node) -> str | None:
        """A renamed variable; `*out` is `x` where the call passes `&x`."""
        given = self.in_caller(node[0]) if node.is_op(Kind.UNARY, "*") else node
        if given.is_op(Kind.UNARY, "&") and given.function is not node.function:
            return parenthesised(given[0].text)
        return self.renames.get(node.variable) if node.kind is Kind.NAME and node.variable else None

    def write_back(self, variable: Variable) -> str:
        """Stores a stand-in in what it stands for."""
        place = self.body.outputs.get(variable)
        text = self._given(place) if place else variable.name
        if place and text is None:
            given = [replace(name, each) for name in place.find(Kind.NAME) if (each := self._given(name)) is not None]
            text = apply_within(place.source, place.span, given + self._template_edits(place, given))
        return f"{text} = {self.renames[variable]};"

    def _keep_element(self, assignment: Node, index: Index, value: str) -> list[Edit]:
        """Where `best = i`, its element is kept too. `best = c ? i : best` keeps it if it has taken `i`."""
        variable = assignment[0].variable
        assert variable is not None
        addition = f"{self.kept[variable]} = {value}"
        if not assignment.is_statement:
            return [Edit(assignment.span._replace(start=assignment.span.end), f", {addition}")]
        if assignment[1].kind is Kind.CONDITIONAL:
            addition = f"if ({self.name_of(variable)} == {index[0]}) {addition}"
        span = statement_span(assignment)
        start, end = span._replace(end=span.start), span._replace(start=span.end)
        if assignment.parent.kind is not Kind.BLOCK or assignment in self.body.traversal.statements:
            return [Edit(start, "{ "), Edit(end, f" {addition}; }}")]
        gap = "\n" + indentation(assignment) if assignment.source.starts_line(span.start) else " "
        return [Edit(end, f"{gap}{addition};")]
