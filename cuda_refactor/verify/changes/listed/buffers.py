"""A patch's own buffers. Their accesses are free, so each must be one that a run can check."""

from collections.abc import Iterator, Sequence

from ..arrays import NewArray
from ..definitions import Code, Definition
from ..statements import Statement, allocated_names, allocates, declared_variables, statements
from .addresses import Use, ranks, subscripts, uses_of
from .device import Device
from .expressions import is_address_taken
from .footprint import declared_in


def only_in(side: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    kept = {statement.texts for statement in other}
    return [each for each in side if each.texts not in kept]


def own_buffers(old: list[Statement], new: list[Statement]) -> set[str]:
    """Those that the patch declares, resizes or takes off the heap, and its new pointers into them."""
    changed = [*only_in(old, new), *only_in(new, old)]
    still_on_heap = allocated_names(each for each in new if "?" not in each.texts and not each.conditions)
    found = (allocated_names(changed) - still_on_heap) & declared_in([*old, *new])
    for statement in changed:
        is_storage = not {"__shared__", "cuda_refactor"}.isdisjoint(statement.texts)
        found |= {each.name.text for each in declared_variables(statement) if each.is_array or is_storage}
    found -= _shared_pointers_to_global_memory(new, found)
    known = ranks(new)
    for statement in (each for each in new if _pointers(each) and _gives_address(each, found, known)):
        found |= declared_in([statement]) - declared_in(old)
    return found


def _pointers(declaration: Statement) -> set[str]:
    arrays = {each.name.text for each in declared_variables(declaration) if each.is_array}
    return {name for name, rank in ranks([declaration]).items() if rank and "*" in declaration.texts} - arrays


def _gives_address(statement: Statement, buffers: set[str], known: dict[str, int]) -> bool:
    code = Code(statement.tokens)
    mentions = (at for at, word in enumerate(code.texts) if word in buffers)
    return any(is_address_taken(code, at) or subscripts(code, at)[0] < known.get(code.texts[at], 1) for at in mentions)


def _shared_pointers_to_global_memory(new: list[Statement], buffers: set[str]) -> set[str]:
    """racecheck sees no race behind them."""
    shared = [each for each in new if "__shared__" in each.texts]
    pointers = {name for each in shared for name in _pointers(each)}
    arrays = (buffers & declared_in(shared)) - pointers
    stores = (each for each in new if each.texts[0] in pointers and each.texts[1:2] == ("=",))
    elsewhere = (each for each in stores if allocates(each.tokens) or arrays.isdisjoint(each.texts))
    return {each.texts[0] for each in elsewhere if "cuda_refactor" not in each.texts}


def unchecked_uses(device: Device, function: Definition, arrays: list[NewArray], buffers: set[str]) -> Iterator[str]:
    name, found = function.names[0], statements(function.body)
    for array in arrays:
        uses, text, words = uses_of(device, function, array.name.text), array.name.text, array.statement.texts
        if Use.ESCAPE in uses:
            yield f"the address of the new array `{text}` leaves `{name}`, or its block"
        if Use.CAST in uses and {"extern", "__align__", "alignas"}.isdisjoint(words):
            yield f"the new array `{text}` is accessed as another type, and has no `alignas`"
        is_watched = array.is_guarded or array.is_dynamic
        if Use.POINTER in uses and not is_watched:
            yield f"the new array `{text}` is accessed through a pointer, where nothing checks its bounds"
    for pointer in sorted(buffers & allocated_names(found)):
        if Use.ESCAPE in uses_of(device, function, pointer):
            yield f"the patch changes the heap block `{pointer}`, whose address leaves `{name}`"
        forms = (_form(each) for each in found if pointer in each.texts and (each.is_release or allocates(each.tokens)))
        if len(set(forms)) > 1:
            yield f"`{name}` does not release `{pointer}` in the way that it allocates it"


def _form(statement: Statement) -> tuple[bool, bool]:
    """Whether it is `new` or `delete`, and of an array."""
    at = next((at for at, word in enumerate(statement.texts) if word in ("new", "delete")), None)
    return at is not None, at is not None and "[" in statement.texts[at:]
