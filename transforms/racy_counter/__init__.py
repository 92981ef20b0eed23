from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check, concerns

RULE = Rule(
    NAME,
    "A plain update, such as ++ or +=, by many threads on one location becomes an atomic.",
    check,
    rank=8,
    concerns=concerns,
    concerns_file=file_prefilters.may_update_memory,
)
