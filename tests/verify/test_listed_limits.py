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
    return " ".join(each.text for each in unlisted_changes(*outlines(text, edits)))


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
struct Cursor { int *at; __device__ Cursor(int &first) : at(&first) {} };
struct Point { int x; __device__ Point(int given) { x = given; } };
template <typename T> __device__ void any(T to, int n) { to[n] = 0; }
__device__ void order(int &a, int &b) { int low = min(a, b); b += a - low; a = low; }
__device__ void expose(Row *row, int &value) { row->data = &value; }
__device__ int *middle(int *data) { return &data[2]; }
"""
STACK, SHARED = "int v[4];", "__shared__ int v[4];"
FALLBACK = "int own[4]; int *v = n < 4 ? own : new int[n];"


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
        ("rows[t].data = v;", FALLBACK, "leaves"),
        ("out[t] = ((int4 *)v)->x;", "alignas(16) int v[4];", "another type"),
        ("out[t] = reinterpret_cast<int4 &>(v[0]).x;", STACK, "to a reference"),
        ("switch (n) { default: v[n] = 1; }", STACK, ""),
        ("switch (n) { default: fill(v, n); }", STACK, ""),
        ("fill(v, n);", SHARED, "neither on the stack"),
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
        ("rows[t].data = ADDRESS(v[0]);", STACK, "holds `&`"),
        ("int &first = v[0]; rows[t].data = &first;", STACK, "leaves"),
        ("int &first = v[0] = 1; rows[t].data = &first;", STACK, "leaves"),
        ("int &first(v[0]); rows[t].data = &first;", STACK, "leaves"),
        ("rows[t].data = &++v[0];", STACK, "leaves"),
        ("rows[t].data = std::addressof(v[0]);", STACK, "leaves"),
        ("auto at = [&](int i) -> int & { return v[i]; };", STACK, "leaves"),
        ("Cursor cursor{v[0]};", STACK, "leaves"),
        ("rows[t].data = &std::min(v[0], v[1]);", STACK, "to a reference"),
        ("Cursor cursor(v[0]);", STACK, "leaves"),
        ("Point point(v[0]); thrust::swap(v[0], v[1]);", STACK, ""),
        ("do n--; while (v[n]);", STACK, "bounds"),
        ("memmove(v, v + 1, 12);", STACK, ""),
        ("memset(v, 0, sizeof v);", STACK, "its type is used"),
        ("for (int each : v) n += each;", STACK, "bounds"),
        ("auto first = [=] { return v[0]; };", STACK, "it has"),
        ("k<<<1, 1>>>(v, out, n);", STACK, "buffer `v`"),
        ("v++;", FALLBACK, "set again"),
        ("atomicAdd(&v[n], 1);", STACK, "atomics"),
        ("AT(n) = 1;", STACK, "a macro names"),
        ("if (n) goto end; v[0] = 1; end:;", STACK, "`goto`"),
        ("v[0] = 1;", "static int v[4];", "no plain array"),
        ("v[0] = 1;", "int *v = in + t;", "to themselves"),
        ("v[0] = 1;", "int *v = new int[n - 1];", "neither on the stack"),
        ("v[0] = 1;", "short v[4];", "other elements"),
        ("v[0] = 1; delete[] v;", FALLBACK, ""),
        ("v[0] = 1;", FALLBACK.replace("[n]", "[n - 1]"), "another heap block"),
        ("if (n) delete[] v; else n++;", STACK, "bounds"),
    ],
)
def test_a_new_buffer_is_used_only_where_runs_check_it(use, storage, expected):
    require(cause(kernel(f"int *v = new int[n]; {use}", HELPERS), ("int *v = new int[n];", storage)), expected)


COPY = "if (t < n) out[t] = in[t];"
HEAP, ZEROED, USE = "int *v = new int[n];", "int *v = new int[n]();", "v[t % n]++; out[t] = v[0];"
SLICE = (HEAP, "extern __shared__ int pool[]; int *v = pool + threadIdx.x * n;")
BYTES = ("32>>>", "32, 512>>>")
FILL = f"{HEAP} for (int k = 0; k < n; k++) v[k] = in[t + k] - 1;"
SUM = "int sum = 0; for (int j = 0; j < n; j++) sum += v[j] * 2; out[t] = sum;"
FUSED = (FILL, ""), ("v[j]", "(in[t + j] - 1)")
SLOT = "__shared__ int own[32]; own[threadIdx.x] = in[t]; __syncthreads(); out[t] = own[threadIdx.x];"
VARIABLE = ("__shared__ int own[32]; own[threadIdx.x] =", "int own ="), ("= own[threadIdx.x]", "= own")
TWO = "__shared__ int a[32], b[32]; a[t] = b[t] = n;"
ROOM = (HEAP, "int *v = room + t * n;"), ("int n) {", "int n, int *room) {")
WITH_ROOM = "int *room; cudaMalloc(&room, 1024); k<<<2, 32>>>(in, out, 4, room); cudaFree(room);"
LAUNCH = "k<<<2, 32>>>(in, out, 4);"


def carved(offset):
    return [("__shared__ int a[32], b[32];", f"extern __shared__ int a[]; int *b = &a[{offset}];"), BYTES]


CHANGES = {
    "zeros that stay": (kernel(ZEROED + USE), [(ZEROED, "int v[4] = {0};")], ""),
    "zeros from memset": (kernel(ZEROED + USE), [(ZEROED, "int v[4]; memset(v, 0, sizeof(v));")], ""),
    "zeros that go": (kernel(ZEROED + USE), [(ZEROED, STACK)], "other values"),
    "too few zeros": (kernel(ZEROED + USE), [(ZEROED, "int v[4]; memset(v, 0, n);")], "other values"),
    "zeros for a length that has changed": (
        kernel(f"{ZEROED} n--; {USE}"),
        [(ZEROED, STACK), ("n--;", "n--; memset(v, 0, n * sizeof(int));")],
        "other values",
    ),
    "zeros for only one choice": (
        kernel(f"{HEAP} memset(v, 0, n * sizeof(int)); {USE}"),
        [(f"{HEAP} memset(v, 0, n * sizeof(int));", FALLBACK.replace("own[4]", "own[4] = {}"))],
        "other values",
    ),
    "a null test after a first null": (
        kernel("int *v = NULL; v = new int[4]; if (v == NULL) return; out[t + 1] = n;"),
        [("*v = NULL; v = new int[4]; if (v == NULL) return;", "v[4];")],
        "",
    ),
    "a fallback without its null test": (
        kernel(f"{HEAP} if (!v) return; {USE}"),
        [(f"{HEAP} if (!v) return;", FALLBACK)],
        "becomes",
    ),
    "a fallback above a jump": (
        kernel(f"if (t >= n) return; {HEAP} {USE} delete[] v;"),
        [(f"if (t >= n) return; {HEAP}", f"{FALLBACK} if (t >= n) return;")],
        "more of `k`",
    ),
    "one array for two fallbacks": (
        kernel(f"{HEAP} int *w = new int[n]; v[0] = w[0];"),
        [(HEAP, FALLBACK), ("*w = new", "*w = n < 4 ? own : new")],
        "to itself",
    ),
    "an array in another block": (
        kernel(f"for (int k = 0; k < n; k++) {{ {HEAP} {USE} }}"),
        [(HEAP, ""), ("for (", f"{STACK} for (")],
        "another block",
    ),
    "an array that hides a global one": (
        kernel(f"v[0] = 1; {HEAP} {USE}", "__device__ int v[4];"),
        [(f"v[0] = 1; {HEAP}", f"{STACK} v[0] = 1;")],
        "hides",
    ),
    "objects with a destructor": (
        kernel("Log *v = new Log[2];", "struct Log { __device__ ~Log() {} };"),
        [("*v = new Log[2]", "v[2]")],
        "plain data",
    ),
    "a size with an effect": (kernel("int *v = new int[n++];"), [("int *v = new int[n++];", STACK)], "neither"),
    "braces around a macro": (
        kernel("if (n) { BOTH; }", "#define BOTH n++; t++"),
        [("{ BOTH; }", "BOTH;")],
        "becomes",
    ),
    "launch bounds": (kernel(COPY), [("void k", "void __launch_bounds__(256) k")], ""),
    "a cast to bytes": (kernel(f"{HEAP} memset((void *)v, 1, 4);"), [(HEAP, STACK)], ""),
    "a slice": (kernel(HEAP + USE), [SLICE, BYTES], ""),
    "a slice whose length varies": (kernel(f"n += t; {HEAP} {USE}"), [SLICE, BYTES], "one length"),
    "a slice whose length a callee changes": (kernel(f"order(n, t); {HEAP}", HELPERS), [SLICE, BYTES], "one length"),
    "a slice beside other dynamic memory": (
        kernel(f"extern __shared__ int other[]; {HEAP} {USE}"),
        [SLICE, BYTES],
        "to themselves",
    ),
    "a slice that outlives its round": (
        kernel(f"int *last; for (int k = 0; k < n; k++) {{ {HEAP} last = v; }}"),
        [SLICE, BYTES],
        "leaves",
    ),
    "a launch without bytes that no run reaches": (
        kernel(HEAP, launch=f"{LAUNCH} if (rare) k<<<1, 64>>>(in, out, 4);"),
        [SLICE, BYTES],
        "no bytes",
    ),
    "a launch through an address": (kernel(HEAP, launch=f"{LAUNCH} start(k);"), [SLICE, BYTES], "no bytes"),
    "bytes from memory": (kernel(HEAP), [SLICE, ("32>>>", "32, *(sizes + 1)>>>")], "`main`"),
    "bytes in a variable": (
        kernel(HEAP, launch="size_t bytes = 0; k<<<2, 32, bytes>>>(in, out, 4);"),
        [SLICE, ("bytes = 0", "bytes = 512")],
        "",
    ),
    "a workspace": (kernel(HEAP + USE), [*ROOM, (LAUNCH, WITH_ROOM)], ""),
    "a workspace that is an input": (kernel(HEAP + USE), [*ROOM, ("4);", "4, in);")], "`main`"),
    "a workspace in a stream": (
        kernel(HEAP + USE, launch=LAUNCH.replace("32", "32, 0, s")),
        [*ROOM, (LAUNCH.replace("32", "32, 0, s"), WITH_ROOM.replace("32", "32, 0, s"))],
        "`main`",
    ),
    "arrays carved from one": (kernel(TWO), carved("blockDim.x"), ""),
    "arrays that each thread carves elsewhere": (kernel(TWO), carved("32 + t"), "alike in all threads"),
    "a fused array": (kernel(FILL + SUM), FUSED, ""),
    "a fused array without parentheses": (kernel(FILL + SUM), [FUSED[0], ("v[j]", "in[t + j] - 1")], "becomes"),
    "a fused array whose input changes": (kernel(f"{FILL} out[t] = 0; {SUM}"), FUSED, "is gone"),
    "a fused array across a barrier": (kernel(f"{FILL} __syncthreads(); {SUM}"), FUSED, "is gone"),
    "a fused array whose index changes": (kernel(f"{FILL} t++; {SUM}"), FUSED, "is gone"),
    "a fused array that is read further": (kernel(FILL + SUM.replace("j < n", "j <= n")), FUSED, "is gone"),
    "a fused array whose counter jumps": (kernel(FILL + SUM.replace("sum += v", "j += 2, sum += v")), FUSED, "is gone"),
    "a fused array that converted": (kernel(FILL + SUM).replace("int *in", "float *in"), FUSED, "becomes"),
    "a slot": (kernel(SLOT), VARIABLE, ""),
    "a neighbour's slot": (kernel(f"{SLOT} n = own[0];"), [*VARIABLE, ("own[0]", "own")], "its own element"),
    "a slot of a column": (kernel(f"if (threadIdx.y) n++; {SLOT}"), VARIABLE, "1-D block"),
    "a slot without its barrier": (kernel(SLOT), [*VARIABLE, ("__syncthreads();", "")], "`__syncthreads ( ) ;` be"),
    "values in longer rows": (kernel("int v[2][2] = {1, 2, 3, 4};"), [("[2] =", "[3] =")], "length of its rows"),
    "a helper that only the host calls": (
        "#define BOTH __host__ __device__\nBOTH int f(int n) { int v[8] = {}; return v[n]; }\nint main() { f(1); }\n",
        [("[8]", "[4]")],
        "more of `f`",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_at_a_limit(name):
    text, edits, expected = CHANGES[name]
    require(cause(text, *edits), expected)


@pytest.mark.parametrize(
    ("above", "expected"),
    [
        ("struct E { unsigned int a, b; const E *next; };", ""),
        ("typedef struct { float2 a; } E;", ""),
        ("typedef struct E { int a; } E;", ""),
        ("typedef double E;", ""),
        ("struct E { int a[2]; };", "plain data"),
        ("struct E { int a = 1; };", "plain data"),
        ("struct E { int a; }; namespace own { struct E : Base { int a; }; }", "plain data"),
        ("struct E { int a; }; namespace own { typedef int E[2]; }", "plain data"),
        ("typedef int E; struct Alias { int &value; };", "a reference as a member"),
        ("typedef int E; void f() { auto clamp = [](int &x) { x = 0; }; }", "its own `clamp`"),
        ("typedef int E;\n#define RELEASE free", "for the allocator"),
        ("typedef int E;\n#define AT(i, j) (i * 4 + j)", ""),
    ],
)
def test_the_elements_and_the_program_around_them_are_plain(above, expected):
    require(cause(kernel("E *v = new E[4]; n = AT(t, 1);", above), ("*v = new E[4]", "v[4]")), expected)


@pytest.mark.parametrize(
    ("use", "is_checked"), [("atomicAdd(&v[n], 1);", True), ("n = t & v[n];", True), ("fill(v, &v[n]);", False)]
)
def test_only_an_address_may_lie_at_the_end_of_an_array(use, is_checked):
    versions = outlines(kernel(f"const int size = 8; __shared__ int v[size]; {use}"), [("= 8", "= 4")])
    assert any("CHECKED(v" in edit[2] for _, edit in bounds_edits(*versions)) == is_checked


@pytest.mark.parametrize(("body", "needs"), [("extern __shared__ int v[]; v[t] = 1;", True), (COPY, False)])
def test_other_bytes_for_a_launch_need_the_sanitizer(body, needs):
    assert needs_clean_sanitizer(*outlines(kernel(body), [("32>>>", "32, 64>>>")])) == needs
