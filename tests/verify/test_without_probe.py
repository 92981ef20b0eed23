"""Whole trials of programs that run on the host, which only their output can judge."""

import pytest

from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.runtime.runner import batch
from cuda_refactor.runtime.runner.machine import Gpu
from cuda_refactor.verify.subject import Subject
from cuda_refactor.verify.verifier import verify

from .support import change

pytestmark = pytest.mark.nvcc

PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#define __global__
int result;
__global__ void total(int n) {
    if (n > 100) n = -1;
    result = n * (n + 1) / 2;
}
int main() { MAIN }
"""
WRITES = 'total(9); fprintf(fopen("result.txt", "a"), "%d\\n", result);'
RIGHT, WRONG = ("n * (n + 1)", "(n + 1) * n"), ("(n + 1)", "(n - 1)")


@pytest.fixture
def judged(project, monkeypatch):
    monkeypatch.setattr(batch, "find_gpu", lambda: Gpu("a test", 90))
    monkeypatch.setenv("CUDA_REFACTOR_CUPTI", str(project.folder))

    def judge(main, edit, program="./app"):
        project.write("a.c", PROGRAM.replace("MAIN", main))
        project.write("lock", "")
        options = VerifySettings(build=f"gcc a.c -o built && mv built {program}", run=program, sanitize=False)
        result = project.analyse(verify=options)
        changes = (change(project, "a.c", edit),)
        [judgement] = verify(Subject(result.tree, changes, result.settings, project.folder, is_from_rules=True))
        assert sorted(path.name for path in project.folder.iterdir()) == ["a.c", "lock"]
        return f"{judgement.verdict}: {judgement.cause}"

    return judge


@pytest.mark.parametrize(
    ("main", "edit", "outcome"),
    [
        (WRITES, RIGHT, "verified: the same output (device memory was not compared)"),
        (WRITES, WRONG, "different: line 1 of the file result.txt was '45' and is '36'"),
        (WRITES, ("-1", "-2"), "inconclusive: no run reached the change at a.c:8"),
        ('total(9); puts("n = 9");', WRONG, "inconclusive: device memory could not be read, and the output does not"),
        (WRITES + "abort();", RIGHT, "inconclusive: the original fails with "),
        ('if (mkdir("out", 0700) || remove("lock")) return 1;' + WRITES, RIGHT, "verified"),
        ('srand(time(0)); total(9); printf("%d %d", time(0) == 1700000000 ? result : 0, rand());', RIGHT, "verified"),
    ],
    ids=["right", "wrong", "not reached", "no result printed", "crash", "leaves traces", "seeded by the time"],
)
def test_the_output_decides(judged, main, edit, outcome):
    assert judged(main, edit).startswith(outcome)


def test_a_build_outside_the_copy_proves_nothing(judged):
    assert "the copies all run what was built last" in judged(WRITES, WRONG, "../../shared")
