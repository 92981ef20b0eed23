"""Withdraws a fix that the code's own compiler or script could not take, though nvcc could."""

import re
from collections.abc import Mapping
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.project.embedded.model import EmbeddedFile
from cuda_refactor.project.hip import is_hip
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree
from cuda_refactor.rewrite.pasting import pasted_ranges

from .embedding import saved_edits

_FROM_A_HEADER = re.compile(r"u?int(?:\d+|ptr)_t|[A-Z]+_(?:MAX|MIN)|INFINITY|std")


def require_portable(tree: Tree, changed: Mapping[str, SourceFile]) -> None:
    for path, source in changed.items():
        if not (before := tree.text(path)):
            continue
        needs_helpers = source.text.count(RUNTIME) > before.count(RUNTIME)
        if needs_helpers and is_hip(tree, path):
            raise Obstacle("this is HIP code, and the fix needs helpers that only CUDA can compile")
        for file in filter(None, map(tree.embedded, tree.includers_at_any_depth(path))):
            _require_suits(file, tree.source(path), source)
    saved_edits(tree, changed)


def _require_suits(file: EmbeddedFile, before: SourceFile, after: SourceFile) -> None:
    helpers = "".join(after.text[start:end] for start, end in pasted_ranges(after.text))
    added = words_in(after.skim.code) - words_in(before.skim.code) - words_in(helpers)
    if file.uses_nvrtc and (name := next(filter(_FROM_A_HEADER.fullmatch, sorted(added)), None)):
        raise Obstacle(f"the fix needs `{name}`, and NVRTC has no header that declares it")
    special = "".join(marks for name, marks in file.reads.items() if Path(name).name == Path(before.path).name)
    if any(after.text.count(mark) != before.text.count(mark) for mark in special):
        raise Obstacle(f"a script fills in {Path(before.path).name} as a template, which the fix would disturb")
