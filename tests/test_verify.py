import json
import sys
from pathlib import Path

import pytest

from cuda_refactor.verify.compare import Verdict, compare
from cuda_refactor.verify.gpu import gpu_name
from cuda_refactor.verify.process import Outcome, run

from .support import FIXTURES, LAUNCHER, SIZED, SMALL

PRINTS = Outcome(0, b"1\n2\n", b"")


@pytest.mark.parametrize(
    ("original", "patched", "again", "has_repair", "verdict", "cause"),
    [
        (PRINTS, PRINTS, PRINTS, False, Verdict.VERIFIED, "the same"),
        (PRINTS, Outcome(0, b"1\n3\n", b""), PRINTS, False, Verdict.DIFFERENT, "line 2 of stdout was '2' and is '3'"),
        (PRINTS, Outcome(1, b"", b""), PRINTS, True, Verdict.DIFFERENT, "from 0 to 1"),
        (PRINTS, Outcome(None, b"", b""), PRINTS, False, Verdict.DIFFERENT, "out of time"),
        (PRINTS, Outcome(0, b"3\n", b""), PRINTS, True, Verdict.INCONCLUSIVE, "a repair"),
        (PRINTS, Outcome(0, b"3\n", b""), Outcome(0, b"4\n", b""), False, Verdict.INCONCLUSIVE, "on each run"),
        (Outcome(0, b"", b""), Outcome(0, b"", b""), PRINTS, False, Verdict.INCONCLUSIVE, "prints nothing"),
        (Outcome(1, b"x", b""), Outcome(1, b"x", b""), PRINTS, False, Verdict.INCONCLUSIVE, "both versions fail"),
    ],
)
def test_verdicts(original, patched, again, has_repair, verdict, cause):
    found, said = compare(original, patched, lambda: again, has_repair, "a GPU")
    assert found is verdict
    assert cause in said


def test_stdin_is_closed_and_a_hang_ends():
    assert run([sys.executable, "-c", "import sys; print(len(sys.stdin.read()))"], Path(), 60).stdout == b"0\n"
    assert run([sys.executable, "-c", "while True: pass"], Path(), 0.2).status is None


def verdicts(done):
    return [(program["verdict"], program["cause"]) for program in json.loads(done.stdout)["programs"]]


@pytest.mark.nvcc
def test_a_program_of_several_files_builds(project):
    project.write("pick.cu", SIZED)
    project.write("main.cu", "__global__ void pick(const int *, int *, int);\n" + LAUNCHER + "int main() {}\n")
    done = project.cli("verify", "pick.cu", "--format", "json")
    [(verdict, cause)] = verdicts(done)
    assert (done.returncode, verdict) == (3, "inconclusive")
    assert ("prints nothing" if gpu_name() else "no GPU") in cause
    assert project.read("pick.cu") == SIZED


@pytest.mark.nvcc
def test_a_patch_that_does_not_build_is_refuted(project):
    project.write("a.cu", SMALL)
    project.write("bad.diff", project.analyse().diff().replace(b"+    int v[4];", b"+    int w[4];"))
    done = project.cli("verify", "a.cu", "--patch", "bad.diff", "--format", "json")
    [(verdict, cause)] = verdicts(done)
    assert (done.returncode, verdict) == (1, "different")
    assert "does not build" in cause


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("program", "status"),
    [("const-value-init", 0), ("slice-median", 0), ("min-through-helper", 0), ("carve-two-arrays", 3)],
)
def test_each_rewrite_on_a_gpu(project, program, status):
    done = project.cli("verify", project.add_fixture(FIXTURES / "programs" / f"{program}.cu"))
    assert done.returncode == status
    assert (b"a repair changes the results" if status else b": verified: ") in done.stdout


@pytest.mark.gpu
def test_a_broken_patch_is_refuted_on_a_gpu(project):
    name = project.add_fixture(FIXTURES / "programs" / "min-through-helper.cu")
    project.write("bad.diff", project.analyse(name).diff().replace(b"if (value < best)", b"if (!(value >= best))"))
    done = project.cli("verify", name, "--patch", "bad.diff")
    assert done.returncode == 1
    assert b": different: line 1 of stdout" in done.stdout
