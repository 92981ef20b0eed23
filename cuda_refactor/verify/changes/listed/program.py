"""Goes through all that a patch changes in a program, and yields what is of no listed kind."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from cuda_refactor.program.library import is_pure_name
from cuda_refactor.runtime.runner.job import INCONCLUSIVE, Problem

from ..arrays import NewArrays
from ..definitions import OPERATOR, Definition, Sort
from ..effects import only_in
from ..outline import Outline
from ..statements import allocates, statements
from .addresses import follow
from .checks import Checks, Refusal, Roots
from .device import Device
from .files import changes_outside_functions
from .host import compare_hosts, is_always_launched_with_bytes
from .kernels import DeviceChange

_ALLOCATOR = ("malloc", "free", "new", "delete")


def needs_clean_sanitizer(before: Outline, after: Outline) -> bool:
    """Only the sanitizer watches the shared memory, workspace and heap blocks that a patch brings in or resizes."""
    old = {statement.texts for each in before.functions for statement in statements(each.body)}
    changed = only_in(after, before)
    new = [statement for each in changed for statement in statements(each.body) if statement.texts not in old]
    arrays = NewArrays(before, after)
    declared = (array for each in after.functions if arrays.may_be_in(each) for array in arrays.declared_in(each))
    if any(
        "__shared__" in each.texts or allocates(each.tokens) for each in (*new, *(each.statement for each in declared))
    ):
        return True
    has_dynamic_bytes = any(("extern", "__shared__") in pairwise(each.texts) for each in after.own)
    return has_dynamic_bytes and any(each.sort is not Sort.FUNCTION or not after.is_on_device(each) for each in changed)


def unlisted_changes(before: Outline, after: Outline) -> list[Problem]:
    obstacles = [_problem(f"the diff is not the tool's own, and the program {each}") for each in _obstacles(after)]
    return _compare(before, after)[0] + obstacles[:1]


def _obstacles(outline: Outline) -> Iterator[str]:
    """With any of these, tokens no longer say what a statement does."""
    for each in outline.own:
        text, is_macro = " ".join(each.texts), each.sort is Sort.MACRO
        if OPERATOR in each.words:
            yield "overloads an operator"
        if "##" in each.words:
            yield "pastes tokens"
        if each.sort is Sort.OTHER and not each.body and re.search(r"&(?: \w+)?$", text):
            yield "has a reference as a member or a type"
        if is_macro and re.search(r"\b(?:malloc|free)\b(?! \()", text):
            yield f"has the macro `{each.names[0]}` for the allocator"
        lambdas = re.findall(r"(\w+) = \[", text)
        if lambdas and not each.words.isdisjoint(("__global__", "__device__")):
            yield "names a lambda in device code"
        names = (*each.names, *lambdas)
        yield from (f"defines its own `{name}`" for name in names if is_pure_name(name) or name in _ALLOCATOR)


def needed_checks(before: Outline, after: Outline) -> Checks:
    """Of an unlisted change they cover the new arrays, and so can still refute it."""
    return _compare(before, after)[1]


def _compare(before: Outline, after: Outline) -> tuple[list[Problem], Checks]:
    problems = list(map(_problem, changes_outside_functions(before, after)))
    devices, arrays = (Device(before), Device(after)), NewArrays(before, after)
    roots = {
        each: Roots({array.name.text for array in arrays.declared_in(each)})
        for each in after.functions
        if each in after.own and arrays.may_be_in(each) and _is_device_code(devices[1], each)
    }
    old, new = ([each for each in side.functions if each in side.own] for side in (before, after))
    if [each.names for each in old] != [each.names for each in new]:
        problems.append(_problem("the patch adds, removes or moves a function"))
        old = new = []
    pairs = [pair for pair in zip(old, new, strict=True) if pair[0].texts != pair[1].texts]
    sized: set[str] = set()
    for twin, function in sorted(pairs, key=lambda pair: not _is_device_code(devices[1], pair[1])):
        name, is_on_device = function.names[0], _is_device_code(devices[1], function)
        try:
            if is_on_device:
                change = DeviceChange(devices, twin, function)
                roots[function] = change.roots
                sized |= {name} if change.has_dynamic_memory else set()
            else:
                compare_hosts(devices, twin, function, sized)
        except Refusal as refusal:
            what = "where its buffers lie" if is_on_device else "what its launches get"
            kernels = after.kernels_running(function) if is_on_device else []
            problems.append(_problem(f"the patch changes more of `{name}` than {what} ({refusal})", kernels))
    for kernel in (each for each in sorted(sized) if not is_always_launched_with_bytes(after, each)):
        problems.append(_problem(f"a launch of `{kernel}` may have no bytes for its new shared memory", [kernel]))
    checks = follow(devices[1], roots)
    problems += [_problem(text, after.kernels_running(function)) for function, text in dict.fromkeys(checks.refusals)]
    return problems, checks


def _is_device_code(device: Device, function: Definition) -> bool:
    outline = device.outline
    return outline.is_on_device(function) and bool(
        outline.kernels_running(function) or not device.is_for_host(function)
    )


def _problem(text: str, kernels: Iterable[str] = ()) -> Problem:
    return Problem(INCONCLUSIVE, f"{text}, which no run can show safe", tuple(kernels))
