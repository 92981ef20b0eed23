"""Lists the loads, stores and library accesses of a piece of memory, down through callees and lambdas."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import loops_around
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library import Use, library_function
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..memory.pointers.calls import targets_of, translation_at
from ..memory.pointers.cells import Action, Cell, Object, Region
from ..values.frames import Frame
from ..values.symbolic import Poly

Step = tuple[Frame, ir.Instruction]
_MAX_DEPTH = 30
_MAX_FRAMES = 500
_MAX_LAMBDA_RUNS = 32
"""Further calls of one lambda repeat the same accesses."""
_IS_WRITE = {Action.READ: False, Action.WRITE: True, Action.CLEAR: True}


@dataclass(frozen=True, eq=False)
class MemoryAccess:
    path: tuple[Step, ...]
    """The calls that lead to it from the outermost frame, then the load, the store or the call that makes it."""
    node: Node
    """The lvalue, or the call that gets a pointer."""
    writes: bool
    pointer: ir.Instruction | None
    """None for a call that can touch any part of the memory."""
    address: Poly | None
    size: Poly
    """In bytes. An access to a field, or to a cell of a row, counts as one to the whole element."""

    @property
    def frame(self) -> Frame:
        return self.path[-1][0]

    @property
    def instruction(self) -> ir.Instruction:
        return self.path[-1][1]

    @cached_property
    def loops(self) -> list[tuple[Frame, ir.Loop]]:
        """Innermost first, also around the calls that lead to it."""
        around = ((frame, loop) for frame, step in reversed(self.path) for loop in loops_around(step.block))
        return list(dict.fromkeys(around))


def element_of(address: ir.Instruction) -> ir.Instruction:
    """From the address of `cells[i].x` or `rows[i][j]`, that of `cells[i]` or `rows[i]`."""
    match address:
        case ir.Field(base):
            return element_of(base)
        case ir.Index(ir.Convert(ir.Field() | ir.Index() as array) as decayed) if decayed.origin is array.origin:
            return element_of(array)
    return address


class Accesses:
    """Those to some objects of a frame's points-to graph, in the order of the code."""

    def __init__(self, frame: Frame, objects: Collection[Object]) -> None:
        self.objects: dict[Frame, Collection[Object]] = {frame: objects}
        """What each frame that can touch the memory knows it as."""
        self._lambda_runs = Counter[tuple[Frame, Node]]()
        self.all = list(self._in_function(frame, path_to(frame)))

    def points_into(self, frame: Frame, pointer: ir.Instruction) -> bool:
        return any(cell.object in self.objects[frame] for cell in frame.graph.targets(pointer))

    def _in_function(self, frame: Frame, above: tuple[Step, ...]) -> Iterator[MemoryAccess]:
        """A lambda's accesses come at each call that runs it, or where it is written if no such call is seen."""
        called = set[Node]().union(*frame.graph.lambdas_run.values())
        for instruction in frame.body.instructions:
            if instruction.block.closure not in called:
                yield from self._at((*above, (frame, instruction)))

    def _at(self, path: tuple[Step, ...]) -> Iterator[MemoryAccess]:
        frame, at = path[-1]
        effects = (effect for cell, effect in frame.graph.effects.get(at, ()) if cell.object in self.objects[frame])
        ways = sorted({_IS_WRITE[effect.action] for effect in effects if effect.action in _IS_WRITE})
        if ways and at.origin.index:  # the root stands for text that has no syntax tree
            if isinstance(at, ir.Load | ir.Store):
                yield from self._to_lvalue(path, at.address, at.origin, ways)
            elif isinstance(at, ir.Call):
                yield from self._in_call(path, at, ways)
        running = {step.block.closure for _, step in path}
        for closure in sorted(frame.graph.lambdas_run.get(at, set()) - running, key=lambda node: node.index):
            self._lambda_runs[frame, closure] += 1
            if self._lambda_runs[frame, closure] > _MAX_LAMBDA_RUNS:
                continue
            for instruction in frame.body.code_of(closure):
                if instruction.block.closure is closure:
                    yield from self._at((*path, (frame, instruction)))

    def _to_lvalue(
        self, path: tuple[Step, ...], address: ir.Instruction, node: Node, ways: list[bool]
    ) -> Iterator[MemoryAccess]:
        frame = path[-1][0]
        if isinstance(address, ir.Phi):  # `c ? a[i] : b[i]`, or `std::min`
            for arm in (address.when_true, address.when_false):
                if self.points_into(frame, arm):
                    yield from self._to_lvalue(path, arm, arm.origin, ways)
            return
        element = element_of(address)
        size = _size_at(frame, element)
        for writes in ways:
            if size is None:
                yield MemoryAccess(path, node, writes, None, None, Poly(1))
            else:
                yield MemoryAccess(path, node, writes, address, frame.of(element), size)

    def _in_call(self, path: tuple[Step, ...], call: ir.Call, ways: list[bool]) -> Iterator[MemoryAccess]:
        frame, callees = path[-1][0], self._callees(path[-1][0], call)
        if callees is None:
            yield from (MemoryAccess(path, call.origin, writes, None, None, Poly(1)) for writes in ways)
            return
        if call.callee and call.callee.library:
            yield from self._in_library(path, call, ways)
        for callee in callees:
            for argument, parameter in zip(call.arguments, callee.function.parameters, strict=False):
                is_copied = argument.is_address and parameter.type.kind is not TypeKind.REFERENCE
                if is_copied and self.points_into(frame, argument.value):
                    yield from self._to_lvalue(path, argument.value, argument.value.origin, [False])
            self.objects[callee] = self._objects_in(callee, frame, call)
            yield from self._in_function(callee, path)

    def _callees(self, frame: Frame, call: ir.Call) -> list[Frame] | None:
        """The user's functions that the call runs. None unless all can be followed."""
        if call.callee and call.callee.library and not call.callee.candidates:
            return []
        targets = targets_of(frame.program, call)
        is_too_much = frame.depth > _MAX_DEPTH or len(self.objects) > _MAX_FRAMES
        if is_too_much or not (targets.complete and targets.functions and call.is_positional):
            return None
        callees = [frame.enter(call.origin, function) for function in targets.functions]
        if any(each.site is not call or frame.program.reach(each.function).recursive for each in callees):
            return None
        # What a functor that the caller supplies does with the memory is in the caller's graph alone.
        return None if any(each.graph.invocations for each in callees) else callees

    def _objects_in(self, callee: Frame, frame: Frame, call: ir.Call) -> set[Object]:
        translation = translation_at(frame.graph, call, callee.function)
        touched = {cell.object for effects in callee.graph.effects.values() for cell, _ in effects}
        return {
            object_
            for object_ in touched
            if object_.region in (Region.POINTEE, Region.REACHABLE)
            and any(cell.object in self.objects[frame] for cell in translation.of(Cell(object_)))
        }

    def _in_library(self, path: tuple[Step, ...], call: ir.Call, ways: list[bool]) -> Iterator[MemoryAccess]:
        frame, known = path[-1][0], library_function(call.callee)
        operands = [*call.arguments, *filter(None, [call.receiver])]
        given = [(position, each) for position, each in enumerate(operands) if self.points_into(frame, each.value)]
        if known is None or not given:
            yield from (MemoryAccess(path, call.origin, writes, None, None, Poly(1)) for writes in ways)
            return
        for position, (pointer, is_address, is_const) in given:
            if is_address:
                is_assigned = call.origin.name == "operator=" and position == len(call.arguments)
                own = [False] if is_const else [True] if is_assigned else ways
                yield from self._to_lvalue(path, pointer, pointer.origin, own)
                continue
            use = known.use_of(position)
            size = _bytes_touched(frame, call, pointer, use)
            for writes in {Use.READS: [False], Use.FORMATS: [False], Use.WRITES: [True]}.get(use, ways):
                if size is None:
                    yield MemoryAccess(path, call.origin, writes, None, None, Poly(1))
                else:
                    yield MemoryAccess(path, call.origin, writes, pointer, frame.of(pointer), size)


def _size_at(frame: Frame, address: ir.Instruction) -> Poly | None:
    """Of the object there."""
    if isinstance(address, ir.Param) and frame.caller and frame.site and frame.site.receiver:
        return _size_at(frame.caller, frame.site.receiver.value)
    is_lvalue = frame.body.addresses.get(address.origin) is address
    type_ = type_of(address.origin) if is_lvalue else type_of(address.origin).pointee
    type_ = address.element if isinstance(address, ir.Index) else type_
    return frame.size_of(type_) if type_.spelling else None


def _bytes_touched(frame: Frame, call: ir.Call, pointer: ir.Instruction, use: Use) -> Poly | None:
    element = frame.size_of(type_of(pointer.origin).pointee)
    if "mem" in call.origin.name and len(call.arguments) == 3:
        length = frame.operand(call.arguments[2], call)
        count = length.folded().divided(element.folded())
        return element * count if count is not None and count.constant else length
    return element if use is Use.UPDATES_ATOMICALLY or call.origin.name.startswith(("__ld", "__st")) else None


def path_to(frame: Frame) -> tuple[Step, ...]:
    """The calls that lead to a frame, outermost first."""
    if frame.caller is None or frame.call is None or frame.launch:
        return ()
    return (*path_to(frame.caller), (frame.caller, frame.site or frame.caller.body.end_of(frame.call)))


def outermost(frame: Frame) -> Frame:
    """That of the kernel, unless the function's callers are out of sight."""
    return outermost(frame.caller) if frame.caller and not frame.launch else frame


def is_input(frame: Frame, address: ir.Instruction) -> bool:
    """It is behind a parameter through which the kernel only reads."""
    return _is_parameter_for(frame, address, {Action.READ, Action.ALIGN, Action.GLOBAL_ONLY})


def is_output(frame: Frame, address: ir.Instruction) -> bool:
    """It is behind a parameter through which the kernel only writes."""
    return _is_parameter_for(frame, address, {Action.WRITE, Action.CLEAR, Action.ALIGN})


def _is_parameter_for(frame: Frame, address: ir.Instruction, allowed: set[Action]) -> bool:
    actions = _actions_on_parameters(frame.program, outermost(frame))
    places = [place.identity for cell in frame.graph.targets(address) for place in frame.places(cell)]
    return bool(places) and all(place in actions and actions[place] <= allowed for place in places)


@memoised
def _actions_on_parameters(_: Program, kernel: Frame) -> dict[Hashable, set[Action]]:
    found: dict[Hashable, set[Action]] = {}
    for effects in kernel.graph.effects.values() if kernel.function.is_kernel else ():
        for cell, effect in effects:
            for place in kernel.places(cell) if cell.object.is_callers else ():
                found.setdefault(place.identity, set()).add(effect.action)
    return found
