"""The pipeline inside this process: parse, run the rules, compose and recheck."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cuda_refactor.findings.finding import Finding, Rule, Status
from cuda_refactor.findings.requests import BytesRequest
from cuda_refactor.model.code import Function, Problem, Unit
from cuda_refactor.program.program import Program
from cuda_refactor.program.sides import side_dependent_names
from cuda_refactor.project import annotations
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.tree import Tree
from cuda_refactor.rewrite import planner
from cuda_refactor.rewrite.planner import Plan, plan

from .includers import agreed
from .placeholders import minding_placeholders
from .recheck import Recheck
from .rules import selected_rules
from .scope import exclusions
from .units import Units


def described(error: BaseException) -> str:
    return "out of memory" if isinstance(error, MemoryError) else f"internal error: {error!r}"


class Analyser:
    """Good for one state of the tree. A crash in libclang ends the process, so `analyse` keeps it in workers."""

    def __init__(self, tree: Tree, settings: Settings, working_dir: Path) -> None:
        self.rules = selected_rules(settings)
        self.units = Units(tree, settings, working_dir)
        self.program = Program(tree, self.units.load, settings, self.units.flags_of)
        self.faults: list[Problem] = []
        """Errors in the tool itself, each at the function that it left unchecked."""
        self.recheck: planner.Recheck = Recheck(self.units, exclusions(settings, working_dir))

    def unit(self, root: str) -> Unit | None:
        """None if the file cannot be parsed; `units.failures` then says why."""
        return self.units.load(root)

    def check(self, root: str, wanted: Callable[[Function], bool] = lambda _: True) -> list[Finding]:
        """Every rule's findings, so there may be several for a site."""
        unit = self.unit(root)
        functions = [function for function in unit.functions if wanted(function)] if unit else []
        return [finding for function in functions for finding in self.check_function(function)]

    def check_function(self, function: Function) -> list[Finding]:
        if function.qualified_name.startswith("cuda_refactor::"):
            return []
        findings = []
        for rule in self.rules:
            try:
                found = agreed(self.program, function, partial(self._run, rule))
            except Exception as error:  # a fault in one rule must not cost the user the other findings
                if os.environ.get("CUDA_REFACTOR_DEBUG"):
                    raise
                message = f"{rule.name} did not finish on `{function.name}`: {described(error)}"
                self.faults.append(Problem(function.name_span, message))
                continue
            ignored = [finding for finding in found if self._is_ignored(finding)]
            dropped = {finding.fix for finding in ignored if finding.fix}
            findings += [finding for finding in found if finding not in ignored and finding.fix not in dropped]
        return findings

    def _run(self, rule: Rule, function: Function) -> list[Finding]:
        found = list(rule.check(self.program, function)) if rule.concerns(self.program, function) else []
        for finding in (finding for finding in found if finding.rule != rule.name):
            raise ValueError(f"a finding names the rule `{finding.rule}`")
        found = [_minding_sides(self.program, function, each) for each in found]
        return [_minding_macros(function, minding_placeholders(self.program, function, each)) for each in found]

    def _is_ignored(self, finding: Finding) -> bool:
        return annotations.ignores(self.program.tree.source(finding.span.path), finding.span.start, finding.rule)

    def plan(self, findings: Sequence[Finding], recheck: planner.Recheck | None = None) -> Plan:
        return plan(self.program, findings, {rule.name: rule.rank for rule in self.rules}, recheck or self.recheck)


def _minding_sides(program: Program, function: Function, finding: Finding) -> Finding:
    """A repair's witness and byte count take the host's names as the device sees them."""
    if finding.fix is None or finding.status is not Status.REPAIR:
        return finding
    kernels = [each.kernel for each in finding.fix.requests if isinstance(each, BytesRequest)]
    kernels += program.kernels_reaching(function) if function.on_device else []
    hosts = [each.node.function for k in kernels for launch in program.uses(k).launches for each in launch.instances]
    reached = {each for kernel in kernels for each in program.reach(kernel).functions} | {function}
    for unit in dict.fromkeys(each.unit for each in (function, *kernels, *hosts)):
        users = [each for each in unit.functions if not each.on_device or each in reached]
        for name in sorted(side_dependent_names(program, unit)):
            if any(program.outline(each).may_spell(name) for each in users):
                return finding.assuming(f"assumes that `{name}` is the same on the host and the device", finding.fix)
    return finding


def _minding_macros(function: Function, finding: Finding) -> Finding:
    """An unknown macro can use any name that is in scope."""
    if finding.fix is None or not function.unknown_macros:
        return finding
    name = function.unknown_macros[0].text
    return finding.assuming(f"assumes that `{name}`, from a missing header, uses only its arguments", finding.fix)
