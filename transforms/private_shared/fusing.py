"""Whether a value that stays in a register can round differently.

The store to shared memory rounds a product. Without it, the compiler may fuse that product into a sum that reads it.
It sees products in more places than the text does: in helpers, intrinsics, divisions and memory that was just stored.
So this lists what is known to be no product, and what is known to be no sum.
"""

from cuda_refactor.analysis.memory.access import Access, access, changes
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_dereference, strip_copies, subscripted, type_of, whole_use
from cuda_refactor.model.types import Type, TypeKind, Variable
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def may_fuse(program: Program, elements: list[Node]) -> bool:
    uses = [use for use in map(whole_use, elements) if not _has_only_integers(program, use.function, type_of(use))]
    reads = [use for use in uses if access(program, use) is not Access.WRITE or not use.parent.is_statement]
    if all(_is_only_compared_or_stored(program, read) for read in reads):
        return False
    stores = [use.parent for use in uses if access(program, use) is not Access.READ]
    sources = reachable(stores, lambda value: _passed_on(program, value, elements) or [])
    return any(_passed_on(program, value, elements) is None for value in sources)


def _has_only_integers(program: Program, function: Function, type_: Type) -> bool:
    def is_integral(each: Type) -> bool:
        if each.scalar.kind is TypeKind.RECORD:  # a half keeps its bits in an integer
            fields = None if each.scalar.canonical.startswith("__") else each.scalar.fields
            return fields is not None and all(is_integral(field.type) for field in fields)
        return each.scalar.is_integer or each.scalar.kind is TypeKind.POINTER

    types = concrete_types(program, function, type_)
    return types is not None and all(map(is_integral, types))


def _is_only_compared_or_stored(program: Program, read: Node) -> bool:
    user = read.parent
    if user.is_op(Kind.BINARY, *_COMPARISONS):
        return True
    is_copied = user.is_op(Kind.ASSIGN, "=") and user.is_statement and user[1] is read
    return is_copied and _only_accesses(program, user[0], Access.WRITE)


def _only_accesses(program: Program, element: Node, how: Access) -> bool:
    """Whether it is reached through a parameter that the kernel only ever uses in this way."""
    pointer, kernel = subscripted(element).variable, element.function
    if pointer is None or pointer not in kernel.parameters or program.mentions(kernel).hidden(pointer):
        return False
    uses = [use.parent for use in kernel.mentions(pointer)]
    return all(is_dereference(use) and access(program, use) is how for use in uses)


def _passed_on(program: Program, value: Node, elements: list[Node]) -> list[Node] | None:
    """What reaches the value without being rounded again. None if it may be a product."""
    value = strip_copies(value)
    if type_of(value).is_integer or value.kind is Kind.LITERAL or value in elements:
        return []
    if value.is_op(Kind.BINARY, "+", "-") or value.is_op(Kind.ASSIGN, "+=", "-=") or value.op.endswith(("++", "--")):
        return [] if not program.implicit_calls(value) else None
    if value.is_op(Kind.ASSIGN, "="):
        return [value[1]]
    if value.kind is Kind.CONDITIONAL:
        return value.children[1:]
    if value.kind in (Kind.CAST, Kind.INIT_LIST) or value.is_op(Kind.UNARY, "+", "-") or value.is_op(Kind.MEMBER, "."):
        return value.children
    if value.kind is Kind.NAME and value.variable:
        return _values_of(program, value.function, value.variable)
    return [] if value.kind is Kind.INDEX and _only_accesses(program, value, Access.READ) else None


def _values_of(program: Program, kernel: Function, variable: Variable) -> list[Node] | None:
    declaration, found = kernel.declaration(variable), changes(program, variable, kernel.root)
    if declaration is None or not variable.is_automatic or variable.type.kind is TypeKind.REFERENCE:
        return None
    if program.mentions(kernel).hidden(variable) or any(access(program, each) is Access.ALIAS for each in found):
        return None
    if declaration.parent.kind in (Kind.RANGE_FOR, Kind.LAMBDA):
        return None
    return [whole_use(each).parent for each in found] + ([declaration[-1]] if declaration.initialiser else [])
