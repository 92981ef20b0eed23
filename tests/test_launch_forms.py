"""The ways in which a launch can be written."""

import pytest

from .support import LAUNCHER, SIZED


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("macros", "start", "end"),
    [
        ("#define ARGS(grid, block) <<< grid, block >>>", "pick <<<4, 64, cuda", ">>>(data"),
        (
            "#define ARGS(g, b) <<<(g), (b)>>>\n#define ARGS3(g, b, s) <<<g, b, s>>>",
            "pick ARGS3(4, 64, cuda",
            "))(data",
        ),
        ("#define ARGS(...) << < __VA_ARGS__ >> >", "pick ARGS(4, 64, cuda", "))(data"),
    ],
)
def test_a_launch_whose_brackets_are_a_macro_is_edited(project, macros, start, end):
    project.write("args.h", f"#ifdef __INTELLISENSE__\n#define ARGS(...)\n#else\n{macros}\n#endif\n")
    project.write("a.cu", '#include "args.h"\n' + SIZED + LAUNCHER.replace("<<<4, 64>>>", " ARGS(4, 64)"))
    project.apply()
    assert start in project.read("a.cu") and end in project.read("a.cu")
    project.compile("-ptx", "a.cu")


def test_a_macro_that_changes_a_launchs_numbers_is_not_edited(project):
    launcher = LAUNCHER.replace("<<<4, 64>>>", " ARGS(4, 64)")
    project.write("a.cu", "#define ARGS(grid, block) <<<grid, 2 * block>>>\n" + SIZED + launcher)
    project.apply(unsafe=True)
    assert launcher in project.read("a.cu")


def test_a_launch_names_a_struct_by_its_typedef(project):
    kernel = SIZED.replace("int *v = new int", "Pair *v = new Pair").replace("v[i]", "v[i].a").replace("]];", "]].a;")
    project.write("a.cu", "typedef struct { int a, b; } Pair;\n" + kernel + LAUNCHER)
    project.apply()
    assert "scratch_bytes(pick, cuda_refactor::need<Pair>(n)" in project.read("a.cu")


def test_a_launch_in_a_host_lambda_is_seen_through(project):
    project.make_application()
    project.write("a.cu", SIZED + "void run(int *p) { [=] { pick<<<4, 64>>>(p, p, 8); }(); }\n")
    project.apply()
    assert "int v[8];" in project.read("a.cu")


def test_a_launch_from_the_device_keeps_the_fallback(project):
    parent = "__global__ void parent(int *p) { pick<<<1, 1>>>(p, p, 8); }\n"
    project.write("a.cu", SIZED + parent + LAUNCHER.replace("data, n)", "data, 8)"))
    [finding] = project.apply().findings
    assert "launched from device code" in finding.message
    assert parent in project.read("a.cu") and "cuda_refactor::Scratch scratch(arena)" in project.read("a.cu")


@pytest.mark.parametrize("test", ["bytes <= limit", "16384 * sizeof(int) < limit"])
def test_a_launch_behind_a_test_of_its_bytes_needs_no_opt_in(project, test):
    project.make_application()
    kernel = "__global__ void big(int *out) {\n    extern __shared__ int tile[];\n    *out = tile[0] = 1;\n}\n"
    host = "void run(size_t limit) {\n    size_t bytes = 65536;\n    %s big<<<1, 1, bytes>>>(0);\n}\n"
    project.write("a.cu", kernel + host % f"if ({test})")
    assert project.outcomes() == []
    project.write("a.cu", kernel + host % "")
    assert project.outcomes() == [("shared-layout", "repair")]


@pytest.mark.parametrize(
    "wait",
    [
        "while (arrived[0] < gridDim.x) __threadfence();",
        "__shared__ int phase; phase = 0; while (atomicAdd(&arrived[phase], 0) < gridDim.x) {}",
    ],
)
def test_blocks_that_wait_for_each_other_get_no_default_patch(project, wait):
    project.make_application()
    kernel = SIZED.replace("    delete[] v;", f"    delete[] v;\n    {wait}")
    project.write("a.cu", "__device__ unsigned arrived[2];\n" + kernel + LAUNCHER)
    assert project.outcomes() == [("shared-slice", "review")]


def test_work_that_waits_for_the_host_rules_out_the_stack(project):
    project.make_application()
    project.write("a.cu", "__global__ void gate(volatile int *flag) { while (!*flag) {} }\n" + SIZED + LAUNCHER)
    project.apply()
    assert "cuda_refactor::NoStack" in project.read("a.cu")


@pytest.mark.parametrize("cap", ["KERNEL", "__global__ __attribute__((maxnreg(64)))"])
def test_a_cap_on_registers_gets_no_launch_bounds_beside_it(project, cap):
    project.make_application()
    macros = "#define CAP __maxnreg__(64)\n#define KERNEL __global__ CAP\n"
    project.write("a.cu", macros + SIZED.replace("__global__", cap) + LAUNCHER.replace("64>", "n>"))
    assert project.apply().changes
    assert "__launch_bounds__" not in project.read("a.cu")


BY_CONFIG = "void run(cudaLaunchConfig_t config, int *p, int n) {\n    %s;\n}\n"


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("cudaLaunchKernelEx(&config, pick, p, p, n)", "plan.shared_bytes), pick, p, p, n, plan.arena());"),
        ("if (cudaLaunchKernelEx(&config, pick, p, p, n)) return", "WithBytes(&config, cuda_refactor::scratch_bytes("),
        ("cudaLaunchKernelEx(&config + n, pick, p, p, n)", "cudaLaunchKernelEx(&config + n, pick, p, p, n);"),
        ("config.attrs->id = cudaLaunchAttributeCooperative; cudaLaunchKernelEx(&config, pick, p, p, n)", "NoShared"),
    ],
)
def test_a_launch_with_a_configuration_is_edited(project, launch, expected):
    project.make_application()
    project.write("a.cu", SIZED + BY_CONFIG % launch + LAUNCHER)
    project.apply()
    assert expected in " ".join(project.read("a.cu").split())


BY_EX = "cudaLaunchKernelEx(&config, pick, p, p, n)"
AROUND_A_LAUNCH = """\
#define CHECK(call) do { cudaError_t status = (call); if (status) puts(#call); } while (0)
#define CHECK_TWICE(call) for (int pass = 0; pass < 2; pass++, config.blockDim.x *= 2) call
#define CHECK_WIDER(call) do { config.blockDim.x *= 2; call; } while (0)
int puts(const char *), cover(int);
"""


@pytest.mark.parametrize(
    ("launch", "is_planned_before"),
    [
        (f"CHECK({BY_EX})", True),
        (f"CHECK_TWICE({BY_EX})", False),
        (f"CHECK_WIDER({BY_EX})", False),
        (BY_EX.replace("p, n", "p, cover(n)"), False),
    ],
)
def test_a_plan_is_made_only_where_the_configuration_cannot_change_before_the_launch(
    project, launch, is_planned_before
):
    project.make_application()
    project.write("a.cu", AROUND_A_LAUNCH + SIZED + BY_CONFIG % launch + LAUNCHER)
    assert (b"WithBytes(&config, plan.shared_bytes)" in project.analyse().diff()) == is_planned_before


@pytest.mark.nvcc
def test_edits_of_inactive_launches_build(project):
    launches = [
        f"cudaError_t status = {BY_EX};\n    if (status) return;",
        f"(void) {BY_EX};",
        "n ? pick<<<1, 1>>>(p, p, n) : pick<<<1, 2>>>(p, p, n);",
    ]
    for number, launch in enumerate(launches):
        text = SIZED + BY_CONFIG % f"\n#ifdef OTHER\n    {launch}\n#endif\n" + LAUNCHER + "int main() {}\n"
        project.write(f"{number}/a.cu", text)
    assert len(project.apply().findings) == len(launches)
    project.compile(
        "-ptx", "-DOTHER", "--output-directory", ".", *(f"{number}/a.cu" for number in range(len(launches)))
    )


@pytest.mark.parametrize("change", ["rebind(table, &wide);", "int n = 2;"])
def test_an_argument_table_that_may_mean_something_else_is_not_trusted(project, change):
    run = (
        "void rebind(void **table, int *to) { table[2] = to; }\n"
        "int main() { int *p = 0, n = 4, wide = 12; void *table[] = {&p, &p, &n};\n"
        "    { %s cudaLaunchKernel((void *)pick, 1, 32, table); } }\n"
    )
    project.write("a.cu", SIZED + run % "")
    assert b"int v[4];" in project.analyse().diff()
    project.write("a.cu", SIZED + run % change)
    assert b"int v[" not in project.analyse().diff()


EDITS_NODES = "void update(cudaGraphNode_t node) { cudaGraphKernelNodeSetParams(node, nullptr); }\n"


@pytest.mark.parametrize(
    ("folder", "call", "is_unrelated"),
    [("other", "", True), ("other", "update(nullptr);", False), ("own", "", False), ("library", "", False)],
)
def test_replacing_graph_nodes_concerns_only_the_programs_that_may_do_it(project, folder, call, is_unrelated):
    main = f"void update(cudaGraphNode_t);\nint main() {{ {call} }}\n" if call else "int main() {}\n"
    project.write("own/a.cu", SIZED + LAUNCHER + main)
    project.write("other/main.cpp", "int main() {}\n")
    project.write(f"{folder}/nodes.cu", EDITS_NODES)
    project.apply()
    assert ("plan.arena()" if is_unrelated else "scratch_bytes") in project.read("own/a.cu")
