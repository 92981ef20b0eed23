"""Whether a value can differ between the threads of a block, or between blocks."""

from collections.abc import Iterable
from enum import Flag, auto

from cuda_refactor.analysis.memory.pointers.cells import WRITES, Action, Region
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import inputs_of
from cuda_refactor.model.types import Storage
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from .guards import deciders


class Varies(Flag):
    NEVER = 0
    BY_BLOCK = auto()
    BY_THREAD = auto()


_ALWAYS = Varies.BY_BLOCK | Varies.BY_THREAD


def variation(frame: Frame, node: Node) -> Varies:
    """Ignores the order of instructions: a variable varies if anything that it is ever given does."""
    return _of(frame, frame.body.code_of(node), _slots(frame.program, frame))


def variation_of(frame: Frame, value: ir.Instruction) -> Varies:
    return _of(frame, inputs_of(value), _slots(frame.program, frame))


def _of(frame: Frame, code: Iterable[ir.Instruction], slots: dict[int, Varies]) -> Varies:
    result = Varies.NEVER
    for instruction in code:
        match instruction:
            case ir.Local(slot):
                result |= slots.get(slot, Varies.NEVER)
            case ir.Builtin(name):
                result |= {"threadIdx": Varies.BY_THREAD, "blockIdx": Varies.BY_BLOCK}.get(name[:-2], Varies.NEVER)
            case ir.Global(_, variable) if variable.storage in (Storage.SHARED, Storage.DYNAMIC_SHARED):
                result |= Varies.BY_BLOCK
            case ir.Param():
                result |= _of_argument(frame, instruction)
            case ir.Call() if any(effect.action is Action.VARY for _, effect in frame.graph.effects_of(instruction)):
                result |= _ALWAYS
            case ir.Alloc() | ir.Unknown() | ir.Unseen():
                result |= _ALWAYS
            case ir.Fork() if instruction.block.loop and instruction.block.loop.origin is instruction.origin:
                result |= _ALWAYS
    return result


def _of_argument(frame: Frame, parameter: ir.Param) -> Varies:
    if parameter.block.closure or parameter.position == ir.THIS:
        return _ALWAYS
    if frame.function.is_kernel:
        return Varies.NEVER
    given = frame.arguments[parameter.position : parameter.position + 1]
    return variation(frame.caller, given[0]) if frame.caller and given else _ALWAYS


@memoised
def _slots(_: Program, frame: Frame) -> dict[int, Varies]:
    body, graph = frame.body, frame.graph
    slots = {each.key: _ALWAYS for each in graph.leaked if each.region is Region.LOCAL and isinstance(each.key, int)}
    declared = {each.address.slot: each.block for each in body.instructions if isinstance(each, ir.Declare)}
    sources: list[tuple[int, list[ir.Instruction]]] = []
    for writer in body.instructions:
        written = {cell.object for cell, effect in graph.effects_of(writer) if effect.action in WRITES}
        for slot in (each.key for each in written if each.region is Region.LOCAL and isinstance(each.key, int)):
            is_temporary = slot not in graph.variables
            controls = [] if is_temporary else _controls(body, writer, declared.get(slot))
            sources.append((slot, inputs_of(writer, *controls)))
    changed = True
    while changed:
        before = dict(slots)
        for slot, code in sources:
            slots[slot] = slots.get(slot, Varies.NEVER) | _of(frame, code, slots)
        changed = slots != before
    return slots


def _controls(body: Body, writer: ir.Instruction, declared: ir.Block | None) -> list[ir.Instruction]:
    """The branches that decide whether the writer runs, other than those that the declaration is under too."""
    if writer.block is declared:
        return []
    shared = set(deciders(body, declared)) if declared else set()
    return [
        end for end in deciders(body, writer.block) if end not in shared and not _only_ends_threads(body, end, writer)
    ]


def _only_ends_threads(body: Body, branch: ir.Instruction, writer: ir.Instruction) -> bool:
    """Those that get past an early `return` still agree."""
    if branch.origin.contains(writer.origin):
        return False
    others = [each for each in branch.block.successors if not body.dominators.dominates(each, writer.block)]
    if len(others) != 1 or body.dominators.frontier.get(others[0]):
        return False
    return all(branch.origin.contains(block.origin) for block in reachable(others, lambda block: block.successors))
