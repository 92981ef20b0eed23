"""Finds the code that reduces an array: loops, calls of helpers, library algorithms and nested min or max."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import Access, access, strip_copies, type_of
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.loops import counted_loop
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.edit import indent_step, replace
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .array import Array
from .fill import Fill
from .loop_body import LoopBody
from .loop_reducer import LoopReducer
from .reduction import End, Reduction, Seed, guarded


class Reducer(Protocol):
    @property
    def place(self) -> Node: ...

    @property
    def mentions(self) -> list[Node]: ...

    def reduction(self, fill: Fill) -> Reduction: ...


def find_reducers(array: Array, first_store: Node, last_store: Node) -> Iterator[Reducer]:
    function = array.frame.function
    later = [mention for mention in function.mentions(array.variable) if mention.index > last_store.index]
    for loop in dict.fromkeys(filter(None, (mention.enclosing(Kind.FOR) for mention in later))):
        if not loop.contains(last_store) and (body := _reducing_body(array, array.frame, array.variable, loop)):
            yield _own_loop(body, first_store)
    for call in dict.fromkeys(filter(None, (mention.enclosing(Kind.CALL) for mention in later))):
        yield from filter(None, [_helper(array, call) or _algorithm(array, call)])
    nests = dict.fromkeys(_outermost_pick(mention.parent) for mention in later)
    yield from filter(None, (_nested_calls(array, call) for call in nests))


def _reducing_body(array: Array, frame: Frame, subject: Variable, loop: Node) -> LoopBody | None:
    counted = counted_loop(frame, loop)
    body = LoopBody(array, frame, subject, counted) if counted and counted.is_dense and loop.exact else None
    return body if body and body.is_reducer else None


def _seeds_in(statements: list[Node], body: LoopBody) -> list[Node]:
    seeds = []
    for statement in statements:
        if statement.kind is Kind.DECLARATION:
            seeds += [node for node in statement.children if node.variable in body.accumulators]
        elif statement.is_op(Kind.ASSIGN, "=") and statement[0].variable in body.accumulators:
            seeds.append(statement)
    return seeds


def _own_loop(body: LoopBody, first_store: Node) -> LoopReducer:
    loop = body.loop.node
    before = [statement for statement in loop.parent.children[: loop.position] if statement.index > first_store.index]
    results = []
    for element in body.elements(loop.function.body):
        origins = [atom.node for atom in body.frame.value(element[1]).atoms]
        if element.index >= loop.end and element[1].variable in body.accumulators and origins == [loop]:
            results.append(element)
    return LoopReducer(body, _seeds_in(before, body) if loop.parent.kind is Kind.BLOCK else [], results)


def _helper(array: Array, call: Node) -> LoopReducer | None:
    """A function that is nothing but seeds, one reducing loop and a `return`."""
    program = array.frame.program
    targets, given = program.targets(call), [argument.names(array.variable) for argument in call.arguments]
    if len(targets.functions) != 1 or not targets.complete or call.receiver or given.count(True) != 1 or not call.exact:
        return None
    helper = targets.functions[0]
    *opening, loop, last = helper.body.statements if len(helper.body.statements) > 1 else [helper.body] * 2
    if len(given) != len(helper.parameters) or last.kind is not Kind.RETURN or not last.children:
        return None
    if (
        helper.source.directives.branches_within(helper.span.start, helper.span.end)
        or helper.result.kind is TypeKind.REFERENCE
    ):
        return None
    frame, subject = array.frame.enter(call, helper), helper.parameters[given.index(True)]
    body = _reducing_body(array, frame, subject, loop)
    if body is None or any(
        frame.changes(parameter) != [] for parameter in helper.parameters if parameter is not subject
    ):
        return None
    seeds, results = _seeds_in(opening, body), body.elements(last)
    parts = [
        node
        for statement in opening
        for node in (statement.children if statement.kind is Kind.DECLARATION else [statement])
    ]
    if any(part not in seeds and not (part.variable is body.loop.variable and not part.children) for part in parts):
        return None
    is_plain_result = all(
        node.kind in (Kind.BINARY, Kind.CAST, Kind.LITERAL, Kind.MEMBER, Kind.CONSTRUCT)
        or node.variable in (*body.accumulators, subject)
        or node in results
        for node in last[0].walk()
    )
    elements = {element[0] for element in body.elements(helper.body)}
    if (
        not is_plain_result
        or elements != set(helper.mentions(subject))
        or any(e[1].variable not in body.accumulators for e in results)
    ):
        return None
    if any(
        side_effect(program, node)
        for node in (*call.arguments, last[0], *(seed[-1] for seed in seeds if seed.children))
    ):
        return None
    if set(helper.template_parameters) - frame.bindings.keys():
        return None
    reducer = LoopReducer(body, seeds, results, call)
    for variable in (*body.accumulators, *filter(None, body.temporaries)):
        reducer.renames[variable] = array.name(variable.name, (call.span, variable.span))
    for parameter, argument in zip(helper.parameters, call.arguments, strict=True):
        is_converted = parameter.type.is_arithmetic and type_of(argument).canonical != parameter.type.canonical
        reducer.renames[parameter] = f"({parameter.type.canonical})" * is_converted + parenthesised(argument.text)
    return reducer


@dataclass(frozen=True)
class _Algorithm:
    """`*min_element(seq, a, a + n)`, or its distance from `a`."""

    array: Array
    call: Node
    length: Node

    @property
    def place(self) -> Node:
        return self.call.parent

    @property
    def mentions(self) -> list[Node]:
        return [node for node in self.place.walk() if node.names(self.array.variable)]

    def reduction(self, fill: Fill) -> Reduction:
        array, wants_index = self.array, self.place.kind is Kind.BINARY
        if fill.direction < 0:
            raise Obstacle(
                "it is reduced in another order than it is filled, and the order shows in the result", self.call
            )
        best, at = (
            array.name(derived_name(array.variable.name, part), (self.call.span, part))
            for part in (self.call.name[:3], "at")
        )

        def below_length(index: str) -> str:
            if not fill.stretch.is_steady(self.length):
                raise Obstacle("the range that is reduced is not yet known at the stores", self.length)
            return f"{index} < {parenthesised(self.length.text)}"

        def step(index: str, value: str) -> list[str]:
            test = f"{value} < {best}" if self.call.name == "min_element" else f"{best} < {value}"
            return guarded(
                test, [f"{best} = {value};"] + [f"{at} = {index};"] * wants_index, indent_step(self.call.function)
            )

        ends = End(Poly(1), lambda index: f"{index} > 0"), End(array.frame.value(self.length) - 1, below_length)
        reduction = Reduction(*ends, step, Seed(Poly(0), lambda: "0", lambda _, value: [f"{best} = {value};"]))
        reduction.before_fill = [f"{declare(array.element_text, best)} = {array.zero};"] + [
            f"ptrdiff_t {at} = 0;"
        ] * wants_index
        reduction.edits = [replace(self.place, at if wants_index else best)]
        reduction.ends_at_counter = fill.is_final_count(self.length)
        return reduction


def _algorithm(array: Array, call: Node) -> _Algorithm | None:
    if call.name not in ("min_element", "max_element") or not library.is_sequential_algorithm(call):
        return None
    first, last = call.children[-2:]
    is_used = call.parent.is_op(Kind.UNARY, "*") or (
        call.parent.is_op(Kind.BINARY, "-") and call.parent[1].names(array.variable)
    )
    is_range = first.names(array.variable) and last.is_op(Kind.BINARY, "+") and last[0].names(array.variable)
    if not (is_used and is_range and last[1].exact) or side_effect(array.frame.program, last[1]):
        return None
    is_read = call.parent.kind is Kind.BINARY or access(array.frame.program, call.parent) is Access.READ
    return _Algorithm(array, call, last[1]) if is_read else None


def _outermost_pick(node: Node) -> Node:
    while library.library_name(node.parent) in library.MINIMA + library.MAXIMA and (
        node.kind is Kind.INDEX or node.name == node.parent.name
    ):
        node = node.parent
    return node


@dataclass(frozen=True)
class _NestedCalls:
    """`min(min(a[0], a[1]), a[2])`."""

    array: Array
    place: Node
    indices: range

    @property
    def mentions(self) -> list[Node]:
        return [node for node in self.place.walk() if node.names(self.array.variable)]

    def reduction(self, fill: Fill) -> Reduction:
        array, call, first, last = self.array, self.place, self.indices[0], self.indices[-1]
        if fill.direction < 0:
            raise Obstacle("it is reduced in another order than it is filled", call)
        best = array.name(derived_name(array.variable.name, "min" if call.name in library.MINIMA else "max"), call.span)
        pick = call.text.partition("(")[0].strip()
        ends = (
            End(Poly(first + 1), lambda index: f"{index} > {first}"),
            End(Poly(last), lambda index: f"{index} <= {last}"),
        )
        seed = Seed(Poly(first), lambda: str(first), lambda _, value: [f"{best} = {value};"])
        reduction = Reduction(*ends, lambda _, value: [f"{best} = {pick}({best}, {value});"], seed)
        reduction.before_fill = [f"{declare(array.element_text, best)} = {array.zero};"]
        reduction.edits = [replace(call, best)]
        return reduction


def _nested_calls(array: Array, call: Node) -> _NestedCalls | None:
    if library.library_name(call) not in library.MINIMA + library.MAXIMA or not call.exact:
        return None
    leaves, pending, leans_left = [], [call], True
    while pending:
        node = strip_copies(pending.pop())
        if library.library_name(node) == call.name and len(node.children) == 2:
            pending += reversed(node.children)
            leans_left &= node[1].kind is Kind.INDEX
        elif node.kind is Kind.INDEX and node[0].names(array.variable):
            leaves.append(array.frame.value(node[1]).folded().constant)
        else:
            return None
    indices = [index for index in leaves if index is not None]
    wanted = range(min(indices, default=0), min(indices, default=0) + len(leaves))
    ignores_order = not array.may_be_floating(array.element) or "::" not in call.text.partition("(")[0]
    is_in_order = sorted(indices) == list(wanted) if ignores_order else leans_left and indices == list(wanted)
    keeps_type = call.type.kind is TypeKind.UNKNOWN or call.type.canonical == array.element.canonical
    return _NestedCalls(array, call, wanted) if is_in_order and keeps_type else None
