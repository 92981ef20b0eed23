"""Precompiled library headers never change what a file means."""

from functools import cache

import pytest

from cuda_refactor.frontend.arguments import base_arguments
from cuda_refactor.frontend.precompiled import precompiled
from cuda_refactor.frontend.translation import READING, Translation
from cuda_refactor.model.resolutions import Side
from cuda_refactor.program.calls import reachable
from cuda_refactor.project.cache import cache_folder
from cuda_refactor.project.flags import ParseFlags, parse_flags
from cuda_refactor.project.preamble import INCLUDES_THRUST_CORE, Layering, preamble_of
from cuda_refactor.project.skim import Skim
from cuda_refactor.project.toolkit import find_headers
from cuda_refactor.project.tree import Tree

from .support import SMALL


def headers_of(project, text, flags=None):
    path = project.write("a.cu", text)
    return preamble_of(str(path), flags or ParseFlags(), Tree((project.folder,))).headers


def test_only_headers_that_this_build_likely_reads_are_moved_up(project):
    project.write("own.h", "#ifndef OWN_H\n#define OWN_H\n#include <map>\n#endif\n")
    text = '#include <vector>\n#ifdef X\n#include <set>\n#endif\n// #include <list>\n#include "own.h"\n'
    assert headers_of(project, text + "using namespace std;\n#include <string>\n") == ["vector", "map"]
    guarded = "#define V 3\n#if defined(X) || (V < 2)\n#include <set>\n#elif !defined X\n#include <list>\n#endif\n"
    assert headers_of(project, guarded) == ["list"]


def test_a_wrong_guess_at_a_condition_lends_no_header(project):
    project.write("a.cu", "#ifndef __STDC_HOSTED__\n#include <vector>\n#endif\nstd::vector<int> v;\n" + SMALL)
    assert headers_of(project, project.read("a.cu")) == ["vector"]
    assert project.analyse().files[0].state == "partial"


def test_a_projects_own_copy_of_a_library_is_not_replaced(project):
    project.write("vendor/thrust/sort.h", "#pragma once\n")
    assert headers_of(project, "#include <thrust/sort.h>\n") == []


def test_files_share_their_lower_layers():
    layering = Layering([["vector", "map"], ["map", "vector", "set"], ["vector", "map", "list"], ["vector"]])
    assert layering.chain(["set", "map", "vector"]) == (("vector",), ("map",), ("set",))
    assert layering.chain([]) == ()


@pytest.mark.parametrize(
    "preamble",
    [
        "#define push_back append\n#include <vector>\nvoid f(std::vector<int> &v) { v.append(1); }\n",
        "#if 1\n#define push_back append\n#endif\n#include <vector>\nvoid f(std::vector<int> &v) { v.append(1); }\n",
        "#if 0\n#define push_back append\n#endif\n#include <vector>\nvoid f(std::vector<int> &v) { v.push_back(1); }\n",
        '#if 0\n#include "append.h"\n#endif\n#include <vector>\nvoid f(std::vector<int> &v) { v.push_back(1); }\n',
        '#if 1\n#include "append.h"\n#endif\n#include <vector>\nvoid f(std::vector<int> &v) { v.append(1); }\n',
        '#include "twice.h"\n#define AGAIN\n#include "twice.h"\n#include <vector>\n'
        "void f(std::vector<int> &v) { v.append(1); }\n",
        "#ifdef _GLIBCXX_VECTOR\n#error too early\n#endif\n#include <vector>\n",
        "#include <map>\n#ifdef _GLIBCXX_VECTOR\n#error too early\n#endif\n#include <vector>\n#include <set>\n",
        "using namespace std;\nint vector;\nint f() { return vector; }\n#include <vector>\n",
    ],
)
def test_what_comes_before_a_header_keeps_its_effect(project, preamble):
    project.write("twice.h", "#ifdef AGAIN\n#define push_back append\n#endif\n")
    project.write("append.h", "#define push_back append\n")
    project.write("a.cu", preamble + SMALL)
    assert project.analyse().files[0].problems == ()


@pytest.mark.parametrize(("macro", "is_precompiled"), [("_GLIBCXX_MAP", True), ("_GLIBCXX_VECTOR", False)])
def test_a_macro_may_be_tested_after_the_header_that_defines_it(project, macro, is_precompiled):
    """As projects on Thrust test `THRUST_DEVICE_SYSTEM` between two of its headers."""
    path = project.write("a.cu", f"#include <set>\n#include <map>\n#ifdef {macro}\n#endif\n#include <vector>\n")
    preamble = preamble_of(str(path), ParseFlags(), Tree((project.folder,)))
    chain = Layering([]).chain(preamble.headers)
    layers = precompiled(cache_folder() / "headers", "c++17", ParseFlags(), chain, preamble, rebuild=False)
    assert bool(layers.libraries) == is_precompiled


def test_a_header_that_one_file_includes_is_not_lent_to_another(project):
    for name in "abc":
        project.write(f"{name}.cu", "#include <vector>\nstd::vector<int> v;\n")
    project.write("d.cu", "__global__ void k() {}\nstd::vector<int> v;\n")
    assert [file.state for file in project.analyse().files] == ["ok", "ok", "ok", "partial"]


def test_thrusts_core_is_lent_only_to_headers_that_include_it():
    folder = find_headers() / "cccl"

    @cache
    def includes(name):
        lines = Skim((folder / name).read_text("latin-1")).includes
        return [line.rest for line in lines if not line.is_conditional and (folder / line.rest).is_file()]

    names = [
        name for path in folder.glob("thrust/*.h") if INCLUDES_THRUST_CORE.fullmatch(name := f"thrust/{path.name}")
    ]
    assert len(names) > 10
    assert all("thrust/copy.h" in reachable([name], includes) for name in names)
    layering = Layering([["thrust/sort.h"], ["thrust/device_vector.h"]])
    assert layering.chain(["thrust/sort.h"]) == (("thrust/copy.h",), ("thrust/sort.h",))


@pytest.mark.parametrize("header", ["iostream", "fstream", "sstream"])
def test_the_streams_share_a_layer_that_each_of_them_includes(header):
    assert Layering([[header], ["iostream"], ["fstream"], ["sstream"]]).chain([header]) == (("istream",), (header,))
    parsed = Translation.parse("a.cpp", base_arguments("c++17", Side.PLAIN), {"a.cpp": f"#include <{header}>"}, READING)
    assert any(path.endswith("/istream") for path in parsed.included_files)


@pytest.mark.parametrize(
    "own",
    ["", "double max(double a, double b) { return a; }\n", "static double max(double a, double b) { return a; }\n"],
)
def test_min_and_max_on_the_host_may_be_the_users_own(project, own):
    project.write("a.cu", own + "double f(double a) { return max(a, 2.0); }\n" + SMALL)
    assert project.analyse().files[0].problems == ()


def package(project, text):
    """A stand-in for PyTorch, and the flags that lead to it."""
    project.write(".venv/site-packages/torch/include/ATen/ATen.h", "#pragma once\n" + text)
    project.write("src/a.cu", "#include <ATen/ATen.h>\nint n = at::size;\n" + SMALL)
    return ("-I", ".venv/site-packages/torch/include", "-I", "libraries")


def test_pytorch_is_precompiled_with_the_users_macros(project):
    flags = package(project, "#if WIDE\nnamespace at { const int size = 8; }\n#endif\n")
    path, tree = str(project.folder / "src/a.cu"), Tree((project.folder,))
    assert preamble_of(path, parse_flags(flags, project.folder), tree).headers == ["ATen/ATen.h"]
    assert (
        preamble_of(
            path, ParseFlags(include_dirs=(str(project.folder / ".venv/site-packages/torch/include"),)), tree
        ).headers
        == []
    )
    states = [project.analyse("src", nvcc_flags=(*flags, f"-DWIDE={wide}")).files[0].state for wide in (1, 0)]
    assert states == ["ok", "partial"]


def test_a_header_that_pytorch_lacks_is_reported_until_it_is_there(project):
    flags = package(project, "#include <cusparse_v9.h>\nnamespace at { const int size = 8; }\n")
    assert project.analyse("src", nvcc_flags=flags).files[0].problems == ("'cusparse_v9.h' file not found",)
    project.write("libraries/cusparse_v9.h", "\n")
    project.write("src/a.cu", project.read("src/a.cu") + "\n")
    assert project.analyse("src", nvcc_flags=flags).files[0].problems == ()


def test_a_header_of_the_users_that_pytorch_includes_is_still_analysed(project):
    flags = package(project, "#include <own.cuh>\nnamespace at { const int size = 8; }\n")
    project.write("libraries/own.cuh", "#pragma once\n" + SMALL)
    project.write("src/a.cu", "#include <ATen/ATen.h>\n#include <own.cuh>\n")
    assert [finding.status for finding in project.analyse("src", "libraries", nvcc_flags=flags).findings] == ["safe"]
