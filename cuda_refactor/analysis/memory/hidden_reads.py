"""Reads of a local variable that do not name it."""

from cuda_refactor.ir.instructions import Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import Variable
from cuda_refactor.program.program import Program

from .access import is_kept


def hidden_reader(program: Program, variable: Variable, at: Node) -> Node | None:
    """A mention up to `at` that lets a lambda or a reference, which may be `const`, read the variable later."""
    body, declaration = body_of(program, at.function), at.function.declaration(variable)
    home = body.start_of(declaration).block.closure if declaration else None
    mentions = (mention for mention in at.function.mentions(variable) if mention.index < at.index)
    return next(
        (each for each in mentions if body.start_of(each).block.closure is not home or is_held(program, each)), None
    )


def is_held(program: Program, lvalue: Node) -> bool:
    """Whether a reference to it may outlive the expression."""
    address = body_of(program, lvalue.function).addresses.get(lvalue)
    return address is not None and is_kept(program, address)
