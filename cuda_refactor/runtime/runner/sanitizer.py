"""Runs compute-sanitizer, and tells its reports apart by what a patch does not change."""

import re
import tempfile
from pathlib import Path
from typing import Dict, List, NamedTuple, Tuple

from .runs import Runner
from .versions import Version

MARK = "========= "
COMMON_FLAGS = ["--report-api-errors", "no", "--target-processes", "all"]
_REPORT = re.compile(
    r"(?:Error: |Warning: )?"
    r"(Invalid|Race|Potential|Malloc/Free|Misaligned|Stack|Out-of-range|Illegal|Hardware|Warp|Barrier)"
)
_FUNCTION = re.compile(r"\bat (?:0x\w+ in )?(?:\S+:\d+:)?(?:void )?(?:\w+::)*(\w+)")


class Sanitized(NamedTuple):
    reports: Dict[Tuple[str, str], str]
    """The first report of each kind and kernel."""
    shortfall: str
    """Why it did not check the whole run."""


def read_reports(log: str, kernels: List[str]) -> Dict[Tuple[str, str], str]:
    """An access keeps its kind when its buffer moves to other memory, or its line or size changes."""
    reports: Dict[Tuple[str, str], str] = {}
    for block in re.split(rf"^{MARK}(?=\S)", log, flags=re.MULTILINE):
        match = _REPORT.match(block)
        if match:
            lines = [line.replace(MARK, "").strip() for line in block.splitlines()]
            function = _FUNCTION.search(block)
            named = [name for name in kernels if re.search(rf"\b{re.escape(name)}\b(?!\.)", block)]
            kernel = named[0] if named else function.group(1) if function else ""
            access = re.search(r"\b(read|write|atomic)\b", lines[0]) if match.group(1) == "Invalid" else None
            text = " ".join(line for line in lines[:4] if not line.startswith("by thread")).strip()
            reports.setdefault((access.group(1) if access else match.group(1), kernel), text[:300])
    return reports


def sanitize(runner: Runner, version: Version, tool: str, launches: int = 0) -> Sanitized:
    """`launches` limits racecheck, for each changed kernel. Its own limit is a total, so each then gets a run."""
    kernels = [kernel.name for kernel in version.job.kernels]
    groups = [[name] for name in kernels] if launches and tool == "racecheck" and kernels else [kernels]
    runs = [_sanitize(runner, version, tool, group, launches) for group in groups]
    reports = {key: text for run in runs for key, text in run.reports.items()}
    return Sanitized(reports, next((run.shortfall for run in runs if run.shortfall), ""))


def _sanitize(runner: Runner, version: Version, tool: str, kernels: List[str], launches: int) -> Sanitized:
    flags = ["--tool", tool, *COMMON_FLAGS, "--show-backtrace", "device", "--print-limit", "2000"]
    flags += ["--force-blocking-launches"]  # else a launch that the program never waits for goes unreported
    if tool == "racecheck":  # which is many times slower
        flags += [word for name in kernels for word in ("--kernel-name", f"kns={name}")]
        flags += ["--launch-count", str(launches)] if launches else []
    with tempfile.TemporaryDirectory(dir=str(version.root.parent)) as folder:
        log = Path(folder, "log")
        outcome, _ = runner.execute(version, [str(version.machine.sanitizer), *flags, "--log-file", str(log)], {})
        text = version.anonymous(log.read_bytes()).decode(errors="replace") if log.exists() else ""
    refusal = re.search(rf"^{MARK}Error: (?!Race|Potential|process didn't)(.*)", text, re.MULTILINE)
    shortfall = ""
    if outcome.status is None:
        shortfall = "it ran out of time"
    elif refusal or "SUMMARY" not in text:
        shortfall = refusal.group(1) if refusal else "it did not start"
    return Sanitized(read_reports(text, kernels), shortfall)
