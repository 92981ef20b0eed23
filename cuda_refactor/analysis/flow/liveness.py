"""Whether a variable's value can still be read."""

from collections.abc import Collection

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_built_with
from cuda_refactor.model.types import TypeKind, Variable

from .cfg import step_of, steps_after


def next_read(variable: Variable, after: Node, ignored: Collection[Node] = ()) -> Node | None:
    """A mention that can see the value that the variable has once `after` has run, or its destructor."""
    function = after.function
    declaration = function.declaration(variable)
    if declaration and variable.type.scalar.has_destructor:
        return declaration
    overwrites = {step_of(declaration)} if declaration else set()
    reads: dict[Node, Node] = {}
    for mention in function.mentions(variable):
        step = step_of(mention)
        if mention.enclosing(Kind.LAMBDA) is not (declaration.enclosing(Kind.LAMBDA) if declaration else None):
            return mention
        if (
            mention.parent.is_op(Kind.ASSIGN, "=")
            and mention.position == 0
            and variable.type.kind is not TypeKind.REFERENCE
        ):
            if step is mention.parent and is_built_with(step, after):
                overwrites.add(step)
        elif mention.parent.is_op(Kind.UNARY, "&"):
            return mention
        elif not any(region.contains(mention) for region in ignored) and not (
            declaration and step is step_of(declaration)
        ):
            reads[step] = mention
    return next((reads[step] for step in steps_after(after, overwrites.__contains__) if step in reads), None)
