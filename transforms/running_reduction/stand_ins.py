"""A result in memory, or a variable that the fill could notice, is reduced in a variable of its own."""

from itertools import combinations, product

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import JUMPS, Kind, Node
from cuda_refactor.model.shapes import escapes_from, is_dereference, root_variable, type_of
from cuda_refactor.model.types import TypeKind, Variable

from .array import Needed
from .loads import callee_loads, is_bit_field, is_load, writes_memory
from .min_max_patterns import is_same
from .moved_code import MovedCode
from .region import FusionRegion
from .starts import Start


def name_stand_ins(code: MovedCode, region: FusionRegion, starts: list[Start]) -> dict[Variable, str]:
    body, names = code.body, {}
    for variable in body.accumulators:
        place = body.outputs.get(variable)
        if place or not (code.call or _can_run_early(variable, code.place, region, [each.node for each in starts])):
            stems = [node.name for node in place.walk() if node.name.isidentifier()] if place else [variable.name]
            names[variable] = body.array.name(
                derived_name([*stems, "out"][0], "so_far"), (code.place.span, variable.span)
            )
    return names


def _can_run_early(variable: Variable, loop: Node, region: FusionRegion, starts: list[Node]) -> bool:
    """Whether nothing on the way to the loop would notice that it already runs, or that its name is taken."""
    declaration, before = loop.function.declaration(variable), region.before(loop)
    namesakes = [
        n for n in loop.function.nodes if (n.variable or n).name == variable.name and n.kind is not Kind.MEMBER
    ]
    if declaration in starts and region.frame.program.names(loop.function.unit).is_taken(variable.name):
        return False
    if any(node in before and not any(start.contains(node) for start in starts) for node in namesakes):
        return False
    if loop.parent is not region.block:
        return declaration in starts and all(node.variable is variable for node in namesakes)
    statements = region.block.children[region.first.position : loop.position]
    can_leave = any(jump.kind is not Kind.RETURN for statement in statements for jump in escapes_from(statement))
    return not can_leave or (declaration is not None and region.block.contains(declaration))


def require_unobserved(code: MovedCode, region: FusionRegion, start: Start, starts: list[Start]) -> None:
    """The start will be given the final value, so nothing from there to the loop may see the difference."""
    body, loop, place = code.body, code.body.traversal.node, code.body.outputs.get(start.target)
    frame, name = body.traversal.frame, place.text if place else start.target.name
    for each in starts[: starts.index(start) + 1]:
        if start.field or (each.value and start.target in body.accumulators_in(each.value)):
            raise Obstacle(f"`{name}` is not set afresh here", each.node, "reduce into a new variable")
    if loop.source.directives.branches_within(start.node.span.start, loop.span.start):
        raise Obstacle(f"an #if lies between the first value of `{name}` and the loop", start.node, "set it after that")
    moved = [
        part for each in starts for own in filter(body.is_own, each.node.walk()) for part in (each.node, *own.walk())
    ]
    watched = [array.variable for array in region.arrays]
    moves = [
        change for n in (place.walk() if place else ()) if n.variable for change in frame.changes(n.variable) or []
    ]
    for node in (node for node in loop.function.nodes[start.node.end : loop.index] if node not in moved):
        is_exposed = (
            node.kind is Kind.NAME and node.variable and node.value is None and frame.changes(node.variable) is None
        )
        is_memory = is_exposed or is_load(node) or callee_loads(frame.program, node) or writes_memory(frame, node)
        if node.variable in watched or node.kind in JUMPS or node in moves or (place and is_memory):
            reason = f"`{name}` may be seen here, between its first value and the loop"
            raise Obstacle(reason, node, "set it just before the loop")


def doubts_about_outputs(code: MovedCode, region: FusionRegion, unset: list[Variable]) -> list[str]:
    body, doubts = code.body, []
    for output, place in body.outputs.items():
        if is_bit_field(place):
            raise Obstacle(f"`{place.text}` is a bit-field, which narrows each value", place, "reduce into a variable")
        for call in (node for node in body.traversal.nodes if callee_loads(body.traversal.frame.program, node)):
            raise Obstacle(f"this call may read `{place.text}` while it is built", call, "reduce into a variable")
        if output in unset and not _is_in_a_local(place) and not _is_stored_before(region, place):
            if _is_only_raised(code, place):
                raise Needed(f"`{place.text}` is a flag, which other threads may set meanwhile", place)
            doubts.append(f"assumes that `{place.text}` is this thread's own to write, also if no element changes it")
    for first, second in (*combinations(body.outputs.values(), 2), *product(body.outputs.values(), body.loads)):
        if _may_overlap(code, first, second):
            doubts.append(f"assumes that `{first.text}` and `{second.text}` are different memory")
    return doubts


def _is_in_a_local(place: Node) -> bool:
    variable = root_variable(place)
    return variable is not None and variable.is_automatic and variable.type.kind is TypeKind.ARRAY


def _is_only_raised(code: MovedCode, place: Node) -> bool:
    """Many threads can store one constant without a race. Writing back the old value would undo their stores."""
    uses = [node for node in code.body.traversal.nodes if is_same(node, place)]
    values = [use.parent[1] for use in uses if use.parent.is_op(Kind.ASSIGN, "=") and use.position == 0]
    names = [name for value in values for name in value.find(Kind.NAME)]
    return len(values) == len(uses) and all(name.value is not None for name in names)


def _is_stored_before(region: FusionRegion, place: Node) -> bool:
    """By this thread, so that it is no other's."""
    stores = [each[0] for each in region.block.children[: region.first.position] if each.is_op(Kind.ASSIGN, "=")]
    names = [each.variable for each in place.find(Kind.NAME) if each.variable and each.variable.is_automatic]
    return any(is_same(each, place) for each in stores) and not any(map(region.frame.changes, names))


def _may_overlap(code: MovedCode, first: Node, second: Node) -> bool:
    types = [type_of(first), type_of(second)]
    if all(type_.is_arithmetic and type_.size != 1 for type_ in types) and len({(t.kind, t.size) for t in types}) == 2:
        return False
    roots = [_object_of(code, node) for node in (first, second)]
    if all(roots) and roots[0] is not roots[1]:
        return False
    frame = code.body.traversal.frame
    distance = (frame.location(first) - frame.location(second)).folded().constant
    return not distance or first.kind is Kind.MEMBER or second.kind is Kind.MEMBER


def _object_of(code: MovedCode, place: Node) -> Variable | None:
    """The variable that an lvalue lies in, or the `__restrict__` pointer through which it is reached."""
    pointer = code.in_caller(place[0]) if is_dereference(place) else None
    if pointer and pointer.variable and "__restrict" in pointer.variable.type.spelling:
        return pointer.variable
    variable = root_variable(pointer[0] if pointer and pointer.is_op(Kind.UNARY, "&") else code.in_caller(place))
    is_direct = variable and variable.type.kind is not TypeKind.REFERENCE and not (place.op == "." and is_load(place))
    return variable if is_direct else None
