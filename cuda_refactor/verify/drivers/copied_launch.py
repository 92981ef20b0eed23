"""Writes a driver's launch by copying one of the program's, with all that the host works out for it."""

from collections.abc import Iterator, Mapping, Sequence

from cuda_refactor.analysis.flow.guards import guards
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.launches import BLOCK, BYTES, GRID, STREAM
from cuda_refactor.program.names import words

from .launch_parts import SHAPE, Launcher, Side, axes_of, dynamic_shared_uses, noted, pin_texts
from .launch_text import INPUTS, LaunchText, is_plan, quoted, type_text


def from_launch(before: Side, after: Side) -> Launcher:
    assert before.launch and after.launch
    inputs: dict[str, str] = {}
    pins: dict[str, str] = {}
    old, new = (LaunchText(side.program, side.calls, inputs, pins) for side in (before, after))
    types = {parameter.name: parameter.type for parameter in before.kernel.parameters}
    nodes, shape = dict(zip(types, before.launch.arguments, strict=False)), _given(before.launch.configuration)
    if _replaced(old, before) != _replaced(new, after):
        raise Obstacle("the patch passes other memory, or another stream, which only the host code can make")
    pinned = pin_texts(before)
    for name, node in [*zip(SHAPE, shape, strict=False), *nodes.items()]:
        if name in pinned and not node.type.is_indexable:
            pins.update(_pin(old, node, pinned[name]))

    # An input is drawn for its first use, so that a number that is also a block's size is a possible one.
    block = old.in_role("block", _block_axes(before, shape[BLOCK]), shape[BLOCK])
    values = {name: old.of(node) for name, node in nodes.items() if not _is_memory(node)}
    is_computed = bool(shape[GRID].find(Kind.BINARY, Kind.CALL))
    grid = old.of(shape[GRID]) if is_computed else old.in_role("grid", axes_of(before), shape[GRID])
    if len(shape) > BYTES and dynamic_shared_uses(before) == dynamic_shared_uses(after):  # else more would hide a lack
        old.draw_as_bytes(shape[BYTES])
    buffers = {name: pinned.get(name) or _made(old, name, node) for name, node in nodes.items() if _is_memory(node)}
    bodies = [_launch_lines(side, text, buffers) for side, text in ((before, old), (after, new))]
    promises = [each for each in before.program.settings.assumptions if each.name in values]
    head = [
        *_guards(old, [before.launch.node, *before.calls]),
        *(f"if (({values[each.name]}) > {each.limit}) return false;" for each in promises),
        *(line for name, text in values.items() for line in noted(name, types[name], text)),
        f"if (!{INPUTS}.admits({grid}, {block})) return false;",
        *(f"(void){text};" for text in buffers.values()),
    ]
    structs = {old.key(node) for node in nodes.values() if _is_memory(node)}
    guessed = [*old.guesses, *sorted(key for key in new.used - old.used if key.partition(".")[0] not in structs)]
    doubts = [f"the driver guessed `{key}`, which the host code sets (pin the arguments)" for key in guessed[:1]]
    copied = [after.launch.node.span, *new.copied, *new.passed_on]
    return Launcher(before.launch.node.function, head + bodies[0], head + bodies[1], copied, doubts)


def _replaced(text: LaunchText, side: Side) -> dict[str, str]:
    assert side.launch
    named = zip(side.kernel.parameters, _given(side.launch.arguments), strict=False)
    found = {parameter.name: text.origin(node) for parameter, node in named if _is_memory(node)}
    streams = [text.origin(node) for node in _given(side.launch.configuration)[STREAM:]]
    return found | {"the stream": streams[0] if streams else "0"}


def _pin(text: LaunchText, node: Node, value: str) -> dict[str, str]:
    """A number that is converted to a `dim3` stays a number, because other expressions may use it."""
    while node.kind is Kind.CONSTRUCT and node.children and node.span == node[0].outer:
        node = node[0]
    return {text.key(node): f"{value}.x" if "dim3(" in value and node.type.is_integer else value}


def _block_axes(side: Side, block: Node) -> int:
    """How many of its sides the host is free to choose."""
    is_whole = any(name.type.canonical.endswith("dim3") for name in block.find(Kind.NAME))
    return axes_of(side) if is_whole else 2 if len(_given(block.children)) > 1 else 1


def _given(nodes: Sequence[Node]) -> list[Node]:
    """Without default arguments."""
    return [node for node in nodes if node.span.start < node.span.end]


def _is_memory(argument: Node) -> bool:
    type_ = argument.type.value
    is_struct = (
        type_.kind is TypeKind.RECORD and "cuda_refactor::" not in type_.canonical and "dim3" not in type_.canonical
    )
    return argument.kind is not Kind.NULL and (type_.is_indexable or is_struct)


def _made(text: LaunchText, name: str, argument: Node) -> str:
    """Every pointer gets a buffer of its own."""
    type_ = argument.type.value
    if type_.is_indexable:
        return f"{INPUTS}.value< {type_text(type_.pointee)} *>({quoted(name)})"
    return text.drawn(text.key(argument), type_)


def _launch_lines(side: Side, text: LaunchText, buffers: Mapping[str, str]) -> list[str]:
    assert side.launch
    launch, lines = side.launch.node, []
    for call in launch.function.calls:
        if call.name == "cudaFuncSetAttribute" and call.index < launch.index and side.kernel.name in call[0].text:
            lines.append(f"cudaFuncSetAttribute({call[0].text}, {call[1].text}, {text.of(call[2])});")
            text.copied.append(call.span)
    lines += _plans(launch, text)
    named = zip(side.kernel.parameters, _given(side.launch.arguments), strict=False)
    arguments = [buffers[parameter.name] if _is_memory(node) else text.of(node) for parameter, node in named]
    shape = _given(side.launch.configuration)
    name = launch.source.text[launch.span.start : shape[GRID].outer.start].rstrip("< \t\r\n")
    for each in launch.function.variables:  # a template argument can be a local constant
        if each.constant is not None and each.is_automatic and each.name in words(name):
            lines.insert(0, f"const {each.type.canonical.removeprefix('const ')} {each.name} = {each.constant};")
    return [*lines, f"{name}<<<{', '.join(map(text.of, shape[: BYTES + 1]))}>>>({', '.join(arguments)});"]


def _plans(launch: Node, text: LaunchText) -> Iterator[str]:
    for variable in dict.fromkeys(name.variable for name in launch.find(Kind.NAME) if name.variable):
        declaration = launch.function.declaration(variable) if is_plan(variable) else None
        if declaration and declaration.initialiser:
            kernel, *rest = _given(declaration.initialiser.children)
            text.copied.append(declaration.span)
            yield f"const cuda_refactor::Plan {variable.name}({', '.join([kernel.text, *map(text.of, rest)])});"


def _guards(text: LaunchText, places: Sequence[Node]) -> Iterator[str]:
    """The conditions around the launch that are about its inputs alone."""
    known, guesses = set(text.used), list(text.guesses)
    for guard in (guard for place in places for guard in guards(text.program, place)):
        if guard.condition.kind is Kind.CASE:
            continue
        text.used = set()
        try:
            condition = text.of(guard.condition)
        except Obstacle:
            continue
        if text.used and text.used <= known:
            yield f"if ({'!' if guard.holds else ''}({condition})) return false;"
    text.used, text.guesses = known, guesses
