"""Integers that are worked out in floating point, like `(int)ceilf(3 * sigma)`, as text that a launch can evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.library_calls import library_name

from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly, formula

_ROUNDINGS = ("ceil", "floor", "round", "trunc", "rint")
_ON_HOST_TOO = (*_ROUNDINGS, "pow", "sqrt", "cbrt", "exp", "exp2", "log", "log2", "log10", "fabs", "fmin", "fmax")
_MAX_DEPTH = 24
_LONG = Type(TypeKind.INTEGER, "long long", "long long", 8, 8, signed=True)
"""For a factor of a byte count that is still in floating point."""


class _NotPortableError(Exception):
    pass


@dataclass(frozen=True)
class Formula:
    value: Poly


def formula_for(atom: Atom, operand: Callable[[Poly], Poly | None]) -> Formula | None:
    """`operand` gives each variable's or integer's value in the terms that are wanted, if it can."""
    value = atom.instruction
    if atom.kind is not AtomKind.OPAQUE or atom.operands or value is None or not atom.type.is_arithmetic:
        return None
    source = value.value if isinstance(value, ir.Convert) and atom.type.is_integer else value
    if source.type.kind is not TypeKind.FLOAT:
        return None
    writer = _Writer(operand)
    try:
        text = writer.text(atom.frame, source, 0)
    except _NotPortableError:
        return None
    return Formula(formula(_cast(atom.type if atom.type.is_integer else _LONG, text), writer.operands))


def _cast(type_: Type, text: str) -> str:
    return f"({type_.canonical.removeprefix('const ')}){text if text == '{}' else parenthesised(text)}"


@dataclass
class _Writer:
    operand: Callable[[Poly], Poly | None]
    operands: list[Poly] = field(default_factory=list)

    def text(self, frame: Frame, value: ir.Instruction, depth: int) -> str:
        type_, node = value.type, value.origin
        if depth > _MAX_DEPTH or not type_.is_arithmetic:
            raise _NotPortableError
        if type_.is_integer:
            return self._integer(frame.of(value), type_)
        match value:
            case ir.Const() if node.exact:
                return node.text if not node.text.isidentifier() else self._add(frame.constant(node.text, None, type_))
            case ir.Load():
                return self._variable(frame.of(value), value, depth)
            case ir.Binary("+" | "-" | "*" | "/" as operator):
                parts = [
                    (
                        self.text(frame, each, depth + 1),
                        isinstance(_written(each), ir.Binary) and _written(each).type.kind is TypeKind.FLOAT,
                    )
                    for each in value.operands
                ]
                return f" {operator} ".join(f"({text})" if is_nested else text for text, is_nested in parts)
            case ir.Unary("-", inner):
                return f"(-{parenthesised(self.text(frame, inner, depth + 1))})"
            case ir.Convert(inner):
                text = self.text(frame, inner, depth + 1)
                return text if inner.origin is node else _cast(type_, text)
            case ir.Call() if library_name(node).removesuffix("f") in _ON_HOST_TOO:
                arguments = ", ".join(self.text(frame, each.value, depth + 1) for each in value.arguments)
                return f"{'std::' * (node.exact and node.text.startswith('std::'))}{node.name}({arguments})"
        raise _NotPortableError

    def _add(self, value: Poly) -> str:
        known = self.operand(value)
        if known is None:
            raise _NotPortableError
        self.operands.append(known)
        return "{}"

    def _integer(self, value: Poly, type_: Type) -> str:
        """With a cast wherever the polynomial's own text could have another type, and so choose another overload."""
        is_alike = all(atom.type.canonical == type_.canonical and not atom.operands for atom in value.atoms)
        return (
            self._add(value)
            if is_alike and (value.atoms or type_.canonical == "int")
            else _cast(type_, self._add(value))
        )

    def _variable(self, value: Poly, load: ir.Load, depth: int) -> str:
        atom = value.atoms[0] if len(value.atoms) == 1 and value == value.atoms[0].poly else None
        if atom and atom.kind is AtomKind.OPAQUE and atom.instruction and atom.address is None and not atom.operands:
            if atom.type.kind is not TypeKind.FLOAT or atom.instruction is load:
                raise _NotPortableError
            return _cast(load.type, self.text(atom.frame, atom.instruction, depth + 1))
        is_alike = atom is not None and atom.type.canonical == load.type.canonical
        return self._add(value) if is_alike else _cast(load.type, self._add(value))


def _written(value: ir.Instruction) -> ir.Instruction:
    """Without its implicit conversion."""
    return value.value if isinstance(value, ir.Convert) and value.value.origin is value.origin else value
