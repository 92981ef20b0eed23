"""The symbolic value of an expression, through locals, assignments and calls."""

from collections.abc import Sequence
from functools import cached_property

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import STEPS, type_of
from cuda_refactor.model.types import BYTE, Storage, Type, TypeKind, Variable
from cuda_refactor.program.launches import BLOCK, GRID, LaunchInstance
from cuda_refactor.program.names import substitute, without_local_aliases, words
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import Binding, bind, concrete_types, explicit_arguments, types_of

from .fields import field_value
from .named_values import call_value, constant_part, conversion_function, macro_constant, result_of
from .reaching import Fields, Reaching
from .symbolic import Atom, AtomKind, Poly, TooComplexError, builtin, operation

_MAX_DEPTH = 80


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
        self.reaching = Reaching(self)
        self._nesting = 0

    def enter(self, call: Node, function: Function) -> "Frame":
        return Frame(self.program, function, self, call)

    def launched(self, launch: LaunchInstance, kernel: Function) -> "Frame":
        return Frame(self.program, kernel, self, launch.node, launch)

    @property
    def arguments(self) -> Sequence[Node]:
        return self.launch.arguments if self.launch else self.call.arguments if self.call else ()

    def default_argument(self, position: int) -> int | None:
        """The number that the call passes for a parameter which it leaves out."""
        callee, limits = self.call.callee if self.call else None, self.function.parameters[position].type.limits
        value = callee.defaults[position] if callee and position < len(callee.defaults) else None
        return value if value is not None and limits and value <= limits[1] else None

    @cached_property
    def bindings(self) -> dict[str, Binding]:
        if self.call is None or not self.function.template_parameters:
            return {}
        return bind(self.function, self.call, self.arguments, explicit_arguments(self.call))

    def outermost_text(self, text: str) -> str | None:
        """A type or constant in the terms of the outermost caller, if its template parameters can be traced."""
        text = without_local_aliases(self.function, text)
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
                self._values[node] = self.converted(self._evaluate(node), node, type_of(node), node.converted)
            except TooComplexError:
                self._values[node] = self.opaque(node)
            finally:
                self._nesting -= 1
        return self._values[node]

    def unconverted(self, node: Node) -> Poly:
        """The value before a condition turns it into a `bool`."""
        return self._evaluate(node) if node.converted.kind is TypeKind.BOOL else self.value(node)

    def converted(self, value: Poly, node: Node, source: Type, target: Type) -> Poly:
        if target.kind is TypeKind.PARAMETER and source.canonical != target.canonical:
            types = concrete_types(self.program, self.function, target) or [BYTE]
            is_kept = all(
                each.kind is TypeKind.INTEGER and self.converted(value, node, source, each) == value for each in types
            )
            return value if is_kept else self.opaque(node, target)
        limits = target.limits
        if limits is None or source.canonical == target.canonical or source.is_indexable:
            return value
        if source.kind is TypeKind.FLOAT or (source.is_dependent and not self.is_integer(node, unless_known=True)):
            return self.opaque(node, target)
        if (
            target.signed
            and not source.signed
            and source.size == target.size
            and any(map(_may_be_any_word, value.atoms))
        ):
            return self.opaque(node, target)
        constant = value.folded().constant
        if constant is not None:
            fits = limits[0] <= constant <= limits[1]
        else:
            known = source.limits
            fits = (target.size or 0) >= 4 or (known is not None and limits[0] <= known[0] and known[1] <= limits[1])
        return value if fits else self.opaque(node, target)

    def is_integer(self, node: Node, unless_known: bool = False) -> bool:
        """In every instantiation. With `unless_known`, those that are out of sight are taken to make it one."""
        types = types_of(self.program, node)
        return (
            unless_known if types is None else all(each.kind not in (TypeKind.FLOAT, TypeKind.RECORD) for each in types)
        )

    def _evaluate(self, node: Node) -> Poly:
        kind, type_ = node.kind, type_of(node)
        if type_.kind is TypeKind.FLOAT:
            return self.opaque(node)
        if kind is Kind.CONSTRUCT and (conversion := conversion_function(self.program, node)):
            return result_of(self, node, conversion) or self.opaque(node)
        if (named := macro_constant(self, node)) is not None:
            return named
        if kind is Kind.SIZEOF and node.name.startswith("sizeof") and not node.children:
            return self.constant(node.name, node.value, node.type)
        if kind is Kind.BUILTIN:
            return self.builtin(node.name)
        if kind in (Kind.MEMBER, Kind.INDEX) and (part := constant_part(self, node)) is not None:
            return part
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
            return self.arithmetic(node, node.op[0], self.value(node[0]), Poly(1))
        if kind is Kind.BINARY and node.op in ("+", "-", "*", "/", "%", "<<", ">>", "&", "|"):
            return self.arithmetic(node, node.op, self.value(node[0]), self.value(node[1]))
        if kind is Kind.CAST and type_of(node[0]).kind is not TypeKind.FLOAT:
            if node[0].type.is_dependent and not self.is_integer(node[0], unless_known=True):
                return self.opaque(node)
            return self.converted(self.value(node[0]), node, node[0].converted, node.type)
        if kind is Kind.INIT_LIST and len(node.children) == 1 and type_.is_integer:
            return self.value(node[0])
        if kind is Kind.CONDITIONAL:
            return self.choice(node[0], *(self.value(_as_compared(arm, node[0])) for arm in node.children[1:]))
        if kind is Kind.CALL and (result := call_value(self, node)) is not None:
            return result
        if node.value is None:
            return self.opaque(node)
        is_configurable = self.program.names(self.function.unit).is_configurable(node.text)
        return self.opaque(node) if is_configurable else Poly(node.value)

    def arithmetic(self, node: Node, operator: str, left: Poly, right: Poly) -> Poly:
        types = [type_of(child) for child in node.children]
        if any(type_.kind in (TypeKind.FLOAT, TypeKind.RECORD) for type_ in types):
            return self.opaque(node)
        pointers = [type_.is_indexable for type_ in types]
        if operator in ("%", "/", ">>") and node.type.signed and any(map(_is_unsigned_parameter, left.atoms)):
            return self.opaque(node)  # converted to `int`, it may be negative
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
        if when_false.constant is None and (step := (when_true - when_false).constant) is not None:
            return when_false + self.choice(condition, Poly(step), Poly(0))  # so that a row of `count++` stays a sum
        key = f"<either {condition.index}@{self.key}:{when_true!r},{when_false!r}>"
        return Atom(AtomKind.OPAQUE, key, "either", operands=(when_true, when_false), node=condition, frame=self).poly

    def builtin(self, name: str) -> Poly:
        vector, _, axis = name.partition(".")
        if self.launch and self.caller and vector in ("blockDim", "gridDim"):
            return self.caller.dimension(self.launch.configuration[BLOCK if vector == "blockDim" else GRID], axis)
        return self.caller.builtin(name) if self.caller and not self.launch else builtin(name)

    def dimension(self, node: Node, axis: str) -> Poly:
        """One axis of a launch's grid or block."""
        if type_of(node).is_integer or (node.kind is Kind.BINARY and self.is_integer(node, unless_known=True)):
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
        return field_value(self, node, fields)

    def variable(self, variable: Variable, fields: Fields, at: Node) -> Poly:
        """What the variable holds when `at` is evaluated."""
        if variable.storage is Storage.TEMPLATE:
            return self.constant(variable.name, None, variable.type)
        if variable.constant is not None and variable.at_file_scope:
            if variable.name == "warpSize":  # a constant to Clang only
                return Poly(variable.constant)
            if self._is_picked_by_build(at, variable):
                return self.opaque(at)
            scope = "::" * self.program.names(self.function.unit).is_ambiguous(variable.name)
            return self.constant(scope + variable.qualified_name, variable.constant, variable.type)
        if variable.storage is Storage.DYNAMIC_SHARED and variable.type.kind is TypeKind.POINTER:
            return self.address_of(variable)
        declaration = self.function.declaration(variable)
        if variable.constant is not None and not variable.is_automatic:
            return self.value(declaration[-1]) if declaration and declaration.initialiser else Poly(variable.constant)
        return self.reaching.value(variable, fields, at)

    def _is_picked_by_build(self, mention: Node, constant: Variable) -> bool:
        """As `Traits<real>::size` is, if an `#if` defines `real`. The constant's own name does not show that."""
        if mention.variable is not constant or "::" not in constant.qualified_name:
            return False
        qualifier = without_local_aliases(self.function, mention.text).removesuffix(constant.name)
        return "." in qualifier or self.program.names(self.function.unit).is_configurable(qualifier)

    def changes(self, variable: Variable) -> list[Node] | None:
        """The mentions that assign the variable, or None if it can change in ways that they do not show."""
        return self.reaching.changes(variable)

    def before_loop(self, variable: Variable, loop: Node) -> Poly:
        return self.reaching.before_loop(variable, loop)

    def on_entry(self, parameter: Variable, fields: Fields = ()) -> Poly:
        return self.reaching.on_entry(parameter, fields)


def _may_be_any_word(atom: Atom) -> bool:
    """Unsigned data, such as a hash or a random number, which turns negative as an `int`. Counts and indices do not."""
    is_data = atom.kind is AtomKind.OPAQUE or (atom.kind is AtomKind.VARIABLE and atom.node is not None)
    is_word = atom.type.is_integer and not atom.type.signed and (atom.type.size or 0) >= 4
    is_shifted = atom.name == "<<" and any(map(_may_be_any_word, atom.operands[0].atoms))
    return is_shifted or (is_data and is_word and not atom.is_loop_variable)


def _is_unsigned_parameter(atom: Atom) -> bool:
    is_word = atom.type.is_integer and not atom.type.signed and atom.type.size == 4
    return atom.kind is AtomKind.VARIABLE and atom.node is None and is_word


def _as_compared(arm: Node, condition: Node) -> Node:
    """In `a[i] < 9 ? a[i] : 9`, the second load gives what the first did."""
    has_effects = any(node.kind in (Kind.CALL, Kind.ASSIGN) or node.op in STEPS for node in condition.walk())
    twins = [side for side in condition.children if side.exact and arm.exact and side.text == arm.text]
    is_alike = bool(twins) and twins[0].converted.canonical == arm.converted.canonical
    return twins[0] if is_alike and not has_effects else arm
