"""The values of macros and calls, which stand for more code than they show."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, root_variable, type_of
from cuda_refactor.model.types import BYTE, TypeKind
from cuda_refactor.program.library_calls import MAXIMA, MINIMA, aligns_pointer, library_name
from cuda_refactor.program.program import Program
from cuda_refactor.project.tokens import TokenKind

from .symbolic import Poly, operation

if TYPE_CHECKING:
    from .frames import Frame

_MAX_CALLS = 8


def macro_constant(frame: Frame, node: Node) -> Poly | None:
    if node.value is None or not node.exact or node.kind is Kind.NAME:
        return None
    tokens = node.tokens
    if len(tokens) != 1 or tokens[0].kind is not TokenKind.WORD or tokens[0].text in ("true", "false"):
        return None
    if any(inner.variable and not inner.variable.at_file_scope for inner in node.walk()):
        return None
    names = frame.program.names(frame.function.unit)
    if names.is_redefined(node.text):
        return Poly(node.value)
    if any(inner.name == "warpSize" or names.is_ambiguous(inner.name) for inner in node.find(Kind.NAME)):
        return None
    is_enclosed = node.kind not in (Kind.BINARY, Kind.CONDITIONAL)
    definitions = frame.program.names(frame.function.unit).macros.get(node.text, [])
    is_enclosed |= bool(definitions) and all(
        macro.body and source.tokens.partner(macro.body[0]) is macro.body[-1] for source, macro in definitions
    )
    return frame.constant(node.text if is_enclosed else f"({node.text})", node.value, node.type)


def constant_part(frame: Frame, node: Node) -> Poly | None:
    """An element of a local `const` table, or a member of a constant at file scope."""
    variable = root_variable(node)
    if variable is None or not node.type.const or not node.type.is_integer or node.type.volatile:
        return None
    if variable.at_file_scope:
        is_named = node.value is not None and node.exact and len(node.find(Kind.NAME)) == 1
        return (
            frame.constant(node.text, node.value, node.type)
            if is_named and node.text.startswith(variable.name)
            else None
        )
    declaration = frame.function.declaration(variable)
    values = declaration.initialiser if declaration and has_no_ifdef(declaration) else None
    if (
        values is None
        or values.kind is not Kind.INIT_LIST
        or node.kind is not Kind.INDEX
        or node[0].kind is not Kind.NAME
    ):
        return None
    position = frame.value(node[1]).folded().constant
    is_listed = position is not None and 0 <= position < len(values.children) and not values.find(Kind.OPAQUE)
    return frame.value(values[position]) if position is not None and is_listed and variable.is_automatic else None


def call_value(frame: Frame, call: Node) -> Poly | None:
    name, arguments = library_name(call), call.arguments
    if aligns_pointer(call):
        return frame.value(call[0]) + frame.opaque(call, BYTE)
    if call.callee and call.callee.qualified_name.endswith(
        ("thread_block::thread_rank", "thread_block::size", "thread_block::num_threads")
    ):
        return _in_block(frame, call.name)
    if len(arguments) == 2 and not any(type_of(argument).kind is TypeKind.FLOAT for argument in arguments):
        operands = [frame.value(argument) for argument in arguments]
        if name in MINIMA + MAXIMA:
            return operation("min" if name in MINIMA else "max", operands, call.type)
        if name in ("__mul24", "__umul24"):
            return operands[0] * operands[1]
    if name in ("abs", "labs", "llabs") and len(arguments) == 1 and type_of(arguments[0]).signed:
        return operation("max", [frame.value(arguments[0]), -frame.value(arguments[0])], call.type)
    targets = frame.program.targets(call)
    return result_of(frame, call, targets.functions[0]) if len(targets.functions) == 1 and targets.complete else None


def conversion_function(program: Program, node: Node) -> Function | None:
    """The one function that converts a template's object, as in `T *tile = SharedMemory<T>();`."""
    calls = [call for call in program.implicit_calls(node) if call.callee and call.callee.name.startswith("operator ")]
    targets = [program.implicit_targets(node, call) for call in calls]
    functions = {function for each in targets for function in each.functions}
    return functions.pop() if len(functions) == 1 and all(each.complete for each in targets) else None


def result_of(frame: Frame, call: Node, callee: Function) -> Poly | None:
    """Of a function whose only `return` is its last statement."""
    if frame.depth > _MAX_CALLS:
        return None
    last = callee.body.statements[-1:]
    if callee.root.find(Kind.RETURN) != last or not last or not last[0].children:
        return None
    if callee.source.directives.branches_within(callee.span.start, callee.span.end):
        return None
    return frame.enter(call, callee).value(last[0][0])


def _in_block(frame: Frame, method: str) -> Poly:
    """What a cooperative group's `thread_block` gives."""
    x, y, z = (frame.builtin(f"threadIdx.{axis}") for axis in "xyz")
    width, height, depth = (frame.builtin(f"blockDim.{axis}") for axis in "xyz")
    return x + width * (y + height * z) if method == "thread_rank" else width * height * depth
