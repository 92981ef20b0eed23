"""Runs the baseline and the patched program until their equality is settled."""

from collections import Counter
from typing import Dict, List, Optional

from .cases import Cases
from .contents import FILL, SCRUB
from .equality import Equality, Noise
from .job import INCONCLUSIVE, Problem, refutes
from .memory import THE_END, Comparer, changed_histories
from .output import Output
from .printed import Variation
from .process import Outcome
from .runs import Conditions, Run, Runner
from .trace import LaunchKey, Trace
from .versions import Version

_PLAIN = Conditions()
_DIRTY = {
    Conditions(FILL, SCRUB): "",
    Conditions(0, SCRUB): "new allocations",
    Conditions(FILL, 0): "shared and local memory",
}
"""In the order in which the original is tried, with what each leaves clean."""
_MAX_SCREENINGS = 4
_MOST_RACY, _MOST_RACY_IN_REPAIRS = 0.25, 0.8
_THOROUGH = 16


class Comparison:
    """The baseline is the original, or for a repair the reference. It starts from what one `like` it has learnt."""

    def __init__(
        self, runner: Runner, baseline: Version, patched: Version, like: Optional["Comparison"] = None
    ) -> None:
        self.runner, self.baseline, self.patched = runner, baseline, patched
        self.job, options = patched.job, patched.options
        self.cases: Cases = like.cases if like else Cases(runner, self.job.driven)
        self.comparer = Comparer(self.job, options, runner.store)
        self.output = Output(options)
        self.equality = Equality(self.job, self.comparer, self.output, self.inputs)
        self.notes: List[str] = []
        self.runs: Dict[Version, List[Run]] = {}
        self.dirty = _PLAIN
        """The most junk that the baseline survives."""
        self.probe_failure = ""
        self.never_used_the_gpu = False
        self._originals: Dict[Conditions, List[Run]] = {}
        if like:
            self.comparer.plain, self.comparer.spreads = like.comparer.plain, like.comparer.spreads
            self.equality.known = like.equality.known

    def run(self, version: Version, conditions: Conditions = _PLAIN) -> Run:
        self.runs.setdefault(version, []).append(self.runner.run(version, conditions))
        return self.runs[version][-1]

    def first_run(self, version: Version) -> Run:
        return (self.runs.get(version) or [self.run(version)])[0]

    def inputs(self, launch: LaunchKey) -> str:
        case = self.cases.case_of(launch)
        return "" if case is None else f"; the inputs were {self.cases.kept[case]}"

    def do_without_probe(self, reason: str) -> None:
        self.runner.probe = None
        self.notes.append(f"device memory was not compared, because {reason}")

    def problems(self) -> List[Problem]:
        """A driver's cases whose results vary by themselves are dropped, and the rest compared again."""
        if not self.job.driven:
            return self._compare() or self._without_waits()
        text = "the original is well defined on none of the generated inputs: pin its arguments"
        problems = [Problem(INCONCLUSIVE, text)]
        for _ in range(_MAX_SCREENINGS):
            if not self.cases.kept:
                break
            problems = self._compare()
            noisy = self._noisy_cases()
            if not noisy or refutes(problems):
                break
            self.cases.discard(noisy)
        return problems

    def discard_cases_that_vary_in(self, twin: Version) -> None:
        """Only if that leaves enough. In a repair of a racy sum of floats, only the exact sums do not vary."""
        usual, other = self.runner.run(self.baseline), self.runner.run(twin)
        if usual.failure or other.failure:
            return
        varying = {each.launch for each in self.comparer.mismatches(usual.trace, other.trace)}
        varying = {launch for launch in varying if self.cases.case_of(launch) is not None}
        for kernel, count in Counter(self.cases.kernels[case] for case in self.cases.kept).items():
            own = [launch for launch in varying if launch.kernel == kernel]
            if len(own) <= count * (_MOST_RACY_IN_REPAIRS if self.job.has_reference else _MOST_RACY):
                self.cases.discard(own)

    def output_refutes(self, version: Version) -> bool:
        """Whether the output alone would show that this version is not the original."""
        originals = [run._replace(trace=Trace()) for run in self._originals[_PLAIN]]
        return refutes(self.equality.problems(originals, self.runner.run(version)._replace(trace=Trace())))

    def has_results(self) -> bool:
        return Variation(self.output, [[run.streams for run in self._originals[_PLAIN]]]).has_results()

    def opposite(self) -> Conditions:
        """Junk of the other sign, if the baseline survives that too."""
        conditions = self.dirty.opposite()
        if conditions not in self._originals:
            self._originals[conditions] = [self.run(self.baseline, conditions)]
        return self.dirty if self._originals[conditions][0].failure else conditions

    def against_baseline(self, run: Run, conditions: Conditions) -> List[Problem]:
        """Only by the runs that the baseline has already made under these conditions."""
        return self.equality.problems(self._originals[conditions], run)

    def under(self, conditions: Conditions) -> List[Problem]:
        original = self.run(self.baseline, conditions)
        if original.failure:
            return [Problem(INCONCLUSIVE, f"the original {original.failure}")]
        self.comparer.scrubbed.append(original.trace)
        return self._settle([original], self.run(self.patched, conditions), conditions)

    def _noisy_cases(self) -> List[LaunchKey]:
        return [key for key, _ in self.equality.noise.memory if self.job.driven and key.kernel != THE_END]

    def _run_that_works(self) -> Run:
        """The probe's waits hang a program whose kernels wait for each other, and a fixed clock one that watches it."""
        run = self.runner.run(self.baseline)
        has_launched = any(run.trace.total(kernel.name) for kernel in self.job.kernels)
        if (run.outcome.status or 0) > 0 and has_launched and not (run.trace.fault or self.job.run or self.job.driven):
            self.runner.usual_status = run.outcome.status or 0
            run = self.runner.run(self.baseline)
        if run.failure and not run.trace.fault and self.runner.seeds:
            seeds, self.runner.seeds = self.runner.seeds, None
            again = self.runner.run(self.baseline)
            run, self.runner.seeds = (run, seeds) if again.failure else (again, None)
        if run.failure and not run.trace.fault and self.runner.probe:
            with self.runner.without_probe():
                again = self.runner.run(self.baseline)
            if not again.failure:
                self.probe_failure = f"under the probe the original {run.failure}{self._advice(run)}"
                self.do_without_probe(self.probe_failure)
                return again
        elif self.runner.probe and not run.trace.is_attached:
            self.never_used_the_gpu = not run.trace.refusal
            self.do_without_probe(f"CUPTI did not attach ({run.trace.refusal or 'no CUDA driver loaded the probe'})")
        return run

    def _compare(self) -> List[Problem]:
        """The patched program runs between the originals, so whatever drifts with time shows as their noise."""
        plain = self._run_that_works()
        self.runs, self._originals, self.dirty, self.equality.known = {self.baseline: [plain]}, {}, _PLAIN, Noise()
        if plain.failure:
            name = "reference for the repair" if self.job.has_reference else "original"
            doubt = Problem(INCONCLUSIVE, f"the {name} {plain.failure}{self._advice(plain)}")
            return self._until_the_failure(plain) or [doubt]
        self.comparer.plain, self.comparer.scrubbed, self.comparer.spreads = plain.trace, [], {}
        patched = self.run(self.patched)
        problems = self._settle([plain, self.run(self.baseline)], patched, _PLAIN)
        self.equality.known = self.equality.noise
        is_unresolved = bool(changed_histories(plain.trace, patched.trace)) and _has_unrecorded_launches(plain.trace)
        if is_unresolved and self.runner.thoroughness == 1 and not refutes(problems) and not self._is_too_noisy():
            self.runner.thoroughness = _THOROUGH  # a checksum says neither where the difference is, nor if it matters
            return self._compare()
        if self.runner.probe is None or refutes(problems) or self._noisy_cases():
            return problems
        more = [each.under("with junk in uninitialised memory") for each in self._with_junk()]
        # Noise that the plain runs showed can fail to show again.
        return problems + [each.doubted() if any(map(each.overlaps, problems)) else each for each in more]

    def _until_the_failure(self, failed: Run) -> List[Problem]:
        """What an original computed before it failed on the host proves nothing, but can refute the patch."""
        if (
            failed.trace.fault
            or failed.outcome.status is None
            or not any(failed.trace.total(each.name) for each in self.job.kernels)
        ):
            return []
        runs = [failed, self.runner.run(self.patched), self.runner.run(self.baseline), self.runner.run(self.baseline)]
        first, patched, *others = (Run(Outcome(0, b"", b""), {}, run.trace) for run in runs)
        self.comparer.plain = failed.trace
        problems = self.equality.problems([first, *others], patched)
        return [each for each in problems if refutes([each]) and each.kernels and not each.is_rounding]

    def _is_too_noisy(self) -> bool:
        changed = {kernel.name for kernel in self.job.kernels}
        return any(key.kernel in changed for key, _ in self.equality.noise.memory)

    def _advice(self, failed: Run) -> str:
        if failed.outcome.status is None:
            return ": raise --timeout"
        if failed.trace.fault or self.job.run or self.job.driven:
            return ""
        return "" if failed.trace.totals else ". If it needs arguments or input, use --run '{program} ARGUMENTS < FILE'"

    def _with_junk(self) -> List[Problem]:
        """An original that relies on zeros in one kind of memory still gets junk in the other."""
        for conditions, clean in _DIRTY.items():
            dirty = self.run(self.baseline, conditions)
            if not dirty.failure:
                self.notes += [f"the original fails unless {clean} start as zeros, so they did"] if clean else []
                self.comparer.scrubbed.append(dirty.trace)
                self.dirty = conditions
                return self._settle([dirty], self.run(self.patched, conditions), conditions)
        self.notes.append(f"the original relies on uninitialised memory being zero; else it {dirty.failure}")
        return []

    def _without_waits(self) -> List[Problem]:
        """The probe's waits would hide host code that lost a wait or took the wrong stream. The output can show it."""
        if self.runner.probe is None or not any(site.is_on_host for site in self.job.sites):
            return []
        if not self._originals or not self.has_results():
            return []
        watched = [run._replace(trace=Trace()) for run in self._originals[_PLAIN]]
        with self.runner.without_probe():
            patched = self.runner.run(self.patched)
            if not refutes(self.equality.problems(watched, patched)):
                return []
            # What the probe changes in the original's output is a time, however steady it is without.
            originals = [*(self.runner.run(self.baseline) for _ in range(3)), *watched]
            problems = [] if originals[0].failure else self.equality.problems(originals, patched)
        return [each.under("without the probe") for each in problems if refutes([each])]

    def _settle(self, originals: List[Run], patched: Run, conditions: Conditions) -> List[Problem]:
        """Before a difference counts, the original runs three more times: slowed down, and with other junk."""
        self._originals[conditions] = originals
        problems = self.equality.problems(originals, patched)
        if problems and self.runner.store.missed:
            originals.append(self.runner.run(self.baseline, conditions))
            self.runner.run(self.patched, conditions)
            problems = self.equality.problems(originals, patched)
        has_crashed = patched.outcome.status is None or patched.trace.fault
        may_be_chance = not has_crashed and (
            refutes(problems) or self.job.uses_atomics or not self.equality.noise.memory
        )
        if problems and (may_be_chance or len(originals) == 1):
            other = conditions._replace(
                scrub=conditions.scrub and conditions.scrub ^ 0xFF, junk=conditions.junk and conditions.junk ^ 0xFF
            )
            variations = (conditions._replace(delays=True), other, conditions._replace(scrub=SCRUB, scrubs_heap=True))
            originals += [self.runner.run(self.baseline, each) for each in variations]
            self.comparer.scrubbed.append(originals[-1].trace)
            problems = self.equality.problems(originals, patched)
        if refutes([problem for problem in problems if not problem.kernels]) and not has_crashed:
            repeats = [self.runner.run(self.patched, conditions) for _ in range(2)]
            problems = self.equality.problems(originals, patched, repeats)
        self.notes += self.equality.notes
        return problems


def _has_unrecorded_launches(trace: Trace) -> bool:
    return any(trace.recorded(kernel) < trace.total(kernel) for _, kernel in trace.totals)
