"""Preprocessor lines as they are written, whichever of them a build activates."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property

from .tokens import Token, TokenKind, Tokens


@dataclass(frozen=True)
class Macro:
    name: Token
    parameters: tuple[str, ...] | None
    body: tuple[Token, ...]

    @property
    def free_words(self) -> list[Token]:
        own = self.parameters or ()
        return [token for token in self.body if token.kind is TokenKind.WORD and token.text not in own]


@dataclass(frozen=True)
class Include:
    name: str
    start: int
    end: int


class Directives:
    def __init__(self, tokens: Tokens, text: str, guard_start: int | None) -> None:
        self.macros: list[Macro] = []
        self.includes: list[Include] = []
        self.guard_end = 0
        """Where code may start: after `#pragma once` or the opening lines of an include guard."""
        self._changes: list[int] = [-1]
        self._branches: list[int] = [-1]
        self._outer: dict[int, tuple[int, int]] = {}
        """For each branch, where its `#if` starts, and the branch around that."""
        lines = [line for line in tokens.directives() if len(line) > 1]
        open_branches = [-1]
        for line in lines:
            word = line[1].text
            if word == "define" and len(line) > 2:
                self.macros.append(_macro(line, tokens))
            elif word == "include" and len(line) > 2:
                name = text[line[2].start + 1 : line[-1].end - 1]
                self.includes.append(Include(name.replace("\\", "/"), line[0].start, line[-1].end))
            elif word == "pragma" and line[-1].text == "once":
                self.guard_end = max(self.guard_end, line[-1].end)
            elif line[0].start == guard_start:
                self.guard_end = max(self.guard_end, lines[lines.index(line) + 1][-1].end)
                open_branches.append(-1)
            elif word.startswith(("if", "el", "endif")):
                opening = line[0].start
                if not word.startswith("if") and len(open_branches) > 1:
                    opening = self._outer.get(open_branches.pop(), (opening, -1))[0]
                if word != "endif":
                    self._outer[line[0].start] = opening, open_branches[-1]
                    open_branches.append(line[0].start)
                self._changes.append(line[0].start)
                self._branches.append(open_branches[-1])

    @cached_property
    def by_name(self) -> dict[str, list[Macro]]:
        found: dict[str, list[Macro]] = {}
        for macro in self.macros:
            found.setdefault(macro.name.text, []).append(macro)
        return found

    def branch_at(self, offset: int) -> int:
        """Where the innermost `#if` branch around `offset` starts, or -1. An include guard is no branch."""
        return self._branches[bisect_right(self._changes, offset) - 1]

    def are_alternatives(self, first: int, second: int) -> bool:
        """Whether the offsets lie in different branches of one `#if`, so that no build has both."""
        own, other = self.branches_around(first), self.branches_around(second)
        return any(own[opening] != other[opening] for opening in own.keys() & other.keys())

    def branches_around(self, offset: int) -> dict[int, int]:
        """For each `#if` around the offset, by where it starts, the branch that has the offset."""
        found, branch = {}, self.branch_at(offset)
        while branch >= 0:
            opening, outer = self._outer[branch]
            found[opening], branch = branch, outer
        return found

    def branches_within(self, start: int, end: int) -> bool:
        return bisect_right(self._changes, start) != bisect_right(self._changes, end)


def _macro(line: list[Token], tokens: Tokens) -> Macro:
    name, rest = line[2], line[3:]
    if not rest or rest[0].text != "(" or rest[0].start != name.end:
        return Macro(name, None, tuple(rest))
    length = max(0, tokens.partner(rest[0]).position - rest[0].position)
    words = ["__VA_ARGS__" if token.text == "..." else token.text for token in rest[1:length] if token.text != ","]
    return Macro(name, tuple(words), tuple(rest[length + 1 :]))
