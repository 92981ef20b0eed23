"""What the AST does not show: other builds, and what a name would mean at the stores."""

from collections.abc import Iterator
from itertools import pairwise

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef
from cuda_refactor.program.names import TYPE_WORDS, Names, free_words
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import Token

from .moved_code import MovedCode
from .region import FusionRegion
from .scopes import declared_otherwise, declared_variables, looked_up

_REDEFINERS = {"define", "undef", "include"}


def require_in_sight(region: FusionRegion, parts: list[Node]) -> None:
    """`parts` are those of the reducers. An `#if` on the way may hold whole statements that the fix has no part in."""
    block, source, program = region.block, region.block.source, region.frame.program
    if block.parent.kind is Kind.SWITCH:
        raise Obstacle("it is filled and reduced among the cases of a switch", region.first, "put braces around them")
    way = region.first.span._replace(end=max(each.span.end for each in (region.first, *region.elements)))
    for array in region.arrays:
        for span in program.mentions(block.function).hidden(array.variable):
            reason = "it is also used in code that this build does not compile, or that has errors"
            raise Obstacle(reason, span, "remove that use")
        for mention in block.function.mentions(array.variable):
            if mention.enclosing(Kind.LAMBDA) is not array.declaration.enclosing(Kind.LAMBDA):
                raise Obstacle("it is used in a lambda", mention, "fill and reduce it in one function")
        _require_no_clash(_hidden_in_type(region, array.element_text, array.declaration, way), array.site)
    start = min(each.span.start for each in (region.first, *(a.preset.statement for a in region.arrays if a.preset)))
    for token in _preprocessed(program.names(block.function.unit), start, parts):
        reason = "the preprocessor can change the fill or the reduction here"
        raise Obstacle(reason, source.span(token), "move the directive before the fill or after the reduction")


def _is_empty_in_some_builds(names: Names, token: Token) -> bool:
    """A macro that leaves no node here can be any code in another build. A `#pragma` is no code."""
    bodies = [macro.body for _, macro in names.macros.get(token.text, ())]
    return not all(bodies) and any(body and "pragma" not in body[0].text.lower() for body in bodies)


def _preprocessed(names: Names, start: int, parts: list[Node]) -> Iterator[Token]:
    """Each `#define`, each `#if` in a reducer or amid a statement, and optional code that jumps or has a say."""
    source, end = parts[0].source, max(part.span.end for part in parts)
    tokens = source.tokens

    def branch(token: Token) -> int:
        return source.directives.branch_at(token.start)

    inside = tokens.between(start, end)
    yield from (token for token in inside if token.text in _REDEFINERS and token.position == token.directive + 1)
    yield from (token for token in inside if _is_empty_in_some_builds(names, token))
    yield from (part.tokens[0] for part in parts if not has_no_ifdef(part))
    earlier = (token for token in reversed(tokens.between(parts[0].function.span.start, start)) if token.directive < 0)
    code = [next(earlier), *(token for token in inside if token.directive < 0)]
    yield from (b for a, b in pairwise(code) if branch(a) != branch(b) and a.text not in (";", "{", "}"))
    nodes = [node for part in parts for node in part.walk()]
    used = {node.variable.name for node in nodes if node.variable} | {"break", "continue", "goto"}
    used |= {node.name for node in nodes if node.kind is Kind.MEMBER and node[0].kind is Kind.THIS}
    used -= declared_variables([node for part in parts if part.kind in LOOPS for node in part.walk()])
    for token in (token for token in code[1:] if branch(token) != branch(code[1])):
        is_unmatched = token.text in "{}" and branch(tokens.partner(token)) != branch(token)
        if is_unmatched or looked_up(names, source, [token]) & used:
            yield token


def require_same_meanings(code: MovedCode, region: FusionRegion, parts: list[Node]) -> None:
    """The names in a reducer's `parts`, and in its helper, must mean at the stores what they mean where they stand."""
    function, home = region.block.function, code.body.traversal.node.function
    names, way = region.frame.program.names(function.unit), region.way_to(parts[0])
    used = looked_up(names, function.source, [token for part in parts for token in part.tokens])
    variables = {node.variable.name for part in parts for node in part.walk() if node.variable}
    clashes = used & declared_otherwise(names, function, way)
    clashes |= (used - variables) & declared_variables(region.before(parts[0]))
    for variable in (*code.body.accumulators, *code.body.traversal.counters) if not code.call else ():
        place = code.body.outputs.get(variable)
        for each in filter(None, (node.variable for node in place.walk()) if place else [variable]):
            clashes |= _hidden_in_type(region, variable.type.spelling, function.declaration(each), way)
    if code.call:
        own = declared_variables(home.nodes) | set(home.template_parameters)
        theirs = region.frame.program.names(home.unit)
        casts = [home.result, *(each.type for each in home.parameters if each is not code.body.traversal.subject)]
        free = looked_up(theirs, home.source, home.body.tokens)
        free = free.union(*(free_words(each.spelling) for each in casts)) - TYPE_WORDS - own
        hiding = declared_variables(function.nodes) | set(function.template_parameters)
        hiding |= declared_otherwise(names, function, function.span) | declared_otherwise(theirs, home, home.span)
        clashes |= free & hiding
        clashes |= {word for word in free if _is_found_elsewhere(word, home, function)}
        if home.unit is not function.unit:
            clashes |= {word for word in free if not theirs.means_the_same_in(names, word)}
        clashes |= set(filter(names.is_redefined, free))
    _require_no_clash(clashes, parts[0])


def _require_no_clash(clashes: set[str], at: Node) -> None:
    if clashes:
        raise Obstacle(f"`{min(clashes)}` may mean something else at the stores", at, "give it a name of its own")


def _hidden_in_type(region: FusionRegion, text: str, declaration: Node | None, way: Span) -> set[str]:
    """The fix spells a declaration's type on the `way`. These are its words that may mean something else there."""
    function = region.block.function
    names, origin = region.frame.program.names(function.unit), declaration.span if declaration else function.name_span
    if declaration and declaration.parent.kind is Kind.DECLARATION:
        origin = declaration.parent.span
    between = way._replace(start=min(way.start, origin.end))
    passed = [node for node in function.nodes if between.covers(node.span) and not origin.covers(node.span)]
    hiding = declared_variables(passed) | declared_otherwise(names, function, between)
    return hiding.intersection(names.expanded_words(" ".join(free_words(text))))


def _scope(qualified_name: str) -> str:
    return "".join(qualified_name.rpartition("::")[:2])


def _is_found_elsewhere(word: str, helper: Function, caller: Function) -> bool:
    """Whether the caller's namespace, class or later overloads may give a helper's word another meaning."""
    functions = [each for each in caller.unit.functions if each.name == word]
    later = [each for each in functions if each.source is not helper.source or each.span.start > helper.span.start]
    called = {symbol for call in helper.calls if call.callee for each in call.callee.candidates for symbol in each}
    if any(each.source is caller.source and not each.is_method and each.symbol not in called for each in later):
        return True
    own, callers = _scope(helper.qualified_name), _scope(caller.qualified_name)
    if own == callers:
        return False
    constants = [each.qualified_name for each in helper.variables if each.name == word]
    if constants and not own.startswith(callers):  # the caller's own members and enumerators are not listed
        return True
    values = [name for name, _ in caller.unit.named_values if name.rpartition("::")[2] == word]
    scopes = map(_scope, (*constants, *values, *(each.qualified_name for each in functions)))
    return any(own.startswith(scope) != callers.startswith(scope) for scope in scopes)
