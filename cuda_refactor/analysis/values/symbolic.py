"""Integer expressions as polynomials, so that `2 * (n + 1)` and `n + n + 2` are the same thing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from math import prod
from typing import Any

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.ir.instructions import Instruction, Loop, Node
from cuda_refactor.model.types import UNKNOWN_TYPE, Type, TypeKind, Variable

_MAX_TERMS = 200
_MAX_KEY = 1500
"""An atom's key spells its operands, so values that build on each other would double it at each step."""


class AtomKind(IntEnum):
    VARIABLE = 0
    """One version of a variable or of a field in it."""
    OPAQUE = 1
    OPERATION = 2
    BUILTIN = 3
    ADDRESS = 4
    CONSTANT = 5
    """A macro, a constant at file scope, a template parameter or a `sizeof`."""
    FORMULA = 6
    """Floating-point code that yields an integer. Its name is its text, with a `{}` for each operand."""
    STORED = 7
    """In device memory: in a `__constant__` or `__device__` variable, or else behind the parameter in `variable`."""


@dataclass(frozen=True, order=True)
class Atom:
    """A value that a polynomial does not look into. Equal keys mean equal values."""

    kind: AtomKind
    key: str
    name: str = field(default="", compare=False)
    type: Type = field(default=UNKNOWN_TYPE, compare=False)
    operands: tuple["Poly", ...] = field(default=(), compare=False)
    value: int | None = field(default=None, compare=False)
    is_fixed: bool = field(default=False, compare=False)
    """The value is the same in every build."""
    variable: Variable | None = field(default=None, compare=False)
    node: Node | None = field(default=None, compare=False)
    """For a variable, the statement that gave it this version; None on entry to the function."""
    frame: Any = field(default=None, compare=False, repr=False)
    instruction: Instruction | None = field(default=None, compare=False, repr=False)
    """The one that yields it, or for `either` the condition."""
    loop: Loop | None = field(default=None, compare=False, repr=False)
    """For a variable, the loop at whose head or after which it has this version."""
    address: "Poly | None" = field(default=None, compare=False, repr=False)
    """Of memory that is no variable."""
    version: "Atom | None" = field(default=None, compare=False, repr=False)
    """Stands for what last may have written that memory."""

    def __post_init__(self) -> None:
        if len(self.key) > _MAX_KEY and self.operands:
            raise TooComplexError

    @property
    def poly(self) -> "Poly":
        return Poly({(self,): 1})

    @property
    def is_loop_variable(self) -> bool:
        """A variable's value at the start of a pass of the loop in `node`."""
        return self.kind is AtomKind.VARIABLE and " head of " in self.key and "." not in self.name

    @property
    def is_sizeof(self) -> bool:
        return self.kind is AtomKind.CONSTANT and self.name.startswith("sizeof")


Monomial = tuple[Atom, ...]


class TooComplexError(Obstacle):
    def __init__(self) -> None:
        super().__init__("a size or an index is too complex to follow")


class Poly:
    __slots__ = ("_folded", "_in_this_build", "terms")

    def __init__(self, terms: dict[Monomial, int] | int = 0) -> None:
        items = terms if isinstance(terms, dict) else {(): terms}
        self.terms: dict[Monomial, int] = {monomial: factor for monomial, factor in items.items() if factor}
        self._folded: Poly | None = None
        self._in_this_build: Poly | None = None
        if len(self.terms) > _MAX_TERMS:
            raise TooComplexError

    def __add__(self, other: "Poly | int") -> "Poly":
        terms = dict(self.terms)
        for monomial, factor in _poly(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Poly(terms)

    def __mul__(self, other: "Poly | int") -> "Poly":
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in _poly(other).terms.items():
                monomial = tuple(sorted(left + right))
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return Poly(terms)

    def __neg__(self) -> "Poly":
        return self * -1

    def __sub__(self, other: "Poly | int") -> "Poly":
        return self + -_poly(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly | int) and self.terms == _poly(other).terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        terms = sorted(self.terms.items())
        return "+".join("*".join([str(factor), *(atom.key for atom in atoms)]) for atoms, factor in terms) or "0"

    @property
    def constant(self) -> int | None:
        """The value, if there are no atoms."""
        return self.terms.get((), 0) if self.terms.keys() <= {()} else None

    @property
    def atoms(self) -> list[Atom]:
        return sorted({atom for monomial in self.terms for atom in monomial})

    def leaves(self) -> Iterator[Atom]:
        """The atoms, with operations replaced by the atoms of their operands."""
        for atom in self.atoms:
            if atom.kind in (AtomKind.OPERATION, AtomKind.FORMULA):
                for operand in atom.operands:
                    yield from operand.leaves()
            else:
                yield atom

    def only(self, wanted: Callable[[Atom], bool]) -> bool:
        return all(map(wanted, self.leaves()))

    def split(self, atom: Atom) -> tuple["Poly", "Poly"]:
        """(a, b) such that this is a * atom + b."""
        with_atom, without = {}, {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                position = monomial.index(atom)
                with_atom[monomial[:position] + monomial[position + 1 :]] = factor
            else:
                without[monomial] = factor
        return Poly(with_atom), Poly(without)

    def divided(self, divisor: "Poly | int") -> "Poly | None":
        """The exact quotient by a single term."""
        if len(_poly(divisor).terms) != 1:
            return None
        ((atoms, scale),) = _poly(divisor).terms.items()
        quotient = self
        for atom in atoms:
            quotient, rest = quotient.split(atom)
            if rest != 0:
                return None
        if any(factor % scale for factor in quotient.terms.values()):
            return None
        return Poly({monomial: factor // scale for monomial, factor in quotient.terms.items()})

    def replace(self, replacement: Callable[[Atom], "Poly | int | None"]) -> "Poly":
        def replaced(atom: Atom) -> Poly:
            found = replacement(atom)
            if found is None and atom.kind is AtomKind.OPERATION:
                return operation(atom.name, [operand.replace(replacement) for operand in atom.operands], atom.type)
            if found is None and atom.kind is AtomKind.FORMULA:
                return formula(atom.name, [operand.replace(replacement) for operand in atom.operands])
            return atom.poly if found is None else _poly(found)

        new = {atom: replaced(atom) for atom in dict.fromkeys(atom for atoms in self.terms for atom in atoms)}
        if all(value.terms.keys() == {(atom,)} and value.terms[atom,] == 1 for atom, value in new.items()):
            return self
        return total(prod(map(new.__getitem__, atoms), start=Poly(factor)) for atoms, factor in self.terms.items())

    def folded(self) -> "Poly":
        """With the constants that no build can change replaced by their values."""
        if not any(atom.is_fixed or atom.operands for atoms in self.terms for atom in atoms):
            return self
        if self._folded is None:  # a search for a bound asks this of the same operands again and again
            self._folded = self.replace(lambda atom: atom.value if atom.is_fixed else None)
        return self._folded

    def in_this_build(self) -> "Poly":
        if self._in_this_build is None:
            self._in_this_build = self.replace(lambda atom: atom.value)
        return self._in_this_build


def _poly(value: Poly | int) -> Poly:
    return value if isinstance(value, Poly) else Poly(value)


def total(polys: Iterable[Poly]) -> Poly:
    return sum(polys, Poly())


def builtin(name: str) -> Poly:
    return Atom(AtomKind.BUILTIN, name, name).poly


BLOCK_THREADS = builtin("blockDim.x") * builtin("blockDim.y") * builtin("blockDim.z")


def _truncated(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_FOLDS: dict[str, Callable[[int, int], int]] = {
    "/": _truncated,
    "%": lambda left, right: left - right * _truncated(left, right),
    "&": lambda left, right: left & right,
    "|": lambda left, right: left | right,
    "<<": lambda left, right: left << right,
    ">>": lambda left, right: left >> right,
    "min": min,
    "max": max,
}


def wrapped(poly: Poly, type_: Type) -> Poly:
    """A constant as an unsigned type holds it."""
    limits = None if type_.signed or type_.kind is not TypeKind.INTEGER else type_.limits
    number = poly.folded().constant if limits else None
    return Poly(number % (limits[1] + 1)) if limits and number is not None and not 0 <= number <= limits[1] else poly


def operation(name: str, operands: list[Poly], type_: Type = UNKNOWN_TYPE) -> Poly:
    """`name` is an operator of `_FOLDS`, or `either` for one of two values."""
    left, right = (wrapped(each, type_) for each in operands)
    first, second = left.constant, right.constant
    is_unsigned = type_.is_integer and not type_.signed
    if first is not None and second is not None and name in _FOLDS:
        undefined = (name in "/%" and second == 0) or (name in ("<<", ">>") and not 0 <= second < 64)
        if not undefined and not (is_unsigned and min(first, second) < 0):
            return Poly(_FOLDS[name](first, second))
    if name in ("min", "max", "either") and left == right:
        return left
    if name == "<<" and second is not None and 0 <= second < 63:
        return left * (1 << second)
    if name == "/" and (exact := left.divided(right)) is not None:
        return exact
    key = f"{name}{'u' if is_unsigned and name in '/%>>' else ''}({left!r},{right!r})"
    return Atom(AtomKind.OPERATION, key, name, type_, (left, right)).poly


def formula(text: str, operands: list[Poly]) -> Poly:
    return Atom(AtomKind.FORMULA, text.format(*map(repr, operands)), text, operands=tuple(operands)).poly


def maximum(polys: Iterable[Poly]) -> Poly:
    kept: list[Poly] = []
    for poly in polys:
        gaps = [(other - poly).folded().constant for other in kept]
        if not any(gap is not None and gap >= 0 for gap in gaps):
            kept = [other for other, gap in zip(kept, gaps, strict=True) if gap is None] + [poly]
    result = kept[0]
    for poly in kept[1:]:
        result = operation("max", [result, poly])
    return result
