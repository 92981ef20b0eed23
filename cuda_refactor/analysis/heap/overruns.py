"""Code that provably runs outside its buffer. The heap's padding hides a small overrun; other storage would not."""

from collections.abc import Iterator

from cuda_refactor.analysis.memory.pointers.graph import is_block_pointer
from cuda_refactor.ir.instructions import Convert
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import is_dereference, strip_casts, type_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program

from ..flow.loops import is_invariant
from ..flow.must_execute import largest_reached
from ..memory.access import changes, only_value
from ..obstacles import Obstacle
from ..values.frames import Frame, frame_of
from ..values.symbolic import Atom, Poly
from .allocations import Allocation, Form
from .buffers import Buffer

_MAX_DEPTH = 3


def require_no_overrun(program: Program, allocation: Allocation, buffer: Buffer) -> None:
    """`buffer` comes from the allocation itself, or from a call that returns it."""
    origin, frame = buffer.origin, frame_of(program, buffer.origin.function)
    home = frame if origin is allocation.node else frame.enter(origin, allocation.node.function)
    unit = home.size_of(allocation.element)
    room = home.value(allocation.size) * (unit if allocation.form is Form.ARRAY else 1) if allocation.size else unit
    starts, loop = _starts(program, buffer), origin.enclosing(*LOOPS)
    if buffer.target and buffer.target.kind is Kind.INDEX and loop:
        starts, origin = starts if is_invariant(room, loop) else [], loop[0]
    for use in _overruns(frame, starts, room, origin):
        is_one = room.folded() == unit.folded()
        extent = "one element that is" if is_one else f"{allocation.count_text} elements that are"
        raise Obstacle(f"`{use.text}` runs outside the {extent} allocated", use, "correct the size or the index first")


def _starts(program: Program, buffer: Buffer) -> list[Node]:
    """The expressions that can only be the start of the buffer, or of a row like it."""
    target, function = buffer.target, buffer.origin.function
    if target and target.variable and _only_holds(program, target.variable, buffer.origin):
        return function.mentions(target.variable)
    if target is None or target.kind is not Kind.INDEX or target[0].variable is None:
        return []
    rows = [use.parent for use in function.mentions(target[0].variable) if use.parent.kind is Kind.INDEX]
    return rows if [row for row in rows if row.parent.kind is Kind.ASSIGN and not row.position] == [target] else []


def _only_holds(program: Program, pointer: Variable, value: Node) -> bool:
    if is_block_pointer(pointer):
        return len(changes(program, pointer, value.function.root)) == 1
    only = only_value(program, value.function, pointer)
    return only is not None and strip_casts(only) is value


def _overruns(frame: Frame, starts: list[Node], room: Poly, since: Node) -> Iterator[Node]:
    """Each of `starts` points to the first of `room` bytes."""
    for start in starts:
        use = start.parent
        while use.kind is Kind.CAST or (use.is_op(Kind.BINARY, "+", "-") and type_of(use).kind is TypeKind.POINTER):
            use = use.parent
        if is_dereference(use) and use.kind is not Kind.MEMBER and use[0].contains(start):
            yield from [use] if _is_outside(frame, use, frame.location(use) - frame.value(start), room, since) else []
        elif library_name(use) in ("memcpy", "memset", "memmove") and len(use.children) == 3:
            is_given = start in map(strip_casts, use.children[:2])
            yield from [use] if is_given and _is_positive(frame.value(use[2]) - room, room) else []
        elif use.initialiser and use.variable and _only_holds(frame.program, use.variable, start):
            copies = [] if start.names(use.variable) else frame.function.mentions(use.variable)
            yield from _overruns(frame, copies, room, since)
        elif use.kind is Kind.CALL and start in use.arguments and frame.depth < _MAX_DEPTH:
            for callee in frame.program.targets(use).functions:
                inner = frame.enter(use, callee)
                for parameter in callee.parameters[use.arguments.index(start) :][:1]:
                    copies = callee.mentions(parameter) if inner.changes(parameter) == [] else []
                    yield from _overruns(inner, copies, room, callee.body)


def _is_outside(frame: Frame, element: Node, offset: Poly, room: Poly, since: Node) -> bool:
    if element.parent.is_op(Kind.UNARY, "&") or element.enclosing(Kind.SIZEOF):
        return False
    size = frame.size_of(type_of(element))
    gaps = (gap.in_this_build() for gap in (offset + size - room, -offset))
    ends = [largest_reached(frame, element, gap, since) for gap in gaps if gap.constant is None or gap.constant > 0]
    is_single = room.folded() == size.folded()  # as from `new int(n)`, where `new int[n]` was meant
    return any(end is not None and (_is_positive(end, room) or (is_single and end.constant is None)) for end in ends)


def _is_positive(excess: Poly, room: Poly) -> bool:
    """In the first thread, whenever the values that size the buffer are."""
    excess, room = (value.replace(_before_narrowing).in_this_build() for value in (excess, room))
    excess = excess.replace(lambda atom: 0 if atom.name.startswith("threadIdx") else None)
    return bool(excess.terms) and min(excess.terms.values()) > 0 and set(excess.atoms) <= set(room.atoms)


def _before_narrowing(atom: Atom) -> Poly | None:
    cast = atom.instruction
    is_narrowed = isinstance(cast, Convert) and cast.value.type.is_integer and not atom.operands
    frame: Frame = atom.frame
    return frame.of(cast.value) if isinstance(cast, Convert) and is_narrowed else None
