"""Template arguments: those of one call, and those of all instantiations."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.model.code import Function, Node, TemplateArguments
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.launches import template_arguments
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span

from .access import type_of

_SIZES = {"bool": 1, "char": 1, "short": 2, "int": 4, "unsigned": 4, "float": 4, "double": 8, "long": 8, "size_t": 8}


@dataclass(frozen=True)
class Binding:
    text: str
    """In the caller's terms."""
    value: Type | int | None


def bind(
    function: Function, call: Node | None, arguments: Sequence[Node], explicit: Sequence[str]
) -> dict[str, Binding]:
    """The template parameters that a call gives, resolves or lets us deduce."""
    resolved = call.callee.template_arguments if call and call.callee else ()
    bindings = {}
    for position, name in enumerate(function.template_parameters):
        value = resolved[position] if position < len(resolved) else None
        deduced = _deduce(name, function, arguments)
        if position < len(explicit):
            bindings[name] = Binding(explicit[position], value)
        elif deduced:
            bindings[name] = Binding(deduced.spelling, deduced)
        elif value is not None:
            bindings[name] = Binding(value.canonical if isinstance(value, Type) else str(value), value)
    return bindings


def explicit_arguments(call: Node) -> list[str]:
    source = call.function.unit.sources.get(call.spelled_at[0]) if call.spelled_at else None
    if not source or not call.spelled_at or source.tokens.at(call.spelled_at[1]).directive >= 0:
        return []
    spans, _ = template_arguments(source, source.tokens.at(call.spelled_at[1]))
    return [source.slice(span) for span in spans or ()]


def _deduce(name: str, function: Function, arguments: Sequence[Node]) -> Type | None:
    for parameter, argument in zip(function.parameters, arguments, strict=False):
        wanted, given = parameter.type.value, type_of(argument)
        while wanted.is_indexable and given.is_indexable:
            wanted, given = wanted.pointee, given.pointee
        is_known = given.kind not in (TypeKind.UNKNOWN, TypeKind.ARRAY) and given.const <= wanted.const
        if wanted.kind is TypeKind.PARAMETER and wanted.spelling == name and is_known:
            return given
    return None


def instances(program: Program, function: Function, depth: int = 0) -> list[TemplateArguments] | None:
    """The arguments of every instantiation, or None if some are out of sight. A plain function has one, empty."""
    if not function.template_parameters:
        return [{}]
    uses = program.uses(function)
    users = [call.function for call in uses.calls]
    users += [instance.node.function for launch in uses.launches for instance in launch.instances]
    unseen = [launch.span for launch in uses.launches if not launch.is_fully_seen]
    if depth > 8 or (not uses.is_closed and not function.is_special):
        return None
    if any(instances(program, user, depth + 1) is None for user in set(users) - {function}):
        return None
    found = []
    for unit in dict.fromkeys([function.unit, *(user.unit for user in users)]):
        found += unit.instances.get(function.symbol, [])
    for span in uses.explicit_instantiations + unseen:
        found.append(_written_arguments(function, program.tree.source(span.path), span))
    return found or None


def _written_arguments(function: Function, source: SourceFile, name: Span) -> TemplateArguments:
    spans, _ = template_arguments(source, source.tokens.at(name.start))
    arguments: TemplateArguments = {}
    for parameter, span in zip(function.template_parameters, spans or (), strict=False):
        text = source.slice(span)
        if text.isdecimal():
            arguments[parameter] = int(text)
        elif size := _SIZES.get(text.split()[-1]):
            kind = TypeKind.FLOAT if text in ("float", "double") else TypeKind.INTEGER
            arguments[parameter] = Type(kind, text, text, size, size)
    return arguments


def concrete_types(program: Program, function: Function, type_: Type) -> list[Type] | None:
    """What a type can be in the function's instantiations, or None if that is not known."""
    if type_.kind is not TypeKind.PARAMETER:
        return [type_] if type_.size else None
    found = [arguments.get(type_.spelling) for arguments in instances(program, function) or []]
    types = [value for value in found if isinstance(value, Type) and value.size]
    return types if types and len(types) == len(found) else None
