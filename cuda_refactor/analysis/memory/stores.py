"""The value that a place in memory has just been given, like `grid.rows` after `grid.rows = new float *[n]`."""

from cuda_refactor.model.code import ANY_MEMBER, LOOPS, Kind, Node
from cuda_refactor.model.shapes import STEPS, has_no_ifdef, type_of
from cuda_refactor.model.types import Storage, TypeKind
from cuda_refactor.program.library_calls import ALLOCATORS, is_barrier, is_pure, library_name
from cuda_refactor.program.program import Program

from .access import Access, access, changes
from .effects import has_implicit_effect

_PLACES = (Kind.NAME, Kind.THIS, Kind.MEMBER, Kind.INDEX, Kind.UNARY, Kind.LITERAL)


def is_member_initialiser(value: Node) -> bool:
    """In a template, Clang leaves `name(value)` unresolved, so there the name must be that of a plain pointer."""
    parent, function = value.parent, value.function
    if parent.kind is not Kind.OPAQUE:
        return parent.kind is Kind.FUNCTION and function.is_special and value.kind is not Kind.CONSTRUCT
    if parent.parent.kind is not Kind.FUNCTION or not function.is_special or len(parent.children) > 1:
        return False
    owner, sources = function.qualified_name.rpartition("::")[0].partition("<")[0], function.unit.sources
    homes = [
        (sources[span.path].tokens, span)
        for name, span in function.unit.named_values
        if name == owner and span.path in sources
    ]
    return any(
        span.start < name.start < span.end
        and tokens.after(name, -1).text == "*"
        and tokens.after(name).text in (";", ",")
        for tokens, span in homes
        for name in tokens.spelling(initialised_member(value))
    )


def initialised_member(value: Node) -> str:
    """For `n` in a constructor's `size(n)`, the `size`."""
    opener = value.source.tokens.before(value.outer.start)
    return value.source.tokens.after(opener, -1).text if opener.text == "(" else ANY_MEMBER


def last_stored(program: Program, place: Node) -> Node | None:
    """Only if the store always runs first, and nothing from there to the end of this statement can replace it."""
    if place.function.has_unknown_flow or any(part.kind not in _PLACES or part.op in STEPS for part in place.walk()):
        return None
    if place.kind is Kind.MEMBER and _may_be_bit_field(place):
        return None
    for statement in (place, *place.ancestors()):
        block = statement.parent
        if block.kind is Kind.LAMBDA or statement.kind in (Kind.CASE, Kind.FUNCTION):
            return None
        for earlier in reversed(block.children[: statement.position]):
            value = _value_given(earlier, place) if block.kind in (Kind.BLOCK, Kind.FUNCTION) else None
            if value is not None:
                between = place.function.nodes[earlier.end : _end_of_repeats(place, statement)]
                is_seen = has_no_ifdef(block) and not _has_optional_macro(program, earlier, place)
                return value if is_seen and not _may_replace(program, between, place) else None
    return None


def _has_optional_macro(program: Program, store: Node, place: Node) -> bool:
    """A statement like `WIDEN(n);` can be empty in this build, and store in another."""
    tokens, macros = place.source.tokens, program.names(place.function.unit).macros
    loop_ends = [above.span.end for above in place.ancestors() if above.kind in LOOPS and not above.contains(store)]
    return any(
        len(macros.get(token.text, [])) > 1 and tokens.after(token, -1).text in (";", "{", "}", ")", "else")
        for token in tokens.between(store.span.end, max([place.span.end, *loop_ends]))
    )


def _may_be_bit_field(member: Node) -> bool:
    homes = [source.tokens for source in member.function.unit.sources.values() if member.name in source.text]
    return any(tokens.after(name).text == ":" for tokens in homes for name in tokens.spelling(member.name))


def _end_of_repeats(place: Node, statement: Node) -> int:
    loops = [above for above in place.ancestors() if statement.contains(above) and above.kind in LOOPS]
    return (loops[-1] if loops else place.statement).end


def _value_given(statement: Node, place: Node) -> Node | None:
    if statement.parent.kind is Kind.FUNCTION:
        is_member = statement.kind is not Kind.VARIABLE and place.kind is Kind.MEMBER and place[0].kind is Kind.THIS
        return statement if is_member and initialised_member(statement) == place.name else None
    return statement[1] if statement.is_op(Kind.ASSIGN, "=") and _shape(statement[0]) == _shape(place) else None


def _shape(place: Node) -> list[object]:
    return [(part.kind, part.op, part.name, part.variable, part.value) for part in place.walk()]


def _may_replace(program: Program, code: list[Node], place: Node) -> bool:
    parts = place.walk()
    indices = {part.variable for part in parts if part.variable and part.variable.type.kind is not TypeKind.RECORD}
    moves = {change for variable in indices for change in changes(program, variable, place.function.root)}
    if any(access(program, change) is Access.ALIAS for change in moves):
        return True
    for node in code:
        is_store = node.kind is Kind.ASSIGN or node.is_op(Kind.UNARY, *STEPS)
        if node in moves or node.kind in (Kind.CASE, Kind.ASM) or (node.kind is Kind.OPAQUE and node.children):
            return True
        if has_implicit_effect(program, node):
            return True
        if is_store and any(_may_overlap(node[0], part) for part in parts):
            return True
        if node.kind in (Kind.CALL, Kind.CONSTRUCT) and not _leaves_alone(node, place):
            return True
    return False


def _leaves_alone(call: Node, place: Node) -> bool:
    """A function that gets only numbers can change one by reference, but not a pointer. A barrier lets others in."""
    name = library_name(call)
    if name in (*ALLOCATORS, "printf") or (name and is_pure(call)):
        return True
    takes_numbers = all(type_of(given).is_arithmetic for given in call.children)
    return takes_numbers and not type_of(place).is_arithmetic and not is_barrier(call)


def _may_overlap(target: Node, part: Node) -> bool:
    """Whether a store to `target` can change what `part` reads. Types are taken not to be punned."""
    written, read = type_of(target), type_of(part)
    if _is_plain_variable(part):
        return False  # `changes` knows of those
    if target.kind is Kind.MEMBER and part.kind is Kind.MEMBER and target.name not in (part.name, ANY_MEMBER):
        return written.kind is TypeKind.RECORD or type_of(target[0]).is_union
    if all(each.variable and each.variable.storage is Storage.SHARED for each in (target, part)):
        return target.variable is part.variable
    if _is_plain_variable(target) and written.is_arithmetic:
        return False
    return written.kind in (TypeKind.RECORD, TypeKind.UNKNOWN) or written.canonical == read.canonical


def _is_plain_variable(node: Node) -> bool:
    variable = node.variable
    is_own = variable is not None and variable.is_automatic and variable.type.kind is not TypeKind.REFERENCE
    return node.kind in (Kind.THIS, Kind.LITERAL) or is_own
