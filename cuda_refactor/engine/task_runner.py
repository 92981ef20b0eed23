"""The task that a worker runs: check some files and plan their fixes."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cuda_refactor.findings.finding import Finding, Fix
from cuda_refactor.frontend.parser import Precompiling
from cuda_refactor.frontend.switches import hiding_branch
from cuda_refactor.model.code import Function, Unit
from cuda_refactor.project import annotations
from cuda_refactor.project.disk import header_name
from cuda_refactor.project.embedded.paths import host_path, is_virtual
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.folders import HEADER_SUFFIXES
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree
from cuda_refactor.rewrite.planner import Plan

from .analyser import Analyser, described
from .grouping import connected
from .outcome import AnalysisTask, Outcome
from .processes import working_on
from .result import FileReport, FileState, Patch
from .result_cache import Answers, answers_to
from .rules import installed_rules
from .scope import Part, has_device_code
from .screening import outcome_without_parsing

_MAX_PROBLEMS = 20
trees: dict[str, Tree] = {}
"""The tree of the current run, by the run's name. A forked worker inherits it with all that it has read."""


@dataclass(frozen=True)
class TaskRunner:
    run_name: str
    roots: tuple[Path, ...]
    overlay: Mapping[str, SourceFile]
    settings: Settings
    working_dir: Path
    precompiling: Precompiling

    def __call__(self, task: AnalysisTask) -> tuple[Outcome, Answers]:
        if self.run_name not in trees:
            trees.clear()
            trees[self.run_name] = Tree(self.roots, self.overlay, self.settings.use_cache)
        tree = trees[self.run_name]
        with tree.noting() as asked:
            analyser = Analyser(tree, self.settings, self.working_dir)
            analyser.units.precompiling = self.precompiling
            analyser.units.failures.update(task.broken)
            try:
                with closing(analyser.units), _raising_dropped_errors():
                    outcome = _analyse(analyser, task.parts)
            except Exception as error:  # a fault on one file must not cost the user the others
                if isinstance(error, UserError) or os.environ.get("CUDA_REFACTOR_DEBUG"):
                    raise
                return Outcome.failed(task.parts, described(error)), Answers({}, {})
        return outcome, answers_to(asked, tree, analyser.units.flags_used())


@contextmanager
def _raising_dropped_errors() -> Iterator[None]:
    """Python drops an error in a function that libclang calls back, which would cut a list of cursors short."""
    dropped: list[BaseException | None] = []
    usual, sys.unraisablehook = sys.unraisablehook, lambda event: dropped.append(event.exc_value)
    try:
        yield
    finally:
        sys.unraisablehook = usual
    for error in filter(None, dropped):
        raise error


def _analyse(analyser: Analyser, parts: tuple[Part, ...]) -> Outcome:
    if len(parts) == 1 and (outcome := outcome_without_parsing(analyser, parts[0])):
        return outcome
    findings: list[Finding] = []
    reports, reached = [], set()
    checked: set[Span] = set()
    shared = (path for part in parts for path in part.shared if has_device_code(analyser.program.tree, path))
    analyser.units.wanted = {*shared, *(path for part in parts for path in (part.root, *part.owned))}
    for part in parts:
        unit = analyser.unit(part.root)
        with working_on(part.root):
            for function in unit.functions if unit else ():
                if function.name_span not in checked and _is_wanted(function, part):
                    checked.add(function.name_span)
                    findings += analyser.check_function(function)
        reached |= _compiled_files(unit, analyser.program.tree) if unit else {part.root}
        reports += [_report(path, unit, analyser, part.root) for path in part.owned if path in reached]
    return replace(
        outcome_of(analyser.plan(findings)),
        reports=tuple(reports),
        faults=tuple((fault.span.path, fault.message) for fault in analyser.faults),
        reached=frozenset(reached),
        is_complete=not (analyser.faults or analyser.units.failures),
    )


def outcome_of(plan: Plan) -> Outcome:
    edited = plan.touched | {finding.span.path for finding in plan.findings if finding.fix}
    # Requests hold the model, which stays in this process.
    fixes = (finding.fix for finding in plan.findings if finding.fix)
    bare = {fix: Fix(tuple(edit for edit in fix.edits if not edit.if_removed)) for fix in fixes}
    portable = {each: replace(each, fix=bare[each.fix]) if each.fix else each for each in plan.findings}
    return Outcome(tuple(portable.values()), _patches(plan, portable), edited)


def _is_wanted(function: Function, part: Part) -> bool:
    source = function.source
    return source.path in part.owned or (source.path in part.shared and source.skim.is_conditional(function.span.start))


def _patches(plan: Plan, portable: dict[Finding, Finding]) -> tuple[Patch, ...]:
    groups = connected(list(plan.made), plan.made.__getitem__)
    if not {edit.span.path for edit in plan.edits} <= {path for paths in plan.made.values() for path in paths}:
        groups = [list(plan.made)]
    patches = []
    for fixes in groups:
        paths = {path for fix in fixes for path in plan.made[fix]}
        edits = tuple(edit for edit in plan.edits if edit.span.path in paths or len(groups) == 1)
        patches.append(Patch(tuple(portable[each] for each in plan.findings if each.fix in fixes), edits, ()))
    return tuple(patches)


def _compiled_files(unit: Unit, tree: Tree) -> set[str]:
    """Leaves out the headers that only inactive lines include."""
    found = [unit.path]
    for path in found:
        lines = [line for line in tree.source(path).skim.includes if not unit.is_inactive(path, line.start)]
        targets = dict.fromkeys(tree.includes(path).get(header_name(line.rest)) for line in lines)
        found += [target for target in targets if target and target in unit.sources and target not in found]
    return set(found)


def _report(path: str, unit: Unit | None, analyser: Analyser, root: str) -> FileReport:
    if unit is None:
        return FileReport(path, FileState.FAILED, (analyser.units.failures[root],))
    problems = []
    if path in unit.sources:
        problems += annotations.problems(unit.sources[path], installed_rules())
    for problem in unit.problems[:_MAX_PROBLEMS]:
        source = unit.sources.get(problem.span.path)
        file = f"{Path(host_path(source.path)).name}, " if source and source.path != path else ""
        line = f"line {source.shown_line(problem.span.start)}: " if source else ""
        problems.append(file + line + problem.message)
    if len(unit.problems) > _MAX_PROBLEMS:
        problems.append(f"and {len(unit.problems) - _MAX_PROBLEMS} more")
    is_missing_header = any("file not found" in problem.message for problem in unit.problems)
    may_be_fragment = (
        path.lower().endswith(HEADER_SUFFIXES) or is_virtual(path) or analyser.program.tree.includers(path)
    )
    if unit.problems and not (unit.declarations or is_missing_header or may_be_fragment):
        return FileReport(path, FileState.FAILED, ("no function could be parsed", *problems))
    source = unit.sources.get(path)
    has_functions = any(function.on_device and function.source.path == path for function in unit.functions)
    if source and not (problems or has_functions) and (branch := hiding_branch(source, unit.inactive)):
        note = f"line {source.shown_line(branch.start)}: this #if leaves out all the device code; -D can change that"
        return FileReport(path, FileState.OK, (note,))
    return FileReport(path, FileState.PARTIAL if problems else FileState.OK, tuple(problems))
