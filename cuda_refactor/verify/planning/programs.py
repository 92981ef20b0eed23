"""Works out which programs a change belongs to."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cuda_refactor.project.folders import CUDA_SUFFIXES, HOST_SUFFIXES, distance
from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from ..changes.definitions import Definition, Sort, definitions

COMPILED_SUFFIXES = CUDA_SUFFIXES + HOST_SUFFIXES
_SMALL_BUILD = 100


@dataclass(frozen=True)
class Target:
    path: str
    """The file with `main`, or else the first of those that a driver must run."""
    has_main: bool
    changed: tuple[str, ...]
    """The compiled files that the change reaches, and for a driver those with the kernels that they launch."""
    companions: tuple[str, ...]
    """Files without `main` that it may need to link."""

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([self.path, *self.changed]))


def targets(tree: Tree, changed_paths: Iterable[str], recorded: Collection[str], ignores_main: bool) -> list[Target]:
    """`recorded` are the files of the compilation database."""
    reached: dict[str, list[str]] = {}
    orphans: list[str] = []
    for root in sorted({root for path in changed_paths for root in tree.units_of(path)}):
        mains = [] if ignores_main else _mains(tree, root)
        for main in mains:
            reached.setdefault(main, []).append(root)
        if not mains:
            orphans.append(root)
    found = [
        Target(main, True, tuple(roots), _companions(tree, [main, *roots], recorded)) for main, roots in reached.items()
    ]
    groups = _groups(tree, orphans)
    return found + [Target(group[0], False, (*group, *_kernel_files(tree, group)), ()) for group in groups]


def driven_files(tree: Tree, target: Target) -> list[str]:
    """Those that a generated driver needs, to stand in for the target's `main`."""
    return list(dict.fromkeys([*target.changed, *_kernel_files(tree, list(target.changed))]))


def _companions(tree: Tree, roots: list[str], recorded: Collection[str]) -> tuple[str, ...]:
    """Those beside the roots, those named like a header which the roots include, and the rest of a small build."""
    folders = {Path(root).parent for root in roots}
    stems = {Path(path).stem for root in roots for path in tree.closure(root)[1:]}
    compiled = [path for path in tree.files if path.lower().endswith(COMPILED_SUFFIXES) and path not in roots]
    namesakes = sorted(
        (path for path in compiled if Path(path).stem in stems), key=lambda path: -distance(roots[0], path)
    )
    found = [path for path in compiled if Path(path).parent in folders]
    found += {Path(path).stem: path for path in namesakes}.values()
    found += [path for path in compiled if path in recorded] if len(recorded) <= _SMALL_BUILD else []
    return tuple(path for path in dict.fromkeys(found) if tree.units_of(path) == [path] and not tree.defines_main(path))


def _exported(tree: Tree, path: str) -> list[Definition]:
    """`TEST(suite, name) {` looks like a function, but is the use of a macro."""
    functions = [each for each in definitions(tree.source(path)) if each.sort is Sort.FUNCTION]
    return [each for each in functions if not each.is_marked("static") and each.texts[1] != "("]


def _defined(tree: Tree, path: str) -> set[str]:
    return {each.names[0] for each in _exported(tree, path)}


@lru_cache(256)
def _used_words(source: SourceFile) -> frozenset[str]:
    """Not those of prototypes and comments: to include a header is not to use all that it declares."""
    return frozenset(word for each in definitions(source) for word in each.words)


def _users(tree: Tree, root: str, only_kernels: bool = False) -> list[str]:
    """The compiled files that name a function of `root`: the nearest, and those that share a header with it."""
    named: dict[str, set[str]] = {}
    for function in _exported(tree, root):
        for path in tree.containing(function.names[0]) if not only_kernels or function.is_kernel else ():
            for unit in tree.units_of(path) if function.names[0] in _used_words(tree.source(path)) else ():
                named.setdefault(unit, set()).add(function.names[0])
    found = [path for path in sorted(named) if path != root and path.lower().endswith(COMPILED_SUFFIXES)]
    nearest = min((distance(root, path) for path in found), default=0)
    found = [path for path in found if distance(root, path) == nearest or {*tree.closure(path)} & {*tree.closure(root)}]
    return [path for path in found if not all(_has_nearer_home(tree, name, path, root) for name in named[path])]


def _has_nearer_home(tree: Tree, name: str, user: str, root: str) -> bool:
    """Trees hold copies of files, and a program links with the nearest."""
    nearer = [path for path in tree.containing(name) if distance(user, path) < distance(user, root)]
    rivals = [path for path in nearer if path.lower().endswith(COMPILED_SUFFIXES) and not tree.defines_main(path)]
    return any(name in _defined(tree, path) for path in (user, *rivals))


def _mains(tree: Tree, root: str) -> list[str]:
    """The nearest files with `main` that use it, directly or through other files."""
    reached = [root]
    for path in reached:
        reached += [] if tree.defines_main(path) else [user for user in _users(tree, path) if user not in reached]
    mains = [path for path in reached if tree.defines_main(path)]
    nearest = min((distance(root, path) for path in mains), default=0)
    return [path for path in mains if distance(root, path) == nearest]


def _groups(tree: Tree, roots: list[str]) -> list[list[str]]:
    """Kernels go with the changed files that launch them."""
    groups = [[root] for root in roots]
    for root in roots:
        for user in (path for path in _users(tree, root, only_kernels=True) if path in roots):
            first, second = (next(group for group in groups if path in group) for path in (root, user))
            if first is not second:
                first += second
                groups.remove(second)
    return groups


def _kernel_files(tree: Tree, roots: list[str]) -> list[str]:
    """The nearest other files that define the kernels which these launch."""
    found = []
    for root in roots:
        tokens = tree.source(root).tokens
        launched = {token.text for token in tokens.all if launch_brackets(tokens, tokens.after(token))}
        for name in sorted(
            launched - {name for own in roots for path in tree.closure(own) for name in _defined(tree, path)}
        ):
            homes = [
                path for path in tree.containing(name) if path.endswith(CUDA_SUFFIXES) and name in _defined(tree, path)
            ]
            found += sorted(homes, key=lambda path: distance(root, path))[:1]
    return [path for path in dict.fromkeys(found) if path not in roots]
