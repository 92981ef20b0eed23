"""For each limit on a diff of the user's, a change just within it and one just beyond it."""

import pytest

from cuda_refactor.project.source import SourceFile
from cuda_refactor.verify.changes.listed.program import needs_clean_sanitizer, unlisted_changes
from cuda_refactor.verify.changes.outline import Outline
from cuda_refactor.verify.instrumented.overruns import bounds_edits

from .programs import edited


def outlines(text, edits):
    return [Outline([SourceFile("a.cu", each)]) for each in (text, edited(text, *edits))]


def cause(text, *edits):
    return " ".join(each.text for each in unlisted_changes(*outlines(text, edits), are_buffers_distinct=True))


def require(found, expected):
    assert expected in found if expected else not found, found


def kernel(body, above="", launch="k<<<2, 32>>>(in, out, 4);"):
    head = "__global__ void k(int *in, int *out, int n) { int t = blockIdx.x * blockDim.x + threadIdx.x;"
    return f"{above}\n{head}\n{body}\n}}\nint main() {{\n{launch}\n}}\n"


HELPERS = """
#define AT(i) v[i]
__device__ void fill(int *to, int n) { for (int *p = to; p < to + n; p++) *p = n; }
__device__ void refill(int n, int *to) { fill(to + 1, n); }
__device__ void keep(Row *row, int *data) { row->data = data; }
__device__ int *middle(int *data) { return &data[2]; }
"""
STACK, SHARED = "int v[4];", "__shared__ int v[4];"
BESIDE = "__shared__ int other[4];"


@pytest.mark.parametrize(
    ("use", "storage", "expected"),
    [
        ("refill(n, v);", STACK, ""),
        ("memset(v, 0, sizeof(int) * n); if (v == in) out[t] = *(v + 1);", STACK, ""),
        ("out[t] = *thrust::max_element(thrust::seq, v, v + n);", STACK, ""),
        ("rows[t].data = thrust::max_element(thrust::seq, v, v + n);", STACK, "leaves"),
        ("keep(rows, v);", STACK, "leaves"),
        ("int *p = v + 1, *q; q = p; rows[t] = {q, n};", STACK, "leaves"),
        ("rows[t].data = middle(v);", STACK, "leaves"),
        ("publish(&v[0]);", STACK, "leaves"),
        ("__shared__ int *seen; seen = v;", STACK, "leaves"),
        ("rows[t].data = n ? v : in;", SHARED, "leaves"),
        ("rows[t].data = v;", "int *v = n < 4 ? nullptr : new int[4];", "leaves"),
        ("out[t] = ((int4 *)v)->x;", STACK, "alignas"),
        ("out[t] = reinterpret_cast<int4 &>(v[0]).x;", STACK, "alignas"),
        ("out[t] = reinterpret_cast<int4 *>(v)[0].x;", STACK, "alignas"),
        ("out[t] = reinterpret_cast<int4 *>(v)[0].x;", "alignas(16) int v[4];", ""),
        ("switch (n) { default: v[n] = 1; }", STACK, ""),
        ("switch (n) { default: fill(v, n); }", STACK, "bounds"),
        ("fill(v, n);", SHARED, "bounds"),
        (f"{BESIDE} fill(v, n);", SHARED, "bounds"),
        (f"{BESIDE} AT(n) = 1;", SHARED, "bounds"),
        (f"{BESIDE} atomicAdd(&v[n], 1);", SHARED, ""),
        (f"{BESIDE} fill(v, n);", "extern __shared__ int v[];", ""),
        ("v[0] = 1; delete[] v;", "int own[4]; int *v = n < 4 ? own : new int[n];", ""),
        ("v[0] = 1; delete[] v;", "int own[4]; int *v = n < 4 ? own : (int *)malloc(n * 4);", "does not release"),
    ],
)
def test_a_new_buffer_is_used_only_where_runs_check_it(use, storage, expected):
    require(cause(kernel(f"int *v = new int[n]; {use}", HELPERS), ("int *v = new int[n];", storage)), expected)


SHAPE = "k<<<2, 32>>>"
COPY = "if (t < n) out[t] = in[t];"
MANAGED = "int *live; cudaMallocManaged(&live, 4); int blocks = (*live + 31) / 32; k<<<blocks, 32>>>(in, out, 4);"
PLANES = "View views[1]; views[0].data = in; out[t] = views[0].data[t];"
LOCKED = "int seen = *out; while (atomicCAS(in, 0, 1)) {} *out = n + *out; atomicExch(in, 0);"
CHANGES = {
    "a block from a helper": (kernel(COPY), [(SHAPE, "k<<<min(n, 2), dim3(64, 1, 1)>>>")], ""),
    "a grid from constants": (kernel(COPY, "const int N = 64, B = 32;"), [(SHAPE, "k<<<N / B, B>>>")], ""),
    "rows that become one array": (
        kernel("int **v = new int *[1]; v[0] = new int[4]; v[0][n] = 1; delete[] v[0]; delete[] v;"),
        [("**v = new int *[1]; v[0] = new int[4]", "v[1][4]"), (" delete[] v[0]; delete[] v;", "")],
        "",
    ),
    "a second axis": (kernel(COPY), [(SHAPE, "dim3 block(16, 2); k<<<4, block>>>")], "`main`"),
    "a second block that repeats the first": (
        kernel(COPY, launch="k<<<1, 32>>>(in, out, 4);").replace("blockIdx.x * blockDim.x + ", ""),
        [("<<<1", "<<<2")],
        "`main`",
    ),
    "a size from the same managed memory": (kernel(COPY, launch=MANAGED), [("31) / 32", "63) / 64")], ""),
    "a size from other managed memory": (kernel(COPY, launch=MANAGED), [("blocks, 32", "*live, 32")], "`main`"),
    "another index behind a cast": (kernel("((int2 *)out)[t] = {n, n};"), [("[t]", "[t ^ 1]")], "passes on `out`"),
    "another index behind a buffer": (kernel(PLANES), [("views[1]", "views[2]"), ("data[t]", "data[0]")], "`views`"),
    "a split atomic": (kernel("cuda::atomic_ref<int> sum(*out); sum += n;"), [("+= n", "= sum + n")], "uses `sum`"),
    "a library's guard": (kernel("{ std::lock_guard<M> g(m); *out += n; }"), [("*out += n; }", "} *out += n;")], "`k`"),
    "a value from before a lock": (kernel(LOCKED), [("n + *out", "n + seen + 0"), (" + 0", "")], "`out`"),
    "a spin that is one try": (kernel(LOCKED), [("while", "if")], "uses `atomicCAS`"),
    "a spin without braces": (kernel("int was; do was = atomicExch(in, 1); while (was);"), [("(was)", "(0)")], "`k`"),
    "a leak that is mended": (kernel("int *v = new int[n]; v[0] = n;"), [("= n;", "= n; delete[] v;")], ""),
    "a release of a published block": (
        kernel("int *v = new int[n]; rows[t] = v; __syncthreads(); out[t] = *rows[0]; __syncthreads(); delete[] v;"),
        [("__syncthreads(); delete[] v;", "delete[] v; __syncthreads();")],
        "the heap",
    ),
    "a barrier after a macro that returns": (
        kernel("SKIP(t >= n); out[t] = 1;", "#define SKIP(test) if (test) return"),
        [("out[t] =", "__syncthreads(); out[t] =")],
        "new barrier",
    ),
    "an array that a local constant shrinks": (
        kernel(f"const int size = 8; __shared__ int v[size]; {BESIDE} fill(v, n);", HELPERS),
        [("size = 8", "size = 4")],
        "bounds",
    ),
    "a helper that only the host calls": (
        "#define BOTH __host__ __device__\nBOTH int f(int n) { int v[8] = {}; return v[n]; }\nint main() { f(1); }\n",
        [(" = {}", "")],
        "host function `f`",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_at_a_limit(name):
    text, edits, expected = CHANGES[name]
    require(cause(text, *edits), expected)


@pytest.mark.parametrize(
    ("allocation", "length", "block", "expected"),
    [
        ("new int[n + 1]", "(n + 1)", "32", ""),
        ("(int *)malloc(sizeof(int) * n * 2)", "2 * n", "32", ""),
        ("(int *)malloc(sizeof(int) * n * 2)", "n", "32", "a part of its own"),
        ("new int[n]", "n", "dim3(32, 2)", "`main`"),
    ],
)
def test_a_workspace_gives_each_thread_what_it_allocated(allocation, length, block, expected):
    launch = f"k<<<2, {block}>>>(in, out, 4);"
    patched = f"int *room; cudaMalloc(&room, 4096); {launch.replace('4)', '4, room)')} cudaFree(room);"
    edits = (allocation, f"room + t * {length}"), ("int n) {", "int n, int *room) {"), (launch, patched)
    require(cause(kernel(f"int *v = {allocation}; v[n - 1] = 1;", launch=launch), *edits), expected)


@pytest.mark.parametrize(
    ("use", "is_checked"), [("atomicAdd(&v[n], 1);", True), ("n = t & v[n];", True), ("fill(v, &v[n]);", False)]
)
def test_only_an_address_may_lie_at_the_end_of_an_array(use, is_checked):
    versions = outlines(kernel(f"const int size = 8; __shared__ int v[size]; {use}"), [("= 8", "= 4")])
    assert any("CHECKED(v" in edit[2] for _, edit in bounds_edits(*versions)) == is_checked


@pytest.mark.parametrize(("body", "needs"), [("extern __shared__ int v[]; v[t] = 1;", True), (COPY, False)])
def test_other_bytes_for_a_launch_need_the_sanitizer(body, needs):
    assert needs_clean_sanitizer(*outlines(kernel(body), [("32>>>", "32, 64>>>")])) == needs
