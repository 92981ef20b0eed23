"""Names that mean one thing on the device and another on the host. Files are parsed for the device alone."""

from cuda_refactor.model.code import Unit
from cuda_refactor.project.skim import words_in, words_leading_to
from cuda_refactor.project.source import SourceFile, Span

from .memo import memoised
from .names import is_constexpr
from .program import Program

_ARCH = "__CUDA_ARCH__"


@memoised
def side_dependent_names(program: Program, unit: Unit) -> set[str]:
    """Macros, types, constants and `constexpr` functions whose definitions lead to a test of the architecture."""
    if not any(_ARCH in source.text for source in unit.sources.values()):
        return set()
    definitions = [
        (macro.name.text, _conditions(source, macro.name.start) | {token.text for token in macro.body})
        for source in unit.sources.values()
        for macro in source.directives.macros
    ]
    for name, span in (each for each in unit.named_values if each[1].path in unit.sources):
        words = _conditions(unit.sources[span.path], span.start) | _outside_bodies(unit, span)
        definitions.append((name.rpartition("::")[2], words))
    for function in filter(is_constexpr, unit.functions):
        source, span = function.source, function.span
        words = words_in(source.skim.code[span.start : span.end]) | _tested_within(source, span)
        definitions.append((function.name, words | _conditions(source, span.start)))
    for source in unit.sources.values():
        undefinitions = (line for line in source.skim.lines if line.keyword == "undef")
        definitions += [(line.rest.strip(), _conditions(source, line.start)) for line in undefinitions]
    return words_leading_to({_ARCH}, definitions) - {_ARCH}


def _conditions(source: SourceFile, offset: int) -> set[str]:
    """The words of each `#if` around the offset, and of its `#elif` lines so far."""
    first = min(source.directives.branches_around(offset), default=offset)
    return _tested_within(source, Span(source.path, first, offset))


def _tested_within(source: SourceFile, span: Span) -> set[str]:
    lines = (line for line in source.skim.lines if span.start <= line.start < span.end)
    return {word for line in lines if line.keyword.startswith(("if", "elif")) for word in words_in(line.rest)}


def _outside_bodies(unit: Unit, span: Span) -> set[str]:
    """A test inside a method does not change its class."""
    methods = [each.span for each in unit.functions if span.covers(each.span)]
    tokens = unit.sources[span.path].tokens.between(span.start, span.end)
    return {each.text for each in tokens if not any(method.start <= each.start < method.end for method in methods)}
