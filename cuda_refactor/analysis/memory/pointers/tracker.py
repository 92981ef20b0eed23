"""The expressions and variables that lead to the memory, and how a store adds to them."""

from collections.abc import Callable
from functools import partial

from cuda_refactor.model.code import UNKNOWN_FLOW, Function, Kind, Node
from cuda_refactor.model.shapes import strip_casts, type_of
from cuda_refactor.model.types import Role, Storage, TypeKind, Variable
from cuda_refactor.program.calls import lambda_called
from cuda_refactor.program.library_calls import doubt_about_algorithm, is_sequential_algorithm, library_name
from cuda_refactor.program.program import Program
from cuda_refactor.project import annotations
from cuda_refactor.project.source import Span

from ...obstacles import Inapplicable, Obstacle
from ..access import changes, only_value
from ..stores import last_stored
from .flow import HEAP_ALIGNMENT, POINTER, THIS, Flow, Path

_MAX_PATH = 6


class PointerTracker:
    def __init__(self, program: Program, function: Function) -> None:
        self.program = program
        self.function = function
        self.flow = Flow()
        self.may_share = False
        """Whether to go on through a `__shared__` pointer of the function's own."""
        self.receivers: list[Node] = []
        """The arguments through which the calls being traced hand over the memory."""
        self.results: list[Node] = []
        """The nodes whose implicit conversion yields the pointer, and so does not take it."""
        self.clearings: list[tuple[Node, Variable]] = []
        """Releases that also set a pointer to null, each with the variable that it is given."""
        self.pending: list[tuple[Node, Path]] = []
        self._seen: set[tuple[Node, Path]] = set()
        self.merges: list[tuple[Node | None, Callable[[PointerTracker], None]]] = []
        """Other values that meet ours, each with how to follow it if it turns out to be another pointer."""

    def follow(self, node: Node, path: Path) -> None:
        if len(path) > _MAX_PATH:
            self.escape("it is linked into a structure too deep to follow", node)
        elif (node, path) not in self._seen and not (path and type_of(node).is_arithmetic):
            self._seen.add((node, path))
            self.pending.append((node, path))

    def escape(self, reason: str, node: Node) -> None:
        self.flow.escapes.append(Obstacle(reason, node, "keep the pointer in local variables of one thread"))

    def pass_to_unknown(self, call: Node, name: str, path: Path, reason: str, remedy: str = "") -> None:
        """The pointer escapes, unless a comment says that this callee only uses it during the call."""
        sources = self.function.unit.sources.values()
        if path != POINTER or not name.isidentifier():
            self.flow.escapes.append(Obstacle(reason, call, remedy))
        elif any(name in annotations.noescape_callees(source) for source in sources):
            self.touch(call, reads=True, writes=True)
            self.flow.lends.append(call)
            self.flow.alignment = HEAP_ALIGNMENT
        else:
            comment = f"if it only reads and writes through it, say `// cuda-refactor: noescape({name})`"
            self.flow.escapes.append(Obstacle(reason, call, "; or ".join(filter(None, [remedy, comment]))))

    def touch(self, node: Node, reads: bool, writes: bool) -> None:
        self.flow.reads += [node] * reads
        self.flow.writes += [node] * writes

    def hold(self, variable: Variable, path: Path) -> None:
        paths = self.flow.alias_variables.setdefault(variable, set())
        if path in paths:
            return
        paths.add(path)
        declaration = self.function.declaration(variable)
        if declaration:
            self.require_understood(declaration)
        for span in self.program.mentions(self.function).hidden_pointer_uses(variable):
            self.use_unseen(variable, path, span)
        if declaration and path and (declaration.initialiser or variable.storage is Storage.PARAMETER):
            source = declaration.initialiser
            is_blank = source is not None and source.kind is Kind.CONSTRUCT and not source.children
            if not is_blank:
                self.merges.append((source, partial(PointerTracker.hold, variable=variable, path=path)))
        for mention in self.function.mentions(variable):
            closure = mention.enclosing(Kind.LAMBDA)
            if closure and not (declaration and closure.contains(declaration)) and not self._stays_here(closure):
                self.escape("it is captured by a lambda that may run elsewhere", mention)
            self.follow(mention, path)

    def require_understood(self, node: Node) -> None:
        """Of an allocation or a holder's declaration: the code around it, and what runs at the end of its scope."""
        for above in node.ancestors():
            if above.kind is Kind.OPAQUE and above.op == UNKNOWN_FLOW:
                self.flow.escapes.append(Obstacle(f"it is inside {not_understood(above)}", above))
        for call in self.program.implicit_calls(node):
            if call.role is Role.DESTRUCTOR and call.callee is None:
                self.escape(f"{call.description} may free or keep it", node)

    def use_unseen(self, variable: Variable, path: Path, span: Span) -> None:
        tokens, is_inactive = self.function.source.tokens, self.function.unit.is_inactive(span.path, span.start)
        where = (
            "an #if branch that this build leaves out" if is_inactive else "code that has errors or is not understood"
        )
        remedy = "pass the -D and -I flags under which that code is built"
        obstacle, name = Obstacle(f"`{variable.name}` is also used in {where}", span, remedy), tokens.at(span.start)
        is_element = name.text == variable.name and tokens.after(name).text in ("[", "->")
        is_whole = variable.type.pointee.kind is not TypeKind.ARRAY and tokens.after(name, -1).text != "&"
        if path == POINTER and is_element and is_whole:
            doubt = f"assumes that no address in `{variable.name}` is kept by {where}"
            self.flow.assumptions.append((doubt, obstacle))
        else:
            self.flow.escapes.append(obstacle)

    def hold_this(self, path: Path) -> None:
        self.merges.append((None, partial(PointerTracker.hold_this, path=path)))
        for node in self.function.root.find(Kind.THIS):
            self.follow(node, path)
        if self.program.mentions(self.function).inactive_words():
            self.escape(f"`{self.function.name}` has code that this build does not compile", self.function.body)

    def _stays_here(self, closure: Node) -> bool:
        closure = _with_copies(closure)
        variable = closure.parent.variable
        uses = self.function.mentions(variable) if variable else [closure]
        return all(lambda_called(use.parent) or _runs_it_here(self.program, use) for use in map(_with_copies, uses))

    def store(self, target: Node, path: Path) -> None:
        """The lvalue `target` now leads to the memory by `path`."""
        variable = target.variable
        if any(call.role is Role.OPERATOR for call in self.program.implicit_calls(target)):
            self.escape("it is stored in a place that an instantiation decides", target)
        elif target.kind is Kind.NAME and variable:
            if path == POINTER and is_block_pointer(variable):
                self._share(target, variable)
            elif not variable.is_automatic:
                self.escape(f"it is kept in `{variable.name}`, where other threads or later calls can reach it", target)
            elif variable.type.kind is TypeKind.REFERENCE:
                self._store_in_parameter(target, variable, path)
            elif not variable.type.is_arithmetic:
                self.hold(variable, path)
        elif target.is_op(Kind.MEMBER, "."):
            self.store(target[0], (f".{target.name}", *path))
        elif target.kind is Kind.MEMBER:
            self.through(target[0], ("*", f".{target.name}", *path))
        elif target.kind is Kind.INDEX or target.is_op(Kind.UNARY, "*"):
            self.through(target[0], ("*", *path))
        else:
            self.escape(f"it is stored in {target.name or 'a place'}, which is not followed", target)

    def _share(self, target: Node, variable: Variable) -> None:
        if self.may_share:
            self.hold(variable, POINTER)
        else:
            reason = f"it is kept in `{variable.name}`, where the block's other threads can reach it"
            remedy = f"allocate it straight into `{variable.name}`, in one thread"
            self.flow.escapes.append(Inapplicable(reason, target, remedy))

    def _store_in_parameter(self, target: Node, variable: Variable, path: Path) -> None:
        if variable in self.function.parameters and not self.function.is_kernel:
            self.flow.stores.add((self.function.parameters.index(variable), path))
            self.hold(variable, path)
        else:
            self.escape(f"it is stored through `{variable.name}`, in memory that outlives the thread", target)

    def through(self, pointer: Node, path: Path, depth: int = 0) -> None:
        """What `pointer` points to now holds our pointer, so every other pointer to that place has to be followed."""
        if pointer.kind is Kind.CAST and path == ("*", *POINTER):  # it is read back under the variable's own type
            held = type_of(strip_casts(pointer)).pointee.pointee
            self.flow.alignment = max(self.flow.alignment, held.alignment or 1)
        pointer = strip_casts(pointer)
        while pointer.is_op(Kind.BINARY, "+", "-"):
            pointer = strip_casts(pointer[0] if type_of(pointer[0]).is_indexable else pointer[1])
        variable = pointer.variable
        if pointer.is_op(Kind.UNARY, "&"):
            self.store(pointer[0], path[1:])
        elif type_of(pointer).kind is TypeKind.ARRAY:
            self.store(pointer, path)
        elif pointer.kind is Kind.THIS:
            self.flow.stores.add((THIS, path))
            self.hold_this(path)
        elif pointer.kind is Kind.NEW or library_name(pointer) == "malloc":
            self.follow(pointer, path)
        elif (
            variable in self.function.parameters
            and variable
            and not changes(self.program, variable, pointer.function.root)
        ):
            self._store_in_parameter(pointer, variable, path)
        elif depth < 8 and (value := _only_source(self.program, pointer)):
            self.through(value, path, depth + 1)
        else:
            self.escape("it is stored in memory that other threads or later calls can reach", pointer)


def not_understood(node: Node) -> str:
    return f"{node.name}, which is not understood" if node.name else "code that is not understood"


def is_block_pointer(variable: Variable) -> bool:
    return variable.storage is Storage.SHARED and not variable.at_file_scope and variable.type.kind is TypeKind.POINTER


def _with_copies(closure: Node) -> Node:
    while closure.parent.kind is Kind.CONSTRUCT and closure.parent.type.canonical == closure.type.canonical:
        closure = closure.parent
    return closure


def _runs_it_here(program: Program, closure: Node) -> bool:
    """Whether it goes to a sequential algorithm, or to a function of the user's that only calls it."""
    call, targets = closure.parent, program.targets(closure.parent)
    if is_sequential_algorithm(call):
        return not doubt_about_algorithm(call)
    if call.kind is not Kind.CALL or closure not in call.arguments or not targets.complete or not targets.functions:
        return False
    position = call.arguments.index(closure)
    return all(
        position < len(function.parameters)
        and not program.mentions(function).hidden(function.parameters[position])
        and all(
            use.parent.is_op(Kind.CALL, "()") and not use.position and not use.enclosing(Kind.LAMBDA)
            for use in function.mentions(function.parameters[position])
        )
        for function in targets.functions
    )


def _only_source(program: Program, pointer: Node) -> Node | None:
    value = only_value(program, pointer.function, pointer.variable) if pointer.variable else None
    return value or last_stored(program, pointer)
