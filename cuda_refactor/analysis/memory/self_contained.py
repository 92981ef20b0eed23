"""Whether an object can change only through the mentions of its variable."""

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Role, TypeKind
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import types_of

from .access import Access, access


def is_self_contained(program: Program, declaration: Node) -> bool:
    """Its fields are independent, and its construction leaves its address nowhere."""
    type_ = declaration.type.value.scalar
    if type_.is_arithmetic or type_.kind is TypeKind.POINTER:
        return True
    types = (types_of(program, declaration) or []) if type_.is_dependent else [type_]
    if not all(each.value.scalar.has_independent_fields for each in types):
        return False
    makers = [
        node for node in declaration.walk() if node is declaration or node.type.scalar.canonical == type_.canonical
    ]
    calls = [
        (node, call) for node in makers for call in program.implicit_calls(node) if call.role is not Role.DESTRUCTOR
    ]
    if any(call.callee is None for _, call in calls):
        return False
    return not any(_leaks_this(program, function) for function in program.run_by(*makers) if _is_constructor(function))


def _is_constructor(function: Function) -> bool:
    return function.is_special and not function.name.startswith(("~", "operator"))


@memoised
def _leaks_this(program: Program, constructor: Function) -> bool:
    uses = [node.parent for node in constructor.root.find(Kind.THIS)]
    is_direct = all(use.kind is Kind.MEMBER and access(program, use) is not Access.ALIAS for use in uses)
    return not is_direct or any(call.callee is None for call in program.implicit_calls(constructor.root))
