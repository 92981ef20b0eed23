"""The names in a reducer's code must mean at the stores what they mean where it stands."""

from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.program.names import TYPE_WORDS, Names
from cuda_refactor.project.tokens import TokenKind

from .moved_code import MovedCode
from .stretch import Stretch

_DECLARERS = {"enum", "typedef", "using", "struct", "class", "union", "namespace"}


def require_same_meanings(code: MovedCode, stretch: Stretch, parts: list[Node]) -> None:
    """`parts` is what the reducer has in the array's function."""
    function, home = stretch.block.function, code.body.sweep.node.function
    names = stretch.array.frame.program.names(function.unit)
    statements = stretch.between(code.call or code.body.sweep.node)
    used = _words(names, parts)
    variables = {node.variable.name for part in parts for node in part.walk() if node.variable}
    clashes = used & _declared_types(statements) | (used - variables) & _declared_variables(statements)
    if code.call:
        own = _declared_variables([home.root]) | set(home.template_parameters)
        theirs = stretch.array.frame.program.names(home.unit)
        free = _words(theirs, [home.body]) - own
        hiding = _declared_variables([function.root]) | set(function.template_parameters)
        clashes |= free & (hiding | _declared_types([function.body, home.body]))
        clashes |= {word for word in free if _is_found_elsewhere(word, home, function)}
        if home.unit is not function.unit:
            clashes |= {word for word in free if not theirs.means_the_same_in(names, word)}
        clashes |= set(filter(names.is_redefined, free))
    if clashes:
        raise Obstacle(f"`{min(clashes)}` may mean something else at the stores", parts[0], "give it a name of its own")


def _words(names: Names, parts: list[Node]) -> set[str]:
    """Those that are looked up in the scopes around them, also through macros."""
    found = [
        token.text
        for part in parts
        for token in part.tokens
        if token.kind is TokenKind.WORD and part.source.tokens.after(token, -1).text not in (".", "->", "::")
    ]
    for word in found:
        inner = {token.text for _, macro in names.macros.get(word, ()) for token in macro.free_words}
        found += inner.difference(found)
    return set(found) - TYPE_WORDS


def _declared_variables(parts: list[Node]) -> set[str]:
    return {node.variable.name for part in parts for node in part.find(Kind.VARIABLE) if node.variable}


def _declared_types(parts: list[Node]) -> set[str]:
    """What local declarations of types, enumerators and aliases may name. These have no nodes of their own."""
    found: set[str] = set()
    for node in (node for part in parts for node in part.find(Kind.DECLARATION)):
        variables = [each.variable.span.start for each in node.children if each.variable]
        texts = [
            token.text for token in node.source.tokens.between(node.span.start, min(variables, default=node.span.end))
        ]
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
