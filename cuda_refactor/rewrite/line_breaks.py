"""Breaks the lines that edits make too long, inside the text that the edits add."""

import re
from dataclasses import replace
from itertools import accumulate

from cuda_refactor.findings.edit import Edit
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tree import Tree

LINE_LIMIT = 120
_SHORTEST = 24
"""A break leaves at least this many characters of code on a line."""
_COSTS = {"*": 1.5, "-": 0.5, ")": 1.5, "=": 0.5, ";": -1, "{": -1}
"""Of breaking after these characters, in levels of brackets."""
_SPACE = re.compile(r"(?:(?<=[,;{)])|(?<= [-+=?:*|])) (?! |\{\}|\d\))")


def within_line_limit(tree: Tree, path: str, edits: list[Edit]) -> list[Edit]:
    """`edits` are in order. Lines of a macro, and those that were too long already, stay as they are."""
    source, edits = tree.source(path), list(edits)
    for position, edit in enumerate(edits):
        start = edit.span.start
        is_in_macro = source.tokens.before(start).directive >= 0 and source.tokens.at(start).directive >= 0
        if not edit.text or is_in_macro or tree.is_python_launch(edit.span) or len(source.line(start)) > LINE_LIMIT:
            continue
        is_after_space = source.text[start - 1 : start] == " " and (
            not position or edits[position - 1].span.end < start
        )
        if is_after_space:  # the line can also break just before the new text
            edits[position] = replace(edit, span=edit.span._replace(start=start - 1), text=" " + edit.text)
        head = _text_before(source, edits, position)
        lines = (head + edits[position].text).split("\n")
        tails = [""] * (len(lines) - 1) + [_text_after(source, edits, position)]
        starts = [len(head)] + [0] * (len(lines) - 1)
        text = "\n".join(_broken(*each) for each in zip(lines, starts, tails, strict=True))
        is_broken = text != "\n".join(lines)
        edits[position] = replace(edits[position], text=text[len(head) :]) if is_broken else edit
    return edits


def _text_before(source: SourceFile, edits: list[Edit], position: int) -> str:
    """The start of the line on which an edit begins, once the earlier ones are made."""
    text, offset = "", edits[position].span.start
    for edit in reversed(edits[:position]):
        if "\n" in text or edit.span.end < source.line_start(offset):
            break
        text, offset = edit.text + source.text[edit.span.end : offset] + text, edit.span.start
    return (source.text[source.line_start(offset) : offset] + text).rpartition("\n")[2]


def _text_after(source: SourceFile, edits: list[Edit], position: int) -> str:
    """The rest of the line, up to the first place where a later edit can break it."""
    text, offset = "", edits[position].span.end
    for edit in edits[position + 1 :]:
        if "\n" in text or edit.span.start > source.line_end(offset):
            break
        text, offset = text + source.text[offset : edit.span.start], edit.span.end
        if space := _SPACE.search(edit.text):
            return (text + edit.text[: space.start()]).partition("\n")[0].rstrip("\r")
        text += edit.text
    return (text + source.text[offset : source.line_end(offset)]).partition("\n")[0].rstrip("\r")


def _broken(line: str, start: int, tail: str) -> str:
    """Breaks only from `start` on, at the outermost space that it can."""
    indent = line[: len(line) - len(line.lstrip())]
    indent += "\t" if "\t" in indent else "    "
    done = ""
    while len(line) + len(tail) > LINE_LIMIT and not line.lstrip().startswith(("#", "//")):
        depths = list(accumulate((character in "([") - (character in ")]") for character in line))
        end = min([LINE_LIMIT, *(line.index(mark, start) for mark in ("//", '"') if mark in line[start:])])
        first = max(start, len(indent) + _SHORTEST)
        places = [space.start() for space in _SPACE.finditer(line) if first <= space.start() <= end]
        if not places:
            break
        place = min(places, key=lambda each: (depths[each] + _COSTS.get(line[each - 1], 0), -each))
        done, line, start = done + line[:place] + "\n", indent + line[place + 1 :], len(indent)
    return done + line
