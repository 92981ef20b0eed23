"""The edits that make a program use runtime/harness/watch.cuh."""

from collections.abc import Iterator, Sequence

from cuda_refactor.project.tokens import TokenKind

from ..changes.counters import start_of
from ..changes.definitions import Definition, Sort
from ..changes.ordering import DEVICE_BARRIER, waiting_names
from ..changes.outline import Outline
from ..changes.statements import declared_variables, statements
from .text import Replacement

FileEdit = tuple[str, Replacement]
_SKEW = " CUDA_REFACTOR_SKEW;"
_ALLOCATOR = {"malloc", "free"}
_OUTLIVES_THE_THREAD = {"__shared__", "static", "extern"}


def heap_edits(outline: Outline) -> Iterator[FileEdit]:
    """`new` and `delete` are replaced as operators, and need no edit."""
    own = [each for name in _ALLOCATOR for each in outline.all if name in each.names]
    hiding_on_device = [each for each in own if each.sort is Sort.MACRO or outline.is_on_device(each)]
    for definition in (each for each in outline.all if each.sort is not Sort.OTHER and _ALLOCATOR & each.words):
        hiding = hiding_on_device if outline.is_on_device(definition) else own
        names = _ALLOCATOR - {name for each in hiding for name in each.names}
        is_alias = definition.sort is Sort.MACRO and len(definition.texts) == 2
        tokens = definition.source.tokens
        for token in (token for token in definition.body or definition.head if token.text in names):
            first = token
            while tokens.after(first, -1).text in ("::", "std"):
                first = tokens.after(first, -1)
            before = tokens.after(first, -1)
            is_member = before.text in (".", "->") or (first.text == "::" and before.kind is TokenKind.WORD)
            if (is_alias or tokens.after(token).text == "(") and (not is_member or before.text in ("return", "else")):
                yield definition.source.path, (first.start, token.end, f" cuda_refactor_{token.text}")


def skew_edits(outline: Outline, kernels: Sequence[str]) -> Iterator[FileEdit]:
    """At the start of each kernel, and after each barrier that it runs."""
    waiting = waiting_names(outline, DEVICE_BARRIER)
    for function in _run_by(outline, kernels):
        path, start = function.source.path, function.body[0].end
        if function.names[0] in kernels and (function.is_kernel or function is outline.kernels[function.names[0]]):
            yield path, (start, start, _SKEW)
        for statement in statements(function.body) if outline.is_on_device(function) else ():
            waits = any(word in waiting or DEVICE_BARRIER.fullmatch(word) for word in statement.texts)
            if waits and statement.is_in_block and statement.texts[-1] == ";" and statement.texts[0] != "return":
                yield path, (statement.tokens[-1].end, statement.tokens[-1].end, _SKEW)


def pause_edits(outline: Outline, kernels: Sequence[str]) -> Iterator[FileEdit]:
    """Before each loop, and each outermost statement but the first."""
    for function in (each for each in _run_by(outline, kernels) if outline.is_on_device(each)):
        for statement in statements(function.body)[1:]:
            is_step = not statement.conditions or statement.texts[0] in ("for", "while")
            if is_step and statement.is_in_block and not statement.is_mark and statement.texts[0] != "}":
                start, ending = start_of(function, statement)
                yield function.source.path, (start, start, f"CUDA_REFACTOR_PAUSE;{ending}")


def junk_edits(outline: Outline, kernels: Sequence[str]) -> Iterator[FileEdit]:
    """A local variable that is declared without a value starts as junk."""
    not_local = outline.standing_for(_OUTLIVES_THE_THREAD)
    for function in (each for each in _run_by(outline, kernels) if outline.is_on_device(each)):
        for statement in statements(function.body):
            unset = [variable.name.text for variable in declared_variables(statement) if not variable.is_set]
            if unset and statement.is_in_block and not_local.isdisjoint(statement.texts):
                end = statement.tokens[-1].end
                yield function.source.path, (end, end, "".join(f" CUDA_REFACTOR_UNSET({name});" for name in unset))


def _run_by(outline: Outline, kernels: Sequence[str]) -> list[Definition]:
    reached = {each for name in kernels for each in outline.run_by(name)}
    return [each for each in outline.functions if each in reached and each in outline.own]
