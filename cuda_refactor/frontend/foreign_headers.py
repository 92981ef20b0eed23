"""The headers that a parse depends on, other than those that the tree's include lines lead to."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cuda_refactor.project.disk import header_name
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .arguments import STUBS, environment_folders, system_folders
from .translation import Translation


def note_foreign_headers(parsed: Translation, sources: Mapping[str, SourceFile], flags: ParseFlags, tree: Tree) -> None:
    """Tells the tree, so that a cached result is dropped when such a header appears or changes."""
    for path in possible_headers(sources.values(), flags, tree):
        tree.stamp(path)
    for path in (*flags.forced_includes, *parsed.included_files):
        if path not in sources and not path.startswith(str(STUBS)):
            tree.stamp(str(Path(path).absolute()))


def possible_headers(sources: Iterable[SourceFile], flags: ParseFlags, tree: Tree) -> Iterator[str]:
    """Where their include lines may lead, other than to the file that the tree has for each."""
    named = (*flags.include_dirs, *flags.package_dirs, *environment_folders())
    for source in sources:
        folder, targets = os.path.dirname(source.path), tree.includes(source.path)  # noqa: PTH120
        for name in (header_name(line.rest) for line in source.skim.includes):
            beside = os.path.normpath(os.path.join(folder, name))  # noqa: PTH118
            if targets.get(name) != beside:
                yield beside  # it may appear, or be a link that comes to lead elsewhere
            others = () if name in targets else (*flags.toolkit_dirs, *system_folders())
            yield from (each + os.sep + name for each in (*named, *others))
