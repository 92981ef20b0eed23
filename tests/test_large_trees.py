"""What spares work in a large tree changes no result."""

import sys
from types import SimpleNamespace

import pytest

from cuda_refactor.analysis.memory.pointers import calls
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.frontend import lowering, skipping, translation
from cuda_refactor.model.code import Kind
from cuda_refactor.program import indirect
from cuda_refactor.program.linker import Linker
from cuda_refactor.program.templates import instances
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .support import SIZED, SMALL

MANY = range(6)


def analyser_of(project):
    return Analyser(Tree((project.folder,)), Settings(), project.folder)


def function_named(analyser, project, root, name):
    return next(each for each in analyser.unit(str(project.folder / root)).functions if each.name == name)


def test_only_plain_bodies_are_found_in_the_text():
    text = """
    namespace a { extern "C" { int plain(int (*f)(int)) { if (f) { return 1; } return 0; } } }
    template <class T> struct Box : Base<T> {
        __device__ Box() : n(1) {}  explicit Box(int) {}  ~Box() {}
        T &get() const noexcept { return t; }  T operator()(int) { return t; }
    };
    struct alignas(8) { int x; } v;  typedef struct __align__(8) { int x; } V;  auto lambda = [](int) { return 1; };
    void MACRO(x) { }
    void branches() {
    #if A
        if (a) {
    #else
        if (b) {
    #endif
    }}
    void uneven() {
    #if A
        if (a) {
    #endif
    }}}
    """
    assert [body.name for body in SourceFile("a.h", text).bodies] == ["plain", "get", "branches"]


def test_a_skipped_body_is_parsed_when_it_is_needed(project, monkeypatch):
    monkeypatch.setattr(skipping, "_MIN_BYTES", 1)
    project.write(
        "h.h",
        "#define CX constexpr\nCX int four() { return 4; }\nint global;\nint used() { return global; }\n"
        "int unused() {\n#define LATE 1\n missing(); return global; }\n",
    )
    root = project.write("a.cu", '#include "h.h"\nint table[four() + LATE];\nint f() { return used(); }\n')
    analyser = analyser_of(project)
    analyser.units.wanted = {str(root)}
    used, unused = (function_named(analyser, project, "a.cu", name) for name in ("used", "unused"))
    [variable] = used.variables
    assert not used.unit.problems
    assert ["missing" in problem.message for problem in unused.problems] == [True]
    assert unused.variables == [variable]


def test_a_fix_is_the_same_when_no_unit_stays_in_memory(project, monkeypatch):
    project.write(
        "k.cuh", "#pragma once\ntemplate <class T> static " + SIZED.replace("int *v = new int", "T *v = new T")
    )
    for n in range(4):
        project.write(
            f"{n}.cu", f'#include "k.cuh"\nvoid run(int *p, int n) {{ pick<int><<<4, 64>>>(p, p, n + {n}); }}'
        )
    usual = project.analyse(unsafe=True)
    monkeypatch.setattr(lowering, "_MAX_HELD_BYTES", 0)
    assert project.analyse(unsafe=True, ignore=("racy-counter",)).diff() == usual.diff() != b""


@pytest.mark.parametrize(
    ("opening", "is_same"),
    [
        ('// a comment\n#include "../wrapper.h"\nint later;\n', True),
        ('#define N 2\n#include "../h.h"\n', False),
        ('typedef int T;\n#include "../h.h"\n', False),
        ('#include <math.h>\n#include "../h.h"\n', False),
        ('#if X\n#include "../h.h"\n#endif\n#define N 2\n#include "../h.h"\n', False),
    ],
)
def test_a_header_has_the_same_context_after_the_same_code(project, opening, is_same):
    header = str(project.write("h.h", "#pragma once\nint f();\n"))
    project.write("wrapper.h", '#ifndef WRAPPER\n#define WRAPPER\n#include "h.h"\nint g();\n#endif\n')
    roots = project.write("a.cu", '#include "h.h"\n'), project.write("b/b.cu", opening)
    first, second = (Tree((project.folder,)).include_contexts(str(root))[header] for root in roots)
    assert (first == second) == is_same


@pytest.mark.parametrize(
    "user",
    [
        '#include "h.cuh"\n__global__ void k(int *p) { helper(p); }\n',
        '#include "h.cuh"\n__global__ void k(int *p) { CALL(p); }\n',
        '#include "h.cuh"\n__global__ void k(int *p) { PASTE(hel)(p); }\n',
        '#include "h.cuh"\nKERNEL\n',
        '#define WITH_CALLER\n#include "h.cuh"\n',
    ],
)
def test_of_many_includers_only_those_that_differ_are_parsed(project, user):
    project.write(
        "h.cuh",
        "#pragma once\nstatic __device__ void helper(int *p) {}\n#define CALL(p) helper(p)\n#define PASTE(a) a##per\n"
        "#define KERNEL __global__ void k(int *p) { CALL(p); }\n#ifdef WITH_CALLER\nKERNEL\n#endif\n",
    )
    for n in MANY:
        project.write(f"{n}.cu", '#include "h.cuh"\nvoid idle() {}\n')
    project.write("user.cu", user)
    analyser = analyser_of(project)
    uses = analyser.program.uses(function_named(analyser, project, "0.cu", "helper"))
    assert sorted(analyser.units.loaded) == [str(project.folder / name) for name in ("0.cu", "user.cu")]
    assert uses.calls or any("pasting" in use.description for use in uses.others)


def test_a_function_that_only_one_includer_switches_on_is_checked(project):
    project.write("h.cuh", f"#pragma once\n#ifdef ON\nstatic {SMALL}#endif\n")
    for name, opening in {"a": "", "b": "", "c": "#define ON\n"}.items():
        project.write(f"{name}.cu", f'{opening}#include "h.cuh"\n')
    assert project.outcomes() == [("local-array", "safe")]


def test_one_caller_settles_that_a_helper_has_no_race(project):
    project.write("h.cuh", "#pragma once\nstatic __device__ void add(int *sum) { *sum += 1; }\n")
    for n in MANY:
        project.write(f"{n}.cu", '#include "h.cuh"\n__global__ void k(int *p) { add(p + threadIdx.x); }\n')
    analyser = analyser_of(project)
    assert analyser.check(str(project.folder / "0.cu")) == []
    assert len(analyser.units.loaded) == 1


def test_a_template_that_many_chains_of_calls_reach_lists_its_arguments_once(project):
    levels = [f"template <class T> static void f{n + 1}() {{ {f'f{n}<T>(); ' * 20}}}\n" for n in range(6)]
    project.write("a.cu", "template <class T> static void f0() {}\n" + "".join(levels) + "void g() { f6<int>(); }\n")
    analyser = analyser_of(project)
    found = instances(analyser.program, function_named(analyser, project, "a.cu", "f0"))
    assert [arguments["T"].canonical for arguments in found] == ["int"]


@pytest.mark.parametrize(
    "declaration",
    [
        "__device__ void f(char *) = delete;",
        "template <class T> struct S { template <class U> friend __device__ void f(S<U>); };",
    ],
)
def test_no_other_file_is_parsed_for_a_function_that_cannot_be_there(project, declaration):
    project.write("b.cu", "extern __shared__ int s[];\n__device__ void f(float *p) { *p = s[0]; }\n")
    body = "template <class T> __global__ void k(T *p) { extern __shared__ T s[]; f(s); }\n"
    project.write("a.cu", f"{declaration}\n__device__ void f(int *) {{}}\n{body}")
    analyser = analyser_of(project)
    analyser.program.reach(function_named(analyser, project, "a.cu", "k"))
    assert len(analyser.units.loaded) == 1


def test_a_launch_whose_size_is_too_complex_to_compare_fails_no_file(project):
    steps = [f"int v{n + 2} = v{n + 1} / v{n} + v{n} / v{n + 1};" for n in range(4)]
    project.write(
        "a.cu",
        "__global__ void k(int *out, int n) {\n    extern __shared__ int s[];\n"
        "    if (threadIdx.x < n / 3 + n / 5 + (n / 7) / (n + 1)) s[threadIdx.x] = 1;\n    *out = s[0];\n}\n"
        f"void run(int *out, int v0, int v1) {{ {' '.join(steps)} k<<<1, 64, 256 * v0>>>(out, v5); }}\n",
    )
    assert project.analyse().files[0].state == "ok"


@pytest.mark.parametrize(("rows", "is_joined"), [(8, True), (100, False)])
def test_the_values_of_a_long_table_of_returns_are_not_joined(project, monkeypatch, rows, is_joined):
    joins, join = [], Frame.join
    monkeypatch.setattr(Frame, "join", lambda *arguments: joins.append(1) or join(*arguments))
    table = "".join(f"    if (n == {row}) return {row + 1};\n" for row in range(rows))
    project.write("a.cu", f"static int size(int n) {{\n{table}    return 0;\n}}\nint f() {{ return size(3); }}\n")
    analyser = analyser_of(project)
    caller = function_named(analyser, project, "a.cu", "f")
    Frame(analyser.program, caller).value(caller.calls[0])
    assert bool(joins) == is_joined


def test_a_name_is_found_ambiguous_without_lowering_its_users(project):
    project.write(
        "a.cu",
        "const int plain = 1, local = 2, member = 3, alias = 4, captured = 5;\nstruct S { int member; };\n"
        "int uses() { return plain + local + member + alias + captured; }\n"
        "int hides(S s) { int local = plain; return [captured = 1] { return captured; }() + local + s.member; }\n"
        "int declares() { typedef int alias; return alias(); }\n",
    )
    analyser = analyser_of(project)
    uses = function_named(analyser, project, "a.cu", "uses")
    ambiguous = filter(
        analyser.program.names(uses.unit).is_ambiguous, ["plain", "local", "member", "alias", "captured"]
    )
    assert list(ambiguous) == ["local", "member", "alias", "captured"]
    assert "nodes" not in vars(uses)


def test_a_templates_functional_cast_is_no_call_of_its_operand(project):
    project.write("a.cu", "template <class T> float f(T x) { return float(x) + float(x()); }\n")
    function = function_named(analyser_of(project), project, "a.cu", "f")
    assert [call.text for call in function.calls] == ["x()"]
    assert [cast.text for cast in function.root.find(Kind.CAST)] == ["float(x)", "float(x())"]


@pytest.mark.parametrize(("limit", "expected"), [(3, ["operator()"]), (2, None)])
def test_a_functor_in_a_header_with_many_includers_is_unknown(project, monkeypatch, limit, expected):
    monkeypatch.setattr(indirect, "_MAX_INCLUDERS", limit)
    project.write(".git/HEAD", "")
    header = "struct One { __device__ int operator()() { return 1; } };\n"
    project.write("h.cuh", header + "template <class F> static __device__ int run(F f) { return f(); }\n")
    for name in "abc":
        kernel = "__global__ void k(int *out) { *out = run(One()); }\n"
        project.write(f"{name}.cu", f'#include "h.cuh"\n{kernel}int main() {{ k<<<1, 1>>>(0); }}\n')
    analyser = analyser_of(project)
    found = indirect.possible_callees(analyser.program, function_named(analyser, project, "a.cu", "run").calls[0])
    assert (found and [each.name for each in found.functions]) == expected


@pytest.mark.parametrize(("depth", "status"), [(3, "safe"), (6, "declined")])
def test_the_calls_of_a_template_that_leads_too_far_count_as_unknown(project, monkeypatch, depth, status):
    monkeypatch.setattr(calls, "_MAX_TEMPLATE_REACH", 5)
    chain = [f"template <class T> __device__ void f{n + 1}(T *p) {{ f{n}(p); }}\n" for n in range(depth)]
    kernel = "template <class T> " + SMALL.replace("*out =", f"f{depth}(v); *out =")
    project.write("a.cu", "template <class T> __device__ void f0(T *p) { *p = 1; }\n" + "".join(chain) + kernel)
    assert project.outcomes(select=("local-array",), use_cache=False) == [("local-array", status)]


def test_headers_that_only_call_a_template_or_have_macros_are_not_lexed(project):
    project.write("twice.h", "template <class T> __device__ T twice(T x) { return x + x; }\n")
    project.write("other.h", "#define UNUSED 1\n__device__ int four() { return twice(2); }\n")
    kernel = "__global__ void k(int *p) {\n#if 0\n*p = 0;\n#endif\nif constexpr (1) *p += twice(1); }\n"
    root = project.write("a.cu", '#include "twice.h"\n#include "other.h"\n' + kernel)
    analyser = analyser_of(project)
    points_to(analyser.program, function_named(analyser, project, root, "k"))
    other = analyser.program.tree.source(str(project.folder / "other.h"))
    assert (other.tokens.spelling("absent"), other.is_lexed) == ([], False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc")
@pytest.mark.parametrize(("peak", "trims"), [(200 << 20, []), (600 << 20, [0])])
def test_only_a_large_process_gives_its_pages_back(monkeypatch, peak, trims):
    seen = []
    monkeypatch.setattr(translation, "_LARGE_BYTES", 0)
    monkeypatch.setattr(translation, "peak_bytes", lambda: peak)
    monkeypatch.setattr(translation, "CDLL", lambda _: SimpleNamespace(malloc_trim=seen.append))
    translation.Translation.parse("a.cpp", [], {"a.cpp": "int n;"}, translation.READING).close()
    assert seen == trims


def test_a_host_functions_callee_in_another_file_is_not_parsed(project):
    project.write("a.cu", "void fill(int *p);\nint f() { int n; fill(&n); return n; }\n")
    project.write("b.cpp", "void fill(int *p) { *p = 1; }\n")
    analyser = analyser_of(project)
    points_to(analyser.program, function_named(analyser, project, "a.cu", "f"))
    assert len(analyser.units.loaded) == 1


@pytest.mark.parametrize(
    ("text", "defines"),
    [("int f(int n);\nint g() { return f(1); }", False), ("int f /* it */ (int n = g(1)) const\n{ return n; }", True)],
)
def test_a_file_that_only_declares_and_calls_a_name_is_not_lexed(project, text, defines):
    path, tree = str(project.write("a.cpp", text)), Tree((project.folder,))
    assert Linker(tree, lambda _: None).defines(path, "f") == tree.source(path).is_lexed == defines
