"""Barriers between blocks that are made by hand. They hang unless all blocks are on the device at once."""

from collections.abc import Iterator

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_null
from cuda_refactor.model.types import Storage, TypeKind
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import is_atomic, library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..memory.access import changes
from ..memory.loads import is_load
from .cfg import escapes_from
from .hoisting import with_callees

_WAITS = ("wait", "acquire", "arrive_and_wait")


@memoised
def doubt_about_waiting(program: Program, kernel: Function) -> str | None:
    """More shared memory or registers a block mean fewer blocks at a time."""
    for function in program.reach(kernel).functions:
        waits = [
            call
            for call in function.calls
            if call.receiver and call.name in _WAITS and not _is_in_shared_memory(call[0])
        ]
        for loop in function.root.find(Kind.WHILE, Kind.DO, Kind.FOR, Kind.GOTO):
            is_fenced = loop.kind is not Kind.FOR and any(map(_makes_loads_repeat, with_callees(program, loop)))
            for condition in _exit_tests(loop):
                inputs = _inputs(program, condition, loop)
                if any(
                    _polls(node) or (is_fenced and is_load(node) and not _is_in_shared_memory(node)) for node in inputs
                ):
                    waits.append(condition)
        for wait in waits:
            return f"assumes that the blocks which wait for `{wait.text}` still fit the device all at once"
    return None


def _makes_loads_repeat(node: Node) -> bool:
    return library_name(node).startswith(("__threadfence", "__nanosleep")) or node.name == "atomic_thread_fence"


def _is_in_shared_memory(place: Node) -> bool:
    """Of an lvalue or its address. A shared variable in a subscript does not count."""
    while place.kind in (Kind.INDEX, Kind.MEMBER, Kind.CAST, Kind.UNARY) and place.children:
        place = place[0]
    variable = place.variable
    return variable is not None and variable.storage is Storage.SHARED and variable.type.kind is not TypeKind.POINTER


def _exit_tests(loop: Node) -> list[Node]:
    """A `goto` may be a loop of its own."""
    if loop.kind is Kind.GOTO:
        return [above[-3] for above in loop.ancestors() if above.kind is Kind.IF]
    body, own = (loop[0], loop[1]) if loop.kind is Kind.DO else (loop[-1], loop[-2 if loop.kind is Kind.WHILE else 1])
    jumps = [jump for jump in escapes_from(body) if jump.kind is not Kind.CONTINUE]
    return [
        own,
        *(above[-3] for jump in jumps for above in jump.ancestors() if above.kind is Kind.IF and body.contains(above)),
    ]


def _inputs(program: Program, condition: Node, loop: Node) -> list[Node]:
    """The nodes of the condition, of what it calls, and of what the loop assigns to its variables."""
    region = loop.function.root if loop.kind is Kind.GOTO else loop

    def sources(code: Node) -> Iterator[Node]:
        for variable in filter(None, (name.variable for name in code.find(Kind.NAME))):
            yield from (change.parent for change in changes(program, variable, region))
            if (declaration := region.function.declaration(variable)) and region.contains(declaration):
                yield declaration

    return [node for code in reachable([condition], sources) for node in with_callees(program, code)]


def _polls(node: Node) -> bool:
    """A read of what another block may write meanwhile. A lock or a queue of work waits for no other block."""
    if _is_in_shared_memory(node[0] if node.kind is Kind.CALL and node.children else node):
        return False
    name = library_name(node)
    if is_atomic(node) and len(node.children) > 1:
        return node[1].text == node[-1].text if name == "atomicCAS" else name != "atomicExch" and is_null(node[1])
    is_atomic_load = node.name in ("load", "__ldcg", "__ldcv", "try_wait") or node.name.startswith("compare_exchange")
    return node.type.volatile or node.kind is Kind.ASM or (node.kind is Kind.CALL and is_atomic_load)
