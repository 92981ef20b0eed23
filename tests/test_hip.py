"""HIP gets the fixes that need no helper, and files whose kernels are not read are named."""

import os
import re
import shutil
import subprocess

import pytest

from .support import LAUNCHER, SIZED, SMALL

HIP = "#include <hip/hip_runtime.h>\n"
PAIR = """\
template <class T, int STEP> __global__ void pair(const T *in, T *out, int n) {
    extern __shared__ T low[];
    extern __shared__ T high[];
    low[hipThreadIdx_x] = in[hipThreadIdx_x];
    high[hipThreadIdx_x] = in[hipThreadIdx_x + n];
    __syncthreads();
    out[hipThreadIdx_x] = low[hipBlockDim_x - 1 - hipThreadIdx_x] + high[0];
}
"""


@pytest.mark.parametrize(
    "files",
    [
        {"a.cpp": HIP + SIZED + LAUNCHER},
        {"a.hip": SIZED + LAUNCHER},
        {"a.cu": f"#ifdef USE_ROCM\n{HIP}#endif\n{SIZED}{LAUNCHER}"},
        {"a.cu": f'#include "gpu.h"\n{SIZED}{LAUNCHER}', "gpu.h": '#include "hip/hip_runtime.h"\n'},
        {"k.h": SIZED, "a.cu": f'#include "k.h"\n{LAUNCHER}', "b.cpp": f'{HIP}#include "k.h"\n'},
    ],
)
def test_no_cuda_helper_reaches_hip_code(project, files):
    for name, text in files.items():
        project.write(name, text)
    result = project.analyse(unsafe=True)
    assert b"cuda_refactor" not in result.diff()
    assert ["this is HIP code" in finding.reason for finding in result.findings] == [True]


def test_a_hip_program_is_understood_whole_and_fixed(project):
    host = """\
void run(hipStream_t stream) {
    int *data;
    if (hipMalloc(&data, 64) != hipSuccess) return;
    hipLaunchKernelGGL(pick, dim3(4), dim3(64), 0, stream, data, data);
    hipFree(data);
    hipDriverGetVersion(data);
}
"""
    project.write("a.hip", HIP + SMALL + host)
    result = project.apply()
    assert [file.state for file in result.files] == ["ok"]
    assert "int v[4];" in project.read("a.hip")


@pytest.mark.parametrize(("name", "length"), [("a.cu", "int v[32];"), ("a.hip", "new int[warpSize];")])
def test_a_wavefront_is_not_taken_for_32_threads(project, name, length):
    project.write(name, SMALL.replace("4", "warpSize"))
    project.apply(unsafe=True)
    assert length in project.read(name)


@pytest.mark.parametrize("kernel", ["HIP_KERNEL_NAME(pair<float, 2>)", "(pair<float, 2>)"])
def test_a_carve_edits_the_launch_and_opts_in_to_nothing(project, kernel):
    launch = (
        f"void run(float *p, int n) {{\n    hipLaunchKernelGGL({kernel}, 1, n, n * sizeof(float), 0, p, p, n);\n}}\n"
    )
    project.write("a.cpp", HIP + PAIR + launch)
    result = project.apply()
    assert [(finding.rule, finding.status) for finding in result.findings] == [("carve-shared", "repair")]
    assert f"hipLaunchKernelGGL({kernel}, 1, n, 2 * n * sizeof(float), 0, p, p, n);" in project.read("a.cpp")


def test_a_carve_beyond_64_kb_is_declined(project):
    launch = "void run(float *p) { hipLaunchKernelGGL((pair<float, 2>), 1, 1024, 44096, 0, p, p, 1); }\n"
    project.write("a.cpp", HIP + re.sub(r"(low|high)\[(?!\])", r"\g<0>10000 + ", PAIR) + launch)
    (finding,) = project.analyse().findings
    assert finding.status == "declined"
    assert "more than a block has on AMD's GPUs" in finding.reason


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_hipcc_builds_the_patched_program_for_an_amd_gpu(project):
    launch = (
        "void run(float *p, int n) { hipLaunchKernelGGL((pair<float, 2>), 1, n, n * sizeof(float), 0, p, p, n); }\n"
    )
    project.write("a.hip", HIP + SMALL + PAIR + launch)
    assert project.outcomes() == [("local-array", "safe"), ("carve-shared", "repair")]
    project.apply()
    command = ["hipcc", "--offload-arch=gfx90a", "-c", "a.hip"]
    done = subprocess.run(command, cwd=project.folder, env=os.environ | {"HIP_PLATFORM": "amd"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_files_with_kernels_that_are_not_read_are_named(project):
    project.write("k.cu.in", SMALL)
    project.write("lib.rs", f'const CODE: &str = r#"{SMALL}"#;\n')
    project.write("notes.jl", "# __global__ has no meaning here\n")
    assert {project.folder.joinpath(file.path).name: file.problems for file in project.analyse().files} == {
        "k.cu.in": ("its kernels were skipped, because .in files are not read as CUDA",),
        "lib.rs": ("its kernels were skipped, because the strings of .rs files are not read as CUDA",),
    }
