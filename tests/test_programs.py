"""Whole programs, with the rule that must fire and the digest that the patched program must print."""

import csv
import re

import pytest

from cuda_refactor.verify.verifier import verify_result

from .cpu.programs import needs_cpu
from .support import FIXTURES

NEEDS_A_GPU = re.compile(r"\basm\b|<(cub/|thrust/|cuda/|mma|cuda_pipeline)")
STATUSES = {"fix": ("repair", "review"), "reported": ("repair", "review", "declined")}


def cases_in(folder):
    with (FIXTURES / folder / "expected.tsv").open() as table:
        return [
            row | {"path": FIXTURES / folder / f"{row['case']}.cu"} for row in csv.DictReader(table, delimiter="\t")
        ]


def name_of(case):
    return case["case"]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=name_of)


PROGRAMS = cases_in("programs")
ALL = PROGRAMS + cases_in("traps")


def patched(project, case):
    name = project.add_fixture(case["path"])
    return name, project.apply(name, unsafe=case["want"] in ("review", "fix", "none"))


def pytest_generate_tests(metafunc):
    """A build for the CPU takes about a second, so by default every fifth program has one."""
    if metafunc.function is test_outcome_and_digest_on_the_cpu:
        step = 1 if metafunc.config.getoption("--every-program") else 5
        cases = [case | {"is_run": position % step == 0} for position, case in enumerate(ALL)]
        metafunc.parametrize("case", [each for each in cases if each["is_run"] or each["want"] != "any"], ids=name_of)


@needs_cpu
def test_outcome_and_digest_on_the_cpu(project, case):
    name, result = patched(project, case)
    want, rules = case["want"], case["rule"].split("|")
    if want == "none":
        assert not result.changes
    elif want != "any":
        assert any(each.rule in rules and each.status in STATUSES.get(want, [want]) for each in result.findings)
        assert result.changes or want == "reported"
    if result.changes and want != "any" and case["is_run"]:
        again = project.analyse(name, unsafe=result.settings.unsafe)
        assert not again.changes
        assert len(again.files[0].problems) <= len(result.files[0].problems)
    if result.changes and case["is_run"] and not NEEDS_A_GPU.search(project.read(name)):
        assert str(project.run_on_cpu(name)) == case["digest"]


@pytest.mark.gpu
@each_of(ALL)
def test_digest(project, case):
    name, result = patched(project, case)
    if result.changes or case["want"] != "reported":
        assert project.run(name, sanitize=bool(result.changes)) == (0, case["digest"] + "\n")


@pytest.mark.gpu
@each_of(PROGRAMS)
def test_verdict(project, case):
    name = project.add_fixture(case["path"])
    result = project.analyse(name, unsafe=case["want"] in ("review", "fix"))
    judgements = verify_result(result)
    print([judgement.as_json() for judgement in judgements])
    wanted = "repaired" if case["want"] in ("repair", "fix") or case["rule"] == "racy-counter" else "verified"
    assert [judgement.verdict for judgement in judgements] == [wanted] * bool(result.changes)
