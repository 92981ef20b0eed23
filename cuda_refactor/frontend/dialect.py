"""Mends, in memory and at equal length, what nvcc accepts and Clang does not, and what hides a function from Clang."""

import re
from collections.abc import Collection, Iterable

from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind, Tokens

_SUSPECT = re.compile(r"<\s+<|>\s+>|\bextern\b|\bregister\b|define\s+__")
_UNKNOWN_NAME = re.compile(r"(?:use of undeclared identifier|no template named) '(\w+)'")
_QUALIFIERS = ("__global__", "__device__", "__host__", "__shared__", "__constant__")


def unknown_scopes(messages: Iterable[str], sources: Collection[SourceFile]) -> set[str]:
    """Namespaces and templates from missing headers. A parameter of such a type makes Clang drop its whole function."""
    names = {match[1] for match in map(_UNKNOWN_NAME.match, messages) if match}
    return {
        name
        for name in names
        for source in sources
        for token in source.tokens.spelling(name)
        if source.tokens.after(token, -1).text in ("(", ",", "const") and _declares(source.tokens, token)
    }


def _declares(tokens: Tokens, name: Token) -> bool:
    last = _end_of_type(tokens, name)
    return last is not name and (tokens.after(last).kind is TokenKind.WORD or tokens.after(last).text in ("*", "&"))


def _end_of_type(tokens: Tokens, last: Token) -> Token:
    while True:
        following = tokens.after(last)
        if following.text == "::" and tokens.after(following).kind is TokenKind.WORD:
            last = tokens.after(following)
        elif following.text == "<" and (closer := tokens.angle_partner(following)) is not NO_TOKEN:
            last = closer
        else:
            return last


def mended(source: SourceFile, unknown: Collection[str] = ()) -> str:
    """A type in an `unknown` scope is cut to its first word, from which Clang recovers."""
    if not unknown and not _SUSPECT.search(source.text):
        return source.text
    text, tokens = list(source.text), source.tokens

    def blank(*hidden: Token) -> None:
        for each in hidden:
            text[each.start : each.end] = " " * len(each.text)

    for token in tokens.all:
        if token.text in ("<", "<<") and (brackets := launch_brackets(tokens, token)):
            for run in brackets:
                if "\\" not in source.text[run[0].start : run[0].start + 3]:
                    blank(*run)
                    text[run[0].start : run[0].start + 3] = run[0].text[0] * 3
        elif token.text == "register" or (token.text == "extern" and _is_shared_scalar(tokens, token)):
            blank(token)
        elif token.text in _QUALIFIERS and tokens.after(token, -1).text == "define":
            text[token.start] = "X"  # such definitions are for editors and builds without CUDA
        elif token.text in unknown and _declares(tokens, token):
            blank(*tokens.all[token.position + 1 : _end_of_type(tokens, token).position + 1])
    return "".join(text)


def _is_shared_scalar(tokens: Tokens, keyword: Token) -> bool:
    words = [tokens.after(keyword, -1).text]
    token = keyword
    while token.text not in (";", "{", ""):
        words.append(token.text)
        token = tokens.after(token)
    return "__shared__" in words and "[" not in words
