"""The statements that give accumulators their first values, and what those are if their element is never stored."""

from dataclasses import dataclass

from cuda_refactor.analysis.flow.control import always_reaches
from cuda_refactor.analysis.flow.dependence import (
    speculation_hazard,
)
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import strip_copies, type_of
from cuda_refactor.model.types import TypeKind, Variable

from .loop_body import LoopBody
from .moved_code import MovedCode


@dataclass(frozen=True)
class Start:
    """A declaration or an assignment of an accumulator, or of a `field` of it."""

    node: Node
    target: Variable
    value: Node | None
    field: Node | None = None


def read_start(body: LoopBody, node: Node) -> Start | None:
    if node.is_op(Kind.ASSIGN, "=") and (target := body.target_of(node[0])) and target in body.accumulators:
        is_field = node[0].kind is Kind.MEMBER and target not in body.outputs
        return Start(node, target, strip_copies(node[1]), node[0] if is_field else None)
    if node.kind is not Kind.VARIABLE or not node.variable or node.variable not in body.accumulators:
        return None
    value = (
        strip_copies(node[-1])
        if node.initialiser and (node[-1].children or node[-1].kind is not Kind.CONSTRUCT)
        else None
    )
    return Start(node, node.variable, value) if node.type.plain or node.type.kind is not TypeKind.RECORD else None


def declarators(statements: list[Node]) -> list[Node]:
    """The statements, with each declaration taken apart."""
    return [part for each in statements for part in (each.children if each.kind is Kind.DECLARATION else [each])]


def starts_in(body: LoopBody, statements: list[Node]) -> list[Start]:
    """Those that come after every other use of their accumulator."""
    found, used = list[Start](), set[Variable]()
    for node in reversed(declarators(statements)):
        if (start := read_start(body, node)) and start.target not in used:
            found.insert(0, start)
        else:
            used.update(body.accumulators_in(node))
    return found


def waiting_starts(body: LoopBody, starts: list[Start]) -> dict[Start, Node]:
    """Those, with their values, that need an element or must stay behind one that does."""
    found: dict[Start, Node] = {}

    def depends(start: Start, earlier: Start, used: set[Variable]) -> bool:
        fields = {each.field.name for each in (start, earlier) if each.field and each.field[0].kind is Kind.NAME}
        overwrites = start.target is earlier.target and (len(fields) < 2 or start.target.type.is_union)
        return (
            overwrites
            or earlier.target in used
            or bool({start.target, *used} & {*body.accumulators_in(found[earlier])})
        )

    for start, value in ((start, start.value) for start in starts if start.value):
        if body.elements(value) or any(depends(start, each, set(body.accumulators_in(value))) for each in found):
            found[start] = value
    return found


def defaults(code: MovedCode, waiting: dict[Start, Node]) -> dict[Start, str]:
    """What they are set to first: the array's preset, or the `-1` of `n > 0 ? a[0] : -1`."""
    body, frame, found = code.body, code.body.traversal.frame, {}
    if any(
        always_reaches(frame.body, value, element) for value in waiting.values() for element in body.elements(value)
    ):
        for start, value in waiting.items():
            array, type_ = body.array_at(value), type_of(start.field) if start.field else start.target.type
            if array and array.preset and (array.unset == "0" or type_.canonical == array.element.canonical):
                found[start] = array.unset
        return found
    for position, (start, value) in enumerate(waiting.items()):
        default = _other_arm(body, start.target, value) if body.elements(value) else value
        is_circular = any(each.target in body.accumulators_in(value) for each in list(waiting)[position:])
        if not default or is_circular or speculation_hazard(frame, default):
            reason = "its first value does not always come from an element"
            raise Obstacle(reason, value, "write `n > 0 ? a[0] : constant`")
        found[start] = code.text(default)
    return found


def _other_arm(body: LoopBody, target: Variable, value: Node) -> Node | None:
    if value.kind is not Kind.CONDITIONAL or body.elements(value[0]):
        return None
    reading, other = value.children[1:] if body.elements(value[1]) else value.children[:0:-1]
    is_read = all(always_reaches(body.traversal.frame.body, reading, element) for element in body.elements(reading))
    keeps_type = type_of(other).is_arithmetic and type_of(other).canonical == value.type.canonical
    converts_alike = keeps_type or type_of(reading).canonical == target.type.canonical
    return other if is_read and converts_alike and not body.elements(other) else None
