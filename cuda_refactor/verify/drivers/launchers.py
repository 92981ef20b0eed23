"""Writes the function with which a driver launches a kernel, for the original and for the patched program."""

from collections.abc import Iterator

from cuda_refactor.model.code import Function, Kind
from cuda_refactor.model.types import Type
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import instances

from .copied_launch import from_launch
from .launch_parts import Launcher, Side, pins_of
from .launch_text import INPUTS, quoted
from .signature_launch import from_signature

_MAX_INSTANCES = 2


def write_launchers(before: Side, after: Side) -> Iterator[Launcher]:
    """One for each set of template arguments."""
    launcher = from_launch(before, after) if before.launch else from_signature(before, after)
    limits = before.program.settings.assumptions
    shared = [f"{INPUTS}.limits[{quoted(each.name.rpartition('.')[2])}] = {each.limit};" for each in limits]
    shared += [f"{INPUTS}.strides[{quoted(name)}] = {stride};" for name, stride in _strides(before.kernel)]
    for name, pin in pins_of(before).items():
        if isinstance(pin, dict):
            shared.append(f"{INPUTS}.lengths[{quoted(name)}] = {pin['length']};")
    for lines in _template_arguments(before.program, launcher.home):
        bodies = ([*lines, *shared, *body] for body in (launcher.before, launcher.after))
        yield Launcher(launcher.home, next(bodies), next(bodies), launcher.copied, launcher.doubts)


def _strides(kernel: Function) -> Iterator[tuple[str, int]]:
    """The largest constant factor in each buffer's subscripts, as the 128 of `rows[i * 128 + j]`."""
    for parameter in (each for each in kernel.parameters if each.type.is_indexable):
        uses = [use.parent for use in kernel.mentions(parameter) if use.parent.kind in (Kind.INDEX, Kind.BINARY)]
        products = [node for use in uses for node in use.find(Kind.BINARY) if node.op == "*"]
        stride = max((factor.value or 0 for product in products for factor in product.children), default=0)
        if 1 < stride < 1 << 24:
            yield parameter.name, stride


def _template_arguments(program: Program, function: Function) -> list[tuple[str, ...]]:
    unit_text = function.source.text
    options = []
    for arguments in instances(program, function) or [{}]:
        lines = []
        for name in function.template_parameters:
            is_type = any(f"{word} {name}" in unit_text[: function.body.span.start] for word in ("typename", "class"))
            value = arguments.get(name)
            if isinstance(value, Type) or (value is None and is_type):
                lines.append(f"typedef {value.canonical if isinstance(value, Type) else 'float'} {name};")
            else:
                lines.append(f"const int {name} = {8 if value is None else value};")
        options.append(tuple(lines))
    return list(dict.fromkeys(options))[:_MAX_INSTANCES]
