"""Launches that provably pass too few bytes."""

from cuda_refactor.analysis.flow import escapes_from
from cuda_refactor.analysis.guards import guards
from cuda_refactor.analysis.loops import counted_loop
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import is_launch_wide
from cuda_refactor.analysis.render import render
from cuda_refactor.analysis.shared_accesses import SharedAccess, SharedArray
from cuda_refactor.analysis.shared_extents import (
    ends_of,
    extents,
    is_never_negative,
    launch_frames,
    runs_in_every_launch,
)
from cuda_refactor.analysis.sizes import at_launch, given_bytes
from cuda_refactor.analysis.symbolic import AtomKind, Poly, builtin, maximum
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest
from cuda_refactor.model.code import LOOPS, Function
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program

from ..launch_bytes import change_for, needs_opt_in

_DIVISIBLE = 1024 * 3 * 5 * 7


def short_launches(rule: str, program: Program, kernel: Function, arrays: list[SharedArray]) -> list[Finding]:
    stores = [store for array in arrays for store in array.writes if runs_in_every_launch(store)]
    short: dict[Launch, str] = {}
    for launch in program.uses(kernel).launches if stores else ():
        for frame in launch_frames(program, kernel, launch) if len(launch.targets) == 1 else ():
            if evidence := next(filter(None, (_shortfall(frame, store) for store in stores)), None):
                short[launch] = evidence
    message = f"this launch of `{kernel.name}` passes too little shared memory"
    sizes = [extents(array) for array in arrays if array.writes] if short else []
    if not all(sizes):
        remedy = "pass the number of elements times their sizeof"
        return [
            declined(rule, launch.instances[0].node, message, Obstacle(why, None, remedy))
            for launch, why in short.items()
        ]
    if not short:
        return []
    size = maximum(options[0] for options in sizes)
    changes = {launch.span: change_for(program, kernel, launch, size) for launch in short}
    fix = Fix(requests=(BytesRequest(kernel, size, changes, needs_opt_in(program, kernel, size, changes)),))
    return [fixable(rule, launch.instances[0].node, message, fix, repairs=why) for launch, why in short.items()]


def _shortfall(frame: Frame, store: SharedAccess) -> str | None:
    given = given_bytes(frame)
    ends = [at_launch(frame, end) for end in ends_of(store)]
    where = f"`{store.node.text}` on line {store.node.line} of `{store.node.function.name}`"
    if store.offset is None or _is_skipped(frame, store) or any(is_never_negative(frame, given - end) for end in ends):
        return None
    if given.folded() == 0:
        return f"it passes none, and {where} stores there"
    unit = at_launch(frame, store.size).in_this_build()
    counts_elements = not any(atom.is_sizeof for atom in given.leaves()) and (unit.constant or 0) > 1
    if counts_elements and any(_agree(end, given * unit) for end in ends):
        return f"it passes a number of elements where bytes are due, for {where}"
    for size in (atom for atom in given.atoms if atom.is_sizeof and (atom.value or 0) < (unit.constant or 0)):
        count = given.divided(size.poly)
        if count is not None and size.value and any(_agree(end, count * unit) for end in ends):
            return f"it multiplies by `{size.name}`, but {where} stores wider elements"
    if ends and _reaches_its_bound(store) and all(is_never_negative(frame, end - given - 1) for end in ends):
        return f"{where} needs {render(ends_of(store)[0])} bytes"
    return None


def _agree(left: Poly, right: Poly) -> bool:
    """Equal wherever divisions come out even, as `2 * (n / 2)` and `n` are."""
    left, right = left.in_this_build(), right.in_this_build()
    unknowns = sorted({*left.leaves(), *right.leaves()})
    values = {atom: _DIVISIBLE * (position + 2) ** 3 for position, atom in enumerate(unknowns)}
    return left.replace(values.get) == right.replace(values.get)


def _is_skipped(launch: Frame, store: SharedAccess) -> bool:
    """A loop around it has no passes at this launch."""
    loops = [counted_loop(frame, above) for frame, node in store.chain for above in node.ancestors()]
    passes = [
        at_launch(launch, (loop.last - loop.first) * loop.direction + 1).folded().constant for loop in loops if loop
    ]
    return any(count is not None and count <= 0 for count in passes)


def _reaches_its_bound(store: SharedAccess) -> bool:
    """Its index is made of thread indices and loop counters that take every value of their ranges."""
    assert store.offset is not None
    counters = set()
    for frame, node in store.chain:
        loops = [counted_loop(frame, above) for above in node.ancestors() if above.kind in LOOPS]
        for loop in loops:
            is_block_stride = loop is not None and (loop.first, loop.step) == (
                builtin("threadIdx.x"),
                builtin("blockDim.x"),
            )
            is_whole = loop is not None and loop.last.only(is_launch_wide) and not escapes_from(loop.body)
            if loop and is_whole and (is_block_stride or (loop.is_dense and loop.first.only(is_launch_wide))):
                counters.add(loop.counter)
            elif loop is None or loop.counter in store.offset.atoms:
                return False
        if {guard.condition for guard in guards(node)} - {loop.node[1] for loop in loops if loop}:
            return False
    varying = [atom for atom in store.offset.atoms if not atom.poly.only(is_launch_wide)]
    is_thread = [atom.kind is AtomKind.BUILTIN and atom.name.startswith("threadIdx") for atom in varying]
    factors: list[Poly] = [store.offset.split(atom)[0] for atom in varying]
    is_simple = all(thread or atom in counters for atom, thread in zip(varying, is_thread, strict=True))
    return is_simple and all(factor.only(is_launch_wide) for factor in factors)
