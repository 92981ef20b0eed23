"""Control flow between the steps of a function: its declarations, conditions and simple statements."""

from collections.abc import Callable, Iterator

from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import _STRUCTURED, step_of


def _entry(statement: Node) -> Node:
    """The first step of a statement. An empty block is a step of its own."""
    while statement.kind in _STRUCTURED and statement.child_indices:
        statement = statement[-1] if statement.kind in (Kind.CASE, Kind.LABEL) else statement[0]
    return statement


def _after(node: Node) -> Iterator[Node]:
    """The steps that can follow once `node` is complete."""
    pending = [node]
    while pending:
        node = pending.pop()
        parent, position = node.parent, node.position
        last = len(parent.child_indices) - 1
        if parent.kind in (Kind.FUNCTION, Kind.LAMBDA):
            continue
        if parent.kind is Kind.IF and position <= last - 2:
            yield from map(_entry, parent.children[-2:] if position == last - 2 else [parent[position + 1]])
        elif parent.kind is Kind.SWITCH and position == 0:
            yield from (_entry(case) for case in parent.find(Kind.CASE) if case.enclosing(Kind.SWITCH) is parent)
            pending.append(parent)
        elif parent.kind in LOOPS:
            order = {Kind.FOR: (1, 3, 1, 2), Kind.RANGE_FOR: (1, 2, 0)}.get(parent.kind, (1, 0))
            yield _entry(parent[order[position]])
            if position == (0 if parent.kind is Kind.WHILE else 1) and node.kind is not Kind.EMPTY:
                pending.append(parent)
        elif parent.kind is Kind.BLOCK and position < last:
            yield _entry(parent[position + 1])
        else:
            pending.append(parent)


def successors(step: Node) -> list[Node]:
    if step.kind is Kind.RETURN:
        return []
    if step.kind is Kind.GOTO:
        return [_entry(label) for label in step.function.root.find(Kind.LABEL)]
    if step.kind is Kind.BREAK and (left := step.enclosing(Kind.SWITCH, *LOOPS)):
        return list(_after(left))
    if step.kind is Kind.CONTINUE and (loop := step.enclosing(*LOOPS)):
        return list(_after(loop[0] if loop.kind is Kind.DO else loop[-1]))
    return list(_after(step))


def steps_after(node: Node, stops: Callable[[Node], bool] = lambda step: False) -> list[Node]:
    """Every step that can run after `node`'s. A step that `stops` is included, but not passed."""
    found = dict.fromkeys(successors(step_of(node)))
    pending = list(found)
    for step in pending:
        for following in [] if stops(step) else successors(step):
            if following not in found:
                found[following] = None
                pending.append(following)
    return pending
