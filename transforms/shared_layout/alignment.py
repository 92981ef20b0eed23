"""Whether a pointer into dynamic shared memory can be misaligned for its type."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

from cuda_refactor.analysis.bounds.executions import SampleLaunch, executions, sample_launches
from cuda_refactor.analysis.bounds.inputs import is_free_input, may_be_refused
from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.flow.contexts import call_chain, under_launches
from cuda_refactor.analysis.flow.guards import guards
from cuda_refactor.analysis.shared.accesses import SharedAccess
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import inputs_of
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type
from cuda_refactor.program.templates import concrete_types

_TRIALS = 4096
_ODD_SAMPLES = ((1, 1), (2, 3), (3, 2), (33, 33), (64, 63), (63, 64), (258, 258), (1001, 33), (33, 1001))
_LARGEST_ALIGNMENT = 1024


def alignment_of(frame: Frame, pointer: Node) -> int:
    return widest_alignment(frame, type_of(pointer).pointee.scalar)


def widest_alignment(frame: Frame, type_: Type) -> int:
    """Over all instantiations."""
    return max((each.alignment or 1 for each in concrete_types(frame.program, frame.function, type_) or ()), default=1)


def _alignment_at(launch: Frame | None, frame: Frame, type_: Type) -> int:
    """The least that the type needs under this launch. Another instantiation's type is no witness."""
    size = at_launch(launch, frame.size_of(type_)).in_this_build().constant if launch else None
    types = concrete_types(frame.program, frame.function, type_) or ()
    return min((each.alignment or 1 for each in types if size in (None, each.size)), default=1)


@dataclass(frozen=True)
class Misalignment:
    """Values with which a pointer starts at a byte that its type does not allow."""

    values: dict[Atom, int]
    byte: int
    is_reached: bool = False
    """A launch with these values passes the host's tests, and a thread then makes a misaligned access."""

    @property
    def witness(self) -> str:
        given = " and ".join(f"`{_spelling(atom)}` = {value}" for atom, value in self.values.items())
        return f"with {given} that is byte {self.byte}" if given else f"that is byte {self.byte}"

    @property
    def doubt(self) -> str | None:
        for atom, value in self.values.items():
            if not is_free_input(atom):
                return f"assumes that `{_spelling(atom)}` can be a value like {value}"
        return None if self.is_reached else "assumes that no test keeps the accesses from such a size"


def _spelling(atom: Atom) -> str:
    return atom.name or (atom.node.text if atom.node else "")


def misalignment(
    frame: Frame, pointer: Node, offset: Poly, accesses: Sequence[SharedAccess] = ()
) -> Misalignment | None:
    """By trying every remainder of the values in the offset, which sees through any way of rounding up."""
    is_always_aligned = all(factor % _LARGEST_ALIGNMENT == 0 for factor in offset.terms.values())
    if is_always_aligned or not offset.only(is_launch_wide) or _is_checked(frame, pointer):
        return None
    if (alignment := alignment_of(frame, pointer)) == 1:  # comes last, as a template's arguments need its callers
        return None
    *_, (outermost, _) = call_chain(frame, pointer)
    launches = under_launches(frame.program, outermost.function, in_tree=True)
    if any(
        launch.caller and launch.launch and _is_checked(launch.caller, launch.launch.node) for launch in launches or ()
    ):
        return None
    wide = [access for access in accesses if (access.size.in_this_build().constant or alignment) >= alignment]
    values = [
        (at_launch(launch, offset), _alignment_at(launch, frame, type_of(pointer).pointee.scalar))
        for launch in launches or ()
        if _can_misalign(launch, offset, wide)
    ]
    for value, needed in values if launches else [(offset, alignment)]:
        value = value.in_this_build()
        unknowns = sorted(set(value.leaves()))
        if any(atom.is_sizeof or atom.name == "either" or _is_worked_out(atom) for atom in unknowns):
            continue
        for trial in islice(product(range(1, needed + 1), repeat=len(unknowns)), _TRIALS):
            tried = dict(zip(unknowns, trial, strict=True))
            if (byte := value.replace(tried.get).constant or 0) % needed:
                return Misalignment(tried, byte)
    return None


def reached_misalignment(
    frame: Frame, pointer: Node, offset: Poly, accesses: Sequence[SharedAccess]
) -> Misalignment | None:
    """One that makes one of the accesses fault. Those whose values are free come first."""
    found = []
    for launch in under_launches(frame.program, frame.function, in_tree=True) or ():
        start = at_launch(launch, offset).in_this_build()
        alignment = _alignment_at(launch, frame, type_of(pointer).pointee.scalar)
        for sample in sample_launches(launch, _ODD_SAMPLES):
            byte = sample.on_host(start) or 0
            values = {atom: sample.inputs[atom] for atom in start.leaves() if atom in sample.inputs}
            faults = byte % alignment and any(_faults(sample, access) for access in accesses)
            if faults and not (values and may_be_refused(sample, values)):
                found.append(Misalignment(values, byte, is_reached=True))
                break
    return min(found, key=lambda fault: fault.doubt is not None, default=None)


def _faults(sample: SampleLaunch, access: SharedAccess) -> bool:
    at, offset = access.instruction, access.offset
    if offset is None or not isinstance(at, ir.Load | ir.Store):
        return False
    alignment = _alignment_at(sample.launch, access.frame, at.type)
    runs = executions(sample, access.frame, access.node)
    return any(each.is_certain and (each.value(offset) or 0) % alignment for each in runs)


def _can_misalign(launch: Frame, offset: Poly, accesses: list[SharedAccess]) -> bool:
    """The host does not test the sizes against a list, and the launch's arguments let some access happen."""
    assert launch.caller and launch.call
    sizes = set(at_launch(launch, offset).leaves())
    for host, place in call_chain(launch.caller, launch.call):
        parts = inputs_of(*(guard.test for guard in guards(host.program, place)))
        tests = (part for part in parts if isinstance(part, ir.Compare) and part.operator in ("==", "!="))
        if any(test.right.origin.value and not sizes.isdisjoint(host.of(test.left).leaves()) for test in tests):
            return False
    samples = sample_launches(launch)
    runs = (
        execution for sample in samples for each in accesses for execution in executions(sample, each.frame, each.node)
    )
    return not accesses or not samples or any(runs)


def _is_worked_out(atom: Atom) -> bool:
    """By a loop, such as one that rounds up to a power of two."""
    return atom.kind is AtomKind.VARIABLE and atom.node is not None and atom.node.kind in (Kind.WHILE, Kind.DO)


def _is_checked(frame: Frame, node: Node) -> bool:
    """A test of a remainder on the way, also in a function that is called first, suggests that the author saw to it."""
    tests: list[ir.Instruction] = []
    for _, place in call_chain(frame, node):
        earlier = (call for call in place.function.calls if call.end <= place.index and call.is_statement)
        helpers = [] if place.function.on_device else frame.program.run_by(*earlier)
        code = (each for helper in helpers for each in body_of(frame.program, helper).instructions)
        tests += [guard.test for guard in guards(frame.program, place)]
        tests += [each for each in code if isinstance(each, ir.Branch)]
    return any(isinstance(part, ir.Binary) and part.operator in ("%", "&") for part in inputs_of(*tests))
