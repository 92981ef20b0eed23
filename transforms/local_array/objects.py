"""Keeps constructors and destructors running when they did."""

from cuda_refactor.analysis.heap.allocations import Allocation, Form
from cuda_refactor.analysis.heap.buffers import Buffer, Group, defects
from cuda_refactor.analysis.heap.elements import element_types
from cuda_refactor.analysis.memory.pointers.flow import POINTER
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.values.frames import frame_of
from cuda_refactor.findings.edit import Edit, replace
from cuda_refactor.model.code import Kind, Node
from cuda_refactor.model.shapes import escapes_from
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from ..lending import AllocationRoute
from ..local_storage import anchor_of
from .storage import aligned_like_heap


def needs_placement(program: Program, group: Group, route: AllocationRoute, declared_at: Node | None) -> bool:
    """Whether a `new` must stay to construct the object. `declared_at` is where a declaration could do that."""
    allocation = route.allocation
    types = element_types(program, allocation.node, allocation.element) or []
    if allocation.form is not Form.OBJECT or not any(type_.kind is TypeKind.RECORD for type_ in types):
        return False
    if declared_at is None:
        return bool(allocation.initialiser) or not all(type_.plain for type_ in types)
    return _reads_as_a_prototype(allocation) or not is_destroyed_in_time(program, group, route, declared_at)


def _reads_as_a_prototype(allocation: Allocation) -> bool:
    """`Ray ray(Vec2(seed));` declares a function."""
    arguments = [argument for made in allocation.node.children for argument in made.children]
    are_types = all(each.kind in (Kind.CAST, Kind.CONSTRUCT) and each.text[:1].isidentifier() for each in arguments)
    return allocation.initialiser.startswith("(") and are_types and any(each.text.endswith(")") for each in arguments)


def raw_storage(allocation: Allocation, declarator: str, at: Node) -> str:
    return f"{aligned_like_heap(at)}char {declarator}[sizeof({allocation.element_text})];"


def has_destructor(program: Program, allocation: Allocation) -> bool:
    return any(each.has_destructor for each in element_types(program, allocation.node, allocation.element.scalar) or ())


def is_destroyed_in_time(program: Program, group: Group, route: AllocationRoute, declared_at: Node) -> bool:
    """A local is destroyed at the end of its block, so the release must be the last thing there."""
    rest = declared_at.parent.children[declared_at.position :]
    later = (each for statement in rest if statement.kind is Kind.DECLARATION for each in statement.children)
    return not has_destructor(program, route.allocation) or not (
        group.flow.frees != rest[-1:]
        or rest[-1].kind is not Kind.DELETE
        or not _always_releases(program, rest[-1], route.allocation)
        or group.flow.common_frees
        or defects(route.allocation, route.buffer)
        or any(map(escapes_from, rest))
        or any(variable.type.scalar.has_destructor for variable in later)
    )


def _always_releases(program: Program, release: Node, allocation: Allocation) -> bool:
    """Its operand is never null, nor anything else than the allocation."""
    frame = frame_of(program, release.function)
    return frame.value(release[0]) == frame.value(allocation.node)


def late_destruction(allocation: Allocation) -> Obstacle:
    return Obstacle(f"the destructor of `{allocation.element_text}` would run at another time", allocation.node)


def destructor_calls(program: Program, group: Group, route: AllocationRoute) -> list[Edit]:
    """Each `delete` of an object that was constructed in place now only destroys it."""
    flow, edits = group.flow, []
    if flow.common_frees or flow.inner_frees or len(group.buffers) > 1:
        raise late_destruction(route.allocation)
    for release in flow.frees:
        pointer = release[0].variable if release.kind is Kind.DELETE and release.exact else None
        is_class = pointer is not None and pointer.type.pointee.kind is TypeKind.RECORD
        name = pointer.type.pointee.canonical.rpartition("::")[2] if pointer and is_class else ""
        words = [token.text for token in release.tokens if token.text not in ("(", ")")]
        is_plain = release.is_statement and words == ["delete", release[0].text]
        if pointer is None or not is_plain or not name.isidentifier():
            raise late_destruction(route.allocation)
        call = f"{pointer.name}->~{name}()"
        is_never_null = _always_releases(program, release, route.allocation)
        edits.append(replace(release, call if is_never_null else f"{pointer.name} ? {call} : void()"))
    return edits


def require_outlives_destructors(buffer: Buffer) -> None:
    """No storage can be declared before a parameter, nor for certain before an object that may become a local too."""
    function, anchor = buffer.origin.function, anchor_of(buffer)
    last = anchor.parent[-1]
    for holder, paths in buffer.flow.alias_variables.items():
        home = function.declaration(holder)
        if home is None or paths == {POINTER}:
            continue
        is_deleted_last = last.kind is Kind.DELETE and last[-1].names(holder)
        may_become_local = is_deleted_last and home.index < anchor.end and holder.type.pointee.has_destructor
        if may_become_local or (holder in function.parameters and holder.type.has_destructor):
            raise Inapplicable(f"the destructor of `{holder.name}` could run after a local array is gone", home)
