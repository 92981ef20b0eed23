"""The command line that makes Clang read CUDA."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from cuda_refactor.model.resolutions import Side
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.toolkit import find_headers

from . import libclang

STUBS = Path(__file__).parent / "stubs"
CUDA_WRAPPER = "__clang_cuda_runtime_wrapper.h"
MAX_BRACKET_DEPTH = 1024
_EVERY_ERROR = ("-ferror-limit=0", "-fno-spell-checking", f"-fbracket-depth={MAX_BRACKET_DEPTH}", "-Wno-everything")
_SYSTEM_FOLDERS = ("/usr/local/include", "/usr/include")


def base_arguments(standard: str, side: Side = Side.DEVICE) -> list[str]:
    """Analysis reads the device side: it defines `__CUDA_ARCH__`, and host functions are still complete on it."""
    headers, resources = find_headers(), libclang.resource_dir()
    if side is Side.PLAIN:
        return ["-x", "c++", f"-std={standard}", "-resource-dir", resources, "-isystem", str(headers), *_EVERY_ERROR]
    only = "--cuda-host-only" if side is Side.HOST else "--cuda-device-only"
    return [
        *("-x", "cuda", f"-std={standard}", only, "--cuda-gpu-arch=sm_90", "-fgpu-rdc"),
        *("-nocudainc", "-nocudalib", "--cuda-path=/nonexistent", "-Xclang", "-target-sdk-version=12.0"),
        *("-resource-dir", resources, "-isystem", f"{resources}/include/cuda_wrappers"),
        *("-isystem", str(headers), "-isystem", str(headers / "cccl")),
        *_EVERY_ERROR,
        *("-D__NVCC_X", "-D__CUDACC_VER_MAJOR_X=13", "-D__CUDACC_VER_MINOR_X=0"),  # as `dialect` respells them
        "-fpch-instantiate-templates",  # else a parse that is marked incomplete instantiates none
    ]


def target_arguments(flags: ParseFlags, side: Side) -> list[str]:
    """Clang's own target stays, so that it has every builtin that the toolkit's headers name."""
    if side is not Side.DEVICE:
        return list(flags.mode_macros) if side is Side.HOST else []
    return ["-U__CUDA_ARCH__"] * bool(flags.architectures) + flags.implied_macros


def search_arguments(flags: ParseFlags, guessed: Iterable[str] = ()) -> list[str]:
    """A guessed folder comes after the build's, and never hides a standard `<header>`. Stand-ins come last of all."""
    guessed = list(guessed)
    return [
        f"-I{STUBS / 'rocm'}",  # ahead of an installed HIP, whose headers do not parse as CUDA
        *(f"-I{folder}" for folder in flags.include_dirs),
        *(word for folder in (*flags.include_dirs, *guessed) for word in ("-iquote", folder)),
        *(word for folder in flags.package_dirs for word in ("-isystem", folder)),
        *(word for folder in (*guessed, *flags.toolkit_dirs, str(STUBS)) for word in ("-idirafter", folder)),
    ]


def environment_folders() -> list[str]:
    """Those that Clang searches without being told to. An empty item is the working directory."""
    listed = filter(None, map(os.environ.get, ("CPATH", "CPLUS_INCLUDE_PATH")))
    return [str(Path(folder).absolute()) for value in listed for folder in value.split(os.pathsep)]


@cache
def system_folders() -> tuple[str, ...]:
    """Where a header that is not the user's is most likely found, or would be once it is installed."""
    return str(find_headers()), str(find_headers() / "cccl"), *_SYSTEM_FOLDERS
