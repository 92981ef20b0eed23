"""What `carve-shared` and `shared-layout` ask of launches."""

from collections.abc import Mapping

from cuda_refactor.analysis.render import render
from cuda_refactor.analysis.shared_extents import launch_frames, may_pass_default_limit, surplus_is_at_least
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.requests import Change
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span


def change_for(program: Program, kernel: Function, launch: Launch, size: Poly) -> Change:
    frames = launch_frames(program, kernel, launch) if launch.is_fully_seen else []
    if surplus_is_at_least(frames, size):
        return Change.KEEP
    return Change.REPLACE if launch.passes_no_bytes or surplus_is_at_least(frames, size, sign=-1) else Change.AT_LEAST


def needs_opt_in(program: Program, kernel: Function, size: Poly, changes: Mapping[Span, Change]) -> bool:
    changed = [
        launch for launch in program.uses(kernel).launches if changes.get(launch.span, Change.KEEP) is not Change.KEEP
    ]
    is_seen = all(launch.is_fully_seen for launch in changed)
    frames = [frame for launch in changed if is_seen for frame in launch_frames(program, kernel, launch)]
    return may_pass_default_limit(program, kernel, size, frames)


def unseen_launch_doubt(program: Program, kernel: Function, size: Poly, more: str = "") -> str | None:
    uses, advice = program.uses(kernel), f"pass {render(size)}{more} bytes of shared memory"
    if uses.others:
        return f"`{kernel.name}` is also {uses.others[0].description}: such launches must {advice}"
    if any(launch.syntax is None for launch in uses.launches):
        return f"a launch of `{kernel.name}` cannot be edited: it must {advice}"
    return None if uses.launches else f"no launch of `{kernel.name}` is in sight: each must {advice}"
