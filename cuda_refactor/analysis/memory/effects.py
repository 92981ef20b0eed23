"""Whether evaluating an expression does anything but yield a value."""

from cuda_refactor.analysis.memory.pointers.cells import WRITES, Action, Cell, Region
from cuda_refactor.analysis.memory.pointers.graph import PointsTo
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import Role
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

_OBSERVABLE = (*WRITES, Action.FREE, Action.OTHER)


def side_effect(program: Program, node: Node) -> Node | None:
    """The first part of `node` that may change something, apart from its own temporaries."""
    body = body_of(program, node.function)
    home = body.start_of(node).block.closure
    code = (each for each in body.code_of(node) if each.block.closure is home)
    found = next((each for each in code if has_effect(program, each)), None)
    destructors = (each for each in _destructor_calls(program, node.function) if node.contains(each.origin))
    found = found or next(destructors, None)  # they run later than their node
    return found.origin if found else None


@memoised
def _destructor_calls(program: Program, function: Function) -> list[ir.Instruction]:
    calls = (each for each in body_of(program, function).instructions if isinstance(each, ir.Call))
    return [call for call in calls if call.implicit and call.implicit.role is Role.DESTRUCTOR]


def has_effect(program: Program, instruction: ir.Instruction) -> bool:
    match instruction:
        case ir.Load():
            return instruction.type.volatile
        case ir.Store(address):
            return not _is_temporary(address)
        case ir.Call():
            graph = points_to(program, instruction.origin.function)
            effects = graph.effects_of(instruction)
            return any(
                effect.action in _OBSERVABLE and not _is_own(graph, instruction, cell) for cell, effect in effects
            )
        case _:
            return isinstance(
                instruction, ir.Alloc | ir.Free | ir.Launch | ir.Unknown | ir.Unseen | ir.Closure | ir.Trap
            )


def _is_temporary(address: ir.Instruction) -> bool:
    """Or a variable that is being declared."""
    part = address
    while isinstance(part, ir.Field | ir.Index):
        part = part.base
    if not isinstance(part, ir.Local):
        return False
    return part.variable is None or part.origin.function.declaration(part.variable) is part.origin


def _is_own(graph: PointsTo, call: ir.Call, cell: Cell) -> bool:
    """A temporary, the object that the call constructs, or a local of a lambda that it runs."""
    if cell.object.region is not Region.LOCAL:
        return False
    variable = graph.variables.get(cell.object.key) if isinstance(cell.object.key, int) else None
    declaration = graph.body.function.declaration(variable) if variable else None
    if declaration is None or declaration.contains(call.origin):
        return True
    home = graph.body.start_of(declaration).block.closure
    return home is not None and not home.contains(call.origin)
