"""Weighs the differences between a patched run and the original's runs, which may differ among themselves."""

from typing import Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from .job import DIFFERENT, GRAPH, INCONCLUSIVE, Job, Problem, refutes
from .memory import THE_END, BufferKey, Comparer, Mismatch, changed_histories, count_changes
from .output import Output, Streams
from .printed import MemoryEvidence, Printed, Variation
from .runs import Run
from .trace import LaunchKey, Trace

RUNS_FOR_A_SPREAD = 5


class Noise:
    """Where runs of the original differ among themselves."""

    def __init__(self, known: Optional["Noise"] = None) -> None:
        self.memory: Dict[Tuple[LaunchKey, Optional[int]], Mismatch] = dict(known.memory) if known else {}
        self.from_host: Set[Tuple[str, Optional[int]]] = set(known.from_host) if known else set()
        self.histories: Set[BufferKey] = set(known.histories) if known else set()
        self.outputs: List[List[Streams]] = list(known.outputs) if known else []


class Equality:
    def __init__(self, job: Job, comparer: Comparer, output: Output, describe: Callable[[LaunchKey], str]) -> None:
        self.job = job
        self.comparer = comparer
        self.output = output
        self.describe = describe
        self.known = Noise()
        """What runs under other conditions have shown."""
        self.noise = Noise()
        self.notes: List[str] = []
        self._changed = {kernel.name: kernel for kernel in job.kernels}

    def problems(self, originals: List[Run], patched: Run, repeats: Sequence[Run] = ()) -> List[Problem]:
        """All runs are under like conditions. `repeats` are more runs of the patched program."""
        self.notes = []
        for other in originals[1:]:
            if other.failure:
                return [Problem(INCONCLUSIVE, f"the original runs well only at times; once it {other.failure}")]
        self._find_noise(originals)
        if patched.outcome.status is None:
            if max(run.outcome.seconds for run in originals) > patched.outcome.seconds / 3:
                return [Problem(INCONCLUSIVE, "the patched program ran out of a tight time: raise --timeout")]
            return [Problem(DIFFERENT, "the patched program ran out of time")]
        is_noisy = bool(self.noise.memory or self.comparer.spreads)
        found = list(self._memory(originals, patched, repeats))
        if patched.failure and not refutes(found):
            verdict = INCONCLUSIVE if is_noisy else DIFFERENT  # a program's own check can fail on its noise
            found.append(Problem(verdict, f"the patched program {patched.failure}"))
        evidence = MemoryEvidence(patched.trace.is_attached and bool(patched.trace.launches), is_noisy)
        printed = Printed(self.job, self.output, Variation(self.output, self.noise.outputs), evidence)
        found += printed.problems(originals[0].streams, patched.streams, [run.streams for run in repeats])
        self.notes += printed.notes
        return found

    def _find_noise(self, originals: List[Run]) -> None:
        traces = [run.trace for run in originals]
        found = self._mismatches_among(traces)
        noisy = {(each.launch.process, each.buffer or 0) for each in found if not each.finding.is_from_host}
        if noisy and self.job.uses_atomics and len(traces) >= RUNS_FOR_A_SPREAD:
            self.comparer.measure_spreads(traces, noisy | self.comparer.spreads.keys())
            found = self._mismatches_among(traces)
        self.noise = noise = Noise(self.known)
        noise.memory.update({(each.launch, each.buffer): each for each in found if not each.finding.is_from_host})
        noise.from_host.update((each.launch.process, each.buffer) for each in found if each.finding.is_from_host)
        noise.histories.update(key for other in traces[1:] for key in changed_histories(traces[0], other))
        noise.outputs.insert(0, [run.streams for run in originals])

    def _mismatches_among(self, traces: List[Trace]) -> List[Mismatch]:
        return [each for other in reversed(traces[1:]) for each in self.comparer.mismatches(traces[0], other)]

    def _at_fault(self, kernel: str) -> Tuple[str, ...]:
        return (kernel,) if kernel in self._changed else ()

    def _is_changed(self, kernel: str) -> bool:
        return kernel in self._changed or kernel == GRAPH or (not self._changed and kernel != THE_END)

    def _memory(self, originals: List[Run], patched: Run, repeats: Sequence[Run]) -> Iterator[Problem]:
        first = originals[0].trace
        if any(count_changes(first, other.trace) for other in originals[1:]):
            yield Problem(INCONCLUSIVE, "the original launches its kernels a different number of times in each run")
            return
        for key, old in first.launches.items():
            if (
                old.status and patched.trace.launches.get(key, old).status != old.status
            ):  # so all that follows may differ
                text = f"launch {key.number} of `{key.kernel}` fails in the original, with {old.status}"
                yield Problem(INCONCLUSIVE, text, self._at_fault(key.kernel), ends_checks=True)
                return
        unsteady = {each.launch for run in repeats for each in self.comparer.mismatches(patched.trace, run.trace)}
        noisy = {(key.process, buffer) for key, buffer in self.noise.memory}
        for mismatch in self.comparer.mismatches(first, patched.trace):
            if mismatch.launch in unsteady and self._is_a_librarys_own(mismatch):
                noisy.add((mismatch.launch.process, mismatch.buffer))
                self._leave_out(mismatch.launch.kernel)
            problem = self._weigh(mismatch, noisy)
            if problem:
                yield problem
                if problem.verdict == DIFFERENT:
                    return
        for kernel, before, after in count_changes(first, patched.trace):
            text = f"the launches of `{kernel}` went from {before} to {after}, so they cannot be compared one by one"
            yield Problem(INCONCLUSIVE, text, self._at_fault(kernel), ends_checks=True)
        for (key, _), mismatch in self.noise.memory.items():
            if self._is_changed(key.kernel) or (self.job.changes_host and key.kernel in self.job.defined_kernels):
                text = "the original's results vary by themselves, or with uninitialised memory"
                yield Problem(INCONCLUSIVE, f"{text}: {mismatch.finding.text}", self._at_fault(key.kernel))
            else:
                self._leave_out(key.kernel)
        for buffer, name in changed_histories(first, patched.trace).items():
            if buffer in self.noise.histories and self.job.is_hand_written:
                text = f"the checksum of {name} varies by itself: raise `max-launches` or `max-buffer-bytes`"
                yield Problem(INCONCLUSIVE, text)
            elif buffer in self.noise.histories:
                self.notes.append(
                    f"{name} varies by itself, so between the sampled launches and the end it was left out"
                )
            else:
                text = f"{name} differs where it was only checksummed: raise `max-launches` or `max-buffer-bytes`"
                yield Problem(INCONCLUSIVE, text)

    def _is_a_librarys_own(self, mismatch: Mismatch) -> bool:
        """Its scratch memory can vary too rarely for the original's runs to show it."""
        kernel = mismatch.launch.kernel
        return not (self._is_changed(kernel) or kernel in (THE_END, *self.job.defined_kernels) or mismatch.inputs)

    def _leave_out(self, kernel: str) -> None:
        what = "memory at the end" if kernel == THE_END else f"what the unchanged kernel `{kernel}` writes"
        self.notes.append(f"{what} varies by itself in places, which were left out")

    def _weigh(self, mismatch: Mismatch, noisy: Set[Tuple[str, Optional[int]]]) -> Optional[Problem]:
        key, finding = mismatch.launch, mismatch.finding
        text, at_fault = finding.text + self.describe(key), self._at_fault(key.kernel)
        if (key, mismatch.buffer) in self.noise.memory:
            return None
        if mismatch.buffer is None:
            return Problem(DIFFERENT, text, at_fault)
        if finding.is_from_host:
            return (
                None if (key.process, mismatch.buffer) in noisy | self.noise.from_host else Problem(INCONCLUSIVE, text)
            )
        if any((key.process, buffer) in noisy for buffer in {*mismatch.inputs, mismatch.buffer}):
            is_changed = self._is_changed(key.kernel)  # runs of the original can agree by chance
            return Problem(INCONCLUSIVE, f"its inputs vary by themselves: {text}", at_fault) if is_changed else None
        if any((key.process, buffer) in self.comparer.spreads for buffer in mismatch.inputs):
            return Problem(INCONCLUSIVE, f"the order of earlier atomic operations may explain it: {text}", at_fault)
        suspects = [self._changed[key.kernel]] if at_fault else self.job.kernels
        if finding.may_be_order and any(kernel.has_atomics for kernel in suspects):
            text = f"the order of atomic operations may explain a difference: {text}"
            return Problem(INCONCLUSIVE, text, at_fault, is_rounding=finding.is_rounding)
        return Problem(
            DIFFERENT if finding.is_certain else INCONCLUSIVE, text, at_fault, is_rounding=finding.is_rounding
        )
