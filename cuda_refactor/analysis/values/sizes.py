"""Per-thread sizes, carried from an allocation to its kernel and on to a launch."""

from collections.abc import Iterable

from cuda_refactor.ir.instructions import Function
from cuda_refactor.model.types import Storage, Type, TypeKind
from cuda_refactor.program.launches import BYTES, STREAM
from cuda_refactor.program.program import Program

from .frames import Frame
from .symbolic import BLOCK_THREADS, Atom, AtomKind, Poly, TooComplexError


def at_launch(frame: Frame, value: Poly) -> Poly:
    """A value in a kernel's terms, in those of the host code that `frame` is launched from."""

    def translated(atom: Atom) -> Poly | None:
        if atom.kind is AtomKind.BUILTIN:
            return frame.builtin(atom.name)
        if atom.kind is AtomKind.CONSTANT and atom.value is None:
            return frame.constant(atom.name, None, atom.type)
        for parameter in frame.function.parameters:
            if (
                atom.kind is AtomKind.VARIABLE
                and atom.variable
                and atom.node is None
                and parameter.span == atom.variable.span
            ):
                return frame.on_entry(parameter, tuple(atom.name.split(".")[1:]))
        return None

    try:
        return value.replace(translated)
    except TooComplexError:
        return Atom(AtomKind.OPAQUE, f"<{value!r}@{frame.key}>", node=frame.call, frame=frame.caller).poly


def given_bytes(frame: Frame) -> Poly:
    """What the launch of a kernel's frame passes, in the host's terms."""
    assert frame.launch and frame.caller
    given = frame.launch.configuration[BYTES:STREAM]
    return frame.caller.value(given[0]) if given else Poly(0)


Slice = tuple[str, Type, Poly, int]
"""The text and type of its elements, their count, and its alignment."""


def least_block_bytes(frame: Frame, slices: Iterable[Slice], is_block_wide: bool) -> int:
    """What one launch needs in this build, its own bytes included, if the sizes that the host chooses are positive."""
    threads = 1 if is_block_wide else _least(at_launch(frame, BLOCK_THREADS)) or 1
    own = _least(given_bytes(frame)) if frame.launch else 0
    sizes = (element_size(frame, text, element) * count for text, element, count, _ in slices)
    return own + threads * sum(_least(at_launch(frame, size)) for size in sizes)


def element_size(frame: Frame, text: str, element: Type) -> Poly:
    return frame.constant(f"sizeof({text})", None if element.kind is TypeKind.PARAMETER else element.size, element)


def local_array_bytes(program: Program, kernel: Function) -> int:
    """Of all the local arrays that the kernel reaches, as far as their sizes are known."""
    variables = {each for function in program.reach(kernel).functions for each in function.variables}
    return sum(each.type.size or 0 for each in variables if each.storage is Storage.LOCAL and each.type.count)


def _least(value: Poly) -> int:
    terms = value.in_this_build().terms
    if any(factor < 0 for atoms, factor in terms.items() if atoms):
        return 0
    return max(0, sum(factor for atoms, factor in terms.items() if not any(atom.operands for atom in atoms)))
