"""Recognises a diff of the user's as one that `diff` wrote."""

from dataclasses import replace
from pathlib import Path

from cuda_refactor.engine.analyse import analyse
from cuda_refactor.project.folders import CODE_SUFFIXES

from .changes.outline import SUPPORT_HEADERS
from .subject import Subject


def with_rules_proof(subject: Subject) -> Subject:
    """The rules' proofs count for it only if they write the very same text."""
    paths = [change.path for change in subject.changes]
    edited = [path for path in paths if subject.originals[path] and not path.endswith(SUPPORT_HEADERS)]
    if not edited or not all(path.lower().endswith(CODE_SUFFIXES) for path in paths):
        return subject
    for unsafe in (False, True):
        own = analyse(list(map(Path, edited)), replace(subject.settings, unsafe=unsafe), subject.working_dir)
        if {(each.path, each.after) for each in own.changes} == {(each.path, each.after) for each in subject.changes}:
            return replace(subject, is_from_rules=True)
    return subject
