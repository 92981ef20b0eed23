"""The arrays that a patch declares or resizes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from cuda_refactor.project.tokens import Token

from .definitions import Definition, Sort
from .outline import Outline
from .statements import Statement, declared_variables, statements

_NOT_ON_THE_STACK = ("__shared__", "static", "extern")
_CONSTANT = ("const", "constexpr")


class NewArray(NamedTuple):
    name: Token
    statement: Statement
    is_guarded: bool
    """The instrumented build puts it between zones of junk."""

    @property
    def is_dynamic(self) -> bool:
        return "extern" in self.statement.texts


class NewArrays:
    def __init__(self, before: Outline, after: Outline) -> None:
        self._before, self._known = before, {each.texts for each in before.all}
        fresh = [each for each in after.values if each.texts not in self._known]
        self._changed = after.standing_for(name for each in fresh for name in each.names)
        self._unguarded = after.standing_for(_NOT_ON_THE_STACK) | set(_CONSTANT)
        types = [each for each in after.values if each.sort is Sort.OTHER]
        resized = [each for each in types if each in fresh or self._changed & each.words]
        self.members = {word for each in resized for word, following in pairwise(each.texts) if following == "["}
        """Of structs."""

    def may_be_in(self, function: Definition) -> bool:
        return function.texts not in self._known or not function.words.isdisjoint(self._changed | self.members)

    def declared_in(self, function: Definition) -> Iterator[NewArray]:
        twins = [each for each in self._before.functions if each.names == function.names]
        old = {statement.texts for each in twins for statement in statements(each.body)}
        can_guard = function.words.isdisjoint(("goto", "switch")) and function.texts.count(function.names[0]) == 1
        changed = set(self._changed)
        for statement in statements(function.body):
            if statement.texts in old and changed.isdisjoint(statement.texts):
                continue
            for name, is_array, _ in declared_variables(statement):
                if is_array:
                    is_plain = statement.is_in_block and statement.texts.count(name.text) == 1
                    is_guarded = can_guard and is_plain and self._unguarded.isdisjoint(statement.texts)
                    yield NewArray(name, statement, is_guarded)
                elif statement.texts[0] in (*_CONSTANT, "static"):
                    changed.add(name.text)
