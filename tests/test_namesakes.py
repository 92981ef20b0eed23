"""Code that a fix writes elsewhere means the types and values that it meant where it came from."""

import pytest

SLICED = """\
namespace gpu {
%s;
__global__ void k(const int *in, int *out, int n) {
    Cell *w = new Cell[n];
    for (int i = 0; i < n; i++) w[i] = Cell{};
    for (int i = 0; i < n; i++) ((Cell *)out)[i] = w[in[i]];
    delete[] w;
}
}
%s;
int main() { gpu::k<<<1, 32>>>(nullptr, nullptr, 20); }
"""
SHORT = """\
%s
__global__ void k(int *out, %s n) {
    extern __shared__ %s s[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) s[i] = out[i];
    __syncthreads();
    out[threadIdx.x] = s[0];
}
%s
"""


def launch_in(project):
    return next(line for line in project.read("a.cu").splitlines() if "<<<" in line)


@pytest.mark.parametrize(
    ("own", "other", "size"),
    [
        ("struct Cell { int a[4]; }", "struct Cell { int a; }", "sizeof(::gpu::Cell)"),
        ("using Cell = double", "using Cell = float", "sizeof(double)"),
    ],
)
def test_a_launch_sizes_the_slices_by_the_kernels_type(project, own, other, size):
    project.write("a.cu", SLICED % (own, other))
    project.apply()
    assert size in launch_in(project)


def test_a_callers_storage_has_the_size_of_the_callees_class(project):
    made = "struct Box { int v[6]; __device__ Box(int n) { v[5] = n; } };\n"
    made += "__device__ Box *make(int n) { return new Box(n); }"
    kernel = "__global__ void k(int *out) {\n    geo::Box *b = geo::make(*out);\n    *out = b->v[5];\n    delete b;\n}"
    project.write("a.cu", f"namespace geo {{\n{made}\n}}\nstruct Box {{ int w; }};\n{kernel}\nint main() {{}}\n")
    project.apply()
    assert "[sizeof(::geo::Box)];" in project.read("a.cu")


def test_a_repair_does_not_take_the_launchers_alias_for_the_kernels(project):
    launcher = "}\nusing real = float;\nint main() { gpu::k<<<1, 64, 64>>>(nullptr, 64); }"
    project.write("a.cu", SHORT % ("namespace gpu {\nusing real = double;", "int", "real", launcher))
    assert [each.status for each in project.apply().findings] == ["repair"]
    assert "sizeof(real)" not in launch_in(project)


def test_a_repair_converts_an_argument_as_the_launch_does(project):
    launcher = "int main() { char all = ~0; k<<<1, 64>>>(nullptr, all); }"
    project.write("a.cu", SHORT % ("", "unsigned char", "int", launcher))
    project.apply(unsafe=True)
    assert "(unsigned char)all" in launch_in(project)


def test_an_array_at_file_scope_is_not_carved_where_its_type_is_hidden(project):
    code = """
        typedef double T;
        extern __shared__ T sums[];
        extern __shared__ int counts[];
        template <class T> __global__ void k(const T *in, T *out) {
            sums[threadIdx.x] = in[threadIdx.x] * 0.5;
            counts[threadIdx.x] = 2;
            __syncthreads();
            out[threadIdx.x] = sums[blockDim.x - 1 - threadIdx.x] * counts[0];
        }
        int main() { k<int><<<1, 64, 64 * (sizeof(double) + sizeof(int))>>>(nullptr, nullptr); }
    """
    project.write("a.cu", code)
    assert project.outcomes() == [("carve-shared", "declined")]


@pytest.mark.parametrize(
    ("test", "status"), [("__CUDA_ARCH__ >= 600", "review"), ("HAS_DOUBLES", "review"), ("__cplusplus", "repair")]
)
def test_a_repair_does_not_count_in_a_type_that_the_host_sees_otherwise(project, test, status):
    types = "#define HAS_DOUBLES (__CUDA_ARCH__ > 0)\n"
    types += f"#if {test}\ntypedef double real;\n#else\ntypedef float real;\n#endif"
    project.write("a.cu", SHORT % (types, "int", "real", "int main() { k<<<1, 64, 64>>>(nullptr, 64); }"))
    assert project.outcomes() == [("shared-layout", status)]


def test_a_constant_from_a_function_can_differ_on_the_host(project):
    function = "__host__ __device__ constexpr int items() {\n"
    function += "#ifdef __CUDA_ARCH__\nreturn 4;\n#else\nreturn 2;\n#endif\n}\n"
    launcher = "int main() { k<<<1, 64, 64 * ITEMS>>>(nullptr, 64 * ITEMS); }"
    project.write("a.cu", SHORT % (function + "constexpr int ITEMS = items();", "int", "int", launcher))
    assert project.outcomes() == [("shared-layout", "review")]


def test_a_repair_converts_a_template_argument_as_the_launch_does(project):
    launcher = "constexpr unsigned HALO = 20;\nint main() { k<HALO><<<1, 64>>>(nullptr, 0); }"
    code = SHORT % ("template <int H>", "int", "int", launcher)
    project.write("a.cu", code.replace("i < n", "i < 40 + (4 - H) / 8"))
    project.apply(unsafe=True)
    assert "(int)(HALO)" in launch_in(project)
