"""What a piece of syntax runs, and how often."""

from cuda_refactor.ir.instructions import Instruction, Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.program.calls import lambda_called
from cuda_refactor.program.program import Program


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
