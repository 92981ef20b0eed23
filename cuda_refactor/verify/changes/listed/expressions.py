"""What a function's expressions stand for, so that two versions compare by more than their spelling."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cuda_refactor.program.library import is_pure_name
from cuda_refactor.project.tokens import Token

from ..definitions import Code, Definition, Sort
from ..outline import Outline
from ..statements import Statement, allocates, declared_variables, statements
from .declarations import Words, variables

CHANGE = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|\+\+|--")
KEYWORD = re.compile(
    r"if|for|while|switch|return|else|do|case|sizeof|alignof|decltype|constexpr|new|delete|alignas|__align__|auto|const"
    r"|static_cast|reinterpret_cast|unsigned|signed|void|bool|size_t|u?int\d+_t|u?(?:char|short|int|long|float|double)\d?"
)
_LOOSE = {"(", ")", "[", "]", "+", ",", ";", "<", "<=", ">", ">=", "==", "!="}
_LOOSER = {"?", "&&", "||", "&", "|", "^", "<<", ">>", "<", "<=", ">", ">=", "==", "!="}
"""A value without these needs no parentheses between two of those."""
_ROUNDS = re.compile(r"_r[nzud]$")
"""Such an intrinsic keeps the compiler from fusing."""
_MAX_WORDS = 200
_KEEPS_AN_INT = re.compile(r"\d{1,9}|[-+*/%()]")


class Meaning(NamedTuple):
    words: Words
    """With the value of each variable that never changes in the place of its name, after its type in `<>`."""
    sources: tuple[Words, ...] = ()
    """All that sets the other variables, in order, then the macros, constants and functions that it names."""

    def mentions(self, names: Iterable[str]) -> bool:
        return not {*self.words, *(word for source in self.sources for word in source)}.isdisjoint(names)


class _Store(NamedTuple):
    offset: int
    words: Words


class Expressions:
    def __init__(self, outline: Outline, function: Definition, buffers: Iterable[str] = ()) -> None:
        """Of the `buffers`, only the contents count, and not where they lie."""
        self.statements = statements(function.body)
        self.declared = {each.name for statement in self.statements for each in declared_variables(statement)}
        self._outline, self._buffers = outline, set(buffers)
        self._variables = variables(function)
        self._stores: dict[str, list[_Store]] = defaultdict(list)
        self.changed: set[str] = set()
        for statement in self.statements:
            self._read(statement)
        self._fixed: dict[str, Words] = {}
        for name, (first, *others) in self._stores.items():
            varying = {each for each in _variables(first.words) if each in self._stores and each not in self._fixed}
            if not others and name not in self.changed and varying <= self._buffers:
                self._fixed[name] = tuple(self._inlined(first.words))

    def _read(self, statement: Statement) -> None:
        """A counter that a `for` declares is left to the loop's head, which is a condition of all in its scope."""
        code, counters = Code(statement.tokens), loop_counters(statement.texts)
        for at, token in enumerate(code.tokens):
            name, end = token.text, at + 1
            if not name.isidentifier() or name in counters or code.text(at - 1) in (".", "->"):
                continue
            while code.text(end) == "." or (code.text(end) == "[" and name in self._buffers):
                end = end + 2 if code.texts[end] == "." else code.end_of(end) + 1
            rest = tuple(code.texts[end : expression_end(code, end)])
            is_changed = CHANGE.fullmatch(code.text(end)) or code.text(at - 1) in ("++", "--")
            if name in self._buffers and (token in self.declared or end == at + 1 or rest == ("=", "0")):
                continue
            if token in self.declared and rest:
                value = rest[1:] if rest[0] == "=" else rest
                self._stores[name].append(_Store(token.start, self._converted(token, value)))
            elif token not in self.declared and (is_changed or is_address_taken(code, at) or self._is_bound(code, at)):
                heads = (word for head in statement.conditions for word in head)
                self._stores[name].append(
                    _Store(token.start, (*heads, *code.texts[max(0, at - 1) if is_changed else 0 : end], *rest))
                )
                self.changed.add(name)

    def _converted(self, name: Token, value: Words) -> Words:
        """A variable's type is part of its value, unless the value has that type anyway."""
        own = next(each for each in self._variables if each.name == name)
        others = {each.name.text for each in self._variables if each.base != ("int",) or each.stars or each.rank}
        ints = {each.name.text for each in self._variables} - others
        is_int = own.base == ("int",) and all(word in ints or _KEEPS_AN_INT.fullmatch(word) for word in value)
        return value if is_int or own.stars or own.base == ("auto",) else (f"<{' '.join(own.base)}>", "(", *value, ")")

    def _is_bound(self, code: Code, at: int) -> bool:
        """To a reference, through which other code can change it."""
        if code.text(at - 1) == "=" and code.text(at - 3) == "&" and code.text(at + 1) in (";", ","):
            return True
        is_argument = code.text(at - 1) in ("(", ",") and code.text(at + 1) in (",", ")")
        names = [name for name, opener in calls(code, self.declared) if opener < at < code.end_of(opener)]
        is_unknown = any(code.text(name - 1) == "::" or code.texts[name] == "swap" for name in names[-1:])
        own = (each for name in names for each in self._outline.named(code.texts[name]))
        return is_argument and (is_unknown or any(each.is_marked("&") for each in own))

    def meaning(self, words: Sequence[str], offset: int = 0) -> Meaning:
        """`offset` is where they stand."""
        inlined = tuple(self._inlined(words))
        stores, outside = [_Store(offset, ())], []
        seen: set[str] = set()
        pending = _variables(inlined)
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                own = [_Store(at, (name, *self._inlined(texts))) for at, texts in self._stores.get(name, ())]
                defined = [] if own or name in self._buffers else list(map(_without_storage, self._outline.named(name)))
                stores += own
                outside += defined
                pending += sorted(self._buffers) if name in self._buffers else []  # they may overlap
                pending += [word for each in own for word in _variables(each.words)]
                pending += [word for each in defined for word in each if self._outline.named(word)]
        return Meaning(inlined, (*(each.words for each in sorted(stores)), *sorted(outside)))

    def _inlined(self, words: Sequence[str]) -> Iterator[str]:
        for before, word, after in zip(("(", *words), words, (*words[1:], ")"), strict=False):
            value = self._fixed.get(word) if before not in (".", "->") else None
            if value is None or len(value) > _MAX_WORDS:
                yield word
            elif len(value) == 1 or (before in _LOOSE and after in _LOOSE and _LOOSER.isdisjoint(value)):
                yield from value
            else:
                yield from ("(", *value, ")")


def _variables(words: Words) -> list[str]:
    """Without the `x` of `threadIdx.x`."""
    return [word for before, word in pairwise(("", *words)) if before != "." or word not in "xyz"]


def _without_storage(definition: Definition) -> Words:
    """What a function computes does not depend on where its buffers lie."""
    if definition.sort is not Sort.FUNCTION:
        return definition.texts
    found = [each for each in statements(definition.body) if not each.is_incidental and not allocates(each.tokens)]
    found = [each for each in found if not _declares_empty_array(each)]
    return tuple(word for each in found for word in each.texts)


def _declares_empty_array(statement: Statement) -> bool:
    is_zeroed = statement.texts[-3:-1] == ("{", "}") or statement.texts[-4:-1] == ("{", "0", "}")
    return any(each.is_array and (is_zeroed or not each.is_set) for each in declared_variables(statement))


def loop_counters(head: Words) -> set[str]:
    start = head[: head.index(";")] if head[0] == "for" and ";" in head else ()
    declares = len(start) > 4 and start[2].isidentifier() and start[3] != "="
    return {start[at - 1] for at, word in enumerate(start) if word == "=" and declares}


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
        is_harmless = KEYWORD.fullmatch(name) or (is_pure_name(name) and not is_member and not _ROUNDS.search(name))
        if name.isidentifier() and not depth and not is_harmless and code.tokens[at] not in declared:
            yield at, opener
