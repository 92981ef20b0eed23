"""The length that a local array must have, as a constant expression."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from cuda_refactor.analysis.bounds.constant_launches import exact_at_launch, frames_under_launches, without_launch
from cuda_refactor.analysis.bounds.ranges import Ranges, is_constant
from cuda_refactor.analysis.flow.contexts import call_chain, under_callers
from cuda_refactor.analysis.heap.allocations import Allocation
from cuda_refactor.analysis.memory.access import never_changes
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.source.render import parenthesised, render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import at_launch
from cuda_refactor.analysis.values.symbolic import Atom, Poly, maximum
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.model.code import Kind, Node, TemplateArguments
from cuda_refactor.model.types import Storage, Type
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import instances

from ..plain import constants_made_known, is_declared_before

_OPERATORS = (Kind.BINARY, Kind.CONDITIONAL, Kind.CAST)


@dataclass(frozen=True)
class Length:
    text: str
    largest: int | None
    """Over all instantiations in this build, if they are known."""
    is_exact: bool
    edits: tuple[Edit, ...] = ()
    doubt: str | None = None
    is_guess: bool = False
    """A larger buffer has to go to the heap."""


def length_of(program: Program, allocation: Allocation, place: Node | None) -> Length:
    """`place` is the statement before which the length is written; None if that is in another function."""
    node, size = allocation.node, allocation.size
    count = allocation.count(Frame(program, node.function))
    if size is None:
        return Length("1", 1, True)
    edits = _make_constant(program, size, place) if size.exact else None
    if edits is not None:
        return _checked(program, node, count, allocation.count_text, tuple(edits))
    return bound_of(program, node, allocation.count, asks_launches=place is not None)


def bound_of(program: Program, node: Node, count: Callable[[Frame], Poly], asks_launches: bool = True) -> Length:
    alone = Frame(program, node.function)
    for trust_asserts in (False, True):
        doubt = "assumes that the assert on the size holds, also when NDEBUG turns it off" if trust_asserts else None
        bound = Ranges(alone, node, trust_asserts).upper_bound(count(alone), is_constant)
        if bound is None:
            frames = under_callers(program, node.function)
            found = [
                Ranges(frame, node, trust_asserts).upper_bound(count(frame).folded(), _is_fixed) for frame in frames
            ]
            bounds = [each.folded() for each in found if each is not None]
            bound = maximum(bounds) if len(bounds) == len(found) else None
        if bound is not None:
            length = _checked(program, node, bound, render(bound, constant=True), ())
            return Length(length.text, length.largest, bound == count(alone), (), doubt or length.doubt)
    if asks_launches and (passed := _from_launches(program, node, count)):
        return passed
    remedy = "bound it with min() or a guard, or pass --assume 'n<=32'"
    raise Inapplicable("its size has no constant bound", node, remedy)


def _from_launches(program: Program, node: Node, count: Callable[[Frame], Poly]) -> Length | None:
    """Where every launch passes constants. A kernel that always gets the same ones is told so."""
    function, sizes, edits = node.function, [], list[Edit]()
    for frame in frames_under_launches(program, function):
        launch = next(home for home, _ in call_chain(frame, node) if home.launch)
        size = count(without_launch(frame))
        if exact_at_launch(launch, size) is None:
            return None
        sizes.append(at_launch(launch, size))
        edits += constants_made_known(program, launch.function, size)
    if not sizes:
        return None
    is_named = len(set(sizes)) == 1 and all(is_declared_before(program, function, w) for w in words(render(sizes[0])))
    bound = sizes[0] if is_named else maximum(size.folded() for size in sizes)
    length = _checked(program, node, bound, render(bound, constant=True), tuple(edits))
    return replace(length, is_exact=False)


def _is_fixed(atom: Atom) -> bool:
    return atom.is_fixed


def _checked(program: Program, node: Node, count: Poly, text: str, edits: tuple[Edit, ...]) -> Length:
    constant = count.in_this_build().constant
    values = [constant]
    if constant is None:
        values = [_in_instance(count, arguments) for arguments in instances(program, node.function) or [{}]]
    known = [value for value in values if value is not None]
    if any(value < 0 for value in known):
        raise Obstacle("its size is negative", node)
    if 0 in known:  # C++ has no arrays of length zero
        text = "1" if text == "0" else f"{parenthesised(text)} > 0 ? {parenthesised(text)} : 1"
    if len(known) < len(values):
        return Length(
            text, None, True, edits, f"not all instantiations are in sight: assumes that `{text}` is small and not 0"
        )
    return Length(text, max(known), True, edits)


def _in_instance(count: Poly, arguments: TemplateArguments) -> int | None:
    def value(atom: Atom) -> int | None:
        given = arguments.get(atom.name.removeprefix("sizeof").strip("() "), atom.value)
        return given.size if isinstance(given, Type) else given

    return count.replace(value).constant


def _make_constant(program: Program, expression: Node, place: Node | None) -> list[Edit] | None:
    """The edits that let the expression size an array at `place`: `const` for locals that never change."""
    edits: list[Edit] = []
    pending = [expression]
    while pending:
        node = pending.pop()
        variable = node.variable
        declaration = node.function.declaration(variable) if variable else None
        is_inner = (
            variable is not None
            and node.function.span.covers(variable.span)
            and variable.storage is not Storage.TEMPLATE
        )
        if variable and (
            place is None or variable.name == "warpSize" or (is_inner and variable.span.start >= place.span.start)
        ):
            return None
        if variable and variable.storage is Storage.LOCAL and declaration and declaration.initialiser:
            if variable.constant is None and not (variable.type.is_integer and never_changes(program, variable, node)):
                return None
            if not variable.type.const:
                statement = declaration.parent
                if len(statement.children) > 1 or not statement.exact or statement.parent.kind is not Kind.BLOCK:
                    return None
                edits.append(insert(statement.span.path, statement.span.start, "const "))
            pending.append(declaration[-1])
        elif (variable and variable.storage is Storage.TEMPLATE) or node.kind is Kind.SIZEOF:
            if place is None and node.value is None:
                return None
        elif node.kind in _OPERATORS or node.is_op(Kind.UNARY, "+", "-", "~", "!"):
            pending += node.children
        elif node.value is None:
            return None
    return edits
