"""Reductions by `min_element`, `max_element` and nested calls of `min` or `max`."""

from dataclasses import dataclass

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import Access, access, strip_copies
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.edit import indent_step, replace
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind

from .array import Array
from .fill import Fill
from .reduction import End, Index, Range, Reduction, Seed, guarded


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
    def parts(self) -> list[Node]:
        return [self.place]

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

        def step(index: Index, value: str) -> list[str]:
            test = f"{value} < {best}" if self.call.name == "min_element" else f"{best} < {value}"
            return guarded(
                test, [f"{best} = {value};"] + [f"{at} = {index[0]};"] * wants_index, indent_step(self.call.function)
            )

        ends = End(Poly(1), lambda index: f"{index} > 0"), End(array.frame.value(self.length) - 1, below_length)
        reduction = Reduction(
            (Range(*ends, ends_at_counter=fill.is_final_count(self.length)),),
            step,
            Seed((Poly(0),), lambda: ("0",), lambda _, value: [f"{best} = {value};"]),
        )
        reduction.before_fill = [f"{declare(array.element_text, best)} = {array.zero};"] + [
            f"ptrdiff_t {at} = 0;"
        ] * wants_index
        reduction.edits = [replace(self.place, at if wants_index else best)]
        return reduction


def read_algorithm(array: Array, call: Node) -> _Algorithm | None:
    if call.name not in ("min_element", "max_element") or not library.is_sequential_algorithm(call):
        return None
    if len(call.children) < 2:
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


def outermost_pick(node: Node) -> Node:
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
    def parts(self) -> list[Node]:
        return [self.place]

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
        seed = Seed((Poly(first),), lambda: (str(first),), lambda _, value: [f"{best} = {value};"])
        reduction = Reduction((Range(*ends),), lambda _, value: [f"{best} = {pick}({best}, {value});"], seed)
        reduction.before_fill = [f"{declare(array.element_text, best)} = {array.zero};"]
        reduction.edits = [replace(call, best)]
        return reduction


def read_nested_calls(array: Array, call: Node) -> _NestedCalls | None:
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
