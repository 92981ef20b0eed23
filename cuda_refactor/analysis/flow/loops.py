"""Loops that count."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import STEPS
from cuda_refactor.model.types import Variable

from ..memory.effects import side_effect
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly, operation
from .cfg import escapes_from

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}


@dataclass(frozen=True)
class CountedLoop:
    node: Node
    variable: Variable
    counter: Atom
    """The variable's value in a pass."""
    first: Poly
    last: Poly
    """No pass goes beyond it. With a step of one, the last pass has this value."""
    step: Poly

    @property
    def direction(self) -> int:
        return -1 if (self.step.constant or 0) < 0 else 1

    @property
    def is_dense(self) -> bool:
        return self.step.constant in (1, -1)

    @property
    def body(self) -> Node:
        return self.node[-1]

    @property
    def condition(self) -> Node:
        return self.node[1 if self.node.kind is Kind.FOR else 0]

    @property
    def limit(self) -> Node:
        return self.condition[1 if self.condition[0].names(self.variable) else 0]

    @property
    def start(self) -> Node | None:
        """The counter's first value, if it is given in the header or in the statement just before the loop."""
        node = self.node
        has_own = node.kind is Kind.FOR and node[0].kind is not Kind.EMPTY
        if not has_own and (node.parent.kind is not Kind.BLOCK or not node.position):
            return None
        statement = node[0] if has_own else node.parent[node.position - 1]
        if statement.is_op(Kind.ASSIGN, "="):
            return statement[1] if statement[0].names(self.variable) else None
        declared = statement.children if statement.kind is Kind.DECLARATION else []
        return next((each.initialiser for each in declared if each.variable is self.variable), None)

    @property
    def statements(self) -> list[Node]:
        """Of the body, without the step that ends a `while`."""
        return self.body.statements[: None if self.node.kind is Kind.FOR else -1]


def counted_loop(frame: Frame, loop: Node) -> CountedLoop | None:
    """`for (…; i < limit; i += step)` or such a `while`. Only the step changes `i`, and the limit stands still."""
    parts = _condition_and_step(loop)
    if parts is None or not parts[0].is_op(Kind.BINARY, *_MIRRORED):
        return None
    condition, stepping = parts
    for side in (0, 1):
        name, bound = condition[side], condition[1 - side]
        variable = name.variable
        if name.kind is not Kind.NAME or variable is None:
            continue
        writes = [
            node for node in frame.changes(variable) or [] if loop.contains(node) and node.index >= condition.index
        ]
        if len(writes) != 1 or not stepping.contains(writes[0]):
            continue
        step, counter = _step(frame, writes[0].parent, stepping), frame.value(name).atoms
        operator = _MIRRORED[condition.op] if side else condition.op
        limit = frame.value(bound)
        if step is None or len(counter) != 1 or not (is_invariant(limit, loop) and is_invariant(step, loop)):
            return None
        descends = (step.constant or 0) < 0
        if (operator == "!=" and step.constant not in (1, -1)) or operator[0] == ("<" if descends else ">"):
            return None
        last = limit if operator in ("<=", ">=") else limit + (1 if descends else -1)
        return CountedLoop(loop, variable, counter[0], frame.before_loop(variable, loop), last, step)
    return None


def _condition_and_step(loop: Node) -> tuple[Node, Node] | None:
    if loop.kind is Kind.FOR:
        return loop[1], loop[2]
    if loop.kind is not Kind.WHILE or not loop[1].statements:
        return None
    can_skip_step = any(jump.kind is Kind.CONTINUE for jump in escapes_from(loop[1]))
    return None if can_skip_step else (loop[0], loop[1].statements[-1])


def _step(frame: Frame, change: Node, stepping: Node) -> Poly | None:
    is_in_list = stepping.parent.kind is Kind.FOR and change.parent.is_op(Kind.BINARY, ",")
    if change is not stepping and not is_in_list:
        return None
    if change.op in STEPS:
        return Poly(1 if "+" in change.op else -1)
    if change.is_op(Kind.ASSIGN, "+=", "-="):
        return frame.value(change[1]).folded() * (1 if change.op == "+=" else -1)
    if change.is_op(Kind.ASSIGN, "=") and change[1].is_op(Kind.BINARY, "+") and change[1][0].names(change[0].variable):
        return frame.value(change[1][1]).folded()
    return None


def only_counts(frame: Frame, loop: CountedLoop) -> bool:
    """Whether the header sets, tests and steps the counter, and does nothing else."""
    node, start = loop.node, loop.start
    if node.kind is not Kind.FOR:
        return not side_effect(frame.program, loop.condition)
    sets_it_alone = len(node[0].find(Kind.VARIABLE, Kind.ASSIGN)) == 1
    is_plain = node[0].kind is Kind.EMPTY or bool(start and sets_it_alone and not side_effect(frame.program, start))
    return is_plain and node[2].op != "," and not side_effect(frame.program, loop.condition)


def dense_span(value: Poly, nest: Sequence[CountedLoop]) -> tuple[Poly, Poly, set[int]] | None:
    """The least and the greatest of a value like `y * 3 + x`, if the loops take it through each between them once.

    `nest` is outermost first. The set holds the directions in which its loops move the value.
    """
    stride, rest, low, high, directions = Poly(1), value, Poly(0), Poly(0), set()
    for loop in reversed(nest):
        factor, rest = rest.split(loop.counter)
        sign = next((sign for sign in (1, -1) if (factor - stride * sign).folded() == 0), 0)
        passes = (loop.last - loop.first) * loop.direction + 1
        if not sign or not loop.is_dense or (loop is not nest[0] and (passes.folded().constant or 0) < 1):
            return None
        least, greatest = (loop.first, loop.last)[:: sign * loop.direction]
        low, high, stride = low + factor * least, high + factor * greatest, stride * passes
        directions.add(sign * loop.direction)
    return low + rest, high + rest, directions


def most_counted(frame: Frame, variable: Variable, loop: Node) -> Poly | None:
    """A bound, in a loop and after it, on a variable that the loop only increments: once a pass for each `++`."""
    changes = [change for change in frame.changes(variable) or [] if loop.contains(change)]
    declaration = frame.function.declaration(variable)
    if loop.kind is not Kind.FOR or not changes or (variable.type.size or 0) < 4 or not declaration:
        return None
    most = frame.before_loop(variable, loop)
    for change in changes:
        if not change.parent.is_op(Kind.UNARY, "++", "post++") or loop.contains(declaration):
            return None
        times = Poly(1)
        for around in (above for above in change.ancestors() if loop.contains(above)):
            if around.kind not in (*LOOPS, Kind.OPAQUE):
                continue
            counted = counted_loop(frame, around)
            if counted is None or not counted.step.constant or not counted.body.contains(change):
                return None
            passes = (counted.last - counted.first) * counted.direction + 1
            if not is_invariant(passes, loop):
                return None
            times *= operation("max", [passes, Poly(0)])
        most += times
    return most


def is_invariant(value: Poly, region: Node) -> bool:
    """Whether nothing that runs in `region` gives any part of the value."""
    return not any(_origin_in(atom, region) for atom in value.leaves())


def _origin_in(atom: Atom, region: Node) -> bool:
    if atom.kind not in (AtomKind.VARIABLE, AtomKind.OPAQUE) or atom.node is None:
        return False
    frame, node = atom.frame, atom.node
    while node.function is not region.function and frame and frame.call:
        frame, node = frame.caller, frame.call
    return region.contains(node)
