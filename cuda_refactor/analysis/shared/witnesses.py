"""The two proofs that a repair of dynamic shared memory needs: a witness of the fault, and lengths that suffice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from cuda_refactor.analysis.bounds.executions import Execution, SampleLaunch, executions, sample_launches
from cuda_refactor.analysis.flow.uniformity import variation_of

from ..flow.uniformity import Varies
from ..values.frames import Frame
from ..values.sizes import given_bytes
from ..values.symbolic import Poly
from .accesses import SharedAccess, SharedArray
from .extents import has_dense_index
from .signs import doubt_about_signs

_WIDEST = 16


@dataclass(frozen=True)
class Witness:
    text: str
    is_certain: bool
    """False if the path there also depends on data."""


@dataclass(frozen=True)
class _Touch:
    access: SharedAccess
    execution: Execution
    start: int
    end: int

    def __str__(self) -> str:
        index = self.start // max(1, self.end - self.start)
        return f"{self.execution.who} stores {self.access.described} at index {index}"


def _touches(sample: SampleLaunch, access: SharedAccess) -> Iterator[_Touch]:
    for execution in executions(sample, access.frame, access.node) if access.offset is not None else ():
        assert access.offset is not None
        start, size = execution.value(access.offset), execution.value(access.size)
        if start is not None and start >= 0 and size != 0:  # an element of unknown size has at least a byte
            yield _Touch(access, execution, start, start + (size or 1))


def _setting(sample: SampleLaunch) -> str:
    x, y, z = sample.block
    return f"in a block of {x if (y, z) == (1, 1) else f'{x} x {y} x {z}'}"


def overlap(
    launches: Sequence[Frame],
    stores: Sequence[SharedAccess],
    others: Sequence[SharedAccess],
    *,
    by_two_threads: bool = False,
) -> Witness | None:
    """Two stores of one block to the same bytes, on paths that depend on no data."""
    samples = [sample for launch in launches for sample in sample_launches(launch)]
    thorough = [sample for launch in launches[:1] for sample in sample_launches(launch)[:1]]
    for sample in thorough:
        sample.tries_whole_row = True
    for sample in samples + thorough:
        own, theirs = (
            [touch for access in accesses for touch in _touches(sample, access) if touch.execution.is_certain]
            for accesses in (stores, others)
        )
        by_byte = {
            byte: touch for touch in theirs[::-1] for byte in range(touch.start, min(touch.end, touch.start + _WIDEST))
        }
        for first in own:
            for second in filter(None, map(by_byte.get, range(first.start, min(first.end, first.start + _WIDEST)))):
                if not by_two_threads or first.execution.thread != second.execution.thread:
                    return Witness(f"{_setting(sample)}, {first} and {second}, in the same bytes", True)
    return None


def overrun(launch: Frame, store: SharedAccess) -> Witness | None:
    """A store beyond the bytes that the launch passes."""
    found = None
    for sample in sample_launches(launch):
        given = sample.on_host(given_bytes(launch))
        for touch in _touches(sample, store) if given is not None else ():
            if given is not None and touch.end > given:
                text = f"{_setting(sample)} with {given} bytes, {touch}"
                if touch.execution.is_certain:
                    return Witness(text, True)
                found = found or Witness(text, False)
    return found


def always_overruns(launch: Frame, store: SharedAccess) -> bool:
    """Whatever values the host's inputs have. They are taken to be independent, so none may set the bytes alone."""
    sizes = {sample: sample.on_host(given_bytes(launch)) for sample in sample_launches(launch)}
    return bool(sizes) and all(
        given is not None and any(touch.execution.is_certain and touch.end > given for touch in _touches(sample, store))
        for sample, given in sizes.items()
    )


def may_run(launch: Frame, access: SharedAccess) -> bool:
    """Only tests that threads answer for themselves stand in the way. One for a whole block can be a switch."""
    return any(
        all(Varies.BY_THREAD in variation_of(frame, guard.test) for frame, guard in execution.undecided)
        for sample in sample_launches(launch)
        for execution in (executions(sample, access.frame, access.node) if sample.is_certain else ())
    )


def doubt_about_length(array: SharedArray, size: Poly, launches: Sequence[Frame], is_confirmed: bool) -> str | None:
    """Unless `size` bytes hold every access. With `is_confirmed`, those that have no bound are taken to fit.

    A read of one element needs no proof, as a read beyond all stores would be of nothing. It must only not be seen to,
    or be in a loop with no known end.
    """
    if launches and array.has_unseen_uses:
        return f"assumes that code which this build leaves out stays within `{array.name}`"
    in_table = [access.node.parent.span for access in array.accesses if access.is_indirect and is_confirmed]
    if any(not any(escape.span and store.covers(escape.span) for store in in_table) for escape in array.escapes):
        return f"assumes that other pointers into `{array.name}` stay within the part that it indexes"
    for access in array.accesses:
        if access.ends_by(size) or (is_confirmed and access.offset is not None and not access.ends):
            continue
        is_plain_read = not access.writes and access.size.folded() == array.unit.folded()
        if (
            not is_plain_read
            or _is_open_ended(access)
            or any(_always_exceeds(launch, access, size) for launch in launches)
        ):
            return _doubt_about_access(array, access, size, launches)
    if doubt := doubt_about_signs(array.accesses, size, launches):
        return doubt
    for launch, store in product(launches, array.writes):
        if _starts_below_zero(launch, store):
            return f"assumes that {store.described} does not store before the start of `{array.name}`"
    return None


def _is_open_ended(access: SharedAccess) -> bool:
    """It walks along the array in a loop whose end is not known, so no sample shows how far it gets."""
    return access.offset is not None and not access.ends and any(atom.is_loop_variable for atom in access.offset.atoms)


def doubt_about_reads(array: SharedArray, size: Poly, launches: Sequence[Frame]) -> str | None:
    """What `doubt_about_length` takes for granted. It is said where the fix has to be reviewed anyway."""
    unproved = [read for read in array.reads if not read.ends_by(size)]
    likeliest = chain(
        (read for read in unproved if _example_beyond(read, size, launches)), filter(_is_open_ended, unproved), unproved
    )
    return next((_doubt_about_access(array, read, size, launches) for read in likeliest), None)


def _doubt_about_access(array: SharedArray, access: SharedAccess, size: Poly, launches: Sequence[Frame]) -> str:
    example = _example_beyond(access, size, launches)
    doubt = f"assumes that {access.described} stays within the length that `{array.name}` gets"
    return f"{doubt}, though {example}" if example else doubt


def _example_beyond(access: SharedAccess, size: Poly, launches: Sequence[Frame]) -> str | None:
    for sample in (sample for launch in launches for sample in sample_launches(launch)[::-1]):
        touch = max(_touches(sample, access), key=lambda touch: touch.end, default=None)
        if touch and (length := touch.execution.value(size)) is not None and touch.end > length:
            unit = touch.end - touch.start
            return f"{_setting(sample)} it can reach index {touch.start // unit} of {length // unit} elements"
    return None


def _starts_below_zero(launch: Frame, store: SharedAccess) -> bool:
    """At every size that is tried."""
    offset, samples = store.offset, sample_launches(launch)
    return (
        offset is not None
        and bool(samples)
        and all(
            any(
                each.is_certain and (each.value(offset) or 0) < 0
                for each in executions(sample, store.frame, store.node)
            )
            for sample in samples
        )
    )


def _always_exceeds(launch: Frame, access: SharedAccess, size: Poly) -> bool:
    samples = sample_launches(launch)
    return bool(samples) and all(
        any(touch.end > (touch.execution.value(size) or touch.end) for touch in _touches(sample, access))
        for sample in samples
    )


def doubt_about_fit(array: SharedArray, size: Poly) -> str | None:
    """A bound from parameters can be far above what is used, and so more than a launch can be given."""
    if not any(atom.variable for atom in size.leaves()) or any(map(has_dense_index, array.accesses)):
        return None
    return f"assumes that the launch has room for all that the indices of `{array.name}` allow"
