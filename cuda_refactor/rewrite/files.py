"""Makes edits in files, and adds the support header where they use it."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.project.skim import Skim, words_in
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree

from .includes import end_of_includes, for_placement_new, include_edit
from .line_breaks import within_line_limit
from .pasting import is_self_contained, pasted_text, pasting_offset
from .support import SUPPORT_HEADER as SUPPORT_HEADER
from .support import missing_text, parts_for

_NOT_OURS = (
    "bool",
    "const",
    "dim3",
    "false",
    "inline",
    "size_t",
    "true",
    "threadIdx",
    "blockIdx",
    "blockDim",
    "gridDim",
)
"""Portable code defines these for compilers that lack them."""


def ordered(edits: Iterable[Edit]) -> list[Edit]:
    """In file order, without repeats. Raises `Obstacle` if two touch the same text."""
    edits = list(edits)
    gone = [edit.span for edit in edits if edit.removes_dead_code and not edit.if_removed]
    due = (edit for edit in edits if all(any(span.covers(part) for span in gone) for part in edit.if_removed))
    edits = list(dict.fromkeys(replace(edit, if_removed=()) for edit in due))
    dead = [edit for edit in edits if edit.removes_dead_code]
    alive = [edit for edit in edits if not any(edit.span != d.span and _lies_in(edit.span, d.span) for d in dead)]
    result: list[Edit] = []
    for edit in sorted(alive, key=lambda edit: edit.span):
        last = result[-1] if result else None
        if last is None or last.span.path != edit.span.path or last.span.end <= edit.span.start:
            result.append(edit)
        elif not last.text and not edit.text:  # neighbours on one line both take the space between them
            result[-1] = Edit(last.span._replace(end=max(last.span.end, edit.span.end)), "")
        else:
            raise Obstacle("another fix changes the same code", edit.span, "apply that one, then run again")
    return result


def _lies_in(inner: Span, outer: Span) -> bool:
    return outer.covers(inner) and inner.end > outer.start and inner.start < outer.end


def file_edits(tree: Tree, edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    """Each file's edits in order, in its own line ends, with the support header and the lines that include it."""
    by_file: dict[str, list[Edit]] = {}
    for edit in ordered(edits):
        by_file.setdefault(edit.span.path, []).append(edit)
    by_file = {path: _without_blank_lines(tree.source(path), own) for path, own in by_file.items()}
    by_file = {path: _with_one_gap(tree.source(path), own) for path, own in by_file.items()}
    by_file = {path: within_line_limit(tree, path, own) for path, own in by_file.items()}
    by_file = {path: [*for_placement_new(tree, path, own), *own] for path, own in by_file.items()}
    in_cpp = {
        path: [edit.text for edit in own if not tree.is_python_launch(edit.span)] for path, own in by_file.items()
    }
    parts = {path: parts_for("\n".join(texts)) for path, texts in in_cpp.items()}
    wanted: dict[str, set[str]] = {}
    users = [path for path in parts if parts[path]]
    for path in [path for path in users if is_self_contained(tree, path) and not _includes_support(tree.source(path))]:
        users.remove(path)
        by_file[path] = sorted([*_paste(tree, path, parts[path]), *by_file[path]], key=lambda edit: edit.span.start)
    for path in users:
        for header in (each for each in tree.closure(path) if each.endswith(SUPPORT_HEADER)):
            wanted.setdefault(header, set()).update(parts[path])
    users = [path for path in users if not _includes_support(tree.source(path))]
    # An include is looked up beside the name that the build uses, so each name needs the header beside it.
    beside = {path: [str(Path(n).with_name(SUPPORT_HEADER)) for n in (path, *tree.links_to(path))] for path in users}
    sharing: dict[Path, list[str]] = {}
    for path in (path for path in users if len(set(beside[path])) == 1):
        root = next((root for root in tree.roots if Path(path).is_relative_to(root)), Path(path).parent)
        sharing.setdefault(root, []).append(path)
    for group in sharing.values():
        shared = _support_path(tree, group)
        beside.update({path: [shared] for path in group})
    for path, headers in beside.items():
        for header in headers:
            wanted.setdefault(header, set()).update(parts[path])
        code = missing_text(set().union(*parts.values()), "")
        first = next(edit for edit in by_file[path] if "#include <new>" not in edit.text)
        by_file[path].insert(0, _include(tree, path, headers[0], first.span.start, code))
    for header, own in wanted.items():
        present = _source(tree, header).text
        if text := missing_text(own, present):
            by_file[header] = [insert(header, len(present), text)]
    return {path: [_in_own_line_ends(_source(tree, path), edit) for edit in by_file[path]] for path in sorted(by_file)}


def _without_blank_lines(source: SourceFile, edits: list[Edit]) -> list[Edit]:
    """Where several removals have emptied a line between them, the line goes too."""
    result = []
    for position, edit in enumerate(edits):
        start, end = edit.span.start, edit.span.end
        line = edit.span._replace(start=source.line_start(start), end=source.next_line_start(end))
        rest = source.text[line.start : start] + edit.text + source.text[end : line.end]
        is_emptied = not rest.strip() and start < end and end > source.line_start(end)
        neighbours = (other for other in edits[max(0, position - 1) : position + 2] if other is not edit)
        is_alone = not any(other.span.end > line.start and other.span.start < line.end for other in neighbours)
        result.append(Edit(line, "") if is_emptied and is_alone else edit)
    return result


def _with_one_gap(source: SourceFile, edits: list[Edit]) -> list[Edit]:
    """A paragraph that is removed takes a blank line along: the next one, or at a block's end the one before it."""
    result: list[Edit] = []
    first = 0
    for before, edit, after in zip([None, *edits], edits, [*edits[1:], None], strict=False):
        if not before or before.text or before.span.end != edit.span.start:
            first = len(result)
        start = edits[first].span.start
        end = source.next_line_start(edit.span.end)
        is_whole = not edit.text and start > 0 and all(source.line_start(at) == at for at in (start, edit.span.end))
        follows_blank, following = is_whole and not source.line(start - 1).strip(), source.line(edit.span.end).strip()
        takes_next = follows_blank and not following and (not after or after.span.start > end)
        result.append(Edit(edit.span._replace(end=end), "") if takes_next else edit)
        blank = source.line_start(max(start - 1, 0))
        if follows_blank and following.startswith("}") and (not first or result[first - 1].span.end <= blank):
            result[first] = Edit(result[first].span._replace(start=blank), "")
    return result


def edited_files(tree: Tree, edits: Iterable[Edit]) -> dict[str, SourceFile]:
    return {path: applied(_source(tree, path), own) for path, own in file_edits(tree, edits).items()}


def _source(tree: Tree, path: str) -> SourceFile:
    return tree.source(path) if tree.text(path) else SourceFile(path, "")


def _in_own_line_ends(source: SourceFile, edit: Edit) -> Edit:
    return Edit(edit.span, re.sub(r"\r\n|\n", source.newline(edit.span.start), edit.text))


def applied(source: SourceFile, edits: list[Edit]) -> SourceFile:
    parts, position = [], 0
    for edit in edits:
        parts += [source.text[position : edit.span.start], edit.text]
        position = edit.span.end
    return source.with_text("".join(parts) + source.text[position:])


def _clashing_macros(tree: Tree, path: str, offset: int, header_text: str) -> list[str]:
    """The user's macros that may be set where `path` includes the support header, and that would change its text."""
    code = Skim(header_text).code
    own = {word for word in words_in(code) if word not in _NOT_OURS and not word.startswith(("_", "cuda", "CUDA"))}
    others = {file for root in tree.units_of(path) for file in tree.closure(root) if file != path and tree.text(file)}
    macros = [macro for file in others for macro in tree.source(file).skim.macros]
    macros += Skim(tree.source(path).lexable[:offset]).macros
    return sorted({name for name, rest in macros if name in own and (rest[:1] != "(" or f"{name}(" in code)})


def _includes_support(source: SourceFile) -> bool:
    return any(include.name.endswith(SUPPORT_HEADER) for include in source.directives.includes)


def _support_path(tree: Tree, users: list[str]) -> str:
    """In the deepest folder that holds all its users, unless one above already has it."""
    common = Path(os.path.commonpath([Path(path).parent for path in users]))
    for folder in (common, *common.parents):
        if any(folder.is_relative_to(root) for root in tree.roots) and tree.text(str(folder / SUPPORT_HEADER)):
            return str(folder / SUPPORT_HEADER)
    return str(common / SUPPORT_HEADER)


def _paste(tree: Tree, path: str, parts: set[str]) -> list[Edit]:
    source = tree.source(path)
    text, offset = pasted_text(parts, source), pasting_offset(tree, source)
    for macro in _clashing_macros(tree, path, offset, text):
        text = f'#pragma push_macro("{macro}")\n#undef {macro}\n{text}#pragma pop_macro("{macro}")\n'
    return [insert(path, offset, text)] if text else []


def _include(tree: Tree, path: str, header: str, first_edit: int, header_text: str) -> Edit:
    source = tree.source(path)
    name = os.fsencode(Path(os.path.relpath(header, Path(source.path).parent)).as_posix()).decode("latin-1")
    line = f'#include "{name}"'
    for macro in _clashing_macros(tree, path, end_of_includes(source, first_edit), header_text):
        line = f'#pragma push_macro("{macro}")\n#undef {macro}\n{line}\n#pragma pop_macro("{macro}")'
    return include_edit(source, first_edit, line)
