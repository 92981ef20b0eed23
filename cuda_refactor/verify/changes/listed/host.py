"""Compares two versions of a host function.

Nothing watches the host's memory, threads or handles. So a patch may only size its launches, pass them more, and
give them one device buffer of its own.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from cuda_refactor.program.library import is_pure_name
from cuda_refactor.project.launch_brackets import launch_brackets

from ..definitions import Code, Definition, Sort
from ..outline import Outline
from ..statements import Statement, declared_variables
from .declarations import Words, arguments, parameters, variables
from .device import Device, indirect_names, use_of
from .expressions import CHANGE, Expressions, calls, is_unary
from .footprint import Footprint

_SETTING = re.compile(r"cudaFuncSetAttribute|cudaFuncSetCacheConfig")
_ON_A_BUFFER = re.compile(r"cudaMalloc|cudaMemset|cudaFree")
_OVERLAPS_LAUNCHES = re.compile(r"cu\w*(?:Capture|Graph)\w*|j?thread|async|pthread_create|omp\w*")
_NUMBER_TYPE = re.compile(r"const|constexpr|dim3|unsigned|int|long|size_t|std|::|bool|u?int\d+_t")


class _Launch(NamedTuple):
    around: Words
    """What comes before its brackets, and after its arguments."""
    shape: list[Words]
    stream: Words
    arguments: list[Words]


def changes_more_than_launches(
    devices: tuple[Device, Device], functions: tuple[Definition, Definition], may_reshape: bool
) -> bool:
    """Another shape may have more threads, which read more. So it needs the checks that other reads do."""
    known = functions[0].words | {name for each in devices[0].outline.own for name in each.names}
    old, new = (
        _Host(device, function, known, may_reshape) for device, function in zip(devices, functions, strict=True)
    )
    sizes = (old.sizes | new.sizes) - (old.function.words - old.sizes) - (new.function.words - new.sizes)
    is_same = list(old.fixed_parts(devices, sizes)) == list(new.fixed_parts(devices, sizes))
    return not is_same or not new.owns_at_most_one_buffer()


def is_launched_without_bytes(outline: Outline, kernel: str) -> bool:
    """Anywhere, since a run need not reach every launch."""
    for tokens in (source.tokens for source in outline.sources.values()):
        for name in tokens.spelling(kernel):
            after = tokens.after(name)
            brackets = launch_brackets(tokens, after) or launch_brackets(
                tokens, tokens.after(tokens.angle_partner(after))
            )
            if brackets:
                code = Code(
                    each._replace(directive=-1) for each in tokens.between(brackets[0][-1].start, brackets[1][0].end)
                )
                if arguments(code, 0, len(code.texts) - 1)[2:3] in ([], [("0",)]):
                    return True
    return False


def _fits_any_grid(device: Device, name: str) -> bool:
    kernel = device.outline.kernels[name]
    has_blocks = any("blockIdx" in each.words for each in device.outline.run_by(name))
    return has_blocks and Footprint(device, kernel, {}).shares_nothing()


class _Host:
    def __init__(self, device: Device, function: Definition, known: frozenset[str], may_reshape: bool) -> None:
        """`known` are the names that the original function could use."""
        self.device, self.function, self.known = device, function, known
        self.may_reshape = may_reshape
        self.expressions = Expressions(device.outline, function)
        self._memory = (indirect_names(function) | device.variables) & known
        if not device.may_overlap:
            self._memory = {each.name.text for each in variables(function) if each.is_reference and each.declaration}
        reading = (each for each in device.outline.own if each.sort is Sort.MACRO and each.words & {"->", "["})
        self._memory |= device.outline.standing_for(each.names[0] for each in reading) & device.macros
        self.sizes = self._launch_sizes()

    def fixed_parts(self, versions: tuple[Device, Device], sizes: set[str]) -> Iterator[object]:
        """All that must stay as it is. The depth of a statement decides how long its objects live."""
        yield self._spelled(tuple(token.text for token in self.function.head))
        body = self.function.body
        depths = dict(zip(body, accumulate((each.text == "{") - (each.text == "}") for each in body), strict=True))
        for statement in (each for each in self.expressions.statements if each.tokens):
            place = statement.conditions, depths[statement.tokens[0]]
            yield from ((place, each) for each in dict.fromkeys(self._reads(statement)))
            if launch := self._launch(statement):
                yield place, self._fixed_in_launch(statement, launch, versions)
            elif not (self._is_for_launches(statement, sizes) or self._declares_new_names(statement)):
                yield place, self._spelled(statement.texts)

    def _reads(self, statement: Statement) -> Iterator[Words]:
        """Of memory that may be freed, or that a kernel or a copy may still be writing, which the probe would hide."""
        code = Code(statement.tokens)
        is_check = self._only_calls(statement, _SETTING) or self._is_on_new_buffer(statement)
        for at, word in enumerate(code.texts):
            is_operand = code.text(at + 1).isidentifier() or code.text(at + 1) == "("
            if word in ("->", "["):
                yield tuple(code.texts[max(0, at - 1) : code.end_of(at) + 1 + (word == "->")])
            elif word == "*" and is_unary(code, at) and is_operand and "sizeof" not in code.texts[:at][-2:]:
                yield tuple(code.texts[at : code.end_of(at + 1) + 1])
            elif word in self._memory and not (is_check and at == 0):
                words = tuple(code.texts[at : use_of(code, at)[1]])
                yield from [words] if words[-1] != "size" else []

    def owns_at_most_one_buffer(self) -> bool:
        """It is allocated and freed once, with no way out between. memcheck would miss an overrun into a second."""
        found = self.expressions.statements
        steps = [at for at, each in enumerate(found) if self._is_on_new_buffer(each)]
        if not steps:
            return True
        first, last = found[steps[0]], found[steps[-1]]
        callees = [self._callees(found[at])[-1] for at in steps]
        is_paired = callees in (["cudaMalloc", "cudaFree"], ["cudaMalloc", "cudaMemset", "cudaFree"])
        tokens, buffer = self.function.source.tokens, self._buffer_of(first)
        is_in_one_block = tokens.enclosing(first.tokens[0]) == tokens.enclosing(last.tokens[0])
        is_left = any(
            {"return", "break", "continue", "goto", "throw"} & set(each.texts) for each in found[steps[0] : steps[-1]]
        )
        is_used_outside = any(
            buffer in each.texts and self._launch(each) for each in (*found[: steps[0]], *found[steps[-1] :])
        )
        overlaps = any(_OVERLAPS_LAUNCHES.fullmatch(word) for each in self.device.outline.own for word in each.words)
        is_plain = (
            is_paired and is_in_one_block and first.conditions == last.conditions and buffer == self._buffer_of(last)
        )
        return is_plain and not (is_left or is_used_outside or overlaps)

    def _fixed_in_launch(self, statement: Statement, launch: _Launch, versions: tuple[Device, Device]) -> object:
        """For a kernel whose threads share nothing, any grid and block will do that give each another number."""
        name = next((word for word in launch.around if all(word in each.outline.kernels for each in versions)), "")
        count = len(parameters(versions[0].outline.kernels[name])) if name else None
        has_one_axis = all(map(self._has_one_axis, launch.shape))
        is_free = name and has_one_axis and self.may_reshape and all(_fits_any_grid(each, name) for each in versions)
        shape = [self.expressions.meaning(each, statement.tokens[0].start) for each in launch.shape if not is_free]
        effects = [*self._callees(statement), *filter(CHANGE.fullmatch, statement.texts)]
        added = (
            zip(list(parameters(versions[1].outline.kernels[name]).values()), launch.arguments, strict=False)
            if name
            else []
        )
        buffers = [given for words, given in list(added)[count:] if "*" in words]
        effects += [given[0] for given in buffers if len(given) > 1 or given[0] in self.known]  # not a new buffer
        effects += [given[0] for given in buffers if not has_one_axis]  # threads would share its parts
        return shape, effects, list(map(self._spelled, (launch.around, launch.stream, *launch.arguments[:count])))

    def _has_one_axis(self, size: Words) -> bool:
        """Any list of numbers may make a `dim3`, unless it ends in ones or a known function gets it."""
        meaning = self.expressions.meaning(size)
        given = [name for name, words in parameters(self.function).items() if "dim3" in words]
        for words in (meaning.words, *meaning.sources):
            openers: list[str] = []
            for before, word, after, end in zip(
                ("", *words), words, (*words[1:], ""), (*words[2:], "", ""), strict=False
            ):
                if word in ("(", "{"):
                    openers.append(before)
                elif word in (")", "}"):
                    del openers[-1:]
                is_list = word == "," and openers and not self._is_function(openers[-1])
                is_list = is_list and not (after == "1" and end in (",", ")", "}"))
                if is_list or (before == "." and word in ("y", "z")) or (word in given and after != "."):
                    return False
        return True

    def _is_function(self, name: str) -> bool:
        return name in self.device.functions or name in self.device.macros or (is_pure_name(name) and name != "dim3")

    def _spelled(self, words: Words) -> object:
        """With the macros, constants and `__host__ __device__` functions behind them."""
        outline = self.device.outline
        names = [
            word
            for word in words
            if word in self.device.values or any(each.is_marked("__device__") for each in outline.named(word))
        ]
        return words, self.expressions.meaning(names).sources

    def _launch(self, statement: Statement) -> _Launch | None:
        code, tokens = Code(statement.tokens), self.function.source.tokens
        for opening, closing in filter(None, (launch_brackets(tokens, each) for each in code.tokens)):
            first, last = code.tokens.index(opening[0]), code.tokens.index(closing[-1])
            configuration = arguments(code, first + len(opening) - 1, last - len(closing) + 1)
            stream = next((each for each in configuration[3:] if each != ("0",)), ())
            end = code.end_of(last + 1)
            return _Launch(
                (*code.texts[:first], *code.texts[end:]), configuration[:2], stream, arguments(code, last + 1, end)
            )
        return None

    def _launch_sizes(self) -> set[str]:
        """The local numbers that go only into grids, blocks and byte counts."""
        found = self.expressions.statements
        numbers = {name for each in found for name in self._numbers_set_by(each)}
        numbers &= {token.text for token in self.expressions.declared}
        while True:
            used: set[str] = set()
            for statement in found:
                if launch := self._launch(statement):
                    used.update(launch.around, launch.stream, *launch.arguments)
                elif not self._is_for_launches(statement, numbers):
                    used.update(statement.texts)
            if numbers.isdisjoint(used):
                return numbers
            numbers -= used

    def _is_for_launches(self, statement: Statement, sizes: set[str]) -> bool:
        own = self._numbers_set_by(statement)
        is_setting = self._only_calls(statement, _SETTING) or self._is_on_new_buffer(statement)
        return bool(own and own <= sizes) or is_setting

    def _is_on_new_buffer(self, statement: Statement) -> bool:
        return self._only_calls(statement, _ON_A_BUFFER) and self._buffer_of(statement) not in self.known

    def _buffer_of(self, call: Statement) -> str:
        following = call.texts[call.texts.index(self._callees(call)[-1]) + 1 :]
        return next((word for word in following if word.isidentifier() and word != "void"), "")

    def _declares_new_names(self, statement: Statement) -> bool:
        """Numbers, or pointers that point nowhere yet."""
        declared = list(declared_variables(statement))
        is_new = all(each.name.text not in self.known and not each.is_array for each in declared)
        is_null = len(declared) == 1 and statement.texts[-3:-1] in (("=", "nullptr"), ("=", "NULL"), ("=", "0"))
        is_pointer = "*" in statement.texts and (is_null or not any(each.is_set for each in declared))
        return bool(declared) and is_new and (is_pointer or bool(self._numbers_set_by(statement)))

    def _numbers_set_by(self, statement: Statement) -> set[str]:
        declared, texts = list(declared_variables(statement)), statement.texts
        if not declared:
            is_assignment = len(texts) > 2 and CHANGE.fullmatch(texts[1]) and self._is_plain(statement, 1)
            return {texts[0]} if is_assignment else set()
        is_number = all(map(_NUMBER_TYPE.fullmatch, texts[: statement.tokens.index(declared[0].name)]))
        is_plain = self._is_plain(statement, sum(each.is_set for each in declared))
        return {each.name.text for each in declared} if is_number and is_plain else set()

    def _is_plain(self, statement: Statement, assignments: int) -> bool:
        changes = sum(bool(CHANGE.fullmatch(each)) for each in statement.texts)
        return not self._callees(statement) and changes <= assignments and "[" not in statement.texts

    def _callees(self, statement: Statement) -> list[str]:
        code = Code(statement.tokens)
        names = [code.texts[at] for at, _ in calls(code, self.expressions.declared)]
        return [name for name in names if name != "size"] + [word for word in code.texts if word in ("new", "delete")]

    def _only_calls(self, statement: Statement, pattern: re.Pattern[str]) -> bool:
        """Perhaps inside one of the program's own checks of the status."""
        names = self._callees(statement)
        is_checked = len(names) == 2 and names[0] in self.known and statement.texts[2] == names[1]
        has_one = len(names) == 1 + is_checked and statement.texts[0] == names[0]
        return has_one and bool(pattern.fullmatch(names[-1])) and not any(map(CHANGE.fullmatch, statement.texts))
