"""Finds the parts of CUDA on this machine, from a toolkit or from NVIDIA's wheels."""

import os
import shutil
import sys
from pathlib import Path

from .errors import UserError


def _wheel_folders() -> list[Path]:
    return [Path(entry, "nvidia", "cu13") for entry in sys.path if Path(entry, "nvidia", "cu13").is_dir()]


def _toolkit_folders() -> list[Path]:
    named = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    nvcc = shutil.which("nvcc")
    return [*named, *([Path(nvcc).resolve().parent.parent] if nvcc else []), Path("/usr/local/cuda")]


def find_headers() -> Path:
    """The wheels come first, so that results do not depend on the machine's toolkit."""
    chosen = os.environ.get("CUDA_REFACTOR_CUDA_INCLUDE")
    folders = [Path(chosen)] if chosen else [folder / "include" for folder in _wheel_folders() + _toolkit_folders()]
    for folder in folders:
        if (folder / "cuda_runtime.h").is_file() and (folder / "crt").is_dir():
            return folder
    if chosen:
        raise UserError(f"CUDA_REFACTOR_CUDA_INCLUDE names {chosen}, which has no cuda_runtime.h and crt/")
    raise UserError("no CUDA headers found: pip install nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl")


def find_nvcc() -> list[str]:
    """The command that runs nvcc."""
    if on_path := shutil.which("nvcc"):
        return [on_path]
    for folder in _wheel_folders():
        if (folder / "bin" / "nvcc").is_file():
            return [str(folder / "bin" / "nvcc"), f"-L{folder / 'lib'}"]
    for folder in _toolkit_folders():
        if (folder / "bin" / "nvcc").is_file():
            return [str(folder / "bin" / "nvcc")]
    raise UserError("nvcc not found: put a CUDA toolkit on PATH, or pip install nvidia-cuda-nvcc")
