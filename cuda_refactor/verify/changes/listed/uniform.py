"""Which values are the same in all threads. A value varies unless all that it is made of is listed here."""

from itertools import pairwise

from cuda_refactor.program.library import is_pure_name

from .declarations import variables
from .expressions import KEYWORD, Meaning
from .footprint import Footprint

_IN_GRID = ("blockDim", "gridDim", "warpSize", "true", "false")
_IN_BLOCK = ("blockIdx", "break", "continue")


def is_uniform(footprint: Footprint, value: Meaning, in_grid: bool = False) -> bool:
    """In a block, at one point of the code. With `in_grid`, in the whole grid and all the time."""
    own, device = variables(footprint.function), footprint.device
    plain = [each for each in own if not (each.stars or each.rank or each.is_reference or each.is_marked("__shared__"))]
    names = {each.name.text for each in plain} - {each.name.text for each in own if each not in plain}
    names |= device.values - {each.name.text for each in own}
    if in_grid:
        names -= {each.name.text for each in own if each.declaration} | footprint.expressions.changed
    names = (names - footprint.memory - footprint.objects) | {*_IN_GRID, *(() if in_grid else _IN_BLOCK)}
    return all(
        word in names or KEYWORD.fullmatch(word) or is_pure_name(word) or before == "."
        for words in (value.words, *value.sources)
        for before, word in pairwise(("", *words))
        if word.isidentifier() or word in ("[", "->")
    )
