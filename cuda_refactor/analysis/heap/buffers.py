"""Decides whether heap memory is a plain per-thread temporary, which every heap rule needs it to be."""

from contextlib import suppress
from dataclasses import dataclass, replace

from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.memory.pointers.cells import HEAP_ALIGNMENT
from cuda_refactor.analysis.memory.pointers.flow import POINTER, RESULT, Flow
from cuda_refactor.analysis.memory.pointers.tracing import trace
from cuda_refactor.ir.instructions import THIS
from cuda_refactor.lowering.unknown import described
from cuda_refactor.model.code import LOOPS, UNKNOWN_FLOW, Function, Kind, Node
from cuda_refactor.model.shapes import root_variable, step_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span

from ..flow.liveness import next_read
from ..obstacles import Obstacle
from ..values.frames import frame_of
from .allocations import Allocation, pointed_to, read_allocation, target_of
from .elements import element_types, is_dependent_class
from .rows import Row, alternating, rows_of
from .sites import allocation_nodes

_FEW_ELEMENTS = 1024


@dataclass(frozen=True)
class Buffer:
    """One source of fresh pointers: an allocation, or a call that returns one."""

    origin: Node
    flow: Flow
    target: Node | None
    """The declaration or lvalue that receives the pointer."""
    rows: tuple[Row, ...] = ()

    @property
    def repeated(self) -> Node:
        """What must not run again while the memory is in use."""
        return self.rows[0].loop if self.rows and not self.rows[0].alternates else self.origin

    @property
    def alias_variables(self) -> list[Variable]:
        return list(self.flow.alias_variables)


@dataclass(frozen=True)
class Group:
    """Buffers that change together: they share a release, as when they are swapped, or all go to the caller."""

    buffers: tuple[Buffer, ...]
    flow: Flow
    is_block_wide: bool = False
    is_mixed: bool = False
    """Its origins are calls that may also leave other memory where they leave these buffers."""
    piles_up: bool = False
    """Each run of an origin gets memory of its own until the function returns, as the nodes of a list need."""

    def piled_up(self) -> "Group":
        return replace(self, buffers=tuple(replace(each, rows=()) for each in self.buffers), piles_up=True)


@memoised
def groups(program: Program, function: Function) -> list[Group]:
    return group_origins(program, allocation_nodes(function))


def group_origins(program: Program, origins: list[Node], source: Group | None = None) -> list[Group]:
    """With a `source`, the origins are calls of the function that hands out those buffers."""
    exits, made_at = (source.flow.exits, [each.origin for each in source.buffers]) if source else ([], [])
    parts: list[list[Buffer]] = []
    for origin in origins:
        flow = _traced(program, [origin], made_at)
        buffer = Buffer(
            origin, flow, _receiver(origin, exits[0][0] if exits else RESULT), rows_of(program, origin, flow)
        )
        is_a_value = exits in ([], [(RESULT, POINTER)]) and not buffer.rows
        survivors = _survivors(program, buffer, flow, buffer.target) if is_a_value else []
        if len(survivors) == 1:
            buffer = replace(buffer, rows=alternating(program, origin, flow, survivors[0][0]))
        joined = [part for part in parts if any(_change_together(other.flow, buffer.flow) for other in part)]
        parts = [part for part in parts if part not in joined] + [[*(b for part in joined for b in part), buffer]]
    return [Group(tuple(part), _traced(program, [buffer.origin for buffer in part], made_at)) for part in parts]


def _traced(program: Program, origins: list[Node], made_at: list[Node]) -> Flow:
    """Some escapes do not keep a buffer on the heap, though they stop a rule that changes its uses."""
    flow = trace(program, origins, made_at)
    harmless: dict[Obstacle, str | None] = {
        each: None for each in flow.escapes if all(_is_in_other_build(each, origin) for origin in origins)
    }
    lent = [each for each in flow.escapes if flow.borrowers.get(each) and each not in harmless]
    # An unknown function does not take over a buffer that its owner always frees.
    if lent and all(any(_always_follows(each, origin, flow) for each in flow.frees) for origin in origins):
        harmless |= {each: _doubt_about(flow.borrowers[each], each) for each in lent}
        flow.alignment = max(flow.alignment, HEAP_ALIGNMENT)
    flow.escapes = [each for each in flow.escapes if each not in harmless]
    flow.assumptions += [(doubt, each) for each, doubt in harmless.items()]
    return flow


def _is_in_other_build(escape: Obstacle, origin: Node) -> bool:
    span = escape.span
    is_here = span is not None and origin.function.span.covers(span)
    return span is not None and is_here and origin.source.directives.are_alternatives(origin.span.start, span.start)


def _doubt_about(borrower: str, escape: Obstacle) -> str:
    doubt = f"assumes that `{borrower}` only reads and writes through the pointer, in this thread"
    return doubt + f" (if so, say `// cuda-refactor: noescape({borrower})`)" * ("noescape" in escape.remedy)


def _always_follows(release: Node, origin: Node, flow: Flow) -> bool:
    """A test of the pointer alone does not make a release conditional."""
    tests = (each[0] for each in release.ancestors() if each.kind is Kind.IF and not each.contains(origin))
    return all(name in flow.alias_expressions for test in tests for name in test.find(Kind.NAME, Kind.CALL))


def _receiver(origin: Node, position: int) -> Node | None:
    if position >= 0:
        return pointed_to(origin.arguments[position])
    return origin.receiver if position == THIS and origin.receiver else target_of(origin)


def _change_together(first: Flow, second: Flow) -> bool:
    return bool(set(first.frees) & set(second.frees) or (first.exits and second.exits))


def is_large(program: Program, allocation: Node) -> bool:
    """Unless its size is a small constant, which mostly makes it a local array."""
    with suppress(Obstacle):
        count = read_allocation(allocation).count(frame_of(program, allocation.function)).folded().constant
        return count is None or count > _FEW_ELEMENTS
    return True


def require_private(group: Group) -> None:
    """Only this call of this thread ever sees the memory, and its releases see no other."""
    for obstacle in group.flow.obstacles:
        raise obstacle
    require_contained(group)


def require_contained(group: Group) -> None:
    """The memory stays in this call of this thread. The flow says what that assumes, and which releases must stay."""
    if group.flow.escapes:
        raise group.flow.escapes[0]
    origin = group.buffers[0].origin
    if group.flow.returns:
        raise Obstacle("it is returned to the caller", group.flow.returns[0][0], "let the caller provide the storage")
    for position, _ in group.flow.exits:
        place = "a member of its object" if position == THIS else f"`{origin.function.parameters[position].name}`"
        raise Obstacle(f"it is left in {place}, and outlives the call", origin, "let the caller provide the storage")


def require_one_at_a_time(program: Program, buffer: Buffer, group: Group, replaces_target: bool = True) -> None:
    """When the origin runs again, the memory that it gave before is no longer used."""
    origin, closure = buffer.origin, buffer.origin.enclosing(Kind.LAMBDA)
    if origin.exact and sum(node.span == origin.span for node in origin.function.root.find(origin.kind)) > 1:
        raise Obstacle("it is in an argument that a macro expands more than once", origin, "write out each allocation")
    for above in (above for above in origin.ancestors() if above.op == UNKNOWN_FLOW):
        raise Obstacle(f"it is inside {described(above)}", above)
    for declaration in map(origin.function.declaration, buffer.alias_variables):
        if closure and declaration and not closure.contains(declaration):
            raise Obstacle("it outlives the call of the lambda that allocates it", declaration)
    if group.piles_up and not closure:
        return
    expected = [row.counter.variable for row in buffer.rows if row.alternates]
    for holder, reader in _survivors(program, buffer, group.flow, buffer.target if replaces_target else None):
        if holder not in expected:
            reason = f"`{holder.name}` can still hold the buffer of an earlier pass when the next is allocated"
            raise Obstacle(reason, reader, "allocate the buffers before the loop and swap them")


def _survivors(program: Program, buffer: Buffer, flow: Flow, target: Node | None) -> list[tuple[Variable, Node | Span]]:
    """The variables that can keep an old buffer beyond the next run of its origin, each with a use."""
    origin, function, loop = buffer.origin, buffer.origin.function, buffer.repeated.enclosing(*LOOPS)
    if not can_repeat(program, buffer.repeated):
        return []
    body = loop[0 if loop.kind is Kind.DO else -1] if loop and not function.has_unknown_flow else None
    declarations = {holder: function.declaration(holder) for holder in buffer.alias_variables}
    inner = {holder for holder, home in declarations.items() if body and home and body.contains(home)}
    # A variable that is new in each pass can only get an old buffer from one that is not, before the origin runs.
    outer_uses = [use for holder in declarations.keys() - inner for use in function.mentions(holder)]
    can_inherit = any(
        loop and loop.contains(use) and use.index < origin.index and use is not target for use in outer_uses
    )
    found: list[tuple[Variable, Node | Span]] = []
    for holder, declaration in declarations.items():
        if holder in inner and not (can_inherit and declaration and declaration.index < origin.index):
            continue
        is_replaced = target is not None and (target.variable is holder or _is_field_reset(target, holder, buffer))
        readers = [_captured_before(holder, origin)]
        if not is_replaced:
            readers += [_read_beside(holder, origin), next_read(program, holder, origin, flow.own_frees)]
        unseen = [] if is_replaced else program.mentions(function).hidden(holder)
        reader = next(filter(None, readers), None) or next(iter(unseen), None)
        is_given = any(origin.contains(use) and use is not target for use in function.mentions(holder))
        if reader or (is_given and origin.name != "cudaMalloc"):
            found.append((holder, reader or origin))
    return found


def _captured_before(holder: Variable, origin: Node) -> Node | None:
    """A closure keeps the old pointer, or can be called before the new one is stored."""
    earlier = (use for use in origin.function.mentions(holder) if use.index < origin.end)
    return next((use for use in earlier if (home := use.enclosing(Kind.LAMBDA)) and not home.contains(origin)), None)


def _read_beside(holder: Variable, origin: Node) -> Node | None:
    """As in `step(last, next = new float[n])`, where the callee gets both."""
    step = step_of(origin)
    given = [above[0] for above in origin.ancestors() if above.is_op(Kind.ASSIGN, "=")]
    uses = (use for use in origin.function.mentions(holder) if step.contains(use))
    return next((use for use in uses if not any(part.contains(use) for part in (origin, *given))), None)


def _is_field_reset(target: Node, holder: Variable, buffer: Buffer) -> bool:
    """`s.data = new …` overwrites the only place in `s` that holds the pointer."""
    is_field = target.is_op(Kind.MEMBER, ".") and target[0].kind is Kind.NAME and root_variable(target) is holder
    return is_field and buffer.flow.alias_variables[holder] == {(f".{target.name}", "*")}


def doubt_about_elements(program: Program, allocation: Allocation, may_construct: bool = False) -> str | None:
    """Raises if the elements run code that a rewrite would lose. Returns the assumption if they are unknown."""
    node, element = allocation.node, allocation.element.scalar
    is_dependent = is_dependent_class(element)
    is_unknown = element.kind is TypeKind.UNKNOWN or (element.size is None and element.kind is TypeKind.RECORD)
    if is_unknown and not is_dependent:
        remedy = "pass the -I flags under which its definition is found"
        raise Obstacle(f"the type `{allocation.element_text}` is not known", node, remedy)
    types = element_types(program, node, element)
    for type_ in types or () if allocation.constructs else ():
        if type_.has_allocator:
            raise Obstacle(f"`{type_.spelling}` has an operator new or delete of its own", node)
        if allocation.is_zeroed and allocation.initialiser[1:-1].strip() and type_.scalar.kind is TypeKind.RECORD:
            reason = f"its initial value may go to a constructor of `{type_.spelling}`"
            raise Obstacle(reason, node, "set the elements after the allocation")
        if not type_.plain and not may_construct:
            raise Obstacle(f"`{type_.spelling}` has a constructor or destructor that would no longer run", node)
    if is_dependent:
        return f"assumes that what `{allocation.element_text}` takes from a template's arguments is plain data"
    if types is None:
        return f"not all instantiations are in sight: assumes that `{allocation.element_text}` is plain data"
    if allocation.unset_part:
        return f"assumes that {allocation.unset_part} is set before it is read: only a fresh heap holds zeroes"
    return None


def needs_construction(program: Program, allocation: Allocation) -> bool:
    """Whether the elements must be constructed. Raises if they have destructors, which only a local would run."""
    types = element_types(program, allocation.node, allocation.element.scalar) if allocation.constructs else []
    for type_ in types or ():
        if type_.has_destructor:
            raise Obstacle(f"`{type_.spelling}` has a destructor that would no longer run", allocation.node)
    may_assign_in_code = any(function.name == "operator=" for function in allocation.node.function.unit.functions)
    is_assigned = bool(allocation.initialiser) and may_assign_in_code
    return any(not type_.plain or (is_assigned and type_.kind is TypeKind.RECORD) for type_ in types or ())


def defects(allocation: Allocation, buffer: Buffer) -> str:
    """What the original got wrong, as the end of a message."""
    if allocation.is_read_unset:
        return "; it may be read before it is set, so it now starts as zeroes, like a fresh heap"
    if not buffer.flow.frees:
        return "" if buffer.flow.exits or buffer.flow.common_frees else "; it was never freed"
    for release in buffer.flow.frees:
        words = [token.text for token in release.tokens]
        used = release.name or ("delete[]" if words[1:2] == ["["] else "delete")
        if release not in buffer.flow.inner_frees and used != allocation.form.value:
            return f"; it was freed with {used}, not {allocation.form.value}"
    return ""
