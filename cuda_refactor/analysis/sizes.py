"""Per-thread sizes, carried from an allocation to its kernel and on to a launch."""

from collections.abc import Iterable

from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.launches import BYTES, STREAM

from .symbolic import BLOCK_THREADS, Atom, AtomKind, Poly
from .values import Frame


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

    return value.replace(translated)


def given_bytes(frame: Frame) -> Poly:
    """What the launch of a kernel's frame passes, in the host's terms."""
    assert frame.launch and frame.caller
    given = frame.launch.configuration[BYTES:STREAM]
    return frame.caller.value(given[0]) if given else Poly(0)


Slice = tuple[str, Type, Poly, int]
"""The text and type of its elements, their count, and its alignment."""


def block_bytes(frame: Frame, slices: Iterable[Slice]) -> int | None:
    """No less than the support header asks for these slices at one launch, if that is the same in every build."""
    threads, total = at_launch(frame, BLOCK_THREADS).folded().constant, 0
    for text, element, count, alignment in slices:
        size, length = (at_launch(frame, each).folded().constant for each in (_size(frame, text, element), count))
        if threads is None or size is None or length is None or length < 0:
            return None
        total += (size * length + 2 * max(alignment, size, 4)) * (threads + 3)
    return total


def least_block_bytes(frame: Frame, slices: Iterable[Slice], is_block_wide: bool) -> int:
    """What one launch needs in this build, its own bytes included, if the sizes that the host chooses are positive."""
    threads = 1 if is_block_wide else _least(at_launch(frame, BLOCK_THREADS)) or 1
    own = _least(given_bytes(frame)) if frame.launch else 0
    sizes = (_size(frame, text, element) * count for text, element, count, _ in slices)
    return own + threads * sum(_least(at_launch(frame, size)) for size in sizes)


def _size(frame: Frame, text: str, element: Type) -> Poly:
    return frame.constant(f"sizeof({text})", None if element.kind is TypeKind.PARAMETER else element.size, element)


def _least(value: Poly) -> int:
    terms = value.in_this_build().terms
    if any(factor < 0 for atoms, factor in terms.items() if atoms):
        return 0
    return max(0, sum(factor for atoms, factor in terms.items() if not any(atom.operands for atom in atoms)))
