from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_allocate
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A per-thread buffer too big for shared memory moves to the stack or to a workspace.",
    check,
    rank=4,
    concerns=may_allocate,
    concerns_file=file_prefilters.may_allocate,
)
