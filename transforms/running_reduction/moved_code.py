"""The reducer's own text, as it reads at a store, and whether it means the same there."""

from dataclasses import dataclass, field

from cuda_refactor.analysis.access import is_dereference, type_of
from cuda_refactor.analysis.hoisting import may_divide_by_zero
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.findings.edit import (
    Edit,
    apply_within,
    indent_step,
    indentation,
    replace,
    require_exact,
    statement_span,
)
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Storage, Type, Variable
from cuda_refactor.program.names import substitute

from .array import Array
from .loop_body import LoopBody, is_skip
from .reduction import Index, block, guarded
from .stretch import Stretch, reads_memory


def value_name(companion: Array) -> str:
    return companion.name(derived_name(companion.variable.name, "value"), "value")


@dataclass
class MovedCode:
    body: LoopBody
    call: Node | None = None
    """Of the helper that the code is in."""
    renames: dict[Variable, str] = field(default_factory=dict)
    kept: dict[Variable, str] = field(default_factory=dict)
    """For each accumulator that indexes the array, the variable that holds that element."""

    def in_caller(self, node: Node) -> Node:
        parameters = self.body.sweep.frame.function.parameters
        is_given = self.call is not None and node.variable in parameters
        return (
            self.call.arguments[parameters.index(node.variable)] if self.call and node.variable and is_given else node
        )

    def name_of(self, variable: Variable) -> str:
        return self.renames.get(variable, variable.name)

    def in_callers_terms(self, text: str) -> str:
        return substitute(text, self._template_arguments)

    @property
    def _template_arguments(self) -> dict[str, str]:
        frame = self.body.sweep.frame
        values = {each.name for each in frame.function.variables if each.storage is Storage.TEMPLATE}
        return {
            name: parenthesised(each.text) if name in values else each.text for name, each in frame.bindings.items()
        }

    def cast(self, type_: Type) -> str:
        return f"({type_.canonical if type_.is_arithmetic else self.in_callers_terms(type_.spelling)})"

    def is_steady(self, stretch: Stretch, expression: Node) -> bool:
        """Apart from accumulators, the loop's counters and the elements."""
        body, sweep, pending = self.body, self.body.sweep, [expression]
        own = {*body.accumulators, *body.temporaries, *sweep.counters}
        if may_divide_by_zero(sweep.frame.program, expression) and not stretch.always_reaches(self.call or expression):
            return False
        while pending:
            node = pending.pop()
            if body.output_at(node) or body.array_at(node) or (node.kind is Kind.NAME and node.variable in own):
                continue
            parts = node.walk()
            if node.is_statement or any(p.variable in own or body.output_at(p) or body.array_at(p) for p in parts):
                is_load = is_dereference(node) or (node.kind is Kind.CALL and self._calls_load(node))
                if is_load and not stretch.keeps_memory(self.call or sweep.node):
                    return False
                pending += node.children
            elif not (self._is_steady_in_helper(stretch, node) if self.call else stretch.is_steady(node)):
                return False
        return True

    def _calls_load(self, call: Node) -> bool:
        frame = self.body.sweep.frame
        return any(reads_memory(frame, callee.body) for callee in frame.program.run_by(call))

    def _is_steady_in_helper(self, stretch: Stretch, expression: Node) -> bool:
        assert self.call is not None
        frame = self.body.sweep.frame
        for node in expression.walk():
            if node.variable in frame.function.parameters:
                if not stretch.is_steady(self.in_caller(node)):
                    return False
            elif node.value is None and (node.kind is Kind.CALL or (node.variable and node.name not in frame.bindings)):
                return False
        return stretch.can_run_early(expression, self.call)

    def early_text(self, stretch: Stretch, bound: Node) -> str:
        """The text of a limit or an index, to be evaluated at the stores."""
        body = self.body
        is_fixed = not (body.accumulators_in(bound) or body.elements(bound) or body.has_counter(bound))
        if not is_fixed or not self.is_steady(stretch, bound):
            raise Obstacle("the range that is reduced is not yet known at the stores", bound)
        return self.text(bound)

    def early_bound(self, stretch: Stretch, bound: Node, counter: Variable) -> str:
        """As an operand, with the value that the counter would have."""
        text, limits = parenthesised(self.early_text(stretch, bound)), counter.type.limits
        fits = bound.kind is Kind.LITERAL and bound.type.signed and limits and 0 <= (bound.value or 0) <= limits[1]
        return text if fits or type_of(bound).canonical == counter.type.canonical else self.cast(counter.type) + text

    def text(self, node: Node, index: Index = (), value: str = "", as_statement: bool = False) -> str:
        """The node's text for one element."""
        require_exact(node)
        edits, skip_until = [], 0
        for part in node.walk():
            if part.index < skip_until:
                continue
            if (text := self._replacement(part, index, value)) is not None:
                edits.append(replace(part, text))
                skip_until = part.end
            elif part.kind is Kind.ASSIGN and part[0].variable in self.kept and part in self.body.updates:
                edits += self._keep_element(part, value)
            elif part.kind is Kind.VARIABLE and part.variable and part.variable in self.renames:
                edits.append(Edit(part.variable.span, self.renames[part.variable]))
        edits += self._template_edits(node, edits)
        span = statement_span(node) if as_statement else node.span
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
        if output := body.output_at(node):
            return self.renames[output]
        if array := body.array_at(node):
            kept = self.kept.get(node[1].variable) if node.kind is Kind.INDEX and node[1].variable else None
            return value_name(array) if array is not body.array else kept if kept and (index or not value) else value
        for axis, text in zip(body.sweep.axes, index, strict=False):
            if axis.loop and node.names(axis.loop.variable):
                return text
        return self._given(node)

    def _given(self, node: Node) -> str | None:
        """A renamed variable; `*out` is `x` where the call passes `&x`."""
        given = self.in_caller(node[0]) if node.is_op(Kind.UNARY, "*") else node
        if given.is_op(Kind.UNARY, "&") and given.function is not node.function:
            return parenthesised(given[0].text)
        return self.renames.get(node.variable) if node.kind is Kind.NAME and node.variable else None

    def place_text(self, output: Variable) -> str:
        """The memory that an output stands for."""
        place = self.body.outputs[output]
        if (text := self._given(place)) is not None:
            return text
        given = [replace(name, text) for name in place.find(Kind.NAME) if (text := self._given(name)) is not None]
        return apply_within(place.source, place.span, given + self._template_edits(place, given))

    def _keep_element(self, assignment: Node, value: str) -> list[Edit]:
        assert assignment[0].variable is not None
        span, addition = statement_span(assignment), f"{self.kept[assignment[0].variable]} = {value};"
        start, end = span._replace(end=span.start), span._replace(start=span.end)
        if assignment.parent.kind is not Kind.BLOCK:
            return [Edit(start, "{ "), Edit(end, f" {addition} }}")]
        gap = "\n" + indentation(assignment) if assignment.source.starts_line(span.start) else " "
        return [Edit(end, gap + addition)]

    def step(self, index: Index, value: str) -> list[str]:
        """The loop's body. What follows a `continue` goes under the opposite test."""
        lines: list[str] = []
        step = indent_step(self.body.array.frame.function)
        for statement in reversed(self.body.sweep.statements):
            if not is_skip(statement):
                lines.insert(0, self.text(statement, index, value, as_statement=True))
            elif statement[0].is_op(Kind.UNARY, "!"):
                lines = guarded(self.text(statement[0][0], index, value), lines, step)
            else:
                lines = guarded(f"!{parenthesised(self.text(statement[0], index, value))}", lines, step)
        return [block(lines, step)] if self.body.temporaries else lines
