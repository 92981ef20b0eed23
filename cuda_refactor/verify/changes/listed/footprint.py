"""Lists what a device function does that other threads, or other objects, could notice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..definitions import Code, Definition
from ..statements import Statement, declared_variables
from .device import JUMPS, PASS, Device, indirect_names, parameters, use_of
from .expressions import Expressions, Meaning, Words, arguments, calls, expression_end, loop_counters

CALL, JUMP = "uses", "jumps by"


@dataclass(frozen=True)
class Event:
    verb: str
    name: str
    operands: tuple[Meaning, ...]
    """The part of its statement that decides whether it runs, then its address or its callee, then the rest."""
    conditions: frozenset[Meaning]


class Footprint:
    def __init__(self, device: Device, function: Definition, inputs: set[str], buffers: set[str]) -> None:
        """`inputs` are only read, and memcheck watches them. The instrumented build watches the `buffers`."""
        self.device = device
        self.expressions = Expressions(device.outline, function, buffers)
        found = self.expressions.statements
        shared = declared_in([each for each in found if "__shared__" in each.texts])
        counters = {name for each in found for name in loop_counters(each.texts)}
        members = self.expressions.changed - declared_in(found) - counters - parameters(function).keys()
        memory = indirect_names(function) | device.variables | shared | members
        self.memory = memory - buffers - inputs - (device.values - members)
        self.objects = declared_in([each for each in found if not device.classes.isdisjoint(each.texts)]) - buffers

    def events(self) -> list[Event]:
        """In source order. A jump is a condition of all that follows it."""
        found: list[Event] = []
        jumps: list[Meaning] = []
        statements, meaning = self.expressions.statements, self.expressions.meaning
        ends = [each.texts for each in statements if each.texts[:2] == ("}", "while")]
        for statement in statements:
            heads, offset = _with_else(statement.conditions), statement.tokens[0].start
            heads += ends if ("do",) in statement.conditions else []
            conditions = frozenset([*(meaning(head, offset) for head in heads), *jumps])
            found += [Event(*each, conditions) for each in self._in_statement(statement)]
            if statement.texts[0] in JUMPS:
                jump = statement.texts[: 1 if statement.texts[0] == "return" else None]
                found += [Event(JUMP, jump[0], (), conditions)] if heads else []
                jumps.append(meaning((*(word for head in heads for word in head), *jump), offset))
        return found

    def _in_statement(self, statement: Statement) -> Iterator[tuple[str, str, tuple[Meaning, ...]]]:
        code, device = Code(statement.tokens), self.device
        openers = dict(calls(code, self.expressions.declared))

        def meanings(*parts: Sequence[str]) -> tuple[Meaning, ...]:
            guard = code.texts[:at] if {"?", "&&", "||"}.intersection(code.texts[:at]) else []
            return tuple(self.expressions.meaning(each, statement.tokens[0].start) for each in (guard, *parts))

        for at, word in enumerate(code.texts):
            is_member, (verb, end) = code.text(at - 1) in (".", "->"), use_of(code, at)
            if at in openers and (device.is_library(word) or word in device.with_effects):
                given = arguments(code, openers[at], code.end_of(openers[at]))
                called = code.texts[at - 2 * is_member : at] + code.texts[at + 1 : openers[at]]
                yield CALL, word, meanings(called, *given)
            elif at in openers or is_member or code.text(at - 2) == "cuda_refactor":
                continue
            elif word in device.function_values or word in device.with_effects & device.values or word[0] == '"':
                yield CALL, word, meanings(statement.texts)
            elif "".join(code.texts[at : at + 3]).startswith("<<<"):
                yield CALL, "<<<", meanings(statement.texts)
            elif word in self.objects:
                yield CALL, word, meanings(code.texts[at + 1 : expression_end(code, at)])
            elif word in self.memory and code.tokens[at] not in self.expressions.declared and not statement.is_release:
                is_dereferenced = code.text(at - 1) == "*" and end == at + 1
                place = code.texts[at if is_dereferenced or "[" in code.texts[at:end] else at + 1 : end]
                yield verb, word, meanings(*(_passed_as(code, openers, at) if verb == PASS else [place]))


def declared_in(statements: Sequence[Statement]) -> set[str]:
    return {each.name.text for statement in statements for each in declared_variables(statement)}


def _passed_as(code: Code, openers: dict[int, int], at: int) -> list[Sequence[str]]:
    """The expression around an address, and the call that gets it, which decides how far it reaches."""
    start = 0
    for before in range(at):
        opens = code.texts[before] in ("(", "[", "{") and code.end_of(before) > at
        start = before + 1 if opens or code.texts[before] in (",", "=", "return") else start
    around = [opener for opener in openers.values() if opener < at < code.end_of(opener)]
    if not around:
        return [code.texts[start : expression_end(code, at)], code.texts[:start]]
    return [code.texts[start : expression_end(code, at)], *arguments(code, max(around), code.end_of(max(around)))]


def _with_else(conditions: Sequence[Words]) -> list[Words]:
    following = zip(conditions, [*conditions[1:], ()], strict=False)
    return [(*head, "else") if after == ("else",) else head for head, after in following if head != ("else",)]
