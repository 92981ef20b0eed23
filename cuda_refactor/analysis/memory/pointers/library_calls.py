"""What library functions do with a pointer."""

import re
from functools import partial

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type
from cuda_refactor.program.library import Use, library_function
from cuda_refactor.program.library_calls import (
    DEALLOCATORS,
    MAXIMA,
    MINIMA,
    doubt_about_algorithm,
    is_pure,
    is_sequential_algorithm,
    printed_as,
)

from ...obstacles import Obstacle
from ..access import Access, access
from .flow import HEAP_ALIGNMENT, POINTER, Path
from .tracker import PointerTracker

_ALIGNMENT_ARGUMENTS = {"__builtin_assume_aligned": 1, "__pipeline_memcpy_async": 2}
_SPAN_MEMBER = re.compile(r"(?:cuda::)?std::(?:\w+::)*span::[^:]+")
_IN_SPAN: Path = (".data", *POINTER)
_SPAN_RESULTS: dict[str, Path] = {
    **dict.fromkeys(("operator[]", "front", "back"), ()),
    **dict.fromkeys(("first", "last", "subspan"), _IN_SPAN),
    "data": POINTER,
}


def follow_library_call(tracker: PointerTracker, call: Node, argument: Node, path: Path) -> None:
    name = call.name or (call.callee.name if call.callee else "")
    if name == "swap" and len(call.children) == 2:
        other = call[1 - argument.position]
        if path:
            tracker.flow.overwrites_holder = True
            tracker.merges.append((other, partial(PointerTracker.store, target=argument, path=path)))
            tracker.store(other, path)
        tracker.touch(argument, reads=not path, writes=not path)
    elif name in ("move", "forward"):
        tracker.follow(call, path)
    elif name in DEALLOCATORS:
        tracker.flow.frees += [call] * (path == POINTER)
    elif name == "cudaMalloc":
        tracker.merges.append((call, partial(PointerTracker.through, pointer=argument, path=path)))
    elif not path and name in MINIMA + MAXIMA and call.callee and "std" in call.callee.qualified_name:
        tracker.touch(argument, reads=True, writes=False)
        tracker.follow(call, ())
    elif not path and (is_pure(call) or access(tracker.program, argument) is Access.READ):
        tracker.touch(argument, reads=True, writes=False)
    elif not path and name.startswith("operator") and name != "operator&" and library_function(call.callee):
        tracker.touch(argument, reads=True, writes=True)
    elif path and _is_span(call):
        _with_span(tracker, call, argument, path)
    elif path == POINTER:
        _with_pointer(tracker, call, argument, name)
    else:
        tracker.escape(f"it is passed to `{name}`, which may keep it", call)


def _is_span(call: Node) -> bool:
    return call.callee is not None and bool(_SPAN_MEMBER.fullmatch(call.callee.qualified_name))


def _with_span(tracker: PointerTracker, call: Node, argument: Node, path: Path) -> None:
    """A span is a pointer and a length."""
    if call.kind is Kind.CONSTRUCT and path in (POINTER, _IN_SPAN):
        tracker.follow(call, _IN_SPAN)
    elif argument is call.receiver and path == _IN_SPAN and call.name in _SPAN_RESULTS:
        tracker.follow(call, _SPAN_RESULTS[call.name])
    elif argument is not call.receiver or call.name not in ("size", "size_bytes", "empty"):
        tracker.escape(f"it is passed to `{call.name}`, which may keep it", call)


def _with_pointer(tracker: PointerTracker, call: Node, argument: Node, name: str) -> None:
    tracker.flow.lends.append(call)
    known = library_function(call.callee)
    use = known.use_of(argument.position) if known else Use.KEEPS
    if known is None or use is Use.KEEPS or (known.is_algorithm and not is_sequential_algorithm(call)):
        reason = f"it is passed to `{name}`, which may keep it or hand it to another thread"
        tracker.pass_to_unknown(call, name, POINTER, reason)
        return
    if use is not Use.NOTHING:
        tracker.touch(call, reads=use is not Use.WRITES, writes=use not in (Use.READS, Use.FORMATS))
    if name in _ALIGNMENT_ARGUMENTS:
        given = call[_ALIGNMENT_ARGUMENTS[name]].value
        tracker.flow.alignment = max(tracker.flow.alignment, given or HEAP_ALIGNMENT)
    if use is Use.FORMATS and printed_as(argument) != "s":  # a string is copied at the call
        remedy = "print its elements, or pass it for a %s"
        tracker.flow.escapes.append(Obstacle("`printf` may print its address, which would change", call, remedy))
    if use is Use.UPDATES_ATOMICALLY:
        tracker.flow.atomics.append(call)
    if known.needs_global_memory or (use is Use.UPDATES_ATOMICALLY and _is_vector(type_of(argument).pointee)):
        tracker.flow.global_only.append(call)
    if known.is_algorithm:
        tracker.flow.doubts.append(doubt_about_algorithm(call))
    if known.may_return_pointer and (known.is_algorithm or use is not Use.READS):
        tracker.follow(call, POINTER)


def _is_vector(element: Type) -> bool:
    """Atomics on `float2` and `float4` exist for global memory alone."""
    return element.canonical in ("float2", "float4")
