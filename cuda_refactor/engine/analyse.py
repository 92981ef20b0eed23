"""The pipeline: paths in, findings and changes out."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from cuda_refactor.project import cache
from cuda_refactor.project.build_flags import BuildFlags
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .result import FileReport, FileState, Result
from .result_cache import Answers, ResultCache
from .scope import Scope, tree_around

__all__ = ["FileReport", "FileState", "Result", "Settings", "analyse"]


def analyse(
    paths: Sequence[str | Path] | str | Path,
    settings: Settings | None = None,
    working_dir: Path | str | None = None,
    *,
    overlay: Mapping[str, SourceFile] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Touches no source. Raises `UserError` for bad settings; a bad file only gets a `failed` report."""
    settings, working_dir = settings or Settings(), Path(working_dir or ".").resolve()
    paths = [paths] if isinstance(paths, str | Path) else paths
    given = [Path(os.path.realpath(working_dir / path)) for path in paths]
    tree = tree_around(given, working_dir, settings.use_cache).with_overlay(overlay or {})
    scope = Scope(given, tree, settings, working_dir)
    flags = BuildFlags(settings, working_dir)
    results = ResultCache(tree, flags, settings, working_dir)
    key = given, list(scope.files), scope.reports
    if entry := results.load(key):
        return replace(cast(Result, entry[0]), settings=settings, tree=tree)

    from .headstart import header_folder  # these import libclang and the rules, which a cached run does not need

    with header_folder(settings, next(map(flags.of, scope.files), None)) as headers:
        from .assembly import assemble
        from .batch import Batch
        from .rules import selected_rules

        selected_rules(settings)
        batch = Batch(scope, settings, working_dir, results, headers, progress)
        outcomes = batch.run()
    result = assemble(outcomes, scope, settings, working_dir)
    if settings.use_cache:
        if batch.is_complete:
            results.store(key, replace(result, tree=Tree(())), _whole_tree(tree, batch.answers))
        cache.trim(cache.cache_folder())
    return result


def _whole_tree(tree: Tree, parts: list[Answers]) -> Answers:
    """One digest answers all questions about the tree's files at once, and much sooner than they could be asked."""
    own = set(tree.files)
    others = {
        (kind, path): answer
        for answers in parts
        for (kind, path), answer in answers.tree.items()
        if kind in ("stamp", "is_ignored", "is_in_repository") or (kind in ("digest", "includes") and path not in own)
    }
    flags = {path: own_flags for answers in parts for path, own_flags in answers.flags.items()}
    return Answers({("whole_digest", ""): tree.whole_digest(""), **others}, flags)
