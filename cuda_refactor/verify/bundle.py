"""Writes the folder that the runner works from, and reads the results that it leaves."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuda_refactor import runtime
from cuda_refactor.patch.diff import FileChange
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.verify_settings import VerifySettings
from cuda_refactor.runtime.runner.job import ARCHIVE, FORMAT, MANIFEST, RESULTS, Options, encoded

from .judgement import Judgement, Verdict
from .planner import Plan
from .subject import Subject

_RUNTIME = Path(runtime.__file__).parent
_OWN_NAMES = {MANIFEST, ARCHIVE, RESULTS, "run.py", "runner"}


def _options(settings: VerifySettings) -> Options:
    values = {name: getattr(settings, name) for name in Options._fields}
    return Options(**{**values, "ignore_output": list(settings.ignore_output)})


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _contents(path: str | Path) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None


def write_bundle(subject: Subject, plan: Plan, folder: Path) -> None:
    """An earlier bundle in `folder` is replaced, with its results. Any other content is refused."""
    try:
        names = {path.name for path in folder.iterdir()} if folder.exists() else set()
        if names and not (MANIFEST in names and names <= _OWN_NAMES):
            raise UserError(f"{folder} is not empty, and not a bundle: name a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.resolve().parent, prefix=".cuda-refactor-") as staged:
            _fill(subject, plan, Path(staged))
            (folder / RESULTS).unlink(missing_ok=True)
            shutil.rmtree(folder / "runner", ignore_errors=True)
            for path in Path(staged).iterdir():
                shutil.move(path, folder / path.name)
    except OSError as error:
        raise UserError(f"cannot write the bundle {folder}: {error.strerror}: {error.filename}") from error


def _fill(subject: Subject, plan: Plan, folder: Path) -> None:
    shutil.copy(_RUNTIME / "run.py", folder)
    shutil.copytree(_RUNTIME / "runner", folder / "runner", ignore=shutil.ignore_patterns("__pycache__", "*.toml"))
    with tarfile.open(folder / ARCHIVE, "w", dereference=True) as archive:
        archive.add(_RUNTIME / "probe", "probe")
        for name in sorted({name for each in plan.jobs for name in each.job.files}):
            archive.add(plan.root / name, f"tree/{name}", filter=_writable)
        for each in plan.jobs:
            for version, files in each.versions.items():
                for path, data in files.items():
                    entry = tarfile.TarInfo(f"{each.job.folder}/{version}/{os.path.relpath(path, plan.root)}")
                    entry.size, entry.mtime = len(data), int(time.time())
                    entry.mode = 0o755 if os.access(path, os.X_OK) else 0o644
                    archive.addfile(entry, io.BytesIO(data))
    digests = {path: [_digest(_contents(path))] * 2 for each in plan.jobs for path in each.sources}
    digests |= {change.path: [_digest(change.before), _digest(change.after)] for change in subject.changes}
    manifest = {
        "version": FORMAT,
        "origin": {
            "working_dir": str(subject.working_dir),
            "root": os.path.relpath(plan.root, subject.working_dir),
            "digests": {os.path.relpath(path, plan.root): pair for path, pair in digests.items()},
            "sources": {
                each.job.name: [os.path.relpath(path, plan.root) for path in each.sources] for each in plan.jobs
            },
        },
        "options": encoded(_options(subject.settings.verify)),
        "jobs": [encoded(each.job) for each in plan.jobs],
        "settled": [judgement.as_json() for judgement in plan.settled],
    }
    (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")


def _writable(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode |= 0o600
    return entry


def located(judgement: Judgement, root: Path) -> Judgement:
    """With real paths in place of the bundle's."""
    return replace(judgement, files=tuple(os.path.normpath(root / name) for name in judgement.files))


def read_results(path: Path, working_dir: Path, changes: Sequence[FileChange] | None = None) -> list[Judgement]:
    """A verdict holds only for the sources that were bundled, and for `changes` if they are given."""
    file = path / RESULTS if path.is_dir() else path
    try:
        data = json.loads(file.read_bytes())
        if data["version"] != FORMAT:
            raise UserError(f"{file} has version {data['version']}, and this release reads version {FORMAT}")
        origin, judgements = data["origin"], [Judgement.from_json(each) for each in data["programs"]]
        places = [Path(os.path.normpath(Path(start, origin["root"]))) for start in (working_dir, origin["working_dir"])]
        root = next(
            (place for place in places if any((place / name).exists() for name in origin["digests"])), places[0]
        )
        return [located(_checked(judgement, origin, root, changes), root) for judgement in judgements]
    except OSError as error:
        advice = ": run `python3 run.py` in the bundle first" * (path / MANIFEST).exists()
        raise UserError(f"cannot read {file} ({error.strerror}){advice}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{file} is not the results of a bundle ({type(error).__name__}: {error})") from error


def _checked(
    judgement: Judgement, origin: Mapping[str, Any], root: Path, changes: Sequence[FileChange] | None
) -> Judgement:
    patched = {os.path.relpath(change.path, root): change.after for change in changes or ()}
    for name in dict.fromkeys([*judgement.files, *origin["sources"].get(judgement.program, [])]):
        before, after = origin["digests"][name]
        now = _contents(root / name)
        if changes is not None and _digest(patched.get(name, now)) != after:
            cause = f"these results are of another patch to {name}: make the bundle again"
        elif now is not None and _digest(now) not in (before, after):
            cause = f"{name} has changed since the bundle was made: make it again"
        else:
            continue
        return Judgement(judgement.program, Verdict.INCONCLUSIVE, cause, judgement.files)
    return judgement
