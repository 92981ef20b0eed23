"""A launch that asks for more shared memory than a kernel gets without opting in, and so never runs."""

from collections.abc import Iterator

from cuda_refactor.analysis.flow.contexts import call_chain
from cuda_refactor.analysis.flow.guards import guards, other_deciders
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.launch_bytes import launch_frames
from cuda_refactor.analysis.shared.shared_memory import DEFAULT_LIMIT, is_fully_seen, shared_variables
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import given_bytes
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest, Change
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import inputs_of, reachable_after
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.launches import BYTES, instance_of
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program, with_callees
from cuda_refactor.project import hip

from .launch_status import surviving_status_read

_OPTS_IN = ("cudaFuncAttributeMaxDynamicSharedMemorySize", "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES")


def missing_opt_ins(rule: str, program: Program, host: Function) -> Iterator[Finding]:
    if host.on_device or hip.is_hip(program.tree, host.source.path):
        return
    for node in host.root.find(Kind.LAUNCH):
        for kernel in program.targets(node).functions[:1]:
            given = given_bytes(Frame(program, host).launched(instance_of(node), kernel)).in_this_build().constant
            if given and given + _least_static_bytes(program, kernel) > DEFAULT_LIMIT:
                yield from _unless_opted_in(rule, program, kernel, node, given)


def _least_static_bytes(program: Program, kernel: Function) -> int:
    return sum(each.type.size or 0 for each in {each for _, each in shared_variables(program, kernel, Storage.SHARED)})


def _unless_opted_in(rule: str, program: Program, kernel: Function, node: Node, given: int) -> Iterator[Finding]:
    uses = program.uses(kernel)
    launch = next((each for each in uses.launches if any(seen.node is node for seen in each.instances)), None)
    if launch is None or uses.sets_attributes or uses.unfollowed or len(launch.targets) > 1:
        return
    if uses.export and any(map(program.tree.containing, _OPTS_IN)):
        return  # it may be looked up by name
    static, frames = _least_static_bytes(program, kernel), launch_frames(program, kernel, launch)
    if not all(_is_meant_to_run(frame, node) for frame in frames):
        return
    evidence = f"it passes {given} bytes beside {static} static ones" if static else f"it passes {given} bytes"
    evidence += f", and a kernel that does not opt in gets {DEFAULT_LIMIT}"
    message = f"this launch of `{kernel.name}` fails, as it asks for too much shared memory"
    doubts = [f"assumes that no caller opts in, though it is {uses.export.description}" if uses.export else None]
    doubts.append("assumes that the compiler keeps the static variables" if given <= DEFAULT_LIMIT else None)
    doubts += [_doubt_about_fallback(frame, node) for frame in frames]
    if _uses_no_dynamic_memory(program, kernel):
        request = BytesRequest(kernel, Poly(0), {launch.span: Change.REPLACE}, False)
        yield fixable(rule, node, message, Fix(requests=(request,)), doubts, f"{evidence}; it uses none of them")
    elif given + static > program.max_shared_bytes(kernel):
        obstacle = Obstacle(f"{given} bytes are more than the device has", node, "keep the data in global memory")
        yield declined(rule, node, message, obstacle)
    else:
        request = BytesRequest(kernel, Poly(0), {launch.span: Change.OPT_IN}, True)
        yield fixable(rule, node, message, Fix(requests=(request,)), doubts, evidence)


def _uses_no_dynamic_memory(program: Program, kernel: Function) -> bool:
    functions = program.reach(kernel).functions
    has_assembly = any(function.root.find(Kind.ASM) for function in functions)
    has_array = bool(shared_variables(program, kernel, Storage.DYNAMIC_SHARED))
    return is_fully_seen(program, kernel) and not has_assembly and not has_array


def _is_meant_to_run(frame: Frame, launch: Node) -> bool:
    """No test on the way is about the count, as `bytes <= limit` is."""
    assert frame.caller
    count = {name.variable for name in launch[BYTES].find(Kind.NAME)} - {None}
    given = given_bytes(frame).in_this_build()
    return not any(
        part.origin.variable in count or (part.type.is_integer and host.of(part).in_this_build() == given)
        for host, place in call_chain(frame.caller, launch)
        for part in inputs_of(*(guard.test for guard in guards(host.program, place)))
    )


def _doubt_about_fallback(frame: Frame, launch: Node) -> str | None:
    """A test before it, or another way that is taken once it has failed, can make the failure harmless."""
    assert frame.caller
    for host, place in call_chain(frame.caller, launch):
        if _is_conditional(host, place):
            return "assumes that the launch is meant to run on this device"
        later = reachable_after(host.body.end_of(place))
        calls = (each.origin for each in later if isinstance(each, ir.Call | ir.Launch) and each.origin is not place)
        runs = (with_callees(host.program, call) for call in calls if _is_conditional(host, call))
        if any(node.kind is Kind.LAUNCH or "Launch" in library_name(node) for nodes in runs for node in nodes):
            return "assumes that no later launch takes over when this one fails"
    if read := surviving_status_read(frame.caller, launch):
        where = f"`{read.name}` on line {read.line}"
        return f"assumes that the program does not count on the refusal, though it goes on after {where}"
    return None


def _is_conditional(host: Frame, node: Node) -> bool:
    tests = [guard.branch for guard in guards(host.program, node) if not guard.is_assertion]
    tests += [end for end in other_deciders(host.program, node) if isinstance(end, ir.Branch)]
    return bool(tests or host.body.start_of(node).block.closure)
