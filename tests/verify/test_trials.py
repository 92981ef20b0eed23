"""Whole trials, with made-up runs in place of a GPU's."""

import struct
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from cuda_refactor.report.verdicts import verdict_lines
from cuda_refactor.runtime.runner import sanitizing, trial
from cuda_refactor.runtime.runner.attempts import settle
from cuda_refactor.runtime.runner.cases import Cases
from cuda_refactor.runtime.runner.host import host_problems
from cuda_refactor.runtime.runner.job import Job, Kernel, Site
from cuda_refactor.runtime.runner.machine import Gpu
from cuda_refactor.runtime.runner.process import Outcome
from cuda_refactor.runtime.runner.runs import Conditions, Runner
from cuda_refactor.runtime.runner.sanitizer import Sanitized
from cuda_refactor.runtime.runner.trace import Call, LaunchKey, Time, Watch
from cuda_refactor.verify.judgement import Judgement

from .bench import OPTIONS

KERNEL = Kernel("k", ["out"], False, False, False)
JOB = Job("a.cu", "jobs/0", [], [], ".", [SimpleNamespace(flags=[])], [], [], None, None, [KERNEL],
          [Site("a.cu:1", ["k"], False, False)], {}, {}, False, False, [], "", [], may_fuse=True)  # fmt: skip
HEAP, SHARED = 1, 2
END = LaunchKey("program #1", "", 1)


@pytest.fixture
def judged(bench, monkeypatch, tmp_path):
    """`behave` is told of each run, and gives what differs from a plain one."""

    def judge(behave, job=JOB, reports=lambda name, tool: {}, shortfall="", logs=None):
        def run(runner, version, conditions=None):
            name = version.root.parent.name
            setting = SimpleNamespace(**(conditions or Conditions())._asdict(), name=name, runner=runner)
            setting.is_patched, setting.is_unfused = name in ("after", "counted"), "-fmad=false" in version.flags
            setting.has_large_heap = any("large_heap" in flag for flag in version.flags)
            setting.is_driven = bool(version.job.driven)
            facts = behave(setting) or {}
            made = bench.run(struct.pack("f", facts.get("value", 1)), element="float", **facts.get("run", {}))
            for chunk in filter(Path.is_file, tmp_path.iterdir()):
                (runner.store.folder / chunk.name).write_bytes(chunk.read_bytes())
            trace = made.trace
            trace.shared_bytes["k"], trace.fault = 256, "an illegal address" * facts.get("fault", 0)
            for launch in trace.launches.values() if facts.get("is_aliased") else ():
                launch.argument_bytes.append(launch.argument_bytes[0])
            trace.times["k"] = [Time(time, [grid, 1, 1], [64, 1, 1]) for grid, time in facts.get("times", [])]
            trace.calls["program #1"], trace.blind_spots = facts.get("calls", []), facts.get("blind", [])
            if name.startswith("counted"):
                trace.visits, blocks = Counter({0: 1}), facts.get("blocks", [])
                for number, storage in enumerate(facts.get("storage", []), 1):
                    watch = Watch(storage == HEAP, storage == HEAP, storage, 0, 0, None)
                    trace.watches[END._replace(kernel="k", number=number)] = watch
                trace.watches[END] = Watch(
                    0, 0, 0, len(blocks), facts.get("overrun", 0), blocks, facts.get("misplaced", 0)
                )
            return made._replace(outcome=Outcome(facts.get("status", 0), b"", b""))

        def screen(cases, *_):
            cases.kept = {0: "n = 1"}

        def build(version):
            version.root.mkdir(parents=True, exist_ok=True)
            version.build_log = (logs or {}).get(version.root.parent.name, "")
            return Outcome(0, b"", b"")

        monkeypatch.setattr(Runner, "run", run)

        def sanitize(runner, version, tool, launches):
            return Sanitized(reports(version.root.parent.name, tool), shortfall)

        monkeypatch.setattr(sanitizing, "sanitize", sanitize)
        monkeypatch.setattr(Cases, "screen", screen)
        monkeypatch.setattr(trial, "build", build)
        monkeypatch.setattr(trial, "probe_folder", lambda *_: tmp_path)
        machine = SimpleNamespace(gpu=Gpu("a test", 90), bundle=tmp_path, scratch=tmp_path, sanitizer="there")
        return "\n".join(verdict_lines([Judgement.from_json(settle(job, OPTIONS, machine, lambda _: None))]))

    return judge


TRIALS = {
    "equal": (lambda run: {}, "a.cu: verified"),
    "fused": (lambda run: {"value": 1 + 1e-7 * (run.is_patched > run.is_unfused)}, "same output under -fmad=false"),
    "fused into another count": (
        lambda run: {
            "value": 1 + 1e-7 * (run.is_patched > run.is_unfused),
            "run": {"stdout": b"%d exact" % (64 - (run.is_patched > run.is_unfused))},
        },
        "inconclusive: with the project's own flags, line 1",
    ),
    **{
        f"fused into {new.decode()}": (
            lambda run, texts=(old, new): {
                "value": 1 + 1e-7 * (run.is_patched > run.is_unfused),
                "run": {"stdout": texts[run.is_patched > run.is_unfused]},
            },
            verdict,
        )
        for old, new, verdict in (
            (b"PASSED", b"FAILED", "inconclusive: with the project's own flags"),
            (b"rate 0.0", b"rate 99.5", "inconclusive: with the project's own flags"),
            (b"error 1.2e-07", b"error 2.4e-07", "same output under -fmad=false"),
            (b"9e55a940", b"7af6c304", "same output under -fmad=false"),
        )
    },
    "rounded otherwise": (lambda run: {"value": 1 + 1e-7 * run.is_patched}, "different: kernel `k`"),
    "fused when counted": (
        lambda run: {"value": 1 + 1e-7 * (run.name == "counted" and not run.is_unfused)},
        "a.cu: verified",
    ),
    "needs a clean heap": (lambda run: {"value": 1 + run.is_patched * run.junk}, "different: with junk in the device"),
    "needs a negative heap": (lambda run: {"value": 1 + run.is_patched * (run.junk == 0x7C)}, "different: with junk"),
    "both read junk": (lambda run: {"value": 1 + run.junk}, "a.cu: verified"),
    "a new race": (lambda run: {"value": 1 + run.is_patched * (run.skew == 2)}, "different: with some warps delayed"),
    "an old race": (lambda run: {"value": 1 + run.skew}, "note: the original's results depend on the order"),
    "a leak": (lambda run: {"blocks": [5] * run.is_patched}, "different: it leaks"),
    "a smaller leak": (lambda run: {"blocks": [5, 6][run.is_patched :]}, "a.cu: verified"),
    "other blocks": (lambda run: {"blocks": [5 + run.is_patched]}, "inconclusive: at the end, the device heap holds"),
    "an overrun": (lambda run: {"overrun": 7 * run.is_patched}, "is overrun, at line 7"),
    "a misplaced row": (lambda run: {"misplaced": 7 * run.is_patched}, "inconclusive: the buffer at line 7"),
    "a lost wait": (lambda run: {"calls": [Call("a wait")] * (not run.is_patched)}, "inconclusive: the patch drops"),
    "a new wait": (lambda run: {"calls": [Call("a wait")] * run.is_patched}, "a.cu: verified"),
    "new work in another stream": (
        lambda run: {"calls": [Call("a cuMemsetD8", "stream 2")] * run.is_patched + [Call("a launch", "stream 1")]},
        "inconclusive: nothing orders a cuMemsetD8 in stream 2",
    ),
    "a blind spot": (lambda run: {"blind": ["a surface"]}, "inconclusive: the probe cannot see a surface"),
    "a time that only a delay moves": (
        lambda run: {"run": {"stdout": b"%d" % (1 - run.is_patched + run.delays)}},
        "a.cu: verified",
    ),
    "a fault between the samples": (
        lambda run: {
            "run": {"launches": 2000, "history": 1 + run.is_patched},
            "value": 1 + (run.is_patched and run.runner.thoroughness > 1),
        },
        "different: kernel `k`",
    ),
    "a full heap": (lambda run: {"fault": run.name == "before" and not run.has_large_heap}, "so it got 1 GiB"),
    "a full heap in both": (lambda run: {"fault": not run.has_large_heap}, "a.cu: different"),
    "slower": (lambda run: {"times": [(1, 9000 + 3000 * run.is_patched)]}, "but the patch slows `k` down"),
    "never off the heap": (lambda run: {"storage": [HEAP, HEAP]}, "inconclusive: `k` never left the heap"),
}


@pytest.mark.parametrize("name", TRIALS)
def test_a_trial(judged, name):
    behave, outcome = TRIALS[name]
    assert outcome in judged(behave)


def test_each_shape_of_launch_has_its_time_and_storage(judged):
    def behave(run):
        return {
            "times": [(2, 1000 if run.is_patched else 8000), *[(50, 100000)] * 3],
            "storage": [SHARED, HEAP, HEAP, HEAP],
        }

    assert judged(behave).splitlines()[3:7] == [
        "      3 launches of 50 x 64 threads: 0.1 -> 0.1 ms (1.00x), device heap",
        "      1 launch of 2 x 64 threads: 0.008 -> 0.001 ms (8.00x), shared memory",
        "    storage: shared memory in 1 launch, device heap in 3 launches",
        "    warning: it still allocates on the heap, in 3 of 4 launches",
    ]


def test_a_moved_barrier_needs_runs_with_delayed_warps(judged):
    job = JOB._replace(kernels=[KERNEL._replace(moves_barrier=True)])
    assert "a.cu: verified" in judged(lambda run: {}, job)
    assert "inconclusive: the patch takes a barrier" in judged(lambda run: {"value": 1 + run.skew}, job)


@pytest.mark.parametrize(
    ("racy", "moves", "outcome"),
    [
        (["after"], False, "different: racecheck"),
        (["before", "after"], False, "verified"),
        (["before", "after"], True, "inconclusive"),
    ],
)
def test_an_old_race_is_no_fault_of_the_patch_but_cannot_vouch_for_a_barrier(judged, racy, moves, outcome):
    def reports(name, tool):
        return {("Race", "k"): "a race"} if name in racy and tool == "racecheck" else {}

    job = JOB._replace(kernels=[KERNEL._replace(moves_barrier=moves)])
    assert judged(lambda run: {}, job, reports).startswith(f"a.cu: {outcome}")


@pytest.mark.parametrize(
    ("number", "versions", "is_hand_written", "outcome"),
    [
        (940, ["after"], True, "inconclusive: nvcc has a new warning #940"),
        (940, ["after"], False, "verified"),
        (940, ["before", "after"], True, "verified"),
        (177, ["after"], True, "verified"),
    ],
)
def test_a_new_warning_blocks_the_proof_of_a_diff(judged, number, versions, is_hand_written, outcome):
    logs = dict.fromkeys(versions, f"a.cu(3): warning #{number}-D: something\n")
    job = JOB._replace(is_hand_written=is_hand_written)
    assert judged(lambda run: {}, job, logs=logs).startswith(f"a.cu: {outcome}")


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_an_old_report_cannot_vouch_for_a_new_buffer(judged, tool):
    job = JOB._replace(needs_clean_sanitizer=True)
    assert judged(lambda run: {}, job).startswith("a.cu: verified")
    text = judged(lambda run: {}, job, lambda _, used: {("read", "k"): "a report"} if used == tool else {})
    assert text.startswith(f"a.cu: inconclusive: only {tool} watches")


@pytest.mark.parametrize(("needs", "verdict"), [(False, "verified"), (True, "inconclusive: only memcheck watches")])
def test_a_sanitizer_that_refuses_the_device_cannot_vouch_for_a_new_buffer(judged, needs, verdict):
    job = JOB._replace(needs_clean_sanitizer=needs)
    assert judged(lambda run: {}, job, shortfall="Device not supported").startswith(f"a.cu: {verdict}")


@pytest.mark.parametrize("must_free", [False, True])
def test_only_the_rules_may_leave_a_workspace_to_a_program_that_frees_nothing(bench, must_free):
    original, patched = bench.run(b"data").trace, bench.run(b"a workspace", b"data").trace
    texts = [each.text for each in host_problems([original], patched, must_free)]
    assert texts == ["the patched program never frees a buffer of 11 bytes"] * must_free


def test_an_old_leak_cannot_vouch_for_a_fallback(judged):
    text = judged(lambda run: {"blocks": [5, 5][run.is_patched :]}, JOB._replace(needs_clean_sanitizer=True))
    assert "inconclusive: blocks of the device heap are never freed" in text


def test_a_missing_sanitizer_cannot_vouch_for_a_new_buffer(judged, monkeypatch):
    monkeypatch.setattr(trial.Trial, "_sanitize", lambda _: None)
    assert "inconclusive: only compute-sanitizer" in judged(lambda run: {}, JOB._replace(needs_clean_sanitizer=True))


@pytest.mark.parametrize(
    ("own", "outcome"),
    [
        (lambda run: {"status": -11}, "verified: with a generated driver, because the original fails with SIGSEGV"),
        (lambda run: {"status": -11, "value": 1 + run.is_patched}, "different: kernel `k`"),
        (lambda run: {"run": {"kernel": "other"}}, "verified: with a generated driver, because the program never"),
        (lambda run: {"run": {"kernel": "other"}, "blind": ["a surface"]}, "inconclusive: the probe cannot see"),
    ],
    ids=["fails", "differs before it fails", "never launches it", "raises a doubt"],
)
def test_a_driver_takes_over_only_if_the_program_has_nothing_to_say(judged, own, outcome):
    job = JOB._replace(fallbacks=[JOB._replace(driven=["k"])])
    assert judged(lambda run: {} if run.is_driven else own(run), job).startswith(f"a.cu: {outcome}")
