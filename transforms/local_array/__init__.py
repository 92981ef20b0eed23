from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check, concerns

RULE = Rule(
    NAME,
    "A small device allocation becomes a local array or object.",
    check,
    rank=2,
    concerns=concerns,
    concerns_file=file_prefilters.may_allocate,
)
