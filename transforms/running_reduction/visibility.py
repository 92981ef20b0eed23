"""What the AST does not show: other builds, and what a name would mean at the stores."""

from collections.abc import Iterator
from itertools import pairwise

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import LOOPS, Function, Kind, Node
from cuda_refactor.model.shapes import has_no_ifdef
from cuda_refactor.program.names import TYPE_WORDS, Names
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tokens import Token, TokenKind

from .moved_code import MovedCode
from .region import FusionRegion

_REDEFINERS = {"define", "undef", "include"}
_DECLARERS = {"enum", "typedef", "using", "struct", "class", "union", "namespace"}


def require_in_sight(region: FusionRegion, parts: list[Node]) -> None:
    """`parts` are those of the reducers. An `#if` on the way may hold whole statements that the fix has no part in."""
    block, source, program = region.block, region.block.source, region.frame.program
    if block.parent.kind is Kind.SWITCH:
        raise Obstacle("it is filled and reduced among the cases of a switch", region.first, "put braces around them")
    for array in region.arrays:
        for span in program.mentions(block.function).hidden(array.variable):
            reason = "it is also used in code that this build does not compile, or that has errors"
            raise Obstacle(reason, span, "remove that use")
        for mention in block.function.mentions(array.variable):
            if mention.enclosing(Kind.LAMBDA) is not array.declaration.enclosing(Kind.LAMBDA):
                raise Obstacle("it is used in a lambda", mention, "fill and reduce it in one function")
    start = min(each.span.start for each in (region.first, *(a.preset.statement for a in region.arrays if a.preset)))
    for token in _preprocessed(program.names(block.function.unit), start, parts):
        reason = "the preprocessor can change the fill or the reduction here"
        raise Obstacle(reason, source.span(token), "move the directive before the fill or after the reduction")


def _preprocessed(names: Names, start: int, parts: list[Node]) -> Iterator[Token]:
    """Each `#define`, each `#if` in a reducer or amid a statement, and optional code that jumps or has a say."""
    source, end = parts[0].source, max(part.span.end for part in parts)
    tokens = source.tokens

    def branch(token: Token) -> int:
        return source.directives.branch_at(token.start)

    inside = tokens.between(start, end)
    yield from (token for token in inside if token.text in _REDEFINERS and token.position == token.directive + 1)
    yield from (part.tokens[0] for part in parts if not has_no_ifdef(part))
    earlier = (token for token in reversed(tokens.between(parts[0].function.span.start, start)) if token.directive < 0)
    code = [next(earlier), *(token for token in inside if token.directive < 0)]
    yield from (b for a, b in pairwise(code) if branch(a) != branch(b) and a.text not in (";", "{", "}"))
    used = {node.variable.name for part in parts for node in part.walk() if node.variable} | {
        "break",
        "continue",
        "goto",
    }
    used -= _declared_variables([node for part in parts if part.kind in LOOPS for node in part.walk()])
    for token in (token for token in code[1:] if branch(token) != branch(code[1])):
        is_unmatched = token.text in "{}" and branch(tokens.partner(token)) != branch(token)
        if is_unmatched or _words(names, source, [token]) & used:
            yield token


def require_same_meanings(code: MovedCode, region: FusionRegion, parts: list[Node]) -> None:
    """The names in a reducer's `parts`, and in its helper, must mean at the stores what they mean where they stand."""
    function, home = region.block.function, code.body.traversal.node.function
    names, before = region.frame.program.names(function.unit), region.before(parts[0])
    used = _words(names, function.source, [token for part in parts for token in part.tokens])
    variables = {node.variable.name for part in parts for node in part.walk() if node.variable}
    clashes = used & _declared_types(before) | (used - variables) & _declared_variables(before)
    if code.call:
        own = _declared_variables(home.nodes) | set(home.template_parameters)
        theirs = region.frame.program.names(home.unit)
        free = _words(theirs, home.source, home.body.tokens) - own
        hiding = _declared_variables(function.nodes) | set(function.template_parameters)
        clashes |= free & (hiding | _declared_types(function.nodes + home.nodes))
        clashes |= {word for word in free if _is_found_elsewhere(word, home, function)}
        if home.unit is not function.unit:
            clashes |= {word for word in free if not theirs.means_the_same_in(names, word)}
        clashes |= set(filter(names.is_redefined, free))
    if clashes:
        raise Obstacle(f"`{min(clashes)}` may mean something else at the stores", parts[0], "give it a name of its own")


def _words(names: Names, source: SourceFile, tokens: list[Token]) -> set[str]:
    """Those that are looked up in the scopes around them, also through macros."""
    free = (token for token in tokens if source.tokens.after(token, -1).text not in (".", "->", "::"))
    found = [token.text for token in free if token.kind is TokenKind.WORD]
    for word in found:
        inner = {token.text for _, macro in names.macros.get(word, ()) for token in macro.free_words}
        found += inner.difference(found)
    return set(found) - TYPE_WORDS


def _declared_variables(nodes: list[Node]) -> set[str]:
    return {node.variable.name for node in nodes if node.kind is Kind.VARIABLE and node.variable}


def _declared_types(nodes: list[Node]) -> set[str]:
    """What local declarations of types, enumerators and aliases may name. These have no nodes of their own."""
    found: set[str] = set()
    for node in (node for node in nodes if node.kind is Kind.DECLARATION):
        variables = [each.variable.span.start for each in node.children if each.variable]
        texts = [token.text for token in node.tokens if token.start < min(variables, default=node.span.end)]
        if texts[:1] == ["using"] and texts[2:3] == ["="]:
            found.add(texts[1])
        elif texts[:1] == ["typedef"] and not {"{", "(", "[", ","}.intersection(texts):
            found.update(texts[-2:])
        elif _DECLARERS.intersection(texts) and ("{" in texts or not variables):
            found.update(texts)
    return found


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
