"""Kernel launches as they are written. Tokens give the text to edit, so macros and broken statements are covered."""

import re
from dataclasses import dataclass

from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.project.directives import Macro
from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import NO_TOKEN, Token, TokenKind, Tokens

from .launch_macros import Macros, Respelling, launch_macro, macro_brackets

GRID, BLOCK, BYTES, STREAM = range(4)
_LAUNCH_CALLS = ("cudaLaunchKernel", "cudaLaunchCooperativeKernel")
_CONFIG = re.compile(r"\s*(?P<pointer>&?\s*(?P<variable>\w+)(?:(?:\.|->)\w+)*)\s*,\s*&?\s*")


@dataclass(frozen=True)
class LaunchInstance:
    """What the AST says of a launch. One that is written in a macro has an instance for each use of the macro."""

    node: Node
    configuration: tuple[Node, ...]
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class LaunchSyntax:
    source: SourceFile
    whole: Span
    kernel: Span
    """The kernel's name with its scope and template arguments."""
    template_arguments: tuple[Span, ...] | None
    configuration: tuple[Span, ...]
    arguments: tuple[Span, ...]
    closing: Token
    """The parenthesis after the arguments; `NO_TOKEN` for `cudaLaunchKernel`, whose arguments are in an array."""
    macro: Macro | None
    room_for_bytes: Respelling = ()
    """What must change first if the launch is to get a byte count that it lacks."""
    config: Span | None = None
    """The pointer to a `cudaLaunchConfig_t`, which then stands for each part of `configuration`."""


@dataclass(frozen=True)
class Launch:
    span: Span
    syntax: LaunchSyntax | None
    """None if the kernel's name is passed to a macro that does the launching."""
    instances: tuple[LaunchInstance, ...]
    is_fully_seen: bool
    """The instances are all that there are, in any configuration."""
    targets: tuple[Function, ...]

    @property
    def passes_no_bytes(self) -> bool:
        if self.syntax:
            return [self.syntax.source.slice(span) for span in self.syntax.configuration[BYTES:STREAM]] in ([], ["0"])
        given = [node for instance in self.instances for node in instance.configuration[BYTES:STREAM]]
        return self.is_fully_seen and all(node.kind is Kind.LITERAL and node.value == 0 for node in given)


def instance_of(launch: Node) -> LaunchInstance:
    count = int(launch.op)
    return LaunchInstance(launch, tuple(launch.children[:count]), tuple(launch.children[count:]))


def macro_around(source: SourceFile, token: Token) -> Macro | None:
    return next((m for m in source.directives.macros if m.name.directive == token.directive), None)


def _qualified_start(tokens: Tokens, name: Token) -> Token:
    while tokens.after(name, -1).text == "::":
        scope = tokens.after(name, -2)
        name = scope if scope.kind is TokenKind.WORD and scope.text != "else" else tokens.after(name, -1)
    return name


def template_arguments(source: SourceFile, name: Token) -> tuple[tuple[Span, ...] | None, Token]:
    """The arguments in `name<…>`, and the last token of that."""
    tokens = source.tokens
    opener = tokens.after(name)
    closer = tokens.angle_partner(opener) if opener.text == "<" and not launch_brackets(tokens, opener) else NO_TOKEN
    if closer is NO_TOKEN:
        return None, name
    items = tokens.split(opener, closer, angles=True)
    if items and len(closer.text) > 1:  # `>>` also closes the last argument's own list
        items[-1] = (items[-1][0], closer.end - 1)
    return tuple(Span(source.path, *item) for item in items), closer


def read_launch(source: SourceFile, name: Token, macros: Macros | None = None) -> LaunchSyntax | None:
    tokens = source.tokens
    explicit, last = template_arguments(source, name)
    room: Respelling = ()
    if brackets := launch_brackets(tokens, tokens.after(last)):
        inside, opening = (brackets[0][-1], brackets[1][0]), tokens.after(brackets[1][-1])
    elif call := macro_brackets(source, tokens.after(last), macros or {}):
        inside, opening, room = (call.opener, call.closer), tokens.after(call.closer), call.room_for_bytes
    else:
        in_call = _read_hip_launch(source, name, explicit, last) or _read_config_launch(source, name, explicit, last)
        return in_call or _read_macro_launch(source, name, macros or {})
    closing, first = tokens.partner(opening), _qualified_start(tokens, name)
    if opening.text != "(" or closing is NO_TOKEN or source.directives.branches_within(first.start, closing.end):
        return None
    configuration = tuple(Span(source.path, *item) for item in tokens.split(*inside))
    if opening.directive != name.directive or not 2 <= len(configuration) <= 4:
        return None
    arguments = tuple(Span(source.path, *item) for item in tokens.split(opening, closing))
    whole, kernel, macro = source.span(first, closing), source.span(first, last), macro_around(source, name)
    return LaunchSyntax(source, whole, kernel, explicit, configuration, arguments, closing, macro, room)


def _read_macro_launch(source: SourceFile, name: Token, macros: Macros) -> LaunchSyntax | None:
    """A macro with no parameter for the bytes is written out as the plain launch that it stands for."""
    tokens = source.tokens
    opening, (explicit, last) = tokens.enclosing(name), template_arguments(source, name)
    call, closing = tokens.after(opening, -1), tokens.partner(opening)
    macro = launch_macro(macros, call.text) if opening.text == "(" and name.directive < 0 else None
    if macro is None or closing is NO_TOKEN or source.directives.branches_within(call.start, closing.end):
        return None
    items = [Span(source.path, *item) for item in tokens.split(opening, closing)]
    kernel, arguments = source.span(_qualified_start(tokens, name), last), items[1 + len(macro.configuration) :]
    if not arguments or items[macro.kernel] != kernel:
        return None
    configuration, room = tuple(items[position] for position in macro.configuration), list[tuple[Span, str]]()
    if len(configuration) <= BYTES:
        if macro.does_more or macro.configuration != (1, 2):
            return None
        gaps = [(call.start, kernel.start), (kernel.end, items[1].start), (items[2].end, items[3].start)]
        room = [(Span(source.path, *gap), text) for gap, text in zip(gaps, ("", "<<<", ">>>("), strict=True)]
    whole = source.span(call, closing)
    return LaunchSyntax(source, whole, kernel, explicit, configuration, tuple(arguments), closing, None, tuple(room))


def _read_hip_launch(
    source: SourceFile, name: Token, explicit: tuple[Span, ...] | None, last: Token
) -> LaunchSyntax | None:
    """`hipLaunchKernelGGL(kernel, grid, block, bytes, stream, arguments…)`."""
    tokens = source.tokens
    first = _qualified_start(tokens, name)
    opening = tokens.after(first, -1)
    if tokens.after(opening, -1).text in ("(", "HIP_KERNEL_NAME"):
        opening = tokens.after(opening, -1 if tokens.after(opening, -1).text == "(" else -2)
    call, closing = tokens.after(opening, -1), tokens.partner(opening)
    if call.text != "hipLaunchKernelGGL" or opening.text != "(" or closing is NO_TOKEN:
        return None
    items = tuple(Span(source.path, *item) for item in tokens.split(opening, closing))
    if len(items) < 5 or items[0].end < last.end or source.directives.branches_within(call.start, closing.end):
        return None
    whole, kernel, macro = source.span(call, closing), source.span(first, last), macro_around(source, name)
    return LaunchSyntax(source, whole, kernel, explicit, items[1:5], items[5:], closing, macro)


def _read_config_launch(
    source: SourceFile, name: Token, explicit: tuple[Span, ...] | None, last: Token
) -> LaunchSyntax | None:
    """`cudaLaunchKernelEx(&config, kernel, arguments…)`, where no argument is given the configuration to change."""
    tokens = source.tokens
    opening, comma = tokens.enclosing(name), tokens.after(last)
    call, closing = tokens.after(opening, -1), tokens.partner(opening)
    if call.text != "cudaLaunchKernelEx" or closing is NO_TOKEN or comma.text not in (",", ")"):
        return None
    kernel = source.span(_qualified_start(tokens, name), last)
    head = _CONFIG.fullmatch(source.text, opening.end, kernel.start)
    if head is None or macro_around(source, name) or source.directives.branches_within(call.start, closing.end):
        return None
    if re.search(rf"\b{head['variable']}\b(?!\.|->)", source.text[last.end : closing.start]):
        return None
    arguments = tuple(Span(source.path, *item) for item in tokens.split(comma, closing) if comma is not closing)
    whole, config = source.span(_qualified_start(tokens, call), closing), Span(source.path, *head.span("pointer"))
    return LaunchSyntax(source, whole, kernel, explicit, (config,) * 4, arguments, closing, None, config=config)


def read_api_launch(name: Node) -> tuple[LaunchSyntax, LaunchInstance] | None:
    """`cudaLaunchKernel(kernel, grid, block, args, bytes, stream)` where `void *args[] = {&a, &b}` is in sight."""
    call = next(node for node in name.ancestors() if node.kind not in (Kind.CAST, Kind.UNARY))
    if call.kind is not Kind.CALL or call.name not in _LAUNCH_CALLS or len(call.children) < 4:
        return None
    kernel, grid, block, table, *rest = call.children
    declaration = name.function.declaration(table.variable) if table.variable else None
    entries = declaration.initialiser if declaration else None
    if not kernel.contains(name) or not table.variable or entries is None or entries.kind is not Kind.INIT_LIST:
        return None
    if any(use.parent.name not in _LAUNCH_CALLS for use in name.function.mentions(table.variable)):
        return None
    arguments = []
    for entry in entries.children:
        address = entry[0] if entry.kind is Kind.CAST else entry
        if not address.is_op(Kind.UNARY, "&") or address[0].kind is not Kind.NAME:
            return None
        if sum(each.name == address[0].text for each in name.function.variables) != 1:
            return None  # its name may mean another variable at the launch
        arguments.append(address[0])
    configuration = (grid, block, *rest)
    if not all(node.exact for node in (name, call, *configuration, *arguments)):
        return None
    source = name.source
    explicit, _ = template_arguments(source, source.tokens.at(name.spelled_at[1] if name.spelled_at else 0))
    spans = tuple(node.outer for node in configuration), tuple(node.span for node in arguments)
    syntax = LaunchSyntax(source, call.span, name.span, explicit, *spans, NO_TOKEN, None)
    return syntax, LaunchInstance(call, configuration, tuple(arguments))
