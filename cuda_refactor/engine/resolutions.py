"""Compares what names resolve to before and after a patch."""

from collections.abc import Iterator

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.resolutions import Compilation, Resolution
from cuda_refactor.project.source import Span
from cuda_refactor.rewrite.offsets import Offsets

_RUNTIME = "cuda_refactor"
_BUILTINS = ("threadIdx", "blockIdx", "blockDim", "gridDim")


def require_same_resolutions(before: Compilation, after: Compilation, offsets: Offsets) -> None:
    for template in filter(offsets.is_edited, before.templates):
        raise Obstacle("the fix was withdrawn, as its template has too many instantiations to check", template)
    edited = [span for span in before.resolutions if offsets.is_edited(span)]
    for span, resolutions in after.resolutions.items():
        if _is_runtime(span):
            continue
        place = offsets.original(span)
        if place:
            old = before.resolutions.get(place, set())
            changed = [new for new in resolutions if old and not _is_among(new, old, offsets)]
        else:
            place = offsets.edit_at(span)
            changed = list(_captured(resolutions, place, edited, before, offsets))
        for new in sorted(changed, key=lambda each: each.name):
            raise Obstacle(f"the fix was withdrawn, because `{new.name}` would no longer mean the same here", place)


def _captured(
    resolutions: set[Resolution], edit: Span, edited: list[Span], before: Compilation, offsets: Offsets
) -> Iterator[Resolution]:
    """Of new text: the names that were taken from edited text of the same function, and now mean something else."""
    home = next((function for function in before.functions if function.covers(edit)), edit)
    removed = {old for span in edited if home.covers(span) for old in before.resolutions[span] if old.declaration}
    for new in resolutions:
        if new.declaration and not new.is_overloadable and (declaration := offsets.original(new.declaration)):
            meant = {old.declaration for old in removed if old.name == new.name}
            hides_builtin = new.name in _BUILTINS and home in before.device_functions and home.covers(declaration)
            if hides_builtin or (meant and declaration not in meant and not _is_named_in(home, declaration, before)):
                yield new


def _is_named_in(function: Span, declaration: Span, before: Compilation) -> bool:
    """New text can also copy a name from code that stays, such as the counter of another loop."""
    own = (resolutions for span, resolutions in before.resolutions.items() if function.covers(span))
    return function.covers(declaration) and any(old.declaration == declaration for each in own for old in each)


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
