"""The statements that give one element its value."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.control import always_reaches, is_assigned_first, jumps_out
from cuda_refactor.analysis.flow.dependence import (
    accesses,
    dependence,
    speculation_hazard,
)
from cuda_refactor.analysis.flow.loops import is_invariant
from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.hidden_reads import is_held
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly, total
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import INT, Type

from .array import Array, subscripts
from .region import FusionRegion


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
    is_certain: bool = True
    """It touches its element whenever it runs."""

    @property
    def index(self) -> Poly:
        return flat([subscript.value for subscript in self.subscripts])

    def elements_of(self, array: Array) -> list[Node]:
        own = set(map(array.element_at, array.mentions))
        return [element for element in self.elements if element in own]


def dead_end(region: FusionRegion, node: Node) -> Node | None:
    """The branch around `node` after which the pass of its loop is over."""
    for above in node.ancestors():
        if above.kind in LOOPS or above is region.block:
            break
        if above.kind is Kind.BLOCK and above.parent.kind is Kind.IF and above[-1].kind is Kind.CONTINUE:
            return above if jumps_out(region.frame.body, [above]) == [above[-1]] else None
    return None


def read_slots(region: FusionRegion, is_wide: bool) -> list[Slot]:
    """In the order in which they end. A wide slot takes in the conditions under which its element is stored."""
    frame, groups = region.frame, dict[tuple[Poly, Node | None], list[Node]]()
    counts = any(subscripts(element)[-1].is_op(Kind.UNARY, "post++") for element in region.elements)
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
    frame, statements, last = region.frame, _statements(region, index, elements, is_wide), elements[-1]
    for jump in jumps_out(frame.body, statements):
        raise Obstacle("control can leave here while an element is half built", jump, "build it in a variable first")
    step = _final_step(last) if last.parent is statements[-1] else None
    written = [node[0] if node is step else node for node in subscripts(elements[0])]
    for change in (node for node in _index_changes(region, elements[0], statements) if node.parent is not step):
        raise Obstacle("the index changes here, while the element is built", change, "change it after the store")
    loops = region.loops_around(statements[0])
    is_in_bodies = all(loop[0 if loop.kind is Kind.DO else -1].contains(statements[0]) for loop in loops)
    if not is_in_bodies or not all(node.exact for node in (*written, *elements)):
        raise Obstacle("an element is stored in a loop's header or a macro", elements[0], "store it in a statement")
    is_certain = is_assigned_first(frame.body, statements, elements) or any(
        always_reaches(frame.body, each, element) for each in statements for element in filter(each.contains, elements)
    )
    for hazard in filter(None, (speculation_hazard(frame, node) for node in written if not is_certain)):
        raise Obstacle("this index may only be safe under the test before the store", hazard, "put it in a variable")
    parts = tuple(Subscript(region.array.as_index(frame.value(node)), node.text, type_of(node)) for node in written)
    return Slot(tuple(elements), tuple(statements), parts, tuple(loops), step, is_certain)


def _final_step(element: Node) -> Node | None:
    """The `k++` of `array[k++] = value`, if the value does not use `k`."""
    step, store = subscripts(element)[-1], element.parent
    is_stepped = step.is_op(Kind.UNARY, "post++") and store.op == "="
    return step if is_stepped and not any(node.names(step[0].variable) for node in store[1].walk()) else None


def _index_changes(region: FusionRegion, element: Node, statements: list[Node]) -> list[Node]:
    """What writes something that the element's index reads, or declares a name that it uses."""
    frame, index = region.frame, subscripts(element)
    reads = [each for part in index for each in accesses(frame, frame.body.code_of(part)) if not each.is_write]
    others = (each for statement in statements for each in accesses(frame, frame.body.code_of(statement)))
    names = {node.variable.name for part in index for node in part.walk() if node.variable}
    declared = (node for statement in statements for node in statement.find(Kind.VARIABLE))
    hiding = [node for node in declared if node.variable and node.variable.name in names]
    return [other.node for other in others if dependence(reads, [other])] + hiding


def _statements(region: FusionRegion, index: Poly, elements: list[Node], is_wide: bool) -> list[Node]:
    top = elements[0].statement.common_ancestor(elements[-1].statement)
    for above in (above for above in top.ancestors() if above is not region.block and region.block.contains(above)):
        if above.kind in (*LOOPS, Kind.SWITCH) and not is_invariant(index, above):
            break
        is_test = is_wide and above.kind is Kind.IF and not jumps_out(region.frame.body, [above])
        if above.kind in (*LOOPS, Kind.SWITCH) or (is_test and not _index_changes(region, elements[0], [above])):
            top = above
    if top.kind is not Kind.BLOCK:
        return [top.statement]
    return top.children[top.child_towards(elements[0]).position : top.child_towards(elements[-1]).position + 1]
