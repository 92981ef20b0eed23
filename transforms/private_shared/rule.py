from collections.abc import Iterator

from cuda_refactor.analysis.flow.accesses import Accesses, MemoryAccess
from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.shared_memory import is_fully_seen, shared_variables
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.declarations import declare, written_type
from cuda_refactor.findings.edit import replace, replace_statement, surround
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import inputs_of
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.library_calls import is_barrier
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types

from .elements import differs_between_builds, elements_of, may_reach_a_neighbour
from .fusing import may_fuse
from .slots import is_linear, is_own_at, is_own_by_its_shape

NAME = "private-shared"
_LARGEST_ELEMENT = 16


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame = Frame(program, function)
    for declaration in function.root.find(Kind.VARIABLE) if function.is_kernel else ():
        array = declaration.variable
        if array and _is_candidate(program, declaration, array) and (finding := _check(frame, declaration, array)):
            yield finding


def _is_candidate(program: Program, declaration: Node, array: Variable) -> bool:
    """Inside a loop, a local would lose the value that the slot keeps from pass to pass."""
    kernel = declaration.function
    if array.storage is Storage.DYNAMIC_SHARED:
        if len(shared_variables(program, kernel, Storage.DYNAMIC_SHARED)) > 1 or not is_fully_seen(program, kernel):
            return False
    elif array.storage is not Storage.SHARED:
        return False
    is_whole = not program.mentions(kernel).hidden(array) and not declaration.enclosing(Kind.LAMBDA)
    is_plain = array.type.kind is TypeKind.ARRAY and not array.type.scalar.volatile
    return is_plain and is_whole and not can_repeat(program, declaration)


def _check(frame: Frame, declaration: Node, array: Variable) -> Finding | None:
    program, kernel = frame.program, frame.function
    elements = elements_of(program, kernel, array)
    slots = {frame.location(element).folded() - frame.variable_address(array) for element in elements}
    if len(slots) != 1 or all(access(program, element) is Access.WRITE for element in elements):
        return None
    slot = slots.pop()
    if not is_linear(slot) or not _is_small(program, kernel, array):
        return None
    flow = trace_variable(program, kernel, array)
    if may_reach_a_neighbour(flow, array) or differs_between_builds(program, elements):
        return None
    doubts = []
    if launches := under_launches(program, kernel):
        if not all(is_own_at(launch, slot) for launch in launches):
            return None
    elif is_own_by_its_shape(program, kernel, array, slot):
        doubts.append(f"not all launches of `{kernel.name}` are in sight: assumes no axes but those that it uses")
    else:
        return None
    accesses = Accesses(frame, flow.objects)
    if may_fuse(frame, accesses):
        doubts.append("assumes that the last bits may change: the compiler may now fuse a stored product into a sum")
    if any(map(_holds_load_over_barrier, accesses.all)):
        doubts.append("assumes that it is no slower once the wait for a load in the loop can move past the barrier")
    message = f"each thread touches only its own slot of `{array.name}`, so it can be a plain variable"
    try:
        return fixable(NAME, declaration, message, _fix(program, declaration, array, elements), doubts)
    except Obstacle as obstacle:
        return declined(NAME, declaration, message, obstacle)


def _holds_load_over_barrier(access: MemoryAccess) -> bool:
    """A store to shared memory has to wait for its value before a barrier. A register need not."""
    frame, store, loop = access.frame, access.instruction, access.instruction.block.loop
    if loop is None or not isinstance(store, ir.Store):
        return False
    loads = (each for each in inputs_of(store.value) if isinstance(each, ir.Load))
    is_from_global = any(cell.object.is_callers for load in loads for cell in frame.graph.targets(load.address))
    later = (each for each in frame.body.code_of(loop.origin) if each.index > store.index)
    return is_from_global and any(isinstance(each, ir.Call) and is_barrier(each.origin) for each in later)


def _is_small(program: Program, kernel: Function, array: Variable) -> bool:
    element = array.type.scalar
    types = concrete_types(program, kernel, element)
    if types is None:
        return element.kind is TypeKind.PARAMETER
    return all(type_.plain and (type_.size or 0) <= _LARGEST_ELEMENT for type_ in types)


def _fix(program: Program, declaration: Node, array: Variable, elements: list[Node]) -> Fix:
    statement = declaration.parent
    line = f"{declare(written_type(program, declaration.function.unit, array).text, array.name)};"
    edits = [replace(element, array.name) for element in elements]
    removed = _unused_indices(program, elements)
    if len(statement.children) == 1:
        edits.append(replace_statement(statement, [line]))
    else:
        edits += surround(statement, before=[line])
        removed.append(declaration)
    return Fix(tuple(edits), (RemovalRequest(tuple(removed)),) if removed else ())


def _unused_indices(program: Program, elements: list[Node]) -> list[Node]:
    """Declarations that only the subscripts needed, of which the compiler would warn."""
    kernel, unused = elements[0].function, []
    names = dict.fromkeys(node for element in elements for node in element.find(Kind.NAME))
    for variable in dict.fromkeys(name.variable for name in names):
        declaration = kernel.declaration(variable) if variable and variable.storage is Storage.LOCAL else None
        if variable and declaration and declaration.parent.exact and declaration.parent.parent.kind is Kind.BLOCK:
            is_needed = any(use not in names for use in kernel.mentions(variable))
            if (
                not is_needed
                and not program.mentions(kernel).hidden(variable)
                and not side_effect(program, declaration)
            ):
                unused.append(declaration)
    return unused
