"""Declares the local storage and points the user's code at it."""

from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.heap.allocations import Allocation, Form
from cuda_refactor.analysis.heap.buffers import Buffer
from cuda_refactor.analysis.memory.access import changes, is_bound_to_reference
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.cells import HEAP_ALIGNMENT
from cuda_refactor.findings.declarations import declarator_span, declare
from cuda_refactor.findings.edit import Edit, require_exact
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_dereference
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from ..heap import null_assignments
from ..local_storage import anchor_of


def always_runs(node: Node, statement: Node) -> bool:
    """The statement does nothing before it evaluates `node`, and evaluates it once."""
    between = [above for above in node.ancestors() if statement.contains(above)]
    is_first = all(
        above.kind is not Kind.DECLARATION or above[0].contains(node) or node.type.pointee.plain for above in between
    )
    return is_first and all(
        above.kind in (Kind.CAST, Kind.ASSIGN, Kind.VARIABLE, Kind.DECLARATION, Kind.RETURN) for above in between
    )


def can_initialise_first(program: Program, node: Node, statement: Node) -> bool:
    """Whether the initial values are the same before the statement, of which other parts may come first."""
    declared = {each.variable for each in statement.find(Kind.VARIABLE)}
    if any(name.variable in declared for name in node.find(Kind.NAME)):
        return False
    earlier = [each for each in statement.children if each.end <= node.index]
    is_constant = not node.find(Kind.NAME, Kind.CALL, Kind.MEMBER)
    return is_constant or not earlier or not any(side_effect(program, part) for part in (*earlier, *node.children))


def aligned_like_heap(node: Node, at_least: int = 0) -> str:
    """Plain C++, which may compile a function for the host, has no `__align__`."""
    return f"{'alignas' if node.function.on_host else '__align__'}({max(HEAP_ALIGNMENT, at_least)}) "


def storage_declaration(allocation: Allocation, alignment: int, declarator: str, initialise: bool) -> str:
    aligned = aligned_like_heap(allocation.node, alignment) if alignment > (allocation.element.alignment or 1) else ""
    text = aligned + declare(allocation.element_text, declarator)
    if not initialise or not allocation.initialiser:
        return text + ";"
    if allocation.form is not Form.OBJECT:
        return f"{text} = {'{}' if allocation.initialiser.startswith('(') else allocation.initialiser};"
    if "".join(allocation.initialiser.split()) == "()":
        is_scalar = allocation.element.is_arithmetic or allocation.element.kind is TypeKind.POINTER
        return f"{text} = {'0' if is_scalar else allocation.element_text + '()'};"
    return f"{text}{allocation.initialiser};"


def can_become_array(program: Program, allocation: Allocation, buffer: Buffer, frees: list[Node]) -> bool:
    """Whether the pointer variable itself can be declared as the array, with no use noticing."""
    declaration = buffer.target
    variable = declaration.variable if declaration else None
    if declaration is None or variable is None or declaration.initialiser is not allocation.expression:
        return False
    pointee, statement = variable.type.pointee, declaration.parent
    if any(release.kind is Kind.DELETE and release[0].names(variable) for release in buffer.flow.common_frees):
        return False  # it stays, and an array cannot be deleted
    if allocation.form is Form.OBJECT or statement is not anchor_of(buffer) or pointee.const or pointee.volatile:
        return False
    if pointee.canonical != allocation.element.canonical or (
        program.mentions(declaration.function).hidden(variable)
        and any(word.text == "sizeof" for word in program.mentions(declaration.function).inactive_words())
    ):
        return False
    if len(statement.children) > 1:
        if pointee.kind is TypeKind.ARRAY:
            return False
        is_aligned = buffer.flow.alignment <= (allocation.element.alignment or 1)
        is_auto = any(token.text == "auto" for token in statement.tokens)
        if is_auto or not is_aligned or not declaration.source.slice(declarator_span(declaration)).startswith("*"):
            return False
    resets = null_assignments(variable, declaration)
    if any(next_read(program, variable, reset, frees) or not reset.exact for reset in resets):
        return False
    if any(change.parent not in resets for change in changes(program, variable, declaration.function.root)):
        return False
    return not any(_sees_the_type(program, use, declaration) for use in declaration.function.mentions(variable))


def _sees_the_type(program: Program, use: Node, declaration: Node) -> bool:
    parent = use.parent
    if use.enclosing(Kind.LAMBDA) is not declaration.enclosing(Kind.LAMBDA):
        return True
    if parent.kind in (Kind.CALL, Kind.CONSTRUCT) and use in parent.arguments:
        return is_bound_to_reference(program, use)
    if parent.kind is Kind.VARIABLE:
        return parent.initialiser is not use or parent.type.kind is TypeKind.REFERENCE
    return use.enclosing(Kind.SIZEOF) is not None and not is_dereference(parent)


def as_array(allocation: Allocation, buffer: Buffer, length: str) -> Edit:
    declaration = buffer.target
    assert declaration is not None
    statement, span = declaration.parent, declarator_span(declaration)
    require_exact(statement)
    declarator = f"{allocation.name}[{length}]"
    if len(statement.children) == 1:
        return Edit(statement.span, storage_declaration(allocation, buffer.flow.alignment, declarator, initialise=True))
    head = declaration.source.slice(span).partition(allocation.name)[0]
    stars = (
        head[: head.rindex("*")]
        if declaration.source.text[span.start - 1].isspace()
        else f" {head[: head.rindex('*')]}"
    )
    zeroes = storage_declaration(allocation, 1, declarator, initialise=True).partition(declarator)[2]
    return Edit(span, stars + declarator + zeroes.removesuffix(";"))
