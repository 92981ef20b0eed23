"""Makes allocations take their memory from a `Scratch`."""

from contextlib import suppress
from dataclasses import dataclass, field

from cuda_refactor.analysis.flow.loops import is_invariant
from cuda_refactor.analysis.flow.running import can_repeat
from cuda_refactor.analysis.heap.allocations import Allocation, Form
from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.heap.rows import steady_bound
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.expressing import expressed
from cuda_refactor.analysis.source.render import RUNTIME, parenthesised, render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.edit import Edit, insert, prologue, replace, require_exact, surround
from cuda_refactor.findings.naming import derived_name, fresh_name, scratch_name
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.program.program import Program

from .heap import construct_in_place, first_stores
from .local_storage import anchor_of
from .regions import Site

_UNOWNED = {Form.ARRAY: "OrNew", Form.OBJECT: "OrNewObject", Form.MALLOC: "OrMalloc"}


@dataclass
class Scope:
    """The `Scratch` that one buffer comes from. Where its allocation repeats, it has one of its own."""

    text: str
    edits: list[Edit] = field(default_factory=list)
    anchor: Node | None = None


def scope_for(program: Program, site: Site, group: Group) -> Scope:
    buffer, is_per_block = site.route.last, group.is_block_wide
    function, repeated = buffer.origin.function, buffer.repeated
    outer = scratch_name(program, function, is_per_block)
    if (group.piles_up or not can_repeat(program, repeated)) and not repeated.enclosing(Kind.LAMBDA):
        return Scope(outer)
    stem = site.allocation.name if not site.route.results else "result"
    name = fresh_name(program, derived_name(stem, "scratch"), [function], owner=(Scope, buffer.origin.span))
    if is_per_block:  # the block uses the buffer after the allocating thread has left its branch
        return Scope(f"{name}.reset()", [prologue(function, [f"{RUNTIME}Scratch {name}({outer});"])])
    captures = [edit for above in repeated.ancestors() for edit in _capture(above, outer)]
    anchor, alternating = anchor_of(buffer), [row for row in buffer.rows if row.alternates]
    loops = [above for above in repeated.ancestors() if above.kind in LOOPS and anchor.contains(above)]
    edits = captures + surround(
        anchor, before=[f"{RUNTIME}{'Alternating' if alternating else 'Scratch'} {name}({outer});"]
    )
    if not loops and not function.has_unknown_flow:
        return Scope(name, edits, anchor)
    if buffer.rows and not alternating:
        return Scope(name, edits + surround(repeated, before=[f"{name}.reset();"]), anchor)
    parts = [f"{name}.first", f"{name}.second"] if alternating else [name]
    edits += _room_for_largest(program, site, parts, loops[-1]) if loops and not site.route.results else []
    return Scope(f"{name}.keeping({alternating[0].last})" if alternating else f"{name}.reset()", edits, anchor)


def _capture(closure: Node, name: str) -> list[Edit]:
    """For a lambda that does not capture by default."""
    if closure.kind is not Kind.LAMBDA:
        return []
    tokens = closure.source.tokens
    opener = tokens.at(closure.span.start)
    first, closer = tokens.after(opener), tokens.partner(opener)
    if first.text in ("=", "&") and tokens.after(first).text in (",", "]"):
        return []
    require_exact(closure)
    return [insert(closure.span.path, closer.start, ", " * (first is not closer) + f"&{name}")]


def _room_for_largest(program: Program, site: Site, scopes: list[str], loop: Node) -> list[Edit]:
    """A buffer that grows from pass to pass would otherwise leave its old places unused."""
    allocation, frame = site.allocation, Frame(program, loop.function)
    if not is_invariant(count := allocation.count(frame), loop):
        with suppress(Obstacle):
            bound = render(steady_bound(frame, allocation.node, count, loop))
            item = allocation.element_text
            takes = ", ".join(
                f"{scope}.reserve({parenthesised(bound)} * sizeof({item}), alignof({item}))" for scope in scopes
            )
            return surround(loop, before=[f"{takes};  // room for the largest"])
    return []


def count_text(program: Program, allocation: Allocation) -> str:
    """The user's own size, which the scratch then checks."""
    size = allocation.size
    if size is None or size.exact:
        return allocation.count_text
    frame = Frame(program, size.function)
    count = allocation.count(frame)
    is_exact = all(factor > 0 for factor in count.terms.values()) and not any(atom.operands for atom in count.atoms)
    return (is_exact and expressed(frame, count, allocation.node)) or allocation.count_text


def take_edits(program: Program, site: Site, source: str, is_pointer: bool, is_owned: bool) -> list[Edit]:
    """`source` is a `Scratch`, or a pointer to one. Unless `is_owned`, the program still frees what is on the heap."""
    allocation, alignment = site.allocation, site.needs[0].alignment
    if not is_owned:
        if allocation.form not in _UNOWNED:
            raise Obstacle("a `cudaFree` of it may see other memory too", allocation.node)
        source, is_pointer = f"{RUNTIME}{_UNOWNED[allocation.form]}({'' if is_pointer else '&'}{source})", False
    arguments = count_text(program, allocation) + f", {alignment}" * bool(alignment)
    value = f"{source}{'->' if is_pointer else '.'}take<{allocation.element_text}>({arguments})"
    if allocation.has_arguments:
        require_exact(allocation.node)
        return [construct_in_place(allocation, value)]
    if site.constructs or allocation.initialiser:
        value = f"{RUNTIME}make<{allocation.element_text}>({'*' * is_pointer}{source}, {arguments})"
    node, target = allocation.expression, allocation.target
    if allocation.form is Form.CUDA_MALLOC and target:
        value = f"{target.text} = {value}"
        value = value if node.is_statement else f"(({value}) ? cudaSuccess : cudaErrorMemoryAllocation)"
    stores = first_stores(allocation)
    return [replace(node, value), *(surround(node.statement, after=stores) if stores else [])]


def outlives_scratch(group: Group) -> bool:
    """A scratch frees its heap blocks before the destructors of the function's parameters run."""
    parameters = group.buffers[0].origin.function.parameters
    return any(holder in parameters and holder.type.has_destructor for holder in group.flow.alias_variables)
