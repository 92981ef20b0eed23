"""Walks over the control-flow graph and over operands."""

from collections.abc import Callable, Iterator

from .body import Body
from .instructions import Block, Instruction, Loop, Return


def reachable_after(
    start: Instruction, stops: Callable[[Instruction], bool] = lambda _: False
) -> Iterator[Instruction]:
    """Every instruction that can run later, nearest first. One that `stops` is included, but not passed."""
    block = start.block
    pending = [(block, block.instructions[block.instructions.index(start) + 1 :])]
    seen: set[Block] = set()
    while pending:
        block, code = pending.pop(0)
        for instruction in code:
            yield instruction
            if stops(instruction):
                break
        else:
            fresh = [successor for successor in block.successors if successor not in seen]
            seen.update(fresh)
            pending += [(successor, successor.instructions) for successor in fresh]


def loops_around(block: Block) -> list[Loop]:
    """Innermost first."""
    found, loop = [], block.loop
    while loop:
        found.append(loop)
        loop = loop.parent
    return found


def exits_of(body: Body, loop: Loop) -> list[Instruction]:
    """The terminators by which control leaves a loop, other than its test."""
    ends = (block.instructions[-1] for block in body.dominators.order if loop.contains(block))
    own = (end for end in ends if end is not loop.test and end.block.closure is loop.header.closure)
    return [end for end in own if isinstance(end, Return) or not all(map(loop.contains, end.block.successors))]


def inputs_of(*values: Instruction) -> list[Instruction]:
    """These instructions and their operands at any depth, without going through memory."""
    found, pending = dict.fromkeys(values), list(values)
    while pending:
        fresh = [operand for operand in pending.pop().operands if operand not in found]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return list(found)
