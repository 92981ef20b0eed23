"""Lowers a whole function."""

from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import THIS, Instruction, Operand, Param, Return
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import ADDRESS, UNKNOWN_TYPE
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program
from cuda_refactor.project.recursion import deep_recursion

from . import implicit
from .builder import Builder
from .expressions import expression
from .objects import initialise, member_of
from .statements import link_gotos, statement
from .unknown import unseen_text
from .variables import receive


class _Lowering(Builder):
    def operand(self, node: Node, as_value: bool = False) -> Operand:
        return expression(self, node, as_value)

    def statement(self, node: Node) -> None:
        statement(self, node)


@memoised
def body_of(program: Program, function: Function) -> Body:
    """A template is lowered once, as it is written, with the implicit calls of all its instantiations."""
    b, root = _Lowering(program, function), function.root
    with deep_recursion(), b.scope():
        parameters = [child for child in root.children if child.kind is Kind.VARIABLE]
        for position, parameter in enumerate(parameters):
            receive(b, parameter, position)
        unseen_text(b)
        if function.is_special:
            _initialise_members(b, root.children[len(parameters) : -1])
        b.statement(function.body)
    b.end(Return(None), root, then=b.block)
    link_gotos(b)
    b.body.extents[root] = range(len(b.body.instructions))
    return b.body


def _initialise_members(b: Builder, values: list[Node]) -> None:
    root = b.function.root
    this: Instruction = b.emit(Param(THIS, type=ADDRESS), root)
    implicit.construct(b, root, this, UNKNOWN_TYPE)
    for value in sorted(values, key=lambda each: each.initialises.offset if each.initialises else -1):
        member = value.initialises  # none for a base, or another constructor of the class
        address = member_of(b, this, member.name, [root.type], value) if member else this
        with b.scope():
            type_ = member.type if member else value.type
            implicit.bind_references(b, value, type_, initialise(b, address, type_, value, value))
