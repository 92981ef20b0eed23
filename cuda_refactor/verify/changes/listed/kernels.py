"""Compares two versions of a device function.

A race, or an overrun within an object, need not show in any run. So a patch may keep its own buffers anywhere, and
compute each thread's own result in any way. All else that reaches memory, or calls a library, must stay as it is.
"""

from collections.abc import Iterator

from ..arrays import NewArray
from ..definitions import Definition
from ..statements import statements
from .addresses import Roots
from .buffers import null_only_on_failure, only_in, own_buffers, ranks, unlisted_buffers
from .declarations import parameters
from .device import Device
from .footprint import BARRIER, JUMP, PARTIAL, Event, Footprint, declared_in
from .forms import changed_head, changed_types, unlisted_statement
from .matching import Matching
from .uniform import is_uniform
from .workspaces import row_bytes


class DeviceChange:
    def __init__(
        self, devices: tuple[Device, Device], twin: Definition | None, function: Definition, arrays: list[NewArray]
    ) -> None:
        """`twin` is the function as it was, unless it is new."""
        self.function, self.name = function, function.names[0]
        self._old, self._new = statements(twin.body) if twin else [], statements(function.body)
        self._buffers = buffers = own_buffers(self._old, self._new)
        declared = ranks(self._old), ranks(self._new)
        ranked = {each: max(1, *(side.get(each, 1) for side in declared)) for each in buffers}
        self._footprint = Footprint(devices[1], function, ranked)
        self._original = original = Footprint(devices[0], twin, ranked) if twin else None
        now = parameters(function)
        self._added = now.keys() - parameters(twin).keys() if twin else set()
        workspaces = sorted(each for each in self._added if "*" in now[each])
        self._rows = {each: row_bytes(each, self._footprint, original) for each in workspaces if original}
        names = buffers | {each.name.text for each in arrays}
        self.roots = Roots(names, {name: size for name, size in self._rows.items() if size})

    def unlisted(self, has_steady_inputs: bool) -> Iterator[str]:
        footprint, original, buffers = self._footprint, self._original, self._buffers
        yield from changed_head(original.function, self.function) if original else ()
        yield from changed_types(footprint, original, buffers)
        yield from self._new_parameters()
        yield from unlisted_buffers(footprint, original, buffers)
        for statement in only_in(self._new, self._old):
            yield from unlisted_statement(footprint, statement, buffers)
        earlier, later = original.events() if original else [], footprint.events()
        matching = Matching(buffers, null_only_on_failure(self._old, self._new, buffers))
        for event in (each for each in later if BARRIER.fullmatch(each.name)):
            if not any(matching.matches(each, event) for each in earlier) and not self._all_reach(event, later):
                yield f"`{self.name}` has a new barrier that not every thread may reach"
        for event in (each for each in later if PARTIAL.fullmatch(each.name) and original):
            if not any(matching.matches(each, event) for each in earlier):
                yield f"`{self.name}` has a `{event.name}` whose right operand is new, or has lost a test"
        free = {"/", "%", "<<", ">>"} | self._added | (footprint.free_inputs() if has_steady_inputs else set())
        sides = (
            [each for each in side if each.name not in free and not BARRIER.fullmatch(each.name)]
            for side in (earlier, later)
        )
        for event in matching.unmatched(*sides):
            yield f"the patch changes how `{self.name}` {event.verb} `{event.name}`"

    def _new_parameters(self) -> Iterator[str]:
        """They only place buffers."""
        for statement in (each for each in self._new if self._added & set(each.texts) and not each.is_incidental):
            if self._buffers.isdisjoint(statement.texts):
                text = " ".join(statement.texts[:8])
                yield f"`{self.name}` uses a new parameter for more than its buffers, in `{text}`"
        uses = (each for each in only_in(self._new, self._old) if self._buffers.intersection(each.texts))
        is_kept = all(
            declared_in([each]) or each.texts[0] == "memset" or each.texts[-3:] == ("=", "0", ";") for each in uses
        )
        for workspace in (name for name, size in self._rows.items() if not (size and is_kept)):
            yield f"`{self.name}` gets a buffer `{workspace}`, and nothing shows that each thread has a part of its own"

    def _all_reach(self, barrier: Event, events: list[Event]) -> bool:
        """A jump in a loop is a condition of all of the loop's later rounds."""
        jumps = (each for each in events if each.verb == JUMP and set(each.loops) & set(barrier.loops))
        tests = [*barrier.conditions, *barrier.operands, *(test for each in jumps for test in each.conditions)]
        has_hidden_flow = "goto" in self.function.words or any(
            each.texts.count("{") > each.texts.count("}") for each in self._new
        )
        has_mask = len(barrier.operands) > 2
        is_plain = self.function.is_kernel and not has_hidden_flow and not has_mask
        return is_plain and all(is_uniform(self._footprint, each) for each in tests)
