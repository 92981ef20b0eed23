"""A header that the tool cannot find may define anything."""

import pytest

from .support import LAUNCHER, SIZED, SMALL

LIB = '#include "lib.h"\n'
SUM = """\
__global__ void sum(const int *in, int *out) {
    int a[8], total = 0;
    for (int i = 0; i < 8; i++) a[i] = in[i];
    %s for (int i = 0; i < 8; i++) total += a[i]; %s
    *out = total;
}
"""
FOLD = "template <class T> __device__ T fold(T *a) { T m = 0; for (int i = 0; i < 8; i++) m += a[i]; return m; }\n"
FOLDED = "__global__ void k(int *p) { int a[8]; for (int i = 0; i < 8; i++) a[i] = p[i]; *p = fold(a); }\n"
OBJECT = "__global__ void k(int *p) { Node *node = new Node; node->x = *p; p[1] = node->x; delete node; }\n"
NO_DEFAULT_PATCH = {
    "a loop": LIB + SUM % ("FOR_EACH(pass, 4) {", "}"),
    "a jump": LIB + SUM % ("SKIP_UNLESS(*out);", ""),
    "a use of a local": LIB + SMALL.replace("    *out", "    BAIL_IF(in[1]);\n    *out"),
    "a base": LIB + "struct Node : Pooled { int x; };\n" + OBJECT,
    "a base of another build": "struct Node\n#ifdef POOL\n: Pooled\n#endif\n{ int x; };\n" + OBJECT,
    "a better overload": LIB + FOLD + "__device__ int fold(label_t *a) { return a[0]; }\n" + FOLDED,
    "an overload of another build": FOLD + "#ifdef FAST\n__device__ int fold(int *a) { return 1; }\n#endif\n" + FOLDED,
}
WIDTH = "template <class T> struct Width { static const int value = 2; };\n"
# What comes before the kernel, the statements before its launch, and its size.
NO_CONSTANT = {
    "the size of a class": ("struct Body { Point p; int id; };\n", "", "sizeof(Body)"),
    "the size of a typedef": ("typedef lib::word word;\n", "", "sizeof(word)"),
    "an enumerator": ("enum { FIRST = LIB_FIRST, SECOND };\n", "", "SECOND"),
    "a specialisation": (WIDTH + "template <> struct Width<real> { enum { value = 9 }; };\n", "", "Width<int>::value"),
    "a macro that sets it": ("", "int n = 2; PARSE_OPTIONS();", "n"),
    "a loop of another build": ("", "int n = 2;\n#if G\nwhile (more()) {\n#endif\nn *= 2;\n#if G\n}\n#endif\n", "n"),
    "none": ("", "", "2"),
}


@pytest.mark.parametrize("kind", NO_DEFAULT_PATCH)
def test_no_default_patch(project, kind):
    project.make_application()
    project.write("a.cu", NO_DEFAULT_PATCH[kind])
    assert not project.analyse().changes


@pytest.mark.parametrize("kind", NO_CONSTANT)
def test_a_size_is_a_constant_only_if_it_is_known(project, kind):
    header, before, size = NO_CONSTANT[kind]
    main = f"int main() {{ {before} pick<<<4, 64>>>(0, 0, {size}); }}\n"
    project.write("a.cu", "#include <lib.h>\n" + header + SIZED + main)
    assert project.apply().changes
    assert ("take<int>(n)" in project.read("a.cu") and "assume" not in project.read("a.cu")) == (kind != "none")


@pytest.mark.parametrize(("include", "keeps_signature"), [(LIB, True), ("#include <lib.h>\n", False)])
def test_a_header_of_the_project_may_declare_the_kernel(project, include, keeps_signature):
    project.make_application()
    project.write("a.cu", include + SIZED + LAUNCHER)
    assert project.apply().changes
    assert ("int *out, int n) {" in project.read("a.cu")) == keeps_signature


def test_an_unknown_macro_in_a_launch_runs_once(project):
    project.write("a.cu", LIB + SIZED + LAUNCHER.replace("data, n)", "data, RANDOM_LENGTH)"))
    assert project.apply().changes
    assert project.read("a.cu").count("RANDOM_LENGTH") == 1


def test_a_grid_stride_loop_of_a_framework_is_known(project):
    body = SIZED.replace("{\n", "{\n    CUDA_KERNEL_LOOP(e, 4096) {\n", 1).replace("}\n", "}}\n")
    project.write("a.cu", "#include <caffe/common.hpp>\n" + body + LAUNCHER)
    assert project.outcomes() == [("shared-slice", "safe")]


@pytest.mark.parametrize("attribute", ["KERNEL_REGISTERS", "__block_size__((512, 1, 1))"])
def test_no_bounds_are_added_to_what_may_be_bounds(project, attribute):
    project.write("a.cu", LIB + SMALL.replace("[4]", "[40]").replace("void", f"{attribute} void"))
    project.apply(unsafe=True)
    assert "launch_bounds" not in project.read("a.cu")


@pytest.mark.nvcc
def test_construction_in_place_brings_its_header(project):
    counter = "struct Node { int x; __device__ ~Node() { x = 0; } };\n"
    project.write("a.cu", counter + OBJECT.replace("delete node;", "delete node; p[2] = 0;"))
    project.apply()
    assert project.read("a.cu").startswith("#include <new>\n")
    project.compile("-c", "a.cu")


@pytest.mark.parametrize(("code", "is_fixed"), [("*out += total", False), ('_Pragma("unroll")', True)])
def test_a_macro_that_is_empty_in_this_build_alone(project, code, is_fixed):
    project.write("a.cu", f"#ifdef OTHER\n#define MORE {code}\n#else\n#define MORE\n#endif\n" + SUM % ("MORE;", ""))
    assert bool(project.analyse().changes) == is_fixed
