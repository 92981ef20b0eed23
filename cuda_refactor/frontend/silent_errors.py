"""Finds the code that Clang leaves out with no diagnostic, as it does where a declaration with an error is used."""

from collections.abc import Iterator

from cuda_refactor.model.code import Function, Kind, Node, Problem
from cuda_refactor.project.tokens import Token

_MESSAGE = "it uses a declaration that has an error"
_SEPARATORS = (";", "{", "}")
_BEFORE_A_DECLARATOR = (",", "*", "&")


def silent_errors(function: Function, reported: list[Problem]) -> list[Problem]:
    macros = (macro for source in function.unit.sources.values() for macro in source.directives.macros)
    empty_macros = {macro.name.text for macro in macros if not macro.body}
    found = []
    for node in function.nodes:
        for text in _left_out(node) if node.exact else ():
            span = function.source.span(text[0])._replace(end=text[-1].end)
            if text[0].text not in empty_macros and not any(span.covers(problem.span) for problem in reported):
                found.append(Problem(span, _MESSAGE))
    return found


def _left_out(node: Node) -> Iterator[list[Token]]:
    tokens = node.source.tokens
    if node.kind is Kind.NEW and (following := tokens.at(node.span.end)).text in ("[", "(", "{"):
        yield [following, tokens.partner(following)]
    elif node.kind is Kind.EMPTY and node.text not in (";", "") and node.parent.kind is not Kind.BLOCK:
        yield node.tokens  # it stands in for a branch
    elif node.kind in (Kind.BLOCK, Kind.DECLARATION) and (node.children or node.kind is Kind.BLOCK):
        start = node.span.start if node.kind is Kind.BLOCK else node[0].outer.end
        for child in node.children:
            yield from _statements_between(node, start, child.outer.start)
            start = max(start, child.outer.end)
        yield from _statements_between(node, start, node.span.end)


def _statements_between(node: Node, start: int, end: int) -> Iterator[list[Token]]:
    statement: list[Token] = []
    for token in node.source.tokens.between(start, end):
        if token.directive >= 0 or node.function.unit.is_inactive(node.span.path, token.start):
            continue
        if token.text not in _SEPARATORS and (statement or token.text not in _BEFORE_A_DECLARATOR):
            statement.append(token)
        elif statement:
            yield [*statement, token]
            statement = []
    if statement:
        yield statement
