"""How a counted loop is written."""

from cuda_refactor.analysis.flow.loops import CountedLoop
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.model.code import Kind, Node


def start_of(loop: CountedLoop) -> Node | None:
    """The counter's first value, if it is given in the header or in the statement just before the loop."""
    node = loop.node
    has_own = node.kind is Kind.FOR and node[0].kind is not Kind.EMPTY
    if not has_own and (node.parent.kind is not Kind.BLOCK or not node.position):
        return None
    statement = node[0] if has_own else node.parent[node.position - 1]
    if statement.is_op(Kind.ASSIGN, "="):
        return statement[1] if statement[0].names(loop.variable) else None
    declared = statement.children if statement.kind is Kind.DECLARATION else []
    return next((each.initialiser for each in declared if each.variable is loop.variable), None)


def statements_of(loop: CountedLoop) -> list[Node]:
    """Of the body, without the step that ends a `while`."""
    return loop.body.statements[: None if loop.node.kind is Kind.FOR else -1]


def only_counts(frame: Frame, loop: CountedLoop) -> bool:
    """Whether the header sets, tests and steps the counter, and does nothing else."""
    node, start = loop.node, start_of(loop)
    if node.kind is not Kind.FOR:
        return not side_effect(frame.program, loop.condition)
    sets_it_alone = len(node[0].find(Kind.VARIABLE, Kind.ASSIGN)) == 1
    is_plain = node[0].kind is Kind.EMPTY or bool(start and sets_it_alone and not side_effect(frame.program, start))
    return is_plain and node[2].op != "," and not side_effect(frame.program, loop.condition)
