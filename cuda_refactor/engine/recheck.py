"""Withdraws a fix that changes a file which is off limits, or whose patched text has a new error."""

from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.gitignore import Patterns
from cuda_refactor.project.source import SourceFile
from cuda_refactor.rewrite.files import SUPPORT_HEADER

from .units import Units

_Key = tuple[str, tuple[tuple[str, str], ...]]


class Recheck:
    def __init__(self, units: Units, excluded: Patterns) -> None:
        self.units = units
        self.excluded = excluded
        self._new_errors: dict[_Key, str | None] = {}

    def __call__(self, changed: dict[str, SourceFile]) -> None:
        tree = self.units.tree
        self._require_editable([path for path in changed if tree.text(path)])
        roots = sorted({root for path in changed if tree.text(path) for root in tree.units_of(path)})
        keys: dict[str, _Key] = {}
        for root in roots:
            if unit := self.units.load(root):
                keys[root] = root, tuple((path, changed[path].text) for path in changed if path in unit.sources)
        fresh = [root for root, key in keys.items() if key not in self._new_errors]
        seen = {path for root in fresh for path, _ in keys[root][1]}
        overlay = {path: source for path, source in changed.items() if path in seen or path.endswith(SUPPORT_HEADER)}
        try:
            results = self.units.errors_with(fresh, overlay)
        except UserError as error:
            raise Obstacle(f"the fix was withdrawn: {error}") from error
        for root, problems in zip(fresh, results, strict=True):
            unit = self.units.load(root)
            known = {_gist(problem.message) for problem in unit.problems} if unit else set()
            self._new_errors[keys[root]] = next((p.message for p in problems if _gist(p.message) not in known), None)
        for key in keys.values():
            if message := self._new_errors[key]:
                raise Obstacle(f"the fix was withdrawn, because the patched file would not compile: {message}")

    def _require_editable(self, paths: list[str]) -> None:
        ignored = [path for path in paths if self.units.tree.is_ignored(path)]
        for path in paths:
            if self.excluded.verdict(path):
                raise Obstacle(f"the fix must also change {Path(path).name}, which is excluded", None, "include it")
        if ignored and ignored != paths:  # a fix wholly in ignored files was asked for by name
            reason = f"the fix must also change {Path(ignored[0]).name}, which git ignores, so it may be generated"
            raise Obstacle(reason, None, "delete it, or take it out of .gitignore")


def _gist(message: str) -> str:
    """Without the line numbers that name a lambda, which an edit above it moves."""
    return message.partition("(lambda at")[0]
