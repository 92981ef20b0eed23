"""Barriers between blocks that are made by hand. They hang unless all blocks are on the device at once."""

from collections.abc import Iterator

from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.ir.paths import exits_of, reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import Storage
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import is_atomic
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..memory.pointers.graph import is_block_pointer
from .guards import deciders
from .running import code_run_by

_WAITS = ("wait", "acquire", "arrive_and_wait")
_ATOMIC_LOADS = ("load", "__ldcg", "__ldcv", "try_wait", "compare_exchange_weak", "compare_exchange_strong")


@memoised
def doubt_about_waiting(program: Program, kernel: Function) -> str | None:
    """More shared memory or registers a block mean fewer blocks at a time."""
    for function in program.reach(kernel).functions:
        for wait in _waits(program, body_of(program, function)):
            return f"assumes that the blocks which wait for `{wait.text}` still fit the device all at once"
    return None


def _waits(program: Program, body: Body) -> Iterator[Node]:
    for call in (each for each in body.instructions if isinstance(each, ir.Call)):
        if call.receiver and call.origin.name in _WAITS and not _is_in_shared_memory(call.receiver.value):
            yield call.origin
    for region, tests in _cycles(body):
        is_fenced = len(region.children) != 4 and any(
            map(_makes_loads_repeat, code_run_by(program, region))
        )  # no `for`
        for test in tests:
            inputs = [each for each in _inputs(program, body, test, region) if not _loads_block_buffer(body, each)]
            if any(_polls(each) or (is_fenced and _loads_global_memory(each)) for each in inputs):
                yield test.condition.origin


def _cycles(body: Body) -> Iterator[tuple[Node, list[ir.Branch]]]:
    """Each loop with the tests that can end it. A `goto` may make a loop anywhere in its function."""
    for loop in body.loops.values():
        ends = [*filter(None, [loop.test]), *exits_of(body, loop)]
        tests = [each for end in ends for each in (end, *deciders(body, end.block)) if loop.contains(each.block)]
        yield loop.origin, [each for each in dict.fromkeys(tests) if isinstance(each, ir.Branch)]
    if body.function.has_unknown_flow:
        branches = (each for each in body.instructions if isinstance(each, ir.Branch) and not each.block.loop)
        yield body.function.root, [each for each in branches if each in reachable_after(each)]


def _makes_loads_repeat(instruction: ir.Instruction) -> bool:
    name = instruction.origin.name if isinstance(instruction, ir.Call) else ""
    return name.startswith(("__threadfence", "__nanosleep")) or name == "atomic_thread_fence"


def _root(address: ir.Instruction) -> ir.Instruction:
    while isinstance(address, ir.Field | ir.Index | ir.Convert):
        address = address.operands[0]
    return address


def _is_in_shared_memory(address: ir.Instruction) -> bool:
    root = _root(address)
    return isinstance(root, ir.Global) and root.variable.storage is Storage.SHARED


def _loads_block_buffer(body: Body, load: ir.Instruction) -> bool:
    """Through a `__shared__` pointer that only this function's allocations set."""
    pointer = _root(load.address) if isinstance(load, ir.Load) else None
    holder = pointer.address if isinstance(pointer, ir.Load) else None
    if not isinstance(holder, ir.Global) or not is_block_pointer(holder.variable):
        return False
    stores = (each for each in body.instructions if isinstance(each, ir.Store) and isinstance(each.address, ir.Global))
    values = [each.value for each in stores if each.address.origin.variable is holder.variable]
    return bool(values) and all(isinstance(ir.without_conversions(each), ir.Alloc) for each in values)


def _loads_global_memory(load: ir.Instruction) -> bool:
    return (
        isinstance(load, ir.Load)
        and not isinstance(_root(load.address), ir.Local)
        and not _is_in_shared_memory(load.address)
    )


def _inputs(program: Program, body: Body, test: ir.Branch, region: Node) -> list[ir.Instruction]:
    """Of the condition, of what it calls, and of what the loop assigns to its variables."""
    changes: dict[int, list[ir.Instruction]] = {}
    for each in body.code_of(region):
        targets = [each.address] if isinstance(each, ir.Store) else each.operands if isinstance(each, ir.Call) else []
        for root in (root for root in map(_root, targets) if isinstance(root, ir.Local | ir.Global)):
            changes.setdefault(root.slot, []).append(each)

    def sources(value: ir.Instruction) -> list[ir.Instruction]:
        return changes.get(value.slot, []) if isinstance(value, ir.Local | ir.Global) else value.operands

    own = reachable([test.condition], sources)
    return own + [each for call in own if isinstance(call, ir.Call) for each in code_run_by(program, call.origin)]


def _polls(instruction: ir.Instruction) -> bool:
    """A read of what another block may write meanwhile. A lock or a queue of work waits for no other block."""
    node = instruction.origin
    match instruction:
        case ir.Load(address):
            return instruction.type.volatile and not _is_in_shared_memory(address)
        case ir.Call() if instruction.operands and not instruction.implicit:
            if _is_in_shared_memory((instruction.receiver or instruction.arguments[0]).value):
                return False
            if is_atomic(node) and len(instruction.arguments) > 1:
                is_zero = node.name != "atomicExch" and ir.is_zero(instruction.arguments[1].value)
                return node[1].text == node[-1].text if node.name == "atomicCAS" else is_zero
            return node.name in _ATOMIC_LOADS
    return isinstance(instruction, ir.Unknown) and instruction.description == "inline assembly"
