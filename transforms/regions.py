"""Sizes a buffer in every kernel that reaches it, for `shared-slice` and `workspace`."""

from dataclasses import dataclass
from math import prod

from cuda_refactor.analysis.bounds.launch_sizes import LaunchSizes
from cuda_refactor.analysis.flow.contexts import call_chain, frames_below, under_launches
from cuda_refactor.analysis.heap.allocations import Allocation, read_allocation
from cuda_refactor.analysis.heap.buffers import Buffer, Group, doubt_about_elements, needs_construction
from cuda_refactor.analysis.heap.forwarding import needs_overload
from cuda_refactor.analysis.memory.pointers.cells import HEAP_ALIGNMENT
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.builds import require_defined_at
from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.sizes import least_block_bytes
from cuda_refactor.analysis.values.symbolic import Poly, maximum
from cuda_refactor.findings.requests import Need
from cuda_refactor.model.code import Function, Kind
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import BYTE
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program

from .heap import portable_element_text
from .lending import AllocationRoute, ends_its_statement

_MANY = 4
"""A guess for rows, a list, the levels of a recursion or a block is this many times one for a single buffer."""


@dataclass(frozen=True)
class Site:
    route: AllocationRoute
    needs: tuple[Need, ...]
    """One for each kernel."""
    constructs: bool
    is_unproven: bool
    """The needs may be too small, so only a `Scratch`, which checks, can rely on them."""
    is_guess: bool
    """They do not follow the buffer's size at all."""

    @property
    def allocation(self) -> Allocation:
        return self.route.allocation

    @property
    def buffer(self) -> Buffer:
        return self.route.buffer


@dataclass(frozen=True)
class Sites:
    """A group of buffers, each with what it needs of its kernels."""

    program: Program
    group: Group
    sites: tuple[Site, ...]
    kernels: tuple[Function, ...]
    doubts: tuple[str | None, ...]

    @property
    def function(self) -> Function:
        return self.group.buffers[0].origin.function

    @property
    def is_guess(self) -> bool:
        return any(site.is_guess for site in self.sites)

    def obstacle_to_shared(self) -> Obstacle | None:
        for call in (call for site in self.sites for flow in site.route.flows for call in flow.global_only):
            return Obstacle(f"it is passed to `{call.name}`, which needs global memory", call)
        limit = self.program.max_shared_bytes(self.function)
        reason = f"a block's slices would pass {limit} bytes at every launch"
        return Obstacle(reason, self.sites[0].buffer.origin) if self._always_exceed(limit) else None

    def _always_exceed(self, limit: int) -> bool:
        """Whether a block's slices and the kernel's own bytes take more than `limit` at every launch."""
        for position, kernel in enumerate(self.kernels):
            needs = [site.needs[position] for site in self.sites]
            slices = [(need.element_text, need.element, need.count * need.buffers, 0) for need in needs]
            for frame in under_launches(self.program, kernel, in_tree=True) or [Frame(self.program, kernel)]:
                if least_block_bytes(frame, slices, self.group.is_block_wide) <= limit:
                    return False
        return True


def size_sites(program: Program, group: Group, routes: list[AllocationRoute], may_guess: bool) -> Sites:
    """`group` is where the buffers stop: in their own function, or in one that calls it.

    With `may_guess`, a buffer that no launch can bound gets a fixed amount of room.
    """
    function = group.buffers[0].origin.function
    doubts = [doubt_about_elements(program, route.allocation, may_construct=True) for route in routes]
    doubts += group.flow.all_doubts
    chain = [caller for caller in program.callers(function) if caller.on_device]
    recursive = [caller for caller in chain if caller in program.reach(caller).recursive]
    for caller in recursive[:1]:
        if not may_guess:
            reason = f"`{caller.name}` is recursive, so a thread can need several buffers at once"
            raise Obstacle(reason, caller.name_span)
        doubts.append(f"assumes that the stack still has room for the recursion in `{caller.name}`")
    kernels = _kernels_above(program, function, chain)
    doubts.append(
        program.doubt_about_callers(
            *(each for each in chain if not each.is_kernel and not needs_overload(program, each))
        )
    )
    sites, is_unbounded = [], bool(recursive) or group.piles_up
    for route in routes:
        allocation = route.allocation
        can_follow = allocation.first_values and not route.results and ends_its_statement(route)
        if allocation.initialiser and not allocation.is_zeroed and not can_follow and not allocation.has_arguments:
            raise Obstacle("it has initial values", allocation.node, "set the elements after the allocation")
        needs: tuple[Need, ...] = ()
        if not is_unbounded:
            try:
                needs = tuple(_need(program, LaunchSizes(each, doubts), route) for each in kernels)
            except Obstacle:
                if not may_guess:
                    raise
        is_unproven = not needs
        if is_unproven and not is_unbounded:
            needs = _hints(program, kernels, route, doubts)
        is_guess = not needs
        if is_guess:
            needs = _guesses(program, kernels, route, is_unbounded or group.is_block_wide, doubts)
        sites.append(Site(route, needs, needs_construction(program, allocation), is_unproven, is_guess))
    return Sites(program, group, tuple(sites), tuple(kernels), tuple(doubts))


def _hints(
    program: Program, kernels: list[Function], route: AllocationRoute, doubts: list[str | None]
) -> tuple[Need, ...]:
    """For a size whose variables only code that is not understood could change, as by taking them by reference."""
    own: list[str | None] = [
        f"assumes that nothing changes the size of `{route.allocation.name}` where the code is not understood"
    ]
    try:
        needs = tuple(_need(program, LaunchSizes(each, own, takes_first_values=True), route) for each in kernels)
    except Obstacle:
        return ()
    doubts += own
    return needs


def _guesses(
    program: Program, kernels: list[Function], route: AllocationRoute, are_many: bool, doubts: list[str | None]
) -> tuple[Need, ...]:
    size = program.settings.max_local_bytes * (_MANY if are_many or route.rowed.rows else 1)
    doubts.append(f"assumes that `{route.allocation.name}` mostly takes at most {size} bytes; more stays on the heap")
    return tuple(Need(each, "char", BYTE, Poly(size), Poly(1), _extra_alignment(route)) for each in kernels)


def _kernels_above(program: Program, function: Function, chain: list[Function]) -> list[Function]:
    calls = [call for caller in chain if not caller.is_kernel for call in program.uses(caller).calls]
    if any(given.find(Kind.LAMBDA) or "(lambda" in type_of(given).canonical for c in calls for given in c.arguments):
        for call in (call for call in calls if call.enclosing(Kind.LAMBDA)):
            raise Obstacle(f"a lambda may call `{call.name}` again while the buffer is in use", call)
    for caller in (each for each in chain if not each.is_kernel and not needs_overload(program, each)):
        for use in program.uses(caller).unfollowed:
            reason = f"`{caller.name}` would need a parameter, but it is {use.description}"
            raise Obstacle(reason, use.span)
    kernels = program.kernels_reaching(function) if function.on_device else []
    if not kernels:
        reason = f"no kernel that reaches `{function.name}` is in sight"
        raise Obstacle(reason, function.name_span, "add its folder to the paths")
    return kernels


def _is_private(program: Program, allocation: Allocation) -> bool:
    """Whether the element is a class within one that hides some of its members."""
    unit, element = allocation.node.function.unit, allocation.element
    owner = element.canonical.rpartition("::")[0]
    homes = [span for name, span in unit.named_values if name == owner and span.path in unit.sources]
    hides = any({"class", "private", "protected"} & set(words(unit.sources[each.path].slice(each))) for each in homes)
    return hides and bool(element.size) and not program.names(unit).is_configurable(element.canonical)


def _extra_alignment(route: AllocationRoute) -> int:
    own = route.allocation.element.alignment
    if max(route.alignment, own or 1) > HEAP_ALIGNMENT:
        raise Obstacle("it needs more alignment than the heap gave it", route.allocation.node)
    return 0 if route.alignment <= (own or 1) else route.alignment if own else HEAP_ALIGNMENT


def _frames(program: Program, kernel: Function, route: AllocationRoute) -> list[Frame]:
    """Each way from the kernel to the allocation that ends in the route's calls."""
    function, wanted = route.allocation.node.function, [result.origin.span for result in route.results]
    twins = {each for each in program.reach(kernel).functions if each.name_span == function.name_span}
    frames = [
        frame
        for frame in frames_below(Frame(program, kernel), twins) or []
        if frame.function in twins
        and [call.span for _, call in call_chain(frame, frame.function.root)][1 : 1 + len(wanted)] == wanted
    ]
    if not frames or any(len(frame.function.nodes) != len(function.nodes) for frame in frames):
        raise Obstacle(f"the calls that lead to it from `{kernel.name}` cannot be followed", kernel.name_span)
    return frames


def _need(program: Program, sizes: LaunchSizes, route: AllocationRoute) -> Need:
    allocation, node, kernel = route.allocation, route.allocation.node, sizes.kernel
    counts, buffers, texts = [], [], set()
    for frame in _frames(program, kernel, route):
        twin = read_allocation(frame.function.nodes[node.index])
        chain = list(call_chain(frame, twin.node))
        places = [(chain[0], route.buffer), *[(chain[len(route.results)], route.last)] * bool(route.results)]
        rows = [sizes.of(home, at, row.count(home, at)) for (home, at), buffer in places for row in buffer.rows]
        counts.append(sizes.of(frame, twin.node, twin.count(frame)))
        buffers.append(prod(rows, start=Poly(1)))
        for outer, place in chain:
            text = f"{twin.element_text}[{render(counts[-1] * buffers[-1])}]"
            require_defined_at(program, text, place, outer.function.body)
        texts.add(frame.outermost_text(portable_element_text(program, allocation)))
    element_text, alignment = texts.pop(), _extra_alignment(route)
    if element_text is None or texts:
        reason = f"its element type cannot be named in `{kernel.name}`"
        raise Obstacle(reason, node, "pass the template arguments explicitly")
    if _is_private(program, allocation):  # a launch needs only its size and alignment
        element_text, alignment = f"char[{allocation.element.size}]", max(alignment, allocation.element.alignment or 1)
    return Need(kernel, element_text, allocation.element, maximum(counts), maximum(buffers), alignment)
