"""Functions that allocate for their callers: `make_vector(n)`, `allocate(n, &rows)`, `queue.init(n)`, constructors."""

from dataclasses import replace

from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.memory.pointers.flow import POINTER, RESULT
from cuda_refactor.ir.instructions import THIS
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, is_null
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.classes import written_name
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

from ..obstacles import Obstacle
from .allocations import read_allocation, runs_on_device
from .buffers import Group, group_origins, require_one_at_a_time
from .overruns import require_no_overrun

_REMEDY = "let the caller provide the storage"


def is_handed_out(group: Group) -> bool:
    return bool(group.flow.exits) and not group.flow.escapes and not group.is_block_wide


def is_constructor(function: Function) -> bool:
    return function.is_special and written_name(function).isidentifier()


def taken_by_callers(program: Program, group: Group) -> list[Group]:
    """What becomes of the buffers after each call."""
    function, exits = group.buffers[0].origin.function, group.flow.exits
    for buffer in (buffer for buffer in group.buffers if not group.piles_up and can_repeat(program, buffer.repeated)):
        raise Obstacle("it goes to the caller, and one call can allocate it several times", buffer.origin, _REMEDY)
    if function in program.reach(function).recursive:
        raise Obstacle(f"it goes to the caller, and `{function.name}` is recursive", function.name_span, _REMEDY)
    calls = _constructions(program, function) if is_constructor(function) else _calls(program, function)
    if not calls or any(len(call.arguments) <= position for call in calls for position, _ in exits):
        raise Obstacle("it goes to callers that are out of sight", function.name_span, "add their folder to the paths")
    if not any(runs_on_device(call) for call in calls):
        raise Obstacle(f"only host code calls `{function.name}`", function.name_span, "drop its __device__")
    by_caller = [
        [call for call in calls if call.function is caller] for caller in dict.fromkeys(c.function for c in calls)
    ]
    taken = [each for own in by_caller for each in group_origins(program, own, group)]
    taken = [each.piled_up() for each in taken] if group.piles_up else taken
    return taken if _yields_nothing_else(function, group) else [_with_common_frees(function, each) for each in taken]


def _calls(program: Program, function: Function) -> list[Node]:
    uses = program.uses(function)
    for use in uses.unfollowed:
        raise Obstacle(f"it goes to the caller, and `{function.name}` is also {use.description}", use.span, _REMEDY)
    return uses.calls


def _constructions(program: Program, constructor: Function) -> list[Node]:
    """Those that can take another argument. A constructor's new parameter has a default for the rest."""
    calls: dict[Span, Node] = {}
    for unit in (constructor.unit, *program.some_users_of_class(constructor)):
        twins = (each for each in unit.functions if each.name_span == constructor.name_span)
        twin = constructor if unit is constructor.unit else next(twins, constructor)
        for user in (each for each in unit.functions if program.outline(each).may_spell(written_name(twin))):
            for call in user.calls:
                if call.kind is Kind.CONSTRUCT and program.targets(call).functions == (twin,) and _is_written_out(call):
                    calls.setdefault(call.span, call)
    return list(calls.values())


def _is_written_out(call: Node) -> bool:
    """`Stack s(n)`, `Stack{n}` or `Stack s`, unlike a conversion, a copy or an array."""
    last = call.source.tokens.before(call.span.end)
    is_cast = call.parent.kind is Kind.CAST and call.parent.exact and call.text.startswith(call.type.spelling)
    if call.type.kind is not TypeKind.RECORD or not (call.exact or call.statement.exact):
        return False
    if call.children or last.text in (")", "}"):
        is_closed = last.text in (")", "}") and all(argument.outer.end <= last.start for argument in call.children)
        return is_closed and (call.exact or is_cast)
    return call.parent.variable is not None and call.parent.variable.name == last.text


def _yields_nothing_else(function: Function, group: Group) -> bool:
    """Whether a call leaves these buffers, or null, in the one place that it sets, and reads nothing that was there."""
    flow, positions = group.flow, {position for position, _ in group.flow.exits}
    values = [statement[0] for statement in function.root.find(Kind.RETURN) if statement.children]
    returns_others = RESULT in positions and not all(
        value in flow.alias_expressions or is_null(value) for value in values
    )
    for parameter in (holder for holder in flow.alias_variables if holder in function.parameters):
        first = function.mentions(parameter)[0].statement
        is_set_first = (
            first.parent is function.body and first.is_op(Kind.ASSIGN, "=") and first[0] in flow.alias_expressions
        )
        is_fresh = any(first.contains(buffer.origin) for buffer in group.buffers)
        if function.parameters.index(parameter) not in positions or not is_set_first or not is_fresh:
            return False
    is_mixed = returns_others or flow.has_other_sources or group.is_mixed or not has_no_ifdef(function.body)
    return len(positions) == 1 and THIS not in positions and not is_mixed


def _with_common_frees(function: Function, taken: Group) -> Group:
    obstacle = Obstacle(f"`{function.name}` can also leave other memory in its place", function.name_span, _REMEDY)
    return replace(taken, flow=taken.flow.with_common_frees(obstacle), is_mixed=True)


def require_one_call_at_a_time(program: Program, group: Group, taken: Group) -> None:
    """The caller is done with what it gets before the same call runs again, and stays within it."""
    first = group.buffers[0].origin
    for result in taken.buffers:
        require_one_at_a_time(program, result, taken, replaces_target=not taken.is_mixed)
        if result.rows and is_handed_out(taken):
            raise Obstacle("each pass of this loop keeps the buffer that it gets", result.origin)
        is_plain = len(group.buffers) == 1 and group.flow.exits == [(RESULT, POINTER)] and not taken.is_mixed
        if is_plain and not program.targets(first).functions:
            require_no_overrun(program, read_allocation(first), result)
