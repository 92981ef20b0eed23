from collections.abc import Iterator

from cuda_refactor.analysis.access import strip_copies
from cuda_refactor.analysis.allocations import runs_on_device
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.declarations import declare, remove_function
from cuda_refactor.findings.edit import Edit, indent_step, replace, replace_statement, surround
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.findings.requests import RemovalRequest
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program

from ..heap import remove_null_checks, remove_releases
from .array import Array, Stretch, read_array
from .fill import Fill, Slot, read_fill
from .reducers import Reducer, find_reducers
from .reduction import Reduction

NAME = "running-reduction"


def check(program: Program, function: Function) -> Iterator[Finding]:
    frame = Frame(program, function)
    for declaration in function.root.find(Kind.VARIABLE):
        if declaration.type.is_indexable and runs_on_device(declaration) and not function.has_goto:
            try:
                array = read_array(frame, declaration)
            except Obstacle:
                continue  # the heap rules explain these
            if array and (finding := _check_array(array)):
                yield finding


def _check_array(array: Array) -> Finding | None:
    """An array is a candidate if all that happens after its last store is reduction."""
    function, variable = array.frame.function, array.variable
    cleanup = remove_null_checks(variable, array.declaration) if array.allocation else []
    try:
        cleanup += remove_releases(array.frame.program, array.frees)
    except Obstacle:
        return None  # the heap rules explain these
    mentions = [use for use in function.mentions(variable) if not any(edit.span.covers(use.span) for edit in cleanup)]
    stores = [array.declaration] * bool(array.initial_values) + [use for use in mentions if array.is_write(use)]
    if not stores:
        return None
    last_store = stores[-1].statement.walk()[-1]
    reducers = list(find_reducers(array, stores[0], last_store))
    reduced = [mention for reducer in reducers for mention in reducer.mentions]
    filling = [mention for mention in mentions if mention not in reduced]
    if not reducers or len(reduced) != len(set(reduced)) or any(use.parent.kind is not Kind.INDEX for use in filling):
        return None
    block = stores[0].common_ancestor(reducers[0].place)
    for reducer in reducers:
        block = block.common_ancestor(reducer.place)
    if block.kind is not Kind.BLOCK or any(not block.contains(use) for use in filling + reduced):
        return None
    if filling and block.child_towards(filling[-1]).end > min(mention.index for mention in reduced):
        return None
    site, name = array.allocation.node if array.allocation else array.declaration, variable.name
    try:
        stretch = Stretch(array, block, block.child_towards(min(stores + filling, key=lambda node: node.index)))
        fix, doubts = _rewrite(stretch, [use.parent for use in filling], reducers)
    except Obstacle as obstacle:
        minor = Inapplicable(obstacle.reason, obstacle.span, obstacle.remedy)
        return declined(NAME, site, f"`{name}` is only reduced, but stays an array", minor)
    message = f"`{name}` is only reduced, so each element can go straight into the result"
    return fixable(NAME, site, message, Fix((*fix.edits, *cleanup), fix.requests), [array.doubt, *doubts])


def _rewrite(stretch: Stretch, elements: list[Node], reducers: list[Reducer]) -> tuple[Fix, list[str | None]]:
    array, program = stretch.array, stretch.array.frame.program
    _require_plain_stretch(stretch, reducers)
    fill = read_fill(stretch, elements)
    reductions = [reducer.reduction(fill) for reducer in reducers]
    _require_no_old_values(fill, reductions)
    before = [line for reduction in reductions for line in reduction.before_fill]
    removed = [node for reduction in reductions for node in reduction.moved]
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
        removed.append(array.declaration)
        edits += surround(stretch.first, before=before)
        edits += [edit for slot, lines in folds.items() for edit in _slot_edits(fill, slot, lines, drops_counter)]
    for reducer in reducers:
        for helper in program.targets(reducer.place).functions:
            uses = program.uses(helper)
            is_private = uses.is_closed and len(uses.declarations) == 1 and helper.source is array.frame.function.source
            if is_private and [call.span for call in uses.calls] == [reducer.place.span] and not helper.is_method:
                edits += remove_function(helper)
    return Fix(tuple(edits), (RemovalRequest(tuple(removed)),)), [reduction.doubt for reduction in reductions]


def _require_plain_stretch(stretch: Stretch, reducers: list[Reducer]) -> None:
    array, block = stretch.array, stretch.block
    end = max(block.child_towards(mention).span.end for reducer in reducers for mention in reducer.mentions)
    for span in array.frame.program.mentions(block.function).hidden(array.variable):
        raise Obstacle("it is also used in code that this build does not compile, or that has errors", span)
    if block.source.directives.branches_within(stretch.first.span.start, end) or block.parent.kind is Kind.SWITCH:
        raise Obstacle("an #if or a switch lies between its stores and its reduction", stretch.first)
    home = array.declaration.enclosing(Kind.LAMBDA)
    for mention in block.function.mentions(array.variable):
        if mention.enclosing(Kind.LAMBDA) is not home:
            raise Obstacle("it is used in a lambda", mention)


def _require_no_old_values(fill: Fill, reductions: list[Reduction]) -> None:
    """Reading an element that was never stored is an error, unless it is zeroed or left from an earlier pass."""
    array, block = fill.stretch.array, fill.stretch.block
    outer = [node for node in block.ancestors() if node.kind in LOOPS and not node.contains(array.declaration)]
    outlives_a_pass = bool(outer)
    if not array.is_zeroed and not outlives_a_pass:
        return
    for slot in fill.slots if outlives_a_pass else ():
        first = slot.elements[0].parent
        if (
            not first.is_op(Kind.ASSIGN, "=")
            or any(first[1].contains(element) for element in slot.elements)
            or array.is_zeroed
        ):
            raise Obstacle("an element may build on its value from an earlier pass", first)
    if not array.is_zeroed and fill.is_the_same_in(outer[-1]):
        return
    for reduction in reductions:
        seeds = [(reduction.seed.index,) * 2] if reduction.seed else []
        if not all(fill.covers(*ends) for ends in [(reduction.low.index, reduction.high.index), *seeds]):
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
    """The element becomes a variable of its own type, so that a store narrows as it did."""
    array, name, first, last = fill.stretch.array, _value_name(fill, slot), slot.statements[0], slot.statements[-1]
    subscript, declared = slot.elements[0][1], declare(array.element_text, name)
    after = fold + [f"{subscript.text};"] * (subscript.is_op(Kind.UNARY, "post++") and not drops_counter)
    edits = [replace(element, name) for element in slot.elements]
    before = [f"{declared} = {array.zero};"]
    is_self_free = not any(first.children and first[-1].contains(element) for element in slot.elements)
    if first.is_op(Kind.ASSIGN, "=") and first[0] is slot.elements[0] and is_self_free and first.outer == first.span:
        edits[0], before = replace(slot.elements[0], "const " * (len(slot.elements) == 1) + declared), []
    if first is last:
        return surround(first, before, after) + edits
    return surround(first, before=before) + edits + surround(last, after=after)
