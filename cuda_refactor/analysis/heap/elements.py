"""What a buffer's elements can be. Where Clang makes no class, the text of its template tells."""

from collections.abc import Iterator
from dataclasses import replace

from cuda_refactor.model.code import Function, Node, Unit
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.classes import parts_of
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token, TokenKind

from ..obstacles import Obstacle


def definitions_of(unit: Unit, classes: dict[str, list[Span]]) -> list[tuple[SourceFile, Span]]:
    spans = (span for each in classes.values() for span in each)
    return [(unit.sources[span.path], span) for span in spans if span.path in unit.sources]


def classes_in(program: Program, unit: Unit, type_: Type, new: Node) -> dict[str, list[Span]]:
    """The user's classes that an object is made of. Where its layout is not known, all that its definition names."""
    defined: dict[str, list[Span]] = {}
    for name, span in unit.named_values:
        defined.setdefault(name.rpartition("::")[2], []).append(span)
    found: dict[str, list[Span]] = {}
    pending = []
    for part in parts_of(type_):
        spelled = words(part.canonical.partition("<")[0])
        is_library = "::" in part.canonical or part.canonical.startswith(("__", "dim3"))
        if spelled and spelled[-1] in defined:
            found[spelled[-1]] = defined[spelled[-1]]
        elif not is_library and (not part.plain or _is_declared_in(new.function, part.canonical)):
            raise Obstacle(f"the constructors of `{part.spelling}` cannot be followed", new, "define it at file scope")
        pending += words(part.canonical) if part.fields is None else []
    macros = program.names(unit).macros
    for word in pending:
        named = [token.text for _, macro in macros.get(word, []) for token in macro.body]
        for span in defined.get(word, []):
            found[word] = defined[word]
            named += _held_by_value(unit.sources[span.path], span) if span.path in unit.sources else []
        pending += [each for each in dict.fromkeys(named) if each not in pending]
    return found


def _is_declared_in(function: Function, name: str) -> bool:
    tokens = function.source.tokens
    heads = (token for token in function.body.tokens if token.text in ("struct", "class"))
    return any(tokens.after(head).text == name and tokens.after(head, 2).text in ("{", ":") for head in heads)


def member_tokens(source: SourceFile, span: Span) -> Iterator[Token]:
    """The tokens of a definition, without what is in parentheses or in the bodies of methods."""
    tokens, end = source.tokens, 0
    for token in tokens.between(span.start, span.end):
        if token.start >= end:
            yield token
            if token.text == "(" or (token.text == "{" and tokens.after(token, -1).text in (")", "}", "const")):
                end = tokens.partner(token).end


def _held_by_value(source: SourceFile, span: Span) -> list[str]:
    names = (token for token in member_tokens(source, span) if token.kind is TokenKind.WORD)
    return [name.text for name in names if source.tokens.after(name).text not in ("*", "&")]


def member_initialisers(source: SourceFile, span: Span) -> Iterator[list[Token]]:
    tokens = source.tokens
    outline = list(member_tokens(source, span))
    body = next((token.end for token in outline if token.text == "{"), span.end)
    for token in outline:
        before = tokens.after(token, -1)
        follows_a_name = before.text == "]" or (
            before.kind is TokenKind.WORD and before.text not in ("operator", "const")
        )
        if token.start < body or not follows_a_name:
            continue
        if token.text == "=":
            end = next((each.start for each in outline if each.text == ";" and each.start > token.start), span.end)
            yield tokens.between(token.end, end)
        elif token.text == "{":
            inside = tokens.between(token.end, tokens.partner(token).start)
            is_in_constructor = tokens.after(before, -1).text in (":", ",") and tokens.after(
                tokens.partner(token)
            ).text in (",", "{")
            if not is_in_constructor and all(each.text != ";" for each in inside):
                yield inside


def is_dependent_class(element: Type) -> bool:
    return element.kind in (TypeKind.UNKNOWN, TypeKind.RECORD) and "type-parameter" in element.canonical


def element_types(program: Program, allocation: Node, element: Type) -> list[Type] | None:
    """What the elements can be. Clang makes no class of `Box<T>`, so that is read from its template's text."""
    if not is_dependent_class(element):
        is_pointer = element.kind is TypeKind.POINTER
        return [element] if is_pointer else concrete_types(program, allocation.function, element)
    if element.canonical.startswith("typename"):
        return None
    unit = allocation.function.unit
    classes = classes_in(program, unit, replace(element, plain=True), allocation)
    homes = definitions_of(unit, classes)
    pairs = {
        (each.text, source.tokens.after(each).text) for source, span in homes for each in member_tokens(source, span)
    }
    has_destructor = any(first == "~" for first, _ in pairs)
    has_allocator = not pairs.isdisjoint((("operator", "new"), ("operator", "delete")))
    runs_code = any(first == "virtual" or (first in classes and second == "(") for first, second in pairs)
    plain = bool(homes) and not runs_code and not any(list(member_initialisers(*home)) for home in homes)
    return [
        replace(element, kind=TypeKind.RECORD, plain=plain, has_destructor=has_destructor, has_allocator=has_allocator)
    ]
