"""Runs the path to a statement with concrete numbers: sizes that a launch can have, a thread, a pass of each loop.

Proofs about all threads use `Ranges`. This gives the opposite kind of evidence: that some thread does get there.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from operator import eq, ge, gt, le, lt, ne

from cuda_refactor.analysis.bounds.ranges import MAX_BLOCK_THREADS, is_launch_wide
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import exits_of, inputs_of, loops_around
from cuda_refactor.model.types import Variable
from cuda_refactor.program.templates import concrete_types

from ..flow.contexts import call_chain
from ..flow.guards import Guard, guards, has_only_guards
from ..flow.loops import counted_loop
from ..memory.pointers.calls import targets_of
from ..values.frames import Frame
from ..values.sizes import at_launch
from ..values.symbolic import Atom, AtomKind, Poly, builtin, operation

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
        if atom.name == "either":
            outcome = _holds(atom.frame, atom.instruction, self.on_host)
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

    def suppose(self, parameter: Atom, value: int) -> None:
        """Whatever the launch passes for it."""
        self._known[parameter] = value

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
        return not any(
            self.fails(frame, guard) for frame, node in self.host_path for guard in guards(frame.program, node)
        )

    @cached_property
    def is_certain(self) -> bool:
        """No test on the host that the numbers leave open is about the variables that they stand for."""
        sources = [atom.instruction for atom in self.inputs if atom.instruction]
        chosen = {atom.variable for atom in self.inputs} | _variables(inputs_of(*sources))
        for frame, node in self.host_path:
            if not _is_only_callee(frame):
                return False
            tests = [
                each.test for each in guards(frame.program, node) if _holds(frame, each.test, self._if_chosen) is None
            ]
            code = inputs_of(*tests)
            values = (frame.of(each) for each in code if isinstance(each, ir.Load))
            if _variables(code) & chosen or not all(self.inputs.keys().isdisjoint(each.leaves()) for each in values):
                return False
        return True

    @property
    def host_path(self) -> list[tuple[Frame, Node]]:
        launch = self.launch
        return list(call_chain(launch.caller, launch.call)) if launch and launch.caller and launch.call else []

    def fails(self, frame: Frame, guard: Guard) -> bool:
        """Whether the numbers go against a guard on the host."""
        return _holds(frame, guard.test, self._if_chosen) == (not guard.holds)

    def _if_chosen(self, value: Poly) -> int | None:
        """A test of something else, such as an error code or a mode, can come out either way."""
        is_chosen = all(atom in self.inputs or atom.kind is AtomKind.CONSTANT for atom in value.leaves())
        return self.on_host(value) if is_chosen else None

    def threads(self) -> list[Index]:
        return [(x, 0, 0) for x in range(self.block[0])] if self.tries_whole_row else _some_indices(self.block)

    def blocks(self) -> list[Index]:
        return _some_indices(self.grid)


def _is_only_callee(frame: Frame) -> bool:
    """Unlike one of the overloads, specialisations or overriders that a call may mean."""
    if frame.call is None or frame.launch:
        return True
    targets = targets_of(frame.program, frame.site) if frame.site else frame.program.targets(frame.call)
    has_rivals = len({each.name_span for each in targets.functions}) > 1 or frame.function.is_virtual
    return not has_rivals and not (frame.site and frame.site.callee and frame.site.callee.library)


def _variables(code: list[ir.Instruction]) -> set[Variable]:
    return {each.variable for each in code if isinstance(each, ir.Local | ir.Global) and each.variable}


def _some_indices(sizes: Index) -> list[Index]:
    """Those at the ends and in the middle of each axis, where tests of an index change their outcome."""
    x, y, z = (sorted({0, 1, 2, size // 2, size - 2, size - 1} & set(range(min(size, 1 << 16)))) for size in sizes)
    return [(i, j, k) for k, j, i in product(z, y, x)]


def sample_launches(launch: Frame | None, pairs: Sequence[tuple[int, int]] = _SAMPLES) -> list[SampleLaunch]:
    """With no launch, those of a kernel that anyone may launch."""
    samples = [SampleLaunch(launch, pair) for pair in pairs]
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
        if atom.name == "either":
            outcome = _holds(atom.frame, atom.instruction, self.value)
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
    loops = [(f, loop.origin) for f, place in chain for loop in loops_around(f.body.start_of(place).block)[::-1]]
    tests = [(f, guard) for f, place in chain for guard in guards(f.program, place)]
    is_followed = sample.is_certain and all(
        has_only_guards(f.program, place) and _is_only_callee(f) for f, place in chain
    )
    for block, thread in product(sample.blocks() if across_blocks else [(0, 0, 0)], sample.threads()):
        for execution in _passes(Execution(sample, thread, block), loops):
            outcomes = [(_holds(f, guard.test, execution.value), guard) for f, guard in tests]
            if all(outcome in (guard.holds, None) for outcome, guard in outcomes):
                undecided = tuple(test for test, (outcome, _) in zip(tests, outcomes, strict=True) if outcome is None)
                is_known = all(guard.is_assertion for _, guard in undecided)
                yield replace(execution, is_certain=is_followed and is_known, undecided=undecided)


def _passes(start: Execution, loops: Sequence[tuple[Frame, Node]]) -> list[Execution]:
    found = [start]
    for frame, node in loops:
        loop = counted_loop(frame, node)
        if loop is None or exits_of(frame.body, loop.loop):
            continue
        for execution in list(found):
            first, last, step = (execution.value(each) for each in (loop.first, loop.last, loop.step))
            if first is not None and last is not None and step and (last - first) // step > 0:
                final = first + (last - first) // step * step
                found.append(replace(execution, counters=(*execution.counters, (loop.counter, final))))
    return found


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


def _holds(frame: Frame, test: ir.Instruction | None, value: Callable[[Poly], int | None]) -> bool | None:
    """None if the numbers do not decide it."""
    match test:
        case None:
            return None
        case ir.Unary("!", inner):
            outcome = _holds(frame, inner, value)
            return None if outcome is None else not outcome
        case ir.Phi(_, first, second, "&&" | "||" as operator):
            outcomes, decisive = [_holds(frame, part, value) for part in (first, second)], operator == "||"
            return decisive if decisive in outcomes else None if None in outcomes else not decisive
        case ir.Compare():
            return _compare(frame, test, value)
    if source := frame.source_of(test):
        return _holds(*source, value)
    number = value(frame.of(test)) if test.type.is_integer else None
    return None if number is None else number != 0


def _compare(frame: Frame, test: ir.Compare, value: Callable[[Poly], int | None]) -> bool | None:
    if not all(side.type.is_integer and ir.without_conversions(side).type.is_integer for side in test.operands):
        return None
    left, right = (value(frame.of(side)) for side in (test.left, test.right))
    if left is None or right is None:
        return None
    low, high = test.left.type.limits or (-1, 0)
    if low == 0:  # compared as unsigned
        left, right = left % (high + 1), right % (high + 1)
    return bool(_COMPARISONS[test.operator](left, right))
