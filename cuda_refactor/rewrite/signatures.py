"""Adds parameters to every declaration of a function, arguments to its calls, and attributes to its definition."""

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.findings.edit import Edit, indent_step, insert
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.classes import written_name
from cuda_refactor.program.launches import template_arguments
from cuda_refactor.program.program import Program
from cuda_refactor.program.templates import concrete_types
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import Token

from .line_breaks import LINE_LIMIT
from .namesakes import require_no_rival

_PARAMETER_LIMITS = (4096, 32764)
"""Before CUDA 12.1, and since."""
_ADDED_BYTES = 64


def append_items(source: SourceFile, closer: Token, items: list[str], aligns: bool = True) -> Edit:
    """Adds to a parenthesised list, on new lines where the list already has several or the line gets long."""
    tokens = source.tokens
    opener, last = tokens.partner(closer), tokens.after(closer, -1)
    if last is opener or (last.text == "void" and tokens.after(last, -1) is opener):
        return Edit(Span(source.path, opener.end, closer.start), ", ".join(items))
    if last.directive != closer.directive:
        raise Obstacle("a list to extend ends with a preprocessor line", source.span(closer))
    text = "".join(f", {item}" for item in items)
    if (
        not aligns
        or closer.directive >= 0
        or last.end - source.line_start(last.start) + len(text) + len(");") <= LINE_LIMIT
    ):
        return insert(source.path, last.end, text)
    indent = source.indentation(last.start)
    if source.line_number(opener.start) == source.line_number(last.start):
        indent += " " * (opener.end - source.line_start(opener.start) - len(indent))
    lines: list[str] = []
    for item in items:
        if lines and len(indent) + len(lines[-1]) + len(item) + 4 <= LINE_LIMIT:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return insert(source.path, last.end, "".join(f",\n{indent}{line}" for line in lines))


def _items(source: SourceFile, closer: Token) -> list[tuple[int, int]]:
    return source.tokens.split(source.tokens.partner(closer), closer, angles=True)


def _require_room_for_parameter(program: Program, kernel: Function) -> None:
    types = (concrete_types(program, kernel, parameter.type) or [parameter.type] for parameter in kernel.parameters)
    total = sum(-(-max(type_.size or 8 for type_ in each) // 8) * 8 for each in types)
    slack = 8 * len(kernel.parameters)  # each was rounded up
    for limit in _PARAMETER_LIMITS:
        if total - slack <= limit < total + _ADDED_BYTES:
            reason = f"`{kernel.name}` needs a parameter, but its own nearly fill the {limit} bytes that it may have"
            raise Obstacle(reason, kernel.name_span, "pass the large ones by pointer")


class Signatures:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._additions: dict[Span, dict[object, str]] = {}
        self._offsets: dict[Span, int] = {}
        """Where additions go in the lists that end with parameters that have default values."""
        self._attributes: list[Edit] = []
        self._overloads: dict[Span, tuple[Function, str]] = {}

    def keep_as_overload(self, function: Function, argument: str) -> None:
        """Only its definition gets the parameters. An overload with the old ones passes `argument` for each."""
        self._overloads[function.name_span] = (function, argument)

    def _overload(self, function: Function, argument: str) -> Edit:
        source, (_, _, closer) = function.source, self._parameter_lists(function)[0]
        arguments = [each.name for each in function.parameters] + [argument] * len(self._additions[source.span(closer)])
        explicit = f"<{', '.join(function.template_parameters)}>" * bool(function.template_parameters)
        indent, head = (
            source.indentation(function.span.start),
            source.text[function.span.start : function.body.span.start],
        )
        call = f"{indent}{indent_step(function)}return {function.name}{explicit}({', '.join(arguments)});"
        comment = "// For callers that give it no memory."
        return insert(source.path, function.span.end, f"\n\n{indent}{comment}\n{indent}{head}{{\n{call}\n{indent}}}")

    def add_parameter(self, function: Function, declaration: str, is_optional: bool = False) -> None:
        relatives = [f for f in function.unit.functions if f.specializes == function.symbol]
        if relatives or function.specializes:
            raise Obstacle(f"`{function.name}` needs a parameter, but is specialised", function.name_span)
        uses = self.program.uses(function)
        if (function.is_special or function.is_virtual) and uses.unfollowed and not is_optional:
            raise Obstacle(f"`{function.name}` needs a parameter, but its signature is fixed", function.name_span)
        if is_optional and self._without_defaults(function) < len(function.parameters):
            raise Obstacle(f"`{function.name}` needs a parameter, but has default ones", function.name_span)
        if function.is_kernel:
            _require_room_for_parameter(self.program, function)
        lists = self._parameter_lists(function)
        for name, source, closer in lists:
            if name in uses.explicit_instantiations and set(declaration.split()) & set(function.template_parameters):
                raise Obstacle(f"`{function.name}` needs a parameter, but is instantiated explicitly", name)
            starts = [start for start, _ in _items(source, closer)][: len(function.parameters)]
            is_first = len(lists) == 1 or name != function.name_span
            self._add(
                function, source.span(closer), starts, declaration, declaration + " = 0" * (is_optional and is_first)
            )
        added = len(self._additions[source.span(closer)])
        counts = range(self._without_defaults(function) + added, len(function.parameters) + added + 1)
        require_no_rival(self.program, function, counts, declaration.startswith(RUNTIME) and "*" not in declaration)

    def _parameter_lists(self, function: Function) -> list[tuple[Span, SourceFile, Token]]:
        declared = [each.name_span for each in function.unit.declarations if each.symbol == function.symbol]
        names = sorted({function.name_span, *self.program.uses(function).declarations, *declared})
        names = [function.name_span] if function.name_span in self._overloads else names
        sources = [self.program.tree.source(name.path) for name in names]
        return [(n, s, self._parameter_list_end(function, s, n)) for n, s in zip(names, sources, strict=True)]

    def _add(self, function: Function, closer: Span, starts: list[int], declaration: str, text: str) -> None:
        """`starts` are those of the list's items."""
        self._additions.setdefault(closer, {})[declaration] = text
        for start in starts[self._without_defaults(function) :][:1]:
            self._offsets[closer] = start

    def _without_defaults(self, function: Function) -> int:
        count = len(function.parameters)
        for name, source, closer in self._parameter_lists(function):
            items = _items(source, closer)
            defaults = [at for at, item in enumerate(items) if any(t.text == "=" for t in source.tokens.between(*item))]
            if defaults and (function.is_kernel or len(items) != len(function.parameters)):
                raise Obstacle(f"`{function.name}` needs a last parameter, but has default ones", name)
            count = min([count, *defaults])
        return count

    @staticmethod
    def _parameter_list_end(function: Function, source: SourceFile, name: Span) -> Token:
        tokens, first = source.tokens, source.tokens.at(name.start)
        opener = tokens.after(template_arguments(source, first)[1])
        if function.name == "operator()":
            opener = tokens.after(first, 3)
        if first.text != written_name(function).removesuffix("()") or opener.text != "(":
            raise Obstacle(f"`{function.name}` needs a parameter, but is declared by a macro", name)
        closer = tokens.partner(opener)
        if any(token.text == "..." for token in tokens.between(opener.start, closer.start)):
            raise Obstacle(f"`{function.name}` needs a last parameter, but is variadic", name)
        return closer

    def add_argument(self, function: Function, call: Node, declaration: str, text: str) -> None:
        """`declaration` is that of the parameter, so that a call seen in several files gets its argument once."""
        closer = call.source.tokens.before(call.span.end)
        if call.kind is Kind.CONSTRUCT:
            self._additions.setdefault(call.source.span(closer), {})[declaration] = text
            return
        is_written_here = call.span.start <= call.spelled_at[1] < call.span.end if call.spelled_at else call[0].exact
        if call.kind is not Kind.CALL or not call.exact or closer.text != ")" or not is_written_here:
            raise Obstacle(f"a call of `{call.name}` needs an argument, but is written in a macro", call)
        if len({target.name_span for target in self.program.targets(call).functions}) > 1:
            raise Obstacle(f"a call of `{call.name}` needs an argument, but may mean another overload", call)
        starts = [argument.outer.start for argument in call.arguments]
        self._add(function, call.source.span(closer), starts, declaration, text)
        if call.source.span(closer) in self._offsets and not all(argument.exact for argument in call.arguments):
            raise Obstacle(f"a call of `{call.name}` needs an argument among some that a macro writes", call)

    def add_attribute(self, function: Function, attribute: str) -> None:
        """On the definition alone, which is enough for nvcc. Plain C++ may read a prototype, and not know the word."""
        tokens, name = function.source.tokens, function.name_span
        first = tokens.at(name.start)
        if first.text != function.name:
            raise Obstacle(f"`{function.name}` needs {attribute}, but is declared by a macro", name)
        while tokens.after(first, -1).text == "::":
            first = tokens.after(first, -2)
        self._attributes.append(insert(name.path, first.start, attribute + " "))

    def edits(self) -> list[Edit]:
        edits = [*self._attributes, *(self._overload(*each) for each in self._overloads.values())]
        for span, items in self._additions.items():
            source = self.program.tree.source(span.path)
            if span in self._offsets:
                edits.append(insert(span.path, self._offsets[span], "".join(f"{item}, " for item in items.values())))
            elif source.slice(span) not in (")", "}"):  # an object that was declared without arguments
                edits.append(insert(span.path, span.end, f"({', '.join(items.values())})"))
            else:
                edits.append(append_items(source, source.tokens.at(span.start), list(items.values())))
        return edits
