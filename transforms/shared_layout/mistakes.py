"""Two ways in which beginners try to keep several types in one buffer."""

from collections.abc import Iterator

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedArray
from cuda_refactor.findings.finding import Finding, declined
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import strip_casts, type_of
from cuda_refactor.model.types import TypeKind


def untyped_carves(rule: str, array: SharedArray) -> Iterator[Finding]:
    for access in array.reads:
        element, conversion = access.node, access.node.parent
        counts_bytes = access.offset is not None and any(atom.is_sizeof for atom in access.offset.atoms)
        is_widened = conversion.kind is Kind.CAST and conversion.type.is_arithmetic and (conversion.type.size or 0) > 1
        if element.kind is Kind.INDEX and element.type.size == 1 and counts_bytes and is_widened:
            wanted = conversion.type.spelling
            remedy = (
                f"carve a typed pointer, `{wanted} *values = ({wanted} *)({element[0].text} + offset);`, and index that"
            )
            reason = f"the cast converts the value of one byte; it does not read a `{wanted}` there"
            yield declined(
                rule, conversion, f"`{conversion.text}` reads one byte", Obstacle(reason, conversion, remedy)
            )
    for function, variable in array.users:
        for mention in function.mentions(variable) if array.element.kind is TypeKind.FLOAT else ():
            store = mention.parent.parent
            if mention.parent.kind is Kind.INDEX and _stores_an_address(store, mention.parent):
                name, element = array.name, store[0]
                kind = array.element.spelling
                carve = f"{kind} **rows = ({kind} **){name}; {kind} *cells = ({kind} *)(rows + count);"
                remedy = f"carve a table, `{carve}`, and store it there"
                reason = f"a `{kind}` holds a number, and cannot be used as a pointer"
                yield declined(
                    rule, store, f"an address is stored in `{element.text}`", Obstacle(reason, store, remedy)
                )


def _stores_an_address(store: Node, element: Node) -> bool:
    """Without a cast this does not compile, and Clang keeps only the two operands."""
    is_store = store.kind in (Kind.ASSIGN, Kind.OPAQUE) and len(store.children) == 2 and store[0] is element
    return is_store and type_of(strip_casts(store[1])).is_indexable
