"""The symbolic value of an instruction, through memory and calls."""

from contextlib import suppress
from functools import cached_property

from cuda_refactor.analysis.memory.pointers.cells import Object, Region
from cuda_refactor.analysis.memory.pointers.solver import summary_of
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.lowering.symbols import constant_variable
from cuda_refactor.model.shapes import has_no_ifdef, type_of
from cuda_refactor.model.types import BYTE, UNKNOWN_TYPE, UNSIGNED, Type, TypeKind, Variable
from cuda_refactor.program.calls import lambda_called
from cuda_refactor.program.launches import BLOCK, GRID
from cuda_refactor.program.library_calls import MAXIMA, MINIMA, aligns_pointer, library_name
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types, types_of
from cuda_refactor.project.recursion import deep_recursion

from ..memory.pointers.cells import Fields
from .locations import ELEMENTS, field_address
from .memory import Memory
from .symbolic import Atom, AtomKind, Poly, TooComplexError, builtin, operation, wrapped

_MAX_RETURNS = 64
"""Joining their values takes cubic time, and a generated table can have hundreds."""
_MAX_NESTING = 2000
_AXES = [("x",), ("y",), ("z",), ("w",)]
_OPERATORS = ("+", "-", "*", "/", "%", "<<", ">>", "&", "|")


class Frame(Memory):
    """One activation of a function. With a caller, its parameters have the values of the call's arguments.

    A pointer's value is an address in bytes. Arithmetic in `int` and wider types is taken not to wrap, except on
    unsigned constants.
    """

    _nesting = 0

    @cached_property
    def _values(self) -> dict[tuple[ir.Instruction, Fields], Poly]:
        return {}

    def builtin(self, name: str) -> Poly:
        vector, _, axis = name.partition(".")
        if self.launch and self.caller and vector in ("blockDim", "gridDim"):
            return self.caller.dimension(self.launch.configuration[BLOCK if vector == "blockDim" else GRID], axis)
        return self.caller.builtin(name) if self.caller and not self.launch else builtin(name)

    # The values of syntax

    def value(self, node: Node) -> Poly:
        return self.field(node, ())

    def field(self, node: Node, fields: Fields, type_: Type = UNKNOWN_TYPE) -> Poly:
        """The value of `node.field…`, or of `node` itself if there are no fields."""
        value, address = self.body.values.get(node), self.body.addresses.get(node)
        if value:
            return self.of(value, fields, type_)
        if address is None:
            return self.opaque(node)
        if type_of(node).kind is TypeKind.ARRAY:
            return self.of(address)
        return self.read(self.locate(address, fields, type_ if fields else type_of(node)), self.body.end_of(node))

    def unconverted(self, node: Node) -> Poly:
        """The value before a condition turns it into a `bool`."""
        value = self.body.values.get(node)
        is_test = isinstance(value, ir.Convert) and value.type.kind is TypeKind.BOOL
        return self.of(value.value) if isinstance(value, ir.Convert) and is_test else self.value(node)

    def location(self, node: Node) -> Poly:
        """The address of an lvalue."""
        address = self.body.addresses.get(node)
        return self.of(address) if address else self.opaque(node)

    def dimension(self, node: Node, axis: str) -> Poly:
        """One axis of a launch's grid or block."""
        is_computed = isinstance(self.body.values.get(node), ir.Binary) and self.is_integer(node, unless_known=True)
        if type_of(node).is_integer or is_computed:
            return self.value(node) if axis == "x" else Poly(1)
        return self.field(node, (axis,), UNSIGNED)

    def variable(self, variable: Variable, fields: Fields, at: Node) -> Poly:
        """What the variable holds when `at` begins."""
        return self.variable_at(variable, fields, self.body.start_of(at))

    def variable_at(self, variable: Variable, fields: Fields, point: ir.Instruction) -> Poly:
        match constant_variable(self.program.names(self.function.unit), variable, point.origin):
            case ir.Symbol(text, number):
                return self.constant(text, number, variable.type)
            case ir.Const(number) if number is not None:
                return Poly(number)
        location = self.locate_variable(variable, fields, point)
        return self.read(location, point) if location else self.opaque(point.origin, variable.type)

    def before_loop(self, variable: Variable, loop: Node) -> Poly:
        """The value with which a variable enters a loop."""
        return self.variable_at(variable, (), self.body.loops[loop].entry)

    def on_entry(self, parameter: Variable, fields: Fields = ()) -> Poly:
        type_ = self.type_of_field(parameter.type.value, fields)
        return self._argument(self.function.parameters.index(parameter), fields, type_)

    def is_integer(self, node: Node, unless_known: bool = False) -> bool:
        """In every instantiation. With `unless_known`, those that are out of sight are taken to make it one."""
        types = types_of(self.program, node)
        if types is None:
            return unless_known
        return all(each.kind not in (TypeKind.FLOAT, TypeKind.RECORD) for each in types)

    # The values of instructions

    def of(self, value: ir.Instruction, fields: Fields = (), type_: Type = UNKNOWN_TYPE) -> Poly:
        """With fields, `type_` is that of the last."""
        key = value, fields
        if key not in self._values:
            if self._nesting > _MAX_NESTING:
                return self._unknown(value, fields, type_)
            self._nesting += 1
            self._values[key] = self._unknown(value, fields, type_)  # for a cycle, or if it is too complex
            with suppress(TooComplexError), deep_recursion():
                found = self._part(value, fields, type_) if fields else self._evaluate(value)
                self._values[key] = self._values[key] if found is None else found
            self._nesting -= 1
        return self._values[key]

    def _unknown(self, value: ir.Instruction, fields: Fields = (), type_: Type = UNKNOWN_TYPE) -> Poly:
        key = f"<%{value.index}{'.'.join(('', *fields))}@{self.key}>"
        type_ = type_ if fields else value.type
        return Atom(AtomKind.OPAQUE, key, type=type_, node=value.origin, frame=self, instruction=value).poly

    def opaque(self, node: Node, type_: Type | None = None) -> Poly:
        key = f"<{node.index}{type_.canonical if type_ else ''}@{self.key}>"
        return Atom(AtomKind.OPAQUE, key, type=type_ or node.type, node=node, frame=self).poly

    def _part(self, value: ir.Instruction, fields: Fields, type_: Type) -> Poly | None:
        """Of the instructions that can yield a structure."""
        match value:
            case ir.Load(ir.Call() as call) if self._returns_copy(call):
                return self._result(call, fields, type_)
            case ir.Load(address):
                return self.read(self.locate(address, fields, type_ if fields else value.type, value), value)
            case ir.Param(position) if not value.block.closure or position == ir.THIS:
                return self._argument(position, fields, type_)
            case ir.Param():
                return None if fields else self._lambda_argument(value)
            case ir.Phi(condition, when_true, when_false, "?:"):
                arms = (self.of(arm, fields, type_) for arm in (when_true, when_false))
                return self.choice(condition, value, *arms)
            case ir.Call(_, arguments) if (
                library_name(value.origin).startswith("make_") and fields in _AXES[: len(arguments)]
            ):
                return self.operand(arguments[_AXES.index(fields)], value)
            case ir.Call():
                return self._result(value, fields, type_) if not self._returns_copy(value) else None
            case ir.Convert(inner) if inner.type.canonical == value.type.canonical:
                return self.of(inner, fields, type_)
        return None

    def _evaluate(self, value: ir.Instruction) -> Poly | None:
        match value:
            case ir.Const(number):
                return None if number is None else Poly(number)
            case ir.Symbol(text, number):
                return self.constant(text, number, value.type)
            case ir.Builtin(name):
                return self.builtin(name)
            case ir.Local() | ir.Global():
                return self.address_of(value)
            case ir.Field(base, name, True):
                return field_address(self.of(base), name)
            case ir.Convert(ir.Field() as member) if type_of(member.origin).kind is TypeKind.ARRAY:
                return field_address(self.of(member), ELEMENTS)
            case ir.Index(base, offset, element):
                return self.of(base) + self.of(offset) * self.size_of(element)
            case ir.Load() | ir.Param() | ir.Phi():
                return self._part(value, (), value.type)
        if value.type.kind is TypeKind.FLOAT:
            return None
        match value:
            case ir.Unary("-", inner):
                return -self.of(inner)
            case ir.Unary("~", inner) if self.of(inner).folded().constant is not None:
                return -self.of(inner) - 1
            case ir.Binary(operator) if operator in _OPERATORS:
                return self._arithmetic(value)
            case ir.Convert(inner):
                found = self.converted(self.of(inner), inner, value.type)
                return self._folded(value) if found is None else found
            case ir.Call():
                found = library_value(self, value) if value.callee and not value.implicit else None
                found = self._part(value, (), value.type) if found is None else found
                return self._folded(value) if found is None else found
        return None

    def _folded(self, value: ir.Instruction) -> Poly | None:
        """What Clang makes of a constant expression."""
        node = value.origin
        is_known = node.value is not None and node.type.canonical == value.type.canonical
        is_fixed = is_known and not self.program.names(self.function.unit).is_configurable(node.text)
        return Poly(node.value) if is_fixed and node.value is not None else None

    def _arithmetic(self, value: ir.Binary) -> Poly | None:
        types = value.left.type, value.right.type
        if any(type_.kind in (TypeKind.FLOAT, TypeKind.RECORD) for type_ in types):
            return None
        operator, left, right = value.operator, self.of(value.left), self.of(value.right)
        if operator in ("%", "/", ">>") and value.type.signed and any(map(_is_unsigned_parameter, left.atoms)):
            return None  # converted to `int`, it may be negative
        if types[0].is_indexable and types[1].is_indexable:
            return operation("/", [left - right, self.size_of(types[0].pointee)])
        if operator in ("+", "-"):
            return wrapped(left + right if operator == "+" else left - right, value.type)
        return wrapped(left * right if operator == "*" else operation(operator, [left, right], value.type), value.type)

    def converted(self, number: Poly, value: ir.Instruction, target: Type, source: Type | None = None) -> Poly | None:
        """None unless the conversion keeps the value."""
        source = source or value.type
        if source.canonical == target.canonical:
            return number
        if target.kind is TypeKind.PARAMETER:
            types = concrete_types(self.program, self.function, target) or [BYTE]
            kept = (
                each.kind is TypeKind.INTEGER and self.converted(number, value, each, source) is not None
                for each in types
            )
            return number if all(kept) else None
        if source.kind is TypeKind.FLOAT or target.kind is TypeKind.FLOAT:
            return None
        limits = target.limits
        if limits is None or (source.is_indexable and target.kind is not TypeKind.BOOL):
            return number
        if source.is_dependent and not self.is_integer(value.origin, unless_known=True):
            return None
        if (
            target.signed
            and not source.signed
            and source.size == target.size
            and any(map(_may_be_any_word, number.atoms))
        ):
            return None
        constant, known = number.folded().constant, source.limits
        if constant is not None:
            return number if limits[0] <= constant <= limits[1] else None
        fits = (target.size or 0) >= 4 or (known is not None and limits[0] <= known[0] and known[1] <= limits[1])
        return number if fits else None

    def choice(self, condition: ir.Instruction | None, join: ir.Instruction, when_true: Poly, when_false: Poly) -> Poly:
        if when_true == when_false:
            return when_true
        match condition:
            case ir.Compare("<" | "<=" | ">" | ">=" as operator, first, second) if (
                first.type.kind is not TypeKind.FLOAT
            ):
                left, right = self.of(first), self.of(second)
                if {left, right} == {when_true, when_false}:
                    takes_smaller = (when_true == left) == (operator[0] == "<")
                    return operation("min" if takes_smaller else "max", [left, right], first.type)
        if when_false.constant is None and (step := (when_true - when_false).constant) is not None:
            return when_false + self.choice(
                condition, join, Poly(step), Poly(0)
            )  # so that a row of `count++` stays a sum
        at = condition or join
        key = f"<either %{at.index}@{self.key}:{when_true!r},{when_false!r}>"
        operands = (when_true, when_false)
        return Atom(
            AtomKind.OPAQUE, key, "either", operands=operands, node=at.origin, frame=self, instruction=condition
        ).poly

    # Calls

    def operand(
        self, operand: ir.Operand, call: ir.Instruction, fields: Fields = (), type_: Type = UNKNOWN_TYPE
    ) -> Poly:
        """The value of an argument, also if it is passed by its address."""
        if not operand.is_address:
            return self.of(operand.value, fields, type_)
        return self.read(self.locate(operand.value, fields, type_ if fields else type_of(operand.value.origin)), call)

    def _argument(self, position: int, fields: Fields, type_: Type) -> Poly:
        if position == ir.THIS:
            if self.caller and self.site and self.site.receiver:
                return self.caller.of(self.site.receiver.value)
            return Atom(AtomKind.OPAQUE, f"<this@{self.key}>", frame=self).poly
        parameter = self.function.parameters[position]
        found = self._given(position, parameter.type, fields, type_)
        if found is not None and not (fields and any(atom.kind is AtomKind.OPAQUE for atom in found.atoms)):
            return found
        name = ".".join((parameter.name, *fields))
        key = f"{name}:{parameter.span.start}@{self.key}"
        origin = self.function.root if self.caller and not self.launch else None  # each call can pass another
        type_ = type_ if fields else parameter.type
        return Atom(AtomKind.VARIABLE, key, name, type_, variable=parameter, node=origin, frame=self).poly

    def _lambda_argument(self, parameter: ir.Param) -> Poly | None:
        """For a lambda that only this function calls, by value."""
        closure, graph = parameter.block.closure, self.graph
        made = next(each for each in self.body.instructions if isinstance(each, ir.Closure) and each.origin is closure)
        calls = [call for call, lambdas in graph.lambdas_run.items() if closure in lambdas]
        if not calls or Object(Region.CLOSURE, made.index) in graph.leaked or not parameter.type.is_integer:
            return None
        found = None
        for call in calls:
            is_direct = isinstance(call, ir.Call) and lambda_called(call.origin) is closure and not call.block.closure
            if not isinstance(call, ir.Call) or not is_direct or parameter.position >= len(call.arguments):
                return None
            given = call.arguments[parameter.position]
            source = type_of(given.value.origin) if given.is_address else given.value.type
            value = self.converted(self.operand(given, call), given.value, parameter.type, source)
            if value is None or not value.only(lambda atom: atom.node is None):  # the others can be stale in a loop
                return None
            found = value if found is None else self.choice(None, call, value, found)
        return found

    def _given(self, position: int, wanted: Type, fields: Fields, type_: Type) -> Poly | None:
        caller, call = self.caller, self.call
        if caller is None or call is None or not has_no_ifdef(call) or not (self.launch or self.site):
            return None
        if (self.site and not self.site.is_positional) or any(each.text.endswith("...") for each in self.arguments):
            return None
        if position >= len(self.site.arguments if self.site else self.arguments):
            default = None if fields else self.default_argument(position)
            return None if default is None else Poly(default)
        point: ir.Instruction
        if self.site:
            given, point = self.site.arguments[position], self.site
        else:  # `cudaLaunchKernel` reads its arguments through their addresses
            node, point = self.arguments[position], caller.body.end_of(call)
            value = caller.body.values.get(node)
            given = ir.Operand(value or caller.body.addresses.get(node, point), value is None)
        if wanted.kind is TypeKind.REFERENCE:
            return caller.of(given.value)
        found = caller.operand(given, point, fields, type_)
        source = type_of(given.value.origin) if given.is_address else given.value.type
        if fields or (wanted.kind is TypeKind.PARAMETER and self._is_deduced(wanted, source)):
            return found
        kept = (self if wanted.is_dependent else caller).converted(found, given.value, wanted, source)
        return caller.opaque(given.value.origin, wanted) if kept is None else kept

    def _is_deduced(self, wanted: Type, source: Type) -> bool:
        binding = self.bindings.get(wanted.spelling)
        return binding is not None and isinstance(binding.value, Type) and binding.value.canonical == source.canonical

    def _returns_copy(self, call: ir.Call) -> bool:
        """A template's call yields an address, but its callee returns a value."""
        frame = self.callee(call) if call.returns_address else None
        return frame is not None and not any(each.result and each.result.is_address for each in frame.body.returns)

    def _result(self, call: ir.Call, fields: Fields, type_: Type) -> Poly | None:
        frame = self.callee(call)
        results = {end: end.result for end in frame.body.returns if end.result} if frame else {}
        if frame is None or len(results) < len(frame.body.returns) or len(results) > _MAX_RETURNS:
            return None
        if not call.returns_address and any(result.is_address for result in results.values()):
            return None
        if fields and summary_of(self.program, frame.function).pins_result:
            return None
        return frame.join({end.block: frame.of(result.value, fields, type_) for end, result in results.items()})

    def source_of(self, value: ir.Instruction) -> "tuple[Frame, ir.Instruction] | None":
        """What a flag was set to, or what a predicate returns."""
        match value:
            case ir.Convert(inner) if TypeKind.BOOL in (value.type.kind, inner.type.kind) and value.type.is_integer:
                return self, inner
            case ir.Load() if stored := self.stored_value(value):
                return self, stored
            case ir.Call() if (frame := self.callee(value)) and len(frame.body.returns) == 1:
                result = frame.body.returns[0].result
                return (frame, result.value) if result and not result.is_address and not value.returns_address else None
        return None


def library_value(frame: Frame, call: ir.Call) -> Poly | None:
    name, node = library_name(call.origin), call.origin
    if aligns_pointer(node):
        return frame.operand(call.arguments[0], call) + frame.opaque(node, BYTE)
    if call.callee and call.callee.qualified_name.endswith(
        ("thread_block::thread_rank", "thread_block::size", "thread_block::num_threads")
    ):
        x, y, z = (frame.builtin(f"threadIdx.{axis}") for axis in "xyz")
        width, height, depth = (frame.builtin(f"blockDim.{axis}") for axis in "xyz")
        return x + width * (y + height * z) if node.name == "thread_rank" else width * height * depth
    if not name or any(type_of(each).kind is TypeKind.FLOAT for each in node.arguments):
        return None
    if name in (*MINIMA, *MAXIMA, "__mul24", "__umul24") and len(call.arguments) == 2:
        left, right = (frame.operand(each, call) for each in call.arguments)
        return (
            left * right if "mul" in name else operation("min" if name in MINIMA else "max", [left, right], call.type)
        )
    if name in ("abs", "labs", "llabs") and len(call.arguments) == 1 and type_of(node.arguments[0]).signed:
        number = frame.operand(call.arguments[0], call)
        return operation("max", [number, -number], call.type)
    return None


def _may_be_any_word(atom: Atom) -> bool:
    """Unsigned data, such as a hash or a random number, which turns negative as an `int`. Counts and indices do not."""
    is_data = atom.kind is AtomKind.OPAQUE or (atom.kind is AtomKind.VARIABLE and atom.node is not None)
    is_word = atom.type.is_integer and not atom.type.signed and (atom.type.size or 0) >= 4
    is_shifted = atom.name == "<<" and any(map(_may_be_any_word, atom.operands[0].atoms))
    return is_shifted or (is_data and is_word and not atom.is_loop_variable)


def _is_unsigned_parameter(atom: Atom) -> bool:
    is_word = atom.type.is_integer and not atom.type.signed and atom.type.size == 4
    return atom.kind is AtomKind.VARIABLE and atom.node is None and is_word


@memoised
def frame_of(program: Program, function: Function) -> Frame:
    """The one with no caller. Analyses that share it work out each value once."""
    return Frame(program, function)
