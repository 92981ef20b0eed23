from collections.abc import Iterator
from itertools import combinations
from typing import cast

from cuda_refactor.analysis.shared_accesses import shared_arrays
from cuda_refactor.analysis.shared_aliasing import Relation, aliasing
from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

from .alignment import misaligned_carves
from .mistakes import untyped_carves
from .naming import NAME
from .short_launches import short_launches

__all__ = ["NAME", "check"]


def check(program: Program, function: Function) -> Iterator[Finding]:
    """A kernel is also checked from its launches, because it may lie outside the paths given."""
    launched = [kernel for launch in function.root.find(Kind.LAUNCH) for kernel in program.targets(launch).functions]
    known = cast(dict[Span, list[Finding]], program.memo.setdefault(NAME, {}))
    for kernel in dict.fromkeys([function] * function.is_kernel + launched):
        if kernel.name_span not in known:
            known[kernel.name_span] = _check_kernel(program, kernel)
        yield from (
            finding for finding in known[kernel.name_span] if kernel is function or function.span.covers(finding.span)
        )


def _check_kernel(program: Program, kernel: Function) -> list[Finding]:
    arrays = shared_arrays(program, kernel)
    if not arrays or any(aliasing(*pair).relation is Relation.CLASH for pair in combinations(arrays, 2)):
        return []
    mistakes = [finding for array in arrays for finding in untyped_carves(array)]
    return mistakes or misaligned_carves(program, kernel, arrays) or short_launches(program, kernel, arrays)
