"""How an expression uses the object that it names."""

from enum import Enum, auto

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, is_null, type_of, whole_use
from cuda_refactor.model.types import UNKNOWN_TYPE, Role, Type, TypeKind, Variable
from cuda_refactor.program.library import library_function
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.mentions import may_change
from cuda_refactor.program.names import TYPE_WORDS
from cuda_refactor.program.program import Program

_WORDS_OF_A_VALUE_CAST = TYPE_WORDS | {"(", ")", "<", ">", "*", "static_cast", "reinterpret_cast", "auto"}
_READ_THEIR_OPERANDS = (
    *(Kind.UNARY, Kind.BINARY, Kind.ASSIGN, Kind.CONDITIONAL, Kind.INDEX, Kind.MEMBER, Kind.CAST),
    *(Kind.NEW, Kind.DELETE, Kind.LAUNCH, Kind.LAMBDA, Kind.FUNCTION),
    *(Kind.BLOCK, Kind.IF, Kind.FOR, Kind.WHILE, Kind.DO, Kind.SWITCH, Kind.CASE, Kind.LABEL),
)


class Access(Enum):
    READ = auto()
    WRITE = auto()
    UPDATE = auto()
    ALIAS = auto()
    """An address or a reference is taken, or the use is not understood."""
    UNEVALUATED = auto()


def takes_only_values(call: Node) -> bool:
    """It is a call through a pointer to a function that takes no reference."""
    signature = type_of(call[0]).canonical if call.is_op(Kind.CALL, "()") else ""
    return (
        signature.endswith(")")
        and "&" not in signature
        and not any(word in signature for word in ("lambda", "type-parameter"))
    )


def parameter_type(program: Program, argument: Node) -> Type | None:
    """The type that a call takes this argument as: unknown if it cannot be told, None for any value."""
    call = argument.parent
    position = call.arguments.index(argument)
    if takes_only_values(call):
        return None
    if call.callee and call.callee.parameters is not None:
        return call.callee.parameters[position] if position < len(call.callee.parameters) else None
    targets = program.targets(call)
    types = [f.parameters[position].type for f in targets.functions if position < len(f.parameters)]
    if call.callee and call.callee.library:
        known = library_function(call.callee)
        if known is None or not known.takes_copies:
            return UNKNOWN_TYPE
    if not targets.complete:
        return UNKNOWN_TYPE
    return next((type_ for type_ in types if type_.kind is TypeKind.REFERENCE), types[0] if types else None)


def access(program: Program, node: Node) -> Access:
    """How the lvalue `node`, or a part of it, is used. Only what is known to read counts as a read."""
    if node.enclosing(Kind.SIZEOF):
        return Access.UNEVALUATED
    node, is_chosen = whole_use(node), False
    while not node.is_loaded and _yields_its_operand(node):
        if _may_widen(node):
            return Access.ALIAS
        node, is_chosen = whole_use(node.parent), True
    parent, type_ = node.parent, type_of(node)
    if type_.kind is TypeKind.ARRAY:
        return Access.ALIAS
    if node.is_loaded or node.is_statement:
        return Access.READ
    if (parent.kind is Kind.ASSIGN and node.position == 0) or parent.is_op(Kind.UNARY, *STEPS):
        is_passed_on = not parent.op.startswith("post") and access(program, parent) is not Access.READ
        return Access.ALIAS if is_chosen or is_passed_on else Access.WRITE if parent.op == "=" else Access.UPDATE
    if _may_be_changed_by_operator(program, node) or parent.kind is Kind.ASM:
        return Access.ALIAS
    if parent.is_op(Kind.UNARY, "&"):
        return Access.READ if _is_copied_from(parent) else Access.ALIAS
    if parent.kind is Kind.VARIABLE:
        return _bound(parent.type, type_)
    if parent.kind is Kind.RETURN:
        return (
            Access.ALIAS
            if returns_a_reference(parent) and not (node.converted.const and type_.has_independent_fields)
            else Access.READ
        )
    if parent.kind in (Kind.CALL, Kind.CONSTRUCT):
        return _in_call(program, node)
    if parent.kind is Kind.INIT_LIST:
        is_plain = parent.type.plain and parent.type.kind is not TypeKind.VOID  # the type of a template's list
        return Access.READ if is_plain or _is_copied_in(parent) else Access.ALIAS
    if parent.kind in (Kind.LAMBDA, Kind.FUNCTION) and not node.is_statement:
        return _captured(node)
    if parent.kind is Kind.OPAQUE:
        return _by_tokens(node)
    return Access.READ if parent.kind in _READ_THEIR_OPERANDS else Access.ALIAS


def _yields_its_operand(operand: Node) -> bool:
    """Whether the parent can be the same lvalue. A template's cast can be to a reference, whatever it looks like."""
    parent = operand.parent
    if parent.kind is Kind.CAST:
        return parent.type.kind is not TypeKind.VOID and not _is_cast_to_a_value(parent)
    return operand.position > 0 and (parent.kind is Kind.CONDITIONAL or parent.is_op(Kind.BINARY, ","))


def _may_widen(operand: Node) -> bool:
    """As `reinterpret_cast<int4 &>(v[i])` does, which reaches further elements."""
    cast = operand.parent
    if cast.kind is not Kind.CAST or cast.type.canonical == type_of(operand).canonical:
        return False
    head = cast.source.tokens.between(cast.span.start, operand.outer.start)
    if operand.type.is_dependent or cast.type.is_dependent:
        return not cast.exact or any(token.text in ("&", "&&") for token in head)
    return cast.type.size != operand.type.size and not (cast.children and cast[0].kind in (Kind.CONSTRUCT, Kind.CALL))


def _is_cast_to_a_value(cast: Node) -> bool:
    """In a template, where Clang has not yet put in the load."""
    words = [token.text for token in cast.source.tokens.between(cast.span.start, cast[0].outer.start)]
    return cast[0].type.is_dependent and cast.exact and set(words) <= _WORDS_OF_A_VALUE_CAST


def _is_copied_in(values: Node) -> bool:
    """An array of numbers or pointers, whose type a template may hide from the list itself."""
    declared = values.parent.type if values.parent.kind is Kind.VARIABLE else values.type
    return declared.scalar.is_arithmetic or declared.scalar.kind is TypeKind.POINTER


def _captured(node: Node) -> Access:
    """A capture under the variable's own name changes nothing, as the lambda's body has the mentions that do."""
    before = node.source.tokens.before(node.outer.start)
    before = node.source.tokens.after(before, -1) if before.text == "&" else before
    return Access.READ if node.parent.kind is Kind.LAMBDA and before.text in ("[", ",") else _bound_unseen(node)


def _bound_unseen(node: Node) -> Access:
    """As by `[&alias = n]` or a member's initialiser, where the reference has no node."""
    return Access.READ if node.converted.const or node.type.is_dependent else Access.ALIAS


def returns_a_reference(statement: Node) -> bool:
    closure = statement.enclosing(Kind.LAMBDA)
    if closure is None:
        result = statement.function.result
        return result.kind is TypeKind.REFERENCE or "decltype" in result.spelling
    head = [token.text for token in closure.source.tokens.between(closure.span.start, closure[-1].span.start)]
    return "->" in head and not set(head[head.index("->") + 1 :]) <= _WORDS_OF_A_VALUE_CAST


def _may_be_changed_by_operator(program: Program, operand: Node) -> bool:
    """In a template, `sink << n` can be a call that takes `n` by reference."""
    parent = operand.parent
    if parent.kind not in (Kind.UNARY, Kind.BINARY, Kind.ASSIGN, Kind.INDEX):
        return False
    name = f"operator{parent.op or '[]'}"
    if name not in parent.function.unit.function_names:  # spares a look through the instantiations
        return False
    for call in program.implicit_calls(parent):
        if call.role is Role.OPERATOR and call.callee is None:
            return True
        if call.role is Role.OPERATOR and call.callee and not call.callee.library:
            position = operand.position - call.callee.is_method
            taken_as = (call.callee.parameters or ())[position : position + 1] if position >= 0 else ()
            if any(_bound(type_, type_of(operand)) is Access.ALIAS for type_ in taken_as) or (
                position < 0 and not call.callee.is_const
            ):
                return True
    return False


def _is_copied_from(address: Node) -> bool:
    """The source of a `cudaMemcpy` or its kin."""
    while address.parent.kind is Kind.CAST:
        address = address.parent
    name = library_name(address.parent)
    return name in ("memcpy", "cudaMemcpy", "cudaMemcpyToSymbol") and address.position == 1


def _bound(type_: Type, given: Type) -> Access:
    """A `const` reference can still change a `mutable` member."""
    is_constant = type_.value.const and given.has_independent_fields
    return Access.ALIAS if type_.kind is TypeKind.REFERENCE and not is_constant else Access.READ


def _in_call(program: Program, node: Node) -> Access:
    call = node.parent
    if node not in call.arguments:
        is_const = call.callee is not None and call.callee.is_const and type_of(node).has_independent_fields
        return Access.READ if call.op != "." or is_const or only_reads_its_object(program, call) else Access.ALIAS
    if call.kind is Kind.CONSTRUCT and call.callee is None:
        runs_code = any(each.callee is None or not each.callee.library for each in program.implicit_calls(call))
        return Access.ALIAS if runs_code else Access.READ
    if call.kind is Kind.CONSTRUCT and call.callee and call.callee.is_implicit:
        return Access.READ
    taken_as = parameter_type(program, node)
    if taken_as is None:
        return Access.READ
    return (
        Access.ALIAS if taken_as.kind is TypeKind.UNKNOWN and not taken_as.spelling else _bound(taken_as, type_of(node))
    )


def only_reads_its_object(program: Program, call: Node) -> bool:
    targets = program.targets(call)
    members = [node.parent for method in targets.functions for node in method.root.find(Kind.THIS)]
    is_seen = targets.complete and not any(program.mentions(method).inactive_words() for method in targets.functions)
    is_direct = all(node.kind is Kind.MEMBER and whole_use(node).parent.op not in (".", "->") for node in members)
    return (
        bool(targets.functions)
        and is_seen
        and is_direct
        and all(access(program, node) is Access.READ for node in members)
    )


def _by_tokens(node: Node) -> Access:
    is_simple = node.exact and node.kind is Kind.NAME and node.parent.parent.kind is not Kind.DECLARATION
    is_simple = is_simple and not node.parent.name
    return Access.READ if is_simple and not may_change(node.source.tokens, node.tokens[0]) else Access.ALIAS


def changes(program: Program, variable: Variable, within: Node) -> list[Node]:
    """The mentions under `within` that may change the variable."""
    return [node for node in _all_changes(program, (within.function, variable)) if within.contains(node)]


@memoised
def _all_changes(program: Program, place: tuple[Function, Variable]) -> list[Node]:
    function, variable = place
    return [
        node for node in function.mentions(variable) if access(program, node) not in (Access.READ, Access.UNEVALUATED)
    ]


def never_changes(program: Program, variable: Variable, home: Node) -> bool:
    """For an automatic variable: it keeps its first value, in every configuration."""
    if not variable.is_automatic or variable.type.volatile or variable.type.kind is TypeKind.REFERENCE:
        return False
    unseen = program.mentions(home.function).may_change_unseen(variable)
    return not unseen and not changes(program, variable, home.function.root)


def only_value(program: Program, function: Function, variable: Variable) -> Node | None:
    """The one expression, apart from null, that a local pointer is ever set to."""
    declaration = function.declaration(variable)
    if declaration is None or variable in function.parameters or not variable.is_automatic:
        return None
    values = [declaration[-1]] if declaration.initialiser else []
    for change in changes(program, variable, function.root):
        if not change.parent.is_op(Kind.ASSIGN, "="):
            return None
        values.append(change.parent[1])
    values = [value for value in values if not is_null(value)]
    return values[0] if len(values) == 1 and not program.mentions(function).may_change_unseen(variable) else None
