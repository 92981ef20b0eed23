"""Finds the tree, the configuration and the compilation database that go with a file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from cuda_refactor.project.config import CONFIG_NAME, find_config, read_config
from cuda_refactor.project.folders import search_root
from cuda_refactor.project.settings import Settings

_DATABASE = "compile_commands.json"


@dataclass(frozen=True)
class Project:
    root: Path
    working_dir: Path
    settings: Settings

    @classmethod
    def of(cls, path: str, folders: Iterable[str]) -> "Project":
        """As for a command run in the file's workspace folder. Raises `UserError` if the configuration is wrong."""
        file = Path(path)
        config = find_config(file.parent)
        around = [Path(folder) for folder in folders if file.is_relative_to(folder)]
        working_dir = max(around, key=lambda folder: len(folder.parts), default=(config or file).parent)
        settings = read_config(config) if config else Settings()
        database = settings.build_dir or next(filter(os.path.isfile, _databases(file)), None)
        return cls(search_root(file, working_dir), working_dir, replace(settings, build_dir=database, unsafe=False))

    @property
    def inputs(self) -> list[str]:
        """The folder and the files that its analysis reads, apart from headers elsewhere."""
        found = [self.root]
        if named := self.settings.build_dir:
            found.append(Path(named) if named.endswith(".json") else Path(named, _DATABASE))
        return list(map(str, found))


def configuration_files(path: str) -> list[str]:
    """Where a file that is made or changed can change the project of `path`."""
    return [*(str(folder / CONFIG_NAME) for folder in Path(path).parents), *_databases(Path(path))]


def _databases(file: Path) -> list[str]:
    """The places where clangd looks too, nearest first."""
    return [str(folder / inner / _DATABASE) for folder in file.parents for inner in ("", "build")]
