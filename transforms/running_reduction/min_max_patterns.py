"""Expressions that yield the lesser or the greater of two operands."""

from dataclasses import dataclass, replace

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.library_calls import MAXIMA, MINIMA, library_name

from .array import Array

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Pick:
    operands: tuple[Node, ...]
    form: str
    """Its text, with `{0}` and `{1}` for them."""
    wins: tuple[str | None, ...]
    """For each operand, the operator under which it beats the other, or the function that picks between them.

    None if it is also taken when it is a NaN.
    """


def read_pick(array: Array, node: Node) -> Pick | None:
    if node.kind is Kind.CONDITIONAL and node[0].is_op(Kind.BINARY, *MIRRORED):
        operands, operator = tuple(node[0].children), node[0].op
        for taken in (0, 1):
            if is_same(node[1], operands[taken]) and is_same(node[2], operands[1 - taken]):
                form = f"{{0}} {operator} {{1}} ? {{{taken}}} : {{{1 - taken}}}"
                wins = MIRRORED[operator] if taken else operator
                return _compared(array, node, Pick(operands, form, ()), taken, wins)
    name = library_name(node)
    if name not in MINIMA + MAXIMA or len(node.children) != 2 or node.callee is None:
        return None
    written = node.text.partition("(")[0].strip()
    is_written = written.rpartition("::")[2] == name  # and not by a macro
    pick = Pick(tuple(node.children), f"{written if is_written else name}({{0}}, {{1}})", (name, name))
    types, is_cudas = list(map(type_of, pick.operands)), node.callee.qualified_name == name
    if node.type.kind is TypeKind.UNKNOWN:  # any overload may be meant
        if not is_written or name not in ("min", "max"):
            return None
        if any(map(array.may_be_floating, types)):
            return replace(pick, wins=(None, None))
    elif name.startswith("f") or (is_cudas and not node.type.is_integer):
        return pick if all(holds(node.type, type_) for type_ in types) else None
    return _compared(array, node, pick, 1, "<" if name in MINIMA else ">") if is_written or is_cudas else None


def _compared(array: Array, node: Node, pick: Pick, taken: int, wins: str) -> Pick | None:
    """The operand `taken` is the result if it wins the comparison. Among integers, that goes for the other too."""
    types = [type_of(operand) for operand in pick.operands]
    if node.type.kind is not TypeKind.UNKNOWN and not all(holds(node.type, type_) for type_ in types):
        return None
    other = None if any(map(array.may_be_floating, types)) else wins
    return replace(pick, wins=(other, wins) if taken else (wins, other))


def holds(target: Type, source: Type) -> bool:
    """Whether every value of one type is a value of the other."""
    if target.limits and source.limits:
        return target.limits[0] <= source.limits[0] and source.limits[1] <= target.limits[1]
    if target.kind is source.kind is TypeKind.FLOAT:
        return (target.size or 0) > (source.size or 0) or target.canonical == source.canonical
    return source.kind is not TypeKind.UNKNOWN and target.canonical == source.canonical


def is_same(left: Node, right: Node) -> bool:
    """They are spelled alike, as far as macros show it, and their names mean the same."""

    def shape(code: Node) -> list[object]:
        words = [token.text for token in code.tokens] if left.exact and right.exact else []
        return [words, *((node.kind, node.op, node.name, node.variable, node.value) for node in code.walk())]

    return left.kind is right.kind and shape(left) == shape(right)
