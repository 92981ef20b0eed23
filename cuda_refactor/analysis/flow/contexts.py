"""The frames in which a function runs: under its callers, under a kernel, or under a launch."""

from collections.abc import Iterator

from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.program.exports import may_be_one_program
from cuda_refactor.program.indirect import conversion_function
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

from ..values.frames import Frame

_MAX_FRAMES = 500
_NODE_EDITS = tuple(
    f"{api}Graph{stage}{kind}NodeSetParams"
    for api in ("cuda", "cu")
    for stage in ("", "Exec")
    for kind in ("", "Kernel")
)


@memoised
def _may_be_one_program(program: Program, files: tuple[str, str]) -> bool:
    return may_be_one_program(program.tree, *files)


def is_named_in_program(program: Program, kernel: Function, names: tuple[str, ...]) -> bool:
    """Whether a file that may be linked with the kernel, or with one of its launches, spells one of the names."""
    tree = program.tree
    paths = {path for name in names for path in tree.containing(name)}
    uses = program.uses(kernel)
    homes = {kernel.source.path, *(each.span.path for each in uses.launches), *(each.span.path for each in uses.others)}
    return any(_may_be_one_program(program, (path, home)) for path in paths for home in homes)


def edits_graph_nodes(program: Program, kernel: Function) -> bool:
    """Then a launch that is captured can run with other arguments, and another block, than it has in the code."""
    return is_named_in_program(program, kernel, _NODE_EDITS)


def under_callers(program: Program, function: Function, depth: int = 3, in_tree: bool = False) -> list[Frame]:
    """A frame for each way of calling the function. Where the callers are not all known, the frame has none.

    With `in_tree`, callers outside the tree are left out. Such frames can witness a fault, but prove no fix.
    """
    alone = [Frame(program, function)]
    if depth == 0 or function.is_kernel or function.name == "main":
        return alone
    if not function.on_device and program.has_far_reaching_name(function):
        return alone
    uses = program.uses(function)
    if (
        (uses.unfollowed if in_tree else uses.others)
        or not uses.calls
        or any(call.function is function for call in uses.calls)
    ):
        return alone
    frames = [
        outer.enter(call, function)
        for call in uses.calls
        for outer in under_callers(program, call.function, depth - 1, in_tree)
    ]
    return frames if len(frames) <= _MAX_FRAMES else alone


def under_some_callers(program: Program, function: Function, depth: int = 3) -> Iterator[Frame]:
    """Frames that `under_callers` has too, unless it gives up. The cheapest come first, for a counterexample."""
    if depth == 0 or function.is_kernel or function.is_special or not function.on_device:
        yield Frame(program, function)
        return
    for call in program.some_calls(function):
        if call not in call.function.calls:  # a pointer to it, whose calls cannot be followed
            yield Frame(program, function)
            return
        for outer in under_some_callers(program, call.function, depth - 1):
            yield outer.enter(call, function)


def under_launches(program: Program, kernel: Function, in_tree: bool = False) -> list[Frame] | None:
    """A frame for each launch, or None unless the kernel is closed, has launches and all their values are in sight."""
    uses = program.uses(kernel)
    others = uses.unfollowed if in_tree else uses.others
    if others or not uses.launches or not all(launch.is_fully_seen for launch in uses.launches):
        return None
    if not in_tree and edits_graph_nodes(program, kernel):
        return None
    return [
        host.launched(instance, kernel)
        for launch in uses.launches
        for instance in launch.instances
        for host in under_callers(program, instance.node.function, in_tree=in_tree)
    ]


def frames_below(root: Frame, wanted: set[Function]) -> list[Frame] | None:
    """`root` and a frame for each chain of calls to a wanted function. None if they cannot be listed."""
    program = root.program
    frames = [root]
    for frame in frames:
        for node in frame.function.nodes:
            conversion = conversion_function(program, node)
            for implicit in program.implicit_calls(node):
                callees = program.implicit_targets(node, implicit).functions
                is_wanted = any(not wanted.isdisjoint(program.reach(callee).functions) for callee in callees)
                if is_wanted and list(callees) != [conversion]:
                    return None
            if conversion and not wanted.isdisjoint(program.reach(conversion).functions):
                frames.append(frame.enter(node, conversion))
        for call in frame.function.calls:
            for callee in program.targets(call).functions:
                if not callee.is_kernel and not wanted.isdisjoint(program.reach(callee).functions):
                    frames.append(frame.enter(call, callee))
        if len(frames) > _MAX_FRAMES or frame.depth > 30:
            return None
    return frames


def call_chain(frame: Frame, node: Node) -> Iterator[tuple[Frame, Node]]:
    """The node in its frame, then each call that leads to it, up to the kernel."""
    yield frame, node
    while frame.caller and frame.call and not frame.launch:
        node, frame = frame.call, frame.caller
        yield frame, node


def block_threads(program: Program, kernel: Function) -> list[int | None]:
    """The size of the block at each launch, where no build can change it. Empty if launches are out of sight."""
    frames = under_launches(program, kernel) or []
    sizes = [[frame.builtin(f"blockDim.{axis}") for axis in "xyz"] for frame in frames]
    return [(x * y * z).folded().constant for x, y, z in sizes]
