"""Results that a loop keeps in memory. Each is reduced in a variable, and stored once where the loop was."""

from itertools import combinations

from cuda_refactor.analysis.access import STEPS, is_dereference, root_variable, type_of
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .loop_body import LoopBody, is_bit_field, is_load
from .moved_code import MovedCode
from .reduction import Reduction
from .stretch import Stretch, reads_memory

_ACTIVE = (Kind.CALL, Kind.ASSIGN, Kind.OPAQUE, Kind.LAMBDA)


def name_outputs(code: MovedCode, owner: Node) -> None:
    for output, place in code.body.outputs.items():
        stem = next((node.name for node in place.walk() if node.name.isidentifier()), "out")
        code.renames[output] = code.body.array.name(derived_name(stem, "so_far"), (owner.span, place.span))


def write_back(code: MovedCode, output: Variable) -> str:
    return f"{code.place_text(output)} = {code.renames[output]}"


def prepare_outputs(code: MovedCode, stretch: Stretch, seeds: list[Node], reduction: Reduction) -> None:
    """Checks that nothing sees an output between its seed and the loop's end, and loads those that have no seed."""
    body, loop = code.body, code.body.sweep.node
    for output, place in body.outputs.items():
        if is_bit_field(place):
            raise Obstacle(f"`{place.text}` is a bit-field, which narrows each value", place, "reduce into a variable")
        own = [seed for seed in seeds if seed.kind is Kind.ASSIGN and body.output_at(seed[0]) is output]
        if own:
            _require_unobserved(code, own[0], seeds)
        elif code.call or not stretch.is_steady(place):
            raise Obstacle(f"`{place.text}` has no first value that is known at the stores", place, "set it after them")
        else:
            reduction.before_fill.append(f"{declare(type_of(place).spelling, code.renames[output])} = {place.text};")
            if not _is_stored_before(stretch, place):
                reduction.doubts.append(
                    f"assumes that `{place.text}` can be read and written also if no element changes it"
                )
    pairs = [*combinations(body.outputs.values(), 2), *((a, b) for a in body.outputs.values() for b in body.loads)]
    for first, second in pairs:
        if _may_overlap(code, first, second):
            reduction.doubts.append(f"assumes that `{first.text}` and `{second.text}` are different memory")
    callees = body.sweep.frame.program.run_by(*loop.find(Kind.CALL))
    if body.outputs and any(reads_memory(body.sweep.frame, callee.body) for callee in callees):
        raise Obstacle("a function that the loop calls may read the result so far", loop)


def _require_unobserved(code: MovedCode, seed: Node, seeds: list[Node]) -> None:
    body, loop, place = code.body, code.body.sweep.node, seed[0]
    for earlier in seeds[: seeds.index(seed) + 1]:
        if earlier.children and body.output_at(place) in body.accumulators_in(earlier[-1]):
            raise Obstacle(f"`{place.text}` is read before it gets its first value", earlier)
    names = {node.variable for node in place.find(Kind.NAME)}
    for statement in loop.parent.children[seed.position + 1 : loop.position]:
        for part in statement.children if statement.kind is Kind.DECLARATION else [statement]:
            own = [node for node in part.walk() if part in seeds and (body.array_at(node) or body.output_at(node))]
            others = [node for node in part.walk()[1:] if not any(each.contains(node) for each in own)]
            sets_a_local = part.kind is Kind.VARIABLE or (
                part.is_op(Kind.ASSIGN, "=") and root_variable(part[0]) not in names
            )
            is_quiet = not any(
                _may_be_pointed_at(body, node) or node.kind in _ACTIVE or node.op in STEPS for node in others
            )
            if not (is_quiet and (sets_a_local or part in seeds)):
                raise Obstacle(f"`{place.text}` may be used between its first value and the loop", statement)


def _may_be_pointed_at(body: LoopBody, node: Node) -> bool:
    """Memory, or a local whose address is taken."""
    variable = node.variable if node.kind is Kind.NAME else None
    return is_load(node) or bool(variable and variable.is_automatic and body.sweep.frame.changes(variable) is None)


def _is_stored_before(stretch: Stretch, place: Node) -> bool:
    before = stretch.block.children[: stretch.first.position]
    return any(each.is_op(Kind.ASSIGN, "=") and each[0].text == place.text for each in before)


def _may_overlap(code: MovedCode, first: Node, second: Node) -> bool:
    types = [type_of(first), type_of(second)]
    if all(type_.is_arithmetic and type_.size != 1 for type_ in types) and len({(t.kind, t.size) for t in types}) == 2:
        return False
    roots = [_object_of(code, node) for node in (first, second)]
    if all(roots) and roots[0] is not roots[1]:
        return False
    frame = code.body.sweep.frame
    distance = (frame.location(first) - frame.location(second)).folded().constant
    return not distance or first.kind is Kind.MEMBER or second.kind is Kind.MEMBER


def _object_of(code: MovedCode, place: Node) -> Variable | None:
    """The variable that an lvalue lies in, or the `__restrict__` pointer through which it is reached."""
    pointer = code.in_caller(place[0]) if is_dereference(place) else None
    if pointer and pointer.variable and "__restrict" in pointer.variable.type.spelling:
        return pointer.variable
    variable = root_variable(pointer[0] if pointer and pointer.is_op(Kind.UNARY, "&") else code.in_caller(place))
    return variable if variable and variable.type.kind is not TypeKind.REFERENCE else None
