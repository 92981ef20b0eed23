"""The instrumented build checks each form of access to a diff's own buffers. On the host, an overrun aborts."""

import signal
import subprocess

import pytest

from cuda_refactor.patch.read import read_diff

from ..support import FIXTURES
from .support import planned

HELPERS = """\
#include <algorithm>
#include <cstdlib>
#include <cstring>
#define BOTH __host__ __device__
struct Pair { int first, second; };
BOTH int peek(const int *from, int at, int scale = 0);
template <typename T> BOTH int relay(int at, T from[]) { return peek(from + 1, at - 1); }
BOTH int peek(const int *from, int at, int scale) { return from[at] * scale; }
BOTH int ignore(const Pair *pair) { return pair->second * 0; }
"""
USES = [
    "int v[SIZE] = {}; return peek(v, n) + peek(&n, 0);",
    "int v[SIZE] = {}; return relay(n, v);",
    "int v[2][SIZE] = {}; return peek(v[0], n);",
    "int v[SIZE] = {}; int *p = &v[1]; return p[2 - n] * 0;",
    "int v[SIZE] = {}; for (int *p = v; p <= v + n;) *p++ = 0; return 0;",
    "int v[SIZE] = {}, w[9] = {}; int *p; p = n ? v : w; return *(p + n) * 0;",
    "Pair v[SIZE] = {}; return ignore(v + n);",
    "int v[SIZE]; memset(v, 0, (n + 1) * sizeof(int)); return 0;",
    "int v[SIZE] = {}; std::reverse(v, v + n + 1); return 0;",
]


@pytest.mark.nvcc
def test_an_access_is_checked_against_its_buffer(project):
    """Each function stays within 4 elements if n is 3, and reaches one further if it is 4."""
    functions = "".join(f"BOTH int use{at}(int n) {{ {use} }}\n" for at, use in enumerate(USES))
    calls = " + ".join(f"(which == {at} ? use{at}(n) : 0)" for at in range(len(USES)))
    before, after = (functions.replace("SIZE", size) for size in "84")
    project.write(
        "a.cu",
        f"{HELPERS}{before}BOTH int use(int which, int n) {{ return {calls}; }}\n"
        "__global__ void k(int *out) { *out = use(*out, 3); }\n"
        "int main(int, char **words) { return use(atoi(words[1]), atoi(words[2])); }\n",
    )
    [job] = planned(project, "a.cu", (before, after)).jobs
    project.write("counted.cu", job.versions["counted"][str(project.folder / "a.cu")])
    project.compile("counted.cu", "-w", "-o", "counted")
    for at, use in enumerate(USES):
        statuses = [subprocess.run([project.folder / "counted", str(at), n]).returncode for n in "34"]
        assert statuses == [0, -signal.SIGABRT], use


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("wrong-halo-lost-in-dynamic-shared", "INDEX(CUDA_REFACTOR_DYNAMIC(tile), (tile), lane - 1)"),
        ("wrong-masked-read-past-shared-array", "INDEX(CUDA_REFACTOR_ARRAY(words), (words), lane + 1)"),
        ("right-heap-to-workspace", "WORKSPACE(room), (CUDA_REFACTOR_IN_GRID * (sizeof ( int ) * n)), (sizeof"),
        (
            "wrong-sentinel-falls-into-next-slice",
            "+ 0 + (sizeof ( int ) * ( n + 1 ))), (sizeof ( int ) * n), keys + n)",
        ),
        ("wrong-carved-array-reads-into-next", "DYNAMIC(keys), keys), weights), (keys), t + 1)"),
    ],
)
def test_what_only_a_gpu_can_run_has_its_check(project, name, check):
    folder = FIXTURES / "verdicts" / name
    [change] = read_diff((folder / "p.diff").read_bytes(), folder)
    project.write("a.cu", change.before)
    [job] = planned(project, "a.cu", (change.before.decode(), change.after.decode())).jobs
    assert check in job.versions["counted"][str(project.folder / "a.cu")].decode()
