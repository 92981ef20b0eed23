"""Builds a unit whose function bodies are lowered when they are first needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from cuda_refactor.model.code import Function, InstantiatedCalls, Node, Problem, Survey, TemplateArguments, Unit
from cuda_refactor.model.types import Type
from cuda_refactor.project import interrupts
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import Token

from .bodies import lower_body
from .cursors import Cursor
from .declarations import lower_declarations, template_instances
from .entities import Entities
from .instantiations import instantiated_calls
from .silent_errors import silent_errors
from .survey import survey
from .translation import Translation
from .unknown_macros import unknown_macros

_MAX_HELD_BYTES = 280 << 20
_MAX_HELD_UNITS = 10
"""Each also takes some megabytes that Clang leaves out of its count."""
_BYTES_FOR_A_BODY = 2 << 20
"""With more for each of the user's functions, as under PyTorch's headers, lowering them all costs less than a parse."""
_held: "WeakKeyDictionary[UnitLowering, int]" = WeakKeyDictionary()
"""Clang's memory for each open unit of this process. The one used last comes last."""


@dataclass(frozen=True)
class Parsed:
    translation: Translation
    entities: Entities
    problems: list[Problem]
    skipped: dict[str, list[Span]]
    """By file, the bodies that were left out."""


class UnitLowering:
    """Parses the file again, whole, for a body that was skipped or once Clang's memory has been released."""

    def __init__(self, parsed: Parsed, parse_whole: Callable[[], Parsed]) -> None:
        self._parsed, self._parse_whole = parsed, parse_whole
        self._cursors: dict[Function, Cursor] = {}
        self._hold()

    def unit(self, path: str, command_line_macros: dict[str, str]) -> Unit:
        entities = self._parsed.entities
        self._unit = Unit(path, command_line_macros, self, entities.sources)
        self._cursors = lower_declarations(self._parsed.translation.root, self._unit, entities)
        return self._unit

    def nodes(self, function: Function) -> list[Node]:
        earlier = self._parsed
        self._open_for(function)
        if self._parsed is not earlier and self._parsed.translation.size > _BYTES_FOR_A_BODY * len(self._cursors):
            _ = [each.nodes for each in self._cursors if each is not function]
        # A copy, so that the cursors of the body are freed when it has been lowered.
        return lower_body(function, Cursor.from_buffer_copy(self._cursors[function]), self._parsed.entities)

    def survey(self, function: Function) -> Survey:
        self._open_for(function)
        return survey(function, self._cursors[function], self._parsed.entities)

    def silent_errors(self, function: Function, reported: list[Problem]) -> list[Problem]:
        return silent_errors(function, reported)

    def unknown_macros(self, function: Function) -> list[Token]:
        return unknown_macros(function)

    def parameter_types(self, function: Function) -> list[Type]:
        self._open(needs_skipped_body=False)
        return [self._parsed.entities.variable(each).type for each in self._cursors[function].parameters]

    def instances(self, unit: Unit) -> dict[str, list[TemplateArguments]]:
        self._open(bool(self._parsed.skipped) or self._parsed.translation.hides_instantiations)
        return template_instances(unit, self._cursors.values(), self._parsed.entities)

    def instantiated_calls(self) -> InstantiatedCalls | None:
        self._open(bool(self._parsed.skipped))
        roots = [cursor for function, cursor in self._cursors.items() if not function.template_parameters]
        return instantiated_calls(roots + self._parsed.entities.instantiated_here, self._parsed.entities)

    def release(self) -> None:
        _held.pop(self, None)
        self._parsed.translation.close()

    def _open_for(self, function: Function) -> None:
        self._open(any(map(function.span.overlaps, self._parsed.skipped.get(function.source.path, ()))))

    def _open(self, needs_skipped_body: bool) -> None:
        interrupts.poll()
        if self._parsed.translation.is_open and not needs_skipped_body:
            _held[self] = _held.pop(self)
            return
        self.release()
        earlier, self._parsed = self._parsed, self._parse_whole()
        self._parsed.entities.keep_variables_of(earlier.entities)
        again = replace(self._unit, functions=[], declarations=[], named_values=[])
        cursors: dict[Span, list[Cursor]] = {}
        for function, cursor in lower_declarations(self._parsed.translation.root, again, self._parsed.entities).items():
            cursors.setdefault(function.name_span, []).append(cursor)
        self._cursors = {each: cursors[each.name_span].pop(0) for each in self._cursors if cursors.get(each.name_span)}
        self._unit.problems.extend(
            problem
            for problem in self._parsed.problems
            if any(body.covers(problem.span) for body in earlier.skipped.get(problem.span.path, ()))
        )
        self._hold()

    def _hold(self) -> None:
        """The two that were used last stay, however large: mostly one is being checked and the other has its caller."""
        _held[self] = self._parsed.translation.size
        while len(_held) > _MAX_HELD_UNITS or (len(_held) > 2 and sum(_held.values()) > _MAX_HELD_BYTES):
            next(iter(_held)).release()
