"""The edge cases of running-reduction give the same values on the CPU before and after their rewrite."""

import re

import pytest

from .cpu.programs import needs_cpu
from .support import FIXTURES

MAIN = """
__global__ void call_all() {
    int in[8], out[8] = {};
    for (int pass = 0; pass < 90; pass++) {
        for (int i = 0; i < 8; i++) in[i] = (pass * 7 + i * i * 5) % 19 - 9;
        CALLS
    }
}
int main() { call_all<<<1, 1>>>(); }
"""


def values(project, name):
    source = project.read(name)
    functions = re.findall(r"int (\w+)\(const int \*in, int \*out", source)
    call = 'printf("{0} %d\\n", {0}(in, out, pass % 9)); printf("out %d %d\\n", out[0], out[1]);'
    calls = "".join(map(call.format, functions))
    project.write("whole.cu", source + MAIN.replace("CALLS", calls))
    outcome = project.run_on_cpu("whole.cu")
    (project.folder / "whole.cu").unlink()
    assert outcome.fault == ""
    return outcome.output.splitlines()


@pytest.mark.parametrize("before", ["", "*failed = 0; __syncthreads();"])
def test_a_flag_that_any_thread_may_raise_is_not_written_back(project, before):
    project.write(
        "a.cu",
        """__global__ void check(const int *in, char *failed) {
    BEFORE
    int v[8];
    for (int i = 0; i < 8; i++) v[i] = in[threadIdx.x + i];
    for (int i = 0; i < 8; i++)
        if (v[i] < 0) *failed = 1;
}
""".replace("BEFORE", before),
    )
    assert project.outcomes() == []


@pytest.mark.parametrize(
    ("parameters", "low", "high", "status"),
    [
        ("int *a, int *b", "*a", "*b", "review"),
        ("int *__restrict__ a, int *__restrict__ b", "*a", "*b", "safe"),
        ("Packed *p", "p->low", "p->high", "safe"),
        ("Packed *p", "p->low", "p->level", "declined"),
    ],
)
def test_two_results_in_memory(project, parameters, low, high, status):
    project.write(
        "a.cu",
        f"""struct Packed {{ int low, high, level : 4; }};
__device__ void extent(const int *in, int n, {parameters}) {{
    int v[8];
    for (int i = 0; i < n; i++) v[i] = in[i];
    {low} = v[0];
    {high} = v[0];
    for (int i = 1; i < n; i++) {{ {low} = min({low}, v[i]); {high} = max({high}, v[i]); }}
}}
""",
    )
    assert project.outcomes() == [("running-reduction", status)]


@needs_cpu
@pytest.mark.parametrize(("fixture", "line"), [("edges", "empty_in_a_helper 9"), ("kernels", "helper_with_a_guard -1")])
def test_values_stay_the_same(project, fixture, line):
    name = project.add_fixture(FIXTURES / "running-reduction" / f"{fixture}.cu")
    before = values(project, name)
    assert project.apply(name).changes
    assert line in before
    assert values(project, name) == before
