"""A new pointer parameter is a workspace. No sanitizer sees threads share it, so its layout is fixed here."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ..definitions import Code
from ..statements import allocated_names
from .expressions import Meaning, expression_end
from .footprint import Footprint, has_one_axis
from .uniform import is_uniform


def row_bytes(workspace: str, footprint: Footprint, original: Footprint) -> str | None:
    """None unless its one use is `pointer = workspace + thread * length`.

    The length is the one that the original allocates, and is the same for all threads at all times.
    """
    uses = [Code(each.tokens) for each in footprint.expressions.statements if workspace in each.texts]
    kernel = footprint.function
    if len(uses) != 1 or kernel.texts.count(workspace) != 2 or not kernel.is_kernel:
        return None
    [code] = uses
    at = code.texts.index(workspace)
    factors = _factors(code, at + 2, expression_end(code, at))
    lengths = [each for each in factors if not footprint.is_number_in_grid(each)]
    is_plain = (code.text(at - 1), code.text(at + 1)) == ("=", "+") and len(lengths) == len(factors) - 1
    is_steady = all(is_uniform(footprint, footprint.expressions.meaning(each), in_grid=True) for each in lengths)
    is_as_allocated = [_product(footprint, lengths)] == list(_allocated_lengths(original, code.text(at - 2)))
    if is_plain and is_steady and is_as_allocated and has_one_axis(footprint.device, kernel):
        return " * ".join([f"sizeof *{workspace}", *(" ".join(each) for each in lengths)])
    return None


def _allocated_lengths(original: Footprint, pointer: str) -> Iterator[Counter[Meaning]]:
    for code in (Code(each.tokens) for each in original.expressions.statements if pointer in allocated_names([each])):
        later = range(code.texts.index(pointer), len(code.texts))
        opener = next((at for at in later if code.texts[at] == "[" or code.text(at - 1) == "malloc"), 0)
        factors = _factors(code, opener + 1, code.end_of(opener)) or [code.texts[opener + 1 : code.end_of(opener)]]
        yield _product(original, [each for each in factors if each[:1] != ["sizeof"]])


def _product(footprint: Footprint, factors: list[list[str]]) -> Counter[Meaning]:
    bare = (each[1:-1] if each[:1] == ["("] and each[-1] == ")" else each for each in factors)
    return Counter(footprint.expressions.meaning(each) for each in bare)


def _factors(code: Code, start: int, stop: int) -> list[list[str]]:
    """Empty unless it is a product. A cast in front of a factor is left out."""
    places = list(code.outermost(start, stop))
    if not all(code.texts[at].isidentifier() or code.texts[at].isdigit() or code.texts[at] in "*(." for at in places):
        return []
    cuts = [start - 1, *(at for at in places if code.texts[at] == "*"), stop]
    parts = [code.texts[first + 1 : last] for first, last in pairwise(cuts)]
    return [part[3:] if part[:3] == ["(", "size_t", ")"] else part for part in parts]
