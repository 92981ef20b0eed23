"""Which ways control can take through a piece of a function."""

from collections.abc import Callable, Collection, Iterator, Sequence

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import reachable_after


def extent_of(body: Body, statements: Sequence[Node]) -> range:
    """The indices of the instructions of statements that follow one another."""
    return range(body.extents[statements[0]].start, body.extents[statements[-1]].stop)


def paths_from(start: ir.Instruction, stops: Callable[[ir.Instruction], bool]) -> Iterator[ir.Instruction]:
    """`start`, and what can follow it up to an instruction that `stops`. The bodies of lambdas are left out."""
    yield start
    if not stops(start):
        yield from (each for each in reachable_after(start, stops) if each.block.closure is start.block.closure)


def always_reaches(body: Body, first: Node, later: Node) -> bool:
    """Whether `later` is evaluated whenever `first` begins, in the same pass of any loop around them."""
    start, target = body.start_of(first), body.start_of(later)
    return later in body.extents and all(
        start.index <= each.index <= target.index and not isinstance(each, ir.Return | ir.Trap)
        for each in paths_from(start, lambda each: each is target)
        if each is not target
    )


def jumps_out(body: Body, statements: Sequence[Node]) -> list[Node]:
    """Each `break` and `continue` that leaves the statements, also in another build."""
    extent = extent_of(body, statements)
    jumps = (each for each in body.instructions[extent.start : extent.stop] if isinstance(each, ir.Jump))
    return [
        jump.origin
        for jump in jumps
        if not extent.start <= jump.block.successors[0].instructions[0].index <= extent.stop
    ]


def is_assigned_first(body: Body, statements: Sequence[Node], lvalues: Collection[Node]) -> bool:
    """Whether every path through the statements assigns one of the lvalues, before it does anything else with them."""
    extent, addresses = extent_of(body, statements), {body.addresses.get(each) for each in lvalues}
    uses = {user for address in filter(None, addresses) for user in body.users.get(address, ())}
    return all(
        (isinstance(each, ir.Store) and each.address in addresses) if each in uses else each.index in extent
        for each in paths_from(body.instructions[extent.start], uses.__contains__)
    )
