"""Finds the heap allocations in device code."""

from cuda_refactor.model.code import Function, Kind, Node, Problem
from cuda_refactor.model.shapes import is_placement, type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library_calls import ALLOCATORS, is_malloc, library_name
from cuda_refactor.project.source import Span

from .allocations import runs_on_device


def _allocates(node: Node) -> bool:
    return node.kind is Kind.NEW or is_malloc(node) or (library_name(node), len(node.children)) == ("cudaMalloc", 2)


def allocation_nodes(function: Function) -> list[Node]:
    return [
        node
        for node in function.nodes
        if _allocates(node) and runs_on_device(node) and not is_placement(node) and not _is_fallback(node)
    ]


def broken_allocations(function: Function) -> list[tuple[Span, Problem]]:
    """Allocations that have no node because of an error, each with the nearest error."""
    problems = function.problems
    tokens, found = function.source.tokens, []
    # After a missing brace, the functions that follow seem to be part of this one.
    end = min(
        (each.span.start for each in problems if "function definition" in each.message), default=function.span.end
    )
    for token in tokens.between(function.body.span.start, end) if problems and function.on_device else ():
        is_call = token.text in ALLOCATORS and tokens.after(token).text == "("
        if (is_call or (token.text == "new" and tokens.after(token).text != "(")) and token.directive < 0:
            span = function.source.span(token)
            seen = (node for node in function.nodes if _allocates(node))
            if not function.unit.is_inactive(span.path, span.start) and not any(n.span.covers(span) for n in seen):
                found.append((span, min(problems, key=lambda problem: abs(problem.span.start - span.start))))
    return found


def member_allocations(method: Function) -> list[Span]:
    """Each `new` in a default member initialiser of the method's class. Those are in no function, and have no node."""
    if not method.is_method or not method.on_device:
        return []
    unit, source, owner = method.unit, method.source, method.qualified_name.rpartition("::")[0]
    homes = [span for name, span in unit.named_values if name == owner and span.path == source.path]
    tokens = source.tokens
    words = (token for home in homes for token in tokens.between(home.start, home.end) if token.text == "new")
    spans = (source.span(each) for each in words if tokens.after(each, -1).text in ("=", "{") and each.directive < 0)
    return [
        span
        for span in spans
        if not unit.is_inactive(span.path, span.start) and not any(each.span.covers(span) for each in unit.functions)
    ]


def _is_fallback(node: Node) -> bool:
    """A patch left it for buffers that do not fit: `n <= 64 ? storage : new float[n]`, or `slice ? slice : …`."""
    choice = node.parent if node.is_statement else node.enclosing(Kind.CONDITIONAL)
    if choice is None or choice.kind not in (Kind.IF, Kind.CONDITIONAL) or not choice[-1].contains(node):
        return False
    test, offered = choice[-3], [name for name in choice[-2].find(Kind.NAME) if not type_of(name).is_arithmetic]
    if test.is_op(Kind.BINARY, "<="):
        return any(
            name.type.kind is TypeKind.ARRAY and name.variable and name.variable.is_automatic for name in offered
        )
    flag = test[0] if test.kind is Kind.MEMBER else test
    is_offered = flag.kind is Kind.NAME and any(name.names(flag.variable) for name in offered)
    is_ours = any(path.endswith("cuda_refactor.cuh") for path in node.function.unit.sources)
    return is_ours and (test.name == "fit" or is_offered)
