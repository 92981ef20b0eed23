"""Precompiling a project's own headers changes no result."""

from dataclasses import replace
from pathlib import Path

import pytest

from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.frontend import skipping
from cuda_refactor.project import shared_headers
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.shared_headers import SharedHeaders, leading_headers
from cuda_refactor.project.tree import Tree

from .support import SIZED, SMALL

ONCE = "#pragma once\n"


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(shared_headers, "_MIN_BYTES", 1)
    monkeypatch.setattr(skipping, "_MIN_BYTES", 1)


def seen(project, with_layer):
    """What the analysis makes of a.cu, and whether it was parsed on a layer."""
    tree, root = Tree((project.folder,)), str(project.folder / "a.cu")
    analyser = Analyser(tree, Settings(), project.folder)
    if with_layer:
        shared = SharedHeaders.among([(root, ParseFlags())], tree, min_users=1)
        analyser.units.precompiling = replace(analyser.units.precompiling, shared_headers=shared)
    analyser.units.wanted = {root}
    unit = analyser.unit(root)
    is_layered = any("layer_marker" in file for file in unit.lowering._parsed.translation.included_files)
    facts = [set(each) for each in (unit.problems, unit.inactive, unit.declarations, unit.named_values)]
    findings = [(each.span, each.rule, each.status, each.reason) for each in analyser.check(root)]
    return (facts, sorted(findings), {symbol: len(each) for symbol, each in unit.instances.items()}), is_layered


@pytest.mark.parametrize(
    ("header", "is_layered"),
    [
        (f"namespace n {{ static {SMALL} }}\n#ifdef OFF\nint off;\n#endif\n", True),
        ('#include <no_such.h>\nextern "C" int c();\nUnknown u;\ninline void idle() { missing(); }\n', True),
        ("template <int N> __device__ int f() { return N; }\ninline __device__ int g() { return f<2>(); }\n", True),
        ("inline void idle() {\n#pragma unroll\nfor (int i = 0; i < 2; i++) {}\n}\n", True),
        ("template <int N> void f() {}\n#define F(n) template void f<n>()\nextern F(1);\n", True),
        ("template <int N> void f() {}\n#define F(n) template void f<n>()\n#define G F(1);\nG\n", False),
        ("template <int N> void f() {}\ntemplate void f<1>();\n", False),
        ("template <int N> struct S { ~S() {} };\ninline void f() { S<1> s; }\n", True),
        ("template <int N> __device__ int f() { return N; }\n__device__ auto pointer = f<3>;\n", True),
        ('extern "C" void c();\ninline void c() {}\n', False),
    ],
)
def test_a_layer_reads_as_its_headers_do(project, header, is_layered):
    project.write("h.cuh", ONCE + header)
    project.write("a.cu", f'#include "h.cuh"\n{SMALL}')
    plain, _ = seen(project, with_layer=False)
    assert seen(project, with_layer=True) == (plain, is_layered)
    assert plain[1]


def test_a_skipped_body_leaves_no_pragma_without_its_loop(project):
    project.write("h.cuh", "inline void idle() {\n#pragma unroll\nfor (int i = 0; i < 2; i++) {}\n}\n")
    project.write("a.cu", f'#include "h.cuh"\n{SMALL}')
    assert project.analyse("a.cu", exclude=("h.cuh",)).files[0].problems == ()


def test_a_layer_follows_the_headers_in_it(project, tmp_path_factory, monkeypatch):
    outside = tmp_path_factory.mktemp("outside")
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(outside))
    project.write("h.cuh", ONCE + "#include <later.h>\nT value;\n")
    project.write("a.cu", f'#include "h.cuh"\n{SMALL}')
    counts = []
    for text in (None, "typedef int T;", "typedef int Other;"):
        if text:
            (outside / "later.h").write_text(text)
        (facts, _, _), is_layered = seen(project, with_layer=True)
        counts.append((len(facts[0]), is_layered))
    assert counts == [(2, True), (0, True), (1, True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#include <stdio.h>\n#include "own.h"\n#include "late.h"\n', ["stdio.h", "common.h", "own.h", "late.h"]),
        ('#include "unguarded.h"\n#include "late.h"\n', ["common.h"]),
        ('#define N 1\n#include "common.h"\n', []),
        ('int n;\n#include "common.h"\n', []),
        ('#include <unknown.h>\n#include "common.h"\n', []),
        ('#include "outer.h"\n', ["outer.h"]),
    ],
)
def test_only_headers_that_nothing_precedes_go_first(project, text, expected):
    project.write("common.h", ONCE + "int common;\n")
    project.write("late.h", ONCE + "int late;\n")
    project.write("own.h", '#ifndef OWN\n#define OWN\n#include "common.h"\nint own;\n#endif\n')
    project.write("unguarded.h", '#include "common.h"\nint again;\n')
    project.write("outer.h", '#ifndef OUTER\n#define OUTER\n#include "inner.h"\n#endif\n')
    project.write("inner.h", ONCE + "#ifndef OUTER\n#error include outer.h\n#endif\n")
    found = leading_headers(str(project.write("a.cu", text)), ParseFlags(), Tree((project.folder,)))
    assert [Path(header).name for header in found] == expected


def test_a_fix_in_a_shared_header_is_the_same(project, monkeypatch):
    project.write("k.cuh", f"{ONCE}static {SIZED}")
    for n in range(3):
        project.write(f"{n}.cu", f'#include "k.cuh"\nvoid run(int *p, int n) {{ pick<<<4, 64>>>(p, p, n + {n}); }}')
    layered = project.analyse(unsafe=True)
    monkeypatch.setattr(shared_headers, "_MIN_BYTES", 1 << 30)
    assert project.analyse(unsafe=True, ignore=("racy-counter",)).diff() == layered.diff() != b""
