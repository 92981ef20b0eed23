"""The edge cases of running-reduction give the same values on the host before and after their rewrite."""

import re
import shutil
import subprocess

import pytest

from .support import FIXTURES

MAIN = """
#include <cstdio>
int main() {
    int in[8], out[8] = {};
    for (int pass = 0; pass < 90; pass++) {
        for (int i = 0; i < 8; i++) in[i] = (pass * 7 + i * i * 5) % 19 - 9;
        CALLS
    }
}
"""


def values(project, name):
    source = project.read(name)
    functions = re.findall(r"int (\w+)\(const int \*in,", source)
    calls = "".join(f'printf("{each} %d\\n", {each}(in, out, pass % 9));' for each in functions)
    project.write("host.txt", source + MAIN.replace("CALLS", calls))
    subprocess.run(["g++", "-w", "-D__device__=", "-xc++", "host.txt", "-o", "host"], cwd=project.folder, check=True)
    return subprocess.check_output(["./host"], cwd=project.folder, text=True).splitlines()


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_values_stay_the_same(project):
    name = project.add_fixture(FIXTURES / "running-reduction" / "edges.cu")
    before = values(project, name)
    assert project.apply(name).changes
    assert "empty_in_a_helper 9" in before
    assert values(project, name) == before
