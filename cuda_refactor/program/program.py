"""The one object through which analyses see beyond a function."""

from collections.abc import Iterator

from cuda_refactor.model.code import Declaration, Function, Node, Unit
from cuda_refactor.model.types import Callee, ImplicitCall
from cuda_refactor.project.settings import DEFAULT_SHARED_BYTES, Settings
from cuda_refactor.project.source import Span
from cuda_refactor.project.tree import Tree

from .calls import CallGraph, Reach, with_lambdas
from .classes import written_name
from .linker import Linker, Loader, Targets
from .mentions import Mentions
from .names import Names
from .outline import Outline
from .outsiders import OtherUse
from .reference_scope import FlagsOf, ReferenceScope
from .uses import UseFinder, Uses

_MOST_USERS = 16


class Program:
    """Answers depend on the tree alone, never on what was asked before: other files are parsed as they are needed."""

    def __init__(self, tree: Tree, load: Loader, settings: Settings, flags_of: FlagsOf) -> None:
        self.tree = tree
        self.settings = settings
        self._flags_of = flags_of
        self._linker = Linker(tree, load)
        self._reference_scope = ReferenceScope(self._linker, flags_of)
        self._finder = UseFinder(self._linker, self._reference_scope, self.names)
        self._names: dict[Unit, Names] = {}
        self._mentions: dict[Function, Mentions] = {}
        self._uses: dict[Function, Uses] = {}
        self._calls = CallGraph(self._linker)
        self.memo: dict[object, object] = {}
        """Results that analyses keep for the life of this program."""

    def is_relocatable(self, function: Function) -> bool:
        return "-D__CUDACC_RDC__" in self._flags_of(function.unit.path).mode_macros

    def max_shared_bytes(self, function: Function) -> int:
        """The user's limit for a block, else that of the roomiest architecture that the function is built for."""
        limits = [architecture.shared_bytes for architecture in self._flags_of(function.unit.path).architectures]
        chosen = self.settings.max_shared_bytes
        return max(limits, default=chosen) if chosen == DEFAULT_SHARED_BYTES else chosen

    def unit(self, root: str) -> Unit | None:
        return self._linker.load(root)

    def names(self, unit: Unit) -> Names:
        if unit not in self._names:
            self._names[unit] = Names(unit)
        return self._names[unit]

    def outline(self, function: Function) -> Outline:
        return self.names(function.unit).outlines.of(function)

    def mentions(self, function: Function) -> Mentions:
        if function not in self._mentions:
            self._mentions[function] = Mentions(function, self.names(function.unit))
        return self._mentions[function]

    def targets(self, call: Node) -> Targets:
        return self._calls.targets(call)

    def definitions(self, unit: Unit, declaration: Declaration) -> Targets:
        name = declaration.name
        return self._linker.targets_of(unit, Callee(name, name, ((declaration.symbol,),)))

    def implicit_calls(self, node: Node) -> list[ImplicitCall]:
        """What the node runs without naming it, in any instantiation."""
        return self._calls.implicit_calls(node)

    def implicit_targets(self, node: Node, call: ImplicitCall) -> Targets:
        return self._calls.implicit_targets(node, call)

    def calls_unknown(self, node: Node) -> bool:
        """Whether the node can run code that is neither in sight nor in the table of library functions."""
        return self._calls.calls_unknown(node)

    def uses(self, function: Function) -> Uses:
        if function not in self._uses:
            self._uses[function] = self._finder.find(function)
        return self._uses[function]

    def some_calls(self, function: Function) -> Iterator[Node]:
        """Some calls, and names that are no call, one by one. A caller that stops early spares parsing the rest."""
        return self._finder.some_calls(function)

    def has_far_reaching_name(self, function: Function) -> bool:
        """Whether `uses` would have to parse so many files that a proof which can do without had better."""
        return self._reference_scope.is_large(function)

    def twins(self, function: Function) -> list[Function]:
        """The same definition as the other files that include it compile it."""
        roots = self._reference_scope.compilers(function.source.path)
        units = (self._linker.load(root) for root in roots if root != function.unit.path)
        return [twin for unit in units if unit for twin in unit.functions if twin.name_span == function.name_span]

    def some_users_of_class(self, constructor: Function) -> list[Unit]:
        """Of the other files with kernels or device functions that name it."""
        paths = (
            path for path in sorted(self.tree.containing(written_name(constructor))) if path != constructor.unit.path
        )
        on_device = (
            path for path in paths if any(word in self.tree.text(path) for word in ("__global__", "__device__"))
        )
        roots = dict.fromkeys(root for path in on_device for root in self._reference_scope.roots(constructor, path)[:1])
        return list(filter(None, map(self._linker.load, list(roots)[:_MOST_USERS])))

    def callees(self, function: Function) -> list[Function]:
        return self._calls.callees(function)

    def reach(self, function: Function) -> Reach:
        return self._calls.reach(function)

    def run_by(self, *nodes: Node) -> list[Function]:
        """The user's functions that these nodes can run, directly or not."""
        targets = (target for node in with_lambdas(nodes) for target in self._calls.called_by(node))
        return [function for target in targets for function in self.reach(target).functions]

    def nodes_run_by(self, *nodes: Node) -> list[Node]:
        """Those of the functions and lambdas that these nodes can run."""
        in_lambdas = with_lambdas(nodes)[len(set(nodes)) :]
        return in_lambdas + [node for function in dict.fromkeys(self.run_by(*nodes)) for node in function.nodes]

    def callers(self, function: Function) -> list[Function]:
        """`function` and everything that calls it, directly or not, up to the kernels."""
        found: dict[Span, Function] = {function.name_span: function}
        pending = [function]
        for current in pending:
            for call in self.uses(current).calls if current.on_device and not current.is_kernel else []:
                if call.function.name_span not in found:
                    found[call.function.name_span] = call.function
                    pending.append(call.function)
        return pending

    def kernels_reaching(self, function: Function) -> list[Function]:
        return [caller for caller in self.callers(function) if caller.is_kernel]

    def unknown_caller(self, function: Function) -> tuple[Function, OtherUse] | None:
        """A way into `function` from device code that `callers` cannot follow."""
        for caller in self.callers(function):
            if caller.on_device and not caller.is_kernel and self.uses(caller).unfollowed:
                return caller, self.uses(caller).unfollowed[0]
        return None

    def doubt_about_callers(self, *functions: Function) -> str | None:
        """What a fix assumes if it needs every caller of these functions to change with it."""
        for function in functions:
            if export := self.uses(function).export:
                return f"assumes that all callers of `{function.name}` are in sight, though it is {export.description}"
        return None


def with_callees(program: Program, code: Node) -> list[Node]:
    return code.walk() + program.nodes_run_by(*code.walk())
