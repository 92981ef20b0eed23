"""On a GPU, the verifier must refute every wrong patch, accept every right one, and admit what it cannot judge."""

import json
import os
import shutil

import pytest

from cuda_refactor.patch.diff import FileChange, unified_diff
from cuda_refactor.verify.subject import Subject
from cuda_refactor.verify.verifier import verify

from ..support import FIXTURES
from . import pitfalls, programs, surroundings
from .pitfalls import (
    ALLOCATION_NODE,
    EXCHANGE,
    FUSES,
    GUARDED,
    KEEPS_BLOCKS,
    LOST_LIBRARY,
    MENDS_A_LEAK,
    NEEDLESS_BARRIER,
    OLD_CODE,
    PRINTS_THE_FREE_SPACE,
    STAYS_ON_THE_HEAP,
    TWO_STREAMS,
)
from .programs import ARGMIN, CARVE, COUNTER, LIBRARY, LOCAL, NEEDS_FRESH_ZEROS, SLICES, STAGED, WORKSPACE
from .surroundings import (
    EVERY_MEMORY,
    FLOAT_ATOMICS,
    GRAPH,
    LARGE_BUFFER,
    MANY_LAUNCHES,
    POINTERS,
    PRINTS_AFTER_A_WAIT,
    PRINTS_FROM_THE_KERNEL,
    PRINTS_NOISE,
    PRINTS_RESULTS,
    SAMPLED_BUFFER,
    SEEDED_BY_CLOCKS,
)

RIGHT = {
    name.lower(): value
    for name, value in (vars(programs) | vars(surroundings) | vars(pitfalls)).items()
    if isinstance(value, programs.Program) and value not in (ALLOCATION_NODE, NEEDLESS_BARRIER, STAYS_ON_THE_HEAP)
}
RIGHT["a tolerance"] = FLOAT_ATOMICS.varied(options=("--rtol", "1e-4"))

_ZEROING = "    for (int i = 0; i < 4; i++) sums[i] = 0;\n"
_TEST = "if (value < best)"
_NO_BARRIER = ("    __syncthreads();\n", "")
_HARMLESS_RACE = """\
    __shared__ volatile int spare[64];
    spare[threadIdx.x] = THREAD;
    int unused = spare[threadIdx.x ^ 32];
"""
_JUNK = "junk in uninitialised memory"
WRONG = {
    "overlapping slices": (SLICES.mistaken(("+ me * n;", "+ me * (n - 1);")), "launch 1"),
    "slices that ignore y": (SLICES.mistaken(("+ me * n;", "+ threadIdx.x * n;")), "launch 1"),
    "two buffers in one place": (SLICES.mistaken(("(pool + threads * 4)", "pool")), "`out["),
    "a launch not updated": (SLICES.mistaken((", 63 * (32 + large * 4)", "")), "launch 2"),
    "one element too few": (SLICES.mistaken(("64 * (32 + small * 4)", "64 * (32 + small * 4) - 4")), "is overrun"),
    "no opt-in above 48 KB": (SLICES.mistaken(("90000", "49152")), "launch 2: it fails"),
    "lost zeroing of a slice": (SLICES.mistaken((_ZEROING, "")), "`out["),
    "a misaligned slice": (
        SLICES.mistaken(
            ("pool + me * 4;", "(double *)((float *)pool + threads * n) + me * 4;"), ("(pool + threads * 4)", "pool")
        ),
        "MISALIGNED",
    ),
    "a narrower type": (
        SLICES.mistaken(("double *sums = pool + me * 4", "float *sums = (float *)pool + me * 8")),
        "--rtol",
    ),
    "a local array too short": (LOCAL.mistaken(("bins[BINS] =", "bins[BINS - 4] =")), "tally"),
    "lost zeroing of a local array": (LOCAL.mistaken((" = {};", ";")), "`out["),
    "zeroing moved out of its loop": (
        LOCAL.mistaken(("        int bins[BINS] = {};\n", ""), ("int total = 0;", "int total = 0, bins[BINS] = {};")),
        "`out[0]`",
    ),
    "one array for all threads": (LOCAL.mistaken(("int bins", "static int bins")), "`out["),
    "launch bounds below the block": (LOCAL.mistaken(("void tally", "void __launch_bounds__(128) tally")), "it fails"),
    "a changed macro": (LOCAL.mistaken(("BINS 12", "BINS 16")), "`out["),
    "a lost launch": (LOCAL.mistaken(("    tally<<<2, 256>>>(in, out);\n", "")), "at the end"),
    "a smaller grid": (LOCAL.mistaken(("<<<2,", "<<<1,")), "`out[256]`"),
    "a wrong seed": (ARGMIN.mistaken(("best = in[THREAD]", "best = 0")), "`where[0]`"),
    "the last of a tie": (ARGMIN.mistaken((_TEST, "if (value <= best)")), "`where["),
    "a seed that skips NaN": (ARGMIN.mistaken(("best = in[THREAD]", "best = INFINITY")), "`where[200]`"),
    "the last element left out": (ARGMIN.mistaken(("i < n;", "i < n - 1;")), "nearest"),
    "a sum in another order": (ARGMIN.mistaken(("sum += value", "sum += in[THREAD + n - 1 - i]")), "`total["),
    "blocks that share a workspace": (WORKSPACE.mistaken(("THREAD * n", "threadIdx.x * n")), "`out["),
    "lost zeroing of a workspace": (WORKSPACE.mistaken(("    memset(marks, 0, n * sizeof(int));\n", "")), _JUNK),
    "a workspace too small": (WORKSPACE.mistaken(("256 * 256 *", "255 * 256 *")), "memcheck"),
    "a shared array made private": (STAGED.mistaken(("ours[threadIdx.x ^ 1]", "in[THREAD + 1]")), "`out[0]`"),
    "a lost barrier": (STAGED.varied(("x ^ 1", "x ^ 32")).mistaken(_NO_BARRIER), ""),
    "a barrier moved above a write to global memory": (
        EXCHANGE.mistaken(_NO_BARRIER, ("    scratch[t] =", "    __syncthreads();\n    scratch[t] =")),
        "`out[",
    ),
    "lost zeroing on the heap": (STAYS_ON_THE_HEAP.mistaken(("[8]()", "[8]")), "`out["),
    "lost zeroing under a maximum": (
        STAYS_ON_THE_HEAP.mistaken(("    for (int i = 0; i < 8; i++) tops[i] = 0;\n", "")),
        "`out[",
    ),
    "lost zeroing of registers": (MENDS_A_LEAK.mistaken((" = {}", "")), "`out["),
    "a lost delete": (STAYS_ON_THE_HEAP.mistaken(("    delete[] bins;\n", "")), "it leaks: 32 blocks"),
    "a lost free in some threads": (
        STAYS_ON_THE_HEAP.mistaken(("free(tops)", "if (THREAD) free(tops)")),
        "it leaks: 1 ",
    ),
    "a new array that is overrun": (GUARDED.mistaken(("int v[4]", "int v[3]")), ""),
    "a result that is called a time": (PRINTS_THE_FREE_SPACE.mistaken(("host[3]", "host[4]")), "line 1 of stdout"),
    "more than fusion": (FUSES.mistaken(("(in[i] / 3)", "(in[i] * 0.33333334f)")), "`out["),
    "beyond the spread of atomics": (FLOAT_ATOMICS.mistaken(("v[t % 4]", "v[0]")), "`sums["),
    "another exit status": (pitfalls.EXITS_WITH_1.mistaken(("), 1;", "), 0;")), "the usual exit status"),
    "in old code": (OLD_CODE.mistaken(("v[t % 4]", "v[t % 3]")), "built with stand-ins"),
    "in code that lacks a library": (LOST_LIBRARY.mistaken(("v[t % 4]", "v[t % 3]")), "with a generated driver"),
    "a launch between the samples": (MANY_LAUNCHES.mistaken(("+ round;", "+ round + (round == 1400);")), "launch 1400"),
    "a barrier lost within a warp": (STAGED.mistaken(_NO_BARRIER), "racecheck"),
    "a race that changes no result": (
        STAGED.mistaken(("    int mine =", _HARMLESS_RACE + "    int mine =")),
        "racecheck",
    ),
    "pitched memory": (EVERY_MEMORY.mistaken(("t % 8] = value", "t % 8] = value + (t == 63)")), "(pitched, "),
    "async memory": (EVERY_MEMORY.mistaken(("pooled[t] = value", "pooled[t] = value + (t == 63)")), "(async, "),
    "managed memory": (EVERY_MEMORY.mistaken(("managed[t] = value", "managed[t] = value + (t == 63)")), "(managed, "),
    "pinned memory": (EVERY_MEMORY.mistaken(("pinned[t] = value", "pinned[t] = value + (t == 63)")), "(host, "),
    "a device variable": (
        EVERY_MEMORY.mistaken(("table[t] = value", "table[t] = value + (t == 63)")),
        "variable `table`, offset 252 (`table[63]`): was 444, is 445",
    ),
    "a lost cudaMemset": (EVERY_MEMORY.mistaken(("    cudaMemset(plain, 0, 128);\n", "")), _JUNK),
    "a pointer to the wrong element": (
        POINTERS.mistaken(("values + threadIdx.x", "values + threadIdx.x / 2")),
        "`links[1]`",
    ),
    "one launch of many": (MANY_LAUNCHES.mistaken(("+ round;", "+ round + (round == 700);")), "launch 700"),
    "a launch beyond the sample": (MANY_LAUNCHES.mistaken(("+ round;", "+ round + (round == 1500);")), "at the end"),
    "one byte of 300 MiB": (LARGE_BUFFER.mistaken(("t * 7 + i", "t * 7 + i + (t == 9)")), "offset 226099199"),
    "one byte of 5 GiB, between the samples": (
        SAMPLED_BUFFER.mistaken(("t * 7 + i", "t * 7 + i + (t == 1)")),
        "at the end, buffer 1 (plain, 5368709120 bytes), offset 1048576",
    ),
    "lost zeroing, where the original needs fresh zeros": (
        NEEDS_FRESH_ZEROS.mistaken((_ZEROING, "")).varied(("    smooth<<<4,", "    if (!argc) smooth<<<4,")),
        "`out[",
    ),
    "behind seeds from the clock": (SEEDED_BY_CLOCKS.mistaken(("v[t % 4]", "v[t % 3]")), "`out[3]`"),
    "what a kernel prints": (PRINTS_FROM_THE_KERNEL.mistaken(("v[t % 4]", "v[t % 3]")), "of stdout"),
    "inside a graph": (GRAPH.mistaken(("v[t % 4]", "v[t % 3]")), "a graph, launch 1"),
    "beside noise": (PRINTS_NOISE.mistaken(("v[t % 4]", "v[t % 3]")), "`out[3]`"),
    "beyond the tolerance": (RIGHT["a tolerance"].mistaken(("v[t % 4]", "v[0]")), "`sums["),
    "other output": (PRINTS_RESULTS.mistaken(("print_digest(out, 256)", "print_digest(out, 255)")), "line 1 of stdout"),
    "a lost wait": (PRINTS_AFTER_A_WAIT.mistaken(("    cudaDeviceSynchronize();\n", "")), "without the probe"),
    "a hang": (
        LOCAL.varied(options=("--timeout", "25")).mistaken(
            ("(in, out);", "(in, out);\n    for (volatile int i = 1; i;) {}")
        ),
        "ran out of time",
    ),
    "a carve that still overlaps": (CARVE.mistaken(("weights + blockDim.x", "weights + blockDim.x / 2")), "`out["),
    "a carve that the launch does not pay for": (CARVE.mistaken(("63 * 12", "63 * 8")), ""),
    "an atomic that overwrites": (COUNTER.mistaken(("atomicAdd", "atomicExch")), "`count[0]`"),
    "no main, a limit above 48 KB": (LIBRARY.mistaken(("48 * 1024", "96 * 1024")), "it fails"),
    "no main, slices that ignore y": (LIBRARY.mistaken(("pool + me", "pool + threadIdx.x")), "the inputs were"),
    "behind links": (pitfalls.FOLLOWS_LINKS.mistaken(("v[t % 4]", "v[t % 3]")), "kernel `total`"),
    "no main, NaN lost": (LIBRARY.mistaken(("v[i] > best", "v[i] > best || best != best")), "edge values"),
}

UNJUDGEABLE = {
    "a needless barrier": (NEEDLESS_BARRIER, "more of `square` than where its buffers lie"),
    "other arithmetic": (STAYS_ON_THE_HEAP, "more of `tally` than where its buffers lie"),
    "never reached": (LOCAL.varied(("pass < 2", "pass < in[0] - 300")), "no run reached the change at a.cu:8"),
    "a wrong branch that no input takes": (
        LOCAL.mistaken(("    int total = 0;", "    if (in[0] > 300) return;\n    int total = 0;")),
        "no run reached",
    ),
    "only the fallback": (
        LIBRARY.varied(
            (
                "count, dim3 block) {",
                "count, dim3 block);\nint main() {\n"
                "    run(device_input<float>(4096), device_output<float>(64), {900, 1}, 64, 64);\n}\n"
                "void run(const float *in, float *out, Window window, int count, dim3 block) {",
            )
        ),
        "only took its fallback",
    ),
    "a barrier that may order global memory": (
        EXCHANGE.varied(("t ^ 32", "t")).mistaken(_NO_BARRIER),
        "takes a barrier",
    ),
    "other bytes from the host": (
        EVERY_MEMORY.mistaken(("cudaMemset(plain, 0,", "cudaMemset(plain, 1,")),
        "as the host code left it",
    ),
    "a kernel that could print, and stores nothing": (
        LOCAL.varied(
            ("out[THREAD] = total", 'if (total < 0) printf("no")'), ("    tally<<<", '    puts("512");\n    tally<<<')
        ),
        "changed no memory",
    ),
    "noise": (
        FLOAT_ATOMICS.varied(("atomicAdd(&sums[THREAD % 16], 1.0f", "sums[THREAD % 16] = (clock64()")),
        "vary by themselves",
    ),
    "a graph's allocation node": (ALLOCATION_NODE.mistaken(("] = THREAD", "] = THREAD + 1")), "cuGraphAddMemAllocNode"),
    "other data on the heap": (KEEPS_BLOCKS.mistaken(("pair[1] = 5", "pair[1] = 6")), "the device heap holds data"),
    "another stream": (
        TWO_STREAMS.mistaken(("twice<<<1, 32, 0, first", "twice<<<1, 32, 0, second")),
        "`twice` in stream 1",
    ),
    "a lost cudaFree": (PRINTS_THE_FREE_SPACE.mistaken(("    cudaFree(out);\n", "")), "never frees"),
    "a lost guard that no input needs": (GUARDED.mistaken(("    if (THREAD >= n) return;\n", "")), "the patch removes"),
    "a wrong guard that no input meets": (GUARDED.mistaken((">= n", "> n")), "in no run was the condition"),
    "the original faults": (
        LOCAL.varied(("(in, out);", "(in, nullptr);"), options=("--run", "{program}")),
        "the original fails in kernel `tally`",
    ),
    "nothing is stored": (
        LOCAL.varied(("out[THREAD] = total", "if (total < 0) out[THREAD] = total")),
        "changed no memory",
    ),
}

STATUSES = {"right": (0,), "unlisted": (3,), "wrong": (1, 3)}
"""By the name of a folder. An unlisted diff is right, but of no kind that runs can prove."""


def judged(project, program, **variables):
    shutil.copy(FIXTURES / "case.h", project.folder)
    change = FileChange(str(project.write("a.cu", program.before)), program.before.encode(), program.after.encode())
    if program.is_repair:  # a repair's own text is replaced, since --patch judges by equality
        found = Subject.of_result(project.analyse("a.cu", unsafe=True))
        [judgement] = verify(Subject(found.tree, (change,), found.settings, found.working_dir, found.repairs))
        judgement = judgement.as_json()
    else:
        project.write("a.diff", unified_diff([change], project.folder))
        arguments = ["verify", "--patch", "a.diff", "--format", "json", *program.options]
        done = project.cli(*arguments, env={**os.environ, **variables})
        assert done.stdout, done.stderr.decode()
        [judgement] = json.loads(done.stdout)["programs"]
        assert done.returncode == {"different": 1, "inconclusive": 3}.get(judgement["verdict"], 0)
    print(json.dumps(judgement))
    return judgement


@pytest.mark.gpu
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_patch_is_accepted(project, name):
    assert judged(project, RIGHT[name])["verdict"] == ("repaired" if RIGHT[name].is_repair else "verified")


@pytest.mark.gpu
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_patch_is_refuted(project, name):
    program, cause = WRONG[name]
    judgement = judged(project, program)
    assert judgement["verdict"] == "different"
    assert cause in judgement["cause"]
    assert "patched program does not build" not in judgement["cause"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", UNJUDGEABLE)
def test_what_cannot_be_judged_is_inconclusive(project, name):
    program, cause = UNJUDGEABLE[name]
    judgement = judged(project, program)
    assert judgement["verdict"] == "inconclusive"
    assert cause in judgement["cause"]


@pytest.mark.gpu
@pytest.mark.parametrize("folder", sorted((FIXTURES / "verdicts").iterdir()), ids=lambda folder: folder.name)
def test_a_diff_gets_the_verdict_of_its_name(project, folder):
    shutil.copytree(folder, project.folder, dirs_exist_ok=True)
    done = project.cli("verify", "--patch", "p.diff")
    print(done.stdout.decode())
    assert done.returncode in STATUSES[folder.name.partition("-")[0]]
    assert b"does not build" not in done.stdout and b"internal error" not in done.stdout
    assert b"generated driver" not in done.stdout or folder.name.startswith("wrong")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        (PRINTS_RESULTS, "verified"),
        (PRINTS_RESULTS.mistaken(("v[t % 4]", "v[t % 3]")), "different"),
        (LOCAL.varied(("    tally<<<", '    puts("512 threads");\n    tally<<<')), "inconclusive"),
    ],
    ids=["right", "wrong", "no result"],
)
def test_without_cupti_the_output_decides(project, program, verdict):
    judgement = judged(project, program, CUDA_REFACTOR_CUPTI=str(project.folder))
    assert judgement["verdict"] == verdict
    assert "device memory was not compared, because CUPTI was not found" in judgement["notes"][0]
