"""Builds a program in a copy of its tree."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cuda_refactor.project.errors import UserError
from cuda_refactor.project.toolkit import find_nvcc
from cuda_refactor.project.tree import CODE_SUFFIXES, CUDA_SUFFIXES, HOST_SUFFIXES

from .process import Outcome, run
from .programs import Target

_BUILD_SECONDS = 900
_MAX_DATA_FILE = 256 << 20
_ARCHITECTURE_FLAGS = ("-arch", "--gpu-architecture", "-gencode", "--generate-code")


@dataclass(frozen=True)
class Copy:
    """A copy of the folder `base`, in which builds and programs can write what they like."""

    base: Path
    root: Path

    def create(self) -> None:
        try:
            shutil.copytree(self.base, self.root, ignore=self._left_out, ignore_dangling_symlinks=True)
        except (OSError, shutil.Error) as error:
            raise UserError(f"cannot copy {self.base} to build it: {error}") from error

    def _left_out(self, folder: str, names: list[str]) -> list[str]:
        def is_wanted(path: Path) -> bool:
            if path.is_dir():
                holds_a_copy = self.root.parent == path or (path.is_symlink() and path.resolve() in path.parents)
                return not path.name.startswith(".") and not holds_a_copy and not (path / "pyvenv.cfg").exists()
            is_small = path.is_file() and (path.suffix in CODE_SUFFIXES or path.stat().st_size <= _MAX_DATA_FILE)
            return is_small and os.access(path, os.R_OK)

        return [name for name in names if not is_wanted(Path(folder, name))]

    def path(self, original: str | Path) -> Path:
        return (
            self.root / Path(original).relative_to(self.base)
            if Path(original).is_relative_to(self.base)
            else Path(original)
        )

    def program(self, target: Target) -> Path:
        return self.path(target.path).with_suffix(".cuda-refactor-program")

    def build(self, target: Target, flags: list[str], folder: Path, has_gpu: bool) -> Outcome:
        """Tries the fewest files first, then with the files beside them, then as relocatable code."""
        base = str(self.base) + os.sep
        words = [word.replace(base, str(self.root) + os.sep) for word in flags]
        words = [f"-I{self.root}" if word == f"-I{self.base}" else word for word in words]
        if has_gpu and not any(word.startswith(_ARCHITECTURE_FLAGS) for word in words):
            words.append("-arch=native")
        if not target.path.lower().endswith(CUDA_SUFFIXES + HOST_SUFFIXES):
            words += ["-x", "cu"]
        fewest = list(dict.fromkeys([target.path, *target.changed]))
        everything = list(dict.fromkeys([*fewest, *target.companions]))
        attempts = (
            [(fewest, []), (everything, []), (everything, ["-rdc=true"])] if target.has_main else [(fewest, ["-dc"])]
        )
        for position, (files, extra) in enumerate(attempts):
            if position == 0 or (files, extra) != attempts[position - 1]:
                sources = [str(self.path(file)) for file in files]
                command = [*find_nvcc(), *sources, *words, *extra, "-o", str(self.program(target))]
                outcome = run(command, folder, _BUILD_SECONDS)
                if not any(
                    sign in outcome.stderr
                    for sign in (b"undefined reference", b"Unresolved extern", b"separate compilation")
                ):
                    break
        return outcome
