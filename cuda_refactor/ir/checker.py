"""What holds of all IR. The tests check every function of every fixture."""

from collections.abc import Iterator

from .body import Body
from .instructions import TERMINATORS, Block, Branch, Fork, Instruction, Jump, Phi

_SUCCESSORS = {Jump: 1, Branch: 2}


def violations(body: Body) -> Iterator[str]:
    for block in body.blocks:
        yield from (f"b{block.number} {fault}" for fault in _of_block(block))
    for position, instruction in enumerate(body.instructions):
        if instruction.index != position or instruction.origin.function is not body.function:
            yield f"%{position} is misplaced"
        for operand in instruction.operands:
            if not _is_available(body, operand, instruction):
                yield f"%{operand.index} does not dominate its use in %{position}"


def _of_block(block: Block) -> Iterator[str]:
    ends = [each for each in block.instructions if isinstance(each, TERMINATORS)]
    if not ends or ends != block.instructions[-1:]:
        yield "does not end in its only terminator"
    elif not isinstance(ends[0], Fork) and len(block.successors) != _SUCCESSORS.get(type(ends[0]), 0):
        yield "has the wrong number of successors"
    if any(block not in successor.predecessors for successor in block.successors):
        yield "is missing from a successor's predecessors"
    if any(each.block is not block for each in block.instructions):
        yield "has an instruction of another block"


def _is_available(body: Body, operand: Instruction, user: Instruction) -> bool:
    if isinstance(user, Phi) or user.block not in body.dominators.parent:
        return operand.index < user.index
    return operand.index < user.index and body.dominators.dominates(operand.block, user.block)
