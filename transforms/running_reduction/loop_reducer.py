"""Turns a reducing loop, in the array's function or in a helper, into a `Reduction`. The loop's own text is reused."""

from dataclasses import dataclass
from functools import partial

from cuda_refactor.analysis.access import type_of, whole_use
from cuda_refactor.analysis.effects import side_effect
from cuda_refactor.analysis.expressing import expressed
from cuda_refactor.analysis.hidden_reads import hidden_reader
from cuda_refactor.analysis.liveness import next_read
from cuda_refactor.analysis.loops import CountedLoop
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.symbolic import Poly
from cuda_refactor.findings.declarations import declare
from cuda_refactor.findings.edit import remove_statement
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.types import TypeKind, Variable

from .fill import Fill
from .free_names import require_same_meanings
from .moved_code import MovedCode
from .outputs import name_outputs
from .reduction import End, Range, Reduction
from .seeding import Seeding
from .selection import ignores_order
from .slots import INT, flat, is_never_negative
from .sweep import Axis


@dataclass
class LoopReducer:
    code: MovedCode
    seeds: list[Node]
    """The declarations and assignments that give accumulators their first values after the fill has begun."""
    results: list[Node]
    """Each `array[best]` after the loop."""

    @property
    def place(self) -> Node:
        return self.code.call or self.code.body.sweep.node

    @property
    def parts(self) -> list[Node]:
        return [self.place] if self.code.call else [self.place, *self.seeds, *self.results]

    def reduction(self, fill: Fill) -> Reduction:
        code, body, sweep, array = self.code, self.code.body, self.code.body.sweep, self.code.body.array
        self._require_movable(fill)
        self._name_variables()
        reduction = Reduction(tuple(self._range(fill, axis) for axis in sweep.axes), code.step)
        if fill.direction != sweep.direction and not ignores_order(body):
            reason = "it is reduced in another order than it is filled, and the order shows in the result"
            raise Obstacle(reason, sweep.node)
        seeding = Seeding(code, fill.stretch, self.seeds, self.results, reduction)
        element = seeding.element()
        lead = flat([axis.first for axis in sweep.axes]) - flat(element[0]) if element else Poly(0)
        starts_first = element is None or (
            fill.direction == sweep.direction
            and is_never_negative(Ranges(sweep.frame, sweep.node), lead * sweep.direction)
        )
        (seeding.early if starts_first and seeding.is_steady else seeding.late)(element)
        reduction.before_fill += [f"{declare(array.element_text, name)} = {array.zero};" for name in code.kept.values()]
        for loop in sweep.loops if code.call is None else ():
            self._remove_counter(loop, reduction)
        if body.may_contract:
            doubt = "assumes that the last bits may change: the compiler can now fuse a multiplication into the sum"
            reduction.doubts.append(doubt)
        return reduction

    def _name_variables(self) -> None:
        code, body, array = self.code, self.code.body, self.code.body.array
        name_outputs(code, self.place)
        for element in body.elements(*body.sweep.statements) + self.results:
            if not body.is_current(element) and (index := element[1].variable):
                self._require_follows_counter(index)
                owner = (body.sweep.node.span, index.span, self.place.span)
                code.kept[index] = array.name(derived_name(index.name, "value"), owner)
        for temporary in body.temporaries:
            namesakes = [each for each in array.frame.function.variables if each.name == temporary.name]
            if temporary not in code.renames and len(namesakes) > 1:  # it could hide a name in the store's index
                code.renames[temporary] = array.name(temporary.name, temporary.span)

    def _require_follows_counter(self, index: Variable) -> None:
        """The element that an index names can be kept only if the index is always set to the current one."""
        body, limits, length = self.code.body, index.type.limits, self.code.body.array.lengths[0]
        count = length.folded().constant if length is not None else None
        holds_all = not limits or (index.type.size or 0) >= 4 or (count is not None and count - 1 <= limits[1])
        for update in (update for update in body.updates if update[0].names(index)):
            if not (update.is_op(Kind.ASSIGN, "=") and update[1].names(body.sweep.counter) and holds_all):
                raise Obstacle("an index into the array is set to something other than the current one", update)

    def _require_movable(self, fill: Fill) -> None:
        sweep, stretch = self.code.body.sweep, fill.stretch
        if self.code.call is None and sweep.node.parent is not stretch.block:
            raise Obstacle("the reduction is not in the block that fills the array", sweep.node)
        if not all(self.code.is_steady(stretch, statement) for statement in sweep.statements):
            raise Obstacle("the reduction uses a value that is not yet known at the stores", sweep.node)
        require_same_meanings(self.code, stretch, [self.place] if self.code.call else [self.place, *self.seeds])
        for use in map(whole_use, self.code.body.elements(*sweep.statements, *self.seeds)):
            if use.parent.is_op(Kind.UNARY, "&") or type_of(use).kind is TypeKind.ARRAY:
                raise Obstacle("the reduction takes an element's address", use)
        for variable in (*self.code.body.accumulators, *sweep.counters):
            if reader := hidden_reader(sweep.frame.program, variable, sweep.node):
                raise Obstacle(f"`{variable.name}` can also be read through a reference or a lambda", reader)
        for loop in sweep.loops:
            declaration = sweep.node.function.declaration(loop.variable)
            is_own = self.code.call or (declaration and sweep.node.contains(declaration))
            if not is_own and (reader := next_read(loop.variable, loop.condition, [sweep.node])):
                raise Obstacle(f"`{loop.variable.name}` is read after the reducing loop", reader)
            if not _only_counts(self.code, loop):
                raise Obstacle("the reducing loop's header does more than count", loop.node)

    def _remove_counter(self, loop: CountedLoop, reduction: Reduction) -> None:
        """A counter that is declared apart goes too, if only the loop used it."""
        function, frame = loop.node.function, self.code.body.sweep.frame
        declaration, start = function.declaration(loop.variable), _start(loop)
        own = [self.place] + ([start.parent] if start and start.parent.kind is Kind.ASSIGN else [])
        if declaration is None or self.place.contains(declaration) or declaration.parent.kind is not Kind.DECLARATION:
            return
        is_unused = all(any(part.contains(use) for part in own) for use in function.mentions(loop.variable))
        is_pure = not any(side_effect(frame.program, node) for node in (*declaration.children, *filter(None, [start])))
        if is_unused and is_pure and not frame.program.mentions(function).hidden(loop.variable):
            reduction.removed.append(declaration)
            reduction.edits += [remove_statement(part) for part in own if not self.place.contains(part)]

    def _range(self, fill: Fill, axis: Axis) -> Range:
        loop, direction = axis.loop, self.code.body.sweep.direction
        start = End(axis.first, partial(self._start_test, fill, axis, ">=" if direction > 0 else "<="))
        end = End(axis.last, partial(self._end_test, fill, axis, "<" if direction > 0 else ">"))
        low, high = (start, end)[::direction]
        ends_at_counter = bool(loop and direction > 0 and fill.is_final_count(self.code.in_caller(loop.limit)))
        ends_at_counter &= not (loop and (type_of(loop.limit).size or 4) < 4)  # a helper's parameter may narrow it
        return Range(low, high, loop.variable.type if loop else INT, ends_at_counter)

    def _start_test(self, fill: Fill, axis: Axis, operator: str, index: str) -> str:
        start = _start(axis.loop) if axis.loop else None
        if axis.loop and start:
            return f"{index} {operator} {self.code.early_bound(fill.stretch, start, axis.loop.variable)}"
        return f"{index} {operator} {parenthesised(self._known_text(fill, axis.first))}"

    def _end_test(self, fill: Fill, axis: Axis, operator: str, index: str) -> str:
        if axis.loop is None:
            return f"{index} {operator}= {parenthesised(self._known_text(fill, axis.last))}"
        limit = self.code.early_bound(fill.stretch, axis.loop.limit, axis.loop.variable)
        if axis.loop.condition.op == "!=":
            return f"{index} {operator} {limit}"
        indices = tuple(index for _ in self.code.body.sweep.axes)
        return self.code.text(axis.loop.condition, indices)

    def _known_text(self, fill: Fill, value: Poly) -> str:
        frame = fill.stretch.array.frame
        texts = {expressed(frame, value, at) for at in (fill.stretch.first, *(s.statements[-1] for s in fill.slots))}
        if len(texts) > 1 or None in texts:
            raise Obstacle("the range that is reduced is not yet known at the stores", self.place)
        return str(texts.pop())


def _start(loop: CountedLoop) -> Node | None:
    """The counter's first value: in the header, or in the statement just before the loop."""
    node = loop.node
    has_own = node.kind is Kind.FOR and node[0].kind is not Kind.EMPTY
    if not has_own and (node.parent.kind is not Kind.BLOCK or not node.position):
        return None
    statement = node[0] if has_own else node.parent[node.position - 1]
    if statement.is_op(Kind.ASSIGN, "="):
        return statement[1] if statement[0].names(loop.variable) else None
    declared = statement.children if statement.kind is Kind.DECLARATION else []
    return next((each.initialiser for each in declared if each.variable is loop.variable), None)


def _only_counts(code: MovedCode, loop: CountedLoop) -> bool:
    node, start = loop.node, _start(loop)
    if side_effect(code.body.sweep.frame.program, loop.condition):
        return False
    if node.kind is not Kind.FOR:
        return True
    is_plain_start = start is not None and len(node[0].find(Kind.VARIABLE, Kind.ASSIGN)) == 1
    is_plain_start = is_plain_start and not (start and side_effect(code.body.sweep.frame.program, start))
    return node[2].kind is not Kind.BINARY and (node[0].kind is Kind.EMPTY or is_plain_start)
