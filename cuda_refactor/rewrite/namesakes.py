"""Other functions of the same name, which a longer list of arguments could select."""

import re

from cuda_refactor.analysis.heap.factories import is_constructor
from cuda_refactor.analysis.obstacles import Obstacle
from cuda_refactor.model.code import Declaration, Function, Unit
from cuda_refactor.program.classes import written_name
from cuda_refactor.program.launches import template_arguments
from cuda_refactor.program.names import TYPE_WORDS
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span

_NUMBER_WORDS = TYPE_WORDS - {"const", "volatile", "struct", "class", "typename"}


def require_no_rival(program: Program, function: Function, counts: range, adds_object: bool) -> None:
    """Raises if a namesake takes one of `counts` arguments, as `function` is about to.

    With `adds_object`, the last that it needs is of a class, which no number or pointer can stand for.
    """
    if is_constructor(function) and _inherits_constructors(function):
        reason = f"`{written_name(function)}` needs a parameter, but could then hide a constructor that it inherits"
        raise Obstacle(reason, function.name_span)
    uses = program.uses(function)
    sites = [*uses.calls, *(instance.node for launch in uses.launches for instance in launch.instances)]
    for unit in dict.fromkeys([function.unit, *(site.function.unit for site in sites)]):
        namesakes = [each for each in unit.declarations if _name(unit, each) == written_name(function)]
        if all(each.symbol == function.symbol for each in namesakes):
            continue
        owners = {each.symbol: owner for each in namesakes if (owner := _owner(unit, each))}
        using = re.compile(rf"\busing\b[^;=]*::\s*{re.escape(function.name)}")
        joins_classes = any(using.search(source.skim.code) for source in unit.sources.values())
        for other in namesakes:
            is_rival = joins_classes or owners.get(other.symbol) == owners.get(function.symbol)
            source = unit.sources[other.name_span.path]
            if other.symbol != function.symbol and is_rival and _can_take(source, other.name_span, counts, adds_object):
                reason = f"`{function.name}` needs a parameter, but an overload takes as many arguments"
                raise Obstacle(reason, other.name_span, "rename one of the two")


def _inherits_constructors(constructor: Function) -> bool:
    unit = constructor.unit
    homes = [span for name, span in unit.named_values if name.rpartition("::")[2] == written_name(constructor)]
    texts = (unit.sources[home.path].slice(home) for home in homes if home.path in unit.sources)
    return any(re.search(r"\busing\b[^;=]*?\b(\w+)\s*(<[^;]*>)?\s*::\s*\1\s*;", text) for text in texts)


def _name(unit: Unit, declaration: Declaration) -> str:
    source = unit.sources.get(declaration.name_span.path)
    return source.slice(declaration.name_span) if source else ""


def _owner(unit: Unit, declaration: Declaration) -> str | None:
    """The class that declares it as a member."""
    name = declaration.name_span
    if "friend" in unit.sources[name.path].line(name.start):
        return None
    classes = [(span.start, owner) for owner, span in unit.named_values if span.covers(name)]
    return max(classes)[1] if classes else None


def _can_take(source: SourceFile, name: Span, counts: range, adds_object: bool) -> bool:
    tokens, first = source.tokens, source.tokens.at(name.start)
    opener = tokens.after(first, 3) if first.text == "operator" else tokens.after(template_arguments(source, first)[1])
    if opener.text != "(":
        return True
    spans = tokens.split(opener, tokens.partner(opener), angles=True)
    items = [[token.text for token in tokens.between(*span)] for span in spans]
    items = [item for item in items if item not in ([], ["void"])]
    least = sum("=" not in item and "..." not in item for item in items)
    is_variadic = any("..." in item for item in items)
    facing = items[counts.start - 1 : counts.start] if adds_object and not is_variadic else []
    if any(
        ("*" in item and "<" not in item and "=" not in item)
        or (item[0] in _NUMBER_WORDS and set(item[:-1]) <= _NUMBER_WORDS)
        for item in facing
    ):
        return False
    return any(least <= count and (is_variadic or count <= len(items)) for count in counts)
