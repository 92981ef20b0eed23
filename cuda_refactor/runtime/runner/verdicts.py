"""Sums up a trial, in the form that results.json holds."""

import statistics
from typing import Any, Dict, Iterator, List, Optional

from .builds import Version
from .job import DIFFERENT, GRAPH, INCONCLUSIVE, Kernel, Problem, refutes
from .trace import Trace
from .trial import Trial

_SLOWER_BY, _SLOWER_BY_MILLISECONDS = 1.1, 0.002
"""Smaller changes are within what one launch varies by."""


def judge(trial: Trial) -> Dict[str, Any]:
    job, ran = trial.job, trial.runs(trial.after)
    trace = ran[0].trace if ran else Trace()
    problems = list(trial.problems)
    if ran and not refutes(problems):
        gaps = [*_unvisited(trial)], [*_without_evidence(trial, trace)]
        # Without the probe visits are printed, and a program that reads no result may not wait for them.
        problems += gaps[0] + gaps[1] if trace.is_attached else gaps[1] + gaps[0]
        problems += _lost_barriers(trial)
    problems.sort(key=lambda problem: problem.verdict != DIFFERENT)
    blamed = {name for problem in problems for name in problem.kernels}
    idle = [
        kernel for kernel in job.kernels if trace.is_attached and not _ran(trace, kernel) and kernel.name not in blamed
    ]
    idle = [] if problems else idle
    kernels = [_kernel(trial, kernel, problems, trace) for kernel in job.kernels if kernel not in idle]
    repaired = [kernel for kernel in kernels if kernel["verdict"] == "repaired"]
    if problems:
        verdict, cause = problems[0].verdict, problems[0].text
    else:
        verdict, cause = ("repaired", repaired[0]["cause"]) if repaired else ("verified", _evidence(trial, trace))
    notes = [*trial.comparison.notes, *trial.notes, *trace.notes, *_sampling(trial, trace)]
    notes += [f"`{kernel.name}` may run changed code too, but was not launched" for kernel in idle]
    visits = trial.visits
    return {
        "program": job.name,
        "verdict": verdict,
        "cause": cause,
        "files": job.changed,
        "kernels": kernels,
        "sites": [{"place": site.place, "visits": visits.get(at, 0)} for at, site in enumerate(job.sites)]
        if visits is not None
        else [],
        "notes": list(dict.fromkeys(notes)),
    }


def _ran(trace: Trace, kernel: Kernel) -> int:
    """Launches in graphs show only among the times."""
    return max(trace.total(kernel.name), len(trace.nanoseconds.get(kernel.name, [])))


def _unvisited(trial: Trial) -> Iterator[Problem]:
    for at, site in enumerate(trial.job.sites):
        if trial.visits is not None and not trial.visits.get(at):
            text = (
                f"the change at {site.place} only took its fallback"
                if site.is_fast_path
                else f"no run reached the change at {site.place}"
            )
            yield Problem(INCONCLUSIVE, text, tuple(site.kernels))


def _lost_barriers(trial: Trial) -> Iterator[Problem]:
    """A barrier also orders global memory, which racecheck does not see."""
    for kernel in trial.job.kernels:
        if kernel.loses_barrier:
            text = f"the patch takes a barrier from `{kernel.name}`, and no run can show that nothing needs it"
            yield Problem(INCONCLUSIVE, text, (kernel.name,))


def _without_evidence(trial: Trial, trace: Trace) -> Iterator[Problem]:
    """Equality proves nothing where there was nothing to compare."""
    has_output = trial.comparison.output.has_results(trial.runs(trial.after)[0].streams) and not trial.job.driven
    if not trace.is_attached:
        if not has_output:
            yield Problem(INCONCLUSIVE, "device memory could not be read, and the program prints nothing like a result")
        return
    launches = [launch for run in trial.runs(trial.baseline) for launch in run.trace.launches.values()]
    writers = {launch.key.kernel for launch in launches if any(buffer.is_written for buffer in launch.buffers or [])}
    for spot in trace.blind_spots[:1]:
        yield Problem(INCONCLUSIVE, f"the probe cannot see {spot}")
    if not trial.job.kernels and not has_output:
        yield Problem(
            INCONCLUSIVE, "the patch changes no kernel or launch, and the program prints nothing like a result"
        )
    for kernel in trial.job.kernels:
        is_seen = kernel.name in writers or (GRAPH in writers and _ran(trace, kernel) > trace.total(kernel.name))
        if _ran(trace, kernel) and not is_seen and not (kernel.prints and (has_output or trial.job.driven)):
            yield Problem(INCONCLUSIVE, f"`{kernel.name}` changed no memory that the probe sees", (kernel.name,))
    if trial.job.kernels and not any(_ran(trace, kernel) for kernel in trial.job.kernels):
        yield Problem(INCONCLUSIVE, "no changed kernel was launched")


def _evidence(trial: Trial, trace: Trace, kernel: Optional[Kernel] = None) -> str:
    names = {each.name for each in ([kernel] if kernel else trial.job.kernels)} | {GRAPH}
    count = sum(
        launch.buffers is not None
        for key, launch in trace.launches.items()
        if key.kernel in names or not trial.job.kernels
    )
    memory = f"device memory after {count} launch{'es' * (count != 1)}, and the same " * trace.is_attached
    within = " within the tolerance" * bool(trial.options.rtol or trial.options.atol)
    only = "" if trace.is_attached else " (device memory was not compared)"
    inputs = " with generated inputs" * bool(trial.job.driven)
    clean = f"; nothing new from {' and '.join(trial.sanitized)}" * bool(trial.sanitized)
    return (
        f"the same {memory}output{within}{only}{inputs} on {trial.machine.gpu.name if trial.machine.gpu else ''}{clean}"
    )


def _kernel(trial: Trial, kernel: Kernel, problems: List[Problem], trace: Trace) -> Dict[str, Any]:
    own = [
        each for each in problems if kernel.name in each.kernels or (not each.kernels and len(trial.job.kernels) == 1)
    ]
    shared = [each for each in problems if not each.kernels or each.verdict == DIFFERENT]
    failure = trial.failures.get(kernel.name) or trial.failures.get("") or trial.failures.get(GRAPH)
    if own:
        verdict, cause = own[0].verdict, own[0].text
    elif shared or (trace.is_attached and not _ran(trace, kernel)):
        verdict, cause = INCONCLUSIVE, shared[0].text if shared else "it was not launched"
    elif kernel.is_repaired and failure:
        verdict, cause = (
            "repaired",
            f"against a reference, {_evidence(trial, trace, kernel)}. The original is wrong: {failure}",
        )
    else:
        verdict = "verified"
        cause = (
            _evidence(trial, trace, kernel) + "; the original's fault did not show on these inputs" * kernel.is_repaired
        )
    before, after = _measures(trial, trial.before, kernel.name), _measures(trial, trial.after, kernel.name)
    return {
        "kernel": kernel.name,
        "verdict": verdict,
        "cause": cause,
        "launches": _ran(trace, kernel),
        "before": before,
        "after": after,
        "warnings": list(warnings(before, after)),
        "is_at_fault": bool(own),
    }


def _measures(trial: Trial, version: Version, kernel: str) -> Dict[str, Any]:
    traces = [run.trace for run in trial.runs(version) if not run.failure]
    instances = [instance for run in trial.runs(version) for instance in run.trace.kernels.get(kernel, [])]
    times = [time for trace in traces for time in trace.nanoseconds.get(kernel, [])]
    measures: Dict[str, Any] = {"milliseconds": statistics.median(times) / 1e6 if times else None}
    if instances:  # the driver's figures stand in where the build hides what ptxas says
        measures.update(
            {key: max(each[key] for each in instances) for key in ("registers", "stack_bytes", "shared_bytes")}
        )
        measures["largest_block"] = min(instance["largest_block"] for instance in instances) or None
        measures["dynamic_shared_bytes"] = max(run.trace.shared_bytes.get(kernel, 0) for run in trial.runs(version))
    return {**measures, **version.resources(kernel)}


def warnings(before: Dict[str, Any], after: Dict[str, Any]) -> Iterator[str]:
    old, new = before.get("milliseconds"), after.get("milliseconds")
    if old and new and new > max(old * _SLOWER_BY, old + _SLOWER_BY_MILLISECONDS):
        yield f"slowdown: it takes {new / old:.2f} times as long"
    old, new = before.get("largest_block"), after.get("largest_block")
    if old and new and new < old:
        yield f"its largest possible block shrank from {old} to {new} threads"


def _sampling(trial: Trial, trace: Trace) -> Iterator[str]:
    if 0 < len(trial.comparison.cases.kept) < len(trial.job.driven):
        kept, total = len(trial.comparison.cases.kept), len(trial.job.driven)
        yield f"a generated driver ran {kept} of {total} cases; the original is not well defined on the rest"
    baseline = trial.runs(trial.baseline)[0].trace if trial.runs(trial.baseline) else Trace()
    both = [launch for key, launch in trace.launches.items() if key in baseline.launches]
    for name in [*(kernel.name for kernel in trial.job.kernels), GRAPH]:
        own = [launch for launch in both if launch.key.kernel == name]
        if own and len(own) < trace.total(name):
            yield f"sampled {len(own)} of the {trace.total(name)} launches of `{name}`, and the memory at the end"
        for launch in [
            launch for launch in own if launch.status and launch.status == baseline.launches[launch.key].status
        ][:1]:
            yield f"launch {launch.key.number} of `{name}` fails in both versions, with {launch.status}"
    for buffer in (buffer for launch in both[:64] for buffer in launch.buffers or []):
        if buffer.size > len(buffer.offsets) << 20:
            yield f"sampled {len(buffer.offsets)} evenly spaced MiB of a buffer of {buffer.size >> 20} MiB"
    if trial.comparison.comparer.contents.is_sampling:
        yield "after 4 million words that differ only within the tolerance or as addresses, such words were sampled"
