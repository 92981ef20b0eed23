from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_have_own_array
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A temporary array that is only reduced becomes running accumulators.",
    check,
    rank=1,
    concerns=may_have_own_array,
    concerns_file=file_prefilters.may_have_own_array,
)
