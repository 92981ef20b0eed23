"""Compares two versions of a device function.

A race, or an overrun within an object, need not show in any run. So a patch may compute in any way, and keep its own
buffers anywhere. But each other access must keep its address and conditions, and each call with effects must stay.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ..definitions import Code, Definition
from ..statements import Statement, allocated_names, declared_variables, statements
from .device import PASS, READ, Device, parameters, use_of
from .expressions import Meaning
from .footprint import CALL, JUMP, Event, Footprint, declared_in

_BARRIER = re.compile(r"__syncthreads|__syncwarp")
"""These have a check of their own, which lets some go."""
_NOT_ONE_TO_ONE = ("%", "&", "/", ">>", "?", "^", "|", "min", "max")
_IN_A_NULL_TEST = {"if", "(", ")", "!", "==", "!=", "||", "&&", "NULL", "nullptr", "0", "return"}


def device_changes(before: Device, after: Device, twin: Definition | None, function: Definition) -> Iterator[str]:
    """`twin` is the function as it was, unless it is new."""
    name, old, new = function.names[0], statements(twin.body) if twin else [], statements(function.body)
    was, now = parameters(twin) if twin else {}, parameters(function)
    if [_without_const(each) for each in was.values()] != [_without_const(each) for each in now.values()][: len(was)]:
        yield f"the patch changes a parameter of `{name}`"
    buffers = _own_buffers(old, new) | {each for each, words in now.items() if "cuda_refactor" in words}
    for array in _escaping_arrays(old, new):
        yield f"the address of the new array `{array}` leaves `{name}`"
    is_apart = function.is_kernel or not any(map(after.shares_global_memory, after.outline.kernels_running(function)))
    inputs = {each for each in now if is_apart and after.only_reads(function, each)}
    added = now.keys() - was.keys() if twin and function.is_kernel else set()
    earlier = Footprint(before, twin, inputs, buffers).events() if twin else []
    later = Footprint(after, function, inputs, buffers).events()
    for event in (each for each in later if each.name in added and not _is_threads_own(each)):
        yield f"`{name}` gets a buffer `{event.name}`, and nothing shows that each thread has a part of its own"
    matching = _Matching(buffers, buffers & (_subscripted(old) - _subscripted(new)))
    for event in (each for each in later if _BARRIER.fullmatch(each.name)):
        is_new = not any(matching.matches(each, event) for each in earlier)
        if is_new and any(each.mentions(["threadIdx"]) for each in event.conditions):
            yield f"`{name}` has a new barrier that not every thread may reach"
    has_calls = any(each.verb == CALL for each in earlier)
    sides = (
        [each for each in side if (has_calls or each.verb != JUMP) and not _BARRIER.fullmatch(each.name)]
        for side in (earlier, [each for each in later if each.name not in added])
    )
    for event in matching.unmatched(*sides):
        yield f"the patch changes where or when `{name}` {event.verb} `{event.name}`"


def _without_const(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in ("const", "__restrict__")]


def _subscripted(among: Sequence[Statement]) -> set[str]:
    return {word for each in among for word, following in pairwise(each.texts) if following == "["}


def _only_in(side: Sequence[Statement], other: Sequence[Statement]) -> list[Statement]:
    kept = {statement.texts for statement in other}
    return [each for each in side if each.texts not in kept]


def _own_buffers(old: Sequence[Statement], new: Sequence[Statement]) -> set[str]:
    """Those that the patch declares, resizes or takes off the heap, and its new pointers into them."""
    changed = [*_only_in(old, new), *_only_in(new, old)]
    found = allocated_names(changed) & declared_in([*old, *new])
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


def _is_threads_own(event: Event) -> bool:
    address = event.operands[1]
    return address.mentions(["threadIdx"]) and address.mentions(["blockIdx"]) and not address.mentions(_NOT_ONE_TO_ONE)


class _Matching:
    """Accesses may go, and gain conditions. Calls and jumps must stay. All keep their order."""

    def __init__(self, buffers: set[str], gone: set[str]) -> None:
        """What was computed from the buffers that are `gone` cannot be spelled as it was."""
        self.buffers, self.gone = buffers, gone

    def _is_null_test(self, condition: Meaning) -> bool:
        return condition.mentions(self.buffers) and set(condition.words) <= _IN_A_NULL_TEST | self.buffers

    def _must_stay(self, event: Event) -> bool:
        return event.verb in (CALL, JUMP) and not any(
            each.words[-1] != "return" and self._is_null_test(each) for each in event.conditions
        )

    def matches(self, was: Event, now: Event) -> bool:
        old, new = ({each for each in side.conditions if not self._is_null_test(each)} for side in (was, now))
        kept = {each for each in old if not each.mentions(self.gone)}
        is_as_often = kept <= new and not (was.verb in (CALL, JUMP) and len(new) > len(old))
        are_same = all(a == b or a.mentions(self.gone) for a, b in zip(was.operands, now.operands, strict=False))
        are_storage = all(each.mentions(self.buffers) for each in now.operands[len(was.operands) :])
        is_whole = len(now.operands) >= len(was.operands) and are_same and are_storage
        return (was.verb, was.name) == (now.verb, now.name) and is_as_often and is_whole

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
