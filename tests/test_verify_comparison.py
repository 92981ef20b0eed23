"""How the runner weighs runs, on logs like those that the probe writes."""

import hashlib
import struct

import pytest

from cuda_refactor.runtime.runner.contents import Store
from cuda_refactor.runtime.runner.equality import Equality
from cuda_refactor.runtime.runner.job import Job, Kernel, Options
from cuda_refactor.runtime.runner.memory import Comparer
from cuda_refactor.runtime.runner.output import Output
from cuda_refactor.runtime.runner.process import Outcome
from cuda_refactor.runtime.runner.runs import Run
from cuda_refactor.runtime.runner.sanitizer import read_reports
from cuda_refactor.runtime.runner.trace import Trace
from cuda_refactor.runtime.runner.verdicts import warnings

OPTIONS = Options(60, 60, 0, 0, [], True, 1024, 1 << 30)
HIGH, HEAP = 0x7F1200000000, 0x205DFF970
BOUNDS = [0x200000000, 0x300000000, 0x7F0000000000, 0x7FFF00000000]
PADDED = {"Padded": {"size": 8, "fields": [[0, "b"], [4, "f"]]}}


class Bench:
    def __init__(self, folder):
        self.store = Store(folder)

    def _kept(self, data):
        name = hashlib.sha256(data).hexdigest()[:16]
        (self.store.folder / name).write_bytes(data)
        return [name]

    def run(self, *buffers, element="int", base=HIGH, status="", kernel="k", stdout=b"", launches=1):
        """One launch, whose argument is the last buffer. A buffer is its contents after, or before and after."""
        records = []
        for number, contents in enumerate(buffers, 1):
            before, after = contents if isinstance(contents, tuple) else (bytes(len(contents)), contents)
            place = {"id": number, "kind": "plain", "name": "", "address": base + 4096 * number, "size": len(after)}
            records.append({**place, "offsets": [0], "before": self._kept(before), "after": self._kept(after)})
        launch = {"event": "launch", "kernel": kernel, "number": 1, "signature": f"{kernel}({element}*)"}
        launch |= {"status": status, "follows_fault": 0, "shared_bytes": 0, "buffers": records}
        total = {"event": "total", "kernel": kernel, "launches": launches, "shared_bytes": 0}
        trace = Trace()
        if buffers:
            launch["arguments"], trace.is_attached = [records[-1]["address"]], True
            trace.read_process("program #1", [{"event": "addresses", "bounds": BOUNDS}, launch, total])
        return Run(Outcome(0, stdout, b""), {"stdout": stdout, "stderr": b""}, trace)

    def verdict(self, original, patched, again=None, atomics=False, scrubbed=None, **options):
        job = Job(*[None] * len(Job._fields))._replace(
            kernels=[Kernel("k", ["out"], False, False, atomics)], records=PADDED, variables={}
        )
        comparer = Comparer(job, OPTIONS._replace(**options), self.store)
        comparer.plain, comparer.scrubbed = original.trace, [scrubbed.trace] if scrubbed else []
        equality = Equality(job, comparer, Output(OPTIONS._replace(**options), False), lambda _: "")
        self.problems = equality.problems([original, again or original], patched)
        return min((problem.verdict for problem in self.problems), default="same")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def packed(code, *values):
    return struct.pack(f"{len(values)}{code}", *values)


def test_the_first_difference_is_named(bench):
    assert bench.verdict(bench.run(packed("i", 1, 2, 3, 4)), bench.run(packed("i", 1, 2, -3, 5))) == "different"
    assert [problem.text for problem in bench.problems] == [
        "kernel `k`, launch 1, buffer 1 (plain, 16 bytes), offset 8 (`out[2]`): was 3, is -3"
    ]


@pytest.mark.parametrize(
    ("element", "old", "new", "options", "verdict"),
    [
        ("float", packed("f", 1), packed("f", 1.0000001), {}, "different"),
        ("float", packed("f", 1), packed("f", 1.0000001), {"rtol": 1e-6}, "same"),
        ("double", packed("d", 1, 1e-9), packed("d", 1, 2e-9), {"atol": 1e-8}, "same"),
        ("float4", packed("f", 1, 2, 3, 4), packed("f", 1, 2, 3, 4.1), {"rtol": 1e-3}, "different"),
        ("float", packed("f", 0.0, 1), packed("f", -0.0, 1), {}, "different"),
        ("float", packed("I", 0x7FC00000), packed("I", 0x7FFFFFFF), {}, "same"),
        ("float", packed("f", float("inf")), packed("f", 3e38), {"rtol": 0.5}, "different"),
        ("int", packed("i", 1000000), packed("i", 1000001), {"rtol": 0.1, "atol": 5}, "different"),
        ("Unknown", packed("i", 5), packed("i", 6), {"atol": 1}, "different"),
        ("Unknown", packed("f", 1), packed("f", 1.0000001), {"rtol": 1e-6}, "inconclusive"),
        ("Padded", b"\1abc" + packed("f", 2), b"\1xyz" + packed("f", 2), {}, "same"),
        ("Padded", b"\1abc" + packed("f", 2), b"\2abc" + packed("f", 2), {}, "different"),
        ("int*", packed("Q", HEAP), packed("Q", HEAP + 80), {}, "same"),
        ("int*", packed("Q", HEAP), packed("Q", 1), {}, "different"),
        ("int", packed("i", 16, 2), packed("i", 32, 2), {}, "different"),
        ("long", packed("q", HEAP + 1), packed("q", HEAP + 2), {}, "different"),
        ("long", packed("q", HEAP), packed("q", HEAP + 16), {}, "inconclusive"),
        ("float", packed("f", 1), packed("f", 1.0000001), {"atomics": True}, "inconclusive"),
        ("int", packed("i", 1, 2, 3), packed("i", 3, 1, 2), {"atomics": True}, "inconclusive"),
        ("int", packed("i", 1, 2, 3), packed("i", 3, 1, 1), {"atomics": True}, "different"),
    ],
)
def test_values(bench, element, old, new, options, verdict):
    assert bench.verdict(bench.run(old, element=element), bench.run(new, element=element), **options) == verdict


@pytest.mark.parametrize(("offset", "verdict"), [(8, "same"), (12, "different")])
def test_an_address_must_point_to_the_same_place(bench, offset, verdict):
    moved = HIGH + (1 << 30)
    old = bench.run(bytes(64), packed("Q", HIGH + 4096 + 8), element="Node")
    new = bench.run(bytes(64), packed("Q", moved + 4096 + offset), element="Node", base=moved)
    assert bench.verdict(old, new) == verdict


@pytest.mark.parametrize(("out", "verdict"), [(7, "same"), (8, "different")])
def test_a_workspace_that_holds_the_right_result_does_not_stand_in_for_it(bench, out, verdict):
    assert bench.verdict(bench.run(packed("i", 7)), bench.run(packed("i", 7), packed("i", out))) == verdict


def test_bytes_from_the_host_count_only_if_one_version_never_set_them(bench):
    def unwritten(data):
        return bench.run((data, data), b"\1")

    assert bench.verdict(unwritten(b"abcd"), unwritten(b"wxyz")) == "same"
    assert bench.verdict(unwritten(bytes(4)), unwritten(b"\xa5" * 4)) == "different"


def test_a_copy_of_uninitialised_memory_is_no_result(bench):
    old, new = bench.run((b"1111", bytes(4))), bench.run((b"1111", b"junk"))
    assert bench.verdict(old, new, scrubbed=bench.run((b"1111", b"\xc3" * 4))) == "same"
    assert bench.verdict(old, new, scrubbed=old) == "different"


def test_noise_neither_refutes_nor_proves(bench):
    first, second, third = (bench.run(packed("i", value)) for value in (1, 2, 3))
    assert bench.verdict(first, third, again=second) == "inconclusive"
    assert bench.verdict(first, first, again=second) == "inconclusive"


def test_noise_hides_nothing_in_another_buffer(bench):
    first, second, wrong = (bench.run(packed("q", when), packed("i", out)) for when, out in ((1, 5), (2, 5), (3, 6)))
    assert bench.verdict(first, wrong, again=second) == "different"


def test_an_unchanged_kernel_may_be_noisy_but_not_different(bench):
    first, second, third = (bench.run(packed("i", value), kernel="other") for value in (1, 2, 3))
    assert bench.verdict(first, third, again=second) == "same"
    assert bench.verdict(first, third) == "different"


def test_launches_that_fail_or_go_missing(bench):
    good, refused = bench.run(b"\1"), bench.run(b"\0", status="CUDA_ERROR_INVALID_VALUE")
    assert bench.verdict(good, refused) == "different"
    assert bench.verdict(refused, good) == "inconclusive"
    assert bench.verdict(bench.run(b"\1", launches=2), good) == "inconclusive"


def test_a_chunk_that_was_not_kept_is_asked_for(bench):
    old, new = bench.run(b"\1"), bench.run(b"\2")
    [name] = next(iter(new.trace.launches.values())).buffers[0].after
    (bench.store.folder / name).unlink()
    assert bench.verdict(old, new) == "inconclusive"
    assert bench.store.missed == {name}


@pytest.mark.parametrize(
    ("old", "new", "options", "verdict"),
    [
        ("took 12 ms, sum 5", "took 0.4 ms, sum 5", {}, "same"),
        ("took 12 ms, sum 5", "took 0.4 ms, sum 6", {}, "inconclusive"),
        ("CPU Elapsed time: 0.02s", "CPU Elapsed time: 1e-05s", {}, "same"),
        ("Time (ms):   120.5 |  3.1 GB/s", "Time (ms): 1.5 | 310.0 GB/s", {}, "same"),
        ("at 0x7f220c804e20 on Fri Dec 25 14:24:44", "at 0x7f5a00000000 on Fri Dec 25 14:24:45", {}, "same"),
        ("hash 0x1c804e20", "hash 0x1c804e21", {}, "different"),
        ("5 samples", "6 samples", {}, "different"),
        ("PASSED", "FAILED", {}, "different"),
        ("1\n", "1\nmore\n", {}, "different"),
        ("sum 1.0001", "sum 1.0002", {"rtol": 1e-3}, "same"),
        ("count 10001", "count 10002", {"rtol": 1e-3}, "different"),
        ("run abc\nsum 1", "run xyz\nsum 1", {"ignore_output": ["^run"]}, "same"),
        ("run abc\nsum 1", "run xyz\nsum 2", {"ignore_output": ["^run"]}, "different"),
    ],
)
def test_output_alone(bench, old, new, options, verdict):
    assert bench.verdict(bench.run(stdout=old.encode()), bench.run(stdout=new.encode()), **options) == verdict


def test_varying_output_is_left_out_only_beside_device_memory(bench):
    for memory, verdict in (([b"\1"], "same"), ([], "inconclusive")):
        first, second, third = (bench.run(*memory, stdout=b"Exec: 0.%d" % number) for number in (1, 2, 3))
        assert bench.verdict(first, third, again=second) == verdict


def test_a_report_keeps_its_key_when_the_buffer_moves():
    def report(space, size):
        return (
            f"========= COMPUTE-SANITIZER\n========= Invalid __{space}__ read of size {size} bytes\n"
            f"=========     at void ns::pick<int>(int *)+0x{size}0 in a.cu:2\n"
            "========= \n========= ERROR SUMMARY: 1 error\n"
        )

    old, new = read_reports(report("global", 4), ["pick"]), read_reports(report("shared", 8), ["pick"])
    assert list(old) == list(new) == [("read", "pick")]


def test_a_slowdown_is_flagged_beyond_noise():
    assert list(warnings({"milliseconds": 1}, {"milliseconds": 1.5})) == ["slowdown: it takes 1.50 times as long"]
    assert not list(warnings({"milliseconds": 0.002}, {"milliseconds": 0.003}))
