"""The stored index of names answers as a search of today's files does."""

import pytest

from cuda_refactor.project import disk, name_index
from cuda_refactor.project.tree import Tree


@pytest.fixture
def built(project, monkeypatch, tmp_path_factory):
    """The number of files in each table that has been built since a first run stored its index."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(disk, "_SCANS_BEFORE_INDEXING", 1)
    monkeypatch.setattr(name_index, "_MIN_STORED_BYTES", 1)
    for n in range(40):
        project.write(f"{n}.cu", f"int common, own{n};\n")
    answers(project)
    sizes, build = [], name_index._Table.of
    monkeypatch.setattr(name_index._Table, "of", lambda sources: sizes.append(len(sources)) or build(sources))
    return sizes


def answers(project, use_cache=True):
    tree = Tree((project.folder,), use_cache=use_cache)
    return [[path.rpartition("/")[2] for path in tree.containing(word)] for word in ("own0", "own1", "own2", "fresh")]


def test_a_later_process_indexes_only_what_has_changed(project, built):
    project.write("0.cu", "int fresh;\n")
    project.write("new.cu", "int own2;\n")
    (project.folder / "1.cu").unlink()
    assert answers(project) == [[], [], ["2.cu", "new.cu"], ["0.cu"]]
    assert built == [2]


def test_the_index_is_built_again_once_much_has_changed(project, built):
    for n in range(10, 30):
        project.write(f"{n}.cu", "int changed;\n")
    assert answers(project) == answers(project) == [["0.cu"], ["1.cu"], ["2.cu"], []]
    assert built == [40, 0, 0]


def test_a_damaged_index_is_built_again(project, built):
    for path in (name_index.cache.cache_folder() / "names").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert answers(project) == [["0.cu"], ["1.cu"], ["2.cu"], []]
    assert built[0] == 40


def test_without_the_cache_no_index_is_read(project, built):
    answers(project, use_cache=False)
    assert built[0] == 40
