"""What equal runs leave unproven, and what they only sampled."""

import re
from typing import Iterator

from .host import host_problems
from .job import GRAPH, INCONCLUSIVE, Problem
from .meanings import Meanings
from .pairing import holds
from .trace import Launch, Trace
from .trial import Trial

_WARNING = re.compile(r"warning #(?!177-|550-)\d+-D: .*")
"""Of nvcc's front end, apart from those about unused variables."""


def gaps(trial: Trial) -> Iterator[Problem]:
    """The one that says the most comes first."""
    yield from _blind_spots(trial)
    unvisited, unobserved = _unvisited(trial), _unobserved(trial)
    # Without the probe visits are printed, and a program that reads no result may not wait for them.
    for problems in (unvisited, unobserved) if trial.trace(trial.after).is_attached else (unobserved, unvisited):
        yield from problems
    for name in trial.job.uncounted:
        yield Problem(INCONCLUSIVE, f"the runs agree, but cannot show that they used the change to {name}")
    for name in (kernel.name for kernel in trial.job.kernels if trial.timing(kernel).never_left_the_heap):
        yield Problem(INCONCLUSIVE, f"`{name}` never left the heap, so its new storage did not run", (name,))
    yield from _moved_barriers(trial)
    unclean = trial.sanitizing.unclean or ([] if trial.sanitizing.tools else ["compute-sanitizer"])
    for tool in unclean if trial.job.needs_clean_sanitizer else ():
        yield Problem(
            INCONCLUSIVE, f"only {tool} watches the patch's new buffers, and it had no clean run of the whole"
        )
    if not trial.job.driven:
        originals = [run.trace for run in trial.runs(trial.baseline)[:2]]
        yield from host_problems(originals, trial.trace(trial.after), must_free=trial.job.needs_clean_sanitizer)
    yield from (gap._replace(kernels=tuple(gap.kernels)) for gap in trial.job.gaps)
    yield from _misplaced_rows(trial)
    yield from _new_warnings(trial)


def _blind_spots(trial: Trial) -> Iterator[Problem]:
    """Memory that only the patched program has holds no result of the original's."""
    old, new = trial.trace(trial.baseline), trial.trace(trial.after)
    spots = [*old.blind_spots, *old.untracked, *new.blind_spots, *trial.stress.trace.blind_spots]
    if trial.comparison.probe_failure:
        spots.append(f"device memory: {trial.comparison.probe_failure}")
    if old.is_cut_short or new.is_cut_short:
        spots.append("the launches between its samples, as the program skips its exit handlers: raise `max-launches`")
    for buffer in (each for buffers in old.last.values() for each in buffers.values()):
        if buffer.is_sampled and buffer.kind == "managed":
            spots.append(f"all of a managed buffer of {buffer.size >> 20} MiB: raise `max-buffer-bytes`")
    meanings, changed = Meanings(trial.job, trial.runner.store), {kernel.name for kernel in trial.job.kernels}
    for key, launch in old.launches.items():
        if key.kernel in changed and any(each.get("reads_host_memory") for each in old.kernels.get(key.kernel, [])):
            pointers = [address for address, _, target in meanings.arguments(launch) if _is_writable(target)]
            if any(_is_host_memory(launch, address) for address in pointers):
                spots.append(f"the host's own memory, to which `{key.kernel}` is given a pointer")
    for spot in spots[:1]:
        yield Problem(INCONCLUSIVE, f"the probe cannot see {spot}")


def _is_writable(type_name: str) -> bool:
    return bool(type_name) and "const" not in type_name.split() and "(" not in type_name


def _is_host_memory(launch: Launch, address: int) -> bool:
    is_mapped = sum(bound <= address for bound in launch.address_bounds) % 2 == 1
    return is_mapped and not any(holds(each, address) or holds(each, address - 1) for each in launch.buffers or [])


def _gets_a_buffer_twice(launch: Launch) -> bool:
    return any(sum(holds(buffer, value) for value in launch.arguments) > 1 for buffer in launch.buffers or [])


def _may_be_in_place(trace: Trace, kernel: str) -> bool:
    """Only a launch that was read whole shows its arguments."""
    launches = [launch for key, launch in trace.launches.items() if key.kernel == kernel]
    is_known = trace.recorded(kernel) >= trace.total(kernel) and all(each.argument_bytes for each in launches)
    return not trace.is_attached or not is_known or any(map(_gets_a_buffer_twice, launches))


def _misplaced_rows(trial: Trial) -> Iterator[Problem]:
    """Another layout may be right, but nothing shows that threads do not share it."""
    for line in [each.misplaced_line for each in trial.stress.trace.watches.values() if each.misplaced_line][:1]:
        text = "is not laid out as one part for each thread or array, or ends outside its workspace"
        yield Problem(INCONCLUSIVE, f"the buffer at line {line} {text}")
    if trial.job.needs_clean_sanitizer and not trial.stress.trace.is_attached:
        yield Problem(INCONCLUSIVE, "only the probe watches where the patch's new buffers lie")


def _new_warnings(trial: Trial) -> Iterator[Problem]:
    """Most are about what C++ leaves undefined, which equal runs do not show."""
    old, new = (_WARNING.findall(each.build_log) for each in (trial.before, trial.after))
    for text in [each for each in new if each not in old and trial.job.is_hand_written][:1]:
        yield Problem(INCONCLUSIVE, f"nvcc has a new {text.strip()}")


def _moved_barriers(trial: Trial) -> Iterator[Problem]:
    """racecheck can vouch for shared memory, and nothing for global memory."""
    trace = trial.trace(trial.after)
    for kernel in (kernel for kernel in trial.job.kernels if kernel.moves_barrier or kernel.loses_barrier):
        launches = [launch for key, launch in trace.launches.items() if key.kernel == kernel.name]
        is_aliased = _may_be_in_place(trace, kernel.name)
        static = [each["shared_bytes"] for each in trace.kernels.get(kernel.name, [])]
        has_shared = trace.shared_bytes.get(kernel.name) or any(static)
        is_race_free = not has_shared or ("racecheck" in trial.sanitizing.tools and not trial.sanitizing.has_races)
        has_arguments = any(launch.argument_bytes for launch in launches)
        if kernel.loses_barrier or is_aliased or not (is_race_free and has_arguments and trial.stress.has_skewed):
            text = f"the patch takes a barrier from `{kernel.name}`, or moves or adds an access that may need one"
            yield Problem(INCONCLUSIVE, f"{text}, which no run can show safe", (kernel.name,))


def _unvisited(trial: Trial) -> Iterator[Problem]:
    job, visits = trial.job, trial.visits
    if visits is None:
        return
    if job.driven:
        advice = "pin arguments that lead there"
    elif job.sources or any(visits.values()):
        advice = "lead there with --run or -D, or try --driver"
    else:
        advice = "see that the commands build this file and run what they built"
    for at, site in enumerate(job.sites):
        if not visits.get(at):
            text = f"no run reached the change at {site.place}: {advice}"
            if site.is_fast_path and visits.get(at - 1):
                text = (
                    f"the change at {site.place} never left the heap: it only took its fallback, so try a smaller size"
                )
            elif site.outcome:
                which = f"that the patch removes from {site.place}" if site.is_removed else f"at {site.place}"
                text = f"in no run was the condition {which} {site.outcome}: {advice}"
            yield Problem(INCONCLUSIVE, text, tuple(site.kernels))


def _unobserved(trial: Trial) -> Iterator[Problem]:
    """Equality proves nothing where there was nothing to compare."""
    job, trace = trial.job, trial.trace(trial.after)
    if not job.kernels:
        if job.driven or not trial.comparison.has_results():
            text = "the patch changes no kernel or launch, and the program prints nothing like a result"
            yield Problem(INCONCLUSIVE, text)
    elif not trace.is_attached:
        for site in (site for site in job.sites if site.kernels and trial.observed.isdisjoint(site.kernels)):
            text = f"device memory could not be read, and the output does not show what `{site.kernels[0]}` computes"
            yield Problem(INCONCLUSIVE, text, tuple(site.kernels))
    else:
        launched = [kernel.name for kernel in job.kernels if trace.ran(kernel.name)]
        for name in (name for name in launched if name not in trial.observed):
            yield Problem(INCONCLUSIVE, f"`{name}` changed no memory that the probe sees", (name,))
        if not launched and not trial.observed:
            yield Problem(INCONCLUSIVE, "no changed kernel was launched", tuple(each.name for each in job.kernels))


def sampling_notes(trial: Trial) -> Iterator[str]:
    kept, total = len(trial.comparison.cases.kept), len(trial.job.driven) - trial.comparison.cases.repeats
    if 0 < kept < total:
        yield f"a generated driver ran {kept} of {total} cases; the original is not well defined on the rest"
    trace, baseline = trial.trace(trial.after), trial.trace(trial.baseline)
    both = [launch for key, launch in trace.launches.items() if key in baseline.launches]
    for name in [*(kernel.name for kernel in trial.job.kernels), GRAPH]:
        own = [launch for launch in both if launch.key.kernel == name]
        if own and len(own) < trace.total(name):
            yield f"sampled {len(own)} of the {trace.total(name)} launches of `{name}`; the rest by checksum"
        failing = [launch for launch in own if launch.status and launch.status == baseline.launches[launch.key].status]
        if failing:
            yield f"launch {failing[0].key.number} of `{name}` fails in both versions, with {failing[0].status}"
    for launch in both:
        for buffer in (buffer for buffer in launch.buffers or [] if buffer.is_sampled):
            last = trace.last.get(launch.key.process, {}).get(buffer.id)
            text = f"sampled {len(buffer.offsets)} evenly spaced MiB of a buffer of {buffer.size >> 20} MiB"
            yield f"{text}, and the rest by checksum" if last and last.history else text
    yield from trial.comparison.comparer.contents.notes
