"""A loop that visits the elements of an array one after another."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import changes
from cuda_refactor.analysis.loops import CountedLoop, counted_loop, is_invariant
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.analysis.values import Frame
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .array import Array, base_of, subscripts


@dataclass(frozen=True)
class Axis:
    first: Poly
    last: Poly
    loop: CountedLoop | None = None
    """The loop whose counter is the subscript, if there is one."""


@dataclass(frozen=True)
class Sweep:
    frame: Frame
    """Of the array's function, or of a helper that it calls."""
    subject: Variable
    """The array, or the helper's parameter for it."""
    node: Node
    statements: tuple[Node, ...]
    """What runs for each element."""
    loops: tuple[CountedLoop, ...]
    """Outermost first; none for a range `for`."""
    axes: tuple[Axis, ...]
    index: tuple[Poly, ...]

    @property
    def direction(self) -> int:
        return self.loops[0].direction if self.loops else 1

    @property
    def counters(self) -> list[Variable]:
        return [loop.variable for loop in self.loops]

    @property
    def counter(self) -> Variable | None:
        """The variable that is the whole index."""
        return self.loops[0].variable if len(self.loops) == 1 else None

    @property
    def nodes(self) -> list[Node]:
        return [node for statement in self.statements for node in statement.walk()]

    def names_the_element(self, node: Node) -> bool:
        return self.node.kind is Kind.RANGE_FOR and node.names(self.node[0].variable)

    def is_at_index(self, element: Node) -> bool:
        return bool(self.loops) and tuple(map(self.frame.value, subscripts(element))) == self.index


def read_sweep(array: Array, frame: Frame, subject: Variable, node: Node) -> Sweep | None:
    if node.kind is Kind.RANGE_FOR:
        return _over_range(array, frame, subject, node)
    loops, statements = [], [node]
    while len(statements) == 1 and (loop := counted_loop(frame, statements[0])):
        loops.append(loop)
        statements = loop.statements
    if not loops or not all(_is_regular(loop, loops[0]) for loop in loops):
        return None
    index, axes = tuple(loop.counter.poly for loop in loops), tuple(Axis(each.first, each.last, each) for each in loops)
    if len(loops) == len(array.lengths):
        return Sweep(frame, subject, node, tuple(statements), tuple(loops), axes, index)
    elements = [each for statement in statements for each in statement.find(Kind.INDEX) if base_of(each).names(subject)]
    if len(array.lengths) > 1 or not elements:
        return None
    position = frame.value(elements[0][1])
    axis = _row_by_row(position, loops)
    return Sweep(frame, subject, node, tuple(statements), tuple(loops), (axis,), (position,)) if axis else None


def _is_regular(loop: CountedLoop, outermost: CountedLoop) -> bool:
    is_rectangular = loop is outermost or all(is_invariant(end, outermost.node) for end in (loop.first, loop.last))
    return loop.is_dense and loop.node.exact and loop.direction == outermost.direction and is_rectangular


def _row_by_row(position: Poly, loops: list[CountedLoop]) -> Axis | None:
    """A nest whose subscript, like `y * 3 + x`, passes over a stretch of the array without gaps."""
    stride, rest, first, last = Poly(1), position, Poly(0), Poly(0)
    for loop in reversed(loops):
        factor, rest = rest.split(loop.counter)
        passes = (loop.last - loop.first) * loop.direction + 1
        if (factor - stride).folded() != 0 or (loop is not loops[0] and (passes.folded().constant or 0) < 1):
            return None
        first, last, stride = first + factor * loop.first, last + factor * loop.last, stride * passes
    return Axis(first + rest, last + rest) if is_invariant(rest, loops[0].node) else None


def _over_range(array: Array, frame: Frame, subject: Variable, node: Node) -> Sweep | None:
    variable, length = node[0].variable, array.lengths[0]
    if variable is None or length is None or len(array.lengths) > 1 or not node.exact:
        return None
    type_ = variable.type.value
    is_element = type_.canonical.removeprefix("const ") == array.element.canonical or type_.kind is TypeKind.UNKNOWN
    is_element = is_element and (type_.kind is not TypeKind.UNKNOWN or "auto" in node[0].text.replace("&", " ").split())
    if not node[1].names(subject) or subject is not array.variable or not is_element:
        return None
    if changes(frame.program, variable, node[2]):
        return None
    return Sweep(frame, subject, node, tuple(node[2].statements), (), (Axis(Poly(0), length - 1),), ())
