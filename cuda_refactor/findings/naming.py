"""Names for what a fix adds."""

from collections.abc import Iterable
from itertools import count

from cuda_refactor.model.code import Function
from cuda_refactor.program.memo import table
from cuda_refactor.program.program import Program


def fresh_name(program: Program, wanted: str, functions: Iterable[Function], owner: object) -> str:
    """`wanted`, numbered if the functions already use it. The same `owner` gets the same name again."""
    given = table(program, fresh_name)
    functions = list(functions)

    def is_free(name: str) -> bool:
        return all(
            given.get((function.name_span, name), owner) == owner
            and not program.mentions(function).spells(name)
            and not program.names(function.unit).is_taken(name)
            for function in functions
        )

    name = next(filter(is_free, (wanted + (str(number) if number > 1 else "") for number in count(1))))
    given.update({(function.name_span, name): owner for function in functions})
    return name


def derived_name(stem: str, suffix: str) -> str:
    """`row_slice` from `row`, `leftRowSlice` from `leftRow`."""
    is_camel_case = "_" not in stem and stem[:1].islower() and stem != stem.lower()
    return stem + suffix.capitalize() if is_camel_case else f"{stem.rstrip('_')}_{suffix}"


def scratch_name(program: Program, function: Function, is_per_block: bool = False) -> str:
    """Of the `Scratch` that a kernel makes, or that a device function is passed."""
    wanted = "block_scratch" if is_per_block else "scratch"
    return fresh_name(program, wanted, [function], owner=(scratch_name, wanted))
