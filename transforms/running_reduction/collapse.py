"""The fix: each element becomes a variable, and the reducers run on it as soon as it has its value."""

from cuda_refactor.analysis.access import strip_copies
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.declarations import declare, remove_function
from cuda_refactor.findings.edit import Edit, indent_step, replace, replace_statement, surround
from cuda_refactor.findings.finding import Fix
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.program.names import words

from .array import Array, base_of
from .fill import Fill, read_fill
from .moved_code import value_name
from .reducers import Reducer
from .reduction import Reduction
from .slots import Slot
from .stretch import Stretch


def collapse(stretch: Stretch, elements: list[Node], reducers: list[Reducer]) -> tuple[Fix, list[str | None]]:
    array, program, arrays = stretch.array, stretch.array.frame.program, (stretch.array, *stretch.companions)
    _require_plain_stretch(stretch, reducers)
    fill = read_fill(stretch, elements)
    _require_stored_together(fill)
    reductions = [reducer.reduction(fill) for reducer in reducers]
    _require_no_old_values(fill, reductions)
    before = [line for reduction in reductions for line in reduction.before_fill]
    removed = [node for reduction in reductions for node in reduction.removed]
    edits = [edit for reduction in reductions for edit in reduction.edits]
    if array.initial_values:
        if len(stretch.first.children) > 1:
            raise Obstacle("it is initialised together with other variables", stretch.first, "declare it on its own")
        lines = [line for slot in fill.slots for line in _listed_value(fill, slot, reductions)]
        edits.append(replace_statement(stretch.first, before + lines))
    else:
        folds = {slot: _fold(fill, slot, reductions) for slot in fill.slots}
        drops_counter = _counter_is_needless(fill, folds)
        if drops_counter and fill.counter:
            removed += filter(None, [array.frame.function.declaration(fill.counter)])
        removed += [each.declaration for each in arrays]
        edits += surround(stretch.first, before=before)
        edits += [edit for slot, lines in folds.items() for edit in _slot_edits(fill, slot, lines, drops_counter)]
    for reducer in reducers:
        for helper in program.targets(reducer.place).functions:
            uses = program.uses(helper)
            is_private = uses.is_closed and len(uses.declarations) == 1 and helper.source is array.frame.function.source
            if is_private and [call.span for call in uses.calls] == [reducer.place.span] and not helper.is_method:
                edits += remove_function(helper)
    edits += [edit for each in arrays for edit in each.cleanup]
    doubts = [each.doubt for each in arrays] + [doubt for reduction in reductions for doubt in reduction.doubts]
    return Fix(tuple(edits), (RemovalRequest(tuple(removed)),)), doubts


def _require_plain_stretch(stretch: Stretch, reducers: list[Reducer]) -> None:
    block = stretch.block
    end = max(block.child_towards(part).span.end for each in reducers for part in each.parts if block.contains(part))
    if block.source.directives.branches_within(stretch.first.span.start, end) or block.parent.kind is Kind.SWITCH:
        raise Obstacle("an #if or a switch lies between its stores and its reduction", stretch.first)
    for array in (stretch.array, *stretch.companions):
        for span in array.frame.program.mentions(block.function).hidden(array.variable):
            raise Obstacle("it is also used in code that this build does not compile, or that has errors", span)
        for mention in block.function.mentions(array.variable):
            if mention.enclosing(Kind.LAMBDA) is not array.declaration.enclosing(Kind.LAMBDA):
                raise Obstacle("it is used in a lambda", mention)


def _require_stored_together(fill: Fill) -> None:
    """Arrays that are reduced together get one plain store each, side by side."""
    stretch, slot = fill.stretch, fill.slots[0]
    arrays = (stretch.array, *stretch.companions)
    stores = [
        each for each in slot.elements if each.parent in slot.statements and each.parent.op == "=" and not each.position
    ]
    is_plain = len(fill.slots) == 1 and len(stores) == len(arrays) and not any(each.has_first_value for each in arrays)
    for companion in stretch.companions:
        firsts = (
            [next(each for each in slot.elements if base_of(each).names(array.variable)) for array in arrays]
            if is_plain
            else []
        )
        if not is_plain or set(firsts) != set(stores):
            raise Obstacle(
                f"`{companion.variable.name}` is reduced with it, but is not stored beside it", companion.site
            )


def _require_no_old_values(fill: Fill, reductions: list[Reduction]) -> None:
    """Reading an element that was never stored is an error, unless it is preset or left from an earlier pass."""
    array, block, preset = fill.stretch.array, fill.stretch.block, fill.stretch.array.preset
    births = [preset.statement if preset else array.site, *(each.site for each in fill.stretch.companions)]
    outer = [node for node in block.ancestors() if node.kind in LOOPS and not all(map(node.contains, births))]
    if not array.has_first_value and not outer:
        return
    for slot in fill.slots:
        first = slot.elements[0].parent
        is_fresh = first.is_op(Kind.ASSIGN, "=") and not any(first[1].contains(element) for element in slot.elements)
        if outer and (not is_fresh or array.has_first_value):
            raise Obstacle("an element may build on its value from an earlier pass", first)
        if preset and not (
            preset.statement.parent.contains(block) and fill.ranges(slot).proves(preset.last - slot.index)
        ):
            raise Obstacle("not every element that is stored is sure to be set beforehand", preset.statement)
    if not array.has_first_value and fill.is_the_same_in(outer[-1]):
        return
    for reduction in reductions:
        wanted = [(each.low.index, each.high.index) for each in reduction.ranges]
        wanted += [(index, index) for index in reduction.seed.index] if reduction.seed else []
        if len(array.lengths) > 1 or not all(fill.covers(*ends) for ends in wanted):
            raise Obstacle("the reduction may read elements that this pass does not store", fill.stretch.first)


def _value_name(fill: Fill, slot: Slot) -> str:
    """Slots in separate blocks can share a name."""
    block = slot.statements[0].parent
    is_alone = all(other is slot or not block.contains(other.statements[0]) for other in fill.slots)
    return fill.stretch.array.name("value", "value" if is_alone else slot.elements[0].span)


def _fold(fill: Fill, slot: Slot, reductions: list[Reduction]) -> list[str]:
    step = indent_step(fill.stretch.block.function)
    return [line for reduction in reductions for line in reduction.lines(fill, slot, _value_name(fill, slot), step)]


def _listed_value(fill: Fill, slot: Slot, reductions: list[Reduction]) -> list[str]:
    value = strip_copies(slot.elements[0])
    if not value.exact:
        raise Obstacle("its initial values come from a macro", value)
    declared = declare(fill.stretch.array.element_text, _value_name(fill, slot))
    return [f"const {declared} = {value.text};", *_fold(fill, slot, reductions)]


def _counter_is_needless(fill: Fill, folds: dict[Slot, list[str]]) -> bool:
    counter, function = fill.counter, fill.stretch.block.function
    declaration = function.declaration(counter) if counter else None
    if counter is None or declaration is None or declaration.parent.parent.kind is not Kind.BLOCK:
        return False
    own = {slot.elements[0][1][0] for slot in fill.slots if slot.elements[0][1].kind is Kind.UNARY}
    is_named = any(counter.name in words(line) for lines in folds.values() for line in lines)
    is_hidden = fill.stretch.array.frame.program.mentions(function).hidden(counter)
    return not is_named and not is_hidden and own == set(function.mentions(counter)) and not declaration.find(Kind.CALL)


def _slot_edits(fill: Fill, slot: Slot, fold: list[str], drops_counter: bool) -> list[Edit]:
    first, last, subscript = slot.statements[0], slot.statements[-1], slot.elements[0][1]
    after = fold + [f"{subscript.text};"] * (subscript.is_op(Kind.UNARY, "post++") and not drops_counter)
    before, edits = _as_variable(fill.stretch.array, slot, _value_name(fill, slot))
    for companion in fill.stretch.companions:
        declarations, replacements = _as_variable(companion, slot, value_name(companion))
        before, edits = before + declarations, edits + replacements
    if first is last:
        return surround(first, before, after) + edits
    return surround(first, before=before) + edits + surround(last, after=after)


def _as_variable(array: Array, slot: Slot, name: str) -> tuple[list[str], list[Edit]]:
    """The element becomes a variable of its own type, so that a store narrows as it did."""
    first, *others = [element for element in slot.elements if base_of(element).names(array.variable)]
    store, declared = first.parent, declare(array.element_text, name)
    edits = [replace(element, name) for element in others]
    is_plain_store = store in slot.statements and store.is_op(Kind.ASSIGN, "=") and store[0] is first
    if is_plain_store and store.outer == store.span and not any(map(store.contains, others)):
        return [], [replace(first, "const " * (not others) + declared), *edits]
    return [f"{declared} = {array.preset.text if array.preset else array.zero};"], [replace(first, name), *edits]
