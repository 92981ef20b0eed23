"""The flags for each file: those of the compilation database, then the user's."""

from functools import lru_cache
from pathlib import Path

from .database import read_database
from .flags import ParseFlags, parse_flags
from .settings import Settings


class BuildFlags:
    def __init__(self, settings: Settings, working_dir: Path) -> None:
        self.given = parse_flags(settings.nvcc_flags, working_dir)
        self.recorded: dict[str, ParseFlags] = {}
        if settings.build_dir:
            place = working_dir / settings.build_dir
            database = place if place.is_file() else place / "compile_commands.json"
            self.recorded = _read(str(place), database.stat().st_mtime_ns if database.exists() else 0)

    def of(self, path: str) -> ParseFlags:
        return self.recorded.get(path, ParseFlags()) + self.given


@lru_cache(maxsize=4)
def _read(build_dir: str, _changed_at: int) -> dict[str, ParseFlags]:
    return read_database(build_dir)
