from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_declare_shared
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A shared array in which each thread touches only its own slot becomes a scalar.",
    check,
    rank=7,
    concerns=may_declare_shared,
    concerns_file=file_prefilters.may_declare_shared,
)
