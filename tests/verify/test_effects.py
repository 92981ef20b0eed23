"""Changes that equal runs cannot prove, as they are found in the text."""

import re

import pytest

from cuda_refactor.patch.read import read_diff
from cuda_refactor.project.source import SourceFile
from cuda_refactor.verify.changes.effects import describe_kernel, keeps_atomic_sums, may_fuse
from cuda_refactor.verify.changes.outline import Outline
from cuda_refactor.verify.changes.sites import find_sites
from cuda_refactor.verify.changes.unprovable import unprovable_changes
from cuda_refactor.verify.instrumented.overruns import bounds_edits
from cuda_refactor.verify.instrumented.text import replaced
from cuda_refactor.verify.instrumented.watching import heap_edits, junk_edits

from ..support import FIXTURES
from .programs import edited

PROGRAM = """\
#define WAITS 1
#define SYNC __syncthreads()
__device__ void pause() { if (WAITS) SYNC; }
__global__ void k(int *data, volatile int *flag, int n) {
    int t = threadIdx.x, *v = new int[n];
    if (!v) return;
    if (t >= n) return;
    v[0] = t;
    data[t] = v[0];
    pause();
    data[t + 64] = data[t ^ 1];
    atomicAdd(data, __fmul_rn(t, 2));
    delete[] v;
}
int main() {
    k<<<1, 64>>>(data, flag, 9); cudaDeviceSynchronize(); show(data); draw(image); cudaFreeArray(image); }
"""
OFF_THE_HEAP = (", *v = new int[n];", ", v[9];"), ("    if (!v) return;\n", ""), ("    delete[] v;\n", "")


def outlines(*edits, text=PROGRAM):
    return [Outline([SourceFile("a.cu", each)]) for each in (text, edited(text, *edits))]


@pytest.mark.parametrize(
    ("edits", "is_lost"),
    [
        (OFF_THE_HEAP, False),
        ([("    v[0] = t;\n", "    v[0] = t;\n    SYNC;\n")], False),
        ([("data[t] = v[0]", "data[t] = t")], False),
        ([("    pause();\n", "")], True),
        ([("    pause();\n", ""), ("    data[t] =", "    pause();\n    data[t] =")], True),
        ([("    data[t] = v[0];\n    pause();", "    pause();\n    data[t] = t;")], True),
        ([("    data[t] = v[0];\n    pause();", "    int *p = data + t;\n    pause();\n    *p = t;")], True),
        ([("    pause();", "    int early = data[t ^ 1];\n    pause();"), ("64] = data[t ^ 1]", "64] = early")], True),
        ([("    pause();", "    if (n < 64) pause();")], True),
        ([("    pause();", "#if 0\n    pause();\n#endif")], True),
        ([("64] = data[t ^ 1]", "64] = data[t ^ 1] + data[t + 65]")], True),
        ([("WAITS 1", "WAITS 0")], True),
        ([("__syncthreads", "__syncwarp")], True),
    ],
)
def test_the_order_of_barriers_and_accesses(edits, is_lost):
    assert describe_kernel(*outlines(*edits), "k", []).loses_barrier is is_lost


@pytest.mark.parametrize(
    ("body", "is_lost"),
    [
        ("s[t] = in[t]; BARRIER out[t] = s[t];", False),
        ("out[t] = in[t]; BARRIER s[t] = out[t];", True),
        ("for (int i = 0; i < 2; i++) { out[t + i] = i; BARRIER }", True),
        ("int *p = out; p[t] = 1; BARRIER s[t] = p[0];", True),
    ],
)
def test_a_barrier_may_go_only_if_threads_share_no_global_memory(body, is_lost):
    text = f"__global__ void k(const int *in, int *out) {{ __shared__ int s[64]; int t = threadIdx.x; {body} }}"
    kernel = describe_kernel(
        *outlines(("__syncthreads();", ""), text=text.replace("BARRIER", "__syncthreads();")), "k", []
    )
    assert (kernel.moves_barrier, kernel.loses_barrier) == (True, is_lost)


@pytest.mark.parametrize(
    ("edits", "loss"),
    [
        (OFF_THE_HEAP, None),
        ([("    delete[] v;\n", "")], "no longer frees it"),
        ([("atomicAdd(data,", "data[0] += (")], "takes `atomicAdd`"),
        ([("atomicAdd", "atomicAdd_block")], "takes `atomicAdd`"),
        ([("v[0] = t;", "if (t) { int few[2]; v = few; } v[0] = t;")], "after the block of `few` has ended"),
        ([("show(data);", "show(data); int *copy = new int[9];")], "allocates on the host"),
        ([(" cudaFreeArray(image);", "")], "never frees `image`"),
        ([("draw(image); cudaFreeArray(image);", "cudaFreeArray(image); draw(image);")], "frees it elsewhere"),
        ([("v[0] = t;", 'v[0] = t; name = "other";')], "another function or string"),
        ([("show(data)", 'save(fopen("/tmp/out", "w"))')], "/tmp/out lies outside"),
        ([("volatile ", "")], "takes `volatile`"),
        ([("cudaDeviceSynchronize(); show(data);", "show(data); cudaDeviceSynchronize();")], "moves a wait in `main`"),
    ],
)
def test_losses_that_no_run_need_show(edits, loss):
    texts = [problem.text for problem in unprovable_changes(*outlines(*edits), ["k"])]
    assert loss in texts[0] if loss else not texts


def test_a_variable_can_take_a_barrier_away():
    text = PROGRAM.replace("    pause();", "    bool is_long = n > 1, waits = is_long;\n    if (waits) pause();")
    assert describe_kernel(*outlines(("n > 1", "n < 1"), text=text), "k", []).loses_barrier


def test_a_constructor_must_still_set_its_members():
    text = "struct A { int sum; __device__ A() : sum(0) {} };\n" + PROGRAM
    [problem] = unprovable_changes(*outlines((" : sum(0)", ""), text=text), [])
    assert problem.text == "the constructor `A` no longer sets `sum`"


def test_a_warps_barrier_keeps_its_mask():
    text = PROGRAM.replace("pause();", "__syncwarp(~0u);")
    assert describe_kernel(*outlines(("~0u", "0xffff"), text=text), "k", []).loses_barrier


def test_a_spread_counts_only_if_the_same_tests_lead_to_the_atomics():
    assert keeps_atomic_sums(*outlines(*OFF_THE_HEAP))
    assert not keeps_atomic_sums(*outlines(("t >= n", "t >= n - 1")))


def test_an_intrinsic_that_forbids_fusion_must_stay():
    assert may_fuse(*outlines(*OFF_THE_HEAP))
    assert not may_fuse(*outlines(("__fmul_rn(t, 2)", "t * 2.0f")))


@pytest.mark.parametrize(
    ("edits", "outcomes"),
    [
        (OFF_THE_HEAP, []),
        ([("t >= n", "threadIdx.x >= n")], []),
        ([("t >= n", "t > n")], [False, False]),
        ([("v[0] = t", "v[0] = n == 1500 ? 0 : t")], [False, False]),
        ([("    if (t >= n) return;\n", "")], [True, True]),
    ],
)
def test_a_test_that_the_patch_changes_or_removes_must_go_both_ways(edits, outcomes):
    sites = find_sites(outlines(*edits)[1], {"a.cu": SourceFile("a.cu", PROGRAM)})
    assert [site.is_removed for site in sites if site.outcome] == outcomes


def test_new_variables_start_as_junk_and_have_their_bounds_checked():
    old, new = outlines(("v[0] = t;", "float w[2][3], x = 1, y; w[t][1] = s.w[1]; std::free(::malloc(4)); s.free(v);"))
    edits = [edit for _, edit in (*bounds_edits(old, new), *heap_edits(new), *junk_edits(new, ["k"]))]
    assert (
        "float @declared_w[2][3], x = 1, y; @GUARDED(w); @UNSET(w); @UNSET(y);"
        " w[@CHECKED(w, t)][@CHECKED(@ROW(w), 1)] = s.w[1];  @free( @malloc(4)); s.free(v);"
    ) in re.sub("(?i)cuda_refactor_", "@", replaced(new.all[0].source.text, edits))


def test_the_heap_is_tracked_through_an_alias_and_beside_a_hosts_own_allocator():
    pool = "struct Pool { void free(int) {} void clear() { free(0); } };\n"
    text = f"#define ALLOCATE malloc\n{pool}__global__ void k() {{ free(ALLOCATE(4)); }}\n"
    tracked = replaced(text, [edit for _, edit in heap_edits(Outline([SourceFile("a.cu", text)]))])
    assert pool in tracked and re.findall(r"cuda_refactor_(\w+)", tracked) == ["malloc", "free"]


@pytest.mark.parametrize(
    ("removed", "count"),
    [("for (; t < n; t++) data[t] = 0;", 1), ("else data[t] = 0;", 1), ("else delete[] v;", 0)],
)
def test_a_block_that_the_patch_removes_must_have_run(removed, count):
    text = PROGRAM.replace("v[0] = t;", f"if (t) v[0] = t; {removed}")
    sites = find_sites(outlines((removed, ""), text=text)[1], {"a.cu": SourceFile("a.cu", text)})
    assert sum(site.is_removed for site in sites) == count


def test_inlining_a_reader_moves_nothing():
    text = "__device__ int get(int *p) { return p[0]; }\n"
    text += "__global__ void k(int *a) { int x = get(a); __syncthreads(); a[1] = x; }"
    assert not describe_kernel(*outlines(("get(a)", "a[0]"), text=text), "k", []).moves_barrier


@pytest.mark.parametrize(
    "name",
    [
        "atomic-ref-block-scope",
        "cuda-array-leak",
        "exchange-for-max",
        "fence-switched-off",
        "free-async-wrong-stream",
        "host-overrun",
        "host-leak-from-helper",
        "host-use-after-free",
        "lane-reads-neighbour",
        "race-barrier-moved",
        "result-file-elsewhere",
        "shared-race-after-64-launches",
        "small-buffer-out-of-scope",
        "syncwarp-half-mask",
    ],
)
def test_the_text_of_a_wrong_patch_rules_out_a_proof(name):
    folder = FIXTURES / "verdicts" / f"wrong-{name}"
    [change] = read_diff((folder / "p.diff").read_bytes(), folder)
    old, new = (Outline([SourceFile.from_bytes("a.cu", data)]) for data in (change.before, change.after))
    loses_barrier = any(describe_kernel(old, new, kernel, []).loses_barrier for kernel in new.kernels)
    assert loses_barrier or list(unprovable_changes(old, new, new.kernels))
