"""Reductions without a loop: `min_element`, `max_element`, nested picks, and one element that is read beside them."""

from dataclasses import dataclass

from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.hidden_reads import is_held
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import replace
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, strip_copies
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library_calls import is_sequential_algorithm
from cuda_refactor.program.names import words
from cuda_refactor.program.templates import concrete_types

from .array import Array, Needed, subscripts
from .fill import Fill
from .min_max_patterns import Pick, read_pick
from .reduction import End, Index, Lines, Range, Reduction, Seed, guarded, require_order
from .region import FusionRegion

_MAX_DEPTH = 3


@dataclass(frozen=True)
class _Expression:
    array: Array
    parts: list[Node]

    @property
    def acts_alone(self) -> bool:
        return False

    def is_plain(self, region: FusionRegion) -> bool:
        return not region.loops_around(self.parts[0])

    def _starting_at(self, index: int, best: str, high: End, step: Lines) -> Reduction:
        seed = Seed((Poly(index),), lambda: (str(index),), lambda _, value: [f"{best} = {value};"])
        low = End(Poly(index + 1), lambda text: f"{text} > {index}")
        return Reduction((Range(low, high),), step, [seed], [self.array.holder(best)])


@dataclass(frozen=True)
class _Algorithm(_Expression):
    """`*min_element(seq, a, a + n)`, or its distance from `a`."""

    call: Node

    def reduction(self, fill: Fill) -> Reduction:
        array, call, place, length = self.array, self.call, self.parts[0], self.call[-1][1]
        require_order(fill, 1, call)
        best, at = array.own_name(call.name[:3], call), array.own_name("at", call) if place.kind is Kind.BINARY else ""

        def below_length(index: str) -> str:
            fill.region.require_movable(length, place)
            return f"{index} < {parenthesised(length.text)}"

        def step(index: Index, value: str) -> list[str]:
            test = f"{value} < {best}" if call.name == "min_element" else f"{best} < {value}"
            return guarded(test, [f"{best} = {value};"] + [f"{at} = {index[0]};"] * bool(at), call)

        reduction = self._starting_at(0, best, End(array.frame.value(length) - 1, below_length), step)
        reduction.before_fill += [f"ptrdiff_t {at} = 0;"] * bool(at)
        reduction.edits.append(replace(place, at or best))
        return reduction


def read_algorithm(array: Array, call: Node) -> _Algorithm | None:
    if call.name not in ("min_element", "max_element") or not is_sequential_algorithm(call):
        return None
    program, user, (*_, first, last) = array.frame.program, call.parent, [call, *call.children]
    is_range = first.names(array.variable) and last.is_op(Kind.BINARY, "+") and last[0].names(array.variable)
    if not is_range or not last[1].exact or side_effect(program, last[1]):
        return None
    if not all(each.is_arithmetic for each in concrete_types(program, call.function, array.element) or ()):
        return None  # the library calls its `operator<`, which may read anything
    is_distance = user.is_op(Kind.BINARY, "-") and user[1].names(array.variable)
    is_value = user.is_op(Kind.UNARY, "*") and is_only_read(array, user)
    return _Algorithm(array, [user], call) if is_distance or is_value else None


def is_only_read(array: Array, lvalue: Node) -> bool:
    program = array.frame.program
    return access(program, lvalue) in (Access.READ, Access.UNEVALUATED) and not is_held(program, lvalue)


@dataclass(frozen=True)
class _Nest(_Expression):
    """`min(min(a[0], a[1]), a[2])`, also by `?:` or a macro."""

    pick: Pick
    indices: list[int]

    def reduction(self, fill: Fill) -> Reduction:
        place, form, last = self.parts[0], self.pick.form, max(self.indices)
        require_order(fill, 1, place)
        is_least = "min" in form or any(wins in ("<", "<=") for wins in self.pick.wins)
        best, high = self.array.own_name("min" if is_least else "max", place), End(Poly(last), f"{{}} <= {last}".format)
        reduction = self._starting_at(min(self.indices), best, high, lambda _, x: [f"{best} = {form.format(best, x)};"])
        is_widened = place.type.is_arithmetic and place.type.canonical != self.array.element.canonical
        reduction.edits.append(replace(place, f"({place.type.canonical})" * is_widened + best))
        return reduction


def read_nest(array: Array, node: Node) -> _Nest | None:
    top = _resolved(array, array.frame, node)
    outermost, indices, pending, leans_left = read_pick(array, top[1]), list[int | None](), [top], True
    if outermost is None or not node.exact or not is_only_read(array, node):
        return None
    if top[0] is not array.frame and not _means_the_same(array, outermost):
        return None
    while pending:
        frame, part = pending.pop()
        if (pick := read_pick(array, part)) and (pick.form, pick.wins) == (outermost.form, outermost.wins):
            operands = [_resolved(array, frame, operand) for operand in pick.operands]
            pending += reversed(operands)
            leans_left &= operands[1][1].kind is Kind.INDEX
        elif part.kind is Kind.INDEX and _resolved(array, frame, part[0])[1].names(array.variable):
            indices.append(None if side_effect(frame.program, part) else frame.value(part[1]).folded().constant)
        else:
            return None
    if top[0] is not array.frame and not all(_is_of_array(array, argument) for argument in node.arguments):
        return None
    known = [index for index in indices if index is not None]
    wanted = list(range(min(known, default=0), min(known, default=0) + len(indices)))
    is_in_order = sorted(known) == wanted if all(outermost.wins) else leans_left and known == wanted
    types = concrete_types(array.frame.program, node.function, array.element) or [array.element]
    may_widen = node.kind is Kind.CALL and node.type.kind is TypeKind.UNKNOWN and any((t.size or 0) < 4 for t in types)
    twins = [each for each in node.statement.find(node.kind) if each.span == node.span and each.exact]  # in a macro
    return _Nest(array, twins, outermost, known) if is_in_order and not may_widen else None


def _resolved(array: Array, frame: Frame, node: Node) -> tuple[Frame, Node]:
    """Looks into helpers that only return a pick, and out of them to their arguments, where neither converts."""
    node, element = strip_copies(node), array.element.canonical
    parameters = frame.function.parameters[: len(frame.arguments)]
    if frame is not array.frame and frame.caller and node.kind is Kind.NAME and node.variable in parameters:
        taken_as = node.variable.type.value
        if element in (taken_as.canonical, taken_as.pointee.canonical) and frame.changes(node.variable) == []:
            return _resolved(array, frame.caller, frame.arguments[parameters.index(node.variable)])
    targets = frame.program.targets(node)
    if node.is_op(Kind.CALL, "") and targets.complete and len(targets.functions) == 1 and frame.depth < _MAX_DEPTH:
        helper = targets.functions[0]
        statements = helper.body.statements
        is_plain = [(each.kind, len(each.children)) for each in statements] == [(Kind.RETURN, 1)] and has_no_ifdef(
            helper.root
        )
        is_pure = not any(side_effect(frame.program, argument) for argument in node.arguments)
        if is_plain and is_pure and helper.result.canonical == element and array.element.is_arithmetic:
            return _resolved(array, frame.enter(node, helper), statements[0][0])
    return frame, node


def _is_of_array(array: Array, argument: Node) -> bool:
    return (argument[0] if argument.kind is Kind.INDEX else argument).names(array.variable)


def _means_the_same(array: Array, pick: Pick) -> bool:
    """A helper's `min` is the library's in the caller too, as the program has nothing of that name."""
    names = array.frame.program.names(array.frame.function.unit)
    return not any(names.is_taken(word) or names.is_ambiguous(word) for word in words(pick.form))


@dataclass(frozen=True)
class LoneReads(_Expression):
    """Of one element, like the centre of a window. It is kept in a variable."""

    def is_plain(self, region: FusionRegion) -> bool:
        return False

    def reduction(self, fill: Fill) -> Reduction:
        frame, first = self.array.frame, self.parts[0]
        index, *others = {tuple(frame.value(each).folded() for each in subscripts(part)) for part in self.parts}
        if others or any(side_effect(frame.program, part) or not is_only_read(self.array, part) for part in self.parts):
            raise Needed("it is read in other ways")
        for subscript in subscripts(first):
            fill.region.require_movable(subscript, first)
        name, text = self.array.own_name("kept", first), tuple(parenthesised(each.text) for each in subscripts(first))
        seed = Seed(index, lambda: text, lambda _, value: [f"{name} = {value};"])
        return Reduction((), None, [seed], [self.array.holder(name)], [replace(part, name) for part in self.parts])
