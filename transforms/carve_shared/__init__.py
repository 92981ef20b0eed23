from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_meet_dynamic_shared
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "Several extern __shared__ that overwrite each other become one carved buffer.",
    check,
    rank=5,
    concerns=may_meet_dynamic_shared,
    concerns_file=file_prefilters.may_meet_dynamic_shared,
)
