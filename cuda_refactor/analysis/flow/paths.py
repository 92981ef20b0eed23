"""What can run after what."""

from collections.abc import Callable, Iterator

from cuda_refactor.ir.instructions import Block, Instruction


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


def is_in_cycle(instruction: Instruction) -> bool:
    return instruction.block.loop is not None or any(each is instruction for each in reachable_after(instruction))
