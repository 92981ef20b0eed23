"""The implicit calls of each node, in all instantiations of its function."""

from dataclasses import replace

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import ImplicitCall, Role, Type, TypeKind
from cuda_refactor.project.source import Span

_TOO_MANY = "what this means in the template's instantiations, which are too many to follow"


def depends_on_instantiation(node: Node) -> bool:
    """Whether the node can call anything that only an instantiation shows."""
    function = node.function
    if not function.template_parameters and not node.enclosing(Kind.LAMBDA):
        return False
    if node.kind is Kind.FUNCTION:
        return function.is_special
    lists = (child for child in node.children if child.kind in (Kind.OPAQUE, Kind.INIT_LIST))  # as in `Box box(t)`
    types = [each.type for each in (node, node.parent, *node.children, *(v for each in lists for v in each.children))]
    return any(type_.is_dependent for type_ in types) or (
        node.parent.kind is Kind.RETURN and function.result.is_dependent
    )


def instantiated(function: Function) -> dict[Node, list[ImplicitCall]]:
    """The calls that instantiations make and the template's text does not show."""
    known = function.unit.instantiated_calls
    if known is None:
        return _unknown(_TOO_MANY, [node for node in function.nodes if _may_be_object(node.type)])
    if function.template_parameters and function.symbol not in known.templates:
        objects = [node for node in function.nodes if _is_class_template(node.type)]
        return _unknown("a class template that has no instantiation in sight", objects)
    found: dict[Node, list[ImplicitCall]] = {}
    for span, calls in known.calls.items():
        for node in _innermost(function, span) if function.span.covers(span) else ():
            unseen = (call for call in calls if not _is_shown(call, node))
            found.setdefault(node, []).extend(call if span.covers(node.span) else _in_part(call) for call in unseen)
    return found


def _in_part(call: ImplicitCall) -> ImplicitCall:
    """A constructor inside `new T[n]` or a declaration makes the object. It does not convert the node's value."""
    return replace(call, role=Role.INITIALISER) if call.role is Role.CONVERSION else call


def _unknown(description: str, objects: list[Node]) -> dict[Node, list[ImplicitCall]]:
    conversion, operator = (ImplicitCall(role, None, description) for role in (Role.CONVERSION, Role.OPERATOR))
    found = {node: [conversion] for node in objects if node.kind in (Kind.VARIABLE, Kind.CONSTRUCT, Kind.CALL)}
    for node in objects:
        if node.parent.kind in (Kind.UNARY, Kind.BINARY, Kind.ASSIGN, Kind.INDEX):
            found.setdefault(node.parent, []).append(operator)
        if node.initialiser:
            found.setdefault(node.initialiser, []).append(conversion)
    return found


def _may_be_object(type_: Type) -> bool:
    return type_.scalar.is_dependent and type_.scalar.element is None


def _is_class_template(type_: Type) -> bool:
    name = type_.scalar.canonical
    return type_.scalar.kind is TypeKind.UNKNOWN and name.endswith(">") and not name.startswith("<")


def _innermost(function: Function, span: Span) -> list[Node]:
    """The parts of a macro's body all have one extent."""
    covering = [node for node in function.nodes if node.outer.covers(span)]
    shortest = min(node.outer.end - node.outer.start for node in covering)
    return [node for node in covering if node.outer.end - node.outer.start == shortest]


def _is_shown(call: ImplicitCall, node: Node) -> bool:
    """Whether the template's own nodes have this call."""
    if call in node.implicit:
        return True
    if call.callee is None or call.role in (Role.DESTRUCTOR, Role.INITIALISER):
        return False
    same_place = [node] if node.exact else [each for each in node.function.nodes if each.span == node.span]
    written = [each.callee for each in (*same_place, *node.children[-1:]) if each.callee]
    if call.callee.library:
        return call.role is Role.TARGET or any(each.name == call.callee.name for each in written)
    symbols = {symbol for chain in call.callee.candidates for symbol in chain}
    return any(chain[0] in symbols for each in written for chain in each.candidates)
