"""Per-thread sizes, carried from an allocation to its kernel and on to a launch."""

from collections.abc import Iterable

from cuda_refactor.model.types import Type, TypeKind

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


def block_bytes(
    frame: Frame, slices: Iterable[tuple[str, Type, Poly, int]], in_this_build: bool = False, at_least: bool = False
) -> int | None:
    """The shared memory that one launch needs for (element text, element, count, alignment) slices, if it is constant.

    The result is no less than `slice_bytes` in the support header gives; with `at_least`, it is no more.
    """

    def constant(value: Poly) -> int | None:
        value = at_launch(frame, value)
        return (value.in_this_build() if in_this_build else value.folded()).constant

    threads, total = constant(BLOCK_THREADS), 0
    if threads is None and at_least:
        threads = 1
    for text, element, count, alignment in slices:
        known = None if element.kind is TypeKind.PARAMETER else element.size
        size, length = constant(frame.constant(f"sizeof({text})", known, element)), constant(count)
        if threads is None or size is None or length is None or length < 0:
            return None
        total += size * length * threads if at_least else (size * length + 2 * max(alignment, size, 4)) * (threads + 3)
    return total
