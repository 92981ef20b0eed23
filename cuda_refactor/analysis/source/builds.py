"""What another `-D` can take away from code that this build compiles."""

from cuda_refactor.model.code import Node
from cuda_refactor.model.shapes import is_built_with
from cuda_refactor.program.program import Program

from ..obstacles import Obstacle


def require_defined_at(program: Program, text: str, origin: Node, place: Node) -> None:
    """`text` is written for `origin`, but at `place`, which a build can compile without it."""
    if not is_built_with(origin, place) and program.names(origin.function.unit).is_configurable(text):
        reason = f"`{text}` would move out of an #if, and other builds may not define it"
        raise Obstacle(reason, origin, "define it in every build")
