"""Which of the host's values a witness may choose."""

from collections.abc import Collection, Iterator

from cuda_refactor.ir import instructions as ir
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import library_name

from ..flow.contexts import call_chain
from ..flow.guards import guards, other_deciders
from ..values.frames import Frame
from ..values.symbolic import Atom, AtomKind
from .executions import SampleLaunch

_READ_INPUT = ("atoi", "atol", "atoll", "strtol", "strtoul", "stoi", "stol", "stoul", "rand")
_MAX_DEPTH = 3
Value = tuple[Frame, ir.Instruction]


def is_free_input(atom: Atom) -> bool:
    """What the program or a library is given can be anything. A table, a helper or a caller may give less."""
    if atom.node is not None:
        return atom.kind is AtomKind.OPAQUE and library_name(atom.node) in _READ_INPUT
    if atom.kind is not AtomKind.VARIABLE or atom.variable not in atom.frame.function.parameters:
        return False
    uses = atom.frame.program.uses(atom.frame.function)
    return atom.frame.function.name == "main" or not (uses.calls or uses.unfollowed)


def may_be_refused(sample: SampleLaunch, inputs: Collection[Atom]) -> bool:
    """Whether something other than a guard of the launch, such as `require(n > 8)`, may stop these inputs."""
    for host, place in sample.host_path:
        if any(_depends_on((host, end), inputs) for end in other_deciders(host.program, place)):
            return True
        for frame, stop in _stops(host, host.body.instructions[: host.body.start_of(place).index], _MAX_DEPTH):
            chain = [(each, node) for each, node in call_chain(frame, stop.origin) if each.depth >= host.depth]
            own = [(each, guard) for each, node in chain for guard in guards(host.program, node)]
            if any(sample.fails(*each) for each in own):
                continue
            common = guards(host.program, place)
            values = [(each, guard.test) for each, guard in own if guard not in common] + _arguments(frame, stop)
            values += [(each, end) for each, node in chain for end in other_deciders(host.program, node)]
            if any(_depends_on(value, inputs) for value in values):
                return True
    return False


def _stops(frame: Frame, code: list[ir.Instruction], depth: int) -> Iterator[Value]:
    """What may keep control from going on: an exit, a `throw`, or a call that is not followed."""
    for at in code:
        if isinstance(at, ir.Trap | ir.Unknown):
            yield frame, at
        elif isinstance(at, ir.Call) and not (at.callee and at.callee.library) and not at.implicit:
            callee = frame.callee(at) if depth else None
            yield from _stops(callee, callee.body.instructions, depth - 1) if callee else [(frame, at)]


def _arguments(frame: Frame, stop: ir.Instruction) -> list[Value]:
    return [(frame, each.value) for each in stop.arguments] if isinstance(stop, ir.Call) else []


def _depends_on(value: Value, inputs: Collection[Atom]) -> bool:
    """The status that a library returns, as for an allocation of that size, does not count."""

    def sources(value: Value) -> list[Value]:
        frame, at = value
        if isinstance(at, ir.Call) and at.callee and at.callee.library and at.type.canonical.endswith("Error"):
            return []
        if isinstance(at, ir.Param) and frame.caller and frame.site:
            return _arguments(frame.caller, frame.site)[at.position : at.position + 1]
        stored = frame.stored_value(at) if isinstance(at, ir.Load) and at.type.is_integer else None
        return [(frame, each) for each in (*at.operands, stored) if each]

    numbers = (frame.of(at) for frame, at in reachable([value], sources) if at.type.is_integer)
    return any(atom in inputs for number in numbers for atom in number.leaves())
