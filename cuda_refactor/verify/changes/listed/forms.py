"""The declarations and statements that a diff may write in device code.

A run cannot show what C++ leaves undefined, so types stay, and a statement has one order of evaluation.
"""

from collections.abc import Iterator
from itertools import pairwise

from ..definitions import Code, Definition
from ..statements import Statement
from .declarations import RELEASE, Variable, Words, declared_by, parameters, result_type, variables
from .device import Device
from .expressions import CHANGE, KEYWORD, Meaning, calls, expression_end, is_address_taken
from .footprint import Footprint
from .operands import opener_around

_STARTS_A_STATEMENT = ("if", "for", "while", "switch", "return", "delete", "case", "goto")
_PROMISES = ("__restrict__", "__restrict")


def changed_head(twin: Definition, function: Definition) -> Iterator[str]:
    """A parameter may gain or lose `const`, and lose `__restrict__`. New ones come last."""
    name, was, now = function.names[0], list(parameters(twin).values()), list(parameters(function).values())
    if list(map(_without_qualifiers, was)) != list(map(_without_qualifiers, now[: len(was)])):
        yield f"the patch changes a parameter of `{name}`"
    for old, new in zip([*was, *[()] * len(now)], now, strict=False):
        if set(old).isdisjoint(_PROMISES) and not set(new).isdisjoint(_PROMISES):
            yield f"the patch adds `__restrict__` to a parameter of `{name}`"
    if result_type(twin) != result_type(function):
        yield f"the patch changes the type of `{name}`"


def _without_qualifiers(words: Words) -> list[str]:
    return [word for word in words if word not in ("const", *_PROMISES)]


def changed_types(footprint: Footprint, original: Footprint | None, buffers: set[str]) -> Iterator[str]:
    """A variable keeps its type, and a buffer that of its elements. New ones are numbers, or have a type in use."""

    def type_of(side: Footprint, variable: Variable) -> tuple[Meaning, int, bool]:
        shape = (0, False) if variable.name.text in buffers else (variable.stars, variable.is_reference)
        return side.expressions.meaning(variable.base), *shape

    new, old = variables(footprint.function), variables(original.function) if original else []
    was = [(each.name.text, type_of(original, each)) for each in old if original]
    in_use = [type_[0] for _, type_ in was] or [type_of(footprint, each)[0] for each in new if not each.declaration]
    moved = [type_[0] for name, type_ in was if name in buffers]
    for variable in new:
        name, type_ = variable.name.text, type_of(footprint, variable)
        if twins := [each for own, each in was if own == name]:
            is_listed = type_ in twins
        elif name in buffers and moved and (variable.rank or variable.stars) and not variable.is_marked("extern"):
            is_listed = type_[0] in moved
        else:
            is_listed = type_[0] in in_use or variable.base == ("auto",) or footprint.device.is_number(variable.base)
        if not is_listed:
            yield f"the patch gives `{name}` a type that it did not have in `{footprint.function.names[0]}`"


def unlisted_statement(footprint: Footprint, statement: Statement, buffers: set[str]) -> Iterator[str]:
    """For a statement that the original does not have."""
    code, device = Code(statement.tokens), footprint.device
    place = f"`{' '.join(code.texts[:8])}` in `{footprint.function.names[0]}`"
    declared = {each.name for each in declared_by(statement)}
    if not declared and _may_declare(device, code):
        yield f"{place} is no plain declaration"
    if statement.is_release and not RELEASE.fullmatch(" ".join(code.texts)):
        yield f"{place} is no plain release"
    if {("&", ")"), ("&", ">")} & set(pairwise(code.texts)):
        yield f"{place} casts to a reference"
    if not set(code.texts).isdisjoint(_PROMISES):
        yield f"the patch adds `__restrict__` to {place}"
    for at in (at for at, token in enumerate(code.tokens) if is_address_taken(code, at) and token not in declared):
        if code.texts[at] not in footprint.memory | buffers:
            yield f"{place} takes the address of a variable, where nothing checks its bounds"
    for start, stop in _sequenced_parts(code):
        if _changes_twice(code, start, stop) or _has_unordered_calls(footprint, Code(code.tokens[start:stop])):
            yield f"{place} may have more than one order of evaluation"


def _may_declare(device: Device, code: Code) -> bool:
    at = 0
    while code.text(at + 1) == "::":
        at += 2
    first, second = code.text(at), code.text(at + 1)
    if first in _STARTS_A_STATEMENT or not first.isidentifier() or code.texts[-1] == "{":
        return False
    is_template = second == "<" and first not in device.function_values
    return bool(KEYWORD.fullmatch(first)) or first in device.types or second.isidentifier() or is_template


def _sequenced_parts(code: Code) -> Iterator[tuple[int, int]]:
    start, stop = (2, len(code.texts) - 1) if code.text(0) in ("for", "if", "while") else (0, len(code.texts))
    for at in (*(at for at in code.outermost(start, stop) if code.texts[at] in (",", ";", "&&", "||")), stop):
        yield start, at
        start = at + 1


def _changes_twice(code: Code, start: int, stop: int) -> bool:
    """What an operand changes is named nowhere else. Only the outermost assignment comes after its operands."""
    signs = [at for at in range(start, stop) if CHANGE.fullmatch(code.texts[at])]
    last = next((at for at in code.outermost(start, stop) if at in signs and code.texts[at].endswith("=")), None)
    return any(code.texts[start:stop].count(_changed_name(code, at)) > 1 for at in signs if at != last)


def _changed_name(code: Code, sign: int) -> str:
    before = code.text(sign - 1)
    if not code.texts[sign].endswith("=") and before not in ("]", ")") and not before.isidentifier():
        return next((word for word in code.texts[sign : expression_end(code, sign)] if word.isidentifier()), "")
    at = sign - 1
    while at > 0 and (code.texts[at] in ("]", ")") or code.text(at - 1) in (".", "->")):
        is_bracket = code.texts[at] in ("]", ")")
        at = at - 2 if not is_bracket else opener_around(code, at) - 1 if code.texts[at] == "]" else at - 1
    return code.text(at)


def _has_unordered_calls(footprint: Footprint, code: Code) -> bool:
    """Of two that may store, neither is an argument of the other."""
    device = footprint.device
    found = [
        opener
        for at, opener in calls(code, footprint.expressions.declared)
        if device.is_library(code.texts[at]) or code.texts[at] in device.with_stores
    ]
    return any(code.end_of(first) < second for first in found for second in found)
