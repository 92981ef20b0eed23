"""Chooses the sanitizer's tools for a patch, and finds the reports that the original does not have."""

from typing import Iterator, List

from .comparison import Comparison
from .job import DIFFERENT, INCONCLUSIVE, Problem
from .sanitizer import sanitize
from .trace import Trace
from .versions import Version

RACECHECK_LAUNCHES = 64
"""For each changed kernel, unless its launches are quick."""
_QUICK_LAUNCHES, _QUICK_NANOSECONDS = 1024, 20_000_000


class Sanitizing:
    def __init__(self) -> None:
        self.tools: List[str] = []
        """Those that checked a whole run."""
        self.has_races = False
        self.unclean: List[str] = []
        """Those that had a report, or did not check the whole run."""
        self.notes: List[str] = []

    def problems(self, comparison: Comparison, original: Version) -> Iterator[List[Problem]]:
        """For one tool after another. A reference has no arrays in shared memory, so racecheck needs the `original`."""
        trace = comparison.first_run(comparison.patched).trace
        static = [instance["shared_bytes"] for instances in trace.kernels.values() for instance in instances]
        yield self._new_reports(comparison, "memcheck", comparison.baseline)
        if not trace.is_attached or any(static) or any(trace.shared_bytes.values()):
            yield self._new_reports(comparison, "racecheck", original, self._racecheck_launches(comparison, trace))
        if any(kernel.adds_barrier for kernel in comparison.job.kernels):
            yield self._new_reports(comparison, "synccheck", comparison.baseline)

    def _racecheck_launches(self, comparison: Comparison, trace: Trace) -> int:
        """0 for all of them: where they are few or quick, or where racecheck must vouch for a barrier."""
        job = comparison.job
        total, limit = sum(trace.ran(each.name) for each in job.kernels), RACECHECK_LAUNCHES * len(job.kernels)
        busy = sum(time.nanoseconds for each in job.kernels for time in trace.times.get(each.name, []))
        is_quick = 0 < total <= _QUICK_LAUNCHES and busy < _QUICK_NANOSECONDS
        if is_quick or job.driven or job.needs_clean_sanitizer or any(kernel.moves_barrier for kernel in job.kernels):
            return 0
        self.notes += [f"racecheck saw only the first {limit} of {total} launches"] if total > limit else []
        return RACECHECK_LAUNCHES

    def _new_reports(self, comparison: Comparison, tool: str, baseline: Version, launches: int = 0) -> List[Problem]:
        patched = sanitize(comparison.runner, comparison.patched, tool, launches)
        if patched.shortfall:
            self.notes.append(f"{tool} did not check the whole run: {patched.shortfall}")
        else:
            self.tools.append(tool)
        if patched.reports or patched.shortfall:
            self.unclean.append(tool)
        self.has_races |= tool == "racecheck" and bool(patched.reports)
        if not patched.reports:
            return []
        original = sanitize(comparison.runner, baseline, tool, launches)
        new = [(key[1], text) for key, text in patched.reports.items() if key not in original.reports]
        if not new:
            self.notes.append(f"{tool} reports this of the original too: {next(iter(patched.reports.values()))}")
        was_cut_short = original.shortfall or (new and comparison.first_run(baseline).failure)
        verdict, names = INCONCLUSIVE if was_cut_short else DIFFERENT, [each.name for each in comparison.job.kernels]
        return [Problem(verdict, f"{tool} reports: {text}", (name,) if name in names else ()) for name, text in new]
