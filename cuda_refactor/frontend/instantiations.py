"""Looks through the instantiations of the user's templates for the calls that their text does not show."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from math import inf

from clang.cindex import CursorKind

from cuda_refactor.model.code import InstantiatedCalls
from cuda_refactor.model.types import ImplicitCall, Role, Type
from cuda_refactor.project import interrupts
from cuda_refactor.project.source import Span

from .cursors import Cursor, codes_of
from .entities import FUNCTION_KINDS, Entities, template_chain
from .implicit import MAY_CALL_IMPLICITLY, implicit_calls, indirect_member, is_generated_default_constructor

_MAX_CURSORS = 150_000
"""About a second's work. A library that instantiates its kernels by the hundred has millions."""
_TYPED = codes_of(CursorKind.VAR_DECL, CursorKind.PARM_DECL, CursorKind.MEMBER_REF_EXPR, CursorKind.CALL_EXPR)
"""The types of other expressions follow from these."""
_FUNCTIONS = codes_of(*FUNCTION_KINDS)
_USES = codes_of(CursorKind.CALL_EXPR, CursorKind.DECL_REF_EXPR)
_OTHER_USES = codes_of(CursorKind.MEMBER_REF_EXPR, CursorKind.OVERLOADED_DECL_REF)


class Walk:
    """Visits code and the instantiations that it leads to. libclang finds an instantiation only through its uses."""

    def __init__(self, roots: Iterable[Cursor], entities: Entities, kinds: frozenset[int], budget: float = inf) -> None:
        """`budget` counts the cursors of instantiations, of any kind."""
        self.instantiations: dict[Cursor, None] = {}
        self._entities, self._kinds, self._budget = entities, kinds | _USES, budget
        self._pending = [(root, root.specialized_template is not None) for root in roots]
        self._seen: set[Cursor] = set()

    @property
    def is_complete(self) -> bool:
        """False once instantiations have been left out, as there are too many."""
        return self._budget >= 0

    def __iter__(self) -> Iterator[tuple[Cursor, bool]]:
        """Each use of a function and each cursor of the kinds, and whether it is part of an instantiation."""
        while self._pending:
            # Finding costs less than what is then done, so a small budget is seen to run out before any of that.
            found: list[tuple[Cursor, bool]] = []
            while self._pending and len(found) < _MAX_CURSORS and (self.is_complete or not found):
                root, is_instantiated = self._pending.pop()
                if self.is_complete or not is_instantiated:
                    found += zip(self._search(root, is_instantiated), repeat(is_instantiated))
            yield from found

    def _search(self, root: Cursor, is_instantiated: bool) -> list[Cursor]:
        interrupts.poll()
        cursors, count = root.descendants(self._kinds)
        self._budget -= count * is_instantiated
        # A copy, so that the children which it is asked for are freed.
        cursors[:0] = [Cursor.from_buffer_copy(root)] * (root.code in self._kinds)
        for cursor in cursors:
            if cursor.code in _USES and (target := cursor.referenced):
                self.enter(target)
        return cursors

    def enter(self, function: Cursor) -> None:
        if function.code in _FUNCTIONS and function not in self._seen:
            self._seen.add(function)
            if function.specialized_template is not None and self._entities.owns(function):
                self.instantiations[function] = None
                self._pending.append((function.definition or function, True))

    def enter_implicit_calls(self, cursor: Cursor) -> tuple[ImplicitCall, ...]:
        calls = implicit_calls(cursor, self._entities)
        for callee in filter(None, (call.callee for call in calls)):
            self.enter(self._entities.cursor_of(callee))
        return calls


def all_instantiations(functions: Iterable[Cursor], entities: Entities) -> Iterable[Cursor]:
    """Of the user's templates, however many. Also the body of a template that is never used can name one."""
    variables = [each for each in entities.instantiated_here if each.code not in _FUNCTIONS]
    walk = Walk([*functions, *variables], entities, MAY_CALL_IMPLICITLY | _OTHER_USES)
    for cursor in entities.instantiated_here:
        walk.enter(cursor)
    for cursor, _ in walk:
        walk.enter_implicit_calls(cursor)
        if cursor.code in _OTHER_USES and (target := cursor.referenced):
            for each in target.overloads or [target]:
                walk.enter(each)
    return (each for each in walk.instantiations if each.kind is not CursorKind.FUNCTION_TEMPLATE)


def instantiated_calls(roots: Iterable[Cursor], entities: Entities) -> InstantiatedCalls | None:
    """`roots` are the code that is no template. None if there is too much to look through."""
    calls: dict[Span, dict[ImplicitCall, None]] = {}
    types: dict[Span, dict[Type, None]] = {}
    walk = Walk(roots, entities, MAY_CALL_IMPLICITLY | _TYPED, _MAX_CURSORS)
    for cursor, is_instantiated in walk:
        if not walk.is_complete:
            return None
        found, kind = list(walk.enter_implicit_calls(cursor)), cursor.kind
        if not is_instantiated:
            continue
        if kind is CursorKind.CALL_EXPR:
            target = cursor.referenced
            if target is None or target.code not in _FUNCTIONS:
                found.append(ImplicitCall(Role.TARGET, None, "a call through a pointer"))
            elif not entities.callee(target).is_implicit and not is_generated_default_constructor(target):
                found.append(_chosen(target, entities))
        elif kind is CursorKind.MEMBER_REF_EXPR and (member := indirect_member(cursor)):
            found.append(ImplicitCall(Role.OPERATOR, None, member))
        if cursor.code in _TYPED:
            place = entities.name_span(cursor) if cursor.is_declaration else entities.extent(cursor)
            types.setdefault(place, {})[entities.types.lower(cursor.type)] = None
        if found:
            calls.setdefault(entities.extent(cursor), {}).update(dict.fromkeys(found))
    templates = frozenset(link.symbol for each in walk.instantiations for link in template_chain(each))
    return InstantiatedCalls(calls, types, templates) if walk.is_complete else None


def _chosen(target: Cursor, entities: Entities) -> ImplicitCall:
    callee = entities.callee(target)
    if target.kind in (CursorKind.CONSTRUCTOR, CursorKind.CONVERSION_FUNCTION):
        role = Role.CONVERSION
    else:
        role = Role.TARGET if callee.name.isidentifier() or callee.name == "operator()" else Role.OPERATOR
    return ImplicitCall(role, callee, f"`{callee.qualified_name}`")
