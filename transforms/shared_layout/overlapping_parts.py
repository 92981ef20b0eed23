"""A hand-made carve that steps over a part by its count of elements, on a pointer to bytes."""

from collections.abc import Iterator
from itertools import pairwise

from cuda_refactor.analysis.shared.accesses import SharedAccess, SharedArray
from cuda_refactor.analysis.shared.extents import sizes_holding
from cuda_refactor.analysis.shared.launch_bytes import launches_of, pay_for
from cuda_refactor.analysis.shared.witnesses import overlap
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.edit import replace
from cuda_refactor.findings.finding import Finding, Fix, fixable
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.model.shapes import strip_casts, subscripted, type_of
from cuda_refactor.program.program import Program

from .parts import Part, parts_in


def overlapping_parts(rule: str, program: Program, kernel: Function, array: SharedArray) -> Iterator[Finding]:
    """Only for a buffer of two parts whose launches pay for both, which shows what was meant."""
    frame = Frame(program, kernel)
    parts = parts_in(frame)
    for first, second in pairwise(parts) if len(parts) == 2 else ():
        address, element = strip_casts(second.value), first.variable.type.pointee
        is_in_bytes = address.is_op(Kind.BINARY, "+") and type_of(address[0]).pointee.size == 1 and address[1].exact
        stores = [_stores(array, part) for part in (first, second)]
        ends = [sizes_holding(each)[:1] for each in stores]
        if not is_in_bytes or first.offset != 0 or not all(ends) or sum(map(len, stores)) < len(array.writes):
            continue
        meant = second.offset * frame.size_of(element)
        launches = launches_of(program, kernel)
        is_paid = ends[0] == [meant] and pay_for(launches, ends[1][0] - second.offset + meant)
        is_aligned = (second.variable.type.pointee.alignment or 16) <= (element.alignment or 1)
        if (
            is_paid
            and is_aligned
            and meant.folded() != second.offset.folded()
            and (witness := overlap(launches, *stores))
        ):
            message = f"`{second.variable.name}` starts inside `{first.variable.name}`, as its offset counts elements"
            fix = Fix((replace(address[1], f"{parenthesised(address[1].text)} * sizeof({element.spelling})"),))
            yield fixable(
                rule, second.value, message, fix, ["assumes that the parts are not meant to overlap"], witness.text
            )


def _stores(array: SharedArray, part: Part) -> list[SharedAccess]:
    return [store for store in array.writes if subscripted(store.node).names(part.variable)]
