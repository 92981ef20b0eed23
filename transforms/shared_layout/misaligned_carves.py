"""Hand-made carves whose offset can be misaligned for the type."""

from itertools import product

from cuda_refactor.analysis.flow.contexts import under_launches
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedArray
from cuda_refactor.analysis.shared.launch_bytes import launches_of
from cuda_refactor.analysis.shared.offsets import offset_of
from cuda_refactor.analysis.shared.shared_memory import require_size_unobserved, room_without_opt_in
from cuda_refactor.analysis.shared.witnesses import overrun
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import given_bytes
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import BytesRequest, Change
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.program import Program
from cuda_refactor.project.settings import DEFAULT_SHARED_BYTES

from ..launch_bytes import unseen_launch_doubt
from .alignment import Misalignment, alignment_of, misalignment, reached_misalignment
from .parts import REMEDY, parts_in, realigned

_DEVICE_LIMITS = ("sharedMemPerBlock", "SharedMemoryPerBlock")


def misaligned_carves(rule: str, arrays: list[SharedArray]) -> list[Finding]:
    for array in arrays:
        for frame, conversion in array.casts:
            offset = offset_of(frame.value(conversion))
            if offset is None or offset == 0 or _follows_parts_as_aligned(array, frame, conversion):
                continue
            if fault := misalignment(frame, conversion, offset, array.accesses):
                message = f"`{conversion.text}` can be misaligned"
                try:
                    return [_repair(rule, array, frame, conversion, message, fault)]
                except Obstacle as obstacle:
                    return [declined(rule, conversion, message, obstacle)]
    return []


def _follows_parts_as_aligned(array: SharedArray, frame: Frame, conversion: Node) -> bool:
    """Then it follows whole elements that are as aligned as its own, and the code counts on sizes that allow that."""
    earlier = array.casts[: array.casts.index((frame, conversion))]
    mentions = (mention for user, variable in array.users for mention in user.mentions(variable))
    is_only_cast = all(any(cast.contains(mention) for _, cast in array.casts) for mention in mentions)
    starts_at_zero = any(offset_of(home.value(cast)) == 0 for home, cast in earlier)
    if not (is_only_cast and starts_at_zero):
        return False
    are_aligned = all(alignment_of(*cast) >= alignment_of(frame, conversion) for cast in earlier)
    later = [
        offset_of(home.value(cast))
        for home, cast in array.casts
        if alignment_of(home, cast) < alignment_of(frame, conversion)
    ]
    return are_aligned and 0 not in later


def _repair(
    rule: str, array: SharedArray, frame: Frame, conversion: Node, message: str, fault: Misalignment
) -> Finding:
    """The part moves up to the next aligned address, and every part after it moves along."""
    program, kernel = frame.program, frame.function
    first = next((part for part in parts_in(frame) if part.value is conversion), None)
    if first is None or not kernel.is_kernel or len(array.users) > 1 or array.escapes:
        raise Obstacle("the parts of the buffer are not all pointers declared in the kernel", conversion, REMEDY)
    require_size_unobserved(program, kernel)
    edits, padding, assumed = realigned(frame, array, first)
    changes = {launch.span: Change.ADD for launch in program.uses(kernel).launches if launch.syntax}
    sizes = [(given_bytes(launch) + padding).folded().constant for launch in under_launches(program, kernel) or ()]
    if max(filter(None, sizes), default=0) > DEFAULT_SHARED_BYTES:
        raise Obstacle("a launch already passes all that a device has, so there is no room to pad", conversion, REMEDY)
    room = room_without_opt_in(program, kernel)
    request = BytesRequest(kernel, padding, changes, not sizes or any(size is None or size > room for size in sizes))
    fault = reached_misalignment(frame, conversion, first.offset, array.accesses) or fault
    doubts = [fault.doubt, *assumed[:1], unseen_launch_doubt(program, kernel, padding, " more")]
    doubts += [_doubt_about_room(program, kernel, sizes), _doubt_about_payment(program, kernel, array)]
    reason = f"it starts at byte {render(first.offset)}, which must be a multiple of {alignment_of(frame, conversion)}"
    return fixable(rule, conversion, message, Fix(tuple(edits), (request,)), doubts, f"{reason}: {fault.witness}")


def _doubt_about_payment(program: Program, kernel: Function, array: SharedArray) -> str | None:
    """Padding does not mend a launch that is short as well."""
    for launch, store in product(launches_of(program, kernel), array.writes):
        if witness := overrun(launch, store):
            return f"assumes that the launch pays for every part, though {witness.text}"
    return None


def _doubt_about_room(program: Program, kernel: Function, sizes: list[int | None]) -> str | None:
    hosts = reachable(under_launches(program, kernel) or [], lambda frame: filter(None, [frame.caller]))
    asks_the_device = any(limit in program.outline(host.function).code for host in hosts for limit in _DEVICE_LIMITS)
    if asks_the_device or (program.uses(kernel).sets_attributes and None in sizes):
        return "assumes that no launch already passes all that the device has"
    return None
