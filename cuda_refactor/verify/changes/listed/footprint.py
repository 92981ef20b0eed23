"""Lists what a device function does that other threads, or other objects, could notice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..definitions import Code, Definition
from ..statements import Statement, declared_variables
from .device import JUMPS, PASS, READ, WRITE, Device, indirect_names, parameters, use_of
from .expressions import Expressions, Meaning, Words, arguments, calls, expression_end, loop_counters

CALL, JUMP, WAIT = "uses", "jumps by", "waits for"
_IN_BLOCK = "threadIdx . x"
_IN_GRID = [
    text
    for start in ("blockIdx . x * blockDim . x", "blockDim . x * blockIdx . x")
    for text in (f"{start} + {_IN_BLOCK}", f"{_IN_BLOCK} + {start}")
]


@dataclass(frozen=True)
class Event:
    verb: str
    name: str
    operands: tuple[Meaning, ...]
    """The part of its statement that decides whether it runs, then its address or its callee, then the rest."""
    conditions: frozenset[Meaning]


class Footprint:
    def __init__(self, device: Device, function: Definition, buffers: set[str]) -> None:
        """Accesses to the `buffers` are no events, as the instrumented build and the sanitizer watch them."""
        self.device, self.function = device, function
        self.expressions = Expressions(device.outline, function, buffers)
        found = self.expressions.statements
        shared = declared_in([each for each in found if "__shared__" in each.texts])
        counters = {name for each in found for name in loop_counters(each.texts)}
        members = self.expressions.changed - declared_in(found) - counters - parameters(function).keys()
        memory = indirect_names(function) | device.variables | shared | members
        self.memory = memory - buffers - (device.values - members)
        self._copies = {name for name, words in parameters(function).items() if {"*", "&"}.isdisjoint(words)}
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
            own = [Event(*each, conditions) for each in self._in_statement(statement)]
            found += sorted(own, key=lambda event: event.verb == WRITE)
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
            if at in openers and (device.is_library(word) or word in device.with_memory):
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
                if verb == PASS and code.text(end - 2) == "." and device.is_number_member(code.texts[end - 1]):
                    yield from [(READ, word, meanings(place))] if word not in self._copies else []
                elif verb == PASS:
                    yield verb, word, meanings(*_passed_as(code, openers, at))
                elif verb == WRITE:
                    stored = [] if self.is_own_element(code, at) else [code.texts[end : expression_end(code, end)]]
                    yield verb, word, meanings(place, code.texts[end : end + 1], *stored)
                elif self._may_wait(statement):
                    yield WAIT, word, meanings(place, statement.texts)
                else:
                    yield verb, word, meanings(place)

    def _may_wait(self, statement: Statement) -> bool:
        """A read that a loop may repeat until another thread has written."""
        heads = (statement.texts, *statement.conditions)
        has_end = statement.texts[0] != "for" and not any(
            head[0] == "for" and not loop_counters(head) for head in heads
        )
        return (
            "volatile" in self.function.words or not has_end or any({"while", "do"} & set(head[:2]) for head in heads)
        )

    def _spelled_out(self, words: Sequence[str]) -> str:
        """With the values of variables and macros, and without parentheses."""
        named = self.device.outline.named
        inlined = self.expressions.meaning(words).words
        expanded = (named(word)[0].texts[1:] if word in self.device.macros else (word,) for word in inlined)
        return " ".join(word for each in expanded for word in each if word not in ("(", ")"))

    def is_own_element(self, code: Code, at: int) -> bool:
        """Of a kernel's parameter, at the thread's number. Threads that share that number compute the same."""
        if code.text(at + 1) != "[" or not self.function.is_kernel or code.texts[at] not in parameters(self.function):
            return False
        words = code.texts[at + 2 : code.end_of(at + 1)]
        has_one_block = not any("blockIdx" in each.words for each in self.device.outline.run_by(self.function.names[0]))
        numbers = [*_IN_GRID, _IN_BLOCK] if has_one_block else _IN_GRID
        is_plain = len(words) == 1 or "(" not in words
        return is_plain and has_one_axis(self.device, self.function) and self._spelled_out(words) in numbers

    def shares_nothing(self) -> bool:
        """It is a kernel whose threads read some buffers, and each store to their own element of the others."""
        name, device = self.function.names[0], self.device
        if not self.function.is_kernel or name in device.with_effects or device.shares_global_memory(name):
            return False
        code = Code(self.function.body)
        stores = (at for at, word in enumerate(code.texts) if word in self.memory and use_of(code, at)[0] == WRITE)
        return all(self.is_own_element(code, at) for at in stores)

    def has_own_part_of(self, workspace: str) -> bool:
        """It is only used as `workspace + number * length`, or with the thread's number as the last factor."""
        for code in (Code(each.tokens) for each in self.expressions.statements if workspace in each.texts):
            at = code.texts.index(workspace)
            factors = _factors(code, at + 2, expression_end(code, at))
            is_own = code.text(at + 1) == "+" and any(self._spelled_out(each) in _IN_GRID for each in factors)
            varying = [each for each in factors if self.expressions.meaning(each).mentions(["threadIdx", "blockIdx"])]
            if not is_own or len(varying) > 1 or code.texts.count(workspace) > 1:
                return False
        return True


def _factors(code: Code, start: int, stop: int) -> list[list[str]]:
    """Empty unless it is a product. A cast in front of a factor is left out."""
    places = list(code.outermost(start, stop))
    if any(
        not code.texts[at].isidentifier() and not code.texts[at].isdigit() and code.texts[at] not in "*(."
        for at in places
    ):
        return []
    cuts = [start - 1, *(at for at in places if code.texts[at] == "*"), stop]
    parts = [code.texts[first + 1 : last] for first, last in pairwise(cuts)]
    return [part[3:] if part[:3] == ["(", "size_t", ")"] else part for part in parts]


def has_one_axis(device: Device, kernel: Definition) -> bool:
    texts = (each.texts for each in device.outline.run_by(kernel.names[0]))
    triples = (triple for each in texts for triple in zip(each, each[1:], each[2:], strict=False))
    return all(triple[1:] == (".", "x") for triple in triples if triple[0] in ("threadIdx", "blockIdx"))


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
