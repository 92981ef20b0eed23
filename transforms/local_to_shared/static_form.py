"""The smallest patch: a `__shared__` array with a row for each thread of the largest block."""

from cuda_refactor.analysis.flow.contexts import block_threads, under_launches
from cuda_refactor.analysis.flow.thread_local_code import calls_unknown_library
from cuda_refactor.analysis.shared.shared_memory import DEFAULT_LIMIT, may_use_dynamic, static_bytes
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.findings.declarations import declare, pointer_to
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.requests import StaticRequest
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from .array import LocalArray

_RESERVE = 1024
_THREAD = "(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x"


def as_static_rows(array: LocalArray, kernels: list[Function]) -> Fix | None:
    """None unless every block is proven to fit, and a pointer can stand for the array."""
    program, function, type_ = array.program, array.declaration.function, array.variable.type
    element = type_.pointee
    if function.on_host or not type_.count or not element.size or not element.plain or element.kind is TypeKind.ARRAY:
        return None
    if program.names(function.unit).is_configurable(array.declaration.text) or program.mentions(function).hidden(
        array.variable
    ):
        return None
    if not all(map(_decays, function.mentions(array.variable))):
        return None
    is_open = any(not program.uses(each).is_closed for each in program.callers(function) if not each.is_kernel)
    blocks = [_largest_block(program, kernel) for kernel in kernels]
    if is_open or None in blocks or (function.template_parameters and not function.is_kernel):
        return None
    threads = max(filter(None, blocks))
    size = threads * (type_.count | 1) * element.size
    if not all(_has_room(program, kernel, size) for kernel in kernels):
        return None
    name, rows, length = array.variable.name, array.name_for("slices"), array.lengths[0]
    length = length if type_.count % 2 else f"{length if length.isdecimal() else parenthesised(length)} + 1"
    thread = "threadIdx.x" if all(_is_flat(program, kernel) for kernel in kernels) else _THREAD
    lines = [
        f"__shared__ {declare(array.element_text, f'{rows}[{threads}][{length}]')};",
        f"{pointer_to(array.element_text, name)} = {rows}[{thread}];",
    ]
    if array.is_zeroed:
        lines.append(f"memset({name}, 0, sizeof({rows}[0]));")
    requests = [StaticRequest(kernel, size) for kernel in kernels]
    return Fix(tuple(array.replaced_by(lines)), (*requests, *array.removals))


def _decays(mention: Node) -> bool:
    is_subscripted = mention.parent.kind is Kind.INDEX and not mention.position
    return not mention.enclosing(Kind.LAMBDA) and (is_subscripted or mention.converted.kind is TypeKind.POINTER)


def _largest_block(program: Program, kernel: Function) -> int | None:
    """A launch above `__launch_bounds__` fails, so that holds for launches out of sight too."""
    sizes = block_threads(program, kernel)
    if sizes and None not in sizes:
        return max(filter(None, sizes), default=None)
    source = kernel.source
    head = [token.text for token in source.tokens.between(kernel.span.start, kernel.name_span.start)]
    if "__launch_bounds__" not in head or source.directives.branches_within(kernel.span.start, kernel.name_span.start):
        return None
    bound, following = head[head.index("__launch_bounds__") + 2 :][:2]
    return int(bound) if bound.isdecimal() and not bound.startswith("0") and following in (",", ")") else None


def _has_room(program: Program, kernel: Function, size: int) -> bool:
    """Static bytes come out of what a launch may ask for."""
    used = static_bytes(program, kernel)
    is_alone = not may_use_dynamic(program, kernel) and not calls_unknown_library(program, kernel)
    gets_none = all(launch.passes_no_bytes for launch in program.uses(kernel).launches)
    return is_alone and gets_none and used is not None and used + size + _RESERVE <= DEFAULT_LIMIT


def _is_flat(program: Program, kernel: Function) -> bool:
    launches = under_launches(program, kernel) or []
    heights = [launch.builtin(f"blockDim.{axis}").folded().constant for launch in launches for axis in "yz"]
    return set(heights) == {1}
