"""The fix: each element becomes a variable, and the reducers run on it as soon as it has its value."""

from itertools import chain

from cuda_refactor.analysis.memory.access import Access, access
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.declarations import declare, remove_function
from cuda_refactor.findings.edit import Edit, remove_statement, replace, replace_statement, require_exact, surround
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import strip_copies
from cuda_refactor.program.names import words

from .array import Array
from .fill import Fill
from .moved_code import companion_value
from .reduction import Reducer, Reduction
from .region import FusionRegion
from .slots import Slot


def replace_by_scalars(
    fill: Fill, reducers: list[Reducer], reductions: list[Reduction], steps: dict[Slot, list[str]]
) -> Fix:
    """`steps` has the statements that follow each slot."""
    region, cursor = fill.region, fill.region.array.cursor
    hoisted = sorted(region.hoisted, key=lambda statement: statement.index)
    before = [each.text for each in hoisted] + [line for reduction in reductions for line in reduction.before_fill]
    edits = [edit for reduction in reductions for edit in reduction.edits] + list(map(remove_statement, hoisted))
    removed = [node for reduction in reductions for node in reduction.removed]
    written = set(words(" ".join(chain(before, *steps.values(), (edit.text for edit in edits)))))
    counter = _needless_counter(fill, edits, written)
    if cursor and not counter:
        if region.array.variable.name in written and cursor.variable.name in written:
            raise Obstacle("the reduction needs a distance between pointers", cursor.declaration, "count in an integer")
        before.append(f"ptrdiff_t {cursor.variable.name} = 0;")
        edits += [replace(each, cursor.variable.name) for each in cursor.distances if not _is_edited(each, edits)]
    if region.array.initial_values:
        edits.append(_as_list(fill, before, steps))
    else:
        edits = _in_place(fill, before, steps, keeps_counter=not counter) + edits
        removed += [array.declaration for array in region.arrays]
        removed += filter(None, [cursor.declaration if cursor else counter])
    edits += [edit for reducer in reducers for edit in _remove_helper(region, reducer.parts[0])]
    edits += [edit for array in region.arrays for edit in array.cleanup]
    return Fix(tuple(edits), (RemovalRequest(tuple(removed)),))


def value_name(fill: Fill, slot: Slot) -> str:
    """Slots in separate blocks can share a name."""
    statement = slot.statements[0]
    scope = statement.parent if statement.parent.kind is Kind.BLOCK else statement
    is_alone = all(other is slot or not scope.contains(other.statements[0]) for other in fill.slots)
    return fill.region.array.name("value", "value" if is_alone else slot.elements[0].span)


def _as_list(fill: Fill, before: list[str], steps: dict[Slot, list[str]]) -> Edit:
    lines = list(before)
    for slot, lines_after in steps.items():
        require_exact(value := strip_copies(slot.elements[0]))
        lines += [f"{_declared(fill.region.array, value_name(fill, slot), True)} = {value.text};", *lines_after]
    return replace_statement(fill.region.first, lines)


def _in_place(fill: Fill, before: list[str], steps: dict[Slot, list[str]], *, keeps_counter: bool) -> list[Edit]:
    region, edits = fill.region, list[Edit]()
    around: dict[Node, tuple[list[str], list[str]]] = {region.first: (before, [])}
    for slot, lines_after in steps.items():
        for array in region.arrays:
            name = value_name(fill, slot) if array is region.array else companion_value(array)
            first, *others = slot.elements_of(array)
            store = first.parent
            is_plain = store in slot.statements and store.op == "=" and store[0] is first and store.outer == store.span
            if is_plain and not any(map(store.contains, others)):
                edits.append(replace(first, _declared(array, name, not others)))
            else:
                around.setdefault(slot.statements[0], ([], []))[0].append(array.holder(name))
                edits.append(replace(first, name))
            edits += [replace(element, name) for element in others]
        increment = [f"{slot.step.text};"] if slot.step and keeps_counter else []
        around.setdefault(slot.statements[-1], ([], []))[1].extend(lines_after + increment)
    return edits + [edit for statement, lines in around.items() for edit in surround(statement, *lines)]


def _declared(array: Array, name: str, is_final: bool) -> str:
    """The variable has the element's type, so that a store narrows as it did."""
    elements = filter(None, map(array.element_at, array.mentions))
    is_bound = any(access(array.frame.program, element) is Access.ALIAS for element in elements)
    return "const " * (is_final and not is_bound) + declare(array.element_text, name)


def _is_edited(node: Node, edits: list[Edit]) -> bool:
    return any(edit.span.covers(node.span) for edit in edits)


def _needless_counter(fill: Fill, edits: list[Edit], written: set[str]) -> Node | None:
    """Its declaration, if only the subscripts and the reducers used it, and it is not among the `written` words."""
    counter, function, program = fill.counter, fill.region.block.function, fill.region.frame.program
    declaration = function.declaration(counter) if counter else None
    if counter is None or declaration is None or declaration.parent.parent.kind is not Kind.BLOCK:
        return None
    uses = [use for use in function.mentions(counter) if not any(each.contains(use) for each in fill.region.elements)]
    is_used = counter.name in written or not all(_is_edited(use, edits) for use in uses)
    is_needed = is_used or program.mentions(function).hidden(counter) or side_effect(program, declaration)
    return None if is_needed else declaration


def _remove_helper(region: FusionRegion, call: Node) -> list[Edit]:
    """If this call was its only use."""
    program = region.frame.program
    for helper in program.targets(call).functions if call.kind is Kind.CALL else ():
        uses = program.uses(helper)
        is_private = uses.is_closed and len(uses.declarations) == 1 and helper.source is call.source
        if is_private and [each.span for each in uses.calls] == [call.span] and not helper.is_method:
            return remove_function(helper)
    return []
