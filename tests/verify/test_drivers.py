"""The text of generated drivers, and the choice of their cases."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from cuda_refactor.project.errors import UserError
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.runtime.runner.cases import Cases
from cuda_refactor.runtime.runner.comparison import Comparison
from cuda_refactor.runtime.runner.job import Job
from cuda_refactor.runtime.runner.process import Outcome
from cuda_refactor.runtime.runner.trace import LaunchKey

from ..support import FIXTURES, LAUNCHER, SIZED
from .bench import OPTIONS
from .pitfalls import BYTES_FROM_THE_USER
from .programs import FIXED_ARRAYS, SIZE_IN_MEMORY
from .support import own_jobs, planned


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


@pytest.mark.parametrize("text", [SIZED, SIZE_IN_MEMORY])
def test_a_driver_gives_slices_all_the_shared_memory(project, text):
    project.write("a.cu", text)
    assert "all_shared(pick)" in driver_text(project, unsafe=True)


@pytest.mark.parametrize(("seconds", "most_runs"), [(1, 65), (5, 17)], ids=["faults", "hangs"])
def test_a_hopeless_kernel_does_not_use_up_the_others_turn(seconds, most_runs):
    runs = []

    def execute(version, prefix, variables):
        runs.append(cases := [int(case) for case in variables["CUDA_REFACTOR_CASES"].split()])
        if cases[0] < 126:
            return Outcome(1, b"cuda-refactor case %d\n" % cases[0], b"", seconds), {}
        return Outcome(0, b"".join(b"cuda-refactor case %d\ncuda-refactor ran with x\n" % n for n in cases), b""), {}

    cases = Cases(SimpleNamespace(execute=execute, variables={}), ["hopeless"] * 126 + ["sound"] * 5)
    cases.screen(None, with_sanitizer=False)
    assert (list(cases.kept), len(runs)) == ([126, 127, 128], most_runs)


def test_pins(project):
    project.write("a.cu", SIZED + LAUNCHER)
    text = driver_text(project, verify=VerifySettings(arguments={"pick": {"n": [5, 7], "in": {"length": 99}}}))
    assert "need<int>((inputs.round / 1 % 2 == 0 ? (5) : (7)))" in text
    assert 'inputs.lengths["in"] = 99;' in text
    with pytest.raises(UserError, match="pins `m`; the choices are in, out, n, grid"):
        driver_text(project, verify=VerifySettings(arguments={"pick": {"m": 1}}))


@pytest.mark.nvcc
def test_the_build_that_chooses_inputs_checks_fixed_arrays(project):
    project.write("a.cu", FIXED_ARRAYS)
    [job] = own_jobs(project)
    project.write("checked.cu", job.versions["checked"][str(project.folder / "a.cu")])
    assert "cost[cuda_refactor_index(r, sizeof(cost) / sizeof(cost[0]))][cuda_refactor_index(c" in project.read(
        "checked.cu"
    )
    project.compile("-ptx", "checked.cu")


@pytest.mark.parametrize("kernel", ["pick", "pick<T>"])
def test_a_driver_copies_the_plan_of_a_launch(project, kernel):
    head = "template <typename T> " * ("<" in kernel)
    host = f"{head}void run(int *data, int n) {{\n    {kernel}<<<4, 64>>>(data, data, n);\n}}\n"
    project.write("a.cu", f"{head}static {SIZED}{host}" + "template void run<int>(int *, int);\n" * bool(head))
    [job] = own_jobs(project)
    assert f"Plan plan({kernel}, cuda_refactor::need<int>(inputs.value" in driver_text(project)
    assert "plan.shared_bytes>>>" in driver_text(project) and not job.job.doubts


def test_a_plan_with_options_is_no_guess(project):
    project.write("a.cu", "static " + SIZED + LAUNCHER)
    assert "need<int>(inputs.value" in driver_text(project, select=("workspace",))


@pytest.mark.parametrize(("edit", "is_ample"), [(("v[t % 4]", "v[t & 3]"), True), (("x * 16] =", "x * 32] ="), False)])
def test_unknown_bytes_are_ample_unless_the_patch_changes_their_use(project, edit, is_ample):
    project.write("case.h", (FIXTURES / "case.h").read_text())
    project.write("a.cu", BYTES_FROM_THE_USER.before)
    [job] = planned(project, "a.cu", edit).jobs
    assert any(b'inputs.shared_bytes("bytes")' in text for text in job.versions["after"].values()) == is_ample


@pytest.mark.parametrize(("racy", "is_repair", "kept"), [(2, False, 6), (3, False, 8), (6, True, 2), (7, True, 8)])
def test_racy_cases_go_only_if_enough_remain(racy, is_repair, kept):
    runner = SimpleNamespace(run=lambda version: SimpleNamespace(failure="", trace=None), variables={}, store=None)
    job = Job(*[None] * len(Job._fields))._replace(driven=["k"] * 8, kernels=[], has_reference=is_repair)
    version = SimpleNamespace(job=job, options=OPTIONS)
    comparison = Comparison(runner, version, version)
    comparison.cases.kept = dict.fromkeys(range(8), "")
    launches = [LaunchKey("", "k", number + 1) for number in range(racy)]
    comparison.comparer.mismatches = lambda *_: [SimpleNamespace(launch=launch) for launch in launches]
    comparison.discard_cases_that_vary_in(version)
    assert list(comparison.cases.kept) == list(range(8 - kept, 8))
