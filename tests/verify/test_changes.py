"""What a patch is found to change, and so what must run."""

import pytest

from ..support import LAUNCHER, SIZED
from .support import own_jobs, planned

PROGRAM = """\
#define SCALE 2
#define SCALED(x) ((x) * SCALE)
struct Pair { int a; __device__ int twice() const { return 2 * a; } };
namespace inner {
template <typename T> __device__ T helper(T x) {
#pragma unroll
    for (int i = 0; i < 4; i++) x += i;
    return x;
}
}
__global__ void __launch_bounds__(64) first(int *out, int n) {
    int *v = new int[n];
    if (n < 0) { delete[] v; return; }
    if (n > 5) out[0] = inner::helper(n);
    else do { out[1] = 1; } while (--n);
    switch (n) { case 1: out[2] = 2; break; default: out[3] = [&](int x) { return x + n; }(1); }
    delete[] v;
}
__global__ void second(int *out, Pair pair) { *out = SCALED(pair.twice()); }
int main() {
    first<<<1, 1>>>(0, 1);
    second<<<1, 1>>>(0, Pair());
}
"""


EDITS = [
    ([("x += i", "x -= i")], [(7, "first")]),
    ([("i < 4", "i < 5")], [(7, "first")]),
    ([("SCALE 2", "SCALE 3")], [(1, "second")]),
    ([("2 * a", "a + a")], [(3, "second")]),
    ([("int a;", "short a;")], [(3, "second")]),
    ([("(64)", "(32)")], [(11, "first")]),
    ([("out[2] = 2; ", "")], [(16, "first")]),
    ([("x + n", "x - n")], [(16, "first")]),
    ([("while (--n)", "while (n -= 2)")], [(15, "first")]),
    ([("second<<<1,", "second<<<2,")], [(22, "second")]),
    ([("int *v = new int[n]", "int v[9]"), ("{ delete[] v; ", "{ "), ("    delete[] v;\n", "")], [(12, "first")]),
    ([("= new int[n]", "= n < 2 ? out : new int[n]"), ("{ delete", "{ if (n > 1) delete")], [(12, "first")] * 2),
]


@pytest.mark.parametrize(("edits", "sites"), EDITS)
def test_sites_and_their_kernels(project, edits, sites):
    project.write("a.cu", PROGRAM)
    [job] = planned(project, "a.cu", *edits).jobs
    assert [(site.place, site.kernels) for site in job.job.sites] == [(f"a.cu:{line}", [name]) for line, name in sites]


@pytest.mark.nvcc
def test_every_kind_of_site_can_be_counted(project):
    project.write("a.cu", "\ufeff" + PROGRAM.replace("\n", "\r\n"))
    [job] = planned(project, "a.cu", *(edit for edits, _ in EDITS[:10] + EDITS[11:] for edit in edits)).jobs
    project.write("counted.cu", job.versions["counted"][str(project.folder / "a.cu")])
    project.compile("-c", "-DCUDA_REFACTOR_PRINTS_VISITS=1", "counted.cu")
    assert all(f"VISIT({number})" in project.read("counted.cu") for number in range(len(job.job.sites)))


def test_shielding_the_support_header_from_macros_changes_no_kernel(project):
    project.write("sizes.h", "#define Item int\n")
    project.write("a.cu", '#include "sizes.h"\n' + SIZED + LAUNCHER + "__global__ void other() {}\nint main() {}\n")
    [job] = own_jobs(project)
    assert b"push_macro" in job.versions["after"][str(project.folder / "a.cu")]
    assert [kernel.name for kernel in job.job.kernels] == ["pick"]


def test_a_new_error_handler_need_not_run(project):
    project.write("a.cu", PROGRAM)
    check = "    if (cudaGetLastError() != cudaSuccess) {\n        return 1;\n    }\n    second<<<"
    [job] = planned(project, "a.cu", ("    second<<<", check)).jobs
    assert [site.place for site in job.job.sites] == ["a.cu:22"]


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ("v = new int[n];", "v = n < 9 ? out : new int[n - 1];", 3),
        ("int *v = new int[n];", "int *v = out; if (n > 8) v = new int[n];", 2),
        ("int *v = new int[n];", "int *v = out; if (n > 8) v = new int[n / 2];", 3),
        ("out[2] = 2;", "out[2] = 2; if (n == 7) out[0] = stock.free;", 2),
        ("out[2] = 2;", "out[2] = 2; if (n != 7 && status == cudaSuccess) out[0] = 0;", 2),
        ("out[2] = 2;", "out[2] = 2; if (n == 7) CHECK(cudaFree(v));", 1),
    ],
)
def test_only_a_release_an_error_handler_or_the_old_allocation_need_not_run(project, old, new, count):
    project.write("a.cu", PROGRAM)
    [job] = planned(project, "a.cu", (old, new)).jobs
    assert len(job.job.sites) == count


@pytest.mark.parametrize(
    ("edit", "changes_host"),
    [
        (("x += i", "x -= i"), False),
        (("SCALE 2", "SCALE 3"), False),
        (("second<<<1,", "second<<<2,"), False),
        (("    clear(SIZE);\n    second<<<1,", "    second<<<2,"), True),
        (("SIZE 4", "SIZE 5"), True),
    ],
)
def test_a_launch_is_no_change_to_the_host(project, edit, changes_host):
    project.write("a.cu", "#define SIZE 4\n" + PROGRAM.replace("    second<<<", "    clear(SIZE);\n    second<<<"))
    [job] = planned(project, "a.cu", edit).jobs
    assert job.job.changes_host is changes_host
