"""The flags for each file: those of the compilation database, then the user's."""

from pathlib import Path

from .database import read_commands
from .flags import ParseFlags, parse_flags
from .settings import Settings


class BuildFlags:
    def __init__(self, settings: Settings, working_dir: Path) -> None:
        self.given = parse_flags(settings.nvcc_flags, working_dir)
        self.recorded = read_commands(str(working_dir / settings.build_dir)) if settings.build_dir else {}

    def of(self, path: str) -> ParseFlags:
        return self.recorded[path].flags + self.given if path in self.recorded else self.given
