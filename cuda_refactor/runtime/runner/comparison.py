"""Runs the baseline and the patched program until their equality is settled."""

from typing import Dict, List

from .builds import Version
from .cases import Cases
from .contents import FILL, SCRUB
from .equality import Equality
from .job import INCONCLUSIVE, Problem, refutes
from .memory import THE_END, Comparer
from .output import Output
from .runs import Conditions, Run, Runner
from .trace import LaunchKey

_PLAIN, _DIRTY = Conditions(), Conditions(FILL, SCRUB)
_MAX_SCREENINGS = 4


class Comparison:
    """The baseline is the original, or for a repair the reference."""

    def __init__(self, runner: Runner, baseline: Version, patched: Version) -> None:
        self.runner, self.baseline, self.patched = runner, baseline, patched
        self.job, options = patched.job, patched.options
        self.cases = Cases(runner, self.job.driven)
        self.comparer = Comparer(self.job, options, runner.store)
        self.output = Output(options, any(kernel.prints for kernel in self.job.kernels))
        self.equality = Equality(self.job, self.comparer, self.output, self.inputs)
        self.notes: List[str] = []
        self.runs: Dict[Version, List[Run]] = {}

    def run(self, version: Version, conditions: Conditions = _PLAIN) -> Run:
        self.runs.setdefault(version, []).append(self.runner.run(version, conditions))
        return self.runs[version][-1]

    def inputs(self, launch: LaunchKey) -> str:
        case = self.cases.case_of(launch)
        return "" if case is None else f"; the inputs were {self.cases.kept[case]}"

    def do_without_probe(self, reason: str) -> None:
        self.runner.probe = None
        self.notes.append(f"device memory was not compared, because {reason}")

    def problems(self) -> List[Problem]:
        """A driver's cases whose results vary by themselves are dropped, and the rest compared again."""
        if not self.job.driven:
            problems = self._compare()
            return problems or self._without_waits()
        text = "the original is well defined on none of the generated inputs: pin its arguments"
        problems = [Problem(INCONCLUSIVE, text)]
        for _ in range(_MAX_SCREENINGS):
            if not self.cases.kept:
                break
            problems = self._compare()
            noisy = [key for key, _ in self.equality.noise if key.kernel != THE_END]
            if not noisy or refutes(problems):
                break
            self.cases.discard(noisy)
        return problems

    def _first_run(self) -> Run:
        """The probe waits for each launch, which hangs a program whose kernels wait for each other."""
        run = self.runner.run(self.baseline)
        if self.runner.probe and run.failure and not run.trace.fault:
            probe, self.runner.probe = self.runner.probe, None
            unwatched = self.runner.run(self.baseline)
            if unwatched.failure:
                self.runner.probe = probe
                return run
            self.do_without_probe(f"under the probe the original {run.failure}")
            return unwatched
        if self.runner.probe and not run.trace.is_attached:
            self.do_without_probe(f"CUPTI did not attach ({run.trace.refusal or 'no CUDA driver loaded the probe'})")
        return run

    def _compare(self) -> List[Problem]:
        """The patched program runs between the originals, so whatever drifts with time shows as their noise."""
        plain = self._first_run()
        self.runs = {self.baseline: [plain]}
        if plain.failure:
            name = "reference for the repair" if self.job.has_reference else "original"
            advice = ": raise --timeout" if plain.outcome.status is None else ""
            return [Problem(INCONCLUSIVE, f"the {name} {plain.failure}{advice}")]
        self.comparer.plain, self.comparer.scrubbed = plain.trace, []
        patched = self.run(self.patched)
        problems = self._settle([plain, self.run(self.baseline)], patched, _PLAIN)
        if self.runner.probe is None or refutes(problems) or (self.job.driven and self.equality.noise):
            return problems
        dirty = self.run(self.baseline, _DIRTY)
        if dirty.failure:
            self.notes.append(f"the original relies on uninitialised memory being zero; else it {dirty.failure}")
            return problems
        self.comparer.scrubbed.append(dirty.trace)
        more = self._settle([dirty], self.run(self.patched, _DIRTY), _DIRTY)
        return problems + [each._replace(text=f"with junk in uninitialised memory, {each.text}") for each in more]

    def _without_waits(self) -> List[Problem]:
        """The probe's waits would hide host code that lost a wait or took the wrong stream. The output can show it."""
        watched, probe = self.runs[self.patched][0], self.runner.probe
        is_telling = any(site.is_on_host for site in self.job.sites) and self.output.has_results(watched.streams)
        if probe is None or not is_telling:
            return []
        self.runner.probe = None
        patched, problems = self.runner.run(self.patched), []
        if patched.failure or any(
            not each.may_be_a_time for each in self.output.changes(watched.streams, patched.streams)
        ):
            originals = [self.runner.run(self.baseline) for _ in range(2)]
            problems = [] if originals[0].failure else self._settle(originals, patched, _PLAIN)
        self.runner.probe = probe
        return [each._replace(text=f"without the probe, {each.text}") for each in problems if refutes([each])]

    def _settle(self, originals: List[Run], patched: Run, conditions: Conditions) -> List[Problem]:
        """Before a difference counts, the original runs three more times, with other junk in scratch memory."""
        problems = self.equality.problems(originals, patched)
        if problems and self.runner.store.missed:
            originals.append(self.runner.run(self.baseline, conditions))
            self.runner.run(self.patched, conditions)
            problems = self.equality.problems(originals, patched)
        has_crashed = patched.outcome.status is None or patched.trace.fault
        if (refutes(problems) and not has_crashed) or (problems and len(originals) == 1):
            other = conditions._replace(scrub=conditions.scrub and conditions.scrub ^ 0xFF)
            variations = (conditions, other, conditions._replace(scrub=SCRUB, scrubs_heap=True))
            originals += [self.runner.run(self.baseline, each) for each in variations]
            self.comparer.scrubbed.append(originals[-1].trace)
            problems = self.equality.problems(originals, patched)
        if refutes([problem for problem in problems if not problem.kernels]) and not has_crashed:
            repeats = [self.runner.run(self.patched, conditions) for _ in range(2)]
            problems = self.equality.problems(originals, patched, repeats)
        self.notes += self.equality.notes
        return problems
