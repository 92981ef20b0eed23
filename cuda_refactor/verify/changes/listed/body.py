"""A function's tokens, out of which the listed changes are taken. What is left must be the same in both versions."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from cuda_refactor.project.tokens import Token

from ..definitions import Code, Definition
from ..statements import Statement, declared_variables, statements
from .checks import Refusal
from .declarations import Variable, Words, variables

_NEEDLESS_BRACES = re.compile(r"\) \{ ((?:(?!\bif\b)[^{};#])*;) \}")


class Unit(NamedTuple):
    """A statement of a block, with all that it controls, or one declarator of a declaration."""

    tokens: Sequence[Token]
    block: Token
    conditions: tuple[Words, ...]


class Body:
    def __init__(self, function: Definition) -> None:
        self.function, self.code = function, Code(function.body)
        self.variables = variables(function)
        self.statements = statements(function.body)
        self._at = {token: at for at, token in enumerate(self.code.tokens)}
        tokens = function.source.tokens
        self._words = {token: token.text for token in tokens.between(function.body[0].start, function.body[-1].end)}
        for token in (each for each in self._words if each.directive >= 0):
            if [tokens[token.directive + step].text for step in (1, 2)] == ["pragma", "unroll"]:
                self._words[token] = ""
        self.units = [unit for each in self.statements if each.is_in_block for unit in self._units(each)]
        self._marks: dict[Token, set[str]] = {}

    def _units(self, statement: Statement) -> Iterator[Unit]:
        if not statement.tokens or statement.is_mark or statement.texts[0] == "}":
            return
        code, start = self.code, self._at[statement.tokens[0]]
        block, end = self.function.source.tokens.enclosing(statement.tokens[0]), start
        while code.text(end) in ("if", "for", "while", "switch"):
            end = code.end_of(end + 1) + 1
        stop = "{" if code.text(end) == "{" else ";"
        end = code.end_of(next((at for at in code.outermost(end, len(code.texts)) if code.texts[at] == stop), end)) + 1
        names = [self._at[each.name] for each in declared_variables(statement)]
        cuts = [at + 1 for at in code.outermost(start, end) if code.text(at) == "," and names]
        if len(cuts) != len(names) - 1:
            cuts = []
        for cut in cuts:
            type_ = re.split(r" [*&]", " ".join(code.texts[start : names[0]]))[0]
            self._words[code.tokens[cut - 1]] = ";"
            self._words[code.tokens[cut]] = f"{type_} {code.texts[cut]}"
        for first, last in pairwise([start, *cuts, end]) if code.text(end) != "else" else ():
            yield Unit(code.tokens[first:last], block, statement.conditions)

    def text(self, unit: Unit) -> str:
        return " ".join(filter(None, map(self._words.get, unit.tokens)))

    def replace(self, tokens: Sequence[Token], text: str = "") -> None:
        self._words |= dict.fromkeys(tokens, "") | {tokens[0]: text}

    def mark(self, unit: Unit, name: str) -> None:
        """Takes a declaration out. Its block keeps the name, so that the variable lives as long in both versions."""
        self.replace(unit.tokens)
        self._marks.setdefault(unit.block, set()).add(f"<{name}>")

    def mentions(self, name: str) -> list[int]:
        """Those that are left, as positions in the code."""
        code = self.code
        found = (at for at, word in enumerate(code.texts) if word == name and self._words[code.tokens[at]])
        return [at for at in found if code.text(at - 1) not in (".", "->", "::")]

    def next_use(self, name: str, earlier: Unit) -> Unit | None:
        """The first that is left, if it lies in the same block."""
        first = [self.code.tokens[at] for at in self.mentions(name)[:1]]
        return next((each for each in self.units if each.block == earlier.block and set(first) & {*each.tokens}), None)

    def named(self, name: str) -> list[Variable]:
        return [each for each in self.variables if each.name.text == name]

    def declaration(self, name: str) -> tuple[Variable, Unit]:
        own = self.named(name)
        units = [each for each in self.units if len(own) == 1 and own[0].name in each.tokens]
        if not units or units[-1].tokens[0].text in ("if", "for", "while", "switch"):
            raise Refusal(f"`{name}` has no single plain declaration")
        if units[-1].conditions and units[-1].conditions[-1][0] == "switch":
            raise Refusal(f"a `case` may jump past `{name}`")
        if any(self.code.tokens[at].start < own[0].name.start for at in self.mentions(name)):
            raise Refusal(f"`{name}` hides another variable")
        return own[0], units[-1]

    def rest(self, macros: set[str]) -> str:
        """Without the braces around a single statement. One of the `macros` may hold several."""
        words = (each for token, word in self._words.items() for each in (word, *sorted(self._marks.get(token, ()))))
        text = " ".join(filter(None, words))
        return _NEEDLESS_BRACES.sub(lambda each: each[0] if macros & {*each[1].split()} else f") {each[1]}", text)


def first_difference(old: str, new: str) -> str:
    """The statement in which two texts part, for a message."""
    pairs = zip(*(re.split(r"(?<=[;{}]) ", re.sub(r"<\w+> ", "", each)) for each in (old, new)), strict=False)
    for was, now in pairs:
        if was != now:
            return f"`{was[:60]}` becomes `{now[:60]}`"
    return "a buffer is declared in another block"
