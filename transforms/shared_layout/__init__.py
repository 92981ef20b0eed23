from cuda_refactor.analysis.signs import may_meet_dynamic_shared
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A misaligned hand-made carve, or a launch with too few bytes, is corrected.",
    check,
    rank=6,
    concerns=may_meet_dynamic_shared,
)
