"""What a bundle asks for, and what can go wrong with it."""

import json
import re
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Sequence, Tuple

FORMAT = 1
MANIFEST, ARCHIVE, RESULTS = "bundle.json", "files.tar", "results.json"
ROOT = "{cuda-refactor-root}"
"""Stands for a copy of the tree, in flags and commands."""
PROGRAM = "{program}"
PRINTS_VISITS, SKIPPED_KERNEL = "CUDA_REFACTOR_PRINTS_VISITS", "CUDA_REFACTOR_SKIPPED_KERNEL"
"""Words in instrumented files, for which the runner puts a number."""
BUILD_FILE = re.compile(r"(?i:makefile[^/]*|CMakeLists\.txt|meson\.build|\.(?:mk|cmake))$")
GRAPH = "a graph"
VERIFIED, REPAIRED, DIFFERENT, INCONCLUSIVE = "verified", "repaired", "different", "inconclusive"


class BundleError(Exception):
    pass


class Options(NamedTuple):
    timeout: float
    build_timeout: float
    rtol: float
    atol: float
    ignore_output: List[str]
    sanitize: bool
    max_launches: int
    max_buffer_bytes: int


class Source(NamedTuple):
    path: str
    flags: List[str]


class Kernel(NamedTuple):
    name: str
    parameters: List[str]
    is_repaired: bool
    prints: bool
    has_atomics: bool
    loses_barrier: bool = False
    """It `moves_barrier`, and its threads may share global memory, where racecheck sees no race."""
    moves_barrier: bool = False
    """The patch removes or weakens one, or moves an access across one."""
    adds_barrier: bool = False
    formats: Sequence[str] = ()
    """For each line that it may print, a text that the line holds."""
    has_no_results: bool = False
    """In both versions it can store only to its own memory."""
    uses_lanes: bool = True
    """Its results may depend on which threads share a warp, and in which order."""


class Site(NamedTuple):
    """Its position in the job's list is the number of its counter."""

    place: str
    kernels: List[str]
    is_fast_path: bool
    """It counts the visits that did not take the fallback."""
    is_on_host: bool
    outcome: str = ""
    """If it counts one outcome of a condition: true or false."""
    is_removed: bool = False
    """It is counted in the original."""


class Job(NamedTuple):
    """Paths are relative to the archive's `tree`. `folder` holds, for each version, the files in which it differs."""

    name: str
    folder: str
    files: List[str]
    changed: List[str]
    start: str
    sources: List[Source]
    companions: List[Source]
    """Sources that it may need in order to link."""
    link_flags: List[str]
    build: Optional[str]
    run: Optional[str]
    kernels: List[Kernel]
    sites: List[Site]
    records: Dict[str, Any]
    """The size and the scalar fields of each struct that a kernel is given."""
    variables: Dict[str, str]
    """The element type of each `__device__` variable."""
    has_reference: bool
    seeds_from_clock: bool
    driven: List[str]
    """For a generated driver, the kernel of each case."""
    obstacle: str
    """Why it can only be compiled."""
    doubts: List[str]
    """Why a difference would not refute the patch."""
    changes_host: bool = False
    """The patch changes more of the host's code than launches."""
    defined_kernels: Sequence[str] = ()
    """All those of its sources, changed or not."""
    folders: Sequence[str] = ()
    """Those that it may expect, and that none of `files` is in."""
    uncounted: Sequence[str] = ()
    """Changed files of which no run can show that they were used."""
    gaps: Sequence["Problem"] = ()
    """Changes that no run can prove."""
    uses_atomics: bool = False
    may_fuse: bool = False
    """A difference that goes away without fused multiply-adds is the compiler's doing."""
    fallbacks: Sequence[Any] = ()
    """Jobs with generated drivers, for when this program cannot show what the patch does."""
    is_sliced: bool = False
    """Its files hold only the changed kernels and what they need."""
    stdin: str = ""
    """The file that a program without `run` reads."""
    needs_clean_sanitizer: bool = False
    """Only the sanitizer watches its new buffers, so a report that the original has too could hide a fault."""
    is_hand_written: bool = False
    """No rule's proof comes with it."""


class Problem(NamedTuple):
    verdict: str
    text: str
    kernels: Tuple[str, ...] = ()
    """Those at fault; none if it concerns the whole program."""
    ends_checks: bool = False
    """It kept the other kernels from being checked."""
    is_rounding: bool = False
    """Floating-point values differ in their last bits."""
    is_another_result: bool = False
    """What the program prints differs by more than rounding."""

    def overlaps(self, other: "Problem") -> bool:
        return not self.kernels or not other.kernels or not set(self.kernels).isdisjoint(other.kernels)

    def doubted(self) -> "Problem":
        return self._replace(verdict=INCONCLUSIVE, ends_checks=self.ends_checks or self.verdict == DIFFERENT)

    def under(self, condition: str) -> "Problem":
        return self._replace(text=f"{condition}, {self.text}")


def refutes(problems: List[Problem]) -> bool:
    return any(problem.verdict == DIFFERENT for problem in problems)


def encoded(value: Any) -> Any:
    """As JSON holds it."""
    if hasattr(value, "_asdict"):
        return {key: encoded(item) for key, item in value._asdict().items()}
    return [encoded(item) for item in value] if isinstance(value, (list, tuple)) else value


def _decoded(job: Dict[str, Any]) -> Job:
    kinds = {"sources": Source, "companions": Source, "kernels": Kernel, "sites": Site, "gaps": Problem}
    parts = {key: [kind(**item) for item in job.get(key, [])] for key, kind in kinds.items()}
    known = {key: value for key, value in job.items() if key in Job._fields}  # an older bundle may have more
    return Job(**{**known, **parts, "fallbacks": [_decoded(each) for each in job.get("fallbacks", [])]})


def read_manifest(bundle: Path) -> Tuple[Dict[str, Any], Options, List[Job]]:
    path = bundle / MANIFEST
    try:
        data = json.loads(path.read_text(encoding="utf-8"))
        if data["version"] != FORMAT:
            raise BundleError(f"{path} has version {data['version']}, and this runner reads version {FORMAT}")
        return data, Options(**data["options"]), [_decoded(job) for job in data["jobs"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"cannot read {path}: {error}") from error
