"""Follows a pointer to the end: from an allocation, from a variable, or from a parameter for a summary."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_null, type_of
from cuda_refactor.model.types import Role, Type, TypeKind, Variable
from cuda_refactor.program.library_calls import library_name
from cuda_refactor.program.memo import table
from cuda_refactor.program.program import Program
from cuda_refactor.program.unseen_calls import unseen_callees
from cuda_refactor.project.source import Span

from ...obstacles import Obstacle
from ..construction import KEEPS_ITS_ADDRESS, special_members, unnamed_members
from .calls import hand_over, inherit, reader_of_cleared
from .flow import POINTER, THIS, Exit, Flow, Path
from .steps import Stepper

_MAX_CALL_DEPTH = 60
"""Each level takes a dozen of Python's frames."""


def trace(program: Program, origins: Iterable[Node], exits: Sequence[Exit] = (), may_share: bool = False) -> Flow:
    """Follows what allocations of one function yield, or with `exits` what calls of a function that allocates do."""
    origins = list(origins)
    tracer = _Tracer(program, origins[0].function)
    tracer.may_share = may_share
    tracer.receivers = [origin.arguments[position] for origin in origins for position, _ in exits if position >= 0]
    for origin in origins:
        tracer.flow.alias_expressions.add(origin)
        tracer.require_understood(origin)
        if _is_expanded_twice(origin):
            reason = "it is in an argument that a macro expands more than once"
            tracer.flow.escapes.append(Obstacle(reason, origin, "write out each allocation"))
        for position, path in exits:
            hand_over(tracer, origin, program.targets(origin).functions[0], position, path)
        if library_name(origin) == "cudaMalloc":
            tracer.through(origin[0], ("*", *POINTER))
        elif not exits:
            tracer.follow(origin, POINTER)
            if origin.kind is Kind.NEW:
                _follow_construction(program, origin, tracer.flow)
    tracer.run()
    tracer.check_frees()
    return tracer.flow


def _is_expanded_twice(origin: Node) -> bool:
    return origin.exact and sum(node.span == origin.span for node in origin.function.root.find(origin.kind)) > 1


def _follow_construction(program: Program, origin: Node, flow: Flow) -> None:
    try:
        functions = special_members(program, origin)
    except Obstacle as obstacle:
        flow.escapes.append(obstacle)
        return
    for function in functions:
        summary = _summary(program, function, THIS, POINTER)
        if summary:
            inherit(flow, summary)
        if summary is None or summary.stores or summary.frees or summary.common_frees:
            flow.escapes.append(Obstacle(f"`{function.name}` keeps its address", function.name_span, KEEPS_ITS_ADDRESS))


def trace_variable(program: Program, function: Function, variable: Variable) -> Flow:
    """Follows an array, or what a pointer variable points to."""
    tracer = _Tracer(program, function)
    tracer.hold(variable, POINTER)
    tracer.run()
    return replace(tracer.flow, escapes=tracer.flow.obstacles)


def trace_result(program: Program, call: Node) -> Flow:
    """Follows the pointer that a call or a conversion function yields."""
    tracer = _Tracer(program, call.function)
    tracer.results.append(call)
    tracer.follow(call, POINTER)
    tracer.run()
    return replace(tracer.flow, escapes=tracer.flow.obstacles)


def summary_of(program: Program, function: Function, position: int) -> Flow | None:
    """What a function does with an object that it gets by reference, or as `THIS`. None if that is not known."""
    if position >= len(function.parameters):
        return None
    is_copy = position != THIS and function.parameters[position].type.kind is not TypeKind.REFERENCE
    return Flow() if is_copy else _summary(program, function, position, POINTER if position == THIS else ())


def _summary(program: Program, function: Function, position: int, path: Path) -> Flow | None:
    """None while the same summary is being worked out, which a recursive call asks for."""
    summaries: dict[tuple[Function, int, Path], Flow | None] = table(program, _summary)
    key = (function, position, path)
    if key in summaries:
        return summaries[key]
    if sum(flow is None for flow in summaries.values()) > _MAX_CALL_DEPTH:
        return Flow(escapes=[Obstacle("it is passed down a chain of calls too long to follow", function.name_span)])
    summaries[key] = None
    tracer = _Tracer(program, function)
    if position == THIS:
        tracer.hold_this(path)
    else:
        tracer.hold(function.parameters[position], path)
    tracer.run()
    if tracer.flow.stores or tracer.flow.overwrites_holder:
        tracer.flow.escapes += tracer.flow.reentries
    summaries[key] = tracer.flow
    if function in program.reach(function).recursive and any(flow is None for flow in summaries.values()):
        del summaries[key]  # it rests on a summary that is not finished
    return tracer.flow


class _Tracer(Stepper):
    def __init__(self, program: Program, function: Function) -> None:
        super().__init__(program, function, _summary)

    def run(self) -> None:
        for node, path in self.pending:
            if path:
                self.flow.alias_expressions.add(node)
                self.step(node, path)
                if node.kind in (Kind.CALL, Kind.CONSTRUCT, Kind.INIT_LIST, Kind.CAST):
                    self._follow_unnamed(node, node.type, path)
                elif node.kind is Kind.NEW or node.parent.kind is Kind.DELETE:
                    self._follow_unnamed(node, type_of(node).pointee, path[1:])
            else:
                self.step_on_element(node)

    def hold(self, variable: Variable, path: Path) -> None:
        if declaration := self.function.declaration(variable):
            self._follow_unnamed(declaration, variable.type, path)
        super().hold(variable, path)

    def use_unseen(self, variable: Variable, path: Path, span: Span) -> None:
        """As in `#ifdef DEBUG dump(v, n); #endif`, it may go to a function that can be followed all the same."""
        callees = unseen_callees(self.program, self.function, variable, span) if path == POINTER else []
        summaries = [_summary(self.program, function, position, path) for function, position in callees]
        harmless = [each for each in summaries if each and not (each.obstacles or each.frees or each.exits)]
        if not harmless or len(harmless) < len(summaries):
            super().use_unseen(variable, path, span)
        for summary in harmless:
            inherit(self.flow, summary)

    def _follow_unnamed(self, node: Node, type_: Type, path: Path) -> None:
        """An object leads to the memory by `path`. Its destructor may free that, and its constructor publish it."""
        try:
            functions = unnamed_members(self.program, node, type_.scalar) if any(step != "*" for step in path) else []
        except Obstacle as obstacle:
            self.flow.escapes.append(obstacle)
            return
        destructors = (call for call in self.program.implicit_calls(node) if call.role is Role.DESTRUCTOR)
        functions += [each for call in destructors for each in self.program.implicit_targets(node, call).functions]
        for function, start in product(functions, (at for at, step in enumerate(path) if step != "*")):
            if summary := _summary(self.program, function, THIS, ("*", *path[start:])):
                inherit(self.flow, summary)
                if function.name.startswith("~") and (summary.reads or summary.writes):
                    self.flow.lends.append(node)
                    self.touch(node, reads=bool(summary.reads), writes=bool(summary.writes))

    def check_frees(self) -> None:
        """A release can only be removed if it never sees a pointer from elsewhere."""
        others = _Tracer(self.program, self.function)
        others.may_share = self.may_share
        for source, follow in self.merges:
            if source is None or not (source in self.flow.alias_expressions or is_null(source)):
                follow(others)
                self.flow.other_sources += filter(None, [source])
        is_lost = bool(others.flow.escapes)  # stored through an alias, so it may be in any of our holders
        others.run()
        for release in self.flow.frees:
            if (
                is_lost
                or release in others.flow.frees
                or release in others.flow.common_frees
                or self.flow.unaccounted.get(release)
            ):
                reason = "the statement that frees it can also free other memory"
                self.flow.common_frees[release] = Obstacle(reason, release, "give the buffer a variable of its own")
        for call, variable in self.clearings:
            if reader := reader_of_cleared(self.flow, call, variable):
                reason = f"`{call.name}` also clears a pointer to it, which can be read afterwards"
                self.flow.common_frees[call] = Obstacle(reason, reader, "clear the pointer in the caller")
