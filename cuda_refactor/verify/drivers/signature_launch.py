"""Writes a driver's launch for a kernel that has none in sight."""

from collections.abc import Mapping

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.types import Type

from .launch_parts import Launcher, Side, axes_of, dynamic_shared_uses, noted, pin_texts
from .launch_text import INPUTS, quoted, type_text

_BYTES_BESIDE_SLICES = "32768"
_ARENA_BYTES = 512
"""A guess. The kernel takes what does not fit from the heap."""


def from_signature(before: Side, after: Side) -> Launcher:
    """The inputs are variables named as in the kernel, so that its own sums of bytes can be used as they are."""
    pinned = pin_texts(before)
    types = {each.name or f"unnamed_{at}": each.type for at, each in enumerate(before.kernel.parameters)}
    head = [
        f"const dim3 {name}Dim = {pinned.get(name, f'{INPUTS}.{name}({quoted(name)}, {axes_of(before)})')};"
        for name in ("grid", "block")
    ]
    for name, type_ in types.items():
        head += [_declaration(name, type_, pinned), *noted(name, type_, name)] if type_.is_arithmetic else []
    head.append(f"if (!{INPUTS}.admits(gridDim, blockDim)) return false;")  # buffers are sized by the launch
    head += [_declaration(name, type_, pinned) for name, type_ in types.items() if not type_.is_arithmetic]
    old, new = ([*head, _launch(side, list(types), pinned.get("shared"))] for side in (before, after))
    doubt = "no launch in sight tells how much shared memory the kernel needs (pin `shared`)"
    return Launcher(
        before.kernel, old, new, doubts=[doubt] if dynamic_shared_uses(after) and "shared" not in pinned else []
    )


def _declaration(name: str, type_: Type, pinned: Mapping[str, str]) -> str:
    drawn = f"{INPUTS}.value< {type_text(type_).replace('__restrict', '')} >({quoted(name)})"
    return f"{type_text(type_)} {name} = {pinned.get(name, drawn)};"


def _launch(side: Side, names: list[str], pinned_bytes: str | None) -> str:
    """It also passes what the rules add to a kernel: shared memory for its buffers, or an arena."""
    kernel = side.kernel
    address = kernel.name + (f"<{', '.join(kernel.template_parameters)} >" if kernel.template_parameters else "")
    added, everything = kernel.parameters[len(names) :], f"cuda_refactor_driver::all_shared({address})"
    own = pinned_bytes or ((_BYTES_BESIDE_SLICES if added else everything) if dynamic_shared_uses(side) else "0")
    size = (
        everything if any(token.text in ("arena_from_bytes", "ThreadSlices") for token in kernel.body.tokens) else own
    )
    arguments, plans = list(names), ""
    for parameter in added:
        if parameter.type.canonical != "cuda_refactor::Arena":
            raise Obstacle(f"no launch in sight tells what to pass as `{parameter.name}`")
        plan, options = f"{parameter.name}_plan", " | cuda_refactor::PerBlock" * parameter.name.startswith("block")
        need = f"cuda_refactor::need<char>({_ARENA_BYTES}, 1, 16) | cuda_refactor::NoStack{options}"
        plans += f"const cuda_refactor::Plan {plan}({address}, {need}, gridDim, blockDim, {size}); "
        size = f"{plan}.shared_bytes"
        arguments.append(f"{plan}.arena()")
    return f"{plans}{address}<<<gridDim, blockDim, {size}>>>({', '.join(arguments)});"
