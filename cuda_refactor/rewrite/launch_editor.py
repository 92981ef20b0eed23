"""Edits one launch, evaluating each of its expressions once and in the original order."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count, pairwise

from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME, parenthesised, render
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import strip_casts, strip_copies, type_of
from cuda_refactor.model.types import Type, TypeKind, Variable
from cuda_refactor.program.launches import BLOCK, BYTES, GRID, STREAM, Launch, LaunchSyntax
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import NO_TOKEN, TokenKind

from .launch_hoisting import checked_statement, edits_before
from .launch_names import LaunchNames
from .signatures import append_items

_CONFIGURATION = (("dim3", "grid"), ("dim3", "block"), ("size_t", "bytes"), ("cudaStream_t", "stream"))
_CONFIG_FIELDS = ("gridDim", "blockDim", "dynamicSmemBytes", "stream")
_CALLS_OR_ASSIGNS = re.compile(r"\w(?<!sizeof) \(|\+\+|--|(?<![=!<>])=(?!=)")


def edited(
    program: Program,
    launch: Launch,
    changes: Mapping[Function, Callable[["LaunchEditor"], None]],
    names: dict[Span, set[str]],
) -> list[Edit]:
    """A launch in a template can reach several specialisations, and then pays for the largest.

    `names` has those that earlier launches have declared in each function.
    """
    homes = [function.span for function in next(iter(changes)).unit.functions if function.span.covers(launch.span)]
    homes = [instance.node.function.span for instance in launch.instances[:1]] or homes
    taken = names.setdefault(homes[0] if homes else launch.span._replace(start=0, end=0), set())
    for hoist in (False, True):
        editors = [LaunchEditor(program, launch, kernel, hoist, set(taken)) for kernel in changes]
        for change, editor in zip(changes.values(), editors, strict=True):
            change(editor)
        if not any(editor.needs_hoisting for editor in editors):
            break
    first = editors[0]
    for other in (other for other in editors[1:] if other.bytes != first.bytes):
        if first.hoist:
            raise Obstacle("the launch has side effects and reaches several specialisations", launch.span)
        first.bytes = f"{RUNTIME}max_of({first.bytes}, {other.bytes})"
    taken |= first.taken_names
    return first.edits()


def editable(launch: Launch, kernel: Function) -> LaunchSyntax:
    if launch.syntax is None:
        remedy = f"write it as {kernel.name}<<<grid, block>>>(…), with no #if inside and no macro for several parts"
        raise Obstacle(
            f"this launch of `{kernel.name}` is not written in a form that can be edited", launch.span, remedy
        )
    counts = {len(instance.arguments) for instance in launch.instances if launch.is_fully_seen}
    if len(launch.syntax.arguments) not in {len(kernel.parameters), *counts} or "__VA_ARGS__" in _text(launch.syntax):
        raise Obstacle("the launch's arguments cannot be matched to the kernel's parameters", launch.span)
    return launch.syntax


def _may_wrap(argument: Node, parameter: Type) -> bool:
    """The conversion can change its value, or turn unsigned arithmetic on it into signed."""
    given, wanted = type_of(argument), parameter.limits
    if given.limits is None or wanted is None or (argument.value is not None and argument.text.isdecimal()):
        return False
    return given.limits[1] > wanted[1] or (given.limits[0] < wanted[0] and (parameter.size or 0) < 4)


def _sums(value: Poly) -> list[Poly]:
    return [value, *(each for atom in value.atoms for operand in atom.operands for each in _sums(operand))]


def _text(syntax: LaunchSyntax) -> str:
    return syntax.source.slice(syntax.whole)


class LaunchEditor:
    """Hands out text for the launch's values. With `hoist`, they come from variables declared before the launch."""

    def __init__(self, program: Program, launch: Launch, kernel: Function, hoist: bool, taken_names: set[str]) -> None:
        self.program = program
        self.launch = launch
        self.kernel = kernel
        self.syntax = editable(launch, kernel)
        self.source = self.syntax.source
        self.names = LaunchNames(program, launch, self.syntax, kernel)
        self.hoist = hoist
        self.bytes: str | None = None
        self.extra_arguments: list[str] = []
        self.statements: list[str] = []
        """To run just before the launch."""
        self.taken_names = taken_names
        self._used: dict[Span, tuple[str, str]] = {}

    def _nodes(self, span: Span) -> list[Node]:
        spans = (*self.syntax.configuration, *self.syntax.arguments)
        found = [(*instance.configuration, *instance.arguments) for instance in self.launch.instances]
        is_aligned = self.launch.is_fully_seen and all(len(nodes) == len(spans) for nodes in found)
        return [nodes[spans.index(span)] for nodes in found] if is_aligned else []

    def _is_pure(self, span: Span) -> bool:
        nodes = self._nodes(span)
        if nodes and not any(node.find(Kind.OPAQUE) for node in nodes):
            return not any(side_effect(self.program, node) for node in nodes)
        tokens = self.source.tokens.between(span.start, span.end)
        parameters = (self.syntax.macro and self.syntax.macro.parameters) or ()
        calls = [t for t in tokens if t.kind is TokenKind.WORD and self.source.tokens.after(t).text == "("]
        names = self.program.names(self.kernel.unit)
        bodies = (
            body for word in names.expanded_words(self.source.slice(span)) for body in names.macro_bodies.get(word, ())
        )
        problems = (problem.span for problem in self.kernel.unit.problems)
        if any(t.text.isupper() and not names.knows(t.text) for t in tokens) and any(map(span.covers, problems)):
            return False  # a macro from a missing header
        may_convert = any(name.startswith("operator ") for name in self.kernel.unit.function_names)
        if (may_convert and not self.source.slice(span).isdecimal()) or any(map(_CALLS_OR_ASSIGNS.search, bodies)):
            return False
        is_call_free = all(token.text in ("sizeof", "dim3", "min", "max", "size") for token in calls)
        return is_call_free and not self._assigns(span) and not any(token.text in parameters for token in tokens)

    def _assigns(self, span: Span) -> bool:
        texts = [token.text for token in self.source.tokens.between(span.start, span.end)]
        return any(text in ("++", "--") or (text[-1] == "=" and text not in ("==", "!=", "<=", ">=")) for text in texts)

    @property
    def needs_hoisting(self) -> bool:
        if self.bytes is None and not self.extra_arguments:
            return False
        spans = [*self._used, *self.syntax.configuration]
        races = bool(self.extra_arguments) and any(map(self._assigns, self.syntax.arguments))
        return races or not all(map(self._is_pure, spans))

    def new_name(self, wanted: str) -> str:
        numbered = (wanted + str(number) * (number > 1) for number in count(1))
        macros = self.program.names(self.kernel.unit)
        free = (name for name in numbered if name not in self.taken_names and not macros.is_macro(name))
        name = next(name for name in free if not self.source.tokens.spelling(name))
        self.taken_names.add(name)
        return name

    def _require_no_lasting_temporary(self, span: Span) -> None:
        """In a statement of its own, a temporary would be destroyed before the launch instead of after it."""
        nodes = [part for node in self._nodes(span) for part in node.walk()]
        makers = (node for node in nodes if node.kind in (Kind.CALL, Kind.CONSTRUCT, Kind.INIT_LIST, Kind.CAST))
        texts = [token.text for token in self.source.tokens.between(span.start, span.end)]
        is_unseen = not nodes or any(node.kind is Kind.OPAQUE or node.type.kind is TypeKind.UNKNOWN for node in nodes)
        uses_result = any(text in (")", "}") and following in (".", "->") for text, following in pairwise(texts))
        if any(node.type.has_destructor for node in makers) or (is_unseen and uses_result):
            reason = f"`{self.source.slice(span)}` may make a temporary, which has to last until the launch"
            raise Obstacle(reason, span, "keep that object in a variable")

    def _use(self, span: Span, type_text: str, stem: str) -> str:
        text = self.source.slice(span)
        if text.isdecimal():
            return text
        name = f"launch_{stem}"
        while self.source.tokens.spelling(name):
            name += "_"
        self._used[span] = (type_text, name)
        if self.hoist:
            return name
        parameters = (self.syntax.macro and self.syntax.macro.parameters) or ()
        return f"({text})" if text in parameters else text

    def configuration(self, position: int) -> str:
        if self.syntax.config:
            pointer = self.source.slice(self.syntax.config)
            return (f"{pointer[1:].strip()}." if pointer[0] == "&" else f"{pointer}->") + _CONFIG_FIELDS[position]
        if position >= len(self.syntax.configuration):
            return "0"
        return self._use(self.syntax.configuration[position], *_CONFIGURATION[position])

    def argument(self, wanted_by: Variable, exact: bool = False) -> str:
        """As the kernel receives it, so converted to the parameter's type."""
        position = [parameter.span for parameter in self.kernel.parameters].index(wanted_by.span)
        if position >= len(self.syntax.arguments):
            raise Obstacle(f"this launch leaves out `{wanted_by.name}`", self.launch.span, "write its value there")
        parameter, span = self.kernel.parameters[position], self.syntax.arguments[position]
        wanted = parameter.type
        is_picked = self.program.names(self.kernel.unit).is_configurable(wanted.spelling)
        keeps_name = wanted.kind is TypeKind.PARAMETER or (is_picked and self.names.is_visible(wanted.spelling))
        type_text = self.names.in_host_terms(wanted.spelling) if keeps_name else wanted.canonical
        text = self._use(span, type_text, parameter.name)
        made = [node for node in map(strip_copies, self._nodes(span)) if node.callee and node.children]
        if wanted.kind is TypeKind.RECORD and not self.hoist and any(node[0].outer == node.span for node in made):
            return f"{type_text}({text})"  # a constructor or a conversion function gives the fields their values
        given = [type_of(node) for node in self._nodes(span)]
        narrows = any(
            type_.kind is TypeKind.FLOAT or (type_.is_integer and (wanted.size or 8) < min(4, type_.size or 0))
            for type_ in given
        )
        widens = wanted.kind is TypeKind.FLOAT and any(type_.is_integer for type_ in given)
        narrows |= exact and any(_may_wrap(node, wanted) for node in self._nodes(span))
        is_converted = widens or (narrows and wanted.is_integer)
        return f"({type_text}){parenthesised(text)}" if is_converted and not self.hoist else text

    def text_of(
        self, value: Poly, own_names: dict[str, str] | None = None, exact: bool = False, constant: bool = False
    ) -> str:
        """A value in the kernel's terms, as the host computes it. Without `exact`, this build's constants will do."""

        def spell(atom: Atom) -> str:
            if own_names and atom.name in own_names:
                return own_names[atom.name]
            if atom.kind is AtomKind.BUILTIN:
                is_subtracted = not exact and any(factor < 0 for each in _sums(value) for factor in each.terms.values())
                dimension = self._dimension(atom.name)
                return f"(int){dimension}" if is_subtracted and dimension[-2:-1] == "." else dimension
            if atom.kind is AtomKind.STORED:
                return self._read_back(atom)
            if atom.variable:
                fields = atom.name.removeprefix(atom.variable.name)
                argument = self.argument(atom.variable, exact)
                return parenthesised(argument) + fields if fields else argument
            if self.names.is_visible(atom.name):
                return self.names.in_host_terms(atom.name)
            if atom.value is None or (exact and not atom.is_fixed):
                raise Obstacle(f"`{atom.name}` cannot be named at the launch", self.launch.span, "move it to a header")
            return str(atom.value)

        return render(value.replace(self._unit_dimension).replace(self._zero_argument), spell, not exact, constant)

    def _read_back(self, stored: Atom) -> str:
        if stored.variable:
            pointer, rest = self.argument(stored.variable), stored.name.removeprefix(stored.variable.name)
            return f"{RUNTIME}device_value({pointer if rest == '[0]' else f'&{parenthesised(pointer)}{rest}'})"
        name, dot, fields = stored.name.partition(".")
        symbol = next(filter(self.names.is_visible, (name, f"::{name}")), None)
        if symbol is None:
            raise Obstacle(f"`{name}` cannot be named at the launch", self.launch.span, "pass it as a parameter")
        return f"{RUNTIME}symbol_value({symbol}){dot}{fields}"

    def _is_scalar(self, position: int) -> bool:
        span = self.syntax.configuration[position]
        nodes = [
            node[0] if node.kind is Kind.CONSTRUCT and node.span == node[0].outer else node
            for node in self._nodes(span)
        ]
        return not self.hoist and bool(nodes) and all(type_of(node).is_integer for node in nodes)

    def _unit_dimension(self, atom: Atom) -> int | None:
        is_dimension = atom.kind is AtomKind.BUILTIN and not atom.name.endswith(".x")
        position = BLOCK if atom.name.startswith("block") else GRID
        is_left_out = is_dimension and 0 < len(self._written_axes(position)) <= "xyz".index(atom.name[-1])
        return 1 if is_left_out or (is_dimension and self._is_scalar(position)) else None

    def _written_axes(self, position: int) -> list[str]:
        """The arguments of a `dim3(…)` that is written in the launch, if all are numbers."""
        span, tokens = self.syntax.configuration[position], self.source.tokens
        texts = [token.text for token in tokens.between(span.start, span.end)]
        is_simple = (
            texts[:2] == ["dim3", "("] and set(texts[3:-1:2]) == {","} and all(map(str.isdecimal, texts[2:-1:2]))
        )
        return texts[2:-1:2] if is_simple else []

    def _zero_argument(self, atom: Atom) -> int | None:
        """Spares the reader a `- 0`."""
        texts = dict(zip((each.name for each in self.kernel.parameters), self.syntax.arguments, strict=False))
        is_parameter = atom.kind is AtomKind.VARIABLE and atom.type.is_integer and atom.name in texts
        return 0 if is_parameter and self.source.slice(texts[atom.name]) == "0" else None

    def _dimension(self, name: str) -> str:
        position = BLOCK if name.startswith("block") else GRID
        text, nodes = self.configuration(position), self._nodes(self.syntax.configuration[position])
        if self._is_scalar(position):
            return text
        if axes := self._written_axes(position):
            return axes["xyz".index(name[-1])]
        written = [strip_casts(strip_copies(node)) for node in nodes]
        is_converted = any(node.type.canonical != "dim3" or node.name.startswith("operator ") for node in written)
        is_dim3 = self.hoist or self.syntax.config or (nodes and not is_converted)
        return f"{parenthesised(text) if is_dim3 and not text.isdecimal() else f'dim3({text})'}{name[-2:]}"

    def edits(self) -> list[Edit]:
        syntax, edits, lines = self.syntax, [], list(self.statements)
        for span in (span for span in syntax.arguments if syntax.config and not self._is_pure(span)):
            raise Obstacle("this argument may change the launch's configuration", span, "put it in a variable first")
        if self.hoist:
            for position in range(min(len(syntax.configuration), STREAM + 1)):
                self.configuration(position)
            lines = [self._variable_for(span) for span in sorted(self._used)] + lines
            edits = [Edit(span, name) for span, (_, name) in self._used.items()]
        if self.bytes is not None and syntax.config:
            edits.append(Edit(syntax.config, f"{RUNTIME}WithBytes({self.source.slice(syntax.config)}, {self.bytes})"))
        elif self.bytes is not None:
            given = syntax.configuration[BYTES:STREAM]
            edits = [edit for edit in edits if edit.span not in given]
            end = syntax.whole.end - 1 if syntax.closing is NO_TOKEN else syntax.configuration[BLOCK].end
            edits.append(Edit(given[0], self.bytes) if given else insert(self.source.path, end, f", {self.bytes}"))
            edits += [] if given else [Edit(*respelling) for respelling in syntax.room_for_bytes]
        if self.extra_arguments:
            if syntax.closing is NO_TOKEN:
                raise Obstacle(
                    "the kernel needs a parameter, but is launched with an array of arguments", self.launch.span
                )
            edits.append(append_items(self.source, syntax.closing, self.extra_arguments, aligns=False))
        syntax = (
            syntax
            if self.hoist
            else replace(syntax, whole=checked_statement(syntax, self.program.names(self.kernel.unit)))
        )
        around = edits_before(syntax, lines, needs_scope=self.hoist) if lines else []
        return around[:1] + edits + around[1:]

    def _variable_for(self, span: Span) -> str:
        self._require_no_lasting_temporary(span)
        type_text, name = self._used[span]
        if type_text == "cudaStream_t" and not self._nodes(span) and self.source.slice(span).endswith(")"):
            return f"auto &&{name} = {self.source.slice(span)};"  # it may be an object that owns the stream
        return f"const {type_text} {name} = {self.source.slice(span)};"
