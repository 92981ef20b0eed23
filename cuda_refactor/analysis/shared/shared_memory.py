"""What shared memory a kernel already has."""

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types

from ..heap.kernel_limits import require_no_arena
from ..obstacles import Obstacle

DEFAULT_LIMIT = 48 * 1024
"""Static and dynamic bytes that a block gets without opting in, on every device."""


def is_dynamic_array(program: Program, function: Function, variable: Variable) -> bool:
    """nvcc gives an `extern __shared__` of known size storage of its own. A pointer never set was meant as an array."""
    if variable.storage is not Storage.DYNAMIC_SHARED:
        return False
    if variable.type.kind is not TypeKind.POINTER:
        tokens = program.tree.source(variable.span.path).tokens
        after = [tokens.after(tokens.at(variable.span.start), distance).text for distance in (1, 2)]
        has_length = variable.type.count is not None or (after[0] == "[" and after[1] != "]")
        is_single = variable.type.is_arithmetic or variable.type.kind in (TypeKind.RECORD, TypeKind.PARAMETER)
        return not has_length and not is_single
    users = function.unit.functions if variable.at_file_scope else [function]
    users = [user for user in users if program.mentions(user).spells(variable.name)]
    mentions = [mention for user in users for mention in user.mentions(variable)]
    is_set = any(node.parent.is_op(Kind.UNARY, "&") or _is_assigned(node) for node in mentions)
    return not is_set and not program.mentions(function).may_change_unseen(variable)


def _is_assigned(node: Node) -> bool:
    return node.parent.kind is Kind.ASSIGN and node.position == 0


def shared_variables(program: Program, kernel: Function, storage: Storage) -> list[tuple[Function, Variable]]:
    functions = program.reach(kernel).functions
    return [(f, variable) for f in functions for variable in f.variables if variable.storage is storage]


def is_fully_seen(program: Program, kernel: Function) -> bool:
    """Whether everything that the kernel can run is in sight, in every configuration."""
    reach = program.reach(kernel)
    for function in reach.functions:
        names = {f.name for f in function.unit.functions} | set(program.names(function.unit).qualified) | {"__shared__"}
        has_errors = bool(function.problems)
        if has_errors or any(word.text in names for word in program.mentions(function).inactive_words()):
            return False
    return not reach.unknown_calls


def may_use_dynamic(program: Program, kernel: Function) -> bool:
    if shared_variables(program, kernel, Storage.DYNAMIC_SHARED):
        return True
    uses = program.uses(kernel)
    never_gets_any = uses.is_closed and uses.launches and all(launch.passes_no_bytes for launch in uses.launches)
    return not (never_gets_any or is_fully_seen(program, kernel))


def require_size_unobserved(program: Program, kernel: Function) -> None:
    """Code that reads how much dynamic shared memory it was given would take added bytes for its own."""
    require_no_arena(kernel)
    for function in program.reach(kernel).functions:
        for statement in function.root.find(Kind.ASM):
            if "_smem_size" in statement.text:
                raise Obstacle(f"`{kernel.name}` reads the size of its shared memory", statement)


def room_without_opt_in(program: Program, kernel: Function) -> int:
    """The dynamic bytes that a launch can pass as it is."""
    return 0 if program.uses(kernel).sets_attributes else DEFAULT_LIMIT - (static_bytes(program, kernel) or 0)


def static_bytes(program: Program, kernel: Function) -> int | None:
    """An upper bound on the kernel's `__shared__` variables in every build, or None."""
    if not is_fully_seen(program, kernel):
        return None
    total = 0
    externs = shared_variables(program, kernel, Storage.DYNAMIC_SHARED)
    static = shared_variables(program, kernel, Storage.SHARED) + [
        v for v in externs if not is_dynamic_array(program, *v)
    ]
    for function, variable in dict.fromkeys(static):
        declaration, types = function.declaration(variable), concrete_types(program, function, variable.type)
        text = declaration.text if declaration else variable.name
        if types is None or program.names(function.unit).is_configurable(text):
            return None
        total += max(type_.size or 0 for type_ in types) + 16
    return total
