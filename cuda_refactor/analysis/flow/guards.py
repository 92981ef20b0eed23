"""The conditions that hold whenever a node runs."""

from typing import NamedTuple

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.shapes import has_no_ifdef, is_built_with
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program


class Guard(NamedTuple):
    test: ir.Instruction
    """A comparison, or a value that is tested for zero."""
    holds: bool
    branch: ir.Branch

    @property
    def condition(self) -> Node:
        return self.test.origin

    @property
    def is_assertion(self) -> bool:
        """`assert` checks nothing under NDEBUG."""
        return self.branch.is_assertion

    @property
    def is_loop_test(self) -> bool:
        loop = self.branch.block.loop
        return loop is not None and loop.test is self.branch


def guards(program: Program, node: Node) -> list[Guard]:
    """Outermost first. Code that another build may leave out guards nothing."""
    body = body_of(program, node.function)
    found = _guards_of(body, body.start_of(node).block)
    return [each for each in found if is_built_with(each.condition, node) and has_no_ifdef(each.condition)]


def _guards_of(body: Body, target: ir.Block) -> list[Guard]:
    """From the edges that dominate the block. Values do not outlast a loop, so how one ended is left out."""
    found: list[Guard] = []
    for block in body.dominators.ancestors(target):
        sources = [each for each in block.predecessors if each in body.dominators.parent]
        end = sources[0].instructions[-1] if len(sources) == 1 else None
        if isinstance(end, ir.Branch) and (end.block.loop is None or end.block.loop.contains(target)):
            found[:0] = split(Guard(end.condition, end.block.successors[0] is block, end))
    return found


def split(guard: Guard) -> list[Guard]:
    """At `&&`, `||` and `!`, as far as logic allows."""
    found, pending = [], [guard]
    while pending:
        guard = pending.pop()
        match guard.test:
            case ir.Convert(inner) if guard.test.type.kind is TypeKind.BOOL:
                pending.append(guard._replace(test=inner))
            case ir.Unary("!", inner):
                pending.append(guard._replace(test=inner, holds=not guard.holds))
            case ir.Phi(_, right, left, "&&") if guard.holds:
                pending += [guard._replace(test=right), guard._replace(test=left)]
            case ir.Phi(_, left, right, "||") if not guard.holds:
                pending += [guard._replace(test=right), guard._replace(test=left)]
            case _:
                found.append(guard)
    return found


def deciders(body: Body, target: ir.Block) -> list[ir.Instruction]:
    """The branches and forks that the block is control dependent on, directly or not."""
    blocks = body.post_dominators.iterated_frontier([target])
    return sorted((block.instructions[-1] for block in blocks), key=lambda end: end.index)


def other_deciders(program: Program, node: Node) -> list[ir.Instruction]:
    """The earlier branches and forks that decide if the node runs and give no guard, as with `case 1: case 2:`."""
    body = body_of(program, node.function)
    start, listed = body.start_of(node), {guard.branch for guard in guards(program, node)}
    earlier = (end for end in deciders(body, start.block) if end.index < start.index and end not in listed)
    return [end for end in earlier if not (isinstance(end, ir.Branch) and end.is_assertion)]


def has_only_guards(program: Program, node: Node) -> bool:
    """Whether `guards` lists everything that decides if the node runs, in the first pass of each loop."""
    body = body_of(program, node.function)
    block = body.start_of(node).block
    is_on_a_path = block in body.dominators.parent and block in body.post_dominators.parent
    return is_on_a_path and not block.closure and not other_deciders(program, node)
