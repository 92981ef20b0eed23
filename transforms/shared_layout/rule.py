from collections.abc import Iterator

from cuda_refactor.analysis.shared.accesses import shared_arrays
from cuda_refactor.analysis.shared.aliasing import Relation, relations
from cuda_refactor.analysis.source.prefilters import may_declare_shared, may_meet_dynamic_shared, may_pass_bytes
from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.memo import memoised, table
from cuda_refactor.program.program import Program

from .misaligned_carves import misaligned_carves
from .mistakes import untyped_carves
from .opt_in import missing_opt_ins
from .overlapping_parts import overlapping_parts
from .short_launches import short_launches
from .static_bytes import may_have_static_bytes, unaligned_bytes
from .static_lengths import short_static_arrays

NAME = "shared-layout"


def concerns(program: Program, function: Function) -> bool:
    filters = (may_meet_dynamic_shared, may_have_static_bytes, may_declare_shared, may_pass_bytes)
    return any(passes(program, function) for passes in filters)


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from unaligned_bytes(NAME, program, function)
    if may_declare_shared(program, function):
        yield from short_static_arrays(NAME, program, function)
    found = list(_dynamic_faults(program, function)) if may_meet_dynamic_shared(program, function) else []
    yield from found
    if not found and may_pass_bytes(program, function):  # those repairs opt in themselves
        yield from missing_opt_ins(NAME, program, function)


def _dynamic_faults(program: Program, function: Function) -> Iterator[Finding]:
    """A kernel is also checked from its launches, because it may lie outside the paths given."""
    launched = [kernel for launch in function.root.find(Kind.LAUNCH) for kernel in program.targets(launch).functions]
    twins = table(program, NAME)  # a header's kernel is a function in each file that includes it
    for kernel in dict.fromkeys([function, *launched] if function.is_kernel else launched):
        findings = _check_kernel(program, twins.setdefault(kernel.name_span, kernel))
        yield from (finding for finding in findings if kernel is function or function.span.covers(finding.span))


@memoised
def _check_kernel(program: Program, kernel: Function) -> list[Finding]:
    arrays = shared_arrays(program, kernel) if may_meet_dynamic_shared(program, kernel) else []
    if not arrays or any(found.relation is Relation.CLASH for found in relations(program, kernel).values()):
        return []
    return (
        [finding for array in arrays for finding in untyped_carves(NAME, array)]
        or [finding for array in arrays for finding in overlapping_parts(NAME, program, kernel, array)]
        or misaligned_carves(NAME, arrays)
        or short_launches(NAME, program, kernel, arrays)
    )
