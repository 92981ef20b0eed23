"""The command line that makes Clang read CUDA, and the precompiled header that makes it fast."""

import hashlib
import os
import tempfile
from pathlib import Path

from clang import cindex

from cuda_refactor.project.toolkit import find_headers

from . import libclang

_STUBS = Path(__file__).parent / "stubs"
_WRAPPER = "__clang_cuda_runtime_wrapper.h"
_PRELUDE = f"#include <{_WRAPPER}>\n"
_BUILD_OPTIONS = 0x02 | 0x10  # incomplete, for serialisation


def base_arguments(standard: str) -> list[str]:
    """The device side is parsed: it defines `__CUDA_ARCH__`, and host functions are still complete on it."""
    headers, resources = find_headers(), cindex.Config.resource_dir
    return [
        *("-x", "cuda", f"-std={standard}", "--cuda-device-only", "--cuda-gpu-arch=sm_90", "-fgpu-rdc"),
        *("-nocudainc", "-nocudalib", "--cuda-path=/nonexistent", "-Xclang", "-target-sdk-version=12.0"),
        *("-resource-dir", resources, "-isystem", f"{resources}/include/cuda_wrappers"),
        *("-isystem", str(headers), "-isystem", str(headers / "cccl"), "-idirafter", str(_STUBS)),
        *("-ferror-limit=0", "-fno-spell-checking", "-fbracket-depth=2048", "-Wno-everything"),
    ]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuda-refactor"


def plain_prelude() -> list[str]:
    return ["-include", _WRAPPER]


def precompiled_prelude(standard: str, rebuild: bool = False) -> list[str]:
    """Falls back to `plain_prelude` where the cache cannot be written."""
    arguments = base_arguments(standard)
    key = hashlib.sha256(repr((libclang.version(), arguments)).encode()).hexdigest()[:16]
    header, compiled = cache_folder() / f"prelude-{key}.cuh", cache_folder() / f"prelude-{key}.pch"
    if rebuild or not compiled.is_file():
        try:
            _build(header, compiled, arguments)
        except (OSError, cindex.TranslationUnitLoadError, cindex.TranslationUnitSaveError):
            return plain_prelude()
    return ["-include-pch", str(compiled)]


def _build(header: Path, compiled: Path, arguments: list[str]) -> None:
    header.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=header.parent) as scratch:
        if not header.is_file() or header.read_text() != _PRELUDE:
            # A fixed time, because Clang rejects a precompiled header whose input was rewritten by a parallel run.
            Path(scratch, "header").write_text(_PRELUDE)
            os.utime(Path(scratch, "header"), (1, 1))
            Path(scratch, "header").replace(header)
        unit = cindex.Index.create().parse(str(header), arguments, options=_BUILD_OPTIONS)
        unit.save(str(Path(scratch, "compiled")))
        Path(scratch, "compiled").replace(compiled)
