"""Whether a variable's value can still be read."""

from collections.abc import Collection

from cuda_refactor.analysis.memory.access import is_kept
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.program import Program


def next_read(program: Program, variable: Variable, after: Node, ignored: Collection[Node] = ()) -> Node | None:
    """A mention that can see the value that the variable has once `after` has run, or its destructor."""
    body = body_of(program, after.function)
    mentions = body.mentions.get(variable, [])
    declaration = after.function.declaration(variable)
    home = body.start_of(declaration).block.closure if declaration else None
    for mention in mentions:
        if mention.block.closure is not home or (
            mention.origin is not declaration and is_kept(program, mention) and variable.type.kind is not TypeKind.ARRAY
        ):
            return mention.origin

    def replaces(instruction: ir.Instruction) -> bool:
        return isinstance(instruction, ir.Declare | ir.Store) and instruction.address in own

    own = set(mentions)
    reads = {
        user: mention.origin
        for mention in mentions
        for user in body.users.get(mention, ())
        if not replaces(user) and not any(region.contains(mention.origin) for region in ignored)
    }
    return next((reads[each] for each in reachable_after(body.end_of(after), replaces) if each in reads), None)
