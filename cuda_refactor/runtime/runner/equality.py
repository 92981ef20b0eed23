"""Weighs the differences between a patched run and the original's runs, which may differ among themselves."""

from typing import Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from .job import DIFFERENT, GRAPH, INCONCLUSIVE, Job, Problem, refutes
from .memory import THE_END, Comparer, Mismatch, count_changes
from .output import Change, Output
from .runs import Run
from .trace import LaunchKey


class Equality:
    def __init__(self, job: Job, comparer: Comparer, output: Output, describe: Callable[[LaunchKey], str]) -> None:
        self.job = job
        self.comparer = comparer
        self.output = output
        self.describe = describe
        self.noise: Dict[Tuple[LaunchKey, Optional[int]], Mismatch] = {}
        self.notes: List[str] = []
        self._changed = {kernel.name: kernel for kernel in job.kernels}

    def problems(self, originals: List[Run], patched: Run, repeats: Sequence[Run] = ()) -> List[Problem]:
        """All runs are under like conditions. `repeats` are more runs of the patched program."""
        first, self.notes = originals[0], []
        for other in originals[1:]:
            if other.failure:
                return [Problem(INCONCLUSIVE, f"the original runs well only at times; once it {other.failure}")]
        self.noise = {
            (mismatch.launch, mismatch.buffer): mismatch
            for other in reversed(originals[1:])
            for mismatch in self.comparer.mismatches(first.trace, other.trace)
        }
        if patched.outcome.status is None:
            if max(run.outcome.seconds for run in originals) > patched.outcome.seconds / 3:
                return [Problem(INCONCLUSIVE, "the patched program ran out of a tight time: raise --timeout")]
            return [Problem(DIFFERENT, "the patched program ran out of time")]
        unsteady = {each.launch for run in repeats for each in self.comparer.mismatches(patched.trace, run.trace)}
        found = list(self._memory(originals, patched, unsteady))
        if patched.failure and not refutes(found):
            verdict = INCONCLUSIVE if self.noise else DIFFERENT  # a program's own check can fail on its noise
            found.append(Problem(verdict, f"the patched program {patched.failure}"))
        return found + list(self._output(originals, patched))

    def _at_fault(self, kernel: str) -> Tuple[str, ...]:
        return (kernel,) if kernel in self._changed else ()

    def _is_changed(self, kernel: str) -> bool:
        return kernel in self._changed or kernel == GRAPH or (not self._changed and kernel != THE_END)

    def _memory(self, originals: List[Run], patched: Run, unsteady: Set[LaunchKey]) -> Iterator[Problem]:
        first = originals[0].trace
        if any(count_changes(first, other.trace) for other in originals[1:]):
            yield Problem(INCONCLUSIVE, "the original launches its kernels a different number of times in each run")
            return
        noisy_buffers = {(key.process, buffer) for key, buffer in self.noise}
        for mismatch in self.comparer.mismatches(first, patched.trace):
            key = mismatch.launch
            is_innocent = not (self._is_changed(key.kernel) or key.kernel == THE_END or mismatch.inputs)
            if is_innocent and key in unsteady:  # such as a library's scratch memory, whose noise is rare
                noisy_buffers.add((key.process, mismatch.buffer))
            problem = self._weigh(mismatch, noisy_buffers)
            if problem:
                yield problem
                if problem.verdict == DIFFERENT:
                    return
        for kernel, before, after in count_changes(first, patched.trace):
            text = f"the launches of `{kernel}` went from {before} to {after}, so they cannot be compared one by one"
            yield Problem(INCONCLUSIVE, text, self._at_fault(kernel))
        for key, old in first.launches.items():
            new = patched.trace.launches.get(key)
            if old.status and new and new.status != old.status:
                text = f"launch {key.number} of `{key.kernel}` fails in the original, with {old.status}"
                yield Problem(INCONCLUSIVE, text, self._at_fault(key.kernel))
        for (key, _), mismatch in self.noise.items():
            if self._is_changed(key.kernel):
                text = "the original's results vary by themselves, or with uninitialised memory"
                yield Problem(INCONCLUSIVE, f"{text}: {mismatch.finding.text}", self._at_fault(key.kernel))
            elif key.kernel != THE_END:
                self.notes.append(
                    f"results of the unchanged kernel `{key.kernel}` vary by themselves, and were left out"
                )

    def _weigh(self, mismatch: Mismatch, noisy_buffers: Set[Tuple[str, Optional[int]]]) -> Optional[Problem]:
        key, finding = mismatch.launch, mismatch.finding
        text, at_fault = finding.text + self.describe(key), self._at_fault(key.kernel)
        if (key, mismatch.buffer) in self.noise:
            return None
        if mismatch.buffer is None:
            return Problem(DIFFERENT, text, at_fault)
        reads_noise = any((key.process, buffer) in noisy_buffers for buffer in {*mismatch.inputs, mismatch.buffer})
        is_changed = self._is_changed(key.kernel)
        if reads_noise:  # runs of the original can agree by chance
            return Problem(INCONCLUSIVE, f"its inputs vary by themselves: {text}", at_fault) if is_changed else None
        suspects = [self._changed[key.kernel]] if at_fault else self.job.kernels
        if finding.may_be_order and any(kernel.has_atomics for kernel in suspects):
            return Problem(INCONCLUSIVE, f"the order of atomic operations may explain a difference: {text}", at_fault)
        return Problem(DIFFERENT if finding.is_certain else INCONCLUSIVE, text, at_fault)

    def _output(self, originals: List[Run], patched: Run) -> Iterator[Problem]:
        """Beside device memory, output that varies is left out. Without, it may be the only sign of a result."""
        first, has_memory = originals[0], originals[0].trace.is_attached and bool(self.job.kernels)
        noise: List[Change] = [
            each for run in originals[1:] for each in self.output.changes(first.streams, run.streams)
        ]
        varying: Dict[Tuple[str, int], Set[int]] = {}
        for change in noise:
            varying.setdefault((change.stream, change.line), set()).update(change.places)
        unruly = {change.stream for change in noise if -1 in change.places}
        results = [change for change in noise if not change.may_be_a_time]
        if results and (not has_memory or any(kernel.prints for kernel in self.job.kernels)):
            yield Problem(
                INCONCLUSIVE,
                f"the original prints something else on each run (see --rtol and --ignore-output): {results[0].text}",
            )
        elif noise:
            self.notes.append(
                f"output that varies by itself was left out, such as line {noise[0].line} of {noise[0].stream}"
            )
        for change in self.output.changes(first.streams, patched.streams):
            known = varying.get((change.stream, change.line))
            if change.stream in unruly or change.places <= (known or set()):
                continue
            if change.may_be_a_time and has_memory:
                self.notes.append(f"taken for a measurement: {change.text}")
            elif change.may_be_a_time or self.noise or (known and change.is_numeric) or self._is_rounded(change):
                yield Problem(INCONCLUSIVE, f"{change.text}, which may be noise: see --ignore-output")
            else:
                yield Problem(DIFFERENT, change.text)
                return

    def _is_rounded(self, change: Change) -> bool:
        """No tolerance can be applied to a binary file."""
        return "'digest_" in change.text and bool(self.output.options.rtol or self.output.options.atol)
