"""A loop or a `memset` that gives every element one constant before the fill."""

from dataclasses import replace

from cuda_refactor.analysis.access import is_null, strip_casts
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.library import library_name
from cuda_refactor.analysis.liveness import next_read
from cuda_refactor.analysis.loops import counted_loop
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.edit import remove_statement
from cuda_refactor.model.code import Kind, Node

from .array import Array, Preset


def with_preset(array: Array) -> Array:
    """The array without that statement, if it has one and other stores follow."""
    first, *others = array.mentions or [array.declaration]
    statement = first.statement
    if len(array.lengths) > 1 or array.initial_values or not statement.exact:
        return array
    if not any(array.is_stored(array.element_at(use)) for use in others if not statement.contains(use)):
        return array
    found = _by_memset(array, statement) or _by_loop(array, statement)
    if found is None or not _always_runs(found[0].statement):
        return array
    preset, removed = found
    return replace(array, preset=preset, cleanup=(*array.cleanup, remove_statement(removed)))


def _always_runs(statement: Node) -> bool:
    return statement.parent.kind is Kind.BLOCK and statement.parent.parent.kind is not Kind.SWITCH


def _by_memset(array: Array, call: Node) -> tuple[Preset, Node] | None:
    frame, length = array.frame, array.lengths[0]
    if library_name(call) != "memset" or len(call.children) != 3 or length is None or not array.element.is_arithmetic:
        return None
    if not strip_casts(call[0]).names(array.variable) or not is_null(call[1]) or side_effect(frame.program, call[2]):
        return None
    is_own_size = call[2].kind is Kind.SIZEOF and [node.variable for node in call[2].children] == [array.variable]
    is_whole = (frame.value(call[2]) - length * frame.size_of(array.element)).folded() == 0
    return (Preset(call, "0", length - 1), call) if is_whole or (is_own_size and not array.allocation) else None


def _by_loop(array: Array, store: Node) -> tuple[Preset, Node] | None:
    frame, body = array.frame, store.parent if store.parent.kind is Kind.BLOCK else store
    loop = counted_loop(frame, body.parent) if body.parent.kind is Kind.FOR else None
    if loop is None or (loop.first, loop.step) != (Poly(0), Poly(1)) or not store.is_op(Kind.ASSIGN, "="):
        return None
    element, value, node = store[0], store[1], loop.node
    if element.kind is not Kind.INDEX or not element[0].names(array.variable) or not element[1].names(loop.variable):
        return None
    if not value.exact or any(part.kind not in (Kind.LITERAL, Kind.UNARY, Kind.CAST) for part in value.walk()):
        return None
    if any(not each.is_op(Kind.ASSIGN, "=") for each in body.statements):
        return None
    if sum(node.contains(use) for use in array.mentions) > 1:
        return None
    is_alone = body.statements == [store] and not side_effect(frame.program, node[1]) and node[2].kind is Kind.UNARY
    is_only_counting = len(node[0].find(Kind.VARIABLE, Kind.ASSIGN)) == 1 and not node[0].find(Kind.CALL, Kind.UNARY)
    is_dead = bool(node[0].find(Kind.VARIABLE)) or next_read(loop.variable, node[1], [node]) is None
    return Preset(node, value.text, loop.last), node if is_alone and is_only_counting and is_dead else store
