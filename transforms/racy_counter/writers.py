"""Which threads can run a statement."""

from collections import Counter
from itertools import combinations

from cuda_refactor.analysis.bounds.executions import SampleLaunch, executions, sample_launches
from cuda_refactor.analysis.flow.accesses import Step, is_input, outermost
from cuda_refactor.analysis.flow.contexts import call_chain, under_launches
from cuda_refactor.analysis.flow.guards import Guard, guards, other_deciders
from cuda_refactor.analysis.flow.uniformity import Varies, variation_of
from cuda_refactor.analysis.memory.effects import has_effect
from cuda_refactor.analysis.memory.pointers.cells import Action
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.analysis.values.symbolic import AtomKind, Poly, builtin
from cuda_refactor.ir import instructions as ir
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program

_MOST_TESTS = 32
"""Each is tried for every thread of every sample. Only generated code has more on one path."""
_INDEX = {Varies.BY_THREAD: "threadIdx", Varies.BY_BLOCK: "blockIdx"}


def conditions(frame: Frame, node: Node) -> list[tuple[Frame, Guard]]:
    return [(outer, guard) for outer, place in call_chain(frame, node) for guard in guards(frame.program, place)]


def other_tests(frame: Frame, node: Node) -> list[Step]:
    """Those on the way to the node whose outcome is not known there, as with `case 1: case 2:`."""
    ends = ((outer, end) for outer, place in call_chain(frame, node) for end in other_deciders(frame.program, place))
    return [(outer, end.condition) for outer, end in ends if isinstance(end, ir.Branch)]


def place_variation(frame: Frame, target: Node) -> Varies:
    """Of an lvalue's address. Each thread has its own locals, and its own heap memory until it publishes it."""
    address = frame.body.addresses.get(target)
    if address is None or may_be_private(frame, address):
        return Varies.BY_THREAD | Varies.BY_BLOCK
    return variation_of(frame, address)


def may_be_private(frame: Frame, address: ir.Instruction) -> bool:
    return any(place.is_private for cell in frame.graph.targets(address) for place in frame.places(cell))


def kernel_of(frame: Frame) -> Function:
    """The outermost function, which is no kernel if its callers are out of sight."""
    return outermost(frame).function


def many_run(frame: Frame, node: Node, among: Varies) -> bool:
    """Whether several threads of a block, or several blocks, run `node` for some data.

    The tests on the way are tried with real indices, which sees through any way of picking one thread.
    """
    if node.enclosing(Kind.LAMBDA) or node.function.has_unknown_flow or len(guards(frame.program, node)) > _MOST_TESTS:
        return False
    if not all(_many_can_pass(outer, test, among) for outer, test in other_tests(frame, node)):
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
        if all(_many_can_pass(outer, guard.test, among) for outer, guard in execution.undecided)
    ]
    if among is Varies.BY_BLOCK:
        return len({execution.block for execution in passing}) > 1
    # Threads may take turns, one in each pass of a loop.
    return any(count > 1 for count in Counter((each.block, each.counters) for each in passing).values())


def _names_an_index(program: Program, kernel: Function, among: Varies) -> bool:
    builtins = (node for function in program.reach(kernel).functions for node in function.root.find(Kind.BUILTIN))
    return any(node.name.startswith(_INDEX[among]) for node in builtins)


def _many_can_pass(frame: Frame, test: ir.Instruction, among: Varies) -> bool:
    return among not in variation_of(frame, test) or _is_plain_test(frame.program, (frame, test))


@memoised
def _is_plain_test(program: Program, test: Step) -> bool:
    """A bound on an index, or a test of input data. Any other test may be there to pick one thread."""
    if tests_an_index(*test):
        return True
    parts = reachable([test], lambda each: _sources(program, each) or [])
    if any(_sources(program, each) is None for each in parts):
        return False
    loads = {frame.of(part) for frame, part in parts if isinstance(part, ir.Index) and variation_of(frame, part)}
    return not any(_may_be_neighbours(*pair) for pair in combinations(loads, 2))


def _may_be_neighbours(first: Poly, second: Poly) -> bool:
    """Two threads' elements of one array, which are compared to find the one end of a run or an interval."""
    arrays = [{atom for atom in each.atoms if atom.type.is_indexable} for each in (first, second)]
    distance = (first - second).in_this_build().constant
    stride = first.in_this_build().split(builtin("threadIdx.x").atoms[0])[0].constant
    return arrays[0] == arrays[1] and (distance is None or abs(distance) >= abs(stride or 1))


@memoised
def _sources(program: Program, step: Step) -> list[Step] | None:
    """What a value or a variable is computed from, apart from the indices of loads. None if from who the thread is."""
    frame, value = step
    match value:
        case ir.Unary() | ir.Binary() | ir.Compare() | ir.Convert() | ir.Phi() | ir.Load() | ir.Field():
            return [(frame, operand) for operand in value.operands]
        case _ if not variation_of(frame, value):
            return []
        case ir.Index():
            return [] if is_input(frame, value) else None
        case ir.Local(_, variable) if not (variable and variable.type.is_indexable):
            return _stored_in(frame, value)
        case ir.Param(position) if frame.caller and frame.site and position >= 0 and not value.block.closure:
            return [(frame.caller, argument.value) for argument in frame.site.arguments[position:][:1]]
        case ir.Call() if value.origin.name.startswith("curand"):
            return []
        case ir.Call() if not any(effect.action is Action.VARY for _, effect in frame.graph.effects_of(value)):
            return None if has_effect(program, value) else [(frame, operand) for operand in value.operands]
    return None


def _stored_in(frame: Frame, local: ir.Local) -> list[Step] | None:
    """The values, and the tests that choose among them."""
    stores = frame.stores_at(local)
    if stores is None:
        return None
    common = set(guards(frame.program, local.origin))
    tests = [guard.test for store in stores for guard in guards(frame.program, store.origin) if guard not in common]
    return [(frame, each) for each in (*(store.value for store in stores), *tests)]


def tests_an_index(frame: Frame, test: ir.Instruction) -> bool:
    """It says which threads are at work, by a bound that they all share, and not what they have found."""
    if not isinstance(test, ir.Compare) or test.operator in ("==", "!="):
        return False
    varying = [side for side in test.operands if Varies.BY_THREAD in variation_of(frame, side)]
    return len(varying) == 1 and _is_index(frame.of(varying[0]))


def _is_index(value: Poly) -> bool:
    """It has a thread's index in it as such, not only as a remainder or as where to load from."""
    counters = (atom for atom in value.atoms if atom.is_loop_variable)
    return any(atom.kind is AtomKind.BUILTIN and atom.name.startswith("threadIdx") for atom in value.atoms) or any(
        _is_index(atom.frame.before_loop(atom.variable, atom.node)) for atom in counters
    )
