"""Finds the uses of macros from missing headers. Clang takes them for calls, but they can be any code."""

import re

from cuda_refactor.model.code import Function
from cuda_refactor.project.tokens import Token

_LOOKS_LIKE_A_MACRO = re.compile(r"[A-Z][A-Z0-9_]{2,}")
_WELL_KNOWN = re.compile(r"(?:AT|C10|TORCH|THC)_.*|CUDA_KERNEL_ASSERT.*")
_CHECKS_A_CALL = re.compile(r".*(?:CHECK|CHK|SAFE|ERR|ASSERT|CALL|LOG).*")
"""On the host. It may end the program, but changes no variable of its own accord."""


def unknown_macros(function: Function) -> list[Token]:
    """Those with arguments, and those that start a statement. Any other is most likely a constant."""
    tokens, found = function.source.tokens, []
    for token in function.body.tokens:
        if not _LOOKS_LIKE_A_MACRO.fullmatch(token.text) or token.directive >= 0:
            continue
        following = tokens.after(token)
        end = tokens.partner(following).end if following.text == "(" else token.end
        has_error = any(token.start <= problem.span.start <= end for problem in function.problems)
        is_statement = tokens.may_start_statement(token) and following.text not in ("*", "&", "<", "::")
        is_harmless = _WELL_KNOWN.fullmatch(token.text) or (
            not function.on_device and _CHECKS_A_CALL.fullmatch(token.text)
        )
        is_used = following.text == "(" or (is_statement and not _is_type(function, token))
        if has_error and is_used and not is_harmless:
            found.append(token)
    known = _known_names(function) if found else set()  # this reads the whole unit
    return [token for token in found if token.text not in known]


def _known_names(function: Function) -> set[str]:
    unit = function.unit
    macros = {name for source in unit.sources.values() for name, _ in source.skim.macros}
    known = macros | unit.function_names | {name.rpartition("::")[2] for name, _ in unit.named_values}
    return known | {*function.template_parameters, *(variable.name for variable in function.variables)}


def _is_type(function: Function, token: Token) -> bool:
    """As in `REAL sum = 0;`."""
    name = function.source.tokens.after(token)
    is_declared = any(variable.span.start == name.start for variable in function.variables)
    return is_declared and "\n" not in function.source.text[token.end : name.start]
