"""The types, macros and functions of one version of a program."""

import re
from functools import cached_property
from itertools import pairwise

from ..definitions import Definition, Sort
from ..outline import Outline
from .declarations import NUMBER, Words

_MEMBERS = rf"\{{ (?:(?:(?:(?:{NUMBER.pattern}) )+\w+(?: , \w+)*|[\w ]+(?: \*)+ \w+) ; )+\}}"
_STRUCT = r"struct (?:(?:alignas|__align__) \( \d+ \) )?"


class Device:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.functions = {each.names[0] for each in outline.functions if each in outline.own}
        self._others = [each for each in outline.own if each.sort is Sort.OTHER]
        self.macros = {each.names[0] for each in outline.own if each.sort is Sort.MACRO}
        self.function_values = self.functions - {name for each in self._others for name in each.names}
        """Without the names of constructors."""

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

    def is_number(self, type_: Words) -> bool:
        """A built-in number or vector, perhaps under another name."""
        own = self.outline.named(type_[0]) if len(type_) == 1 else []
        spellings = [[word for word in each.texts if word not in (*type_, "typedef", "using", "=")] for each in own]
        return all(words and all(map(NUMBER.fullmatch, words)) for words in spellings or [list(type_)])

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
    def opaque_macros(self) -> set[str]:
        """Those that may take an address, make a reference, or stand for several arguments."""
        macros = (each for each in self.outline.own if each.sort is Sort.MACRO)
        own = (each.names[0] for each in macros if any(map(each.is_marked, ("&", "&&", ","))))
        return self.outline.standing_for(own) & self.macros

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
        """A number, or a struct of numbers and pointers: no code comes with it, and no part of it is an array."""
        if self.is_number(type_[type_[:1] == ("volatile",) :]):
            return True
        name = re.escape(" ".join(type_))
        text = " ".join(token.text for each in self.outline.sources.values() for token in each.tokens.all)
        plain = re.findall(rf"{_STRUCT}{name} {_MEMBERS}|typedef {_STRUCT}(?:\w+ )?{_MEMBERS} {name} ;", text)
        heads = re.findall(rf"(?:struct|class|union|\)) {name} [{{:](?: [^{{}}]*\}} {name} ;)?|\}} {name} ;", text)
        is_alias = any(
            each.sort is Sort.MACRO or {"typedef", "using"} & each.words for each in self.outline.named(name)
        )
        return len(plain) == len(heads) == 1 and not is_alias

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
