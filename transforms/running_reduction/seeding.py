"""Gives the accumulators their first values: before the fill, at the element that seeds them, or after it all."""

from dataclasses import dataclass
from functools import partial

from cuda_refactor.analysis.access import strip_copies, type_of, whole_use
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.declarations import declare, specifiers
from cuda_refactor.findings.edit import (
    Edit,
    indent_step,
    remove_dead_statement,
    remove_statement,
    replace,
    replace_statement,
)
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable

from .array import subscripts
from .guarded_seeds import values_without_element
from .helpers import helper_edit
from .moved_code import MovedCode
from .outputs import prepare_outputs, write_back
from .reduction import Index, Lines, Reduction, Seed, guarded
from .selection import Selection, selection_in
from .stretch import Stretch

Element = tuple[tuple[Poly, ...], list[Node]]
"""An index, with expressions for its subscripts."""


def _value_of(seed: Node) -> Node | None:
    value = seed.initialiser if seed.kind is Kind.VARIABLE else seed[1]
    return None if value is not None and value.kind is Kind.CONSTRUCT and not value.children else value


@dataclass
class Seeding:
    code: MovedCode
    stretch: Stretch
    seeds: list[Node]
    results: list[Node]
    reduction: Reduction

    @property
    def is_steady(self) -> bool:
        code, values = self.code, filter(None, map(_value_of, self.seeds))
        return all(code.is_steady(self.stretch, value) and not code.body.has_counter(value) for value in values)

    def _target_of(self, seed: Node) -> Variable:
        variable = seed.variable or self.code.body.target_of(seed[0])
        assert variable is not None
        return variable

    def element(self) -> Element | None:
        """The one element that seeds use."""
        body, sweep = self.code.body, self.code.body.sweep
        indices = [subscripts(element) for element in body.elements(*self.seeds)]
        for variable in self.code.kept:
            given = [_value_of(seed) for seed in self.seeds if self._target_of(seed) is variable and _value_of(seed)]
            declaration = sweep.node.function.declaration(variable)
            start = given[-1] if given else declaration.initialiser if declaration else None
            if start is None or sweep.frame.value(start) != sweep.frame.before_loop(variable, sweep.node):
                raise Obstacle(f"the first value of `{variable.name}` is not understood", sweep.node)
            indices.append([start])
        values = {tuple(sweep.frame.value(node).folded() for node in index) for index in indices}
        if len(values) > 1:
            raise Obstacle("the reduction starts from several elements", indices[0][0])
        steady = [index for index in indices if not any(map(body.accumulators_in, index))]
        return (values.pop(), (steady or indices)[0]) if values else None

    def _seed_at(self, element: Element | None, lines: Lines) -> None:
        def text(nodes: list[Node]) -> Index:
            return tuple(parenthesised(self.code.early_text(self.stretch, node)) for node in nodes)

        self.reduction.seed = Seed(element[0], partial(text, element[1]), lines) if element else None

    def _set(self, seed: Node, value: str | None, declares: bool) -> str:
        array, target = self.code.body.array, self._target_of(seed)
        if not declares:
            return f"{self.code.name_of(target)} = {value};"
        text = self.code.in_callers_terms(specifiers(seed.parent) if seed.variable else target.type.spelling)
        if "auto" in text.split():
            text = array.element_text if type_of(strip_copies(seed[-1])) == array.element else seed.type.spelling
        zero = "0" if target.type.is_arithmetic else text.removeprefix("struct ") + "()"
        return f"{declare(text, self.code.name_of(target))} = {value or zero};"

    def _waiting(self) -> dict[Node, Node]:
        """The seeds, with their values, that need the element or must stay behind one that does."""
        body, found = self.code.body, dict[Node, Node]()
        written: set[Variable] = set()
        read: set[Variable] = set()
        for seed in self.seeds:
            value, target = _value_of(seed), self._target_of(seed)
            if value and (
                target in written | read or body.elements(value) or written & set(body.accumulators_in(value))
            ):
                found[seed] = value
                written.add(target)
                read.update(body.accumulators_in(value))
        return found

    def early(self, element: Element | None) -> None:
        """The accumulators start before the fill, or at the element that seeds them, and run as they did."""
        code, body, reduction, from_element = self.code, self.code.body, self.reduction, self._waiting()
        self._require_unseen_early()
        prepare_outputs(code, self.stretch, self.seeds, reduction)
        waiting = [(self._target_of(seed), value) for seed, value in from_element.items()]
        fallbacks = dict(zip(from_element, values_without_element(body, waiting), strict=True))
        undeclared = set(body.outputs)
        for seed in self.seeds:
            value, target = fallbacks.get(seed, _value_of(seed)), self._target_of(seed)
            declares = seed.kind is Kind.VARIABLE or target in undeclared
            undeclared.discard(target)
            if value or declares:
                reduction.before_fill.append(self._set(seed, code.text(value) if value else None, declares))

        def lines(_: Index, value: str) -> list[str]:
            seeded = [self._set(seed, code.text(given, (), value), False) for seed, given in from_element.items()]
            return seeded + [f"{name} = {value};" for name in code.kept.values()]

        self._seed_at(element, lines)
        if code.call:
            reduction.edits.append(helper_edit(code, code.call))
            return
        reduction.removed += [seed for seed in self.seeds if seed.kind is Kind.VARIABLE]
        reduction.edits += self._remove_loop()
        reduction.edits += [replace(result, code.text(result)) for result in self.results]

    def _remove_loop(self) -> list[Edit]:
        """An output's seed stays, with the final value. Other fixes can then still edit its target."""
        code, loop, edits = self.code, self.code.body.sweep.node, []
        unseeded = list(code.body.outputs)
        for seed in (seed for seed in self.seeds if seed.kind is not Kind.VARIABLE):
            if (output := self._target_of(seed)) in unseeded:
                unseeded.remove(output)
                edits.append(replace(seed[1], code.name_of(output)))
            else:
                edits.append(remove_statement(seed))
        if code.body.outputs and not unseeded:
            return [*edits, remove_dead_statement(loop)]
        return [*edits, replace_statement(loop, [f"{write_back(code, output)};" for output in unseeded])]

    def _require_unseen_early(self) -> None:
        """Nothing between the first store and the loop may notice that the accumulators are already running."""
        body, loop = self.code.body, self.code.body.sweep.node
        statements = [] if self.code.call else self.stretch.between(loop)[:-1]
        jumps = [jump for statement in statements for jump in escapes_from(statement) if jump.kind is not Kind.RETURN]
        for variable in (variable for variable in body.accumulators if variable not in body.outputs):
            for node in (node for each in statements for node in each.walk() if _is_called(node, variable.name)):
                if not any(seed.contains(node) for seed in self.seeds):
                    raise Obstacle(f"`{variable.name}` is also used while the array is filled", node)
            declaration = loop.function.declaration(variable)
            if jumps and not (declaration and self.stretch.block.contains(declaration)):
                raise Obstacle(f"a jump could leave `{variable.name}` half reduced", jumps[0])

    def late(self, element: Element | None) -> None:
        """The seed comes too late. The fill finds the loop's best element, and the body runs once for that."""
        code, body, reduction = self.code, self.code.body, self.reduction
        array, loop = body.array, body.sweep.node
        is_simple = len(body.sweep.statements) == len(array.lengths) == 1 and not (body.outputs or body.companions)
        selection = selection_in(body, body.sweep.statements[0]) if is_simple and not code.call else None
        if selection is None:
            reason = "its first value is not known until after the stores that need it"
            remedy = "set the first value before the fill, or take it from the first element"
            raise Obstacle(reason, (self.seeds or [loop])[0], remedy)
        best, at, first = (
            array.name(derived_name(array.variable.name, part), (loop.span, part)) for part in ("best", "at", "seed")
        )
        seeds_read = body.elements(*self.seeds)
        names, holders = [best] + [first] * bool(seeds_read), [first] * bool(seeds_read) + list(code.kept.values())
        reduction.before_fill += [f"{declare(array.element_text, name)} = {array.zero};" for name in names]
        reduction.before_fill.append(f"int {at} = -1;")
        reduction.step = partial(self._track, selection, best, at)
        self._seed_at(element, lambda _, value: [f"{name} = {value};" for name in holders])
        reduction.edits += [replace(each, first) for each in seeds_read]
        reduction.edits += [replace(each, code.text(each)) for each in self.results]
        once = guarded(f"{at} >= 0", code.step((at,), best), indent_step(loop.function))
        reduction.edits.append(replace_statement(loop, once))

    def _track(self, selection: Selection, best: str, at: str, index: Index, value: str) -> list[str]:
        element = self.code.body.elements(selection.key)[0]
        fields = element.source.text[element.outer.end : whole_use(element).span.end]
        key, kept = value + fields, best + fields
        if selection.wins.isidentifier():
            if fields:
                raise Obstacle("its first value is not known until after the stores that need it", selection.key)
            return [f"{best} = {at} < 0 ? {value} : {selection.wins}({best}, {value});", f"{at} = {index[0]};"]
        test = f"{at} < 0 || {key} {selection.wins} {kept}"
        if self.code.body.array.may_be_floating(type_of(selection.key)):
            test = f"{at} < 0 ? {key} == {key} : {key} {selection.wins} {kept}"
        return guarded(test, [f"{best} = {value};", f"{at} = {index[0]};"], indent_step(selection.key.function))


def _is_called(node: Node, name: str) -> bool:
    return (node.variable.name if node.variable else node.name) == name and node.kind is not Kind.MEMBER
