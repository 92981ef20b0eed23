"""Calls in text that has no syntax tree, such as an inactive `#if` branch."""

import re

from cuda_refactor.model.code import Function, Unit
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.project.source import Span

from .launches import template_arguments
from .program import Program

_NEEDS_OTHER_MEMORY = re.compile(r"cu(da|blas|sparse|solver|fft|dnn|[A-Z])|nvshmem|nccl|atomic|__")
_NO_CALLEE = re.compile(r"if|while|switch|return|sizeof|decltype|typeid|new|delete|free|\w+_cast")


def unseen_callees(program: Program, user: Function, variable: Variable, mention: Span) -> list[tuple[Function, int]]:
    """For a whole argument that has no node: the functions that may take it, all by value, and its position."""
    tokens = user.source.tokens
    name = tokens.at(mention.start)
    opener = tokens.enclosing(name)
    called = tokens.after(opener, -1)
    items = tokens.split(opener, tokens.partner(opener)) if opener.text == "(" else []
    is_plain = tokens.after(called, -1).text not in (".", "->", "::") and not program.names(user.unit).knows(
        called.text
    )
    if name.text != variable.name or (name.start, name.end) not in items or not is_plain:
        return []
    position = items.index((name.start, name.end))
    functions = definitions_named(program, user.unit, called.text) or []
    is_settled = all(
        each.source.directives.branch_at(each.span.start) < 0
        and position < len(each.parameter_types)
        and each.parameter_types[position].kind is not TypeKind.REFERENCE
        for each in functions
    )
    return [(function, position) for function in functions] if is_settled else []


def may_only_borrow(name: str) -> bool:
    """Unlike CUDA's own libraries, which launch kernels on their arguments, and macros, which may do anything."""
    return (
        name.isidentifier()
        and not name.isupper()
        and not (_NEEDS_OTHER_MEMORY.match(name) or _NO_CALLEE.fullmatch(name))
    )


def unseen_borrower(program: Program, user: Function, mention: Span) -> str:
    """For a whole argument in code with errors: the callee's name, if it comes from a header that is missing."""
    tokens, unit = user.source.tokens, user.unit
    name = tokens.at(mention.start)
    opener = tokens.enclosing(name)
    is_argument = opener.text == "(" and (name.start, name.end) in tokens.split(opener, tokens.partner(opener))
    if not is_argument or unit.is_inactive(mention.path, mention.start):
        return ""
    called = tokens.after(opener, -1)
    earlier = tokens.between(user.body.span.start, called.start) if called.text == ">" else []  # `Map<Row>(p, n)`
    word = next((each for each in earlier if template_arguments(user.source, each)[1] is called), called).text
    is_declared = program.names(unit).is_taken(word) or any(each.name == word for each in unit.declarations)
    return word if may_only_borrow(word) and not is_declared else ""


def definitions_named(program: Program, unit: Unit, name: str) -> list[Function] | None:
    """Of the functions that the unit declares. None if a device function of this name has no body in sight."""
    found = [function for function in unit.functions if function.name == name]
    for declaration in unit.declarations:
        if declaration.name == name and not declaration.is_host_only and declaration.symbol not in unit.definitions:
            code, span = unit.sources[declaration.name_span.path].skim.code, declaration.name_span
            elsewhere = program.definitions(unit, declaration)
            is_pure = code[span.end :].partition(";")[0].replace(" ", "").endswith("=0")
            if not elsewhere.complete and not is_pure:
                return None
            found += elsewhere.functions
    return list(dict.fromkeys(found))
