"""Code that is not understood, and text that has no syntax tree."""

import re

from cuda_refactor.ir.instructions import (
    THIS,
    Call,
    Instruction,
    Load,
    Operand,
    Param,
    Phi,
    Store,
    Trap,
    Unknown,
    Unseen,
)
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef, type_of
from cuda_refactor.model.types import ADDRESS, Callee, ImplicitCall, Role, TypeKind, Variable
from cuda_refactor.program.mentions import may_change
from cuda_refactor.program.unseen_calls import unseen_borrower, unseen_callees
from cuda_refactor.project.source import Span

from .builder import Builder

_LEAVES = re.compile(r"\b(?:exit|trap|ret)\b")
_STATEMENTS = (
    *(Kind.BLOCK, Kind.DECLARATION, Kind.VARIABLE, Kind.IF, Kind.FOR, Kind.WHILE, Kind.DO, Kind.RANGE_FOR, Kind.SWITCH),
    *(Kind.CASE, Kind.LABEL, Kind.GOTO, Kind.RETURN, Kind.BREAK, Kind.CONTINUE, Kind.EMPTY, Kind.ASM),
)


def is_statement(node: Node) -> bool:
    return node.kind in _STATEMENTS


def described(node: Node) -> str:
    return f"{node.name}, which is not understood" if node.name else "code that is not understood"


def construct(b: Builder, node: Node) -> Operand:
    """Its statements may or may not run, and it can do anything with its expressions."""
    values = []
    for child in node.children:
        if is_statement(child):
            with b.optional(node) as after:
                outer, b.handler = b.handler, after if b.function.on_host else None  # it may be a `try`
                b.statement(child)
                b.handler = outer
                if child.kind is Kind.BLOCK and node.type.canonical not in ("", "void") and child.children:
                    last = b.body.values.get(child[-1]) or b.body.addresses.get(child[-1])  # its value
                    b.emit(Unknown(described(node), (last,) if last else ()), node)
        else:
            operand = b.operand(child)
            is_read = child.is_loaded or not operand.is_address or _only_reads(child)
            values.append(b.value_from(operand, child) if is_read else operand.value)
    result = b.emit(Unknown(described(node), tuple(values), type=ADDRESS), node)
    b.may_throw(node)
    return Operand(result, True)


def _only_reads(child: Node) -> bool:
    """Judging by the tokens around a variable, in an expression that has an error."""
    is_simple = child.exact and child.kind is Kind.NAME and child.parent.parent.kind is not Kind.DECLARATION
    return is_simple and not child.parent.name and not may_change(child.source.tokens, child.tokens[0])


def assembly(b: Builder, node: Node) -> None:
    """PTX takes its operands in registers."""
    operands = [(child, b.operand(child)) for child in node.children]
    outputs = [(child, each.value) for child, each in operands if each.is_address and not child.is_loaded]
    values = [b.value_from(each, child) for child, each in operands]
    in_memory = [address for child, address in outputs if b.function.on_host or not type_of(child).is_arithmetic]
    result = b.emit(Unknown("inline assembly", (*values, *in_memory)), node)
    for child, address in outputs:
        b.emit(Store(address, result, type=type_of(child)), child)
    if _LEAVES.search(node.text) or not node.exact:  # a macro hides the text
        with b.optional(node):
            b.end(Trap(), node)


def is_extended(node: Node) -> bool:
    """Whether another build gives an initialiser or an assignment more text."""
    return not has_no_ifdef(node)


def left_out(b: Builder, node: Node) -> Instruction:
    return b.emit(Unknown("an #if branch that this build leaves out", type=node.type), node)


def if_extended(b: Builder, value: Instruction, node: Node) -> Instruction:
    return b.emit(Phi(None, value, left_out(b, node), type=value.type), node) if is_extended(node) else value


def has_unseen_text(function: Function, span: Span) -> bool:
    """An error, or an inactive branch with more in it than directives."""
    inactive = (each for each in function.unit.inactive_in(span.path) if span.overlaps(each))
    tokens = (token for each in inactive for token in function.source.tokens.between(each.start, each.end))
    return any(span.covers(problem.span) for problem in function.problems) or any(
        token.directive < 0 for token in tokens
    )


def unseen_text(b: Builder) -> None:
    """Whatever inactive branches and statements with errors can do to the variables that they spell."""
    function, root = b.function, b.function.root
    mentions = b.program.mentions(function)
    if has_unseen_text(function, function.span._replace(start=function.name_span.end)):
        b.emit(Unseen(None, function.span), root)
    if function.is_method and mentions.inactive_words():
        reason = f"`{function.name}` has code that this build does not compile"
        b.emit(Unseen(b.emit(Param(THIS, type=ADDRESS), root), function.body.span, reason), root)
    elif function.is_method and function.problems:
        b.emit(Unseen(b.emit(Param(THIS, type=ADDRESS), root), function.body.span), root)
    for variable in function.variables:
        if variable.constant is None and (spans := mentions.hidden(variable)):
            _unseen_mentions(b, variable, spans)
        is_value = not variable.type.is_indexable and variable.type.kind is not TypeKind.REFERENCE
        if function.has_unseen_statements and variable.is_automatic and is_value and not variable.type.const:
            b.emit(Unseen(b.variable(variable, root), function.body.span), root)


def _unseen_mentions(b: Builder, variable: Variable, spans: list[Span]) -> None:
    function, root, tokens = b.function, b.function.root, b.function.source.tokens
    mentions, type_ = b.program.mentions(function), variable.type
    address: Instruction = b.variable(variable, root)
    if type_.kind is TypeKind.REFERENCE:
        address, type_ = b.emit(Load(address, type=ADDRESS), root), type_.value
    pointer = address if type_.kind is TypeKind.ARRAY else b.emit(Load(address, type=type_), root)
    may_keep = mentions.hidden_pointer_uses(variable)
    for span in spans:
        name, callees = tokens.at(span.start), unseen_callees(b.program, function, variable, span)
        is_own = name.text == variable.name
        if mentions.may_change_unseen(variable) and not callees and (not is_own or may_change(tokens, name)):
            is_element = variable.type.kind is TypeKind.REFERENCE and type_.is_arithmetic
            b.emit(Unseen(address, span, _reason(b, variable, span) if is_element else ""), root)
        if type_.is_arithmetic:
            continue
        for callee, position in callees:
            _unseen_call(b, Callee(callee.name, callee.qualified_name, ((callee.symbol,),)), position, pointer)
        if callees or span not in may_keep:
            b.emit(Unseen(pointer, span), root)
            continue
        is_element = is_own and tokens.after(name).text in ("[", "->") and tokens.after(name, -1).text != "&"
        assumption = f"assumes that no address in `{variable.name}` is kept by {_where(b, span)}"
        is_assumed = is_element and type_.pointee.kind is not TypeKind.ARRAY
        borrower = unseen_borrower(b.program, function, span) if is_own and type_.is_indexable else ""
        b.emit(Unseen(pointer, span, _reason(b, variable, span), assumption if is_assumed else "", borrower), root)


def _unseen_call(b: Builder, callee: Callee, position: int, pointer: Instruction) -> None:
    """As in `#ifdef DEBUG dump(v, n); #endif`, where the callee can be followed all the same."""
    root, where = b.function.root, "a call that this build leaves out"
    other = Operand(b.emit(Unknown(where), root))
    arguments = (*[other] * position, Operand(pointer))
    call = b.emit(Call(callee, arguments, implicit=ImplicitCall(Role.TARGET, callee, where)), root)
    b.emit(Unknown(where, (call,)), root)


def _where(b: Builder, span: Span) -> str:
    is_inactive = b.function.unit.is_inactive(span.path, span.start)
    return "an #if branch that this build leaves out" if is_inactive else "code that has errors or is not understood"


def _reason(b: Builder, variable: Variable, span: Span) -> str:
    return f"`{variable.name}` is also used in {_where(b, span)}"
