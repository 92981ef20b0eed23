"""A function's variables and parameters, with their types as far as tokens show them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cuda_refactor.project.tokens import Token

from ..definitions import Code, Definition
from ..statements import Statement, declared_variables, statements

Words = tuple[str, ...]
NUMBER = re.compile(r"unsigned|signed|bool|size_t|ptrdiff_t|u?int\d+_t|u?(?:char|short|int|long|float|double)\d?")
_ALIGNMENTS = ("alignas", "__align__")
_NOT_OF_THE_TYPE = re.compile(r"const|constexpr|extern|static|register|__shared__|__restrict(?:__)?|std|::|\*|&&?")


class Variable(NamedTuple):
    name: Token
    base: Words
    """Its type, or that of its elements, without `const` and storage."""
    stars: int
    rank: int
    is_reference: bool
    declaration: Words
    """Empty for a parameter."""

    @property
    def is_pointer(self) -> bool:
        return self.stars == 1 and not self.rank and not self.is_reference

    def is_marked(self, *words: str) -> bool:
        return any(word in self.declaration for word in words)

    @property
    def is_on_stack(self) -> bool:
        return bool(self.rank) and not self.is_marked("__shared__")


def argument_spans(code: Code, opener: int, closer: int) -> list[tuple[int, int]]:
    cuts = [opener, *(at for at in code.outermost(opener + 1, closer) if code.texts[at] == ","), closer]
    return [(start + 1, end) for start, end in pairwise(cuts) if end > start + 1]


def arguments(code: Code, opener: int, closer: int) -> list[Words]:
    return [tuple(code.texts[start:stop]) for start, stop in argument_spans(code, opener, closer)]


def subscripts(code: Code, at: int) -> tuple[int, int]:
    """How many follow a name, and where they end."""
    count, end = 0, at + 1
    while code.text(end) == "[":
        count, end = count + 1, code.end_of(end) + 1
    return count, end


def _parameter_list(function: Definition) -> tuple[Code, int | None]:
    code = Code(function.head)
    openers = [at for at in code.outermost(1, len(code.texts)) if code.texts[at] == "("]
    return code, next((at for at in openers if code.texts[at - 1] in function.names), openers[-1] if openers else None)


def _parameters(function: Definition) -> Iterator[tuple[Code, int, int, int]]:
    """Where each starts, has its name, and stops."""
    code, opener = _parameter_list(function)
    for start, stop in [] if opener is None else argument_spans(code, opener, code.end_of(opener)):
        end = next((at for at in range(start, stop) if code.texts[at] in ("=", "[")), stop)
        yield (
            code,
            start,
            next((at for at in reversed(range(start, end)) if code.texts[at].isidentifier()), start),
            stop,
        )


def parameters(function: Definition) -> dict[str, Words]:
    return {code.texts[name]: tuple(code.texts[start:stop]) for code, start, name, stop in _parameters(function)}


def result_type(function: Definition) -> Words:
    """With its template's head, and what follows the parameters."""
    code, opener = _parameter_list(function)
    if opener is None:
        return tuple(code.texts)
    before = (code.texts[at] for at in code.outermost(0, opener - 1))
    words = (word for word in before if word not in ("(", "inline") and word[:2] != "__")
    return *words, *code.texts[code.end_of(opener) + 1 :]


def variables(function: Definition) -> list[Variable]:
    """Parameters first, and with those that a `for` declares."""
    found = []
    for code, start, name, _ in _parameters(function):
        words = code.texts[start:name]
        stars = words.count("*") + subscripts(code, name)[0]
        found.append(Variable(code.tokens[name], _base(words), stars, 0, "&" in words or "&&" in words, ()))
    return found + [each for statement in statements(function.body) for each in declared_by(statement)]


def declared_by(statement: Statement) -> Iterator[Variable]:
    if statement.texts[:1] == ("for",):
        end = next((at for at, word in enumerate(statement.texts) if word in (";", ":")), 1)
        ending = [each._replace(text=";") for each in statement.tokens[end : end + 1]]
        statement = Statement([*statement.tokens[2:end], *ending], False, statement.conditions)
    code, base = Code(statement.tokens), None
    for name in (each.name for each in declared_variables(statement)):
        at = first = code.tokens.index(name)
        while _NOT_OF_THE_TYPE.fullmatch(code.text(first - 1)):
            first -= 1
        if base is None:
            kept = (each for each in code.outermost(0, at) if code.text(each - 1) not in _ALIGNMENTS)
            base = _base([word for each in kept for word in code.texts[each : code.end_of(each) + 1]])
        signs = code.texts[first:at]
        is_allocated = base == ("auto",) and code.texts[at + 1 : at + 3] == ["=", "new"] and "[" in code.texts[at:]
        own = _base(code.texts[at + 3 : code.texts.index("[", at)]) if is_allocated else base
        stars = signs.count("*") or int(is_allocated)
        yield Variable(name, own, stars, subscripts(code, at)[0], "&" in signs or "&&" in signs, statement.texts)


def _base(words: Sequence[str]) -> Words:
    kept = tuple(word for word in words if not _NOT_OF_THE_TYPE.fullmatch(word) and word not in _ALIGNMENTS)
    return kept[:-1] if kept[-2:] == ("unsigned", "int") else kept


def scope_of(function: Definition, variable: Variable) -> range:
    """The offsets at which its name can mean it. What a `for` declares counts as a variable of the block around it."""
    tokens = function.source.tokens
    block = tokens.enclosing(variable.name) if variable.declaration else function.body[0]
    while block.text == "(":
        block = tokens.enclosing(block)
    return range(variable.name.start, tokens.partner(block).end)
