"""Finds the bodies of ordinary functions in a file's text, where there can be no doubt about them."""

import re
from itertools import pairwise
from typing import NamedTuple

from .skim import Line, Skim, words_in

_BRACES = re.compile(r"[{};]")
_SCOPE = re.compile(r"(?:\bnamespace\b[\w\s:]*|\bextern\s*|\b(?:struct|class)\s[^()=]*)$")
_REVERSED_NAME = re.compile(r"\s*(\w+)(?:\s*[*&>]|\s+(?!tcurts\b|ssalc\b|noinu\b|mune\b)\w)")
_REVERSED_END = re.compile(r"(?:\s*(?:tsnoc|tpecxeon))*\s*\)")
_NOT_FUNCTIONS = {"if", "for", "while", "switch", "catch", "constexpr", "alignas", "decltype", "noexcept", "requires"}
_MAX_HEAD = 2000


class Body(NamedTuple):
    name: str
    head_start: int
    start: int
    end: int
    """Of the text between the braces."""
    head_words: frozenset[str]
    words: frozenset[str]
    is_member: bool


class Item(NamedTuple):
    """A declaration or a function, directly in a namespace or a class."""

    start: int
    brace: int
    """Where its first `{` stands, or else its end."""
    end: int
    in_class: bool

    def text(self, skim: Skim) -> str:
        return self.head(skim) + skim.code[self.brace : self.end]

    def head(self, skim: Skim) -> str:
        return skim.without_directives[self.start : self.brace]


def top_level_items(skim: Skim) -> list[Item]:
    """They cover all the code. Where an `#if` makes the braces unclear, there is just one."""
    text, uneven = _one_build(skim)
    unclear = [Item(0, 0, len(text), False)]
    items: list[Item] = []
    scopes: list[bool] = []  # whether each is a class
    start = opened = depth = 0
    for brace in _BRACES.finditer(text):
        end = brace.end()
        if depth:
            depth += (brace[0] == "{") - (brace[0] == "}")
            if not depth and items and items[-1].end == start and _continues(text[start:opened], items[-1]):
                items[-1] = items[-1]._replace(end=end)
            elif not depth:
                items.append(Item(start, opened, end, any(scopes)))
        elif brace[0] == "{" and not (scope := _SCOPE.search(text, max(start, end - 1 - _MAX_HEAD), end - 1)):
            opened, depth = brace.start(), 1
        else:
            items.append(Item(start, end, end, any(scopes)))
            if brace[0] == "{" and scope:
                scopes.append(not scope[0].startswith(("namespace", "extern")))
            elif brace[0] == "}" and scopes:
                scopes.pop()
            elif brace[0] == "}":
                return unclear
        if not depth:
            start = end
    is_unclear = depth or scopes or any(item.brace < offset < item.end for offset in uneven for item in items)
    return unclear if is_unclear else [*items, Item(start, len(text), len(text), False)]


def _continues(head: str, before: Item) -> bool:
    """As after a member's initialiser or a default argument in braces."""
    return before.brace < before.end and not re.match(r"\s*[\w~\[]", head)


def function_bodies(skim: Skim) -> list[Body]:
    """Leaves out constructors, destructors and operators, and whatever a macro or an `#if` makes unclear."""
    text, uneven = _one_build(skim)
    bodies = []
    scopes: list[set[str]] = []  # the words that open each, among which is a class's name
    head_start = opened = depth = 0
    for brace in _BRACES.finditer(text):
        if depth:
            depth += (brace[0] == "{") - (brace[0] == "}")
            head = text[max(head_start, opened - _MAX_HEAD) : opened] if not depth else ""
            name = head and _function_name(head)
            if (
                name
                and not any(name in scope for scope in scopes)
                and _is_whole(skim.lines_between(opened, brace.start()), uneven)
            ):
                head_words, words = (frozenset(words_in(part)) for part in (head, text[opened : brace.start()]))
                is_member = any(scope & {"struct", "class"} for scope in scopes)
                bodies.append(Body(name, opened - len(head), opened + 1, brace.start(), head_words, words, is_member))
        elif brace[0] == "}":
            del scopes[-1:]
        elif brace[0] == "{":
            if scope := _SCOPE.search(text, max(head_start, brace.start() - _MAX_HEAD), brace.start()):
                scopes.append(words_in(scope[0]))
            else:
                opened, depth = brace.start(), 1
        if not depth:
            head_start = brace.end()
    return bodies


def words_outside(skim: Skim, bodies: list[Body]) -> set[str]:
    """Outside those functions, directives and static assertions."""
    text = re.sub(r"static_assert[^;]*", lambda match: " " * len(match[0]), _one_build(skim)[0])
    starts, ends = [0, *(body.end for body in bodies)], [*(body.head_start for body in bodies), len(text)]
    return words_in(" ".join(text[start:end] for start, end in zip(starts, ends, strict=True)))


def _one_build(skim: Skim) -> tuple[str, set[int]]:
    """The code without directives, and where the `#endif` lines stand whose branches open unlike numbers of braces.

    Of branches that all open the same number, only the first stays.
    """
    code, uneven = bytearray(skim.without_directives, "latin-1"), set()
    groups: list[list[Line]] = []
    for line in skim.lines:
        if line.keyword.startswith("if"):
            groups.append([line])
        elif line.keyword.startswith("el") and groups:
            groups[-1].append(line)
        elif line.keyword == "endif" and groups:
            group = groups.pop()
            branches = [(first.end, last.start) for first, last in pairwise([*group, line])]
            opened = {code.count(b"{", *branch) - code.count(b"}", *branch) for branch in branches}
            if len(opened if group[-1].keyword == "else" else opened | {0}) > 1:
                uneven.add(line.start)
            elif opened != {0}:
                code[branches[0][1] : line.start] = b" " * (line.start - branches[0][1])
    return code.decode("latin-1"), uneven


def _function_name(head: str) -> str:
    backwards = head[::-1]
    if not (closer := _REVERSED_END.match(backwards)) or "operator" in head:
        return ""
    depth = 1
    for bracket in re.finditer(r"[()]", backwards[closer.end() :]):
        depth += 1 if bracket[0] == ")" else -1
        if not depth:
            match = _REVERSED_NAME.match(backwards, closer.end() + bracket.end())
            name = match[1][::-1] if match else ""
            return "" if name in _NOT_FUNCTIONS or name.isupper() or name.endswith("__") else name
    return ""


def _is_whole(lines: list[Line], uneven: set[int]) -> bool:
    """Whether a body with these directives ends at the same brace in every build."""
    depth = 0
    for line in lines:
        if line.start in uneven or line.keyword == "include" or (line.keyword.startswith(("el", "end")) and not depth):
            return False
        depth += line.keyword.startswith("if") - (line.keyword == "endif")
    return not depth
