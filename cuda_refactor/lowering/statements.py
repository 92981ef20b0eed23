"""Statements become blocks and edges. Clean-ups run on every way out of a scope."""

from collections.abc import Iterator
from contextlib import contextmanager

from cuda_refactor.ir.instructions import (
    Block,
    Branch,
    Call,
    Compare,
    Declare,
    Fork,
    Index,
    Instruction,
    Load,
    Local,
    Loop,
    Operand,
    Phi,
    Return,
    Store,
    Unknown,
)
from cuda_refactor.model.code import JUMPS, UNKNOWN_FLOW, Kind, Node
from cuda_refactor.model.shapes import type_of
from cuda_refactor.model.types import ADDRESS, BOOL, Role, TypeKind
from cuda_refactor.program.names import TYPE_WORDS

from . import implicit, unknown
from .builder import Builder, link
from .variables import declare

_WORDS_OF_A_VALUE = TYPE_WORDS | {"*", "auto"}


def statement(b: Builder, node: Node) -> None:
    start = len(b.body.instructions)
    match node.kind:
        case Kind.BLOCK:
            with b.scope():
                _sequence(b, node.children, node.source.directives.branch_at(node.span.start))
                _unseen_jumps(b, node, node[-1].span.end if node.children else node.span.start, node.span.end)
        case Kind.DECLARATION:
            for child in node.children:
                b.statement(child)
        case Kind.VARIABLE:
            declare(b, node)
        case Kind.IF:
            with b.scope():
                _if(b, node)
        case Kind.FOR | Kind.WHILE:
            with b.scope():
                _loop(b, node)
        case Kind.DO:
            _do(b, node)
        case Kind.RANGE_FOR:
            with b.scope():
                _range_for(b, node)
        case Kind.SWITCH:
            _switch(b, node)
        case Kind.CASE | Kind.LABEL:
            label = b.labels.setdefault(node, b.labels.get(node) or b.new_block(node))
            label.loop = b.loop
            b.jump(label, node)
            b.statement(node[-1])
        case Kind.GOTO:
            b.clean_up_to(0)  # those of the scopes that it stays in only may run, as any implicit call
            b.gotos.append(b.block)
            b.end(Fork(), node)
        case Kind.RETURN | Kind.BREAK | Kind.CONTINUE if node.kind in b.exits:
            _leave(b, node)
        case Kind.EMPTY:
            pass
        case Kind.ASM:
            unknown.assembly(b, node)
        case Kind.OPAQUE if node.op == UNKNOWN_FLOW:
            _unknown_flow(b, node)
        case _:
            with b.scope():
                b.operand(node)
    b.body.extents[node] = range(start, len(b.body.instructions))


def _sequence(b: Builder, statements: list[Node], branch: int) -> None:
    """Statements in an `#if` branch of their own can be left out by another build."""
    branches = [each.source.directives.branch_at(each.span.start) for each in statements]
    last = {own: position for position, own in enumerate(branches)}
    position = 0
    while position < len(statements):
        own, first = branches[position], statements[position]
        if first.parent.kind is Kind.BLOCK and b.function.unit.inactive:
            start = first.parent[first.position - 1].span.end if first.position else first.parent.span.start
            _unseen_jumps(b, first.parent, start, first.span.end if not first.find(Kind.BLOCK) else first.span.start)
        if own == branch or own < 0:
            b.statement(statements[position])
            position += 1
        else:
            with b.optional(statements[position]):
                _sequence(b, statements[position : last[own] + 1], own)
            position = last[own] + 1


def _unseen_jumps(b: Builder, block: Node, start: int, end: int) -> None:
    """Those that another build has between these offsets."""
    unit, gap = b.function.unit, block.span._replace(start=start, end=end)
    for span in (span for span in unit.inactive_in(gap.path) if start < end and gap.overlaps(span)):
        words = b.program.names(unit).expanded_words(block.source.slice(span))
        for kind in (kind for kind in JUMPS if kind.name.lower() in words and (kind in b.exits or kind is Kind.GOTO)):
            with b.optional(block):
                if kind is Kind.GOTO:
                    b.gotos.append(b.block)
                    b.end(Fork(), block)
                elif target := b.exits[kind].block:
                    b.jump(target, block, then=b.new_block(block))
                else:
                    b.end(Return(Operand(unknown.left_out(b, block))), block)


def _nested(b: Builder, node: Node) -> None:
    with b.scope():
        _sequence(b, [node], node.source.directives.branch_at(node.parent.span.start))


def _branch(b: Builder, condition: Node, node: Node, when_true: Block, when_false: Block) -> Branch:
    with b.scope():
        value = b.value(condition)
    return b.end(Branch(value), node, when_true, when_false)


def _if(b: Builder, node: Node) -> None:
    *declarations, condition, first, second = node.children
    for declaration in declarations:
        b.statement(declaration)
    when_true, when_false, after = (b.new_block(node) for _ in range(3))
    _branch(b, condition, node, when_true, when_false)
    _nested(b, first)
    b.jump(after, node, then=when_false)
    _nested(b, second)
    b.jump(after, node)


@contextmanager
def _looping(b: Builder, node: Node) -> Iterator[tuple[Loop, Block, Block]]:
    """Gives the loop, the block that ends each pass, and the block after the loop. Starts in the header."""
    after, header = b.new_block(node), b.new_block(node)
    b.body.loops[node] = b.loop = header.loop = loop = Loop(node, b.loop, b.jump(header, node))
    latch = b.new_block(node)
    with b.leaving_to({Kind.BREAK: after, Kind.CONTINUE: latch}):
        yield loop, latch, after
    b.loop, b.block = loop.parent, after


def _loop(b: Builder, node: Node) -> None:
    condition = node[1] if node.kind is Kind.FOR else node[0]
    if node.kind is Kind.FOR:
        b.statement(node[0])
    with _looping(b, node) as (loop, latch, after):
        if condition.kind is not Kind.EMPTY:
            loop.test = _branch(b, condition, node, b.new_block(node), after)
        _nested(b, node[-1])
        b.jump(latch, node)
        if node.kind is Kind.FOR:
            b.statement(node[2])
        b.jump(loop.header, node)


def _do(b: Builder, node: Node) -> None:
    if node[1].kind is Kind.LITERAL and node[1].value == 0:  # as in a macro
        after = b.new_block(node)
        with b.leaving_to({Kind.BREAK: after, Kind.CONTINUE: after}):
            _nested(b, node[0])
        b.jump(after, node)
        return
    with _looping(b, node) as (loop, latch, after):
        _nested(b, node[0])
        b.jump(latch, node)
        _branch(b, node[1], node, loop.header, after)


def _range_for(b: Builder, node: Node) -> None:
    declaration, range_, body = node.children
    first = _first_element(b, node, b.address(range_))
    with _looping(b, node) as (loop, latch, after):
        b.end(Fork(), node, b.new_block(node), after)
        with b.scope():
            type_ = declaration.type.value
            element = b.emit(Index(first, b.constant(None, node), type_, type=ADDRESS), declaration)
            _bind_element(b, declaration, element)
            _nested(b, body)
        b.jump(latch, node)
        b.jump(loop.header, node)


def _first_element(b: Builder, node: Node, range_: Instruction) -> Instruction:
    if type_of(node[1]).kind is TypeKind.ARRAY:
        return range_
    ends = b.temporary(node)
    calls = implicit.calls_in_role(b, node, Role.INITIALISER)
    if not calls:  # a library's container, or one that a template hides
        is_flat = type_of(node[1]).canonical.startswith(("std::array<", "cuda::std::array<"))
        description = "`begin` and `end` of a range `for`, which are not followed"
        return range_ if is_flat else b.emit(Unknown(description, (range_,), type=ADDRESS), node[1])
    for call in calls:
        end = b.emit(Call(call.callee, (), Operand(range_, True), implicit=call, type=ADDRESS), node)
        b.store_anywhere(ends, end, node)
    return b.emit(Load(ends, type=ADDRESS), node)


def _bind_element(b: Builder, declaration: Node, element: Instruction) -> None:
    variable = declaration.variable
    address = b.variable(variable, declaration) if variable else None
    copies = declaration.find(Kind.CONSTRUCT, Kind.CALL)
    if not isinstance(address, Local) or any(not (each.callee and each.callee.is_implicit) for each in copies):
        b.emit(Unknown("code that is not understood", (element, *filter(None, [address]))), declaration)
        return
    b.emit(Declare(address), declaration)
    is_reference = declaration.type.kind is TypeKind.REFERENCE
    item = type_of(declaration.parent[1]).pointee
    value = (
        element
        if is_reference or item.kind is TypeKind.ARRAY
        else b.emit(Load(element, type=declaration.type), declaration)
    )
    if not (is_reference or item.size or declaration.type.is_arithmetic):  # it may be a row, which decays
        value = b.emit(Phi(None, value, element, type=value.type), declaration)
    b.emit(Store(address, value, type=value.type), declaration)
    implicit.destroy_at_end_of_scope(b, declaration, address, declaration.type)


def _switch(b: Builder, node: Node) -> None:
    """As a chain of comparisons, so that each case has its guards."""
    with b.scope():
        value, after = b.value(node[0]), b.new_block(node)
    cases = [case for case in node[1].find(Kind.CASE) if case.enclosing(Kind.SWITCH) is node]
    b.labels.update((case, b.new_block(case)) for case in cases)
    for case in (case for case in cases if len(case.children) > 1):
        following = b.new_block(node)
        if len(case.children) == 2:
            test = b.emit(Compare("==", value, b.value(case[0]), type=BOOL), case)
            b.end(Branch(test), node, b.labels[case], following, then=following)
        else:
            b.end(Fork(), node, b.labels[case], following, then=following)
    if node.source.directives.branches_within(node.span.start, node.span.end):  # another build has other labels
        following = b.new_block(node)
        b.end(Fork(), node, following, after, *(b.labels[case] for case in cases))
    default = next((b.labels[case] for case in cases if len(case.children) == 1), after)
    b.jump(default, node, then=b.new_block(node))
    with b.leaving_to({Kind.BREAK: after}):
        _nested(b, node[1])
    b.jump(after, node)


def _leave(b: Builder, node: Node) -> None:
    target, result = b.exits[node.kind], None
    if node.kind is Kind.RETURN and node.children:
        with b.scope():
            result = Operand(b.address(node[0]), True) if _returns_reference(node) else Operand(_result(b, node))
    b.clean_up_to(target.clean_ups)
    if target.block:
        b.jump(target.block, node, then=b.new_block(node))
    else:
        b.end(Return(result), node)


def _result(b: Builder, node: Node) -> Instruction:
    value = unknown.if_extended(b, b.value(node[0]), node)
    return value if b.closure else b.converted(value, b.function.result, node[0])


def _returns_reference(node: Node) -> bool:
    closure = node.enclosing(Kind.LAMBDA)
    if closure is None:
        return node.function.result.kind is TypeKind.REFERENCE or "decltype" in node.function.result.spelling
    head = [token.text for token in closure.source.tokens.between(closure.span.start, closure[-1].span.start)]
    return "->" in head and not set(head[head.index("->") + 1 :]) <= _WORDS_OF_A_VALUE


def _unknown_flow(b: Builder, node: Node) -> None:
    """It may run its parts any number of times, start at any of its cases, and pass its jumps on."""
    cases = [each for each in node.find(Kind.CASE) if not node.contains(each.enclosing(Kind.SWITCH) or node.parent)]
    with _looping(b, node) as (loop, latch, after):
        labels = [b.labels.setdefault(case, b.labels.get(case) or b.new_block(case)) for case in cases]
        b.end(Fork(), node, b.new_block(node), *labels)
        b.operand(node)
        b.jump(latch, node)
        b.end(Fork(), node, loop.header, after)
    for kind in (Kind.BREAK, Kind.CONTINUE):
        if node.find(kind) and kind in b.exits and (target := b.exits[kind].block):
            b.end(Fork(), node, b.new_block(node), target)


def link_gotos(b: Builder) -> None:
    for block in b.gotos:
        wanted = [token.text for token in block.instructions[-1].origin.tokens[1:]]
        labels = [label for label in b.labels if label.kind is Kind.LABEL and b.labels[label].closure is block.closure]
        named = [label for label in labels if label.exact and [token.text for token in label.tokens[:1]] == wanted]
        for label in named or labels:
            link(block, b.labels[label])
