"""The statements that give one element its value."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.analysis.access import type_of
from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.loops import is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.symbolic import Atom, AtomKind, Poly, total
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.types import Type, TypeKind

from .array import subscripts
from .stretch import Stretch

INT = Type(TypeKind.INTEGER, "int", "int", 4, 4, signed=True)


def _stride(level: int) -> Atom:
    return Atom(AtomKind.CONSTANT, f"<stride {level}>")


def flat(index: Sequence[Poly]) -> Poly:
    """Subscripts as one number. A row is taken to be longer than any subscript, as it is for those in bounds."""
    return total(value * (_stride(level).poly if level else 1) for level, value in enumerate(reversed(index)))


def is_never_negative(ranges: Ranges, value: Poly) -> bool:
    """For a difference of `flat` indices, in which the outermost subscript that differs decides."""
    strides = [atom for atom in value.atoms if atom.key.startswith("<stride")]
    if not strides:
        return ranges.proves(value)
    outer, rest = value.split(strides[-1])
    return ranges.proves(outer - 1) or (ranges.proves(outer) and is_never_negative(ranges, rest))


@dataclass(frozen=True)
class Subscript:
    value: Poly
    text: str
    type: Type = INT


@dataclass(frozen=True)
class Slot:
    elements: tuple[Node, ...]
    """Each `array[index]` in the statements; for an initialiser list, the value."""
    statements: tuple[Node, ...]
    subscripts: tuple[Subscript, ...]
    loops: tuple[Node, ...]
    """Those of the fill around it, innermost first."""

    @property
    def index(self) -> Poly:
        return flat([subscript.value for subscript in self.subscripts])


def read_slot(stretch: Stretch, index: Poly, elements: list[Node]) -> Slot:
    frame, statements = stretch.array.frame, _statements(stretch, index, elements)
    if not any(map(stretch.array.is_stored, elements)):
        raise Obstacle("an element is read back while others are being stored", elements[0])
    for jump in (jump for statement in statements for jump in escapes_from(statement) if jump.kind is not Kind.RETURN):
        raise Obstacle("control can leave while an element is half built", jump)
    written = [node[0] if node.is_op(Kind.UNARY, "post++") else node for node in subscripts(elements[0])]
    for node in (name for subscript in written for name in subscript.find(Kind.NAME)):
        declaration = frame.function.declaration(node.variable) if node.variable else None
        changes = [each for each in (frame.changes(node.variable) if node.variable else None) or [] if each is not node]
        if any(s.contains(each) for s in statements for each in [*changes, *filter(None, [declaration])]):
            raise Obstacle("the index changes, or goes out of scope, while the element is built", node)
    loops = _loops_around(stretch, statements[0])
    is_in_bodies = all(loop[0 if loop.kind is Kind.DO else -1].contains(statements[0]) for loop in loops)
    if not is_in_bodies or not all(subscript.exact for subscript in written):
        raise Obstacle("an element is stored in a loop's header or a macro", elements[0])
    parts = tuple(Subscript(frame.value(node), node.text, type_of(node)) for node in written)
    return Slot(tuple(elements), tuple(statements), parts, tuple(loops))


def _loops_around(stretch: Stretch, node: Node) -> list[Node]:
    return [above for above in node.ancestors() if above.kind in LOOPS and stretch.block.contains(above)]


def _statements(stretch: Stretch, index: Poly, elements: list[Node]) -> list[Node]:
    top = elements[0].statement.common_ancestor(elements[-1].statement)
    for loop in _loops_around(stretch, top):
        if not is_invariant(index, loop):
            break
        top = loop
    if top.kind is not Kind.BLOCK:
        return [top.statement]
    return top.children[top.child_towards(elements[0]).position : top.child_towards(elements[-1]).position + 1]
