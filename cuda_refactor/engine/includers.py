"""Holds a fix in a header against every file that includes it: each gives the header's macros and calls a meaning."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Finding, Fix, Status
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program
from cuda_refactor.rewrite.compose import compose


def agreed(program: Program, function: Function, check: Callable[[Function], list[Finding]]) -> list[Finding]:
    """One rule's findings. A fix stays only if the rule makes no other of the function as any includer compiles it."""
    findings = check(function)
    for twin in program.twins(function) if any(finding.fix for finding in findings) else ():
        theirs = {finding.span: finding for finding in check(twin)}
        where = f"as {Path(twin.unit.path).name} includes it"
        for fix in dict.fromkeys(finding.fix for finding in findings if finding.fix):
            others = [theirs.get(finding.span) for finding in findings if finding.fix is fix]
            verdict = _verdict(program, fix, others, where)
            findings = [verdict(finding) if finding.fix is fix else finding for finding in findings]
    return findings


def _verdict(program: Program, fix: Fix, others: list[Finding | None], where: str) -> Callable[[Finding], Finding]:
    for other in others:
        if other is None or other.fix is None:
            reason = f"{where}, {other.reason if other else 'the rewrite does not apply'}"
            obstacle = Obstacle(reason, other.obstacle if other else None, other.remedy if other else "")
            return lambda finding: finding.declined(obstacle)
        if not _edits(program, other.fix) <= _edits(program, fix):
            return lambda finding: finding.declined(Obstacle(f"{where}, it would need other edits"))
    doubt = next((other.reason for other in others if other and other.status is Status.REVIEW), None)
    return lambda finding: (
        replace(finding, status=Status.REVIEW, reason=doubt)
        if doubt and finding.status is not Status.REVIEW
        else finding
    )


def _edits(program: Program, fix: Fix) -> set[Edit]:
    try:
        return set(compose(program, [fix]))
    except Obstacle:  # the planner meets it too, and declines
        return set()
