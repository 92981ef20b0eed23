"""Works out which programs a change belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuda_refactor.project.tree import CUDA_SUFFIXES, HOST_SUFFIXES, Tree, distance


@dataclass(frozen=True)
class Target:
    path: str
    """The file with `main`, or else one that can only be compiled."""
    has_main: bool
    changed: tuple[str, ...]
    """The compiled files that the change reaches."""
    companions: tuple[str, ...]
    """Files without `main` that it may need to link."""


def targets(tree: Tree, changed_paths: Iterable[str]) -> list[Target]:
    compiled = [path for path in tree.files if path.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES) and tree.text(path)]
    reached: dict[str, list[str]] = {}
    for root in sorted({root for path in changed_paths for root in tree.units_of(path)}):
        for main in _mains(tree, root, compiled) or [root]:
            reached.setdefault(main, []).append(root)
    found = []
    for main, roots in reached.items():
        folders = {Path(path).parent for path in (main, *roots)}
        beside = [path for path in compiled if Path(path).parent in folders and tree.units_of(path) == [path]]
        companions = tuple(path for path in beside if not tree.defines_main(path))
        found.append(Target(main, tree.defines_main(main), tuple(roots), companions))
    return found


def _mains(tree: Tree, root: str, compiled: list[str]) -> list[str]:
    """The file itself, or the nearest files with `main` if they lie beside it or share a header with it."""
    if tree.defines_main(root):
        return [root]
    near = [
        path
        for path in compiled
        if "main" in tree.text(path)
        and (Path(path).parent == Path(root).parent or set(tree.closure(path)) & set(tree.closure(root)))
        and tree.defines_main(path)
    ]
    nearest = min((distance(root, path) for path in near), default=0)
    return [path for path in near if distance(root, path) == nearest]
