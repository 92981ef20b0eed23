"""Mends, in memory and at equal length, what nvcc accepts and Clang does not, and what hides a function from Clang."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from cuda_refactor.project.disk import header_name
from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile, per_source
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind, Tokens
from cuda_refactor.project.tree import Tree

from .arguments import system_folders

_REGISTER = re.compile(r"register(?<!\wregister)(?=\s+[A-Za-z_])")
_MANAGED = re.compile(r"__managed__(?<!define __managed__)\b")
_QUALIFIER_DEFINITION = re.compile(r"define\s+(__(?:global|device|host|shared|constant)__)\b")
_OPENING_BRACKETS = re.compile(r"<[\s\\]*<[\s\\]*<")
_SPACED_BRACKETS = re.compile(r"<[\s\\]+<[\s\\]*<|<<[\s\\]+<|>[\s\\]+>[\s\\]*>|>>[\s\\]+>")
_SHARED_SCALAR = re.compile(r"extern\b(?<!\wextern)[^;\[{]*;")
_NVCC_MACRO = re.compile(r"__(?:NVCC|CUDACC_VER_MAJOR|CUDACC_VER_MINOR)__\b")
_UNKNOWN_NAME = re.compile(r"(?:use of undeclared identifier|no template named) '(\w+)'")
_REDEFINED_NAME = re.compile(r"redefinition of '(\w+)' as different kind of symbol")
MASK = "$"
"""Replaces the first letter of a name that Clang must not recognise."""


def redefined_names(messages: Iterable[str], sources: Collection[SourceFile]) -> set[str]:
    """nvcc lets an `extern __shared__` array have the name of a function, such as the C library's `index` or `y1`."""
    names = {match[1] for match in map(_REDEFINED_NAME.match, messages) if match}
    return {name for name in names if any(any(_array_mentions(source, name)) for source in sources)}


def _array_mentions(source: SourceFile, name: str) -> Iterator[Token]:
    """From each `extern __shared__` declaration of the name to the end of its block."""
    tokens, end = source.tokens, -1
    for token in tokens.spelling(name) if name in source.text else ():
        if tokens.after(token).text == "[" and {"extern", "__shared__"} <= set(_words_before(tokens, token)):
            block = tokens.enclosing(token)
            end = max(end, len(source.text) if block is NO_TOKEN else tokens.partner(block).start)
        if token.start < end and tokens.after(token, -1).text not in (".", "->", "::"):
            yield token


def _words_before(tokens: Tokens, token: Token) -> Iterator[str]:
    while (token := tokens.after(token, -1)).text not in (";", "{", "}", ""):
        yield token.text


def unknown_scopes(messages: Iterable[str], sources: Collection[SourceFile]) -> set[str]:
    """Namespaces and templates from missing headers. A parameter of such a type makes Clang drop its whole function."""
    names = {match[1] for match in map(_UNKNOWN_NAME.match, messages) if match}
    return {
        name
        for name in names
        for source in sources
        if re.search(rf"{name}\s*(?:::|<)", source.skim.code)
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


def mended(source: SourceFile, tree: Tree, unknown: Collection[str] = (), redefined: Collection[str] = ()) -> str:
    """A type in an `unknown` scope is cut to its first word, from which Clang recovers."""
    changes = [*_header_names(source, tree), *_respellings(source)]
    changes += [(token.start, MASK) for name in redefined for token in _array_mentions(source, name)]
    for token in (token for name in unknown if name in source.text for token in source.tokens.spelling(name)):
        if _declares(source.tokens, token):
            hidden = source.tokens.all[token.position + 1 : _end_of_type(source.tokens, token).position + 1]
            changes += [(each.start, " " * len(each.text)) for each in hidden]
    data = bytearray(source.lexable, "latin-1")
    for start, replacement in changes:
        data[start : start + len(replacement)] = replacement.encode("latin-1")
    return data.decode("latin-1")


@per_source
def _respellings(source: SourceFile) -> list[tuple[int, str]]:
    code = source.skim.code
    changes = [(match.start(), " " * 8) for match in _REGISTER.finditer(code)]
    changes += [(match.start(), "__device__ ") for match in _MANAGED.finditer(code)]
    # Such definitions are for editors and builds without CUDA.
    changes += [(match.start(1), "X") for match in _QUALIFIER_DEFINITION.finditer(code)]
    # Only the user's code may take Clang for nvcc: CUDA's headers would go on to use its builtins.
    changes += [(match.end() - 1, "X") for match in _NVCC_MACRO.finditer(code)]
    for match in _OPENING_BRACKETS.finditer(code) if _SPACED_BRACKETS.search(code) else ():
        changes += _launch_brackets(source, match.start())
    for match in _SHARED_SCALAR.finditer(code) if "__shared__" in code else ():
        if _is_shared_scalar(source.tokens, keyword := source.tokens.at(match.start())):
            changes.append((keyword.start, " " * len(keyword.text)))
    return changes


def _header_names(source: SourceFile, tree: Tree) -> Iterator[tuple[int, str]]:
    """Spells names as Linux needs them: with slashes, and in the case that the file has."""
    for line in source.skim.includes:
        name = line.rest.replace("\\", "/")
        if target := tree.includes(source.path).get(header_name(name)):
            wanted = name.split("/")
            named = [position for position, part in enumerate(wanted) if part not in ("", ".")]
            for position, part in zip(
                named[::-1], os.fsencode(target).decode("latin-1").split("/")[::-1], strict=False
            ):
                if wanted[position].lower() == part.lower():
                    wanted[position] = part
            name = "/".join(wanted)
        elif not _is_system_header(name, tree) and _is_system_header(name.lower(), tree):
            name = name.lower()
        if name != line.rest:
            yield source.lexable.index(line.rest, line.start), name


def _is_system_header(name: str, tree: Tree) -> bool:
    return any(tree.stamp(f"{folder}/{header_name(name)}") for folder in system_folders())


def _launch_brackets(source: SourceFile, offset: int) -> Iterator[tuple[int, str]]:
    for run in launch_brackets(source.tokens, source.tokens.at(offset)) or ():
        if "\\" not in source.text[run[0].start : run[0].start + 3]:
            yield from ((token.start, " " * len(token.text)) for token in run)
            yield run[0].start, run[0].text[0] * 3


def _is_shared_scalar(tokens: Tokens, keyword: Token) -> bool:
    words = [tokens.after(keyword, -1).text]
    token = keyword
    while token.text not in (";", "{", ""):
        words.append(token.text)
        token = tokens.after(token)
    return "__shared__" in words and "[" not in words
