"""Variables that a call could change, since it gets their address or a reference, and does not."""

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import whole_use
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.indirect import possible_callees
from cuda_refactor.program.mentions import may_change
from cuda_refactor.program.program import Program
from cuda_refactor.program.unseen_calls import unseen_callees

from .access import Access, access, changes

_MAX_DEPTH = 4


def may_change_unseen(program: Program, function: Function, variable: Variable) -> bool:
    """In code without nodes, other than as the argument of a function that is known to take a copy."""
    tokens, mentions = function.source.tokens, program.mentions(function)
    return mentions.may_change_unseen(variable) and any(
        (tokens.at(span.start).text != variable.name or may_change(tokens, tokens.at(span.start)))
        and not unseen_callees(program, function, variable, span)
        for span in mentions.hidden(variable)
    )


def is_only_read_by_callee(program: Program, mention: Node, depth: int = 0) -> bool:
    """Of a mention that is passed as `x` or `&x`."""
    is_address = mention.parent.is_op(Kind.UNARY, "&")
    return _is_read_as_argument(program, mention.parent if is_address else whole_use(mention), is_address, depth)


def _is_read_as_argument(program: Program, argument: Node, is_address: bool, depth: int) -> bool:
    call = argument.parent
    if call.kind is not Kind.CALL or argument not in call.arguments or depth > _MAX_DEPTH:
        return False
    targets, position = program.targets(call), call.arguments.index(argument)
    if targets.complete:
        functions = () if call.callee is None or call.callee.library else targets.functions
    else:
        found = possible_callees(program, call)
        functions = found.functions if found and not found.doubt else ()
    return bool(functions) and all(
        position < len(each.parameters) and _only_reads(program, each, each.parameters[position], is_address, depth + 1)
        for each in functions
    )


def _only_reads(program: Program, function: Function, parameter: Variable, is_address: bool, depth: int) -> bool:
    if program.mentions(function).hidden(parameter):
        return False
    if not is_address:
        found = changes(program, parameter, function.root) if parameter.type.kind is TypeKind.REFERENCE else []
        return all(is_only_read_by_callee(program, change, depth) for change in found)
    return parameter.type.kind is TypeKind.POINTER and all(
        access(program, use.parent) is Access.READ
        if use.parent.is_op(Kind.MEMBER, "->") or use.parent.is_op(Kind.UNARY, "*")
        else _is_read_as_argument(program, use, True, depth)
        for use in function.mentions(parameter)
    )
