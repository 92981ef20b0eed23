"""Compares what names resolve to before and after a patch."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.resolutions import Compilation, Resolution
from cuda_refactor.project.source import Span
from cuda_refactor.rewrite.offsets import Offsets

_RUNTIME = "cuda_refactor"
_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def require_same_resolutions(before: Compilation, after: Compilation, offsets: Offsets) -> None:
    for template in filter(offsets.is_edited, before.templates):
        raise Obstacle("the fix was withdrawn, as its template has too many instantiations to check", template)
    homes = _Homes(before, offsets)
    variables = ((span, new.name) for span, each in after.resolutions.items() for new in each if new.is_variable)
    declared_anew = {name for span, name in variables if not _is_runtime(span) and not offsets.original(span)}
    for span, resolutions in after.resolutions.items():
        if _is_runtime(span):
            continue
        place = offsets.original(span)
        if place:
            old = before.resolutions.get(place, set())
            changed = [new for new in resolutions if old and not _is_among(new, old, offsets)]
        else:
            place = offsets.edit_at(span)
            changed = list(_captured(resolutions, place, homes.around(place), declared_anew, offsets))
        for new in sorted(changed, key=lambda each: each.name):
            raise Obstacle(f"the fix was withdrawn, because `{new.name}` would no longer mean the same here", place)


@dataclass(frozen=True)
class _Home:
    """The function around an edit, as it was."""

    span: Span
    is_on_device: bool
    removed: dict[str, set[Resolution]]
    """What each name meant in its edited text."""
    last_uses: dict[Span, int]
    """Of its own declarations."""

    def has_in_scope(self, declaration: Span, place: Span) -> bool:
        """A local is known to be from its declaration to its last use."""
        return not self.span.covers(declaration) or declaration.end <= place.start <= self.last_uses[declaration]


class _Homes:
    def __init__(self, before: Compilation, offsets: Offsets) -> None:
        self._before, self._offsets = before, offsets
        self._places = sorted(before.resolutions)
        self._by_edit: dict[Span, _Home] = {}
        self._by_span: dict[Span, _Home] = {}

    def around(self, edit: Span) -> _Home:
        if edit not in self._by_edit:
            span = next((function for function in self._before.functions if function.covers(edit)), edit)
            if span not in self._by_span:
                self._by_span[span] = self._read(span)
            self._by_edit[edit] = self._by_span[span]
        return self._by_edit[edit]

    def _read(self, span: Span) -> _Home:
        home = _Home(span, span in self._before.device_functions, {}, {})
        first, last = (bisect_left(self._places, Span(span.path, at, 0)) for at in (span.start, span.end + 1))
        for place in filter(span.covers, self._places[first:last]):
            for old in self._before.resolutions[place]:
                if old.declaration and span.covers(old.declaration):
                    home.last_uses[old.declaration] = place.start
                if self._offsets.is_edited(place):
                    home.removed.setdefault(old.name, set()).add(old)
        return home


def _captured(
    resolutions: set[Resolution], edit: Span, home: _Home, declared_anew: set[str], offsets: Offsets
) -> Iterator[Resolution]:
    """Of new text: the names that were taken from edited text of the same function, and now mean something else."""
    for new in resolutions:
        namesakes = home.removed.get(new.name, set())
        if new.is_variable:
            if _changes_type(new, [old for old in namesakes if old.is_variable]):
                yield new
        elif new.declaration and not new.is_overloadable and (declaration := offsets.original(new.declaration)):
            meant = {old.declaration for old in namesakes if old.declaration}
            if new.name in _BUILTINS and home.is_on_device and home.span.covers(declaration):
                yield new
            elif meant and declaration not in meant:
                # New text can also copy a name from code that stays, if that hides none of those that were meant.
                is_moved = new.name in declared_anew and any(map(offsets.is_edited, meant))
                if is_moved or declaration not in home.last_uses or any(home.has_in_scope(m, edit) for m in meant):
                    yield new


def _changes_type(new: Resolution, old: list[Resolution]) -> bool:
    """Of a variable whose declaration is moved or edited. Fixes give another type only to pointers and arrays."""
    types = {each.detail.removeprefix("const ") for each in old}
    is_storage = any("*" in each or "[" in each for each in types)
    return bool(types) and not is_storage and new.detail.removeprefix("const ") not in types


def _is_among(new: Resolution, old: set[Resolution], offsets: Offsets) -> bool:
    if _RUNTIME in new.detail or (new.declaration and _is_runtime(new.declaration)):
        return True
    if (new.declaration is None or not new.is_overloadable) and all(each.name != new.name for each in old):
        return True  # a library converts a value for the new code around it, or a macro's body has new code
    declaration = offsets.original(new.declaration) if new.declaration else None
    for each in old:
        if each.name != new.name or bool(each.declaration) != bool(new.declaration):
            continue
        if each.declaration and declaration is None:  # the fix declares it anew
            if each.is_extern or offsets.is_edited(each.declaration):
                return True
        elif each.declaration == declaration and (each.detail == new.detail or _gains_parameters(each, new)):
            return True
    return False


def _gains_parameters(old: Resolution, new: Resolution) -> bool:
    """Of one function template."""
    return old.declaration is not None and new.detail.startswith(old.detail.rpartition(")")[0])


def _is_runtime(span: Span) -> bool:
    return span.path.rpartition("/")[2].startswith(_RUNTIME)
