"""Finds the part of a result that verification proves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cuda_refactor.engine.result import Patch, Result
from cuda_refactor.findings.finding import Finding, Status
from cuda_refactor.project.embedded.paths import can_embed
from cuda_refactor.project.source import SourceFile, Span, readable
from cuda_refactor.rewrite.support import SUPPORT_HEADER

from .changes.outline import Outline
from .instrumented.reference import is_repair
from .judgement import Judgement, overall
from .planning.embedded import in_virtual_file


def _covering(patch: Patch, judgements: Sequence[Judgement]) -> list[Judgement]:
    return [each for each in judgements if any(change.path in each.files for change in patch.changes)]


def slowed_down(result: Result, judgements: Sequence[Judgement]) -> list[Finding]:
    """The `safe` fixes in kernels that got slower. A kernel that is also repaired had no right time to begin with."""
    found = []
    for patch in result.patches:
        for judgement in _covering(patch, judgements):
            slower = {kernel.kernel for kernel in judgement.kernels if kernel.is_slower}
            kernels = [(each, _kernels_of(result, each, judgement)) for each in patch.findings if slower]
            slower -= {name for finding, names in kernels if is_repair(finding) for name in names}
            found += [finding for finding, names in kernels if finding.status is Status.SAFE and names & slower]
    return found


def _is_proven(result: Result, patch: Patch, judgements: Sequence[Judgement]) -> bool:
    """And no slower."""
    covering = _covering(patch, judgements)
    is_covered = all(any(change.path in each.files for each in covering) for change in patch.changes)
    return is_covered and overall(covering).is_proof and not slowed_down(replace(result, patches=(patch,)), covering)


def only_proven(result: Result, judgements: Sequence[Judgement]) -> Result:
    """Patches that were built together count together: half of a proven program is not proven."""
    patches = tuple(patch for patch in result.patches if _is_proven(result, patch, judgements))
    while spoilt := [
        patch
        for patch in patches
        for other in result.patches
        if other not in patches and set(_covering(patch, judgements)) & set(_covering(other, judgements))
    ]:
        patches = tuple(patch for patch in patches if patch not in spoilt)
    changes = [change for patch in patches for change in patch.changes]
    needs_support = any(SUPPORT_HEADER in SourceFile.from_bytes(change.path, change.after).text for change in changes)
    return replace(result, patches=patches, changes=(*changes, *(result.support if needs_support else ())))


def prove(
    result: Result,
    verify: Callable[[Result, list[Judgement]], list[Judgement]],
    analyse_only: Callable[[tuple[Span, ...]], Result],
) -> Result:
    """Drops the fixes of kernels that fail or get slower, and verifies what is left, until all of it is proven.

    `verify` also gets the judgements that still hold.
    """
    known: list[Judgement] = []
    while result.patches:
        judgements = verify(result, known)
        if all(_is_proven(result, patch, judgements) for patch in result.patches):
            break
        slower = slowed_down(result, judgements)
        kept = [
            finding.span
            for patch in result.patches
            for finding in patch.findings
            if finding not in slower
            and not any(_is_to_blame(result, finding, each) for each in _covering(patch, judgements))
        ]
        fewer = analyse_only(tuple(kept)) if kept else None
        if fewer is None or _count(fewer) >= _count(result):
            return only_proven(result, judgements)
        same = {change.path for change in set(result.changes) & set(fewer.changes)}
        result, known = fewer, [each for each in judgements if each.verdict.is_proof and same.issuperset(each.files)]
    return result


def _count(result: Result) -> int:
    return sum(len(patch.findings) for patch in result.patches)


def _is_to_blame(result: Result, finding: Finding, judgement: Judgement) -> bool:
    if judgement.verdict.is_proof:
        return False
    at_fault = {kernel.kernel for kernel in judgement.kernels if kernel.is_at_fault}
    kernels = _kernels_of(result, finding, judgement)
    return not at_fault or not kernels or bool(kernels & at_fault)


def _kernels_of(result: Result, finding: Finding, judgement: Judgement) -> set[str]:
    tree, finding = result.tree, in_virtual_file(result.tree, finding)
    files = [finding.span.path, *(file for file in judgement.files if not can_embed(file))]
    paths = {path for file in files for root in tree.units_of(file) for path in tree.closure(root)}
    outline = Outline(tree.source(path) for path in sorted(paths) if tree.text(path))
    homes = [
        each for each in outline.functions if each.source.path == finding.span.path and each.holds(finding.span.start)
    ]
    tokens = tree.source(finding.span.path).tokens.between(finding.span.start, finding.span.end)
    named = {readable(token.text) for token in tokens} & {each.kernel for each in judgement.kernels}
    return named | {readable(name) for home in homes for name in outline.kernels_running(home)}
