"""How the runner weighs runs, on logs like those that the probe writes."""

import struct

import pytest

from cuda_refactor.runtime.runner import contents
from cuda_refactor.runtime.runner.sanitizer import read_reports

from .bench import HEAP, HIGH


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
        ("float", packed("i", -1), packed("i", -2), {}, "inconclusive"),
        ("float", packed("f", float("inf")), packed("f", 3e38), {"rtol": 0.5}, "different"),
        ("int", packed("i", 1000000), packed("i", 1000001), {"rtol": 0.1, "atol": 5}, "different"),
        ("Unknown", packed("i", 5), packed("i", 6), {"atol": 1}, "different"),
        ("Unknown", packed("f", 1), packed("f", 1.0000001), {"rtol": 1e-6}, "inconclusive"),
        ("Padded", b"\1abc" + packed("f", 2), b"\1xyz" + packed("f", 2), {}, "same"),
        ("Padded", b"\1abc" + packed("f", 2), b"\2abc" + packed("f", 2), {}, "different"),
        ("int*", packed("Q", HEAP), packed("Q", HEAP + 80), {}, "same"),
        ("int*", packed("Q", HEAP), packed("Q", HIGH + 4096), {}, "different"),
        ("int*", packed("Q", HEAP), packed("Q", HEAP + 4), {}, "different"),
        ("int*", packed("Q", HEAP), packed("Q", HIGH + (1 << 30)), {}, "different"),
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


def test_bytes_from_the_host_count_only_if_the_patch_may_be_why(bench):
    def unwritten(data):
        return bench.run((data, data), b"\1")

    assert bench.verdict(unwritten(b"abcd"), unwritten(b"wxyz")) == "same"
    assert bench.verdict(unwritten(bytes(4)), unwritten(b"\xe5" * 4)) == "different"
    assert bench.verdict(unwritten(b"\xe5" * 4), unwritten(bytes(4))) == "same"
    assert bench.verdict(unwritten(b"abcd"), unwritten(b"wxyz"), host=True) == "inconclusive"
    assert bench.verdict(unwritten(b"abcd"), unwritten(b"wxyz"), unwritten(b"junk"), host=True) == "same"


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


@pytest.mark.parametrize(("kernel", "verdict"), [("other", "different"), ("a_librarys", "same")])
def test_only_a_librarys_kernel_may_vary_in_the_patched_program_alone(bench, kernel, verdict):
    first, second, third = (bench.run(packed("i", value), kernel=kernel) for value in (1, 2, 3))
    assert bench.verdict(first, second, repeats=[third]) == verdict


def test_what_is_sampled_after_a_launch_is_read_whole_at_the_end(bench, monkeypatch):
    monkeypatch.setattr(contents, "_MAX_WORDS", 0)
    old, new = (bench.run(packed("f", *[value] * 999, last), element="float") for value, last in ((1, 1), (1.001, 2)))
    assert bench.verdict(old, new, rtol=0.01) == "different"
    assert bench.problems[0].text.startswith("at the end")


def test_launches_that_fail_or_go_missing(bench):
    good, refused = bench.run(b"\1"), bench.run(b"\0", status="CUDA_ERROR_INVALID_VALUE")
    assert bench.verdict(good, refused) == "different"
    assert bench.verdict(refused, good) == "inconclusive"
    assert bench.verdict(bench.run(b"\1", launches=2), good) == "inconclusive"


@pytest.mark.parametrize(("limit", "verdict"), [(-1, "same"), (0, "different")])
def test_a_drivers_case_may_outgrow_the_device_once_it_is_repaired(bench, limit, verdict):
    bench.job = bench.job._replace(driven=["k"], has_reference=True)
    refused = bench.run(b"\0", status="CUDA_ERROR_INVALID_VALUE")
    refused.trace.kernels["k"] = [{"shared_limit": limit}]
    assert bench.verdict(bench.run(b"\1"), refused) == verdict


def test_a_chunk_that_was_not_kept_is_asked_for(bench):
    old, new = bench.run(b"\1"), bench.run(b"\2")
    [name] = next(iter(new.trace.launches.values())).buffers[0].after
    (bench.store.folder / name).unlink()
    assert bench.verdict(old, new) == "inconclusive"
    assert bench.store.missed.keys() == {name}


def test_a_report_keeps_its_key_when_the_buffer_moves():
    def report(space, size):
        return (
            f"========= COMPUTE-SANITIZER\n========= Invalid __{space}__ read of size {size} bytes\n"
            f"=========     at void ns::pick<int>(int *)+0x{size}0 in a.cu:2\n"
            "========= \n========= ERROR SUMMARY: 1 error\n"
        )

    old, new = read_reports(report("global", 4), ["pick"]), read_reports(report("shared", 8), ["pick"])
    assert list(old) == list(new) == [("read", "pick")]


@pytest.mark.parametrize(
    ("small", "large", "verdict"),
    [(1.0000004, 1000.0002, "same"), (1.0001, 1000, "inconclusive"), (1.5, 1000, "different"), (1, 1002, "different")],
)
def test_sums_of_floats_may_vary_as_much_as_the_originals(bench, small, large, verdict):
    def run(*values):
        return bench.run(packed("f", *values), element="float")

    first, again, *more = (run(1 + step * 1.2e-7, 1000 + step * 1.2e-4) for step in (0, 1, 2, 0, 1))
    assert bench.verdict(first, run(small, large), again, more=more, atomics=True) == verdict
    assert bench.verdict(first, run(small, large), again, more=more) == "inconclusive"


def test_a_wide_spread_is_no_rounding(bench):
    first, again, *more = (bench.run(packed("f", value), element="float") for value in (1, 2, 3, 4, 5))
    assert bench.verdict(first, again, again, more=more, atomics=True) == "inconclusive"


@pytest.mark.parametrize(("tag", "verdict"), [(b"\1", "same"), (b"\2", "different")])
def test_a_buffer_gets_its_type_through_a_struct_and_through_another_buffer(bench, tag, verdict):
    def run(data):
        return bench.run(data + packed("f", 2), packed("Q", HIGH + 4096), element="Holder")

    assert bench.verdict(run(b"\1abc"), run(tag + b"xyz")) == verdict


@pytest.mark.parametrize(("again", "patched", "verdict"), [(7, 7, "same"), (7, 8, "inconclusive"), (9, 8, "same")])
def test_launches_between_the_samples_are_compared_by_checksum(bench, again, patched, verdict):
    first, again, patched = (bench.run(b"\1", history=value) for value in (7, again, patched))
    assert bench.verdict(first, patched, again) == verdict


def test_a_checksum_that_varies_proves_nothing_of_a_hand_written_diff(bench):
    first, again, patched = (bench.run(b"\1", history=value) for value in (7, 9, 8))
    assert bench.verdict(first, patched, again, by_hand=True) == "inconclusive"


def test_large_sums_lend_no_spread_to_a_small_exact_value(bench):
    def run(step, exact=3):
        return bench.run(packed("f", 1e9 + 64 * step, 1e-3 * step, exact), element="float")

    first, again, *more = map(run, (1, 2, 3, 1, 2))
    assert bench.verdict(first, run(3), again, more=more, atomics=True) == "same"
    assert bench.verdict(first, run(3, exact=4), again, more=more, atomics=True) != "same"


def test_pointers_to_several_heap_blocks_must_not_become_one(bench):
    old, new = (bench.run(packed("Q", HEAP + 32, HEAP + last), element="int*") for last in (64, 32))
    moved = bench.run(packed("Q", HEAP + 96, HEAP + 96), element="int*")
    assert (bench.verdict(old, moved), bench.verdict(new, moved)) == ("different", "same")
