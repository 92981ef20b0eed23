"""The few kinds of expression that a diff may write, or evaluate at another place."""

import re
from collections.abc import Iterator, Sequence

from cuda_refactor.program.library import is_pure_name

from ..definitions import Sort
from .body import Body
from .device import Device
from .expressions import CHANGE, KEYWORD, calls, expression_end
from .operands import opener_around

_INTEGER = r"(?:(?:const|constexpr|unsigned|int|long|size_t|std|::|bool|u?int\d+_t) )+"
_PLAIN_SIGN = re.compile(r"[-+*/%()?:.,!<>&|^~]|[<>=!]=|<<|>>|&&|\|\||::|\d[\w.']*")
_PLAIN_WORD = re.compile(r"std|true|false|NULL|nullptr|blockDim|gridDim|warpSize")
_OF_THE_THREAD = ("threadIdx", "blockIdx")


class Values:
    def __init__(self, device: Device, body: Body) -> None:
        self.device, self.body = device, body
        self._callees = {opener: body.code.texts[name] for name, opener in calls(body.code, set())}

    def expanded(self, words: Sequence[str], depth: int = 0) -> Iterator[str]:
        """With the bodies of the macros that have one definition, and no parameters."""
        for word in words:
            own = self.device.outline.named(word)
            if len(own) == 1 and own[0].sort is Sort.MACRO and word not in self.device.function_macros and depth < 8:
                yield from self.expanded([each.text for each in own[0].head[1:]], depth + 1)
            else:
                yield word

    def is_plain(self, text: str, is_steady: bool = False) -> bool:
        """It reads no memory and has no effect. A steady one is the same in all threads, all the time."""
        words = ["(", *self.expanded(re.sub(r"sizeof (?:\( [\w *]+ \)|\* \w+)", "1", text).split()), ")"]
        for earlier, before, word in zip(["", *words], words, words[1:-1], strict=False):
            is_type = earlier in (*self.device.types, *self._template_parameters()) or KEYWORD.fullmatch(earlier)
            is_cast = before == ")" and (earlier == "*" or is_type)
            if word in ("*", "&") and (is_cast or not re.search(r"[\w)]$", before)):
                return False
            if word == "(" and before.isidentifier() and not self._is_pure(before):
                return False
            if not (before == "." or _PLAIN_SIGN.fullmatch(word) or self._is_plain_name(word, is_steady)):
                return False
        return True

    def stays_the_same(self, text: str) -> bool:
        """Within one thread."""
        names = (word for word in self.expanded(text.split()) if self.body.named(word))
        return self.is_plain(text) and all(map(self.is_fixed, names))

    def _is_pure(self, name: str) -> bool:
        is_own = self.device.outline.named(name) or self.body.named(name)
        return bool(KEYWORD.fullmatch(name) or is_pure_name(name)) and not is_own

    def _is_plain_name(self, name: str, is_steady: bool) -> bool:
        if own := self.body.named(name):
            is_memory = any(
                each.is_reference or (each.is_marked("__shared__", "static", "volatile") and not each.rank)
                for each in own
            )
            code = self.body.code
            may_be_unset = any(
                each.declaration and not each.rank and code.text(code.tokens.index(each.name) + 1) in (";", ",")
                for each in own
            )
            return not is_memory and not may_be_unset and (not is_steady or self._is_steady(name))
        if name in _OF_THE_THREAD:
            return not is_steady
        if outside := self.device.outline.named(name):
            is_constant = all({"const", "constexpr", "enum"} & each.words and each.is_value for each in outside)
            return (is_constant and name not in self.device.macros) or name in self.device.types
        is_known = self._is_pure(name) or _PLAIN_WORD.fullmatch(name) or name in self._template_parameters()
        return bool(is_known) and name not in ("new", "delete")

    def _template_parameters(self) -> set[str]:
        head = " ".join(each.text for each in self.body.function.head)
        return set(re.findall(r"\w+", head.partition(">")[0])) if head.startswith("template") else set()

    def _is_steady(self, name: str) -> bool:
        variable, code = self.body.named(name)[0], self.body.code
        if not self.is_fixed(name):
            return False
        if not variable.declaration:
            return True
        at = code.tokens.index(variable.name) + 1
        value = code.texts[at + 1 : expression_end(code, at)]
        return code.text(at) == "=" and name not in value and self.is_plain(" ".join(value), True)

    def is_fixed(self, name: str) -> bool:
        """The name has one variable, which nothing can change after its declaration."""
        own, code = self.body.named(name), self.body.code
        if len(own) != 1 or self.device.outline.named(name):
            return False
        if not self.body.function.words.isdisjoint(self.device.macros_naming(name)):
            return False
        uses = (at for at, word in enumerate(code.texts) if word == name and code.tokens[at] != own[0].name)
        return not any(self._may_change(at) for at in uses if code.text(at - 1) not in (".", "->"))

    def _may_change(self, start: int) -> bool:
        code, stop = self.body.code, start + 1
        while code.text(stop) == ".":
            stop += 2
        while (code.text(start - 1), code.text(stop)) == ("(", ")") and start - 1 not in self._callees:
            start, stop = start - 1, stop + 1
        before, after = code.text(start - 1), code.text(stop)
        if CHANGE.fullmatch(after) or before in ("++", "--") or after == "(":
            return True
        if before == "&" and after not in ("[", "->"):
            return True
        if before not in ("(", ",", "=", "{", "?", ":") or after not in (")", ",", ";", "}", ":"):
            return False
        if callee := self._callees.get(opener_around(code, start)):
            return not self.device.takes_values(callee)
        return any(each.is_reference for each in self.body.variables)

    def take_new_numbers(self, known: frozenset[str]) -> None:
        """Only what is taken out too can use them, as the original does not have their names."""
        for unit in self.body.units:
            match = re.fullmatch(rf"{_INTEGER}(\w+) = (.*) ;", self.body.text(unit))
            if match and match[1] not in known and self.is_plain(match[2]):
                self.body.replace(unit.tokens)
