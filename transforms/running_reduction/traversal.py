"""A loop that visits the elements of an array one after another."""

from dataclasses import dataclass

from cuda_refactor.analysis.flow.loops import CountedLoop, counted_loop, dense_span, is_invariant
from cuda_refactor.analysis.memory.access import changes
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import subscripted
from cuda_refactor.model.types import TypeKind, Variable

from .array import Array, subscripts
from .headers import reaches_its_limit, statements_of, stops_at_its_limit


@dataclass(frozen=True)
class Axis:
    """The subscripts that a traversal takes in one dimension."""

    low: Poly
    high: Poly
    loop: CountedLoop | None = None
    """The loop whose counter is the subscript, if there is one."""


@dataclass(frozen=True)
class Traversal:
    frame: Frame
    """Of the array's function, or of a helper that it calls."""
    subject: Variable
    """The array, or the helper's parameter for it."""
    node: Node
    statements: list[Node]
    """What runs for each element."""
    axes: list[Axis]
    loops: tuple[CountedLoop, ...] = ()
    """Outermost first; none for a range `for`."""
    index: tuple[Poly, ...] = ()
    direction: int = 1

    @property
    def counters(self) -> list[Variable]:
        return [loop.variable for loop in self.loops]

    @property
    def counter(self) -> Variable | None:
        """The variable that is the whole index."""
        return self.axes[0].loop.variable if len(self.axes) == 1 and self.axes[0].loop else None

    @property
    def nodes(self) -> list[Node]:
        return [node for statement in self.statements for node in statement.walk()]

    def names_the_element(self, node: Node) -> bool:
        return self.node.kind is Kind.RANGE_FOR and node.names(self.node[0].variable)

    def is_at_index(self, element: Node) -> bool:
        return bool(self.loops) and tuple(map(self.frame.value, subscripts(element))) == self.index


def read_traversal(array: Array, frame: Frame, subject: Variable, node: Node) -> Traversal | None:
    if node.kind is Kind.RANGE_FOR:
        return _over_range(array, frame, subject, node)
    loops, statements = [], [node]
    while len(statements) == 1 and (loop := counted_loop(frame, statements[0])) and loop.node.exact:
        loops.append(loop)
        statements = statements_of(loop)
    elements = (each for part in statements for each in part.find(Kind.INDEX) if subscripted(each).names(subject))
    indices = (tuple(map(frame.value, subscripts(each))) for each in elements if loops)
    index = next((each for each in indices if any(loops[-1].counter in value.atoms for value in each)), ())
    shares = [[loop for loop in loops if loop.counter in value.atoms] for value in index]
    if len(index) != array.rank or [loop for own in shares for loop in own] != loops:
        return None
    axes, directions = [], set()
    for value, own in zip(index, shares, strict=True):
        span, loop = dense_span(value, own), own[0] if own and value == own[0].counter.poly else None
        if span is None or not (loop is loops[0] or (is_invariant(span[0], node) and is_invariant(span[1], node))):
            return None
        if not all(reaches_its_limit(frame, each) and stops_at_its_limit(frame, each) for each in own):
            return None
        axes.append(Axis(span[0], span[1], loop))
        directions |= span[2]
    if len(directions) > 1:
        return None
    return Traversal(frame, subject, node, statements, axes, tuple(loops), index, directions.pop())


def _over_range(array: Array, frame: Frame, subject: Variable, node: Node) -> Traversal | None:
    variable, length = node[0].variable, array.lengths[0]
    if variable is None or length is None or array.rank > 1 or not node.exact:
        return None
    is_deduced = variable.type.value.kind is TypeKind.UNKNOWN and "auto" in node[0].text.replace("&", " ").split()
    is_element = is_deduced or variable.type.value.canonical.removeprefix("const ") == array.element.canonical
    if not is_element or not node[1].names(array.variable) or changes(frame.program, variable, node[2]):
        return None
    return Traversal(frame, subject, node, node[2].statements, [Axis(Poly(0), length - 1)])
