"""The names that a stretch of a function declares. Only variables have nodes, so the rest is read from tokens."""

from collections.abc import Iterator

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.names import TYPE_WORDS, Names
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token, TokenKind

_DECLARERS = {"enum", "typedef", "using", "struct", "class", "union", "namespace"}
_CLOSERS = (">", ">>", ")", "]", "}")


def looked_up(names: Names, source: SourceFile, tokens: list[Token]) -> set[str]:
    """The words that are looked up in the scopes around them, also through macros."""
    free = (token for token in tokens if source.tokens.after(token, -1).text not in (".", "->", "::"))
    found = [token.text for token in free if token.kind is TokenKind.WORD]
    for word in found:
        inner = {token.text for _, macro in names.macros.get(word, ()) for token in macro.free_words}
        found += inner.difference(found)
    return set(found) - TYPE_WORDS


def declared_variables(nodes: list[Node]) -> set[str]:
    return {node.variable.name for node in nodes if node.kind is Kind.VARIABLE and node.variable}


def declared_otherwise(names: Names, function: Function, within: Span) -> set[str]:
    """Types, aliases, enumerators, structured bindings and the like, also those of another build."""
    found: set[str] = set()
    for node in function.root.find(Kind.DECLARATION, Kind.RANGE_FOR):
        declaration = node[0] if node.kind is Kind.RANGE_FOR else node
        if declaration.kind is not Kind.VARIABLE and within.overlaps(declaration.span):
            found.update(_declared_by(names, declaration))
    for span in filter(within.overlaps, function.unit.inactive):
        words = names.expanded_words(function.source.slice(span))
        found.update(_any_of(names, words) if _DECLARERS.intersection(words) else ())
    return found - TYPE_WORDS


def _declared_by(names: Names, declaration: Node) -> Iterator[str]:
    """A form that is not listed here may declare any of its words."""
    variables = [each.variable.span.start for each in declaration.children if each.variable]
    texts = [token.text for token in declaration.tokens if token.start < min(variables, default=declaration.span.end)]
    words = names.expanded_words(" ".join(texts) if declaration.exact and texts else declaration.text)
    if texts[:1] == ["static_assert"] or (variables and not _DECLARERS.intersection(words)):
        return
    if not declaration.exact or any(map(names.is_macro, texts)):
        yield from _any_of(names, words)
    elif texts[:1] == ["using"] and texts[2:3] == ["="] and "{" not in texts:
        yield texts[1]
    elif "[" in texts and "auto" in texts[: texts.index("[")] and "]" in texts:
        yield from texts[texts.index("[") : texts.index("]")]
    elif texts[:1] == ["typedef"] and _has_one_alias(texts):
        yield texts[-2]
    elif texts[:1] in (["struct"], ["class"]) and texts[2:3] == ["{"] and (variables or texts[-2] == "}"):
        yield texts[1]
    elif "{" in texts or not variables:
        yield from _any_of(names, words)


def _has_one_alias(texts: list[str]) -> bool:
    after_type = max((position for position, text in enumerate(texts) if text in _CLOSERS), default=0)
    return texts[-2].isidentifier() and "{" not in texts and "," not in texts[after_type:]


def _any_of(names: Names, words: list[str]) -> list[str]:
    """A `using namespace` can add an overload to any function."""
    return [*words, *(names.unit.function_names if {"using", "namespace"} <= set(words) else ())]
