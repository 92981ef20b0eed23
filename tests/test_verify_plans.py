"""What verification decides before anything is built."""

from pathlib import Path

import pytest

from cuda_refactor.patch.diff import FileChange
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.verify.judgement import Judgement, KernelJudgement, Verdict
from cuda_refactor.verify.planner import plan_jobs
from cuda_refactor.verify.proven import prove
from cuda_refactor.verify.subject import Subject

from .support import LAUNCHER, SIZED, SMALL
from .verify_programs import FIXED_ARRAYS, edited

PROGRAM = """\
#define SCALE 2
#define SCALED(x) ((x) * SCALE)
struct Pair { int a; __device__ int twice() const { return 2 * a; } };
namespace inner {
template <typename T> __device__ T helper(T x) {
#pragma unroll
    for (int i = 0; i < 4; i++) x += i;
    return x;
}
}
__global__ void __launch_bounds__(64) first(int *out, int n) {
    int *v = new int[n];
    if (n < 0) { delete[] v; return; }
    if (n > 5) out[0] = inner::helper(n);
    else do { out[1] = 1; } while (--n);
    switch (n) { case 1: out[2] = 2; break; default: out[3] = [&](int x) { return x + n; }(1); }
    delete[] v;
}
__global__ void second(int *out, Pair pair) { *out = SCALED(pair.twice()); }
int main() {
    first<<<1, 1>>>(0, 1);
    second<<<1, 1>>>(0, Pair());
}
"""


def planned(project, name, *edits, **settings):
    result = project.analyse(**settings)
    before = project.read(name)
    change = FileChange(str(project.folder / name), before.encode(), edited(before, *edits).encode())
    return plan_jobs(Subject(result.tree, (change,), result.settings, result.working_dir))


def own_jobs(project, *paths, **settings):
    return plan_jobs(Subject.of_result(project.analyse(*paths, **settings))).jobs


EDITS = [
    ([("x += i", "x -= i")], [(7, "first")]),
    ([("i < 4", "i < 5")], [(7, "first")]),
    ([("SCALE 2", "SCALE 3")], [(1, "second")]),
    ([("2 * a", "a + a")], [(3, "second")]),
    ([("int a;", "short a;")], [(3, "second")]),
    ([("(64)", "(32)")], [(11, "first")]),
    ([("out[2] = 2; ", "")], [(16, "first")]),
    ([("x + n", "x - n")], [(16, "first")]),
    ([("while (--n)", "while (n -= 2)")], [(15, "first")]),
    ([("second<<<1,", "second<<<2,")], [(22, "second")]),
    ([("int *v = new int[n]", "int v[9]"), ("{ delete[] v; ", "{ "), ("    delete[] v;\n", "")], [(12, "first")]),
    ([("= new int[n]", "= n < 2 ? out : new int[n]"), ("{ delete", "{ if (n > 1) delete")], [(12, "first")] * 2),
]


@pytest.mark.parametrize(("edits", "sites"), EDITS)
def test_sites_and_their_kernels(project, edits, sites):
    project.write("a.cu", PROGRAM)
    [job] = planned(project, "a.cu", *edits).jobs
    assert [(site.place, site.kernels) for site in job.job.sites] == [(f"a.cu:{line}", [name]) for line, name in sites]


@pytest.mark.nvcc
def test_every_kind_of_site_can_be_counted(project):
    project.write("a.cu", "\ufeff" + PROGRAM.replace("\n", "\r\n"))
    before = (project.folder / "a.cu").read_bytes()
    after = edited(before.decode(), *(edit for edits, _ in EDITS[:10] + EDITS[11:] for edit in edits)).encode()
    result, path = project.analyse(), str(project.folder / "a.cu")
    [job] = plan_jobs(Subject(result.tree, (FileChange(path, before, after),), result.settings, project.folder)).jobs
    project.write("counted.cu", job.versions["counted"][path])
    project.compile("-c", "-DCUDA_REFACTOR_PRINTS_VISITS=1", "counted.cu")
    assert all(f"VISIT({number})" in project.read("counted.cu") for number in range(len(job.job.sites)))


@pytest.mark.parametrize(("kept", "is_lost"), [("__shared__ int s[4];", True), ("int s[4];", False)])
def test_a_barrier_may_only_go_with_its_shared_memory(project, kept, is_lost):
    project.write("a.cu", "__global__ void k() { __shared__ int s[4]; __syncthreads(); }\nint main() {}\n")
    [job] = planned(project, "a.cu", ("__shared__ int s[4]; __syncthreads();", kept)).jobs
    assert job.job.kernels[0].loses_barrier is is_lost


def test_shielding_the_support_header_from_macros_changes_no_kernel(project):
    project.write("sizes.h", "#define threads 64\n")
    project.write("a.cu", '#include "sizes.h"\n' + SIZED + LAUNCHER + "__global__ void other() {}\nint main() {}\n")
    [job] = own_jobs(project)
    assert b"push_macro" in job.versions["after"][str(project.folder / "a.cu")]
    assert [kernel.name for kernel in job.job.kernels] == ["pick"]


def test_a_new_error_handler_need_not_run(project):
    project.write("a.cu", PROGRAM)
    check = "    if (cudaGetLastError() != cudaSuccess) {\n        return 1;\n    }\n    second<<<"
    [job] = planned(project, "a.cu", ("    second<<<", check)).jobs
    assert [site.place for site in job.job.sites] == ["a.cu:22"]


@pytest.mark.nvcc
def test_the_build_that_chooses_inputs_checks_fixed_arrays(project):
    project.write("a.cu", FIXED_ARRAYS)
    [job] = own_jobs(project)
    project.write("checked.cu", job.versions["checked"][str(project.folder / "a.cu")])
    assert "cost[cuda_refactor_index(r, sizeof(cost) / sizeof(cost[0]))][cuda_refactor_index(c" in project.read(
        "checked.cu"
    )
    project.compile("-ptx", "checked.cu")


def test_a_main_beside_it_counts_only_if_it_uses_the_file(project):
    project.write("kernels/pick.cu", SIZED + LAUNCHER)
    project.write("kernels/other.cu", "int main() {}\n")
    [job] = own_jobs(project)
    assert (job.job.name, bool(job.job.driven)) == ("kernels/pick.cu", True)
    project.write("app.cpp", "void run(int *, int);\nint main() { run(0, 1); }\n")
    [job] = own_jobs(project)
    assert ([source.path for source in job.job.sources], job.job.driven) == (["app.cpp", "kernels/pick.cu"], [])


def test_a_copy_has_the_data_but_no_other_program_and_no_stale_build(project):
    for name in ("data/input.txt", "other/b.cu", "a.o", "build/CMakeCache.txt", "build/a"):
        project.write(name, "")
    project.write("a.cu", SMALL + "int main() {}\n")
    [job] = own_jobs(project, "a.cu")
    assert {"a.cu", "data/input.txt"} <= set(job.job.files) and not {"other/b.cu", "a.o"} & set(job.job.files)
    [job] = own_jobs(project, "a.cu", verify=VerifySettings(build=f"make -C {project.folder}", run="./a"))
    assert job.job.files == ["a.cu", "data/input.txt", "other/b.cu"]
    assert str(project.folder) not in job.job.build


def test_recorded_flags_lead_into_the_copy(project):
    project.write("a.cu", SMALL + "int main() {}\n")
    project.write("build/flags.rsp", "-I../include")
    command = "nvcc -O3 --use_fast_math --options-file flags.rsp -MD -MT a.o -x cu -dc ../a.cu -o a.o"
    project.write("build/compile_commands.json", f'[{{"directory": ".", "file": "../a.cu", "command": "{command}"}}]')
    [job] = own_jobs(project, "a.cu", build_dir="build")
    wanted = ["-O3", "--use_fast_math", "-I{cuda-refactor-root}/include", "-x", "cu", "-rdc=true"]
    assert job.job.sources[0].flags == wanted


def test_a_file_that_no_build_uses_is_not_proven(project):
    project.write("Makefile", "FLAGS = -O2\n")
    plan = planned(project, "Makefile", ("-O2", "--use_fast_math"))
    assert (plan.jobs, [judgement.verdict for judgement in plan.settled]) == ([], [Verdict.INCONCLUSIVE])


def driver_text(project, **settings):
    [job] = own_jobs(project, **settings)
    [text] = [text for path, text in job.versions["after"].items() if path.endswith("driver.cu")]
    return text.decode().partition("cuda_refactor_users_main")[2].replace("cuda_refactor_inputs", "inputs")


def test_a_driver_keeps_the_guards_and_constants_that_a_fix_may_rest_on(project):
    host = (
        "static void run(int *data, int n, int t) {\n    if (n > 900) return;\n    pick<<<4, t>>>(data, data, n);\n}\n"
    )
    project.write("a.cu", SIZED + host + "void api(int *data, int size) { run(data, size, 96); }\n")
    text = driver_text(project)
    assert 'if ((((int)(inputs.value< int >("size"))) > 900)) return false;' in text
    assert "pick<<<4, ((int)(96)), cuda_refactor::" in text


def test_a_driver_does_not_stand_for_a_launch_that_passes_other_memory(project):
    project.write("a.cu", SIZED + LAUNCHER)
    [job] = planned(project, "a.cu", ("(data, data, n)", "(data, data + 1, n)")).jobs
    assert "the patch changes host code that a generated driver does not run" in job.job.doubts
    assert not any(b"VISIT(0)" in text for path, text in job.versions["counted"].items() if "driver" in Path(path).name)


def test_pins(project):
    project.write("a.cu", SIZED + LAUNCHER)
    text = driver_text(project, verify=VerifySettings(arguments={"pick": {"n": [5, 7], "in": {"length": 99}}}))
    assert "slice_bytes<int>((inputs.round / 1 % 2 == 0 ? (5) : (7)))" in text
    assert 'inputs.lengths["in"] = 99;' in text
    with pytest.raises(UserError, match="pins `m`; the choices are in, out, n, grid"):
        driver_text(project, verify=VerifySettings(arguments={"pick": {"m": 1}}))


@pytest.mark.parametrize(
    "settings", [{"rtol": float("nan")}, {"ignore_output": ("(",)}, {"arguments": {"k": {"n": []}}}, {"timeout": 0}]
)
def test_bad_settings(settings):
    with pytest.raises(UserError, match=next(iter(settings)).replace("_", "-")):
        VerifySettings(**settings)


def test_only_what_was_proven_is_kept(project):
    project.write("a.cu", SMALL + SMALL.replace("pick", "risky"))
    project.write("b.cu", SMALL.replace("pick", "alone"))
    asked = []

    def verify(result, known):
        found = list(known)
        for patch in result.patches:
            path, names = patch.changes[0].path, [finding.function for finding in patch.findings]
            if not any(path in each.files for each in known):
                asked.append(names)
                verdict = Verdict.DIFFERENT if "risky" in names else Verdict.VERIFIED
                kernels = tuple(KernelJudgement(name, verdict, "", is_at_fault=name == "risky") for name in names)
                found.append(Judgement(path, verdict, "", (path,), kernels))
        return found

    proven = prove(project.analyse(), verify, lambda spans: project.analyse(only=spans))
    assert asked == [["pick", "risky"], ["alone"], ["pick"]]
    assert [change.after.count(b"new int") for change in proven.changes] == [1, 0]
