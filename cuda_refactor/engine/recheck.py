"""Withdraws a fix that changes a file which is off limits, adds an error, or changes what other code means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit
from cuda_refactor.model.resolutions import Compilation, Side
from cuda_refactor.project.embedded.model import without_stubs
from cuda_refactor.project.embedded.paths import host_path
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.folders import HOST_SUFFIXES
from cuda_refactor.project.gitignore import Patterns
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.rewrite.files import edited_files, file_edits
from cuda_refactor.rewrite.offsets import Offsets
from cuda_refactor.rewrite.pasting import is_pasted

from .portability import require_portable
from .printed_arguments import require_no_printed_argument
from .resolutions import require_same_resolutions
from .units import Units

_ONLY_IN_CUDA = ("'__global__'", "'__device__'", "'threadIdx'", "'blockIdx'")


class Recheck:
    def __init__(self, units: Units, excluded: Patterns) -> None:
        self.units = units
        self.excluded = excluded
        self._originals: dict[tuple[Side, str], Compilation] = {}
        self._passed: set[tuple[object, ...]] = set()

    def __call__(self, edits: Sequence[Edit]) -> None:
        tree = self.units.tree
        changed, offsets = edited_files(tree, edits), Offsets(file_edits(tree, edits))
        edited = [path for path in changed if tree.text(path)]
        self._require_editable(list(dict.fromkeys(map(host_path, edited))))
        require_portable(tree, changed)
        changed = {path: without_stubs(source) for path, source in changed.items()}
        for root in sorted({root for path in edited for root in tree.units_of(path)}):
            unit = self.units.loaded.get(root)
            seen = {*tree.closure(root), *(unit.sources if unit else ())}
            overlay = {path: text for path, text in changed.items() if path in seen or not tree.text(path)}
            key = root, *(path + source.digest for path, source in overlay.items())
            if key not in self._passed:
                require_no_printed_argument(tree, seen, edits)
                for side in self._sides(root, seen, edits):
                    self._check(side, root, overlay, offsets)
                self._passed.add(key)

    def _sides(self, root: str, files: set[str], edits: Sequence[Edit]) -> list[Side]:
        """The host's side differs where the text asks for the architecture, or an edited function runs there too."""
        unit, sides = self.units.loaded.get(root), [Side.DEVICE]
        on_both = [each.span for each in unit.functions if each.on_host and each.on_device] if unit else []
        is_edited = any(function.covers(edit.span) for function in on_both for edit in edits)
        if is_edited or any("__CUDA_ARCH__" in self.units.tree.text(path) for path in files):
            sides.append(Side.HOST)
        if root.lower().endswith(HOST_SUFFIXES):
            messages = [problem.message for problem in self._original(Side.PLAIN, root).problems]
            if not any(word in message for message in messages for word in _ONLY_IN_CUDA):  # else built with `-x cu`
                sides.append(Side.PLAIN)
        return sides

    def _check(self, side: Side, root: str, overlay: Mapping[str, SourceFile], offsets: Offsets) -> None:
        before, after = self._original(side, root), self._compile(side, root, overlay)
        for problem in before.problems if any("#include <atomic>" in each.text for each in overlay.values()) else ():
            if problem.message.startswith("typedef redefinition"):  # Clang has read <stdint.h> already, nvcc has not
                reason = "the support header needs a standard header, which defines this type otherwise"
                raise Obstacle(reason, problem.span, "include <stdint.h> instead, or use --style plain")
        known = {_gist(problem.message) for problem in before.problems}
        for message in (problem.message for problem in after.problems if _gist(problem.message) not in known):
            raise Obstacle(f"the fix was withdrawn, because the patched file would not compile{side.value}: {message}")
        own = {span: each for span, each in after.resolutions.items() if not _is_in_a_helper(span, overlay)}
        require_same_resolutions(before, replace(after, resolutions=own), offsets)

    def _original(self, side: Side, root: str) -> Compilation:
        if (side, root) not in self._originals:
            self._originals[side, root] = self._compile(side, root, {})
        return self._originals[side, root]

    def _compile(self, side: Side, root: str, overlay: Mapping[str, SourceFile]) -> Compilation:
        try:
            return self.units.compile_for(side, root, overlay)
        except UserError as error:
            raise Obstacle(f"the fix was withdrawn, as {Path(root).name} cannot be checked: {error}") from error

    def _require_editable(self, paths: list[str]) -> None:
        ignored = [path for path in paths if self.units.tree.is_ignored(path)]
        for path in paths:
            if self.excluded.verdict(path):
                raise Obstacle(f"the fix must also change {Path(path).name}, which is excluded", None, "include it")
            twins = [name for name in self.units.tree.links_to(path) if not Path(name).is_symlink()]
            if twins and len(paths) > 1:
                reason = f"{Path(path).name} has a hard link, {twins[0]}, whose users the fix would not change"
                raise Obstacle(reason, None, "make one of them a copy or a symbolic link")
        if ignored and ignored != paths:  # a fix wholly in ignored files was asked for by name
            reason = f"the fix must also change {Path(ignored[0]).name}, which git ignores, so it may be generated"
            raise Obstacle(reason, None, "delete it, or take it out of .gitignore")


def _is_in_a_helper(span: Span, changed: Mapping[str, SourceFile]) -> bool:
    return span.path in changed and is_pasted(changed[span.path], span.start)


def _gist(message: str) -> str:
    """Without the line numbers that name a lambda, which an edit above it moves."""
    return message.partition("(lambda at")[0]
