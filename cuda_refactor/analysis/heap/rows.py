"""Allocations in loops that keep a buffer for each pass, as in `rows[r] = new float[n]` or `herd[i].genes = genes`."""

from dataclasses import dataclass

from cuda_refactor.analysis.bounds.ranges import Ranges
from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.source.expressing import visible_variables
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import loops_around, reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import strip_casts
from cuda_refactor.model.types import Type, Variable
from cuda_refactor.program.program import Program

from ..flow.loops import counted_loop, is_invariant
from ..memory.access import only_value
from ..obstacles import Obstacle
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind, Poly
from .sites import allocation_nodes


@dataclass(frozen=True)
class Row:
    loop: Node
    counter: Node
    """A mention of the loop's variable, which is not negative and differs in each pass."""
    alternates: bool = False
    """Two buffers take turns instead. `counter` is the variable that keeps the last one."""
    fields: str = ""
    """Where in that variable, like `.cells`."""

    @property
    def last(self) -> str:
        return self.counter.name + self.fields

    def index(self, first_row: str) -> str:
        return f"{self.last} == {first_row}" if self.alternates else self.counter.name

    def count(self, frame: Frame, at: Node) -> Poly:
        """One more than the counter. `frame` may be of the same function as another file compiles it."""
        if self.alternates:
            return Poly(2)
        variable = frame.function.nodes[self.counter.index].variable
        assert variable is not None
        return frame.variable(variable, (), at) + 1


def rows_of(program: Program, origin: Node, flow: Flow) -> tuple[Row, ...]:
    """The loops around `origin` whose counters say where its pointer is stored, outermost first."""
    frame, rows = Frame(program, origin.function), []
    stores = [
        value.parent[0] for value in flow.alias_expressions if value.parent.is_op(Kind.ASSIGN, "=") and value.position
    ]
    names = sorted((name for store in stores for name in store.find(Kind.NAME)), key=lambda name: name.index)
    offsets = [name for name in names if name.parent.kind is Kind.INDEX or name.parent.op in ("+", "-", "*")]
    for loop in (above for above in origin.ancestors() if offsets and above.kind in (*LOOPS, Kind.LAMBDA, Kind.OPAQUE)):
        counted = counted_loop(frame, loop)
        if not (counted and counted.step.constant and counted.body.contains(origin)):
            break
        counter = next((name for name in offsets if name.names(counted.variable) and loop.contains(name)), None)
        if counter is None or counted.variable not in visible_variables(origin):
            break
        if not Ranges(frame, origin).proves(Row(loop, counter).count(frame, origin) - 1):
            break
        rows.append(Row(loop, counter))
    return tuple(reversed(rows))


def alternating(program: Program, origin: Node, flow: Flow, survivor: Variable) -> tuple[Row, ...]:
    """For a loop that fills each new buffer from the last, which `survivor` alone keeps, by its first element."""
    body, function = body_of(program, origin.function), origin.function
    start, paths = body.start_of(origin), flow.alias_variables[survivor]
    if (
        not start.block.loop
        or start.block.closure
        or function.has_unknown_flow
        or survivor not in visible_variables(origin)
    ):
        return ()
    if not all(_returns_a_start(program, each) for each in program.targets(origin).functions):
        return ()
    if len(paths) != 1 or not all(paths):  # a reference has an empty path
        return ()
    *fields, _ = next(iter(paths))
    if not all(step[1:].isidentifier() for step in fields):
        return ()
    for holder, own in flow.alias_variables.items():
        accesses = body.registers.get(body.slots[holder])
        if accesses is None or own != paths or holder.type.canonical != survivor.type.canonical:
            return ()
        if any(each.block.closure or not _keeps_start(each, origin, flow) for each in accesses):
            return ()
    accesses = body.registers[body.slots[survivor]]
    stores = {each for each in accesses if isinstance(each, ir.Store) and (not fields or _sets(each, fields))}
    declared = next((each for each in accesses if isinstance(each, ir.Declare)), None)
    if declared is None or start in reachable_after(declared, stores.__contains__):
        return ()
    return (Row(loops_around(start.block)[-1].origin, function.mentions(survivor)[0], True, "".join(fields)),)


def _sets(store: ir.Store, fields: list[str]) -> bool:
    own = [f".{name}" for name in ir.split_fields(store.address)[1]]
    return own == fields[: len(own)]


def _keeps_start(access: ir.Instruction, origin: Node, flow: Flow) -> bool:
    """It stores no pointer into the middle of the buffer."""
    if not isinstance(access, ir.Store) or access.value.origin not in flow.alias_expressions:
        return True
    value = ir.without_conversions(access.value)
    if _is_other_class(value.type, access.type):
        return False
    return value.origin is origin or (
        isinstance(value, ir.Load) and isinstance(ir.split_fields(value.address)[0], ir.Local)
    )


def _returns_a_start(program: Program, factory: Function) -> bool:
    """Each result is a fresh buffer's first element."""
    values = [statement[0] for statement in factory.root.find(Kind.RETURN) if statement.children]
    sources = [only_value(program, factory, value.variable) if value.variable else value for value in values]
    return all(
        source
        and strip_casts(source) in allocation_nodes(factory)
        and not _is_other_class(strip_casts(source).type, factory.result)
        for source in sources
    )


def _is_other_class(pointer: Type, converted: Type) -> bool:
    """A base need not lie at the start of its object."""
    own, other = (each.pointee.canonical.removeprefix("const ") for each in (pointer, converted))
    return own != other and not (pointer.pointee.is_arithmetic or "void" in (own, other))


def steady_bound(frame: Frame, at: Node, value: Poly, loop: Node) -> Poly:
    """The most that `value` is in any pass, in terms that can be written at `at`."""
    visible = visible_variables(at)

    def is_steady(atom: Atom) -> bool:
        if atom.kind is not AtomKind.VARIABLE:
            return atom.kind is AtomKind.CONSTANT or atom.name.startswith("blockDim")
        return (
            atom.variable in visible and is_invariant(atom.poly, loop) and as_seen_in(frame, at, atom.poly) == atom.poly
        )

    bound = Ranges(frame, at).upper_bound(value, is_steady)
    if bound is None:
        raise Obstacle("its rows differ in length, and have no common bound", at, "give all rows the largest length")
    return bound


def as_seen_in(frame: Frame, at: Node, steady: Poly) -> Poly:
    """What the text of a `steady_bound` comes to in another frame of its function."""

    def translated(atom: Atom) -> Poly | None:
        if atom.kind is AtomKind.CONSTANT:
            return frame.constant(atom.name, atom.value, atom.type)
        if atom.variable is None:
            return frame.builtin(atom.name) if atom.kind is AtomKind.BUILTIN else None
        twin = next(each for each in frame.function.variables if each.span == atom.variable.span)
        return frame.variable(twin, tuple(atom.name.split(".")[1:]), at)

    return steady.replace(translated)
