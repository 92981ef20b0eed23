"""Accounts for every token in the tree that spells a function's name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cuda_refactor.model.code import Function, Kind, Node, Unit
from cuda_refactor.model.types import TypeKind
from cuda_refactor.project.disk import mentions
from cuda_refactor.project.folders import FOREIGN_SUFFIXES
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token

from .exports import exported_use
from .launches import Launch, instance_of, macro_around, read_api_launch, read_launch
from .linker import Linker
from .names import Names
from .outsiders import OtherUse, outside_uses
from .protocols import follows_a_protocol, unwritten_call
from .reference_scope import ReferenceScope
from .scripts import has_only_script_users, script_uses
from .spellings import function_mentions, is_explicit_instantiation

_HARMLESS_API = (
    "cudaFuncSetAttribute",
    "cudaFuncSetCacheConfig",
    "cudaFuncGetAttributes",
    "cudaFuncSetSharedMemConfig",
)


@dataclass
class Uses:
    calls: list[Node] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    declarations: list[Span] = field(default_factory=list)
    """The name in each prototype, in the definition and in explicit instantiations."""
    explicit_instantiations: list[Span] = field(default_factory=list)
    others: list[OtherUse] = field(default_factory=list)
    sets_attributes: bool = False
    """The program may lower the kernel's limit on dynamic shared memory."""

    @property
    def is_closed(self) -> bool:
        return not self.others

    @property
    def unfollowed(self) -> list[OtherUse]:
        """The other uses that the tree itself has."""
        return [use for use in self.others if not use.is_export]

    @property
    def export(self) -> OtherUse | None:
        return next((use for use in self.others if use.is_export), None)


class UseFinder:
    def __init__(self, linker: Linker, reference_scope: ReferenceScope, names: Callable[[Unit], Names]) -> None:
        self.reference_scope = reference_scope
        self.names = names
        self.linker = linker
        self.tree = linker.tree
        self._spelled: dict[Function, dict[tuple[str, int] | None, list[Node]]] = {}

    def find(self, function: Function) -> Uses:
        uses = self._in_tree(function)
        is_linkable = not function.template_parameters or bool(uses.explicit_instantiations)
        if follows_a_protocol(function):
            roots = {root for name in uses.declarations for root in self.tree.units_of(name.path)}
            units = dict.fromkeys([function.unit, *filter(None, map(self.linker.load, sorted(roots)))])
            if call := unwritten_call(function, units):
                uses.others.append(OtherUse(call.span, "called without being named"))
        uses.others += script_uses(self.tree, function)
        is_linked = not has_only_script_users(self.tree, function)
        if is_linked and (export := exported_use(self.tree, function, uses.declarations, is_linkable)):
            uses.others.append(export)
        return uses

    def _in_tree(self, function: Function) -> Uses:
        uses = Uses()
        if function.is_special or function.is_virtual:
            if not self._is_only_called_in_sight(function):
                uses.others.append(OtherUse(function.name_span, "called without being named"))
            uses.calls = [call for f in function.unit.functions for call in f.calls if self._means(call, function)]
            return uses
        seen, parsed = {function.unit: None}, set()
        for path in sorted({*function.unit.sources, *self.tree.containing(function.name)}):
            source = self.tree.source(path)
            is_code = function.name in source.text and not path.lower().endswith(FOREIGN_SUFFIXES)
            if is_code and mentions(source.skim.code, function.name):
                units = self._add_mentions(function, source, uses)
                seen.update(dict.fromkeys(units))
                parsed |= {path} if units else set()
        uses.others += outside_uses(self.linker, function, parsed)
        seen.update(dict.fromkeys(filter(None, map(self.linker.load, self.reference_scope.pasting(function)))))
        for unit in seen:
            self._add_pasted(function, unit, uses)
        return uses

    def some_calls(self, function: Function) -> Iterator[Node]:
        """The function's own unit comes first, and each other file is read through just one that compiles it."""
        own = function.unit.sources
        for path in sorted(self.tree.containing(function.name), key=lambda path: path not in own):
            source = self.tree.source(path)
            if path.lower().endswith(FOREIGN_SUFFIXES) or not mentions(source.skim.code, function.name):
                continue
            roots = [] if path in own else self.reference_scope.roots(function, path)[:1]
            for unit in [function.unit] if path in own else filter(None, map(self.linker.load, roots)):
                for token in source.tokens.spelling(function.name):
                    nodes = self._nodes_at(unit, source, token)
                    yield from (node for node in nodes if self._means(node, function))

    def _add_mentions(self, function: Function, source: SourceFile, uses: Uses) -> list[Unit]:
        others = [self.linker.load(root) for root in self.reference_scope.distinct_roots(function, source.path)]
        units = [function.unit] * (source.path in function.unit.sources) + [unit for unit in others if unit]
        if not units and not others:
            return []
        possible = set(function_mentions(source, function.name))
        for token in source.tokens.spelling(function.name):
            if None in others and token in possible:
                uses.others.append(OtherUse(source.span(token), "named in a file that could not be parsed"))
            is_known = self._classify(function, source, token, units, uses)
            if not is_known and token in possible and any(self._links_here(function, unit) for unit in units):
                self._add_unseen(function, source, token, uses)
        return units

    def _is_only_called_in_sight(self, function: Function) -> bool:
        """A functor of one file, where no library gets it, no call has an unknown target and no code is inactive."""
        unit = function.unit
        if function.name != "operator()" or function.is_virtual or unit.problems:
            return False
        if self.tree.units_of(function.source.path) != [unit.path]:
            return False
        owner = function.qualified_name.rpartition("::")[0]
        on_device = [other for other in unit.functions if other.on_device]
        calls = [
            call
            for other in unit.functions
            for call in other.calls
            if not other.qualified_name.startswith("cuda_refactor")
        ]
        return (
            not unit.problems  # a body that the first parse skipped can add to them
            and not any(other.span.overlaps(span) for other in on_device for span in unit.inactive)
            and not any(call.op == "()" for call in calls if call.function.on_device)
            and not any(_lends_to_a_library(call, owner) for call in calls)
        )

    def _nodes_at(self, unit: Unit, source: SourceFile, token: Token) -> list[Node]:
        place = source.path, token.start
        users = self.names(unit).outlines.spelling(token.text) if token.directive >= 0 else []
        span = source.span(token)
        users = users or [function for function in unit.functions if function.span.covers(span)]
        for function in users:
            if function not in self._spelled:
                self._spelled[function] = {}
                for node in function.nodes:
                    self._spelled[function].setdefault(node.spelled_at, []).append(node)
        return [node for function in users for node in self._spelled[function].get(place, ())]

    def _means(self, node: Node, function: Function) -> bool:
        if node.callee is None or node.callee.name != function.name:
            return False
        return any(target.name_span == function.name_span for target in self.linker.targets(node).functions)

    def _classify(self, function: Function, source: SourceFile, token: Token, units: list[Unit], uses: Uses) -> bool:
        """False if the ASTs do not tell what the token means."""
        span = source.span(token)
        declared = [(unit, d.symbol) for unit in units for d in unit.declarations if d.name_span == span]
        nodes = [node for unit in units for node in self._nodes_at(unit, source, token)]
        ours = list({(node.span, node.kind): node for node in nodes if self._means(node, function)}.values())
        if declared:
            if any(symbol == function.symbol and self._links_here(function, unit) for unit, symbol in declared):
                uses.declarations.append(span)
        elif ours:
            self._add_nodes(function, source, token, ours, uses)
        elif any(self._is_undefined_elsewhere(node, function) for node in nodes):
            uses.others.append(OtherUse(span, "declared differently in a file that may be linked with it"))
        else:
            callees = [node.callee for node in nodes if node.callee]
            return bool(nodes) and all(callee.candidates or callee.library for callee in callees)
        return True

    def _is_undefined_elsewhere(self, node: Node, function: Function) -> bool:
        """A namesake that nothing defines may be this function, under the flags that we lack."""
        if node.function.unit is function.unit or node.callee is None or not node.callee.candidates:
            return False
        if not (function.on_host or function.is_kernel or node.function.on_device or node.enclosing(Kind.LAMBDA)):
            return False  # host code cannot call it
        is_alike = node.callee.name == function.name and node.callee.is_method == function.is_method
        return is_alike and not self.linker.targets(node).functions

    @staticmethod
    def _links_here(function: Function, unit: Unit) -> bool:
        own = unit.definitions.get(function.symbol)
        return own is None or own.name_span == function.name_span

    def _add_nodes(self, function: Function, source: SourceFile, token: Token, nodes: list[Node], uses: Uses) -> None:
        span = source.span(token)
        targets = tuple(dict.fromkeys(f for node in nodes for f in self.linker.targets(node).functions))
        if len({target.symbol for target in targets}) < len({target.name_span for target in targets}):
            uses.others.append(OtherUse(span, "named in a file that could also link to another definition"))
            return
        is_fully_seen = not self._has_unseen_expansions(source, token, nodes)
        syntax = read_launch(source, token, self.names(nodes[0].function.unit).macros)
        launches = [node for node in nodes if node.kind is Kind.LAUNCH]
        if launches or (syntax and not any(node.function.on_device for node in nodes)):
            instances = tuple(instance_of(node) for node in launches)
            if any(node.function.on_device for node in launches):
                uses.others.append(OtherUse(span, "launched from device code"))
            elif self._may_fix_its_block(function):
                uses.others.append(OtherUse(span, "launched where `__block_size__` may set the block"))
            else:
                is_fully_seen &= len(launches) == len(nodes)
                uses.launches.append(Launch(span, syntax, instances, is_fully_seen, targets))
            return
        if not is_fully_seen:
            uses.others.append(OtherUse(span, "named in a macro that inactive code also uses"))
        for node in nodes:
            if node.kind is not Kind.FUNCTION_NAME and not function.is_kernel:
                uses.calls.append(node)
            elif node.kind is not Kind.FUNCTION_NAME:
                uses.others.append(OtherUse(span, "launched from device code"))
            elif (api := read_api_launch(node)) and not self._may_fix_its_block(function):
                uses.launches.append(Launch(span, api[0], (api[1],), True, targets))
            else:
                user = next(above for above in node.ancestors() if above.kind not in (Kind.CAST, Kind.UNARY))
                uses.sets_attributes |= user.name == "cudaFuncSetAttribute"
                if user.name not in _HARMLESS_API:
                    how = f"passed to {user.name}" if user.kind is Kind.CALL and user.name else "used through a pointer"
                    uses.others.append(OtherUse(span, how))

    def _may_fix_its_block(self, kernel: Function) -> bool:
        """Then a launch's block is a placeholder. The attribute can be on any declaration, or in a macro."""
        return any(path in kernel.unit.sources for path in self.tree.containing("__block_size__"))

    @staticmethod
    def _has_unseen_expansions(source: SourceFile, token: Token, nodes: list[Node]) -> bool:
        macro = macro_around(source, token)
        if macro is None:
            return False
        return any(
            (home.path, use.start) != (source.path, macro.name.start)
            and home.tokens.after(use, -1).text not in ("undef", "ifdef", "ifndef")
            and not any(node.span.path == home.path and node.span.start <= use.start < node.span.end for node in nodes)
            for unit in {node.function.unit for node in nodes}
            for home in unit.sources.values()
            for use in home.tokens.spelling(macro.name.text)
        )

    def _add_unseen(self, function: Function, source: SourceFile, token: Token, uses: Uses) -> None:
        span, tokens = source.span(token), source.tokens
        namesakes = [other for other in function.unit.functions if other.name == function.name]
        is_overloaded = any((f.specializes or f.symbol) != (function.specializes or function.symbol) for f in namesakes)
        macros = self.names(function.unit).macros if source.path in function.unit.sources else None
        syntax = read_launch(source, token, macros)
        if token.directive >= 0 and tokens[token.directive + 1].text != "define":
            return
        if tokens.after(token, -2).text == "decltype" and self.tree.is_python_launch(span):
            return
        if tokens.after(token, -1).text in (".", "->") and not function.is_method:
            return
        if syntax and not is_overloaded:
            uses.launches.append(Launch(span, syntax, (), False, tuple(namesakes)))
        elif is_explicit_instantiation(source, token) and not is_overloaded:
            uses.declarations.append(span)
            uses.explicit_instantiations.append(span)
        else:
            inactive = function.unit.is_inactive(source.path, token.start)
            where = "an inactive #if branch" if inactive else "code that was not understood"
            where = where if source.path in function.unit.sources else f"{where}, or that is not built with it"
            uses.others.append(OtherUse(span, f"named in {where}"))

    def _add_pasted(self, function: Function, unit: Unit, uses: Uses) -> None:
        """A name made with `##` has no token of its own."""
        for other in self.names(unit).outlines.making(function.name):
            for node in other.nodes:
                if node.spelled_at and node.spelled_at[0] not in unit.sources and self._means(node, function):
                    uses.others.append(OtherUse(node.span, "named by pasting tokens in a macro"))


def _lends_to_a_library(call: Node, class_name: str) -> bool:
    if call.callee is None or not call.callee.library:
        return False
    types = [argument.type for argument in call.children]
    return any(class_name in type_.canonical or type_.kind is TypeKind.PARAMETER for type_ in types)
