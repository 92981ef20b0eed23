"""Runs the path to a statement with concrete numbers: sizes that a launch can have, a thread, a pass of each loop.

Proofs about all threads use `Ranges`. This gives the opposite kind of evidence: that some thread does get there.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from operator import eq, ge, gt, le, lt, ne

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.templates import concrete_types

from ..values.frames import Frame
from ..values.ranges import MAX_BLOCK_THREADS, is_launch_wide
from ..values.sizes import at_launch
from ..values.symbolic import Atom, AtomKind, Poly, builtin, operation
from .cfg import escapes_from, step_of
from .contexts import call_chain
from .guards import Guard, guards
from .loops import counted_loop

Index = tuple[int, int, int]
Counters = tuple[tuple[Atom, int], ...]
_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_SAMPLES = ((1, 1), (64, 64), (256, 16), (16, 256), (8, 8), (7, 5), (1000, 32), (32, 1000), (2, 3))
"""The inputs of a launch take the two values in turn."""


class SampleLaunch:
    """One launch, with a number for each value that the host does not fix."""

    def __init__(self, launch: Frame | None, pair: tuple[int, int]) -> None:
        self.launch = launch
        self.inputs: dict[Atom, int] = {}
        self.tries_whole_row = False
        self._pair = pair
        self._known: dict[Atom, int | None] = {}
        self.block, self.grid = (self._dimensions(vector) for vector in ("blockDim", "gridDim"))
        for parameter in launch.function.parameters if launch else ():
            if launch and parameter.type.is_integer:
                self.on_host(launch.on_entry(parameter))

    def _dimensions(self, vector: str) -> Index:
        """Of a shape that is not in sight, only x is taken to be used."""
        sizes = [self.launch.builtin(f"{vector}.{axis}") if self.launch else builtin(axis) for axis in "xyz"]
        is_unknown = [len(size.atoms) == 1 and size.atoms[0].name.endswith(("y", "z")) for size in sizes[1:]]
        self.inputs.update({size.atoms[0]: 1 for size, unknown in zip(sizes[1:], is_unknown, strict=True) if unknown})
        x, y, z = (self.on_host(size) or 0 for size in sizes)
        return x, y, z

    def on_host(self, value: Poly) -> int | None:
        return _evaluate(value, self._input)

    def _input(self, atom: Atom) -> int | None:
        if atom.kind is AtomKind.CONSTANT and (atom.value is not None or atom.is_sizeof):
            return atom.value
        if atom.name == "either" and atom.node:
            outcome = _holds(atom.frame, atom.node, self.on_host)
            return self.on_host(atom.operands[outcome is False])
        limit = atom.type.limits[1] if atom.type.limits else max(self._pair)
        return self.inputs.setdefault(atom, min(limit, self._pair[len(self.inputs) % 2]))

    def in_kernel(self, atom: Atom) -> int | None:
        """Of a constant, a dimension or a kernel's parameter."""
        if atom.kind is AtomKind.BUILTIN:
            return (self.block if atom.name.startswith("block") else self.grid)["xyz".index(atom.name[-1])]
        if atom not in self._known:
            value = self.on_host(at_launch(self.launch, atom.poly) if self.launch else atom.poly)
            self._known[atom] = self._size_in_every_instantiation(atom) if value is None else value
        return self._known[atom]

    def _size_in_every_instantiation(self, atom: Atom) -> int | None:
        types = (
            concrete_types(self.launch.program, self.launch.function, atom.type)
            if self.launch and atom.is_sizeof
            else None
        )
        sizes = {type_.size for type_ in types or ()}
        return sizes.pop() if len(sizes) == 1 else None

    @property
    def is_possible(self) -> bool:
        """The device accepts its shape, and no test on the host rules it out."""
        x, y, z = self.block
        if min(*self.block, *self.grid) < 1 or x * y * z > MAX_BLOCK_THREADS:
            return False
        tests = [(frame, guard) for frame, node in self._host_path for guard in guards(node)]
        return all(_holds(frame, guard.condition, self._if_chosen) in (guard.holds, None) for frame, guard in tests)

    @cached_property
    def is_certain(self) -> bool:
        """No test on the host that the numbers leave open is about the variables that they stand for."""
        names = (name for atom in self.inputs if atom.node for name in atom.node.find(Kind.NAME))
        chosen = {atom.variable for atom in self.inputs} | {name.variable for name in names}
        for frame, node in self._host_path:
            tests = [each.condition for each in guards(node) if _holds(frame, each.condition, self._if_chosen) is None]
            tests += [above[0] for above in node.ancestors() if above.kind is Kind.SWITCH]
            for name in (name for test in tests for name in test.find(Kind.NAME)):
                if name.variable in chosen or not self.inputs.keys().isdisjoint(frame.value(name).leaves()):
                    return False
        return True

    @property
    def _host_path(self) -> list[tuple[Frame, Node]]:
        launch = self.launch
        return list(call_chain(launch.caller, launch.call)) if launch and launch.caller and launch.call else []

    def _if_chosen(self, value: Poly) -> int | None:
        """A test of something else, such as an error code or a mode, can come out either way."""
        is_chosen = all(atom in self.inputs or atom.kind is AtomKind.CONSTANT for atom in value.leaves())
        return self.on_host(value) if is_chosen else None

    def threads(self) -> list[Index]:
        return [(x, 0, 0) for x in range(self.block[0])] if self.tries_whole_row else _some_indices(self.block)

    def blocks(self) -> list[Index]:
        return _some_indices(self.grid)


def _some_indices(sizes: Index) -> list[Index]:
    """Those at the ends and in the middle of each axis, where tests of an index change their outcome."""
    x, y, z = (sorted({0, 1, 2, size // 2, size - 2, size - 1} & set(range(min(size, 1 << 16)))) for size in sizes)
    return [(i, j, k) for k, j, i in product(z, y, x)]


def sample_launches(launch: Frame | None) -> list[SampleLaunch]:
    """With no launch, those of a kernel that anyone may launch."""
    samples = [SampleLaunch(launch, pair) for pair in _SAMPLES]
    return [sample for sample in samples if sample.is_possible]


@dataclass(frozen=True)
class Execution:
    sample: SampleLaunch
    thread: Index
    block: Index = (0, 0, 0)
    counters: Counters = ()
    is_certain: bool = True
    """False if the path also depends on data, or on code that is not followed."""
    undecided: tuple[tuple[Frame, Guard], ...] = ()

    def value(self, value: Poly) -> int | None:
        return _evaluate(value, self._atom)

    def _atom(self, atom: Atom) -> int | None:
        if is_launch_wide(atom):
            return self.sample.in_kernel(atom)
        if atom.kind is AtomKind.BUILTIN:
            return (self.thread if atom.name.startswith("thread") else self.block)["xyz".index(atom.name[-1])]
        if atom.name == "either" and atom.node:
            outcome = _holds(atom.frame, atom.node, self.value)
            return None if outcome is None else self.value(atom.operands[not outcome])
        if not atom.is_loop_variable or atom.variable is None or atom.node is None:
            return None
        later = {counter.node: (counter, value) for counter, value in self.counters}
        if atom.node not in later:
            return self.value(atom.frame.before_loop(atom.variable, atom.node))
        counter, value = later[atom.node]
        return value if counter == atom else None

    @property
    def who(self) -> str:
        x, y, z = self.thread
        return f"thread {x}" if self.sample.block[1:] == (1, 1) else f"thread ({x}, {y}, {z})"


def executions(sample: SampleLaunch, frame: Frame, node: Node, across_blocks: bool = False) -> Iterator[Execution]:
    """Some of those that may reach the node: in each loop's first pass, and in the last where that can be told."""
    chain = list(call_chain(frame, node))[::-1]
    loops = [(f, above) for f, place in chain for above in reversed(list(place.ancestors())) if above.kind in LOOPS]
    tests = [(f, guard) for f, place in chain for guard in guards(place)]
    is_followed = sample.is_certain and all(_has_only_guards(place) for _, place in chain)
    for block, thread in product(sample.blocks() if across_blocks else [(0, 0, 0)], sample.threads()):
        for execution in _passes(Execution(sample, thread, block), loops):
            outcomes = [(_holds(f, guard.condition, execution.value), guard) for f, guard in tests]
            if all(outcome in (guard.holds, None) for outcome, guard in outcomes):
                undecided = tuple(test for test, (outcome, _) in zip(tests, outcomes, strict=True) if outcome is None)
                is_known = all(guard.is_assertion for _, guard in undecided)
                yield replace(execution, is_certain=is_followed and is_known, undecided=undecided)


def _passes(start: Execution, loops: Sequence[tuple[Frame, Node]]) -> list[Execution]:
    found = [start]
    for frame, node in loops:
        loop = counted_loop(frame, node)
        if loop is None or any(jump.kind is not Kind.CONTINUE for jump in escapes_from(loop.body)):
            continue
        for execution in list(found):
            first, last, step = (execution.value(each) for each in (loop.first, loop.last, loop.step))
            if first is not None and last is not None and step and (last - first) // step > 0:
                final = first + (last - first) // step * step
                found.append(replace(execution, counters=(*execution.counters, (loop.counter, final))))
    return found


def _has_only_guards(node: Node) -> bool:
    """Whether `guards` lists everything that decides if the node runs."""
    function, branch_at = node.function, node.source.directives.branch_at
    if function.has_unknown_flow or node.enclosing(Kind.SWITCH, Kind.LAMBDA, Kind.RANGE_FOR, Kind.OPAQUE):
        return False
    tested = {step_of(guard.condition).parent for guard in guards(node)}
    statements = (above for above in (node, *node.ancestors()) if above.parent.kind is Kind.BLOCK)
    earlier = (part for statement in statements for part in statement.parent.children[: statement.position])
    jumps = (jump for part in earlier for jump in escapes_from(part))
    is_listed = all(jump.enclosing(Kind.IF) in tested for jump in jumps)
    return is_listed and branch_at(node.span.start) == branch_at(function.body.span.start)


def _evaluate(value: Poly, number: Callable[[Atom], int | None]) -> int | None:
    result = 0
    for atoms, scale in value.terms.items():
        factors = [_operation(atom, number) if atom.kind is AtomKind.OPERATION else number(atom) for atom in atoms]
        if None in factors and 0 not in factors:
            return None
        result += scale * prod(factor or 0 for factor in factors)
    return result


def _operation(atom: Atom, number: Callable[[Atom], int | None]) -> int | None:
    left, right = (_evaluate(each, number) for each in atom.operands)
    return (
        None if left is None or right is None else operation(atom.name, [Poly(left), Poly(right)], atom.type).constant
    )


def _holds(frame: Frame, test: Node, value: Callable[[Poly], int | None]) -> bool | None:
    """None if the numbers do not decide it."""
    if test.is_op(Kind.UNARY, "!"):
        inner = _holds(frame, test[0], value)
        return None if inner is None else not inner
    if test.is_op(Kind.BINARY, "&&", "||"):
        outcomes, decisive = [_holds(frame, part, value) for part in test.children], test.op == "||"
        return decisive if decisive in outcomes else None if None in outcomes else not decisive
    if test.is_op(Kind.BINARY, *_COMPARISONS):
        return _compare(frame, test, value)
    if source := _source_of_flag(frame, test):
        return _holds(*source, value)
    number = value(frame.unconverted(test)) if type_of(test).is_integer else None
    return None if number is None else number != 0


def _compare(frame: Frame, test: Node, value: Callable[[Poly], int | None]) -> bool | None:
    if any(type_of(side).kind not in (TypeKind.INTEGER, TypeKind.BOOL) for side in test.children):
        return None
    left, right = (value(frame.value(side)) for side in test.children)
    if left is None or right is None:
        return None
    low, high = test[0].converted.limits or (-1, 0)
    if low == 0:  # compared as unsigned
        left, right = left % (high + 1), right % (high + 1)
    return bool(_COMPARISONS[test.op](left, right))


def _source_of_flag(frame: Frame, flag: Node) -> tuple[Frame, Node] | None:
    """The test that a variable was set to once, or that a function returns as its only statement."""
    if flag.variable and frame.changes(flag.variable) == [] and (home := frame.function.declaration(flag.variable)):
        value = home.initialiser
        return (frame, value) if value and type_of(value).kind is TypeKind.BOOL else None
    targets = frame.program.targets(flag) if flag.kind is Kind.CALL else None
    if (
        targets
        and targets.complete
        and len(targets.functions) == 1
        and not frame.program.reach(targets.functions[0]).recursive
    ):
        match targets.functions[0].body.statements:
            case [statement] if statement.kind is Kind.RETURN and statement.children:
                return frame.enter(flag, targets.functions[0]), statement[0]
    return None
