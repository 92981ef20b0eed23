"""Follows a pointer through a function and, by summaries, through everything that it calls.

A *path* leads from a value to the memory being followed: `()` is that memory itself, `("*",)` a pointer or array
into it, and `(".data", "*")` a structure whose field `data` points into it. The analysis ignores the order of
statements, so a variable that ever holds the pointer is followed at every mention.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from cuda_refactor.model.code import ANY_MEMBER, LOOPS, Function, Kind, Node
from cuda_refactor.model.types import Storage, TypeKind, Variable
from cuda_refactor.program.program import Program, lambda_called

from . import library
from .access import STEPS, Access, access, changes, is_null, strip_casts, type_of
from .obstacles import Obstacle

Path = tuple[str, ...]
POINTER: Path = ("*",)
HEAP_ALIGNMENT = 16
_THIS = -1
_MAX_PATH = 6
_DISCARDS = (Kind.BLOCK, Kind.IF, Kind.CASE, Kind.LABEL, Kind.SWITCH, Kind.LAMBDA, *LOOPS)
_ALLOCATORS = ("malloc", "cudaMalloc")
DEALLOCATORS = ("free", "cudaFree")


@dataclass
class Flow:
    """What happens to the memory. Nodes are of the function traced; what a callee does is put down to the call."""

    holders: dict[Variable, set[Path]] = field(default_factory=dict)
    carriers: set[Node] = field(default_factory=set)
    """Expressions whose value leads to the memory."""
    reads: list[Node] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)
    lends: list[Node] = field(default_factory=list)
    frees: list[Node] = field(default_factory=list)
    returns: list[tuple[Node, Path]] = field(default_factory=list)
    stores: set[tuple[int, Path]] = field(default_factory=set)
    """Parameters, by position, through which the caller is left holding the pointer."""
    escapes: list[Obstacle] = field(default_factory=list)
    atomics: list[Node] = field(default_factory=list)
    global_only: list[Node] = field(default_factory=list)
    alignment: int = 1
    """The largest that a cast of the pointer relies on."""
    overwrites_holder: bool = False


def trace(program: Program, origins: Iterable[Node], path: Path = POINTER) -> Flow:
    """Follows the values of expressions of one function. A `cudaMalloc` call stands for the pointer that it sets."""
    origins = list(origins)
    tracer = _Tracer(program, origins[0].function)
    for origin in origins:
        if library.library_name(origin) == "cudaMalloc":
            tracer.flow.carriers.add(origin)
            tracer.through(origin[0], ("*", *path))
        else:
            tracer.follow(origin, path)
    tracer.run()
    tracer.check_frees()
    return tracer.flow


def trace_variable(program: Program, function: Function, variable: Variable) -> Flow:
    """Follows an array, or what a pointer variable points to."""
    tracer = _Tracer(program, function)
    tracer.hold(variable, POINTER)
    tracer.run()
    return tracer.flow


def _summary(program: Program, function: Function, position: int, path: Path) -> Flow | None:
    """None while the same summary is being worked out, which a recursive call asks for."""
    summaries = cast(dict[object, Flow | None], program.memo.setdefault(_summary, {}))
    key = (function, position, path)
    if key in summaries:
        return summaries[key]
    if sum(flow is None for flow in summaries.values()) > 24:
        return Flow(escapes=[Obstacle("it is passed down a chain of calls too long to follow", function.name_span)])
    summaries[key] = None
    tracer = _Tracer(program, function)
    if position == _THIS:
        tracer.hold_this(path)
    else:
        tracer.hold(function.parameters[position], path)
    tracer.run()
    summaries[key] = tracer.flow
    if function in program.reach(function).recursive and any(flow is None for flow in summaries.values()):
        del summaries[key]  # it rests on a summary that is not finished
    return tracer.flow


class _Tracer:
    def __init__(self, program: Program, function: Function) -> None:
        self.program = program
        self.function = function
        self.flow = Flow()
        self._pending: list[tuple[Node, Path]] = []
        self._seen: set[tuple[Node, Path]] = set()
        self._merges: list[tuple[Node | None, Callable[[_Tracer], None]]] = []
        """Other values that meet ours, each with how to follow it if it turns out to be another pointer."""

    def follow(self, node: Node, path: Path) -> None:
        if len(path) > _MAX_PATH:
            self.escape("it is linked into a structure too deep to follow", node)
        elif (node, path) not in self._seen and not (path and type_of(node).is_arithmetic):
            self._seen.add((node, path))
            self._pending.append((node, path))

    def run(self) -> None:
        for node, path in self._pending:
            if path:
                self.flow.carriers.add(node)
                self._step(node, path)
            else:
                self._step_on_element(node)

    def escape(self, reason: str, node: Node) -> None:
        self.flow.escapes.append(Obstacle(reason, node, "keep the pointer in local variables of one thread"))

    def check_frees(self) -> None:
        """A release can only be removed if it never sees a pointer from elsewhere."""
        others = _Tracer(self.program, self.function)
        for source, follow in self._merges:
            if source is None or not (source in self.flow.carriers or is_null(source)):
                follow(others)
        is_lost = bool(others.flow.escapes)  # stored through an alias, so it may be in any of our holders
        others.run()
        for release in self.flow.frees:
            if is_lost or release in others.flow.frees:
                reason = "the statement that frees it can also free other memory"
                self.flow.escapes.append(Obstacle(reason, release, "give the buffer a pointer variable of its own"))

    def hold(self, variable: Variable, path: Path) -> None:
        paths = self.flow.holders.setdefault(variable, set())
        if path in paths:
            return
        paths.add(path)
        declaration = self.function.declaration(variable)
        for span in self.program.mentions(self.function).hidden_pointer_uses(variable):
            reason = f"`{variable.name}` is also used in code that this build does not compile, or that has errors"
            self.flow.escapes.append(Obstacle(reason, span, "pass the -D and -I flags under which that code is built"))
        if declaration and variable.type.scalar.has_destructor and path:
            self.escape(f"`{variable.name}` has a destructor, which may free or keep it", declaration)
        if declaration and path and (declaration.initialiser or variable.storage is Storage.PARAMETER):
            source = declaration.initialiser
            is_blank = source is not None and source.kind is Kind.CONSTRUCT and not source.children
            if not is_blank:
                self._merges.append((source, partial(_Tracer.hold, variable=variable, path=path)))
        for mention in self.function.mentions(variable):
            closure = mention.enclosing(Kind.LAMBDA)
            if closure and not (declaration and closure.contains(declaration)) and not self._stays_here(closure):
                self.escape("it is captured by a lambda that may run elsewhere", mention)
            self.follow(mention, path)

    def hold_this(self, path: Path) -> None:
        for node in self.function.root.find(Kind.THIS):
            self.follow(node, path)
        if self.program.mentions(self.function).inactive_words():
            self.escape(f"`{self.function.name}` has code that this build does not compile", self.function.body)

    def _stays_here(self, closure: Node) -> bool:
        while closure.parent.kind is Kind.CONSTRUCT:
            closure = closure.parent
        variable = closure.parent.variable
        uses = self.function.mentions(variable) if variable else [closure]
        calls = [use.parent.parent if use.parent.kind is Kind.CONSTRUCT else use.parent for use in uses]
        return all(lambda_called(call) or library.is_sequential_algorithm(call) for call in calls)

    def _step_on_element(self, node: Node) -> None:
        parent = node.parent
        if type_of(node).kind is TypeKind.ARRAY or parent.is_op(Kind.UNARY, "&"):
            self.follow(parent if parent.is_op(Kind.UNARY, "&") else node, POINTER)
        elif parent.is_op(Kind.MEMBER, ".") or (parent.kind is Kind.CONDITIONAL and node.position):
            self.follow(parent, ())
        elif parent.kind is Kind.VARIABLE and parent.variable and parent.type.kind is TypeKind.REFERENCE:
            self.hold(parent.variable, ())
        elif parent.kind is Kind.RETURN and _returns_a_reference(parent):
            self._return(parent, ())
        elif parent.kind in (Kind.CALL, Kind.CONSTRUCT) and not (parent.callee and parent.callee.is_implicit):
            self._call(parent, node, ())
        else:
            how = access(self.program, node)
            if how is Access.ALIAS:
                self.escape("an element is used in a way that is not understood", parent)
            yields_itself = parent.is_op(Kind.UNARY, "++", "--") or (parent.kind is Kind.ASSIGN and node.position == 0)
            if yields_itself and not parent.is_statement and access(self.program, parent) is Access.ALIAS:
                self.escape("an element is used in a way that is not understood", parent.parent)
            self._touch(node, reads=how in (Access.READ, Access.UPDATE), writes=how in (Access.WRITE, Access.UPDATE))

    def _touch(self, node: Node, reads: bool, writes: bool) -> None:
        self.flow.reads += [node] * reads
        self.flow.writes += [node] * writes

    def _step(self, node: Node, path: Path) -> None:
        parent, position = node.parent, node.position
        kind = parent.kind
        if kind is Kind.SIZEOF or node.enclosing(Kind.SIZEOF):
            return
        if kind is Kind.RANGE_FOR and position == 1 and parent[0].variable:
            self.hold(parent[0].variable, path[1:])
        elif _takes_it_unseen(node):
            self.escape("it is passed to code that is not understood", parent)
        elif kind in _DISCARDS or parent.is_op(Kind.UNARY, "!"):
            return
        elif (kind is Kind.INDEX and position == 0) or parent.is_op(Kind.UNARY, "*"):
            self._dereference(parent, path)
        elif kind is Kind.MEMBER:
            self._member(parent, path[1:] if parent.op == "->" else path)
        elif parent.is_op(Kind.UNARY, "&"):
            self.follow(parent, ("*", *path))
        elif parent.is_op(Kind.UNARY, "+", *STEPS) or parent.is_op(Kind.ASSIGN, "+=", "-="):
            self.follow(parent, path)
        elif kind is Kind.BINARY:
            if parent.op in ("+", "-") or (parent.op == "," and position):
                self.follow(parent, path)
        elif kind is Kind.CONDITIONAL:
            if position:
                self._merges.append((parent[3 - position], partial(_Tracer.follow, node=parent, path=path)))
                self.follow(parent, path)
        elif kind is Kind.CAST:
            self._cast(parent, path)
        elif parent.is_op(Kind.ASSIGN, "="):
            self._assign(parent, position, path)
        elif kind is Kind.VARIABLE and parent.variable:
            self._initialise(parent, parent.variable, path)
        elif kind is Kind.INIT_LIST:
            self._aggregate(parent, path)
        elif kind is Kind.RETURN:
            self._return(parent, path)
        elif kind is Kind.DELETE:
            self.flow.frees += [parent] * (path == POINTER)
        elif kind in (Kind.CALL, Kind.CONSTRUCT):
            self._call(parent, node, path)
        elif kind is Kind.FUNCTION and self.function.is_special and node.kind is not Kind.CONSTRUCT:
            opener = node.source.tokens.before(node.outer.start)
            member = node.source.tokens.after(opener, -1).text if opener.text == "(" else ANY_MEMBER
            self.flow.stores.add((_THIS, ("*", f".{member}", *path)))
            self.hold_this(("*", f".{member}", *path))
        else:
            what = {Kind.ASM: "inline assembly", Kind.LAUNCH: "another kernel"}.get(kind, "code that is not understood")
            self.escape(f"it is passed to {what}", parent)

    def _dereference(self, node: Node, path: Path) -> None:
        if path[0] == "*":
            self.follow(node, path[1:])
        else:
            self.escape("it is reached through an operator that is not understood", node)

    def _member(self, member: Node, path: Path) -> None:
        owner = type_of(member[0])
        if not path:
            self.follow(member, ())
        elif ANY_MEMBER in (member.name, path[0][1:]) or path[0] == f".{member.name}":
            self.follow(member, path[1:])
        elif owner.is_union or owner.pointee.is_union or path[0] == "*":
            self.escape("it is read back under another type", member)

    def _cast(self, cast: Node, path: Path) -> None:
        target = cast.type
        if target.kind is TypeKind.POINTER or target.kind is TypeKind.RECORD:
            pointee, before = target.pointee, type_of(cast[0]).pointee
            is_retyped = pointee.kind is not TypeKind.VOID and pointee.canonical != before.canonical
            names_the_element = library.library_name(cast[0]) == "malloc" and pointee.kind is not TypeKind.ARRAY
            if path == POINTER and is_retyped and not names_the_element:
                self.flow.alignment = max(self.flow.alignment, pointee.alignment or HEAP_ALIGNMENT)
            if len(path) > 1 and pointee.is_arithmetic:
                self.escape("the variable that holds it is read as a number", cast)
            self.follow(cast, path)
        elif target.kind not in (TypeKind.VOID, TypeKind.BOOL):
            self.escape("its address is turned into a number", cast)

    def _assign(self, assignment: Node, position: int, path: Path) -> None:
        if position:
            self.store(assignment[0], path)
        else:
            self.flow.overwrites_holder = True
            self._merges.append((assignment[1], partial(_Tracer.store, target=assignment[0], path=path)))
        self.follow(assignment, path)

    def _initialise(self, declaration: Node, variable: Variable, path: Path) -> None:
        if not variable.is_automatic:
            self.escape(f"it is kept in `{variable.name}`, which outlives the call", declaration)
        elif not variable.type.is_arithmetic:
            self.hold(variable, path)

    def _aggregate(self, values: Node, path: Path) -> None:
        step = {TypeKind.ARRAY: POINTER, TypeKind.POINTER: ()}.get(values.type.kind, (f".{ANY_MEMBER}",))
        for other in values.children:
            if not type_of(other).is_arithmetic:
                self._merges.append((other, partial(_Tracer.follow, node=values, path=step + path)))
        self.follow(values, step + path)

    def _return(self, statement: Node, path: Path) -> None:
        if statement.enclosing(Kind.LAMBDA):
            self.escape("it is returned from a lambda", statement)
        elif not self.function.result.is_arithmetic:
            self.flow.returns.append((statement, path))

    def store(self, target: Node, path: Path) -> None:
        """The lvalue `target` now leads to the memory by `path`."""
        variable = target.variable
        if target.kind is Kind.NAME and variable:
            if not variable.is_automatic:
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
            self.escape("it is stored in a place that is not understood", target)

    def _store_in_parameter(self, target: Node, variable: Variable, path: Path) -> None:
        if variable in self.function.parameters and not self.function.is_kernel:
            self.flow.stores.add((self.function.parameters.index(variable), path))
            self.hold(variable, path)
        else:
            self.escape(f"it is stored through `{variable.name}`, in memory that outlives the thread", target)

    def through(self, pointer: Node, path: Path, depth: int = 0) -> None:
        """What `pointer` points to now holds our pointer, so every other pointer to that place has to be followed."""
        pointer = strip_casts(pointer)
        while pointer.is_op(Kind.BINARY, "+", "-"):
            pointer = strip_casts(pointer[0] if type_of(pointer[0]).is_indexable else pointer[1])
        variable = pointer.variable
        if pointer.is_op(Kind.UNARY, "&"):
            self.store(pointer[0], path[1:])
        elif type_of(pointer).kind is TypeKind.ARRAY:
            self.store(pointer, path)
        elif pointer.kind is Kind.THIS:
            self.flow.stores.add((_THIS, path))
            self.hold_this(path)
        elif pointer.kind is Kind.NEW or library.library_name(pointer) == "malloc":
            self.follow(pointer, path)
        elif (
            variable in self.function.parameters
            and variable
            and not changes(self.program, variable, pointer.function.root)
        ):
            self._store_in_parameter(pointer, variable, path)
        elif variable and depth < 8 and (value := only_value(self.program, self.function, variable)):
            self.through(value, path, depth + 1)
        else:
            self.escape("it is stored in memory that other threads or later calls can reach", pointer)

    def _call(self, call: Node, argument: Node, path: Path) -> None:
        callee, targets = call.callee, self.program.targets(call)
        if closure := lambda_called(call):
            parameters = [child for child in closure.children if child.kind is Kind.VARIABLE]
            for declaration in parameters[argument.position - 1 :][:1] if argument.position else ():
                if declaration.variable and (path or declaration.type.kind is TypeKind.REFERENCE):
                    self.hold(declaration.variable, path)
                else:
                    self._touch(argument, reads=True, writes=False)
        elif (callee and callee.is_implicit) or library.aligns_pointer(call):
            self.follow(call, path)
        elif not path and self._takes_value(call, argument):
            self._touch(argument, reads=True, writes=False)
        elif callee is None or not targets.complete:
            name = f"`{call.name}`" if call.name else "a function"
            remedy = "pass the -I flags, or the folder, under which its definition is found"
            self.flow.escapes.append(Obstacle(f"it is passed to {name}, whose body is not in sight", call, remedy))
        else:
            if callee.library:
                self._library_call(call, argument, path)
            for function in targets.functions:
                self._user_call(call, argument, path, function)

    def _takes_value(self, call: Node, argument: Node) -> bool:
        if argument not in call.arguments:
            return False
        if call.callee is None or call.callee.parameters is None:
            return call.kind is Kind.CONSTRUCT and call.type.kind is TypeKind.PARAMETER
        wanted = call.callee.parameters[call.arguments.index(argument) :][:1]
        return not wanted or wanted[0].kind is not TypeKind.REFERENCE

    def _user_call(self, call: Node, argument: Node, path: Path, function: Function) -> None:
        if function.is_kernel:
            self.escape("it is passed to another kernel", call)
            return
        position = call.arguments.index(argument) if argument in call.arguments else _THIS
        if position >= len(function.parameters):
            self.escape(f"it is passed to `{function.name}` as a variadic argument", call)
            return
        by_reference = position == _THIS or function.parameters[position].type.kind is TypeKind.REFERENCE
        if not path and not by_reference:
            self._touch(argument, reads=True, writes=False)
            return
        summary = _summary(
            self.program, function, position, ("*", *path) if (position, call.op) == (_THIS, ".") else path
        )
        self.flow.lends.append(call)
        if summary is None:
            self._touch(call, reads=True, writes=True)
            if function.result.kind is not TypeKind.VOID and not function.result.is_arithmetic:
                self.escape(f"it is passed to `{function.name}`, which is recursive and may return it", call)
            if len(path) > 1 or (by_reference and path):
                self.escape(f"the recursive `{function.name}` can change where it is kept", call)
            return
        self._apply(summary, call, function)
        if summary.overwrites_holder and path and (by_reference or len(path) > 1):
            self._note_overwrite(call, argument, path, function)

    def _apply(self, summary: Flow, call: Node, function: Function) -> None:
        self._touch(call, reads=bool(summary.reads), writes=bool(summary.writes))
        self.flow.escapes += summary.escapes
        self.flow.atomics += summary.atomics
        self.flow.global_only += summary.global_only
        self.flow.alignment = max(self.flow.alignment, summary.alignment)
        for release in summary.frees:
            remedy = "free it in the function that allocates it"
            self.flow.escapes.append(Obstacle(f"it is freed in `{function.name}`", release, remedy))
        for _, returned in summary.returns:
            for source in self._other_pointers(call, function) if returned else ():
                self._merges.append((source, partial(_Tracer.follow, node=call, path=returned)))
            self.follow(call, returned)
        for position, stored in sorted(summary.stores):
            if position == _THIS and call.kind is Kind.CONSTRUCT:
                self.follow(call, stored[1:])
            elif position == _THIS:
                self._store_via(call[0], stored, by_reference=False, is_object=call.op == ".")
            elif position < len(call.arguments):
                by_reference = function.parameters[position].type.kind is TypeKind.REFERENCE
                self._store_via(call.arguments[position], stored, by_reference, is_object=False)

    def _store_via(self, argument: Node, path: Path, by_reference: bool, is_object: bool) -> None:
        if by_reference or is_object:
            self.store(argument, path[1:] if is_object else path)
        else:
            self.through(argument, path)

    def _note_overwrite(self, call: Node, argument: Node, path: Path, function: Function) -> None:
        self.flow.overwrites_holder = True
        is_lvalue = argument.kind in (Kind.NAME, Kind.MEMBER) and not (len(path) > 1 and path[0] == "*")
        follow = partial(_Tracer.store, target=argument) if is_lvalue else partial(_Tracer.through, pointer=argument)
        for source in self._other_pointers(call, function):
            self._merges.append((source, partial(follow, path=path)))

    def _other_pointers(self, call: Node, function: Function) -> list[Node | None]:
        """What a callee can return or store besides ours: what it is given, or None for what it allocates or finds."""
        nodes = [node for reached in self.program.reach(function).functions for node in reached.nodes]
        has_own_pointers = any(
            node.kind is Kind.NEW
            or node.name in _ALLOCATORS
            or (node.variable and not node.variable.is_automatic and not node.variable.type.is_arithmetic)
            for node in nodes
        )
        return [None] if has_own_pointers else [other for other in call.children if not type_of(other).is_arithmetic]

    def _library_call(self, call: Node, argument: Node, path: Path) -> None:
        name = call.name or (call.callee.name if call.callee else "")
        if name == "swap" and len(call.children) == 2:
            other = call[1 - argument.position]
            if path:
                self.flow.overwrites_holder = True
                self._merges.append((other, partial(_Tracer.store, target=argument, path=path)))
                self.store(other, path)
            self._touch(argument, reads=not path, writes=not path)
        elif name in ("move", "forward"):
            self.follow(call, path)
        elif name in DEALLOCATORS:
            self.flow.frees += [call] * (path == POINTER)
        elif name == "cudaMalloc":
            self._merges.append((call, partial(_Tracer.through, pointer=argument, path=path)))
        elif (
            not path and name in library.MINIMA + library.MAXIMA and call.callee and "std" in call.callee.qualified_name
        ):
            self._touch(argument, reads=True, writes=False)
            self.follow(call, ())
        elif not path and (library.is_pure(name) or access(self.program, argument) is Access.READ):
            self._touch(argument, reads=True, writes=False)
        elif (
            not path and call.callee and type_of(argument).plain and name.startswith("operator") and name != "operator&"
        ):
            self._touch(argument, reads=True, writes=True)
        elif path == POINTER:
            self._library_call_with_pointer(call, argument, name)
        else:
            self.escape(f"it is passed to `{name}`, which may keep it", call)

    def _library_call_with_pointer(self, call: Node, argument: Node, name: str) -> None:
        self.flow.lends.append(call)
        first = argument.position == 0
        if name.removeprefix("__builtin_") in ("memcpy", "memset", "memmove"):
            self._touch(call, reads=not first, writes=first)
            if first:
                self.follow(call, POINTER)
        elif name == "printf":
            self._touch(call, reads=True, writes=False)
            self.flow.global_only.append(call)  # the host reads a string after the kernel has ended
        elif library.needs_global_address(name):
            self._touch(call, reads=True, writes=not name.startswith("__ld"))
            self.flow.global_only.append(call)
        elif library.is_atomic(name) and first:
            self._touch(call, reads=True, writes=True)
            self.flow.atomics.append(call)
        elif library.writes_through_pointers(name):
            self._touch(call, reads=True, writes=True)
        elif library.is_sequential_algorithm(call):
            self._touch(call, reads=True, writes=not name.endswith(("element", "bound", "reduce", "find", "count")))
            self.follow(call, POINTER)
        else:
            self.escape(f"it is passed to `{name}`, which may keep it or hand it to another thread", call)


def _takes_it_unseen(node: Node) -> bool:
    """The value of a statement expression, or of a capture like `[q = p]`."""
    parent, tokens = node.parent, node.source.tokens
    if parent.kind is Kind.LAMBDA:
        before = tokens.before(node.outer.start)
        return (tokens.after(before, -1) if before.text == "&" else before).text not in ("[", ",")
    return parent.kind is Kind.BLOCK and parent.parent.kind is Kind.OPAQUE and node is parent[-1]


def _returns_a_reference(statement: Node) -> bool:
    closure = statement.enclosing(Kind.LAMBDA)
    if closure is None:
        return statement.function.result.kind is TypeKind.REFERENCE
    head = [token.text for token in closure.source.tokens.between(closure.span.start, closure[-1].span.start)]
    return "->" in head and not {"&", "&&", "decltype"}.isdisjoint(head[head.index("->") :])


def only_value(program: Program, function: Function, variable: Variable) -> Node | None:
    """The one expression, apart from null, that a local pointer is ever set to."""
    declaration = function.declaration(variable)
    if declaration is None or variable in function.parameters or not variable.is_automatic:
        return None
    values = [declaration[-1]] if declaration.initialiser else []
    for change in changes(program, variable, function.root):
        if not change.parent.is_op(Kind.ASSIGN, "="):
            return None
        values.append(change.parent[1])
    values = [value for value in values if not is_null(value)]
    return values[0] if len(values) == 1 and not program.mentions(function).may_change_unseen(variable) else None
