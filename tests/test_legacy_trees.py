"""Projects as they are: old dialects, odd encodings, ignored files, and many programs in one tree."""

import pytest

from .support import LAUNCHER, SIZED, SMALL

SAFE = [("local-array", "safe")]
DECLARATION = "__global__ void pick(const int *, int *, int);\n"


def names(result):
    return [result.relative(file.path) for file in result.files]


def changed(result):
    return [result.relative(change.path) for change in result.changes]


OLD_CODE = {
    "textures": """
texture<float, 2, cudaReadModeElementType> image;
texture<uchar4, 1, cudaReadModeNormalizedFloat> colours;
texture<\tint,
    1> table;
__global__ void look(float *out) {
    *out = tex2D(image, 1.f, 2.f) + tex1Dfetch(table, 3) + tex1D(colours, 0.5f).x;
}
void bind(int *data, cudaArray *array) {
    image.filterMode = cudaFilterModeLinear;
    cudaBindTexture(0, table, data, 64);
    cudaBindTextureToArray(image, array);
    cudaUnbindTexture(table);
}
""",
    "a variable named texture": "int texture, surface;\nbool f(int n) { return texture < n || surface > n; }\n",
    "cutil": """
#include <cutil.h>
#include <cutil_inline.h>
int main(int argc, char **argv) {
    CUT_DEVICE_INIT(argc, argv);
    unsigned timer;
    CUT_SAFE_CALL(cutCreateTimer(&timer));
    CUDA_SAFE_CALL(cudaThreadSynchronize())
    cutilSafeCall(cudaThreadExit());
    CUT_CHECK_ERROR("failed");
    CUT_EXIT(argc, argv);
}
""",
    "warp functions": """
__global__ void vote(int *out) {
    register int mine = __shfl(out[0], 0) + __shfl_xor(out[1], 1) + __shfl_down(out[2], 1);
    *out = __any(mine) + __all(mine) + __ballot(mine) + __mul24(mine, 2);
}
void run(int *out) { vote << <1, 32 >> >(out); vote<<<1, 32> > >(out); }
""",
    "min on the host": "int blocks(int n, unsigned most) { return min(max(n, 1), most); }\n",
    "printf on the host": 'void show(float x) { printf("%f", rsqrtf(x) + rsqrt(2.0)); }\n',
    "Microsoft's keywords": "__device__ __forceinline unsigned __int64 wide(__int8 x) { return x; }\n",
    "its own __int64": "typedef long __int64;\n__int64 wide = min(1, 2);\n",
    "vector arithmetic": "#include <helper_math.h>\n__device__ float f(float3 a) { a *= 2; return length(-a + a); }\n",
    "headers that came with others": "std::array<int, 3> sizes;\nstd::string name;\n",
    "headers that nvcc includes": 'void seed() { srand(time(0) + clock()); fputs("", stderr); }\n',
    "a managed variable": "__managed__ int total;\n__global__ void add() { total++; }\nvoid clear() { total = 0; }\n",
    "a test for nvcc": "#if !defined(__NVCC__) || __CUDACC_VER_MAJOR__ < 9\n#error needs nvcc\n#endif\n",
    "OpenMP": "#include <omp.h>\nint me() { return omp_get_thread_num(); }\n",
    "C++98": "#include <new>\nvoid *grab() throw(std::bad_alloc);\n",
    "C++20": "template <class T> concept Small = sizeof(T) < 8;\ntemplate <Small T> T same(T x) { return x; }\n",
    "Windows spellings of system headers": "#include <Math.h>\n#include <sys\\types.h>\n#include <CUDA_Runtime.h>\n",
}


@pytest.mark.parametrize("kind", OLD_CODE)
def test_old_dialects_parse_without_a_problem(project, kind):
    project.write("a.cu", OLD_CODE[kind] + SMALL)
    result = project.analyse()
    assert result.files[0].problems == ()
    assert [(finding.rule, finding.status) for finding in result.findings] == SAFE


@pytest.mark.parametrize(("header", "element"), [("windows.h", "BYTE"), ("opencv2/core.hpp", "uchar")])
def test_a_well_known_type_needs_no_header(project, header, element):
    project.write("a.cu", f"#include <{header}>\n" + SMALL.replace("int *v = new int", f"{element} *v = new {element}"))
    assert project.apply().files[0].state == "partial"
    assert f"    {element} v[4];" in project.read("a.cu")


def test_a_well_known_name_means_nothing_without_its_library(project):
    project.write("a.cu", '#include "config.h"\n' + SMALL.replace("int *v = new int", "WORD *v = new WORD"))
    assert project.outcomes() == [("local-array", "declined")]


@pytest.mark.parametrize(
    "opening", ["#ifdef USE_CUDA", "#if GOOGLE_CUDA || USE_ROCM", "#if defined(A) && B", "#ifdef A\n#ifdef B"]
)
def test_a_file_that_is_all_under_a_switch_is_checked(project, opening):
    project.write("a.cu", f"{opening}\n{SMALL}" + "#endif\n" * opening.count("#"))
    assert project.outcomes() == SAFE


@pytest.mark.parametrize(
    ("opening", "flags"), [("#if 0", ()), ("#define ON 0\n#if ON", ()), ("#ifdef ON", ("-UON",)), ("#ifdef _WIN32", ())]
)
def test_a_switch_that_is_off_on_purpose_stays_off_and_is_named(project, opening, flags):
    project.write("a.cu", f"{opening}\n{SMALL}#endif\n")
    result = project.analyse(nvcc_flags=flags)
    assert result.findings == ()
    assert result.files[0].problems[0].startswith(f"line {opening.count('#')}: this #if leaves out all the device code")


def test_a_macro_that_breaks_a_later_library_hides_no_code(project):
    project.write("a.cu", "#define size(a) a[0]\n#define begin(a, b) 0\n#include <map>\n#include <regex>\n" + SMALL)
    result = project.analyse()
    assert result.files[0].problems == ()
    assert [(finding.rule, finding.status) for finding in result.findings] == SAFE


def test_a_header_that_nothing_compiles_is_read_through_the_header_around_it(project):
    project.write("all.h", 'typedef int Item;\n#include "k.h"\n')
    project.write("k.h", SMALL.replace("int *v = new int", "Item *v = new Item"))
    assert project.outcomes() == SAFE


def test_a_buffer_filled_from_a_texture_is_fixed(project):
    project.write("a.cu", "texture<int> table;\n" + SMALL.replace("= in[i]", "= tex1Dfetch(table, i)"))
    assert project.outcomes() == SAFE


def test_a_projects_own_cutil_wins_over_the_stand_in(project):
    project.write("common/inc/cutil.h", "#define OWN 1\n")
    project.write("src/a.cu", "#include <cutil.h>\nint own = OWN;\n" + SMALL)
    assert project.analyse().files[0].problems == ()


@pytest.mark.parametrize(
    "written",
    [
        "..\\Include\\Kernels.cuh",
        "../include/KERNELS.CUH",
        "kernels.cuh",
        "./Kernels.cuh",
        "..\\\\include\\\\kernels.cuh",
    ],
)
def test_windows_includes_find_their_file_and_are_left_as_they_are(project, written):
    project.write("include/Kernels.cuh", SIZED)
    project.write("src/main.cu", f'#include "{written}"\n' + LAUNCHER)
    result = project.apply()
    assert [file.problems for file in result.files] == [(), ()]
    assert changed(result) == ["cuda_refactor_support.cuh", "include/Kernels.cuh", "src/main.cu"]
    assert f'#include "{written}"' in project.read("src/main.cu")


@pytest.mark.parametrize(("encoding", "comment"), [("cp932", "一覧表"), ("gbk", "診乗"), ("cp1252", "größe")])
def test_a_comment_in_a_legacy_encoding_hides_no_code(project, encoding, comment):
    """The first two end in the byte of a backslash."""
    text = SMALL.replace("{\n", f"{{ // {comment}\n", 1).replace("\n", "\r\n")
    path = project.write("a.cu", text.encode(encoding))
    assert project.apply().files[0].problems == ()
    assert path.read_bytes().decode(encoding).splitlines()[:2] == [text.splitlines()[0], "    int v[4];"]


@pytest.mark.parametrize("header", ["torch/extension.h", "mpi.h"])
def test_a_missing_header_leaves_other_functions_fixable(project, header):
    project.write("a.cu", f"#include <{header}>\n{SMALL}void wrap(at::Tensor t, MPI_Comm c) {{ t.size(0); }}\n")
    result = project.analyse()
    assert ([finding.status for finding in result.findings], result.files[0].state) == (["safe"], "partial")


def test_the_builds_include_folder_wins_over_a_guess(project):
    project.write("src/near/size.h", "#define N 4000\n")
    project.write("far/size.h", "#define N 4\n")
    project.write("src/a.cu", '#include "size.h"\n' + SMALL.replace("int[4]", "int[N]"))
    assert project.outcomes(nvcc_flags=("-Ifar",), select=("local-array",)) == SAFE


@pytest.mark.parametrize("name", ["k.cuh", "k.h", "k.inl", "k.cpp", "k.cu"])
def test_device_code_in_any_included_file_is_edited_once(project, name):
    project.write(f"lib/{name}", SMALL)
    (project.folder / "link.h").symlink_to(f"lib/{name}")
    project.write("a.cu", f'#include "lib/{name}"\nint main() {{}}\n')
    project.write("b.cu", '#include "link.h"\nint main() {}\n')
    result = project.analyse()
    assert (len(result.findings), changed(result)) == (1, [f"lib/{name}"])


@pytest.mark.parametrize("line", ['#if 0\n#include "k.cu"\n#endif\n', '/*\n#include "k.cu"\n*/\n'])
def test_a_file_whose_include_is_switched_off_is_still_checked(project, line):
    project.write("k.cu", SMALL)
    project.write("a.cu", line + "int main() {}\n")
    assert project.outcomes() == SAFE


def test_a_function_that_only_the_second_includer_sees_is_checked(project):
    project.write("k.cuh", f"#ifdef WANTED\n{SMALL}#endif\n")
    project.write("a.cu", '#include "k.cuh"\nint main() {}\n')
    project.write("b.cu", '#define WANTED\n#include "k.cuh"\nint main() {}\n')
    assert project.outcomes() == SAFE


def test_naming_one_included_file_leaves_its_siblings_alone(project):
    project.write("a.cu", SMALL)
    project.write("b.cu", SMALL.replace("pick", "other"))
    project.write("main.cu", '#include "a.cu"\n#include "b.cu"\n')
    assert changed(project.analyse("b.cu")) == ["b.cu"]


def test_programs_that_share_names_each_get_a_patch_of_their_own(project):
    for folder in ("one", "two"):
        project.write(f"{folder}/kernel.cu", SIZED)
        project.write(f"{folder}/main.cu", DECLARATION + LAUNCHER + "int main() {}\n")
    result = project.analyse()
    patched = [[result.relative(change.path) for change in patch.changes] for patch in result.patches]
    assert patched == [["one/kernel.cu", "one/main.cu"], ["two/kernel.cu", "two/main.cu"]]
    assert [result.relative(change.path) for change in result.support] == ["cuda_refactor_support.cuh"]


def test_fixes_from_two_files_that_meet_in_a_third_form_one_patch(project):
    project.write("a.cu", SIZED)
    project.write("b.cu", SIZED.replace("pick", "other"))
    launchers = DECLARATION + LAUNCHER
    project.write("main.cu", launchers + launchers.replace("pick", "other").replace("run", "again"))
    [patch] = project.apply().patches
    assert (len(patch.findings), len(patch.changes)) == (2, 3)
    assert project.read("main.cu").count("cuda_refactor_support.cuh") == 1


def test_gitignore_is_honoured_with_nesting_and_negation(project):
    project.write(".gitignore", "\ufeffbuild/\r\n*.gen.cu\r\n[\r\n")
    project.write("src/.gitignore", "!kept.gen.cu\n")
    for name in ("build/a.cu", "src/b.cu", "src/dropped.gen.cu", "src/kept.gen.cu"):
        project.write(name, "static " + SMALL)
    assert names(project.analyse()) == ["src/b.cu", "src/kept.gen.cu"]
    assert changed(project.analyse("build")) == changed(project.analyse("build/a.cu")) == ["build/a.cu"]


def test_excluded_files_are_neither_checked_nor_edited(project):
    project.write("third_party/lib.cuh", SMALL)
    project.write("a.cu", '#include "third_party/lib.cuh"\n')
    result = project.analyse(exclude=("third_party",))
    assert (names(result), result.findings) == (["a.cu"], ())
    assert project.analyse("third_party/lib.cuh", exclude=("third_party",)).files[0].problems == (
        "the file is excluded",
    )


@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_fix_that_needs_a_file_which_is_off_limits_is_declined(project, is_ignored):
    project.write("kernel.cu", SIZED)
    project.write("generated/main.cu", DECLARATION + LAUNCHER)
    project.write(".gitignore", "generated\n" * is_ignored)
    result = project.analyse(exclude=() if is_ignored else ("generated",), select=("shared-slice",))
    assert (result.changes, [finding.status for finding in result.findings]) == ((), ["declined"])
    assert "main.cu" in result.findings[0].reason


def test_the_metadata_files_of_macos_are_no_sources(project):
    project.write("a.cu", SMALL)
    project.write("._a.cu", b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X")
    assert [file.state for file in project.analyse().files] == ["ok"]
