"""What goes to a worker, and what comes back."""

from dataclasses import dataclass

from cuda_refactor.findings.finding import Finding

from .result import FileReport, FileState, Patch
from .scope import Part


@dataclass(frozen=True)
class AnalysisTask:
    parts: tuple[Part, ...]
    """Several, once their fixes have been found to meet in a file."""
    broken: tuple[tuple[str, str], ...] = ()
    """Files that ended a worker, each with the reason to give."""


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...] = ()
    patches: tuple[Patch, ...] = ()
    """Without their changes, which depend on where the support header goes."""
    edited: frozenset[str] = frozenset()
    """The files of all its fixes, made or not."""
    reports: tuple[FileReport, ...] = ()
    faults: tuple[tuple[str, str], ...] = ()
    """Each file with a function that a rule did not finish, and why."""
    reached: frozenset[str] = frozenset()
    """The files that the compiler read."""
    is_complete: bool = True
    """False if it or a file that it needed failed. That may not happen again, so it is never cached."""

    @classmethod
    def failed(cls, parts: tuple[Part, ...], cause: str) -> "Outcome":
        paths = [path for part in parts for path in part.owned]
        reports = tuple(FileReport(path, FileState.FAILED, (cause,)) for path in paths)
        return cls(reports=reports, reached=frozenset(paths), is_complete=False)
