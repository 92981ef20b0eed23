"""Checks the arrays that a patch declares or resizes. memcheck sees no overrun within a thread's stack."""

from collections.abc import Iterator

from cuda_refactor.project.tokens import Token, TokenKind

from ..changes.arrays import NewArrays
from ..changes.definitions import Definition
from ..changes.outline import Outline
from ..changes.statements import declared_variables, statements
from .watching import FileEdit


def bounds_edits(before: Outline, after: Outline) -> Iterator[FileEdit]:
    new = NewArrays(before, after)
    for function in (each for each in after.functions if each in after.own and after.is_on_device(each)):
        if new.may_be_in(function):
            yield from _in_function(function, new)


def _in_function(function: Definition, new: NewArrays) -> Iterator[FileEdit]:
    arrays: dict[str, int] = {}
    for name, statement, is_guarded in (each for each in new.declared_in(function) if not each.is_dynamic):
        end = statement.tokens[-1].end
        arrays.setdefault(name.text, end)
        if is_guarded:
            yield function.source.path, (name.start, name.start, "cuda_refactor_declared_")
            yield function.source.path, (end, end, f" CUDA_REFACTOR_GUARDED({name.text});")
    declared = {variable.name for each in statements(function.body) for variable in declared_variables(each)}
    tokens = function.source.tokens
    for name in (token for token in function.body if token not in declared):
        first = name
        while tokens.after(first, -1).text in (".", "->") and tokens.after(first, -2).kind is TokenKind.WORD:
            first = tokens.after(first, -2)
        is_local = first is name and name.start >= arrays.get(name.text, name.end)
        before = tokens.after(first, -1)
        is_declared = before.kind is TokenKind.WORD and before.text not in ("return", "else")
        is_accessed = before.text not in (".", "->", "::") and not is_declared and not _may_be_the_end(function, before)
        if (is_local or name.text in new.members) and is_accessed:
            yield from _checked_subscripts(
                function, "".join(each.text for each in tokens.between(first.start, name.end)), name
            )


def _may_be_the_end(function: Definition, sign: Token) -> bool:
    """`&a[n]` may point just past an array, unless an atomic gets it."""
    callee, before = (function.source.tokens.after(sign, step) for step in (-2, -1))
    is_binary = before.text == "]" or (before.kind in (TokenKind.WORD, TokenKind.NUMBER) and before.text != "return")
    return sign.text == "&" and not is_binary and not callee.text.startswith("atomic")


def _checked_subscripts(function: Definition, array: str, last: Token) -> Iterator[FileEdit]:
    tokens, path = function.source.tokens, function.source.path
    while (opener := tokens.after(last)).text == "[" and tokens.after(opener).text != "]":
        last = tokens.partner(opener)
        yield path, (opener.end, opener.end, f"CUDA_REFACTOR_CHECKED({array}, ")
        yield path, (last.start, last.start, ")")
        array = f"CUDA_REFACTOR_ROW({array})"
