"""Storage for a function that allocates for its callers. It comes down, as parameters, from where the buffers stop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cuda_refactor.analysis.heap.allocations import Allocation, Form, name_of, pointed_to, read_allocation
from cuda_refactor.analysis.heap.buffers import Buffer, Group, defects, require_contained, require_one_at_a_time
from cuda_refactor.analysis.heap.factories import (
    is_constructor,
    is_handed_out,
    require_one_call_at_a_time,
    taken_by_callers,
)
from cuda_refactor.analysis.heap.overruns import require_no_overrun
from cuda_refactor.analysis.heap.unset_reads import with_unset_reads
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.findings.declarations import null_of, pointer_to
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.naming import derived_name, fresh_name
from cuda_refactor.findings.requests import ParameterRequest, Request
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.program import Program

_MOST_ROUTES = 8


@dataclass(frozen=True, eq=False)
class AllocationRoute:
    """One allocation, and the calls that hand its memory on, innermost first."""

    allocation: Allocation
    buffer: Buffer
    results: tuple[Buffer, ...] = ()

    @property
    def last(self) -> Buffer:
        return self.results[-1] if self.results else self.buffer

    @property
    def rowed(self) -> Buffer:
        """Where a loop keeps a buffer for each pass, if one does: at the allocation, or at the last call."""
        return self.last if self.last.rows else self.buffer

    @property
    def flows(self) -> list[Flow]:
        return [each.flow for each in (self.buffer, *self.results)]

    @property
    def alignment(self) -> int:
        return max(flow.alignment for flow in self.flows)

    def message(self, what: str) -> str:
        return f"`{self.allocation.name}` can be {what}{defects(self.allocation, self.buffer)}"

    def name(self, program: Program, suffix: str, functions: list[Function]) -> str:
        own, exits, target = self.allocation.name, self.buffer.flow.exits, self.last.target
        if len(self.results) == 1 and exits[0][0] >= 0:
            target = pointed_to(self.last.origin.arguments[exits[0][0]])
        stem = own if target is None or target.kind is Kind.THIS else name_of(target)
        is_member = bool(self.results) and any(step != "*" for step in exits[0][1])
        stem = derived_name(stem, own.strip("_")) if is_member and stem != own else stem
        owner = tuple(each.origin.span for each in (self.buffer, *self.results))
        return fresh_name(program, derived_name(stem, suffix), functions, owner)


def routes_of(program: Program, group: Group) -> list[AllocationRoute]:
    """Raises unless other storage can stand in for each allocation of the group."""
    if not is_handed_out(group):
        require_contained(group)
    routes = []
    for buffer in group.buffers:
        allocation = read_allocation(buffer.origin)
        if allocation.size and (effect := side_effect(program, allocation.size)):
            raise Obstacle("working out its size may have a side effect", effect, "put the size in a variable first")
        require_one_at_a_time(program, buffer, group)
        require_no_overrun(program, allocation, buffer)
        routes.append(AllocationRoute(with_unset_reads(program, allocation, buffer, group), buffer))
    return routes


@dataclass(frozen=True)
class Parameter:
    name: str
    type_text: str
    """Of what it points to."""


@dataclass
class Lending:
    program: Program
    parameter_for: Callable[[Group, AllocationRoute], Parameter]
    """Through which the group's function gets the route's storage. Routes can share one."""
    serve: Callable[[Group, list[AllocationRoute]], list[str]]
    """Makes storage in a function that keeps the buffers to itself, and names it for each route."""
    release_edits: Callable[[Flow], list[Edit]]
    has_fallback: bool
    """A call can pass null to keep the heap, so not all callers need to be served."""
    edits: list[Edit] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    doubts: list[str | None] = field(default_factory=list)
    refusals: list[tuple[Function, Obstacle]] = field(default_factory=list)

    def lend(self, group: Group, routes: list[AllocationRoute]) -> list[str]:
        """Gives the group's function parameters, and returns the name of each route's."""
        program, function = self.program, group.buffers[0].origin.function
        parameters = [self.parameter_for(group, route) for route in routes]
        releases = self.release_edits(group.flow)
        given = self._serve_callers(group, routes)  # nothing may fail once callers count on the parameters
        is_optional = is_constructor(function)
        for parameter in dict.fromkeys(parameters):
            arguments = {} if is_optional else dict.fromkeys(program.uses(function).calls, null_of(parameter.type_text))
            arguments |= {call: own[parameters.index(parameter)] for call, own in given.items()}
            declaration = pointer_to(parameter.type_text, parameter.name)
            self.requests.append(ParameterRequest(function, declaration, arguments, is_optional))
        self.edits += releases
        self.doubts += group.flow.all_doubts
        self.doubts.append(None if is_optional else program.doubt_about_callers(function))
        return [parameter.name for parameter in parameters]

    def _serve_callers(self, group: Group, routes: list[AllocationRoute]) -> dict[Node, list[str]]:
        given, refusals = {}, []
        for taken in taken_by_callers(self.program, group):
            passed = [replace(route, results=(*route.results, result)) for result in taken.buffers for route in routes]
            try:
                names = self._serve(group, taken, passed)
            except Obstacle as obstacle:
                if not self.has_fallback:
                    raise
                refusals.append((taken.buffers[0].origin.function, obstacle))
                continue
            for position, result in enumerate(taken.buffers):
                given[result.origin] = names[position * len(routes) :][: len(routes)]
        if not given:
            caller, refusal = next((each for each in refusals if each[0].on_device), refusals[0])
            raise type(refusal)(f"it goes to `{caller.name}`, where {refusal.reason}", refusal.span, refusal.remedy)
        self.refusals += refusals
        return given

    def _serve(self, group: Group, taken: Group, routes: list[AllocationRoute]) -> list[str]:
        if len(routes) > _MOST_ROUTES:
            raise Obstacle("too many buffers would have to be passed down", taken.buffers[0].origin)
        if any(route.buffer.rows and route.last.rows for route in routes):
            raise Obstacle("each pass of this loop keeps the rows that it gets", taken.buffers[0].origin)
        require_one_call_at_a_time(self.program, group, taken)
        if is_handed_out(taken):
            return self.lend(taken, routes)
        require_contained(taken)
        return self.serve(taken, routes)


def ends_its_statement(route: AllocationRoute) -> bool:
    """The allocation is the last thing that a statement does, and gives its value to a variable."""
    target, statement = route.buffer.target, route.allocation.node.statement
    is_last = statement.kind is not Kind.DECLARATION or statement[-1] is target
    is_typed = target is not None and target.type.pointee == route.allocation.element and target.variable is not None
    return (
        is_typed
        and is_last
        and target is not None
        and target.parent is statement
        and route.allocation.form is Form.ARRAY
    )
