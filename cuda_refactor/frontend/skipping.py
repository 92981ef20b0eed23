"""Chooses the function bodies that a first parse leaves out. Most of a shared header is of no use to one file."""

import re
from collections.abc import Collection, Iterable, Mapping

from cuda_refactor.project.bodies import Body, words_outside
from cuda_refactor.project.skim import Line, words_leading_to
from cuda_refactor.project.source import SourceFile, per_source

_BODY_GIVES_MEANING = re.compile(r"constexpr|consteval|\bauto\b", re.IGNORECASE)
_LASTING_PRAGMA = re.compile(r"(?:push_macro|pop_macro|pack|once)\b")
_BLANKS = bytes(code if code in b"\r\n" else ord(" ") for code in range(256))
_SHORT_BYTES = 200
_MIN_BYTES = 4000
"""Less is not worth the risk of a second parse."""


def unused_bodies(sources: Mapping[str, SourceFile], wanted: Collection[str], is_sketch: bool) -> dict[str, list[Body]]:
    """Those outside the `wanted` files that no function in them leads to by name. A wrong guess only costs time."""
    if sum(len(source.text) for path, source in sources.items() if path not in wanted) < _MIN_BYTES:
        return {}
    macros = [macro for source in sources.values() for macro in source.macro_words]
    bodies = [(path, body) for path, source in sources.items() for body in source.bodies]
    used = used_names(sources, wanted)
    if not is_sketch:
        on_device = words_leading_to({"__device__", "__global__"}, macros)
        heads = [body.head_words for _, body in bodies if body.name in used]
        heads += [source.words for path, source in sources.items() if path in wanted]
        if any("template" in words and words & on_device for words in heads):
            return {}  # the analysis of a device template needs every instantiation
        used -= _long_host_functions(sources, on_device)
    # Other declarations can depend on the body of a `constexpr` or `auto` function.
    in_heads = frozenset[str]().union(*(body.head_words for _, body in bodies))
    telling = words_leading_to(
        {"constexpr", "consteval", "auto", *filter(_BODY_GIVES_MEANING.search, in_heads)}, macros
    )
    in_declarations = set()
    if is_sketch:
        constant = [(body.name, body.words) for _, body in bodies if not telling.isdisjoint(body.head_words)]
        outside = (word for source in sources.values() for word in _words_outside(source))
        in_declarations = _reached(outside, macros + constant)
    unused: dict[str, list[Body]] = {}
    for path, body in (each for each in bodies if each[0] not in wanted and each[1].name not in used):
        if is_sketch and "static" in body.head_words and body.name not in in_declarations and not body.is_member:
            unused.setdefault(path, []).append(body._replace(start=body.head_start, end=body.end + 1))  # all of it
        elif telling.isdisjoint(body.head_words) or (is_sketch and body.name not in in_declarations):
            unused.setdefault(path, []).append(body)
    return unused if sum(body.end - body.start for own in unused.values() for body in own) >= _MIN_BYTES else {}


def used_names(sources: Mapping[str, SourceFile], wanted: Collection[str]) -> set[str]:
    """The words that the functions of the `wanted` files lead to, through macros and other functions."""
    macros = [macro for source in sources.values() for macro in source.macro_words]
    functions = [(body.name, body.words) for source in sources.values() for body in source.bodies]
    return _reached(
        (word for path in sources if path in wanted for word in sources[path].words_in_braces), macros + functions
    )


def _long_host_functions(sources: Mapping[str, SourceFile], on_device: set[str]) -> set[str]:
    """A proof seldom looks into one, unless it names a kernel or a device function. Their libraries cost the most."""
    bodies = [body for source in sources.values() for body in source.bodies]
    device_names = {body.name for body in bodies if not on_device.isdisjoint(body.head_words)}
    kept = set(device_names)
    for source in sources.values():
        for body in source.bodies:
            is_short = body.end - body.start < _SHORT_BYTES
            if is_short or not device_names.isdisjoint(body.words) or "<<<" in source.skim.code[body.start : body.end]:
                kept.add(body.name)
    return {body.name for body in bodies} - kept


def _reached(first: Iterable[str], definitions: list[tuple[str, frozenset[str]]]) -> set[str]:
    leads_to: dict[str, list[frozenset[str]]] = {}
    for name, words in definitions:
        leads_to.setdefault(name, []).append(words)
    found = set(first)
    pending = list(found & leads_to.keys())
    while pending:
        for words in leads_to.get(pending.pop(), ()):
            pending += words - found
            found |= words
    return found


@per_source
def _words_outside(source: SourceFile) -> set[str]:
    return words_outside(source.skim, source.bodies)


def outlasts_its_code(line: Line) -> bool:
    """Without its loop, `#pragma unroll` is an error."""
    return line.keyword != "pragma" or bool(_LASTING_PRAGMA.match(line.rest))


def without_bodies(text: str, source: SourceFile, bodies: Collection[Body]) -> str:
    """`text` is the source as it is to be parsed. Offsets, lines and directives stay."""
    original = text.encode("latin-1")
    data = bytearray(original)
    for body in bodies:
        data[body.start : body.end] = original[body.start : body.end].translate(_BLANKS)
        for line in source.skim.lines_between(body.start, body.end):
            if outlasts_its_code(line):
                data[line.start : line.end] = original[line.start : line.end]
    return data.decode("latin-1")
