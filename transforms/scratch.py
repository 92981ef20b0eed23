"""The fix that `shared-slice` and `workspace` share: buffers come from an arena that each launch plans."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cuda_refactor.analysis.bounds.constant_launches import frames_under_launches
from cuda_refactor.analysis.bounds.ranges import is_launch_wide
from cuda_refactor.analysis.heap.allocations import Form
from cuda_refactor.analysis.heap.block_buffers import doubt_about_sharing, is_by_first_column
from cuda_refactor.analysis.heap.buffers import Group
from cuda_refactor.analysis.heap.factories import is_constructor, is_handed_out
from cuda_refactor.analysis.heap.kernel_limits import require_no_arena
from cuda_refactor.analysis.heap.subscripts import subscripts_of
from cuda_refactor.analysis.memory.access import never_changes
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.analysis.values.frames import Frame, frame_of
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.finding import Finding, Fix, fixable
from cuda_refactor.findings.naming import fresh_name, scratch_name
from cuda_refactor.findings.requests import Lifetime, Option, Pointer, Request, ScratchRequest
from cuda_refactor.model.code import Kind
from cuda_refactor.model.shapes import is_built_with
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.program import Program

from .heap import freed_pointer, guard_release, null_assignments, release_edits
from .heap_fallback import is_followed_by_heap_use
from .interleaving import is_only_subscripted, strided_edits
from .lending import AllocationRoute, Lending, Parameter
from .plain import constants_made_known, plain_slices
from .regions import Site, Sites, size_sites
from .scratch_edits import Scope, count_text, outlives_scratch, scope_for, take_edits
from .scratch_notes import doubts_about_launches, plain_doubt, where_it_lives

_MAY_BE_HEAP = Obstacle("it may be on the heap")


def scratch_findings(
    rule: str,
    program: Program,
    group: Group,
    routes: list[AllocationRoute],
    choose: Callable[[Sites], Option],
    may_guess: bool = False,
) -> list[Finding]:
    """`choose` raises if the sites are not for this rule."""
    rewrite = _Rewrite(program, choose, may_guess)
    if not is_handed_out(group):
        rewrite.keep(group, routes)
    else:
        try:
            rewrite.lend(group, routes, is_owned=True)
        except Obstacle:
            rewrite = _Rewrite(program, choose, may_guess)
            rewrite.lend(group, routes, is_owned=False)
    requests = [each for each in rewrite.requests if isinstance(each, ScratchRequest)]
    what, notes = where_it_lives(program, requests)
    ending = "".join(f"; {note}" for note in (*notes, *rewrite.notes[:1]))
    fix, doubts = Fix(tuple(rewrite.edits), tuple(rewrite.requests)), rewrite.doubts
    doubts += doubts_about_launches(program, requests)
    found = (fixable(rule, route.buffer.origin, route.message(what) + ending, fix, doubts) for route in routes)
    return [replace(each, yields_to=rule) if rewrite.is_guess else each for each in found]


@dataclass
class _Rewrite:
    program: Program
    choose: Callable[[Sites], Option]
    may_guess: bool
    edits: list[Edit] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    doubts: list[str | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_guess: bool = False

    def _sized(self, group: Group, routes: list[AllocationRoute]) -> tuple[Sites, Option]:
        sites = size_sites(self.program, group, routes, self.may_guess)
        options, flows = self.choose(sites), [flow for route in routes for flow in route.flows]
        for kernel in sites.kernels:
            require_no_arena(kernel)
        for call in (call for flow in flows for call in flow.global_only if call.name.startswith("cudaMem")):
            raise Obstacle(f"it is passed to `{call.name}`, which can use it after the thread has ended", call)
        if any(flow.global_only for flow in flows):
            options |= Option.NoShared | Option.NoStack
        if any(flow.atomics for flow in flows):
            options |= Option.NoStack
        if group.is_block_wide:
            options |= Option.PerBlock | Option.NoStack
        elif not subscripts_of(frame_of(self.program, sites.function), group.flow).repeat:
            options |= Option.PreferStack
        return sites, options

    def _add(self, sites: Sites, request: ScratchRequest) -> None:
        self.requests.append(request)
        self.doubts += sites.doubts
        self.is_guess |= sites.is_guess
        for need in request.needs:
            self.edits += constants_made_known(self.program, need.kernel, need.count + need.buffers)

    def keep(self, group: Group, routes: list[AllocationRoute]) -> None:
        """The buffers stay in the function that allocates them."""
        program = self.program
        sites, options = self._sized(group, routes)
        # A scratch keeps its heap blocks until it ends, which could exhaust the heap.
        frees_at_once = group.is_block_wide or sites.is_guess or is_followed_by_heap_use(program, group)
        is_owned = not (group.flow.common_frees or outlives_scratch(group) or frees_at_once)
        releases, tells_workspace = self._releases(group, is_owned, frees_at_once)
        scopes = [scope_for(program, site, group) for site in sites.sites]
        edits = [*releases, *(edit for scope in scopes for edit in scope.edits)]
        takes = [
            take_edits(program, s, scope.text, False, is_owned) for s, scope in zip(sites.sites, scopes, strict=True)
        ]
        can_stride = len(routes) == 1 and is_owned and is_only_subscripted(program, sites.sites[0])

        def site_edits(is_strided: bool) -> list[Edit]:
            own = [strided_edits(program, sites.sites[0], scopes[0].text)] if is_strided else takes
            return edits + [edit for each in own for edit in each]

        slices = () if options & Option.NoShared else plain_slices(sites)
        request = ScratchRequest(
            sites.function,
            tuple(need for site in sites.sites for need in site.needs),
            options if tells_workspace else options | Option.NoGlobal,
            site_edits,
            _lifetimes(program, group),
            can_stride,
            subscripts_of(frame_of(program, sites.function), group.flow).scatter,
            () if group.is_block_wide else _pointers(sites, scopes),
            is_by_first_column(program, routes[0].buffer.origin) if group.is_block_wide else _is_uniform(sites),
            slices,
            constant_bytes=sum(_constant_bytes(program, site) for site in sites.sites),
        )
        doubt = plain_doubt(program, request) if slices and program.settings.style == "plain" else None
        self._add(sites, replace(request, is_assumed_to_fit=doubt is not None))
        self.doubts += [doubt, doubt_about_sharing(program, group) if group.is_block_wide else None]

    def _releases(self, group: Group, is_owned: bool, may_ask_arena: bool) -> tuple[list[Edit], bool]:
        """With whether they leave a workspace alone, which `is_on_heap` cannot tell from the heap."""
        program, flow = self.program, group.flow
        if is_owned:
            return release_edits(program, flow), True
        if may_ask_arena and not flow.common_frees and not flow.inner_frees:
            scratch = scratch_name(program, group.buffers[0].origin.function, group.is_block_wide)
            with suppress(Obstacle):
                tests = {each: f"!{RUNTIME}in_arena({scratch}, {freed_pointer(program, each)})" for each in flow.frees}
                return [
                    edit for each, test in tests.items() for edit in guard_release(program, each, flow.frees, test)
                ], True
        return release_edits(program, flow.with_common_frees(_MAY_BE_HEAP)), False

    def lend(self, group: Group, routes: list[AllocationRoute], is_owned: bool) -> None:
        """Each call passes a scratch. Unless `is_owned`, it can pass null to keep the heap, and the releases stay."""
        program, served = self.program, list[Site]()

        def parameter(home: Group, _: AllocationRoute) -> Parameter:
            origin = home.buffers[0].origin
            return Parameter(
                fresh_name(program, "storage", [origin.function], (Lending, origin.span)), f"{RUNTIME}Scratch"
            )

        def releases(flow: Flow) -> list[Edit]:
            for obstacle in flow.common_frees.values() if is_owned else ():
                raise obstacle
            return release_edits(program, flow if is_owned else flow.with_common_frees(_MAY_BE_HEAP))

        def serve(taken: Group, passed: list[AllocationRoute]) -> list[str]:
            if is_owned and any(
                is_constructor(each.origin.function) for p in passed for each in (p.buffer, *p.results[:-1])
            ):
                raise Obstacle("other constructions keep the heap")
            if is_owned and outlives_scratch(taken):
                raise Obstacle("a parameter's destructor may use it")
            sites, options = self._sized(taken, passed)
            if is_owned and (sites.is_guess or is_followed_by_heap_use(program, taken)):
                raise Obstacle("the scratch would keep the buffers that do not fit")
            scopes = [scope_for(program, site, taken) for site in sites.sites]
            edits = [*releases(taken.flow), *(edit for scope in scopes for edit in scope.edits)]
            needs = tuple(need for site in sites.sites for need in site.needs)
            options |= Option(0) if is_owned else Option.NoGlobal
            self._add(
                sites,
                ScratchRequest(
                    sites.function,
                    needs,
                    options,
                    lambda _: edits,
                    _lifetimes(program, taken),
                    pointers=_pointers(sites, scopes),
                ),
            )
            served.extend(sites.sites)
            return [f"&{scope.text}" for scope in scopes]

        lending = Lending(program, parameter, serve, releases, has_fallback=not is_owned)
        for route, name in zip(routes, lending.lend(group, routes), strict=True):
            own = [site for site in served if site.buffer is route.buffer]
            self.edits += take_edits(program, max(own, key=lambda site: site.needs[0].alignment), name, True, is_owned)
        self.edits += lending.edits
        self.requests += lending.requests
        self.doubts += lending.doubts
        refusals = [(caller, why) for caller, why in lending.refusals if caller.on_device]
        self.notes += [
            f"it keeps using the heap where `{each.name}` gets it, as {why.reason}" for each, why in refusals
        ]


def _lifetimes(program: Program, group: Group) -> tuple[Lifetime, ...]:
    function, holders = group.buffers[0].origin.function, group.flow.alias_variables
    uses = [use for holder in holders for use in function.mentions(holder)]
    is_seen = not group.is_block_wide and not any(use.enclosing(Kind.LAMBDA) for use in uses)
    is_seen = is_seen and all(
        each.type.scalar.plain and not program.mentions(function).hidden(each) for each in holders
    )
    return tuple(
        Lifetime(each.origin, max([each.origin, *uses], key=lambda use: use.index) if is_seen else None)
        for each in group.buffers
    )


def _pointers(sites: Sites, scopes: list[Scope]) -> tuple[Pointer, ...]:
    if sites.is_guess:
        return ()
    found = []
    for site, scope in zip(sites.sites, scopes, strict=True):
        target, statement = site.route.last.target, site.route.last.origin.statement
        variable = target.variable if target and target.kind in (Kind.VARIABLE, Kind.NAME) else None
        is_local = (
            variable and variable.is_automatic and variable.type.kind is TypeKind.POINTER and not variable.type.const
        )
        home = sites.function.declaration(variable) if variable else None
        if home is None or "restrict" in home.parent.text:  # `specialize` assigns to it
            continue
        if not is_built_with(home, statement.parent):  # another build may declare it as something else
            continue
        if variable and is_local and statement.parent.kind is Kind.BLOCK and not statement.enclosing(Kind.LAMBDA):
            origin = site.route.last.origin
            named = (name.variable for name in origin.find(Kind.NAME) if name.variable and name.type.is_integer)
            sizes = tuple(each for each in named if never_changes(sites.program, each, origin))
            is_plain = not scope.edits and variable.type.pointee == site.allocation.element
            count = _constant_count_text(sites.program, site) if is_plain else None
            found.append(Pointer(variable, statement, scope.anchor or statement, sizes, count))
    return tuple(found)


def _constant_count_text(program: Program, site: Site) -> str | None:
    size = site.allocation.size
    is_plain = size is not None and not side_effect(program, size) and not site.route.results
    is_plain = is_plain and not site.needs[0].alignment and site.allocation.form is not Form.CUDA_MALLOC
    return count_text(program, site.allocation) if is_plain and _constant_count(program, site) else None


def _constant_bytes(program: Program, site: Site) -> int:
    return (_constant_count(program, site) or 0) * (site.allocation.element.size or 4)


def _constant_count(program: Program, site: Site) -> int | None:
    frames = frames_under_launches(program, site.allocation.node.function)
    counts = {site.allocation.count(frame).folded().constant for frame in frames}
    return counts.pop() if len(counts) == 1 else None


def _is_uniform(sites: Sites) -> bool:
    function = sites.function
    frame, flow = Frame(sites.program, function), sites.group.flow
    resets = (reset for pointer in flow.alias_variables for reset in null_assignments(pointer, function.root))
    if flow.has_other_sources or any(reset.parent is not function.body for reset in resets):
        return False  # some threads may point elsewhere
    return function.is_kernel and all(
        site.allocation.count(frame).only(is_launch_wide)
        and site.allocation.node.statement.parent is function.body
        and not site.allocation.node.enclosing(Kind.CONDITIONAL, Kind.BINARY)
        and site.allocation.node.statement.kind in (Kind.DECLARATION, Kind.ASSIGN)
        for site in sites.sites
    )
