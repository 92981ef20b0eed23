"""A pointer that steps through the array to fill it. It counts the elements, and becomes an integer."""

from dataclasses import dataclass

from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_null
from cuda_refactor.model.types import TypeKind, Variable


@dataclass(frozen=True)
class Cursor:
    variable: Variable
    declaration: Node
    elements: list[Node]
    """Each `*p` and `*p++`."""
    distances: list[Node]
    """Each `p - array`."""


def is_start_of(array: Variable, pointer: Node) -> bool:
    """`a` or `&a[0]`"""
    is_first = pointer.is_op(Kind.UNARY, "&") and pointer[0].kind is Kind.INDEX and is_null(pointer[0][1])
    return (pointer[0][0] if is_first and array.type.pointee.kind is not TypeKind.ARRAY else pointer).names(array)


def find_cursor(frame: Frame, array: Variable) -> Cursor | None:
    """A local that starts at the array, and is only stored through, incremented, and measured from the start."""
    function = frame.function
    declarations = filter(None, (use.enclosing(Kind.VARIABLE) for use in function.mentions(array)))
    declaration = next((each for each in declarations if each.initialiser and is_start_of(array, each[-1])), None)
    variable = declaration.variable if declaration else None
    if declaration is None or variable is None or frame.changes(variable) is None:
        return None
    pointee = variable.type.pointee
    if pointee.canonical != array.type.pointee.canonical or pointee.kind is TypeKind.ARRAY or pointee.volatile:
        return None
    cursor = Cursor(variable, declaration, [], [])
    for use in function.mentions(variable):
        user = use.parent.parent if use.parent.is_op(Kind.UNARY, "post++") else use.parent
        if use.enclosing(Kind.LAMBDA) is not declaration.enclosing(Kind.LAMBDA):
            return None
        if user.is_op(Kind.UNARY, "*") and access(frame.program, user) is Access.WRITE:
            cursor.elements.append(user)
        elif user.is_op(Kind.BINARY, "-") and user[0] is use and is_start_of(array, user[1]):
            cursor.distances.append(user)
        elif not (use.parent.is_op(Kind.UNARY, "++", "post++") and use.parent.is_statement):
            return None
    return cursor if cursor.elements and not frame.program.mentions(function).hidden(variable) else None
