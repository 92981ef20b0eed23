"""A pragma stays with its loop, also where Clang does not know it or the build leaves it out."""

import pytest

REDUCED = """\
#define PRAGMA(text) _Pragma(#text)
#define PARALLEL PRAGMA(omp parallel for)
__host__ __device__ int peak(const int *in) {
    int d[8];
%s
    for (int i = 0; i < 8; i++) d[i] = in[i] * in[i];
    int best = 0;
    for (int i = 0; i < 8; i++) best = d[i] > best ? d[i] : best;
    return best;
}
"""
HINTS = [
    "#pragma unroll",
    "#pragma GCC ivdep",
    "#ifndef NO_UNROLL\n#pragma unroll\n#endif",
    "#ifdef __CUDA_ARCH__\n#pragma unroll\n#else\n#pragma GCC ivdep\n#endif",
]
OTHERS = ["#pragma omp parallel for", "#ifdef _OPENMP\n#pragma omp simd\n#endif", "PARALLEL", '_Pragma("acc loop")']


@pytest.mark.parametrize("pragma", HINTS)
def test_new_code_goes_above_a_hint(project, pragma):
    project.write("a.cu", REDUCED % pragma)
    project.apply()
    assert f"    int best = 0;\n{pragma}\n    for (" in project.read("a.cu")


@pytest.mark.parametrize("pragma", OTHERS)
def test_a_loop_that_may_run_in_parallel_is_not_fused(project, pragma):
    project.write("a.cu", REDUCED % pragma)
    assert not project.analyse().changes


def test_a_parallel_region_runs_any_number_of_times(project):
    kernel = (
        "__global__ void k(int *out, int n) {\n    int *v = new int[n];\n    v[n - 1] = 1;\n    *out = v[n - 1];\n}\n"
    )
    count = "int n = 0;\n#pragma omp parallel reduction(+ : n)\nn += 1;\n"
    project.write("a.cu", f"{kernel}int main() {{\n{count}k<<<1, 1>>>(0, n);\n}}\n")
    project.apply()
    assert "scratch.take<int>(n)" in project.read("a.cu") and "assume" not in project.read("a.cu")
