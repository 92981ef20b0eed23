"""The bounds of an access take a kernel's parameters for sizes. This checks that none of them is a negative offset."""

from collections.abc import Sequence
from dataclasses import replace

from ..bounds.executions import executions, sample_launches
from ..bounds.ranges import Ranges, is_launch_wide
from ..values.frames import Frame
from ..values.sizes import at_launch
from ..values.symbolic import Atom, AtomKind, Poly
from .accesses import SharedAccess
from .launch_bytes import is_never_negative


def doubt_about_signs(accesses: Sequence[SharedAccess], size: Poly, launches: Sequence[Frame]) -> str | None:
    """The stores that end by `size` must do so too where a parameter is negative, if it can be."""
    bounded = [access for access in accesses if access.writes and access.end is not None and access.ends_by(size)]
    values = [size, *(value for access in bounded for value in (access.end, *access.ranges.facts) if value)]
    signed = sorted({atom for value in values for atom in value.leaves() if _is_signed_parameter(atom)})
    unsure = frozenset(
        atom for atom in signed if any(_may_be_negative(each, atom, size, accesses) for each in launches)
    )

    def holds_without(no_sizes: frozenset[Atom]) -> bool:
        return all(replace(access, no_sizes=no_sizes).ends_by(size) for access in bounded)

    if unsure and not holds_without(unsure):
        culprit = next((atom for atom in sorted(unsure) if not holds_without(frozenset([atom]))), min(unsure))
        return f"assumes that `{culprit.name}` is not negative"
    for launch in launches:
        if any(is_never_negative(launch, -value - 1) for value in _alternatives(at_launch(launch, size))):
            return "assumes that no launch makes a length negative"
    return None


def _is_signed_parameter(atom: Atom) -> bool:
    if not is_launch_wide(atom) or atom.kind is AtomKind.BUILTIN or atom.is_sizeof or atom.value is not None:
        return False
    return atom.type.signed or not atom.type.is_integer


def _may_be_negative(launch: Frame, parameter: Atom, size: Poly, accesses: Sequence[SharedAccess]) -> bool:
    """What the host leaves open is a size if a length or an index would be below zero otherwise."""
    assert launch.caller and launch.launch
    value = at_launch(launch, parameter.poly).in_this_build()
    ranges = Ranges(launch.caller, launch.launch.node, trust_asserts=True)
    ranges.facts += [atom.poly - 1 for atom in value.leaves() if _is_argument_count(atom)]
    if ranges.proves(value):
        return False
    if not all(is_never_negative(launch, each) for each in _alternatives(value)):
        return True
    factors = size.replace(lambda atom: -1 if atom == parameter else None).in_this_build().terms.values()
    if factors and max(factors) < 0:
        return False
    for sample in sample_launches(launch)[:3]:
        sample.suppose(parameter, -1)
        for access in (access for access in accesses if access.offset and parameter in access.offset.leaves()):
            assert access.offset is not None
            runs = (each for each in executions(sample, access.frame, access.node) if not each.undecided)
            if any((each.value(access.offset) or 0) < 0 for each in runs):
                return False
    return True


def _is_argument_count(atom: Atom) -> bool:
    return (
        atom.kind is AtomKind.VARIABLE
        and atom.node is None
        and atom.frame.function.name == "main"
        and atom.variable in atom.frame.function.parameters
    )


def _alternatives(value: Poly) -> list[Poly]:
    """With the first arm of every choice on the host, and with the second."""

    def with_arm(value: Poly, arm: int) -> Poly:
        return value.replace(lambda atom: with_arm(atom.operands[arm], arm) if atom.name == "either" else None)

    return [with_arm(value, arm).in_this_build() for arm in (0, 1)]
