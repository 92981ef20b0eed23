"""A cached result is used exactly when nothing that it was worked out from has changed."""

import json
import os
import resource
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.engine.processes import ProcessPool
from cuda_refactor.project import cache
from cuda_refactor.project.settings import Settings

from .support import LAUNCHER, SIZED, SMALL

OF_SIZE_N = SMALL.replace("new int[4]", "new int[N]")


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that workers were asked to check."""
    names, run = [], ProcessPool.run

    def noting(pool, function, tasks, *rest):
        names.extend(Path(part.root).name for task in tasks for part in task.parts)
        return run(pool, function, tasks, *rest)

    monkeypatch.setattr(ProcessPool, "run", noting)
    return names


def test_nothing_is_parsed_when_nothing_changed(project, analysed):
    project.write("a.cu", SIZED + LAUNCHER)
    first = project.analyse()
    again = project.analyse()
    assert analysed == ["a.cu"]
    assert again.diff() == first.diff() != b""
    assert [each.findings for each in again.patches] == [again.findings]


def test_only_the_files_that_read_a_changed_header_are_checked_again(project, analysed):
    project.write("a.cu", '#include "size.h"\n' + OF_SIZE_N)
    project.write("b.cu", SMALL.replace("pick", "other"))
    project.write("size.h", "#define N 4\n")
    assert project.outcomes(select=("local-array",)) == [("local-array", "safe")] * 2
    project.write("size.h", "#define N 4000\n")
    assert project.outcomes(select=("local-array",)) == [("local-array", "declined"), ("local-array", "safe")]
    assert analysed == ["a.cu", "b.cu", "a.cu"]


def test_a_new_launch_in_a_new_file_joins_the_fix(project):
    project.write("kernel.cu", SIZED + LAUNCHER)
    project.analyse("kernel.cu")
    project.write("more.cu", "__global__ void pick(const int *, int *, int);\n" + LAUNCHER.replace("run", "again"))
    assert b"+++ b/more.cu" in project.analyse("kernel.cu").diff()


def test_headers_outside_the_tree_count_when_they_appear_or_change(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("include")
    project.write("a.cu", "#include <size.h>\n" + OF_SIZE_N)
    options = {"nvcc_flags": (f"-I{outside}",), "select": ("local-array",)}
    assert project.analyse(**options).files[0].state == "partial"
    (outside / "size.h").write_text('#include "inner.h"\n')
    (outside / "inner.h").write_text("#define N 4\n")
    assert project.outcomes(**options) == [("local-array", "safe")]
    (outside / "inner.h").write_text("#define N 4000\n")
    assert project.outcomes(**options) == [("local-array", "declined")]


@pytest.mark.parametrize("line", ['#include "size.h"\n', '#define SIZES "size.h"\n#include SIZES\n'])
def test_a_header_behind_a_link_or_a_macro_counts(project, line):
    project.write("a.cu", line + OF_SIZE_N)
    project.write("small.h", "#define N 4\n")
    project.write("large.h", "#define N 4000\n")
    for target, status in (("small.h", "safe"), ("large.h", "declined")):
        (project.folder / "size.h").unlink(missing_ok=True)
        (project.folder / "size.h").symlink_to(target)
        assert project.outcomes(select=("local-array",)) == [("local-array", status)]


def test_flags_count_from_the_command_line_and_from_the_database(project):
    project.write("a.cu", OF_SIZE_N)
    for size, status in ((4, "safe"), (4000, "declined")):
        entry = {"directory": str(project.folder), "file": "a.cu", "command": f"nvcc -DN={size} -c a.cu"}
        project.write("compile_commands.json", json.dumps([entry]))
        assert project.outcomes(build_dir=".", select=("local-array",)) == [("local-array", status)]
        assert project.outcomes(nvcc_flags=(f"-DN={size}",), select=("local-array",)) == [("local-array", status)]


def test_a_cached_result_carries_the_settings_of_this_run(project):
    project.write("a.cu", SMALL)
    settings = Settings(jobs=1)
    analyse(["."], settings, project.folder)
    assert analyse(["."], replace(settings, jobs=2), project.folder).settings.jobs == 2


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:200] + data[:199:-1]])
def test_a_damaged_cache_is_rebuilt(project, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / ".cache"))
    project.write("a.cu", "#include <vector>\n" + SMALL)
    first = project.analyse()
    stored = [path for path in cache.cache_folder().rglob("*") if path.suffix in ("", ".pch") and path.is_file()]
    assert sum(path.suffix == ".pch" for path in stored) == 2
    for path in stored:
        path.write_bytes(damage(path.read_bytes()))
    again = project.analyse()
    assert (again.diff(), again.files) == (first.diff(), first.files)


def test_no_cache_writes_nothing_and_an_unusable_folder_only_costs_time(project, monkeypatch):
    project.write("a.cu", SMALL)
    expected = project.analyse().diff()
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / ".cache"))
    assert project.analyse(use_cache=False).diff() == expected
    assert not (project.folder / ".cache").exists()
    project.write(".cache", "a file, not a folder")
    assert project.analyse().diff() == expected


def test_trimming_keeps_the_newest_files(tmp_path):
    for age, name in enumerate(("new", "older", "oldest")):
        (tmp_path / name).write_bytes(b"x" * 100)
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    cache.trim(tmp_path, max_bytes=250)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "older", "trimmed"]


@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_headers_that_the_environment_leads_to_count(project, tmp_path_factory, monkeypatch, variable):
    outside = tmp_path_factory.getbasetemp() / "environment"  # the same for both, which then share a prelude
    shutil.rmtree(outside, ignore_errors=True)
    outside.mkdir()
    monkeypatch.setenv(variable, str(outside))
    project.write("a.cu", "#include <size.h>\n" + OF_SIZE_N)
    assert project.analyse(select=("local-array",)).files[0].state == "partial"
    (outside / "size.h").write_text('#include "inner.h"\n')
    for size, status in ((4, "safe"), (4000, "declined")):
        (outside / "inner.h").write_text(f"constexpr int N = {size};\n")
        assert project.outcomes(select=("local-array",)) == [("local-array", status)]


def test_a_full_disk_only_costs_time_and_leaves_no_files(project):
    project.write("a.cu", SMALL)
    done = subprocess.run(
        [sys.executable, "-m", "cuda_refactor", "diff"],
        cwd=project.folder,
        env={**os.environ, "XDG_CACHE_HOME": str(project.folder / ".cache")},
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (done.returncode, done.stdout) == (0, project.analyse().diff())
    assert done.stderr.endswith(b"In the diff: 1 local-array.\n")
    assert [path.name for path in (project.folder / ".cache").rglob("*") if path.is_file()] == ["trimmed"]
