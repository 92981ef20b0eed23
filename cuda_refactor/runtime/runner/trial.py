"""Takes one job through its builds, runs and checks."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Dict, List, Optional

from .builds import Version
from .comparison import Comparison
from .contents import Store
from .job import DIFFERENT, INCONCLUSIVE, Job, Options, Problem, refutes
from .machine import Machine, ProbeError, first_error
from .runs import Run, Runner
from .sanitizer import sanitize

_VERSIONS = ("before", "after", "counted", "reference", "checked")
_PRINTS_VISITS = b"CUDA_REFACTOR_PRINTS_VISITS"
"""In an instrumented file, 1 takes this word's place if no probe can read the counters, and else 0."""


class _Stop(Exception):
    """Nothing more can be learnt."""


class Trial:
    def __init__(self, job: Job, options: Options, machine: Machine, scratch: Path) -> None:
        self.job, self.options, self.machine = job, options, machine
        self.before, self.after, self.counted, reference, self.checked = (
            Version(name, job, options, machine, scratch) for name in _VERSIONS
        )
        self.baseline = reference if job.has_reference else self.before
        self.runner = Runner(Store(scratch / "store"))
        self.comparison = Comparison(self.runner, self.baseline, self.after)
        self.problems: List[Problem] = []
        self.notes: List[str] = []
        self.visits: Optional[Dict[int, int]] = None
        self.failures: Dict[str, str] = {}
        """How the original fails, by repaired kernel; under "" if no kernel can be named."""
        self.sanitized: List[str] = []

    def runs(self, version: Version) -> List[Run]:
        return self.comparison.runs.get(version, [])

    def conduct(self, progress: Callable[[str], None]) -> None:
        stages = [
            ("building", self._build),
            ("running", self._compare),
            ("counting visits", self._count_visits),
            ("sanitizing", self._sanitize),
            *([("running the faulty original", self._show_failure)] if self.job.has_reference else []),
        ]
        with contextlib.suppress(_Stop):
            for name, stage in stages:
                progress(f"{self.job.name}: {name}")
                stage()

    def _stop(self, verdict: str, text: str) -> _Stop:
        self.problems.append(Problem(verdict, text))
        return _Stop()

    def _add(self, problems: List[Problem]) -> None:
        for problem in problems:
            if problem.verdict == DIFFERENT and self.job.doubts:
                problem = Problem(INCONCLUSIVE, f"{self.job.doubts[0]}: {problem.text}", problem.kernels)
            self.problems.append(problem)
        if refutes(problems) or not self.runs(self.after):
            raise _Stop

    def _build(self) -> None:
        versions = list(dict.fromkeys([self.before, self.after, self.baseline]))
        for version in versions:
            version.create()
        with ThreadPoolExecutor(len(versions)) as pool:
            outcomes = list(pool.map(Version.build, versions))
        for outcome, name in zip(outcomes, ("original", "patched program", "reference for the repair")):
            if outcome.status != 0:
                error = first_error(outcome)
                name = "generated driver" if "cuda_refactor_driver" in error else name
                verdict = DIFFERENT if name == "patched program" and outcome.status is not None else INCONCLUSIVE
                raise self._stop(verdict, f"the {name} does not build: {error}")
        if self.job.obstacle:
            raise self._stop(INCONCLUSIVE, f"both versions compile, but {self.job.obstacle}")

    def _compare(self) -> None:
        if self.machine.gpu is None:
            raise self._stop(INCONCLUSIVE, "both versions build, but there is no GPU to run them on: see --bundle")
        self.runner.store.folder.mkdir()
        try:
            self.runner.probe = self.machine.probe(self.machine.gpu.architecture)
        except ProbeError as error:
            self.comparison.do_without_probe(str(error))
        if self.job.seeds_from_clock and self.runner.probe:
            preloaded = [str(self.runner.probe / "seeds.so"), os.environ.get("LD_PRELOAD", "")]
            self.runner.variables["LD_PRELOAD"] = " ".join(preloaded).strip()
            self.notes.append("any seed for rand() that was the time was replaced by 1")
        if self.job.driven:
            self.checked.create()
            built = self.checked.build()
            if built.status != 0:
                raise self._stop(INCONCLUSIVE, f"the build that checks array bounds fails: {first_error(built)}")
            self.comparison.cases.screen(self.checked, bool(self.machine.sanitizer))
        self._add(self.comparison.problems())

    def _count_visits(self) -> None:
        if not self.job.sites:
            return
        self.counted.create()
        for name, origin in self.counted.origins.items():
            if origin != self.before.origins.get(name):
                text = origin.read_bytes().replace(_PRINTS_VISITS, b"0" if self.runner.probe else b"1")
                (self.counted.root / name).write_bytes(text)
        built = self.counted.build()
        if built.status != 0:
            raise self._stop(INCONCLUSIVE, f"the build that counts visits fails: {first_error(built)}")
        self.visits = self.runner.run(self.counted, counts_visits=True).trace.visits
        if not self.job.sources and any(self.runner.run(self.after, counts_visits=True).trace.visits.values()):
            raise self._stop(INCONCLUSIVE, "the copies all run what was built last: build inside the project's folder")

    def _sanitize(self) -> None:
        if self.options.sanitize and not self.machine.sanitizer:
            self.notes.append("compute-sanitizer was not found")
        elif self.options.sanitize:
            trace = self.runs(self.after)[0].trace
            static = [instance["shared_bytes"] for instances in trace.kernels.values() for instance in instances]
            self._add(self._new_reports("memcheck", self.baseline))
            if not trace.is_attached or any(static) or any(trace.shared_bytes.values()):
                self._add(self._new_reports("racecheck", self.before))  # a reference's arrays are not in shared memory

    def _new_reports(self, tool: str, baseline: Version) -> List[Problem]:
        patched = sanitize(self.runner, self.after, tool)
        if patched.shortfall:
            self.notes.append(f"{tool} did not check the whole run: {patched.shortfall}")
        else:
            self.sanitized.append(tool)
        if not patched.reports:
            return []
        original = sanitize(self.runner, baseline, tool)
        new = [(key[1], text) for key, text in patched.reports.items() if key not in original.reports]
        if not new:
            self.notes.append(f"{tool} reports this of the original too: {next(iter(patched.reports.values()))}")
        was_cut_short = original.shortfall or (new and self._first_run(baseline).failure)
        verdict, names = INCONCLUSIVE if was_cut_short else DIFFERENT, [kernel.name for kernel in self.job.kernels]
        return [Problem(verdict, f"{tool} reports: {text}", (name,) if name in names else ()) for name, text in new]

    def _first_run(self, version: Version) -> Run:
        return (self.runs(version) or [self.comparison.run(version)])[0]

    def _show_failure(self) -> None:
        reference, original, comparison = self._first_run(self.baseline), self._first_run(self.before), self.comparison
        for mismatch in comparison.comparer.mismatches(reference.trace, original.trace):
            text = mismatch.finding.text.replace(": was ", ": should be ", 1) + comparison.inputs(mismatch.launch)
            self.failures.setdefault(mismatch.launch.kernel, text)
        if original.failure:
            self.failures[""] = f"it {original.failure}"
        elif not original.trace.is_attached:
            for change in comparison.output.changes(reference.streams, original.streams):
                if not change.may_be_a_time:
                    self.failures.setdefault("", change.text.replace(" was ", " should be ", 1))
        for tool in self.sanitized:
            if not self.failures:
                for (_, kernel), text in sanitize(self.runner, self.before, tool).reports.items():
                    self.failures.setdefault(kernel, f"{tool} reports: {text}")
