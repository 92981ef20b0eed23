"""Whether code outside the tree can reach a function. A library does not know its callers."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from cuda_refactor.model.code import Function
from cuda_refactor.project.folders import CODE_SUFFIXES, CUDA_SUFFIXES, HOST_SUFFIXES, distance
from cuda_refactor.project.source import Span
from cuda_refactor.project.tree import Tree

from .outsiders import OtherUse

_PUBLIC_FOLDERS = {"include", "includes", "inc", "api", "public"}
_FUNCTION_HEAD = re.compile(r"(?<![^;{}])(?![^;{}(]*\b(?:if|for|while|switch|catch)\b)[^;{}]*(?=\{)")
_NOT_A_FUNCTION = re.compile(r"__\w+|decltype|sizeof|alignas|noexcept|defined")
_TRIES_A_LIBRARY = re.compile(r"test|example|sample|demo|bench|tutorial", re.IGNORECASE)


def exported_use(tree: Tree, function: Function, declarations: Iterable[Span], is_linkable: bool) -> OtherUse | None:
    """`is_linkable` is false for a template that only its own file can instantiate."""
    for name in sorted({function.name_span, *declarations}):
        if _is_public_header(tree, name.path):
            return _outside(name, f"{Path(name.path).name} may be there for others")
    for problem in function.unit.problems if function.name != "main" else ():
        comes_later = problem.span.path == function.source.path and problem.span.start > function.span.start
        is_missing = problem.message.endswith("file not found") and problem.span.path
        is_own = is_missing and tree.text(problem.span.path).startswith('"', problem.span.start)
        if is_own and (comes_later or not function.is_internal):
            return _outside(function.name_span, f"{problem.message.split()[0]} is missing, and may use it")
    if function.is_internal or function.name == "main" or not is_linkable:
        return None
    if function.has_c_linkage:
        return _outside(function.name_span, "it has C linkage")
    path = function.source.path
    if tree.defines_main(path) or _applications(tree, path):
        return None
    return _outside(function.name_span, "it is not static, and its program's `main` is not in sight")


def may_be_one_program(tree: Tree, first: str, second: str) -> bool:
    """False only if each file is plainly part of certain programs, and none has both."""
    own, other = (_programs_of(tree, path) for path in (first, second))
    return own is None or other is None or not own.isdisjoint(other)


def _programs_of(tree: Tree, path: str) -> set[str] | None:
    """Their files with `main`. None for a file that programs outside its own folder may use."""
    found = set()
    for root in tree.units_of(path):
        if tree.always_defines_main(root):
            found.add(root)
            continue
        folder = Path(root).parent
        mains = [main for main in tree.mains("") if Path(main).parent == folder]
        if not mains or not all(map(tree.always_defines_main, mains)) or _is_used_elsewhere(tree, root):
            return None
        found.update(mains)
    return found


def _is_used_elsewhere(tree: Tree, root: str) -> bool:
    """Whether another folder includes or names what the file defines, or what its neighbours do that call it."""
    users = [root]
    for user in users:
        if Path(user).parent != Path(root).parent:
            return True
        found = set(tree.includers(user))
        for name in () if tree.always_defines_main(user) else _defined_functions(tree, user):
            naming = [path for path in tree.containing(name) if path.lower().endswith(CODE_SUFFIXES)]
            with_twin = {Path(path).parent for path in naming if name in _defined_functions(tree, path)}
            found.update(path for path in naming if Path(path).parent not in with_twin - {Path(root).parent})
        users += sorted(found.difference(users))
    return False


def _defined_functions(tree: Tree, path: str) -> set[str]:
    return _names_in_heads(tree.source(path).skim.code)


@lru_cache(maxsize=1024)
def _names_in_heads(code: str) -> set[str]:
    names = re.findall(r"(\w+)\s*\(", " ".join(_FUNCTION_HEAD.findall(code)))
    return {name for name in names if not _NOT_A_FUNCTION.fullmatch(name)}


def _outside(span: Span, why: str) -> OtherUse:
    return OtherUse(span, f"open to callers outside the tree, as {why}", is_export=True)


def _is_public_header(tree: Tree, path: str) -> bool:
    """A header is private if it lies with an application's `main`, in a repository that shows the whole of it."""
    if path.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES) and not tree.includers(path):
        return False
    if tree.defines_main(path):
        return False
    owners = [main for main in _applications(tree, path) if distance(main, path) == 0]
    is_private = any(
        _PUBLIC_FOLDERS.isdisjoint(Path(_below_common_folder(path, main).lower()).parts) for main in owners
    )
    return not (is_private and tree.is_in_repository(path))


def _applications(tree: Tree, path: str) -> list[str]:
    """The files whose `main` can be linked with the code in `path`, other than its tests and examples."""
    roots = tree.units_of(path)
    mains = roots if all(map(tree.always_defines_main, roots)) else tree.mains("")
    return [main for main in mains if not _TRIES_A_LIBRARY.search(_below_common_folder(main, path))]


def _below_common_folder(path: str, other: str) -> str:
    return os.path.relpath(path, os.path.commonpath([Path(path).parent, Path(other).parent]))
