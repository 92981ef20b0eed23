"""Loops that count."""

from dataclasses import dataclass

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.types import Variable

from .access import STEPS
from .flow import escapes_from
from .guards import guards
from .symbolic import Atom, AtomKind, Poly, operation
from .values import Frame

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


def largest_reached(frame: Frame, node: Node, value: Poly, since: Node) -> Poly | None:
    """A value that `value` does take at `node` once `since` has run, if the loops around it run at all.

    It is the one of the last or first pass, whichever is larger. A condition on the way gives None, unless it tests
    a pointer.
    """
    loops = [above for above in node.ancestors() if above.kind in LOOPS and not above.contains(since)]
    own = {guard.condition for guard in guards(node)} - {guard.condition for guard in guards(since)}
    null_tests = {test for test in own if (test[0] if test.kind is Kind.BINARY else test).type.is_indexable}
    if own - null_tests - {loop[1] for loop in loops}:
        return None
    for loop in loops:
        counted = counted_loop(frame, loop)
        if counted is None or not counted.is_dense or escapes_from(counted.body):
            return None
        factor, rest = value.split(counted.counter)
        signs = {each > 0 for each in factor.folded().terms.values()}
        if len(signs) > 1 or not is_invariant(rest, loop) or not is_invariant(factor, loop):
            return None
        grows = (True in signs) == (counted.direction > 0)
        value = factor * (counted.last if grows else counted.first) + rest
    return value
