"""Follows a pointer through a call, by a summary of what the callee does with it."""

from collections.abc import Callable
from functools import partial

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.calls import lambda_called
from cuda_refactor.program.library_calls import ALLOCATORS, aligns_pointer, tests_for_heap
from cuda_refactor.program.program import Program

from ...flow.liveness import next_read
from ...obstacles import Obstacle
from ..access import takes_only_values
from ..indirect import possible_callees
from ..releases import releaser
from .flow import POINTER, RESULT, THIS, Flow, Path
from .library_calls import follow_library_call
from .tracker import PointerTracker

Summarise = Callable[[Program, Function, int, Path], Flow | None]


def follow_call(tracker: PointerTracker, summarise: Summarise, call: Node, argument: Node, path: Path) -> None:
    callee, targets = call.callee, tracker.program.targets(call)
    if closure := lambda_called(call):
        parameters = [child for child in closure.children if child.kind is Kind.VARIABLE]
        for declaration in parameters[argument.position - 1 :][:1] if argument.position else ():
            if declaration.variable and (path or declaration.type.kind is TypeKind.REFERENCE):
                tracker.hold(declaration.variable, path)
            else:
                tracker.touch(argument, reads=True, writes=False)
    elif (callee and callee.is_implicit) or aligns_pointer(call):
        tracker.follow(call, path)
    elif tests_for_heap(call):
        return
    elif not path and _takes_value(call, argument):
        tracker.touch(argument, reads=True, writes=False)
    elif callee is None or not targets.complete:
        _indirect_call(tracker, summarise, call, argument, path)
    else:
        if callee.library:
            follow_library_call(tracker, call, argument, path)
        for function in targets.functions:
            _user_call(tracker, summarise, call, argument, path, function)


def _indirect_call(tracker: PointerTracker, summarise: Summarise, call: Node, argument: Node, path: Path) -> None:
    name = f"`{call[0].text if call.op == '()' else call.name or call.type.spelling}`"
    remedy = "pass the -I flags, or the folder, under which its definition is found"
    obstacle = Obstacle(f"it is passed to {name}, whose body is not in sight", call, remedy)
    found = possible_callees(tracker.program, call) if call.op != "()" or argument.position else None
    if found:
        if found.doubt and not _has_known_class(tracker, call, argument, path):
            tracker.flow.assumptions.append((found.doubt, obstacle))
        for function in found.functions:
            _user_call(tracker, summarise, call, argument, path, function)
    elif not path and type_of(argument).is_arithmetic:
        tracker.touch(call, reads=True, writes=True)
        tracker.flow.assumptions.append(
            (f"assumes that {name} does not keep the address of `{argument.text}`", obstacle)
        )
    else:
        tracker.pass_to_unknown(call, name.strip("`"), path, obstacle.reason, remedy)


def _has_known_class(tracker: PointerTracker, call: Node, argument: Node, path: Path) -> bool:
    """The object of a virtual call was made in this function, so this file declares all its methods."""
    is_virtual = call.callee is not None and call.callee.is_virtual and argument is call.receiver
    is_object = path == (POINTER if call.op == "->" else ())
    return is_virtual and is_object and any(node.kind is Kind.NEW for node in tracker.flow.alias_expressions)


def _takes_value(call: Node, argument: Node) -> bool:
    if argument not in call.arguments:
        return False
    if takes_only_values(call):
        return True
    if call.callee is None or call.callee.parameters is None:
        return call.kind is Kind.CONSTRUCT and call.type.kind is TypeKind.PARAMETER
    wanted = call.callee.parameters[call.arguments.index(argument) :][:1]
    return not wanted or wanted[0].kind is not TypeKind.REFERENCE


def _user_call(
    tracker: PointerTracker, summarise: Summarise, call: Node, argument: Node, path: Path, function: Function
) -> None:
    if function.is_kernel:
        tracker.escape("it is passed to another kernel", call)
        return
    position = call.arguments.index(argument) if argument in call.arguments else THIS
    if position >= len(function.parameters):
        tracker.escape(f"it is passed to `{function.name}` as a variadic argument", call)
        return
    by_reference = position == THIS or function.parameters[position].type.kind is TypeKind.REFERENCE
    if not path and not by_reference:
        tracker.touch(argument, reads=True, writes=False)
        return
    summary = summarise(
        tracker.program, function, position, ("*", *path) if (position, call.op) == (THIS, ".") else path
    )
    if summary and summary.frees and not summary.obstacles and _is_release(tracker, call, argument, function, summary):
        return
    tracker.flow.lends.append(call)
    if summary is None:
        tracker.touch(call, reads=True, writes=True)
        if function.result.kind is not TypeKind.VOID and not function.result.is_arithmetic:
            tracker.escape(f"it is passed to `{function.name}`, which is recursive and may return it", call)
        if len(path) > 1 or (by_reference and path) or _can_leave_a_pointer(function):
            tracker.flow.reentries.append(
                Obstacle(f"the recursive `{function.name}` can change where it is kept", call)
            )
        return
    _apply(tracker, summary, call, function)
    if summary.overwrites_holder and argument not in tracker.receivers and path and (by_reference or len(path) > 1):
        _note_overwrite(tracker, call, argument, path, function)


def _can_leave_a_pointer(function: Function) -> bool:
    """In its object, or in something that a parameter leads to."""
    lent = [each.type for each in function.parameters if not each.type.is_arithmetic]
    return function.is_method or any(not type_.pointee.is_arithmetic for type_ in lent)


def _is_release(tracker: PointerTracker, call: Node, argument: Node, function: Function, summary: Flow) -> bool:
    targets = tracker.program.targets(call)
    found = releaser(tracker.program, function) if targets.complete and len(targets.functions) == 1 else None
    if found is None or summary.stores:
        return False
    if found.clears:
        if argument.variable is None or next_read(argument.variable, call):
            return False
        tracker.clearings.append((call, argument.variable))
    whole = {release for release in summary.frees if not summary.unaccounted.get(release)}
    tracker.flow.frees += [call] * (call not in tracker.flow.frees)
    tracker.flow.inner_frees.setdefault(call, []).extend(summary.innermost(summary.frees))
    tracker.flow.unaccounted[call] = tracker.flow.unaccounted.get(call, found.frees) - whole
    return True


def reader_of_cleared(flow: Flow, call: Node, given: Variable) -> Node | None:
    """Where a pointer that `call` sets to null can be seen under another name, or by the caller."""
    aliases = [
        holder
        for holder, paths in flow.alias_variables.items()
        if holder.type.kind is TypeKind.REFERENCE or any(path.count("*") > 1 for path in paths)
    ]
    if given in aliases and flow.stores:
        return call
    readers = (
        next_read(holder, call, flow.frees) for holder in (flow.alias_variables if given in aliases else aliases)
    )
    return next(filter(None, readers), None)


def inherit(flow: Flow, summary: Flow) -> None:
    """What a callee demands of the memory, its caller does too."""
    flow.escapes += summary.escapes
    flow.doubts += summary.doubts
    flow.assumptions += summary.assumptions
    remedy = "free it in the function that allocates it, or in one that does nothing else"
    for release in summary.innermost([*summary.frees, *summary.common_frees]):
        flow.common_frees[release] = Obstacle(f"it is freed in `{release.function.name}`", release, remedy)
    flow.reentries += summary.reentries
    flow.atomics += summary.atomics
    flow.global_only += summary.global_only
    flow.alignment = max(flow.alignment, summary.alignment)


def _apply(tracker: PointerTracker, summary: Flow, call: Node, function: Function) -> None:
    tracker.touch(call, reads=bool(summary.reads), writes=bool(summary.writes))
    inherit(tracker.flow, summary)
    for _, returned in summary.returns:
        for source in _other_pointers(tracker, call, function) if returned else ():
            tracker.merges.append((source, partial(PointerTracker.follow, node=call, path=returned)))
        tracker.follow(call, returned)
    for position, stored in sorted(summary.stores):
        hand_over(tracker, call, function, position, stored)


def hand_over(tracker: PointerTracker, call: Node, function: Function, position: int, path: Path) -> None:
    """The call leaves the pointer in its result, its object or an argument."""
    if position == RESULT:
        tracker.follow(call, path)
    elif position == THIS and call.kind is Kind.CONSTRUCT:
        tracker.follow(call, path[1:])
    elif position == THIS and call.op == ".":
        tracker.store(call[0], path[1:])
    elif position == THIS:
        tracker.through(call[0], path)
    elif position < len(call.arguments):
        by_reference = function.parameters[position].type.kind is TypeKind.REFERENCE
        (tracker.store if by_reference else tracker.through)(call.arguments[position], path)


def _note_overwrite(tracker: PointerTracker, call: Node, argument: Node, path: Path, function: Function) -> None:
    tracker.flow.overwrites_holder = True
    is_lvalue = argument.kind in (Kind.NAME, Kind.MEMBER) and not (len(path) > 1 and path[0] == "*")
    follow = (
        partial(PointerTracker.store, target=argument)
        if is_lvalue
        else partial(PointerTracker.through, pointer=argument)
    )
    for source in _other_pointers(tracker, call, function):
        tracker.merges.append((source, partial(follow, path=path)))


def _other_pointers(tracker: PointerTracker, call: Node, function: Function) -> list[Node]:
    """What a callee can return or store besides ours: what it is given, or the caller's root for what it finds."""
    nodes = [node for reached in tracker.program.reach(function).functions for node in reached.nodes]
    has_own_pointers = any(
        node.kind is Kind.NEW
        or node.name in ALLOCATORS
        or (node.variable and not node.variable.is_automatic and not node.variable.type.is_arithmetic)
        for node in nodes
    )
    return (
        [call.function.root]
        if has_own_pointers
        else [other for other in call.children if not type_of(other).is_arithmetic]
    )
