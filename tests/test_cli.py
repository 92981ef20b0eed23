import json
import os
import signal
import stat
import subprocess
import sys

import pytest

from .support import LAUNCHER, ROOT, SIZED, SMALL

COMMAND = [sys.executable, "-m", "cuda_refactor"]


def test_check_shows_an_excerpt_and_exits_with_1(project):
    project.write("a.cu", SMALL)
    done = project.cli("check", "a.cu")
    assert done.returncode == 1
    assert done.stdout.decode().splitlines() == [
        "a.cu:2:14: safe: `v` can be a local array [local-array]",
        "    2 |     int *v = new int[4];",
        "      |              ^~~~~~~~~~",
    ]


def test_json_has_the_documented_fields(project):
    project.write("a.cu", SMALL.replace("*out = v[in[0]];", "*(int **)out = v;"))
    done = project.cli("check", "--format", "json")
    report = json.loads(done.stdout)
    assert done.returncode == 0
    assert report["version"] == 1
    assert report["files"] == [{"path": "a.cu", "state": "ok", "problems": []}]
    [finding] = report["findings"]
    assert finding.pop("reason") and finding.pop("help") and finding.pop("message")
    assert finding.pop("obstacle")["line"] == 4
    assert finding == {
        "rule": "local-array",
        "status": "declined",
        "path": "a.cu",
        "line": 2,
        "column": 14,
        "function": "pick",
    }


def test_diff_touches_nothing_and_says_what_unsafe_would_add(project):
    project.write("a.cu", SIZED)
    done = project.cli("diff", "a.cu")
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"--unsafe would add: 1 shared-slice" in done.stderr
    assert project.cli("diff", "--unsafe", "a.cu", "-o", "out.diff").stdout == b""
    assert "scratch.take<int>(n)" in project.read("out.diff")
    assert project.read("a.cu") == SIZED


def test_diff_does_not_overwrite_a_source_file(project):
    project.write("a.cu", SMALL)
    assert project.cli("diff", "a.cu", "-o", "a.cu").returncode == 2
    assert project.read("a.cu") == SMALL
    project.write("src/b.cu", SMALL)
    assert type(project)(project.folder / "src").cli("diff", "-o", "../a.cu").returncode == 2
    assert project.read("a.cu") == SMALL


def test_the_summary_counts_only_files_that_were_analysed(project):
    project.write("a.cu", SMALL)
    assert project.cli("check", "a.cu", "--exclude", "a.cu").stderr.endswith(b"excluded\nNo file was analysed.\n")


def test_apply_keeps_the_mode(project):
    path = project.write("a.cu", SMALL)
    path.chmod(0o750)
    assert project.cli("apply").returncode == 0
    assert "int v[4];" in project.read("a.cu")
    assert stat.S_IMODE(path.stat().st_mode) == 0o750
    assert [each.name for each in project.folder.iterdir()] == ["a.cu"]


def test_bad_files_are_named_and_the_rest_is_handled(project):
    project.write("good.cu", SMALL)
    project.write("empty.cu", "")
    project.write("binary.cu", b"\x7fELF\0\0\1")
    project.write("prose.cu", "This is a letter, not a program (at all.")
    done = project.cli("diff", "missing.cu", "empty.cu", "binary.cu", "prose.cu", "good.cu")
    said = done.stderr.decode()
    assert done.returncode == 2
    assert b"+    int v[4];" in done.stdout
    for message in (
        "missing.cu: error: cannot read",
        "empty.cu: note: the file is empty",
        "binary file",
        "prose.cu: error",
    ):
        assert message in said
    assert "Traceback" not in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "--select", "local-aray"], "no rule 'local-aray'"),
        (["check", "--assume", "n is small"], "write it like 'n<=32'"),
        (["check", "-p", "nowhere"], "compile_commands.json"),
        (["check", "--", "-I"], "needs a value"),
        (["check", "-arch=sm_80"], "-arch=sm_80. nvcc's own flags go last"),
        (["check", "--std=c++17"], "after `--`"),
        (["check", "-D"], "requires an argument.\n"),
        (["apply", ""], "a PATH is empty"),
        (["apply", "--", "b.cu"], "b.cu: error: cannot read"),
        (["diff", "-o", "no/such/folder.diff"], "cannot write"),
        (["explain", "nothing"], "the rules are"),
    ],
)
def test_bad_options_name_their_cause(project, arguments, cause):
    project.write("a.cu", SMALL)
    done = project.cli(*arguments)
    assert done.returncode == 2
    assert cause in done.stderr.decode()
    assert b"Traceback" not in done.stderr
    assert project.read("a.cu") == SMALL


@pytest.mark.parametrize("flags", [["-DSIZE=4"], ["--", "-D", "SIZE=4", "-arch=sm_90", "-O3"], ["-p", "build"]])
def test_flags_reach_the_parser(project, flags):
    project.write("a.cu", SMALL.replace("int[4]", "int[SIZE]"))
    entry = {"directory": str(project.folder), "file": "a.cu", "command": "nvcc -DSIZE=4 -c a.cu"}
    project.write("build/compile_commands.json", json.dumps([entry]))
    assert b"+    int v[SIZE]" in project.cli("diff", "a.cu", *flags).stdout


def test_options_choose_among_the_heap_rules(project):
    project.make_application()
    project.write("a.cu", SIZED + LAUNCHER)
    assert b"int v[32];" in project.cli("diff", "--assume", "n<=32").stdout
    assert b"scratch.take" in project.cli("diff", "--assume", "n<=32", "--max-local-bytes", "64").stdout
    assert b"cuda_refactor::NoShared" in project.cli("diff", "--select", "workspace").stdout
    assert project.cli("diff", "--ignore", "shared-slice,workspace").stdout == b""


def test_markup_and_escapes_in_source_stay_text(project):
    project.write("[red]a.cu", SMALL.replace("int[4];", "int[4]; // [/bold] \x1b[2J"))
    shown = project.cli("check").stdout
    assert b"[red]a.cu:2:14" in shown
    assert b"// [/bold] ?[2J" in shown


def test_the_marks_stand_under_the_code_after_wide_characters(project):
    project.write("a.cu", SMALL.replace("int *v", "/*配列\u3000*/int *v"))
    code, marks = project.cli("check").stdout.decode().splitlines()[1:3]
    assert "配列\u3000" in code
    assert marks.index("^") == code.index("new") + 3


def test_explain_prints_the_page(project):
    assert project.cli("explain", "local-array").stdout == (ROOT / "transforms/local_array/README.md").read_bytes()
    assert len(project.cli("explain").stdout.splitlines()) == 11


def test_doctor_gives_a_remedy(project):
    assert project.cli("doctor").returncode == 0
    done = project.cli("doctor", env={**os.environ, "CUDA_REFACTOR_CUDA_INCLUDE": "/nowhere"})
    assert done.returncode == 2
    assert b"headers   missing  CUDA_REFACTOR_CUDA_INCLUDE names /nowhere" in done.stdout


def test_a_closed_pipe_is_quiet(project):
    project.write("a.cu", SMALL)
    reading, writing = os.pipe()
    os.close(reading)
    for arguments in (["diff"], ["check", "--format", "json"], ["explain"], ["--help"], ["check", "-h"]):
        done = subprocess.run([*COMMAND, *arguments], cwd=project.folder, stdout=writing, stderr=subprocess.PIPE)
        assert done.returncode == 141
        assert b"Error" not in done.stderr
    for arguments in (["check", "--select", "nothing"], ["check", "--nothing"]):
        assert subprocess.run([*COMMAND, *arguments], cwd=project.folder, stderr=writing).returncode == 2
    os.close(writing)


def test_ctrl_c_is_quiet_and_the_next_run_finishes(project):
    for number in range(12):
        project.write(f"{number}.cu", SMALL.replace("pick", f"pick{number}"))
    command = [*COMMAND, "migrate", ".", "-o", "out"]
    command = ["env", "--default-signal=INT", *command]  # a shell's background job would ignore it
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, start_new_session=True) as process:
        assert process.stderr.readline().startswith(b"Analysing: ")
        os.killpg(process.pid, signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    assert project.cli(*command[-4:]).returncode == 0
    assert len(list(project.folder.glob("out/*.patch"))) == 12
