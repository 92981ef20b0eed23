"""Whether two accesses can touch the same memory, also if they are in different functions."""

from collections.abc import Hashable
from typing import NamedTuple

from cuda_refactor.analysis.memory.pointers.cells import Cell, Region, overlap
from cuda_refactor.analysis.memory.pointers.graph import PointsTo
from cuda_refactor.ir.instructions import ANY_FIELD
from cuda_refactor.model.types import Storage

from .pointers.cells import Fields


class Place(NamedTuple):
    """A cell, named so that it means the same in every activation on a chain of calls."""

    identity: Hashable
    fields: Fields
    is_exposed: bool
    """Code that is not followed can reach it."""
    is_distinct: bool
    """It is one particular object, unlike what an unknown pointer points to."""
    is_constant: bool
    is_private: bool = False
    """Each thread has its own: a local, or an allocation that has not escaped."""


def place_of(graph: PointsTo, activation: str, cell: Cell) -> Place:
    object_ = cell.object
    if object_.region is Region.GLOBAL and isinstance(object_.key, int):
        variable = graph.variables[object_.key]
        identity = None if variable.storage is Storage.DYNAMIC_SHARED else variable.span  # those all start together
        is_constant = variable.type.scalar.const and variable.type.scalar.has_independent_fields
        return Place(identity, cell.fields if identity else (ANY_FIELD,), True, True, is_constant)
    is_distinct = object_.region in (Region.LOCAL, Region.HEAP, Region.CLOSURE)
    is_exposed = graph.is_exposed(object_) or object_.is_callers
    is_private = object_.region is Region.LOCAL or not is_exposed
    return Place((activation, object_), cell.fields, is_exposed, is_distinct, False, is_private)


def may_alias(first: Place, first_class: str, second: Place, second_class: str) -> bool:
    """The classes are those of `alias_class`."""
    if first.identity == second.identity and first.is_distinct:
        return overlap(first.fields, second.fields)
    if first.identity != second.identity:
        are_exposed = first.is_exposed and second.is_exposed and not (first.is_constant or second.is_constant)
        if not are_exposed or (first.is_distinct and second.is_distinct):
            return False
    if ANY_FIELD in (*first.fields, *second.fields) or not first_class or not second_class:
        return True
    are_other_fields = bool(first.fields and second.fields) and first.fields[-1] != second.fields[-1]
    return first_class == second_class and not are_other_fields
