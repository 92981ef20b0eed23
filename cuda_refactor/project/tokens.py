"""A C++ lexer that also sees what the AST omits: inactive branches, macro bodies and broken statements."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from sys import intern
from typing import NamedTuple


class TokenKind(Enum):
    WORD = "word"
    NUMBER = "number"
    STRING = "string"
    PUNCTUATION = "punctuation"


class Token(NamedTuple):
    kind: TokenKind
    text: str
    start: int
    end: int
    position: int
    directive: int
    """Position of the `#` that starts the directive this token is in, or -1."""


_PATTERN = re.compile(
    r"""
    [ \t]*+(?:
      (?P<plain>[(){}\[\];,])
    | (?P<string>(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
        | (?:u8|[uUL])?(?:"(?:\\\r\n|\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])+'))
    | (?P<blank>[\f\v]|\\[ \t]*\r?\n|\A\xef\xbb\xbf|\Z)
    | (?P<word>[A-Za-z_$\x80-\xff][A-Za-z0-9_$\x80-\xff]*)
    | (?P<newline>[\r\n]+)
    | (?P<comment>//(?:[^\\\r\n]+|\\\r?\n|\\)*|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?)
    | (?P<number>\.?[0-9](?:[eEpP][+-]|'[0-9A-Za-z]|[0-9A-Za-z_.])*)
    | (?P<punctuation><<<|>>>|<<=|>>=|\.\.\.|->\*|::|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_KINDS = {kind.value: kind for kind in TokenKind} | {"plain": TokenKind.PUNCTUATION}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPENERS = {closer: opener for opener, closer in _CLOSERS.items()}
NO_TOKEN = Token(TokenKind.PUNCTUATION, "", -1, -1, -1, -1)


class Tokens:
    """The tokens of one file, made on first use. Looking past either end gives `NO_TOKEN`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._comments: list[tuple[int, int]] = []

    @cached_property
    def all(self) -> list[Token]:
        tokens: list[Token] = []
        comments = []
        directive, line_is_empty, make = -1, True, tuple.__new__  # twice as fast as calling `Token`
        for match in _PATTERN.finditer(self._text):
            group = match.lastgroup or ""
            if group in _KINDS:
                text, (start, end), position = intern(match[group]), match.span(group), len(tokens)
                if line_is_empty:
                    directive, line_is_empty = position if text == "#" else -1, False
                tokens.append(make(Token, (_KINDS[group], text, start, end, position, directive)))
            elif group == "newline":
                line_is_empty = True
            elif group == "comment":
                comments.append(match.span(group))
        self._comments = comments
        return tokens

    @property
    def is_lexed(self) -> bool:
        return "all" in vars(self)

    @property
    def comments(self) -> list[tuple[int, int]]:
        _ = self.all
        return self._comments

    @cached_property
    def _starts(self) -> list[int]:
        return [token.start for token in self.all]

    @cached_property
    def _words(self) -> dict[str, list[Token]]:
        words: dict[str, list[Token]] = {}
        for token in self.all:
            if token.kind is TokenKind.WORD:
                words.setdefault(token.text, []).append(token)
        return words

    def __getitem__(self, position: int) -> Token:
        return self.all[position] if 0 <= position < len(self.all) else NO_TOKEN

    def spelling(self, word: str) -> list[Token]:
        """A search through a unit's headers lexes only those that have the word."""
        return self._words.get(word, []) if self.is_lexed or word in self._text else []

    def at(self, offset: int) -> Token:
        """The first token that starts at or after `offset`."""
        return self[bisect_left(self._starts, offset)]

    def before(self, offset: int) -> Token:
        """The last token that starts before `offset`."""
        return self[bisect_left(self._starts, offset) - 1]

    def between(self, start: int, end: int) -> list[Token]:
        return self.all[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def after(self, token: Token, steps: int = 1) -> Token:
        return NO_TOKEN if token is NO_TOKEN else self[token.position + steps]

    def may_start_statement(self, token: Token) -> bool:
        before = self.after(token, -1)
        return before.text in (";", "{", "}", ")", "else") or before.directive >= 0

    def preceding(self, token: Token) -> Token:
        """The token before one of ordinary code, passing over preprocessor lines."""
        before = self.after(token, -1)
        while token.directive < 0 <= before.directive:
            before = self[before.directive - 1]
        return before

    def directives(self) -> Iterator[list[Token]]:
        """Each preprocessor line, starting with its `#`."""
        for token in self.all:
            if token.directive == token.position:
                yield self.directive_of(token)

    def directive_of(self, token: Token) -> list[Token]:
        end = token.position
        while self[end].directive == token.directive != -1:
            end += 1
        return self.all[token.directive : end]

    def partner(self, bracket: Token) -> Token:
        """The bracket that matches `bracket`, in either direction."""
        other = _CLOSERS.get(bracket.text) or _OPENERS.get(bracket.text)
        if other is None:
            return NO_TOKEN
        step, depth, token = (1 if bracket.text in _CLOSERS else -1), 0, bracket
        while token is not NO_TOKEN:
            if token.directive == bracket.directive:
                depth += (token.text == bracket.text) - (token.text == other)
                if depth == 0:
                    break
            token = self[token.position + step]
        return token

    def angle_partner(self, opener: Token) -> Token:
        """The `>` that closes a template argument list."""
        depth, token = 0, opener
        while token is not NO_TOKEN and token.text not in (";", "{", "}", ")", "]", "<<<", "&&", "||"):
            if token.text in ("(", "["):
                token = self.partner(token)
            elif token.text == "<":
                depth += 1
            elif token.text in (">", ">>", ">>>"):
                depth -= len(token.text)
                if depth <= 0:
                    return token
            token = self.after(token)
        return NO_TOKEN

    def enclosing(self, token: Token) -> Token:
        """The innermost bracket that is open at `token`."""
        token = self.after(token, -1)
        while token is not NO_TOKEN and token.text not in _CLOSERS:
            token = self.after(self.partner(token) if token.text in _OPENERS else token, -1)
        return token

    def split(self, opener: Token, closer: Token, angles: bool = False) -> list[tuple[int, int]]:
        """Offsets of the comma-separated items between two tokens.

        `<` opens a template argument list if `angles` says so, or if its `>` is followed by `(`, `{` or `::`.
        """
        items, first = [], self.after(opener)
        token = first
        while 0 <= token.position < closer.position:
            if token.text in _CLOSERS:
                token = self.partner(token)
            elif token.text == "<" and self.after(token, -1).kind is TokenKind.WORD:
                end = self.angle_partner(token)
                if 0 <= end.position < closer.position and (angles or self.after(end).text in ("(", "{", "::")):
                    token = end
            elif token.text == ",":
                items.append((first.start, self.after(token, -1).end))
                first = self.after(token)
            token = self.after(token)
        if first.position < closer.position:
            items.append((first.start, self.after(closer, -1).end))
        return items
