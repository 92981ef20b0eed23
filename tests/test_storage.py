"""Which storage a buffer gets, and what its patch says and keeps."""

import pytest

from .cpu.programs import build, needs_cpu, run
from .support import FIXTURES, LAUNCHER, ROOT, SIZED


def kernel(body, parameters="int n"):
    return f"__global__ void k(const int *in, int *out, {parameters}) {{\n{body}\n}}\n"


def launched(body, size="n"):
    return kernel(body) + f"int main(int n, char **) {{\n    k<<<4, 64>>>(0, 0, {size});\n}}\n"


ALL = "for (int i = 0; i < n; i++) *out += v[i];"
STORES = {
    "v[0] = 1; for (int i = 1; i < n; i++) v[i] += v[i - 1]; *out = v[n - 1];": True,
    f"for (int i = 0; i < n / 2; i++) v[i] = in[i]; {ALL}": True,
    f"for (int i = 0; i < n; i += 2) v[i] = in[i]; {ALL}": True,
    f"for (int i = 0; i < n; i++) if (in[i]) v[i] = 1; {ALL}": True,
    f"for (int i = 0; i < n; i++) v[in[i]] = 1; {ALL}": True,
    f"int top = 0; for (int i = 0; i < n; i++) if (in[i]) v[top++] = i; {ALL}": True,
    f"memset(v, 0, n); {ALL}": True,
    f"memcpy(v, in, n / 2 * sizeof(int)); {ALL}": True,
    f"mark(v, n); {ALL}": True,
    f"memset(v, 0, n * sizeof(int)); {ALL}": False,
    f"memcpy(v, in, n * 4); {ALL}": False,
    "memcpy(v, in, n / 2 * sizeof(int)); for (int i = 0; i < n / 2; i++) *out += v[i];": False,
    f"memcpy(v, in, 4); memcpy(v + 1, out, (n - 1) * 4); {ALL}": False,
    f"for (int i = 0; i < n; i++) if (in[i]) v[i] = 1; else v[i] = 2; {ALL}": False,
    f"v[0] = 1; for (int i = 1; i < n; i++) v[i] = v[i - 1] + in[i]; {ALL}": False,
    "int top = 0; for (int i = 0; i < n; i++) if (in[i]) v[top++] = i; while (top) *out += v[--top];": False,
}


def test_a_buffer_gets_zeroes_unless_its_reads_follow_stores(project):
    code = [kernel(f"int *v = new int[n];\n{body}").replace(" k(", f" k{at}(") for at, body in enumerate(STORES)]
    mark = "__device__ void mark(int *v, int n) { if (n) { v[n / 2] = 1; mark(v, n / 2); } }\n"
    project.write("a.cu", mark + "".join(code))
    findings = project.analyse(select=("shared-slice",)).findings
    assert dict(zip(STORES, ("zeroes" in finding.message for finding in findings), strict=True)) == STORES


CLASSES = {
    "int x, y; __device__ Item() : y(1) {}": "review",
    "int x, y = 1;": "review",
    "int x[2], y; __device__ Item() { y = 0; }": "review",
    "int x, y; __device__ Item() : x(1) {}": "safe",
    "int x = 1, y; __device__ Item() {}": "safe",
    "int x, y; __device__ Item() { clear(); } __device__ void clear() { x = 0; }": "safe",
    "int x, y; __device__ Item() { memset(this, 0, sizeof(Item)); }": "safe",
}


@pytest.mark.parametrize("size", ["4", "n"])
def test_a_read_of_what_no_constructor_sets_is_a_doubt(project, size):
    for at, members in enumerate(CLASSES):
        body = f"Item *v = new Item[{size}];\nv[0].y = 2;\n*out = v[in[0]].x{'[1]' * ('x[' in members)};\ndelete[] v;"
        code = f"namespace {{\nstruct Item {{ {members} }};\n{kernel(body)}}}\n"
        project.write(f"{at}.cu", code + f"void run{at}(int n) {{ k<<<4, 64>>>(0, 0, n); }}\n")
    assert dict(zip(CLASSES, (status for _, status in project.outcomes()), strict=True)) == CLASSES


@pytest.mark.parametrize("size", ["4", "n"])
@pytest.mark.parametrize(
    ("part", "initialiser", "status"),
    [
        ("int x; __device__ Part() : x(1) {}", "", "safe"),
        ("int x; __device__ Part() {}", "", "review"),
        ("int x, y = 1;", "", "review"),
        ("int x, y = 1;", "()", "safe"),
    ],
)
def test_a_part_is_set_by_its_own_constructor_or_by_value_initialisation(project, size, part, initialiser, status):
    body = f"Item *v = new Item[{size}]{initialiser};\n*out = v[in[0]].part.x;\ndelete[] v;"
    code = f"namespace {{\nstruct Part {{ {part} }};\nstruct Item {{ Part part; }};\n{kernel(body)}}}\n"
    project.write("a.cu", code + "void run(int n) { k<<<4, 64>>>(0, 0, n); }\n")
    assert [each for _, each in project.outcomes()] == [status]


def test_a_store_to_one_field_does_not_set_an_array_beside_it(project):
    body = "Bins *b = new Bins;\nb->total = 0;\nfor (int i = 0; i < n; i++) *out += b->counts[in[i]];\ndelete b;"
    project.write("a.cu", "struct Bins { int total, counts[8]; };\n" + kernel(body))
    assert "zeroes" in project.analyse().findings[0].message


FILL = "int *v = new int[n];\nfor (int i = 0; i < n; i++) v[i] = in[i];\n"
WINDOW = FILL + "for (int i = 1; i < n; i++) v[i] += v[i > 1 ? i - 2 : 0];\n*out = v[n - 1];"
LOOKUPS = FILL + "for (int i = 0; i < 99; i++) *out += v[in[i]];"


@pytest.mark.parametrize(
    ("body", "size", "declaration"),
    [
        (WINDOW, 25, "int v[25];"),
        (WINDOW, 900, "int v[900];"),
        (LOOKUPS, 4, "int v[4];"),
        (LOOKUPS, 25, "int *v = int_slices + threadIdx.x;"),
    ],
)
def test_a_constant_size_gets_the_faster_form_and_no_header(project, body, size, declaration):
    project.write("a.cu", launched(body, size))
    assert not project.apply().support
    assert declaration in project.read("a.cu") and f"__builtin_assume(n == {size});" in project.read("a.cu")


PAIR = "int *a = new int[n];\n%s *b = new %s[n];\nfor (int i = 0; i < n; i++) b[in[i]] = a[i] = i;\n*out = b[a[*in]];"


@pytest.mark.parametrize(
    ("second", "size", "is_next"), [("float", 300, True), ("double", 300, False), ("float", "n", False)]
)
def test_the_compiler_learns_a_constant_distance_between_buffers(project, second, size, is_next):
    project.write("a.cu", launched(PAIR % (second, second), size))
    project.apply()
    assert ("}, a, cuda_refactor::after(a, n, b));" if is_next else "}, a, b);") in project.read("a.cu")


@pytest.mark.parametrize(("body", "size", "bound"), [(LOOKUPS, 25, None), (LOOKUPS, 300, 512), (WINDOW, 100, 256)])
def test_a_large_constant_buffer_frees_the_kernels_registers(project, body, size, bound):
    project.write("a.cu", launched(body, size))
    [finding] = [each for each in project.apply().findings if each.status == "safe"]
    for text in (finding.message, project.read("a.cu")):
        assert f"__launch_bounds__({bound}, 1)" in text if bound else "__launch_bounds__" not in text


def test_a_release_between_blank_lines_takes_one_along(project):
    project.write("a.cu", launched(f"{LOOKUPS}\n\ndelete[] v;\n\n*out += 1;", 25))
    project.apply()
    assert ";\n\n*out += 1;" in project.read("a.cu")


def test_the_plain_style_states_its_bound(project):
    project.write("a.cu", launched(WINDOW))
    project.write("cuda-refactor.toml", 'style = "plain"\n')
    assert b"`n * sizeof(int)` and any other slices of `k` take at most 760 bytes" in project.cli("check").stdout
    assert not project.analyse(style="plain").changes
    assert not project.apply(style="plain", unsafe=True).support
    assert "k<<<4, 64, 64 * (n | 1) * sizeof(int)>>>" in project.read("a.cu")


def test_a_finding_names_its_limit_and_its_launch_bounds(project):
    project.write("a.cu", launched(LOOKUPS).replace("4, 64", "4, 512"))
    [finding] = project.analyse(select=("shared-slice",)).findings
    assert "pass 444 bytes a thread" in finding.message and "__launch_bounds__(512, 1)" in finding.message


def test_a_kernels_local_arrays_count_together(project):
    buffers = "".join(f"int *{name} = new int[100]();\n{name}[*in]++;\n*out += {name}[in[1]];\n" for name in "abcd")
    project.write("a.cu", kernel(buffers))
    assert [status for _, status in project.outcomes(select=("local-array",))] == ["safe"] * 2 + ["declined"] * 2


def test_a_kernel_whose_parameters_are_nearly_full_keeps_them(project):
    code = "struct Table { char bytes[4072]; };\n" + kernel(WINDOW, "int n, Table table")
    project.write("a.cu", code + "int main(int n, char **) {\n    k<<<4, 64>>>(0, 0, n, Table());\n}\n")
    project.apply()
    assert "int n, Table table) {" in project.read("a.cu") and "arena_from_bytes" in project.read("a.cu")


def test_a_library_keeps_its_signatures(project):
    helper = SIZED.replace("__global__", "inline __device__").replace("pick", "helper")
    wrapper = "static __global__ void pick(const int *in, int *out, int n) {\n    helper(in, out, n);\n}\n"
    project.write("include/pick.cuh", f"{helper}{wrapper}inline {LAUNCHER}")
    project.write("tests/a.cu", '#include "../include/pick.cuh"\n')
    assert [finding.status for finding in project.apply().findings] == ["safe"]
    patched = project.read("include/pick.cuh")
    assert "void helper(const int *in, int *out, int n) {\n    return helper(in, out, n, cuda" in patched
    assert "pick(const int *in, int *out, int n) {" in patched


@needs_cpu
def test_neighbouring_buffers_keep_their_results(project):
    project.write("case.h", (FIXTURES / "case.h").read_text())
    main = "int main() {\n    int *in = device_input<int>(300), *out = device_output<int>(1);\n"
    main += "    k<<<1, 64>>>(in, out, 300);\n    print_digest(out, 1);\n}\n"
    body = "int *a = new int[n];\nshort *b = new short[n];\nfor (int i = 0; i < n; i++) a[i] = in[i], b[i] = i;\n"
    body += "for (int i = 0; i < n; i++) atomicAdd(out, a[b[in[i]]] * 3 + b[i]);"
    source = project.write("a.cu", '#include "case.h"\n' + kernel(body) + main)
    before = run(build([source], project.folder / "before"))
    project.apply()
    assert "after(a, n, b)" in project.read("a.cu")
    assert run(build([source], project.folder / "after"), heap="used-up").output == before.output


COUNTED = """\
#include "case.h"
#include "kernel.cuh"
int main(int argc, char **) {
    int *in = device_input<int>(40000), *out = device_output<int>(1);
    for (int n : {500, 0, 700, 40000}) {
        if (n == 0) {
            pick<<<0, 1>>>(in, out, argc);
            continue;
        }
        pick<<<1, n < 9999 ? 96 : 32>>>(in, out, n * argc);
    }
    printf(" %d ", cudaGetLastError() != cudaSuccess);
    print_digest(out, 1);
}
"""


@needs_cpu
def test_each_size_gets_memory_off_the_heap_and_an_unread_error_stays(project):
    project.make_application()
    project.write("case.h", (FIXTURES / "case.h").read_text())
    project.write("kernel.cuh", SIZED.replace("int[n]", "int[n + 1]"))
    source = project.write("a.cu", COUNTED)
    before = run(build([source], project.folder / "before"))
    project.apply()
    hook = '-DCUDA_REFACTOR_ON_LAUNCH(kernel, memory)=printf("%d", memory)'
    after = run(build([source], project.folder / "after", [hook]), heap="used-up")
    shared, stack, workspace = "123"
    assert before.output.startswith(" 1 ") and after.output == shared * 2 + stack + workspace + before.output


@pytest.mark.parametrize(
    ("later", "release"),
    [
        ("if (*in) *(int **)out = new int[n];", "scratch.release();"),
        ("int *w = new int[*in];\n    w[1] = n;\n    *out += w[in[1]];\n    delete[] w;", "scratch.release();"),
    ],
)
def test_a_buffer_that_fell_back_to_the_heap_is_freed_before_the_heap_is_needed_again(project, later, release):
    project.write("a.cu", SIZED.replace("delete[] v;", f"delete[] v;\n    {later}") + LAUNCHER)
    project.apply()
    assert release in project.read("a.cu")


def test_a_monotonic_stack_makes_too_few_passes_to_starve_a_multiprocessor(project):
    kernel = (ROOT / "benchmarks/heap/largest_rectangle.cu").read_text()
    project.write("a.cu", kernel + "int main(int argc, char **) { kernel<<<64, 64>>>(0, 0, argc); }\n")
    assert b"cuda_refactor::PreferStack" in project.analyse().diff()


def test_an_allocation_in_a_default_member_initialiser_is_reported(project):
    stack = "struct Stack {\n    int *slots = new int[16];\n    __device__ ~Stack() { delete[] slots; }\n};\n"
    project.write("a.cu", stack + kernel("Stack stack; *out = stack.slots[0] = n;"))
    [finding] = project.analyse().findings
    assert (finding.status, finding.reason) == ("declined", "it is in a member's default initialiser")


def test_polling_a_buffer_of_the_block_is_no_wait_for_other_blocks(project):
    body = """
        __shared__ volatile bool *flags;
        if (threadIdx.x == 0) flags = (bool *)malloc(blockDim.x);
        __syncthreads();
        flags[threadIdx.x] = false;
        for (int i = 0; i < n && !flags[threadIdx.x]; i++) flags[threadIdx.x] = in[i] > 0;
        out[threadIdx.x] = flags[threadIdx.x];
        __syncthreads();
        if (threadIdx.x == 0) free((void *)flags);"""
    project.write("a.cu", kernel(body) + "int main(int argc, char **) { k<<<4, 64>>>(0, 0, argc); }\n")
    assert project.outcomes() == [("shared-slice", "safe")]


FREED_EARLY = {
    "rows": """
        float **row = new float *[n];
        for (int r = 0; r < n; r++) {
            row[r] = new float[n];
            row[r][0] = r ? row[r - 1][0] + in[r] : 0;
            if (r) delete[] row[r - 1];
        }""",
    "in a loop": """
        for (int pass = 0; pass < 3; pass++) {
            int *a = new int[n]();
            out[threadIdx.x + blockIdx.x * 64] += a[in[pass]]++;
            delete[] a;
            int *b = new int[n]();
            out[threadIdx.x + blockIdx.x * 64] += b[in[pass]]++;
            delete[] b;
        }""",
}


@pytest.mark.parametrize("case", FREED_EARLY)
def test_a_release_stays_where_the_scratch_would_hold_more_than_the_original_did(project, case):
    project.write("a.cu", kernel(FREED_EARLY[case]) + "int main(int argc, char **) { k<<<4, 64>>>(0, 0, argc); }\n")
    assert {each.status for each in project.apply().findings} == {"safe"}
    assert project.read("a.cu").count("if (!cuda_refactor::in_arena(") == 1
