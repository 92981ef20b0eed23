"""Turns a reducing loop, in the array's function or in a helper, into a `Reduction`. The loop's own text is reused."""

from dataclasses import dataclass, field

from cuda_refactor.analysis.access import is_dereference, strip_copies, type_of, whole_use
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.liveness import next_read
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.declarations import declare, specifiers
from cuda_refactor.findings.edit import (
    Edit,
    apply_within,
    indent_step,
    indentation,
    remove_statement,
    replace,
    replace_statement,
    require_exact,
    statement_span,
)
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable
from cuda_refactor.program.names import substitute

from .fill import Fill
from .loop_body import LoopBody, Selection
from .reduction import End, Lines, Reduction, Seed, guarded


@dataclass
class LoopReducer:
    body: LoopBody
    seeds: list[Node]
    """The declarations and assignments that give accumulators their first values after the fill has begun."""
    results: list[Node]
    """Each `array[best]` after the loop."""
    call: Node | None = None
    renames: dict[Variable, str] = field(default_factory=dict)
    _kept: dict[Variable, str] = field(default_factory=dict)
    """For each accumulator that indexes the array, the variable that holds that element."""

    @property
    def place(self) -> Node:
        return self.call or self.body.loop.node

    @property
    def mentions(self) -> list[Node]:
        """Of the array, in its own function."""
        parts = [self.call] if self.call else [self.body.loop.node, *self.seeds, *self.results]
        return [node for part in parts for node in part.walk() if node.names(self.body.array.variable)]

    def reduction(self, fill: Fill) -> Reduction:
        body, loop, array = self.body, self.body.loop, self.body.array
        self._require_movable(fill)
        for element in body.elements(loop.body) + self.results:
            if (index := element[1].variable) and not body.is_current(element):
                self._kept[index] = array.name(
                    derived_name(index.name, "value"), (loop.node.span, index.span, self.place.span)
                )
        ends = [
            End(loop.first, lambda index: self._start_test(fill, index)),
            End(loop.last, lambda index: self._end_test(fill, index)),
        ]
        low, high = ends[:: loop.direction]
        reduction = Reduction(low, high, self._step, index_type=loop.variable.type)
        for temporary in filter(None, body.temporaries):
            namesakes = [each for each in array.frame.function.variables if each.name == temporary.name]
            if temporary not in self.renames and len(namesakes) > 1:  # it could hide a name in the store's index
                self.renames[temporary] = array.name(temporary.name, temporary.span)
        limit = next((side for side in loop.node[1].children if not side.names(loop.variable)), loop.node[1])
        reduction.ends_at_counter = loop.direction > 0 and fill.is_final_count(self._in_caller(limit))
        seed = self._seed_element(fill)
        same_order = fill.direction == loop.direction
        starts_first = seed is None or (
            same_order and Ranges(body.frame, loop.node).proves((loop.first - seed[0]) * loop.direction)
        )
        if not same_order and not body.ignores_order:
            raise Obstacle(
                "it is reduced in another order than it is filled, and the order shows in the result", loop.node
            )
        if starts_first and all(
            self._is_steady(fill, self._value_of(each)) for each in self.seeds if self._value_of(each)
        ):
            self._seed_early(fill, reduction, seed)
        else:
            self._seed_late(fill, reduction, seed)
        reduction.before_fill += [
            f"{declare(array.element_text, name)} = {array.zero};" for name in self._kept.values()
        ]
        if body.may_contract:
            reduction.doubt = (
                "assumes that the last bits may change: the compiler can now fuse a multiplication into the sum"
            )
        return reduction

    def _in_caller(self, node: Node) -> Node:
        parameters = self.body.frame.function.parameters
        return (
            self.call.arguments[parameters.index(node.variable)] if self.call and node.variable in parameters else node
        )

    @staticmethod
    def _value_of(seed: Node) -> Node | None:
        value = seed.initialiser if seed.kind is Kind.VARIABLE else seed[1]
        return None if value is not None and value.kind is Kind.CONSTRUCT and not value.children else value

    @staticmethod
    def _target_of(seed: Node) -> Variable:
        variable = seed.variable or seed[0].variable
        assert variable is not None
        return variable

    def _is_steady(self, fill: Fill, expression: Node | None) -> bool:
        """Apart from accumulators, the loop's counter and the array."""
        body = self.body
        own = {*body.accumulators, *filter(None, body.temporaries), body.loop.variable, body.subject}
        pending = [expression] if expression else []
        while pending:
            node = pending.pop()
            if any(name.variable in own for name in node.walk()) or node.is_statement:
                if is_dereference(node) and not node[0].names(body.subject):
                    return False
                pending += node.children
            elif (self.call is None and not fill.stretch.is_steady(node)) or (
                self.call and not all(self._is_steady_in_helper(fill, part) for part in node.walk())
            ):
                return False
        return True

    def _is_steady_in_helper(self, fill: Fill, node: Node) -> bool:
        if node.variable in self.body.frame.function.parameters:
            return fill.stretch.is_steady(self._in_caller(node))
        is_load = (node.kind in (Kind.INDEX, Kind.CALL) and node.value is None) or node.is_op(Kind.UNARY, "*")
        return not is_load and (
            node.variable is None or node.value is not None or node.name in self.body.frame.bindings
        )

    def _require_movable(self, fill: Fill) -> None:
        loop, stretch = self.body.loop, fill.stretch
        if not self._is_steady(fill, loop.body):
            raise Obstacle("the reduction uses a value that is not yet known at the stores", loop.node)
        if self.call is None:
            if loop.node.parent is not stretch.block:
                raise Obstacle("the reduction is not in the block that fills the array", loop.node)
            if not loop.node[0].find(Kind.VARIABLE) and (reader := next_read(loop.variable, loop.node[1], [loop.node])):
                raise Obstacle(f"`{loop.variable.name}` is read after the reducing loop", reader)
        if len(loop.node[0].find(Kind.VARIABLE, Kind.ASSIGN)) != 1 or loop.node[2].kind is Kind.BINARY:
            raise Obstacle("the reducing loop's header does more than count", loop.node)

    def text(self, node: Node, index: str = "", value: str = "", as_statement: bool = False) -> str:
        """The node's text for one element."""
        body, edits, skip_until = self.body, [], 0
        require_exact(node)
        for part in node.walk():
            if part.index < skip_until:
                continue
            if part.kind is Kind.INDEX and part[0].names(body.subject):
                kept = self._kept.get(part[1].variable) if part[1].variable else None
                edits.append(replace(part, kept if kept and (index or not value) else value))
                skip_until = part.end
            elif (
                part.kind is Kind.NAME
                and part.variable
                and (part.variable is body.loop.variable or part.variable in self.renames)
            ):
                edits.append(
                    replace(part, index if part.variable is body.loop.variable else self.renames[part.variable])
                )
            elif part.kind is Kind.ASSIGN and part[0].variable in self._kept and body.loop.body.contains(part):
                edits += self._keep_element(part, value)
            elif part.kind is Kind.VARIABLE and part.variable in self.renames and part.variable:
                edits.append(Edit(part.variable.span, self.renames[part.variable]))
        span = statement_span(node) if as_statement else node.span
        text = apply_within(node.source, span, dict.fromkeys(edits)).replace("\r\n", "\n")
        text = text.replace("\n" + indentation(node), "\n")
        return self._in_callers_terms(text)

    def _in_callers_terms(self, text: str) -> str:
        return substitute(text, {name: binding.text for name, binding in self.body.frame.bindings.items()})

    def _keep_element(self, assignment: Node, value: str) -> list[Edit]:
        if assignment.op != "=" or not assignment[1].names(self.body.loop.variable) or not assignment[0].variable:
            raise Obstacle("an index into the array is set to something other than the current one", assignment)
        span, addition = statement_span(assignment), f"{self._kept[assignment[0].variable]} = {value};"
        start, end = span._replace(end=span.start), span._replace(start=span.end)
        if assignment.parent.kind is not Kind.BLOCK:
            return [Edit(start, "{ "), Edit(end, f" {addition} }}")]
        return [
            Edit(end, ("\n" + indentation(assignment) if assignment.source.starts_line(span.start) else " ") + addition)
        ]

    def _step(self, index: str, value: str) -> list[str]:
        body = self.body.loop.body
        statements = [body] if self.body.temporaries else body.statements
        return [self.text(statement, index, value, as_statement=True) for statement in statements]

    def _start_test(self, fill: Fill, index: str) -> str:
        start = self.body.loop.node[0].find(Kind.VARIABLE, Kind.ASSIGN)[0][-1]
        return (
            f"{index} {'>=' if self.body.loop.direction > 0 else '<='} {parenthesised(self._early_text(fill, start))}"
        )

    def _end_test(self, fill: Fill, index: str) -> str:
        condition = self.body.loop.node[1]
        if condition.op == "!=":
            limit = next(side for side in condition.children if not side.names(self.body.loop.variable))
            return (
                f"{index} {'<' if self.body.loop.direction > 0 else '>'} {parenthesised(self._early_text(fill, limit))}"
            )
        return self._early_text(fill, condition, index)

    def _early_text(self, fill: Fill, node: Node, index: str = "") -> str:
        if not self._is_steady(fill, node) or any(name.variable in self.body.accumulators for name in node.walk()):
            raise Obstacle("the range that is reduced is not yet known at the stores", node)
        return self.text(node, index)

    def _seed_element(self, fill: Fill) -> tuple[Poly, Node] | None:
        """The index of the one element that seeds use, with an expression for it."""
        frame, loop = self.body.frame, self.body.loop
        indices = [element[1] for seed in self.seeds for element in self.body.elements(seed)]
        for variable in self._kept:
            given = [
                self._value_of(seed)
                for seed in self.seeds
                if self._target_of(seed) is variable and self._value_of(seed)
            ]
            declaration = frame.function.declaration(variable)
            start = given[-1] if given else declaration.initialiser if declaration else None
            if start is None or frame.value(start) != frame.before_loop(variable, loop.node):
                raise Obstacle(f"the first value of `{variable.name}` is not understood", loop.node)
            indices.append(start)
        values = {frame.value(index).folded() for index in indices}
        if len(values) > 1:
            raise Obstacle("the reduction starts from several elements", indices[0])
        steady = [
            index for index in indices if not any(name.variable in self.body.accumulators for name in index.walk())
        ]
        return (values.pop(), (steady or indices)[0]) if values else None

    def _seed(self, fill: Fill, element: tuple[Poly, Node], lines: Lines) -> Seed:
        return Seed(element[0], lambda: parenthesised(self._early_text(fill, element[1])), lines)

    def _declared(self, seed: Node, value: str | None) -> str:
        name = self.renames.get(self._target_of(seed), self._target_of(seed).name)
        if seed.kind is not Kind.VARIABLE:
            return f"{name} = {value};"
        text = self._in_callers_terms(specifiers(seed.parent))
        if "auto" in text.split():
            text = (
                self.body.array.element_text
                if type_of(strip_copies(seed[-1])) == self.body.array.element
                else seed.type.spelling
            )
        zero = "0" if seed.type.is_arithmetic else f"{text}()"
        return f"{declare(text, name)} = {value or zero};"

    def _seed_early(self, fill: Fill, reduction: Reduction, element: tuple[Poly, Node] | None) -> None:
        """The accumulators start before the fill, or at the element that seeds them, and run as they did."""
        body, from_element = self.body, []
        waiting: set[Variable] = set()
        self._require_unseen_early(fill)
        for seed in self.seeds:
            value = self._value_of(seed)
            if (value and any(name.variable in (*waiting, body.subject) for name in value.walk())) or self._target_of(
                seed
            ) in waiting:
                waiting.add(self._target_of(seed))
                from_element.append(seed)
                reduction.before_fill += [self._declared(seed, None)] * (seed.kind is Kind.VARIABLE)
            else:
                reduction.before_fill.append(self._declared(seed, self.text(value) if value else None))

        def lines(_: str, value: str) -> list[str]:
            targets = [self.renames.get(self._target_of(seed), self._target_of(seed).name) for seed in from_element]
            values = [self.text(self._value_of(seed) or seed, "", value) for seed in from_element]
            return [
                f"{name} = {text};"
                for name, text in zip([*targets, *self._kept.values()], values + [value] * len(self._kept), strict=True)
            ]

        reduction.seed = self._seed(fill, element, lines) if element else None
        if self.call:
            reduction.edits.append(replace(self.call, self._result()))
            return
        reduction.moved = [seed for seed in self.seeds if seed.kind is Kind.VARIABLE]
        reduction.edits += [
            remove_statement(seed) for seed in (*self.seeds, body.loop.node) if seed.kind is not Kind.VARIABLE
        ]
        reduction.edits += [replace(result, self.text(result)) for result in self.results]

    def _require_unseen_early(self, fill: Fill) -> None:
        """Nothing between the first store and the loop may notice that the accumulators are already running."""
        if self.call:
            return
        stretch, loop = fill.stretch, self.body.loop.node
        statements = stretch.between(loop)[:-1]
        for variable in self.body.accumulators:
            namesakes = [
                node for statement in statements for node in statement.walk() if _is_called(node, variable.name)
            ]
            for node in namesakes:
                if not any(seed.contains(node) for seed in self.seeds):
                    raise Obstacle(f"`{variable.name}` is also used while the array is filled", node)
            declaration = loop.function.declaration(variable)
            jumps = [
                jump for statement in statements for jump in escapes_from(statement) if jump.kind is not Kind.RETURN
            ]
            if jumps and not (declaration and stretch.block.contains(declaration)):
                raise Obstacle(f"a jump could leave `{variable.name}` half reduced", jumps[0])

    def _result(self) -> str:
        function = self.body.frame.function
        returned = function.body.statements[-1][0]
        text = parenthesised(self.text(returned))
        if type_of(strip_copies(returned)).canonical == function.result.canonical:
            return text
        return f"({self._in_callers_terms(function.result.spelling)}){text}"

    def _seed_late(self, fill: Fill, reduction: Reduction, element: tuple[Poly, Node] | None) -> None:
        """The seed comes too late. The fill finds the loop's best element, and the body runs once for that."""
        body, array, loop = self.body, self.body.array, self.body.loop.node
        selection = body.selection(loop[-1].statements[0]) if len(loop[-1].statements) == 1 else None
        if selection is None or self.call:
            remedy = "set the first value before the fill, or take it from the first element"
            raise Obstacle(
                "its first value is not known until after the stores that need it", (self.seeds or [loop])[0], remedy
            )
        best, at, first = (
            array.name(derived_name(array.variable.name, part), (loop.span, part)) for part in ("best", "at", "seed")
        )
        seeds_read = [each for seed in self.seeds for each in body.elements(seed)]
        names = [best] + [first] * bool(seeds_read)
        reduction.before_fill += [f"{declare(array.element_text, name)} = {array.zero};" for name in names] + [
            f"int {at} = -1;"
        ]
        reduction.step = lambda index, value: self._track(selection, best, at, index, value)
        holders = [first] * bool(seeds_read) + list(self._kept.values())
        reduction.seed = (
            self._seed(fill, element, lambda _, value: [f"{name} = {value};" for name in holders]) if element else None
        )
        reduction.edits += [replace(each, first) for each in seeds_read] + [
            replace(each, self.text(each)) for each in self.results
        ]
        reduction.edits.append(
            replace_statement(loop, guarded(f"{at} >= 0", self._step(at, best), indent_step(loop.function)))
        )

    def _track(self, selection: Selection, best: str, at: str, index: str, value: str) -> list[str]:
        fields = whole_use(self.body.elements(selection.key)[0]).text.rpartition("]")[2]
        key, kept = value + fields, best + fields
        if selection.wins.isidentifier():
            if fields:
                raise Obstacle("its first value is not known until after the stores that need it", selection.key)
            return [f"{best} = {at} < 0 ? {value} : {selection.wins}({best}, {value});", f"{at} = {index};"]
        test = f"{at} < 0 || {key} {selection.wins} {kept}"
        if self.body.array.may_be_floating(type_of(selection.key)):
            test = f"{at} < 0 ? {key} == {key} : {key} {selection.wins} {kept}"
        return guarded(test, [f"{best} = {value};", f"{at} = {index};"], indent_step(selection.key.function))


def _is_called(node: Node, name: str) -> bool:
    return (node.variable.name if node.variable else node.name) == name and node.kind is not Kind.MEMBER
