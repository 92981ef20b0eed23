"""Chooses the cases of a generated driver on which the original is well defined."""

import re
from collections import Counter
from typing import Dict, List, Optional, Tuple

from .runs import Runner
from .sanitizer import COMMON_FLAGS, read_reports
from .trace import LaunchKey
from .versions import Version

_VARIABLE = "CUDA_REFACTOR_CASES"
_OVERRUN = "cuda-refactor overran an array"
_CASE_SECONDS = 4
_MOST_REPEATS = 3
_PATIENCE, _HANG_COST = 64, 4
"""The restarts in a row that a kernel may cause, and how many of them a hang counts for."""


class Cases:
    def __init__(self, runner: Runner, kernels: List[str]) -> None:
        self.runner = runner
        self.kernels = kernels
        self.kept: Dict[int, str] = {}
        """Each case's inputs, as the driver describes them."""
        self.repeats = 0

    def screen(self, original: Version, with_sanitizer: bool) -> None:
        """A fault ends the driver, which then starts again at the next case."""
        flags = [*COMMON_FLAGS, "--show-backtrace", "no", "--destroy-on-device-error", "kernel", "--print-limit", "0"]
        prefix = [str(original.machine.sanitizer), *flags] if with_sanitizer else []
        pending = list(range(len(self.kernels)))
        patience = dict.fromkeys(self.kernels, _PATIENCE)
        while pending:
            variables = {_VARIABLE: " ".join(map(str, pending)), "CUDA_REFACTOR_CASE_SECONDS": str(_CASE_SECONDS)}
            outcome, _ = self.runner.execute(original, prefix, variables)
            if prefix and "Device not supported" in outcome.text:
                prefix = []
                continue
            last = self._keep_sound(outcome.stdout.decode(errors="replace"))
            if last is None:
                break
            patience.update((self.kernels[case], _PATIENCE) for case in self.kept if case >= pending[0])
            patience[self.kernels[last]] -= _HANG_COST if last == pending[0] and outcome.seconds > _CASE_SECONDS else 1
            pending = [case for case in pending if case > last and patience[self.kernels[case]] > 0]
        self._drop_repeats()
        self.discard([])

    def _drop_repeats(self) -> None:
        """A launch whose sizes are all constants has the same few cases again and again."""
        seen: Counter[Tuple[str, str]] = Counter()
        for case, inputs in sorted(self.kept.items()):
            seen[self.kernels[case], inputs] += 1
            if seen[self.kernels[case], inputs] > _MOST_REPEATS:
                self.repeats += 1
                del self.kept[case]

    def _keep_sound(self, printed: str) -> Optional[int]:
        """Gives the last case that started."""
        parts = re.split(r"^cuda-refactor case (\d+)\n", printed, flags=re.MULTILINE)
        for number, text in zip(parts[1::2], parts[2::2]):
            ran = re.search(r"^cuda-refactor ran with (.*)$", text, re.MULTILINE)
            if ran and not read_reports(text, []) and _OVERRUN not in text:
                self.kept[int(number)] = ran.group(1)
        return int(parts[-2]) if len(parts) > 1 else None

    def case_of(self, launch: LaunchKey) -> Optional[int]:
        own = [case for case in sorted(self.kept) if self.kernels[case] == launch.kernel]
        return own[launch.number - 1] if 0 < launch.number <= len(own) else None

    def discard(self, launches: List[LaunchKey]) -> None:
        dropped = {self.case_of(launch) for launch in launches}
        self.kept = {case: inputs for case, inputs in self.kept.items() if case not in dropped}
        self.runner.variables[_VARIABLE] = " ".join(map(str, sorted(self.kept)))
