"""The call graph, with the calls that C++ makes implicitly and those that go through pointers and lambdas."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from cuda_refactor.model.code import Function, Kind, Node, Unit
from cuda_refactor.model.types import Callee, ImplicitCall, Role, TypeKind
from cuda_refactor.project.source import SourceFile, per_source

from .implicit import depends_on_instantiation, instantiated
from .library import library_function
from .linker import Linker, Targets

Vertex = TypeVar("Vertex", bound=Hashable)
_NOT_CALLED = re.compile(r"(?<![\w$])(?!\d)[\w$\x80-\xff]++(?!\s*\()")


def reachable(starts: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]) -> list[Vertex]:
    """Breadth first, with the starts."""
    found = list(dict.fromkeys(starts))
    seen, position = set(found), 0
    while position < len(found):
        fresh = [each for each in dict.fromkeys(successors(found[position])) if each not in seen]
        seen.update(fresh)
        found += fresh
        position += 1
    return found


@dataclass(frozen=True)
class Reach:
    """What can run when a function is called."""

    functions: tuple[Function, ...]
    _graph: "CallGraph"

    @cached_property
    def unknown_calls(self) -> tuple[Node, ...]:
        """The nodes that may run anything else."""
        return tuple(node for each in self.functions for node in each.nodes if self._graph.calls_unknown(node))

    @cached_property
    def recursive(self) -> tuple[Function, ...]:
        """The functions that can be entered again before they return, or that have such a lambda."""
        return tuple(filter(self._graph.is_recursive, self.functions))


class CallGraph:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._instantiated: dict[Function, dict[Node, list[ImplicitCall]]] = {}
        self._callees: dict[Function, list[Function]] = {}
        self._reach: dict[Function, Reach] = {}
        self._is_recursive: dict[Function, bool] = {}
        self._edges: dict[Node | Unit, list[Node | Unit]] = {}

    def targets(self, call: Node) -> Targets:
        if call.name == "operator()" and lambda_called(call):
            return Targets((), True)
        return self._linker.targets(call)

    def implicit_calls(self, node: Node) -> list[ImplicitCall]:
        if not depends_on_instantiation(node):
            return list(node.implicit)
        if node.function not in self._instantiated:
            self._instantiated[node.function] = instantiated(node.function)
        return [*node.implicit, *self._instantiated[node.function].get(node, ())]

    def implicit_targets(self, node: Node, call: ImplicitCall) -> Targets:
        if call.callee is None or _is_unknown_library(call.callee):
            return Targets()
        return self._linker.targets_of(node.function.unit, call.callee)

    def called_by(self, node: Node) -> list[Function]:
        """The user's functions that the node itself calls, by name or implicitly."""
        found = list(self.targets(node).functions) if node.kind in (Kind.CALL, Kind.CONSTRUCT) else []
        for call in self.implicit_calls(node):
            found += self.implicit_targets(node, call).functions
        return found

    def calls_unknown(self, node: Node) -> bool:
        """Whether the node can run code that is neither in sight nor in the table of library functions."""
        implicit = [call for call in self.implicit_calls(node) if call.role is not Role.TARGET]
        if not all(self.implicit_targets(node, call).complete for call in implicit):
            return True
        if node.kind is Kind.CALL or (node.kind is Kind.CONSTRUCT and node.callee):
            return not self.targets(node).complete or _is_unknown_library(node.callee) or _passes_a_functor(node)
        return False

    def callees(self, function: Function) -> list[Function]:
        if function not in self._callees:
            found = (target for node in function.nodes for target in self.called_by(node))
            self._callees[function] = [target for target in dict.fromkeys(found) if not target.is_kernel]
        return self._callees[function]

    def reach(self, function: Function) -> Reach:
        if function not in self._reach:
            self._reach[function] = Reach(tuple(reachable([function], self.callees)), self)
        return self._reach[function]

    def is_recursive(self, function: Function) -> bool:
        if function not in self._is_recursive:
            bodies = [function.root, *function.root.find(Kind.LAMBDA)]
            self._is_recursive[function] = any(
                body in reachable(self._entered_from(body), self._entered_from) for body in bodies
            )
        return self._is_recursive[function]

    def _entered_from(self, body: Node | Unit) -> list[Node | Unit]:
        """The functions and lambdas that a body calls. A unit stands for any of its own that a pointer can reach."""
        if body not in self._edges:
            self._edges[body] = _indirect_targets(body) if isinstance(body, Unit) else self._called_in(body)
        return self._edges[body]

    def _called_in(self, body: Node) -> list[Node | Unit]:
        found: list[Node | Unit] = []
        for node in body.walk():
            if (node.enclosing(Kind.LAMBDA) or node.function.root) is body:
                found += [target.root for target in self.called_by(node) if not target.is_kernel]
                if closure := lambda_called(node):
                    found.append(closure)
                elif node.kind is Kind.CALL and self._is_indirect(node):
                    found.append(node.function.unit)
        return found

    def _is_indirect(self, call: Node) -> bool:
        if call.callee is None or call.callee.is_virtual or _passes_a_functor(call):
            return True
        is_closure = call.name == "operator()" and not self.targets(call).complete
        return is_closure or (call.callee.library and any(map(_is_lambda, call.children)))


def lambda_called(call: Node) -> Node | None:
    """The lambda that a call runs, if it is written in the same function."""
    if call.kind is not Kind.CALL or not (call.name == "operator()" or call.op == "()"):
        return None
    target: Node | None = call[0]
    if target and target.variable:
        declaration = call.function.declaration(target.variable)
        is_closure = "(lambda at" in target.variable.type.canonical or target.variable.type.is_dependent
        target = declaration.initialiser if declaration and is_closure else None
    while target and target.kind is Kind.CONSTRUCT and len(target.children) == 1:
        target = target[0]
    return target if target and target.kind is Kind.LAMBDA else None


def with_lambdas(nodes: Iterable[Node]) -> list[Node]:
    """The nodes, then those of the lambdas that they call."""
    return reachable(nodes, lambda node: closure[-1].walk() if (closure := lambda_called(node)) else ())


def _is_unknown_library(callee: Callee | None) -> bool:
    """A dependent call that can also go to the user's overloads is judged by its name."""
    return callee is not None and callee.library and not callee.is_implicit and library_function(callee) is None


def _is_lambda(node: Node) -> bool:
    return node.kind is Kind.LAMBDA or "(lambda at" in node.type.canonical


def _passes_a_functor(call: Node) -> bool:
    """To a library's algorithm. A lambda does not count, as its body is part of the function that has it."""
    known = library_function(call.callee)
    if known is None or not known.is_algorithm:
        return False
    classes = [
        each.type.canonical for each in call.children if each.type.kind is TypeKind.RECORD and not _is_lambda(each)
    ]
    own = {function.qualified_name.rpartition("::")[0] for function in call.function.unit.functions}
    return any(each.kind is Kind.FUNCTION_NAME for each in call.walk()) or any(
        name.partition("<")[0] in own for name in classes
    )


def _indirect_targets(unit: Unit) -> list[Node | Unit]:
    """Virtual methods, functors, functions that are named without being called, and lambdas that are passed on."""
    found: list[Node | Unit] = []
    for function in (each for each in unit.functions if each.on_device):
        if function.is_virtual or function.name == "operator()" or is_pointed_to(unit, function):
            found.append(function.root)
        if "[" in function.source.skim.code[function.span.start : function.span.end] and function.survey.has_lambda:
            found += [closure for closure in function.root.find(Kind.LAMBDA) if _is_passed_on(closure)]
    return found


def is_pointed_to(unit: Unit, function: Function) -> bool:
    """Whether its name is written other than in a call. A template's arguments may come before the parentheses."""
    if function.is_kernel or function.is_special:
        return False
    for tokens in (source.tokens for source in unit.sources.values() if function.name in _not_called(source)):
        for name in tokens.spelling(function.name):
            last = tokens.angle_partner(tokens.after(name)) if tokens.after(name).text == "<" else name
            if tokens.after(last).text != "(":
                return True
    return False


@per_source
def _not_called(source: SourceFile) -> set[str]:
    """The words that stand somewhere without `(` after them. This spares lexing most of a large library."""
    return set(_NOT_CALLED.findall(source.skim.code))


def _is_passed_on(closure: Node) -> bool:
    holder = closure.parent
    while holder.kind is Kind.CONSTRUCT:
        holder = holder.parent
    uses = closure.function.mentions(holder.variable) if holder.variable else [closure]
    return not all(use.position == 0 and lambda_called(use.parent) for use in uses)
