"""Reads of a local variable that do not name it."""

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import whole_use
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.program import Program

from .access import parameter_type, returns_a_reference
from .pointers import THIS, summary_of


def hidden_reader(program: Program, variable: Variable, at: Node) -> Node | None:
    """A mention up to `at` that lets a lambda or a reference, which may be `const`, read the variable later."""
    declaration = at.function.declaration(variable)
    home = declaration.enclosing(Kind.LAMBDA) if declaration else None
    mentions = (mention for mention in at.function.mentions(variable) if mention.index < at.index)
    return next((each for each in mentions if each.enclosing(Kind.LAMBDA) is not home or is_held(program, each)), None)


def is_held(program: Program, lvalue: Node) -> bool:
    """Whether a reference to it may outlive the expression."""
    lvalue = whole_use(lvalue)
    user = lvalue.parent
    if lvalue.is_loaded or lvalue.enclosing(Kind.SIZEOF):
        return False
    if user.kind is Kind.VARIABLE:
        return user.type.kind is TypeKind.REFERENCE or bool(user.variable and "&" in user.variable.type.spelling)
    if user.kind is Kind.INIT_LIST:
        return not user.type.scalar.has_independent_fields or not (user.type.plain or lvalue.type.is_dependent)
    if user.kind in (Kind.CALL, Kind.CONSTRUCT):
        return _is_kept_by_call(program, lvalue)
    if user.kind is Kind.RETURN:
        return returns_a_reference(user)
    is_passed_on = user.kind is Kind.CAST or (
        lvalue.position > 0 and (user.kind is Kind.CONDITIONAL or user.is_op(Kind.BINARY, ","))
    )
    return is_held(program, user) if is_passed_on else user.kind is Kind.OPAQUE


def _is_kept_by_call(program: Program, lvalue: Node) -> bool:
    call = lvalue.parent
    is_object = lvalue not in call.arguments
    if (call.callee and call.callee.is_implicit) or (is_object and call.op != "."):
        return False
    taken_as = None if is_object else parameter_type(program, lvalue)
    if not is_object and (taken_as is None or taken_as.kind not in (TypeKind.REFERENCE, TypeKind.UNKNOWN)):
        return False
    if program.calls_unknown(call):
        return True
    position = THIS if is_object else call.arguments.index(lvalue)
    flows = [summary_of(program, function, position) for function in program.targets(call).functions]
    if any(flow is None or flow.obstacles or flow.stores or any(path for _, path in flow.returns) for flow in flows):
        return True
    is_returned = not flows or any(flow and flow.returns for flow in flows)  # as by `std::min`
    return is_returned and is_held(program, call)
