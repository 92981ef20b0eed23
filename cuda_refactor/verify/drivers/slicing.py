"""Cuts a program down to what its driver needs, so that host code which no longer builds is out of the way."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tokens import Token, TokenKind

from ..changes.definitions import OPERATOR, Code, Definition, declared_names, function_name, record_name
from ..changes.outline import Outline

_TOOLKIT_NAMESPACES = {"std", "thrust", "cub", "cuda", "cooperative_groups", "nvcuda"}
_USERS_TEXT, _DRIVERS_TEXT = "#line 1\n", "cuda_refactor_users_main"
"""What comes before these is the harness."""


@dataclass(frozen=True, eq=False)
class _Part:
    """A declaration at namespace scope, or the body of a method that only the host runs."""

    tokens: Sequence[Token]
    names: frozenset[str]
    words: frozenset[str]
    calls: frozenset[str]
    is_on_host: bool = False
    methods: tuple["_Part", ...] = ()


def sliced(
    versions: Mapping[str, Mapping[str, bytes]], sources: Sequence[SourceFile], drivers: Collection[str]
) -> dict[str, dict[str, bytes]]:
    """Every version keeps the same names, and its lines keep their numbers."""
    whole = {name: {each.path: each.to_bytes() for each in sources} | dict(own) for name, own in versions.items()}
    known = {(each.path, each.to_bytes()): each for each in sources}  # they keep their tokens
    keys = {key for own in whole.values() for key in own.items()}
    files = {key: known.get(key) or SourceFile.from_bytes(*key) for key in keys}
    users = {key: source for key, source in files.items() if source.path not in drivers}
    outline = Outline(users.values())
    parts = {key: list(_parts(source, outline)) for key, source in users.items()}
    launchers = [_code(_after(source, _DRIVERS_TEXT), "") for source in files.values() if source.path in drivers]
    macros = [_code(each.body, each.name.text) for source in users.values() for each in source.directives.macros]
    kept, words = _needed([*launchers, *macros, *(part for own in parts.values() for part in own)])
    cut = {key: _keeping(users[key], own, kept, words) for key, own in parts.items()}
    return {name: {path: cut.get((path, data), data) for path, data in own.items()} for name, own in whole.items()}


def _after(source: SourceFile, mark: str) -> Sequence[Token]:
    return source.tokens.between(source.text.find(mark), len(source.text))


def _code(tokens: Sequence[Token], name: str, is_on_host: bool = False) -> _Part:
    calls = frozenset(word.text for word, following in pairwise(tokens) if following.text in ("(", "<"))
    return _Part(tokens, frozenset({name} - {""}), frozenset(token.text for token in tokens), calls, is_on_host)


def _parts(source: SourceFile, outline: Outline) -> Iterator[_Part]:
    code = Code(_after(source, _USERS_TEXT))
    functions = [each for each in outline.all if each.source is source and each.body]
    on_host = {each.body[0] for each in functions if not outline.is_on_device(each) and not each.is_value}
    scopes = [(0, len(code.texts))]
    for start, stop in scopes:
        for at in code.outermost(start, stop):
            if at < start or code.texts[at] not in (";", "{"):
                continue
            head, end = [code.texts[each] for each in code.outermost(start, at)], code.end_of(at)
            name, tokens = function_name(code, start, at), code.tokens[start : end + 1]
            if code.texts[at] == ";":
                names = {name} if name else set(declared_names(code, start, at))
                names |= {record_name(code, start, at)} if {"struct", "class", "union", "enum"} & set(head) else set()
                inner = [each for each in functions if tokens[0].start < each.body[0].start < tokens[-1].end]
                yield _declaration(tokens, names, "=" in head, inner, on_host)
            elif "namespace" in head or head[-2:] == ["extern", '"C"']:
                scopes.append((at + 1, end))
            elif name and not (":" in head and code.tokens[at - 1].kind is TokenKind.WORD):
                yield _code(tokens, name, code.tokens[at] in on_host)
            else:
                continue  # a struct's members, or an initialiser
            start = end + 1


def _declaration(
    tokens: Sequence[Token], names: set[str], has_value: bool, functions: list[Definition], on_host: set[Token]
) -> _Part:
    """A method's body can give way to `;`, unless a list of initialisers comes before it."""
    optional = [each for each in functions if each.body[0] in on_host and not each.is_marked(":") and not has_value]
    methods = tuple(_code(each.body, each.names[0], is_on_host=True) for each in optional)
    bodies = {token for each in methods for token in each.tokens}
    running = tokens if has_value else [token for each in functions if each not in optional for token in each.body]
    words = frozenset(token.text for token in tokens if token not in bodies)
    return _Part(tokens, frozenset(names - {""}), words, _code(running, "").calls, methods=methods)


def _needed(pending: list[_Part]) -> tuple[set[_Part], set[str]]:
    """The parts that stay, and the words that they use."""
    kept: set[_Part] = set()
    words: set[str] = set()
    calls: set[str] = set()
    while found := [part for part in pending if _is_used(part, words, calls)]:
        kept.update(found)
        words.update(*(part.words for part in found))
        calls.update(*(part.calls for part in found))
        pending = [part for part in pending if part not in kept] + [each for part in found for each in part.methods]
    return kept, words


def _is_used(part: _Part, words: set[str], calls: set[str]) -> bool:
    texts = [token.text for token in part.tokens[:3]]
    if texts[:2] == ["using", "namespace"]:
        return texts[2] in _TOOLKIT_NAMESPACES or texts[2] in words
    if part.names == {"atomicAdd"} and "double" in part.words:  # CUDA has had its own since 8.0
        return False
    if part.is_on_host:
        return "main" not in part.names and not calls.isdisjoint(part.names)
    return not part.names or OPERATOR in part.names or not words.isdisjoint(part.names)


def _keeping(source: SourceFile, parts: list[_Part], kept: set[_Part], words: set[str]) -> bytes:
    text = list(source.text)

    def blank(start: int, end: int) -> None:
        text[start:end] = re.sub(r"[^\r\n]", " ", source.text[start:end])

    methods = [method for part in parts if part in kept for method in part.methods if method not in kept]
    for token in (token for part in (*parts, *methods) if part not in kept for token in part.tokens):
        blank(token.start, token.end)
    for method in methods:
        text[method.tokens[0].start] = ";"
    for include in source.directives.includes:
        library, is_in_folder, _ = include.name.partition("/")
        if is_in_folder and library in _TOOLKIT_NAMESPACES and library not in words:
            blank(include.start, include.end)
    return source.with_text("".join(text)).to_bytes()
