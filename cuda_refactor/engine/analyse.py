"""The pipeline: paths in, findings and changes out."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from cuda_refactor.findings.finding import Finding
from cuda_refactor.model.code import Function, Unit
from cuda_refactor.patch.diff import FileChange
from cuda_refactor.project import annotations
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import CODE_SUFFIXES, CUDA_SUFFIXES, Tree, search_root, walk

from .analyser import Analyser
from .grouping import connected
from .result import FileReport, FileState, Patch, Result

__all__ = ["FileReport", "FileState", "Result", "Settings", "analyse"]
_MAX_PROBLEMS = 20


def analyse(
    paths: Sequence[str | Path],
    settings: Settings | None = None,
    working_dir: Path | None = None,
    *,
    overlay: Mapping[str, SourceFile] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Touches no file. Raises `UserError` for bad settings; a bad file only gets a `failed` report."""
    settings, working_dir = settings or Settings(), (working_dir or Path.cwd()).resolve()
    given = [Path(os.path.realpath(working_dir / path)) for path in paths]
    tree = Tree(tuple(dict.fromkeys(search_root(path, working_dir) for path in given if path.exists())), overlay)
    analyser = Analyser(tree, settings, working_dir)
    files, reports = _expand(given, tree)
    with closing(analyser.units) as units:
        roots = {path: _root_of(path, tree, files) for path in files}
        findings: list[Finding] = []
        checked: set[Span] = set()
        order = list(dict.fromkeys(roots.values()))
        for position, root in enumerate(order):
            units.prefetch(order[position : position + 16])
            unit = units.load(root)
            analyser.faults.clear()
            for function in unit.functions if unit else ():
                if function.name_span not in checked and _is_in_scope(function, files, given):
                    checked.add(function.name_span)
                    findings += analyser.check_function(function)
            for path in (path for path in files if roots[path] == root):
                reports.append(_report(path, unit, units.failures.get(root, ""), {"": analyser.faults}))
            if progress:
                progress(position + 1, len(order))
        planned = analyser.plan(findings)
    changes = [
        FileChange(path, tree.source(path).to_bytes() if tree.text(path) else None, source.to_bytes())
        for path, source in planned.files.items()
    ]
    patches = []
    for fixes in connected(list(planned.made), planned.made.__getitem__):
        own = {path for fix in fixes for path in planned.made[fix]}
        patches.append(
            Patch(
                tuple(finding for finding in planned.findings if finding.fix in fixes),
                tuple(edit for edit in planned.edits if edit.span.path in own),
                tuple(change for change in changes if change.path in own),
            )
        )
    reports.sort(key=lambda report: report.path)
    return Result(planned.findings, tuple(reports), tuple(changes), settings, working_dir, tree, tuple(patches))


def _expand(given: list[Path], tree: Tree) -> tuple[list[str], list[FileReport]]:
    files: dict[str, None] = {}
    reports = []
    for path in given:
        if not path.is_dir():
            files[str(path)] = None
            continue
        found = [file for file in walk(path, CODE_SUFFIXES) if _has_device_code(file, tree)]
        files.update(dict.fromkeys(found))
        if not found:
            reports.append(FileReport(str(path), FileState.OK, ("the folder has no CUDA code",)))
    usable = []
    for file in files:
        try:
            if tree.source(file).text.strip():
                usable.append(file)
            else:
                reports.append(FileReport(file, FileState.OK, ("the file is empty",)))
        except UserError as error:
            reports.append(FileReport(file, FileState.FAILED, (str(error),)))
    return usable, reports


def _has_device_code(path: str, tree: Tree) -> bool:
    return path.lower().endswith(CUDA_SUFFIXES) or any(word in tree.text(path) for word in ("__global__", "__device__"))


def _root_of(path: str, tree: Tree, files: list[str]) -> str:
    """A header is read through a file that includes it, preferably one that nvcc compiles."""
    return min(
        tree.units_of(path), key=lambda root: (not root.lower().endswith(CUDA_SUFFIXES), root not in files, root)
    )


def _is_in_scope(function: Function, files: list[str], given: list[Path]) -> bool:
    """The named files, and the headers that they include from their own folder or below."""
    path = Path(function.source.path)
    if function.qualified_name.startswith("cuda_refactor::"):
        return False
    return str(path) in files or any(path.is_relative_to(each if each.is_dir() else each.parent) for each in given)


def _report(path: str, unit: Unit | None, failure: str, faults: dict[str, list[str]]) -> FileReport:
    if unit is None:
        return FileReport(path, FileState.FAILED, (failure,))
    problems = [fault for own in faults.values() for fault in own]
    if path in unit.sources:
        problems += annotations.problems(unit.sources[path])
    for problem in unit.problems:
        source = unit.sources.get(problem.span.path)
        place = f"line {source.line_number(problem.span.start)}: " if source else ""
        problems.append(
            ("" if not source or source.path == path else f"{Path(source.path).name}, ") + place + problem.message
        )
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS} more"]
    is_missing_header = any("file not found" in problem.message for problem in unit.problems)
    if unit.problems and not unit.functions and not is_missing_header:
        return FileReport(path, FileState.FAILED, ("no function could be parsed", *problems))
    return FileReport(path, FileState.PARTIAL if problems else FileState.OK, tuple(problems))
