"""Puts a size into a form that is fit to be written: never negative, and in the products that a person would use."""

from collections.abc import Callable
from contextlib import suppress
from math import gcd

from ..values.symbolic import Atom, AtomKind, Poly, TooComplexError, formula, operation, total
from .ranges import is_constant


def factored(value: Poly) -> Poly:
    """Only for `render`: `(w + 2) * (h + 2) * sizeof(float)`, where each sum in a product has become an atom."""
    value = value.replace(lambda a: operation("max", [*map(factored, a.operands)], a.type) if a.name == "max" else None)
    with suppress(TooComplexError):
        value = _for_each_unit(value, _product)
    return value


def by_unit(value: Poly) -> Poly:
    """Only for `render`: each `sizeof` is written once."""
    return _for_each_unit(value, _grouped)


def _for_each_unit(value: Poly, change: Callable[[Poly], Poly]) -> Poly:
    changed = Poly(0)
    for unit in (atom for atom in value.atoms if atom.is_sizeof):
        count, value = value.split(unit)
        changed += change(count) * unit.poly
    return changed + change(value)


def _grouped(value: Poly) -> Poly:
    return formula("{}", [value]) if len(value.terms) > 1 else value


def _product(value: Poly) -> Poly:
    """A factor that lacks some atom, or that occurs twice, shows in the derivative."""
    for atom in value.atoms if len(value.terms) > 2 else ():
        slope = total(Poly({atoms: factor * atoms.count(atom)}).split(atom)[0] for atoms, factor in value.terms.items())
        slope = slope.divided(gcd(*slope.terms.values())) or slope
        other, rest = _divided(value, slope)
        if len(slope.terms) > 1 and rest == 0:
            return _grouped(_product(other)) * _grouped(_product(slope))
    return value


def rounded_up(size: Poly, row: Poly) -> Poly | None:
    """To whole rows, if it is clear how many that takes."""
    with suppress(TooComplexError):
        rows, _ = _divided(size, row)
        return next((row * count for count in (rows, rows + 1) if holds_a_count(row * count - size)), None)
    return None


def never_negative(size: Poly, unit: Poly, written_as: Poly | None = None) -> Poly:
    count = in_units(size, unit)
    return _clamped(size) if count is None else _clamped(count) * (written_as or unit)


def in_units(size: Poly, unit: Poly) -> Poly | None:
    if [atom.name for atom in size.atoms] == ["max"] and size == size.atoms[0].poly:
        left, right = (in_units(side, unit) for side in size.atoms[0].operands)
        if left is not None and right is not None:
            return operation("max", [left, right])
    return size.divided(unit)


def _clamped(value: Poly) -> Poly:
    """A loop up to `n - m` makes no passes if that is negative, and the next array must not move back."""
    value = value.replace(lambda a: operation("max", [*map(_clamped, a.operands)]) if a.name == "max" else None)
    if holds_a_count(value) or value.only(is_constant):
        return value
    taken = Poly({atoms: -factor for atoms, factor in value.terms.items() if factor < 0})
    # `larger(n - m, 0)` would not do for unsigned values.
    return value + taken if taken.constant else operation("max", [value + taken, taken]) - taken


def holds_a_count(value: Poly, sizes_are_positive: bool = False) -> bool:
    """It is not negative as long as its unknowns are not. Dimensions are at least one."""
    value = value.in_this_build()
    with suppress(TooComplexError):  # without the shift, the test is only stricter
        value = value.replace(lambda a: a.poly + 1 if sizes_are_positive or a.kind is AtomKind.BUILTIN else None)
    return all(factor > 0 for factor in value.terms.values())


def simpler_quotient(atom: Atom) -> Poly | None:
    """For the largest of indices from zero, `(rows * width - 1) / width` is `rows - 1`, and `(n - 1) / 32` is one less
    than `(n + 31) / 32`."""
    if atom.name not in ("/", ">>") or atom.operands[0].terms.get(()) != -1:
        return None
    count, divisor = atom.operands[0] + 1, atom.operands[1]
    if atom.name == ">>":
        divisor = operation("<<", [Poly(1), divisor])
    return operation("/", [count + divisor - 1 if count.divided(divisor) is None else count, divisor]) - 1


def _divided(dividend: Poly, divisor: Poly) -> tuple[Poly, Poly]:
    """Long division: the quotient and the rest."""
    quotient = Poly(0)
    while dividend != 0 and (step := _leading(dividend).divided(_leading(divisor))) is not None:
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient, dividend


def _leading(value: Poly) -> Poly:
    atoms = max(value.terms, key=lambda atoms: (len(atoms), atoms[::-1]))
    return Poly({atoms: value.terms[atoms]})
