"""On a GPU: the tool's own patches, through drivers, real builds, bundles and `apply --verify`."""

import json
import shutil
import subprocess
import sys

import pytest

from ..support import FIXTURES, LAUNCHER, SIZED, SMALL
from .programs import FIXED_ARRAYS, LIBRARY, LOCAL, SIZE_IN_MEMORY
from .surroundings import PRINTS_RESULTS

pytestmark = pytest.mark.gpu

MAIN = """\
#include "case.h"
void run(int *data, int n);
int main(int argc, char **argv) { run(device_input<int>(4096), atoi(argv[1])); }
"""
KERNEL = """\
__global__ void rotate(int *data, int n) {
    int *v = new int[n];
    for (int i = 0; i < n; i++) v[i] = data[threadIdx.x] + i * STEP;
    data[threadIdx.x] = v[data[threadIdx.x] % n];
    delete[] v;
}
void run(int *data, int n) { rotate<<<1, 64>>>(data, n); }
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES native)
project(sample CUDA)
add_executable(sample main.cu src/kernel.cu)
target_compile_definitions(sample PRIVATE STEP=3)
enable_testing()
add_test(NAME small COMMAND sample 9)
add_test(NAME large COMMAND sample 300)
"""
TEMPLATE = """\
namespace filters {
template <typename T> __global__ void middle(const T *in, T *out, int n, int count) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= count) return;
    T *v = new T[n];
    for (int i = 0; i < n; i++) v[i] = in[t + i];
    out[t] = v[t % n] - v[n / 2];
    delete[] v;
}
template <typename T> void run(const T *in, T *out, int n, int count, cudaStream_t stream) {
    const int threads = 128;
    middle<T><<<(count + threads - 1) / threads, threads, 0, stream>>>(in, out, n, count);
}
template void run<double>(const double *, double *, int, int, cudaStream_t);
}
"""
SHORT_LAUNCH = """\
__global__ void mirror(const int *in, int *out) {
    extern __shared__ int row[];
    row[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = row[blockDim.x - 1 - threadIdx.x];
}
void run(int *in, int *out, int threads) { mirror<<<1, threads, threads>>>(in, out); }
"""
EXTENSION = KERNEL.replace("STEP", "3").replace("void run(", 'extern "C" void run(')
PYTHON_TEST = """\
import ctypes, random, numpy, torch
data = torch.randint(99, (64,), dtype=torch.int32, device="cuda") + int(9 * abs(torch.randn(1)))
data += random.randrange(99) + int(numpy.random.randint(99)) + int(numpy.random.default_rng().integers(99))
ctypes.CDLL("./kernel.so").run(ctypes.c_void_p(data.data_ptr()), 9)
print(data.sum().item())
"""
PYTHON_BUILD = "nvcc -arch=native -shared -Xcompiler -fPIC a.cu -o kernel.so"
WITHOUT_MAIN = {
    "fixed arrays that large sizes overrun": (FIXED_ARRAYS, [], "verified"),
    "no launch": (SMALL, [], "verified"),
    "no launch, slices": (SIZED, ["--unsafe"], "verified"),
    "no launch, a size in memory": (SIZE_IN_MEMORY, ["--unsafe"], "verified"),
    "a launch": (SIZED + LAUNCHER, [], "verified"),
    "a workspace": (SIZED + LAUNCHER, ["--select", "workspace"], "verified"),
    "a struct": (LIBRARY.before, [], "verified"),
    "a template": (TEMPLATE, ["--unsafe"], "verified"),
    "a repair": (SHORT_LAUNCH, [], "repaired"),
}


def verified(project, *arguments):
    shutil.copy(FIXTURES / "case.h", project.folder)
    done = project.cli("verify", "--format", "json", *arguments)
    print(done.stdout.decode(), done.stderr.decode())
    [judgement] = json.loads(done.stdout)["programs"]
    return judgement


@pytest.mark.parametrize("name", WITHOUT_MAIN)
def test_a_generated_driver(project, name):
    text, options, verdict = WITHOUT_MAIN[name]
    project.write("a.cu", text)
    assert verified(project, "a.cu", *options)["verdict"] == verdict


def test_pinned_arguments_are_what_the_driver_passes(project):
    project.write("a.cu", SIZED + LAUNCHER)
    project.write("cuda-refactor.toml", "[verify.arguments.pick]\nn = [5000, 6000]\n")
    [kernel] = verified(project, "a.cu")["kernels"]
    assert {shape["shape"].rpartition("n = ")[2] for shape in kernel["shapes"]} == {"5000", "6000"}


@pytest.mark.parametrize(
    "options",
    [
        ["--build", "make", "--run", "./sample 40"],
        ["--build", "cmake -B build && cmake --build build", "--run", "ctest --test-dir build"],
        ["-p", ".", "--run", "{program} 40"],
    ],
    ids=["make", "cmake", "database"],
)
def test_a_real_build(project, options):
    if "cmake" in options[1] and not shutil.which("cmake"):
        pytest.skip("needs cmake")
    project.write("main.cu", MAIN)
    project.write("src/kernel.cu", KERNEL)
    project.write("CMakeLists.txt", CMAKE)
    project.write("Makefile", "sample: main.cu src/kernel.cu\n\tnvcc -DSTEP=3 $^ -o $@\n")
    entry = {"directory": ".", "file": "src/kernel.cu", "command": "nvcc -DSTEP=3 -O2 -c src/kernel.cu -o kernel.o"}
    project.write("compile_commands.json", json.dumps([entry]))
    judgement = verified(project, *options, "-DSTEP=3" if options[0] == "--build" else "-DUNUSED")
    [kernel] = judgement["kernels"]
    assert (judgement["verdict"], kernel["kernel"]) == ("verified", "rotate")
    assert kernel["before"]["milliseconds"] > 0 and kernel["after"]["registers"] > 0
    assert not (project.folder / "sample").exists()


def test_unseeded_python_tests_prove_a_patch(project):
    if subprocess.run(["python3", "-c", "import torch"], capture_output=True).returncode:
        pytest.skip("needs PyTorch")
    project.write("a.cu", EXTENSION)
    project.write("check.py", PYTHON_TEST)
    assert verified(project, "--build", PYTHON_BUILD, "--run", "python3 check.py")["verdict"] == "verified"


def test_a_shrunken_block_is_flagged(project):
    shutil.copy(FIXTURES / "case.h", project.folder)
    project.write("a.cu", LOCAL.before)
    project.write("b.cu", LOCAL.after.replace("void tally", "void __launch_bounds__(256) tally"))
    made = subprocess.run(
        ["diff", "-u", "-L", "a/a.cu", "-L", "b/a.cu", "a.cu", "b.cu"], cwd=project.folder, capture_output=True
    )
    project.write("a.diff", made.stdout)
    [kernel] = verified(project, "--patch", "a.diff")["kernels"]
    assert kernel["warnings"] == ["its largest possible block shrank from 1024 to 256 threads"]


def test_a_bundle_runs_by_itself(project, tmp_path_factory):
    shutil.copy(FIXTURES / "case.h", project.folder)
    project.write("a.cu", PRINTS_RESULTS.before)
    assert project.cli("verify", "--bundle", "bundle").returncode == 0
    elsewhere = shutil.move(project.folder / "bundle", tmp_path_factory.mktemp("elsewhere"))
    assert subprocess.run([sys.executable, "-S", "run.py"], cwd=elsewhere).returncode == 0
    assert verified(project, "--results", elsewhere)["verdict"] == "verified"
    assert project.cli("apply", "--results", elsewhere).returncode == 0
    assert "new int" not in project.read("a.cu")


def test_apply_writes_only_what_was_proven(project):
    shutil.copy(FIXTURES / "case.h", project.folder)
    project.write("a.cu", LOCAL.before + SMALL)
    done = project.cli("apply", "--verify", "a.cu", "--run", "{program}")  # so no driver runs `pick`
    print(done.stderr.decode())
    assert done.returncode == 3
    assert "new int[BINS]" not in project.read("a.cu")
    assert project.read("a.cu").endswith(SMALL)
