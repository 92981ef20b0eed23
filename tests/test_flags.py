"""Command lines and compilation databases. What nvcc makes of each form was read from `nvcc --dryrun`."""

import json
import shlex
import shutil
import subprocess

import pytest

from cuda_refactor.project.database import read_commands
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags, anchored, parse_flags

from .support import SMALL

NOT_FOR_PARSING = (
    "-forward-unknown-to-host-compiler -x cu -c -arch=native "
    "-ccbin /usr/bin/g++-9 -ccbin=g++ -O3 -lineinfo -MD -MT -Dx.o "
    "-Xptxas -Iv -Xlinker -Undefined -Xcudafe --diag_suppress=177 -Xcompiler -fPIC,-Wall -stdlib=libc++ -Llib -lm a.cu"
)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (NOT_FOR_PARSING, {}),
        ("-Ia -I b -I=c --include-path d,e --include-path=f", {"include_dirs": "abcdef"}),
        ("-isystem=a -isystem b,c -Id --system-include=e", {"include_dirs": "dabce"}),
        ("-UA -DA -D B=1,C --define-macro=D=2", {"macros": ("-DA", "-DB=1", "-DC", "-DD=2", "-UA")}),
        (r"""'-DA=1\,2' '-DB="x,y"' '-DF(a\,b)=a'""", {"macros": ("-DA=1,2", '-DB="x,y"', "-DF(a,b)=a")}),
        ("-DA -Xcompiler -fPIC,-DB,-I,a -Xcompiler='-DC -Ib'", {"macros": ("-DB", "-DC", "-DA"), "include_dirs": "ab"}),
        ("--compiler-options -std=gnu++1z", {"standard": "c++17"}),
        ("-std c++11 --std=c++20 -std=c99", {"standard": "c++20"}),
        ("--pre-include on_the_path.h", {"forced_includes": ("on_the_path.h",)}),
    ],
)
def test_nvcc_flags(tmp_path, line, expected):
    folders = tuple(str(tmp_path / name) for name in expected.get("include_dirs", ""))
    flags = parse_flags(shlex.split(line), tmp_path)
    assert flags == ParseFlags(**{**expected, "include_dirs": folders})
    assert parse_flags(flags.for_nvcc(), tmp_path / "elsewhere") == flags
    if "-Xcompiler" not in line or not expected:
        assert parse_flags(anchored(shlex.split(line), tmp_path), tmp_path / "elsewhere") == flags


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_nested_options_files_are_relative_to_the_working_directory(project, encoding):
    project.write("r/one.rsp", '-DA\r\n--options-file=two.rsp -I"my café"'.encode(encoding))
    project.write("r/two.rsp", "-DWRONG")
    project.write("two.rsp", "-DB")
    flags = parse_flags(["-optf", "r/one.rsp"], project.folder)
    assert flags == ParseFlags((str(project.folder / "my café"),), ("-DA", "-DB"))


def test_an_options_file_that_includes_itself_is_refused(project):
    project.write("a.rsp", "-optf a.rsp,a.rsp")
    with pytest.raises(UserError, match="includes itself"):
        parse_flags(["-optf", "a.rsp"], project.folder)


def test_a_toolkit_is_kept_apart(project):
    for name in ("cuda_runtime.h", "driver_types.h"):
        project.write(f"cuda/include/{name}", "")
    flags = parse_flags(["-isystem=cuda/include,cuda/include/cccl"], project.folder)
    assert (flags.include_dirs, len(flags.toolkit_dirs)) == ((), 2)


def commands(project, *entries):
    entries = [{"directory": "..", "file": "a.cu", **entry} for entry in entries]
    project.write("build/compile_commands.json", json.dumps(entries).encode("utf-8-sig"))
    return read_commands(str(project.folder / "build"))[str(project.folder / "a.cu")]


def test_the_command_of_nvcc_is_kept_without_its_launcher(project):
    host = {"arguments": ["/usr/bin/x86_64-linux-gnu-gcc-12", "-E", "-D__CUDA_ARCH__=750", "a.cu"]}
    command = commands(project, host, {"command": "CCACHE_DIR=x /bin/ccache nvcc -DA -rdc=true a.cu"}, host)
    assert command.arguments == ("nvcc", "-DA", "-rdc=true", "a.cu")
    assert (command.directory, command.flags.macros) == (str(project.folder), ("-DA",))


def test_a_host_compiler_has_no_lists(project):
    assert commands(project, {"command": "clang++ -UA -DA=1,2 a.cu"}).flags.macros == ("-UA", "-DA=1,2")


def test_a_missing_options_file_costs_only_its_flags(project):
    command = commands(project, {"command": "nvcc --options-file gone.rsp -DA a.cu"})
    assert command.flags.macros == ("-DA",)
    assert "gone.rsp" in command.problems[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        ("{}", "list of commands"),
        ("[1]", "entry 1: it must be an object"),
        ('[{"file": "a.cu", "command": "nvcc"}]', '"directory" is missing'),
        ('[{"directory": ".", "file": "a.cu"}]', '"command" is missing'),
        ('[{"directory": ".", "file": "a.cu", "command": "nvcc \'"}]', "quote"),
        ('[{"directory": ".", "file": "a.cu", "command": " "}]', "no compiler"),
        ('[{"directory": ".", "file": "a.cu", "arguments": "nvcc"}]', "list of strings"),
    ],
)
def test_a_bad_database_names_the_cause(project, text, cause):
    with pytest.raises(UserError, match=cause):
        read_commands(str(project.write("compile_commands.json", text)))


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("nvcc")), reason="needs CMake and a CUDA toolkit")
def test_a_database_that_cmake_wrote(project):
    project.write("a.cu", '#include "size.h"\n' + SMALL.replace("int[4]", "int[SIZE]"))
    project.write("my headers/size.h", "#define SIZE (2 * HALF)\n")
    project.write(
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.18)
        project(demo CUDA)
        add_library(demo a.cu)
        target_include_directories(demo SYSTEM PRIVATE "my headers")
        target_compile_definitions(demo PRIVATE HALF=2 NAME="a b")
        set_target_properties(demo PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_STANDARD 20)""",
    )
    configure = ["cmake", "-B", "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_CUDA_COMPILER_WORKS=ON"]
    subprocess.run(configure, cwd=project.folder, check=True, capture_output=True)
    [command] = read_commands(str(project.folder / "build")).values()
    assert command.flags.include_dirs == (str(project.folder / "my headers"),)
    assert command.flags.macros == ("-DHALF=2", '-DNAME="a b"')
    assert "-rdc=true" in command.arguments
    assert b"+    int v[SIZE]" in project.analyse("a.cu", build_dir="build").diff()


def test_an_installed_packages_headers_are_a_librarys(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv") / "site-packages/torch/include"
    folder.mkdir(parents=True)
    waits = "inline int abs(volatile int *flag) { while (!*flag) {} return 0; }"
    (folder / "ATen.h").write_text(f"#define LENGTH 8\nnamespace at {{ {waits} }}\n")
    kernel = """#include <ATen.h>
template <typename T> static __global__ void pick(T *data, int *at) {
    T seen[LENGTH];
    for (int i = 0; i < LENGTH; i++) seen[i] = abs(data[i]);
    data[threadIdx.x] = seen[*at];
}
void run(float *data, int *at) { pick<<<1, 64>>>(data, at); }
"""
    project.write("a.cu", kernel)
    assert project.outcomes(select=("local-to-shared",), nvcc_flags=(f"-I{folder}",)) == [("local-to-shared", "review")]
    assert parse_flags([f"-I{folder}"], folder).for_nvcc() == [f"-I{folder}"]
