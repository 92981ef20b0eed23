"""One call of a function: who makes it, and what it binds the function's template parameters to."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from cuda_refactor.analysis.memory.pointers.calls import targets_of
from cuda_refactor.analysis.memory.pointers.graph import PointsTo
from cuda_refactor.analysis.memory.pointers.solver import points_to
from cuda_refactor.ir import instructions as ir
from cuda_refactor.ir.body import Body
from cuda_refactor.ir.instructions import Function, Node
from cuda_refactor.lowering.function import body_of
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.launches import LaunchInstance
from cuda_refactor.program.names import TYPE_WORDS, declares_type, substitute, without_local_aliases, words
from cuda_refactor.program.program import Program
from cuda_refactor.program.template_values import in_signed_arithmetic
from cuda_refactor.program.templates import Binding, bind, explicit_arguments

from .symbolic import Atom, AtomKind, Poly

_MAX_CALLS = 8


class Activation:
    def __init__(
        self,
        program: Program,
        function: Function,
        caller: Self | None = None,
        call: Node | None = None,
        launch: LaunchInstance | None = None,
    ) -> None:
        self.program, self.function, self.call, self.launch = program, function, call, launch
        self.caller: Self | None = caller
        self.key: str = f"{caller.key}/{call.index}" if caller and call else function.name
        self.depth: int = caller.depth + 1 if caller else 0

    @cached_property
    def _callees(self) -> dict[tuple[Node, Function], Self]:
        return {}

    def enter(self, call: Node, function: Function) -> Self:
        if (call, function) not in self._callees:
            self._callees[call, function] = type(self)(self.program, function, self, call)
        return self._callees[call, function]

    def launched(self, launch: LaunchInstance, kernel: Function) -> Self:
        return type(self)(self.program, kernel, self, launch.node, launch)

    @cached_property
    def site(self) -> ir.Call | None:
        """The caller's instruction. A launch has none."""
        calls = self.caller.body.calls_at(self.call) if self.caller and self.call and not self.launch else []
        implicit = (
            each for each in calls if each.implicit and self.function in targets_of(self.program, each).functions
        )
        return next(implicit, None) or next((each for each in calls if not each.implicit), None)

    def callee(self, call: ir.Call) -> Self | None:
        """The one function that the call runs, if all of its text is in sight."""
        targets = targets_of(self.program, call)
        is_library = call.callee is None or call.callee.library
        if not targets.complete or len(targets.functions) != 1 or is_library or self.depth > _MAX_CALLS:
            return None
        frame = self.enter(call.origin, targets.functions[0])
        is_seen = not any(
            isinstance(each, ir.Unseen) and each.pointer is None for each in frame.body.blocks[0].instructions
        )
        return frame if is_seen and frame.site is call and call.is_positional and frame.body.returns else None

    @cached_property
    def body(self) -> Body:
        """Rules make a frame for many a function that turns out to have no site."""
        return body_of(self.program, self.function)

    @cached_property
    def graph(self) -> PointsTo:
        return points_to(self.program, self.function)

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
        caller, given = self.caller.function, {name: self.bindings[name].text for name in used}
        given = in_signed_arithmetic(self.program.names(caller.unit), caller, self.function, given)
        return self.caller.outermost_text(substitute(text, given))

    def size_of(self, type_: Type) -> Poly:
        if type_.kind is TypeKind.ARRAY and type_.count is not None:
            return self.size_of(type_.pointee) * type_.count
        if type_.kind is TypeKind.VOID or (type_.size == 1 and type_.canonical.endswith("char")):
            return Poly(1)
        return self.constant(f"sizeof({type_.spelling})", type_.size, type_)

    def constant(self, text: str, value: int | None, type_: Type) -> Poly:
        if self.caller and not self.launch and self._is_bound_to_its_scope(text):
            is_fixed = value is not None and not self.program.names(self.function.unit).is_configurable(text)
            return (
                Poly(value)
                if value is not None and is_fixed
                else Atom(AtomKind.OPAQUE, f"{text}@{self.key}", text).poly
            )
        outermost = self.outermost_text(text)
        if outermost is None:
            return Atom(AtomKind.OPAQUE, f"{text}@{self.key}", text).poly
        frame: Activation | None = self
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

    def _is_bound_to_its_scope(self, text: str) -> bool:
        """Whether a caller could mean something else by it, or nothing."""
        names, text = self.program.names(self.function.unit), without_local_aliases(self.function, text)
        own = [
            word for word in names.expanded_words(text) if word not in (*TYPE_WORDS, *self.function.template_parameters)
        ]
        return not text.startswith("::") and any(
            names.is_ambiguous(word)
            or declares_type(self.function, word)
            or ("::" in names.qualified.get(word, "") and "::" not in text)
            for word in own
        )
