"""Seeds like `n > 0 ? a[0] : -1`, which also have a value if their element is never stored."""

from cuda_refactor.analysis.access import strip_copies, type_of
from cuda_refactor.analysis.hoisting import is_conditional, may_divide_by_zero
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable

from .loop_body import LoopBody
from .stretch import reads_memory


def values_without_element(body: LoopBody, waiting: list[tuple[Variable, Node]]) -> list[Node | None]:
    """For the targets and values of the seeds that run at the element's store, what each must be set to before."""
    if any(not is_conditional(element, value) for _, value in waiting for element in body.elements(value)):
        return [None] * len(waiting)
    frame, found = body.sweep.frame, list[Node | None]()
    for position, (target, value) in enumerate(waiting):
        fallback = _other_arm(body, target, strip_copies(value)) if body.elements(value) else value
        can_run_twice = not any(each in body.accumulators_in(value) for each, _ in waiting[position:])
        if (
            not (fallback and can_run_twice)
            or reads_memory(frame, fallback)
            or may_divide_by_zero(frame.program, fallback)
        ):
            raise Obstacle(
                "its first value does not always come from an element", value, "write `n > 0 ? a[0] : constant`"
            )
        found.append(fallback)
    return found


def _other_arm(body: LoopBody, target: Variable, value: Node) -> Node | None:
    if value.kind is not Kind.CONDITIONAL or body.elements(value[0]):
        return None
    reading, other = value.children[1:] if body.elements(value[1]) else value.children[:0:-1]
    is_read = not any(is_conditional(element, reading) for element in body.elements(reading))
    converts_alike = type_of(reading).canonical == target.type.canonical or (
        type_of(other).is_arithmetic and type_of(other).canonical == value.type.canonical
    )
    return other if is_read and converts_alike and not body.elements(other) else None
