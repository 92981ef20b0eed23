"""Finds the mentions of a variable that the AST does not show."""

from functools import cached_property

from cuda_refactor.model.code import Function, Kind
from cuda_refactor.model.types import Variable
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token, TokenKind, Tokens

from .names import Names

_CHANGES = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"}
_TAKE_VALUES = {"printf", "fprintf", "assert", "if", "while", "for", "switch", "return", "sizeof", "min", "max"}


class Mentions:
    """Tokens of one function that no node accounts for: in inactive branches, broken statements and macros."""

    def __init__(self, function: Function, names: Names) -> None:
        self.function = function
        self.names = names

    @cached_property
    def _seen(self) -> set[tuple[str, int]]:
        return {node.spelled_at for node in self.function.nodes if node.spelled_at}

    @cached_property
    def _words(self) -> list[tuple[SourceFile, Token, Token]]:
        """Each word of the function and of the macros that it uses, with the token in the function that leads to it."""
        source, span = self.function.source, self.function.span
        found = []
        for use in source.tokens.between(self.function.name_span.end, span.end):
            if use.kind is TokenKind.WORD and (use.directive < 0 or source.tokens[use.directive + 1].text == "pragma"):
                reached, expanded = [(source, use)], set()
                for _, word in reached:
                    if word.text not in expanded:
                        expanded.add(word.text)
                        definitions = self.names.macros.get(word.text, [])
                        reached += [(home, token) for home, macro in definitions for token in macro.free_words]
                found += [(home, word, use) for home, word in reached]
        return found

    @cached_property
    def _unaccounted(self) -> dict[str, list[tuple[SourceFile, Token, Token]]]:
        unit, path = self.function.unit, self.function.source.path
        found: dict[str, list[tuple[SourceFile, Token, Token]]] = {}
        for home, word, use in self._words:
            is_unseen = (home.path, word.start) not in self._seen or unit.is_inactive(path, use.start)
            is_member = home.tokens.after(word, -1).text in (".", "->", "::", "struct", "union", "enum")
            is_member = is_member or (word is use and self._is_initialised_member(word))
            if is_unseen and not is_member and (word is not use or use.directive < 0):
                found.setdefault(word.text, []).append((home, word, use))
        return found

    def _is_initialised_member(self, word: Token) -> bool:
        """The first `next` of `: next(next)`."""
        tokens, function = self.function.source.tokens, self.function
        if word.start >= function.body.span.start or tokens.after(word).text not in ("(", "{"):
            return False
        return tokens.after(word, -1).text in (":", ",") and tokens.enclosing(word).start < function.name_span.start

    def _in_scope(self, variable: Variable) -> list[tuple[SourceFile, Token, Token]]:
        found = self._unaccounted.get(variable.name, [])
        declaration = self.function.declaration(variable)
        scope = declaration.enclosing(Kind.BLOCK, Kind.FOR) if declaration else None
        if declaration and variable in self.function.parameters and declaration.exact:  # as in `range *range`
            return [item for item in found if item[2].start >= variable.span.start]
        return [item for item in found if scope is None or scope.span.start <= item[2].start < scope.span.end]

    def hidden(self, variable: Variable) -> list[Span]:
        return [self.function.source.span(use) for _, _, use in self._in_scope(variable)]

    def may_change_unseen(self, variable: Variable) -> bool:
        return any(may_change(home.tokens, word) for home, word, _ in self._in_scope(variable))

    def hidden_pointer_uses(self, variable: Variable) -> list[Span]:
        """Leaves out mentions that can only read or write an element, like `printf("%d", v[i])`."""
        plain_elements = variable.type.pointee.is_arithmetic
        return [
            self.function.source.span(use)
            for home, word, use in self._in_scope(variable)
            if not (plain_elements and _is_element(home.tokens, word))
        ]

    def spells(self, word: str) -> bool:
        return any(token.text == word for _, token, _ in self._words)

    def inactive_words(self) -> list[Token]:
        unit = self.function.unit
        return [
            word
            for home, word, use in self._words
            if unit.is_inactive(home.path, word.start) or unit.is_inactive(self.function.source.path, use.start)
        ]


def may_change(tokens: Tokens, name: Token) -> bool:
    """Judging by tokens alone, whether this mention can assign the variable, declare it again or alias it."""
    last = name
    while tokens.after(last).text == ".":
        last = tokens.after(last, 2)
    before, after = tokens.preceding(name), tokens.after(last)
    if before.text == "*" and after.text in _CHANGES - {"=", "++", "--"}:
        return False  # `*p += 1`, which cannot be a declaration
    if after.text in _CHANGES or after.text == "(" or before.text in ("++", "--", ">>"):
        return True
    if before.kind is TokenKind.WORD and before.text not in ("return", "case", "else"):
        return True
    return _may_be_aliased(tokens, before, after)


def _may_be_aliased(tokens: Tokens, before: Token, after: Token) -> bool:
    if before.text == "&" or (before.text == "=" and tokens.after(before, -2).text == "&"):
        return True
    if before.text not in ("(", ",") or after.text not in (")", ","):
        return False
    opener = before if before.text == "(" else tokens.enclosing(before)
    callee = tokens.after(opener, -1)
    if opener.text != "(" or callee.text in _TAKE_VALUES:
        return False
    is_launch = callee.text == ">>>"
    return not is_launch and (callee.kind is TokenKind.WORD or callee.text in ("&", ">"))


def _is_element(tokens: Tokens, name: Token) -> bool:
    before, after = tokens.preceding(name), tokens.after(name)
    if after.text != "[" or (before.kind is TokenKind.WORD and before.text not in ("return", "else")):
        return False
    return not _may_be_aliased(tokens, before, tokens.after(tokens.partner(after)))
