from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME, "A per-thread buffer too big for shared memory becomes part of one allocation a launch.", check, rank=4
)
