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
#define ADDRESS(x) (&(x))
struct Alias { int &value; };
struct Cursor { int *at; __device__ Cursor(int &first) : at(&first) {} };
struct Point { int x; __device__ Point(int given) { x = given; } };
template <typename T> __device__ void any(T to, int n) { to[n] = 0; }
__device__ void order(int &a, int &b) { int low = min(a, b); b += a - low; a = low; }
__device__ void expose(Row *row, int &value) { row->data = &value; }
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
        ("out[t] = reinterpret_cast<int4 &>(v[0]).x;", STACK, "to a reference"),
        ("out[t] = reinterpret_cast<int4 *>(v)[0].x;", STACK, "alignas"),
        ("out[t] = reinterpret_cast<int4 *>(v)[0].x;", "alignas(16) int v[4];", ""),
        ("switch (n) { default: v[n] = 1; }", STACK, ""),
        ("out[t] = ((float *)v)[n];", "alignas(16) int v[4];", "another type"),
        ("switch (n) { default: fill(v, n); }", STACK, ""),
        ("fill(v, n);", SHARED, ""),
        ("any(v, n);", STACK, "bounds"),
        ("thrust::fill_n(thrust::seq, v, n, 0);", STACK, "leaves"),
        ("thrust::sort(thrust::seq, v, in);", STACK, "bounds"),
        ("out[t] = *(n + v);", STACK, "bounds"),
        ("rows[t].data = v + static_cast<int>(n);", STACK, "leaves"),
        ("rows[t].data = &(v[1]);", STACK, "leaves"),
        ("rows[t].data = &(n ? v[1] : v[2]);", STACK, "leaves"),
        ("rows[t].number = (size_t)&v[1];", STACK, "leaves"),
        ("out[t] = (n + 1) & v[1];", STACK, ""),
        ("order(v[0], v[1]);", STACK, ""),
        ("expose(rows, v[0]);", STACK, "leaves"),
        ("rows[t].data = ADDRESS(v[0]);", STACK, "leaves"),
        ("int &first = v[0]; rows[t].data = &first;", STACK, "leaves"),
        ("int &first = v[0] = 1; rows[t].data = &first;", STACK, "leaves"),
        ("int &first(v[0]); rows[t].data = &first;", STACK, "leaves"),
        ("rows[t].data = &++v[0];", STACK, "leaves"),
        ("rows[t].data = std::addressof(v[0]);", STACK, "leaves"),
        ("auto at = [&](int i) -> int & { return v[i]; };", STACK, "leaves"),
        ("Alias alias{v[0]};", STACK, "leaves"),
        ("Cursor cursor(v[0]);", STACK, "leaves"),
        ("Point point(v[0]); thrust::swap(v[0], v[1]);", STACK, ""),
        ("do n--; while (v[n]);", STACK, "bounds"),
        ("memmove(v, v + 1, 12);", STACK, ""),
        ("memcpy(v, v + 1, 12);", STACK, "overlap"),
        ("memset(out, 0, sizeof v);", STACK, "bounds"),
        ("v[0] = 1;", "static int v[4];", "adds `static`"),
        ("v[0] = 1;", "", "no longer a variable"),
        ("v[0] = 1;", "int *v = in + t;", "neither an array"),
        ("v[0] = 1;", "int *v = new int[n - 1];", "another heap block"),
        ("v[0] = 1;", "cuda_refactor::Scratch<int> v(n);", "adds `cuda_refactor`"),
        ("v[0] = 1;", "short v[4];", "a type that it did not have"),
        (f"{BESIDE} AT(n) = 1;", SHARED, "bounds"),
        (f"{BESIDE} atomicAdd(&v[n], 1);", SHARED, ""),
        ("v[0] = 1; delete[] v;", "int own[4]; int *v = n < 4 ? own : new int[n];", ""),
        ("v[0] = 1; delete[] v;", "int own[4]; int *v = n < 4 ? own : (int *)malloc(n * 4);", "another heap block"),
        ("v[0] = 1; free(v);", "int own[4]; int *v = n < 4 ? own : new int[n];", "does not release"),
    ],
)
def test_a_new_buffer_is_used_only_where_runs_check_it(use, storage, expected):
    require(cause(kernel(f"int *v = new int[n]; {use}", HELPERS), ("int *v = new int[n];", storage)), expected)


SHAPE = "k<<<2, 32>>>"
COPY = "if (t < n) out[t] = in[t];"
MANAGED = "int *live; cudaMallocManaged(&live, 4); int blocks = (*live + 31) / 32; k<<<blocks, 32>>>(in, out, 4);"
PLANES = "View views[1]; views[0].data = in; out[t] = views[0].data[t];"
BIN, BINS = "struct Bin { int count = 0; int peak; };", "Bin *v = new Bin[2](); v[0].peak = 1; out[t] = v[n].peak;"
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
        "uses `fill`",
    ),
    "an index of another sign": (
        kernel("int left = threadIdx.x - 1; if (left >= 0) out[left] = 1;"),
        [("int left = threadIdx.x - 1; if (left >= 0) out[left]", "if (threadIdx.x - 1 >= 0) out[threadIdx.x - 1]")],
        "`out`",
    ),
    "a type that is not read": (kernel("Text<char, 11> text; out[t] = 1;"), [("11>", "10>")], "no plain declaration"),
    "another type of result": (
        kernel("out[t] = f(n);", "__device__ int f(int n) { return n; }"),
        [("int f", "char f")],
        "the type of `f`",
    ),
    "a renamed buffer of another type": (
        kernel("unsigned *v = new unsigned[2]; v[0] = n; out[t] = v[0];"),
        [("unsigned *v = new unsigned[2]; v[0] = n; out[t] = v[0];", "int w[2]; w[0] = n; out[t] = w[0];")],
        "gives `w` a type",
    ),
    "a static array that shrinks": (kernel("static int v[64]; v[t] = n;"), [("64", "32")], "global memory"),
    "objects that are only moved": (kernel(BINS, BIN), [("*v = new Bin[2]()", "v[2] = {}")], ""),
    "objects that lose a store": (
        kernel(BINS, BIN),
        [("*v = new Bin[2]()", "v[2] = {}"), ("v[0].peak = 1;", "")],
        "more than move",
    ),
    "other accesses beside a fallback": (
        kernel("int *v = new int[n]; v[0] = 1;"),
        [("int *v = new", "int own[9]; int *v = n < 8 ? own : new"), ("v[0] = 1;", "v[0] = v[n] = 1;")],
        "may still lie on the heap",
    ),
    "a test of a shared flag": (
        kernel("__shared__ int flag; flag = n; if (!flag) return; atomicAdd(out, 1);"),
        [("__shared__ int flag; flag = n; if (!flag) return;", "")],
        "uses `atomicAdd`",
    ),
    "a fence that goes with a null test": (
        kernel("int *v = new int[4]; if (v) atomicAdd(out, 0);"),
        [("*v = new int[4]; if (v) atomicAdd(out, 0);", "v[4];")],
        "uses `atomicAdd`",
    ),
    "a null test after a first null": (
        kernel("int *v = NULL; v = new int[4]; if (v == NULL) return; out[t + 1] = n;"),
        [("*v = NULL; v = new int[4]; if (v == NULL) return;", "v[4];")],
        "",
    ),
    "two calls in one expression": (
        kernel("int a = atomicAdd(in, 1); int b = atomicAdd(in, 2); out[t] = a - b;"),
        [("; int b =", " -"), ("a - b", "a")],
        "order of evaluation",
    ),
    "the neighbour of a variable": (kernel("out[t] = n;"), [("= n;", "= (&n)[1];")], "takes the address"),
    "an index after a call": (
        kernel("row(out)[t] = n;", "__device__ int *row(int *to) { return to; }"),
        [("[t]", "[t ^ 1]")],
        "uses `row`",
    ),
    "an index in a sum": (kernel("auto p = out; *(p + t) = n;"), [("+ t)", "+ t / 2)")], "a computed address"),
    "a thread's number that is none": (
        kernel("out[t] = 1;").replace("blockDim.x + threadIdx.x", "(blockDim.x + threadIdx.x)"),
        [("= 1;", "= t / 99 + 1;")],
        "writes `out`",
    ),
    "an index that is set through another pointer": (
        kernel("int *v = new int[2]; v[0] = t; out[v[0]] = 1;"),
        [("*v = new int[2]; v[0] = t;", "v[2]; int *p = v; v[0] = t; p[0] = t ^ 1;")],
        "writes `out`",
    ),
    "a memmove that becomes a memcpy": (kernel("memmove(out, out + 1, 8);"), [("memmove", "memcpy")], "passes on"),
    "a store behind a release": (
        kernel("int *v = new int[n]; free(v);"),
        [("(v);", "(v), *in = 0;")],
        "no plain release",
    ),
    "a division above its test": (
        kernel("if (n) out[t] = t / n;"),
        [("if (n) out[t] = t / n", "int q = t / n; if (n) out[t] = q")],
        "lost a test",
    ),
    "a division that gets a name": (
        kernel("if (n) out[t] = t / n;"),
        [("out[t] = t / n;", "{ int q = t / n; out[t] = q / 1; }")],
        "",
    ),
    "a barrier in a loop that all threads repeat": (
        kernel("for (int i = 0; i < n; i++) { if (i == blockIdx.x) break; out[t] = i; }"),
        [("if (i ==", "__syncthreads(); if (i ==")],
        "",
    ),
    "a barrier under a value that a library sets": (
        kernel("int a = n, b = t; thrust::swap(a, b); if (a) { out[t] = 1; }"),
        [("out[t] =", "__syncthreads(); out[t] =")],
        "new barrier",
    ),
    "a barrier for some lanes": (kernel("out[t] = 1;"), [("out[t] =", "__syncwarp(1); out[t] =")], "new barrier"),
    "a barrier in a lambda": (
        kernel("auto f = [&] { n++; }; if (t) f();"),
        [("n++;", "n++; __syncthreads();")],
        "new barrier",
    ),
    "dynamic shared memory in a helper": (
        kernel("int *v = new int[n]; fill(v, n);", HELPERS),
        [("int *v = new int[n];", "extern __shared__ int v[];"), (SHAPE, "k<<<2, 32, 512>>>")],
        "",
    ),
    "other reads beside an atomic": (kernel("out[t] = in[t]; atomicAdd(out, 0);"), [("in[t]", "in[0]")], "reads `in`"),
    "a launch without bytes that no run reaches": (
        kernel("int *v = new int[n];", launch="k<<<2, 32>>>(in, out, 4); if (rare) k<<<1, 32>>>(in, out, 4);"),
        [("int *v = new int[n];", "extern __shared__ int v[];"), (SHAPE, "k<<<2, 32, 512>>>")],
        "no bytes",
    ),
    "bytes from what the launch reads anyway": (
        kernel(COPY, launch="k<<<2, 32>>>(in, out, job->n);"),
        [("32>>>", "32, job->n * sizeof(*in)>>>")],
        "",
    ),
    "bytes from another read": (kernel(COPY), [("32>>>", "32, *(sizes + 1)>>>")], "`main`"),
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


def test_another_shape_needs_the_checks_of_other_reads():
    assert any(unlisted_changes(*outlines(kernel(COPY), [(SHAPE, "k<<<1, 128>>>")])))


@pytest.mark.parametrize(("body", "needs"), [("extern __shared__ int v[]; v[t] = 1;", True), (COPY, False)])
def test_other_bytes_for_a_launch_need_the_sanitizer(body, needs):
    assert needs_clean_sanitizer(*outlines(kernel(body), [("32>>>", "32, 64>>>")])) == needs
