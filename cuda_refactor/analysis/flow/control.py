"""Which ways control can take through a piece of a function."""

from collections.abc import Callable, Collection, Iterator, Sequence

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.program.program import Program

from .running import code_run_by


def extent_of(body: Body, statements: Sequence[Node]) -> range:
    """The indices of the instructions of statements that follow one another."""
    return range(body.extents[statements[0]].start, body.extents[statements[-1]].stop)


def paths_from(start: ir.Instruction, stops: Callable[[ir.Instruction], bool]) -> Iterator[ir.Instruction]:
    """`start`, and what can follow it up to an instruction that `stops`. The bodies of lambdas are left out."""
    yield start
    if not stops(start):
        yield from (each for each in reachable_after(start, stops) if each.block.closure is start.block.closure)


def paths_between(first: ir.Instruction, later: ir.Instruction) -> list[ir.Instruction]:
    """What can run after `first` and before `later`, without `first` running again. That can go around loops."""
    leading, pending = set[ir.Block](), [later.block] * (later.block is not first.block or later.index < first.index)
    while pending:
        fresh = set(pending.pop().predecessors) - leading
        leading |= fresh
        pending += fresh - {first.block}
    following = reachable_after(first, lambda each: each is first)
    return [
        each
        for each in following
        if (each.block in leading and (each.block is not first.block or each.index > first.index))
        or (each.block is later.block and each.index < later.index and (leading or each.index > first.index))
    ]


def may_end_the_thread(program: Program, node: Node) -> bool:
    """By a trap, or by code that is not understood, such as an `exit` in PTX."""
    return any(
        isinstance(each, ir.Trap | ir.Unknown | ir.Unseen)
        or (isinstance(each, ir.Call) and program.calls_unknown(each.origin))
        for each in code_run_by(program, node)
    )


def always_reaches(body: Body, first: Node, later: Node) -> bool:
    """Whether `later` is evaluated whenever `first` begins, in the same pass of any loop around them."""
    start, target = body.start_of(first), body.start_of(later)
    return later in body.extents and all(
        start.index <= each.index <= target.index and not isinstance(each, ir.Return | ir.Trap)
        for each in paths_from(start, lambda each: each is target)
        if each is not target
    )


def jumps_out(body: Body, statements: Sequence[Node]) -> list[Node]:
    """Each `break`, `continue` and caught exception that leaves the statements, also in another build."""
    extent = extent_of(body, statements)
    jumps = (each for each in body.instructions[extent.start : extent.stop] if isinstance(each, ir.Jump | ir.Fork))
    return [
        jump.origin
        for jump in jumps
        if not all(extent.start <= block.instructions[0].index <= extent.stop for block in jump.block.successors)
    ]


def is_assigned_first(body: Body, statements: Sequence[Node], lvalues: Collection[Node]) -> bool:
    """Whether every path through the statements assigns one of the lvalues, before it does anything else with them."""
    extent, addresses = extent_of(body, statements), {body.addresses.get(each) for each in lvalues}
    uses = {user for address in filter(None, addresses) for user in body.users.get(address, ())}
    return all(
        (isinstance(each, ir.Store) and each.address in addresses) if each in uses else each.index in extent
        for each in paths_from(body.instructions[extent.start], uses.__contains__)
    )
