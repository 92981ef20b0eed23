"""What library functions do with a pointer."""

from functools import partial

from cuda_refactor.model.code import Node

from .. import library
from ..access import Access, access, type_of
from ..obstacles import Obstacle
from .flow import POINTER, Path
from .trail import Trail


def follow_library_call(trail: Trail, call: Node, argument: Node, path: Path) -> None:
    name = call.name or (call.callee.name if call.callee else "")
    if name == "swap" and len(call.children) == 2:
        other = call[1 - argument.position]
        if path:
            trail.flow.overwrites_holder = True
            trail.merges.append((other, partial(Trail.store, target=argument, path=path)))
            trail.store(other, path)
        trail.touch(argument, reads=not path, writes=not path)
    elif name in ("move", "forward"):
        trail.follow(call, path)
    elif name in library.DEALLOCATORS:
        trail.flow.frees += [call] * (path == POINTER)
    elif name == "cudaMalloc":
        trail.merges.append((call, partial(Trail.through, pointer=argument, path=path)))
    elif not path and name in library.MINIMA + library.MAXIMA and call.callee and "std" in call.callee.qualified_name:
        trail.touch(argument, reads=True, writes=False)
        trail.follow(call, ())
    elif not path and (library.is_pure(name) or access(trail.program, argument) is Access.READ):
        trail.touch(argument, reads=True, writes=False)
    elif not path and call.callee and type_of(argument).plain and name.startswith("operator") and name != "operator&":
        trail.touch(argument, reads=True, writes=True)
    elif path == POINTER:
        _with_pointer(trail, call, argument, name)
    else:
        trail.escape(f"it is passed to `{name}`, which may keep it", call)


def _with_pointer(trail: Trail, call: Node, argument: Node, name: str) -> None:
    trail.flow.lends.append(call)
    first = argument.position == 0
    if name.removeprefix("__builtin_") in ("memcpy", "memset", "memmove"):
        trail.touch(call, reads=not first, writes=first)
        if first:
            trail.follow(call, POINTER)
    elif name == "printf":
        trail.touch(call, reads=True, writes=False)
        if library.printed_as(argument) != "s":  # a string is copied at the call
            remedy = "print its elements, or pass it for a %s"
            trail.flow.escapes.append(Obstacle("`printf` may print its address, which would change", call, remedy))
    elif library.needs_global_address(name):
        trail.touch(call, reads=True, writes=not name.startswith("__ld"))
        trail.flow.global_only.append(call)
    elif library.is_atomic(name) and first:
        trail.touch(call, reads=True, writes=True)
        trail.flow.atomics.append(call)
    elif library.writes_through_pointers(name):
        trail.touch(call, reads=True, writes=True)
    elif library.is_sequential_algorithm(call):
        trail.flow.doubts.append(library.doubt_about_algorithm(call))
        trail.touch(call, reads=True, writes=not name.endswith(("element", "bound", "reduce", "find", "count")))
        trail.follow(call, POINTER)
    else:
        trail.escape(f"it is passed to `{name}`, which may keep it or hand it to another thread", call)
