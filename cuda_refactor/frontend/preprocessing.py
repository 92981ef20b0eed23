"""Runs Clang on a file's directives alone, which tells in milliseconds whether all its headers are there."""

import os
import sys
from pathlib import Path

from cuda_refactor.model.resolutions import Side
from cuda_refactor.project.disk import header_name
from cuda_refactor.project.flags import ParseFlags
from cuda_refactor.project.preamble import Preamble, is_library_header
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from . import dialect, libclang, standards
from .arguments import CUDA_WRAPPER, STUBS, base_arguments, search_arguments, system_folders, target_arguments
from .foreign_headers import note_foreign_headers
from .precompiled import precompiled
from .skipping import outlasts_its_code
from .translation import READING, Translation


def files_read(path: str, flags: ParseFlags, tree: Tree, folder: Path | None) -> set[str] | None:
    """The tree's files that the compiler reads. None after an error, or if it reads others than the system's too.

    `folder` has the precompiled headers.
    """
    sources = {file: tree.source(file) for file in tree.closure(path) if tree.text(file)}
    standard = standards.first_choice(flags.standard)
    prelude = precompiled(folder, standard, flags, (), Preamble(), rebuild=False).prelude if folder else []
    arguments = [*base_arguments(standard), *target_arguments(flags, Side.DEVICE), *flags.macros]
    arguments += search_arguments(flags, tree.include_dirs(path))
    texts = {file: _directives(source, tree) for file, source in sources.items()}
    parsed = Translation.parse(path, arguments + prelude, texts, READING) if prelude else None
    parsed = parsed or Translation.parse(path, [*arguments, "-include", CUDA_WRAPPER], texts, READING)
    if parsed is None:
        return None
    note_foreign_headers(parsed, sources, flags, tree)
    system = (*system_folders(), "/usr/lib", str(STUBS), libclang.resource_dir(), sys.prefix + os.sep + "lib")
    others = (os.path.realpath(file) for file in parsed.included_files if not file.startswith(system))
    files = {file for file in others if not file.startswith(system)} | (parsed.included_files.keys() & sources.keys())
    is_clean = not parsed.errors and not flags.forced_includes and files <= sources.keys()
    parsed.close()
    return files if is_clean else None


def _directives(source: SourceFile, tree: Tree) -> str:
    text, lines = dialect.mended(source, tree), []
    for line in filter(outlasts_its_code, source.skim.lines):
        name = header_name(line.rest) if line.keyword == "include" else ""
        if is_library_header(name) and name not in tree.includes(source.path):
            lines.append(f"#if !__has_include(<{name}>)\n#error\n#endif")
        else:
            lines.append(text[line.start : line.end])
    return "\n\n".join(lines) + "\n\n"
