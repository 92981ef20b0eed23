"""The reducers will run only at the stores, so the elements that are not stored must not matter."""

from collections.abc import Sequence
from itertools import product

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.control import always_reaches, is_assigned_first, jumps_out
from cuda_refactor.analysis.flow.guards import guards
from cuda_refactor.analysis.flow.loops import CountedLoop, counted_loop, dense_span, is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import JUMPS, LOOPS, Kind, Node
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from .fill import Fill, increments
from .headers import reaches_its_limit
from .loop_body import LoopBody
from .reduction import Reducer, Reduction
from .slots import Slot

Box = Sequence[tuple[Poly, Poly]]
"""The lowest and the highest subscript in each dimension."""


def require_nothing_missed(fill: Fill, reducer: Reducer, reduction: Reduction) -> None:
    """An element that was never stored cannot be read. But it may be preset, left from an earlier pass, or skipped."""
    region, at = fill.region, min(reducer.parts, key=lambda node: node.index)
    passes = [loop for loop in region.block.ancestors() if loop.kind in LOOPS]
    passes = [loop for loop in passes if not all(loop.contains(array.site) for array in region.arrays)]
    is_preset = any(array.preset for array in region.arrays)
    reads_zeroes = any(array.allocation for array in region.arrays)  # as code may rely on a fresh heap to hold
    reduced = [(each.low.index, each.high.index) for each in reduction.ranges]
    boxes = [(reduced, is_preset or reads_zeroes or reducer.acts_alone)]
    boxes += [
        ([(index, index) for index in seed.index], is_preset and not seed.has_default) for seed in reduction.seeds
    ]
    for box, matters in boxes:
        is_stale = box and passes and not _is_the_same_in(fill, passes[-1], box)
        if box and (matters or is_stale) and not _is_stored(fill, box, at, not reducer.acts_alone):
            has_value = is_stale or is_preset or reads_zeroes
            fault = "may read a preset or older value in" if has_value else "can change a result even at"
            remedy = "store every element that is reduced, or reduce only those that are stored"
            raise Obstacle(f"the reduction {fault} an element that the fill may not store", reducer.parts[0], remedy)


def require_known_starts(fill: Fill) -> None:
    """A slot starts from the preset, if any. It must not see what an earlier pass has left."""
    region = fill.region
    for array, slot in product(region.arrays, fill.slots if region.elements else ()):
        preset, elements = array.preset, slot.elements_of(array)
        birth, is_fresh = (
            preset.statement if preset else array.site,
            is_assigned_first(region.frame.body, slot.statements, elements),
        )
        if not is_fresh and any(loop.kind in LOOPS and not loop.contains(birth) for loop in region.block.ancestors()):
            reason = "this element may keep its value from an earlier pass"
            raise Obstacle(reason, elements[0], "declare the array inside the loop")
        is_set = is_fresh or not preset or preset.last is None or fill.ranges(slot).proves(preset.last - slot.index)
        if preset and not (is_set and birth.statement.parent.contains(region.block)):
            raise Obstacle("not every element is sure to be set here first", birth, "set them all, unconditionally")


def _nest(fill: Fill, slot: Slot) -> list[CountedLoop] | None:
    """The loops around a slot, outermost first, if it runs in all their passes."""
    region = fill.region
    above = [node for node in slot.statements[0].ancestors() if region.block.contains(node)]
    loops = [counted_loop(region.frame, loop) for loop in reversed(slot.loops)]
    is_certain = all(
        node.kind is Kind.BLOCK or (node.kind in LOOPS and not jumps_out(region.frame.body, [node[-1]]))
        for node in above
    )
    whole = [loop for loop in loops if loop and reaches_its_limit(region.frame, loop)]
    return whole if is_certain and len(whole) == len(loops) else None


def _is_the_same_in(fill: Fill, outer: Node, wanted: Box) -> bool:
    """Whether every pass of a loop around the fill stores the same elements, in the row that it reduces."""
    for slot in fill.slots:
        nest = _nest(fill, slot)
        if nest is None:
            return False
        values = [each.value for each, ends in zip(slot.subscripts, wanted, strict=True) if {*ends} != {each.value}]
        values += [value for loop in nest for value in (loop.first, loop.last, loop.step)]
        atoms = {atom for value in values for atom in value.leaves()} - {loop.counter for loop in nest}
        if not all(is_invariant(atom.poly, outer) for atom in atoms):
            return False
    return True


def _box(fill: Fill, slot: Slot) -> Box | None:
    nest = _nest(fill, slot)
    if nest is None:
        return None
    shares = [[loop for loop in nest if loop.counter in each.value.atoms] for each in slot.subscripts]
    spans = [dense_span(each.value, own) for each, own in zip(slot.subscripts, shares, strict=True)]
    box = [(span[0], span[1]) for span in spans if span]
    is_fixed = all(is_invariant(end, loop.node) for ends in box for end in ends for loop in nest[:1])
    is_shared_out = sorted(loop.node.index for own in shares for loop in own) == [loop.node.index for loop in nest]
    return box if all(spans) and is_fixed and is_shared_out else None


def _counted_box(fill: Fill, at: Node) -> Box | None:
    """From the counter's first value to its last, if each increment comes with a store."""
    region, counter, count = fill.region, fill.counter, fill.final_count(at)
    steps = increments(region, counter, at) if counter else None
    if not counter or count is None or not steps or len(steps) != len(fill.slots):
        return None
    for slot, step in zip(fill.slots, steps, strict=True):
        is_beside = step.parent is slot.statements[0].parent and step.parent.kind is Kind.BLOCK
        if step is not slot.step and not is_beside:
            return None
    is_loop = region.first in region.frame.body.loops
    first = (
        region.frame.before_loop(counter, region.first) if is_loop else region.frame.variable(counter, (), region.first)
    )
    return [(region.array.as_index(first), count - 1)]


def _is_stored(fill: Fill, wanted: Box, at: Node, is_in_bounds: bool) -> bool:
    """The boxes that are sure to be stored must span each row, and follow one another along the last dimension."""
    ranges, lengths = Ranges(fill.region.frame, at), fill.region.array.lengths
    ranges.facts += [size - 1 - high for (_, high), size in zip(wanted, lengths, strict=True) if size and is_in_bounds]
    for stored in ([_counted_box(fill, at)], [_box(fill, slot) for slot in fill.slots[:: fill.direction or 1]]):
        *rows, (reached, highest) = wanted
        for *own_rows, (first, last) in filter(None, stored):
            gaps = [gap for (low, high), (a, b) in zip(rows, own_rows, strict=True) for gap in (low - a, b - high)]
            if all(map(ranges.proves, gaps)) and (ranges.proves(reached - first) or ranges.proves(-first)):
                reached = last + 1
        if ranges.proves(reached - 1 - highest):
            return True
    return False


def acts_alone(body: LoopBody) -> bool:
    """Whether a pass can change a result, or end the loop, without using its element."""
    nodes, program = body.traversal.nodes, body.traversal.frame.program
    sources = list(filter(body.is_current, nodes))

    def uses_element(code: Node) -> bool:
        return any(code.contains(each) and _counts_in(program, each, code) for each in sources)

    for copy in (node for node in nodes if node.kind is Kind.VARIABLE and uses_element(node)):
        sources += [use for use in nodes if use.names(copy.variable)]
    can_leave = any(node.kind in JUMPS for node in nodes)
    for action in (*body.updates, *body.breaks):
        certain = [each for each in nodes if each.parent.kind is Kind.BLOCK and each.parent.contains(action)]
        certain = [e for e in certain if e.kind is not Kind.DECLARATION and (e.end <= action.index or not can_leave)]
        if not any(map(uses_element, [action, *certain, *(guard.condition for guard in guards(program, action))])):
            return True
    return False


def _counts_in(program: Program, operand: Node, code: Node) -> bool:
    """Whether `code` always uses the value: no test, mask or callee can leave it out."""
    for part in (part for part in (operand, *operand.ancestors()) if part is not code and code.contains(part)):
        user = part.parent
        if user.is_op(Kind.BINARY, "*", "&") and user[1 - part.position].type.kind is TypeKind.BOOL:
            return False
        for callee in program.targets(user).functions if user.kind is Kind.CALL and part in user.arguments else ():
            uses = [
                use for each in callee.parameters[user.arguments.index(part) :][:1] for use in callee.mentions(each)
            ]
            if not any(always_reaches(body_of(program, callee), callee.body, use) for use in uses):
                return False
    return always_reaches(body_of(program, code.function), code, operand)
