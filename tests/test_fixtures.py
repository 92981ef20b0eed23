"""Each fixture marks its findings with `// expect: rule status` and has its patch beside it."""

from dataclasses import replace

import pytest

from cuda_refactor.engine.rules import installed_rules
from cuda_refactor.findings.finding import Status

from .cpu.programs import needs_cpu
from .support import FIXTURES

ALL = sorted(
    path
    for path in FIXTURES.glob("*/*.cu")
    if path.parent.name != "tune" and not path.with_name("expected.tsv").exists()
)
RUNNABLE = [path for path in ALL if "int main(" in path.read_text()]
FAST_BUILD = ("-Xcicc", "-O0", "-Xptxas", "-O0")


def label(path):
    return f"{path.parent.name}/{path.stem}"


def settings_for(fixture):
    """A rule that is off by default is selected for its own folder."""
    rule = installed_rules().get(fixture.parent.name)
    return {"unsafe": True, "select": (rule.name,) if rule and not rule.is_default else ()}


def expected_findings(fixture):
    marks = [line.partition("// expect: ")[2] for line in fixture.read_text().splitlines()]
    return sorted((line, *each.split()) for line, mark in enumerate(marks, 1) for each in mark.split(",") if mark)


@needs_cpu
@pytest.mark.nvcc
@pytest.mark.parametrize("fixture", ALL, ids=label)
def test_fixture(project, fixture, request):
    """Its findings and patch, a second run that finds nothing more, and the patched program on the CPU."""
    name = project.add_fixture(fixture)
    original = project.run_on_cpu(name) if fixture in RUNNABLE and "<thrust/" not in fixture.read_text() else None
    result = project.apply(name, **settings_for(fixture))
    source = result.tree.source(str(project.folder / name))
    assert [file.problems for file in result.files] == [()]
    found = sorted((source.line_number(f.span.start), f.rule, f.status.value) for f in result.findings)
    assert found == expected_findings(fixture)
    assert all(finding.reason for finding in result.findings if finding.status is not Status.SAFE)

    diff = replace(result, changes=[change for change in result.changes if change.before is not None]).diff()
    snapshot = fixture.with_suffix(".diff")
    if request.config.getoption("--update-snapshots"):
        snapshot.write_bytes(diff) if diff else snapshot.unlink(missing_ok=True)
    assert diff.decode() == (snapshot.read_text() if snapshot.exists() else "")

    again = project.analyse(name, **settings_for(fixture))
    assert not again.changes
    assert [file.problems for file in again.files] == [()]

    if result.changes:
        project.compile("-dc", *FAST_BUILD, name, "-o", "patched.o")
    if original:
        patched = project.run_on_cpu(name)
        assert patched.fault == ""
        is_repaired = any(finding.status is Status.REPAIR for finding in result.findings)
        assert original.fault if is_repaired else patched == original


@pytest.mark.gpu
@pytest.mark.parametrize("fixture", RUNNABLE, ids=label)
def test_patched_fixture_runs_right(project, fixture):
    name = project.add_fixture(fixture)
    original = project.run(name)
    result = project.apply(name, **settings_for(fixture))
    patched = project.run(name, sanitize=True)
    if any(finding.status is Status.REPAIR for finding in result.findings):
        assert (original[0], patched) == (1, (0, ""))
    else:
        assert original[0] == 0
        assert patched == original
