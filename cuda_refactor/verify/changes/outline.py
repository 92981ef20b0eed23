"""A program's definitions, and which of them each kernel runs."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import cached_property

from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile
from cuda_refactor.rewrite.pasting import is_pasted
from cuda_refactor.rewrite.support import SUPPORT_HEADER

from .definitions import OPERATOR, Definition, Sort, definitions

SUPPORT_HEADERS = (SUPPORT_HEADER, "cuda_refactor.cuh")
"""Diffs that users have stored may add the second."""


class Outline:
    """Links definitions by name, which finds too many users rather than too few."""

    def __init__(self, sources: Iterable[SourceFile]) -> None:
        sources = list(sources)
        self.sources = {source.path: source for source in sources}
        found = [(source.path, definitions(source)) for source in sources]
        self.files = dict(found)
        self.all = [definition for _, own in found for definition in own]
        self._named: dict[str, list[Definition]] = defaultdict(list)
        for each in self.all:
            for name in each.names:
                self._named[name].append(each)
        self.functions = [each for each in self.all if each.sort is Sort.FUNCTION]
        written = (each for each in self.all if not is_pasted(each.source, each.head[0].start))
        self.own = dict.fromkeys(each for each in written if not each.source.path.endswith(SUPPORT_HEADERS))
        """Without those of the support header."""
        self.values = [each for each in self.own if each.is_value]
        launched = {
            token.text
            for each in self.all
            if "<<<" in each.words or "<<" in each.words
            for token in (*each.head, *each.body)
            if launch_brackets(each.source.tokens, each.source.tokens.after(token))
        }
        self.kernels = {each.names[0]: each for each in self.functions if each.names[0] in launched or each.is_kernel}
        self.kernels.update({each.names[0]: each for each in self.functions if each.is_kernel})

    def named(self, name: str) -> list[Definition]:
        """Without those of the support header."""
        return [each for each in self._named.get(name, ()) if each in self.own]

    def is_on_device(self, function: Definition) -> bool:
        """A host function can share its name with a kernel. A macro from outside the tree can hide `__global__`."""
        kernel = self.kernels.get(function.names[0])
        return (kernel is not None and not kernel.is_kernel) or any(map(function.is_marked, self._device_marks))

    @cached_property
    def _device_marks(self) -> set[str]:
        """`__device__` and `__global__`, and the macros that hold them."""
        marks = {"__device__", "__global__"}
        while fresh := {each.names[0] for each in self.all if each.sort is Sort.MACRO and each.words & marks} - marks:
            marks |= fresh
        return marks

    @cached_property
    def _users(self) -> dict[str, list[Definition]]:
        users: dict[str, list[Definition]] = defaultdict(list)
        for each in self.all:
            for word in each.words & self._named.keys():
                users[word].append(each)
        return users

    def kernels_running(self, function: Definition) -> list[str]:
        def users(used: Definition) -> list[Definition]:
            is_kernel = not self.kernels.keys().isdisjoint(used.names)
            return [] if is_kernel else [user for name in used.names for user in self._users.get(name, ())]

        names = {name for user in _reachable([function], users) for name in user.names}
        return [name for name in self.kernels if name in names or OPERATOR in names]

    def run_by(self, kernel: str) -> list[Definition]:
        def used(user: Definition) -> list[Definition]:
            found = (each for word in dict.fromkeys(user.texts) for each in self._named.get(word, ()))
            return [each for each in found if self.kernels.keys().isdisjoint(each.names)]

        return _reachable([each for each in self._named.get(kernel, ()) if each.sort is Sort.FUNCTION], used)

    def standing_for(self, names: Iterable[str]) -> set[str]:
        """These names, and those of the macros, types and constants that are built on them."""
        found = set(names)
        others = [each for each in self.all if each.sort is not Sort.FUNCTION]
        while fresh := {name for each in others if not found.isdisjoint(each.words) for name in each.names} - found:
            found |= fresh
        return found


def _reachable(start: list[Definition], neighbours: Callable[[Definition], list[Definition]]) -> list[Definition]:
    found, pending = dict.fromkeys(start), deque(start)
    while pending:
        fresh = dict.fromkeys(each for each in neighbours(pending.popleft()) if each not in found)
        found |= fresh
        pending.extend(fresh)
    return list(found)
