"""Turns a reducing loop, in the array's function or in a helper, into a `Reduction`. The loop's own text is reused."""

from dataclasses import dataclass, replace
from functools import partial

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.flow.loops import CountedLoop
from cuda_refactor.analysis.flow.running import code_run_by
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.hidden_reads import hidden_reader, is_held
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.expressing import expressed
from cuda_refactor.analysis.source.render import parenthesised
from cuda_refactor.analysis.values.symbolic import Poly
from cuda_refactor.findings import edit
from cuda_refactor.findings.naming import derived_name
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import strip_casts, type_of, whole_use
from cuda_refactor.model.types import INT, Type, TypeKind, Variable

from .array import Needed
from .coverage import acts_alone
from .fill import Fill
from .headers import only_counts, start_of
from .moved_code import MovedCode
from .reduction import End, Range, Reduction, require_order
from .region import FusionRegion
from .seeding import start_early
from .selection import ignores_order, start_late
from .slots import flat, is_never_negative
from .starts import Start
from .traversal import Axis
from .visibility import require_same_meanings


@dataclass
class LoopReducer:
    code: MovedCode
    starts: list[Start]
    """Those that come after the fill has begun."""
    results: list[Node]
    """Each `array[best]` after the loop."""

    @property
    def parts(self) -> list[Node]:
        return [self.code.call] if self.code.call else [self.code.place, *self._seeds, *self.results]

    @property
    def _seeds(self) -> list[Node]:
        return [start.node for start in self.starts]

    @property
    def acts_alone(self) -> bool:
        return acts_alone(self.code.body)

    def is_plain(self, region: FusionRegion) -> bool:
        """An array that is gone through again and again, or weighed against other memory, is there for a reason."""
        body = self.code.body
        return not region.loops_around(self.code.place) and (body.compares or not (body.loads or body.outputs))

    def reduction(self, fill: Fill) -> Reduction:
        code, body, traversal = self.code, self.code.body, self.code.body.traversal
        self._require_movable(fill.region)
        if not ignores_order(body):
            require_order(fill, traversal.direction, traversal.node)
        self._name_variables()
        reduction = self._start(fill)
        reduction.before_fill += map(body.array.holder, code.kept.values())
        reduction.before_fill += [f"bool {code.done} = false;" for _ in body.breaks[:1]]
        if code.call is None:
            reduction.edits += [edit.replace(result, code.text(result)) for result in self.results]
            for loop in traversal.loops:
                self._remove_counter(loop, reduction)
        if self._may_contract():
            doubt = "assumes that the last bits may change: the compiler can now fuse a multiplication into the sum"
            reduction.doubts.append(doubt)
        return reduction

    def _require_movable(self, region: FusionRegion) -> None:
        code, body, traversal = self.code, self.code.body, self.code.body.traversal
        program = region.frame.program
        if code.call is None and region.loops_around(traversal.node):
            raise Needed("it is reduced again and again")
        if traversal.node.parent.parent.kind is Kind.SWITCH:
            raise Obstacle("it is reduced among the cases of a switch", traversal.node, "put braces around the case")
        for statement in traversal.statements:
            code.require_movable(region, statement)
        require_same_meanings(code, region, [each for each in self.parts if each not in self.results])
        for part in map(whole_use, body.elements(*traversal.statements, *self._seeds)):
            if part.parent.is_op(Kind.UNARY, "&") or type_of(part).kind is TypeKind.ARRAY:
                raise Obstacle("the reduction takes an element's address", part, "copy the element instead")
        for variable in (*body.accumulators, *traversal.counters):
            if reader := hidden_reader(program, variable, traversal.node) or self._held_since_last_pass(variable):
                reason = f"`{variable.name}` can also be read through this reference or lambda"
                raise Obstacle(reason, reader, "give the loop a variable of its own")
        for loop in traversal.loops:
            reader = next_read(program, loop.variable, loop.condition, [traversal.node])
            for use in filter(None, [reader, *program.mentions(traversal.node.function).hidden(loop.variable)]):
                reason = f"`{loop.variable.name}` may be read here, after the reducing loop"
                raise Obstacle(reason, use, "give the loop a counter of its own")
            if not only_counts(traversal.frame, loop):
                raise Obstacle("the reducing loop's header does more than count", loop.node, "move the rest out of it")

    def _held_since_last_pass(self, variable: Variable) -> Node | None:
        """A reference that is taken after the reducer is there for its next run, if the variable lives that long."""
        loop, program = self.code.body.traversal.node, self.code.body.traversal.frame.program
        declaration = loop.function.declaration(variable)
        passes = [each for each in loop.ancestors() if each.kind in LOOPS]
        passes = [
            each
            for each in passes
            if not (declaration and each[0 if each.kind is Kind.DO else -1].contains(declaration))
        ]
        later = (use for use in loop.function.mentions(variable) if passes and passes[-1].contains(use))
        return next((use for use in later if is_held(program, use)), None)

    def _name_variables(self) -> None:
        code, body, array = self.code, self.code.body, self.code.body.array
        for element in body.elements(*body.traversal.statements) + self.results:
            if not body.is_current(element) and (index := element[1].variable):
                self._require_follows_counter(index)
                code.kept[index] = array.name(derived_name(index.name, "value"), (index.span, code.place.span))
        for temporary in body.temporaries:
            namesakes = [each for each in array.frame.function.variables if each.name == temporary.name]
            if temporary not in code.renames and len(namesakes) > 1:  # it could hide a name in the store's index
                code.renames[temporary] = array.name(temporary.name, temporary.span)

    def _require_follows_counter(self, index: Variable) -> None:
        """The element that an index names can be kept only if the index is always set to the current one."""
        body, length = self.code.body, self.code.body.array.lengths[0]
        count = length.folded().constant if length is not None else None

        def holds_all(type_: Type) -> bool:
            return not type_.limits or (type_.size or 0) >= 4 or (count is not None and count - 1 <= type_.limits[1])

        for update in (update for update in body.updates if update[0].names(index)):
            is_choice = update[-1].kind is Kind.CONDITIONAL and update.is_statement
            values = [arm for arm in update[-1].children[1:] if not arm.names(index)] if is_choice else [update[-1]]
            is_current = all(strip_casts(value).names(body.traversal.counter) for value in values)
            fits = all(holds_all(node.type) for value in (update[0], *values) for node in value.walk())
            if not (update.op == "=" and is_current and fits):
                reason = f"`{index.name}` indexes the array, and is set to something other than the current index"
                raise Obstacle(reason, update, "keep the best element in a variable")

    def _start(self, fill: Fill) -> Reduction:
        """Early if that can be done, as it keeps the code as it is."""
        traversal, code = self.code.body.traversal, replace(self.code, renames=dict(self.code.renames))
        ranges = tuple(self._range(fill, axis) for axis in traversal.axes)
        early, late = Reduction(ranges, code.step), Reduction(ranges)
        try:
            start_early(code, fill.region, self.starts, early)
            if not all(self._comes_first(fill, flat(seed.index)) for seed in early.seeds):
                reason = "the reduction starts from an element that is stored after others that it needs"
                raise Obstacle(reason, [*self._seeds, traversal.node][0], "start from the first element that is stored")
        except Obstacle:
            if start_late(self.code, fill.region, self.starts, late):
                return late
            raise
        return early

    def _comes_first(self, fill: Fill, index: Poly) -> bool:
        traversal = self.code.body.traversal
        start = flat([axis.low if traversal.direction > 0 else axis.high for axis in traversal.axes])
        ranges, lead = Ranges(traversal.frame, traversal.node), (start - index) * traversal.direction
        return fill.direction == traversal.direction and is_never_negative(ranges, lead)

    def _range(self, fill: Fill, axis: Axis) -> Range:
        low = End(axis.low, partial(self._test, fill, axis, axis.low, 1))
        high = End(axis.high, partial(self._test, fill, axis, axis.high, -1))
        return Range(low, high, axis.loop.variable.type if axis.loop else INT)

    def _test(self, fill: Fill, axis: Axis, end: Poly, sign: int, index: str) -> str:
        """That the index is not below the low end, for a positive `sign`, or else not above the high one."""
        code, region, loop, operator = self.code, fill.region, axis.loop, ">" if sign > 0 else "<"
        if loop and sign != loop.direction:
            limit = code.early_text(region, loop.limit, loop.variable)
            indices = (index,) * len(code.body.traversal.axes)
            return f"{index} {operator} {limit}" if loop.condition.op == "!=" else code.text(loop.condition, indices)
        if loop and (start := start_of(loop)):
            return f"{index} {operator}= {code.early_text(region, start, loop.variable)}"
        texts = {expressed(region.frame, end, at) for at in (region.first, *(s.statements[-1] for s in fill.slots))}
        if len(texts) > 1 or None in texts:
            reason = "the range that is reduced is not yet known at the stores"
            raise Obstacle(reason, code.place, "work it out before the fill")
        text = parenthesised(str(texts.pop()))
        is_signed = all(atom.type.signed for atom in end.leaves()) and not text.isidentifier()
        return f"{index} {operator}= {'(int)' * (not is_signed)}{text}"  # `count - 1` must not wrap

    def _remove_counter(self, loop: CountedLoop, reduction: Reduction) -> None:
        """A counter that is declared apart goes too, if only the loop used it."""
        function, program, place = loop.node.function, self.code.body.traversal.frame.program, self.code.place
        declaration, start = function.declaration(loop.variable), start_of(loop)
        own = [place] + ([start.parent] if start and start.parent.kind is Kind.ASSIGN else [])
        if declaration is None or place.contains(declaration) or declaration.parent.kind is not Kind.DECLARATION:
            return
        is_unused = all(any(part.contains(use) for part in own) for use in function.mentions(loop.variable))
        if is_unused and not any(side_effect(program, node) for node in (declaration, *filter(None, [start]))):
            reduction.removed.append(declaration)
            reduction.edits += [edit.remove_statement(part) for part in own if not place.contains(part)]

    def _may_contract(self) -> bool:
        """Whether the compiler could fuse an addition here with a multiplication in a store."""
        body = self.code.body
        code = [*body.traversal.statements, *(seed for seed in self._seeds if body.elements(seed))]
        run = (each for part in code for each in code_run_by(body.traversal.frame.program, part))
        sums = [each for each in run if isinstance(each, ir.Binary) and each.operator in ("+", "-")]
        is_floating = any(array.may_be_floating(array.element) for array in (body.array, *body.companions))
        return is_floating and not all(each.type.is_integer for each in sums)
