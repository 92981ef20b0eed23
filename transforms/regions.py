"""What `shared-slice` and `workspace` share: sizing a buffer in every kernel that reaches it, and using its region."""

from dataclasses import dataclass

from cuda_refactor.analysis.access import changes
from cuda_refactor.analysis.allocations import Allocation, read_allocation
from cuda_refactor.analysis.buffers import Buffer, Group, doubt_about_elements, require_private, row_index
from cuda_refactor.analysis.contexts import frames_below, under_launches
from cuda_refactor.analysis.loops import is_invariant
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.ranges import Ranges, is_launch_wide
from cuda_refactor.analysis.render import RUNTIME, parenthesised
from cuda_refactor.analysis.sizes import block_bytes
from cuda_refactor.analysis.symbolic import Poly, maximum
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.declarations import pointer_to
from cuda_refactor.findings.edit import Edit
from cuda_refactor.findings.naming import derived_name, fresh_name
from cuda_refactor.findings.requests import Need, Region
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program

from .heap import guard_releases, portable_element_text, read_group, remove_releases, use_pointer


@dataclass(frozen=True)
class Site:
    allocation: Allocation
    buffer: Buffer
    region: Region
    row: Node | None


@dataclass(frozen=True)
class Sites:
    """A group of buffers, each with the region that can replace it."""

    program: Program
    group: Group
    sites: tuple[Site, ...]
    kernels: tuple[Function, ...]
    doubts: tuple[str | None, ...]

    def edits(self, pointers: list[str], fit: str | None) -> list[Edit]:
        edits = []
        for site, pointer in zip(self.sites, pointers, strict=True):
            edits += use_pointer(site.allocation, pointer_for(site, pointer), fit)
        frees = self.group.flow.frees
        return edits + (guard_releases(frees, fit) if fit else remove_releases(self.program, frees))

    def always_exceed(self, limit: int) -> bool:
        """Whether a block's slices provably take more than `limit` at every launch."""
        for position, kernel in enumerate(self.kernels):
            needs = [site.region.needs[position] for site in self.sites]
            slices = [(need.element_text, need.element, need.count, 0) for need in needs]
            for frame in under_launches(self.program, kernel) or [Frame(self.program, kernel)]:
                if (block_bytes(frame, slices, in_this_build=True, at_least=True) or 0) <= limit:
                    return False
        return True


def pointer_for(site: Site, pointer: str) -> str:
    allocation = site.allocation
    if site.region.pointer_type == "void *" and not site.region.function.is_kernel:
        pointer = f"({pointer_to(allocation.element_text)}){pointer}"
    if site.row:
        pointer = f"{pointer} + (size_t){site.row.text} * {parenthesised(allocation.count_text)}"
    return f"{RUNTIME}zeroed({pointer}, {allocation.count_text})" if allocation.initialiser else pointer


def size_sites(program: Program, group: Group, suffix: str) -> Sites:
    require_private(group)
    allocations, function = read_group(program, group), group.buffers[0].origin.function
    doubts = [doubt_about_elements(program, allocation) for allocation in allocations]
    chain = [caller for caller in program.callers(function) if caller.on_device]
    kernels = program.kernels_reaching(function) if function.on_device else []
    for caller in chain:
        if caller in program.reach(caller).recursive:
            raise Obstacle(
                f"`{caller.name}` is recursive, so a thread can need several buffers at once", caller.name_span
            )
    if unknown := program.unknown_caller(function):
        raise Obstacle(
            f"`{unknown[0].name}` would need a parameter, but it is {unknown[1].description}", unknown[1].span
        )
    if not kernels:
        raise Obstacle(
            f"no kernel that reaches `{function.name}` is in sight", function.name_span, "add its folder to the paths"
        )
    sites = []
    for allocation, buffer in zip(allocations, group.buffers, strict=True):
        if allocation.initialiser and not allocation.is_zeroed:
            raise Obstacle("it has initial values", allocation.node)
        row = row_index(program, buffer)
        needs = tuple(_need(program, kernel, allocation, row) for kernel in kernels)
        name = fresh_name(program, derived_name(allocation.name, suffix), chain, allocation.node.span)
        is_generic = not set(words(allocation.element_text)).isdisjoint(function.template_parameters)
        pointer_type = "void *" if is_generic else pointer_to(needs[0].element_text)
        alignment = buffer.flow.alignment if buffer.flow.alignment > max(4, allocation.element.alignment or 1) else 0
        if max(alignment, allocation.element.alignment or 1) > 16 or (row and alignment):
            raise Obstacle("it needs more alignment than its region would have", allocation.node)
        in_place = len(allocations) == 1 and _runs_once_in_kernel(program, allocation, needs[0])
        sites.append(
            Site(allocation, buffer, Region(name, function, pointer_type, needs, alignment, False, in_place), row)
        )
    return Sites(program, group, tuple(sites), tuple(kernels), tuple(doubts))


def _need(program: Program, kernel: Function, allocation: Allocation, row: Node | None) -> Need:
    node = allocation.node
    twins = {f for f in program.reach(kernel).functions if f.name_span == node.function.name_span}
    frames = [frame for frame in frames_below(Frame(program, kernel), twins) or [] if frame.function in twins]
    if not frames or any(len(frame.function.nodes) != len(node.function.nodes) for frame in frames):
        raise Obstacle(f"the calls that lead to it from `{kernel.name}` cannot be followed", kernel.name_span)
    counts, texts = [], set()
    for frame in frames:
        twin = read_allocation(frame.function.nodes[node.index])
        count = _launch_wide(frame, twin.node, twin.count(frame), kernel)
        if row:
            index, loop = frame.value(frame.function.nodes[row.index]), twin.node.enclosing(*LOOPS)
            if loop is None or not is_invariant(twin.count(frame), loop):
                raise Obstacle("its rows differ in length", node)
            count *= _launch_wide(frame, twin.node, index + 1, kernel)
        counts.append(count)
        texts.add(frame.outermost_text(portable_element_text(program, allocation)))
    text = texts.pop()
    if text is None or texts:
        raise Obstacle(
            f"its element type cannot be named in `{kernel.name}`", node, "pass the template arguments explicitly"
        )
    return Need(kernel, text, allocation.element, maximum(counts))


def _launch_wide(frame: Frame, node: Node, count: Poly, kernel: Function) -> Poly:
    if count.only(is_launch_wide):
        return count
    bound = Ranges(frame, node).upper_bound(
        count, lambda atom: is_launch_wide(atom) and not atom.name.startswith("grid")
    )
    if bound is not None:
        return bound
    culprit = next(atom for atom in count.leaves() if not is_launch_wide(atom))
    what = culprit.name if culprit.name not in ("", "either") else culprit.node.text if culprit.node else "a value"
    reason = f"its size depends on `{what}`, which a launch of `{kernel.name}` cannot bound"
    remedy = "pass the largest size as a kernel parameter and clamp to it with min(), or give --assume 'n<=32'"
    raise Obstacle(reason, culprit.node or node, remedy)


def _runs_once_in_kernel(program: Program, allocation: Allocation, need: Need) -> bool:
    function, target = allocation.node.function, allocation.target
    if not function.is_kernel or function.has_goto or target is None or target.kind is not Kind.VARIABLE:
        return False
    variables = [atom.variable for atom in need.count.leaves() if atom.variable]
    is_steady = not any(changes(program, variable, function.root) for variable in variables)
    is_visible = not any(program.mentions(function).may_change_unseen(variable) for variable in variables)
    return target.parent.parent is function.body and is_steady and is_visible


def launch_doubt(program: Program, kernel: Function, needs_parameter: bool, advice: str) -> str | None:
    """Raises if a use of the kernel would go wrong. Returns what the user must do if its launches are out of sight."""
    uses = program.uses(kernel)
    for use in uses.others:
        if "Cooperative" in use.description or "Occupancy" in use.description:
            raise Obstacle(f"`{kernel.name}` is {use.description}, which depends on its use of memory", use.span)
        if needs_parameter and (uses.launches or "by name" not in use.description):
            reason = f"`{kernel.name}` would need a parameter, but it is also {use.description}"
            raise Obstacle(reason, use.span, "launch it directly")
    return None if uses.launches else f"no launch of `{kernel.name}` is in sight: {advice}"
