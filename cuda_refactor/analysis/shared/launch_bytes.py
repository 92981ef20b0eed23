"""Whether the bytes that a launch passes pay for a size."""

import re
from collections.abc import Sequence

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.model.code import Function
from cuda_refactor.program.launches import Launch
from cuda_refactor.program.program import Program

from ..flow.contexts import under_callers
from ..values.frames import Frame
from ..values.sizes import at_launch, given_bytes
from ..values.symbolic import Atom, Poly


def launch_frames(program: Program, kernel: Function, launch: Launch) -> list[Frame]:
    return [
        host.launched(instance, kernel)
        for instance in launch.instances
        for host in under_callers(program, instance.node.function, depth=2)
    ]


def launches_of(program: Program, kernel: Function) -> list[Frame]:
    return [frame for launch in program.uses(kernel).launches for frame in launch_frames(program, kernel, launch)]


def surplus(frame: Frame, size: Poly) -> Poly:
    return given_bytes(frame) - at_launch(frame, size)


def is_never_negative(frame: Frame, value: Poly) -> bool:
    """At the frame's launch. Sizes that the host chooses are positive."""
    assert frame.launch and frame.caller
    value = value.folded()
    # A quotient or a remainder can be zero.
    least = sum(
        factor for atoms, factor in value.terms.items() if all(a.name == "max" or not a.operands for a in atoms)
    )
    if least >= 0 and all(factor > 0 for atoms, factor in value.terms.items() if atoms):
        return True
    return Ranges(frame.caller, frame.launch.node, sizes_are_positive=True).proves(value)


def pay_for(frames: Sequence[Frame], size: Poly) -> bool:
    return bool(frames) and all(is_never_negative(frame, surplus(frame, size)) for frame in frames)


def pay_exactly_for(frames: Sequence[Frame], size: Poly) -> bool:
    """That shows what the author meant. A round number that happens to be enough does not."""
    return bool(frames) and all(surplus(frame, size).in_this_build() == 0 for frame in frames)


def itemise(frames: Sequence[Frame], size: Poly) -> bool:
    """They pay exactly, and by the same `sizeof`s. Neither 8 nor `sizeof(double)` says that two words are meant."""

    def by_type(atom: Atom) -> Poly | int | None:
        if not atom.is_sizeof:
            return atom.value
        return 1 if atom.value == 1 else Atom(atom.kind, _measured(atom)).poly

    return bool(frames) and all(surplus(frame, size).replace(by_type) == 0 for frame in frames)


def _measured(sizeof: Atom) -> str:
    """The same for `sizeof(unsigned)` and `sizeof(const unsigned int)`."""
    words = re.findall(r"\w+|\*", sizeof.name)
    return " ".join(word for word in words if word not in ("const", "volatile", "int"))
