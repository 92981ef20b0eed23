"""The types, macros and functions of one version of a program."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from ..definitions import Code, Definition, Sort
from ..outline import Outline
from .declarations import NUMBER, Words, subscripts


class Device:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.functions = {each.names[0] for each in outline.functions if each in outline.own}
        self._others = others = [each for each in outline.own if each.sort is Sort.OTHER]
        self.macros = {each.names[0] for each in outline.own if each.sort is Sort.MACRO}
        with_defaults = {each.names[0] for each in others if len(each.names) == 1 and each.names[0] not in each.words}
        self.function_values = self.functions - {name for each in others for name in each.names}
        """Without the names of constructors."""
        self.classes = {name for name in with_defaults if name in self.functions or _has_default(others, name)}
        """Those whose objects get no junk, as they set some members themselves."""

    @cached_property
    def types(self) -> set[str]:
        """The names of structs, and of aliases."""
        aliases = (each for each in self._others if each.texts[0] in ("typedef", "using"))
        members = (each for each in self._others if each.source.tokens.enclosing(each.head[0]).text)
        return {
            name
            for each in (*aliases, *members)
            for name in each.names
            if each.texts[0] in ("typedef", "using") or name not in each.words
        }

    @cached_property
    def member_ranks(self) -> dict[str, int]:
        """Of the arrays outside functions."""
        found: dict[str, int] = {}
        for code in (Code(each.head) for each in self._others):
            for at, word in enumerate(code.texts):
                found[word] = max(found.get(word, 0), subscripts(code, at)[0])
        return found

    @cached_property
    def has_reference_members(self) -> bool:
        return any(not each.body and each.texts[-2:-1] == ("&",) for each in self._others)

    def is_number(self, type_: Words) -> bool:
        """A built-in number or vector, perhaps under another name."""
        own = self.outline.named(type_[0]) if len(type_) == 1 else []
        spellings = [[word for word in each.texts if word not in (*type_, "typedef", "using", "=")] for each in own]
        return all(words and all(map(NUMBER.fullmatch, words)) for words in spellings or [list(type_)])

    def holds_numbers(self, type_: Words) -> bool:
        """A struct with nothing but numbers, and no code that sets them."""
        members = self.outline.named(type_[0]) if len(type_) == 1 and type_[0] not in self.classes else []
        members = [each for each in members if not each.body]
        return bool(members) and all(
            NUMBER.fullmatch(each.texts[0]) and each.words.isdisjoint("*[&") for each in members
        )

    def macros_naming(self, name: str) -> set[str]:
        """Those that use a caller's variable of that name."""
        macros = (each for source in self.outline.sources.values() for each in source.directives.macros)
        return self.outline.standing_for(
            each.name.text for each in macros if any(word.text == name for word in each.free_words)
        )

    def is_only_called(self, name: str) -> bool:
        """It names plain device functions, and stands only in calls and declarations outside macros."""
        own = self.outline.named(name)
        is_plain = all(each.sort is Sort.FUNCTION and not each.is_kernel for each in own)
        tokens = (source.tokens for source in self.outline.sources.values())
        return (
            is_plain
            and name in self.function_values
            and all(
                token.directive < 0 and each.after(token).text in ("(", "<")
                for each in tokens
                for token in each.spelling(name)
            )
        )

    @cached_property
    def statement_macros(self) -> set[str]:
        """Those that may hold more than an expression."""
        return self.outline.standing_for((";", "{", "if")) & self.macros

    @cached_property
    def function_macros(self) -> set[str]:
        macros = (each for source in self.outline.sources.values() for each in source.directives.macros)
        return {each.name.text for each in macros if each.parameters is not None}

    def known_to(self, function: Definition) -> frozenset[str]:
        """The words that may have a meaning in it. A new name is none of them, so it hides nothing."""
        macros = (each for each in self.outline.run_by(function.names[0]) if each.sort is Sort.MACRO)
        pairs = (pair for each in (function, *macros) for pair in pairwise(("", *each.texts)))
        words = (word for before, word in pairs if before not in (".", "->"))
        return frozenset({*words, *(name for each in self.outline.own for name in each.names)})

    def can_move(self, type_: Words) -> bool:
        """No destructor runs at another time, and no macro hides where it lies."""
        if self.is_number(type_):
            return True
        has_destructor = any(each.is_marked("~") and each.body for each in self.outline.own)
        is_own = len(type_) == 1 and type_[0] not in self.macros
        return (is_own or (type_[:1] == ("volatile",) and self.is_number(type_[1:]))) and not has_destructor

    def takes_values(self, callee: str) -> bool:
        """So it cannot change a variable that it is given."""
        own = self.outline.named(callee)
        if not own:
            return callee in ("printf", "malloc", "free", "memset", "memcpy", "assert") or callee.startswith("atomic")
        return all(each.body and not each.is_marked("&") and not each.is_marked("&&") for each in own)

    @cached_property
    def _host_marks(self) -> set[str]:
        return self.outline.standing_for(["__host__"])

    def is_for_host(self, function: Definition) -> bool:
        return not self.outline.is_on_device(function) or any(map(function.is_marked, self._host_marks))


def _has_default(members: Sequence[Definition], owner: str) -> bool:
    return any(each.names == (owner,) and not each.words.isdisjoint(("=", "{")) for each in members)
