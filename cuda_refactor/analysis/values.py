"""The symbolic value of an expression, through locals, assignments and calls."""

from collections.abc import Sequence
from functools import cached_property

from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.types import Storage, Type, TypeKind, Variable
from cuda_refactor.program.launches import BLOCK, GRID, LaunchInstance
from cuda_refactor.program.names import substitute, words
from cuda_refactor.program.program import Program
from cuda_refactor.project.tokens import TokenKind

from . import library
from .access import STEPS, Access, access, changes, strip_copies, type_of, whole_use
from .symbolic import Atom, AtomKind, Poly, TooComplexError, builtin, operation
from .templates import Binding, bind, explicit_arguments

_MAX_DEPTH = 80
_AXES = ("x", "y", "z")
_PADDING = Type(TypeKind.INTEGER, "unsigned char", "unsigned char", 1, 1)
Fields = tuple[str, ...]


class Frame:
    """One activation of a function. With a caller, its parameters have the values of the call's arguments.

    A pointer's value is an address in bytes. Arithmetic in `int` and wider types is taken not to wrap.
    """

    def __init__(
        self,
        program: Program,
        function: Function,
        caller: "Frame | None" = None,
        call: Node | None = None,
        launch: LaunchInstance | None = None,
    ) -> None:
        self.program = program
        self.function = function
        self.caller = caller
        self.call = call
        self.launch = launch
        self.key: str = f"{caller.key}/{call.index}" if caller and call else function.name
        self.depth: int = caller.depth + 1 if caller else 0
        self._values: dict[Node, Poly] = {}
        self._changes: dict[Variable, list[Node] | None] = {}
        self._nesting = 0

    def enter(self, call: Node, function: Function) -> "Frame":
        return Frame(self.program, function, self, call)

    def launched(self, launch: LaunchInstance, kernel: Function) -> "Frame":
        return Frame(self.program, kernel, self, launch.node, launch)

    @property
    def arguments(self) -> Sequence[Node]:
        return self.launch.arguments if self.launch else self.call.arguments if self.call else ()

    @cached_property
    def bindings(self) -> dict[str, Binding]:
        if self.call is None or not self.function.template_parameters:
            return {}
        return bind(self.function, self.call, self.arguments, explicit_arguments(self.call))

    def outermost_text(self, text: str) -> str | None:
        """A type or constant in the terms of the outermost caller, if its template parameters can be traced."""
        if self.caller is None:
            return text
        used = set(words(text)) & set(self.function.template_parameters)
        if not used <= self.bindings.keys():
            return None
        return self.caller.outermost_text(substitute(text, {name: self.bindings[name].text for name in used}))

    def size_of(self, type_: Type) -> Poly:
        if type_.kind is TypeKind.ARRAY and type_.count is not None:
            return self.size_of(type_.pointee) * type_.count
        if type_.kind is TypeKind.VOID or (type_.size == 1 and type_.canonical.endswith("char")):
            return Poly(1)
        return self.constant(f"sizeof({type_.spelling})", type_.size, type_)

    def constant(self, text: str, value: int | None, type_: Type) -> Poly:
        outermost = self.outermost_text(text)
        if outermost is None:
            return Atom(AtomKind.OPAQUE, f"{text}@{self.key}", text).poly
        frame: Frame | None = self
        inner = text.removeprefix("sizeof").strip("() ")
        while value is None and frame and inner in frame.bindings:
            bound = frame.bindings[inner]
            value = bound.value.size if isinstance(bound.value, Type) else bound.value
            frame, inner = frame.caller, bound.text
        if outermost.isdecimal():
            return Poly(int(outermost))
        is_fixed = value is not None and not self.program.names(self.function.unit).is_configurable(outermost)
        key = "".join(outermost.split())
        return Atom(AtomKind.CONSTANT, key, outermost, type_, value=value, is_fixed=is_fixed).poly

    def opaque(self, node: Node, type_: Type | None = None) -> Poly:
        key = f"<{node.index}{type_.canonical if type_ else ''}@{self.key}>"
        return Atom(AtomKind.OPAQUE, key, type=type_ or node.type, node=node, frame=self).poly

    def value(self, node: Node) -> Poly:
        if node not in self._values:
            if self._nesting > _MAX_DEPTH:
                return self.opaque(node)
            self._nesting += 1
            try:
                self._values[node] = self._converted(self._evaluate(node), node, type_of(node), node.converted)
            except TooComplexError:
                self._values[node] = self.opaque(node)
            finally:
                self._nesting -= 1
        return self._values[node]

    def unconverted(self, node: Node) -> Poly:
        """The value before a condition turns it into a `bool`."""
        return self._evaluate(node) if node.converted.kind is TypeKind.BOOL else self.value(node)

    def _converted(self, value: Poly, node: Node, source: Type, target: Type) -> Poly:
        limits = target.limits
        if limits is None or source.canonical == target.canonical or source.is_indexable:
            return value
        if source.kind is TypeKind.FLOAT:
            return self.opaque(node, target)
        constant = value.folded().constant
        if constant is not None:
            fits = limits[0] <= constant <= limits[1]
        else:
            known = source.limits
            fits = (target.size or 0) >= 4 or (known is not None and limits[0] <= known[0] and known[1] <= limits[1])
        return value if fits else self.opaque(node, target)

    def _evaluate(self, node: Node) -> Poly:
        kind, type_ = node.kind, type_of(node)
        if type_.kind is TypeKind.FLOAT:
            return self.opaque(node)
        if (named := self._macro_constant(node)) is not None:
            return named
        if kind is Kind.SIZEOF and node.name.startswith("sizeof") and not node.children:
            return self.constant(node.name, node.value, node.type)
        if kind is Kind.BUILTIN:
            return self.builtin(node.name)
        if kind in (Kind.NAME, Kind.MEMBER) and type_.kind is not TypeKind.ARRAY:
            return self.field(node, ())
        if type_.kind is TypeKind.ARRAY:
            return self.location(node)
        if node.is_op(Kind.UNARY, "&"):
            return self.location(node[0])
        if node.is_op(Kind.UNARY, "+", "-"):
            return self.value(node[0]) * (-1 if node.op == "-" else 1)
        if node.is_op(Kind.UNARY, "~") and self.value(node[0]).folded().constant is not None:
            return -self.value(node[0]) - 1
        if node.is_op(Kind.UNARY, "post++", "post--"):
            return self.value(node[0])
        if node.is_op(Kind.UNARY, "++", "--"):
            return self._arithmetic(node, node.op[0], self.value(node[0]), Poly(1))
        if kind is Kind.BINARY and node.op in ("+", "-", "*", "/", "%", "<<", ">>", "&", "|"):
            return self._arithmetic(node, node.op, self.value(node[0]), self.value(node[1]))
        if kind is Kind.CAST and type_of(node[0]).kind is not TypeKind.FLOAT:
            return self._converted(self.value(node[0]), node, node[0].converted, node.type)
        if kind is Kind.INIT_LIST and len(node.children) == 1 and type_.is_integer:
            return self.value(node[0])
        if kind is Kind.CONDITIONAL:
            return self.choice(node[0], *(self.value(_as_compared(arm, node[0])) for arm in node.children[1:]))
        if kind is Kind.CALL and (result := self._call(node)) is not None:
            return result
        if node.value is None:
            return self.opaque(node)
        is_configurable = self.program.names(self.function.unit).is_configurable(node.text)
        return self.opaque(node) if is_configurable else Poly(node.value)

    def _macro_constant(self, node: Node) -> Poly | None:
        if node.value is None or not node.exact or node.kind is Kind.NAME:
            return None
        tokens = node.tokens
        if len(tokens) != 1 or tokens[0].kind is not TokenKind.WORD or tokens[0].text in ("true", "false"):
            return None
        if any(inner.variable and not inner.variable.at_file_scope for inner in node.walk()):
            return None
        is_enclosed = node.kind not in (Kind.BINARY, Kind.CONDITIONAL)
        definitions = self.program.names(self.function.unit).macros.get(node.text, [])
        is_enclosed |= bool(definitions) and all(
            macro.body and source.tokens.partner(macro.body[0]) is macro.body[-1] for source, macro in definitions
        )
        return self.constant(node.text if is_enclosed else f"({node.text})", node.value, node.type)

    def _arithmetic(self, node: Node, operator: str, left: Poly, right: Poly) -> Poly:
        types = [type_of(child) for child in node.children]
        if any(type_.kind in (TypeKind.FLOAT, TypeKind.RECORD) for type_ in types):
            return self.opaque(node)
        pointers = [type_.is_indexable for type_ in types]
        if any(pointers):
            step = self.size_of(types[pointers.index(True)].pointee)
            if pointers == [True, True]:
                return operation("/", [left - right, step])
            left, right = (left, right * step) if pointers[0] else (left * step, right)
        if operator in ("+", "-"):
            return left + right if operator == "+" else left - right
        return left * right if operator == "*" else operation(operator, [left, right], node.type)

    def choice(self, condition: Node, when_true: Poly, when_false: Poly) -> Poly:
        if condition.is_op(Kind.BINARY, "<", "<=", ">", ">=") and condition[0].converted.kind is not TypeKind.FLOAT:
            left, right = self.value(condition[0]), self.value(condition[1])
            if {left, right} == {when_true, when_false}:
                takes_smaller = (when_true == left) == (condition.op[0] == "<")
                return operation("min" if takes_smaller else "max", [left, right], condition[0].converted)
        if when_true == when_false:
            return when_true
        key = f"<either {condition.index}@{self.key}:{when_true!r},{when_false!r}>"
        return Atom(AtomKind.OPAQUE, key, "either", operands=(when_true, when_false), node=condition, frame=self).poly

    def _call(self, call: Node) -> Poly | None:
        name, arguments = library.library_name(call), call.arguments
        if library.aligns_pointer(call):
            return self.value(call[0]) + self.opaque(call, _PADDING)
        if len(arguments) == 2 and not any(type_of(argument).kind is TypeKind.FLOAT for argument in arguments):
            operands = [self.value(argument) for argument in arguments]
            if name in library.MINIMA + library.MAXIMA:
                return operation("min" if name in library.MINIMA else "max", operands, call.type)
            if name in ("__mul24", "__umul24"):
                return operands[0] * operands[1]
        targets = self.program.targets(call)
        if len(targets.functions) != 1 or not targets.complete or self.depth > 8 or call.receiver:
            return None
        callee = targets.functions[0]
        last = callee.body.statements[-1:]
        if callee.root.find(Kind.RETURN) != last or not last or not last[0].children:
            return None
        if callee.source.directives.branches_within(callee.span.start, callee.span.end):
            return None
        return self.enter(call, callee).value(last[0][0])

    def builtin(self, name: str) -> Poly:
        vector, _, axis = name.partition(".")
        if self.launch and self.caller and vector in ("blockDim", "gridDim"):
            return self.caller.dimension(self.launch.configuration[BLOCK if vector == "blockDim" else GRID], axis)
        return self.caller.builtin(name) if self.caller and not self.launch else builtin(name)

    def dimension(self, node: Node, axis: str) -> Poly:
        """One axis of a launch's grid or block."""
        if type_of(node).is_integer or node.kind is Kind.BINARY:
            return self.value(node) if axis == "x" else Poly(1)
        return self.field(node, (axis,))

    def location(self, node: Node) -> Poly:
        """The address of an lvalue. A field is placed at the start of its structure."""
        if node.kind is Kind.INDEX:
            return self.value(node[0]) + self.value(node[1]) * self.size_of(type_of(node))
        if node.is_op(Kind.UNARY, "*"):
            return self.value(node[0])
        if node.kind is Kind.NAME and node.variable and node.variable.type.kind is not TypeKind.REFERENCE:
            return self.address_of(node.variable)
        return self.opaque(node)

    @staticmethod
    def address_of(variable: Variable) -> Poly:
        key = f"&{variable.name}:{variable.span.start}"
        return Atom(AtomKind.ADDRESS, key, variable.name, variable=variable).poly

    def field(self, node: Node, fields: Fields) -> Poly:
        """The value of `node.field…`, or of `node` itself if there are no fields."""
        start = node = strip_copies(node)
        while node.is_op(Kind.MEMBER, ".") and not type_of(node[0]).is_union:
            node, fields = strip_copies(node[0]), (node.name, *fields)
        if node.kind is Kind.CAST and fields:
            return self.field(node[0], fields)
        is_dim3 = node.type.canonical == "dim3" or (node.callee is not None and node.callee.name == "dim3")
        if node.kind in (Kind.CONSTRUCT, Kind.INIT_LIST) and is_dim3 and len(fields) == 1 and fields[0] in _AXES:
            if all(type_of(child).kind is not TypeKind.RECORD for child in node.children):
                position = _AXES.index(fields[0])
                return self.value(node[position]) if position < len(node.children) else Poly(1)
        elif node.kind is Kind.NAME and node.variable:
            return self.variable(node.variable, fields, node)
        key = f"<{start.index}.{'.'.join(fields)}@{self.key}>"
        return Atom(AtomKind.OPAQUE, key, type=type_of(start), node=start, frame=self).poly

    def variable(self, variable: Variable, fields: Fields, at: Node) -> Poly:
        """What the variable holds when `at` is evaluated."""
        if variable.storage is Storage.TEMPLATE:
            return self.constant(variable.name, None, variable.type)
        if variable.constant is not None and variable.at_file_scope:
            return self.constant(variable.qualified_name, variable.constant, variable.type)
        if variable.storage is Storage.DYNAMIC_SHARED and variable.type.kind is TypeKind.POINTER:
            return self.address_of(variable)
        declaration = self.function.declaration(variable)
        if variable.constant is not None and not variable.is_automatic:
            return self.value(declaration[-1]) if declaration and declaration.initialiser else Poly(variable.constant)
        if self.changes(variable) is None or declaration is None:
            return self._version(variable, fields, at, "at")
        return self._reaching(variable, fields, at, declaration)

    def changes(self, variable: Variable) -> list[Node] | None:
        """The mentions that assign the variable, or None if it can change in ways that they do not show."""
        if variable not in self._changes:
            found: list[Node] = changes(self.program, variable, self.function.root)
            declaration = self.function.declaration(variable)
            is_tracked = (
                variable.is_automatic
                and declaration is not None
                and not variable.type.volatile
                and (variable.type.kind is not TypeKind.REFERENCE or self._refers_to_an_argument(variable))
                and not self.program.mentions(self.function).may_change_unseen(variable)
                and all(self._is_plain_change(node, declaration) for node in found)
                and not (found and self.function.has_goto)
            )
            self._changes[variable] = found if is_tracked else None
        return self._changes[variable]

    def _refers_to_an_argument(self, variable: Variable) -> bool:
        """A `const &` parameter is as steady as a value, if the caller passes one of its own that never changes."""
        if not variable.type.value.const or variable not in self.function.parameters or not self.caller:
            return False
        given = self.arguments[self.function.parameters.index(variable) :][:1]
        names = [node for argument in given for node in argument.find(Kind.NAME, Kind.INDEX, Kind.UNARY)]
        return all(node.variable is not None and self.caller.changes(node.variable) == [] for node in names)

    def _is_plain_change(self, node: Node, declaration: Node) -> bool:
        if access(self.program, node) is Access.ALIAS:
            return _is_launch_argument(node)
        return node.enclosing(Kind.LAMBDA) is declaration.enclosing(Kind.LAMBDA)

    def _version(self, variable: Variable, fields: Fields, origin: Node | None, when: str = "after") -> Poly:
        name = ".".join((variable.name, *fields))
        key = f"{name}:{variable.span.start}{f' {when} {origin.index}' if origin else ''}@{self.key}"
        type_ = variable.type.value
        for mention in self.function.mentions(variable) if fields else []:
            if _fields_of(whole_use(mention)) == fields:
                type_ = whole_use(mention).type
        return Atom(AtomKind.VARIABLE, key, name, type_, variable=variable, node=origin, frame=self).poly

    def _writes(self, variable: Variable, fields: Fields) -> list[Node]:
        found = []
        for node in self.changes(variable) or []:
            written = _fields_of(whole_use(node))
            if not _is_launch_argument(node) and all(a == b for a, b in zip(written, fields, strict=False)):
                found.append(node)
        return found

    def _reaching(self, variable: Variable, fields: Fields, at: Node, declaration: Node) -> Poly:
        """Walks backwards through the statements that run before `at`."""
        writes = self._writes(variable, fields)
        node = at
        while writes and node.parent.kind is not Kind.FUNCTION:
            parent = node.parent
            if parent.kind is Kind.LAMBDA and not parent.contains(declaration):
                return self._version(variable, fields, at, "at")
            if parent.kind in LOOPS and not (parent.kind is Kind.FOR and node.position == 0):
                repeated = parent.children[1:] if parent.kind is Kind.FOR else parent.children
                if not any(part.contains(declaration) for part in repeated) and _any_in(writes, repeated):
                    return self._in_loop(variable, fields, at, node, writes)
            earlier = parent.children[: node.position]
            if parent.kind is Kind.FOR:
                earlier = earlier[:1]
            elif parent.kind is Kind.IF:
                earlier = parent.children[: min(node.position, len(parent.children) - 2)]
            if not node.is_statement and parent.kind not in (Kind.IF, Kind.DECLARATION, *LOOPS):
                others = [child for child in parent.children if child is not node]
                is_assigned_after = parent.kind is Kind.ASSIGN and whole_use(parent[0]) in map(whole_use, writes)
                if _any_in(writes, others) and not (is_assigned_after and node.position == 1):
                    return self._version(variable, fields, at, "at")
                earlier = []
            for statement in (node, *reversed(earlier)):
                if statement is not node and statement.contains(declaration):
                    later = [write for write in writes if statement.contains(write)]
                    return self._version(variable, fields, statement) if later else self._initial(declaration, fields)
                if statement.kind is Kind.CASE and not statement.contains(declaration):
                    return self._version(variable, fields, at, "at")
                if statement is not node and _any_in(writes, [statement]):
                    return self._after(variable, fields, statement, writes)
            node = parent
        return self._initial(declaration, fields)

    def _in_loop(self, variable: Variable, fields: Fields, at: Node, part: Node, writes: list[Node]) -> Poly:
        loop = part.parent
        condition = loop[1] if loop.kind in (Kind.FOR, Kind.DO) else loop[0]
        body = loop[0] if loop.kind is Kind.DO else loop[-1]
        follows_body = part is not body and (loop.kind is Kind.DO or part is not condition)
        if _any_in(writes, [condition]) or (follows_body and _any_in(writes, [body])):
            return self._version(variable, fields, part, "in")
        return self._version(variable, fields, loop, "head of")

    def before_loop(self, variable: Variable, loop: Node) -> Poly:
        """The value with which a variable enters a loop."""
        declaration, writes = self.function.declaration(variable), self._writes(variable, ())
        if loop.kind is Kind.FOR and declaration:
            if loop[0].contains(declaration):
                return self._initial(declaration, ())
            if _any_in(writes, [loop[0]]):
                return self._after(variable, (), loop[0], writes)
        return self.variable(variable, (), loop)

    def on_entry(self, parameter: Variable, fields: Fields = ()) -> Poly:
        declaration = self.function.declaration(parameter)
        assert declaration is not None
        return self._initial(declaration, fields)

    def _initial(self, declaration: Node, fields: Fields) -> Poly:
        variable = declaration.variable
        assert variable is not None
        given: tuple[Frame, Node] | None = (self, declaration[-1]) if declaration.initialiser else None
        if variable in self.function.parameters and self.caller:
            position = self.function.parameters.index(variable)
            given = (self.caller, self.arguments[position]) if position < len(self.arguments) else None
        if given:
            frame, node = given
            value = frame.field(node, fields) if fields else frame.value(node)
            if not fields:
                return frame._converted(value, node, node.converted, variable.type.value)
            if not any(atom.kind is AtomKind.OPAQUE for atom in value.atoms):
                return value
        return self._version(variable, fields, None if variable in self.function.parameters else declaration)

    def _after(self, variable: Variable, fields: Fields, statement: Node, writes: list[Node]) -> Poly:
        while statement.is_op(Kind.BINARY, ",") and _any_in(writes, [statement[0]]) != _any_in(writes, [statement[1]]):
            statement = statement[0] if _any_in(writes, [statement[0]]) else statement[1]
        inside = [whole_use(write) for write in writes if statement.contains(write)]
        is_simple = len(inside) == 1 and inside[0].parent is statement and self._nesting < _MAX_DEPTH
        if is_simple and statement.is_op(Kind.ASSIGN, "="):
            rest = fields[len(_fields_of(inside[0])) :]
            if len(_fields_of(inside[0])) <= len(fields):
                return self.field(statement[1], rest) if rest else self.value(statement[1])
        elif is_simple and _fields_of(inside[0]) == fields and (type_of(inside[0]).size or 0) >= 4:
            operator = statement.op[-1] if statement.op in STEPS else statement.op[:-1]
            if operator in ("+", "-", "*", "/", "%", "<<", ">>", "&", "|"):
                amount = Poly(1) if statement.op in STEPS else self.value(statement[1])
                return self._arithmetic(statement, operator, self.value(inside[0]), amount)
        elif statement.kind is Kind.IF and len(statement.children) == 3 and not _any_in(writes, [statement[0]]):
            arms = [arm.statements for arm in statement.children[1:]]
            if all(len(arm) <= 1 and not any(part.kind is Kind.IF for part in arm) for arm in arms):
                before = self.variable(variable, fields, statement)
                results = [self._after(variable, fields, a[0], writes) if _any_in(writes, a) else before for a in arms]
                return self.choice(statement[0], *results)
        return self._version(variable, fields, statement)


def _as_compared(arm: Node, condition: Node) -> Node:
    """In `a[i] < 9 ? a[i] : 9`, the second load gives what the first did."""
    has_effects = any(node.kind in (Kind.CALL, Kind.ASSIGN) or node.op in STEPS for node in condition.walk())
    twins = [side for side in condition.children if side.exact and arm.exact and side.text == arm.text]
    is_alike = bool(twins) and twins[0].converted.canonical == arm.converted.canonical
    return twins[0] if is_alike and not has_effects else arm


def _any_in(nodes: list[Node], regions: list[Node]) -> bool:
    return any(region.contains(node) for region in regions for node in nodes)


def _fields_of(node: Node) -> Fields:
    fields: Fields = ()
    while node.kind in (Kind.MEMBER, Kind.INDEX):
        node, fields = node[0], ((node.name, *fields) if node.kind is Kind.MEMBER else ())
    return fields


def _is_launch_argument(mention: Node) -> bool:
    """`&n` in the `void *args[]` that only launch calls read."""
    table = mention.enclosing(Kind.VARIABLE)
    if not mention.parent.is_op(Kind.UNARY, "&") or table is None or table.variable is None:
        return False
    users = [node.parent.name for node in mention.function.mentions(table.variable)]
    return table.type.canonical.startswith("void *[") and all(name.startswith("cudaLaunch") for name in users)
