"""Finds the definitions that a call can reach, in its own file or another."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from cuda_refactor.model.code import Declaration, Function, Kind, Node, Unit
from cuda_refactor.model.types import Callee
from cuda_refactor.project.embedded.paths import host_path, is_virtual
from cuda_refactor.project.folders import CODE_SUFFIXES, distance, nearer_than
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.tree import Tree

from .spellings import opens_a_body

_NEEDS_NO_BODY = re.compile(r"[^;{]*=\s*(?:delete|default)\s*;")
Loader = Callable[[str], Unit | None]


@dataclass(frozen=True)
class Targets:
    functions: tuple[Function, ...] = ()
    complete: bool = False
    """Nothing else can run, apart from a library function if the callee says so."""


def may_be_defined_elsewhere(unit: Unit, declaration: Declaration) -> bool:
    """False for `= delete` and `= default`, and for a friend template, to which Clang gives a symbol of its own."""
    code, name = unit.sources[declaration.name_span.path].skim.code, declaration.name_span
    head = code[max(code.rfind(end, 0, name.start) for end in ";{}") + 1 : name.start]
    is_friend = {"friend", "template"} <= words_in(head) and any(own.name == declaration.name for own in unit.functions)
    return not is_friend and not _NEEDS_NO_BODY.match(code, name.end)


class Linker:
    def __init__(self, tree: Tree, load: Loader) -> None:
        self.tree = tree
        self.load = load
        self._targets: dict[tuple[Unit, Callee, int | None], Targets] = {}
        self._specialized: dict[Unit, dict[str | None, list[Function]]] = {}

    def targets(self, call: Node) -> Targets:
        if call.callee is None:
            return Targets()
        count = len(call.arguments) if call.kind is Kind.CALL and len(call.callee.candidates) > 1 else None
        return self.targets_of(call.function.unit, call.callee, count)

    def targets_of(self, unit: Unit, callee: Callee, argument_count: int | None = None) -> Targets:
        key = (unit, callee, argument_count)
        if key not in self._targets:
            self._targets[key] = self._resolve(*key)
        return self._targets[key]

    def _resolve(self, unit: Unit, callee: Callee, argument_count: int | None) -> Targets:
        if callee.is_implicit or (callee.library and not callee.candidates):
            return Targets((), True)
        found: list[Function] = []
        complete = bool(callee.candidates) and not callee.is_virtual
        for chain in callee.candidates:
            own = [unit.definitions[symbol] for symbol in chain if symbol in unit.definitions][:1]
            definitions = own or self._elsewhere(unit, callee.name.lstrip("~"), chain)
            complete &= bool(definitions)
            found += definitions
            found += self._specializations(unit).get(chain[0], [])
        if argument_count is not None:
            found = [function for function in found if len(function.parameter_types) >= argument_count] or found
        complete = complete and not any(self._has_unseen_twin(function) for function in found)
        return Targets(tuple(dict.fromkeys(found)), complete)

    def _specializations(self, unit: Unit) -> dict[str | None, list[Function]]:
        """By the symbol of their template."""
        if unit not in self._specialized:
            self._specialized[unit] = {}
            for function in unit.functions:
                self._specialized[unit].setdefault(function.specializes, []).append(function)
        return self._specialized[unit]

    def _elsewhere(self, unit: Unit, name: str, chain: tuple[str, ...]) -> list[Function]:
        """The nearest definitions in other files. One tree may hold many programs that share names."""
        declarations = [each for each in unit.declarations if each.symbol in chain]
        if not all(may_be_defined_elsewhere(unit, each) for each in declarations):
            return []
        files = [
            path
            for path in self.tree.containing(name)
            if path.lower().endswith(CODE_SUFFIXES) and path not in unit.sources
        ]
        found: dict[object, Function] = {}
        for path in sorted(files, key=lambda path: distance(unit.path, path)):
            if found and distance(unit.path, path) > min(distance(unit.path, f.source.path) for f in found.values()):
                break
            roots = [root for root in self.tree.units_of(path) if not self.are_separate_programs(unit.path, root)]
            for root in roots if roots and self.defines(path, name) else ():
                other = self.load(root)
                for symbol in chain:
                    function = other.definitions.get(symbol) if other else None
                    if function and not function.is_internal:
                        found.setdefault(function.name_span, function)
                        break
        return list(found.values())

    def defines(self, path: str, name: str) -> bool:
        source = self.tree.source(path)
        if not re.search(rf"{re.escape(name)}[\s\\]*\([^;{{]*\{{", source.skim.code):  # spares lexing it
            return False
        return any(opens_a_body(source, token) for token in source.tokens.spelling(name))

    def has_nearer_definition(self, function: Function, path: str) -> bool:
        """Whether the name, written in `path`, more likely means another program's function."""
        own = distance(path, function.source.path)
        nearer = nearer_than(own, path, self.tree.containing(function.name))
        return any(other.lower().endswith(CODE_SUFFIXES) and self.defines(other, function.name) for other in nearer)

    def are_separate_programs(self, first: str, second: str) -> bool:
        in_two_notebooks = is_virtual(first) and is_virtual(second) and host_path(first) != host_path(second)
        if first != second and (in_two_notebooks or any(map(self.tree.is_standalone, (first, second)))):
            return True
        return first != second and all(map(self.tree.always_defines_main, (first, second)))

    @staticmethod
    def _has_unseen_twin(function: Function) -> bool:
        """Another build may define it differently, or the call may mean an overload that Clang could not read."""
        unit = function.unit
        is_conditional = function.source.directives.branch_at(function.name_span.start) >= 0
        may_lose = is_conditional or bool(function.template_parameters)
        for source in unit.sources.values() if may_lose or unit.problems else ():
            places = (source.text.find(function.name, each.start, each.end) for each in unit.inactive_in(source.path))
            may_have_one = function.name in source.words and (unit.problems or any(place >= 0 for place in places))
            for token in source.tokens.spelling(function.name) if may_have_one else ():
                is_macro = source.tokens.after(token, -1).text == "define"
                if unit.is_inactive(source.path, token.start):
                    if (may_lose and opens_a_body(source, token)) or (is_conditional and is_macro):
                        return True
                elif unit.problems and source.span(token) != function.name_span and opens_a_body(source, token):
                    parameters = source.span(token)._replace(end=source.tokens.partner(source.tokens.after(token)).end)
                    if any(parameters.covers(problem.span) for problem in unit.problems):
                        return True
        return False
