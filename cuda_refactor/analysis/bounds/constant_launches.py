"""Sizes that the launches of a closed kernel make constant."""

from cuda_refactor.ir.instructions import Function
from cuda_refactor.model.types import Variable
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..flow.contexts import frames_below, under_launches
from ..values.frames import Frame
from ..values.sizes import at_launch
from ..values.symbolic import AtomKind, Poly

_INT_RANGE = range(1 << 31)


def exact_at_launch(launch: Frame, value: Poly) -> int | None:
    """The value in every build, if no part of it leaves the range in which C++ and exact arithmetic agree."""
    for atom in value.atoms:
        if atom.operands and any(exact_at_launch(launch, operand) is None for operand in atom.operands):
            return None
    constant = at_launch(launch, value).folded().constant
    return constant if constant is not None and constant in _INT_RANGE else None


def constant_parameters(program: Program, kernel: Function, size: Poly) -> dict[Variable, Poly]:
    """The parameters in `size` for which every launch passes the same constant, each in a launch's own words."""
    launches, found = under_launches(program, kernel) or [], {}
    for atom in size.leaves():
        if atom.kind is AtomKind.VARIABLE and atom.variable in kernel.parameters and atom.variable and launches:
            values = {exact_at_launch(launch, atom.poly) for launch in launches}
            if atom.name == atom.variable.name and len(values) == 1 and None not in values:
                spellings = {at_launch(launch, atom.poly) for launch in launches}
                found[atom.variable] = spellings.pop() if len(spellings) == 1 else spellings.pop().folded()
    return found


@memoised
def frames_under_launches(program: Program, function: Function) -> list[Frame]:
    """A frame for each launch and each chain of calls from it to the function. None unless nothing else calls it."""
    if not all(program.uses(each).is_closed and not each.on_host for each in program.callers(function)):
        return []
    found = []
    for kernel in program.kernels_reaching(function):
        below = [frames_below(launch, {function}) or [] for launch in under_launches(program, kernel) or ()]
        own = [[frame for frame in frames if frame.function is function] for frames in below]
        if not own or not all(own):
            return []
        found += [frame for frames in own for frame in frames]
    return found


def without_launch(frame: Frame) -> Frame:
    """The same chain of calls, in the terms of its kernel's parameters."""
    if frame.launch or frame.caller is None or frame.call is None:
        return Frame(frame.program, frame.function)
    return without_launch(frame.caller).enter(frame.call, frame.function)
