"""Lists what a device function does that other threads, or other objects, could notice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..definitions import Code, Definition
from ..statements import Statement, allocated_names, declared_variables
from .declarations import Words, arguments, parameters, result_type, subscripts, variables
from .device import JUMPS, PASS, READ, WRITE, Device, indirect_names, use_of
from .expressions import CHANGE, KEYWORD, Expressions, Meaning, calls, expression_end, is_unary, loop_counters
from .operands import opener_around

CALL, JUMP, WAIT = "uses", "jumps by", "waits for"
PARTIAL = re.compile(r"(?:/|%|<<|>>)=?")
"""They are undefined for some right operands, and no GPU traps. So such an operand counts as a read."""
_LOOPS = ("for", "while", "do")
BARRIER = re.compile(r"__syncthreads|__syncwarp")
"""These have a check of their own, which lets some go."""
_WIDE_INTEGER = re.compile(r"<(?:int|unsigned|size_t|(?:unsigned )?long(?: long)?|u?int(?:32|64)_t)>")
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
    loops: tuple[tuple[int, int], ...] = ()
    """Of each loop around it, the depth and a number that no other loop has at that depth."""


class Footprint:
    def __init__(self, device: Device, function: Definition, buffers: dict[str, int]) -> None:
        """Accesses to the `buffers` are no events, as the instrumented build and the sanitizer watch them.

        Each comes with the number of subscripts that lead to an element.
        """
        self.device, self.function = device, function
        self.expressions = Expressions(device.outline, function, buffers)
        found = self.expressions.statements
        shared = declared_in([each for each in found if "__shared__" in each.texts])
        counters = {name for each in found for name in loop_counters(each.texts)}
        members = self.expressions.changed - declared_in(found) - counters - parameters(function).keys()
        pointers = {each.name.text for each in variables(function) if each.stars}
        memory = indirect_names(function) | pointers | device.variables | shared | members
        tables = {word for word, following in pairwise(function.texts) if following in ("[", "->", ".")}
        constants = device.values - members - tables - declared_in(found) - parameters(function).keys()
        self.memory, self._buffers = memory - buffers.keys() - constants, buffers
        self._private = allocated_names(found) & declared_in(found) - shared
        self._copies = {name for name, words in parameters(function).items() if {"*", "&"}.isdisjoint(words)}
        self.objects = declared_in([each for each in found if self._declares_object(each)]) - buffers.keys()

    def _declares_object(self, statement: Statement) -> bool:
        """Its operators and its destructor may do anything, as those of `cuda::atomic_ref` or a lock's guard do."""
        first = next(declared_variables(statement), None)
        if not first or not self.device.classes.isdisjoint(statement.texts):
            return bool(first)
        type_ = statement.texts[: statement.tokens.index(first.name)]
        if "*" in type_:
            return False
        if "auto" in type_:
            return "::" in statement.texts
        is_own = bool(self.device.outline.named(next((word for word in type_ if word != "const"), "")))
        return not is_own and not KEYWORD.fullmatch(type_[-1]) and not {"::", "<"}.isdisjoint(type_)

    def events(self) -> list[Event]:
        """In source order. A jump is a condition of all that follows it."""
        found: list[Event] = []
        jumps: list[Meaning] = []
        statements, meaning = self.expressions.statements, self.expressions.meaning
        ends = [each.texts for each in statements if each.texts[:2] == ("}", "while")] + self._unread()
        passed: dict[int, int] = {}
        for statement in statements:
            loops = tuple(
                (depth, passed.get(depth, 0)) for depth, head in enumerate(statement.conditions) if head[0] in _LOOPS
            )
            is_do_end = statement.texts[:2] == ("}", "while")
            if is_do_end or statement.texts[0] in _LOOPS:
                depth = len(statement.conditions) - is_do_end
                passed[depth] = passed.get(depth, 0) + 1
            heads, offset = _with_else(statement.conditions), statement.tokens[0].start
            heads += ends if ("do",) in statement.conditions else []
            conditions = frozenset([*(meaning(head, offset) for head in heads), *jumps])
            own = [
                Event(*each, conditions, loops)
                for each in (*self._in_statement(statement), *self._ends(statement, found))
            ]
            found += sorted((self._after(found, each) for each in own), key=lambda event: event.verb == WRITE)
            if statement.texts[0] in JUMPS or statement.texts[0] in self.device.jumping_macros:
                jump = statement.texts[: 1 if statement.texts[0] == "return" else None]
                found += [Event(JUMP, jump[0], (), conditions, loops)] if heads else []
                jumps.append(meaning((*(word for head in heads for word in head), *jump), offset))
        return found

    def _unread(self) -> list[Words]:
        """What lies in no statement, such as the test of a `do` without braces."""
        read = {token for each in self.expressions.statements for token in each.tokens}
        rest = (each.text for each in Code(self.function.body).tokens if each not in read)
        return [tuple(word for word in rest if word not in ("{", "}", "else"))]

    def _after(self, earlier: list[Event], event: Event) -> Event:
        """A read that is repeated after a call may see what another thread wrote, since the call may take a lock."""
        names = [each.name for each in earlier] if event.verb == READ else []
        between = earlier[names.index(event.name) :] if event.name in names else []
        callees = (each.name for each in between if each.verb == CALL and not BARRIER.fullmatch(each.name))
        may_lock = any(name in self.device.with_effects or self.device.is_library(name) for name in callees)
        return replace(event, verb=WAIT) if may_lock else event

    def _ends(self, statement: Statement, earlier: list[Event]) -> Iterator[tuple[str, str, tuple[Meaning, ...]]]:
        """Of objects, and of heap blocks that other threads may be using."""
        tokens = self.function.source.tokens
        for name in (
            sorted(self.expressions.declared, key=lambda each: -each.start) if statement.texts[0] == "}" else ()
        ):
            if name.text in self.objects and tokens.partner(tokens.enclosing(name)) == statement.tokens[0]:
                yield CALL, name.text, ()
        if statement.is_release and self._buffers.keys().isdisjoint(statement.texts):
            own = self._private.intersection(statement.texts)
            if not own or not all(map(self._is_only_subscripted, own)):
                barriers = Meaning(tuple(each.name for each in earlier if BARRIER.fullmatch(each.name)))
                yield CALL, "the heap", (self.expressions.meaning(statement.texts), barriers)

    def _is_only_subscripted(self, pointer: str) -> bool:
        """So that no other thread can know it."""
        for code in (Code(each.tokens) for each in self.expressions.statements if not each.is_incidental):
            mentions = (at for at, word in enumerate(code.texts) if word == pointer)
            if any(use_of(code, at)[0] == PASS and code.texts[0] != "if" for at in mentions):
                return False
        return True

    def _leads_elsewhere(self, code: Code, at: int) -> bool:
        """From an element of a buffer, through a pointer or an array that the element holds."""
        count, end = subscripts(code, at)
        rest = code.texts[end : use_of(code, at)[1]]
        is_further = "[" in rest or "->" in rest[not count :] or count > self._buffers.get(code.texts[at], 1)
        return code.texts[at] in self._buffers and is_further

    def _in_statement(self, statement: Statement) -> Iterator[tuple[str, str, tuple[Meaning, ...]]]:
        code, device = Code(statement.tokens), self.device
        openers = dict(calls(code, self.expressions.declared))
        is_loop = not {"while", "for"}.isdisjoint(code.texts[:2])  # all of its test decides how often a call is made

        def meanings(*parts: Sequence[str]) -> tuple[Meaning, ...]:
            guard = code.texts[:at] if {"?", "&&", "||"}.intersection(code.texts[:at]) else []
            guard = code.texts if at in openers and is_loop else guard
            return tuple(self.expressions.meaning(each, statement.tokens[0].start) for each in (guard, *parts))

        for at, word in enumerate(code.texts):
            is_member, (verb, end) = code.text(at - 1) in (".", "->"), use_of(code, at)
            if at in openers and (device.is_library(word) or word in device.with_memory):
                given = arguments(code, openers[at], code.end_of(openers[at]))
                called = code.texts[at - 2 * is_member : at] + code.texts[at + 1 : openers[at]]
                is_place = self._gives_a_place(code, at, code.end_of(openers[at]) + 1)
                yield CALL, word, meanings(code.texts if is_place else called, *given)
            elif self._is_unnamed_access(code, at):
                yield CALL, "a computed address", meanings(code.texts)
            elif PARTIAL.fullmatch(word) and not self._is_constant(operand := _right_operand(code, at)):
                yield READ, word.rstrip("="), meanings(operand)
            elif at in openers or is_member:
                continue
            elif word in device.function_values or word in device.with_effects & device.values or word[0] == '"':
                yield CALL, word, meanings(statement.texts)
            elif "".join(code.texts[at : at + 3]).startswith("<<<"):
                yield CALL, "<<<", meanings(statement.texts)
            elif word in self.objects:
                yield CALL, word, meanings(code.texts[at + 1 : expression_end(code, at)])
            elif code.tokens[at] in self.expressions.declared or statement.is_release:
                continue
            elif word in self.memory or self._leads_elsewhere(code, at):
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

    def _gives_a_place(self, code: Code, name: int, end: int) -> bool:
        """The rest of the statement then decides what is accessed."""
        returned = {
            word for each in self.device.outline.named(code.texts[name]) if each.body for word in result_type(each)
        }
        return code.text(end) in ("[", "->") or bool(CHANGE.fullmatch(code.text(end)) or returned & {"*", "&"})

    def _is_unnamed_access(self, code: Code, at: int) -> bool:
        """As in `*(p + i)` or `(p + 1)[i]`, unless it is to one of the buffers."""
        if code.texts[at : at + 2] == ["*", "("] and is_unary(code, at):
            start = at
        elif code.texts[at] in ("[", "->") and code.text(at - 1) == ")":
            start = opener_around(code, at - 1)
        else:
            return False
        names = (word for word in code.texts[start:] if word.isidentifier() and not KEYWORD.fullmatch(word))
        return next((word for word in names if word not in self.device.types), "") not in self._buffers

    def _is_constant(self, operand: Sequence[str]) -> bool:
        """nvcc warns of a wrong one."""
        value = self.expressions.meaning(operand)
        words = (
            word for each in (value.words, *value.sources) for before, word in pairwise(("", *each)) if before != "."
        )
        known = {*self.device.values, "blockDim", "gridDim", "warpSize"}
        return all(not word.isidentifier() or word in known or KEYWORD.fullmatch(word) for word in words)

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
        """With the values of variables and macros, and without the parentheses that change nothing."""
        named = self.device.outline.named
        inlined = self.expressions.meaning(words).words
        expanded = (named(word)[0].texts[1:] if word in self.device.macros else (word,) for word in inlined)
        text, count = " ".join(word for each in expanded for word in each if not _WIDE_INTEGER.fullmatch(word)), 1
        while count:
            text, count = re.subn(r"\( ([^()+]*) \)|^((?:\( )+)([^()]*)(?: \))+$", r"\1\3", text)
        return text

    def is_number_in_grid(self, words: Sequence[str]) -> bool:
        return self._spelled_out(words) in _IN_GRID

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
        return self.function.names[0] not in self.device.with_effects and self._stores_only_own_elements()

    def _stores_only_own_elements(self) -> bool:
        """Apart from the buffers, and from waiting at barriers."""
        device, code = self.device, Code(self.function.body)
        if not self.function.is_kernel or device.shares_global_memory(self.function.names[0]):
            return False
        callees = {code.texts[at] for at, _ in calls(code, self.expressions.declared)}
        has_effects = any(device.is_library(name) and not BARRIER.fullmatch(name) for name in callees)
        if has_effects or not device.with_effects.isdisjoint(code.texts):
            return False
        stores = (at for at, word in enumerate(code.texts) if word in self.memory and use_of(code, at)[0] == WRITE)
        return all(self.is_own_element(code, at) for at in stores)

    def free_inputs(self) -> set[str]:
        """The parameters that it may read in any way, as long as nothing writes them meanwhile."""
        return self.plain_inputs() if self._stores_only_own_elements() else set()

    def plain_inputs(self) -> set[str]:
        return set(filter(self._is_plain_input, parameters(self.function)))

    def _is_plain_input(self, parameter: str) -> bool:
        """It is only read, and memcheck knows its bounds: it does not know those of an array in a struct."""
        code = Code(self.function.body)
        mentions = [at for at, word in enumerate(code.texts) if word == parameter]
        rests = (code.texts[subscripts(code, at)[1] : use_of(code, at)[1]] for at in mentions)
        is_flat = all(subscripts(code, at)[0] == 1 for at in mentions if use_of(code, at)[0] != PASS)
        is_flat = is_flat and not any({"[", "->"} & set(each) for each in rests)
        is_flat = is_flat and not any(code.text(at - 1) == "*" and is_unary(code, at - 1) for at in mentions)
        is_numbers = all(
            KEYWORD.fullmatch(each) for each in parameters(self.function)[parameter][:-1] if each[0].isalpha()
        )
        is_passed = any(use_of(code, at)[0] == PASS for at in mentions)
        return is_flat and (is_numbers or not is_passed) and self.device.only_reads(self.function, parameter)


def _right_operand(code: Code, sign: int) -> list[str]:
    """With any casts in front of it."""
    if code.texts[sign].endswith("="):
        return code.texts[sign + 1 : expression_end(code, sign)]
    rest = code.outermost(sign + 2 if code.text(sign + 1) != "(" else sign + 1, len(code.texts))
    goes_on = ("(", "[", ".", "->", *(() if code.texts[sign] in "/%" else "+-*"))
    end = next((at for at in rest if not re.match(r"\w", code.texts[at]) and code.texts[at] not in goes_on), None)
    return code.texts[sign + 1 : end]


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
    is_cast = code.text(start - 1) == "(" and start - 1 not in around  # so a subscript may follow
    if is_cast:
        return [code.texts]
    if not around:
        return [code.texts[start : expression_end(code, at)], code.texts[:start]]
    return [code.texts[start : expression_end(code, at)], code.texts[max(around) - 1 : code.end_of(max(around))]]


def _with_else(conditions: Sequence[Words]) -> list[Words]:
    following = zip(conditions, [*conditions[1:], ()], strict=False)
    return [(*head, "else") if after == ("else",) else head for head, after in following if head != ("else",)]
