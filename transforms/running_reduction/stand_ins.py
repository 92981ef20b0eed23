"""A result in memory, or a variable that the fill could notice, is reduced in a variable of its own."""

from cuda_refactor.analysis.flow.control import jumps_out, paths_between
from cuda_refactor.analysis.flow.dependence import (
    MemoryAccess,
    accesses,
    dependence,
    is_in_memory,
    lvalue_accesses,
    may_synchronise,
)
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import is_dereference, root_variable
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.templates import concrete_types

from .array import Needed
from .min_max_patterns import is_same
from .moved_code import MovedCode
from .region import FusionRegion
from .starts import Start


def name_stand_ins(code: MovedCode, region: FusionRegion, starts: list[Start]) -> dict[Variable, str]:
    body, names = code.body, {}
    for variable in body.accumulators:
        place = body.outputs.get(variable)
        types = concrete_types(region.frame.program, body.traversal.node.function, variable.type) or []
        is_destroyed = any(each.has_destructor for each in types)  # also by an exception, which has no edge in the IR
        nodes = [each.node for each in starts]
        if place or not (code.call or (not is_destroyed and _can_run_early(variable, code.place, region, nodes))):
            if not all(each.plain for each in types):
                reason = f"`{variable.name}` may be seen while it is built, and a copy of it would run code"
                raise Obstacle(reason, code.place, "reduce into a plain variable")
            stems = [node.name for node in place.walk() if node.name.isidentifier()] if place else [variable.name]
            name = derived_name([*stems, "out"][0], "so_far")
            names[variable] = body.array.name(name, (code.place.span, variable.span))
    return names


def _can_run_early(variable: Variable, loop: Node, region: FusionRegion, starts: list[Node]) -> bool:
    """Whether nothing on the way to the loop would notice that it already runs, or that its name is taken."""
    declaration, before = loop.function.declaration(variable), region.before(loop)
    named = (node for node in loop.function.nodes if node.kind is not Kind.MEMBER)
    namesakes = [node for node in named if (node.variable or node).name == variable.name]
    if declaration in starts and region.frame.program.names(loop.function.unit).is_taken(variable.name):
        return False
    if any(node in before and not any(start.contains(node) for start in starts) for node in namesakes):
        return False
    own = lvalue_accesses(region.frame, next(node for node in loop.walk() if node.names(variable)), is_write=True)
    if dependence(own, [each for each in region.crossed(loop) if not any(s.contains(each.node) for s in starts)]):
        return False
    if loop.parent is not region.block:
        return declaration in starts and all(node.variable is variable for node in namesakes)
    statements = region.block.children[region.first.position : loop.position]
    can_leave = jumps_out(region.frame.body, statements)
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
    between = frame.body.instructions[frame.body.end_of(start.node).index + 1 : frame.body.start_of(loop).index]
    own = body.own_parts(*(each.node for each in starts))
    others = [each for each in accesses(frame, between) if not any(part.contains(each.node) for part in own)]
    store = accesses(frame, frame.body.code_of(place)) + lvalue_accesses(frame, place, is_write=True) if place else []
    observers = [each.node for each in others if each.place.identity in region.objects or dependence(store, [each])]
    observers += [each.origin for each in between if isinstance(each, ir.Return) and not each.block.closure]
    for node in observers + jumps_out(frame.body, loop.parent.children[start.node.statement.position : loop.position]):
        reason = f"`{name}` may be seen here, between its first value and the loop"
        raise Obstacle(reason, node, "set it just before the loop")


def doubts_about_outputs(code: MovedCode, unset: list[Variable]) -> list[str]:
    body, frame, doubts = code.body, code.body.traversal.frame, []
    others = accesses(frame, [each for part in body.traversal.statements for each in frame.body.code_of(part)])
    for output, place in body.outputs.items():
        if place.type.is_bit_field:
            raise Obstacle(f"`{place.text}` is a bit-field, which narrows values", place, "reduce into a variable")
        if output in unset and not _is_in_a_local(place) and not _is_stored_before(code, place):
            if _is_only_raised(code, place):
                raise Needed(f"`{place.text}` is a flag, which other threads may set meanwhile", place)
            doubts.append(f"assumes that `{place.text}` is this thread's own to write, also if no element changes it")
        own = [node for node in body.traversal.nodes if body.output_at(node) is output or body.array_at(node)]
        others = [each for each in others if not any(part.contains(each.node) for part in own)]
        store = lvalue_accesses(frame, place, is_write=True)
        for other in (each for each in others if dependence(store, [each])):
            if not is_in_memory(frame.body, other.node):  # a call, or a local by name
                reason = f"`{place.text}` may be read here while it is built"
                raise Obstacle(reason, other.node, "reduce into a variable")
            if not _are_apart(code, store[0], other):
                doubts.append(f"assumes that `{place.text}` and `{other.node.text}` are different memory")
    return list(dict.fromkeys(doubts))


def _is_in_a_local(place: Node) -> bool:
    variable = root_variable(place)
    return variable is not None and variable.is_automatic and variable.type.kind is TypeKind.ARRAY


def _is_only_raised(code: MovedCode, place: Node) -> bool:
    """Many threads can store one constant without a race. Writing back the old value would undo their stores."""
    uses = [node for node in code.body.traversal.nodes if is_same(node, place)]
    values = [use.parent[1] for use in uses if use.parent.is_op(Kind.ASSIGN, "=") and use.position == 0]
    names = [name for value in values for name in value.find(Kind.NAME)]
    return len(values) == len(uses) and all(name.value is not None for name in names)


def _is_stored_before(code: MovedCode, place: Node) -> bool:
    """By this thread, so that it is no other's. That ends wherever threads can meet: all may have stored one value."""
    frame, node = code.body.traversal.frame, code.body.traversal.node
    loop, address, dominates = frame.body.start_of(node), frame.location(place), frame.body.dominators.dominates
    for each in reversed(frame.body.instructions[: loop.index]):
        if isinstance(each, ir.Store) and dominates(each.block, loop.block) and frame.of(each.address) == address:
            between = paths_between(each, loop)
            end = max(part.origin.span.end for part in (loop, *between))
            has_unseen = node.source.directives.branches_within(each.origin.span.start, end)
            return each.block.closure is loop.block.closure and not has_unseen and not may_synchronise(frame, between)
    return False


def _are_apart(code: MovedCode, first: MemoryAccess, second: MemoryAccess) -> bool:
    """By `__restrict__` or by a constant distance, which `may_alias` does not see."""
    frame, one, other = code.body.traversal.frame, first.node, second.node
    left, right = _restricted_pointer(code, one), _restricted_pointer(code, other)
    if left is not right and (left or first.place.is_distinct) and (right or second.place.is_distinct):
        return True
    distance = (frame.location(one) - frame.location(other)).folded().constant
    return bool(distance) and Kind.MEMBER not in (one.kind, other.kind)


def _restricted_pointer(code: MovedCode, lvalue: Node) -> Variable | None:
    while lvalue.is_op(Kind.MEMBER, "."):
        lvalue = lvalue[0]
    pointer = code.in_caller(lvalue[0]).variable if is_dereference(lvalue) else None
    return pointer if pointer and pointer.type.restrict else None
