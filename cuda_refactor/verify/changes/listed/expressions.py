"""The operators and calls among a statement's tokens."""

import re
from collections.abc import Iterator

from cuda_refactor.program.library import is_pure_name
from cuda_refactor.project.tokens import Token

from ..definitions import Code

CHANGE = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
KEYWORD = re.compile(
    r"if|for|while|switch|return|else|do|case|sizeof|alignof|decltype|constexpr|new|delete|alignas|__align__|auto|const"
    r"|static_cast|reinterpret_cast|unsigned|signed|void|bool|size_t|u?int\d+_t|u?(?:char|short|int|long|float|double)\d?"
)


def is_unary(code: Code, at: int) -> bool:
    before = code.text(at - 1)
    is_cast = before == ")" and code.text(at - 2) in ("*", "&")
    ends_value = (
        before in (")", "]") or before[:1].isdigit() or (before.isidentifier() and before not in ("return", "else"))
    )
    return is_cast or not ends_value


def is_address_taken(code: Code, at: int) -> bool:
    return code.text(at - 1) == "&" and is_unary(code, at - 1)


def expression_end(code: Code, start: int) -> int:
    ends = (at for at in code.outermost(start, len(code.texts)) if code.texts[at] in (",", ";", ")", "]", "}"))
    return next(ends, len(code.texts))


def calls(code: Code, declared: set[Token]) -> Iterator[tuple[int, int]]:
    """The positions of each callee's name and of its `(`. Casts and pure functions do not count."""
    for opener in (at for at, word in enumerate(code.texts) if word == "(" and at):
        at, depth = opener - 1, 0
        while at > 0 and (depth or code.texts[at] in (">", ">>")):
            depth += code.texts[at].count(">") - code.texts[at].count("<") if set(code.texts[at]) <= {"<", ">"} else 0
            at -= 1
        name, is_member = code.texts[at], code.text(at - 1) in (".", "->")
        is_harmless = KEYWORD.fullmatch(name) or (is_pure_name(name) and not is_member)
        if name.isidentifier() and not depth and not is_harmless and code.tokens[at] not in declared:
            yield at, opener
