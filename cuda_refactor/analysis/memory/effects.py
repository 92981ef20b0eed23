"""Whether evaluating an expression does anything but yield a value."""

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, root_variable
from cuda_refactor.model.types import Callee, Role, TypeKind
from cuda_refactor.program.calls import lambda_called
from cuda_refactor.program.library import library_function
from cuda_refactor.program.linker import Targets
from cuda_refactor.program.program import Program

_WITHOUT_EFFECT = {
    *(Kind.FUNCTION, Kind.BLOCK, Kind.DECLARATION, Kind.VARIABLE, Kind.IF, Kind.FOR, Kind.WHILE, Kind.DO),
    *(Kind.RANGE_FOR, Kind.SWITCH, Kind.CASE, Kind.LABEL, Kind.GOTO, Kind.RETURN, Kind.BREAK, Kind.CONTINUE),
    *(Kind.EMPTY, Kind.LITERAL, Kind.NULL, Kind.NAME, Kind.FUNCTION_NAME, Kind.BUILTIN, Kind.THIS, Kind.MEMBER),
    *(Kind.INDEX, Kind.UNARY, Kind.BINARY, Kind.CONDITIONAL, Kind.CAST, Kind.SIZEOF, Kind.INIT_LIST),
}
_MAX_DEPTH = 16


def side_effect(program: Program, node: Node, visiting: tuple[Function, ...] = ()) -> Node | None:
    """The first part of `node` that may change something. In a callee, changes to its own locals do not count."""
    return next((part for part in node.walk() if has_own_effect(program, part, visiting)), None)


def has_own_effect(program: Program, node: Node, visiting: tuple[Function, ...] = ()) -> bool:
    """Whatever its operands do."""
    if node.type.volatile or has_implicit_effect(program, node, visiting):
        return True
    if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS):
        target = root_variable(node[0])
        return not (visiting and target and target.is_automatic and target.type.kind is not TypeKind.REFERENCE)
    if closure := lambda_called(node):
        return _lambda_has_effect(program, closure, visiting)
    if node.kind is Kind.CONSTRUCT and node.callee is None:
        return node.type.kind is not TypeKind.PARAMETER
    if node.kind in (Kind.CALL, Kind.CONSTRUCT):
        return not _is_pure(program, node.callee, program.targets(node), visiting)
    return node.kind not in _WITHOUT_EFFECT and node.value is None


def _lambda_has_effect(program: Program, closure: Node, visiting: tuple[Function, ...]) -> bool:
    """Changes to its own locals do not count, unlike those to what it captures."""
    function, span = closure.function, closure.span
    own = {node.variable for node in closure.find(Kind.VARIABLE) if node.type.kind is not TypeKind.REFERENCE}
    is_seen = not function.source.directives.branches_within(span.start, span.end) and not any(
        span.covers(problem.span) for problem in function.unit.problems
    )
    if not is_seen or len(visiting) >= _MAX_DEPTH:
        return True
    stores = (node for node in closure[-1].walk() if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS))
    changes_capture = any(root_variable(store[0]) not in own for store in stores)
    return changes_capture or side_effect(program, closure[-1], (*visiting, function)) is not None


def has_implicit_effect(program: Program, node: Node, visiting: tuple[Function, ...] = ()) -> bool:
    """A destructor counts whatever it does, as it runs later than its node."""
    return any(
        call.role is Role.DESTRUCTOR
        or not _is_pure(program, call.callee, program.implicit_targets(node, call), visiting)
        for call in program.implicit_calls(node)
        if call.role is not Role.TARGET
    )


def _is_pure(program: Program, callee: Callee | None, targets: Targets, visiting: tuple[Function, ...]) -> bool:
    if callee is None or callee.is_implicit:
        return callee is not None
    known = library_function(callee)
    if callee.library and not (known and (known.is_pure or known.is_observer)):
        return False
    return targets.complete and all(
        function not in visiting
        and len(visiting) < _MAX_DEPTH
        and not function.source.directives.branches_within(function.span.start, function.span.end)
        and not function.problems
        and side_effect(program, function.root, (*visiting, function)) is None
        for function in targets.functions
    )
