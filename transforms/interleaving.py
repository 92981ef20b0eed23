"""Buffers whose elements may alternate with those of other threads, because they are only ever subscripted."""

from cuda_refactor.analysis.memory.access import Access, access, changes, is_bound_to_reference
from cuda_refactor.analysis.source.render import RUNTIME, parenthesised
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import whole_use
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from .heap import tested_for_null
from .regions import Site
from .scratch_edits import count_text


def is_only_subscripted(program: Program, site: Site) -> bool:
    """Then no code depends on its elements being adjacent."""
    declaration, allocation, flow = site.buffer.target, site.allocation, site.buffer.flow
    variable = declaration.variable if declaration else None
    if declaration is None or variable is None or declaration.initialiser is not allocation.expression:
        return False
    function, statement, element = declaration.function, declaration.parent, allocation.element
    if len(statement.children) > 1 or statement.parent.kind is not Kind.BLOCK or not statement.exact:
        return False
    if variable.type.pointee != element or not (element.is_arithmetic or element.kind is TypeKind.PARAMETER):
        return False
    if (
        site.constructs
        or allocation.first_values
        or allocation.has_arguments
        or site.buffer.alias_variables != [variable]
        or changes(program, variable, function.root)
    ):
        return False
    if flow.lends or flow.all_doubts or flow.common_frees or program.mentions(function).hidden(variable):
        return False
    uses = function.mentions(variable)
    return all(_is_element(program, use) or _is_null_test(use) or use.parent in flow.frees for use in uses)


def _is_element(program: Program, use: Node) -> bool:
    if use.parent.kind is not Kind.INDEX or use.position != 0 or not use.parent[1].exact or not use.parent.exact:
        return False
    element = whole_use(use.parent)
    if element.parent.kind is Kind.CALL and element.parent.name in ("min", "max", "swap"):
        return True
    if element.parent.kind is Kind.CALL and is_bound_to_reference(program, element):
        return False
    return access(program, element) is not Access.ALIAS


def _is_null_test(use: Node) -> bool:
    condition = use.parent if use.parent.kind in (Kind.UNARY, Kind.BINARY) else use
    test = tested_for_null(condition) if condition.parent.kind is Kind.IF else None
    return use.exact and test is not None and test[0] is use


def _uses(site: Site) -> list[Node]:
    declaration = site.buffer.target
    assert declaration is not None and declaration.variable is not None
    return declaration.function.mentions(declaration.variable)


def strided_edits(program: Program, site: Site, scratch: str) -> list[Edit]:
    """The pointer becomes a `Strided`."""
    allocation = site.allocation
    arguments = f"{scratch}, {count_text(program, allocation)}" + ", true" * bool(allocation.initialiser)
    declaration = f"{RUNTIME}Strided<{allocation.element_text}> {allocation.name}({arguments});"
    tests = [insert(use.span.path, use.span.end, ".data") for use in _uses(site) if _is_null_test(use)]
    return [Edit(allocation.node.statement.span, declaration), *tests]


def scaled_subscripts(site: Site) -> list[Edit]:
    """The pointer stays one, and each subscript steps over the other threads of the block."""
    edits = []
    for index in (use.parent[1] for use in _uses(site) if use.parent.kind is Kind.INDEX):
        text, span = index.source.slice(index.outer), index.outer
        is_bare = parenthesised(text) == text and (index.kind is not Kind.LITERAL or text.isdecimal())
        is_bare = is_bare and (index.kind is not Kind.BINARY or text.startswith("("))  # not a macro for a sum
        if text != "0":
            edits += [] if is_bare else [insert(span.path, span.start, "(")]
            edits.append(insert(span.path, span.end, ")" * (not is_bare) + " * blockDim.x"))
    return edits
