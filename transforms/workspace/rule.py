from collections.abc import Iterator
from contextlib import suppress

from cuda_refactor.analysis.heap.block_buffers import as_block_wide
from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.findings.finding import Finding
from cuda_refactor.findings.requests import Option
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program

from ..heap import check_groups
from ..lending import routes_of
from ..regions import Sites
from ..scratch import scratch_findings

NAME = "workspace"


def check(program: Program, function: Function) -> Iterator[Finding]:
    return check_groups(NAME, program, function, lambda group: _rewrite(program, group))


def _rewrite(program: Program, group: Group) -> list[Finding]:
    group = as_block_wide(program, group) or group
    try:
        return scratch_findings(NAME, program, group, routes_of(program, group), _require_no_shared)
    except Inapplicable:
        raise
    except Obstacle:
        for each in (group,) if group.is_block_wide else (group, group.piled_up()):
            with suppress(Obstacle):  # room that goes unused costs no time on the stack, unlike in shared memory
                return scratch_findings(
                    NAME, program, each, routes_of(program, each), _require_unproven, may_guess=True
                )
        raise


def _require_unproven(sites: Sites) -> Option:
    if sites.is_guess and not any(sites.program.uses(kernel).launches for kernel in sites.kernels):
        raise Obstacle("no launch is in sight that could pass the guess")
    return Option.NoShared if any(site.is_unproven for site in sites.sites) else _require_no_shared(sites)


def _require_no_shared(sites: Sites) -> Option:
    settings = sites.program.settings
    slices_are_off = "shared-slice" in settings.ignore or (settings.select and "shared-slice" not in settings.select)
    if not slices_are_off and not sites.obstacle_to_shared():
        raise Inapplicable("it may fit shared memory", sites.group.buffers[0].origin, "select the workspace rule alone")
    return Option.NoShared
