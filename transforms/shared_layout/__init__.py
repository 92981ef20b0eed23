from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check, concerns

RULE = Rule(
    NAME,
    "A misaligned hand-made carve, or a launch with too few bytes, is corrected.",
    check,
    rank=6,
    concerns=concerns,
    concerns_file=file_prefilters.may_lay_out_shared,
)
