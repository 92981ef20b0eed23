"""Which programs a patch belongs to, and what their copies get."""

import os
import signal

import pytest

from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.verify.instrumented.seeds import with_fixed_seeds
from cuda_refactor.verify.judgement import Verdict
from cuda_refactor.verify.planning import rig
from cuda_refactor.verify.planning.planner import plan_jobs
from cuda_refactor.verify.subject import Subject

from ..support import FIXTURES, LAUNCHER, SIZED, SMALL, Project
from .support import own_jobs, planned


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


def test_a_copy_has_the_data_that_the_program_names_and_its_empty_folders(project):
    for name in (".git/HEAD", "data/1.txt", "given.txt", "unrelated/big.txt"):
        project.write(name, "")
    project.write("src/a.cu", SMALL + 'int main() { load("../data/%d.txt"); }\n')
    (project.folder / "src" / "out").mkdir()
    [job] = own_jobs(Project(project.folder / "src"), verify=VerifySettings(run="{program} <../given.txt"))
    assert (job.job.files, job.job.folders) == (["data/1.txt", "given.txt", "src/a.cu"], ["src/out"])


@pytest.mark.parametrize("name", ["Makefile", "tool.py"])
def test_a_real_build_shows_the_use_only_of_code(project, name):
    project.write(name, "x = 1\n")
    [job] = planned(project, name, ("1", "2"), verify=VerifySettings(build="make", run="./a")).jobs
    assert job.job.uncounted == [name]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("curand_init(clock64() + t, t, 0, &s);", "curand_init(12345 + t, t, 0, &s);"),
        ("srand((unsigned)std::clock() ^ ::getpid());", "srand((unsigned)12345 ^ 12345);"),
        ("mt19937 g{chrono::system_clock::now().time_since_epoch().count()};", "mt19937 g{12345};"),
        ("srand(now->tv_usec);", "srand(12345);"),
        ("#define SEED clock()\nstart = clock();", "#define SEED 12345\nstart = clock();"),
        ("void f(int seed) { start = clock(); }", None),
        ("seeded.tv_sec = 0, seed = timer.clock(), read(seed, &t.tv_sec);", None),
    ],
)
def test_a_clock_is_fixed_only_where_it_seeds(before, after):
    assert with_fixed_seeds(SourceFile("a.cu", before)).text == (after or before)


@pytest.mark.parametrize("flags", ["-x=cu -o=a.o", "--x=cu --output-file a.o", "-x cu"])
def test_the_language_and_the_output_of_a_compilation_stay_out_of_the_link(project, flags):
    project.write("a.cu", SMALL + "int main() {}\n")
    command = f"nvcc -O3 {flags} -c a.cu"
    project.write("compile_commands.json", f'[{{"directory": ".", "file": "a.cu", "command": "{command}"}}]')
    [job] = own_jobs(project, "a.cu", build_dir=".")
    assert job.job.link_flags == ["-O3"]


def test_names_are_text(project):
    project.write("a.cu", SMALL.replace("pick", "größe").replace("out", "höhe") + "int main() {}\n")
    [job] = planned(project, "a.cu", ("in[0]", "in[1]")).jobs
    [kernel], [site] = job.job.kernels, job.job.sites
    assert (kernel.name, kernel.parameters, site.kernels) == ("größe", ["in", "höhe"], ["größe"])


def test_a_crash_of_the_parser_costs_only_the_types(project, monkeypatch):
    project.write("a.cu", SMALL + "int main() {}\n")
    subject = Subject.of_result(project.analyse())
    monkeypatch.setattr(rig, "Analyser", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    [job] = plan_jobs(subject).jobs
    assert [(kernel.name, kernel.parameters) for kernel in job.job.kernels] == [("pick", [])]


def test_a_buffer_has_a_layout_although_only_a_struct_points_to_it(project):
    project.write("a.cu", (FIXTURES / "verdicts/right-padding/a.cu").read_text())
    [job] = planned(project, "a.cu", ("0.5", "0.25")).jobs
    assert job.job.records["Scene"]["fields"][0] == (0, "P", "Hit")
    assert job.job.records["Hit"] == {"size": 16, "fields": [(0, "b", ""), (8, "d", "")]}


def test_a_program_links_with_the_nearest_copy_of_a_file(project):
    for folder in ("app/kernels", "old/kernels"):
        project.write(f"{folder}/pick.cu", SMALL + "void run(int *data) { pick<<<1, 1>>>(data, data); }\n")
    project.write("app/main.cpp", "void run(int *);\nint main() { run(0); }\n")
    program, other = own_jobs(project)
    assert [source.path for source in program.job.sources] == ["app/main.cpp", "app/kernels/pick.cu"]
    assert other.job.name == "old/kernels/pick.cu"


def test_a_system_header_named_by_its_path_is_no_source(project):
    project.write("a.cu", '#include "/usr/include/stdio.h"\n' + SMALL + "int main() {}\n")
    assert own_jobs(project)[0].job.files == ["a.cu"]


@pytest.mark.parametrize(("run", "count"), [(None, 1), ("{program} < in", 0)])
def test_a_difference_does_not_refute_a_program_that_lacks_its_input(project, run, count):
    project.write("a.cu", SMALL + 'int main() { int n; scanf("%d", &n); }\n')
    assert len(own_jobs(project, verify=VerifySettings(run=run))[0].job.doubts) == count


def test_a_program_that_reads_stdin_gets_the_sample_input_beside_it(project):
    for name in ("input2.txt", "input1.txt", "notes.txt", "input0.txt"):
        project.write(name, "4\n")
    project.write(".gitignore", "input0.txt\n")
    project.make_application()
    project.write("a.cu", SMALL + 'int main() { int n; scanf("%d", &n); }\n')
    [job] = plan_jobs(Subject.of_result(project.analyse("a.cu"))).jobs
    assert (job.job.stdin, "input1.txt" in job.job.files) == ("input1.txt", True)
    assert "input1.txt may not be the input" in job.job.doubts[0]
    assert {each.job.stdin for each in job.fallbacks} == {""}


@pytest.mark.parametrize(
    ("named", "start"),
    [("../data/in.bin", "src"), ("data/in.bin", "."), ("../../data/in.bin", "src/build"), ("absent.bin", "src")],
)
def test_a_program_runs_where_it_finds_its_data(project, named, start):
    project.write("data/in.bin", "")
    project.write("src/a.cu", SMALL + f'int main() {{ load("{named}"); }}\n')
    [job] = own_jobs(project)
    assert (job.job.start, "data/in.bin" in job.job.files) == (start, named != "absent.bin")


def test_a_test_macro_or_an_unused_prototype_links_no_programs(project):
    project.write("pick.cu", SIZED + LAUNCHER)
    project.write("api.h", "void run(int *, int);\nint version();\n")
    project.write("about.cpp", '#include "api.h"\nint main() { return version(); }\n')
    project.write("test_pick.cu", "void run(int *, int);\nTEST(pick, runs) { run(0, 1); }\n")
    project.write("other_test.cpp", "TEST(other, runs) {}\nint main() {}\n")
    assert [job.job.name for job in planned(project, "pick.cu", ("in[0]", "in[1]")).jobs] == ["pick.cu"]


def test_a_host_function_may_be_named_like_a_kernel(project):
    project.write("other.cu", "__global__ void run(float *data) {}\n")
    project.write("a.cu", SIZED + LAUNCHER + "int main() { run(0, 1); }\n")
    [job] = planned(project, "a.cu", ("<<<4,", "<<<2 + 2,")).jobs
    assert [(site.kernels, site.is_on_host) for site in job.job.sites] == [(["pick"], True)]


OWN_MEMORY = """\
__device__ int total;
__device__ void set(int *target, int value) { *target = value; }
__global__ void idle(int *data, size_t address, int **rows) {
    __shared__ int tile[32];
    int *v = new int[4];
    set(v, data[1] + *data), tile[0] = max(int2{v[0], 2}.x, 1);
    MORE;
}
int main() {}
"""
STORES = [
    "if (v[0] < 0) data[0] = 1",
    "set(data, 1)",
    "set(&data[0], 1)",
    "atomicAdd(data, 1)",
    "rows[0][0] = 1",
    "total++",
    "*(int *)address = 1",
    "*reinterpret_cast<int *&>(address) = 1",
    "memcpy(&v, &address, 8), *v = 1",
    'printf("%d", v[0])',
    'asm volatile("st.u32 [%0], 1;" :: "l"(address))',
    "__trap()",
    "\n#ifdef STORE\n*data = 1;\n#endif\n",
]


@pytest.mark.parametrize("more", ["", *STORES])
def test_only_a_kernel_that_cannot_store_has_no_results(project, more):
    project.write("a.cu", OWN_MEMORY.replace("MORE", f"/* */ {more}"))
    [job] = planned(project, "a.cu", (f"/* */ {more}", "v[1] = 0")).jobs
    assert [kernel.has_no_results for kernel in job.job.kernels] == [not more]
