"""Code that provably runs outside its buffer. The heap's padding hides a small overrun; other storage would not."""

from collections.abc import Iterator

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable
from cuda_refactor.program.program import Program

from .access import changes, only_value, strip_casts, type_of
from .allocations import Allocation, Form
from .buffers import Buffer
from .library import library_name
from .loops import largest_reached
from .obstacles import Obstacle
from .pointers import is_block_pointer
from .symbolic import Atom, AtomKind, Poly
from .values import Frame

_MAX_DEPTH = 3


def require_no_overrun(program: Program, allocation: Allocation, buffer: Buffer) -> None:
    function, variable = allocation.node.function, buffer.target.variable if buffer.target else None
    if variable is None or allocation.size is None or not _only_holds(program, variable, allocation.node):
        return
    frame = Frame(program, function)
    room = frame.value(allocation.size) * (frame.size_of(allocation.element) if allocation.form is Form.ARRAY else 1)
    for use in _overruns(frame, variable, room, allocation.node):
        reason = f"`{use.text}` runs outside the {allocation.count_text} elements that are allocated"
        raise Obstacle(reason, use, "correct the size or the index first")


def _only_holds(program: Program, pointer: Variable, value: Node) -> bool:
    if is_block_pointer(pointer):
        return len(changes(program, pointer, value.function.root)) == 1
    only = only_value(program, value.function, pointer)
    return only is not None and only.contains(value)


def _overruns(frame: Frame, pointer: Variable, room: Poly, since: Node) -> Iterator[Node]:
    """`pointer` points to the start of `room` bytes."""
    for mention in frame.function.mentions(pointer):
        use = mention.parent.parent if mention.parent.kind is Kind.CAST else mention.parent
        if mention.parent.kind is Kind.INDEX and mention.position == 0 and not _is_only_an_address(use):
            index, size = frame.value(use[1]), frame.size_of(type_of(use))
            gaps = (gap.in_this_build() for gap in ((index + 1) * size - room, -index))
            ends = [gap for gap in gaps if gap.constant is None or gap.constant > 0]
            if any(_is_positive(largest_reached(frame, use, end, since), room) for end in ends):
                yield use
        elif library_name(use) in ("memcpy", "memset", "memmove") and len(use.children) == 3:
            if any(strip_casts(side) is mention for side in use.children[:2]) and _is_positive(
                frame.value(use[2]) - room, room
            ):
                yield use
        elif use.initialiser is mention and use.variable and _only_holds(frame.program, use.variable, mention):
            yield from _overruns(frame, use.variable, room, since) if use.variable is not pointer else ()
        elif use.kind is Kind.CALL and mention in use.arguments and frame.depth < _MAX_DEPTH:
            for callee in frame.program.targets(use).functions:
                inner = frame.enter(use, callee)
                for parameter in callee.parameters[use.arguments.index(mention) :][:1]:
                    yield from _overruns(inner, parameter, room, callee.body) if inner.changes(parameter) == [] else ()


def _is_only_an_address(element: Node) -> bool:
    return element.parent.is_op(Kind.UNARY, "&") or element.enclosing(Kind.SIZEOF) is not None


def _is_positive(excess: Poly | None, room: Poly) -> bool:
    """In the first thread, whenever the values that size the buffer are."""
    if excess is None:
        return False
    excess, room = (value.replace(_before_narrowing).in_this_build() for value in (excess, room))
    excess = excess.replace(lambda atom: 0 if atom.name.startswith("threadIdx") else None)
    return bool(excess.terms) and min(excess.terms.values()) > 0 and set(excess.atoms) <= set(room.atoms)


def _before_narrowing(atom: Atom) -> Poly | None:
    node = atom.node
    if atom.kind is not AtomKind.OPAQUE or node is None or node.kind is not Kind.NAME or not node.type.is_integer:
        return None
    frame: Frame = atom.frame
    return frame.field(node, ())
