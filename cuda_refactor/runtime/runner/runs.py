"""Runs one version of a program, under the probe if there is one."""

import hashlib
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Tuple

from .builds import Version
from .contents import Store
from .output import Streams
from .process import Outcome
from .trace import Trace, read_trace

_READ_BYTES, _KEPT_BYTES = 8 << 30, 512 << 20
_MAX_WANTED = 512
_BUILD_FOLDERS = ("CMakeFiles", "Testing", "__pycache__")
_BUILD_PRODUCTS = (b"\x7fELF", b"!<ar")
VISIT_MARK = "cuda-refactor visited "


class Conditions(NamedTuple):
    """What a run finds in memory that it has not set."""

    fill: int = 0
    scrub: int = 0
    scrubs_heap: bool = False


class Run(NamedTuple):
    outcome: Outcome
    streams: Streams
    trace: Trace

    @property
    def failure(self) -> str:
        """Completes "the program …"; empty if it ran well."""
        faulty = [launch for launch in self.trace.launches.values() if launch.status and launch.buffers is None]
        if self.outcome.status is None:
            return "ran out of time"
        if self.trace.fault and faulty:
            return f"fails in kernel `{faulty[0].key.kernel}`, launch {faulty[0].key.number}, with {faulty[0].status}"
        if self.trace.fault:
            return f"fails with {self.trace.fault}"
        if self.outcome.status == 0:
            return ""
        said = (self.streams["stderr"].strip() or self.streams["stdout"].strip()).decode(errors="replace")
        last = f" ({said.splitlines()[-1][:200]!r})" if said.strip() else ""
        return f"fails with exit status {self.outcome.status}{last}"


class Runner:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.probe: Optional[Path] = None
        self.variables: Dict[str, str] = {}

    def run(self, version: Version, conditions: Optional[Conditions] = None, counts_visits: bool = False) -> Run:
        with tempfile.TemporaryDirectory(dir=str(version.root.parent)) as logs:
            variables = self._probe_variables(version, conditions or Conditions(), logs)
            if counts_visits:
                variables["CUDA_REFACTOR_VISITS"] = str(Path(logs, "visits"))
            outcome, streams = self.execute(version, [], variables)
            trace = read_trace(Path(logs), version.anonymous)
            if counts_visits:
                printed = outcome.text.split(VISIT_MARK)[1:]
                logged = Path(logs, "visits").read_text().split() if Path(logs, "visits").exists() else []
                sites = [
                    number for number in logged + [text.partition("\n")[0] for text in printed] if number.isdigit()
                ]
                for site, count in Counter(map(int, sites)).items():
                    trace.visits[site] += count
        return Run(outcome, streams, trace)

    def execute(self, version: Version, prefix: List[str], variables: Dict[str, str]) -> Tuple[Outcome, Streams]:
        """Files that the run writes are taken away again, so that every run starts alike."""
        builds_as_it_runs = version.job.build is None and not version.job.sources
        before = None if builds_as_it_runs else _files(version.root)
        with version.machine.gpu_turn:
            added = {**self.variables, **variables}
            outcome = version.machine.run(prefix + version.command(), version.start, version.options.timeout, added)
        streams = {"stdout": outcome.stdout, "stderr": outcome.stderr}
        for path, stamp in sorted(_files(version.root).items()) if before is not None else []:
            name = str(path.relative_to(version.root))
            data = path.read_bytes() if stamp != (before or {}).get(path) else None
            if data is not None and not data.startswith(_BUILD_PRODUCTS):
                streams[f"the file {name}"] = (
                    b"digest_" + hashlib.sha256(data).hexdigest().encode() if b"\0" in data else data
                )
                if name in version.origins:
                    shutil.copy2(str(version.origins[name]), str(path))
                elif path not in (before or {}):
                    path.unlink()
        return outcome, {name: version.anonymous(data) for name, data in streams.items()}

    def _probe_variables(self, version: Version, conditions: Conditions, logs: str) -> Dict[str, str]:
        if self.probe is None:
            return {}
        settings = {
            "LOGS": logs,
            "STORE": self.store.folder,
            "WANTED": " ".join(sorted(self.store.missed)[:_MAX_WANTED]),
            "KERNELS": " ".join(kernel.name for kernel in version.job.kernels) or "*",
            "FILL": conditions.fill,
            "SCRUB": conditions.scrub,
            "SCRUB_HEAP": int(conditions.scrubs_heap),
            "SCRUBBER": self.probe / "scrub.cubin",
            "LAUNCHES": version.options.max_launches,
            "BYTES": _READ_BYTES,
            "BUFFER_BYTES": version.options.max_buffer_bytes,
            "STORE_BYTES": _KEPT_BYTES,
        }
        variables = {"CUDA_REFACTOR_" + name: str(value) for name, value in settings.items()}
        return {**variables, "CUDA_INJECTION64_PATH": str(self.probe / "probe.so")}


def _files(root: Path) -> Dict[Path, Tuple[int, int]]:
    found = {}
    for parent, folders, names in os.walk(str(root)):
        folders[:] = [name for name in folders if name not in _BUILD_FOLDERS and not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.is_file() and not path.is_symlink():
                found[path] = path.stat().st_mtime_ns, path.stat().st_size
    return found
