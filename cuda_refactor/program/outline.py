"""What a function's text shows before its body is lowered. It errs towards seeing too much."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.model.code import Function, Unit
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile

_MACRO_LIKE_CALL = re.compile(r"\b([A-Z][A-Z0-9_]{2,})\s*\(")
_MIN_PASTED = 2
_HIDES_WORDS = re.compile(r"##|#\s*include")


@dataclass(frozen=True)
class Outline:
    code: str
    """The function without comments and strings, in all `#if` branches, followed by the macros that it reaches."""
    words: frozenset[str]
    macro_words: frozenset[str]
    """The names and parameters of those macros, which can stand for anything."""
    pastes: bool
    """It may hold words that are not in `words`, made with `##` or included from a file."""

    def may_spell(self, *words: str) -> bool:
        return not self.words.isdisjoint(words) or (self.pastes and any(map(self._may_paste, words)))

    def _may_paste(self, word: str) -> bool:
        cuts = range(1, len(word))
        has_ends = any(word[:cut] in self.words for cut in cuts) and any(word[cut:] in self.words for cut in cuts)
        return has_ends or "include" in self.words


def macro_bodies(sources: Iterable[SourceFile], defined: Mapping[str, str]) -> dict[str, str]:
    """For each name, all its definitions in a row."""
    bodies = dict(defined)
    for source in sources:
        for name, body in source.skim.macros:
            bodies[name] = f"{bodies.get(name, '')} {body}"
    return bodies


def outline_of(code: str, macros: Mapping[str, str]) -> Outline:
    parts = [code]
    words: set[str] = set()
    for part in parts:
        fresh = words_in(part) - words
        words |= fresh
        parts += [macros[name] for name in sorted(fresh) if name in macros]
    code = "\n".join(parts)
    parameters = (words_in(part.partition(")")[0]) for part in parts[1:] if part.startswith(" ("))
    macro_words = frozenset(word for word in words if word in macros).union(*parameters)
    return Outline(code, frozenset(words), macro_words, bool(_HIDES_WORDS.search(code)))


class Outlines:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._outlines: dict[Function, Outline] = {}

    @cached_property
    def _macros(self) -> dict[str, str]:
        bodies = macro_bodies(self.unit.sources.values(), self.unit.command_line_macros)
        for name, span in self.unit.named_values:
            if (home := self.unit.sources.get(span.path)) and home.text.startswith(("typedef", "using"), span.start):
                declaration, short = home.skim.code[span.start : span.end], name.rpartition("::")[2]
                if "[" in declaration and "{" not in declaration:  # an alias can hide an array, as a macro can
                    bodies[short] = f"{bodies.get(short, '')} auto {short}[]"
        return bodies

    def of(self, function: Function) -> Outline:
        if function not in self._outlines:
            code = function.source.skim.code[function.span.start : function.span.end]
            self._outlines[function] = outline_of(code, self._macros)
        return self._outlines[function]

    def spelling(self, word: str) -> list[Function]:
        """The functions that can have a node with this name."""
        return [function for function in self.unit.functions if self.of(function).may_spell(word)]

    def making(self, name: str) -> list[Function]:
        """The functions that can have this name where no token of the user's files spells it."""
        ends = {part for cut in range(_MIN_PASTED, len(name) + 1) for part in (name[:cut], name[-cut:])}
        return [function for function in self.unit.functions if self._may_make(self.of(function), name, ends)]

    def _may_make(self, outline: Outline, name: str, ends: set[str]) -> bool:
        if outline.pastes and outline.may_spell(name):
            return True
        if not outline.words.isdisjoint(self.unit.command_line_macros):
            return True
        calls = () if outline.words.isdisjoint(ends) else _MACRO_LIKE_CALL.findall(outline.code)
        return any(call not in self._macros for call in calls)  # a library's macro, which can supply the other part
