"""Starts the accumulators before the fill, or at the element that seeds them, so that they run as they did."""

from cuda_refactor.analysis.flow.control import always_reaches
from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings.declarations import declare, specifiers
from cuda_refactor.findings.edit import remove_dead_statement, remove_statement, replace, replace_statement
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind, Variable

from .array import subscripts
from .helpers import helper_edit
from .moved_code import MovedCode
from .reduction import Index, Lines, Reduction, Seed
from .region import FusionRegion
from .stand_ins import doubts_about_outputs, name_stand_ins, require_unobserved
from .starts import Start, defaults, read_start, waiting_starts


def seed_of(code: MovedCode, region: FusionRegion, starts: list[Start], lines: Lines, has_default: bool) -> list[Seed]:
    """The one element that the starts use, if they use any."""
    body, traversal = code.body, code.body.traversal
    indices = [subscripts(element) for start in starts for element in body.elements(start.node)]
    set_earlier: dict[Node, Node] = {}
    for variable in code.kept:
        declaration = traversal.node.function.declaration(variable)
        given = [start.value for start in starts if start.target is variable and start.value]
        first = given[-1] if given else declaration.initialiser if declaration else None
        if first is None or traversal.frame.value(first) != traversal.frame.before_loop(variable, traversal.node):
            reason = f"it is not clear which element `{variable.name}` names at the start of this loop"
            raise Obstacle(reason, traversal.node, "set it just before the loop")
        indices.append([first])
        is_constant = traversal.frame.value(first).folded().constant is not None
        if not code.call and first.index < region.first.index and not is_constant:
            set_earlier[first] = next(node for node in traversal.nodes if node.names(variable))
    values = {tuple(traversal.frame.value(node).folded() for node in each) for each in indices}
    if len(values) > 1:
        reason = "the reduction starts from several elements that are not simply the first few"
        raise Obstacle(reason, indices[0][0], "start from the first alone")
    nodes = min(indices, key=lambda each: any(map(body.accumulators_in, each)), default=[])

    def text(index: Node) -> str:
        """An index that was worked out before the fill is read from its variable, and not worked out again."""
        if index not in set_earlier:
            return code.early_text(region, index)
        region.require_movable(set_earlier[index], code.place)
        return set_earlier[index].text

    return [Seed(value, lambda: tuple(map(text, nodes)), lines, has_default) for value in values]


def _several_seeds(code: MovedCode, waiting: dict[Start, Node], reduction: Reduction) -> list[Seed] | None:
    """For starts like `min(a[0], a[1])`. Each runs at the last element that it needs; variables keep the others."""
    body, frame, indices = code.body, code.body.traversal.frame, dict[Node, int]()
    for value in waiting.values():
        for element in body.elements(value):
            index = frame.value(element[1]).constant if element.kind is Kind.INDEX else None
            is_always_read = body.array_at(element) is body.array and always_reaches(frame.body, value, element)
            if index is None or not is_always_read:
                return None
            indices[element] = index
    lasts = {start: max(map(indices.__getitem__, body.elements(value)), default=-1) for start, value in waiting.items()}
    is_in_order = [0, *lasts.values()] == sorted([0, *lasts.values()]) and body.traversal.direction > 0
    if len(set(indices.values())) < 2 or not is_in_order or code.kept or body.array.rank > 1:
        return None
    holders = {}
    for start, value in waiting.items():
        for element in (element for element in body.elements(value) if indices[element] < lasts[start]):
            code.held[element] = holders[indices[element]] = body.array.own_name(f"at_{indices[element]}", code.place)
    reduction.before_fill += map(body.array.holder, holders.values())

    def seed(index: int) -> Seed:
        due = {start: value for start, value in waiting.items() if lasts[start] == index}

        def lines(_: Index, element: str) -> list[str]:
            own = [_assigned(code, start, code.text(value, (), element)) for start, value in due.items()]
            return [*own, f"{holders[index]} = {element};"] if index in holders else own

        return Seed((Poly(index),), lambda: (str(index),), lines, has_default=False)

    return [seed(index) for index in sorted(set(indices.values()))]


def start_early(code: MovedCode, region: FusionRegion, starts: list[Start], reduction: Reduction) -> None:
    for start in starts:
        _require_movable(code, region, start)
    stand_ins = name_stand_ins(code, region, starts)
    code.renames |= stand_ins
    firsts = {start.target: start for start in reversed(starts) if start.value and start.target in stand_ins}
    unset = [variable for variable in stand_ins if variable not in firsts]
    reduction.doubts += doubts_about_outputs(code, unset)
    reduction.before_fill += [_copy_in(code, region, variable) for variable in unset]
    for start in firsts.values():
        require_unobserved(code, region, start, starts)
    waiting = waiting_starts(code.body, starts)
    texts = defaults(code, waiting) | {s: code.text(s.value) for s in starts if s.value and s not in waiting}
    for start in starts:
        if start in firsts.values() or (start.node.variable and start.target not in stand_ins):
            reduction.before_fill.append(_declared(code, start, texts.get(start)))
        elif start in texts:
            reduction.before_fill.append(_assigned(code, start, texts[start]))

    def lines(_: Index, element: str) -> list[str]:
        seeded = [_assigned(code, start, code.text(value, (), element)) for start, value in waiting.items()]
        return seeded + [f"{name} = {element};" for name in code.kept.values()]

    has_default = all(code.body.array_at(value) and start in texts for start, value in waiting.items())
    reduction.seeds = _several_seeds(code, waiting, reduction) or seed_of(code, region, starts, lines, has_default)
    if code.call:
        reduction.edits.append(helper_edit(code, code.call))
        return
    for start in starts:
        if start in firsts.values() and start.value:  # it stays, so that other fixes can still edit its target
            is_braced = start.node.source.tokens.before(start.value.span.start).text == start.target.name
            reduction.edits.append(replace(start.value, " = " * is_braced + stand_ins[start.target]))
        elif start.node.kind is Kind.ASSIGN:
            reduction.edits.append(remove_statement(start.node))
        elif start.target not in stand_ins:
            reduction.removed.append(start.node)
    stores, loop = [code.write_back(variable) for variable in unset if _is_live(code, variable)], code.place
    reduction.edits.append(remove_dead_statement(loop) if firsts and not stores else replace_statement(loop, stores))


def _require_movable(code: MovedCode, region: FusionRegion, start: Start) -> None:
    body, value = code.body, start.value
    while value and (inner := read_start(body, value)):  # as in `low = high = a[0]`
        value = inner.value
    if value:
        for blocker in filter(None, [side_effect(region.frame.program, value), *body.counters_in(value)]):
            raise Obstacle("the first value cannot be worked out before the fill", blocker, "set it there")
        code.require_movable(region, value)


def _is_live(code: MovedCode, variable: Variable) -> bool:
    """Whether the value that it has before the loop, or after a pass, can be read."""
    traversal = code.body.traversal
    head = traversal.loops[0].condition if traversal.loops else traversal.node[1]
    is_hidden = traversal.frame.program.mentions(traversal.node.function).hidden(variable)
    return bool(
        variable in code.body.outputs or is_hidden or next_read(code.body.traversal.frame.program, variable, head)
    )


def _copy_in(code: MovedCode, region: FusionRegion, variable: Variable) -> str:
    """A stand-in that nothing sets starts from what it stands for, or from what a block around the loop gives that."""
    place, at = code.body.outputs.get(variable), code.place
    if code.call and place:
        raise Obstacle(f"the helper builds on `{place.text}` without setting it", place, "set it before the loop")
    value = place or next(node for node in code.body.traversal.nodes if node.names(variable))
    if not _is_live(code, variable):
        return _declared(code, Start(value, variable, None), None)
    for use in [node for node in region.before(at) if node.variable is variable][-1:]:
        start = read_start(code.body, use if use.kind is Kind.VARIABLE else use.statement)
        block = use.statement.parent
        is_on_the_way = block.kind is Kind.BLOCK and block.contains(at) and block.parent.kind is not Kind.SWITCH
        is_whole = start and start.target is variable and not start.field and is_on_the_way
        if start and start.value and is_whole and not side_effect(region.frame.program, start.value):
            value, at = start.value, start.node
    region.require_movable(value, at)
    return _declared(code, Start(at, variable, None), value.text)


def _declared(code: MovedCode, start: Start, value: str | None) -> str:
    array, type_, is_written = code.body.array, start.target.type, start.node.kind is Kind.VARIABLE
    is_written = is_written and type_.kind is not TypeKind.POINTER
    text = code.in_callers_terms(specifiers(start.node.parent) if is_written else type_.spelling)
    if "auto" in text.split():
        text = array.element_text if start.value and type_of(start.value) == array.element else type_.spelling
    is_deduced_later = text == "auto" and start.value is not None and start.value.kind is Kind.BINARY
    if start.value and is_deduced_later:
        text = f"decltype({code.text(start.value, (), array.zero)})"
    zero = "0" if type_.is_arithmetic or type_.kind is TypeKind.POINTER else text.removeprefix("struct ") + "()"
    return f"{declare(text, code.name_of(start.target))} = {value or zero};"


def _assigned(code: MovedCode, start: Start, value: str) -> str:
    return f"{code.text(start.field) if start.field else code.name_of(start.target)} = {value};"
