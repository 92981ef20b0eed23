"""Launches that provably pass too few bytes."""

from contextlib import suppress
from typing import NamedTuple

from cuda_refactor.analysis.bounds.executions import sample_launches
from cuda_refactor.analysis.bounds.factoring import by_unit, factored, never_negative
from cuda_refactor.analysis.bounds.inputs import is_free_input, may_be_refused
from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedAccess, SharedArray
from cuda_refactor.analysis.shared.extents import (
    chosen_length,
    extents,
    reaches_its_end,
    runs_in_every_launch,
)
from cuda_refactor.analysis.shared.launch_bytes import is_never_negative, launch_frames
from cuda_refactor.analysis.shared.witnesses import (
    always_overruns,
    doubt_about_fit,
    doubt_about_length,
    doubt_about_reads,
    may_run,
    overrun,
)
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch, given_bytes
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly, TooComplexError, maximum
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program

from ..launch_bytes import change_for, needs_opt_in

_DIVISIBLE = 1024 * 3 * 5 * 7


class _Shortfall(NamedTuple):
    evidence: str
    doubt: str | None = None


def short_launches(rule: str, program: Program, kernel: Function, arrays: list[SharedArray]) -> list[Finding]:
    stores = [store for array in arrays for store in array.writes]
    short: dict[Launch, _Shortfall] = {}
    for launch in program.uses(kernel).launches if stores else ():
        with suppress(TooComplexError):  # then there is no proof that it is short
            frames = launch_frames(program, kernel, launch) if _may_be_short(program, kernel, launch, stores) else []
            if found := [shortfall for frame in frames for store in stores if (shortfall := _shortfall(frame, store))]:
                short[launch] = min(found, key=lambda shortfall: shortfall.doubt is not None)
    if not short:
        return []
    message = f"this launch of `{kernel.name}` passes too little shared memory"
    sizes = {array: extents(array) for array in arrays if array.writes}
    try:
        if not all(sizes.values()):
            raise Obstacle("the indices do not tell how much it needs", None, "pass the elements times their sizeof")
        frames = [frame for launch in short for frame in launch_frames(program, kernel, launch)]
        lengths = {array: chosen_length(options, frames) for array, options in sizes.items()}
        size = maximum(never_negative(length, array.unit) for array, length in lengths.items())
        changes = {launch.span: change_for(program, kernel, launch, size) for launch in short}
        opts_in = needs_opt_in(program, kernel, size, dict.fromkeys(short, size))
    except Obstacle as obstacle:
        return [
            declined(rule, launch.instances[0].node, f"{message}: {why.evidence}", obstacle)
            for launch, why in short.items()
        ]
    fix = Fix(requests=(BytesRequest(kernel, by_unit(factored(size)), changes, opts_in),))
    doubts = [doubt_about_length(array, maximum(lengths.values()), frames, False) for array in arrays]
    doubts += [doubt_about_fit(array, length) for array, length in lengths.items()]
    if len(lengths) > 1:
        doubts.append(f"assumes that {' and '.join(f'`{array.name}`' for array in lengths)} are meant to overlap")
    if any(doubts) or any(why.doubt for why in short.values()):
        doubts += [doubt_about_reads(array, maximum(lengths.values()), frames) for array in arrays]
    if any("Occupancy" in use.description for use in program.uses(kernel).others):
        doubts.append(f"assumes that the occupancy query of `{kernel.name}` is given the new count too")
    others = [each for each in program.uses(kernel).launches if each not in short]
    unproven = [each for each in others if each.instances and _may_be_short(program, kernel, each, stores)]
    rest = _launches_left(program, kernel, by_unit(factored(size)), unproven)
    return [
        fixable(rule, launch.instances[0].node, message, fix, [why.doubt, *doubts], why.evidence + rest)
        for launch, why in short.items()
    ]


def _launches_left(program: Program, kernel: Function, size: Poly, unproven: list[Launch]) -> str:
    """The repair is right without them, but they may be short as well."""
    uses = program.uses(kernel)
    ways = [use.description for use in uses.unfollowed]
    ways += ["launched in code that is not followed" for launch in uses.launches if not launch.instances]
    ways += [f"launched on line {launch.instances[0].node.line}" for launch in unproven]
    return f"; `{kernel.name}` is also {ways[0]}, which may be short too and needs {render(size)} bytes" if ways else ""


def _may_be_short(program: Program, kernel: Function, launch: Launch, stores: list[SharedAccess]) -> bool:
    """Most launches settle it in their own function. Its callers are mostly in other files, which take a parse."""
    frames = (Frame(program, each.node.function).launched(each, kernel) for each in launch.instances)
    return len(launch.targets) == 1 and any(_may_exceed(frame, store) for frame in frames for store in stores)


def _may_exceed(frame: Frame, store: SharedAccess) -> bool:
    if store.offset is None or _is_skipped(frame, store):
        return False
    return not any(is_never_negative(frame, given_bytes(frame) - at_launch(frame, end)) for end in store.ends)


def _shortfall(frame: Frame, store: SharedAccess) -> _Shortfall | None:
    """A launch that passes some bytes may have a reason for its count, so it is called short only with a witness."""
    suspicion, passes_none = _suspicion(frame, store), given_bytes(frame).folded() == 0
    if suspicion is None or (passes_none and not runs_in_every_launch(store)):
        return None  # under a flag, a launch may rightly pass nothing
    if (witness := overrun(frame, store)) and witness.is_certain:
        return _Shortfall(f"{suspicion.evidence}: {witness.text}", suspicion.doubt or _doubt_about_inputs(frame, store))
    if passes_none and may_run(frame, store):
        return suspicion._replace(doubt=f"assumes that some input leads to {store.described}")
    return None


def _doubt_about_inputs(frame: Frame, store: SharedAccess) -> str | None:
    """Under `threadIdx.x < n`, a launch is short only for a large `n`, which the program may never have."""
    if reaches_its_end(store, in_a_full_block=True) or always_overruns(frame, store):
        return None
    inputs = [
        atom
        for end in store.ends
        for atom in at_launch(frame, end).in_this_build().leaves()
        if atom.kind is not AtomKind.CONSTANT
    ]
    is_free = all(map(is_free_input, inputs)) and not any(
        may_be_refused(each, inputs) for each in sample_launches(frame)
    )
    return None if is_free or not inputs else "assumes that the program uses sizes that large"


def _suspicion(frame: Frame, store: SharedAccess) -> _Shortfall | None:
    if not _may_exceed(frame, store):
        return None
    given = given_bytes(frame)
    ends = [at_launch(frame, end) for end in store.ends]
    if given.folded() == 0:
        return _Shortfall("it passes none")
    unit = at_launch(frame, store.size).in_this_build()
    counts_elements = not any(atom.is_sizeof for atom in given.leaves()) and (unit.constant or 0) > 1
    if counts_elements and any(_agree(end, given * unit) for end in ends):
        return _Shortfall("it passes a number of elements where bytes are due")
    for size in (atom for atom in given.atoms if atom.is_sizeof and (atom.value or 0) < (unit.constant or 0)):
        count = given.divided(size.poly)
        if count is not None and size.value and any(_agree(end, count * unit) for end in ends):
            return _Shortfall(f"it multiplies by `{size.name}`, but the elements are wider")
    if reaches_its_end(store, in_a_full_block=True) and is_never_negative(frame, ends[0] - given - 1):
        doubt = None if reaches_its_end(store) else "assumes that the data fills a whole block"
        return _Shortfall(f"it needs {render(factored(store.ends[0]))} bytes", doubt)
    inputs = {atom for atom in given.leaves() if atom.kind is not AtomKind.CONSTANT}
    if ends and inputs <= set(ends[0].leaves()) and always_overruns(frame, store):
        return _Shortfall(f"it needs {render(factored(store.ends[0]))} bytes")
    return None


def _agree(left: Poly, right: Poly) -> bool:
    """Equal wherever divisions come out even, as `2 * (n / 2)` and `n` are."""
    left, right = left.in_this_build(), right.in_this_build()
    unknowns = sorted({*left.leaves(), *right.leaves()})
    values = {atom: _DIVISIBLE * (position + 2) ** 3 for position, atom in enumerate(unknowns)}
    return left.replace(values.get) == right.replace(values.get)


def _is_skipped(launch: Frame, store: SharedAccess) -> bool:
    """A condition on the way to it, such as a loop's, holds for no thread of this launch."""
    bounds = (bound for fact in store.ranges.facts for bound in store.ranges.upper_bounds(fact, is_launch_wide))
    return any(is_never_negative(launch, -at_launch(launch, bound) - 1) for bound in bounds)
