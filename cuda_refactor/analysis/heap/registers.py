"""More registers can put a large block beyond the device. `__launch_bounds__` makes the compiler spill instead."""

from collections.abc import Iterable

from cuda_refactor.analysis.bounds.ranges import MAX_BLOCK_THREADS
from cuda_refactor.model.code import Function
from cuda_refactor.program.program import Program

from ..flow.contexts import block_threads
from .kernel_limits import is_sized_by_occupancy, rules_out_shared

UNADORNED_BYTES = 64
"""Local arrays up to this size get no bounds; docs/benchmarks.md has the measurement."""
_ALWAYS_LAUNCHES = 256
"""A block of this many threads launches with the most registers that a thread can have."""
_LIMITS_OCCUPANCY = 256
"""Bytes of one buffer of a thread."""
_TIGHT = 512
"""Above this many threads a block has so few registers that the handful for a slice can matter."""


def arrays_need_bounds(program: Program, kernel: Function, size: int) -> bool:
    return size > UNADORNED_BYTES and regions_need_bounds(program, kernel)


def regions_need_bounds(program: Program, kernel: Function) -> bool:
    """Whether a few more registers could fail one of the kernel's launches."""
    threads = block_threads(program, kernel)
    may_be_large = not threads or any(count is None or count > _ALWAYS_LAUNCHES for count in threads)
    return may_be_large and not _has_bounds(program, kernel) and not is_sized_by_occupancy(program, kernel)


def gains_from_bounds(program: Program, kernel: Function, size: int) -> bool:
    """Without them, ptxas saves registers for more threads than shared memory or the caches have room for."""
    threads = block_threads(program, kernel)
    is_free = size > _LIMITS_OCCUPANCY and bool(threads) and None not in threads and not _has_bounds(program, kernel)
    return is_free and not rules_out_shared(program, kernel) and launch_bound(program, kernel) is not None


def doubt_about_regions(program: Program, kernel: Function) -> str | None:
    """For a kernel with large blocks that can have no bound."""
    is_tight = any((count or 0) > _TIGHT for count in block_threads(program, kernel))
    is_unbounded = regions_need_bounds(program, kernel) and launch_bound(program, kernel) is None
    return doubt_about_registers(kernel) if is_tight and is_unbounded else None


def doubt_about_registers(kernel: Function) -> str:
    return f"assumes that the blocks of `{kernel.name}` still have enough registers"


def notes_on_bounds(program: Program, kernels: Iterable[Function], has_slices: bool = False) -> list[str]:
    """For the message of a finding whose fix caps the registers of these kernels."""
    bounds = dict.fromkeys((kernel.name, launch_bound(program, kernel, has_slices)) for kernel in kernels)
    return [f"`{name}` gets __launch_bounds__({bound}, 1)" for name, bound in bounds if bound]


def launch_bound(program: Program, kernel: Function, has_slices: bool = False) -> int | None:
    """With `-rdc`, no callee that is compiled apart may exceed the bound. None exceeds one that a launch has met."""
    reach, threads = program.reach(kernel), block_threads(program, kernel)
    if reach.recursive:  # one build may cap such a callee and launch, where another only compiles without the bound
        return None
    unseen = (call.callee for call in reach.unknown_calls if call.callee)
    is_linked = (
        any(function.unit is not kernel.unit for function in reach.functions)
        or any(program.outline(function).may_spell("__noinline__", "noinline") for function in reach.functions)
        or any(callee.candidates and not callee.is_virtual for callee in unseen)
    )
    if threads and None not in threads:
        # An array may need all the registers. The copies of code around a slice would take them for nothing.
        return max(_TIGHT if has_slices else _ALWAYS_LAUNCHES, *filter(None, threads))
    return MAX_BLOCK_THREADS if not is_linked or MAX_BLOCK_THREADS in threads else None


def _has_bounds(program: Program, kernel: Function) -> bool:
    head = kernel.source.tokens.between(kernel.span.start, kernel.body.span.start)
    for name in program.uses(kernel).declarations:
        tokens = program.tree.source(name.path).tokens
        token = tokens.at(name.start)
        while (token := tokens.after(token, -1)).text not in (";", "{", "}", "") and token.directive < 0:
            head.append(token)
        token = tokens.partner(tokens.after(tokens.at(name.start)))
        while (token := tokens.after(token)).text not in (";", "{", "") and token.directive < 0:
            head.append(token)
    before_name = kernel.span._replace(start=kernel.source.line_start(kernel.span.start), end=kernel.name_span.start)
    if any(before_name.covers(problem.span) for problem in kernel.unit.problems):
        return True  # a macro from a missing header
    spelled = program.names(kernel.unit).expanded_words(" ".join(token.text for token in head))
    return any(word.strip("_") in ("launch_bounds", "maxnreg") or word == "__block_size__" for word in spelled)
