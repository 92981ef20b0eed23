"""The fix: each element becomes a variable, and the reducers run on it as soon as it has its value."""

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

from .array import Array, Needed
from .coverage import require_known_starts, require_nothing_missed
from .fill import Fill, read_fill
from .moved_code import value_name
from .reduction import Reducer, Reduction
from .region import FusionRegion
from .slots import Slot
from .visibility import require_in_sight


def collapse(region: FusionRegion, reducers: list[Reducer]) -> tuple[Fix, list[str | None]]:
    arrays = region.arrays
    require_in_sight(region, [part for reducer in reducers for part in reducer.parts] or [region.first])
    fill = read_fill(region, any(array.preset for array in arrays) or any(each.acts_alone for each in reducers))
    if len(arrays) > 1 and (len(fill.slots) > 1 or not all(map(fill.slots[0].elements_of, arrays))):
        reason = f"`{arrays[1].variable.name}` is reduced with it, but is not stored beside it"
        raise Obstacle(reason, arrays[1].site, "store both in one place")
    require_known_starts(fill)
    reductions, folds = list[Reduction](), {slot: list[str]() for slot in fill.slots}
    for reducer in reducers:
        try:
            reductions.append(reduction := reducer.reduction(fill))
            require_nothing_missed(fill, reducer, reduction)
            for slot, lines in folds.items():
                lines += reduction.lines(fill, slot, _value_name(fill, slot), reducer.parts[0])
        except Obstacle as obstacle:  # a second pass usually builds on the result of the first
            raise obstacle if reducer is reducers[0] else Needed(obstacle.reason) from None
    hoisted = sorted(region.hoisted, key=lambda statement: statement.index)
    before = [each.text for each in hoisted] + [line for reduction in reductions for line in reduction.before_fill]
    edits, removed = (_as_list if region.array.initial_values else _in_place)(fill, before, folds)
    edits += [edit for reducer in reducers for edit in _remove_helper(region, reducer.parts[0])]
    edits += [edit for array in arrays for edit in array.cleanup] + list(map(remove_statement, hoisted))
    doubts = [array.doubt for array in arrays]
    for each in reductions:
        edits, removed, doubts = edits + each.edits, removed + each.removed, [*doubts, *each.doubts]
    return Fix(tuple(edits), (RemovalRequest(tuple(removed)),)), doubts


def _value_name(fill: Fill, slot: Slot) -> str:
    """Slots in separate blocks can share a name."""
    statement = slot.statements[0]
    scope = statement.parent if statement.parent.kind is Kind.BLOCK else statement
    is_alone = all(other is slot or not scope.contains(other.statements[0]) for other in fill.slots)
    return fill.region.array.name("value", "value" if is_alone else slot.elements[0].span)


def _as_list(fill: Fill, before: list[str], folds: dict[Slot, list[str]]) -> tuple[list[Edit], list[Node]]:
    lines = list(before)
    for slot, fold in folds.items():
        require_exact(value := strip_copies(slot.elements[0]))
        lines += [f"{_declared(fill.region.array, _value_name(fill, slot), True)} = {value.text};", *fold]
    return [replace_statement(fill.region.first, lines)], []


def _in_place(fill: Fill, before: list[str], folds: dict[Slot, list[str]]) -> tuple[list[Edit], list[Node]]:
    """The edits of the fill, and the declarations that go."""
    region, counter, edits = fill.region, _needless_counter(fill, folds), list[Edit]()
    around: dict[Node, tuple[list[str], list[str]]] = {region.first: (before, [])}
    for slot, fold in folds.items():
        for array in region.arrays:
            name = _value_name(fill, slot) if array is region.array else value_name(array)
            first, *others = slot.elements_of(array)
            store = first.parent
            is_plain = store in slot.statements and store.op == "=" and store[0] is first and store.outer == store.span
            if is_plain and not any(map(store.contains, others)):
                edits.append(replace(first, _declared(array, name, not others)))
            else:
                around.setdefault(slot.statements[0], ([], []))[0].append(array.holder(name))
                edits.append(replace(first, name))
            edits += [replace(element, name) for element in others]
        steps = [f"{slot.step.text};"] if slot.step and not counter else []
        around.setdefault(slot.statements[-1], ([], []))[1].extend(fold + steps)
    edits += [edit for statement, lines in around.items() for edit in surround(statement, *lines)]
    return edits, [array.declaration for array in region.arrays] + ([counter] if counter else [])


def _declared(array: Array, name: str, is_final: bool) -> str:
    """The variable has the element's type, so that a store narrows as it did."""
    elements = filter(None, map(array.element_at, array.mentions))
    is_bound = any(access(array.frame.program, element) is Access.ALIAS for element in elements)
    return "const " * (is_final and not is_bound) + declare(array.element_text, name)


def _needless_counter(fill: Fill, folds: dict[Slot, list[str]]) -> Node | None:
    """Its declaration, if only the subscripts used it."""
    counter, function, program = fill.counter, fill.region.block.function, fill.region.frame.program
    declaration = function.declaration(counter) if counter else None
    if counter is None or declaration is None or declaration.parent.parent.kind is not Kind.BLOCK:
        return None
    is_used = any(not any(each.contains(use) for each in fill.region.elements) for use in function.mentions(counter))
    is_named = any(counter.name in words(line) for lines in folds.values() for line in lines)
    is_needed = is_used or is_named or program.mentions(function).hidden(counter) or side_effect(program, declaration)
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
