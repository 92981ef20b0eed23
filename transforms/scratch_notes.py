"""What a finding says of buffers that leave the heap for a launch's memory, and what it has to assume."""

from cuda_refactor.analysis.bounds.constant_launches import exact_at_launch
from cuda_refactor.analysis.flow.contexts import block_threads, under_launches
from cuda_refactor.analysis.flow.grid_barriers import doubt_about_waiting
from cuda_refactor.analysis.heap.kernel_limits import (
    is_launched_by_script,
    launches_elsewhere,
    rules_out_shared,
    rules_out_stack,
)
from cuda_refactor.analysis.heap.registers import (
    doubt_about_regions,
    gains_from_bounds,
    notes_on_bounds,
    regions_need_bounds,
)
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.shared_memory import may_use_dynamic, room_without_opt_in, static_bytes
from cuda_refactor.analysis.source.render import RUNTIME, parenthesised, render
from cuda_refactor.analysis.values.sizes import element_size
from cuda_refactor.analysis.values.symbolic import BLOCK_THREADS, total
from cuda_refactor.findings.requests import Need, Option, ScratchRequest
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program

FEWEST_RESIDENT_THREADS = 128
"""As in the support header's `Plan`."""


def _by_kernel(requests: list[ScratchRequest]) -> dict[Function, list[Need]]:
    found: dict[Function, list[Need]] = {}
    for need in (need for request in requests for need in request.needs):
        found.setdefault(need.kernel, []).append(need)
    return found


def _always_fit(program: Program, kernel: Function, needs: list[Need]) -> bool:
    launches = under_launches(program, kernel)
    for launch in launches or ():
        sizes = (
            (need.count + 1) * need.buffers * element_size(launch, need.element_text, need.element) for need in needs
        )
        size = exact_at_launch(launch, total(sizes) * BLOCK_THREADS)
        if size is None or size > room_without_opt_in(program, kernel):
            return False
    return launches is not None


def where_it_lives(program: Program, requests: list[ScratchRequest]) -> tuple[str, list[str]]:
    """What the buffer can be, and further clauses of the message."""
    kernels = _by_kernel(requests)
    options = {option for request in requests for option in request.options}
    has_stack = Option.NoStack not in options and not all(rules_out_stack(program, each) for each in kernels)
    has_workspace = Option.NoGlobal not in options and not all(_keeps_signature(program, each) for each in kernels)
    others = " or ".join(["on the stack"] * has_stack + ["in a workspace"] * (has_workspace or not has_stack))
    others = "on the heap" if not has_stack and Option.NoGlobal in options else others
    bounded = [each for each in kernels if regions_need_bounds(program, each)]
    bounded += [n.kernel for r in requests for n in r.needs if gains_from_bounds(program, n.kernel, r.constant_bytes)]
    notes = notes_on_bounds(program, bounded, has_slices=True)
    unedited = [each for kernel in kernels for each in _unedited_launches(program, kernel)]
    unknown = filter(None, (program.unknown_caller(request.function) for request in requests))
    unedited += [f"`{caller.name}` is {use.description}" for caller, use in unknown]
    notes += [f"it keeps using the heap where {each}" for each in unedited[:1]]
    if Option.NoShared in options or all(rules_out_shared(program, each) for each in kernels):
        return others, notes
    what = "in the block's shared memory" if Option.PerBlock in options else "a slice of shared memory"
    if requests[0].is_assumed_to_fit or all(_always_fit(program, *each) for each in kernels.items()):
        return what, notes
    limit = _shared_limit(program, next(iter(kernels)), options)
    return what, [f"it is {others} where the kernel's buffers pass {limit}", *notes]


def _keeps_signature(program: Program, kernel: Function) -> bool:
    return bool(program.uses(kernel).others) or is_launched_by_script(program, kernel)


def _shared_limit(program: Program, kernel: Function, options: set[Option]) -> str:
    room = program.max_shared_bytes(kernel) - (static_bytes(program, kernel) or 0)
    threads = block_threads(program, kernel)
    if Option.PerBlock in options or not threads or None in threads or may_use_dynamic(program, kernel):
        return f"{room // 1024} KB a block" + ", with its other dynamic shared memory" * may_use_dynamic(
            program, kernel
        )
    fewest = FEWEST_RESIDENT_THREADS if Option.PreferStack in options and Option.NoStack not in options else 1
    return f"{room // max(fewest, *filter(None, threads)) // 8 * 8 - 4} bytes a thread"


def _unedited_launches(program: Program, kernel: Function) -> list[str]:
    uses = program.uses(kernel)
    notes = [f"`{kernel.name}` is {use.description}" for use in launches_elsewhere(program, kernel)]
    notes += [f"a launch of `{kernel.name}` cannot be edited" for each in uses.launches if each.syntax is None]
    return notes + [f"code outside the tree launches `{kernel.name}`"] * bool(uses.export and uses.launches)


def doubts_about_launches(program: Program, requests: list[ScratchRequest]) -> list[str | None]:
    """Raises if no launch could give a kernel its memory."""
    kernels, doubts = _by_kernel(requests), list[str | None]()
    is_launched = any(program.uses(kernel).launches for kernel in kernels)
    needs_workspace = any(Option.NoShared | Option.NoStack in request.options for request in requests)
    for kernel, needs in kernels.items():
        uses = program.uses(kernel)
        for use in (use for use in uses.unfollowed if not uses.launches and "from device code" in use.description):
            raise Obstacle(f"`{kernel.name}` is only launched from device code, which is not edited", use.span)
        has_parameter = needs_workspace or may_use_dynamic(program, kernel)
        if not uses.launches and (has_parameter or not is_launched):
            doubts.append(f"no launch of `{kernel.name}` is in sight: {_advice(program, kernel, needs, has_parameter)}")
        doubts.append(program.doubt_about_callers(kernel) if has_parameter and uses.launches else None)
        doubts += [doubt_about_waiting(program, kernel), doubt_about_regions(program, kernel)]
    return doubts


def _advice(program: Program, kernel: Function, needs: list[Need], has_parameter: bool) -> str:
    if (file := program.tree.embedded(kernel.unit.path)) and file.script and not has_parameter:
        terms = (f"{parenthesised(render(need.count * need.buffers))} * sizeof({need.element_text})" for need in needs)
        each = f"{' + '.join(terms)} bytes of shared memory for each thread, rounded up to a multiple of 4"
        return f"launch it with {each}, or it keeps using the heap"
    sizes = " + ".join(f"{RUNTIME}need<{need.element_text}>({render(need.count * need.buffers)})" for need in needs)
    arguments = f"{kernel.name}, {sizes}, grid, block"
    if has_parameter:
        return f"launch it with the `shared_bytes` and the `arena()` of a {RUNTIME}Plan({arguments}, bytes, stream)"
    return f"launch it with {RUNTIME}scratch_bytes({arguments}) shared bytes, or it keeps using the heap"


def plain_doubt(program: Program, request: ScratchRequest) -> str | None:
    """The bound that the plain style assumes, unless it is proven."""
    for kernel, needs in _by_kernel([request]).items():
        if not _always_fit(program, kernel, needs):
            sizes = " + ".join(f"{parenthesised(render(need.count))} * sizeof({need.element_text})" for need in needs)
            room, threads = room_without_opt_in(program, kernel), block_threads(program, kernel)
            is_known = threads and None not in threads
            bound = (
                f"{room // max(filter(None, threads)) - 8} bytes"
                if is_known
                else f"{room} bytes over the block's threads"
            )
            doubt = f"assumes that `{sizes}` and any other slices of `{kernel.name}` take at most {bound}"
            return doubt + ", and that all its launches are in sight" * bool(program.uses(kernel).export)
    return None
