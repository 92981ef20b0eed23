"""What a kernel and its uses rule out: a new parameter, shared memory or the stack."""

from cuda_refactor.model.code import Function, Kind
from cuda_refactor.program.outsiders import OtherUse
from cuda_refactor.program.program import Program
from cuda_refactor.program.scripts import has_only_script_users
from cuda_refactor.project.tokens import NO_TOKEN

from ..flow.contexts import edits_graph_nodes, is_named_in_program
from ..flow.grid_barriers import doubt_about_waiting
from ..obstacles import Obstacle
from ..values.sizes import local_array_bytes

_STACK_LIMITS = ("cudaLimitStackSize", "CU_LIMIT_STACK_SIZE")
_SPARE_STACK = 768
"""The support header leaves a kilobyte for a kernel's frame, of which the compiler takes some."""
_RESIDENT_TOGETHER = ("cudaLaunchAttributeCooperative", "cudaFuncAttributeNonPortableClusterSizeAllowed")
_CAPTURES = ("cudaStreamBeginCapture", "cudaStreamBeginCaptureToGraph", "cuStreamBeginCapture")
_HOLD_A_STREAM = (
    "cuStreamWaitValue32",
    "cuStreamWaitValue64",
    "cudaLaunchHostFunc",
    "cudaGraphAddHostNode",
    "cudaStreamAddCallback",
    "ncclComm_t",
)


def _queries_occupancy(use: OtherUse) -> bool:
    return "Occupancy" in use.description


def launches_elsewhere(program: Program, kernel: Function) -> list[OtherUse]:
    """The uses in the tree that may launch the kernel, and that no fix can edit."""
    return [use for use in program.uses(kernel).unfollowed if not _queries_occupancy(use)]


def is_launched_by_script(program: Program, kernel: Function) -> bool:
    launches = program.uses(kernel).launches
    is_untraced = not launches and has_only_script_users(program.tree, kernel)
    return is_untraced or any(program.tree.is_python_launch(launch.span) for launch in launches)


def require_free_signature(program: Program, kernel: Function) -> None:
    """Raises if something in the tree relies on the kernel's parameters as they are."""
    uses = program.uses(kernel)
    for use in launches_elsewhere(program, kernel):
        if uses.launches or "by name" not in use.description:
            reason = f"`{kernel.name}` would need a parameter, but it is also {use.description}"
            raise Obstacle(reason, use.span, "launch it directly")
    for launch in uses.launches:
        if launch.syntax and launch.syntax.closing is NO_TOKEN:
            raise Obstacle("the kernel needs a parameter, but is launched with an array of arguments", launch.span)
    if edits_graph_nodes(program, kernel):
        reason = f"`{kernel.name}` would need a parameter, but the program replaces the arguments of graph nodes"
        raise Obstacle(reason, kernel.name_span)


def is_sized_by_occupancy(program: Program, kernel: Function) -> bool:
    """Then more registers make its blocks smaller, and fail no launch."""
    return any("PotentialBlockSize" in use.description for use in program.uses(kernel).others)


def reads_shared_size(program: Program, kernel: Function) -> bool:
    statements = (each for function in program.reach(kernel).functions for each in function.root.find(Kind.ASM))
    return any("_smem_size" in statement.text for statement in statements)


def rules_out_shared(program: Program, kernel: Function) -> bool:
    """More shared memory would let fewer blocks run at once than it counts on, or be taken for its own."""
    uses = program.uses(kernel)
    calls = (instance.node for launch in uses.launches for instance in launch.instances)
    has_config = any(launch.syntax and launch.syntax.config for launch in uses.launches)
    return (
        any(_queries_occupancy(use) or "Cooperative" in use.description for use in uses.others)
        or any(call.kind is Kind.CALL and "Cooperative" in call.name for call in calls)
        or (has_config and is_named_in_program(program, kernel, _RESIDENT_TOGETHER))
        or doubt_about_waiting(program, kernel) is not None
        or reads_shared_size(program, kernel)
    )


def rules_out_stack(program: Program, kernel: Function) -> bool:
    """Its calls need an unknown part of the stack, or the program may lower the limit before a graph runs."""
    reach = program.reach(kernel)
    if _may_wait_for_host(program, kernel):
        return True
    sets_limit = is_named_in_program(program, kernel, _STACK_LIMITS)
    is_open = program.uses(kernel).export or launches_elsewhere(program, kernel) or edits_graph_nodes(program, kernel)
    # An unedited launch can pass the bytes that stand for the stack, and `stack_room` must then be true for it.
    if is_open and (
        sets_limit or is_launched_by_script(program, kernel) or local_array_bytes(program, kernel) > _SPARE_STACK
    ):
        return True
    may_overflow = sets_limit and (reach.unknown_calls or is_named_in_program(program, kernel, _CAPTURES))
    return bool(reach.recursive or may_overflow)


def _may_wait_for_host(program: Program, kernel: Function) -> bool:
    """Raising the stack's limit waits for the device, which never ends if queued work is waiting for the host."""
    hosts = (instance.node.function for launch in program.uses(kernel).launches for instance in launch.instances)
    kernels = (
        each for unit in {kernel.unit, *(host.unit for host in hosts)} for each in unit.functions if each.is_kernel
    )
    others = (each for each in kernels if each is not kernel)
    return is_named_in_program(program, kernel, _HOLD_A_STREAM) or any(
        doubt_about_waiting(program, each) for each in others
    )


def require_no_arena(kernel: Function) -> None:
    """Two of them would overlap."""
    if any(token.text in ("Scratch", "ThreadSlices") for token in kernel.body.tokens if _is_ours(kernel, token.start)):
        remedy = "undo the earlier patch of this kernel and apply all its fixes in one run"
        raise Obstacle(f"`{kernel.name}` already has slices", kernel.name_span, remedy)


def _is_ours(kernel: Function, offset: int) -> bool:
    return kernel.source.text.endswith("cuda_refactor::", 0, offset)
