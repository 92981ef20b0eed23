"""Adds `#include` lines."""

import re

from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

from .pasting import is_self_contained

_HAS_PLACEMENT_NEW = re.compile(r"new|algorithm|iostream|memory|string|vector|thrust/.*")


def end_of_includes(source: SourceFile, first_edit: int) -> int:
    """Of those that open the file in every build, or of its guard. Zero if there are none."""
    directives = source.directives
    first_code = min(next((token.start for token in source.tokens.all if token.directive < 0), first_edit), first_edit)
    ends = [item.end for item in directives.includes if item.end < first_code and directives.branch_at(item.start) < 0]
    return max([0, *ends, directives.guard_end if directives.guard_end < first_code else 0])


def include_edit(source: SourceFile, first_edit: int, line: str) -> Edit:
    """After the includes that open the file, or else before its first code."""
    if end := end_of_includes(source, first_edit):
        offset = source.next_line_start(end)
        if not any(start < offset < stop for start, stop in source.tokens.comments):
            return insert(source.path, offset, line + "\n")
    first = source.tokens[0].start
    if source.tokens[0].directive < 0:
        for start, end in reversed(source.tokens.comments):  # a comment directly above the code belongs to it
            if end <= first and source.line_number(first) - source.line_number(end) <= 1 and start > 3:
                first = start
    return insert(source.path, source.line_start(first) if source.starts_line(first) else first, line + "\n\n")


def for_placement_new(tree: Tree, path: str, edits: list[Edit]) -> list[Edit]:
    """Clang's CUDA headers include `<new>`, and nvcc's do not."""
    source = tree.source(path)
    if not any(edit.text.startswith(" (") and source.text.endswith("new", 0, edit.span.start) for edit in edits):
        return []
    end = end_of_includes(source, edits[0].span.start)
    opening = (each for each in source.directives.includes if each.end <= end)
    if any(_HAS_PLACEMENT_NEW.fullmatch(each.name) and source.directives.branch_at(each.start) < 0 for each in opening):
        return []
    line = "#ifndef __CUDACC_RTC__\n#include <new>\n#endif" if is_self_contained(tree, path) else "#include <new>"
    return [] if line in source.text else [include_edit(source, edits[0].span.start, line)]
