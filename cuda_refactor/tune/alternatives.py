"""Lists the candidates of a tree, and plans the patch for a choice among them. Runs in a worker, as it parses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, zip_longest
from pathlib import Path

from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.engine.grouping import connected
from cuda_refactor.engine.outcome import Outcome
from cuda_refactor.engine.processes import working_on
from cuda_refactor.engine.rules import installed_rules
from cuda_refactor.engine.scope import Part
from cuda_refactor.engine.task_runner import outcome_of
from cuda_refactor.findings.finding import Finding, Status
from cuda_refactor.model.code import Function
from cuda_refactor.project.embedded.paths import is_virtual
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import Span, readable
from cuda_refactor.project.tree import Tree
from cuda_refactor.rewrite.planner import Plan

from .moves import HEAP_RULES, IN_ARENAS, SPILLING, Move, candidate_move, storage_moves

_MOST_COMBINATIONS = 8


@dataclass(frozen=True)
class Alternative:
    label: str
    group: int
    kernels: tuple[str, ...]
    parts: tuple[int, ...]
    needs: str
    outcome: Outcome
    """With the default fixes of its group's kernels, and of no others."""
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Offer:
    alternatives: list[Alternative]
    batches: list[tuple[tuple[int, ...], Outcome]]
    """Each has an alternative of several groups, and the default patch elsewhere."""
    declined: list[Finding]
    """Of the rules that are off by default."""


@dataclass(frozen=True)
class _Choice:
    moves: tuple[Move, ...]
    alternative: Alternative


class Alternatives:
    def __init__(self, tree: Tree, parts: Sequence[Part], settings: Settings, working_dir: Path) -> None:
        wanted = settings.select or tuple(installed_rules())
        self.analyser = Analyser(tree, replace(settings, select=wanted, unsafe=True, only=None), working_dir)
        self.kernels: dict[Span, dict[Span, str]] = {}
        """For each site, the kernels that run it."""
        self.declined: list[Finding] = []
        self.choices: list[_Choice] = []
        found = list(self._check(parts))
        usual = [each for each in found if installed_rules()[each.rule].is_default]
        self.is_unsafe = settings.unsafe
        self.default = list(filter(self._is_allowed, self.analyser.plan(usual).findings))
        extra = [each for each in found if not installed_rules()[each.rule].is_default]
        self.declined += [each for each in extra if not each.fix]
        stored = {each.span for each in self.default if each.rule in HEAP_RULES}
        heap = [each for each in filter(self._is_allowed, usual) if each.span in stored and each.rule in HEAP_RULES]
        # ptxas refuses the pragma in a kernel with dynamic shared memory, which an arena can be.
        with_arenas = {kernel for each in self.default if each.rule in IN_ARENAS for kernel in self.kernels[each.span]}
        tried = [
            *heap,
            *(each for each in extra if each.fix and not (each.rule == SPILLING and each.span in with_arenas)),
        ]
        for group, members in enumerate(connected([*tried, *self.default], self._links)):
            self._add_group(
                group, [each for each in tried if each in members], [each for each in self.default if each in members]
            )

    def _is_allowed(self, finding: Finding) -> bool:
        return finding.fix is not None and (finding.status is not Status.REVIEW or self.is_unsafe)

    def _links(self, finding: Finding) -> list[str]:
        return [*map(str, self.kernels[finding.span]), str(id(finding.fix))]

    def _check(self, parts: Sequence[Part]) -> Iterator[Finding]:
        checked: set[Span] = set()
        for part in parts:
            unit = self.analyser.unit(part.root)
            with working_on(part.root):
                for function in unit.functions if unit else ():
                    if function.name_span not in checked and function.source.path in (*part.owned, *part.shared):
                        checked.add(function.name_span)
                        for finding in self.analyser.check_function(function):
                            self.kernels.setdefault(finding.span, {}).update(self._kernels_of(finding, function))
                            yield finding

    def _kernels_of(self, finding: Finding, function: Function) -> dict[Span, str]:
        if finding.fix is None:
            return {}
        requested = [getattr(request, "kernel", None) for request in finding.fix.requests]
        kernels = [*self.analyser.program.kernels_reaching(function), *filter(None, requested)]
        return {kernel.name_span: readable(kernel.name) for kernel in kernels}

    def _plan(self, moves: Sequence[Move], default: Sequence[Finding], rechecks: bool) -> Plan:
        moved = [finding for move in moves for finding in move.findings]
        replaced = {each.fix for each in default if each.fix and each.span in {finding.span for finding in moved}}
        sites = {finding.span for finding in moved}
        kept = [each for each in default if each.fix not in replaced and each.span not in sites]
        with working_on((moved or [*default])[0].span.path if moved or default else ""):
            return self.analyser.plan([*kept, *moved], None if rechecks else lambda edits: None)

    def _add_group(self, group: int, tried: list[Finding], default: list[Finding]) -> None:
        tree = self.analyser.program.tree
        moves = [*storage_moves(tried), *(candidate_move(tree, each) for each in tried if each.rule not in HEAP_RULES)]
        seen = {self._plan((), default, False).edits}
        singles: dict[Move, int] = {}

        def add(own: tuple[Move, ...]) -> bool:
            """The last patch is rechecked anyway, and nvcc checks every build."""
            is_simple = own[0].rule == SPILLING and not is_virtual(own[0].findings[0].span.path)
            plan = self._plan(own, default, rechecks=len(own) == 1 and not is_simple)
            refused = [each for each in plan.findings if not each.fix]
            self.declined += [each for each in refused if len(own) == 1 and not installed_rules()[each.rule].is_default]
            if refused or plan.edits in seen:
                return False
            seen.add(plan.edits)
            findings = [finding for move in own for finding in move.findings]
            reasons = (reason for finding in findings for reason in finding.reason.split("; "))
            alternative = Alternative(
                _label(own),
                group,
                tuple(dict.fromkeys(name for each in findings for name in self.kernels[each.span].values())),
                tuple(singles[move] for move in own) if len(own) > 1 else (),
                own[0].needs if len(own) == 1 else "",
                outcome_of(plan),
                tuple(dict.fromkeys(reason for reason in reasons if reason.startswith("assumes"))),
            )
            self.choices.append(_Choice(own, alternative))
            return True

        for move in moves:
            if add((move,)):
                singles[move] = len(self.choices) - 1
        for combination in _combinations(list(singles)):
            add(combination)

    def offer(self) -> Offer:
        """Alternatives that ptxas may rule out together share their builds, so that no build is made just for one."""
        kinds: dict[tuple[bool, bool], dict[int, list[int]]] = {}
        for at, choice in enumerate(self.choices):
            kind = bool(choice.alternative.parts), choice.moves[0].rule == SPILLING
            kinds.setdefault(kind, {}).setdefault(choice.alternative.group, []).append(at)
        rows = (row for groups in kinds.values() for row in zip_longest(*groups.values()))
        batches = []
        for members in (tuple(at for at in row if at is not None) for row in rows):
            plan = self._plan([move for at in members for move in self.choices[at].moves], self.default, False)
            if all(finding.fix for finding in plan.findings):
                batches.append((members, outcome_of(plan)))
        return Offer([choice.alternative for choice in self.choices], batches, self.declined)

    def outcome(self, chosen: Sequence[int]) -> Outcome:
        """The default patch with these alternatives."""
        moves = [move for at in chosen for move in self.choices[at].moves]
        return outcome_of(self._plan(moves, self.default, rechecks=True))


def _label(moves: tuple[Move, ...]) -> str:
    """A rule is named once for all its changes in a row."""
    later = (move.label.removeprefix(f"{previous.rule} ") for previous, move in pairwise(moves))
    return " + ".join([moves[0].label, *later])


def _combinations(moves: list[Move]) -> list[tuple[Move, ...]]:
    """All the changes of a rule, then pairs. Spilling competes with the others for the same memory."""
    rules = dict.fromkeys(move.rule for move in moves if move.rule not in HEAP_RULES)
    found = [tuple(move for move in moves if move.rule == rule) for rule in rules]
    others = [move for move in moves if move.rule != SPILLING]
    found += [pair for pair in combinations(others, 2) if any(move.rule not in HEAP_RULES for move in pair)]
    return [each for each in dict.fromkeys(found) if len(each) > 1][:_MOST_COMBINATIONS]
