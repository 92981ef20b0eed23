"""The code from the first store to the last reducer, and the test of dependence that lets a reducer move across it."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property

from cuda_refactor.analysis.flow.control import always_reaches, may_end_the_thread
from cuda_refactor.analysis.flow.dependence import (
    MemoryAccess,
    accesses,
    dependence,
    lvalue_accesses,
    speculation_hazard,
)
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import step_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.project.source import Span

from .array import Array
from .scopes import declared_otherwise, declared_variables, looked_up


@dataclass(frozen=True)
class FusionRegion:
    arrays: tuple[Array, ...]
    """The array, and its companions: those that are stored and reduced along with it, element for element."""
    block: Node
    first: Node
    """The statement of the block in which the fill begins."""
    elements: tuple[Node, ...]
    """Each `array[index]` of the fill, in order."""
    hoisted: set[Node] = field(default_factory=set)
    """The declarations that move ahead of the fill, because a reducer needs them."""

    @property
    def array(self) -> Array:
        return self.arrays[0]

    @property
    def frame(self) -> Frame:
        return self.array.frame

    @cached_property
    def objects(self) -> set[Hashable]:
        """The arrays' memory, as the identities of places."""
        frame, found = self.frame, set[Hashable]()
        for array in self.arrays:
            cells = frame.graph.targets(frame.body.addresses[array.declaration])
            for cell in frame.graph.held_in(cells) if array.allocation else cells:
                found.update(place.identity for place in frame.places(cell) if place.is_distinct)
        return found

    def loops_around(self, node: Node) -> list[Node]:
        """Innermost first."""
        return [above for above in node.ancestors() if above.kind in LOOPS and self.block.contains(above)]

    def before(self, at: Node) -> list[Node]:
        """The nodes that can run between the start of the fill and `at`."""
        loops = self.loops_around(at)
        nodes = at.function.nodes[self.first.index : (loops[-1] if loops else step_of(at)).end]
        return [node for node in nodes if not at.contains(node) and (loops or not node.contains(at))]

    def way_to(self, at: Node) -> Span:
        """The text from the start of the fill to `at`."""
        return self.first.span._replace(end=at.span.start)

    def require_movable(self, code: Node, at: Node, frame: Frame | None = None, own: Collection[Node] = ()) -> None:
        """`code` runs at `at`, or in the `frame` of the helper that is called there. It will run at the stores.

        Its `own` parts are elements, results and counters, which the fix replaces.
        """
        frame = frame or self.frame
        arguments = dict(zip(frame.function.parameters, frame.arguments, strict=False))
        for name in (name for name in code.find(Kind.NAME) if not any(part.contains(name) for part in own)):
            if name.variable and name.variable in arguments:
                self.require_movable(arguments[name.variable], at)
            elif name.variable and name.function is at.function:
                self._require_in_scope(name, name.variable, at)
        if found := dependence(self._reads(code, frame, own), self.crossed(at)):
            read, write = found
            reason = f"the reduction reads `{read.node.text}`, which may change here, after the first store"
            raise Obstacle(reason, write.node if write.node.index else at, "read it into a variable before the fill")
        if (hazard := speculation_hazard(frame, code, own)) and not self._always_reaches(at):
            reason = f"`{hazard.text}` may only be safe under a test that comes after the first store"
            raise Obstacle(reason, at, "make that test before the fill")

    def _reads(self, code: Node, frame: Frame, own: Collection[Node]) -> list[MemoryAccess]:
        found = accesses(frame, frame.body.code_of(code))
        if not code.is_statement and code.type.kind is not TypeKind.ARRAY:  # it may have been the target of a store
            found += lvalue_accesses(frame, code, is_write=False)
        variables = (part for part in own if isinstance(frame.body.addresses.get(part), ir.Local))
        replaced = {each.place.identity for part in variables for each in lvalue_accesses(frame, part, is_write=False)}
        found = [each for each in found if each.place.identity not in replaced | self.objects]
        return [each for each in found if not each.is_write and not any(part.contains(each.node) for part in own)]

    def crossed(self, at: Node) -> list[MemoryAccess]:
        """Those of the code that runs before `at` now, and will run after it."""
        body, loops = self.frame.body, self.loops_around(at)
        code = body.instructions[body.start_of(self.first).index : body.start_of(at).index]
        if loops:
            code += body.instructions[body.end_of(at).index + 1 : body.end_of(loops[-1]).index + 1]
        for node in self.before(at):  # C++ leaves open the order of an expression's operands
            if node.index > at.index and node.parent.contains(at):
                code += body.code_of(node)
        unseen = [each for each in body.instructions if isinstance(each, ir.Unseen)]
        unseen = [each for each in unseen if isinstance(each.pointer, ir.Local) or self._has_unseen_text(at)]
        found = accesses(self.frame, code) + [each for text in unseen for each in accesses(self.frame, [text])]
        return [each for each in found if not any(statement.contains(each.node) for statement in self.hoisted)]

    def _has_unseen_text(self, at: Node) -> bool:
        span = self.first.span._replace(end=at.span.end)
        has_errors = any(span.covers(problem.span) for problem in at.function.problems)
        return has_errors or bool(at.source.directives.branches_within(span.start, span.end))

    def _always_reaches(self, at: Node) -> bool:
        """An assertion in a callee counts as a test too, and so does code that is out of sight."""
        outermost = (node for node in self.before(at) if node.parent.contains(at))
        can_stop = any(may_end_the_thread(self.frame.program, node) for node in outermost)
        return always_reaches(self.frame.body, self.first, at) and not can_stop and not self._has_unseen_text(at)

    def _require_in_scope(self, name: Node, variable: Variable, at: Node) -> None:
        if any(variable is array.variable for array in self.arrays):
            raise Obstacle("the reduction needs this element before it is stored", name, "keep it in a variable")
        for node in self.before(at):
            is_declared = node.kind is Kind.VARIABLE and node.variable and node.variable.name == variable.name
            if is_declared and not (node.variable is variable and self._hoist(node, variable)):
                reason = f"the reduction needs `{variable.name}`, which is declared here, after the first store"
                raise Obstacle(reason, node, "give it its value before the fill")

    def _hoist(self, declaration: Node, variable: Variable) -> bool:
        """If it only computes, from what is known before the fill, and its name means nothing else on the way."""
        statement, program, type_ = declaration.parent, self.frame.program, variable.type.scalar
        if statement.parent is not self.block or len(statement.children) > 1 or not statement.exact:
            return False
        is_plain = type_.is_arithmetic or type_.kind in (TypeKind.POINTER, TypeKind.REFERENCE)
        if not is_plain or not variable.is_automatic or side_effect(program, statement):
            return False
        names, way = program.names(statement.function.unit), self.way_to(statement)
        passed = {token.text for token in statement.source.tokens.between(way.start, way.end)}
        if names.is_taken(variable.name) or variable.name in passed or self._has_unseen_text(statement):
            return False
        used = looked_up(names, statement.source, statement.tokens)
        in_type = used - {node.variable.name for node in statement.walk() if node.variable}
        if used & declared_otherwise(names, statement.function, way) or in_type & declared_variables(
            self.before(statement)
        ):
            return False
        try:
            for part in declaration.children:
                self.require_movable(part, statement)
        except Obstacle:
            return False
        self.hoisted.add(statement)
        return True
