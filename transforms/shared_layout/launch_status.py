"""What a program does when it reads the status of a launch that was refused."""

from cuda_refactor.analysis.flow.contexts import call_chain
from cuda_refactor.analysis.flow.running import code_run_by
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.code import Function, Node
from cuda_refactor.program.calls import reachable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.program import Program

_READS_STATUS = ("cudaGetLastError", "cudaPeekAtLastError")
_MAX_DEPTH = 4
_MAX_STATES = 500
Holders = frozenset[ir.Instruction | int]
"""The values, and the slots of the variables, that are known not to be `cudaSuccess`."""


def surviving_status_read(host: Frame, launch: Node) -> Node | None:
    """A later read of the status after which the program can go on. Then it may count on the refusal."""
    program, places = host.program, [place for _, place in call_chain(host, launch)]
    places += reachable(places[-1:], lambda place: program.uses(place.function).calls)
    calls = []
    for place in dict.fromkeys(places):
        later = reachable_after(body_of(program, place.function).end_of(place))
        calls += [each.origin for each in later if isinstance(each, ir.Call)]
        if program.uses(place.function).unfollowed:  # any read may come after a call through a pointer
            outlines = program.names(place.function.unit).outlines
            calls += [call for name in _READS_STATUS for each in outlines.spelling(name) for call in each.calls]
    code = (each for call in dict.fromkeys(calls) for each in code_run_by(program, call))
    reads = (each for each in code if isinstance(each, ir.Call) and library_name(each.origin) in _READS_STATUS)
    return next((read.origin for read in reads if not _always_fails(program, read, 0)), None)


def _always_fails(program: Program, status: ir.Instruction, depth: int) -> bool:
    """Every path from an error in `status` ends the program with a failure."""
    start = status.block.instructions.index(status) + 1
    pending: list[tuple[ir.Block, int, Holders]] = [(status.block, start, frozenset([status]))]
    seen = set(pending)
    while pending and len(seen) < _MAX_STATES:
        block, start, errors = pending.pop()
        code = block.instructions[start:]
        for each in code:
            if isinstance(each, ir.Call) and _fails_in_callee(program, each, errors, depth):
                break
            errors = _after(each, errors)
        else:
            if not block.successors and not _is_failure(block, errors, status.origin.function):
                return False
            fresh = {(successor, 0, errors) for successor in _taken(block, errors)} - seen
            seen |= fresh
            pending += fresh
    return not pending


def _after(instruction: ir.Instruction, errors: Holders) -> Holders:
    match instruction:
        case ir.Store(ir.Local(slot), value):
            return errors | {slot} if value in errors else errors - {slot}
        case ir.Load(ir.Local(slot)) if slot in errors:
            return errors | {instruction}
        case ir.Convert(value) if value in errors:
            return errors | {instruction}
    return errors - {instruction}


def _fails_in_callee(program: Program, call: ir.Call, errors: Holders, depth: int) -> bool:
    """As in `check(cudaGetLastError(), __LINE__)`."""
    given = {position for position, each in enumerate(call.arguments) if each.value in errors}
    callees = program.targets(call.origin).functions if given and depth < _MAX_DEPTH else ()
    return len(callees) == 1 and any(
        isinstance(each, ir.Param) and each.position in given and _always_fails(program, each, depth + 1)
        for each in body_of(program, callees[0]).blocks[0].instructions
    )


def _taken(block: ir.Block, errors: Holders) -> list[ir.Block]:
    end = block.instructions[-1]
    outcome = _outcome(end.condition, errors) if isinstance(end, ir.Branch) else None
    return block.successors if outcome is None else [block.successors[not outcome]]


def _outcome(test: ir.Instruction, errors: Holders) -> bool | None:
    match test:
        case _ if test in errors:
            return True
        case ir.Convert(inner):
            return _outcome(inner, errors)
        case ir.Unary("!", inner):
            outcome = _outcome(inner, errors)
            return None if outcome is None else not outcome
        case ir.Compare("==" | "!=" as operator, left, right):
            if any(one in errors and _number(other) == 0 for one, other in ((left, right), (right, left))):
                return operator == "!="
    return None


def _number(value: ir.Instruction) -> int | None:
    value = ir.without_conversions(value)
    if isinstance(value, ir.Unary) and value.operator == "-" and (number := _number(value.value)):
        return -number
    return value.number if isinstance(value, ir.Const | ir.Symbol) else None


def _is_failure(last: ir.Block, errors: Holders, function: Function) -> bool:
    """An abort, or an exit code other than 0."""
    match last.instructions[-2:]:
        case [ir.Call(_, [code]) as call, ir.Trap()] if "exit" in call.origin.name.lower():
            return code.value in errors or bool(_number(code.value))
        case [*_, ir.Trap()]:
            return True
        case [*_, ir.Return(ir.Operand(value))] if function.name == "main":
            return value in errors or bool(_number(value))
    return False
