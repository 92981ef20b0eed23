"""Clang leaves out code that uses a declaration with an error, and reports nothing there."""

import pytest

METHOD = """\
#define NOTHING(x)
struct Route { %s cost; int size; int *stops; };
__device__ int weight;
struct Fleet {
    Route routes[4];
    __device__ int run(int k, const int *in) {
        %s
    }
};
__global__ void plan(Fleet *fleet, int *out) { *out = fleet->run(*out, out); }
void launch(Fleet *fleet, int *out) { plan<<<1, 1>>>(fleet, out); }
"""
REDUCED = "int a[8]; for (int i = 0; i < 8; i++) a[i] = in[i]; %s int m = 0; "
REDUCED += "for (int i = 0; i < 8; i++) m = max(m, a[i] * weight); return m;"
LEFT_OUT = {
    "a size": "int *v = new int[routes[k].size]; for (int i = 0; i < k; i++) v[i] = i; k = *v; delete[] v; return k;",
    "an assigned size": "int *v; v = new int[routes[k].size]; v[k] = 1; k = v[k]; delete[] v; return k;",
    "a first value": "int *v = new int(routes[k].size); k = *v; delete v; return k;",
    "a statement": REDUCED % "weight = routes[k].size;",
    "an initialiser": REDUCED % "int old = weight = routes[k].size;",
    "a branch": REDUCED % "if (k) weight = routes[k].size; else k++;",
}


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_code_that_was_left_out_blocks_the_fix_that_depends_on_it(project, kind):
    project.write("a.cu", METHOD % ("Missing", LEFT_OUT[kind]))
    project.make_application()
    assert not project.analyse(unsafe=True).changes


@pytest.mark.parametrize("between", ["", "NOTHING(1);", "int x = 1, *y, &z = x;", "\n#if 0\n#endif\n", "{ ; }"])
def test_text_that_needs_no_node_is_no_error(project, between):
    code = f"int a[8]; for (int i = 0; i < 8; i++) a[i] = in[i]; {between} int m = 0; "
    code += "for (int i = 0; i < 8; i++) m = max(m, a[i] * k); return m;"
    outcomes = []
    for cost in ("int", "Missing"):
        project.write("a.cu", METHOD % (cost, code))
        outcomes.append(project.outcomes())
    assert outcomes == [[("running-reduction", "safe")]] * 2


BORROWED = """\
#include <Eigen/Dense>
__global__ void k(float *out, int n) {
    float *v = new float[n];
    for (int i = 0; i < n; i++) v[i] = out[i];
    %s
}
int main(int argc, char **) { k<<<1, 32>>>(0, argc); }
"""
BORROWERS = {
    "*out = lib::norm(v, n); delete[] v;": "review",
    "*out = norm_of(v, n); delete[] v;": "review",
    "Eigen::Map<Eigen::VectorXf> row(v, n); *out = row.sum(); delete[] v;": "review",
    "lib::keep(v, n);": "declined",
    "lib::keep(&v, n); delete[] v;": "declined",
    "lib::table[0] = v; delete[] v;": "declined",
    "cublasSnrm2(lib::handle, n, v, 1, out); delete[] v;": "declined",
}


@pytest.mark.parametrize("use", BORROWERS)
def test_a_missing_library_only_borrows_a_buffer_that_its_owner_frees(project, use):
    project.write("a.cu", BORROWED % use)
    result = project.analyse(unsafe=True)
    assert [finding.status for finding in result.findings] == [BORROWERS[use]]
    assert ("need<float>(argc" in result.diff().decode()) == (BORROWERS[use] == "review")
