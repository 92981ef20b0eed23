"""Finds the pragmas of a statement by its tokens. Clang shows only those that it knows, in branches that it builds."""

from typing import NamedTuple

from cuda_refactor.model.code import Unit
from cuda_refactor.project.tokens import Token, Tokens

_LOOP_HINTS = ("unroll", "nounroll", "clang loop", "GCC unroll", "GCC ivdep", "ivdep", "vector", "novector", "loop")
"""They belong to the loop that follows, and leave its meaning alone."""
_STAND_ALONE = (
    *("nv_diag", "diag_", "GCC diagnostic", "clang diagnostic", "warning", "message", "region", "endregion", "mark"),
    *("omp barrier", "omp flush", "omp taskwait", "omp threadprivate"),
)


class Pragmas(NamedTuple):
    start: int
    """Of the statement with its pragmas, and with any `#if` that holds nothing else."""
    is_understood: bool = True


def pragmas_before(unit: Unit, tokens: Tokens, first: Token) -> Pragmas:
    """`first` is the statement's first token."""
    lines, before = [], tokens.after(first, -1)
    while before.directive >= 0:
        lines.append(tokens.directive_of(before))
        before = tokens.after(lines[-1][0], -1)
    if _may_be_pragma_operator(unit, tokens, before):
        return Pragmas(first.start, is_understood=False)
    start, depth, is_pending, is_movable = first.start, 0, False, True
    for line in lines:
        word, text = line[1].text if line[1:] else "", " ".join(token.text for token in line[2:])
        if word == "pragma" and not text.startswith(_STAND_ALONE):
            if not text.startswith(_LOOP_HINTS) or not is_movable:
                return Pragmas(first.start, is_understood=False)
            is_pending = True
        elif word.startswith(("if", "el", "endif")):
            depth += (word == "endif") - word.startswith("if")
            is_movable &= depth > 0 or (depth == 0 and word.startswith("if"))
        else:
            is_movable = False
        if is_pending and depth == 0 and is_movable:
            start, is_pending = line[0].start, False
    return Pragmas(start, is_understood=not is_pending)


def _may_be_pragma_operator(unit: Unit, tokens: Tokens, last: Token) -> bool:
    """Whether `last` ends a `_Pragma(…)`, or the use of a macro that has one other than for unrolling."""
    name = tokens.after(tokens.partner(last), -1) if last.text == ")" else last
    if not name.text.isidentifier() or name.text in ("if", "for", "while", "else", "do"):
        return False
    words, pending = set[str](), {token.text for token in tokens.between(name.start, last.end)}
    while pending:
        words |= pending
        homes = (source for source in unit.sources.values() if not pending.isdisjoint(dict(source.macro_words)))
        tables = (source.directives.by_name for source in homes)  # this lexes them
        macros = (macro for table in tables for word in pending for macro in table.get(word, ()))
        pending = {token.text for macro in macros for token in macro.body} - words
    text = " ".join(words)
    return ("_Pragma" in text or "__pragma" in text) and "unroll" not in text
