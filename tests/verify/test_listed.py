"""The kinds of change that runs can prove in a diff of the user's."""

import re
import signal
import subprocess
from types import SimpleNamespace

import pytest

from cuda_refactor.patch.diff import FileChange
from cuda_refactor.patch.read import read_diff
from cuda_refactor.project.source import SourceFile
from cuda_refactor.runtime.runner.process import Outcome
from cuda_refactor.runtime.runner.sanitizer import sanitize
from cuda_refactor.verify.changes.listed.program import needs_clean_sanitizer, unlisted_changes
from cuda_refactor.verify.changes.outline import Outline
from cuda_refactor.verify.own_patch import with_rules_proof
from cuda_refactor.verify.subject import Subject

from ..support import FIXTURES, SMALL
from .programs import edited
from .support import own_jobs, planned
from .test_patches import RIGHT

PROGRAM = """\
#define WIDTH 4
struct Counter { int at = 0; __device__ void reset() { at = 0; } };
__device__ int slot(int t) { return t ^ 1; }
__device__ int square(int x) { return x * x; }
__device__ int peek(const int *data, int at) { return data[at]; }
__global__ void exchange(const int *in, int *data, int *flag, int n) {
    __shared__ int tile[64];
    int t = blockIdx.x * blockDim.x + threadIdx.x, next = t, fixed[WIDTH], *v = new int[4];
    if (!v) return;
    if (t >= n) return;
    Counter counter;
    counter.reset();
    for (int i = 0; i < WIDTH; i++) fixed[i] = v[i] = in[t + i];
    if (t < 8) next++;
    tile[threadIdx.x] = square(v[0]) + fixed[1];
    data[t * 2 + 1] = v[1];
    atomicExch(flag, 1);
    __syncthreads();
    data[slot(t)] = tile[0] + peek(data, next);
    delete[] v;
}
__global__ void copy(const int *in, int *out) { int t = blockIdx.x * blockDim.x + threadIdx.x; out[t] = in[t]; }
int main() {
    int n = 64;
    int blocks = 2;
    size_t bytes = 0;
    {
        Lock lock(mutex);
        exchange<<<1, 64, bytes>>>(in, data, flag, n);
    }
#ifdef CHECK
    check(data);
#endif
    copy<<<blocks, 32>>>(in, data);
}
"""
_WORKSPACE = ("int n) {", "int n, int *room) {"), ("flag, n);", "flag, n, room);"), ("    delete[] v;\n", "")
_ALLOCATED = "    size_t bytes", "    int *room;\n    cudaMalloc(&room, n * 16);\n    size_t bytes"
LISTED = {
    "off the heap": [("*v = new int[4]", "v[4]"), ("    if (!v) return;\n", ""), ("    delete[] v;\n", "")],
    "a new constant": [
        *(("*v = new int[4]", "v[ROOM]"), ("    delete[] v;\n", "")),
        ("#define WIDTH", "#include <cstring>\n#define ROOM (2 * 4)\n#define WIDTH"),
    ],
    "a workspace": [*_WORKSPACE, _ALLOCATED, ("#ifdef", "    cudaFree(room);\n#ifdef"), ("new int[4]", "room + t * 4")],
}
UNLISTED = {
    "other arithmetic": ([("out[t] = in[t]", "out[t] = square(in[t])")], "`out [ t ] = in [ t ] ;` becomes"),
    "a change in a helper": ([("t ^ 1", "t ^ 32")], "more of `slot`"),
    "another read of an input": ([("in[t + i]", "in[t + i + 1]")], "more of `exchange`"),
    "a new barrier": ([("    atomicExch", "    __syncthreads();\n    atomicExch")], "more of `exchange`"),
    "a promise": ([("int *data, int *flag", "int *__restrict__ data, int *flag")], "a parameter changes"),
    "bytes that nothing checks": ([("bytes = 0", "bytes = n * sizeof(int)")], "more of `main`"),
    "another grid": ([("blocks = 2", "blocks = 1"), ("blocks, 32", "blocks, 64")], "more of `main`"),
    "another stream": ([("bytes>>>", "bytes, stream>>>")], "more of `main`"),
    "a shorter lock": ([("(mutex);\n", "(mutex);\n    }\n    {\n")], "more of `main`"),
    "a workspace that is not freed": ([*_WORKSPACE, _ALLOCATED, ("new int[4]", "room + t * 4")], "no workspace"),
    "a moved directive": (
        [("    check(data);\n#endif\n", "    check(data);\n"), ("(in, data);\n", "(in, data);\n#endif\n")],
        "more of `main`",
    ),
    "another constant": ([("WIDTH 4", "WIDTH 8")], "outside its functions"),
    "a macro for the toolkit": ([("#define WIDTH", "#define NDEBUG 1\n#define WIDTH")], "NDEBUG"),
    "another header": ([("#define WIDTH", "#include <cmath>\n#define WIDTH")], "outside its functions"),
    "an overload": (
        [("__device__ int square", "__device__ int slot(long t) { return 0; }\n__device__ int square")],
        "adds, removes or moves a function",
    ),
}
CAUGHT_BY_RUNS = {
    *("carved-array-reads-into-next", "helper-overruns-a-row", "overrun-after-memcheck-stopped", "overrun-in-helper"),
    *("overrun-second-dimension", "sentinel-dropped-but-read"),
    *("sentinel-falls-into-next-slice", "shared-helper-overruns-on-host", "shared-overrun-in-helper"),
    *("terminator-beside-switch", "workspace-in-2d-block-from-settings", "workspace-one-row-short"),
    *("workspace-row-by-shadowed-index", "workspace-rows-overlap"),
    *("fusion-changes-printed-count", "new-leak-behind-old-leak"),
    *("function-pointer-reads-end", "late-overrun-before-device-reset", "max-of-empty-tail", "overrun-only-in-graph"),
    *("rounding-changes-printed-rate", "rounding-flips-printed-word", "rows-overlap-in-late-launch"),
    *("successor-of-minimum", "workspace-freed-in-debug-macro", "workspace-leaks-by-exception"),
    "workspace-freed-under-ifdef",
}


def unlisted(before, after):
    header = SourceFile("case.h", (FIXTURES / "case.h").read_text())
    outlines = (Outline([header, SourceFile("a.cu", text)]) for text in (before, after))
    return [each.text for each in unlisted_changes(*outlines)]


@pytest.mark.parametrize("name", LISTED)
def test_a_listed_change(name):
    assert unlisted(PROGRAM, edited(PROGRAM, *LISTED[name])) == []


@pytest.mark.parametrize("name", UNLISTED)
def test_an_unlisted_change(name):
    edits, cause = UNLISTED[name]
    assert cause in " ".join(unlisted(PROGRAM, edited(PROGRAM, *edits)))


def test_the_right_patches_are_listed():
    assert [name for name, each in RIGHT.items() if not each.is_repair and unlisted(each.before, each.after)] == []


@pytest.mark.parametrize("folder", sorted((FIXTURES / "verdicts").iterdir()), ids=lambda folder: folder.name)
def test_a_wrong_diff_that_equal_runs_hide_is_unlisted(folder):
    [change] = read_diff((folder / "p.diff").read_bytes(), folder)
    is_listed = folder.name.startswith("right") or folder.name.removeprefix("wrong-") in CAUGHT_BY_RUNS
    assert bool(unlisted(change.before.decode(), change.after.decode())) != is_listed


def test_only_the_rules_own_text_has_their_proof(project):
    kernel = "__global__ void k(int *data) { int *v = make(); v[0] = 1, v[1] = 2; *data = v[data[1]]; delete[] v; }\n"
    project.write("a.cu", "static __device__ int *make() { return new int[2]; }\n" + kernel + "int main() {}\n")
    own = project.analyse()
    [change] = own.changes
    assert unlisted(change.before.decode(), change.after.decode()) and not own_jobs(project)[0].job.gaps
    for after, is_own in ((change.after, True), (change.after.replace(b"= 2", b"= 3"), False)):
        given = Subject(own.tree, (FileChange(change.path, change.before, after),), own.settings, project.folder)
        assert with_rules_proof(given).is_from_rules == is_own


def test_a_job_carries_what_is_unlisted(project):
    project.write("a.cu", SMALL + "int main() { run(); }\n")
    assert "more of `main`" in planned(project, "a.cu", ("run();", "run(), run();")).jobs[0].job.gaps[0].text


@pytest.mark.parametrize(
    ("name", "needs"),
    [("wrong-race-behind-old-report", True), ("wrong-overrun-after-memcheck-stopped", True), ("right-padding", False)],
)
def test_new_shared_memory_or_a_workspace_needs_a_clean_sanitizer(name, needs):
    folder = FIXTURES / "verdicts" / name
    [change] = read_diff((folder / "p.diff").read_bytes(), folder)
    outlines = (Outline([SourceFile.from_bytes("a.cu", data)]) for data in (change.before, change.after))
    assert needs_clean_sanitizer(*outlines) == needs


@pytest.mark.nvcc
@pytest.mark.parametrize(("count", "status"), [(4, 0), (5, -signal.SIGABRT)])
def test_the_instrumented_build_checks_a_new_array_on_the_host_too(project, count, status):
    helper = "__host__ __device__ int last(int n) { int *v = new int[n]; v[n - 1] = 0; return v[n - 1]; }\n"
    project.write("a.cu", helper + f"int main() {{ return last({count}); }}\n")
    [job] = planned(project, "a.cu", ("*v = new int[n]", "v[4]")).jobs
    project.write("counted.cu", job.versions["counted"][str(project.folder / "a.cu")])
    project.compile("counted.cu", "-o", "counted")
    assert subprocess.run([project.folder / "counted"]).returncode == status


def test_a_limited_racecheck_gives_each_kernel_a_run(tmp_path):
    commands = []
    runner = SimpleNamespace(
        execute=lambda _, prefix, __: (commands.append(" ".join(prefix)) or Outcome(0, b"", b""), {})
    )
    job = SimpleNamespace(kernels=[SimpleNamespace(name="first"), SimpleNamespace(name="second")])
    sanitize(
        runner, SimpleNamespace(job=job, root=tmp_path / "tree", machine=SimpleNamespace(sanitizer="")), "racecheck", 64
    )
    assert [re.findall(r"kns=(\w+) --launch-count (\d+)", each) for each in commands] == [
        [("first", "64")],
        [("second", "64")],
    ]
