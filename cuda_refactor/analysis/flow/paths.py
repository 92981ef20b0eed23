"""What can run after what."""

from collections.abc import Callable, Iterator

from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Block, Instruction, Loop, Node, Return
from cuda_refactor.lowering.function import body_of
from cuda_refactor.program.calls import lambda_called, reachable
from cuda_refactor.program.program import Program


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
    return reachable(values, lambda value: value.operands)


def can_repeat(program: Program, node: Node) -> bool:
    """Whether one call of the function can evaluate `node` twice."""
    start = body_of(program, node.function).start_of(node)
    return start.block.loop is not None or (node.function.has_unknown_flow and start in reachable_after(start))


def code_run_by(program: Program, node: Node) -> list[Instruction]:
    """The node's instructions, and those of the functions and lambdas that it can run."""
    body = body_of(program, node.function)
    lambdas = [each for inner in node.walk() if (closure := lambda_called(inner)) for each in body.code_of(closure)]
    functions = dict.fromkeys(program.run_by(*node.walk()))
    return [*body.code_of(node), *lambdas, *(each for f in functions for each in body_of(program, f).instructions)]
