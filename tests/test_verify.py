"""The command, its bundles and its runner, as far as they go without a GPU."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from cuda_refactor.project.toolkit import find_nvcc
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.runtime.runner import main as runner
from cuda_refactor.runtime.runner.machine import Gpu, Machine, ProbeError
from cuda_refactor.runtime.runner.process import run
from cuda_refactor.verify.gpu import gpu_name
from cuda_refactor.verify.verifier import verify_result

from .support import FIXTURES, LAUNCHER, ROOT, SIZED, SMALL
from .verify_programs import LIBRARY

without_gpu = pytest.mark.skipif(bool(gpu_name()), reason="is about machines without a GPU")


def verdicts(done):
    return [(program["verdict"], program["cause"]) for program in json.loads(done.stdout)["programs"]]


def test_stdin_is_closed(tmp_path):
    assert run([sys.executable, "-c", "import sys; print(len(sys.stdin.read()))"], tmp_path, 60).stdout == b"0\n"


def test_a_hang_ends_with_its_children_even_if_they_left_its_group(tmp_path):
    outcome = run(["sh", "-c", "sleep 60 & echo $!; setsid sleep 60 & echo $!; wait"], tmp_path, 1)
    assert outcome.status is None
    children = [Path("/proc", number, "cmdline") for number in outcome.stdout.decode().split()]
    assert len(children) == 2
    deadline = time.monotonic() + 20
    while any(subprocess.run(["grep", "-qs", "sleep", child]).returncode == 0 for child in children):
        assert time.monotonic() < deadline


@pytest.mark.nvcc
@without_gpu
def test_a_program_of_several_files_builds(project):
    project.write("pick.cu", SIZED)
    prototypes = "__global__ void pick(const int *, int *, int);\nint helper();\n"
    project.write("main.cu", prototypes + LAUNCHER + "int main() { return helper(); }\n")
    for name in ("helper.cpp", "helper_old.cpp"):
        project.write(name, "int helper() { return 0; }\n")
    done = project.cli("verify", "pick.cu", "--format", "json")
    [(verdict, cause)] = verdicts(done)
    assert (done.returncode, verdict) == (3, "inconclusive")
    assert "no GPU" in cause
    assert json.loads(done.stdout)["programs"][0]["kernels"][0]["after"]["registers"] > 0
    assert project.read("pick.cu") == SIZED


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("original", "status", "cause"),
    [(SMALL, 1, "the patched program does not build: a.cu(3)"), ("oops\n" + SMALL, 3, "the original does not build")],
)
def test_a_build_that_fails(project, original, status, cause):
    project.write("a.cu", original + "int main() {}\n")
    project.write("bad.diff", "--- a/a.cu\n+++ b/a.cu\n@@ -2 +2 @@\n-    int *v = new int[4];\n+    int w[4];\n")
    done = project.cli("verify", "a.cu", "--patch", "bad.diff", "--format", "json")
    assert done.returncode == status
    assert cause in verdicts(done)[0][1]


@pytest.mark.nvcc
@without_gpu
def test_a_driver_and_a_reference_build(project):
    repair = (FIXTURES / "programs" / "misaligned-by-hand.cu").read_text().partition("int main")[0]
    launch = "void launch(int *in, int n) { spread<<<4, 64, n * sizeof(float) + n * sizeof(double)>>>(in, in, n); }\n"
    weighted = LIBRARY.before.replace("struct", "__constant__ float weights[4];\nstruct").replace(
        "t + i]", "t] * weights[1]"
    )
    project.write("a b é.cu", weighted + repair.replace("../", "") + launch)
    shutil.copy(FIXTURES / "case.h", project.folder)
    [judgement] = verify_result(project.analyse())
    assert "both versions build" in judgement.cause


@pytest.mark.nvcc
def test_the_probe_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    try:
        folder = Machine(find_nvcc(), None, ROOT / "cuda_refactor" / "runtime", tmp_path).probe(90)
    except ProbeError as error:
        assert "CUPTI was not found" in str(error)
        pytest.skip("needs CUPTI")
    assert b"InitializeInjection" in (folder / "probe.so").read_bytes()


@pytest.mark.nvcc
def test_being_terminated_ends_the_builds_and_leaves_nothing(project, tmp_path_factory):
    scratch, started = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("marks") / "pid"
    project.write("a.cu", SMALL + "int main() {}\n")
    build = f"echo $$ > {started}.$$; mv {started}.$$ {started}; exec sleep 600"
    command = [sys.executable, "-m", "cuda_refactor", "verify", "--build", build, "--run", "true"]
    with subprocess.Popen(command, cwd=project.folder, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
    assert not Path("/proc", started.read_text().strip()).exists()
    assert not list(scratch.glob("cuda-refactor-*"))


HOST_PROGRAM = """\
#include <cstdio>
int total(int n) {
    if (n > 100) return -1;
    return n * (n + 1) / 2;
}
int main() { fprintf(fopen("result.txt", "a"), "%d\\n", total(9)); }
"""


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("old", "new", "program", "status", "cause"),
    [
        ("n * (n + 1)", "(n + 1) * n", "./app", 0, "the same output (device memory was not compared)"),
        ("(n + 1)", "(n - 1)", "./app", 1, "line 1 of the file result.txt was '45' and is '36'"),
        ("-1", "-2", "./app", 3, "no run reached the change at a.cpp:3"),
        ("(n + 1)", "(n - 1)", "../../shared", 3, "the copies all run what was built last"),
    ],
)
def test_a_real_build_is_judged_by_its_output_without_cupti(
    project, monkeypatch, capsys, old, new, program, status, cause
):
    from cuda_refactor.cli.main import main

    monkeypatch.setattr(runner, "find_gpu", lambda: Gpu("a test", 90))
    monkeypatch.setenv("CUDA_REFACTOR_CUPTI", str(project.folder))
    monkeypatch.chdir(project.folder)
    project.write("a.cpp", HOST_PROGRAM)
    project.write("b", HOST_PROGRAM.replace(old, new))
    project.write(
        "a.diff", subprocess.run(["diff", "-u", "-La/a.cpp", "-Lb/a.cpp", "a.cpp", "b"], capture_output=True).stdout
    )
    options = [
        "--patch",
        "a.diff",
        "--build",
        f"g++ a.cpp -o built && mv built {program}",
        "--run",
        program,
        "--no-sanitize",
    ]
    monkeypatch.setattr(sys, "argv", ["cuda-refactor", "verify", *options])
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == status
    assert cause in capsys.readouterr().out
    assert sorted(path.name for path in project.folder.iterdir()) == ["a.cpp", "a.diff", "b"]


@pytest.mark.nvcc
@without_gpu
def test_with_a_scheduler_a_gpu_worker_runs_the_bundle(project):
    distributed = pytest.importorskip("distributed")
    project.write("a.cu", SMALL + "int main() {}\n")
    result = project.analyse(verify=VerifySettings(build="echo error: on a worker; false", run="true"))
    cluster = distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None, resources={"GPU": 1})
    with cluster:
        [judgement] = verify_result(
            replace(result, settings=replace(result.settings, scheduler=cluster.scheduler_address))
        )
    assert judgement.cause == "the original does not build: error: on a worker"
    assert judgement.files == (str(project.folder / "a.cu"),)


def oldest_python():
    candidates = [shutil.which(f"python3.{minor}") for minor in range(6, 11)]
    working = (
        each for each in candidates if each and subprocess.run([each, "-V"], capture_output=True).returncode == 0
    )
    return next(working, sys.executable)


@pytest.fixture
def bundled(project):
    project.write("é.cu", SMALL + "int main() {}\n")
    assert project.cli("verify", "--bundle", "out", "--build", "true", "--run", "true").returncode == 0
    return project


@pytest.mark.nvcc
@without_gpu
def test_a_bundle_needs_only_python_and_nvcc(bundled, tmp_path_factory):
    assert len(bundled.analyse().files) == 1
    assert b"run `python3 run.py`" in bundled.cli("verify", "--results", "out").stderr
    elsewhere = shutil.move(bundled.folder / "out", tmp_path_factory.mktemp("elsewhere"))
    environment = {"PATH": f"{Path(find_nvcc()[0]).parent}:/usr/bin:/bin", "LC_ALL": "C"}
    assert subprocess.run([oldest_python(), "-S", "run.py"], cwd=elsewhere, env=environment).returncode == 3
    done = bundled.cli("verify", "--results", elsewhere, "--format", "json")
    assert done.returncode == 3
    assert "no GPU" in verdicts(done)[0][1]


def write_results(project, verdict="verified"):
    manifest = json.loads(project.read("out/bundle.json"))
    [job] = manifest["jobs"]
    judged = {"program": job["name"], "verdict": verdict, "cause": "", "files": job["changed"]}
    programs = [{**judged, "kernels": [], "sites": [], "notes": []}]
    project.write("out/results.json", json.dumps({"version": 1, "origin": manifest["origin"], "programs": programs}))


def test_results_hold_only_for_what_was_bundled(bundled):
    write_results(bundled)
    assert bundled.cli("verify", "--results", "out/results.json").returncode == 0
    assert b"another patch" in bundled.cli("apply", "--results", "out", "--select", "workspace", "--unsafe").stderr
    bundled.write("é.cu", bundled.read("é.cu") + "// edited\n")
    done = bundled.cli("verify", "--results", "out")
    assert done.returncode == 3
    assert b"has changed since" in done.stdout


@pytest.mark.parametrize(("verdict", "status"), [("verified", 0), ("different", 1), ("inconclusive", 3)])
def test_apply_follows_the_results(bundled, verdict, status):
    write_results(bundled, verdict)
    assert bundled.cli("apply", "--verify", "--results", "out").returncode == status
    assert ("new int" in bundled.read("é.cu")) == bool(status)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--bundle", "."], "not a bundle"),
        (["--results", "a.cu"], "is not the results of a bundle"),
        (["--results", "newer.json"], "has version 2"),
        (["--build", "make"], "--build needs --run"),
        (["--ignore-output", "["], "needs a regular expression"),
        (["--patch", "outside.diff"], "outside"),
    ],
)
def test_bad_input(project, arguments, message):
    project.write("a.cu", SMALL)
    project.write("newer.json", '{"version": 2}')
    project.write("outside.diff", "--- /dev/null\n+++ b/../escaped.cu\n@@ -0,0 +1 @@\n+int x;\n")
    done = project.cli("verify", *arguments)
    assert done.returncode == 2
    assert message in done.stderr.decode()
