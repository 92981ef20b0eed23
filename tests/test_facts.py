"""The core's answers, as an outside rule gets them. In each kernel, `ask(…)` marks the expression in question."""

import re

import pytest

from cuda_refactor.analysis import facts
from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.model.code import Kind
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.tree import Tree

from .support import ROOT

HEAD = """
#include <initializer_list>
template <class... T> __device__ void ask(T...) {}
__device__ void unseen(int *);
__device__ void twice(int &n) { n *= 2; }
template <class F> __device__ void run(F f) { f(); }
template <class F> __device__ int after(F f, const int &m) { f(); return m; }
#ifdef __CUDACC__
__host__ __device__
#endif
inline int marked() { return 2; }
__device__ int extended() {
    return 2
#ifndef NARROW
        + 1
#endif
        ;
}
struct Commit { int *to; __device__ int value() { return 1; } __device__ ~Commit() { *to = 9; } };
struct Ordered { int count, length; __device__ Ordered(int n) : length(count * 4), count(n) {} };
__device__ int third(int, int, int c = 2) { return c; }
template <class... T> __device__ int spread(T... a) { return third(0, a...); }
template <int N> struct Tile { static constexpr int width = N; };
__device__ int *kept;
struct Box { int size, top; __device__ Box(int n) : size(n), top(0) {} __device__ void push() { top++; } };
__device__ void set_first(int *p) { *p = 1; }
__device__ int get_first(const int *p) { return *p; }
__device__ void (*action)(int *) = set_first;
union Pun { int whole; char part; };
"""


def parsed(project, code, head=HEAD):
    project.write("a.cu", head + code)
    analyser = Analyser(Tree((project.folder,)), Settings(), project.folder)
    return analyser.program, analyser.unit(str(project.folder / "a.cu")).functions


def kernel(project, code):
    program, (*_, function) = parsed(project, f"__global__ void k(int *in, int n) {{\n{code}\n}}\n")
    assert function.problems == []
    asked = [call.children for call in function.calls if call.name == "ask"]
    return program, function, asked[0] if asked else []


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("int m = 3; twice(m); ask(m);", 6),
        ("Box box(5); box.push(); ask(box.size + box.top);", 6),
        ("int table[] = {2, 4, 8}; ask(table[1]);", 4),
        ("int m = 3, *p = &m; *p = 4; ask(m);", 4),
        ("int m = 3; auto get = [&] { ask(m); }; get();", 3),
        ("int m = 3; auto get = [&] { ask(m); }; m = 4; get();", None),
        ("int m = 3; unseen(&m); m = 5; unseen(in); ask(m);", None),
        ("int m = 3; while (in[m]) m++; ask(m);", None),
        ("int m = 3; run([&] { m = 4; }); ask(m);", None),
        ("int m = 3; ask(after([&] { m = 4; }, m));", None),
        ("int m = 1; switch (int mode = n) { case 0: m = 2; case 1: ask(m); }", None),
        ("ask(marked());", 2),
        ("ask(extended());", None),
        ("int a = 2; for (int *p : {&a, &n}) *p = n; ask(a);", None),
        ("int rows[2][2] = {{2}}; for (auto row : rows) row[0] = n; ask(rows[0][0]);", None),
        ("int m = 2; in[0] = ({ m = 5; 1; }); ask(m);", None),
        ("int m = 2; in[0] = Commit{&m}.value(); ask(m);", None),
        ("int m = 2; switch (Commit{&m}.value()) { case 1: ask(m); }", None),
        ("int m = 2; { Commit commit{&m}; goto done; } done: ask(m);", None),
        ("int h = -3; h %= 16u; ask(h);", None),
        ("ask(Ordered(3).length);", 12),
        ("ask(spread(1, 9));", None),
        ("ask(Tile<5>::width - Tile<1>::width);", 4),
        ("ask(make_int2(3, 4).y);", 4),
        ("Pun pun; pun.whole = 3; pun.part = 1; ask(pun.whole);", None),
        ("__shared__ int m; m = 3; __syncthreads(); ask(m);", None),
        ("int m = 3;\n#ifdef WIDE\nm = 9;\n#endif\nask(m);", None),
        ("int m = 1; switch (n) { case 0: m = 2;\n#ifdef WIDE\nbreak;\n#endif\ndefault: m = 3; } ask(m);", None),
    ],
)
def test_constant(project, code, value):
    program, _, (asked,) = kernel(project, code)
    assert facts.constant(program, asked) == value


@pytest.mark.parametrize(
    ("code", "bound"),
    [
        ("if (n > 8) return; ask(n + 1);", 9),
        ("bool fits = n < 8; if (fits) ask(n);", 7),
        ("int m = 2; for (int i = 0; i < n; i++) m = (unsigned char)(m - 1); ask(m);", 255),
        ("int m = 2; for (int i = 0; i < n; i++) { int used = in[i]; if (used >= 0) ask(m); m -= used; }", None),
        ("switch (n) { case 4: ask(n); }", 4),
        ("if (in[0] < 5) { in[n] = 9; ask(in[0]); }", None),
    ],
)
def test_upper_bound(project, code, bound):
    program, _, (asked,) = kernel(project, code)
    assert facts.upper_bound(program, asked) == bound


@pytest.mark.parametrize(("between", "is_equal"), [("n++;", True), ("in[n] = 1;", False), ("unseen(0);", False)])
def test_two_loads(project, between, is_equal):
    program, _, asked = kernel(project, f"int first = in[0]; {between} ask(first, *in);")
    assert facts.are_equal(program, *asked) is is_equal


@pytest.mark.parametrize(
    ("code", "is_uniform"),
    [
        ("if (threadIdx.x > n) return; ask(n + blockIdx.x);", True),
        ("int m = 0; if (threadIdx.x) m = 1; ask(m);", False),
        ("int m = 0; while (true) { if (m > threadIdx.x) break; m++; } ask(m);", False),
    ],
)
def test_uniformity(project, code, is_uniform):
    program, _, (asked,) = kernel(project, code)
    assert facts.is_uniform(program, asked) is is_uniform


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("int *p = v; p[1] = 2;", None),
        ("auto keep = [](auto... p) { ((kept = p), ...); }; keep(in, v);", "it is passed in a pack"),
        ("int *rows[] = {v}; kept = rows[0];", "it is kept in `kept`"),
        ("auto keep = [](int *p) { unseen(p); }; keep(v);", "it is passed to `unseen`"),
    ],
)
def test_escape(project, code, reason):
    program, function, _ = kernel(project, f"int v[4]; {code}")
    found = facts.escape(program, function, next(each for each in function.variables if each.name == "v"))
    assert (found and found.reason[: len(reason)]) == reason


def test_a_doubt_counts_as_an_escape(project):
    head = "#include <cassert>\n#include <thrust/execution_policy.h>\n#include <thrust/sort.h>\n"  # as in a fixture
    program, (k,) = parsed(project, "__global__ void k(int *v) { thrust::sort(thrust::device, v, v + 4); }", head)
    assert facts.escape(program, k, k.parameters[0]).reason.startswith("assumes that `sort` runs in the calling thread")


USES = [  # of `v`, with whether each may read it and write it
    ("", False, False),
    ("n = v[0];", True, False),
    ("n = get_first(v + 1);", True, False),
    ("v[0] = 1;", False, True),
    ("int *p = v; run([&] { set_first(p); });", False, True),
    ("Commit commit{v};", False, True),
    ("memcpy(v, &n, 4);", False, True),
    ("v[0]++;", True, True),
    ("atomicAdd(v, 1);", True, True),
    ("unseen(v);", True, True),
    ("kept = v;", True, True),
    ("action(v);", True, True),
    ("*(int *)((size_t)v + 4) += 1;", True, True),
    ('asm("st.u32 [%0], 1;" :: "l"(v));', True, True),
    ("\n#ifdef TRACE\nv[0]++;\n#endif\n", True, True),
]


@pytest.mark.parametrize(("parameter", "local"), [("int *v", ""), ("", "int v[4];"), ("", "__shared__ int v[4];")])
def test_reads_and_writes(project, parameter, local):
    head = f"(int n{parameter and ', '}{parameter}) {{ {local}"
    code = "".join(f"__global__ void k{i}{head} {use} }}\n" for i, (use, *_) in enumerate(USES))
    program, functions = parsed(project, code)
    found = []
    for function, (use, *_) in zip(functions[-len(USES) :], USES, strict=True):
        v = next(each for each in function.variables if each.name == "v")
        found.append((use, facts.may_read(program, function, v), facts.may_write(program, function, v)))
    assert found == USES


def test_only_own_arrays_and_pointers_are_known_to_be_untouched(project):
    code = "extern __shared__ int a[], b[]; b[0]++; int &c = n; static int *d; in[0] = *kept;"
    program, function, _ = kernel(project, code)
    assert [each.name for each in function.variables if not facts.may_write(program, function, each)] == []


def test_the_manuals_proof(project):
    """Its `unread-shared` removes only the first array."""
    page = (ROOT / "docs/writing-a-rule.md").read_text()
    rule = {}
    exec(re.findall("^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1], rule)
    bodies = [
        ("__shared__ int s[4]; s[n] = get_first(in);", ["safe"]),
        ("__shared__ int s[4]; s[n] = 1; in[0] = get_first(s);", []),
        ("__shared__ int s[4]; s[n] = 1; SHOW();", []),
        ("volatile __shared__ int s[4]; s[n] = 1;", []),
        ("__shared__ T s[4]; s[n] = 1;", []),
        ("__shared__ int s[4]; s[n] = in[0]++;", ["declined"]),
        ("__shared__ int s[4]; in[0] = s[n] = 1;", ["declined"]),
        ("__shared__ int s[4]; set_first(s);", ["declined"]),
        ("__shared__ int s[4], t[4]; s[n] = 1; in[0] = t[0];", ["declined"]),
    ]
    code = "#ifdef TRACE\n#define SHOW() in[0] = s[0]\n#else\n#define SHOW()\n#endif\n"
    code += "".join(
        f"template <class T> __global__ void k{i}(int *in, int n) {{ {b} }}\n" for i, (b, _) in enumerate(bodies)
    )
    program, functions = parsed(project, code)
    found = [[each.status for each in rule["check"](program, function)] for function in functions[-len(bodies) :]]
    assert found == [statuses for _, statuses in bodies]


def test_unseen_use(project):
    program, function, _ = kernel(project, "in[0] = n;\n#ifdef TRACE\nask(n);\n#endif")
    seen, unseen = (facts.unseen_use(program, function, each) for each in function.parameters)
    assert seen is None
    assert function.source.text[unseen.span.start :].startswith("n);")


def test_a_buffer_that_a_lambda_returns_stays_on_the_heap(project):
    kernel(project, "auto make = [] { return new int[4](); }; in[0] = make() == make();")
    assert [finding.reason for finding in project.analyse("a.cu").findings] == ["it is returned from a lambda"]


def test_statements(project):
    program, function, asked = kernel(project, "int &m = n; for (int i = 0; i < 4; i++) { ask(i); } twice(m);")
    loop, last = function.body.find(Kind.FOR)[0], function.body[-1]
    assert [facts.may_change(program, function.parameters[1], each) for each in (loop, last)] == [False, True]
    assert [facts.can_repeat(program, each) for each in (asked[0], last)] == [True, False]
    assert [(test.text, holds) for test, holds in facts.conditions(program, asked[0])] == [("i < 4", True)]
    assert [facts.side_effect(program, each) for each in (asked[0].parent, last)] == [None, last]
    assert "call twice, ref" in facts.printed_ir(program, function)
