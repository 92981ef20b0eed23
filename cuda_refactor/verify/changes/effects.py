"""What a patch does to a program that tells how far equal runs can be trusted."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.tokens import TokenKind
from cuda_refactor.runtime.runner.job import Kernel

from .accesses import may_share_global_memory
from .definitions import Definition, Sort
from .ordering import DEVICE_BARRIER, has_new_conflict, is_reordered, schedule_of
from .outline import Outline
from .statements import statements

_ATOMIC = r"atomic\w*|fetch_\w+"
_LANES = r"__(?:shfl|ballot|any|all|match|reduce|activemask|syncwarp)\w*|_*asm_*|cub|cg|\w+_(?:partition|threads)|wmma"
_UNFUSED = r"__[fd](?:mul|add|sub)_r[nzud]"
_NOT_PRINTED_AS_IS = re.compile(r'%[-+ #0-9.*hlzjt]*.|\\.|"|[^ -~]')


def describe_kernel(before: Outline, after: Outline, name: str, parameters: list[str]) -> Kernel:
    old, new = (schedule_of(outline, name, DEVICE_BARRIER) for outline in (before, after))
    is_moved = is_reordered(old, new) or has_new_conflict(old, new)
    return Kernel(
        name,
        parameters,
        is_repaired=False,
        prints=_count(after.run_by(name), "printf") > 0,
        has_atomics=_count(after.run_by(name), _ATOMIC) > 0,
        loses_barrier=is_moved and any(may_share_global_memory(outline, name) for outline in (before, after)),
        moves_barrier=is_moved,
        adds_barrier=any(barrier not in old.barriers for barrier in new.barriers),
        uses_lanes=_count(before.run_by(name), _LANES) > 0,
        formats=list(_formats(after.run_by(name))),
    )


def _count(definitions: Iterable[Definition], pattern: str) -> int:
    matches = re.compile(pattern).fullmatch
    return sum(each.texts.count(word) for each in definitions for word in each.words if matches(word))


def _formats(definitions: Iterable[Definition]) -> Iterator[str]:
    """For each `printf`, the longest text that it always prints; "" if there is none."""
    for each in definitions:
        for token in (token for token in (*each.head, *each.body) if token.text == "printf"):
            literal = each.source.tokens.after(token, 2)
            lines = literal.text.removesuffix('\\n"').split("\\n") if literal.kind is TokenKind.STRING else [""]
            yield from (max(_NOT_PRINTED_AS_IS.split(line), key=len).strip() for line in lines)


def keeps_atomic_sums(before: Outline, after: Outline) -> bool:
    """The program has atomics, and the same tests lead to them. Their spread would hide a lost or an extra term."""

    def tests(outline: Outline) -> list[tuple[str, ...]]:
        bodies = [statements(each.body) for each in outline.own if each.body and _count([each], _ATOMIC)]
        deciding = (
            each
            for body in bodies
            for each in body
            if re.search(rf"\b(?:{_ATOMIC}|return|continue|break)\b", " ".join(each.texts))
        )
        return [_numbers_and_operators(texts) for each in deciding for texts in each.conditions]

    return _count(before.own, _ATOMIC) > 0 and not Counter(tests(after)) - Counter(tests(before))


def _numbers_and_operators(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(text for text in texts if not text.isidentifier() and text not in "()[]")


def may_fuse(before: Outline, after: Outline) -> bool:
    """Whether a new fused multiply-add is the compiler's choice, and not the loss of an intrinsic that forbade it."""
    return _count(after.own, _UNFUSED) >= _count(before.own, _UNFUSED)


def changes_host(before: Outline, after: Outline) -> bool:
    """Whether the host runs other code, apart from its launches."""
    old, new = only_in(before, after), only_in(after, before)
    names = after.standing_for(name for each in (*old, *new) if each.sort is not Sort.FUNCTION for name in each.names)
    uses_them = any(not names.isdisjoint(texts) for texts in _host_statements(after, after.functions if names else ()))
    return uses_them or _host_statements(before, old) != _host_statements(after, new)


def only_in(outline: Outline, other: Outline) -> list[Definition]:
    known = {each.texts for each in other.all}
    return [each for each in outline.own if each.texts not in known]


def _host_statements(outline: Outline, definitions: Iterable[Definition]) -> list[tuple[str, ...]]:
    return [
        statement.texts
        for each in definitions
        if each.sort is Sort.FUNCTION and ("__host__" in each.words or not outline.is_on_device(each))
        for statement in statements(each.body)
        if not statement.is_mark and statement.texts[1:4] != ("cuda_refactor", "::", "Plan")
        if not any(launch_brackets(each.source.tokens, token) for token in statement.tokens)
    ]
