"""Which threads can run a statement."""

from collections import Counter
from itertools import combinations

from cuda_refactor.analysis.bounds.executions import SampleLaunch, executions, sample_launches
from cuda_refactor.analysis.flow.contexts import call_chain, under_launches
from cuda_refactor.analysis.flow.guards import Guard, guards
from cuda_refactor.analysis.flow.uniformity import Varies, variation
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.tracing import trace_variable
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly, builtin
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import root_variable, whole_use
from cuda_refactor.model.types import Storage, TypeKind
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

_COMPUTE = (Kind.UNARY, Kind.BINARY, Kind.ASSIGN, Kind.CONDITIONAL, Kind.CAST, Kind.MEMBER, Kind.CONSTRUCT)
_MOST_TESTS = 32
"""Each is tried for every thread of every sample. Only generated code has more on one path."""
_INDEX = {Varies.BY_THREAD: "threadIdx", Varies.BY_BLOCK: "blockIdx"}


def conditions(frame: Frame, node: Node) -> list[tuple[Frame, Guard]]:
    return [(outer, guard) for outer, place in call_chain(frame, node) for guard in guards(frame.program, place)]


def switches(frame: Frame, node: Node) -> list[tuple[Frame, Node]]:
    """The value of each `switch` on the way to the node."""
    chain = call_chain(frame, node)
    return [(outer, above[0]) for outer, place in chain for above in place.ancestors() if above.kind is Kind.SWITCH]


def is_in_shared_memory(target: Node) -> bool:
    variable = root_variable(target)
    return variable is not None and variable.storage in (Storage.SHARED, Storage.DYNAMIC_SHARED)


def place_variation(frame: Frame, target: Node) -> Varies:
    """Of an lvalue's address. A reference keeps its argument's, whatever is stored through it."""
    variable, parameters = root_variable(target), frame.function.parameters
    if variable is None or variable.type.kind is not TypeKind.REFERENCE or target.find(Kind.INDEX):
        return variation(frame, target)
    if frame.caller and variable in parameters[: len(frame.arguments)]:
        return place_variation(frame.caller, frame.arguments[parameters.index(variable)])
    return Varies.BY_THREAD | Varies.BY_BLOCK


def kernel_of(frame: Frame) -> Function:
    """The outermost function, which is no kernel if its callers are out of sight."""
    return kernel_of(frame.caller) if frame.caller else frame.function


def many_run(frame: Frame, node: Node, among: Varies) -> bool:
    """Whether several threads of a block, or several blocks, run `node` for some data.

    The tests on the way are tried with real indices, which sees through any way of picking one thread.
    """
    if node.enclosing(Kind.LAMBDA) or node.function.has_unknown_flow or len(guards(frame.program, node)) > _MOST_TESTS:
        return False
    if not all(_many_can_pass(outer, value, among) for outer, value in switches(frame, node)):
        return False
    launches = under_launches(frame.program, kernel_of(frame), in_tree=True)
    is_indexed = _names_an_index(frame.program, kernel_of(frame), among)
    in_sight: list[Frame | None] = [*launches] if launches else [None] * is_indexed
    for launch in in_sight:
        samples = sample_launches(launch)
        # A size that the host chooses may always be one, unless the kernel tells its threads apart.
        passes = [_two_pass(sample, frame, node, among) for sample in samples]
        if any(passes) if is_indexed else (launch is not None and passes and all(passes)):
            return True
    return False


def _two_pass(sample: SampleLaunch, frame: Frame, node: Node, among: Varies) -> bool:
    passing = [
        execution
        for execution in executions(sample, frame, node, across_blocks=True)
        if all(_many_can_pass(outer, guard.condition, among) for outer, guard in execution.undecided)
    ]
    if among is Varies.BY_BLOCK:
        return len({execution.block for execution in passing}) > 1
    # Threads may take turns, one in each pass of a loop.
    return any(count > 1 for count in Counter((each.block, each.counters) for each in passing).values())


def _names_an_index(program: Program, kernel: Function, among: Varies) -> bool:
    builtins = (node for function in program.reach(kernel).functions for node in function.root.find(Kind.BUILTIN))
    return any(node.name.startswith(_INDEX[among]) for node in builtins)


def _many_can_pass(frame: Frame, test: Node, among: Varies) -> bool:
    return among not in variation(frame, test) or _is_plain_test(frame.program, (frame, test))


@memoised
def _is_plain_test(program: Program, place: tuple[Frame, Node]) -> bool:
    """A bound on an index, or a test of input data. Any other test may be there to pick one thread."""
    frame, test = place
    if tests_an_index(frame, test):
        return True
    parts = reachable([place], lambda each: _sources(program, each) or [])
    if any(_sources(program, each) is None for each in parts):
        return False
    loads = [(outer, node) for outer, node in parts if node.kind is Kind.INDEX]
    return not any(_may_be_neighbours(*pair) for pair in combinations(loads, 2))


def _may_be_neighbours(first: tuple[Frame, Node], second: tuple[Frame, Node]) -> bool:
    """Two threads' elements of one array, which are compared to find the one end of a run or an interval."""
    if first[1][0].variable != second[1][0].variable:
        return False
    one, other = (frame.value(load[1]) for frame, load in (first, second))
    distance, stride = (one - other).constant, one.split(builtin("threadIdx.x").atoms[0])[0].constant
    return distance is None or abs(distance) >= abs(stride or 1)


@memoised
def _guards(program: Program, node: Node) -> list[Guard]:
    return guards(program, node)


@memoised
def _sources(program: Program, place: tuple[Frame, Node]) -> list[tuple[Frame, Node]] | None:
    """What a value is computed from, apart from the indices of its loads. None if that may be who the thread is."""
    frame, node = place
    function = frame.function
    if not variation(frame, node):
        return []
    if node.kind is Kind.INDEX:
        return [] if _is_input(frame, node[0]) else None
    if node.kind is Kind.NAME and node.variable and (declaration := function.declaration(node.variable)):
        writes = frame.changes(node.variable)
        if writes is None or node.variable.type.is_indexable:
            return None
        values = [(frame, whole_use(write).parent) for write in writes]
        own = _guards(program, node)
        values += [
            (frame, guard.condition) for write in writes for guard in _guards(program, write) if guard not in own
        ]
        if node.variable in function.parameters[: len(frame.arguments)] and frame.caller:
            return [*values, (frame.caller, frame.arguments[function.parameters.index(node.variable)])]
        return values + [(frame, value) for value in filter(None, [declaration.initialiser])]
    if node.kind is Kind.CALL:
        if node.name.startswith("curand"):
            return []
        callees = program.nodes_run_by(node)
        is_plain = not any(part.kind in (Kind.BUILTIN, Kind.ASM) for part in callees) and not side_effect(program, node)
        return [(frame, child) for child in node.children] if is_plain or library_name(node) == "__ldg" else None
    return [(frame, child) for child in node.children] if node.kind in _COMPUTE else None


def _is_input(frame: Frame, pointer: Node) -> bool:
    """It is a kernel's parameter, through which the function only reads."""
    variable, function = pointer.variable, frame.function
    if (
        variable is None
        or variable not in function.parameters
        or trace_variable(frame.program, function, variable).writes
    ):
        return False
    position = function.parameters.index(variable)
    return function.is_kernel or bool(
        frame.caller and frame.arguments[position:] and _is_input(frame.caller, frame.arguments[position])
    )


def tests_an_index(frame: Frame, test: Node) -> bool:
    """It says which threads are at work, by a bound that they all share, and not what they have found."""
    if not test.is_op(Kind.BINARY, "<", "<=", ">", ">="):
        return False
    varying = [side for side in test.children if Varies.BY_THREAD in variation(frame, side)]
    return len(varying) == 1 and _is_index(frame.value(varying[0]))


def _is_index(value: Poly) -> bool:
    """It has a thread's index in it as such, not only as a remainder or as where to load from."""
    for atom in value.atoms:
        if atom.kind is AtomKind.BUILTIN and atom.name.startswith("threadIdx"):
            return True
        if (
            atom.is_loop_variable
            and atom.node
            and atom.variable
            and _is_index(atom.frame.before_loop(atom.variable, atom.node))
        ):
            return True
    return False
