"""Where an operand stands in its statement."""

from collections.abc import Iterator

from ..definitions import Code
from .declarations import argument_spans
from .expressions import CHANGE, calls, expression_end

Span = tuple[int, int]
"""The position of a first token, and the one after the last."""
COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
_ENDS_A_SUM = {*COMPARISONS, ",", ";", ")", "]", "}", "?", ":", "&&", "||", "&", "|", "^", "<<", ">>"}


def opener_around(code: Code, at: int) -> int:
    """-1 if it lies in no brackets."""
    return max((each for each in range(at) if code.end_of(each) >= at), default=-1)


def sum_end(code: Code, start: int) -> int:
    is_in_cast = False
    for at in code.outermost(start, len(code.texts)):
        if is_in_cast or code.text(at - 1).endswith("_cast"):
            is_in_cast = code.texts[at] != ">"
        elif code.texts[at] in _ENDS_A_SUM or CHANGE.fullmatch(code.texts[at]):
            return at
    return len(code.texts)


def is_in_parentheses(code: Code, start: int, stop: int) -> bool:
    """Alone, and not in those of a call or of an `if`."""
    before = code.text(start - 2)
    is_cast = before == ")" and code.text(start - 3) in ("*", "&")
    is_call = (before.isidentifier() and before != "return") or (before in (")", "]", ">") and not is_cast)
    return code.text(start - 1) == "(" and code.end_of(start - 1) == stop and not is_call


def arms(code: Code, start: int, stop: int) -> Iterator[Span]:
    """The values that an expression can have: itself, or the arms of its `?:`."""
    marks = [at for at in code.outermost(start, stop) if code.texts[at] in ("?", ":")]
    depth = 0
    for at in marks:
        depth += 1 if code.texts[at] == "?" else -1
        if not depth:
            yield from (*arms(code, marks[0] + 1, at), *arms(code, at + 1, stop))
            return
    yield start, stop


def assigned_to(code: Code, span: Span) -> int | None:
    """The position of the last token of what gets this value."""
    earlier = reversed(list(code.outermost(opener_around(code, span[0]) + 1, span[0])))
    sign = next((at for at in earlier if code.texts[at] in ("=", ",", ";")), None)
    if sign is None or code.texts[sign] != "=" or span not in arms(code, sign + 1, expression_end(code, sign)):
        return None
    return sign - 1


def passed_to(code: Code, span: Span) -> tuple[int, int, int] | None:
    """The positions of the callee's name and of its `(`, and the number of the argument that has this value."""
    opener = opener_around(code, span[0])
    for name in (name for name, own in calls(code, set()) if own == opener):
        for number, argument in enumerate(argument_spans(code, opener, code.end_of(opener))):
            if span in arms(code, *argument):
                return name, opener, number
    return None


def can_be_repeated(code: Code, start: int, stop: int) -> bool:
    part = Code(code.tokens[start:stop])
    return not any(map(CHANGE.fullmatch, part.texts)) and not any(calls(part, set()))
