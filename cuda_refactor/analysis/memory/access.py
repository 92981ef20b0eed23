"""How an expression uses the object that it names, as the uses of its address show."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import product

from cuda_refactor.analysis.memory.pointers.cells import WRITES, Action, Cell, Object, Region, Summary, pointee
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.library import library_function
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from .pointers.calls import targets_of
from .pointers.solver import summary_of


class Access(Enum):
    READ = auto()
    WRITE = auto()
    UPDATE = auto()
    ALIAS = auto()
    """An address or a reference is taken, or the use is not understood."""
    UNEVALUATED = auto()


def access(program: Program, node: Node) -> Access:
    """How the lvalue `node`, or a part of it, is used. Only what is known to read counts as a read."""
    body = body_of(program, node.function)
    if node not in body.addresses:
        return Access.READ if node in body.values else Access.UNEVALUATED
    uses = list(_uses(body, body.addresses[node]))
    kinds = [_kind(program, user, address) for user, address in uses]
    if Access.ALIAS in kinds or kinds.count(Access.WRITE) > 1:
        return Access.ALIAS
    if Access.WRITE not in kinds:
        return Access.READ
    return Access.WRITE if kinds[0] is Access.WRITE else Access.UPDATE


def _uses(body: Body, address: ir.Instruction) -> Iterator[tuple[ir.Instruction, ir.Instruction]]:
    """Each user of an object or of a part of it, with the address that it uses."""
    for user in body.users.get(address, ()):
        if (
            isinstance(user, ir.Field)
            or (isinstance(user, ir.Index) and body.addresses.get(user.origin) is user)
            or (isinstance(user, ir.Convert) and user.origin is address.origin)
        ):
            yield from _uses(body, user)
        elif isinstance(user, ir.Phi) and user.origin in body.addresses:
            yield from ((user if isinstance(each, ir.Store) else each, used) for each, used in _uses(body, user))
        else:
            yield user, address


def _kind(program: Program, user: ir.Instruction, address: ir.Instruction) -> Access:
    match user:
        case ir.Load():
            return Access.READ
        case ir.Store(_, value) if value is not address:
            return Access.WRITE
        case ir.Store(ir.Local(_, variable)) if variable and variable.type.kind is TypeKind.REFERENCE:
            is_constant = variable.type.value.const and type_of(address.origin).has_independent_fields
            return Access.READ if is_constant else Access.ALIAS
        case ir.Call():
            return Access.READ if _only_reads(program, user, address) else Access.ALIAS
        case _:
            return Access.ALIAS


def _given(call: ir.Call, address: ir.Instruction) -> list[tuple[int, ir.Operand]]:
    operands = [*enumerate(call.arguments), *([(ir.THIS, call.receiver)] if call.receiver else [])]
    return [(position, operand) for position, operand in operands if operand.value is address]


def _only_reads(program: Program, call: ir.Call, address: ir.Instruction) -> bool:
    """It takes the object by value or as `const`, or is a method that changes nothing."""
    for position, operand in _given(call, address):
        if not operand.is_address:
            return False
        if operand.is_const or (position == ir.THIS and call.callee is None and not call.implicit):
            continue
        known = library_function(call.callee)
        targets = targets_of(program, call)
        if not targets.complete or (call.callee and call.callee.library and not (known and known.takes_copies)):
            return False
        is_resolved = call.callee is not None and call.callee.parameters is not None
        if (is_resolved and position != ir.THIS) or not (targets.functions or known):
            return False
        if not all(_is_read_by(program, each, position, call) for each in targets.functions):
            return False
    return True


def _is_read_by(program: Program, function: Function, position: int, call: ir.Call) -> bool:
    if position == ir.THIS:
        return not _is_touched(summary_of(program, function), position, (*WRITES, Action.LEAK, Action.FREE))
    taken_as = [
        each.type
        for each in (function.parameters[position : position + 1] if call.is_positional else function.parameters)
    ]
    is_variadic = not taken_as or any("..." in each.spelling for each in taken_as)
    return not is_variadic and all(each.kind is not TypeKind.REFERENCE or each.value.const for each in taken_as)


def _is_touched(summary: Summary, position: int, actions: tuple[Action, ...]) -> bool:
    """Whether the callee does one of these to the object at this position, or keeps or returns its address."""
    given = pointee(Cell(Object(Region.ARGUMENT, position))).object
    kept = [*(value for _, value in summary.stores), *summary.result]
    return any(cell.object == given and effect.action in actions for cell, effect in summary.effects) or any(
        cell.object == given and not cell.is_contents for cell in kept
    )


def is_bound_to_reference(program: Program, argument: Node) -> bool:
    """Whether a callee may get the object itself. An array may then not decay to a pointer."""
    position = argument.parent.arguments.index(argument)
    for call in (each for each in body_of(program, argument.function).calls_at(argument.parent) if not each.implicit):
        targets, parameters = targets_of(program, call), call.callee.parameters if call.callee else None
        if parameters is None:
            parameters = tuple(
                each.type for function in targets.functions for each in function.parameters[position:][:1]
            )
            known = library_function(call.callee)
            if not targets.complete or (call.callee and call.callee.library and not (known and known.takes_copies)):
                return True
            return any(each.kind is TypeKind.REFERENCE for each in parameters)
        return any(each.kind is TypeKind.REFERENCE for each in parameters[position:][:1])
    return False


def is_kept(program: Program, address: ir.Instruction) -> bool:
    """Whether the address can outlive the expression that takes it."""
    body = body_of(program, address.origin.function)
    for user, used in _uses(body, address):
        if isinstance(user, ir.Load) or (isinstance(user, ir.Store) and user.value is not used):
            continue
        if not isinstance(user, ir.Call) or _is_kept_by(program, user, used):
            return True
    return False


def _is_kept_by(program: Program, call: ir.Call, address: ir.Instruction) -> bool:
    targets = targets_of(program, call)
    if not targets.complete or (call.callee and call.callee.library and not library_function(call.callee)):
        return True
    for (position, _), function in product(_given(call, address), targets.functions):
        summary = summary_of(program, function)
        is_copied = (
            0 <= position < len(function.parameters)
            and function.parameters[position].type.kind is not TypeKind.REFERENCE
        )
        if summary.returns_address and not is_kept(program, call):
            summary = summary._replace(result=frozenset())
        if not call.is_positional or (not is_copied and _is_touched(summary, position, (Action.LEAK,))):
            return True
    return False


def changes(program: Program, variable: Variable, within: Node) -> list[Node]:
    """The mentions under `within` that may change the variable."""
    return [node for node in _all_changes(program, (within.function, variable)) if within.contains(node)]


@memoised
def _all_changes(program: Program, place: tuple[Function, Variable]) -> list[Node]:
    function, variable = place
    return [
        node for node in function.mentions(variable) if access(program, node) not in (Access.READ, Access.UNEVALUATED)
    ]


def never_changes(program: Program, variable: Variable, home: Node) -> bool:
    """For an automatic variable: it keeps its first value, in every configuration."""
    if not variable.is_automatic or variable.type.volatile or variable.type.kind is TypeKind.REFERENCE:
        return False
    unseen = program.mentions(home.function).may_change_unseen(variable)
    return not unseen and not changes(program, variable, home.function.root)


def only_value(program: Program, function: Function, variable: Variable) -> Node | None:
    """The one expression, apart from null, that a local pointer is ever set to."""
    body = body_of(program, function)
    accesses = body.registers.get(body.slots.get(variable, -1), [])
    values = [each.value for each in accesses if isinstance(each, ir.Store) and not ir.is_zero(each.value)]
    is_whole = len(values) == 1 and body.values.get(values[0].origin) is values[0]
    return values[0].origin if is_whole and not isinstance(values[0], ir.Param) else None
