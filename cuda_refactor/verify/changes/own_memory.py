"""Recognises a kernel that has no results, because it cannot get an address outside its own memory."""

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind
from cuda_refactor.program.library import library_function
from cuda_refactor.program.program import Program

_HARMLESS_CALLS = ("__syncthreads", "__syncwarp", "malloc", "free")
_NOT_UNDERSTOOD = (Kind.OPAQUE, Kind.ASM, Kind.LAUNCH, Kind.LAMBDA)


def keeps_to_own_memory(program: Program, kernel: Function) -> bool:
    """It stores only to local and shared variables and to what it allocates, whatever its inputs are."""
    reach = program.reach(kernel)
    return (
        not reach.unknown_calls
        and all(map(_is_whole, reach.functions))
        and all(_is_only_read(node) for each in kernel.parameters for node in kernel.mentions(each))
        and all(_gives_no_address(node) for function in reach.functions for node in function.nodes)
    )


def _is_whole(function: Function) -> bool:
    """The AST omits inactive `#if` branches and statements with errors."""
    span = function.span
    return not function.problems and not function.source.directives.branches_within(span.start, span.end)


def _is_only_read(mention: Node) -> bool:
    type_, parent = mention.type, mention.parent
    if type_.is_arithmetic:
        return mention.variable is not None and mention.variable.type.kind is not TypeKind.REFERENCE
    is_element = parent.kind is Kind.INDEX or parent.is_op(Kind.UNARY, "*")
    return type_.kind is TypeKind.POINTER and is_element and parent.is_loaded and parent.type.is_arithmetic


def _gives_no_address(node: Node) -> bool:
    if node.kind in _NOT_UNDERSTOOD or node.type.is_union or node.type.is_dependent or node.implicit:
        return False
    if node.kind is Kind.CAST:
        is_braced = bool(node.children) and node[0].kind is Kind.INIT_LIST  # as in `int3{x, y, z}`
        return is_braced or (node.type.is_arithmetic and not any(token.text in ("&", "&&") for token in node.tokens))
    if node.kind is Kind.NAME and node.variable:
        variable = node.variable
        return variable.is_automatic or variable.storage is Storage.SHARED or variable.constant is not None
    if node.callee and node.callee.library and not node.callee.is_implicit:
        known = library_function(node.callee)
        return known is not None and (known.is_pure or known.is_observer or node.name in _HARMLESS_CALLS)
    return True
