"""Which statements free a piece of memory, and whether they can be removed with it."""

from functools import partial

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Node
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.model.types import TypeKind

from .calls import targets_of
from .cells import Action, Cell, Object, Region, overlap
from .flow import Flow
from .graph import PointsTo, node_at
from .solver import summary_of


def add_releases(graph: PointsTo, objects: set[Object], flow: Flow) -> None:
    releases = []
    for at in sorted(graph.effects, key=lambda instruction: instruction.index):
        freed = [(cell.object, effect.site) for cell, effect in graph.effects[at] if effect.action is Action.FREE]
        inner = [node_at(graph.program, site) for site in sorted({s for each, s in freed if each in objects and s})]
        if inner and (isinstance(at, ir.Free) or _only_frees(graph, at)):
            flow.frees.append(at.origin)
            releases.append(at)
            if isinstance(at, ir.Call):
                flow.inner_frees[at.origin] = inner
            if not objects.issuperset(each for each, _ in freed):
                reason = "the statement that frees it can also free other memory"
                flow.common_frees[at.origin] = Obstacle(reason, at.origin, "give the buffer a variable of its own")
            continue
        remedy = "free it in the function that allocates it, or in one that does nothing else"
        flow.common_frees |= {each: Obstacle(f"it is freed in `{each.function.name}`", each, remedy) for each in inner}
    for release in releases:
        if reader := _reader_of_cleared(graph, release, flow.frees, objects):
            reason = f"`{release.origin.name}` also clears a pointer to it, which can be read afterwards"
            flow.common_frees[release.origin] = Obstacle(reason, reader, "clear the pointer in the caller")


def _only_frees(graph: PointsTo, call: ir.Instruction) -> bool:
    """Such a call is a release like any other. It may also set the pointers to null."""
    targets = targets_of(graph.program, call) if isinstance(call, ir.Call) and not call.implicit else None
    if targets is None or not targets.complete or len(targets.functions) != 1:
        return False
    function = targets.functions[0]
    if len(graph.body.calls_at(call.origin)) > 1:  # a default argument runs code
        return False
    actions = {effect.action for _, effect in summary_of(graph.program, function).effects}
    is_plain = function.result.kind is TypeKind.VOID and not function.is_special
    return is_plain and actions <= {Action.READ, Action.FREE, Action.CLEAR, Action.ALIGN}


def _reader_of_cleared(
    graph: PointsTo, release: ir.Instruction, frees: list[Node], objects: set[Object]
) -> Node | None:
    effects = graph.effects[release]
    freed = {cell.object for cell, effect in effects if effect.action is Action.FREE}
    for cell in sorted({cell for cell, effect in effects if effect.action is Action.CLEAR}, key=repr):
        is_private = cell.object in objects or (
            cell.object.region is Region.LOCAL and not graph.is_exposed(cell.object)
        )
        if not is_private or (release.block.closure and cell.object not in freed):
            return release.origin
        for later in reachable_after(release, partial(_replaces, graph, cell, cell.object in freed)):
            reads = (each for each, effect in graph.effects_of(later) if effect.action is Action.READ)
            is_read = any(each.object == cell.object and overlap(each.fields, cell.fields) for each in reads)
            if is_read and not any(free.contains(later.origin) for free in frees):
                return later.origin
    return None


def _replaces(graph: PointsTo, cell: Cell, is_freed: bool, instruction: ir.Instruction) -> bool:
    if is_freed and isinstance(instruction, ir.Alloc | ir.Call):  # the next pass of a loop allocates it anew
        return any(each.object == cell.object for each in graph[instruction])
    if not isinstance(instruction, ir.Store | ir.Declare):
        return False
    base, fields = ir.split_fields(instruction.address)
    return isinstance(base, ir.Local) and base.slot == cell.object.key and cell.fields[: len(fields)] == fields
