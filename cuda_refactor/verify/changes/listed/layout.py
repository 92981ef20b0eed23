"""Where a diff's pointers must point. The text only says which checks the instrumented build makes."""

import re

from ..definitions import Code
from .checks import Extent, Refusal, Roots, Row, Source
from .storage import Storage
from .values import Values


def origin(values: Values, storage: Storage) -> str:
    """The one array or pointer to which a number is added."""
    text = " ".join(each.text for each in storage.value)
    text = re.sub(r"\( [\w ]+ \* \) |\w+_cast < [\w ]+ \* > ", "", text)
    text = re.sub(r"& (\w+) \[([^][]*)\]", r"\1 + (\2)", text)
    first = text.lstrip("( ").split()[0]
    pointers = [word for word in text.split() if any(each.stars or each.rank for each in values.body.named(word))]
    code = Code(storage.value)
    has_choice = any(code.texts[at] in ("?", ",") for at in code.outermost(0, len(code.texts)))
    if pointers != [first] or has_choice or not values.is_plain(text):
        raise Refusal(f"`{storage.name}` is not an address plus a number")
    return first


def add_workspace(roots: Roots, storage: Storage, size: str, workspace: str) -> None:
    offset = f"CUDA_REFACTOR_IN_GRID * ({size})"
    roots.rows[storage.value[0]] = Row(Extent(Source.WORKSPACE, workspace), offset, size)


def add_slices(roots: Roots, slices: list[tuple[Storage, str]], pool: str, is_by_thread: bool) -> None:
    """They have no gaps, and lie in the order of their declarations: one buffer after another, or one thread."""
    sizes = [f"({size})" for _, size in slices]
    for at, (storage, size) in enumerate(slices):
        earlier = " + ".join(["0", *sizes[:at]])
        offset = f"CUDA_REFACTOR_THREADS * ({earlier}) + CUDA_REFACTOR_IN_BLOCK * ({size})"
        if is_by_thread:
            offset = f"CUDA_REFACTOR_IN_BLOCK * ({' + '.join(sizes)}) + {earlier}"
        roots.rows[storage.value[0]] = Row(Extent(Source.DYNAMIC, pool), offset, size)


def add_parts(roots: Roots, names: list[str], pool: str) -> None:
    """Each ends where the next starts."""
    for name in names:
        text = f"CUDA_REFACTOR_FROM(CUDA_REFACTOR_DYNAMIC({pool}), {name})"
        for other in (each for each in names if each != name):
            text = f"CUDA_REFACTOR_UNTIL({text}, {other})"
        roots.parts[name] = Extent(Source.PART, text)
