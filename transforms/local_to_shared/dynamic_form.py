"""A `Slice` of the support header. It keeps the array's type, and is local memory on the host or without room."""

from cuda_refactor.analysis.flow.contexts import frames_below, under_launches
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.shared_memory import is_fully_seen, may_use_dynamic
from cuda_refactor.analysis.source.render import RUNTIME, render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import least_block_bytes
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.requests import ArrayRequest
from cuda_refactor.model.code import Function

from .array import LocalArray


def as_dynamic_slice(array: LocalArray, kernels: list[Function]) -> Fix:
    program, name, storage = array.program, array.variable.name, array.name_for("slice")
    for kernel in kernels:
        if may_use_dynamic(program, kernel):
            remedy = "" if is_fully_seen(program, kernel) else "pass the -I and -D flags of its build"
            raise Obstacle(f"`{kernel.name}` may already use dynamic shared memory", kernel.name_span, remedy)
    if not any(program.uses(kernel).launches for kernel in kernels):
        raise Obstacle("no launch that could give it shared memory is in sight", kernels[0].name_span)
    if not any(_may_fit(array, kernel) for kernel in kernels):
        limit = program.max_shared_bytes(array.declaration.function)
        raise Obstacle(f"a block's slices would pass {limit} bytes at every launch", array.declaration)
    zeroing = [f"memset({name}, 0, sizeof({name}));"] if array.is_zeroed else []

    def edits(before: str) -> list[Edit]:
        reference = declare(array.element_text, f"(&{name}){array.brackets}")
        declaration = f"{RUNTIME}Slice<{array.element_text}{array.brackets}> {storage};"
        return array.replaced_by([declaration, f"{reference} = {storage}.array({before});", *zeroing])

    types = {kernel: _type_in(array, kernel) for kernel in kernels}
    return Fix((), (ArrayRequest(array.declaration, storage, types, edits), *array.removals))


def _may_fit(array: LocalArray, kernel: Function) -> bool:
    program, type_ = array.program, array.variable.type
    count = Poly((type_.size or 0) // (type_.scalar.size or 1))
    slices = [(array.element_text, type_.scalar, count, 0)]
    frames = under_launches(program, kernel, in_tree=True) or [Frame(program, kernel)]
    return any(least_block_bytes(frame, slices, False) <= program.max_shared_bytes(kernel) for frame in frames)


def _type_in(array: LocalArray, kernel: Function) -> str:
    """A type of the array's size, which only has to be right for the slice to be used."""
    program, function, type_ = array.program, array.declaration.function, array.variable.type
    twins = {each for each in program.reach(kernel).functions if each.name_span == function.name_span}
    frames = [frame for frame in frames_below(Frame(program, kernel), twins) or () if frame.function in twins]
    if not frames or not (element := frames[0].outermost_text(array.element_text)):
        raise Obstacle(f"the calls that lead to it from `{kernel.name}` cannot be followed", kernel.name_span)
    declaration = frames[0].function.nodes[array.declaration.index]
    lengths = sorted(
        (node for node in declaration.children if node is not declaration.initialiser), key=lambda n: n.span
    )
    counts = [render(frames[0].value(length), constant=True) for length in lengths]
    if not type_.is_dependent and type_.size and type_.scalar.size and not counts:
        counts = [str(type_.size // type_.scalar.size)]
    return element + "".join(f"[{count}]" for count in counts)
