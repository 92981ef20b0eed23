"""Checks each access to a hand-written diff's own buffers against its extent, which follows every pointer."""

from collections.abc import Iterator

from ..changes.definitions import Code, Definition
from ..changes.listed.addresses import is_library_call
from ..changes.listed.checks import Check, Checks, Extent, Operand, Source
from ..changes.listed.declarations import argument_spans, parameters
from ..changes.listed.expressions import calls
from ..changes.outline import Outline
from .watching import FileEdit

_ELSEWHERE = Extent(Source.ELSEWHERE)


def extent_edits(outline: Outline, checks: Checks) -> Iterator[FileEdit]:
    for function, pointers in checks.pointers.items():
        passed = {name: at for at, name in enumerate(parameters(function)) if at in _positions(checks, function)}
        for name in sorted(pointers):
            value = _passed(passed[name]) if name in passed else _spelled(_ELSEWHERE)
            start = function.body[0].end
            yield function.source.path, (start, start, f" cuda_refactor_extent {_own(name)} = {value};")
    for check in checks.operands:
        yield from _around_operand(check)
    for path, source in outline.sources.items():
        if any(map(source.tokens.spelling, checks.positions)):
            yield from _with_extents(outline, path, checks)


def _positions(checks: Checks, function: Definition) -> set[int]:
    return checks.positions.get(function.names[0], set())


def _own(pointer: str) -> str:
    return f"cuda_refactor_extent_of_{pointer}"


def _passed(position: int) -> str:
    return f"cuda_refactor_extent_{position}"


def _spelled(extent: Extent) -> str:
    if extent.source is Source.POINTER:
        return _own(extent.text)
    if extent.source is Source.PART:
        return extent.text
    return f"CUDA_REFACTOR_{extent.source.name}" + (f"({extent.text})" if extent.text else "")


def _around_operand(check: Check) -> Iterator[FileEdit]:
    """Each ends with a bare `)`, so that it nests with the other edits in any order."""
    path, extent, start, end = check.function.source.path, _spelled(check.extent), check.first.start, check.last.end
    if check.operand is Operand.ARROW:
        yield path, (start, end, f"[CUDA_REFACTOR_INDEX({extent}, ({check.pointer}), 0)].")
        return
    if check.operand in (Operand.INDEX, Operand.BYTES):
        opening = f"{check.operand.name}({extent}, ({check.pointer})"
    elif check.operand in (Operand.ADDRESS, Operand.BOUND):
        opening = f"ADDRESS({extent}, {int(check.operand is Operand.ADDRESS)}"
    elif check.row:
        opening = f"POINT_TO_ROW({_own(check.pointer)}, {extent}, ({check.row.offset}), ({check.row.size})"
    else:
        opening = f"POINT({_own(check.pointer)}, {extent}"
    yield from ((path, (start, start, f" CUDA_REFACTOR_{opening}, ")), (path, (end, end, ")")))


def _with_extents(outline: Outline, path: str, checks: Checks) -> Iterator[FileEdit]:
    """They come first in every declaration and call, since default arguments come last."""
    code = Code(outline.sources[path].tokens.all)
    bodies = [range(each.body[0].start, each.body[-1].end) for each in outline.files[path] if each.body]
    for name, opener in calls(code, set()):
        positions, bracket = sorted(checks.positions.get(code.texts[name], ())), code.tokens[opener]
        if not positions or is_library_call(code, name):
            continue
        if any(bracket.start in each for each in bodies):
            added = [_spelled(checks.arguments.get((path, bracket, at), _ELSEWHERE)) for at in positions]
        else:
            added = [f"cuda_refactor_extent {_passed(at)}" for at in positions]
        has_more = bool(argument_spans(code, opener, code.end_of(opener)))
        yield path, (bracket.end, bracket.end, ", ".join(added) + ", " * has_more)
