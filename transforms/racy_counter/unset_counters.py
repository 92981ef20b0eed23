"""Shared counters that are added to, and that nothing sets first."""

from collections.abc import Iterator

from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.finding import Finding, declined
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.library_calls import is_atomic
from cuda_refactor.program.program import Program


def unset_counters(rule: str, program: Program, function: Function) -> Iterator[Finding]:
    for declaration in function.root.find(Kind.VARIABLE):
        counter = declaration.variable
        if counter is None or counter.storage is not Storage.SHARED or not counter.type.is_arithmetic:
            continue
        uses = function.mentions(counter)
        additions = [use for use in uses if _is_added_to(use)]
        reads = [use for use in uses if access(program, use) is Access.READ]
        if (
            additions
            and reads
            and len(additions + reads) == len(uses)
            and not program.mentions(function).hidden(counter)
        ):
            remedy = f"add `if (threadIdx.x == 0) {counter.name} = 0;` and a `__syncthreads()` before it"
            obstacle = Obstacle("shared memory starts with what an earlier block left there", additions[0], remedy)
            yield declined(rule, declaration, f"`{counter.name}` is added to, but never set", obstacle)


def _is_added_to(counter: Node) -> bool:
    call = counter.parent.parent
    return counter.parent.is_op(Kind.UNARY, "&") and is_atomic(call) and call.name.startswith("atomicAdd")
