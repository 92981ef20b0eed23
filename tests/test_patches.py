"""Files as people save them, and the tools that apply patches."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cuda_refactor.patch.diff import FileChange, unified_diff
from cuda_refactor.patch.read import read_diff
from cuda_refactor.patch.write import write_changes
from cuda_refactor.project.errors import UserError

from .files import SAVED_AS, contents
from .support import LAUNCHER, SIZED, SMALL

TEXT = "// résumé\n" + SMALL.replace("pick", "small") + SIZED + LAUNCHER


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_saved_file_gives_what_a_clean_one_does(project, style):
    clean, saved = project.write("clean/a.cu", TEXT), project.write("saved/a.cu", SAVED_AS[style](TEXT))
    for path in (clean, saved):
        type(project)(path.parent).apply()
    assert "scratch.take<int>(n)" in clean.read_text()
    assert saved.read_bytes() == SAVED_AS[style](clean.read_text())


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary", "--fuzz=0"]], ids=lambda tool: tool[0])
@pytest.mark.parametrize("style", ["crlf", "cp1252", "no final newline"])
def test_other_tools_apply_the_diff(project, style, tool):
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    inner = type(project)(project.folder / "sub folder")
    path = inner.write("my café/a b.cu", SAVED_AS[style](TEXT))
    result = inner.analyse()
    subprocess.run(tool, input=result.diff(), cwd=inner.folder, check=True, capture_output=True)
    assert [change.path for change in result.changes] == [str(path), str(path.with_name("cuda_refactor_support.cuh"))]
    assert path.read_bytes() == result.changes[0].after
    assert path.with_name("cuda_refactor_support.cuh").read_bytes() == result.changes[1].after


PIECES = st.lists(st.sampled_from([b"a", b"b\n", b"\r\n", b"\n", b"\xe9", b"-- x\n", b"\x0c", b"\r"]), min_size=1).map(
    b"".join
)


@given(before=PIECES, after=PIECES)
def test_a_diff_reads_back_as_the_change(tmp_path_factory, before, after):
    folder = tmp_path_factory.mktemp("diff").resolve()
    (folder / "a b.cu").write_bytes(before)
    assume(before != after)
    changes = [FileChange(str(folder / "a b.cu"), before, after)]
    assert read_diff(unified_diff(changes, folder), folder) == changes


HUNK = "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"


@pytest.mark.parametrize(
    "diff",
    [
        "--- src/x.cu.orig\t2020-01-01\n+++ src/x.cu\t2020-01-02\n" + HUNK,
        "--- src/x.cu\n+++ /tmp/mine.cu\n" + HUNK,
        "--- old/src/x.cu\n+++ new/src/x.cu\n" + HUNK,
        "Subject: x\n\ndiff --git a/src/x.cu b/src/x.cu\nindex 1..2 100644\n--- a/src/x.cu\n+++ b/src/x.cu\n" + HUNK,
        "".join(f"--- a/src/x.cu\n+++ b/src/x.cu\n@@ -9 +9 @@\n-{a}\n+{b}\n" for a, b in (("two", "II"), ("II", "2"))),
    ],
)
def test_diffs_as_people_make_them(project, diff):
    path = project.write("src/x.cu", "zero\none\ntwo\n")
    assert read_diff(diff.encode(), project.folder) == [FileChange(str(path), path.read_bytes(), b"zero\none\n2\n")]


@pytest.mark.parametrize(
    ("diff", "cause"),
    [
        ("--- /dev/null\n+++ b/../far\n@@ -0,0 +1 @@\n+x\n", "outside"),
        ("--- /dev/null\n+++ b/x.cu\n@@ -0,0 +1 @@\n+x\n", "which exists"),
        ("--- a/x.cu\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n", "deletes"),
        ("diff --git a/x.cu b/y.cu\nsimilarity index 100%\nrename from x.cu\nrename to y.cu\n", "moves"),
        ("diff --git a/x.cu b/x.cu\nindex 1..2 100644\nBinary files a/x.cu and b/x.cu differ\n", "binary"),
        ("--- a/x.cu\n+++ b/x.cu\n" + HUNK, "CRLF"),
        ("a letter\n", "no hunk"),
    ],
)
def test_a_diff_that_cannot_be_used_says_why(project, diff, cause):
    project.write("x.cu", "one\r\ntwo\r\n")
    with pytest.raises(UserError, match=cause):
        read_diff(diff.encode(), project.folder)


def test_nothing_is_written_if_a_file_changed_meanwhile(project):
    project.write("a.cu", SMALL)
    project.write("b.cu", SMALL.replace("pick", "other"))
    changes = project.analyse().changes
    project.write("b.cu", "// edited")
    with pytest.raises(UserError, match="changed while"):
        write_changes(changes)
    assert {path.name: path.read_text() for path in project.folder.iterdir()} == {"a.cu": SMALL, "b.cu": "// edited"}


def test_a_symlink_stays_one(project):
    project.write("real/a.cu", SMALL)
    (project.folder / "link.cu").symlink_to("real/a.cu")
    assert len(project.apply().findings) == 1
    assert (project.folder / "link.cu").is_symlink()
    assert "int v[4];" in project.read("link.cu")


@pytest.mark.parametrize("protected", ["src/b.cu", "src"])
def test_a_read_only_file_or_folder_is_named_and_nothing_is_written(project, monkeypatch, protected):
    changes = [FileChange(str(project.write(name, "old")), b"old", b"new") for name in ("a.cu", "src/b.cu")]
    (project.folder / protected).chmod(0o555)
    if os.geteuid() == 0:  # who may write anywhere
        monkeypatch.setattr(os, "access", lambda path, _: bool(Path(path).stat().st_mode & 0o200))
    with pytest.raises(UserError, match=f"{protected} is read-only"):
        write_changes(changes)
    assert contents(project.folder) == {"a.cu": b"old", "src/b.cu": b"old"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_file_keeps_its_owner(project):
    path = project.write("a.cu", "old")
    os.chown(path, 1234, 5678)
    write_changes([FileChange(str(path), b"old", b"new")])
    assert (path.read_text(), path.stat().st_uid, path.stat().st_gid) == ("new", 1234, 5678)


def test_a_function_is_not_paired_with_its_unchanged_copy(tmp_path):
    body = "".join(f"    step{number}();\n" for number in range(30))
    between = "".join(f"int other{number};\n" for number in range(8))
    before = f"void on_gpu(int) {{\n{body}}}\n{between}void on_cpu(int) {{\n{body}}}\n"
    after = before.replace("step15", "changed", 1).replace("(int)", "(long)")
    diff = unified_diff([FileChange(str(tmp_path / "a.cu"), before.encode(), after.encode())], tmp_path)
    assert sum(line[:1] == b"-" for line in diff.splitlines()[2:]) == 3
