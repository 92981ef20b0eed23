from collections.abc import Iterator
from math import prod

from cuda_refactor.analysis.bounds.constant_launches import frames_under_launches
from cuda_refactor.analysis.bounds.ranges import MAX_BLOCK_THREADS, Ranges, is_constant
from cuda_refactor.analysis.flow.contexts import frames_below, under_launches
from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.shared.shared_memory import DEFAULT_LIMIT, may_use_dynamic, shared_variables
from cuda_refactor.analysis.source.render import summand
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.edit import Edit, require_exact
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import StaticRequest
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import whole_use
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable
from cuda_refactor.program.library_calls import is_atomic
from cuda_refactor.program.program import Program

from ..candidates import UNKNOWN_GAIN, kernels_with_room, own_declarations, written_lengths
from .banks import WARP, best_padding, warp_access

NAME = "pad-shared"


def check(program: Program, function: Function) -> Iterator[Finding]:
    for declaration in own_declarations(function):
        array = declaration.variable
        is_shared = array is not None and array.storage is Storage.SHARED and len(_dimensions(array.type)) > 1
        if array and is_shared and (finding := _check(program, declaration, array)):
            yield finding


def _dimensions(type_: Type) -> list[int | None]:
    return [type_.count, *_dimensions(type_.pointee)] if type_.kind is TypeKind.ARRAY else []


def _element(mention: Node, rank: int) -> tuple[Node, list[Node]] | None:
    """With its subscripts. None unless the mention has them all."""
    subscripts = []
    for _ in range(rank):
        if mention.parent.kind is not Kind.INDEX or mention.position:
            return None
        mention = mention.parent
        subscripts.append(mention[1])
    return mention, subscripts


def _frames(program: Program, function: Function) -> list[Frame]:
    """Under the launches in the tree, if there are any."""
    kernels = program.kernels_reaching(function)
    launches = [frame for kernel in kernels for frame in under_launches(program, kernel, in_tree=True) or ()]
    below = [frame for launch in launches for frame in frames_below(launch, {function}) or ()]
    return [frame for frame in below if frame.function is function] or [Frame(program, function)]


def _lengths(frame: Frame, declaration: Node, array: Variable) -> list[int | None]:
    """In this build, and for a template in the frame's instantiation."""
    counts = _dimensions(array.type)
    written = sorted(declaration.children, key=lambda node: node.span)
    if len(written) != len(counts):
        return counts
    return [count or frame.value(node).in_this_build().constant for count, node in zip(counts, written, strict=True)]


def _check(program: Program, declaration: Node, array: Variable) -> Finding | None:
    function, rank = declaration.function, len(_dimensions(array.type))
    elements = [element for mention in function.mentions(array) if (element := _element(mention, rank))]
    frames = _frames(program, function)
    lengths = [length or WARP for length in _lengths(frames[0], declaration, array)]
    element_bytes = frames[0].size_of(array.type.scalar).in_this_build().constant or 4
    accesses = [warp_access(frames[0], *element) for element in elements]
    if not (padding := best_padding(accesses, lengths, element_bytes)):
        return None
    worst = max(accesses, key=lambda each: each.conflicts(lengths, element_bytes))
    message = (
        f"a warp walks `{array.name}` by column on line {worst.element.line}, "
        f"with {worst.conflicts(lengths, element_bytes)}-way bank conflicts, so its rows can be padded"
    )
    try:
        _require_only_subscripted(program, function, array, rank)
        doubts = [UNKNOWN_GAIN, _doubt_about_rows(program, frames, declaration, array, elements)]
        added = prod(lengths[:-1]) * padding * element_bytes
        kernels = kernels_with_room(program, function)
        doubts += [_doubt_about_room(program, kernel, added) for kernel in kernels]
        require_exact(declaration)
        length = written_lengths(declaration)[-1]
        edit = Edit(length, f"{_as_summand(program, declaration, function.source.slice(length))} + {padding}")
        fix = Fix((edit,), tuple(StaticRequest(kernel, added) for kernel in kernels))
        return fixable(NAME, declaration, message, fix, doubts)
    except Obstacle as obstacle:
        return declined(NAME, declaration, message, obstacle)


def _as_summand(program: Program, declaration: Node, text: str) -> str:
    """A macro can stand for `1 << 5`."""
    macros = program.names(declaration.function.unit).macros
    loose = {"<<", ">>", "&", "|", "^", "?"}
    words = [token.text for token in declaration.tokens if token.text in text]
    for word in words:
        words += {token.text for _, macro in macros.get(word, []) for token in macro.body} - set(words)
    return summand(text) if loose.isdisjoint(words) else f"({text})"


def _require_only_subscripted(program: Program, function: Function, array: Variable, rank: int) -> None:
    remedy = "write every use with all its subscripts"
    for span in program.mentions(function).hidden(array):
        raise Obstacle("it is also named in code that this build leaves out, or that is not understood", span)
    for mention in function.mentions(array):
        element = _element(mention, rank)
        if element is None:
            raise Obstacle("it is also used as a whole or by rows, which depends on its layout", mention, remedy)
        above = whole_use(element[0]).parent
        is_updated = above.is_op(Kind.UNARY, "&") and above.parent.kind is Kind.CALL and is_atomic(above.parent)
        if access(program, element[0]) is Access.ALIAS and not is_updated:
            raise Obstacle("the address of an element is taken, which can lead to the next row", mention, remedy)


def _doubt_about_rows(
    program: Program, frames: list[Frame], declaration: Node, array: Variable, elements: list[tuple[Node, list[Node]]]
) -> str | None:
    """A subscript past the end of a row reaches the next one, as `tile[0][i]` does in a loop over all elements."""
    proofs = frames_under_launches(program, declaration.function) or [Frame(program, declaration.function)]
    unproven = [
        each for each in elements if not all(_stays_in_row(frame, declaration, array, *each) for frame in proofs)
    ]
    for element, subscripts in unproven:
        if all(frames[0].value(row).only(is_constant) for row in subscripts[:-1]):
            raise Obstacle("a fixed row with a subscript that may pass its end can stand for the whole array", element)
        for frame in frames:
            width, column = _lengths(frame, declaration, array)[-1], frame.value(subscripts[-1])
            highest = Ranges(frame, element).upper_bound(column, is_constant)
            limit = highest.in_this_build().constant if highest is not None else None
            if width and limit and 2 * width - 1 <= limit < MAX_BLOCK_THREADS - 1 and frame.caller:
                raise Obstacle(f"a subscript can reach {limit} in rows of {width}", element)
    return f"assumes that the subscript on line {unproven[0][0].line} stays within its row" if unproven else None


def _stays_in_row(frame: Frame, declaration: Node, array: Variable, element: Node, subscripts: list[Node]) -> bool:
    ranges, column = Ranges(frame, element), frame.value(subscripts[-1])
    written = sorted(declaration.children, key=lambda node: node.span)
    width = frame.value(written[-1]) if written else Poly(_dimensions(array.type)[-1] or 0)
    return ranges.proves(column) and ranges.proves(width - 1 - column)


def _doubt_about_room(program: Program, kernel: Function, added: int) -> str | None:
    variables = {variable for _, variable in shared_variables(program, kernel, Storage.SHARED)}
    if sum(variable.type.size or 0 for variable in variables) + added > DEFAULT_LIMIT:
        raise Obstacle(f"`{kernel.name}` has no room for more static shared memory", kernel.name_span)
    if may_use_dynamic(program, kernel) and not all(each.passes_no_bytes for each in program.uses(kernel).launches):
        return f"assumes that the launches of `{kernel.name}` leave {added} bytes of shared memory free"
    return None
