"""Checks and edits that all rules need when they take a buffer off the heap."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from cuda_refactor.analysis.flow.guards import guards
from cuda_refactor.analysis.flow.liveness import next_read
from cuda_refactor.analysis.flow.loops import counted_loop
from cuda_refactor.analysis.heap.allocations import Allocation, Form, allocated_name, runs_on_device
from cuda_refactor.analysis.heap.buffers import Group, groups
from cuda_refactor.analysis.memory.effects import side_effect
from cuda_refactor.analysis.memory.pointers.cells import HEAP_ALIGNMENT
from cuda_refactor.analysis.memory.pointers.flow import Flow
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.analysis.source.render import RUNTIME
from cuda_refactor.analysis.values.frames import Frame
from cuda_refactor.findings.edit import Edit, insert, remove_dead_statement, replace, require_exact, statement_span
from cuda_refactor.findings.finding import Finding, declined
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.shapes import is_built_with, is_member_initialiser, is_null, strip_casts
from cuda_refactor.model.types import TypeKind, Variable
from cuda_refactor.program.library_calls import tests_for_heap
from cuda_refactor.program.names import free_words, substitute, without_local_aliases, words
from cuda_refactor.program.program import Program


def check_groups(
    rule: str, program: Program, function: Function, rewrite: Callable[[Group], list[Finding]]
) -> Iterator[Finding]:
    """Where `rewrite` meets an obstacle, every buffer of that group is declined for it."""
    for group in groups(program, function):
        try:
            yield from rewrite(group)
        except Obstacle as obstacle:
            for buffer in group.buffers if not _only_host_calls(program, function) else ():
                yield declined(
                    rule, buffer.origin, f"`{allocated_name(buffer.origin)}` stays on the device heap", obstacle
                )


def _only_host_calls(program: Program, function: Function) -> bool:
    """Then the device heap is never used."""
    if not (function.on_host and function.on_device) or program.unknown_caller(function):
        return False
    callers = program.callers(function)
    calls = [call for caller in callers if caller.on_device for call in program.uses(caller).calls]
    is_all_used = all(caller.on_host and (not caller.on_device or program.uses(caller).calls) for caller in callers)
    return is_all_used and not any(runs_on_device(call) for call in calls if not call.function.on_device)


def tested_for_null(condition: Node) -> tuple[Node, bool] | None:
    """The pointer that a condition tests, and whether the condition holds when it is null."""
    if condition.is_op(Kind.UNARY, "!"):
        return condition[0], True
    if condition.is_op(Kind.BINARY, "==", "!="):
        pointers = [side for side in condition.children if not is_null(side)]
        return (pointers[0], condition.op == "==") if len(pointers) == 1 else None
    return condition, False


def remove_null_checks(variable: Variable, allocation: Node) -> list[Edit]:
    """Removes each `if (!p) …` of a pointer that can no longer be null."""
    edits = []
    for statement in (each for each in allocation.function.root.find(Kind.IF) if is_built_with(allocation, each)):
        test = tested_for_null(statement[0]) if len(statement.children) == 3 else None
        is_dead = test is not None and test[1] and test[0].names(variable) and statement[2].kind is Kind.EMPTY
        has_directives = statement.source.directives.branches_within(statement.span.start, statement.span.end)
        is_dead &= not any(
            statement.span.start <= m.start < statement.span.end for m in allocation.function.unknown_macros
        )
        if is_dead and statement.exact and not has_directives and not statement.find(Kind.LABEL, Kind.CASE):
            edits.append(remove_dead_statement(statement))
    return edits


def _as_written(program: Program, release: Node, releases: Collection[Node]) -> Node:
    """The release, or the use of a macro like `SAFE_DELETE(p)` that does nothing more than test, free and clear `p`."""
    if release.exact:
        return release
    use, pointer = next(above for above in release.ancestors() if above.exact), strip_casts(release[0]).variable
    steps = [
        node for node in use.walk() if node.is_statement and node.kind not in (Kind.BLOCK, Kind.IF, Kind.DO, Kind.EMPTY)
    ]
    resets = null_assignments(pointer, release) if pointer else []
    is_plain = (
        all(step is release or step in resets for step in steps)
        and not use.find(Kind.CALL)[release.kind is Kind.CALL :]
        and all(change in resets for change in use.find(Kind.ASSIGN))
        and not any(node.op.endswith(("++", "--")) for node in use.find(Kind.UNARY))
    )
    is_own = pointer is not None and pointer.is_automatic and pointer.type.kind is not TypeKind.REFERENCE
    if not (pointer and use.is_statement and is_plain and (is_own or not resets)) or next_read(
        program, pointer, use.walk()[-1], [use, *releases]
    ):
        require_exact(release)
    return use


def remove_releases(program: Program, releases: Collection[Node], also: Collection[Node] = ()) -> list[Edit]:
    """A test or a loop that is only there for the releases goes with them, as do the statements in `also`."""
    for release in releases:
        _require_only_frees(program, release)
    written = [_as_written(program, release, releases) for release in releases]
    edits, removed = [], {*also, *(release for release in written if release.is_statement)}
    for release in written:
        if not release.is_statement:
            edits.append(replace(release, "cudaSuccess" if release.name == "cudaFree" else "(void)0"))
    outermost = []
    for statement in sorted(removed, key=lambda node: node.index):
        while (wrapper := _needless_wrapper(program, statement, removed)) is not None:
            statement = wrapper
            removed.add(wrapper)
        outermost.append(statement)
        others = statement.parent.children if statement.parent.kind is Kind.BLOCK else []
        if others and (wrapper := _needless_wrapper(program, statement, {*others})):
            with suppress(Obstacle):  # other fixes may take the rest, but this one stands without that
                edits.append(remove_dead_statement(wrapper, if_removed=others))
    return edits + [remove_dead_statement(statement) for statement in dict.fromkeys(outermost)]


def _needless_wrapper(program: Program, statement: Node, removed: set[Node]) -> Node | None:
    body = statement.parent if statement.parent.kind is Kind.BLOCK else statement
    wrapper, source = body.parent, statement.source
    if not removed.issuperset(body.statements) or not wrapper.exact:
        return None
    if source.directives.branches_within(wrapper.span.start, wrapper.span.end):
        return None
    if any(wrapper.span.start < start < wrapper.span.end for start, _ in source.tokens.comments):
        return None
    if wrapper.kind is Kind.IF and len(wrapper.children) == 3 and wrapper[2].kind is Kind.EMPTY:
        return None if side_effect(program, wrapper[0]) else wrapper
    loop = counted_loop(Frame(program, statement.function), wrapper)
    if loop and wrapper[0].kind is Kind.DECLARATION and wrapper[2].kind is not Kind.BINARY:
        return None if side_effect(program, wrapper[0]) or side_effect(program, wrapper[1]) else wrapper
    return None


def release_edits(program: Program, flow: Flow, also: Collection[Node] = ()) -> list[Edit]:
    """The buffer's own releases go. Those that may see other memory too test the pointer."""
    edits = []
    for release in flow.innermost(flow.common_frees):
        if not any(tests_for_heap(guard.condition) for guard in guards(program, release)):
            edits += guard_release(program, release, [], f"{RUNTIME}is_on_heap({freed_pointer(program, release)})")
    return edits + remove_releases(program, flow.own_frees, also)


def freed_pointer(program: Program, release: Node) -> str:
    pointer = strip_casts(release[-1])
    require_exact(pointer)
    _require_only_frees(program, release)
    return pointer.text


def guard_release(program: Program, release: Node, others: Collection[Node], condition: str) -> list[Edit]:
    release = _as_written(program, release, others)
    if not release.is_statement:
        nothing = "cudaSuccess" if release.name == "cudaFree" else "(void)0"
        opening, closing, span = f"({condition} ? ", f" : {nothing})", release.span
        return [insert(span.path, span.start, opening), insert(span.path, span.end, closing)]
    return _enclose(release, f"if ({condition}) ")


def _enclose(statement: Node, head: str) -> list[Edit]:
    """Puts an `if` in front, in braces where an `else` could otherwise attach to it."""
    if statement.parent.kind is Kind.BLOCK:
        return [insert(statement.span.path, statement.outer.start, head)]
    span = statement_span(statement)
    return [insert(span.path, span.start, f"{{ {head}"), insert(span.path, span.end, " }")]


def _require_only_frees(program: Program, release: Node) -> None:
    for effect in filter(None, (side_effect(program, operand) for operand in release.children)):
        raise Obstacle("the statement that frees it also does something else", effect)


def use_pointer(allocation: Allocation, pointer: str, fit: str | None = None) -> list[Edit]:
    """Puts `pointer` in the allocation's place, or with `fit` in front of it as the first choice."""
    node, target = allocation.expression, allocation.target
    if allocation.form is Form.CUDA_MALLOC and target:
        pointer = f"{target.text} = {pointer}"
        pointer = pointer if node.is_statement else f"({pointer}, cudaSuccess)"
    if fit is None:
        return [replace(node, pointer)]
    require_exact(node)
    if allocation.form is Form.CUDA_MALLOC and node.is_statement:
        return _enclose(node, f"if ({fit}) {pointer}; else ")
    is_whole_value = (
        node.parent.kind in (Kind.VARIABLE, Kind.RETURN)
        or is_member_initialiser(node)
        or node.parent.is_op(Kind.ASSIGN, "=")
    )
    opening, closing = ("", "") if is_whole_value else ("(", ")")
    path = node.span.path
    return [insert(path, node.span.start, f"{opening}{fit} ? {pointer} : "), insert(path, node.span.end, closing)]


def construct_in_place(allocation: Allocation, place: str) -> Edit:
    node = allocation.node
    keyword = next((token for token in node.tokens if token.text == "new"), None)
    is_aligned = (allocation.element.alignment or 1) <= HEAP_ALIGNMENT
    if keyword is None or node.source.tokens.after(keyword).text == "(" or not is_aligned:
        raise Obstacle("it would have to be constructed away from the storage's declaration", node)
    return insert(node.span.path, keyword.end, f" ({place})")


def null_assignments(variable: Variable, home: Node) -> list[Node]:
    """The statements `p = NULL;`."""
    parents = [mention.parent for mention in home.function.mentions(variable) if mention.position == 0]
    return [
        node for node in parents if node.is_op(Kind.ASSIGN, "=") and node.is_statement and is_null(strip_casts(node[1]))
    ]


def portable_element_text(program: Program, allocation: Allocation) -> str:
    """The element type as other functions can write it."""
    function, text = allocation.node.function, allocation.element_text
    names, unaliased = program.names(function.unit), without_local_aliases(function, text)
    may_vary = "type-parameter" in allocation.element.canonical or names.is_configurable(unaliased)
    if may_vary:
        text = unaliased
    if any(names.is_declared_twice(word) for word in free_words(unaliased) if word not in function.template_parameters):
        if may_vary or allocation.element.is_dependent:
            raise Obstacle(f"`{text}` may mean another type outside `{function.name}`", allocation.node)
        is_class = allocation.element.scalar.kind is TypeKind.RECORD and not allocation.element.const
        return "::" * is_class + allocation.element.canonical.replace("(anonymous namespace)::", "")
    if all(names.knows(word) or word in function.template_parameters for word in words(text)):
        full_names = {word: names.qualified[word] for word in words(text) if word in names.qualified}
        return substitute(
            text, {word: name for word, name in full_names.items() if word not in function.template_parameters}
        )
    is_dependent = allocation.element.kind is TypeKind.PARAMETER or "type-parameter" in allocation.element.canonical
    is_local = any(word in ("typedef", "using") for word in words(function.body.text))
    return allocation.element.canonical if is_local and not is_dependent else text


def first_stores(allocation: Allocation) -> list[str]:
    """The statements that give a zeroed buffer its initial values."""
    return [f"{allocation.name}[{position}] = {value.text};" for position, value in enumerate(allocation.first_values)]
