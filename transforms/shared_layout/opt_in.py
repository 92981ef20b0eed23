"""A launch that asks for more shared memory than a kernel gets without opting in, and so never runs."""

from collections.abc import Iterator

from cuda_refactor.analysis.flow.contexts import call_chain
from cuda_refactor.analysis.flow.guards import guards
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.launch_bytes import launch_frames
from cuda_refactor.analysis.shared.shared_memory import DEFAULT_LIMIT, is_fully_seen, shared_variables
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import given_bytes
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest, Change
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.launches import BYTES, instance_of
from cuda_refactor.program.program import Program, with_callees
from cuda_refactor.project import hip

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
    evidence = f"it passes {given} bytes" + f" beside {static} static ones" * bool(static)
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
    tests = (
        (host, guard.condition)
        for host, place in call_chain(frame.caller, launch)
        for guard in guards(host.program, place)
    )
    return not any(
        part.variable in count or (part.type.is_integer and host.value(part).in_this_build() == given)
        for host, test in tests
        for part in test.walk()
    )


def _doubt_about_fallback(frame: Frame, launch: Node) -> str | None:
    """A test before it, or another way that is taken once it has failed, can make the failure harmless."""
    assert frame.caller
    for host, place in call_chain(frame.caller, launch):
        if any(not guard.is_assertion for guard in guards(host.program, place)) or place.enclosing(
            Kind.SWITCH, Kind.LAMBDA
        ):
            return "assumes that the launch is meant to run on this device"
        later = (
            each for each in place.function.nodes[place.end :] if each.is_statement and each.kind is not Kind.BLOCK
        )
        optional = (each for each in later if guards(host.program, each) or each.enclosing(Kind.SWITCH, *LOOPS))
        if any(node.kind is Kind.LAUNCH for each in optional for node in with_callees(host.program, each)):
            return "assumes that no later launch takes over when this one fails"
    return None
