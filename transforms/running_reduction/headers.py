"""How a counted loop is written, and whether it runs as it reads."""

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.loops import CountedLoop
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.model.code import JUMPS, Kind, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.templates import types_of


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


def reaches_its_limit(frame: Frame, loop: CountedLoop) -> bool:
    """Whether the test holds from `first` to `last`. Compared as unsigned, a lower end below zero lets no pass run."""
    operands = loop.condition.children
    types = [[each.converted] if each.converted.size else types_of(frame.program, each) for each in operands]
    is_signed = all(own and all(each.signed or each.kind is TypeKind.FLOAT for each in own) for own in types)
    if is_signed or loop.condition.op == "!=":
        return True
    lowest = loop.first if loop.direction > 0 else loop.last - (loop.condition.op not in ("<=", ">="))
    return Ranges(frame, loop.node).proves(lowest)


def stops_at_its_limit(frame: Frame, loop: CountedLoop) -> bool:
    """Whether no pass lies beyond `last`. A counter that misses it leaves the array, unless it wraps or jumps first."""
    type_, is_inequality = loop.variable.type, loop.condition.op == "!="
    limits = type_.limits if (type_.size or 4) < 4 else None
    can_jump = any(each.kind is not Kind.CONTINUE for each in loop.body.find(*JUMPS))
    if not (limits and (is_inequality or can_jump)) and not (is_inequality and can_jump):
        return True
    ranges, end = Ranges(frame, loop.node), loop.last + loop.step
    starts_before = not is_inequality or ranges.proves((end - loop.first) * loop.direction)
    return starts_before and (not limits or (ranges.proves(end - limits[0]) and ranges.proves(-end + limits[1])))


def only_counts(frame: Frame, loop: CountedLoop) -> bool:
    """Whether the header sets, tests and steps the counter, and does nothing else."""
    node, start = loop.node, start_of(loop)
    if node.kind is not Kind.FOR:
        return not side_effect(frame.program, loop.condition)
    sets_it_alone = len(node[0].find(Kind.VARIABLE, Kind.ASSIGN)) == 1
    is_plain = node[0].kind is Kind.EMPTY or bool(start and sets_it_alone and not side_effect(frame.program, start))
    return is_plain and node[2].op != "," and not side_effect(frame.program, loop.condition)
