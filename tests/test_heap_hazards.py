"""Code that works on the heap, and whose meaning a patch could easily change."""

import pytest

from .cpu.programs import needs_cpu

COMMON = """\
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <iterator>
__device__ int use(int *v, int n, const int *in) {
    int sum = 0;
    for (int i = 0; i < n; i++) v[i] = in[i] + threadIdx.x;
    for (int i = 0; i < n; i++) sum = sum * 3 % 1009 + v[(in[i] + i) % n];
    return sum;
}
"""
KERNEL = "__global__ void test(const int *in, int *out, int n) {\n%s\n}\n"
SIZED = KERNEL % "int *v = new int[n]; out[threadIdx.x] += use(v, n, in); delete[] v;"
LAUNCH = "test<<<1, 32>>>(in, out, n);"
UNDO = "struct Undo { int *at; __device__ Undo(int *p) : at(p) {} __device__ ~Undo() { *at += 7; } };\n"

# Device code, and the host code that launches it.
PATCHED = {
    "sizeof of a row": (
        KERNEL
        % """int (*m)[3] = (int (*)[3])malloc(n * sizeof(*m));
        for (int r = 0; r < n; r++) out[threadIdx.x] += use(m[r], 3, in);
        free(m);""",
        LAUNCH,
    ),
    "an object that only some threads make": (
        UNDO + KERNEL % "Undo *u = nullptr; if (in[threadIdx.x] & 1) u = new Undo(out + threadIdx.x); delete u;",
        LAUNCH,
    ),
    "an object that is dismissed": (
        UNDO + KERNEL % "Undo *u = new Undo(out + threadIdx.x); if (in[threadIdx.x] & 1) u = nullptr; delete u;",
        LAUNCH,
    ),
    "an empty buffer before another": (
        KERNEL
        % """int m = threadIdx.x % 3 ? n : 0, *a = new int[m], *b = new int[n];
        for (int i = 0; i < m; i++) a[i] = in[i];
        for (int i = 0; i < n; i++) b[i] = threadIdx.x;
        for (int i = 0; i < m; i++) b[a[i] % n] += i;
        __syncthreads();
        for (int i = 0; i < n; i++) out[threadIdx.x] += b[i] + (m ? a[b[i] % m] : 0);
        delete[] a;
        delete[] b;""",
        LAUNCH,
    ),
    "a helper that clears a member": (
        """struct Node { int *extra; };
        __device__ void drop(Node *node) { delete[] node->extra; node->extra = nullptr; }
        __device__ void destroy(Node *node) { delete[] node->extra; delete node; }
        """
        + KERNEL
        % """Node *node = new Node;
        node->extra = new int[4];
        use(node->extra, 4, in);
        if (threadIdx.x & 1) drop(node);
        out[threadIdx.x] = node->extra ? node->extra[1] : -1;
        destroy(node);""",
        LAUNCH,
    ),
    "a method that a library calls": (
        SIZED + f"struct Queue {{ typedef int value_type; int *in, *out; void push_back(int n) {{ {LAUNCH} }} }};\n",
        "Queue q{in, out}; q.push_back(3); int more[] = {9}; std::copy(more, more + 1, std::back_inserter(q));",
    ),
    "an unsigned product that wraps": (
        SIZED,
        f"unsigned seed = 12345; seed = seed * 1664525u + 1013904223u; n = 2 + seed % 13; {LAUNCH}",
    ),
    "the larger of a difference that wraps": (
        KERNEL
        % """if (threadIdx.x > 5) return;
        int m = 1 + min(max(threadIdx.x - 2, 0u), 12u), *v = new int[m];
        out[threadIdx.x] = use(v, m, in);
        delete[] v;""",
        LAUNCH,
    ),
    "a constant that the host computes otherwise": (
        "__host__ __device__ constexpr int lanes() {\n#ifdef __CUDA_ARCH__\nreturn 2;\n#else\nreturn 12;\n#endif\n}\n"
        + SIZED,
        "constexpr int many = lanes(); test<<<1, 32>>>(in, out, many);",
    ),
}
LEFT = {
    "a range for that calls the method": """
        struct Lazy {
            const int *in; int n, first;
            __device__ int *begin() { int *v = new int[n]; first = use(v, n, in); delete[] v; return &first; }
            __device__ int *end() { return &first + 1; }
        };
        """
    + KERNEL % "Lazy few{in, 2}, many{in, 12}; *out = *few.begin(); for (int each : many) *out += each;",
    "a counter that wraps": KERNEL
    % """int count = 1;
        for (unsigned char at = 250; at != 6; at++) if (in[at % 8]) count++;
        int *v = new int[count]; *out = use(v, count, in); delete[] v;""",
    "an address that is copied as bytes": KERNEL
    % "int *v = new int[4], words[2]; memcpy(words, &v, sizeof v); out[0] = words[0]; out[1] = words[1];",
    "objects that take turns behind a second base": """
        struct Tag { int tag; };
        struct Pair { int a, b; };
        struct Step : Tag, Pair { __device__ Step(const Pair *last) { a = last->b; b = last->a + last->b; } };
        """
    + KERNEL
    % """Pair first{0, 1}, *now = &first;
        for (int i = 0; i < n; i++) { Pair *next = new Step(now); now = next; }
        *out = now->b;""",
    "a macro that counts as it frees": "#define UNREF(p, count) do { if (--(count) == 0) free(p); } while (0)\n"
    + KERNEL % "int refs = 1, *v = (int *)malloc(16); *out = use(v, 4, in); UNREF(v, refs); out[1] = refs;",
    "a macro that prints a call": """
        #define LOG(code) do { code; if (!threadIdx.x) printf("%s", #code); } while (0)
        __device__ int *make(int n) { return new int[n]; }
        """
    + KERNEL % "int *v; LOG(v = make(4)); *out = use(v, 4, in); delete[] v;",
}


def program(cases):
    parts = [
        f"namespace case{number} {{\n{device}void run(int *in, int *out, int n) {{ {host} }}\n}}\n"
        for number, (device, host) in enumerate(cases)
    ]
    runs = "".join(f"    case{number}::run(in, out, argc + 5), show(out);\n" for number in range(len(parts)))
    return f"""{COMMON}{"".join(parts)}
void show(int *out) {{
    int host[32];
    printf("%d", cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost));
    for (int each : host) printf(" %d", each);
    puts("");
    cudaMemset(out, 0, sizeof host);
}}
int main(int argc, char **) {{
    int *in, *out, host[32];
    for (int i = 0; i < 32; i++) host[i] = i * 37 % 101;
    cudaMalloc(&in, sizeof host), cudaMalloc(&out, sizeof host), cudaMemset(out, 0, sizeof host);
    cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
{runs}}}
"""


@pytest.mark.parametrize(
    "runner", [pytest.param("run_on_cpu", marks=needs_cpu), pytest.param("run", marks=pytest.mark.gpu)]
)
def test_patched_code_prints_the_same(project, runner):
    project.write("a.cu", program(PATCHED.values()))
    before = getattr(project, runner)("a.cu")
    assert [finding.status for finding in project.apply().findings] == ["safe"] * 11
    assert getattr(project, runner)("a.cu") == before


@pytest.mark.parametrize("kind", LEFT)
def test_no_default_patch(project, kind):
    project.write("a.cu", program([(LEFT[kind], LAUNCH)]))
    result = project.analyse()
    assert result.findings
    assert (result.files[0].problems, result.changes) == ((), ())


def test_a_launch_that_a_macro_prints_is_not_edited(project):
    timed = "#define TIMED(...) do { puts(#__VA_ARGS__); __VA_ARGS__; } while (0)\n"
    project.write("a.cu", program([(timed + SIZED, f"TIMED({LAUNCH[:-1]});")]))
    result = project.analyse()
    assert not result.changes
    assert result.findings[0].reason.endswith("the fix would change the text that `TIMED` prints")
