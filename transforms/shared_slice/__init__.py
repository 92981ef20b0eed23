from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_allocate
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A per-thread buffer of runtime size becomes a slice of dynamic shared memory.",
    check,
    rank=3,
    concerns=may_allocate,
    concerns_file=file_prefilters.may_allocate,
)
