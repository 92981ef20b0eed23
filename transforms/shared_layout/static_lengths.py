"""A static shared array that has fewer elements than the block has threads that store to it."""

from collections.abc import Iterator

from cuda_refactor.analysis.bounds.executions import executions, sample_launches
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.finding import Finding, declined
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.launches import instance_of
from cuda_refactor.program.program import Program


def short_static_arrays(rule: str, program: Program, kernel: Function) -> Iterator[Finding]:
    """Only launches in the kernel's own unit are tried, and only with a block that they fix."""
    frame = Frame(program, kernel)
    stores = [
        node[0] for node in kernel.body.children if node.is_op(Kind.ASSIGN, "=") and _is_by_thread(frame, node[0])
    ]
    launches = _launches(program, kernel) if stores else []
    for store in {store[0].variable: store for store in reversed(stores)}.values():
        for witness in filter(None, (_overrun(launch, frame, store) for launch in launches)):
            obstacle = Obstacle(witness, store, "give it an element for each thread, or test the index")
            yield declined(rule, store, f"`{store[0].name}` is too short for the block", obstacle)
            break


def _is_by_thread(frame: Frame, element: Node) -> bool:
    array = element[0].variable if element.kind is Kind.INDEX else None
    is_static = array is not None and array.storage is Storage.SHARED and array.type.count is not None
    return is_static and any(atom.name.startswith("threadIdx") for atom in frame.value(element[1]).atoms)


def _launches(program: Program, kernel: Function) -> list[Frame]:
    hosts = program.names(kernel.unit).outlines.spelling(kernel.name)
    nodes = (node for host in hosts for node in host.root.find(Kind.LAUNCH))
    own = (node for node in nodes if program.targets(node).functions == (kernel,))
    frames = (Frame(program, node.function).launched(instance_of(node), kernel) for node in own)
    return [frame for frame in frames if all(frame.builtin(f"blockDim.{a}").in_this_build().constant for a in "xyz")]


def _overrun(launch: Frame, frame: Frame, store: Node) -> str | None:
    """What holds in every sample does not depend on the values that the host leaves open."""
    length, index, found = store[0].type.count or 0, frame.value(store[1]), []
    for sample in sample_launches(launch):
        reached = ((each.value(index) or 0, each.who) for each in executions(sample, frame, store) if each.is_certain)
        found.append(max(reached, default=(0, "")))
    if len(set(found)) != 1 or found[0][0] < length:
        return None
    return f"it has {length} elements, and {found[0][1]} stores at index {found[0][0]}"
