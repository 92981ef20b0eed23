"""The GPU and the tools of the machine that runs the jobs."""

import contextlib
import ctypes
import hashlib
import os
import re
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Tuple

from . import process
from .process import Outcome

_COMPUTE_CAPABILITY = (75, 76)
_TOOL_SECONDS = 300


class Gpu(NamedTuple):
    name: str
    architecture: int


def find_gpu() -> Optional[Gpu]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name, major, minor = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0) or driver.cuDeviceGetName(name, 256, device):
        return None
    for part, attribute in zip((major, minor), _COMPUTE_CAPABILITY):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
    return Gpu(name.value.decode(errors="replace"), 10 * major.value + minor.value)


class ProbeError(Exception):
    """Says why the probe cannot be had."""


class Machine:
    def __init__(self, nvcc: List[str], gpu: Optional[Gpu], bundle: Path, scratch: Path) -> None:
        self.nvcc = nvcc
        self.bundle = bundle
        """The unpacked files."""
        self.gpu = gpu
        self.scratch = scratch
        self.cancel = threading.Event()
        self.gpu_turn = threading.Lock()
        """Programs run one at a time, so that none disturbs another's times or takes its memory."""
        self._probe_turn = threading.Lock()
        said = self.run([*nvcc, "--dryrun", "-x", "cu", "-c", "none"], scratch, _TOOL_SECONDS).text
        top = re.search(r"^#\$ TOP=(.*)$", said, re.MULTILINE)
        self.toolkit = Path(top.group(1) if top else Path(nvcc[0]).parent.parent).resolve()

    def run(self, command: List[str], folder: Path, seconds: float, added: Optional[Dict[str, str]] = None) -> Outcome:
        """The user's build finds nvcc too, wherever it came from."""
        path = os.environ.get("PATH", os.defpath) + os.pathsep + str(Path(self.nvcc[0]).parent)
        return process.run(command, folder, seconds, {"PATH": path, **(added or {})}, self.cancel)

    @property
    def sanitizer(self) -> Optional[str]:
        folders = os.pathsep.join(str(self.toolkit / name) for name in ("bin", "compute-sanitizer"))
        return shutil.which("compute-sanitizer", path=folders) or shutil.which("compute-sanitizer")

    def probe(self, architecture: int) -> Path:
        """The folder with the probe's files, which are built on first use."""
        headers, library = self.cupti()
        identity = hashlib.sha256(repr((self.toolkit, library.resolve(), architecture, os.uname()[1:])).encode())
        for source in sorted((self.bundle / "probe").glob("*.*")):
            identity.update(source.read_bytes())
        with self._probe_turn:
            folder = self._cache() / ("probe-" + identity.hexdigest()[:20])
            if not folder.is_dir():
                with tempfile.TemporaryDirectory(dir=str(folder.parent)) as parent:
                    staged = Path(parent, "probe")
                    staged.mkdir()
                    self._build_probe(staged, headers, library, architecture)
                    with contextlib.suppress(OSError):  # another process was quicker
                        staged.rename(folder)
        return folder

    def _cache(self) -> Path:
        with contextlib.suppress(OSError, RuntimeError, KeyError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cuda-refactor-probe")
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(str(folder), os.W_OK):
                return folder
        return self.scratch

    def cupti(self) -> Tuple[Path, Path]:
        """The folder of its headers, and its library."""
        homes = [self.toolkit / "extras" / "CUPTI", self.toolkit, *sorted(self.toolkit.glob("targets/*"))]
        homes += [Path(entry, "nvidia", name) for entry in sys.path for name in ("cu13", "cuda_cupti")]
        chosen = os.environ.get("CUDA_REFACTOR_CUPTI")
        for home in [Path(chosen)] if chosen else [*homes, Path("/usr")]:
            if (home / "include" / "cupti.h").is_file():
                for library in sorted([*home.glob("lib*/libcupti.so*"), *home.glob("lib/*-linux-gnu/libcupti.so*")]):
                    return home / "include", library
        raise ProbeError(
            "CUPTI was not found (pip install nvidia-cuda-cupti, or set CUDA_REFACTOR_CUPTI to its folder)"
        )

    def _build_probe(self, folder: Path, headers: Path, library: Path, architecture: int) -> None:
        shared = ["-std=c++14", "-O2", "-shared", "-cudart", "none", "-Xcompiler", "-fPIC,-fvisibility=hidden", "-ldl"]
        cupti = [f"-I{headers}", f"-L{library.parent}", f"-l:{library.name}", "-Xlinker", f"-rpath={library.parent}"]
        for source, flags, product in (
            ("probe.cpp", shared + cupti, "probe.so"),
            ("seeds.cpp", shared, "seeds.so"),
            ("scrub.cuh", ["-x", "cu", "-cubin", f"-arch=sm_{architecture}"], "scrub.cubin"),
        ):
            built = self.run(
                [*self.nvcc, str(self.bundle / "probe" / source), *flags, "-o", product], folder, _TOOL_SECONDS
            )
            if built.status != 0:
                raise ProbeError(f"the probe does not build ({first_error(built)})")


def first_error(build: Outcome) -> str:
    if build.status is None:
        return "it ran out of time"
    lines = [line.strip() for line in build.text.splitlines() if line.strip() and not line.startswith("ptxas info")]
    signs = re.compile(r"\berror\b(?! \d)|\bfatal\b|undefined reference|not found|No such file", re.IGNORECASE)
    fallback = lines[-1] if lines else f"exit status {build.status}"
    return next((line for line in lines if signs.search(line)), fallback)[:400]
