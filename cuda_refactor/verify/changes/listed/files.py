"""Compares what lies outside functions. It stays token for token, but for new integer constants."""

import re
from collections.abc import Iterator
from pathlib import Path

from cuda_refactor.project.tokens import Token

from ..definitions import Definition, Sort
from ..outline import Outline
from .body import first_difference

_CONSTANT = re.compile(r"(?:(?:static )?const(?:expr)? (?:int|unsigned|size_t) (\w+) =|(\w+))(?: (?:\d+|[-+*/()]))+")
_FOR_MEMSET = re.compile(r"# include < ?(?:cstring|string ?\. ?h) ?> ")


def changes_outside_functions(before: Outline, after: Outline) -> Iterator[str]:
    constants = [each for each in after.values if _is_new_constant(before, after, each)]
    heads = {each.texts[: len(each.head)] for each in before.kernels.values()}
    kernels = [name for name, each in after.kernels.items() if each.texts[: len(each.head)] not in heads]
    for path in dict.fromkeys([*before.sources, *after.sources]):
        old, new = (_outside(side, path, own, kernels) for side, own in ((before, []), (after, constants)))
        if old != new:
            yield f"the patch changes {Path(path).name} outside its functions ({first_difference(old, new)})"


def _is_new_constant(before: Outline, after: Outline, definition: Definition) -> bool:
    """Under a name that the original has nowhere. One that no function uses would be meant for a library."""
    match = _CONSTANT.fullmatch(" ".join(definition.texts))
    name = match[1] or match[2] if match else "_"
    is_new = not any(source.tokens.spelling(name) for source in before.sources.values())
    return name[0] != "_" and is_new and any(name in each.words for each in after.functions)


def _outside(outline: Outline, path: str, constants: list[Definition], kernels: list[str]) -> str:
    """Each function is its name. The `kernels` have new heads, and so new prototypes."""
    if path not in outline.sources:
        return ""
    tokens = outline.sources[path].tokens
    words: dict[Token, str] = {token: token.text for token in tokens.all}
    for each in outline.files[path]:
        first, last = each.head[0], (each.body or each.head)[-1]
        if each in constants:
            first, last = (tokens[first.directive], last) if each.sort is Sort.MACRO else (first, tokens.after(last))
            words |= dict.fromkeys(tokens.between(first.start, last.end), "")
        elif each.sort is Sort.FUNCTION and each in outline.own:
            words |= dict.fromkeys(each.head, "") | dict.fromkeys(tokens.between(each.body[0].start, last.end), "")
            words[first] = f"{each.names[0]} {{ }}"
    text = _FOR_MEMSET.sub("", " ".join(filter(None, words.values())) + " ")
    return re.sub(rf"\b({'|'.join(kernels)}) \( [^;{{}}#=]*\) ;", r"\1 ;", text) if kernels else text
