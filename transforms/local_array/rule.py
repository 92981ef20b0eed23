from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

from cuda_refactor.analysis.heap.allocations import Allocation, Form
from cuda_refactor.analysis.heap.buffers import Group, doubt_about_elements
from cuda_refactor.analysis.heap.factories import is_constructor, is_handed_out
from cuda_refactor.analysis.heap.registers import arrays_need_bounds, gains_from_bounds, notes_on_bounds
from cuda_refactor.analysis.heap.sites import broken_allocations, member_allocations
from cuda_refactor.analysis.obstacles import Inapplicable, Obstacle
from cuda_refactor.analysis.source.builds import require_defined_at
from cuda_refactor.analysis.source.prefilters import may_allocate
from cuda_refactor.analysis.source.render import parenthesised, summand
from cuda_refactor.findings.edit import Edit, surround
from cuda_refactor.findings.finding import Finding, Fix, Status, fixable
from cuda_refactor.findings.requests import RegistersRequest, Request
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.program import Program

from ..heap import (
    check_groups,
    construct_in_place,
    null_assignments,
    portable_element_text,
    release_edits,
    remove_null_checks,
    use_pointer,
)
from ..lending import AllocationRoute, Lending, Parameter, routes_of
from ..local_storage import anchor_of
from .choice import is_faster_as_slice
from .fallback import fallback_releases, length_or_capacity
from .length import Length, bound_of, length_of
from .objects import (
    destructor_calls,
    has_destructor,
    is_destroyed_in_time,
    late_destruction,
    needs_placement,
    raw_storage,
    require_outlives_destructors,
)
from .stack import element_bytes, require_known_on_host, stack_costs
from .storage import always_runs, as_array, can_become_array, can_initialise_first, storage_declaration

NAME = "local-array"


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from check_groups(NAME, program, function, partial(_rewritten, program))
    for span, problem in broken_allocations(function):
        message, reason = (
            "an allocation stays on the device heap",
            f"the code around it has an error: {problem.message}",
        )
        remedy = "pass the -I and -D flags of its build"
        yield Finding(NAME, Status.DECLINED, span, function.name, message, reason, problem.span, remedy)
    for span in member_allocations(function):
        message, reason = "an allocation stays on the device heap", "it is in a member's default initialiser"
        remedy = "make the member an array, or allocate it in a constructor"
        yield Finding(NAME, Status.DECLINED, span, function.name, message, reason, None, remedy)


def concerns(program: Program, function: Function) -> bool:
    return may_allocate(program, function) or (function.is_special and program.outline(function).may_spell("delete"))


def _rewritten(program: Program, group: Group) -> list[Finding]:
    rewrite = _Rewrite(program, group)
    try:
        return rewrite.findings()
    except Obstacle as obstacle:
        if rewrite.is_last_resort:  # why the better fixes fail matters more
            raise Inapplicable(obstacle.reason, obstacle.span, obstacle.remedy) from obstacle
        raise


@dataclass
class _Rewrite:
    program: Program
    group: Group
    edits: list[Edit] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    doubts: list[str | None] = field(default_factory=list)
    resets: list[Node] = field(default_factory=list)
    guarded: dict[AllocationRoute, str] = field(default_factory=dict)
    """The storage of buffers that use it only while they are small."""
    destructions: list[Edit] = field(default_factory=list)
    prefers_slice: bool = False
    is_last_resort: bool = False

    def findings(self) -> list[Finding]:
        program, group, routes = self.program, self.group, routes_of(self.program, self.group)
        require_known_on_host(group)
        if is_handed_out(group):
            self._lend_from_callers(routes)
        else:
            for route in routes:
                self._declare_here(route)
            self.doubts += group.flow.all_doubts
            if self.guarded:
                self.edits += fallback_releases(program, group, self.guarded)
            else:
                self.edits += self.destructions or release_edits(program, group.flow, also=self.resets)
        fix = Fix(tuple(self.edits), tuple(self.requests))
        kernels = dict.fromkeys(each.kernel for each in self.requests if isinstance(each, RegistersRequest))
        sizes = {
            k: sum(r.size for r in self.requests if isinstance(r, RegistersRequest) and r.kernel is k) for k in kernels
        }
        bounded = [kernel for kernel, size in sizes.items() if arrays_need_bounds(program, kernel, size)]
        arrays = (each for each in self.requests if isinstance(each, RegistersRequest))
        bounded += [each.kernel for each in arrays if gains_from_bounds(program, each.kernel, each.size)]
        ending = "".join(f"; {note}" for note in notes_on_bounds(program, bounded))
        found = (
            fixable(NAME, each.buffer.origin, each.message(self._what(each)) + ending, fix, self.doubts)
            for each in routes
        )
        better = "workspace" if self.is_last_resort else "shared-slice" if self.prefers_slice else ""
        return [replace(each, yields_to=better) for each in found]

    def _what(self, route: AllocationRoute) -> str:
        what = "a local object" if route.allocation.form is Form.OBJECT else "a local array"
        return what + " of each caller" * is_handed_out(self.group) + " while it is small" * (route in self.guarded)

    def _lay_out(self, route: AllocationRoute, length: Length) -> tuple[str, str, str]:
        """The storage's name, its declarator up to the length, and the part of it for one buffer."""
        program, origin, rows = self.program, route.last.origin, route.last.rows
        counts = [bound_of(program, origin, partial(row.count, at=origin)) for row in rows]
        require_outlives_destructors(route.last)
        doubts, requests = stack_costs(program, route, [length, *counts])
        elements = prod(each.largest or 1 for each in (length, *counts))
        size = elements * element_bytes(program, route.allocation)
        self.prefers_slice |= not length.is_guess and is_faster_as_slice(program, route, elements, size)
        self.edits += [edit for each in (length, *counts) for edit in each.edits]
        self.doubts += doubts
        self.requests += requests
        name = route.name(program, "storage", [origin.function])
        first = "(void *)&" * (route.allocation.form is Form.OBJECT) + f"{name}[0]"
        indices = (row.index(first) for row in rows)
        return (
            name,
            name + "".join(f"[{each.text}]" for each in counts),
            name + "".join(f"[{each}]" for each in indices),
        )

    def _declare_here(self, route: AllocationRoute) -> None:
        program, allocation, buffer, node = self.program, route.allocation, route.buffer, route.allocation.node
        anchor = anchor_of(buffer)
        length = length_or_capacity(program, route, anchor)
        self.is_last_resort |= length.is_guess
        name, declarator, place = self._lay_out(route, length)
        is_in_place = not buffer.rows and anchor is node.statement and always_runs(node, anchor)
        is_initialised_here = is_in_place and can_initialise_first(program, node, anchor)
        is_placed = needs_placement(program, self.group, route, anchor if is_initialised_here else None)
        self.doubts.append(doubt_about_elements(program, allocation, is_placed or (is_in_place and length.is_exact)))
        if is_placed and has_destructor(program, allocation):
            self.destructions = destructor_calls(program, self.group, route)
        elif not is_destroyed_in_time(program, self.group, route, anchor):
            raise late_destruction(allocation)
        variable = buffer.target.variable if buffer.target and not length.is_guess else None
        if variable and can_become_array(program, allocation, buffer, self.group.flow.own_frees):
            self.edits += [as_array(allocation, buffer, length.text), *remove_null_checks(variable, node)]
            self.resets += null_assignments(variable, node)
            return
        if is_placed:
            declaration, edits = raw_storage(allocation, declarator, node), [construct_in_place(allocation, place)]
        elif not is_initialised_here and _has_initial_numbers(allocation) and length.is_exact:
            declaration = storage_declaration(allocation, route.alignment, f"{declarator}[{length.text}]", False)
            edits = [construct_in_place(allocation, place)]
        else:
            declarator += f"[{length.text}]" * (allocation.form is not Form.OBJECT)
            declaration = storage_declaration(allocation, route.alignment, declarator, is_initialised_here)
            edits = [] if is_initialised_here else _zero(allocation, f"&{place}", f"sizeof({place})")
            fits = f"{summand(allocation.count_text)} <= {length.text}" if length.is_guess else None
            edits += use_pointer(allocation, "&" * (allocation.form is Form.OBJECT) + place, fits)
        require_defined_at(program, declaration, node, anchor)
        self.edits += surround(anchor, before=[declaration]) + edits
        self.guarded |= {route: name} if length.is_guess else {}

    def _lend_from_callers(self, routes: list[AllocationRoute]) -> None:
        """Each call of the function gets storage of its own, passed as a new parameter."""
        program, origin = self.program, routes[0].buffer.origin
        if any(route.buffer.rows for route in routes):
            raise Inapplicable("it goes to the caller as rows", origin)
        lending = Lending(program, self._parameter, self._serve, partial(release_edits, program), has_fallback=False)
        for route, parameter in zip(routes, lending.lend(self.group, routes), strict=True):
            allocation, length = route.allocation, length_of(program, route.allocation, None)
            self.doubts.append(doubt_about_elements(program, allocation, self._is_placed(route)))
            if self._is_placed(route):
                self.edits.append(construct_in_place(allocation, parameter))
                continue
            self.edits += _zero(
                allocation, parameter, f"{parenthesised(length.text)} * sizeof({allocation.element_text})"
            )
            self.edits += use_pointer(allocation, parameter)
        self.edits += lending.edits
        self.requests += lending.requests
        self.doubts += lending.doubts

    def _parameter(self, group: Group, route: AllocationRoute) -> Parameter:
        name = route.name(self.program, "storage", [group.buffers[0].origin.function])
        return Parameter(
            name, "void" if self._is_placed(route) else portable_element_text(self.program, route.allocation)
        )

    def _is_placed(self, route: AllocationRoute) -> bool:
        """Of an object in its caller's storage."""
        return needs_placement(self.program, self.group, route, None) and not has_destructor(
            self.program, route.allocation
        )

    def _serve(self, taken: Group, routes: list[AllocationRoute]) -> list[str]:
        program, names = self.program, []
        for route in routes:
            callees = [route.buffer, *route.results[:-1]]
            if any(
                each.origin.function.template_parameters or is_constructor(each.origin.function) for each in callees
            ):
                raise Inapplicable("it comes from a template or a constructor", route.last.origin)
            length = length_of(program, route.allocation, None)
            _, declarator, place = self._lay_out(route, length)
            names.append(place)
            portable = replace(route.allocation, element_text=portable_element_text(program, route.allocation))
            if self._is_placed(route):
                declaration = raw_storage(portable, declarator, route.last.origin)
            else:
                declaration = storage_declaration(portable, route.alignment, f"{declarator}[{length.text}]", False)
            self.edits += surround(anchor_of(route.last), before=[declaration])
        require_known_on_host(taken)
        self.edits += release_edits(program, taken.flow)
        self.doubts += taken.flow.all_doubts
        return names


def _has_initial_numbers(allocation: Allocation) -> bool:
    is_array = allocation.form is Form.ARRAY and allocation.element.is_arithmetic
    return is_array and bool(allocation.initialiser) and not allocation.is_zeroed


def _zero(allocation: Allocation, address: str, size: str) -> list[Edit]:
    statement = allocation.node.statement
    if not allocation.initialiser:
        return []
    if not allocation.is_zeroed or not always_runs(allocation.node, statement):
        raise Obstacle("its initial values would have to be set away from the storage's declaration", allocation.node)
    return surround(statement, before=[f"memset({address}, 0, {size});"])
