"""Loads and stores, and when two loads give the same value."""

from collections.abc import Collection

from cuda_refactor.analysis.memory.effects import has_implicit_effect, side_effect
from cuda_refactor.analysis.memory.hidden_reads import hidden_reader
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, is_dereference, root_variable, subscripted
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.library import library_function
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program
from cuda_refactor.project.tokens import TokenKind

_MAY_WRITE = (Kind.CALL, Kind.CONSTRUCT, Kind.NEW, Kind.DELETE, Kind.ASM, Kind.LAUNCH, Kind.OPAQUE, Kind.LAMBDA)


def _may_be_declared(member: Node, before: Collection[str], after: Collection[str]) -> bool:
    """Whether its name stands between such tokens in any braces, where '' is any word. The model keeps no widths."""
    for tokens in (source.tokens for source in member.function.unit.sources.values()):
        for token in tokens.spelling(member.name):
            previous = tokens.after(token, -1)
            is_word = previous.kind is TokenKind.WORD and previous.text != "case"
            fits = tokens.after(token).text in after and ("" if is_word else previous.text) in before
            if fits and tokens.enclosing(token).text == "{" and tokens.after(token, -2).text != "=":
                return True
    return False


def is_bit_field(node: Node) -> bool:
    return node.kind is Kind.MEMBER and _may_be_declared(node, ("", ","), (":",))


def is_load(node: Node) -> bool:
    """Whether it names memory that is not a variable of the function."""
    if is_dereference(node) or (node.kind is Kind.OPAQUE and node.value is None):
        return True
    variable = node.variable if node.kind is Kind.NAME and node.value is None else None
    if variable is None or variable.storage is Storage.TEMPLATE or variable.type.kind is TypeKind.ARRAY:
        return False
    return variable.type.kind is TypeKind.REFERENCE or not (variable.is_automatic or variable.type.const)


def callee_loads(program: Program, node: Node) -> bool:
    """Whether it calls, by name or implicitly, something that reads more than its arguments."""
    parts = [part for part in program.nodes_run_by(node) if not _is_copy(part, node.function)]
    return any(map(is_load, parts)) or any(_reads_unseen(program, part) for part in (node, *parts))


def _is_copy(node: Node, caller: Function) -> bool:
    """The caller has the load that gives a parameter its value."""
    return node.function is not caller and node.variable in node.function.parameters


def _reads_unseen(program: Program, node: Node) -> bool:
    callees = [node.callee, *(call.callee for call in program.implicit_calls(node))]
    known = [library_function(callee) for callee in callees if callee and not callee.is_implicit]
    return program.calls_unknown(node) or any(each is not None and each.is_observer for each in known)


def reads_memory(program: Program, code: Node) -> bool:
    return any(is_load(node) or callee_loads(program, node) for node in code.walk())


def writes_memory(frame: Frame, node: Node, private: Collection[Variable] = ()) -> bool:
    """Whether the node itself may change what a load gives. Nothing else points into the `private` buffers."""
    if has_implicit_effect(frame.program, node):
        return True
    if node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS):
        variable = root_variable(node[0])
        if variable is None or frame.changes(variable) is None:
            return subscripted(node[0]).variable not in private
        return hidden_reader(frame.program, variable, node) is not None
    only_fetches = library_name(node).startswith(("__ldg", "tex1D", "tex2D", "tex3D")) and not node.is_statement
    may_write = node.kind in _MAY_WRITE and not only_fetches
    return may_write and side_effect(frame.program, node) is not None
