"""Finds the CUDA programs in a notebook: in cells of their own, and in the strings of its Python cells."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from cuda_refactor.project.folders import CODE_SUFFIXES
from cuda_refactor.project.skim import has_kernel
from cuda_refactor.project.source import SourceFile

from .compilers import MACRO_OPTION, Library
from .model import Cell, Contents, EmbeddedFile
from .notebook_json import code_cells
from .paths import virtual_path
from .placeholders import configurable
from .python import ScriptReader
from .script import Script
from .syntax import blank, parse
from .text import Piece, Text

_CELL_MAGIC = re.compile(r"(?:\s|#[^\n]*\n)*%%(\w+)([^\n]*)(?:\n|\Z)")
_COMPILES_CUDA = ("cu", "cuda", "gpu")
_WRITES_A_FILE = ("writefile", "file", "cuda_group_save")
_RUNS_PYTHON = ("time", "timeit", "capture", "prun")
_FILE_NAME = re.compile(r"(?<![^\s=\"'])(?!-)[^\s\"'=]+\.[\w+]+(?![^\s\"'])")
_APPENDS = re.compile(r"\s(?:-a|--append)\b")
_NOT_PRINTED = re.compile(r"[^\w./+-]")


def read_notebook(host: SourceFile) -> Contents:
    try:
        cells = code_cells(host.text)
    except (ValueError, RecursionError) as error:
        return Contents(skipped=(f"its kernels were skipped, because it is not valid JSON: {error}",))
    return _Notebook(host.path, cells).contents()


class _Notebook:
    def __init__(self, path: str, cells: list[Cell]) -> None:
        self.path, self.cells, self.name = path, cells, PurePosixPath(path).name
        self.magics = {cell.number: _CELL_MAGIC.match(cell.text.text) for cell in cells}
        self.skipped: list[str] = []
        self.scripts: list[str] = []

    def contents(self) -> Contents:
        files: list[EmbeddedFile] = []
        python = []
        for cell in self.cells:
            magic = self.magics[cell.number]
            name = self._written_name(cell) or ""
            if magic is None or magic[1] in _RUNS_PYTHON:
                python.append(cell)
            elif name and any(self._appends(other) and self._written_name(other) == name for other in self.cells):
                self._skip(cell, f"several cells add up to {name}")
            elif name.lower().endswith(".py"):
                files += self._python([cell], f"cell{cell.number}-")
            elif name.lower().endswith(CODE_SUFFIXES) or magic[1] in _COMPILES_CUDA:
                self.scripts.append(magic[0])
                files += [self._cuda(cell, magic, name)] if cell.text.text[magic.end() :].strip() else []
            else:
                self.scripts.append(cell.text.text)
                self._skip(cell, f"cells under %%{magic[1]} are not read as CUDA")
        files += self._python(python, "") if python else []
        return Contents(
            {each.path: each for each in files}, tuple(self.skipped), tuple(self.cells), "".join(self.scripts)
        )

    def _skip(self, cell: Cell, reason: str) -> None:
        if has_kernel(cell.text.text):
            self.skipped.append(f"cell {cell.number}: its kernels were skipped, because {reason}")

    def _written_name(self, cell: Cell) -> str | None:
        magic = self.magics[cell.number]
        is_named = magic and (
            magic[1] in _WRITES_A_FILE or (magic[1] == "cuda" and re.search(r"\s-(n|-name)\b", magic[2]))
        )
        match = _FILE_NAME.search(magic[2]) if magic and is_named else None
        parts = _NOT_PRINTED.sub("_", match[0]).split("/") if match else []
        return "/".join(part for part in parts if part.strip(".")) or None

    def _appends(self, cell: Cell) -> bool:
        magic = self.magics[cell.number]
        return bool(magic and magic[1] in ("writefile", "file") and _APPENDS.search(magic[2]))

    def _cuda(self, cell: Cell, magic: re.Match[str], name: str) -> EmbeddedFile:
        text = cell.text.text
        commands = [magic[2], *self._commands_naming(PurePosixPath(name).name)] if name else [magic[2]]
        macros = dict(MACRO_OPTION.findall(" ".join(commands)))
        return EmbeddedFile(
            virtual_path(self.path, f"cell{cell.number}", name or f"{self.name}.cu"),
            Library.WRITTEN_FILE if name else Library.CELL,
            "".join(configurable(macro, value or "1") for macro, value in macros.items() if "$" not in value),
            Text(Piece(text[offset], offset, offset + 1, str) for offset in range(magic.end(), len(text))),
            SourceFile(self.path, text),
            (cell.text,),
            cell=cell.number,
            written_name=name,
        )

    def _commands_naming(self, file: str) -> Iterator[str]:
        for cell in self.cells:
            lines = cell.text.text.replace("\\\n", " ").splitlines()
            yield from (line for line in lines if file in line and re.search(r"\b(nvcc|hipcc)\b", line))

    def _python(self, cells: list[Cell], prefix: str) -> list[EmbeddedFile]:
        """The cells make one script, in their order."""
        pieces: list[Piece] = []
        shown_lines: list[int] = []
        code, starts = "", []
        for cell in cells:
            starts.append(len(code))
            end = cell.text.pieces[-1].end
            pieces += [*cell.text.pieces, Piece("\n", end, end)]
            code += self._parsable(cell) + "\n"
            shown_lines += range(1, len(re.findall(r"\r\n|\n|\r", cell.text.text + "\n")) + 1)
        whole = Text(pieces)
        try:
            script = Script(whole.text, code)
        except SyntaxError as error:
            for cell in cells:
                self._skip(cell, f"the Python cells cannot be parsed together: {error.msg}")
            self.scripts.append(whole.text)
            return []
        reader = ScriptReader(script, SourceFile(self.path, whole.text, shown_lines=(*shown_lines, 1)), (whole,))
        files = reader.files(lambda number: virtual_path(self.path, f"{prefix}{number}", f"{self.name}.cu"))
        for offset, reason in reader.skipped:
            cell = cells[bisect_right(starts, offset) - 1]
            self.skipped.append(f"cell {cell.number}, line {reader.lines.shown_line(offset)}: {reason}")
        self.scripts.append(reader.without_programs(files))
        numbers = (
            cells[bisect_right(starts, each.body.pieces[len(each.body.pieces) // 2].start) - 1] for each in files
        )
        return [replace(file, cell=cell.number) for file, cell in zip(files, numbers, strict=True)]

    def _parsable(self, cell: Cell) -> str:
        magic, text = self.magics[cell.number], cell.text.text
        try:
            return parse(blank(magic[0]) + text[magic.end() :] if magic else text)[1]
        except SyntaxError as error:
            self._skip(cell, f"Python cannot parse its line {error.lineno}: {error.msg}")
            return blank(text)
