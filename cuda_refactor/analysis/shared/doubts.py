"""Signs that two dynamic shared arrays which clash are meant to alias after all."""

from collections.abc import Iterator

from cuda_refactor.analysis.flow.uniformity import variation_of
from cuda_refactor.model.code import LOOPS, Kind
from cuda_refactor.model.shapes import is_dereference, step_of
from cuda_refactor.model.types import TypeKind

from ..flow.guards import Guard, guards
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
        for frame, node in store.chain
        for guard in guards(frame.program, node)
        if not guard.is_assertion
        and step_of(guard.condition).parent.kind not in LOOPS
        and Varies.BY_THREAD not in variation_of(frame, guard.test)
    }


def _depends_on_data(store: SharedAccess) -> bool:
    parts = (part for guard in guards(store.frame.program, store.node) for part in guard.condition.walk())
    return any(is_dereference(part) or part.type.kind is TypeKind.FLOAT for part in parts)


def _clears(store: SharedAccess) -> bool:
    if not store.stores_a_constant:
        return False
    return all(each.value == 0 or not each.text.strip("0.fF") for each in store.node.parent[1].find(Kind.LITERAL))
