"""The reads and writes of a buffer with their subscripts, also in the functions that it is passed to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import is_dereference, whole_use
from cuda_refactor.model.types import TypeKind

from ..flow.contexts import call_chain
from ..flow.loops import CountedLoop, counted_loop
from ..memory.access import changes
from ..values.frames import Frame
from ..values.symbolic import Atom, Poly

_MOST_CALL_DEPTH = 6


@dataclass(frozen=True)
class BufferAccess:
    frame: Frame
    node: Node
    """An element, or a call whose accesses are out of sight."""
    reads: bool
    writes: bool

    @cached_property
    def _parts(self) -> list[Node]:
        """From `v[i].a.b`: `v[i]`, `v[i].a` and itself."""
        parts = [self.node]
        while parts[0].is_op(Kind.MEMBER, "."):
            parts.insert(0, parts[0][0])
        return parts

    def has_fields_of(self, other: "BufferAccess") -> bool:
        """False if the two name different fields of their elements."""
        return all(a.name == b.name for a, b in zip(self._parts[1:], other._parts[1:], strict=False))

    @cached_property
    def subscript(self) -> Poly | None:
        """From the pointer that is used, which is None for a call and for a pointer that a loop moves."""
        node, frame = self._parts[0], self.frame
        if not is_dereference(node):
            return None
        for name in node[0].find(Kind.NAME):
            if name.variable and name.type.kind is TypeKind.POINTER:
                moves = changes(frame.program, name.variable, frame.function.root)
                if any(
                    move.enclosing(*LOOPS) and move.parent.kind is not Kind.CALL and move.parent.op != "="
                    for move in moves
                ):
                    return None
        offset, base = frame.value(node[1]) if node.kind is Kind.INDEX else Poly(0), node[0]
        while base.is_op(Kind.BINARY, "+", "-"):
            base, offset = base[0], offset + frame.value(base[1]) * (1 if base.op == "+" else -1)
        return offset

    @property
    def other_subscripts(self) -> list[Poly]:
        """Those of `rows[r][i]` and `cells[i][c]` that do not count elements of the buffer."""
        parts = [self._parts[0][0], *(above for above in self.node.ancestors() if whole_use(self.node).contains(above))]
        return [self.frame.value(part[1]) for part in parts if part.kind is Kind.INDEX]

    @cached_property
    def loops(self) -> list[tuple[Frame, Node]]:
        """Innermost first, also around the calls that lead to it."""
        chain = call_chain(self.frame, self.node)
        return [(home, above) for home, place in chain for above in place.ancestors() if above.kind in LOOPS]

    @cached_property
    def counters(self) -> dict[Atom, CountedLoop]:
        counted = (counted_loop(home, loop) for home, loop in self.loops)
        return {each.counter: each for each in counted if each}


def buffer_accesses(frame: Frame, flow: Flow, depth: int = 0) -> Iterator[BufferAccess]:
    """In the order of the code, where an assignment's store comes after its reads."""
    program, writes = frame.program, set(_elements(flow.writes, flow))
    reads = {each for each in _elements(flow.reads, flow) if each.position or not each.parent.is_op(Kind.ASSIGN, "=")}

    def position(node: Node) -> tuple[int, int]:
        is_stored = node not in reads and whole_use(node).parent.kind is Kind.ASSIGN
        return (whole_use(node).parent if is_stored else node).end, -node.index + is_stored * node.end

    for node in sorted(reads | writes, key=position):
        is_call = node.kind in (Kind.CALL, Kind.CONSTRUCT)
        targets = program.targets(node).functions if is_call and depth < _MOST_CALL_DEPTH else ()
        pairs = zip(node.arguments, targets[0].parameters, strict=False) if targets else ()
        given = [each for argument, each in pairs if argument in flow.alias_expressions and argument.type.is_indexable]
        for parameter in given:
            inner = trace_variable(program, targets[0], parameter)
            yield from buffer_accesses(frame.enter(node, targets[0]), inner, depth + 1)
        if not given:
            yield BufferAccess(frame, node, node in reads, node in writes)


def _elements(uses: list[Node], flow: Flow) -> Iterator[Node]:
    """The use of `c ? v[i] : 0` is one of `v[i]`."""
    for use in uses:
        if use.kind is Kind.CONDITIONAL:
            yield from _elements([arm for arm in use.children[1:] if arm in flow.alias_expressions], flow)
        else:
            yield use
