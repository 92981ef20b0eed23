from collections.abc import Iterator
from dataclasses import replace

from cuda_refactor.analysis.heap.elements import element_types
from cuda_refactor.analysis.heap.subscripts import subscripts_of
from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind
from cuda_refactor.program.program import Program

from ..candidates import UNKNOWN_GAIN, kernels_with_room, own_declarations
from .array import LocalArray
from .dynamic_form import as_dynamic_slice
from .static_form import as_static_rows

NAME = "local-to-shared"
_SEES_THE_ADDRESS = ("a number", "inline assembly", "print its address", "another kernel", "`__cvta", "`__is")


def check(program: Program, function: Function) -> Iterator[Finding]:
    for declaration in own_declarations(function):
        variable = declaration.variable
        if variable and variable.storage is Storage.LOCAL and variable.type.kind is TypeKind.ARRAY:
            is_table = variable.type.const or variable.type.scalar.const
            if not is_table and (finding := _check(LocalArray(program, declaration, variable))):
                yield finding


def _check(array: LocalArray) -> Finding | None:
    program, declaration, function = array.program, array.declaration, array.declaration.function
    flow = trace_variable(program, function, array.variable)
    use = subscripts_of(Frame(program, function), flow).first_rolled
    if use is None or not (function.is_kernel or program.kernels_reaching(function)):
        return None
    message = (
        f"`{array.variable.name}` is in local memory, as {_described(use, function)} does not unroll, "
        "so it can be a slice of shared memory"
    )
    at_name = array.variable.span if declaration.exact else declaration.span  # declarators share their start
    try:
        return replace(
            fixable(NAME, declaration, message, _fix(array, flow), [UNKNOWN_GAIN, _doubt_about_uses(array, flow)]),
            span=at_name,
        )
    except Obstacle as obstacle:
        return replace(declined(NAME, declaration, message, obstacle), span=at_name)


def _described(use: Node, home: Function) -> str:
    what = f"`{' '.join(use.text.split())}`" if use.exact and use.kind is Kind.INDEX else "its use"
    return f"{what} on line {use.line}" + f" in `{use.function.name}`" * (use.function.name_span != home.name_span)


def _fix(array: LocalArray, flow: Flow) -> Fix:
    program, function = array.program, array.declaration.function
    for obstacle in flow.escapes:
        if any(sign in obstacle.reason for sign in _SEES_THE_ADDRESS):
            raise obstacle
    for statement, _ in flow.returns:
        raise Obstacle("its address is returned", statement)
    _require_plain_storage(array, flow)
    _require_one_at_a_time(program, array.declaration)
    kernels = kernels_with_room(program, function)
    return as_static_rows(array, kernels) or as_dynamic_slice(array, kernels)


def _doubt_about_uses(array: LocalArray, flow: Flow) -> str | None:
    """Code that keeps the pointer is harmless: only this thread could use it, and the slice lasts longer."""
    for span in (obstacle.span for obstacle in flow.escapes if obstacle.span):
        line = array.program.tree.source(span.path).shown_line(span.start)
        return f"assumes that line {line}, which is not followed, does not depend on the address of the elements"
    return None


def _require_plain_storage(array: LocalArray, flow: Flow) -> None:
    program, declaration, element = array.program, array.declaration, array.variable.type.scalar
    if element.volatile:
        raise Obstacle("it is volatile", declaration)
    if any(each.has_destructor for each in element_types(program, declaration, element) or ()):
        raise Obstacle("its elements have a destructor", declaration)
    if flow.alignment > (element.alignment or 1):
        raise Obstacle("a cast relies on more alignment than its elements have", declaration)
    texts = [token.text for token in declaration.function.body.tokens]
    if ("decltype", "(", array.variable.name, ")") in zip(texts, texts[1:], texts[2:], texts[3:], strict=False):
        raise Obstacle("`decltype` takes its type, which would change", declaration)


def _require_one_at_a_time(program: Program, declaration: Node) -> None:
    """A thread has one slice, so the function must not run again while it is active."""
    function = declaration.function
    if declaration.enclosing(Kind.LAMBDA):
        raise Obstacle("it is declared in a lambda", declaration)
    if function.has_unknown_flow or declaration.parent.parent.parent.kind is Kind.SWITCH:
        raise Obstacle("a jump may pass its declaration", declaration)
    if function in program.reach(function).recursive:
        raise Obstacle(f"`{function.name}` is recursive, so a thread can need several at once", function.name_span)
    if unknown := program.unknown_caller(function):
        raise Obstacle(f"`{unknown[0].name}` is {unknown[1].description}", unknown[1].span)
    calls = [call for each in program.callers(function) if not each.is_kernel for call in program.uses(each).calls]
    for call in (call for call in calls if call.function.on_device and call.enclosing(Kind.LAMBDA)):
        raise Obstacle(f"a lambda may call `{call.name}` again while the array is in use", call)
