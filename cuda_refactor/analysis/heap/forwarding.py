"""Device functions with callers that no fix can edit. An overload keeps their signature when they gain a parameter."""

from cuda_refactor.model.code import Function
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

_IN_THE_WAY = {"=", "...", "&&", "auto", "friend", "virtual", "constexpr", "extern"}


def needs_overload(program: Program, function: Function) -> bool:
    """Whether it has such callers, and an overload right after its definition can serve them all."""
    uses, source = program.uses(function), function.source
    if uses.is_closed or function.has_c_linkage or function.is_special or function.is_virtual:
        return False
    if not all(_is_call_from_outside(program, function, use.span) for use in uses.unfollowed):
        return False
    head = {token.text for token in source.tokens.between(function.span.start, function.body.span.start)}
    is_unused_static = "static" in head and not any("inline" in word or word == "template" for word in head)  # warns
    is_declared_apart = any(name != function.name_span for name in uses.declarations)
    if head & _IN_THE_WAY or is_unused_static or (is_declared_apart and (function.is_method or "template" in head)):
        return False
    if function.template_parameters and (function.is_method or uses.explicit_instantiations):
        return False
    is_written_out = source.tokens.before(function.span.start).text in (";", "{", "}", ":", "")
    is_written_out |= source.tokens.before(function.span.start).directive >= 0
    if not is_written_out or source.directives.branches_within(function.span.start, function.body.span.start):
        return False
    passes_on = all(
        each.name and (each.type.plain or each.type.kind is TypeKind.REFERENCE) for each in function.parameters
    )
    return passes_on and all(_sees_definition(function, call.function) for call in uses.calls)


def _is_call_from_outside(program: Program, function: Function, name: Span) -> bool:
    """An address would become ambiguous, and the function's own body cannot see the overload."""
    tokens = program.tree.source(name.path).tokens
    token = tokens.at(name.start)
    return (token.text, tokens.after(token).text) == (function.name, "(") and not function.span.covers(name)


def _sees_definition(function: Function, caller: Function) -> bool:
    if caller.span.path == function.span.path:
        return function.is_method or caller.span.start > function.span.start
    return function.symbol in caller.unit.definitions
