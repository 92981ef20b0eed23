"""Constants that have a name. A size that is copied elsewhere keeps the name, so that it follows another `-D`."""

from cuda_refactor.ir.instructions import Const, Instruction, Symbol
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import root_variable
from cuda_refactor.model.types import Storage, Variable
from cuda_refactor.program.names import Names, without_local_aliases
from cuda_refactor.project.tokens import TokenKind


def named_constant(names: Names, node: Node) -> Instruction | None:
    """What an expression stands for, if it is a macro, a named constant or a `sizeof`."""
    found = _named_constant(names, node)
    if isinstance(found, Symbol) and names.is_broken(found.text):
        return Symbol(found.text, None, type=found.type)
    return found


def _named_constant(names: Names, node: Node) -> Instruction | None:
    if node.kind is Kind.NAME:
        return constant_variable(names, node.variable, node) if node.variable else None
    if node.value is not None and node.exact and (found := _macro(names, node) or _member_of_constant(node)):
        return found
    if node.kind is Kind.SIZEOF and node.name.startswith("sizeof") and not node.children:
        return Symbol(node.name, node.value, type=node.type)
    return None


def unnamed_constant(names: Names, node: Node) -> Const:
    is_known = node.value is not None and (node.text.isdecimal() or not names.is_configurable(node.text))
    return Const(node.value if is_known else None, type=node.type)


def constant_variable(names: Names, variable: Variable, mention: Node) -> Instruction | None:
    if variable.storage is Storage.TEMPLATE:
        return Symbol(variable.name, None, type=variable.type)
    if variable.constant is None or not variable.at_file_scope:
        return None
    if variable.name == "warpSize":  # a constant to Clang only
        return Const(variable.constant, type=variable.type)
    if _is_picked_by_build(names, mention, variable):
        return Const(None, type=variable.type)
    if (
        mention.variable is variable
        and "::" in mention.text
        and not variable.qualified_name.endswith(mention.text.removeprefix("::"))
    ):
        # `Tile<5>::width` and `Tile<1>::width` have one qualified name.
        return (
            Symbol(mention.text, variable.constant, type=variable.type)
            if mention.exact
            else Const(None, type=variable.type)
        )
    scope = "::" * names.is_ambiguous(variable.name)
    return Symbol(scope + variable.qualified_name, variable.constant, type=variable.type)


def _is_picked_by_build(names: Names, mention: Node, constant: Variable) -> bool:
    """As `Traits<real>::size` is, if an `#if` defines `real`. The constant's own name does not show that."""
    if mention.variable is not constant or "::" not in constant.qualified_name:
        return False
    qualifier = without_local_aliases(mention.function, mention.text).removesuffix(constant.name)
    return "." in qualifier or names.is_configurable(qualifier)


def _macro(names: Names, node: Node) -> Instruction | None:
    first = node.source.tokens.at(node.span.start)
    if first.end != node.span.end or first.kind is not TokenKind.WORD or first.text in ("true", "false"):
        return None
    if any(inner.variable and not inner.variable.at_file_scope for inner in node.walk()):
        return None
    if names.is_redefined(node.text):
        return Const(node.value, type=node.type)
    if any(inner.name == "warpSize" or names.is_ambiguous(inner.name) for inner in node.find(Kind.NAME)):
        return None
    definitions = names.macros.get(node.text, [])
    is_enclosed = node.kind not in (Kind.BINARY, Kind.CONDITIONAL) or (
        bool(definitions)
        and all(macro.body and source.tokens.partner(macro.body[0]) is macro.body[-1] for source, macro in definitions)
    )
    return Symbol(node.text if is_enclosed else f"({node.text})", node.value, type=node.type)


def _member_of_constant(node: Node) -> Instruction | None:
    variable = root_variable(node) if node.kind is Kind.MEMBER else None
    if variable is None or not variable.at_file_scope or not node.type.const or node.type.volatile:
        return None
    is_named = len(node.find(Kind.NAME)) == 1 and node.text.startswith(variable.name)
    return Symbol(node.text, node.value, type=node.type) if is_named else None
