from collections.abc import Iterator

from cuda_refactor.analysis import library
from cuda_refactor.analysis.access import STEPS, root_variable, type_of
from cuda_refactor.analysis.contexts import call_chain, under_callers
from cuda_refactor.analysis.flow import step_of, steps_after
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.render import parenthesised
from cuda_refactor.analysis.signs import may_update_memory
from cuda_refactor.analysis.uniformity import Varies, variation
from cuda_refactor.analysis.values import Frame
from cuda_refactor.findings.edit import Edit, replace, require_exact
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.types import Storage
from cuda_refactor.program.program import Program

from .writers import conditions, many_run

NAME = "racy-counter"
_ATOMIC_TYPES = ("int", "unsigned int", "unsigned long long", "float", "double")
_LOCKS = ("atomicCAS", "atomicExch")


def concerns(program: Program, function: Function) -> bool:
    return not function.on_host and not function.is_method and may_update_memory(program, function)


def check(program: Program, function: Function) -> Iterator[Finding]:
    updates = [node for node in function.nodes if _amount(node) and _is_in_memory(node[0])]
    if not updates or function.on_host or function.is_method:
        return
    frames = under_callers(program, function)
    updates = [each for each in updates if not any(Varies.BY_THREAD in variation(frame, each[0]) for frame in frames)]
    if not updates:
        return
    kernels = [list(call_chain(frame, function.body))[-1][0].function for frame in frames]
    calls = [call for kernel in kernels for reached in program.reach(kernel).functions for call in reached.calls]
    if not all(kernel.is_kernel for kernel in kernels) or any(call.name in _LOCKS for call in calls):
        return
    for update in updates:
        rivals = [_rivals(frame, update) for frame in frames]
        if all(rivals):
            message = f"many threads update `{update[0].text}` at once, so updates are lost"
            try:
                for frame, among in zip(frames, rivals, strict=True):
                    _require_separate_contributions(frame, update, among)
                doubt = "assumes that every thread's update is meant to count"
                yield fixable(NAME, update, message, Fix(_atomic(update)), [doubt])
            except Obstacle as obstacle:
                yield declined(NAME, update, message, obstacle)


def _amount(node: Node) -> Node | None:
    """What an update adds or takes away; for `++` and `--`, the update itself."""
    if node.is_op(Kind.UNARY, *STEPS):
        return node
    if node.is_op(Kind.ASSIGN, "+=", "-="):
        return node[1]
    is_sum = node.is_op(Kind.ASSIGN, "=") and node[1].is_op(Kind.BINARY, "+", "-") and node[0].exact
    return node[1][1] if is_sum and node[1][0].text.split() == node[0].text.split() else None


def _is_in_memory(target: Node) -> bool:
    variable = root_variable(target)
    return type_of(target).is_arithmetic and (variable is None or not variable.is_automatic)


def _rivals(frame: Frame, update: Node) -> Varies:
    """Who else updates the same location: threads of the block, other blocks, or nobody."""
    target = update[0]
    place, variable = variation(frame, target), root_variable(target)
    is_shared = variable is not None and variable.storage in (Storage.SHARED, Storage.DYNAMIC_SHARED)
    rivals = Varies.BY_THREAD if many_run(frame, update, Varies.BY_THREAD) else Varies.NEVER
    if not is_shared and Varies.BY_BLOCK not in place and many_run(frame, update, Varies.BY_BLOCK):
        rivals |= Varies.BY_BLOCK
    return rivals


def _require_separate_contributions(frame: Frame, update: Node, among: Varies) -> None:
    amount = _amount(update)
    assert amount is not None
    differs = Varies.NEVER if amount is update else variation(frame, amount)
    for outer, guard in conditions(frame, update):
        differs |= variation(outer, guard.condition)
    is_repeated = any(node.enclosing(*LOOPS) for _, node in call_chain(frame, update))
    only_counts = (amount is update or amount.kind is Kind.LITERAL) and not is_repeated
    if Varies.BY_THREAD in among and Varies.BY_THREAD not in differs and not only_counts:
        remedy = "accumulate in a local variable, or let one thread do it"
        raise Obstacle(
            "every thread repeats the same accumulation, so an atomic would multiply the result", update, remedy
        )
    for reset in frame.function.root.find(Kind.ASSIGN):
        if (
            reset.op == "="
            and not _amount(reset)
            and reset[0].text == update[0].text
            and many_run(frame, reset, Varies.BY_THREAD)
        ):
            unordered = steps_after(reset, lambda step: any(map(library.is_barrier, step.find(Kind.CALL))))
            if step_of(update) in unordered:
                reason = "every thread also resets it, with no barrier between, as if it were the thread's own"
                raise Obstacle(reason, reset, "make it a local variable, or reset it in one thread before a barrier")


def _atomic(update: Node) -> tuple[Edit, ...]:
    target, amount, type_ = update[0], _amount(update), type_of(update[0])
    assert amount is not None
    if type_.canonical not in _ATOMIC_TYPES:
        raise Obstacle(
            f"there is no atomicAdd for `{type_.spelling}`",
            target,
            "use int, unsigned, unsigned long long, float or double",
        )
    if not update.is_statement and not update.op.startswith("post"):
        raise Obstacle("its new value is used, and atomicAdd gives the old one", update)
    require_exact(update, target, amount)
    address = target[0].text if target.is_op(Kind.UNARY, "*") else f"&{target.text}"
    address = f"({type_.spelling} *){parenthesised(address)}" if type_.volatile else address
    subtracts = "-" in (update[1].op if update.op == "=" else update.op)
    if amount is update:
        return (replace(update, f"atomicAdd({address}, {'-1' if subtracts else '1'})"),)
    opening, closing = (f"-({type_.spelling})(", "))") if subtracts else ("", ")")
    return (
        Edit(update.span._replace(end=amount.outer.start), f"atomicAdd({address}, {opening}"),
        Edit(update.span._replace(start=amount.outer.end), closing),
    )
