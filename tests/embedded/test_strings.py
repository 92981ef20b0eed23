"""Kernels in Python strings get the findings and the patch that they get in a file of their own."""

import json

import pytest

from cuda_refactor.project.embedded.compilers import has_unmarked_function
from cuda_refactor.rewrite.support import PARTS, missing_text

from ..support import SIZED, SMALL
from .spelling import LITERALS, TEMPLATES, evaluated, filled, script

TEMPLATED = SMALL.replace("4", "@SIZE@").replace("int *", "@KIND@ *").replace("new int", "new @KIND@")
FIXED = "int v[4];"


def compiled(source, call="cupy.RawModule(code=code{})", rest=""):
    return f'code = """\n{source}"""\nmodule = {call.format(rest)}\n'


def test_every_spelling_gets_the_patch_of_the_plain_file(project):
    source = TEMPLATED.replace("in[i]", "in[i % 3]")
    spellings = [(literal, "none") for literal in LITERALS] + [("triple", template) for template in TEMPLATES]
    project.write("plain.cu", filled(source))
    for number, spelling in enumerate(spellings):
        project.write(f"s{number}.py", script(source, *spelling))
    assert {(each.rule, each.status) for each in project.apply().findings} == {("local-array", "safe")}
    assert FIXED in project.read("plain.cu")
    for number, spelling in enumerate(spellings):
        patched = script(source.replace("*v = new @KIND@", "v").replace("    delete[] v;\n", ""), *spelling)
        assert project.read(f"s{number}.py") == patched or spelling[0] == "commented"  # its comments stay
        assert evaluated(project.read(f"s{number}.py")) == project.read("plain.cu")
    assert project.analyse().findings == ()


def test_findings_point_into_the_python_file_and_use_its_words(project):
    project.write("a.py", "# é\ndef make(n):\n    return cupy.RawModule(code=f'''\n" + _f_string("{n}") + "''')\n")
    done = project.cli("check", "--format", "json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["path"], finding["line"], finding["column"]) == ("a.py", 5, 14)
    assert (finding["status"], done.returncode) == ("review", 1)
    assert finding["reason"] == "assumes that the script fills in a small positive number for `{n}`"


def _f_string(size):
    return SMALL.replace("{", "{{").replace("}", "}}").replace("4", size)


@pytest.mark.parametrize(
    ("python", "status", "patched"),
    [
        (f'N = 4\nRawModule(code=f"""{_f_string("{N}")}""")', "safe", "int v[{N}];"),
        (f'N = 1 << 2\nRawModule(code=f"""{_f_string("{N:d}u")}""")', "review", "int v[{N:d}u];"),
        (f'N = 400000\nRawModule(code=f"""{_f_string("{N}")}""")', None, None),
        (
            f'T = """{_f_string("{N}")}"""\nRawModule(code=T.format(N=4))\nRawModule(code=T.format(N=8))',
            "safe",
            "v[{N}]",
        ),
        (
            f'T = """{_f_string("{N}")}"""\nRawModule(code=T.format(N=4))\nRawModule(code=T.format(N=400000))',
            None,
            None,
        ),
        (f'USED_ELSEWHERE = """{_f_string("{N}")}"""', "review", "int v[{N}];"),
        (
            'N = 4\nRawModule(code="""' + SMALL.replace("4", '""" + str(N) + """') + '""")',
            "safe",
            'v[""" + str(N) + """];',
        ),
        (compiled(SMALL.replace("4", "N"), rest=", options=('-O3', '-DN=4')"), "safe", "int v[N];"),
        (compiled(SMALL.replace("4", "N"), rest=", options=(f'-DN={n}',)"), "review", "int v[N];"),
    ],
)
def test_a_placeholder_is_a_value_that_can_change(project, python, status, patched):
    project.write("a.py", python)
    result = project.apply(select=("local-array",), unsafe=True)
    assert [file.state for file in result.files] == ["ok"]
    assert [finding.status for finding in result.findings] == [status or "declined"]
    assert patched in project.read("a.py") if patched else project.read("a.py") == python


def test_code_that_is_filled_in_blocks_the_fixes_that_it_could_upset(project):
    body = _f_string("4").replace("    delete", "    {more}\n    delete") + _f_string("4").replace("pick", "other")
    project.write("a.py", f'def make(more):\n    return RawModule(code=f"""{body}""")\n')
    first, second = project.analyse().findings
    assert (first.status, first.reason) == ("declined", "the script fills in `{more}`, which may be any code")
    assert second.status == "safe"


def test_a_string_is_parsed_as_its_library_compiles_it(project):
    template = "template <class T> __device__ T same(T x) { return x; }\n"
    project.write("wrapped.py", compiled(template + SMALL, "SourceModule(code)"))
    project.write(
        "bare.py",
        "from pycuda.compiler import SourceModule as M\n" + compiled(template + SMALL, "M(code, no_extern_c=True)"),
    )
    project.write("nvrtc.py", compiled("typedef unsigned long long uint64_t;\n" + SMALL.replace("int", "uint64_t")))
    result = project.apply()
    problems = {result.relative(file.path): file.problems for file in result.files}
    assert problems == {"bare.py": (), "nvrtc.py": (), "wrapped.py": ("line 2: templates must have C++ linkage",)}
    assert "uint64_t v[4];" in project.read("nvrtc.py")


def test_cupy_takes_an_unmarked_function_for_device_code(project):
    function = SIZED.replace("__global__ void pick", "void pick")
    kernel = 'extern "C" __global__ void k(int *data, int n) { pick(data, data, n); }\n'
    project.write("a.py", compiled(function + kernel) + 'module.get_function("k")((1,), (64,), (x, n))\n')
    result = project.apply()
    assert [(each.rule, each.status) for each in result.findings] == [("shared-slice", "safe")]
    assert result.files[0].problems == ()


def test_pasted_helpers_do_not_change_how_a_string_is_parsed():
    device_parts = {name for name, part in PARTS.items() if not part.is_for_host}
    device_parts.remove("stack_room")  # only a launch from C++ fills it in
    assert not has_unmarked_function(missing_text(device_parts, "") + SIZED)


def test_python_2_and_latin_1_are_read(project):
    python = (
        "# coding: latin-1\n" + compiled("// é\n" + SMALL) + 'print "é", 1L\ntry: pass\nexcept E, e: raise E, "x"\n'
    )
    python += "if 1:\n        pass\n\t" + compiled(SMALL)
    path = project.write("a.py", python.encode("latin-1"))
    project.apply()
    assert path.read_bytes() == python.replace("*v = new int", "v").replace("    delete[] v;\n", "").encode("latin-1")


def test_strings_that_are_skipped_are_named_with_the_reason(project):
    project.write("broken.py", compiled(SMALL) + "def (:\n")
    project.write("part.py", f'code = """{SMALL[:-2]}"""\nfor line in lines:\n    code += line\n')
    project.write("jinja.py", f'code = """{{% if x %}}{SMALL}{{% endif %}}"""\n')
    project.write("prose.py", f'"""{SMALL}"""\nfound = "__global__" in text\n')
    result = project.analyse()
    assert {result.relative(file.path): file.problems for file in result.files} == {
        "broken.py": ("its kernels were skipped, because Python cannot parse its line 10: invalid syntax",),
        "jinja.py": ("line 1: the string was skipped, because it is a template with statements of its own",),
        "part.py": (
            "line 1: the string was skipped, because it is only a part of a program, "
            "and the rest is added out of sight",
        ),
    }


def test_two_strings_of_one_file_make_one_patch_and_can_be_chosen(project):
    project.write("a.py", compiled(SMALL) + compiled(SMALL))
    result = project.analyse()
    assert [len(patch.findings) for patch in result.patches] == [2]
    project.apply(only=(result.findings[1].span,))
    assert project.read("a.py").startswith(compiled(SMALL)) and FIXED in project.read("a.py")


def test_an_excluded_script_is_left_alone(project):
    project.write("a.py", compiled(SMALL))
    assert project.analyse(exclude=("*.py",)).findings == ()
    assert project.outcomes(exclude=("*.cu",)) == [("local-array", "safe")]


def test_migrate_writes_a_patch_for_the_python_file(project):
    project.write("a.py", compiled(SMALL))
    assert project.cli("migrate", ".", "-o", "out").returncode == 0
    (patch,) = project.folder.glob("out/**/*.patch")
    assert "* a.py:3, pick" in patch.read_text() and f"+    {FIXED}" in patch.read_text()
