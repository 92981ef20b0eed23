"""Sums up a trial, in the form that results.json holds."""

from typing import Any, Dict, List, Tuple

from .gaps import gaps, sampling_notes
from .job import DIFFERENT, GRAPH, INCONCLUSIVE, REPAIRED, VERIFIED, Kernel, Problem, refutes
from .measures import measure, warnings
from .trial import Trial


def judge(trial: Trial) -> Dict[str, Any]:
    job, problems = trial.job, list(trial.problems)
    if trial.is_complete:
        problems += gaps(trial)
    problems.sort(key=lambda problem: problem.verdict != DIFFERENT)
    idle = [] if problems else [kernel for kernel in job.kernels if kernel.name not in trial.observed]
    kernels = [_kernel(trial, kernel, problems) for kernel in job.kernels if kernel not in idle]
    repaired = [kernel["cause"] for kernel in kernels if kernel["verdict"] == REPAIRED]
    if problems:
        verdict, cause = problems[0].verdict, problems[0].text
        cause += "; built with stand-ins for old code" if trial.builds and trial.stand_ins.used else ""
    else:
        verdict, cause = (REPAIRED, repaired[0]) if repaired else (VERIFIED, _evidence(trial, job.kernels))
        slower = [f"`{kernel['kernel']}`" for kernel in kernels if kernel["is_slower"]]
        cause += f"; but the patch slows {' and '.join(slower)} down" if slower else ""
    notes = [
        *trial.comparison.notes,
        *trial.notes,
        *trial.stress.notes,
        *trial.sanitizing.notes,
        *sampling_notes(trial),
    ]
    notes += [f"`{kernel.name}` may run changed code too, but {_absence(trial)}" for kernel in idle]
    visits = trial.visits
    sites = [] if visits is None else [(site.place, visits.get(at, 0)) for at, site in enumerate(job.sites)]
    return {
        "program": job.name,
        "verdict": verdict,
        "cause": cause,
        "files": job.changed,
        "kernels": kernels,
        "sites": [{"place": place, "visits": count} for place, count in sites],
        "notes": list({note.partition(", such as")[0]: note for note in notes}.values()),
    }


def _absence(trial: Trial) -> str:
    return "was not launched" if trial.trace(trial.after).is_attached else "does not show in the output"


def _evidence(trial: Trial, kernels: List[Kernel]) -> str:
    trace = trial.trace(trial.after)
    names = {GRAPH, *(kernel.name for kernel in kernels)} if kernels else {key.kernel for key in trace.launches}
    count = sum(map(trace.recorded, names))
    launches = "1 launch" if count == 1 else f"{count} launches"
    idle = " and ".join(f"`{kernel.name}`" for kernel in kernels if kernel.has_no_results)
    parts = [
        (f"the same device memory after {launches}, and ", trace.is_attached),
        ("the same output", True),
        (" within the tolerance", trial.comparison.output.tolerance.is_given),
        (" under -fmad=false", trial.is_unfused),
        (" (device memory was not compared)", not trace.is_attached),
        (" with generated inputs", trial.job.driven),
        (f" with {trial.job.stdin} on stdin", trial.job.stdin),
        (f" on {trial.machine.gpu.name if trial.machine.gpu else ''}", True),
        ("; sums of floats lie within the spread of the original's own runs", trial.comparison.comparer.spreads),
        (f"; the code of {idle} stores no result in either version", idle),
        ("; the original faults unless it gets a larger device heap, so it got 1 GiB", trial.has_large_heap),
        (f"; both exit with status {trial.runner.usual_status}", trial.runner.usual_status),
        ("; built with stand-ins for old code", trial.stand_ins.used),
        (f"; nothing new from {' and '.join(trial.sanitizing.tools)}", trial.sanitizing.tools),
    ]
    return "".join(text for text, applies in parts if applies)


def _kernel(trial: Trial, kernel: Kernel, problems: List[Problem]) -> Dict[str, Any]:
    is_alone = len(trial.job.kernels) == 1
    own = [each for each in problems if kernel.name in each.kernels or (is_alone and not each.kernels)]
    verdict, cause = (own[0].verdict, own[0].text) if own else _without_own_problem(trial, kernel, problems)
    (comparison, *versions), timing = trial.timed, trial.timing(kernel)
    before, after = (measure(version, comparison.runs.get(version, []), kernel.name) for version in versions)
    return {
        "kernel": kernel.name,
        "verdict": verdict,
        "cause": cause,
        "launches": trial.trace(trial.after).ran(kernel.name),
        "before": before,
        "after": after,
        "warnings": [*timing.warnings(), *warnings(before, after)],
        "shapes": timing.shapes(),
        "storage": timing.storage,
        "is_slower": timing.is_slower,
        "is_at_fault": bool(own),
    }


def _without_own_problem(trial: Trial, kernel: Kernel, problems: List[Problem]) -> Tuple[str, str]:
    shared = [each for each in problems if not each.kernels or each.ends_checks or refutes([each])]
    if shared:
        return INCONCLUSIVE, shared[0].text
    if kernel.name not in trial.observed:
        return INCONCLUSIVE, f"it {_absence(trial)}"
    evidence = _evidence(trial, [kernel])
    failure = trial.failures.get(kernel.name) or trial.failures.get("") or trial.failures.get(GRAPH)
    if not kernel.is_repaired:
        return VERIFIED, evidence
    if not failure:
        return VERIFIED, f"{evidence}; the original's fault did not show on these inputs"
    return REPAIRED, f"against a reference, {evidence}. The original is wrong: {failure}"
