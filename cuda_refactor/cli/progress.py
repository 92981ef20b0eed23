"""Shows on stderr how far a long run is."""

import shutil
import sys
import time
from types import TracebackType

_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 10
_BAR_WIDTH = 24


class Progress:
    """One line that a terminal redraws, or a line now and then in a log. Quick runs show nothing.

    It has no thread of its own, because the engine forks.
    """

    def __init__(self, label: str, quiet_seconds: float = 1) -> None:
        self._label = label
        self._is_terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = self._started + quiet_seconds * (1 if self._is_terminal else _LOG_SECONDS)
        self._is_drawn = False

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + (_TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS)
        figures = f"{done}/{total}, {now - self._started:.0f} s"
        if self._is_terminal:
            line = f"{self._label} [{'#' * (_BAR_WIDTH * done // max(total, 1)):{_BAR_WIDTH}}] {figures}"
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            print(f"{self._label}: {figures}", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
