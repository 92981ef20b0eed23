"""Compares two versions of a device function.

A race, or an overrun within an object, need not show in any run. So a patch may keep its own buffers anywhere, and
compute each thread's own result in any way. All else that reaches memory, or calls a library, must stay as it is.
"""

import re
from collections.abc import Iterator, Sequence

from ..definitions import Code, Definition
from ..statements import Statement, allocated_names, declared_variables, statements
from .device import PASS, READ, Device, parameters, use_of
from .expressions import Meaning
from .footprint import JUMP, Event, Footprint, declared_in, has_one_axis

_BARRIER = re.compile(r"__syncthreads|__syncwarp")
"""These have a check of their own, which lets some go."""
_IN_A_NULL_TEST = {"if", "(", ")", "!", "==", "!=", "||", "&&", "NULL", "nullptr", "0", "return"}


def device_changes(
    before: Device, after: Device, twin: Definition | None, function: Definition, has_steady_inputs: bool
) -> Iterator[str]:
    """`twin` is the function as it was, unless it is new. Steady inputs are those that nothing writes meanwhile."""
    name, old, new = function.names[0], statements(twin.body) if twin else [], statements(function.body)
    was, now = parameters(twin) if twin else {}, parameters(function)
    if [_without_const(each) for each in was.values()] != [_without_const(each) for each in now.values()][: len(was)]:
        yield f"the patch changes a parameter of `{name}`"
    buffers = _own_buffers(old, new) | {each for each, words in now.items() if "cuda_refactor" in words}
    for array in _escaping_arrays(old, new):
        yield f"the address of the new array `{array}` leaves `{name}`"
    earlier = Footprint(before, twin, buffers).events() if twin else []
    footprint = Footprint(after, function, buffers)
    later, added = footprint.events(), now.keys() - was.keys() - buffers if twin else set()
    for statement in (
        each for each in new if added & set(each.texts) and not (each.is_incidental or buffers & set(each.texts))
    ):
        yield f"`{name}` uses a new parameter for more than its buffers, in `{' '.join(statement.texts[:8])}`"
    for workspace in (each for each in added if "*" in now[each]):
        uses = [each for each in _only_in(new, old) if buffers.intersection(each.texts) and not declared_in([each])]
        is_kept = all(each.texts[0] == "memset" or each.texts[-3:] == ("=", "0", ";") for each in uses)
        if not (is_kept and has_one_axis(after, function) and footprint.has_own_part_of(workspace)):
            yield f"`{name}` gets a buffer `{workspace}`, and nothing shows that each thread has a part of its own"
    matching = _Matching(buffers)
    for event in (each for each in later if _BARRIER.fullmatch(each.name)):
        is_new = not any(matching.matches(each, event) for each in earlier)
        if is_new and any(each.mentions(["threadIdx"]) for each in event.conditions):
            yield f"`{name}` has a new barrier that not every thread may reach"
    is_apart = has_steady_inputs and footprint.shares_nothing()
    free = added | {each for each in now if is_apart and after.only_reads(function, each)}
    sides = (
        [each for each in side if each.name not in free and not _BARRIER.fullmatch(each.name)]
        for side in (earlier, later)
    )
    for event in matching.unmatched(*sides):
        yield f"the patch changes how `{name}` {event.verb} `{event.name}`"


def _without_const(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in ("const", "__restrict__")]


def _only_in(side: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    kept = {statement.texts for statement in other}
    return [each for each in side if each.texts not in kept]


def _own_buffers(old: Sequence[Statement], new: Sequence[Statement]) -> set[str]:
    """Those that the patch declares, resizes or takes off the heap, and its new pointers into them."""
    changed = [*_only_in(old, new), *_only_in(new, old)]
    still_on_heap = allocated_names(each for each in new if "?" not in each.texts and not each.conditions)
    found = (allocated_names(changed) - still_on_heap) & declared_in([*old, *new])
    for statement in changed:
        is_storage = not {"__shared__", "cuda_refactor"}.isdisjoint(statement.texts)
        found |= {each.name.text for each in declared_variables(statement) if each.is_array or is_storage}
    for statement in (each for each in new if "*" in each.texts and found.intersection(each.texts)):
        found |= declared_in([statement]) - declared_in(old) if _is_pointer(statement) else set()
    return found


def _is_pointer(declaration: Statement) -> bool:
    names = [each.name for each in declared_variables(declaration)]
    return bool(names) and declaration.texts[declaration.tokens.index(names[0]) - 1] == "*"


def _escaping_arrays(old: Sequence[Statement], new: Sequence[Statement]) -> Iterator[str]:
    """New arrays on the stack whose address is returned, or stored in more than a local pointer."""
    fresh = (each for each in _only_in(new, old) if "__shared__" not in each.texts)
    arrays = {each.name.text for statement in fresh for each in declared_variables(statement) if each.is_array}
    local = declared_in([each for each in new if "__shared__" not in each.texts])
    for statement in new:
        code, declared = Code(statement.tokens), declared_in([statement])
        equals = next((at for at in code.outermost(0, len(code.texts)) if code.texts[at] in ("=", "return")), None)
        for at in () if equals is None else code.outermost(equals, len(code.texts)):
            if code.texts[at] in arrays and use_of(code, at)[0] == PASS:
                targets = declared or ({code.texts[0]} & local if equals == 1 else set())
                arrays |= targets
                yield from () if targets else [code.texts[at]]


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
