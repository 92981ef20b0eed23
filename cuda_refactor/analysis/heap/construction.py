"""Which fields of its elements a `new` sets."""

from collections.abc import Iterator
from dataclasses import replace

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Type
from cuda_refactor.program.program import Program
from cuda_refactor.project.tokens import Token, Tokens

from ..memory.pointers.cells import Fields
from ..obstacles import Obstacle
from .allocations import Allocation
from .elements import classes_in, definitions_of, member_tokens
from .factories import is_constructor


class Construction:
    """Goes by names: a field is set if it has an initialiser, or if code that the `new` runs names it."""

    def __init__(self, program: Program, allocation: Allocation, types: list[Type]) -> None:
        self._types, new = types, allocation.node
        nodes = program.nodes_run_by(new, *new.children)
        self._set = {node.name for node in nodes if node.kind is Kind.MEMBER}
        self._set |= {node.initialises.name for node in nodes if node.initialises}
        self._sets_all = any(node.kind is Kind.THIS and node.parent.kind is not Kind.MEMBER for node in nodes)
        self._sets_all |= allocation.is_zeroed and not _runs_a_written_constructor(program, new)
        declared = [each for type_ in types for each in _class_text(program, new, type_)]
        self._members = {token.text for _, token in declared}
        self._set |= {token.text for tokens, token in declared if _has_initialiser(tokens, token)}

    def unset_part(self, path: Fields) -> Fields | None:
        """A field that is left unset: the one at `path`, or if that is empty, any."""
        paths = [path] if path else [each for type_ in self._types for each in _leaves(type_)]
        unset = (each for each in paths if each and each[0] in self._members and self._set.isdisjoint(each))
        return None if self._sets_all else next(unset, None)


def _runs_a_written_constructor(program: Program, new: Node) -> bool:
    """Without one, `()` and `{}` zero all that has no initialiser."""
    return any(is_constructor(function) for function in program.run_by(new, *new.children))


def _class_text(program: Program, new: Node, type_: Type) -> list[tuple[Tokens, Token]]:
    """Empty for a library's class."""
    function = new.function
    try:
        homes = definitions_of(function.unit, classes_in(program, function.unit, replace(type_, plain=True), new))
    except Obstacle:  # it is defined in the function
        return [(function.source.tokens, token) for token in function.body.tokens]
    return [(source.tokens, token) for source, span in homes for token in member_tokens(source, span)]


def _has_initialiser(tokens: Tokens, name: Token) -> bool:
    after = tokens.after(name)
    while after.text == "[":
        after = tokens.after(tokens.partner(after))
    return after.text in ("=", "{") and tokens.after(name, -1).text not in (".", "->")


def _leaves(type_: Type) -> Iterator[Fields]:
    for member in type_.scalar.fields or ():
        yield from [(member.name, *rest) for rest in _leaves(member.type)] or [(member.name,)]
