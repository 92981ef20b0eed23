"""What `carve-shared` and `shared-layout` ask of launches."""

from collections.abc import Mapping

from cuda_refactor.analysis.bounds.ranges import Ranges, is_constant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.launch_bytes import is_never_negative, launch_frames, pay_for, surplus
from cuda_refactor.analysis.shared.shared_memory import room_without_opt_in
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.requests import Change
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program
from cuda_refactor.project import hip
from cuda_refactor.project.settings import DEFAULT_SHARED_BYTES


def change_for(program: Program, kernel: Function, launch: Launch, size: Poly) -> Change:
    frames = launch_frames(program, kernel, launch) if launch.is_fully_seen else []
    if pay_for(frames, size):
        return Change.KEEP
    is_short = bool(frames) and all(is_never_negative(frame, -surplus(frame, size)) for frame in frames)
    is_short = is_short and not any(frame.caller and frame.caller.function.unknown_macros for frame in frames)
    return Change.REPLACE if launch.passes_no_bytes or is_short else Change.AT_LEAST


def needs_opt_in(program: Program, kernel: Function, size: Poly, changed: Mapping[Launch, Poly]) -> bool:
    """`changed` has `size` with each launch's own lengths. Raises `Obstacle` where no opt-in would do."""
    amounts: list[int | None] = []
    on_amd = hip.is_hip(program.tree, kernel.source.path)
    limit = hip.SHARED_BYTES if on_amd else DEFAULT_SHARED_BYTES
    for launch, own in changed.items():
        frames = launch_frames(program, kernel, launch)
        needs = [at_launch(frame, own) for frame in frames]
        if (most := max((need.in_this_build().constant or 0 for need in needs), default=0)) > limit:
            room_of = "a block has on AMD's GPUs" if on_amd else "any device has"
            reason = f"by its indices this launch needs {most} bytes, more than {room_of}"
            raise Obstacle(reason, launch.span, "bound the indices, or state `// cuda-refactor: length(name) = …`")
        amounts += [need.folded().constant for need in needs] if launch.is_fully_seen else [None]
    room = room_without_opt_in(program, kernel)
    bound = Ranges(Frame(program, kernel), kernel.body).upper_bound(size, is_constant)
    always_fits = bound is not None and (bound.folded().constant or room + 1) <= room
    return not (always_fits or on_amd) and any(amount is None or amount > room for amount in amounts)


def unseen_launch_doubt(program: Program, kernel: Function, size: Poly, more: str = "") -> str | None:
    uses, advice = program.uses(kernel), f"pass {render(size)}{more} bytes of shared memory"
    if uses.others:
        return f"`{kernel.name}` is also {uses.others[0].description}: such launches must {advice}"
    if any(launch.syntax is None for launch in uses.launches):
        return f"a launch of `{kernel.name}` cannot be edited: it must {advice}"
    return None if uses.launches else f"no launch of `{kernel.name}` is in sight: each must {advice}"
