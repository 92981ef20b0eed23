"""Integers that are worked out in floating point, like `(int)ceilf(3 * sigma)`, as text that a launch can evaluate."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.library_calls import library_name

from .frames import Frame
from .render import parenthesised
from .symbolic import Atom, AtomKind, Poly, formula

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
    node = atom.node
    if atom.kind is not AtomKind.OPAQUE or atom.operands or node is None or not atom.type.is_arithmetic:
        return None
    is_conversion = node.kind is Kind.CAST and atom.type.is_integer and node.type.canonical == atom.type.canonical
    source = node[0] if is_conversion else node
    if type_of(source).kind is not TypeKind.FLOAT:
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

    def text(self, frame: Frame, node: Node, depth: int) -> str:
        type_, name = type_of(node), library_name(node).removesuffix("f")
        if depth > _MAX_DEPTH or not type_.is_arithmetic:
            raise _NotPortableError
        if type_.is_integer:
            return self._integer(frame.value(node), type_)
        if node.kind is Kind.LITERAL and node.exact:
            return node.text if not node.text.isidentifier() else self._add(frame.constant(node.text, None, type_))
        if node.kind in (Kind.NAME, Kind.MEMBER):
            return self._variable(frame, node, depth)
        parts = [self.text(frame, child, depth + 1) for child in node.children]
        if node.is_op(Kind.BINARY, "+", "-", "*", "/"):
            nested = [child.kind is Kind.BINARY and child.type.kind is TypeKind.FLOAT for child in node.children]
            return f" {node.op} ".join(
                f"({part})" if is_nested else part for part, is_nested in zip(parts, nested, strict=True)
            )
        if node.is_op(Kind.UNARY, "-"):
            return f"(-{parenthesised(parts[0])})"
        if node.kind is Kind.CAST:
            return _cast(type_, parts[0])
        if name not in _ON_HOST_TOO:
            raise _NotPortableError
        is_qualified = node.exact and node.text.startswith("std::")
        return f"{'std::' * is_qualified}{node.name}({', '.join(parts)})"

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

    def _variable(self, frame: Frame, node: Node, depth: int) -> str:
        value, type_ = frame.field(node, ()), type_of(node)
        atom = value.atoms[0] if len(value.atoms) == 1 and value == value.atoms[0].poly else None
        if atom and atom.kind is AtomKind.OPAQUE and atom.node and atom.node is not node and not atom.operands:
            if atom.type.kind is not TypeKind.FLOAT:
                raise _NotPortableError
            return _cast(type_, self.text(atom.frame, atom.node, depth + 1))
        return self._add(value) if atom and atom.type.canonical == type_.canonical else _cast(type_, self._add(value))
