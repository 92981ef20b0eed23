"""Signs that two dynamic shared arrays which clash are meant to alias after all."""

from collections.abc import Iterator

from cuda_refactor.analysis.flow.uniformity import variation_of
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import inputs_of
from cuda_refactor.model.types import TypeKind

from ..flow.guards import Guard
from ..flow.uniformity import Varies
from .accesses import SharedAccess, SharedArray
from .extents import ends_beyond, extents, reaches_its_end


def doubts_about(array: SharedArray, other: SharedArray) -> Iterator[str]:
    flags = [[_flags(store) for store in each.writes] for each in (array, other)]
    if all(flags[0] + flags[1]) and set[Guard]().union(*flags[0]).isdisjoint(set[Guard]().union(*flags[1])):
        yield "each is filled only under a condition of its own"
    sizes, others = extents(array), extents(other)
    beyond = [read for read in array.reads if ends_beyond(read, sizes)]
    is_same_stretch = not {size.folded() for size in sizes}.isdisjoint(size.folded() for size in others)
    if array.element.size != other.element.size and (is_same_stretch or beyond):
        yield "they are used as two views of the same bytes would be"
    if any(reaches_its_end(read) and not ends_beyond(read, others) for read in beyond):
        yield f"`{array.name}` is read where only `{other.name}` is filled"
    if array.writes and all(map(_clears, array.writes)):
        yield f"`{array.name}` is only ever cleared"
    if not array.shares_a_user_with(other) and all(map(_depends_on_data, array.fills)):
        yield f"`{array.name}` may only change some of what `{other.name}` holds"


def _flags(store: SharedAccess) -> set[Guard]:
    """The conditions on which a block agrees, loops aside. Arrays that are filled under one are in use together."""
    return {
        guard
        for frame, guard in store.guards
        if not (guard.is_assertion or guard.is_loop_test or Varies.BY_THREAD in variation_of(frame, guard.test))
    }


def _depends_on_data(store: SharedAccess) -> bool:
    parts = inputs_of(*(guard.test for frame, guard in store.guards if frame is store.frame))
    return any(isinstance(part, ir.Index) or part.type.kind is TypeKind.FLOAT for part in parts)


def _clears(store: SharedAccess) -> bool:
    if not store.stores_a_constant or not isinstance(store.instruction, ir.Store):
        return False
    code = store.frame.body.code_of(store.instruction.value.origin)
    return all(each.number == 0 or not each.origin.text.strip("0.fF") for each in code if isinstance(each, ir.Const))
