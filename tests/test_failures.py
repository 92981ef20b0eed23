"""A file whose analysis did not finish is `failed`, and is tried again by the next run."""

import ctypes

import pytest

from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.frontend.lowering import UnitLowering
from cuda_refactor.report.text import summary_lines
from cuda_refactor.rewrite import planner

from .support import SMALL


def out_of_memory(*_):
    raise MemoryError


def out_of_memory_in_a_callback(*_):
    ctypes.CFUNCTYPE(None)(out_of_memory)()
    return []


STEPS = {
    "a rule": (Analyser, "_run", out_of_memory),
    "the declarations": (UnitLowering, "unit", out_of_memory),
    "the planner": (planner, "edited_files", out_of_memory),
    "a callback": (Analyser, "_run", out_of_memory_in_a_callback),
}


@pytest.mark.parametrize("step", STEPS)
def test_running_out_of_memory_fails_the_file_and_is_not_cached(project, monkeypatch, step):
    project.write("a.cu", SMALL)
    with monkeypatch.context() as patch:
        patch.delenv("CUDA_REFACTOR_DEBUG")
        patch.setattr(*STEPS[step])
        result = project.analyse()
    [report] = result.files
    assert (report.state, result.has_failures) == ("failed", True)
    assert "out of memory" in report.problems[0]
    assert list(summary_lines(result, "Can fix")) == ["The analysis of 1 file failed."]
    assert project.outcomes() == [("local-array", "safe")]


def test_a_fault_fails_the_file_of_its_function_and_spares_other_findings(project, monkeypatch):
    project.write("a.cu", '#include "b.cuh"\n' + SMALL)
    project.write("b.cuh", SMALL.replace("pick", "other"))
    run = Analyser._run
    monkeypatch.delenv("CUDA_REFACTOR_DEBUG")
    monkeypatch.setattr(Analyser, "_run", lambda *given: 1 // (given[2].name != "other") and run(*given))
    result = project.analyse("a.cu")
    assert {result.relative(file.path): file.state for file in result.files} == {"a.cu": "ok", "b.cuh": "failed"}
    assert [finding.function for finding in result.findings] == ["pick"]


def test_a_finding_under_another_name_is_a_fault_of_its_rule(project, monkeypatch):
    project.write("a.cu", SMALL)
    monkeypatch.delenv("CUDA_REFACTOR_DEBUG")
    monkeypatch.setattr("cuda_refactor_transforms.local_array.rule.NAME", "locl-array")
    [file] = project.analyse().files
    assert file.state == "failed"
    assert "a finding names the rule `locl-array`" in file.problems[0]


@pytest.mark.parametrize("name", ["step.h", "step.cuh", "step.cu"])
def test_a_file_of_prototypes_with_an_unknown_type_is_partial(project, name):
    project.write(name, "__global__ void step(Grid *grid);\n")
    assert [file.state for file in project.analyse().files] == ["partial"]
