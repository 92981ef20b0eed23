"""The functions that a call can reach through a template's parameter, a pointer, a virtual method or an `#if`."""

import re
from dataclasses import dataclass

from cuda_refactor.model.code import Function, Kind, Node, Unit
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import UNKNOWN_TYPE, Type, TypeKind
from cuda_refactor.program.calls import is_pointed_to
from cuda_refactor.program.program import Program
from cuda_refactor.program.unseen_calls import definitions_named

from .templates import concrete_types

_MAX_INCLUDERS = 32
"""Listing the instantiations of a header's template takes a parse of each."""


@dataclass(frozen=True)
class Callees:
    functions: tuple[Function, ...]
    doubt: str | None = None


def possible_callees(program: Program, call: Node) -> Callees | None:
    """For a call whose targets the linker cannot tell. None if they cannot be listed."""
    unit = call.function.unit
    if call.kind is not Kind.CALL or not call.children:
        return None
    if call.callee and call.callee.is_virtual:
        overriders = [each for each in definitions_named(program, unit, call.name) or () if each.is_virtual]
        return _assumed(call.name, _able_to_take(call, overriders))
    owner, method = _owner_and_method(call)
    if owner.kind is TypeKind.PARAMETER or (owner.kind is TypeKind.RECORD and call.callee is None):
        if owner.kind is TypeKind.PARAMETER and len(program.tree.units_of(call.function.source.path)) > _MAX_INCLUDERS:
            return None
        types = concrete_types(program, call.function, owner) or [UNKNOWN_TYPE]
        if not all(type_.kind is TypeKind.POINTER for type_ in types):
            found = [_able_to_take(call, _methods(program, unit, type_, method)) for type_ in types]
            methods = tuple(dict.fromkeys(each for own in found for each in own))
            if not all(found):
                return None
            is_chosen = any(_is_chosen_by_build(unit, type_) for type_ in types)
            return _assumed(call[0].text, methods) if is_chosen else Callees(methods)
    elif call.op != "()" or not owner.canonical.endswith(")") or "lambda" in owner.canonical:
        return None
    functions = [each for each in unit.functions if not each.is_method and is_pointed_to(unit, each)]
    return _assumed(call[0].text, _able_to_take(call, functions))


def _owner_and_method(call: Node) -> tuple[Type, str]:
    """Of `f(…)`, `f.cost(…)` or `F::cost(…)`."""
    if call.op in (".", "->"):
        return type_of(call[0]).pointee if call.op == "->" else type_of(call[0]), call.name
    words = [token.text for token in call[0].tokens] if call.op == "()" and call[0].exact else []
    if len(words) == 3 and words[1] == "::" and words[0] in call.function.template_parameters:
        return Type(TypeKind.PARAMETER, words[0], words[0]), words[2]
    return type_of(call[0]) if call.op == "()" else UNKNOWN_TYPE, "operator()"


def _methods(program: Program, unit: Unit, type_: Type, name: str) -> list[Function]:
    """A class with bases or virtual methods has no `fields`, and may get the method from elsewhere."""
    owner = _class_name(type_.canonical)
    functions = definitions_named(program, unit, name) if type_.fields is not None else None
    return [each for each in functions or () if _class_name(each.qualified_name.rpartition("::")[0]) == owner]


def _class_name(spelling: str) -> str:
    """`Outer::Inner` for `const Outer<int>::Inner`."""
    while (shorter := re.sub(r"<[^<>]*>", "", spelling)) != spelling:
        spelling = shorter
    return spelling.removeprefix("const ")


def _is_chosen_by_build(unit: Unit, type_: Type) -> bool:
    """Whether an alias under an `#if` names it, which another build can give to another class."""
    name = _class_name(type_.canonical).rpartition("::")[2]
    return any(
        source.directives.branch_at(token.start) >= 0
        and re.search(r"\b(typedef|using|define)\b", source.line(token.start))
        for source in unit.sources.values()
        for token in source.tokens.spelling(name)
    )


def _able_to_take(call: Node, functions: list[Function]) -> tuple[Function, ...]:
    on_device = (function for function in functions if function.on_device and not function.is_kernel)
    return tuple(function for function in on_device if len(function.parameter_types) >= len(call.arguments))


def _assumed(name: str, functions: tuple[Function, ...]) -> Callees | None:
    """With separate compilation, another file can add to them."""
    names = " or ".join(dict.fromkeys(f"`{function.qualified_name}`" for function in functions))
    return Callees(functions, f"assumes that `{name}` can only be {names}") if functions else None


def conversion_function(program: Program, node: Node) -> Function | None:
    """The one function that converts a template's object, as in `T *tile = SharedMemory<T>();`."""
    calls = [call for call in program.implicit_calls(node) if call.callee and call.callee.name.startswith("operator ")]
    targets = [program.implicit_targets(node, call) for call in calls]
    functions = {function for each in targets for function in each.functions}
    return functions.pop() if len(functions) == 1 and all(each.complete for each in targets) else None
