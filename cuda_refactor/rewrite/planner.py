"""Chooses one fix for each site, such that all the chosen ones can be made together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cuda_refactor.analysis.obstacles import Doubt, Obstacle
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Finding, Fix, Status
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span

from .compose import compose
from .files import edited_files, ordered

Recheck = Callable[[Sequence[Edit]], None]
"""Raises `Obstacle` if the edits add an error, or change what other code means."""
_PREFERENCE = {Status.SAFE: 0, Status.REPAIR: 0, Status.REVIEW: 1, Status.DECLINED: 2}


@dataclass(frozen=True)
class Plan:
    findings: tuple[Finding, ...]
    """One for each site."""
    files: dict[str, SourceFile]
    """New contents, with the `review` fixes only if the settings ask for them."""
    edits: tuple[Edit, ...]
    """What makes `files`, apart from the support header and its `#include`."""
    made: dict[Fix, frozenset[str]]
    """The fixes in `files`, each with the files that it edits."""
    touched: frozenset[str]
    """The files that any fix edits, made or not."""


def plan(program: Program, findings: Sequence[Finding], ranks: Mapping[str, int], recheck: Recheck) -> Plan:
    return _Planner(program, ranks, recheck).run(list(findings))


class _Planner:
    def __init__(self, program: Program, ranks: Mapping[str, int], recheck: Recheck) -> None:
        self.program = program
        self.ranks = ranks
        self.recheck = recheck

    def run(self, findings: list[Finding]) -> Plan:
        settings = self.program.settings
        while True:
            chosen = self._choose(findings)
            trusted = _fixes([finding for finding in chosen if finding.status is not Status.REVIEW])
            everything = list(dict.fromkeys(trusted + _fixes(chosen)))
            failures = self._failures([], trusted) or self._failures(trusted, everything[len(trusted) :])
            wanted = everything if settings.unsafe else trusted
            if settings.only is not None:
                wanted = _fixes(
                    [finding for finding in chosen if self.program.tree.host_span(finding.span) in settings.only]
                )
                failures = failures or self._failures([], wanted)
            if not failures:
                return self._plan([_with_rival(each, findings) for each in chosen], wanted, everything)
            findings = _demoted(findings, failures)

    def _plan(self, chosen: list[Finding], wanted: list[Fix], everything: list[Fix]) -> Plan:
        edits = ordered(compose(self.program, wanted))
        touched = self._paths(everything) | self._paths(wanted)
        findings = tuple(sorted(chosen, key=lambda finding: (finding.span, finding.rule)))
        made = {fix: self._paths([fix], otherwise=touched) for fix in wanted}
        return Plan(findings, edited_files(self.program.tree, edits), tuple(edits), made, touched)

    def _paths(self, fixes: list[Fix], otherwise: frozenset[str] = frozenset()) -> frozenset[str]:
        try:
            return frozenset(edit.span.path for edit in compose(self.program, fixes))
        except Obstacle:  # a fix that works only beside another
            return otherwise

    def _choose(self, findings: list[Finding]) -> list[Finding]:
        sites: dict[Span, Finding] = {}
        sharing: dict[Fix | None, list[Finding]] = {}
        for finding in findings:
            sharing.setdefault(finding.fix, []).append(finding)
        for finding in sorted(findings, key=self._order):
            together = sharing[finding.fix] if finding.fix else [finding]
            if not any(member.span in sites for member in together):
                sites.update({member.span: member for member in together})
        return list(sites.values())

    def _order(self, finding: Finding) -> tuple[int, bool, float, Span]:
        rank = self.ranks[finding.yields_to] + 0.5 if finding.yields_to in self.ranks else self.ranks[finding.rule]
        return _PREFERENCE[finding.status], finding.is_inapplicable, rank, finding.span

    def _edits(self, fixes: list[Fix]) -> list[Edit]:
        try:
            edits = list(compose(self.program, fixes))
            edited_files(self.program.tree, edits)  # raises where they clash
            return edits
        except (Obstacle, MemoryError):
            raise
        except Exception as error:  # a fault in composing one fix must not cost the user the others
            raise Obstacle(f"the fix was withdrawn after an internal error: {error!r}") from error

    def _failures(self, accepted: list[Fix], candidates: list[Fix]) -> dict[Fix, Obstacle]:
        """The candidates that cannot join the accepted fixes, found by halving."""
        if not candidates:
            return {}
        try:
            self.recheck(self._edits(accepted + candidates))
        except Obstacle as obstacle:
            if len(candidates) == 1:
                return {candidates[0]: obstacle}
            first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
            failures = self._failures(accepted, first)
            return failures | self._failures(accepted + [fix for fix in first if fix not in failures], second)
        return {}


def _with_rival(finding: Finding, findings: list[Finding]) -> Finding:
    """A doubtful second choice says what stands in the way of the better fix, which the user may be able to change."""
    if finding.status is not Status.REVIEW or not finding.yields_to:
        return finding
    rivals = (each for each in findings if each.span == finding.span and each.status is Status.DECLINED)
    rival = next((each for each in rivals if not each.is_inapplicable), None)
    if rival is None:
        return finding
    return replace(finding, reason=f"{finding.reason}; `{rival.rule}` declines it: {rival.reason}", remedy=rival.remedy)


def _fixes(findings: list[Finding]) -> list[Fix]:
    in_order = sorted(findings, key=lambda finding: finding.span)
    return list(dict.fromkeys(finding.fix for finding in in_order if finding.fix))


def _demoted(findings: list[Finding], failures: dict[Fix, Obstacle]) -> list[Finding]:
    doubted = {
        fix: replace(fix, assumptions=fix.assumptions | {failure.reason})
        for fix, failure in failures.items()
        if isinstance(failure, Doubt)
    }

    def demoted(finding: Finding) -> Finding:
        if finding.fix is None or finding.fix not in failures:
            return finding
        failure = failures[finding.fix]
        return (
            finding.assuming(failure.reason, doubted[finding.fix])
            if finding.fix in doubted
            else finding.declined(failure)
        )

    return list(map(demoted, findings))
