"""Judges a patch by running each changed program before and after it."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path

from cuda_refactor.engine.analyse import Result
from cuda_refactor.findings.finding import Status
from cuda_refactor.patch.diff import FileChange, unified_diff
from cuda_refactor.patch.read import read_diff
from cuda_refactor.patch.write import write_changes
from cuda_refactor.project.flags import ParseFlags, read_database
from cuda_refactor.project.toolkit import find_nvcc

from .builds import Copy
from .gpu import gpu_name
from .process import Outcome, run
from .programs import Target, targets


class Verdict(StrEnum):
    VERIFIED = "verified"
    DIFFERENT = "different"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Judgement:
    program: str
    verdict: Verdict
    cause: str


def verify(result: Result, seconds: float, patch: bytes | None = None) -> list[Judgement]:
    """Verifies the result's own diff, or `patch` in its place."""
    changes = list(result.changes) if patch is None else read_diff(patch, result.working_dir)
    found = targets(result.tree, [change.path for change in changes if change.before is not None])
    if found:
        find_nvcc()
    return [_verify_target(result, target, changes, seconds, patch is None) for target in found]


def _verify_target(
    result: Result, target: Target, changes: list[FileChange], seconds: float, is_ours: bool
) -> Judgement:
    tree, settings = result.tree, result.settings
    sources = {path for root in (target.path, *target.changed, *target.companions) for path in tree.closure(root)}
    changes = [change for change in changes if change.path in sources or change.before is None]
    base = Path(os.path.commonpath([Path(path).parent for path in (*sources, *(change.path for change in changes))]))
    recorded = read_database(str(result.working_dir / settings.build_dir)) if settings.build_dir else {}
    guessed = [f"-I{folder}" for root in (target.path, *target.changed) for folder in tree.include_dirs(root)]
    flags = [
        *recorded.get(target.path, ParseFlags()).for_nvcc(),
        *_absolute(settings.nvcc_flags, result.working_dir),
        *guessed,
    ]
    changed = {path for root in target.changed for path in tree.closure(root)}
    has_repair = is_ours and any(f.status is Status.REPAIR and f.span.path in changed for f in result.findings)
    with tempfile.TemporaryDirectory(prefix="cuda-refactor-") as scratch:
        before, after = Copy(base, Path(scratch, "before")), Copy(base, Path(scratch, "after"))
        before.create()
        after.create()
        write_changes(read_diff(unified_diff(changes, base), after.root))
        start = result.working_dir if result.working_dir.is_relative_to(base) else Path(target.path).parent
        verdict, cause = _judge(target, before, after, flags, start, seconds, has_repair)
        return Judgement(
            result.relative(target.path),
            verdict,
            cause.replace(str(before.root), str(base)).replace(str(after.root), str(base)),
        )


def _absolute(flags: tuple[str, ...], folder: Path) -> list[str]:
    """Builds run in the copy, where relative include folders may lead nowhere."""
    words = []
    for previous, word in zip(("", *flags), flags, strict=False):
        prefix = word[:2] if word.startswith(("-I", "-L")) and len(word) > 2 else ""
        is_path = prefix or previous in ("-I", "-L", "-isystem", "-include")
        words.append(prefix + os.path.normpath(folder / word[len(prefix) :]) if is_path else word)
    return words


def _judge(
    target: Target, before: Copy, after: Copy, flags: list[str], start: Path, seconds: float, has_repair: bool
) -> tuple[Verdict, str]:
    gpu = gpu_name()
    if (built := before.build(target, flags, before.path(start), gpu is not None)).status != 0:
        return Verdict.INCONCLUSIVE, f"the original does not build: {_first_error(built)}"
    if (built := after.build(target, flags, after.path(start), gpu is not None)).status != 0:
        verdict = Verdict.INCONCLUSIVE if built.status is None else Verdict.DIFFERENT
        return verdict, f"the patched program does not build: {_first_error(built)}"
    if not target.has_main:
        return Verdict.INCONCLUSIVE, "both versions compile, but no main() that runs this file was found"
    if gpu is None:
        return Verdict.INCONCLUSIVE, "both versions build, but there is no GPU to run them on"

    def outcome(copy: Copy) -> Outcome:
        ran = run([str(copy.program(target))], copy.path(start), seconds)
        return Outcome(ran.status, *(text.replace(bytes(copy.root), b".") for text in (ran.stdout, ran.stderr)))

    return compare(outcome(before), outcome(after), lambda: outcome(before), has_repair, gpu)


def compare(
    original: Outcome, patched: Outcome, rerun: Callable[[], Outcome], has_repair: bool, gpu: str
) -> tuple[Verdict, str]:
    if original.status is None:
        return Verdict.INCONCLUSIVE, "the original ran out of time: raise --timeout"
    if original == patched:
        if original.status != 0:
            return Verdict.INCONCLUSIVE, f"both versions fail, with exit status {original.status}"
        if not (original.stdout + original.stderr).strip():
            return Verdict.INCONCLUSIVE, "the program prints nothing, so there is nothing to compare"
        return Verdict.VERIFIED, f"the same exit status and output on {gpu}"
    difference = _difference(original, patched)
    if original.status == 0 and patched.status != 0:
        return Verdict.DIFFERENT, difference
    if has_repair:
        return Verdict.INCONCLUSIVE, f"a repair changes the results, so they cannot judge it: {difference}"
    if original.status != 0 or rerun() != original:
        why = "fails" if original.status != 0 else "prints something else on each run"
        return Verdict.INCONCLUSIVE, f"the original {why}: {difference}"
    return Verdict.DIFFERENT, difference


def _difference(original: Outcome, patched: Outcome) -> str:
    if patched.status is None:
        return "the patched program ran out of time"
    if original.status != patched.status:
        return f"the exit status went from {original.status} to {patched.status}"
    stream, texts = (
        ("stdout", (original.stdout, patched.stdout))
        if original.stdout != patched.stdout
        else ("stderr", (original.stderr, patched.stderr))
    )
    pairs = enumerate(zip_longest(*(text.splitlines(keepends=True) for text in texts), fillvalue=b""), 1)
    number, (old, new) = next((number, pair) for number, pair in pairs if pair[0] != pair[1])
    shown = [repr(line.decode(errors="replace").rstrip("\n")[:200]) for line in (old, new)]
    return f"line {number} of {stream} was {shown[0]} and is {shown[1]}"


def _first_error(build: Outcome) -> str:
    if build.status is None:
        return "nvcc ran out of time"
    lines = (build.stderr + build.stdout).decode(errors="replace").splitlines() or ["nvcc said nothing"]
    return next(
        (line for line in lines if any(word in line for word in ("error", "fatal", "undefined"))), lines[-1]
    ).strip()
