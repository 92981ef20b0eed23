"""The patch that is to be verified."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cuda_refactor.engine.result import Patch, Result
from cuda_refactor.findings.finding import Finding
from cuda_refactor.patch.diff import FileChange
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .instrumented.reference import is_repair


@dataclass(frozen=True)
class Subject:
    tree: Tree
    changes: tuple[FileChange, ...]
    settings: Settings
    working_dir: Path
    repairs: tuple[Finding, ...] = ()
    """The findings for which the original is wrong. All else is judged by equality."""
    is_from_rules: bool = False
    """If not, runs are its only evidence, and prove only the listed kinds of change."""

    @classmethod
    def of_result(cls, result: Result, patches: Sequence[Patch] | None = None) -> "Subject":
        patches = result.patches if patches is None else patches
        changes = [*(change for patch in patches for change in patch.changes), *(result.support if patches else ())]
        repairs = [finding for patch in patches for finding in patch.findings if is_repair(finding)]
        return cls(result.tree, tuple(changes), result.settings, result.working_dir, tuple(repairs), True)

    @cached_property
    def patched(self) -> Tree:
        sources = {}
        for change in self.changes:
            try:
                sources[change.path] = SourceFile.from_bytes(change.path, change.after)
            except UserError as error:
                raise UserError(f"the patched {change.path}: {error}") from error
        return self.tree.with_overlay(sources)

    @cached_property
    def originals(self) -> dict[str, SourceFile | None]:
        """None for a new file."""
        return {each.path: None if each.before is None else self.tree.source(each.path) for each in self.changes}
