"""The statements that give one element its value."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.loops import is_invariant
from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.hidden_reads import is_held
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly, total
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import escapes_from, subscripted, type_of
from cuda_refactor.model.types import Type, TypeKind

from .array import Array, subscripts
from .hoisting import is_conditional, may_divide_by_zero
from .loads import reads_memory, writes_memory
from .region import FusionRegion

INT = Type(TypeKind.INTEGER, "int", "int", 4, 4, signed=True)


def flat(index: Sequence[Poly]) -> Poly:
    """Subscripts as one number. A row is taken to be longer than any subscript, as it is for those in bounds."""
    strides = [Poly(1), *(Atom(AtomKind.CONSTANT, f"<stride {level}>").poly for level in range(1, len(index)))]
    return total(value * stride for value, stride in zip(reversed(index), strides, strict=True))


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
    loops: tuple[Node, ...] = ()
    """Those of the fill around it, innermost first."""
    step: Node | None = None
    """The `k++` of a final `array[k++] = …`."""

    @property
    def index(self) -> Poly:
        return flat([subscript.value for subscript in self.subscripts])

    @property
    def is_certain(self) -> bool:
        """It touches its element whenever it runs."""
        touches = (not is_conditional(e, each) for each in self.statements for e in self.elements if each.contains(e))
        return any(touches) or assigns_first(self.statements, self.elements)

    def elements_of(self, array: Array) -> list[Node]:
        return [element for element in self.elements if subscripted(element).names(array.variable)]


def assigns_first(statements: Sequence[Node], elements: Sequence[Node]) -> bool:
    """Whether on every path the element is assigned before anything else is done with it."""
    first = next((each for each in statements if any(map(each.contains, elements))), None)
    if first is None or first.kind is Kind.BLOCK:
        return first is not None and assigns_first(first.children, elements)
    if first.kind is Kind.IF:
        is_tested = any(part.contains(element) for part in first.children[:-2] for element in elements)
        return not is_tested and all(assigns_first([arm], elements) for arm in first.children[-2:])
    return first.is_op(Kind.ASSIGN, "=") and first[0] in elements and not any(map(first[1].contains, elements))


def dead_end(region: FusionRegion, node: Node) -> Node | None:
    """The branch around `node` after which the pass of its loop is over."""
    for above in node.ancestors():
        if above.kind in LOOPS or above is region.block:
            break
        if above.kind is Kind.BLOCK and above.parent.kind is Kind.IF and above[-1].kind is Kind.CONTINUE:
            return above if escapes_from(above) == [above[-1]] else None
    return None


def read_slots(region: FusionRegion, is_wide: bool) -> list[Slot]:
    """In the order in which they end. A wide slot takes in the conditions under which its element is stored."""
    frame, groups = region.frame, dict[tuple[Poly, Node | None], list[Node]]()
    counts = any(element[1].is_op(Kind.UNARY, "post++") for element in region.elements)
    for element in region.elements:
        if access(frame.program, element) is Access.ALIAS or is_held(frame.program, element):
            raise Obstacle("a pointer or a reference to an element is taken", element, "copy the element instead")
        statement = element.statement
        branch = statement.parent if statement.parent.kind is Kind.BLOCK else statement
        index = flat([frame.value(node).folded() for node in subscripts(element)])
        groups.setdefault((index, branch if counts else dead_end(region, element)), []).append(element)
    slots = [_read_slot(region, index, elements, is_wide) for (index, _), elements in groups.items()]
    return sorted(slots, key=lambda slot: slot.statements[-1].end)


def _read_slot(region: FusionRegion, index: Poly, elements: list[Node], is_wide: bool) -> Slot:
    if not any(element in elements for array in region.arrays for element in array.stores):
        reason = f"`{elements[0].text}` is read back while other elements are being stored"
        raise Obstacle(reason, elements[0], "keep that value in a variable")
    statements, last = _statements(region, index, elements, is_wide), elements[-1]
    for jump in _jumps(statements):
        raise Obstacle("control can leave here while an element is half built", jump, "build it in a variable first")
    is_stepped = last[1].is_op(Kind.UNARY, "post++") and last.parent is statements[-1] and last.parent.op == "="
    step = last[1] if is_stepped and not any(n.names(last[1][0].variable) for n in last.parent[1].walk()) else None
    written = [node[0] if node is step else node for node in subscripts(elements[0])]
    for change in (node for node in _index_changes(region, written, statements) if node.parent is not step):
        raise Obstacle("the index changes here, while the element is built", change, "change it after the store")
    loops = region.loops_around(statements[0])
    is_in_bodies = all(loop[0 if loop.kind is Kind.DO else -1].contains(statements[0]) for loop in loops)
    if not is_in_bodies or not all(node.exact for node in (*written, *elements)):
        raise Obstacle("an element is stored in a loop's header or a macro", elements[0], "store it in a statement")
    parts = tuple(Subscript(region.frame.value(node), node.text, type_of(node)) for node in written)
    slot, program = Slot(tuple(elements), tuple(statements), parts, tuple(loops), step), region.frame.program
    for node in written if not slot.is_certain else ():
        if reads_memory(program, node) or may_divide_by_zero(program, node):
            raise Obstacle("this index may only be safe under the test before the store", node, "put it in a variable")
    return slot


def _jumps(statements: list[Node]) -> list[Node]:
    return [jump for statement in statements for jump in escapes_from(statement) if jump.kind is not Kind.RETURN]


def _index_changes(region: FusionRegion, index: list[Node], statements: list[Node]) -> list[Node]:
    """What sets a variable of the index, or declares its name, or writes memory that it reads."""
    frame, variables = region.frame, [node.variable for part in index for node in part.walk() if node.variable]
    names = {variable.name for variable in variables}
    found = [change for variable in variables for change in frame.changes(variable) or []]
    found += [node for node in region.block.find(Kind.VARIABLE) if node.variable and node.variable.name in names]
    nodes = [node for statement in statements for node in statement.walk()]
    if any(reads_memory(frame.program, subscript) for subscript in index):
        found += [node for node in nodes if writes_memory(frame, node, [each.variable for each in region.arrays])]
    return [node for node in found if node in nodes]


def _statements(region: FusionRegion, index: Poly, elements: list[Node], is_wide: bool) -> list[Node]:
    top = elements[0].statement.common_ancestor(elements[-1].statement)
    for above in (above for above in top.ancestors() if above is not region.block and region.block.contains(above)):
        if above.kind in (*LOOPS, Kind.SWITCH) and not is_invariant(index, above):
            break
        is_closed = not _jumps([above]) and not _index_changes(region, subscripts(elements[0]), [above])
        if above.kind in (*LOOPS, Kind.SWITCH) or (is_wide and above.kind is Kind.IF and is_closed):
            top = above
    if top.kind is not Kind.BLOCK:
        return [top.statement]
    return top.children[top.child_towards(elements[0]).position : top.child_towards(elements[-1]).position + 1]
