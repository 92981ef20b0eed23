"""Runs the instrumented build, which counts visits and brings out the faults that ordinary runs can hide."""

from collections import Counter
from typing import Callable, Iterator, List, Optional

from .comparison import Comparison
from .contents import OPPOSITES, SCRUB
from .job import DIFFERENT, INCONCLUSIVE, Problem
from .memory import final_pairs
from .runs import Conditions, Run
from .trace import Trace
from .versions import Version

_JUNK = "with junk in the device heap and in new variables"
_UP, _DOWN, _IN_STEP = 1, 2, 3
_SKEWED = "with some warps delayed"


class Stress:
    """`build` makes an instrumented version from its name, and without fused multiply-adds if it is asked to."""

    def __init__(self, comparison: Comparison, build: Callable[[List[str], bool], List[Version]]) -> None:
        self.comparison, self.runner, self.job, self.build = comparison, comparison.runner, comparison.job, build
        self.visits: Counter[int] = Counter()
        self.trace = Trace()
        """Of the patched program's first run."""
        self.notes: List[str] = []
        self.has_skewed = False
        """Delaying warps left the results as they were."""

    def problems(self, known: List[Problem]) -> List[Problem]:
        """Most patches agree with the plain original at once. Only for the others is the original instrumented too."""
        [patched] = self.build(["counted"], False)
        runs, agrees = [], True
        for conditions in self._rounds():
            runs.append(self.runner.run(patched, conditions))
            self.visits |= runs[-1].trace.visits
            problems = self.comparison.against_baseline(runs[-1], conditions._replace(junk=0, skew=0))
            agrees = agrees and all(any(map(each.overlaps, known)) for each in problems)
        self.trace, self.has_skewed = runs[0].trace, agrees and self.runner.probe is not None
        overruns = [watch.overrun_line for run in runs for watch in run.trace.watches.values() if watch.overrun_line]
        if overruns:
            return [
                Problem(DIFFERENT, f"an array that the patch declares or resizes is overrun, at line {overruns[0]}")
            ]
        holds_blocks = any(watch.live_blocks for watch in self.trace.watches.values())
        if agrees and not holds_blocks and not any(site.is_removed for site in self.job.sites):
            return []
        found = self._in_pairs(agrees)
        return [each.doubted() if any(map(each.overlaps, known)) else each for each in found]

    def _rounds(self) -> List[Conditions]:
        """Junk of either sign, since a maximum hides the one and a minimum the other."""
        if self.runner.probe is None:
            return [Conditions()]
        dirty, opposite = self.comparison.dirty, self.comparison.opposite()
        rounds = [dirty._replace(junk=SCRUB, skew=_UP), opposite._replace(junk=OPPOSITES[SCRUB], skew=_DOWN)]
        return rounds + [rounds[0]._replace(skew=_IN_STEP)] * self._has_new_buffers()

    def _has_new_buffers(self) -> bool:
        """No sanitizer sees threads share a part of one."""
        old, new = (self.comparison.runs[each][0].trace for each in (self.comparison.baseline, self.comparison.patched))
        return any(len(final_pairs(old, new, process)) < len(buffers) for process, buffers in new.last.items())

    def _in_pairs(self, agrees: bool) -> List[Problem]:
        """Counters change which operations the compiler fuses, so neither build fuses any."""
        original, patched = self.build(["counted-original", "counted"], True)
        pair, rounds = Comparison(self.runner, original, patched, like=self.comparison), self._rounds()
        problems: List[Problem] = []
        for conditions in (each._replace(skew=0) for each in rounds[:2] if not agrees and not problems):
            problems += [each.under(_JUNK) for each in pair.under(conditions)]
        self.notes += pair.notes
        if problems:
            return problems
        first = rounds[0]._replace(skew=0)
        old, new = (pair.runs[each][0] if each in pair.runs else pair.run(each, first) for each in (original, patched))
        self.visits |= old.trace.visits
        problems += self._heap_problems(old, new)
        return problems if agrees or problems or not self.runner.probe else list(self._skewed(pair, rounds))

    def _skewed(self, pair: Comparison, rounds: List[Conditions]) -> Iterator[Problem]:
        self.has_skewed = True
        for conditions in rounds:
            plain = conditions._replace(skew=0)
            problems = pair.against_baseline(self.runner.run(pair.patched, conditions), plain)
            self.has_skewed &= not problems
            if problems and pair.against_baseline(self.runner.run(pair.baseline, conditions), plain):
                self.notes.append("the original's results depend on the order in which its warps run")
            elif problems:
                yield problems[0].under(_SKEWED)
                return

    def _heap_problems(self, old: Run, new: Run) -> Iterator[Problem]:
        """The patched program may hold fewer blocks, as it does if it mends a leak, but no others."""
        if old.failure and any(watch.live_blocks for watch in new.trace.watches.values()):
            yield Problem(INCONCLUSIVE, f"the device heap cannot be compared, as {_JUNK} the original {old.failure}")
            return
        ends = [
            sum(each.live_blocks for key, each in run.trace.watches.items() if not key.kernel) for run in (old, new)
        ]
        if ends[1] > ends[0]:
            text = f"it leaks: {ends[1]} blocks of the device heap are never freed, against {ends[0]} in the original"
            yield Problem(DIFFERENT, text)
            return
        if ends[1] and self.job.needs_clean_sanitizer:
            yield Problem(INCONCLUSIVE, "blocks of the device heap are never freed, so an old leak may hide a new one")
            return
        for key, watch in new.trace.watches.items():
            before = old.trace.watches.get(key)
            known: Optional[List[int]] = (before.blocks if before.live_blocks else []) if before else None
            place = f"after launch {key.number} of `{key.kernel}`" if key.kernel else "at the end"
            at_fault = tuple(kernel.name for kernel in self.job.kernels if kernel.name == key.kernel)
            if not key.kernel and len(watch.blocks or []) < watch.live_blocks:
                yield Problem(INCONCLUSIVE, "the device heap holds more blocks than the probe can follow")
                return
            if watch.blocks and known is not None and Counter(watch.blocks) - Counter(known):
                yield Problem(
                    INCONCLUSIVE, f"{place}, the device heap holds data that the original's does not", at_fault
                )
                return
