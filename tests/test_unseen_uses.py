"""Launches and includers that a search by text could overlook."""

import json

import pytest

from .support import LAUNCHER, SIZED, SMALL

KERNEL = SIZED + "void few(int *data) { pick<<<1, 32>>>(data, data, 4); }\n"
PROTOTYPE = "__global__ void pick(const int *, int *, int);\n"
LAUNCH = "void many(int *data) { pick<<<1, 256>>>(data, data, 40); }\n"
MAIN = "int main() {}\n"
IN_HEADER = {"lib/k.cuh": "static " + SIZED, "lib/a.cu": '#include "k.cuh"\n' + KERNEL[len(SIZED) :]}
PASTED = "#define RUN(end) {}void many(int *data) {{ pi##end<<<1, 256>>>(data, data, 40); }}\nRUN(ck)\n"

TREES = {
    "the kernel's own main is conditional": {
        "k.cu": f"{KERNEL}#ifdef SELF_TEST\n{MAIN}#endif\n",
        "b.cu": PROTOTYPE + LAUNCH + MAIN,
    },
    "a test includes the launcher too": {
        "k.cu": KERNEL + MAIN,
        "b.cu": PROTOTYPE + LAUNCH,
        "test.cu": '#include "b.cu"\n' + MAIN,
    },
    "the name is pasted": {**IN_HEADER, "b.cu": '#include "lib/k.cuh"\n' + PASTED.format("")},
    "the prototype is pasted too": {
        "k.cu": KERNEL,
        "b.cu": PASTED.format("__global__ void pi##end(const int *, int *, int); "),
    },
    "a flag picks the header": {**IN_HEADER, "app/b.cu": "#include <k.cuh>\n" + LAUNCH, "app/old/k.cuh": "//\n"},
    "a macro names the header": {**IN_HEADER, "b.cu": '#define KERNELS "lib/k.cuh"\n#include KERNELS\n' + LAUNCH},
    "an odd suffix": {"k.cu": KERNEL, "b.cu": PROTOTYPE + '#include "launch.part"\n', "launch.part": LAUNCH},
    "a macro holds the parameters": {
        "k.cu": KERNEL,
        "b.cu": "#define params const int *, int *, int\n__global__ void pick(params);\n" + LAUNCH,
    },
    "a macro launches it": {"k.cu": KERNEL, "b.cu": '#include "made.h"\nvoid f(int *p) { RUN(pick, p, p, 40); }\n'},
    "a method is called main": {"k.cu": KERNEL + "int App::main() {}\n", "b.cu": PROTOTYPE + LAUNCH + MAIN},
    "main is in a namespace": {"k.cu": f"{KERNEL}namespace a {{ {MAIN} }}\n", "b.cu": PROTOTYPE + LAUNCH + MAIN},
    "main is renamed": {"k.cu": f"{KERNEL}#define main start\n{MAIN}", "b.cu": PROTOTYPE + LAUNCH + MAIN},
    "a hidden folder": {"k.cu": KERNEL, ".ci/b.cu": PROTOTYPE + LAUNCH},
    "a template for the build": {"k.cu": KERNEL, "b.cu.in": PROTOTYPE + LAUNCH},
    "CUDA Fortran": {"k.cu": 'extern "C" ' + KERNEL, "b.cuf": "attributes(global) subroutine pick(a, b, n) bind(c)\n"},
    "a script loads the file": {"k.cu": KERNEL, "b.m": "k = parallel.gpu.CUDAKernel('k.ptx', 'k.cu');\n"},
    "a NUL in a comment": {"k.cu": KERNEL, "b.cu": "// \0\n" + PROTOTYPE + LAUNCH},
}


def require_launch_is_served(result):
    """Either the launch gets its bytes, or the kernel can do without."""
    patch = result.diff().decode()
    assert [finding.status for finding in result.findings] == ["safe"]
    assert "+void many(" in patch or "cuda_refactor::Scratch scratch(arena)" in patch


@pytest.mark.parametrize("kind", TREES)
def test_a_launch_elsewhere_is_not_left_without_memory(project, kind):
    for name, text in TREES[kind].items():
        project.write(name, text)
    require_launch_is_served(project.analyse(nvcc_flags=("-Ilib",) * (kind == "a flag picks the header")))


WRAPPER = SIZED + "void run(int *p, int n) { pick<<<1, 32>>>(p, p, n); }\nvoid few(int *p) { run(p, 4); }\n"
CALLER = "int main() { run(0, 4000); }\n"
CALLERS = {
    "C": {"k.cu": WRAPPER.replace("void run", 'extern "C" void run')},
    "Cython": {"b.pyx": 'cdef extern from "k.h":\n    void run(int *, int)\n'},
    "SWIG": {"k.h": "void run(int *, int);\n", "b.i": '%include "k.h"\n'},
    "Objective-C++": {"b.mm": "void run(int *, int);\n" + CALLER},
    "a generated header": {"b.cpp": '#include "generated.h"\n' + CALLER},
    "a macro in the prototype": {"b.cpp": "#define API(type) type\nAPI(void) run(int *, int);\n" + CALLER},
    "two functions in a declaration": {"b.cpp": "void first(), run(int *, int);\n" + CALLER},
    "a type that a flag picks": {"b.cpp": "void run(int *, INDEX);\n" + CALLER},
    "inactive code beside a variable": {"k.cu": WRAPPER + "#if 0\nvoid f(int run) {}\nvoid g() { h(run); }\n#endif\n"},
    "a qualified name": {"k.cu": WRAPPER + "#if 0\nvoid f(int run) { ::run(0, 4000); }\n#endif\n"},
    "a variable of another build": {"k.cu": WRAPPER + "void f() {\n#if A\nint run;\n#elif B\nh(run);\n#endif\n}\n"},
    "other types in this build": {"b.cpp": "void run(int *, long);\n" + CALLER},
}
STRANGERS = {
    "nothing": {},
    "a method": {"b.cpp": "int main() { task.run(); }\n"},
    "its own definition": {"b.cpp": "static void run(int *, int) {}\n" + CALLER},
    "a macro's parameter": {"b.cu": "#define LAUNCH(pick) pick<<<1, 1>>>()\n"},
    "a parameter in a prototype": {"k.cu": "void blur(const float *pick, int run);\n" + WRAPPER},
    "a variable in inactive code": {"k.cu": WRAPPER + "#if 0\nvoid f(int pick) { g(pick); }\nint pick[3];\n#endif\n"},
    "a build script": {"setup.py": 'CUDAExtension("x", ["k.cu"])\n'},
    "an environment": {".env/pyvenv.cfg": "", ".env/b.cu": PROTOTYPE + LAUNCH},
    "an editor's copies": {".history/b.cu": PROTOTYPE + LAUNCH},
}


@pytest.mark.parametrize("kind", [*CALLERS, *STRANGERS])
def test_a_size_is_taken_from_host_callers_only_if_there_can_be_no_others(project, kind):
    for name, text in {"k.cu": WRAPPER, **(CALLERS | STRANGERS)[kind]}.items():
        project.write(name, text)
    project.make_application()
    project.apply("k.cu")
    assert ("int v[4];" if kind in STRANGERS else "cuda_refactor::Scratch scratch(arena)") in project.read("k.cu")


@pytest.mark.nvcc
@pytest.mark.parametrize(
    "prototype",
    [
        "__device__ int first(), get(int);",
        "__device__ int (get)(int);",
        "__device__ decltype(1) get(int);",
        "typedef int Getter(int);\n__device__ Getter get;",
        "#define DECLARE(name) __device__ int name(int)\nDECLARE(get);",
        '#include "generated.h"',
    ],
)
def test_a_helper_gains_no_parameter_behind_the_back_of_another_file(project, prototype):
    kernel = "static __global__ void outer(int *p, int n) { *p = get(n); }\n"
    kernel += "static void run(int *p, int n) { outer<<<1, 32>>>(p, n); }\n"
    project.write("k.cu", "__device__ int get(int n) { int *v = new int[n]; return v[n / 2] = n; }\n" + kernel)
    project.write("b.cu", f"{prototype}\n{kernel}")
    project.make_application()
    [finding] = project.apply("k.cu").findings
    if finding.fix:
        project.write("generated.h", "__device__ int get(int);\n")
        project.compile("-rdc=true", "-dlink", "k.cu", "b.cu")


def test_a_submodule_is_searched_with_the_project_around_it(project):
    project.write(".git/HEAD", "")
    project.write("lib/.git", "gitdir: ../.git/modules/lib\n")
    project.write("lib/k.cu", KERNEL)
    project.write("b.cu", PROTOTYPE + LAUNCH)
    require_launch_is_served(project.analyse("lib"))


def test_a_launch_behind_a_forced_include_is_found(project):
    for name, text in {**IN_HEADER, "b.cu": LAUNCH}.items():
        project.write(name, text)
    entry = {"directory": str(project.folder), "file": "b.cu", "command": "nvcc -include lib/k.cuh -c b.cu"}
    project.write("compile_commands.json", json.dumps([entry]))
    require_launch_is_served(project.analyse(build_dir="."))


@pytest.mark.parametrize(
    ("second", "status"),
    [
        ("#define N 5\nstatic __device__ void use(int *) {}\n", "safe"),
        ("#define N 300000\nstatic __device__ void use(int *) {}\n", "declined"),
        ("#define N 4\n__device__ int *kept;\nstatic __device__ void use(int *v) { kept = v; }\n", "declined"),
    ],
)
def test_a_fix_in_a_header_must_be_right_for_every_includer(project, second, status):
    project.write("k.cuh", "static " + SMALL.replace("int[4]", "int[N]").replace("delete[] v", "use(v)"))
    project.write("a.cu", '#define N 4\nstatic __device__ void use(int *) {}\n#include "k.cuh"\n')
    project.write("b.cu", second + '#include "k.cuh"\n')
    for path in (".", "a.cu", "b.cu"):
        assert project.outcomes(path, select=("local-array",)) == [("local-array", status)]


@pytest.mark.parametrize("allocation", ["new int[WIDTH]", "new int[4 * WIDTH]()", "(int *)malloc(4 * WIDTH)"])
def test_a_size_from_a_missing_header_is_not_guessed(project, allocation):
    project.write("a.cu", '#include "missing.h"\n' + SMALL.replace("new int[4]", allocation))
    assert project.analyse(unsafe=True).changes == ()


@pytest.mark.nvcc
def test_the_support_header_survives_the_users_macros_and_links(project):
    project.write("common/config.h", "#define T float\n#define threads 256\n#define count(x) x\n")
    project.write("common/k.cu", '#include "../common/config.h"\nint n = threads;\n' + KERNEL)
    project.write("other/k.cu", "static " + KERNEL)
    (project.folder / "app").mkdir()
    (project.folder / "app/k.cu").symlink_to("../common/k.cu")
    assert [finding.status for finding in project.apply().findings] == ["safe", "safe"]
    assert project.read("common/k.cu").count("push_macro") == 1
    project.compile("-DN=512", "-ptx", "app/k.cu")


TRAITS = """template <typename T> struct Terms { static constexpr int count = sizeof(T); };
%s
"""


@pytest.mark.parametrize(
    ("alias", "is_known"),
    [("typedef float real;", True), ("#ifdef WIDE\ntypedef double real;\n#else\ntypedef float real;\n#endif", False)],
)
def test_a_trait_of_a_type_that_a_build_picks_is_no_constant(project, alias, is_known):
    project.make_application()
    project.write("a.cu", TRAITS % alias + SIZED + LAUNCHER.replace("data, n)", "data, Terms<real>::count)"))
    assert project.apply().changes
    assert ("take<int>(n)" not in project.read("a.cu")) == is_known


HELPER = SIZED.replace("__global__", "__host__ __device__")
HELPED = "__global__ void k(int *p, int n) { pick(p, p, n); }\nint main(int n, char **) { k<<<1, 32>>>(0, n); }\n"


@pytest.mark.nvcc
def test_a_call_that_is_not_understood_keeps_an_overload(project):
    project.write("a.cu", HELPER + "#ifdef OTHER\nvoid on_host(int *p) { pick(p, p, 3); }\n#endif\n" + HELPED)
    [finding] = project.apply().findings
    assert finding.status == "safe"
    assert "it keeps using the heap where `pick` is named in an inactive #if branch" in finding.message
    project.compile("-c", "-DOTHER", "a.cu")


@pytest.mark.nvcc
def test_prototypes_that_others_and_plain_cpp_read_stay_as_they_are(project):
    header = "#include <cuda_runtime_api.h>\n__host__ __device__ void pick(const int *in, int *out, int n);\n"
    header += "__global__ void k(int *p, int n);\n"
    project.write("include/k.h", header)
    project.write("k.cu", '#include "include/k.h"\n' + HELPER + HELPED.replace("1, 32", "1, n"))
    project.write("user.cpp", '#include "include/k.h"\n')
    assert [finding.status for finding in project.apply().findings] == ["safe"]
    assert "__launch_bounds__(1024, 1) k(" in project.read("k.cu")
    assert project.read("include/k.h") == header
    project.compile("-c", "k.cu", "user.cpp")


@pytest.mark.parametrize(
    "text",
    [
        HELPER + "#ifdef OTHER\nauto address = pick;\n#endif\n",
        HELPER.replace("    delete", "#ifdef OTHER\n    if (n > 9) pick(in, out, 9);\n#endif\n    delete"),
    ],
)
def test_no_overload_serves_an_address_or_the_function_itself(project, text):
    project.write("a.cu", text + HELPED)
    assert [finding.status for finding in project.analyse().findings] == ["declined"]


def test_a_host_call_does_not_mean_a_device_function(project):
    project.write("a.cu", SIZED.replace("__global__", "__device__") + HELPED)
    project.write("other/b.cpp", "int pick(int);\nint twice(int x) { return pick(x); }\n")
    assert b"For callers that give it no memory" not in project.analyse().diff()
    assert project.outcomes() == [("shared-slice", "safe")]
