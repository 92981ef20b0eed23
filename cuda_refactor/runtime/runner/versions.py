"""One version of a program, in a copy of its tree."""

import contextlib
import hashlib
import os
import shlex
import shutil
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Sequence, Set, Tuple

from .job import BUILD_FILE, PROGRAM, ROOT, Options
from .output import DIGEST, Streams
from .process import Outcome
from .stand_ins import StandIns

_COMPILED_SUFFIXES = (".cu", ".c", ".cc", ".cpp", ".cxx")
_BUILD_FOLDERS = ("CMakeFiles", "Testing", "__pycache__")
_BUILD_PRODUCTS = (b"\x7fELF", b"!<ar")


class Version:
    """A copy in which builds and programs can write what they like."""

    def __init__(
        self, name: str, options: Options, stand_ins: StandIns, scratch: Path, flags: Sequence[str] = ()
    ) -> None:
        """`flags` are for nvcc, after the project's own."""
        self.job = job = stand_ins.job
        self.options = options
        self.machine = machine = stand_ins.machine
        self.stand_ins = stand_ins
        self._flags = flags
        self.root = scratch / name / "tree"
        self.start = self.root / job.start
        self.program = scratch / name / "program"
        self.build_log = ""
        own = machine.bundle / job.folder / name
        self._own = {str(path.relative_to(own)): path for path in own.rglob("*") if path.is_file()}
        self._origins = {**{path: machine.bundle / "tree" / path for path in job.files}, **self._own}

    def create(self, blanks: Optional[Dict[str, int]] = None) -> None:
        """`blanks` are words in its instrumented files, and the numbers that take their place.

        A file keeps its age, so that generated files stay up to date, unless it is code: that must be rebuilt.
        """
        shutil.rmtree(str(self.root.parent), ignore_errors=True)
        self.build_log = ""
        for folder in (self.job.start, *self.job.folders):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, origin in self._origins.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(str(origin), str(path))
            for word, number in blanks.items() if blanks and name in self._own else ():
                path.write_bytes(path.read_bytes().replace(word.encode(), b"%d" % number))
            for header in self.stand_ins.absent if path.suffix in (*_COMPILED_SUFFIXES, ".h", ".cuh", ".hpp") else ():
                path.write_bytes(path.read_bytes().replace(header, b"/dev/null"))
            if self.stand_ins.used and BUILD_FILE.search(name):
                path.write_bytes(os.fsencode(self.stand_ins.with_architecture(os.fsdecode(path.read_bytes()))))
            if path.suffix in _COMPILED_SUFFIXES or name in self.job.changed:
                path.touch()

    @property
    def flags(self) -> List[str]:
        return [*self.stand_ins.flags(self.root), *self._flags]

    def build_variables(self) -> Dict[str, str]:
        """For commands of the user's, which may build as they run. nvcc reads its flags after its command line."""
        if self.job.sources:
            return {}
        flags = [os.environ.get("NVCC_APPEND_FLAGS", ""), *self.flags, *["-Xptxas=-v"] * (self.job.build is not None)]
        variables = {"NVCC_APPEND_FLAGS": " ".join(flags), "TORCH_EXTENSIONS_DIR": str(self.root.with_name("torch"))}
        for name in ("CUPY_CACHE_DIR", "PYCUDA_CACHE_DIR"):  # their keys miss these flags, and CuPy's misses headers
            variables[name] = str(self.root.parent)
        for name in ("CPATH", "LIBRARY_PATH") if self.stand_ins.used else ():
            variables[name] = os.pathsep.join(filter(None, [os.environ.get(name), str(self.stand_ins.folder)]))
        return variables

    def in_copy(self, text: str) -> str:
        return text.replace(ROOT, str(self.root))

    def anonymous(self, text: bytes) -> bytes:
        """Without the names of the copy, which differ between versions."""
        text = text.replace(bytes(self.root) + b"/", b"").replace(bytes(self.root), b".")
        return text.replace(bytes(self.root.parent), b".")

    def command(self) -> List[str]:
        if self.job.stdin:
            return ["sh", "-c", 'exec "$0" < "$1"', str(self.program), str(self.root / self.job.stdin)]
        if self.job.run is None:
            return [str(self.program)]
        return ["sh", "-c", self.in_copy(self.job.run).replace(PROGRAM, shlex.quote(str(self.program)))]

    def run_build_step(self, command: List[str], added: Optional[Dict[str, str]] = None) -> Outcome:
        outcome = self.machine.run(command, self.start, self.options.build_timeout, added)
        self.build_log += outcome.text
        return outcome._replace(stdout=self.anonymous(outcome.stdout), stderr=self.anonymous(outcome.stderr))

    @contextlib.contextmanager
    def collecting_files(self, streams: Streams) -> Iterator[None]:
        """Adds the files that a run writes to `streams`, and undoes what it did, so that every run starts alike."""
        if self.job.build is None and not self.job.sources:  # it builds as it runs
            yield
            return
        old_files, old_folders = self._listing()
        yield
        files, folders = self._listing()
        needed: Set[Path] = set()
        for path in sorted(path for path in {*old_files, *files} if old_files.get(path) != files.get(path)):
            name, data = str(path.relative_to(self.root)), path.read_bytes() if path in files else None
            if data is not None and data.startswith(_BUILD_PRODUCTS):
                needed.update(path.parents)
                continue
            if data is None:
                streams[f"the removal of {name}"] = b""
            else:
                is_binary = b"\0" in data
                streams[f"the file {name}"] = (
                    (DIGEST + hashlib.sha256(data).hexdigest()).encode() if is_binary else data
                )
            if name in self._origins:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(str(self._origins[name]), str(path))
            elif path not in old_files:
                path.unlink()
        for folder in folders - old_folders - needed:
            shutil.rmtree(str(folder), ignore_errors=True)

    def _listing(self) -> Tuple[Dict[Path, Tuple[int, int]], Set[Path]]:
        """Its files, each with its time and size, and its folders."""
        files, folders = {}, set()
        for parent, inner, names in os.walk(str(self.root)):
            folders.add(Path(parent))
            inner[:] = [name for name in inner if name not in _BUILD_FOLDERS and not name.startswith(".")]
            for path in (Path(parent, name) for name in names):
                if path.is_file() and not path.is_symlink():
                    files[path] = path.stat().st_mtime_ns, path.stat().st_size
        return files, folders
