"""Places the arrays in one buffer and writes their declarations."""

from dataclasses import dataclass

from cuda_refactor.analysis.bounds.factoring import by_unit, factored, in_units, never_negative
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.accesses import SharedArray
from cuda_refactor.analysis.source.render import RUNTIME, render, summand
from cuda_refactor.analysis.values.symbolic import Poly, maximum
from cuda_refactor.findings.declarations import declare, written_type
from cuda_refactor.model.code import Function
from cuda_refactor.program.names import declares_type, words
from cuda_refactor.program.program import Program

from .lengths import Lengths

_WIDEST = 16
_BYTES = "unsigned char *"
_ALIGNED_AS = {2: "short", 4: "int", 8: "double", 16: "float4"}


@dataclass(frozen=True)
class Spelling:
    """How an array's element type is written."""

    base: str
    rows: str
    """The further dimensions of `tile[][32]`."""
    alignment: int

    def pointer(self, name: str = "") -> str:
        return f"{self.base} (*{name}){self.rows}" if self.rows else declare(self.base, f"*{name}")


def spelling_of(program: Program, array: SharedArray) -> Spelling:
    user, variable = array.users[0]
    source = program.tree.source(variable.span.path)
    tokens, name = source.tokens, source.tokens.at(variable.span.start)
    if name.text != array.name:
        raise Obstacle(f"`{array.name}` is declared by a macro", variable.span)
    written = written_type(program, user.unit, variable)
    names = program.names(user.unit)
    for word in words(written.text) if variable.at_file_scope else ():
        if names.is_declared_twice(word) or any(declares_type(each, word) for each, _ in array.users):
            raise Obstacle(f"`{word}` may mean another type where `{array.name}` is used", variable.span)
    alignment = max(
        _WIDEST * (written.has_attribute or has_hidden_uses(array)),
        array.alignment,
        array.element.scalar.alignment or 0,
    )
    head = tokens.between(source.line_start(name.start), name.start) if written.has_attribute else []
    if alignment > _WIDEST or any(token.text.isdecimal() and int(token.text) > _WIDEST for token in head):
        raise Obstacle(
            f"`{array.name}` must be aligned to more than {_WIDEST} bytes", variable.span, "carve it by hand"
        )
    end = tokens.partner(tokens.after(name)) if tokens.after(name).text == "[" else name
    last = end
    while tokens.after(last).text == "[":
        last = tokens.partner(tokens.after(last))
    return Spelling(written.text, source.text[end.end : last.end], alignment)


@dataclass(frozen=True)
class Carve:
    lines: list[str]
    """The pointers' declarations."""
    size: Poly
    readable_size: Poly
    used: set[str]
    """The names that the offsets use."""


def carve(regions: list[list[SharedArray]], lengths: Lengths, buffer: str) -> Carve:
    """Arrays of one region stay on top of each other. If the first region is used in a callee, it is left as it is."""
    program, kernel = lengths.frame.program, lengths.frame.function
    lines, offset, readable, used = [], Poly(0), Poly(0), set[str]()
    previous, previous_type, previous_unit, gap = buffer, _BYTES, Poly(1), Poly(0)
    for position, region in enumerate(regions):
        spellings = {array: spelling_of(program, array) for array in region}
        step = in_units(gap, previous_unit)
        address, address_type = (previous, previous_type) if step is not None else (f"({_BYTES}){previous}", _BYTES)
        address += f" + {summand(render(factored(gap if step is None else step)))}" if gap != 0 else ""
        used |= {atom.name for atom in gap.leaves()}
        widest = max(region, key=lambda array: spellings[array].alignment)
        if not _is_aligned(offset, widest, spellings[widest], lengths):
            padding = _padding(widest, spellings[widest])
            address, address_type = f"{RUNTIME}align_up<{padding}>({address})", declare(padding, "*")
            alignment = spellings[widest].alignment if widest.element.size else None
            slack = lengths.frame.constant(f"sizeof({padding})", alignment, widest.element)
            offset, readable = offset + slack, readable + slack
        gap = maximum(
            never_negative(lengths.sizes[array], array.unit, _unit(array, spellings[array], lengths))
            for array in region
        )
        offset, readable = offset + gap, readable + factored(gap)
        if position == 0 and is_pinned(kernel, region):
            continue
        for array, spelling in spellings.items():
            value = address if address_type == spelling.pointer() else f"({spelling.pointer()}){_operand(address)}"
            lines.append(f"{spelling.pointer(array.name)} = {value};")
        previous, previous_type = region[0].name, spellings[region[0]].pointer()
        previous_unit = _unit(region[0], spellings[region[0]], lengths)
    return Carve(lines, offset, by_unit(readable), used)


def _unit(array: SharedArray, spelling: Spelling, lengths: Lengths) -> Poly:
    """A row's size is spelled as it is declared, so that it follows the macros in it."""
    if not spelling.rows:
        return array.unit
    return lengths.frame.constant(f"sizeof({spelling.base}{spelling.rows})", array.element.size, array.element)


def _operand(address: str) -> str:
    return address if address.isidentifier() or address.startswith(RUNTIME) else f"({address})"


def has_hidden_uses(array: SharedArray) -> bool:
    """Assembly or a library gets its address, and may rely on any alignment. A table of the user's does not."""
    return bool(array.escapes) and not any(access.is_indirect for access in array.accesses)


def is_pinned(kernel: Function, region: list[SharedArray]) -> bool:
    return any(user is not kernel for array in region for user, _ in array.users)


def in_order(program: Program, kernel: Function, regions: list[list[SharedArray]]) -> list[list[SharedArray]]:
    """Widest alignment first, so that none needs padding. One that callees use leads, and stays as it is."""

    def alignment(region: list[SharedArray]) -> int:
        return max(spelling_of(program, array).alignment if array.element.size else _WIDEST for array in region)

    ordered = sorted(regions, key=lambda region: (any(map(has_hidden_uses, region)), alignment(region)), reverse=True)
    pinned = [region for region in ordered if is_pinned(kernel, region)][:1]
    return pinned + [region for region in ordered if region not in pinned]


def _is_aligned(offset: Poly, array: SharedArray, spelling: Spelling, lengths: Lengths) -> bool:
    unit = lengths.frame.size_of(array.element.scalar)
    if spelling.alignment <= (array.element.scalar.alignment or 1) and offset.divided(unit) is not None:
        return True
    is_known = unit.folded().constant is not None
    return offset == 0 or (is_known and offset.folded().divided(spelling.alignment) is not None)


def _padding(array: SharedArray, spelling: Spelling) -> str:
    is_own = spelling.alignment <= (array.element.scalar.alignment or 1)
    return spelling.base if is_own else _ALIGNED_AS[spelling.alignment]
