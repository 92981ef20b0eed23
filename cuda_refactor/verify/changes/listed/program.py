"""Goes through all that a patch changes in a program, and yields what is of no listed kind."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat
from pathlib import Path

from cuda_refactor.program.library import is_pure_name
from cuda_refactor.project.source import SourceFile
from cuda_refactor.rewrite.pasting import is_pasted
from cuda_refactor.rewrite.support import SUPPORT_HEADER
from cuda_refactor.runtime.runner.job import INCONCLUSIVE, Problem

from ..arrays import NewArrays
from ..definitions import Definition, Sort
from ..effects import only_in
from ..outline import SUPPORT_HEADERS, Outline
from ..statements import allocates, statements
from .addresses import follow
from .checks import Checks
from .device import Device
from .expressions import CHANGE, KEYWORD
from .footprint import Footprint
from .host import changes_more_than_launches, is_launched_without_bytes
from .kernels import DeviceChange

_SPECIAL = re.compile(
    r"__\w+|static|extern|volatile|asm|const_cast|union|alignas|mutable|virtual|operator|noexcept|cuda_refactor"
)
_MAY_COME = re.compile(r"__(?:device|host|shared|launch_bounds|align)__|__sync(?:threads|warp)|alignas")
_MAY_GO = re.compile(r"__(?:shared|launch_bounds|restrict)__|__restrict|__sync(?:threads|warp)|__builtin_assume")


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


def unlisted_changes(before: Outline, after: Outline, are_buffers_distinct: bool = False) -> Iterator[Problem]:
    """If no launch gets a buffer twice, a program in which nothing overlaps a kernel can read its inputs in any way."""
    yield from map(_problem, _outside_functions(before, after, [*only_in(before, after), *only_in(after, before)]))
    devices, changes = (Device(before), Device(after)), []
    arrays, is_steady = NewArrays(before, after), are_buffers_distinct and not devices[1].may_overlap
    for name in dict.fromkeys(each.names[0] for each in (*before.functions, *after.functions)):
        old, new = (_functions(side, name) for side in (before, after))
        if len(old) != len(new) and any(name in each.words for each in (before if new else after).own):
            yield _problem(f"the patch adds or removes an overload of `{name}`")
    for twin, function in _affected_pairs(before, after):
        if _is_device_code(devices[1], function):
            own = list(arrays.declared_in(function))
            changes.append(DeviceChange(devices, twin, function, own))
            for kernel in after.kernels_running(function) if any(each.is_dynamic for each in own) else ():
                if is_launched_without_bytes(after, kernel):
                    yield _problem(f"a launch of `{kernel}` has no bytes for its new shared memory", [kernel])
            texts = chain(_special_words(twin, function), changes[-1].unlisted(is_steady))
            yield from (_problem(text, after.kernels_running(function)) for text in islice(texts, 1))
        elif twin and changes_more_than_launches(devices, (twin, function), are_buffers_distinct):
            name = function.names[0]
            yield _problem(f"the patch changes more of the host function `{name}` than what its launches get")
    for function, text in dict.fromkeys(follow(devices[1], {each.function: each.roots for each in changes}).refusals):
        yield _problem(text, after.kernels_running(function))


def needed_checks(before: Outline, after: Outline) -> tuple[Checks, dict[Definition, set[str]]]:
    """The checks of the diff's own buffers, and the inputs that each kernel only reads."""
    devices, arrays = (Device(before), Device(after)), NewArrays(before, after)
    changes = [
        DeviceChange(devices, twin, function, list(arrays.declared_in(function)))
        for twin, function in _affected_pairs(before, after)
        if _is_device_code(devices[1], function)
    ]
    checks = follow(devices[1], {each.function: each.roots for each in changes})
    return checks, {each: Footprint(devices[1], each, {}).plain_inputs() for each in after.kernels.values()}


def _functions(outline: Outline, name: str) -> list[Definition]:
    return [each for each in outline.named(name) if each.sort is Sort.FUNCTION]


def _affected_pairs(before: Outline, after: Outline) -> Iterator[tuple[Definition | None, Definition]]:
    """Each function that may do something else, after what it was."""
    affected = _affected(after, [*only_in(before, after), *only_in(after, before)])
    for name in dict.fromkeys(each.names[0] for each in after.functions if each.names[0] in affected):
        yield from zip(chain(_functions(before, name), repeat(None)), _functions(after, name), strict=False)


def _is_device_code(device: Device, function: Definition) -> bool:
    outline = device.outline
    return outline.is_on_device(function) and bool(
        outline.kernels_running(function) or not device.is_for_host(function)
    )


def _problem(text: str, kernels: Iterable[str] = ()) -> Problem:
    return Problem(INCONCLUSIVE, f"{text}, which no run can show safe", tuple(kernels))


def _affected(outline: Outline, changed: list[Definition]) -> set[str]:
    """A function can compute an index, or a size, with another that has changed."""
    found = {name for each in changed for name in each.names}
    while fresh := {name for each in outline.own if not found.isdisjoint(each.words) for name in each.names} - found:
        found |= fresh
    return found


def _special_words(twin: Definition | None, function: Definition) -> Iterator[str]:
    """Qualifiers and intrinsics make promises to the compiler, or change what is shared."""

    def count(texts: Iterable[str]) -> Counter[str]:
        words = (word for word, after in pairwise(texts) if (word, after) != ("extern", "__shared__"))
        return Counter(word for word in words if _SPECIAL.fullmatch(word) and not is_pure_name(word))

    new_head = [token.text for token in function.head if token.text in ("static", "__forceinline__")]
    old, new = count(twin.texts) if twin else Counter(new_head), count(function.texts)
    name = function.names[0]
    yield from (f"the patch adds `{word}` to `{name}`" for word in new - old if not _MAY_COME.fullmatch(word))
    yield from (f"the patch takes `{word}` from `{name}`" for word in old - new if not _MAY_GO.fullmatch(word))


def _outside_functions(before: Outline, after: Outline, changed: list[Definition]) -> Iterator[str]:
    for each in changed:
        if each.sort is not Sort.FUNCTION and not _is_constant(after if each in after.own else before, each):
            yield f"the patch changes `{' '.join(each.texts[:6])}` outside any function"
    constants = after.standing_for(name for each in changed if each.sort is not Sort.FUNCTION for name in each.names)
    for each in (each for each in after.own if each.sort is not Sort.FUNCTION and constants & each.words):
        if not _is_constant(after, each):
            yield f"the patch changes a constant in `{' '.join(each.texts[:6])}`, outside any function"
    functions = {each.names[0] for each in changed if each.sort is Sort.FUNCTION}
    for path in (path for path in after.sources if path.endswith(SUPPORT_HEADER) or not path.endswith(SUPPORT_HEADERS)):
        old, new = (_between_definitions(side, path, functions) for side in (before, after))
        if old != new:
            yield f"the patch changes a directive or a declaration of {Path(path).name}"


def _is_constant(outline: Outline, definition: Definition) -> bool:
    """A number that the program's own code uses. Those uses are compared by their meaning."""
    texts, name = definition.texts, definition.names[0] if definition.names else ""
    is_variable = not definition.body and "=" in texts and not {"const", "constexpr"}.isdisjoint(texts)
    value = texts[1:] if definition.sort is Sort.MACRO else texts[texts.index("=") + 1 :] if is_variable else ()
    words = [word for word in value if word.isidentifier() and not KEYWORD.fullmatch(word)]
    is_number = all(outline.named(word) and all(each.is_value for each in outline.named(word)) for word in words)
    is_plain = not any(CHANGE.fullmatch(word) or word in (";", "{", "[") or word[0] == '"' for word in value)
    is_used = any(name in each.words for each in outline.own if each is not definition) and name[:2] != "__"
    return any(word[0].isdigit() or word in words for word in value) and is_number and is_plain and is_used


def _between_definitions(outline: Outline, path: str, changed: set[str]) -> list[str]:
    """The rest of a file, apart from harmless directives and the prototypes of the `changed` functions."""
    source = outline.sources.get(path)
    if source is None:
        return []
    taken = {token for each in outline.files[path] if each in outline.own for token in (*each.head, *each.body)}
    rest = [each for each in source.tokens.all if each not in taken and not is_pasted(source, each.start)]
    text = " ".join(token.text for token in rest if token.directive < 0 or path.endswith(SUPPORT_HEADER))
    pieces = (piece.strip() for piece in re.split(r"(?<=[;{}])", text))
    tests = (line for each in outline.sources.values() for line in each.tokens.directives() if len(line) > 2)
    tested = {token.text for line in tests if line[1].text.startswith(("if", "elif")) for token in line[2:]}
    kept = [each for each in pieces if not (each.endswith(") ;") and changed.intersection(each.split()))]
    return [*(each for each in kept if each.strip(";")), *_directives(source, tested)]


def _directives(source: SourceFile, tested: set[str]) -> Iterator[str]:
    """One that chooses code comes with the words after it, so that it cannot move."""
    tokens = source.tokens
    lines = [line for line in tokens.directives() if len(line) > 1 and not is_pasted(source, line[0].start)]
    for line in lines:
        texts = tuple(token.text for token in line)
        is_include = texts[1:3] == ("include", "<") or texts[-1].rstrip('"').endswith(SUPPORT_HEADERS)
        is_tested = texts[1] != "define" or texts[2] in tested
        if is_tested and texts[1:3] != ("pragma", "unroll") and not is_include:
            is_inside = tokens.enclosing(line[0]).text and texts[1] != "pragma"
            around = (tokens.after(line[-1], step).text for step in range(1, 4) if is_inside)
            yield " ".join((*texts, *around))
