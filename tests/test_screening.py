"""A file is left unparsed only if no rule could find anything in it, and none of its headers is missing."""

import re

import pytest

from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.engine.rules import installed_rules
from cuda_refactor.engine.scope import Scope
from cuda_refactor.engine.screening import outcome_without_parsing
from cuda_refactor.findings.finding import Rule
from cuda_refactor.program.file_outline import FileOutline, items_of
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.tree import Tree

from .support import FIXTURES, SMALL

LIBRARY = "#include <vector>\n"
PLAIN = "__global__ void k(float *p, int n) { float4 v; for (int i = 0; i < n; i++) v.x += p[i]; *p = v.x; }\n"
HOST = "int count;\nvoid host(float *p) { int *a = new int[4], b[2]; a[0]++; count++; k<<<1, 1, 0>>>(p, 1); }\n"


def is_parsed(project, rules=None, **settings):
    tree, settings = Tree((project.folder,)), Settings(**settings)
    analyser = Analyser(tree, settings, project.folder)
    analyser.rules = rules or analyser.rules
    parts = Scope([project.folder], tree, settings, project.folder).parts()
    return outcome_without_parsing(analyser, next(part for part in parts if part.root.endswith("a.cu"))) is None


def test_each_file_with_a_finding_concerns_its_rule():
    tree, count = Tree((FIXTURES,)), 0
    for path in map(str, FIXTURES.glob("*/*.cu")):
        source = tree.source(path)
        outline = FileOutline([(source, item) for item in items_of(source)], path, tree, {})
        for name in set(re.findall(r"[\w-]+", " ".join(re.findall("// expect:.*", source.text)))) & {
            *installed_rules()
        }:
            assert installed_rules()[name].concerns_file(outline), (path, name)
            count += 1
    assert count > 50


@pytest.mark.parametrize(
    "text",
    [
        "",
        '#ifdef _WIN32\n#include <windows.h>\n#endif\n#ifdef __cplusplus\nextern "C" {\n#endif\nint c();\n'
        "#ifdef __cplusplus\n}\n#endif\n",
        "__constant__ float table[2] = {1, 2};\nstruct S { int a[2]; S() : a{} { a[0]++; } };\n",
        "__device__ int f();\n__device__ int f() { return 1; }\n",
    ],
)
def test_a_file_without_a_site_is_not_parsed(project, text):
    project.write("a.cu", LIBRARY + PLAIN + HOST + text)
    assert not is_parsed(project)


@pytest.mark.parametrize(
    "text",
    [
        "#define HD __host__ __device__\nHD void f() { new int; }\n",
        "_CCCL_HOST_DEVICE void f() { new int; }\n",
        "__device__ void f();\nvoid f() { new int; }\n",
        "struct S { __device__ S &operator+=(int); };\nS &S::operator+=(int) { new int; return *this; }\n",
        "struct S { int a, b; __device__ S() : a{1}, b{2} { new int; } };\n",
        "struct __align__(8) S { __device__ void f() { new int; } };\n",
        "void f() { auto g = [] __device__() { new int; }; }\n",
        "#define KERNEL(name) __global__ void name() { new int; }\nKERNEL(f)\n",
        "#define JOIN(a, b) a##b\n__global__ void f() { JOIN(mal, loc)(4); }\n",
        '__global__ void f() {\n#include "body.inc"\n}\n',
        "typedef int Row[4];\n__global__ void f() { Row r; }\n",
        "__device__ int total;\n__global__ void f() { total++; }\n",
        "struct { int n; } __device__ all;\n__global__ void f() { all.n++; }\n",
        "namespace n { __device__ int total(0); }\n__global__ void f() { n::total += 1; }\n",
        "__global__ void f() {\n#ifdef A\nif (1) {\n#endif\nnew int; }\n",
        "extern __shared__ int dynamic[];\n",
        "__global__ void elsewhere();\n",
        "void f() { k<<<1, 1, 1 << 20>>>(0, 0); }\n",
        "#include <no_such_header.h>\n",
        "#include <thrust/no_such_header.h>\n",
        "// cuda-refactor: ignore[no-such-rule]\n",
    ],
)
def test_a_file_is_parsed_wherever_a_site_can_hide(project, text):
    project.write("body.inc", "new int;\n")
    project.write("b.cu", "__global__ void elsewhere() {}\n")
    project.write("a.cu", LIBRARY + PLAIN + text)
    assert is_parsed(project)


def test_a_site_can_come_from_the_flags(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "grab.h").write_text("#define GRAB new int\n")
    project.write("a.cu", LIBRARY + '#ifdef OUTSIDE\n#include "grab.h"\n#endif\n__global__ void k() { GRAB; }\n')
    assert not is_parsed(project)
    assert is_parsed(project, nvcc_flags=("-DGRAB=malloc(4)",))
    assert is_parsed(project, nvcc_flags=("-DOUTSIDE", f"-I{outside}"))


def test_a_rule_that_says_nothing_of_files_sees_them_all(project):
    project.write("a.cu", LIBRARY + PLAIN)
    rule = installed_rules()["local-array"]
    assert is_parsed(project, [Rule(rule.name, rule.summary, rule.check)])
    assert not is_parsed(project, [rule])


def test_errors_are_reported_for_a_file_that_is_named(project):
    project.write("a.cu", LIBRARY + PLAIN + "Unknown u;\n")
    assert [project.analyse(path).files[0].state for path in (".", "a.cu")] == ["ok", "partial"]


def test_an_unparsed_file_is_checked_again_when_its_header_gains_a_site(project):
    project.write(
        "a.cu", LIBRARY + '#include "h.h"\n' + SMALL.replace("new int[4]", "GRAB").replace("delete[]", "DROP")
    )
    project.write("h.h", "#define GRAB out\n#define DROP (void)\n")
    assert not is_parsed(project)
    assert project.outcomes() == []
    project.write("h.h", "#define GRAB new int[4]\n#define DROP delete[]\n")
    assert project.outcomes() != []
