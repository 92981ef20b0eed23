"""Whether code is known to involve no other thread, and no shared memory that is out of sight."""

from collections.abc import Collection

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.program.program import Program

from .running import code_run_by

_COLLECTIVE = ("sync", "shfl", "ballot", "activemask", "__any", "__all")


def calls_unknown_library(program: Program, kernel: Function) -> bool:
    """Such code can declare shared memory of its own, as CUB does."""
    return any(map(program.calls_unknown, (node for each in program.reach(kernel).functions for node in each.calls)))


def may_meet_other_threads(program: Program, statements: Collection[Node]) -> bool:
    """A barrier or a warp's collective needs its threads to run the same copy of the code."""
    nodes = [node for statement in statements for node in statement.walk()]
    names = [
        word.text
        for callee in dict.fromkeys(program.run_by(*nodes))
        for word in program.mentions(callee).inactive_words()
    ]
    for each in (each for statement in statements for each in code_run_by(program, statement)):
        is_unknown = isinstance(each, ir.Call) and program.calls_unknown(each.origin)
        if is_unknown and "assert" not in each.origin.text.partition("(")[0].lower():
            return True
        if isinstance(each, ir.Unknown) and each.description == "inline assembly":
            return True
        names += (
            [each.origin.name]
            if isinstance(each, ir.Call)
            else [each.origin.text]
            if isinstance(each, ir.Unknown)
            else []
        )
    return any(part in name for name in names for part in _COLLECTIVE)
