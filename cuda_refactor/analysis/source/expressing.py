"""Finds words for a symbolic value at a place in the code."""

from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import Variable

from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly
from .render import render


def visible_variables(at: Node) -> list[Variable]:
    """Innermost first, leaving out those that another hides."""
    found: dict[str, Variable] = {}
    for declaration in reversed(at.function.nodes[: at.index]):
        scope = declaration.enclosing(Kind.BLOCK, Kind.FOR, Kind.IF, Kind.LAMBDA, Kind.FUNCTION)
        if declaration.kind is Kind.VARIABLE and declaration.variable and scope and scope.contains(at):
            found.setdefault(declaration.variable.name, declaration.variable)
    return list(found.values())


def expressed(frame: Frame, value: Poly, at: Node) -> str | None:
    """An expression that has this value at `at`, preferring a variable that holds it."""
    visible = visible_variables(at)
    holders = {frame.variable(each, (), at): each.name for each in visible if each.type.is_integer}
    if value in holders and value.constant is None:
        return holders[value]
    names: dict[Atom, str] = {}
    for atom in value.leaves():
        fields = tuple(atom.name.split(".")[1:])
        if atom.kind in (AtomKind.CONSTANT, AtomKind.BUILTIN):
            names[atom] = atom.name
        elif atom.poly in holders:
            names[atom] = holders[atom.poly]
        elif atom.variable and atom.variable in visible and frame.variable(atom.variable, fields, at) == atom.poly:
            names[atom] = atom.name
        else:
            return None
    return render(value, names.__getitem__)
