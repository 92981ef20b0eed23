"""How many bytes of a dynamic shared array a launch uses."""

from collections.abc import Sequence

from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program

from .contexts import under_callers
from .guards import guards
from .ranges import Ranges, is_constant, is_launch_wide
from .shared_accesses import SharedAccess, SharedArray
from .shared_memory import room_without_opt_in
from .sizes import at_launch, given_bytes
from .symbolic import AtomKind, Poly, maximum
from .uniformity import Varies, variation
from .values import Frame


def ends_of(access: SharedAccess) -> list[Poly]:
    """Bounds on where an access ends, best first: those from the block's size before those from parameters."""
    if access.end is None:
        return []
    bounds = access.ranges.upper_bounds(access.end, is_launch_wide)
    bounds = [
        bound for bound in bounds if not any(atom.name.startswith("gridDim") for atom in bound.leaves())
    ] or bounds
    tight = [b for b in bounds if not any(other != b and access.ranges.proves(b - other - 1) for other in bounds)]
    return sorted(tight, key=lambda bound: sum(atom.kind is AtomKind.VARIABLE for atom in bound.leaves()))


def extents(array: SharedArray, direct_only: bool = False) -> list[Poly]:
    """Sizes in bytes that hold every store, best first. A read beyond all stores would be of nothing."""
    stores = [store for store in array.writes if not (direct_only and store.is_indirect)]
    options = [ends_of(store) for store in stores]
    if not stores or not all(options) or (array.escapes and not direct_only):
        return []
    candidates = dict.fromkeys(end for ends in options for end in ends)
    enough = [
        size
        for size in candidates
        if all(size in ends or _ends_by(s, size) for s, ends in zip(stores, options, strict=True))
    ]
    return enough or [maximum(ends[0] for ends in options)]


def _ends_by(access: SharedAccess, size: Poly) -> bool:
    return access.end is not None and access.ranges.proves(size - access.end)


def runs_in_every_launch(store: SharedAccess) -> bool:
    """Not under a flag, with which a launch may rightly pass nothing."""
    for frame, node in store.chain:
        loop_tests = {above[1] for above in node.ancestors() if above.kind is Kind.FOR}
        flags = [guard for guard in guards(node) if guard.condition not in loop_tests and not guard.is_assertion]
        if any(variation(frame, guard.condition) is Varies.NEVER for guard in flags):
            return False
        if node.enclosing(Kind.SWITCH, Kind.LAMBDA) or node.function.has_goto:
            return False
        if node.source.directives.branch_at(node.span.start) != node.source.directives.branch_at(
            node.function.body.span.start
        ):
            return False
    return True


def launch_frames(program: Program, kernel: Function, launch: Launch) -> list[Frame]:
    return [
        host.launched(instance, kernel)
        for instance in launch.instances
        for host in under_callers(program, instance.node.function, depth=2)
    ]


def surplus_is_at_least(frames: Sequence[Frame], size: Poly, amount: int = 0, sign: int = 1) -> bool:
    """Whether `sign * (given - size) >= amount` at all these launches. Sizes that the host chooses are positive."""
    return bool(frames) and all(
        is_never_negative(frame, (given_bytes(frame) - at_launch(frame, size)) * sign - amount) for frame in frames
    )


def is_never_negative(frame: Frame, value: Poly) -> bool:
    assert frame.launch and frame.caller
    value = value.folded()
    factors = [factor for atoms, factor in value.terms.items() if atoms]
    if all(factor > 0 for factor in factors) and sum(value.terms.values()) >= 0:
        return True
    return Ranges(frame.caller, frame.launch.node, sizes_are_positive=True).proves(value)


def may_pass_default_limit(program: Program, kernel: Function, size: Poly, frames: Sequence[Frame]) -> bool:
    room = room_without_opt_in(program, kernel)
    bound = Ranges(Frame(program, kernel), kernel.body).upper_bound(size, is_constant)
    if bound is not None and (bound.folded().constant or room + 1) <= room:
        return False
    sizes = [at_launch(frame, size).folded().constant for frame in frames]
    return not sizes or any(each is None or each > room for each in sizes)
