"""Loops that count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly, operation
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import loops_around
from cuda_refactor.model.types import Type, TypeKind, Variable

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}


@dataclass(frozen=True)
class CountedLoop:
    loop: ir.Loop
    variable: Variable
    counter: Atom
    """The variable's value in a pass."""
    first: Poly
    last: Poly
    """No pass goes beyond it. With a step of one, the last pass has this value."""
    step: Poly
    condition: Node
    limit: Node

    @property
    def node(self) -> Node:
        return self.loop.origin

    @property
    def body(self) -> Node:
        return self.node[-1]

    @property
    def direction(self) -> int:
        return -1 if (self.step.constant or 0) < 0 else 1

    @property
    def is_dense(self) -> bool:
        return self.step.constant in (1, -1)


class Update(NamedTuple):
    """`variable = variable operator amount`"""

    store: ir.Store
    operator: str
    amount: Poly


def updates_in(frame: Frame, variable: Variable, loop: ir.Loop) -> list[Update] | None:
    """None if the loop changes the variable in any other way, or can be entered from the side."""
    stores, dominators = frame.stores_to(variable), frame.body.dominators
    latches = (each for each in loop.header.predecessors if each in dominators.parent and loop.contains(each))
    if stores is None or not all(dominators.dominates(loop.header, latch) for latch in latches):
        return None
    found = []
    for store in (store for store in stores if loop.contains(store.block)):
        match _without_widening(store.value, store.type):
            case ir.Binary(operator, left, right) if (
                _loaded(left) is variable and right.type.kind is not TypeKind.FLOAT
            ):
                found.append(Update(store, operator, frame.of(right)))
            case _:
                return None
    return found


def _without_widening(value: ir.Instruction, type_: Type) -> ir.Instruction:
    """Without the conversions that keep every bit of the type."""
    while (
        isinstance(value, ir.Convert)
        and value.type.kind is not TypeKind.FLOAT
        and (value.type.size or 8) >= (type_.size or 0)
    ):
        value = value.value
    return value


def _loaded(value: ir.Instruction) -> Variable | None:
    load = _without_widening(value, ir.without_conversions(value).type)
    return load.address.variable if isinstance(load, ir.Load) and isinstance(load.address, ir.Local) else None


def counted_loop(frame: Frame, node: Node) -> CountedLoop | None:
    """`for (…; i < limit; i += step)` or such a `while`. Only the step changes `i`, and the limit stands still."""
    loop = frame.body.loops.get(node)
    test = loop.test.condition if loop and loop.test else None
    if loop is None or not isinstance(test, ir.Compare) or test.operator not in _MIRRORED:
        return None
    for own, bound, operator in (
        (test.left, test.right, test.operator),
        (test.right, test.left, _MIRRORED[test.operator]),
    ):
        variable = _loaded(own)
        updates = updates_in(frame, variable, loop) if variable and variable.type.kind is not TypeKind.FLOAT else None
        if not variable or not updates or len(updates) > 1 or not _ends_each_pass(updates[0], loop):
            continue
        step, counter, limit = updates[0].amount.folded(), frame.of(own).atoms, frame.of(bound)
        step = -step if updates[0].operator == "-" else step
        if len(counter) != 1 or not (is_invariant(limit, node) and is_invariant(step, node)):
            return None
        descends = (step.constant or 0) < 0
        if (operator == "!=" and step.constant not in (1, -1)) or operator[0] == ("<" if descends else ">"):
            return None
        last = limit if operator in ("<=", ">=") else limit + (1 if descends else -1)
        first = frame.variable_at(variable, (), loop.entry)
        counted = CountedLoop(loop, variable, counter[0], first, last, step, test.origin, bound.origin)
        return None if _may_wrap(counted, operator) else counted
    return None


def _may_wrap(loop: CountedLoop, operator: str) -> bool:
    """An unsigned or narrow counter can pass the end of its type and go on."""
    type_, limits = loop.variable.type, loop.variable.type.limits
    is_narrow = (type_.size or 0) < 4
    if limits is None or (type_.signed and not is_narrow):
        return False
    if operator == "!=":
        passes = ((loop.last - loop.first) * loop.direction + 1).folded()
        low = (loop.first if loop.direction > 0 else loop.last - 1).folded().constant
        return (passes.constant or 0) < 0 or (passes.constant is None and low != 0)
    end = (loop.last + loop.step).folded().constant
    return not limits[0] <= end <= limits[1] if end is not None else is_narrow and not loop.is_dense


def _ends_each_pass(update: Update, loop: ir.Loop) -> bool:
    """It is in the step of a `for`, or is the last statement of a body that no `continue` leaves."""
    change, body, latch = update.store.origin.parent, loop.origin[-1], loop.header.predecessors[-1]
    if update.operator not in ("+", "-"):
        return False
    if not body.contains(change):
        return update.store.block is latch
    has_no_step = len(latch.instructions) == 1 and len(loop.origin.children) == 2
    return has_no_step and latch.predecessors == [update.store.block] and body.statements[-1] is change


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


def most_counted(frame: Frame, variable: Variable, loop: ir.Loop) -> Poly | None:
    """A bound, in a loop and after it, on a variable that the loop only increments: once a pass for each `++`."""
    updates = updates_in(frame, variable, loop)
    if not updates or (variable.type.size or 0) < 4 or frame.function.has_unknown_flow:
        return None
    most = frame.variable_at(variable, (), loop.entry)
    for update in updates:
        if update.operator != "+" or update.amount != 1:
            return None
        times, around = Poly(1), loops_around(update.store.block)
        for each in around[: around.index(loop) + 1]:
            counted = counted_loop(frame, each.origin)
            if counted is None or not counted.step.constant or not counted.body.contains(update.store.origin):
                return None
            passes = (counted.last - counted.first) * counted.direction + 1
            if not is_invariant(passes, loop.origin):
                return None
            times *= operation("max", [passes, Poly(0)])
        most += times
    return most


def is_invariant(value: Poly, region: Node) -> bool:
    """Whether nothing that runs in `region` gives any part of the value."""
    return not any(_is_given_in(atom, region) for atom in value.atoms)


def _is_given_in(atom: Atom, region: Node) -> bool:
    parts = atom.operands if atom.address is None else (atom.address,)
    if not all(is_invariant(part, region) for part in parts):
        return True
    if atom.version:
        return _is_given_in(atom.version, region)
    frame, node = atom.frame, atom.node
    if atom.kind not in (AtomKind.VARIABLE, AtomKind.OPAQUE) or node is None:
        return False
    while node.function is not region.function and frame and frame.call:
        frame, node = frame.caller, frame.call
    return region.contains(node)
