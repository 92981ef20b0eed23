"""Functions that the language or a library's templates call by name, with no call in the user's text."""

from collections.abc import Iterable

from cuda_refactor.model.code import Function, Kind, Node, Unit
from cuda_refactor.model.types import TypeKind

_CALLED_BY_THE_LANGUAGE = frozenset({"begin", "end", "get"})
_CALLED_BY_LIBRARIES = frozenset(
    """
    cbegin cend rbegin rend data size empty front back clear reserve resize assign insert erase swap iter_swap iter_move
    push_back push_front pop_back pop_front emplace emplace_back emplace_front
    allocate allocate_at_least deallocate construct destroy max_size
    lock unlock try_lock try_lock_for try_lock_until lock_shared unlock_shared try_lock_shared
    min max seed generate discard abs sqrt format parse hash_value serialize
    """.split()  # noqa: SIM905
)


def follows_a_protocol(function: Function) -> bool:
    """Whether its name is one that generic code looks for in a class, or beside it."""
    return function.name in _CALLED_BY_THE_LANGUAGE | _CALLED_BY_LIBRARIES and bool(_classes_of(function))


def unwritten_call(function: Function, units: Iterable[Unit]) -> Node | None:
    """Code that hands the function's class to a range `for`, a structured binding or a library's template."""
    classes = _classes_of(function)
    for node in (node for unit in units for other in unit.functions for node in other.nodes):
        if node.kind is Kind.RANGE_FOR and function.name in ("begin", "end"):
            given = [node[-2]]
        elif node.kind is Kind.DECLARATION and function.name == "get" and "auto[" in _without_marks(node.text):
            return node
        elif node.callee and node.callee.library and "::" in node.callee.qualified_name:
            given = [node, *node.children]
        else:
            continue
        if any(each.type.is_dependent or any(name in each.type.canonical for name in classes) for each in given):
            return node
    return None


def _without_marks(declaration: str) -> str:
    return "".join(declaration.split()).replace("&", "")


def _classes_of(function: Function) -> list[str]:
    """The method's own, or those whose namespace is searched for a free function."""
    if function.is_method:
        names = [function.qualified_name.rpartition("::")[0]]
    else:
        types = (each.value.pointee if each.value.is_indexable else each.value for each in function.parameter_types)
        names = [each.canonical for each in types if each.kind in (TypeKind.RECORD, TypeKind.UNKNOWN)]
    return [name.partition("<")[0].rpartition("::")[2].removeprefix("const ") for name in names]
