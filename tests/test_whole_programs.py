"""Fixes that depend on other files, on other builds, or on code with errors."""

import pytest

from .support import LAUNCHER, SIZED, SMALL

PROTOTYPE = "__global__ void pick(const int *in, int *out, int n);\n"
MAIN = "int main() {}\n"
BESIDE_DYNAMIC = SIZED.replace("    *out = v[", "    extern __shared__ int tile[];\n    *out = tile[0] + v[")


def test_prototypes_and_launches_beyond_the_given_paths_change_too(project):
    project.write("include/pick.cuh", "#pragma once\n" + PROTOTYPE)
    project.write("src/pick.cu", '#include "pick.cuh"\n' + BESIDE_DYNAMIC)
    project.write("app/main.cu", '#include "pick.cuh"\n' + LAUNCHER.replace("64>", "64, 8>") + MAIN)
    project.apply("src/pick.cu", unsafe=True)
    assert "int n, cuda_refactor::Arena arena);" in project.read("include/pick.cuh")
    assert '#include "../cuda_refactor_support.cuh"' in project.read("app/main.cu")
    assert "(data, data, n, plan.arena());" in project.read("app/main.cu")


def test_programs_that_share_a_name_stay_apart(project):
    for program in ("first", "second"):
        project.write(f"{program}/pick.cu", SIZED)
        project.write(f"{program}/main.cu", PROTOTYPE + LAUNCHER + MAIN)
    changed = {change.path for change in project.analyse("first/pick.cu").changes}
    assert changed == {
        str(project.folder / "first" / name) for name in ("pick.cu", "main.cu", "cuda_refactor_support.cuh")
    }


def test_a_header_is_edited_once(project):
    project.write("pick.cuh", "static " + SIZED)
    for name in ("a.cu", "b.cu"):
        project.write(name, '#include "pick.cuh"\nstatic ' + LAUNCHER)
    assert len(project.apply().findings) == 1
    assert project.read("pick.cuh").count("Scratch scratch") == 1
    assert project.read("a.cu") == project.read("b.cu") and "scratch_bytes" in project.read("a.cu")


def test_a_callee_in_another_file_is_followed(project):
    project.write("a.cu", "__device__ int use(int *);\n" + SMALL.replace("v[in[0]]", "use(v)"))
    project.write("use.cu", "__device__ int use(int *p) { return p[1]; }\n")
    assert project.outcomes("a.cu") == [("local-array", "safe")]
    project.write("use.cu", "__device__ int *kept;\n__device__ int use(int *p) { kept = p; return 0; }\n")
    assert project.outcomes("a.cu") == [("local-array", "declined")]


@pytest.mark.parametrize(("second", "status"), [("return p[2];", "safe"), ("kept = p; return 0;", "declined")])
def test_a_callee_with_several_definitions_is_followed_into_each(project, second, status):
    project.write("a.cu", "__device__ int use(int *);\n" + SMALL.replace("v[in[0]]", "use(v)"))
    project.write("one.cu", "__device__ int use(int *p) { return p[1]; }\n")
    project.write("two.cu", f"__device__ int *kept;\n__device__ int use(int *p) {{ {second} }}\n")
    assert project.outcomes("a.cu") == [("local-array", status)]


@pytest.mark.parametrize(("body", "status"), [("", "safe"), ("kept = this;", "declined")])
def test_a_constructor_in_another_file_is_followed(project, body, status):
    project.write("day.h", "struct Day { int n; __device__ Day(int); };\n")
    project.write(
        "day.cu", f'#include "day.h"\n__device__ Day *kept;\n__device__ Day::Day(int n) : n(n) {{ {body} }}\n'
    )
    kernel = "__global__ void first(int *out) { Day *day = new Day(*out); out[1] = day->n; delete day; }\n"
    project.write("a.cu", '#include "day.h"\n' + kernel)
    assert project.outcomes("a.cu") == [("local-array", status)]


def test_a_callee_that_another_build_defines_otherwise_is_unknown(project):
    use = "__device__ int use(int *p)"
    variants = f"#ifdef KEEP\n{use} {{ return keep(p); }}\n#else\n{use} {{ return *p; }}\n#endif\n"
    project.write("a.cu", variants + SMALL.replace("v[in[0]]", "use(v)"))
    assert project.outcomes() == [("local-array", "declined")]


@pytest.mark.parametrize(
    ("size", "is_plain"),
    [("#define SIZE 12\n", True), ("#ifndef SIZE\n#define SIZE 12\n#endif\n", False), ("#define SIZE 400\n", False)],
)
def test_the_fallback_goes_only_if_every_build_fits(project, size, is_plain):
    project.make_application()
    project.write("a.cu", size + SIZED + LAUNCHER.replace("data, n)", "data, SIZE)"))
    project.apply()
    assert ("cuda_refactor" not in project.read("a.cu")) == is_plain


@pytest.mark.parametrize(
    "other_use",
    [
        "#ifdef MORE\nvoid more(int *p) { pick<<<1, 1>>>(p, p, 90000); }\n#endif\n",
        "void *address = (void *)pick;\n",
        "void limit() { cudaFuncSetAttribute(pick, cudaFuncAttributeMaxDynamicSharedMemorySize, 0); }\n",
        "void change(cudaGraphNode_t node, cudaKernelNodeParams *to) { cudaGraphKernelNodeSetParams(node, to); }\n",
    ],
)
def test_the_fallback_stays_if_a_use_is_not_seen_through(project, other_use):
    project.make_application()
    project.write("a.cu", SIZED + LAUNCHER.replace("data, n)", "data, 40)") + other_use)
    project.apply()
    assert "cuda_refactor::Scratch scratch(arena)" in project.read("a.cu")


def test_a_kernel_looked_up_by_name_keeps_its_signature(project):
    project.write("a.cu", 'extern "C" ' + BESIDE_DYNAMIC + LAUNCHER)
    project.write("driver.py", 'module.get_function("pick")\n')
    assert project.outcomes("a.cu") == [("local-array", "review")]
    assert project.outcomes("a.cu", ignore=("local-array",)) == [("shared-slice", "declined")]


def test_types_from_a_missing_header_hide_nothing(project):
    project.make_application()
    kernel = SIZED.replace("const int *in", "torch::Accessor<int, 1, torch::Traits> in")
    project.write(
        "a.cu", "#include <torch/extension.h>\n" + kernel + LAUNCHER.replace("(data,", "(t.accessor<int, 1>(),")
    )
    result = project.apply()
    assert result.files[0].state == "partial"
    assert "Plan plan(pick, cuda_refactor::need<int>(n)" in project.read("a.cu")


def test_a_dispatch_macro_tells_what_the_type_can_be(project):
    kernel = "template <typename T> " + SMALL.replace("int *v = new int", "T *v = new T")
    launch = 'void run(int *p) { MACRO(p, "pick", [&] { pick<scalar_t><<<1, 1>>>(p, p); }); }\n'
    for macro, status in (("AT_DISPATCH_FLOATING_TYPES", "safe"), ("SOME_DISPATCH", "review")):
        project.write("a.cu", kernel + launch.replace("MACRO", macro))
        assert project.outcomes() == [("local-array", status)]


def test_a_fix_that_would_not_compile_is_withdrawn_and_others_stay(project):
    callee = "__device__ int get(int n) { int *v = new int[n]; return v[0] = n; }\n"
    kernel = "__global__ void outer(int *out, int n) { *out = [n] { return get(n); }(); }\n"
    project.write("a.cu", SMALL + callee + kernel + "void run(int *p, int n) { outer<<<1, 1>>>(p, n); }\n")
    result = project.apply()
    assert [finding.status for finding in result.findings] == ["safe", "review"]
    assert "`shared-slice` declines it: the fix was withdrawn" in result.findings[1].reason
    assert callee in project.read("a.cu")


def test_new_names_collide_with_nothing(project):
    project.write(
        "a.cu",
        "#define scratch 3\n"
        + SIZED.replace("    *out =", "    int scratch2 = scratch;\n    *out = scratch2 +")
        + LAUNCHER,
    )
    project.apply()
    assert "Scratch scratch3(" in project.read("a.cu")


def test_a_second_buffer_is_not_put_on_top_of_earlier_slices(project):
    project.write("a.cu", SIZED + LAUNCHER)
    project.apply()
    project.write("a.cu", project.read("a.cu").replace("    *out =", "    int *w = new int[n];\n    *out = w[0] ="))
    [finding] = project.analyse("a.cu").findings
    assert "already has slices" in finding.reason


def test_merging_keeps_overlaps(project):
    views = "extern __shared__ int words[];\n    extern __shared__ char octets[];"
    project.write(
        "a.cu", f"__global__ void k(int *out) {{\n    {views}\n    octets[0] = 1;\n    *out = words[0];\n}}\n"
    )
    assert project.outcomes() == []
    project.apply(merge_shared=True)
    assert "int *words = (int *)shared_bytes;\n    char *octets = (char *)shared_bytes;" in project.read("a.cu")


@pytest.mark.nvcc
def test_the_support_header_needs_no_more_than_cpp11(project):
    project.write("a.cu", SIZED + LAUNCHER)
    project.apply()
    project.compile("-std=c++11", "-c", "a.cu", "-o", "a.o")
    assert "cuda_refactor_support.cuh" in project.read("a.cu")


@pytest.mark.parametrize("qualifiers", ["", "const", "const noexcept"])
def test_a_method_is_followed_to_its_callers_in_other_files(project, qualifiers):
    project.make_application()
    project.write("s.h", f"struct S {{ __device__ int get(int n) {qualifiers}; }};\n")
    body = "{ int *v = new int[n]; return v[n / 2] = n; }"
    project.write("s.cu", f'#include "s.h"\n__device__ int S::get(int n) {qualifiers} {body}\n')
    kernel = "__global__ void pick(const int *, int *out, int n) { *out = S().get(n); }\n"
    project.write("k.cu", '#include "s.h"\n' + kernel + LAUNCHER)
    project.apply("s.cu")
    assert "Plan plan(pick" in project.read("k.cu")


@pytest.mark.parametrize(("use", "status"), [("v[1] = 0;", "safe"), ("kept = v;", "declined")])
def test_an_element_may_be_the_first_word_of_an_inactive_branch(project, use, status):
    project.write("a.cu", SMALL.replace("    *out", f"#ifdef HALO\n    {use}\n#endif\n    *out"))
    assert project.outcomes() == [("local-array", status)]


def test_a_loop_goes_with_the_macro_that_unrolls_it(project):
    loop = "    UNROLL\n    for (int i = 0; i < 8; i++) {}\n"
    body = loop.format("v[i] = in[i];") + "    int sum = 0;\n" + loop.format("sum = max(sum, v[i]);")
    kernel = f"__global__ void most(const int *in, int *out) {{\n    int v[8];\n{body}    *out = sum;\n}}\n"
    project.write("a.cu", '#define UNROLL _Pragma("unroll")\n' + kernel)
    project.apply()
    assert project.read("a.cu").count("    UNROLL\n    for") == project.read("a.cu").count("    UNROLL") == 1


def test_a_constructor_in_another_file_gets_its_callers_memory(project):
    project.write("row.h", "struct Row { int *cells; __device__ Row(int n); __device__ ~Row(); };\n")
    project.write(
        "row.cu",
        '#include "row.h"\n__device__ Row::Row(int n) { cells = new int[n](); }\n'
        "__device__ Row::~Row() { delete[] cells; }\n",
    )
    kernel = "__global__ void first(int *out, int n) {\n    Row row(n);\n    out[1] = row.cells[*out]++;\n}\n"
    project.write("a.cu", f'#include "row.h"\n{kernel}int main(int argc, char **) {{ first<<<1, 32>>>(0, argc); }}\n')
    (project.folder / ".git").mkdir()
    assert [(each.rule, each.status) for each in project.apply().findings] == [("shared-slice", "safe")]
    assert "Row row(n, &scratch);" in project.read("a.cu")
    assert "Row(int n, cuda_refactor::Scratch *storage = 0);" in project.read("row.h")


def test_thrust_only_borrows_a_buffer_that_its_owner_frees(project):
    use = "thrust::device_ptr<int> first(v);\n    thrust::sort(thrust::device, first, first + 4);\n    *out = v["
    headers = "#include <thrust/device_ptr.h>\n#include <thrust/execution_policy.h>\n#include <thrust/sort.h>\n"
    project.write("a.cu", headers + SMALL.replace("*out = v[", use))
    assert project.outcomes() == [("local-array", "review")]
