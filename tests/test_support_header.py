"""The header that patches add: what it holds, where it compiles, and trees that already have one."""

import subprocess

import pytest

from cuda_refactor.project.toolkit import find_nvcc
from cuda_refactor.rewrite.support import PARTS, SUPPORT_HEADER, missing_text, parts_for

from .support import LAUNCHER, SIZED

RELEASED = (
    "#pragma once\nnamespace cuda_refactor { template <typename Item> Item *aligned(void *); struct Workspace; }\n"
)


def test_it_holds_only_what_the_patch_uses(project):
    project.make_application()
    project.write("a.cu", SIZED + LAUNCHER)
    project.apply()
    header = project.read(SUPPORT_HEADER)
    assert "struct Plan" in header and not any(name in header for name in ("Strided", "max_of", "arena_from_bytes"))
    assert max(map(len, missing_text(PARTS, "").splitlines())) <= 120


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_later_fix_appends_to_it_and_keeps_the_users_edits(project, line_end):
    earlier = missing_text(parts_for("cuda_refactor::max_of"), "") + "// Checked by hand.\n"
    path = project.write(SUPPORT_HEADER, earlier.replace("\n", line_end))
    project.write("a.cu", f'#include "{SUPPORT_HEADER}"\n{SIZED}{LAUNCHER}')
    assert [finding.status for finding in project.apply().findings] == ["safe"]
    header = project.read(SUPPORT_HEADER)
    assert header.startswith(earlier) and header.count("struct Scratch") == header.count("long long max_of") == 1
    assert path.read_bytes() == header.replace("\n", line_end).encode()
    assert project.analyse().files[0].problems == ()


def test_the_released_header_is_left_alone(project):
    project.write("cuda_refactor.cuh", RELEASED)
    project.write("a.cu", f'#include "cuda_refactor.cuh"\n{SIZED}{LAUNCHER}')
    assert [finding.status for finding in project.apply().findings] == ["safe"]
    assert project.read("cuda_refactor.cuh") == RELEASED


@pytest.mark.nvcc
def test_a_patched_class_still_builds_as_plain_cpp(project):
    project.write(
        "row.h",
        "#ifdef __CUDACC__\n#define BOTH __host__ __device__\n#else\n#define BOTH\n#endif\n"
        "struct Row { int *at; BOTH Row(int n) { at = new int[n](); } BOTH ~Row() { delete[] at; } };\n",
    )
    kernel = "__global__ void pick(int *in, int *out, int n) { Row row(n); *out = row.at[*in]; }\n"
    project.write("a.cu", f'#include "row.h"\n{kernel}{LAUNCHER}')
    project.write("host.cpp", '#include "row.h"\nint main() { Row row(4); return row.at[3]; }\n')
    project.apply()
    assert "on_heap" in project.read("row.h")
    subprocess.run(["c++", "-std=c++11", "host.cpp", "-o", "host"], cwd=project.folder, check=True)
    assert subprocess.run(["./host"], cwd=project.folder).returncode == 0


EVERY_HELPER = """
using namespace cuda_refactor;
extern "C" __global__ void uses_all(float *out, int n, Arena arena) {
    Arena other = arena_from_bytes(stack_room(), true);
    Scratch scratch(arena), inner(scratch), unused(other);
    Alternating turns(scratch);
    float *a = scratch.take<float>((size_t)n), (*b)[3] = make<float[3]>(inner.reset(), 4);
    double *c = make<double>(OrNew(&turns.keeping(a)), (size_t)max_of(n, div_or_zero(9, n)));
    Strided<int> d(scratch, 4, true);
    specialize([&] { *out = a[n] + b[1][n] + (float)d[n] + (float)d[1u]; }, a, after(a, 9, b), d);
    if (is_on_heap(c) && !in_arena(scratch, align_up<double>(a))) delete[] c;
}
"""
LAUNCHES = """
void run(float *out, int *n) {
    const Plan plan(uses_all, (need<float>(device_value(n)) + need<double>(2, 3, 16)) | NoShared, 4, 64);
    uses_all<<<4, 64, plan.shared_bytes>>>(out, 1, plan.arena());
    uses_all<<<4, 64, opt_in_shared(uses_all, scratch_bytes(uses_all, need<int>(9), 4, 64))>>>(out, 1, Arena());
    cudaLaunchConfig_t config = {};
    cudaLaunchKernelEx(WithBytes(&config, plan.shared_bytes), uses_all, out, 1, plan.arena());
}
"""


@pytest.mark.nvcc
def test_it_compiles_without_a_warning(project):
    project.write("a.cu", 'extern "C" {\n' + missing_text(PARTS, "") + "}\n" + EVERY_HELPER + LAUNCHES)
    flags = ["-std=c++11", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Wconversion,-Wshadow,-Werror"]
    done = subprocess.run([*find_nvcc(), *flags, "-c", "a.cu"], cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
