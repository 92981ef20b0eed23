"""What goes to a worker, and what comes back."""

from dataclasses import dataclass

from cuda_refactor.findings.finding import Finding

from .result import FileReport, Patch
from .scope import Part


@dataclass(frozen=True)
class Survey:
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
    reached: frozenset[str] = frozenset()
    """The files that the compiler read."""
