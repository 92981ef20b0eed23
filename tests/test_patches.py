"""Files as people save them, and the tools that apply patches."""

import codecs
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuda_refactor.patch.diff import FileChange, unified_diff
from cuda_refactor.patch.read import read_diff
from cuda_refactor.patch.write import write_changes
from cuda_refactor.project.errors import UserError

from .support import LAUNCHER, SIZED, SMALL

TEXT = "// résumé\n" + SMALL.replace("pick", "small") + SIZED + LAUNCHER
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "cp1252": lambda text: text.encode("cp1252"),
    "shift-jis": lambda text: text.replace("résumé", "配列の説明").encode("shift_jis"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "spaced brackets": lambda text: text.replace("<<<", "<< <").replace(">>>", ">> >").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_saved_file_gives_what_a_clean_one_does(project, style):
    clean, saved = project.write("clean/a.cu", TEXT), project.write("saved/a.cu", SAVED_AS[style](TEXT))
    for path in (clean, saved):
        type(project)(path.parent).apply()
    assert "slices.take<int>(n)" in clean.read_text()
    assert saved.read_bytes() == SAVED_AS[style](clean.read_text())


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "--binary", "--fuzz=0"]], ids=lambda tool: tool[0])
@pytest.mark.parametrize("style", ["crlf", "cp1252", "no final newline"])
def test_other_tools_apply_the_diff(project, style, tool):
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    inner = type(project)(project.folder / "sub folder")
    path = inner.write("my café/a b.cu", SAVED_AS[style](TEXT))
    result = inner.analyse()
    subprocess.run(tool, input=result.diff(), cwd=inner.folder, check=True, capture_output=True)
    assert [change.path for change in result.changes] == [str(path), str(path.with_name("cuda_refactor.cuh"))]
    assert path.read_bytes() == result.changes[0].after
    assert path.with_name("cuda_refactor.cuh").read_bytes() == result.changes[1].after


PIECES = st.lists(st.sampled_from([b"a", b"b\n", b"\r\n", b"\n", b"\xe9", b"-- x\n", b"\x0c", b"\r"]), min_size=1).map(
    b"".join
)


@given(before=PIECES, after=PIECES)
def test_a_diff_reads_back_as_the_change(tmp_path_factory, before, after):
    folder = tmp_path_factory.mktemp("diff").resolve()
    (folder / "a b.cu").write_bytes(before)
    changes = [FileChange(str(folder / "a b.cu"), before, after)] * (before != after)
    assert read_diff(unified_diff(changes, folder), folder) == changes


def test_a_diff_may_not_leave_its_folder(project):
    with pytest.raises(UserError, match="outside"):
        read_diff(b"--- /dev/null\n+++ b/../evil\n@@ -0,0 +1 @@\n+x\n", project.folder)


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
