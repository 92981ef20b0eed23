"""Pairs the events of two versions of a function."""

import re
from collections.abc import Iterator

from .device import PASS, READ
from .expressions import Meaning
from .footprint import JUMP, Event

_NULL = r"(?:NULL|nullptr|0)"


class Matching:
    """Reads may go, and gain conditions. So may what handles a failed allocation. All else stays, in its order."""

    def __init__(self, buffers: set[str], heap_blocks: set[str]) -> None:
        """The `heap_blocks` are those of the buffers that are null only if the heap is full."""
        self.buffers = buffers
        name = f"(?:{'|'.join(heap_blocks)})" if heap_blocks else r"(?!)"
        null, valid = rf"(?:! {name}|{name} == {_NULL}|{_NULL} == {name})", rf"(?:{name}|{name} != {_NULL})"
        any_null, all_valid = rf"if \( {null}(?: \|\| {null})* \)", rf"if \( {valid}(?: && {valid})* \)"
        self._failure = re.compile(rf"{any_null}|{all_valid} else")
        self._success = re.compile(rf"{all_valid}|{any_null} (?:else|return)")

    def _tests(self, event: Event) -> set[Meaning]:
        return {each for each in event.conditions if not self._success.fullmatch(" ".join(each.words))}

    def _must_stay(self, event: Event) -> bool:
        handles_failure = any(self._failure.fullmatch(" ".join(each.words)) for each in event.conditions)
        return event.verb not in (READ, PASS) and not handles_failure

    def matches(self, was: Event, now: Event) -> bool:
        old, new = self._tests(was), self._tests(now)
        is_as_often = old <= new if was.verb == READ else old == new
        count = len(was.operands)
        is_same = now.operands[:count] == was.operands and all(
            each.mentions(self.buffers) for each in now.operands[count:]
        )
        return (was.verb, was.name) == (now.verb, now.name) and is_as_often and is_same

    def unmatched(self, old: list[Event], new: list[Event]) -> Iterator[Event]:
        old = self._with_loops(old)
        for event in self._with_loops(new):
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

    def _with_loops(self, events: list[Event]) -> list[Event]:
        """Two loops with one head give another order than one loop. So each that does more than read has its edges."""
        busy: dict[tuple[int, int], str] = {}
        for event in filter(self._must_stay, events):
            busy |= {loop: event.name for loop in event.loops if loop not in busy}
        found: list[Event] = []
        inside: list[tuple[int, int]] = []
        for event in events:
            own = [loop for loop in event.loops if loop in busy]
            edges = [loop for loop in (*inside, *own) if (loop in inside) != (loop in own)]
            found += [*(Event("loops over", busy[loop], (), frozenset()) for loop in edges), event]
            inside = own
        return found
