"""Moves the parts of a buffer that is carved by hand."""

from collections import defaultdict
from dataclasses import dataclass

from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.memory.access import only_value
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedAccess, SharedArray
from cuda_refactor.analysis.shared.launch_bytes import launches_of
from cuda_refactor.analysis.shared.offsets import offset_of
from cuda_refactor.analysis.shared.overlap import start_of
from cuda_refactor.analysis.shared.signs import doubt_about_signs
from cuda_refactor.analysis.source.expressing import expressed
from cuda_refactor.analysis.source.render import RUNTIME, summand
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import Edit, replace
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .alignment import alignment_of, misalignment, widest_alignment
from .origins import NOT_FOLLOWED, STAYS, Shifts, shifts_of, uses_of_addresses

REMEDY = "put the widest type first"


@dataclass(frozen=True)
class Part:
    variable: Variable
    value: Node
    offset: Poly


def parts_in(frame: Frame) -> list[Part]:
    """The variables that mark where a part of the buffer starts."""
    found = []
    for declaration in frame.function.root.find(Kind.VARIABLE):
        variable = declaration.variable
        value = (declaration.initialiser or only_value(frame.program, frame.function, variable)) if variable else None
        offset = offset_of(frame.value(value)) if value and declaration.type.is_indexable else None
        if value and variable and offset is not None:
            found.append(Part(variable, value, offset))
    return sorted(found, key=lambda part: part.value.index)


def realigned(frame: Frame, array: SharedArray, first: Part) -> tuple[list[Edit], Poly, list[str]]:
    """Edits that move `first` up and the later parts along, the most that this adds, and what it assumes."""
    ranges = Ranges(frame, first.value, sizes_are_positive=True)
    anchors, edits = [first], [_aligned(first, None)]
    shifts = {frame.body.values[first.value]: len(anchors)}
    padding = frame.size_of(first.variable.type.pointee.scalar)
    for part in parts_in(frame):
        value, anchor = frame.body.values.get(part.value), anchors[-1]
        follows = shifts_of(frame, value, shifts) if value else {NOT_FOLLOWED}
        if (
            part == first
            or value is None
            or not (max(follows, default=STAYS) > STAYS or _lies_after(ranges, part, first))
        ):
            continue
        address = None if follows == {len(anchors)} else _address_from(ranges, anchor, part)
        is_wider = alignment_of(frame, part.value) > alignment_of(frame, anchor.value) and part.offset.only(
            is_launch_wide
        )
        if part.value.kind is Kind.CAST and (is_wider or misalignment(frame, part.value, part.offset - anchor.offset)):
            edits.append(_aligned(part, address))
            anchors.append(part)
            padding += frame.size_of(part.variable.type.pointee)
        elif address:
            edits.append(replace(part.value, f"({part.variable.type.spelling})({address})"))
        shifts[value] = len(anchors)
    doubts = [
        f"assumes that `{use.text}` on line {use.line} does not depend on where `{first.variable.name}` starts"
        for use in uses_of_addresses(frame, shifts)
    ]
    return edits, padding, [*_doubts_about_accesses(frame, array, anchors, shifts), *doubts]


def _doubts_about_accesses(frame: Frame, array: SharedArray, anchors: list[Part], shifts: Shifts) -> list[str]:
    """Padding goes before each anchor, so an access must stay between the two that its pointer lies between."""
    doubts, by_end = [], defaultdict[Poly, list[SharedAccess]](list)
    for access in array.accesses:
        own = shifts_of(access.frame, access.pointer, shifts) if access.pointer else {NOT_FOLLOWED}
        if len(own) != 1 or own == {NOT_FOLLOWED}:
            doubts.append(f"assumes that {access.described} moves with the part that it is in")
            continue
        [shift] = own
        if shift == STAYS and _reaches(access, anchors[0]):
            raise Obstacle(f"`{access.node.text}` reaches past it by an offset of its own", access.node, REMEDY)
        if shift != STAYS and _alignment_needed(access) > alignment_of(frame, anchors[shift - 1].value):
            raise Obstacle(f"`{access.node.text}` needs more alignment than its part's type", access.node, REMEDY)
        if shift < len(anchors):
            by_end[anchors[shift].offset].append(access)
            if not access.ends_by(anchors[shift].offset):
                doubts.append(
                    f"assumes that {access.described} ends before `{anchors[shift].variable.name}`, which moves"
                )
        if shift != STAYS and _may_reach_back(access, anchors[shift - 1]):
            doubts.append(
                f"assumes that {access.described} does not reach back before `{anchors[shift - 1].variable.name}`"
            )
    launches = launches_of(frame.program, frame.function)
    return doubts + [doubt for end, accesses in by_end.items() if (doubt := doubt_about_signs(accesses, end, launches))]


def _alignment_needed(access: SharedAccess) -> int:
    at = access.instruction
    return widest_alignment(access.frame, at.type) if isinstance(at, ir.Load | ir.Store) else 1


def _may_reach_back(access: SharedAccess, part: Part) -> bool:
    """A store must be proved not to. A read of the part may count down from its end, and must only not be seen to."""
    start = start_of(access)
    if start is not None and access.ranges.proves(start - part.offset):
        return False
    return access.writes or (start is not None and access.ranges.proves(part.offset - start - 1))


def _lies_after(ranges: Ranges, part: Part, first: Part) -> bool:
    distance = ranges.lower_bound(part.offset - first.offset, is_launch_wide)
    if distance is not None and ranges.proves(distance):
        return True
    if part.offset.only(is_launch_wide) and not ranges.proves(first.offset - part.offset):
        raise Obstacle(f"it is not clear whether `{part.variable.name}` lies before it or after it", part.value, REMEDY)
    return False


def _address_from(ranges: Ranges, anchor: Part, part: Part) -> str:
    frame, distance = ranges.frame, part.offset - anchor.offset
    text = expressed(frame, distance, part.value)
    is_steady = only_value(frame.program, frame.function, anchor.variable) is anchor.value
    if text is None or not is_steady or anchor.value.index > part.value.index or not ranges.proves(distance):
        raise Obstacle(f"`{part.variable.name}` lies after it, and cannot be moved along", part.value, REMEDY)
    return f"(char *){anchor.variable.name} + {summand(text)}"


def _reaches(access: SharedAccess, part: Part) -> bool:
    start = start_of(access)
    ends_in_it = bool(access.ends) and all(access.ranges.proves(end - part.offset - 1) for end in access.ends)
    return ends_in_it or (start is not None and access.ranges.proves(start - part.offset))


def _aligned(part: Part, address: str | None) -> Edit:
    conversion = part.value
    words = conversion.source.tokens.between(conversion.span.start, conversion[0].outer.start)
    star = next((token for token in reversed(words) if token.text == "*"), None)
    opener = next((token for token in words if token.text in ("(", "<")), None)
    element = (
        conversion.source.text[opener.end : star.start].strip() if star and opener else conversion.type.pointee.spelling
    )
    if not conversion[0].exact:
        raise Obstacle("the carve is written in a macro's body", conversion)
    if conversion.type.pointee.kind is TypeKind.ARRAY:
        rows = f"{RUNTIME}align_up<{conversion.type.pointee.scalar.spelling}>({address or conversion[0].text})"
        return Edit(conversion[0].outer, rows)
    return replace(
        conversion, f"{RUNTIME}align_up<{element}{' ' * element.endswith('>')}>({address or conversion[0].text})"
    )
