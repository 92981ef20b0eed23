"""Puts the support header together from the parts in runtime/support/ that a tree's patches use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from cuda_refactor.analysis.source.render import RUNTIME

SUPPORT_HEADER = "cuda_refactor_support.cuh"
_TITLE = "// Helpers for the fixes of cuda-refactor (MIT licence), which appends those that later fixes need.\n"
_HELPER = re.compile(rf"{RUNTIME}(\w+)")


@dataclass(frozen=True)
class Part:
    helpers: tuple[str, ...]
    """The names that a patch can use."""
    requires: tuple[str, ...] = ("base",)
    is_for_host: bool = False
    """It calls the CUDA runtime, so NVRTC and plain C++ skip it."""


PARTS = {
    "base": Part((), ()),
    "arithmetic": Part(("min_of", "max_of", "div_or_zero", "mod_or_zero")),
    "align_up": Part(("align_up",)),
    "is_on_heap": Part(("is_on_heap",)),
    "scratch": Part(("Scratch", "Arena")),
    "arena_from_bytes": Part(("arena_from_bytes",), ("scratch",)),
    "stack_room": Part(("stack_room",), ()),
    "make": Part(("make",)),
    "unowned": Part(("OrMalloc", "OrNew", "OrNewObject"), ("scratch",)),
    "in_arena": Part(("in_arena",), ("scratch",)),
    "alternating": Part(("Alternating",), ("scratch",)),
    "specialize": Part(("specialize",), ("scratch",)),
    "after": Part(("after",), ("specialize",)),
    "strided": Part(("Strided",), ("in_arena", "specialize")),
    "opt_in": Part((), (), is_for_host=True),
    "opt_in_shared": Part(("opt_in_shared",), ("opt_in",), is_for_host=True),
    "plan": Part(("Plan", "need"), ("scratch",), is_for_host=True),
    "larger_need": Part(("larger_need",), ("plan",), is_for_host=True),
    "scratch_bytes": Part(("scratch_bytes",), ("plan", "stack_room"), is_for_host=True),
    "slice": Part(("Slice",)),
    "slice_bytes": Part(("slice_bytes",), ("slice", "opt_in"), is_for_host=True),
    "with_bytes": Part(("WithBytes",), (), is_for_host=True),
    "read_back": Part(("device_value", "symbol_value"), (), is_for_host=True),
}
"""Each comes after those that it requires."""


def parts_for(code: str) -> set[str]:
    helpers = set(_HELPER.findall(code))
    found = {name for name, part in PARTS.items() if helpers.intersection(part.helpers)}
    for name in reversed(PARTS):
        if name in found:
            found.update(PARTS[name].requires)
    return found


def missing_text(parts: Iterable[str], present: str) -> str:
    """What to append to a header, whose own text stays as the user may have edited it."""
    missing = [name for name in PARTS if name in parts and not re.search(rf"#\s*define\s+{_guard(name)}\b", present)]
    if not missing:
        return ""
    start = "\n" * (not present.endswith("\n")) if present else _TITLE
    return start + "".join(map(part_text, missing))


def _guard(name: str) -> str:
    return "CUDA_REFACTOR_INLINE" if name == "base" else f"CUDA_REFACTOR_HAS_{name.upper()}"


@cache
def part_text(name: str) -> str:
    """With a guard of its own, since one file can include several headers that hold different parts."""
    text = files("cuda_refactor.runtime").joinpath("support", f"{name}.cuh").read_text()
    if name == "base":
        return text  # a macro may be defined twice in the same way
    opening = 'extern "C++" {' + (" " if text.startswith("namespace") else "\n")  # the includer may be in extern "C"
    text = opening + text.replace("}  // namespace cuda_refactor", "}}")
    condition = " && defined CUDART_VERSION && !defined __CUDACC_RTC__" * PARTS[name].is_for_host
    return f"\n#if !defined {_guard(name)} && defined __cplusplus{condition}\n#define {_guard(name)}\n{text}#endif\n"
