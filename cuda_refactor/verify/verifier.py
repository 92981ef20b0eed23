"""The entry point of verification."""

from collections.abc import Callable, Sequence

from cuda_refactor.engine.result import Patch, Result

from . import compare
from .judgement import Judgement, Verdict


def verify_result(
    result: Result,
    patches: Sequence[Patch] | None = None,
    *,
    progress: Callable[[str], None] | None = None,
    on_judgement: Callable[[Judgement], None] | None = None,
) -> list[Judgement]:
    """One judgement for each program that the patches change; by default, all the result's patches."""
    files = tuple(change.path for patch in patches or result.patches for change in patch.changes)
    if progress:
        progress("building")
    found = compare.verify(result, result.settings.verify.timeout)
    judgements = [Judgement(each.program, Verdict(each.verdict), each.cause, files) for each in found]
    for judgement in judgements:
        if on_judgement:
            on_judgement(judgement)
    return judgements
