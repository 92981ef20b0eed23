"""Generated kernels must print the same before and after their rewrite."""

import os
import shutil
import subprocess

import pytest

from .generated import functions, gpu_program, host_main
from .support import FIXTURES

HOST_SEEDS = range(int(os.environ.get("HOST_SEEDS", "2")))
COUNT = 80


def run_on_host(project):
    project.write("host.txt", project.read("a.cu") + host_main(COUNT))
    flags = [
        "-w",
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        "-D__device__=",
        "-D__align__(n)=alignas(n)",
    ]
    subprocess.run(["g++", *flags, "-xc++", "host.txt", "-o", "host"], cwd=project.folder, check=True)
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.check_output(["./host"], cwd=project.folder, env=environment, text=True).splitlines()


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("seed", HOST_SEEDS)
def test_on_the_host_under_sanitizers(project, seed):
    project.write("a.cu", functions(seed, COUNT))
    before = run_on_host(project)
    result = project.apply("a.cu")
    assert sum(finding.status == "safe" for finding in result.findings) > COUNT // 5
    assert not [finding.reason for finding in result.findings if "withdrawn" in finding.reason]
    assert {line.split()[0] for line in set(before) ^ set(run_on_host(project))} == set()
    assert not project.analyse("a.cu").changes


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(100, 114))
def test_on_a_gpu(project, seed):
    shutil.copy(FIXTURES / "case.h", project.folder)
    project.write("a.cu", gpu_program(seed, COUNT))
    before = project.run("a.cu")
    rewritten = {finding.function for finding in project.apply("a.cu").findings if finding.status == "safe"}
    print(f"rewritten: {len(rewritten)} of {COUNT}")
    assert before[0] == 0 and len(rewritten) > COUNT // 3
    assert project.run("a.cu") == before
