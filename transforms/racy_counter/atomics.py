"""Writes the atomic that stands for an update."""

from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.findings.edit import Edit, remove_statement, replace, replace_statement, require_exact
from cuda_refactor.model.code import Kind
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types

from .updates import Update

_WIDE = "unsigned long long"
_WITH_SUB = ("int", "unsigned int")
_WITH_BITS = (*_WITH_SUB, _WIDE)
_TYPES = {"Add": (*_WITH_BITS, "float", "double"), "Min": (*_WITH_BITS, "long long"), "Or": _WITH_BITS}
_TYPES |= {"Sub": _TYPES["Add"], "Max": _TYPES["Min"], "And": _WITH_BITS, "Xor": _WITH_BITS}
_ALWAYS_WIDE = ("long long", "size_t", "ptrdiff_t", "int64_t", "uint64_t")


def doubt_about_platform(program: Program, update: Update) -> str | None:
    types = _types(program, update)
    if any(type_.canonical == "double" for type_ in types):
        return "needs -arch=sm_60 or later, for atomicAdd on `double`"
    if _is_recast(update) and type_of(update.target).spelling.removeprefix("std::") not in _ALWAYS_WIDE:
        return f"assumes that `{type_of(update.target).spelling}` has 64 bits, which a `long` on Windows has not"
    return None


def _types(program: Program, update: Update) -> list[Type]:
    type_ = type_of(update.target)
    return concrete_types(program, update.node.function, type_) or [type_]


def _is_recast(update: Update) -> bool:
    """Sums of 64-bit integers have the same bits whatever their sign."""
    type_ = type_of(update.target)
    is_unused = update.node.is_statement and update.old_value is None
    return update.is_sum and is_unused and type_.is_integer and type_.size == 8 and type_.canonical != _WIDE


def atomic_for(program: Program, update: Update) -> tuple[Edit, ...]:
    _require_atomic_exists(program, update)
    node, amount = update.node, update.amount
    require_exact(node, update.target, *filter(None, [amount]))
    opening, closing = _call_around_amount(program, update)
    if update.old_value:
        return replace(update.old_value, opening + (amount.text if amount else "1") + closing), remove_statement(node)
    if amount is None:
        return (replace(node, f"{opening}1{closing}"),)
    if node.kind is Kind.IF:
        return (replace_statement(node, [f"{opening}{amount.text}{closing};"]),)
    # The amount's text stays where it is, so that other fixes can edit it.
    before, after = node.span._replace(end=amount.outer.start), node.span._replace(start=amount.outer.end)
    return Edit(before, opening), Edit(after, closing)


def _require_atomic_exists(program: Program, update: Update) -> None:
    node, amount, types = update.node, update.amount, _types(program, update)
    name = f"atomic{'Add' if update.is_sum else update.operation}"
    for unfit in (each for each in types if each.canonical not in _TYPES[update.operation] and not _is_recast(update)):
        remedy = f"use one of {', '.join(_TYPES[update.operation])}"
        raise Obstacle(f"there is no {name} for `{unfit.spelling}`", update.target, remedy)
    if not node.is_statement and not node.op.startswith("post"):
        raise Obstacle(f"its new value is used, and {name} gives the old one", node)
    if amount and type_of(amount).kind is TypeKind.FLOAT and any(each.is_integer for each in types):
        raise Obstacle(f"{name} would drop the amount's fraction first", amount, "convert it yourself")
    is_compared = amount is not None and update.operation in ("Min", "Max")
    if amount and is_compared and amount.converted.canonical != type_of(update.target).canonical:
        raise Obstacle(f"{name} would compare in another type", amount, "convert it yourself")
    if amount and (node.kind is Kind.IF or update.old_value) and (effect := side_effect(program, amount)):
        raise Obstacle("the amount has a side effect, which would happen at another time", effect)
    if amount and update.old_value and any(part.names(update.old_value.parent.variable) for part in amount.walk()):
        raise Obstacle("the amount depends on the old value, which other threads change", amount)


def _call_around_amount(program: Program, update: Update) -> tuple[str, str]:
    target, amount, type_ = update.target, update.amount, type_of(update.target)
    address = target[0].text if target.is_op(Kind.UNARY, "*") else f"&{target.text}"
    held_as = _WIDE if _is_recast(update) else type_.spelling
    if _is_recast(update) or type_.volatile:
        address = f"({held_as} *){address if address.startswith('&') else parenthesised(address)}"
    if update.operation != "Sub" or all(each.canonical in _WITH_SUB for each in _types(program, update)):
        return f"atomic{update.operation}({address}, ", ")"
    if amount is None:
        return f"atomicAdd({address}, ({held_as})-", ")"
    cast = f"({held_as})" if type_of(amount).canonical != type_.canonical else ""
    if amount.kind in (Kind.BINARY, Kind.CONDITIONAL, Kind.ASSIGN, Kind.UNARY):
        return f"atomicAdd({address}, -{cast}(", "))"
    return f"atomicAdd({address}, -{cast}", ")"
