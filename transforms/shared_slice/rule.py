from collections.abc import Iterator

from cuda_refactor.analysis.buffers import Group, defects
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.render import RUNTIME, render
from cuda_refactor.analysis.shared_memory import may_use_dynamic, require_size_unobserved
from cuda_refactor.findings.finding import Finding, Fix, fixable
from cuda_refactor.findings.requests import Memory, RegionRequest
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program

from ..heap import check_groups
from ..regions import Sites, launch_doubt, size_sites

NAME = "shared-slice"


def check(program: Program, function: Function) -> Iterator[Finding]:
    return check_groups(NAME, program, function, lambda group: _rewrite(program, function, group))


def _rewrite(program: Program, function: Function, group: Group) -> list[Finding]:
    sites = size_sites(program, group, "slice")
    for call in group.flow.global_only:
        raise Obstacle(
            f"it is passed to `{call.name}`, which needs global memory", call, "select the workspace rule alone"
        )
    limit = program.settings.max_shared_bytes
    if sites.always_exceed(limit):
        reason = f"a block's slices would pass {limit} bytes at every launch"
        raise Inapplicable(reason, group.buffers[0].origin, "use the workspace rule, or smaller blocks")
    doubts = [*sites.doubts, *_launch_doubts(program, sites)]
    callers = [
        call.function for caller in program.callers(function) if caller.on_device for call in program.uses(caller).calls
    ]
    regions = tuple(site.region for site in sites.sites)
    request = RegionRequest(Memory.SHARED, regions, sites.edits, allows_plain=all(f.on_device for f in callers))
    fix = Fix(requests=(request,))
    others = [
        f"`{kernel.name}` is {use.description}" for kernel in sites.kernels for use in program.uses(kernel).others
    ]
    others += [
        f"a launch of `{kernel.name}` cannot be edited"
        for kernel in sites.kernels
        for launch in program.uses(kernel).launches
        if launch.syntax is None
    ]
    note = f"; it keeps using the heap where {others[0]}" if others else ""
    return [
        fixable(
            NAME,
            site.allocation.node,
            f"`{site.allocation.name}` can be a slice of shared memory{defects(site.allocation, site.buffer)}{note}",
            fix,
            doubts,
        )
        for site in sites.sites
    ]


def _launch_doubts(program: Program, sites: Sites) -> list[str | None]:
    doubts = []
    is_launched = any(program.uses(kernel).launches for kernel in sites.kernels)
    for position, kernel in enumerate(sites.kernels):
        require_size_unobserved(program, kernel)
        has_own = may_use_dynamic(program, kernel)
        needs = [site.region.needs[position] for site in sites.sites]
        sizes = " + ".join(f"{RUNTIME}slice_bytes<{need.element_text}>({render(need.count)})" for need in needs)
        advice = f"add {RUNTIME}block_bytes(block, {sizes}) to the shared bytes of each"
        advice += (
            ", and pass its former byte count as the new last argument" if has_own else ", or it keeps using the heap"
        )
        doubt = launch_doubt(program, kernel, has_own, advice)
        doubts.append(doubt if has_own or not is_launched else None)
    return doubts
