"""Each file in `fixtures/ir/` has its printed IR beside it. The IR of all other fixtures must pass the checker."""

import pytest

from cuda_refactor.engine.analyser import Analyser
from cuda_refactor.ir.checker import violations
from cuda_refactor.ir.printer import printed
from cuda_refactor.lowering.function import body_of
from cuda_refactor.project.settings import Settings
from cuda_refactor.project.tree import Tree

from .support import FIXTURES

PRINTED = sorted((FIXTURES / "ir").glob("*.cuh"))
CHECKED = sorted(path for path in FIXTURES.glob("*/*.cu") if not path.with_name("expected.tsv").exists())


def bodies(project, fixture):
    path = str(project.folder / project.add_fixture(fixture))
    analyser = Analyser(Tree((project.folder,)), Settings(), project.folder)
    functions = [function for function in analyser.unit(path).functions if function.source.path == path]
    return [body_of(analyser.program, function) for function in functions]


@pytest.mark.parametrize("fixture", PRINTED, ids=lambda path: path.stem)
def test_printed_form(project, fixture, request):
    lowered = bodies(project, fixture)
    text, snapshot = "\n".join(map(printed, lowered)), fixture.with_suffix(".ir")
    if request.config.getoption("--update-snapshots"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()
    assert [fault for body in lowered for fault in violations(body)] == []


@pytest.mark.parametrize("fixture", CHECKED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_is_well_formed(project, fixture):
    assert [(body.function, fault) for body in bodies(project, fixture) for fault in violations(body)] == []


def test_checker_notices_a_use_before_its_definition(project):
    body = bodies(project, FIXTURES / "ir" / "control.cuh")[0]
    load = next(each for each in body.instructions if type(each).__name__ == "Load")
    load.address = body.instructions[-1]
    assert list(violations(body)) == [f"%{load.address.index} does not dominate its use in %{load.index}"]
