"""Files that hold kernels in a form that is not read."""

from pathlib import Path

from .embedded.paths import can_embed
from .folders import FOREIGN_SUFFIXES, SCRIPT_SUFFIXES

UNREAD_SUFFIXES = (
    *(suffix for suffix in FOREIGN_SUFFIXES if not can_embed(suffix)),
    ".j2",
    ".jinja",
    ".jinja2",
    ".mako",
    ".tmpl",
    ".tpl",
    ".template",
)


def why_unread(path: str) -> str:
    suffix = Path(path).suffix
    where = f"the strings of {suffix} files" if suffix.lower() in SCRIPT_SUFFIXES else f"{suffix} files"
    return f"its kernels were skipped, because {where} are not read as CUDA"
