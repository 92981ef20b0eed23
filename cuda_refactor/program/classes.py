"""What the text of a class tells that its type does not."""

from collections.abc import Iterator

from cuda_refactor.model.code import Function, Unit
from cuda_refactor.model.types import Type, TypeKind

from .names import words


def parts_of(type_: Type) -> Iterator[Type]:
    yield type_
    for member in type_.fields or ():
        if member.type.scalar.kind is TypeKind.RECORD:
            yield from parts_of(member.type.scalar)


def optional_destructor(unit: Unit, type_: Type) -> str | None:
    """The name of the class, or of a member's, that has a destructor only in another build."""
    names = dict.fromkeys(name for part in parts_of(type_) for name in words(part.canonical.partition("<")[0]))
    for source in (each for each in unit.sources.values() if unit.inactive and "~" in each.text):
        for token in (token for name in names for token in source.tokens.spelling(name)):
            if source.tokens.after(token, -1).text == "~" and unit.is_inactive(source.path, token.start):
                return token.text
    return None


def written_name(function: Function) -> str:
    """Clang calls the constructor of a class template `Stack<T>`."""
    return function.name if function.name.startswith("operator") else function.name.partition("<")[0]
