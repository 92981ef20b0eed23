"""Wraps the code that uses buffers in `specialize`, which compiles it once for each memory that they can be in."""

from itertools import groupby, pairwise

from cuda_refactor.analysis.flow.thread_local_code import may_meet_other_threads
from cuda_refactor.analysis.source.expressing import visible_variables
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.findings.edit import Edit, insert
from cuda_refactor.findings.requests import Pointer
from cuda_refactor.model.code import LOOPS, Kind, Node
from cuda_refactor.model.shapes import escapes_from
from cuda_refactor.model.types import TypeKind
from cuda_refactor.program.names import words
from cuda_refactor.program.program import Program, with_callees
from cuda_refactor.program.templates import concrete_types

_CHANGED_BY_A_LAMBDA = {"__func__", "__FUNCTION__", "__PRETTY_FUNCTION__", "decltype", "alloca", "_alloca"}


def specialization_edits(
    program: Program, pointers: list[Pointer], is_uniform: bool, is_strided: bool
) -> list[tuple[Edit, Edit]]:
    """The edits that open and close each wrapper.

    `pointers` are those of one function. With `is_uniform`, all threads of a block will run the same copy.
    """
    edits: list[tuple[Edit, Edit]] = []
    wrapped: list[Node] = []
    in_blocks = sorted(pointers, key=lambda each: (-each.statement.parent.index, -each.statement.index))
    for block, group in groupby(in_blocks, key=lambda each: each.statement.parent):  # inner blocks come first
        end = len(block.children)
        for pointer in group:
            statements = block.children[pointer.statement.position + 1 : end]
            earlier = [each for each in pointers if _is_set_before(each, pointer.statement)]
            statements = _from_first_work(statements, earlier)
            is_nested = any(statement.contains(other) for statement in statements for other in wrapped)
            is_divided = any(each.first_edit in statements for each in pointers)
            if statements and not is_nested and not is_divided and _can_wrap(program, statements, is_uniform):
                edits += _wrap(statements, earlier, is_strided)
                wrapped += statements
            end = pointer.statement.position
    return edits


def _is_set_before(pointer: Pointer, statement: Node) -> bool:
    return pointer.statement.parent.contains(statement) and pointer.statement.index <= statement.index


def _uses(statement: Node, pointer: Pointer) -> list[Node]:
    return [use for use in statement.function.mentions(pointer.variable) if statement.contains(use)]


def _from_first_work(statements: list[Node], pointers: list[Pointer]) -> list[Node]:
    """From the first statement that uses a buffer in a loop or a call. Single accesses are not worth a copy."""
    for position, statement in enumerate(statements):
        for use in (use for pointer in pointers for use in _uses(statement, pointer)):
            around = [above for above in use.ancestors() if statement.contains(above)]
            is_freed = any(above.kind is Kind.DELETE or above.name in ("free", "cudaFree") for above in around)
            is_lent = use.parent.kind is not Kind.INDEX and any(above.kind is Kind.CALL for above in around)
            if not is_freed and (is_lent or any(above.kind in LOOPS for above in around)):
                return statements[position:]
    return []


def _ends_function(statements: list[Node]) -> bool:
    return statements[-1] is statements[-1].function.body[-1]


def _can_wrap(program: Program, statements: list[Node], is_uniform: bool) -> bool:
    function, source, block = statements[0].function, statements[0].source, statements[0].parent
    start, end = statements[0].outer.start, _end_of(statements)
    jumps = [jump for statement in statements for jump in escapes_from(statement)]
    ends_block = statements[-1] is block[-1]
    is_on_own_lines = source.starts_line(start) and source.starts_line(end) and block.exact
    declares = any(statement.kind in (Kind.DECLARATION, Kind.OPAQUE) for statement in statements)
    if not is_on_own_lines or function.has_unknown_flow or (declares and not ends_block) or not statements[0].exact:
        return False
    if jumps and not (_ends_function(statements) and all(jump.kind is Kind.RETURN for jump in jumps)):
        return False
    if jumps and function.result.kind is not TypeKind.VOID and not _can_return_from_lambda(program, statements):
        return False
    if block.parent.kind is Kind.SWITCH or any(case.enclosing(Kind.SWITCH) is None for case in block.find(Kind.CASE)):
        return False
    text = source.text[start:end]
    has_directives = source.directives.branches_within(start, end) or _has_unnamed_variable(function.body)
    has_errors = any(
        problem.span.path == source.path
        and start <= problem.span.start < end
        and not _is_assertion(block, problem.span.start)
        for problem in function.problems
    )
    if (
        has_directives
        or has_errors
        or _CHANGED_BY_A_LAMBDA.intersection(program.names(function.unit).expanded_words(text))
    ):
        return False
    if any(node.kind is Kind.ASM for statement in statements for node in with_callees(program, statement)):
        return False  # a second copy would declare its registers and labels again
    return is_uniform or not may_meet_other_threads(program, statements)


def _is_assertion(block: Node, offset: int) -> bool:
    """A macro that is out of sight, but has neither a jump nor a barrier."""
    return block.source.tokens.at(offset).text.startswith(("assert", "CUDA_KERNEL_ASSERT"))


def _has_unnamed_variable(body: Node) -> bool:
    """A structured binding or an anonymous union, which C++17 lets no lambda capture."""
    texts = [token.text for token in body.tokens if token.text not in ("&", "&&")]
    return not {("auto", "["), ("union", "{")}.isdisjoint(pairwise(texts))


def _can_return_from_lambda(program: Program, statements: list[Node]) -> bool:
    """A lambda copies a local that its function would have moved, or built in place."""
    function = statements[0].function
    head = words(function.source.text[function.span.start : function.body.span.start])
    types = concrete_types(program, function, function.result)
    is_simple = types is not None and all(
        each.is_arithmetic or (each.kind is TypeKind.RECORD and each.plain and not each.has_destructor)
        for each in types
    )
    return is_simple and "auto" not in head and statements[-1].kind is Kind.RETURN


def _end_of(statements: list[Node]) -> int:
    """Where the next statement, or the block's closing brace, starts."""
    block, following = statements[0].parent, statements[-1].position + 1
    return block[following].outer.start if following < len(block.children) else block.span.end - 1


def _is_next_to(before: Pointer, buffer: Pointer, at: Node) -> bool:
    """Whether `buffer` should start where `before` ends. `specialize` checks that, and is slower if it does not."""
    first, second = (each.variable.type.pointee for each in (before, buffer))
    is_unpadded = first == second or (second.alignment or 16) <= (first.alignment or 0)
    is_next = at.parent is before.statement.parent is buffer.statement.parent
    is_next = is_next and before.statement.position + 1 == buffer.statement.position
    between = at.parent.children[before.statement.position : at.position]
    uses = (use for each in (before, buffer) for statement in between for use in _uses(statement, each))
    is_unmoved = all(use.parent.kind is Kind.INDEX or use.statement in between[:2] for use in uses)
    return bool(before.constant_count and buffer.constant_count) and is_unpadded and is_next and is_unmoved


def _wrap(statements: list[Node], pointers: list[Pointer], is_strided: bool) -> list[tuple[Edit, Edit]]:
    first, source = statements[0], statements[0].source
    visible = visible_variables(first)
    used = [each for each in pointers if each.variable in visible and any(_uses(s, each) for s in statements)]
    used.sort(key=lambda each: each.statement.index)
    names = {each.variable.name: each.variable.name for each in used}
    for before, each in pairwise(used if len(names) == len(used) and not is_strided else ()):
        if _is_next_to(before, each, first):
            names[each.variable.name] = (
                f"{RUNTIME}after({before.variable.name}, {before.constant_count}, {each.variable.name})"
            )
    result = first.function.result
    has_value = result.kind is not TypeKind.VOID and any(map(escapes_from, statements))
    # A size that is captured by reference is loaded after every store, which hides from the loops that it is constant.
    sizes = (size for each in used for size in each.sizes if size in visible and size.constant is None)
    copied = [
        each.name for each in sizes if any(s.contains(use) for use in first.function.mentions(each) for s in statements)
    ]
    head = f"{RUNTIME}specialize([{', '.join(dict.fromkeys(['&', *copied]))}]"
    opening = f"return {head}() -> {result.spelling} {{" if has_value else f"{head} {{"
    indent = source.indentation(first.span.start)
    above = source.tokens.before(first.outer.start)
    while above.directive >= 0 and source.tokens[above.directive + 1].text == "pragma":
        above = source.tokens[above.directive - 1]
    is_comment_open = any(a < source.line_end(above.end) < b for a, b in source.tokens.comments)
    start = source.line_start(first.outer.start) if is_comment_open else source.next_line_start(above.end)
    while not source.line(start).strip():
        start = source.next_line_start(start)
    closing = f"{indent}}}, {', '.join(names.values())});\n"
    edits = insert(source.path, start, f"{indent}{opening}\n"), insert(source.path, _closing_line(statements), closing)
    return [edits] if names else []


def _closing_line(statements: list[Node]) -> int:
    """Above the comments that lead to the next statement."""
    source = statements[0].source
    start = source.line_start(_end_of(statements))
    while statements[-1] is not statements[-1].parent[-1] and source.line(start - 1).lstrip().startswith("//"):
        above = source.line_start(start - 1)
        if not any(begin == above + len(source.indentation(above)) for begin, _ in source.tokens.comments):
            break  # it lies in a longer comment or a string
        start = above
    return start
