"""Follows a diff's own buffers through pointers, references and callees.

Each use either has one of the forms below, and gets a check against the buffer's extent, or is refused.
"""

import re
from collections.abc import Mapping
from itertools import combinations

from cuda_refactor.project.tokens import Token

from ..definitions import Code, Definition
from ..statements import statements
from .checks import LEAVES, UNCHECKED, Check, Checks, Extent, Operand, Refusal, Roots, Source
from .declarations import Variable, argument_spans, scope_of, variables
from .device import Device
from .elements import ON_ONE_ELEMENT, receivers
from .expressions import expression_end, is_address_taken, is_unary
from .operands import (
    COMPARISONS,
    Span,
    arms,
    assigned_to,
    can_be_repeated,
    is_in_parentheses,
    opener_around,
    passed_to,
    sum_end,
)

NULLS = ("NULL", "nullptr", "0")
_ON_A_RANGE = re.compile(r"(?:stable_)?sort|reduce|accumulate|count|fill|reverse|(?:min|max)_element")
_LIBRARIES = ("std", "thrust", "cub")


def follow(device: Device, roots: Mapping[Definition, Roots]) -> Checks:
    checks = Checks()
    for function, own in roots.items():
        for variable in (each for each in variables(function) if each.name.text in own.names):
            checks.hold(function, variable.name.text, frozenset([variable]))
    while True:
        known = {function: dict(names) for function, names in checks.held.items()}
        checks = Checks(checks.held)
        for function in known:
            _Follower(device, function, roots.get(function, Roots()), checks).read()
        if checks.held == known:
            return checks


def is_library_call(code: Code, name: int) -> bool:
    return code.text(name - 1) == "::" and code.text(name - 2) in _LIBRARIES


class _Follower:
    def __init__(self, device: Device, function: Definition, roots: Roots, checks: Checks) -> None:
        self.device, self.function, self.roots, self.checks = device, function, roots, checks
        self.held = checks.held[function]
        self.declarations: dict[str, list[Variable]] = {}
        for each in variables(function):
            self.declarations.setdefault(each.name.text, []).append(each)
        self.code, self.name = Code(()), ""
        """The statement and the name that are being read."""
        self.sourced: set[Token] = set()
        """The first tokens of the assigned values that come from own buffers."""

    def read(self) -> None:
        names = set(self.held)
        self.checks.pointers[self.function] = {each for each in names if self.declarations[each][0].is_pointer}
        self.checks.pointers[self.function] -= self.roots.parts.keys()
        found = statements(self.function.body)
        read = {token for each in found for token in each.tokens}
        for name in sorted(names & {each.text for each in Code(self.function.body).tokens if each not in read}):
            self._refuse(name, UNCHECKED)
        for statement in found:
            self.code = code = Code(statement.tokens)
            mentions = [at for at, word in enumerate(code.texts) if word in names]
            mentions = [at for at in mentions if code.tokens[at] not in self.roots.skipped]
            mentions = [at for at in mentions if code.text(at - 1) not in (".", "->", "::")]
            for at in sorted(mentions, key=self._is_set):  # a value before the pointer that gets it
                self.name = code.texts[at]
                try:
                    self._mention(at)
                except Refusal as refusal:
                    self._refuse(self.name, str(refusal))

    def _refuse(self, name: str, fault: str) -> None:
        text = f"in `{self.function.names[0]}`, the patch's buffer `{name}` {fault}"
        self.checks.refusals.append((self.function, text))

    def _text(self, start: int, stop: int) -> str:
        """For a check that evaluates it once more."""
        if not can_be_repeated(self.code, start, stop):
            raise Refusal(UNCHECKED)
        return " ".join(self.code.texts[start:stop])

    def _check(self, operand: Operand, span: Span, extent: Extent, pointer: str = "") -> None:
        first, last = self.code.tokens[span[0]], self.code.tokens[span[1] - 1]
        self.checks.operands.append(Check(self.function, operand, first, last, extent, pointer))

    def _is_declared(self, at: int) -> bool:
        return any(each.name == self.code.tokens[at] for each in self.declarations.get(self.code.texts[at], ()))

    def _is_set(self, at: int) -> bool:
        """The pointer itself, by an assignment whose value goes nowhere else."""
        code, own = self.code, self.declarations.get(self.code.texts[at])
        is_whole = self._is_declared(at) or self._starts_statement(at)
        return bool(own and own[0].is_pointer) and code.text(at + 1) == "=" and is_whole

    def _starts_statement(self, at: int) -> bool:
        code, opener = self.code, opener_around(self.code, at)
        is_outermost = code.texts[0] != "return" and (opener < 0 or code.text(opener - 1) == "for")
        return is_outermost and code.text(at - 1) in ("", "(", ",", ";")

    def _variable(self, at: int) -> Variable:
        """Names stand for variables here, so a name must have one meaning."""
        own = self.declarations[self.name]
        scopes = [scope_of(self.function, each) for each in own]
        kinds = {(each.stars, each.rank, each.is_reference, each.is_marked("extern")) for each in own}
        is_hidden = own[0].is_pointer and any(inner.start in outer for outer, inner in combinations(scopes, 2))
        is_in_scope = any(self.code.tokens[at].start in each for each in scopes)
        is_in_macro = not self.function.words.isdisjoint(
            self.device.macros_naming(self.name) | self.device.opaque_macros
        )
        if len(kinds) > 1 or is_hidden or not is_in_scope or is_in_macro:
            raise Refusal(UNCHECKED)
        return own[0]

    def _mention(self, at: int) -> None:
        code, variable = self.code, self._variable(at)
        if self.name in self.roots.parts:
            if not self._is_declared(at):
                self._address(at, at + 1, self.roots.parts[self.name])
        elif self._is_set(at):
            self._other_values(at)
        elif self._is_declared(at):
            if variable.is_pointer and code.text(at + 1) not in (",", ";"):
                raise Refusal(UNCHECKED)
        elif variable.is_pointer:
            self._address(at, at + 1, Extent(Source.POINTER, self.name))
        elif variable.is_marked("extern") and variable.rank == 1:
            self._address(at, at + 1, Extent(Source.DYNAMIC, self.name))
        elif variable.rank and not variable.is_marked("extern"):
            self._array(at, variable.rank)
        elif variable.rank or code.text(at + 1) in ("[", "->") or (code.text(at - 1) == "*" and is_unary(code, at - 1)):
            raise Refusal(UNCHECKED)
        else:
            self._element(at, at + 1)

    def _other_values(self, at: int) -> None:
        """A thread's row, or memory that the diff does not own."""
        code = self.code
        for start, stop in arms(code, at + 2, expression_end(code, at)):
            if code.tokens[start] in self.sourced or (stop == start + 1 and code.texts[start] in NULLS):
                continue
            row = self.roots.rows.get(code.tokens[start])
            first, last = code.tokens[start], code.tokens[stop - 1]
            extent = row.within if row else Extent(Source.ELSEWHERE)
            self.checks.operands.append(Check(self.function, Operand.VALUE, first, last, extent, self.name, row))

    def _array(self, at: int, rank: int) -> None:
        code, stop = self.code, at + 1
        if code.texts[:4] == ["memset", "(", self.name, ","] and "sizeof" in code.texts[at - 2 : at]:
            return
        for _ in range(rank - 1):
            if code.text(stop) != "[":
                raise Refusal(UNCHECKED)
            row = self._text(at, stop)
            self._check(Operand.INDEX, (stop + 1, code.end_of(stop)), Extent(Source.ARRAY, row), row)
            stop = code.end_of(stop) + 1
        self._address(at, stop, Extent(Source.ARRAY, self._text(at, stop)), is_flat=rank == 1)

    def _address(self, start: int, stop: int, extent: Extent, is_flat: bool = True) -> None:
        """The tokens from `start` to `stop` give an address within the extent."""
        code = self.code
        before, after = code.text(start - 1), code.text(stop)
        if after == "[":
            end = code.end_of(stop) + 1
            if is_flat and is_address_taken(code, start) and code.text(end) not in (".", "[", "->"):
                return self._address(start - 1, end, extent)
            self._check(Operand.INDEX, (stop + 1, end - 1), extent, self._text(start, stop))
            return self._element(start, end)
        if after == "->":
            self._check(Operand.ARROW, (stop, stop + 1), extent, self._text(start, stop))
            return self._element(start, stop)
        if after in ("++", "--"):
            return self._address(start, stop + 1, extent)
        if before in ("++", "--"):
            return self._address(start - 1, stop, extent)
        if before == "*":
            self._check(Operand.ADDRESS, (start, stop), extent)
            return self._element(start - 1, stop)
        if cast := self._cast(start, stop):
            return self._address(*cast, extent)
        if is_in_parentheses(code, start, stop):
            return self._address(start - 1, stop + 1, extent)
        if self._gives_a_number(start, stop):
            return None
        if after in ("+", "-") and before not in ("+", "&", "sizeof"):
            return self._address(start, sum_end(code, stop), extent)
        return self._hand_on((start, stop), extent)

    def _cast(self, start: int, stop: int) -> Span | None:
        """Only to bytes: other types may need the alignment that the buffer had."""
        code = self.code
        if code.texts[max(0, start - 2) : start] == ["*", ")"]:
            first = opener_around(code, start - 1)
        elif code.texts[max(0, start - 3) : start] == ["*", ">", "("] and code.text(stop) == ")":
            first, stop = max((at for at in range(start) if code.texts[at].endswith("_cast")), default=0), stop + 1
        else:
            return None
        if not re.search(r"[(<] (?:const )?(?:unsigned )?(?:void|char) \* [)>]", " ".join(code.texts[first:start])):
            raise Refusal("is accessed as another type")
        return first, stop

    def _gives_a_number(self, start: int, stop: int) -> bool:
        """It is tested, compared, subtracted, or only moved."""
        code = self.code
        before, after = code.text(start - 1), code.text(stop)
        other = code.text(stop + 1 + (code.text(stop + 1) == "&"))
        is_with_address = other in self.held and code.text(stop + 2) not in ("[", "->", ".")
        is_test = (code.text(start - 2), before, after) in (("if", "(", ")"), ("while", "(", ")"))
        return (
            before in (*COMPARISONS, "!", "-", "&&", "||")
            or after in ("==", "!=", "?", "&&", "||")
            or (after in (*COMPARISONS, "-") and is_with_address)
            or is_test
            or (after in ("+=", "-=", ",", ";", ")") and self._starts_statement(start))
        )

    def _hand_on(self, span: Span, extent: Extent) -> None:
        code = self.code
        if (target := assigned_to(code, span)) is not None:
            return self._store(target, span, extent)
        if not (call := passed_to(code, span)):
            raise Refusal(LEAVES if code.texts[0] == "return" or "{" in code.texts else UNCHECKED)
        name, opener, number = call
        given, callee = argument_spans(code, opener, code.end_of(opener)), code.texts[name]
        if given[number] != span:
            raise Refusal(UNCHECKED)
        if self.device.outline.named(callee) and not is_library_call(code, name):
            return self._pass(callee, code.tokens[opener], number, extent)
        if callee.startswith("atomic") and any(each.is_on_stack for each in self.held[self.name]):
            raise Refusal("lies on the stack, where atomics do not work")
        if ON_ONE_ELEMENT.fullmatch(callee):
            return self._check(Operand.ADDRESS, span, extent)
        if callee in ("memset", "memcpy", "memmove") and len(given) == 3 and self._starts_statement(name):
            return self._check(Operand.BYTES, given[2], extent, self._text(*span))
        first = name - 2 * is_library_call(code, name)
        is_kept = callee.endswith("_element") and (code.text(first - 1) != "*" or code.text(first - 2) == "&")
        if is_kept or not _ON_A_RANGE.fullmatch(callee):
            raise Refusal(LEAVES)
        if sum(self.name in code.texts[slice(*each)] for each in given) != 2:  # both ends of the range
            raise Refusal(UNCHECKED)
        return self._check(Operand.BOUND, span, extent)

    def _store(self, target: int, span: Span, extent: Extent) -> None:
        """Only in a pointer of this thread's that ends no later than the buffer."""
        if not self._is_set(target):
            raise Refusal(LEAVES)
        pointer = self.code.texts[target]
        private = (each.name for each in self.held[self.name] if not each.is_marked("__shared__"))
        arrays = (each for each in private if each in self.function.body)
        block = max((self.function.source.tokens.enclosing(each).start for each in arrays), default=0)
        if any(
            each.is_marked("__shared__", "static") or each.name.start < block for each in self.declarations[pointer]
        ):
            raise Refusal(LEAVES)
        self.checks.hold(self.function, pointer, self.held[self.name])
        self.sourced.add(self.code.tokens[span[0]])
        self._check(Operand.VALUE, span, extent, pointer)

    def _pass(self, callee: str, opener: Token, number: int, extent: Extent) -> None:
        """Every function of that name gets the extent as one more parameter."""
        if not self.device.is_only_called(callee):
            raise Refusal(UNCHECKED)
        for function in self.device.outline.named(callee):
            for parameter in [each for each in variables(function) if not each.declaration][number : number + 1]:
                if not parameter.is_pointer:
                    raise Refusal(UNCHECKED)
                self.checks.hold(function, parameter.name.text, self.held[self.name])
        self.checks.positions.setdefault(callee, set()).add(number)
        self.checks.arguments[self.function.source.path, opener, number] = extent

    def _element(self, start: int, stop: int) -> None:
        for function, name in receivers(self.device, self.function, self.code, (start, stop)):
            self._bind(function, name)

    def _bind(self, function: Definition, name: str) -> None:
        if any(each.name.text == name and each.is_reference for each in variables(function)):
            self.checks.hold(function, name, self.held[self.name])
