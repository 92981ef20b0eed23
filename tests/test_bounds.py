"""The length of a local array must hold every size that the code can ask for."""

import re

import pytest

BOUNDS = {
    "int n = 3; n = 5;": "5",
    "int n = 3; if (in[0]) n = 7;": "7",
    "int n = 2; n *= 3; n++;": "7",
    "int n = in[0] < 9 ? in[0] : 9;": "9",
    "int n = in[0] % 6 + 1;": "6",
    "int n = (unsigned char)in[0];": "255",
    "int n = in[0]; if (n >= 12 || !in[1]) return;": "11",
    "int n = threadIdx.x / 128 + 1;": "8",
    "int n = in[0] % 2 + 2 * SUM;": "8",
    "int n = min(in[0], LIMIT);": "LIMIT",
    "int n = in[0] > 9 ? in[0] : 9;": None,
    "int n = in[0]; if (n >= 12 && in[1]) return;": None,
    "int n = in[0]; if (n >= 12) return; n += in[1];": None,
    "int n = 3; for (int i = 0; i < in[0]; i++) n++;": None,
    "int n = 3; int &same = n; same = in[0];": None,
    "int n = 3; grow(n);": "3000",
    "int n = 3; [&] { n = in[0]; }();": None,
    "int n = 3; switch (in[0]) { case 1: n = in[1]; }": None,
    "int n = in[0]; if (n > 5) goto skip; n = 2; skip:;": None,
    "int n = in[0];\n#ifndef FAST\nif (n > 5) return;\n#endif\n": None,
    "unsigned n = in[0]; if ((int)(char)n > 5) return;": None,
    "float x = in[0]; int n = x * 100; if (x > 5) return;": None,
}


@pytest.mark.parametrize("code", BOUNDS)
def test_bound(project, code):
    head = "#define SUM 3 + 1\n#ifndef LIMIT\n#define LIMIT 4\n#endif\n__device__ void grow(int &n) { n *= 1000; }\n"
    project.write(
        "a.cu", f"{head}__global__ void k(int *in) {{\n{code}\nint *v = new int[n];\n*in = v[in[2]] = n;\n}}\n"
    )
    result = project.apply(select=("local-array",), max_local_bytes=10**6)
    assert result.files[0].problems == ()
    lengths = re.findall(r"int v\[(.*)\];", project.read("a.cu"))
    assert lengths == ([BOUNDS[code]] if BOUNDS[code] else [])


def test_a_zeroed_array_can_be_sized_by_a_macro(project):
    project.write(
        "a.cu", "#define SIX 2 * 3\n__global__ void k(int *in) {\nint *v = new int[SIX]();\n*in = v[*in];\n}\n"
    )
    project.apply()
    assert "int v[SIX] = {};" in project.read("a.cu")


@pytest.mark.parametrize(
    ("helper", "bound"),
    [
        ("int get(int n) { return n; }", ["512"]),
        ("__noinline__ int get(int n) { return n; }", ["512"]),
        ("int get(int n) { return n ? get(n - 1) + get(n / 2) : 1; }", []),
    ],
)
def test_a_callee_that_is_not_inlined_keeps_the_registers_that_it_had(project, helper, bound):
    project.make_application()
    kernel = "__global__ void k(int *p) { int *v = new int[64]; v[*p] = get(*p); *p = v[p[1]]; delete[] v; }\n"
    project.write("a.cu", f"__device__ {helper}\n{kernel}void run(int *p) {{ k<<<1, 512>>>(p); }}\n")
    project.apply(unsafe=True, select=("local-array",))
    assert re.findall(r"__launch_bounds__\((\d+), 1\)", project.read("a.cu")) == bound


def test_a_status_that_is_taken_for_the_buffer_is_declined(project):
    body = "int *v; v = (int *)cudaMalloc((void **)&v, sizeof(int)); *v = *p; p[1] = *v;"
    project.write("a.cu", f"__global__ void k(int *p) {{ {body} }}\n")
    [finding] = project.analyse().findings
    assert "returns a status" in finding.reason


def test_slices_in_a_large_block_that_recurses_are_for_review(project):
    project.make_application()
    helper = "__device__ int get(int n) { return n ? get(n - 1) + get(n / 2) : 1; }\n"
    kernel = "__global__ void k(int *p, int n) { int *v = new int[n]; *p = v[*p] = get(n); delete[] v; }\n"
    project.write("a.cu", helper + kernel + "void run(int *p, int n) { k<<<1, 1024>>>(p, n); }\n")
    [finding] = project.apply(unsafe=True).findings
    assert (finding.rule, finding.status) == ("shared-slice", "review") and "enough registers" in finding.reason
    assert "__launch_bounds__" not in project.read("a.cu")


@pytest.mark.parametrize("enumerators", ["extra = 11", "other = 10, extra", "extra = sizeof(T) + 7"])
def test_an_enumerator_in_a_template_is_not_taken_for_zero(project, enumerators):
    project.make_application()
    body = f"enum {{ {enumerators} }}; T *v = new T[extra + n](); v[*p] = 1; *p = v[p[1]]; delete[] v;"
    kernel = f"template <typename T> __global__ void k(T *p, int n) {{ {body} }}\n"
    project.write("a.cu", kernel + "void run(int *p) { k<<<1, 8>>>(p, 5); }\n")
    project.apply()
    assert re.findall(r"T v\[(\d+)\]", project.read("a.cu")) in ([], ["16"])


@pytest.mark.parametrize(
    ("stores", "is_zeroed"),
    [
        ("v[*p].x = 3;", True),
        ("for (int i = 0; i < 6; i++) v[i].y = i;", True),
        ("for (int i = 0; i < 6; i++) v[i].x = i;", False),
        ("for (int i = 0; i < 6; i++) v[i] = Item{i, i};", False),
    ],
)
def test_a_field_that_is_read_before_it_is_set_starts_as_zero(project, stores, is_zeroed):
    body = f"Item *v = new Item[6]; {stores} *p = v[p[1]].x;"
    project.write("a.cu", f"struct Item {{ int x, y; }};\n__global__ void k(int *p) {{ {body} }}\n")
    [finding] = project.apply().findings
    assert (finding.status, "starts as zeroes" in finding.message) == ("safe", is_zeroed)


def test_a_store_of_another_build_leaves_a_launch_for_review(project):
    project.make_application()
    body = "row[threadIdx.x] = *p;\n#ifdef HALO\nrow[blockDim.x] = 0;\n#endif\n__syncthreads(); *p = row[0];"
    kernel = f"__global__ void k(int *p) {{ extern __shared__ int row[];\n{body} }}\n"
    project.write("a.cu", kernel + "void run(int *p) { k<<<1, 8, 8>>>(p); }\n")
    assert project.outcomes() == [("shared-layout", "review")]
