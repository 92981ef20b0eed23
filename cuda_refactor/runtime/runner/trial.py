"""Takes one job through its builds, runs and checks."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Dict, List, Optional, Sequence, Set

from .builds import build
from .comparison import Comparison
from .contents import Store
from .job import DIFFERENT, GRAPH, INCONCLUSIVE, PRINTS_VISITS, SKIPPED_KERNEL, Job, Kernel, Options, Problem, refutes
from .libraries import LibraryError, probe_folder, seeds_library
from .machine import Machine
from .printed import Variation
from .process import Outcome
from .runs import Run, Runner
from .sanitizer import sanitize
from .sanitizing import RACECHECK_LAUNCHES, Sanitizing
from .stand_ins import StandIns
from .stress import Stress
from .timing import Timing
from .trace import Trace
from .versions import Version

_UNFUSED = "-fmad=false"
_INSTRUMENTED = ("-w", "-maxrregcount=64")
"""With more registers, a block of 1,024 threads would no longer start."""
_RETIMINGS = 2
_ORIGINALS = ("before", "counted-original")


class _Stop(Exception):
    """Nothing more can be learnt."""


class Trial:
    """What an `earlier` trial of the same patch has reached need not be reached again."""

    def __init__(
        self, job: Job, options: Options, machine: Machine, scratch: Path, earlier: Optional["Trial"] = None
    ) -> None:
        self.job, self.options, self.machine, self.scratch = job, options, machine, scratch
        self.stand_ins = StandIns(job, machine, scratch)
        self.is_unfused = False
        """The versions differ in the last bits of floats, and are compared without fused multiply-adds."""
        self.has_large_heap = False
        """Only the original does. The patched program must do with the heap that it has."""
        self.before, self.after = self._version("before"), self._version("after")
        self.baseline = self._version("reference") if job.has_reference else self.before
        self.runner = Runner(Store(scratch / "store"))
        self.comparison = Comparison(self.runner, self.baseline, self.after)
        self.timed = self.comparison, self.before, self.after
        """Built with the project's own flags."""
        self.stress = Stress(self.comparison, self._counted)
        self.doubts = list(job.doubts)
        self.problems: List[Problem] = []
        self.notes: List[str] = []
        self.visits: Optional[Counter[int]] = earlier.visits if earlier else None
        self.observed: Set[str] = set(earlier.observed if earlier else ())
        """The changed kernels whose results were among what was compared."""
        self.failures: Dict[str, str] = dict(earlier.failures if earlier else {})
        """How the original fails, by repaired kernel; under "" if no kernel can be named."""
        self.sanitizing = Sanitizing()
        self.builds = False
        """The original does."""
        self.is_complete = False
        """If not, `problems` says why."""

    def _version(self, name: str, flags: Sequence[str] = ()) -> Version:
        flags = [*flags, *[_UNFUSED] * self.is_unfused]
        flags += self._including("large_heap.h") if self.has_large_heap and name in _ORIGINALS else []
        return Version(
            name, self.options, self.stand_ins, self.scratch / ("unfused" if _UNFUSED in flags else "usual"), flags
        )

    def _including(self, header: str) -> List[str]:
        return ["-w", "-include", str(self.machine.bundle / "probe" / header)]

    def timing(self, kernel: Kernel) -> Timing:
        comparison, before, after = self.timed
        return Timing(kernel, comparison.runs.get(before, []), comparison.runs.get(after, []), self.stress.trace)

    def runs(self, version: Version) -> List[Run]:
        return self.comparison.runs.get(version, [])

    def trace(self, version: Version) -> Trace:
        """Of its first run."""
        return self.runs(version)[0].trace if self.runs(version) else Trace()

    def conduct(self, progress: Callable[[str], None]) -> None:
        stages = [
            ("building", self._build),
            ("running", self._compare),
            ("running with junk and delays", self._stress),
            ("tracing results", self._find_observed),
            ("sanitizing", self._sanitize),
            *([("running the faulty original", self._show_failure)] if self.job.has_reference else []),
            ("timing", self._retime),
        ]
        with contextlib.suppress(_Stop):
            for name, stage in stages:
                progress(f"{self.job.name}: {name}")
                stage()
            self.is_complete = True

    def _stop(self, verdict: str, text: str) -> _Stop:
        self.problems.append(Problem(verdict, text))
        return _Stop()

    def _add(self, problems: List[Problem]) -> None:
        for problem in problems:
            if problem.verdict == DIFFERENT and self.doubts:
                problem = problem.doubted()._replace(text=f"{self.doubts[0]}: {problem.text}")
            self.problems.append(problem)
        if refutes(problems) or not self.runs(self.after):
            raise _Stop

    def _build(self) -> None:
        versions = list(dict.fromkeys([self.before, self.after, self.baseline]))
        outcomes = _build_all(versions)
        if outcomes[0].status and self._builds_with_stand_ins(outcomes[0]):
            outcomes = [outcomes[0]._replace(status=0), *_build_all(versions[1:])]
        self.builds = outcomes[0].status == 0
        for outcome, name in zip(outcomes, ("original", "patched program", "reference for the repair")):
            if outcome.status != 0:
                name = "generated driver" if "cuda_refactor_driver" in outcome.first_error else name
                verdict = DIFFERENT if name == "patched program" and outcome.status is not None else INCONCLUSIVE
                raise self._stop(verdict, f"the {name} does not build: {outcome.first_error}")
        if self.job.obstacle:
            raise self._stop(INCONCLUSIVE, f"both versions compile, but {self.job.obstacle}")

    def _builds_with_stand_ins(self, plain: Outcome) -> bool:
        outcome = plain
        while outcome.status and self.stand_ins.learn_from(outcome.text):
            [outcome] = _build_all([self.before])
        if outcome.status == 0:
            used = ", ".join(self.stand_ins.used)
            self.notes.append(
                f"the original does not build as it is ({plain.first_error}), so it got stand-ins for {used}"
            )
        elif outcome.first_error != plain.first_error:
            self.notes.append(f"with stand-ins for old code, the build fails too: {outcome.first_error}")
        return outcome.status == 0

    def _variants(
        self, versions: List[Version], purpose: str, blanks: Optional[Dict[str, int]] = None
    ) -> List[Version]:
        for built in _build_all(versions, blanks):
            if built.status != 0:
                raise self._stop(INCONCLUSIVE, f"the build that {purpose} fails: {built.first_error}")
        return versions

    def _counted(self, names: List[str], is_unfused: bool) -> List[Version]:
        versions = [self._version(name, [*_INSTRUMENTED, *[_UNFUSED] * is_unfused]) for name in names]
        return self._variants(versions, "counts visits", {PRINTS_VISITS: self.runner.probe is None})

    def _compare(self) -> None:
        if self.machine.gpu is None:
            raise self._stop(INCONCLUSIVE, "both versions build, but there is no GPU to run them on: see --bundle")
        self.runner.store.folder.mkdir()
        try:
            self.runner.probe = probe_folder(self.machine, self.machine.gpu.architecture)
        except LibraryError as error:
            self.comparison.do_without_probe(str(error))
        if self.job.seeds_from_clock:
            try:
                self.runner.seeds = seeds_library(self.machine)
            except LibraryError as error:
                self.notes.append(f"seeds from the clock were not fixed, because {error}")
        if self.job.driven:
            [checked] = self._variants([self._version("checked")], "checks array bounds")
            self._screen(checked)
        problems = self.comparison.problems()
        if self.trace(self.before).fault and not (self.job.driven or self.job.has_reference):
            problems = self._with_large_heap(problems)
        if problems and problems[0].is_rounding and self.job.may_fuse and not self.runs(self.after)[0].failure:
            problems = self._without_fusion(problems)
        self.notes += ["seeds from the clock were replaced by constants"] if self.runner.seeds else []
        self._add(problems)

    def _screen(self, checked: Version) -> None:
        """Old code can have a report in every case, as it may have on its own inputs."""
        cases = self.comparison.cases
        cases.screen(checked, bool(self.machine.sanitizer))
        if not cases.kept and self.machine.sanitizer:
            cases.screen(checked, with_sanitizer=False)
            doubt = "memcheck reports the original on all the generated inputs"
            self.notes += [f"{doubt}, so those that it survives were kept"] if cases.kept else []
            self.doubts.append(doubt)
        if cases.kept and self.runner.probe and not self.job.uses_atomics:  # atomics have their spread
            self._screen_races()

    def _screen_races(self) -> None:
        """A race within a warp ends alike in every run, but need not once its buffer is in other memory."""
        name, flags = "reference" if self.job.has_reference else "before", self._including("reversed.h")
        backwards = Version(name, self.options, self.stand_ins, self.scratch / "reversed", flags)
        if not any(kernel.uses_lanes for kernel in self.job.kernels) and _build_all([backwards])[0].status == 0:
            self.comparison.discard_cases_that_vary_in(backwards)

    def _with_large_heap(self, problems: List[Problem]) -> List[Problem]:
        """Few programs test what `new` returns, so a full heap shows as a fault."""
        self.has_large_heap = True
        roomy = self._version("before")
        comparison = Comparison(self.runner, roomy, self.after)
        found = comparison.problems() if _build_all([roomy])[0].status == 0 else []
        if self.after not in comparison.runs:
            self.has_large_heap = False
            return problems
        self.before = self.baseline = roomy
        self.comparison, self.timed = comparison, (comparison, roomy, self.after)
        return found

    def _without_fusion(self, problems: List[Problem]) -> List[Problem]:
        """A value that no longer passes through memory lets nvcc fuse its product with a sum, as it may anywhere."""
        usual = self.comparison, self.before, self.after, self.baseline
        self.is_unfused = True
        self.before, self.after = self._version("before"), self._version("after")
        self.baseline = self._version("reference") if self.job.has_reference else self.before
        self._variants(list(dict.fromkeys([self.before, self.after, self.baseline])), f"has {_UNFUSED}")
        self.comparison = Comparison(self.runner, self.baseline, self.after, like=self.comparison)
        unfused = self.comparison.problems()
        if refutes(unfused):
            self.is_unfused, (self.comparison, self.before, self.after, self.baseline) = False, usual
            self.notes.append(f"the versions differ under {_UNFUSED} too")
            return problems
        self.notes.append(f"with the project's own flags, rounding differs: {problems[0].text.partition(' (if ')[0]}")
        results = [each.doubted().under("with the project's own flags") for each in problems if each.is_another_result]
        return unfused + results[:1]

    def _stress(self) -> None:
        self.stress = Stress(self.comparison, self._counted)
        problems = self.stress.problems(self.problems)
        self.visits = self.stress.visits | (self.visits or Counter())
        if not self.job.sources and any(self.runner.run(self.after).trace.visits.values()):
            raise self._stop(INCONCLUSIVE, "the copies all run what was built last: build inside the project's folder")
        self._add(problems)

    def _retime(self) -> None:
        """Others may be using the GPU, so a slowdown must show again."""
        comparison, before, after = self.timed
        for _ in range(_RETIMINGS):
            if any(timing.is_slower or timing.has_slower_shape for timing in map(self.timing, self.job.kernels)):
                comparison.run(before), comparison.run(after)

    def _find_observed(self) -> None:
        """Where no memory shows a kernel's results, the output must: it has to change when the kernel does nothing."""
        trace = self.trace(self.after)
        launches = [launch for run in self.runs(self.baseline) for launch in run.trace.launches.values()]
        writers = {each.key.kernel for each in launches if any(buffer.is_written for buffer in each.buffers or [])}
        for number, kernel in enumerate(self.job.kernels):
            is_in_graph = trace.ran(kernel.name) > trace.total(kernel.name)
            has_nothing_to_show = kernel.has_no_results and trace.ran(kernel.name)
            if kernel.name in writers or (GRAPH in writers and is_in_graph) or has_nothing_to_show:
                self.observed.add(kernel.name)
            elif not trace.is_attached or (kernel.prints and trace.ran(kernel.name)):
                [skipping] = self._variants([self._version("skipping")], "skips a kernel", {SKIPPED_KERNEL: number})
                if self.comparison.output_refutes(skipping):
                    self.observed.add(kernel.name)

    def _sanitize(self) -> None:
        if self.options.sanitize and not self.machine.sanitizer:
            self.notes.append("compute-sanitizer was not found")
        elif self.options.sanitize:
            for problems in self.sanitizing.problems(self.comparison, self.before):
                self._add(problems)

    def _show_failure(self) -> None:
        comparison = self.comparison
        reference, original = comparison.first_run(self.baseline), comparison.first_run(self.before)
        for mismatch in comparison.comparer.mismatches(reference.trace, original.trace):
            text = mismatch.finding.text.replace(": was ", ": should be ", 1) + comparison.inputs(mismatch.launch)
            self.failures.setdefault(mismatch.launch.kernel, text)
        if original.failure:
            self.failures[""] = f"it {original.failure}"
        elif not original.trace.is_attached:
            variation = Variation(comparison.output, comparison.equality.known.outputs)
            for change in comparison.output.changes(reference.streams, original.streams):
                if not variation.explains(change):
                    self.failures.setdefault("", change.text.replace(" was ", " should be ", 1))
        for tool in self.sanitizing.tools:
            if not self.failures:
                for (_, kernel), text in sanitize(self.runner, self.before, tool, RACECHECK_LAUNCHES).reports.items():
                    self.failures.setdefault(kernel, f"{tool} reports: {text}")


def _build_all(versions: List[Version], blanks: Optional[Dict[str, int]] = None) -> List[Outcome]:
    for version in versions:
        version.create(blanks)
    with ThreadPoolExecutor(len(versions)) as pool:
        return list(pool.map(build, versions))
