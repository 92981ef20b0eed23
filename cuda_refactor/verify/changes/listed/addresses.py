"""Follows a buffer's address through local pointers and callees."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from cuda_refactor.project.tokens import Token

from ..definitions import Code, Definition
from ..statements import Statement, declared_variables, statements
from .device import Device, parameters, use_of
from .expressions import calls, is_address_taken, is_unary, loop_counters

_KEEPS_NO_ADDRESS = re.compile(
    r"mem(?:set|cpy|move)|free|assert|printf|atomic[A-Z]\w*|(?:__)?(?:sincos|modf|frexp)f?|curand\w*"
    r"|(?:stable_)?sort\w*|reduce|accumulate|count(?:_if)?|fill(?:_n)?|copy(?:_n)?|reverse|\w+clusive_scan"
)
_RETURNS_ADDRESS = re.compile(r"(?:min|max)_element|(?:lower|upper)_bound|find(?:_if)?|unique")
_CONTROLS = ("if", "while", "for", "switch", "sizeof")


class Use(Enum):
    POINTER = auto()
    """It is accessed by more than its own subscripts."""
    CAST = auto()
    """To a type that may need more alignment."""
    ESCAPE = auto()
    """Its address may get to another thread, or outlive it."""


def ranks(among: list[Statement]) -> dict[str, int]:
    """How many subscripts lead to an element of each variable. The elements of an array may be pointers."""
    found = {}
    for statement in among:
        code = Code(statement.tokens)
        for name in (each.name for each in declared_variables(statement)):
            at = code.tokens.index(name)
            is_pointer = "*" in code.texts[max(0, at - 2) : at]
            found[name.text] = subscripts(code, at)[0] or int(is_pointer)
    return found


def subscripts(code: Code, at: int) -> tuple[int, int]:
    """How many follow a name, and where they end."""
    count, end = 0, at + 1
    while code.text(end) == "[":
        count, end = count + 1, code.end_of(end) + 1
    return count, end


def uses_of(device: Device, function: Definition, name: str) -> set[Use]:
    return set(_Follower(device, function, name, set()).uses(name))


class _Follower:
    def __init__(self, device: Device, function: Definition, buffer: str, seen: set[tuple[Definition, str]]) -> None:
        self.device, self.function, self.seen = device, function, seen
        self.statements = statements(function.body)
        self.declared = {
            each.name: statement for statement in self.statements for each in declared_variables(statement)
        }
        self.ranks = ranks(self.statements)
        self.holders = self._holders(buffer)

    def _holders(self, buffer: str) -> set[str]:
        """The variables that end no later than the buffer, and that no other thread sees unless it is shared."""
        own = [(name, statement) for name, statement in self.declared.items() if name.text == buffer]
        if any("__shared__" in statement.texts for _, statement in own):
            return {name.text for name in self.declared}
        private = [name for name, each in self.declared.items() if "__shared__" not in each.texts]
        for array, statement in own:
            if any(each.is_array for each in declared_variables(statement) if each.name == array):
                return {name.text for name in private if self._is_in_block_of(name, array)}
        copies = {name for name, words in parameters(self.function).items() if "&" not in words}
        return {name.text for name in private} | copies

    def _is_in_block_of(self, name: Token, array: Token) -> bool:
        tokens = self.function.source.tokens
        block = tokens.enclosing(array)
        return block.start < name.start < tokens.partner(block).start

    def uses(self, name: str, is_pointer: bool = False) -> Iterator[Use]:
        if (self.function, name) in self.seen:
            return
        self.seen.add((self.function, name))
        macros = self.device.macros & self.function.words
        if not macros.isdisjoint(self.device.outline.standing_for([name]) - {name}):
            yield Use.POINTER  # subscripts in macros are not checked
        rank = max(self.ranks.get(name, 1), is_pointer)
        for code in (Code(each.tokens) for each in self.statements if name in each.texts and not each.is_release):
            for at, token in enumerate(code.tokens):
                if token.text != name or token in self.declared or code.text(at - 1) in (".", "->"):
                    continue
                end, is_taken = use_of(code, at)[1], is_address_taken(code, at)
                is_dereferenced = code.text(at + 1) == "->" or (code.text(at - 1) == "*" and is_unary(code, at - 1))
                is_element = subscripts(code, at)[0] + is_dereferenced >= rank
                is_atomic = is_taken and code.text(at - 3).startswith("atomic") and code.text(end) == ","
                if code.texts[max(0, at - 3) : at] == ["&", ">", "("]:  # a cast to a reference
                    yield from (Use.POINTER, Use.CAST)
                elif not (code.text(end) == "=" or (is_element and (is_atomic or not is_taken))):
                    yield from self._in_expression(code, at - is_taken, end)

    def _in_expression(self, code: Code, start: int, stop: int) -> Iterator[Use]:
        """The tokens from `start` to `stop` give the address."""
        if code.text(start - 1) in ("==", "!=", "!", "sizeof") or code.text(stop) in ("==", "!=", "?", "&&", "||"):
            return
        opener = max((at for at in range(start) if code.end_of(at) >= start), default=-1)
        if code.text(opener - 1) in _CONTROLS and (opener, code.end_of(opener)) == (start - 1, stop):
            return
        yield Use.POINTER
        if code.text(start - 1) == ")":
            yield from [Use.CAST] if code.text(start - 3) not in ("void", "char") else []
            start = min(at for at in range(start) if code.end_of(at) == start - 1)
        if (code.text(start - 1) == "*" and is_unary(code, start - 1)) or code.text(stop) in ("[", "->"):
            return
        earlier = list(code.outermost(opener + 1, start))
        sign = next((at for at in reversed(earlier) if code.texts[at] in ("=", "return", ",", ";")), None)
        if sign is not None and code.texts[sign] in ("=", "return"):
            yield from self._stored(code, sign)
        elif code.text(opener) == "{":
            yield Use.ESCAPE
        elif code.text(opener) == "(":
            yield from self._in_parentheses(code, opener, sum(code.texts[at] == "," for at in earlier))

    def _stored(self, code: Code, sign: int) -> Iterator[Use]:
        target = code.text(sign - 1)
        is_variable = code.tokens[sign - 1] in self.declared or code.text(sign - 2) not in (".", "->", "*")
        is_counter = target in loop_counters(tuple(code.texts))
        if code.texts[sign] == "=" and (is_counter or (is_variable and target in self.holders)):
            yield from self.uses(target, is_pointer=True)
            if code.text(sign - 2) == "=":
                yield from self._stored(code, sign - 2)
        else:
            yield Use.ESCAPE

    def _in_parentheses(self, code: Code, opener: int, position: int) -> Iterator[Use]:
        start = next((at for at, own in calls(code, set()) if own == opener), -1)
        callee = code.text(start)
        functions = [each for each in self.device.outline.functions if callee in each.names]
        if functions:
            for function in (each for each in functions if each in self.device.outline.own):
                for name in list(parameters(function))[position : position + 1]:
                    yield from _Follower(self.device, function, name, self.seen).uses(name)
        elif _RETURNS_ADDRESS.fullmatch(callee):
            while code.text(start - 1) == "::":
                start -= 2
            yield from self._in_expression(code, start, code.end_of(opener) + 1)
        elif callee:
            yield from [] if _KEEPS_NO_ADDRESS.fullmatch(callee) else [Use.ESCAPE]
        elif code.text(opener - 1) not in _CONTROLS:
            casts = [at for at in range(opener) if code.texts[at].endswith("_cast")]
            start = casts[-1] if casts and code.text(opener - 1) == ">" else opener
            yield from [Use.CAST] if start != opener and code.text(opener - 3) not in ("void", "char") else []
            yield from self._in_expression(code, start, code.end_of(opener) + 1)
