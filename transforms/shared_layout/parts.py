"""Moves the parts of a buffer that is carved by hand."""

from dataclasses import dataclass

from cuda_refactor.analysis.bounds.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.memory.access import only_value
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedAccess, SharedArray
from cuda_refactor.analysis.shared.offsets import offset_of
from cuda_refactor.analysis.shared.overlap import start_of
from cuda_refactor.analysis.source.expressing import expressed
from cuda_refactor.analysis.source.render import RUNTIME, summand
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import Edit, replace
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .alignment import alignment_of, misalignment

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
    anchor, moved, edits = first, {first.variable}, [_aligned(first, None)]
    padding = frame.size_of(first.variable.type.pointee.scalar)
    for part in parts_in(frame):
        follows = {name.variable for name in part.value.find(Kind.NAME)} & moved
        if part == first or not (follows or _lies_after(ranges, part, first)):
            continue
        moves_by_itself = bool(follows) and (anchor.variable in follows or anchor is first)
        address = None if moves_by_itself else _address_from(ranges, anchor, part)
        moved.add(part.variable)
        is_wider = alignment_of(frame, part.value) > alignment_of(frame, anchor.value) and part.offset.only(
            is_launch_wide
        )
        if part.value.kind is Kind.CAST and (is_wider or misalignment(frame, part.value, part.offset - anchor.offset)):
            edits.append(_aligned(part, address))
            anchor, padding = part, padding + frame.size_of(part.variable.type.pointee)
        elif address:
            edits.append(replace(part.value, f"({part.variable.type.spelling})({address})"))
    doubts = []
    for access in array.accesses:
        is_moved = not moved.isdisjoint(name.variable for name in access.path[0][1].origin.find(Kind.NAME))
        if not is_moved and _reaches(access, first):
            raise Obstacle(f"`{access.node.text}` reaches past it by an offset of its own", access.node, REMEDY)
        if not is_moved and not access.ends_by(first.offset):
            doubts.append(f"assumes that {access.described} ends before `{first.variable.name}`, which moves")
    return edits, padding, doubts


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
