"""An initialiser, a loop or a `memset` that gives the elements one constant before the fill."""

from dataclasses import replace

from cuda_refactor.analysis.flow.dependence import (
    accesses,
    speculation_hazard,
)
from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.flow.loops import counted_loop
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.findings.edit import remove_statement
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_null, strip_casts
from cuda_refactor.program.library_calls import library_name

from .array import Array, Preset, subscripts
from .headers import only_counts
from .scopes import declared_otherwise, looked_up


def with_preset(array: Array) -> Array:
    """The array without that statement, if it has one and other stores follow."""
    array = replace(array, preset=_at_birth(array))
    statement = (array.mentions or [array.declaration])[0].statement
    if array.rank > 1 or array.initial_values or all(map(statement.contains, array.stores)):
        return array
    preset, removed = _by_memset(array, statement) or _by_loop(array, statement) or (None, statement)
    if preset is None or preset.statement.parent.kind is not Kind.BLOCK or not removed.exact:
        return array
    if array.preset and preset.last is not None and preset.text != array.preset.text:
        return array
    return replace(array, preset=preset, cleanup=(*array.cleanup, remove_statement(removed)))


def _at_birth(array: Array) -> Preset | None:
    values = array.declaration.initialiser
    if array.allocation or values is None or values.kind is not Kind.INIT_LIST:
        return Preset(array.site, array.zero) if array.allocation and array.allocation.is_zeroed else None
    if all(node.kind is Kind.INIT_LIST or _is_zero(node) for node in values.walk()):
        return Preset(array.site, array.zero)
    lengths = [length and length.folded() for length in array.lengths]
    is_uniform = lengths == [len(values.children)] and len({each.text for each in values.children}) == 1
    return Preset(array.site, values[0].text) if is_uniform and _is_constant(array, values[0]) else None


def _is_zero(node: Node) -> bool:
    return node.kind is Kind.LITERAL and (node.text == "false" or set(node.text.rstrip("fF")) in ({"0"}, {"0", "."}))


def _is_constant(array: Array, value: Node) -> bool:
    """And with the same meaning anywhere in the function."""
    function, program = array.frame.function, array.frame.program
    for variable in filter(None, (node.variable for node in value.walk())):
        if not variable.type.const or sum(each.name == variable.name for each in function.variables) > 1:
            return False
    names, rest = program.names(function.unit), function.span._replace(start=value.span.end)
    if looked_up(names, value.source, value.tokens) & declared_otherwise(names, function, rest):
        return False
    reads = accesses(array.frame, array.frame.body.code_of(value))
    is_fixed = all(each.place.is_constant or not each.place.is_exposed for each in reads)
    return value.exact and is_fixed and not side_effect(program, value) and not speculation_hazard(array.frame, value)


def _by_memset(array: Array, call: Node) -> tuple[Preset, Node] | None:
    if library_name(call) != "memset" or len(call.children) != 3 or not strip_casts(call[0]).names(array.variable):
        return None
    frame, length = array.frame, array.lengths[0]
    if length is None or not array.element.is_arithmetic or not is_null(call[1]) or side_effect(frame.program, call[2]):
        return None
    is_own_size = call[2].kind is Kind.SIZEOF and [node.variable for node in call[2].children] == [array.variable]
    is_whole = (frame.value(call[2]) - length * frame.size_of(array.element)).folded() == 0
    return (Preset(call, "0"), call) if is_whole or (is_own_size and not array.allocation) else None


def _by_loop(array: Array, store: Node) -> tuple[Preset, Node] | None:
    frame, body = array.frame, store.parent if store.parent.kind is Kind.BLOCK else store
    if body.parent.kind is not Kind.FOR or sum(map(body.parent.contains, array.mentions)) > 1:
        return None
    if not all(each.is_op(Kind.ASSIGN, "=") for each in body.statements) or store[0] not in array.stores:
        return None
    loop = counted_loop(frame, body.parent)
    if loop is None or loop.first != 0 or loop.step != 1:
        return None
    value, node = store[1], loop.node
    if not subscripts(store[0])[0].names(loop.variable) or not _is_constant(array, value):
        return None
    is_unread = next_read(array.frame.program, loop.variable, node[1], [node]) is None
    is_hidden = frame.program.mentions(frame.function).hidden(loop.variable)
    goes_whole = body.statements == [store] and only_counts(frame, loop) and is_unread and not is_hidden
    last = None if loop.last + 1 == array.lengths[0] else loop.last
    return Preset(node, "0" if _is_zero(value) else value.text, last), node if goes_whole else store
