"""How the patched host code orders its work and frees its buffers.

The probe waits for each launch, so equal memory says nothing of either.
"""

from collections import Counter
from typing import Dict, Iterator, List, Set

from .job import INCONCLUSIVE, Problem
from .memory import final_pairs
from .pairing import holds, pair_buffers
from .trace import Call, Trace

_DEFAULT_STREAM = "the default stream"


def host_problems(originals: List[Trace], patched: Trace, must_free: bool) -> Iterator[Problem]:
    """Unless the patch `must_free` it, one new buffer may stay in a program that does not free its own."""
    texts = []
    for process, calls in originals[0].calls.items():
        new = patched.calls.get(process, [])
        texts += [*_lost(calls, originals[-1].calls.get(process, []), new), *_unordered(calls, new)]
    for process in patched.last:
        texts += _buffer_faults(originals[0], patched, process, must_free)
    texts += _other_buffers(originals[0], patched)
    return (Problem(INCONCLUSIVE, text) for text in texts[:1])


def _lost(calls: List[Call], again: List[Call], patched: List[Call]) -> Iterator[str]:
    if calls == again:
        remaining = iter(patched)
        lost = [call for call in calls if call not in remaining]
    else:  # several threads make them
        lost = list((Counter(calls) & Counter(again)) - Counter(patched))
    return (f"the patch drops, changes or moves {call}, which no run can show safe" for call in lost)


def _unordered(calls: List[Call], patched: List[Call]) -> Iterator[str]:
    """New work must be in order with the launch that comes next."""
    added = Counter(patched) - Counter(calls)
    pending: Set[Call] = set()
    for call in patched:
        if call.text.startswith("a wait"):
            pending.clear()
        elif call.text.startswith("a launch"):
            apart = [each for each in pending if not _are_ordered(each.stream, call.stream)]
            yield from (f"nothing orders {each}, which the patch adds, before {call}" for each in sorted(apart))
            pending.clear()
        if call.stream and call in added:
            pending.add(call)


def _are_ordered(first: str, second: str) -> bool:
    return first == second or (_DEFAULT_STREAM in (first, second) and "non-blocking" not in first + second)


def _other_buffers(old: Trace, new: Trace) -> Iterator[str]:
    """Where launches may overlap, each must keep to the buffers that it had."""
    streams = {launch.stream for launch in new.launches.values()}
    if all(_are_ordered(first, second) for first in streams for second in streams):
        return
    for before, after in ((launch, new.launches[key]) for key, launch in old.launches.items() if key in new.launches):
        for mine, theirs in pair_buffers(before, after):
            offsets = [
                {value - buffer.address for value in launch.arguments if holds(buffer, value)}
                for launch, buffer in ((before, mine), (after, theirs))
            ]
            if offsets[1] - offsets[0]:
                yield f"a launch of `{before.key.kernel}` gets other memory, which another stream may be using"


def _buffer_faults(old: Trace, new: Trace, process: str, must_free: bool) -> Iterator[str]:
    pairs = final_pairs(old, new, process)
    paired = {theirs.id for _, theirs in pairs}
    added = {number: each for number, each in new.last[process].items() if number not in paired}
    leaked = [theirs for mine, theirs in pairs if mine.is_freed and not theirs.is_freed]
    kept = [each for each in added.values() if not each.is_freed and not each.name]
    is_tidy = all(mine.is_freed or mine.name for mine, _ in pairs) and any(mine.is_freed for mine, _ in pairs)
    launches = [launch for key, launch in new.launches.items() if key.process == process]
    uses = {
        (each.id, launch.key.kernel, at)
        for launch in launches
        for each in launch.buffers or []
        if each.id in added and not added[each.id].is_freed
        for at, value in enumerate(launch.arguments)
        if holds(each, value)
    }
    is_replaced = len({use[1:] for use in uses}) < len(uses)
    if leaked or (kept and (must_free or is_tidy or is_replaced or len({each.size for each in kept}) < len(kept))):
        yield f"the patched program never frees a buffer of {(leaked or kept)[0].size} bytes"
    writers: Dict[int, Set[str]] = {}
    for launch in launches:
        for buffer in (each for each in launch.buffers or [] if each.id in added):
            if buffer.is_written or any(holds(buffer, value) for value in launch.arguments):
                writers.setdefault(buffer.id, set()).add(launch.stream)
    for number, streams in writers.items():
        if not all(_are_ordered(first, second) for first in streams for second in streams):
            yield f"launches in several streams share a new buffer of {added[number].size} bytes, and may overlap"
