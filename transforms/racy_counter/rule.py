from collections.abc import Iterator
from itertools import islice

from cuda_refactor.analysis.flow.contexts import call_chain, under_callers, under_some_callers
from cuda_refactor.analysis.flow.grid_barriers import doubt_about_waiting
from cuda_refactor.analysis.flow.uniformity import Varies, variation, variation_of
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.prefilters import may_update_memory
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.finding import Finding, Fix, declined, fixable
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.paths import reachable_after
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_dereference, root_variable, type_of
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.library_calls import is_barrier
from cuda_refactor.program.program import Program

from .atomics import atomic_for, doubt_about_platform
from .bins import may_be_a_bin, must_collide
from .unset_counters import unset_counters
from .updates import Update, is_same, read_update
from .writers import conditions, kernel_of, many_run, other_tests, place_variation, tests_an_index

NAME = "racy-counter"
_LOCKS = ("atomicCAS", "atomicExch")
_FIRST_FRAMES = 20
"""One caller mostly shows that there is no race, while finding all can mean parsing the whole tree."""


def concerns(program: Program, function: Function) -> bool:
    return not function.on_host and not function.is_method and may_update_memory(program, function)


def check(program: Program, function: Function) -> Iterator[Finding]:
    yield from unset_counters(NAME, program, function)
    refused: dict[tuple[str, str], list[tuple[Update, Obstacle]]] = {}
    for update, rivals in _racy_updates(program, function):
        try:
            for frame, among in rivals:
                _require_separate_contributions(frame, update, among)
                _require_only_counts(frame, update)
            doubts = ["assumes that every thread's update is meant to count", doubt_about_platform(program, update)]
            doubts.append(_doubt_about_other_builds(program, update))
            yield fixable(NAME, update.node, _message(update), Fix(atomic_for(program, update)), doubts)
        except Obstacle as obstacle:
            refused.setdefault((update.target.text, obstacle.reason), []).append((update, obstacle))
    for (update, why), *others in refused.values():
        also = f" (here and in {len(others)} more {'place' if len(others) == 1 else 'places'})" if others else ""
        yield declined(NAME, update.node, _message(update) + also, why)


def _message(update: Update) -> str:
    return f"many threads update `{update.target.text}` at once, so updates are lost"


def _doubt_about_other_builds(program: Program, update: Update) -> str | None:
    """The other branch of an `#if` has no syntax tree, so an update there stays as it is."""
    function = update.node.function
    variable = next((name.variable for name in update.target.find(Kind.NAME)), None)
    for span in program.mentions(function).hidden(variable) if variable else ():
        line = function.source.shown_line(span.start)
        return f"line {line}, which this build leaves out, also uses `{function.source.slice(span)}` and is not changed"
    return None


def _racy_updates(program: Program, function: Function) -> list[tuple[Update, list[tuple[Frame, Varies]]]]:
    """Each with who else makes it, under every caller."""
    updates = [update for update in map(read_update, function.nodes) if update and _is_in_memory(update.target)]
    if not updates or function.on_host or function.is_method:
        return []
    for frame in islice(under_some_callers(program, function), _FIRST_FRAMES):
        updates = [each for each in updates if _may_be_common(frame, each)]
        if not updates or not _is_without_locks(program, kernel_of(frame)):
            return []
    frames = under_callers(program, function, in_tree=True)
    updates = [each for each in updates if all(_may_be_common(frame, each) for frame in frames)]
    updates = [each for each in updates if each.is_sum or _varies(frames, each)]
    updates = [each for each in updates if not _names_target_twice(each) or not side_effect(program, each.target)]
    if not updates or not all(_is_without_locks(program, kernel_of(frame)) for frame in frames):
        return []
    found = [(update, [(frame, _rivals(frame, update)) for frame in frames]) for update in updates]
    return [(update, rivals) for update, rivals in found if all(among for _, among in rivals)]


def _varies(frames: list[Frame], update: Update) -> bool:
    """Threads that all set one flag, or raise a maximum to one value, lose nothing."""
    return all(update.amount and variation(frame, update.amount) for frame in frames)


def _names_target_twice(update: Update) -> bool:
    return update.node.op == "=" or update.node.kind is Kind.IF or update.old_value is not None


def _is_without_locks(program: Program, kernel: Function) -> bool:
    calls = (call for reached in program.reach(kernel).functions for call in reached.calls)
    has_lock = any(call.name in _LOCKS for call in calls) or doubt_about_waiting(program, kernel) is not None
    return kernel.is_kernel and not has_lock


def _is_in_memory(target: Node) -> bool:
    variable, type_ = root_variable(target), type_of(target)
    if not (type_.is_arithmetic or type_.kind is TypeKind.PARAMETER):
        return False
    is_lent = variable in target.function.parameters and variable and variable.type.kind is TypeKind.REFERENCE
    if variable is None:
        while target.is_op(Kind.MEMBER, "."):
            target = target[0]
        return is_dereference(target)
    return not variable.is_automatic or bool(is_lent)


def _may_be_common(frame: Frame, update: Update) -> bool:
    return Varies.BY_THREAD not in place_variation(frame, update.target) or may_be_a_bin(frame, update)


def _rivals(frame: Frame, update: Update) -> Varies:
    """Who else updates the same location: threads of the block, other blocks, or nobody."""
    place = place_variation(frame, update.target)
    if Varies.BY_THREAD in place:
        return Varies.BY_THREAD if must_collide(frame, update) else Varies.NEVER
    rivals = Varies.BY_THREAD if many_run(frame, update.node, Varies.BY_THREAD) else Varies.NEVER
    is_global = Varies.BY_BLOCK not in place
    return rivals | Varies.BY_BLOCK if is_global and many_run(frame, update.node, Varies.BY_BLOCK) else rivals


def _require_separate_contributions(frame: Frame, update: Update, among: Varies) -> None:
    amount = update.amount
    differs = place_variation(frame, update.target) | (variation(frame, amount) if amount else Varies.NEVER)
    is_count = amount is None or amount.kind is Kind.LITERAL
    for outer, guard in conditions(frame, update.node):
        if is_count or not tests_an_index(outer, guard.test):
            differs |= variation_of(outer, guard.test)
    for outer, test in other_tests(frame, update.node):
        differs |= variation_of(outer, test)
    is_in_a_loop = any(outer.body.start_of(node).block.loop for outer, node in call_chain(frame, update.node))
    who = Varies.BY_THREAD if Varies.BY_THREAD in among else Varies.BY_BLOCK
    if who not in differs and (not is_count or (is_in_a_loop and who is Varies.BY_THREAD)):
        remedy = "accumulate in a local variable, or let one thread do it"
        each = "thread" if who is Varies.BY_THREAD else "block"
        reason = f"every {each} repeats the same accumulation, so an atomic would multiply the result"
        raise Obstacle(reason, update.node, remedy)


def _require_only_counts(frame: Frame, update: Update) -> None:
    """An atomic mends the update alone, and no other access that races with it."""
    for other in (each for each in frame.function.root.find(update.target.kind) if is_same(each, update.target)):
        store = other.parent
        if update.amount and update.amount.contains(other):
            raise Obstacle("the amount depends on the old value, which other threads change", other)
        if update.contains(other) or read_update(store):
            continue
        if store.is_op(Kind.ASSIGN, "=") and other.position == 0:
            if many_run(frame, store, Varies.BY_THREAD) and _follows_at_once(frame, store, update.node):
                reason = "every thread also resets it, with no barrier between, as if it were the thread's own"
                raise Obstacle(reason, store, "make it a local variable, or reset it in one thread before a barrier")
        elif _picks_a_slot(frame, other, update.node):
            remedy = "take the slot from the atomic: `slot = atomicAdd(…)`"
            raise Obstacle("it is also read to pick a slot, and several threads would still pick one", other, remedy)


def _follows_at_once(frame: Frame, first: Node, second: Node) -> bool:
    """With no barrier between them."""
    later = reachable_after(
        frame.body.end_of(first), lambda each: isinstance(each, ir.Call) and is_barrier(each.origin)
    )
    return frame.body.start_of(second) in later


def _picks_a_slot(frame: Frame, read: Node, update: Node) -> bool:
    """It is in a subscript or goes into a variable, beside the update."""
    statement, block = read.statement, update.statement.parent
    is_kept = statement.kind is Kind.DECLARATION or read.enclosing(Kind.INDEX) is not None
    is_near = _follows_at_once(frame, read, update) or _follows_at_once(frame, update, read)
    return is_kept and statement.parent is block and is_near and type_of(read).is_integer
