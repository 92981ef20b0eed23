"""The whole command, with real builds, times and verdicts."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from ..support import FIXTURES

pytestmark = pytest.mark.gpu
PADDED = "[32][32 + 1]"


def add(project, name):
    shutil.copy(FIXTURES / "case.h", project.folder)
    shutil.copy(FIXTURES / "tune" / name, project.folder)
    (project.folder / ".git").mkdir()


def tuned(project, *options, status=0):
    done = project.cli("tune", "--format", "json", *options)
    print(done.stderr.decode())
    assert done.returncode == status
    return json.loads(done.stdout)


def test_padding_wins_where_a_warp_reads_columns(project):
    add(project, "columns.cu")
    tuned(project, "--apply")
    assert project.read("columns.cu").count(PADDED) == 2


def test_each_form_of_storage_is_measured(project):
    add(project, "heap.cu")
    candidates = tuned(project, "--ignore", "spill-to-shared")["candidates"]
    measured = {each["label"].removeprefix("heap buffers in ") for each in candidates if each["kernels"]}
    assert measured >= {"the stack", "a workspace"} and any("shared memory" in label for label in measured)
    assert not any(each["reason"].startswith(("different", "inconclusive", "it fails")) for each in candidates)


def test_the_pragma_moves_spills_and_is_measured(project):
    add(project, "spills.cu")
    [candidate] = tuned(project)["candidates"]
    [kernel] = candidate["kernels"]
    assert kernel["after"]["spill_bytes"] < kernel["before"]["spill_bytes"] and kernel["after"]["shared_bytes"]
    assert not candidate["reason"].startswith(("different", "inconclusive"))


def test_the_budget_ends_the_search(project):
    add(project, "columns.cu")
    found = tuned(project, "--budget", "1", status=3)
    assert (found["ending"], found["diff"]) == ("budget", "")


def test_ctrl_c_leaves_the_best_so_far_and_nothing_else(project, tmp_path_factory):
    add(project, "columns.cu")
    before, scratch = project.read("columns.cu"), tmp_path_factory.mktemp("scratch")
    command = [sys.executable, "-m", "cuda_refactor", "tune", "--apply"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(command, cwd=project.folder, env=variables, process_group=0, **streams) as process:
        assert any("building 1 candidate" in line for line in process.stderr), "the pair comes after the singles"
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        said, diff = process.stderr.read(), process.stdout.read()
    print(said)
    assert (process.returncode, diff.count(PADDED), project.read("columns.cu")) == (130, 1, before)
    assert "Traceback" not in said and not list(scratch.iterdir())


def test_a_worker_of_a_cluster_makes_the_search(project):
    distributed = pytest.importorskip("distributed")
    add(project, "columns.cu")
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address=None, resources={"GPU": 1}
    ) as cluster:
        found = tuned(project, "--scheduler", cluster.scheduler_address)
    assert found["gpu"] and found["diff"].count(PADDED) == 2
