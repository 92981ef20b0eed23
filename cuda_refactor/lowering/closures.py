"""Lambdas. The body hangs off the place where the lambda is made, and names the captured variables directly."""

from cuda_refactor.ir.instructions import THIS, Closure, Fork, Instruction, Load, Local, Param, Return, Unknown, Unseen
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import ADDRESS, Variable

from . import implicit
from .builder import Builder
from .unknown import has_unseen_text
from .variables import receive


def closure(b: Builder, node: Node) -> Instruction:
    for capture in node.children[:-1]:
        if capture.kind is not Kind.VARIABLE and not _is_plain_capture(capture):
            operand = b.operand(capture)
            value = b.value_from(operand, capture) if capture.is_loaded else operand.value
            b.emit(Unknown("code that is not understood", (value,)), capture)
    start, after = len(b.body.instructions), b.new_block(node)
    outer, b.closure = b.closure, node
    b.end(Fork(), node, b.new_block(node), after)
    with b.leaving_to({Kind.RETURN: None}), b.scope():
        if has_unseen_text(b.function, node.span):
            b.emit(Unseen(None, node.span), node)
        for position, parameter in enumerate(each for each in node.children if each.kind is Kind.VARIABLE):
            receive(b, parameter, position)
        b.statement(node[-1])
    b.end(Return(None), node, then=after)
    b.closure = outer
    made = b.emit(Closure(_captures(b, node, b.body.instructions[start:]), type=node.type), node)
    if b.program.implicit_calls(node):  # of the objects that it copies
        copy = b.spilled(made, node)
        implicit.construct(b, node, copy, node.type, [node])
        implicit.destroy_at_end_of_scope(b, node, copy, node.type)
    return made


def _is_plain_capture(capture: Node) -> bool:
    """Unlike the value in `[q = p]`."""
    tokens = capture.source.tokens
    before = tokens.before(capture.outer.start)
    before = tokens.after(before, -1) if before.text in ("&", "*") else before
    return capture.kind in (Kind.NAME, Kind.THIS) and before.text in ("[", ",")


def _captures(b: Builder, node: Node, code: list[Instruction]) -> tuple[Instruction, ...]:
    """The value of each variable that the body only loads, and the address of the others."""
    changed = {operand for user in code if not isinstance(user, Load) for operand in user.operands}
    is_address: dict[Variable, bool] = {}
    for mention in (each for each in code if isinstance(each, Local)):
        declaration = b.function.declaration(mention.variable) if mention.variable else None
        if mention.variable and declaration and not node.contains(declaration):
            is_changed = mention in changed and not _only_loads_fields(mention)
            is_address[mention.variable] = is_address.get(mention.variable, False) or is_changed
    found: list[Instruction] = []
    for variable, by_address in is_address.items():
        address = b.variable(variable, node)
        found.append(address if by_address else b.emit(Load(address, type=variable.type), node))
    if node.find(Kind.THIS):
        found.append(b.emit(Param(THIS, type=ADDRESS), node))
    return tuple(found)


def _only_loads_fields(mention: Local) -> bool:
    use = mention.origin
    while use.parent.is_op(Kind.MEMBER, "."):
        use = use.parent
    return use is not mention.origin and use.is_loaded
