"""Compares two versions of a device function.

A race, or an overrun within an object, need not show in any run. So a patch may keep its own buffers anywhere, and
compute each thread's own result in any way. All else that reaches memory, or calls a library, must stay as it is.
"""

from collections.abc import Iterator, Sequence

from ..arrays import NewArray
from ..definitions import Definition
from ..statements import allocated_names, statements
from .addresses import ranks
from .buffers import only_in, own_buffers, unchecked_uses
from .device import PASS, READ, Device, parameters
from .expressions import Meaning
from .footprint import BARRIER, CALL, JUMP, Event, Footprint, declared_in, has_one_axis

_IN_A_NULL_TEST = {"if", "(", ")", "!", "==", "!=", "||", "&&", "NULL", "nullptr", "0", "return"}


def device_changes(
    devices: tuple[Device, Device],
    twin: Definition | None,
    function: Definition,
    arrays: list[NewArray],
    has_steady_inputs: bool,
) -> Iterator[str]:
    """`twin` is the function as it was, unless it is new. Steady inputs are those that nothing writes meanwhile."""
    before, after = devices
    name, old, new = function.names[0], statements(twin.body) if twin else [], statements(function.body)
    was, now = parameters(twin) if twin else {}, parameters(function)
    if [_without_const(each) for each in was.values()] != [_without_const(each) for each in now.values()][: len(was)]:
        yield f"the patch changes a parameter of `{name}`"
    buffers = own_buffers(old, new) | {each for each, words in now.items() if "cuda_refactor" in words}
    yield from unchecked_uses(after, function, arrays, buffers)
    if after.runs_on_host(function) and buffers & allocated_names(new):
        yield f"the patch changes what `{name}` allocates, and the host calls it too, where nothing watches for leaks"
    declared = ranks(old), ranks(new)
    ranked = {each: max(1, *(side.get(each, 1) for side in declared)) for each in buffers}
    footprint, original = Footprint(after, function, ranked), Footprint(before, twin, ranked) if twin else None
    earlier = original.events() if original else []
    later, added = footprint.events(), now.keys() - was.keys() - buffers if twin else set()
    for statement in (
        each for each in new if added & set(each.texts) and not (each.is_incidental or buffers & set(each.texts))
    ):
        yield f"`{name}` uses a new parameter for more than its buffers, in `{' '.join(statement.texts[:8])}`"
    for workspace in (each for each in added if "*" in now[each]):
        uses = [each for each in only_in(new, old) if buffers.intersection(each.texts) and not declared_in([each])]
        is_kept = all(each.texts[0] == "memset" or each.texts[-3:] == ("=", "0", ";") for each in uses)
        if not (
            is_kept and has_one_axis(after, function) and original and footprint.has_own_part_of(workspace, original)
        ):
            yield f"`{name}` gets a buffer `{workspace}`, and nothing shows that each thread has a part of its own"
    matching = _Matching(buffers)
    varying = {"threadIdx", *(each.name for each in later if each.verb == CALL)}
    for event in (each for each in later if BARRIER.fullmatch(each.name)):
        is_new = not any(matching.matches(each, event) for each in earlier)
        if is_new and (not function.is_kernel or any(each.mentions(varying) for each in event.conditions)):
            yield f"`{name}` has a new barrier that not every thread may reach"
    is_apart = has_steady_inputs and footprint.shares_nothing()
    free = added | {each for each in now if is_apart and footprint.is_plain_input(each)}
    sides = (
        [each for each in side if each.name not in free and not BARRIER.fullmatch(each.name)]
        for side in (earlier, later)
    )
    for event in matching.unmatched(*sides):
        yield f"the patch changes how `{name}` {event.verb} `{event.name}`"


def _without_const(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in ("const", "__restrict__")]


class _Matching:
    """Reads may go, and gain conditions. So may tests of the patch's own buffers. All else stays, in its order."""

    def __init__(self, buffers: set[str]) -> None:
        self.buffers = buffers

    def _is_null_test(self, condition: Meaning) -> bool:
        words = set(condition.words)
        return not words.isdisjoint(self.buffers) and words <= _IN_A_NULL_TEST | self.buffers

    def _must_stay(self, event: Event) -> bool:
        tests = (each for each in event.conditions if each.words[-1] != "return")
        return event.verb not in (READ, PASS) and not any(map(self._is_null_test, tests))

    def matches(self, was: Event, now: Event) -> bool:
        old, new = ({each for each in side.conditions if not self._is_null_test(each)} for side in (was, now))
        is_as_often = old <= new if was.verb == READ else old == new
        count = len(was.operands)
        is_same = now.operands[:count] == was.operands and all(
            each.mentions(self.buffers) for each in now.operands[count:]
        )
        return (was.verb, was.name) == (now.verb, now.name) and is_as_often and is_same

    def unmatched(self, old: list[Event], new: list[Event]) -> Iterator[Event]:
        for event in new:
            at = next((at for at, each in enumerate(old) if self.matches(each, event)), None)
            if at is not None:
                if event.verb == READ:  # reads that nothing separates may come in any order
                    at = max((each for each in range(at) if old[each].verb != READ), default=-1)
                    yield from filter(self._must_stay, old[: at + 1])
                else:
                    yield from filter(self._must_stay, old[:at])
                del old[: at + 1]
            elif event.verb != JUMP or self._must_stay(event):
                yield event
        yield from filter(self._must_stay, old)
