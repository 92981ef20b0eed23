"""What one version's device functions do with their pointers, and which of them have other effects."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from ..definitions import Code, Definition, Sort
from ..outline import Outline
from .declarations import NUMBER, Words, parameters, subscripts
from .expressions import CHANGE, KEYWORD, Expressions, calls, is_address_taken, is_unary

READ, WRITE, PASS = "reads", "writes", "passes on"
JUMPS = ("return", "break", "continue", "goto", "case", "default")
_WATCHED_CALLS = re.compile(r"malloc|free|mem(?:set|cpy|move)|assert")
_MAY_OVERLAP = re.compile(
    r"\w*(?:Stream|Graph|[Mm]anaged|Host(?:Alloc|Register)|(?:Malloc|Alloc)Host|Launch|Peer)\w*|j?thread"
)


class Device:
    """The device code of one version of a program."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.functions = {each.names[0] for each in outline.functions if each in outline.own}
        self._others = others = [each for each in outline.own if each.sort is Sort.OTHER]
        self.variables = {name for each in others if not each.is_value for name in each.names}
        self.values = {name for each in outline.values for name in each.names} - self.functions
        self.macros = {each.names[0] for each in outline.own if each.sort is Sort.MACRO}
        with_defaults = {each.names[0] for each in others if len(each.names) == 1 and each.names[0] not in each.words}
        self.function_values = self.functions - {name for each in others for name in each.names}
        """Without the names of constructors."""
        self.classes = {name for name in with_defaults if name in self.functions or _has_default(others, name)}
        """Those whose objects get no junk, as they set some members themselves."""

    @cached_property
    def types(self) -> set[str]:
        """The names of structs, and of aliases."""
        aliases = (each for each in self._others if each.texts[0] in ("typedef", "using"))
        members = (each for each in self._others if each.source.tokens.enclosing(each.head[0]).text)
        return {
            name
            for each in (*aliases, *members)
            for name in each.names
            if each.texts[0] in ("typedef", "using") or name not in each.words
        }

    @cached_property
    def member_ranks(self) -> dict[str, int]:
        """Of the arrays outside functions."""
        found: dict[str, int] = {}
        for code in (Code(each.head) for each in self._others):
            for at, word in enumerate(code.texts):
                found[word] = max(found.get(word, 0), subscripts(code, at)[0])
        return found

    @cached_property
    def has_reference_members(self) -> bool:
        return any(not each.body and each.texts[-2:-1] == ("&",) for each in self._others)

    def is_number(self, type_: Words) -> bool:
        """A built-in number or vector, perhaps under another name."""
        own = self.outline.named(type_[0]) if len(type_) == 1 else []
        spellings = [[word for word in each.texts if word not in (*type_, "typedef", "using", "=")] for each in own]
        return all(words and all(map(NUMBER.fullmatch, words)) for words in spellings or [list(type_)])

    def holds_numbers(self, type_: Words) -> bool:
        """A struct with nothing but numbers, and no code that sets them."""
        members = self.outline.named(type_[0]) if len(type_) == 1 and type_[0] not in self.classes else []
        members = [each for each in members if not each.body]
        return bool(members) and all(
            NUMBER.fullmatch(each.texts[0]) and each.words.isdisjoint("*[&") for each in members
        )

    def macros_naming(self, name: str) -> set[str]:
        """Those that use a caller's variable of that name."""
        macros = (each for source in self.outline.sources.values() for each in source.directives.macros)
        return self.outline.standing_for(
            each.name.text for each in macros if any(word.text == name for word in each.free_words)
        )

    def is_only_called(self, name: str) -> bool:
        """It names plain device functions, and stands only in calls and declarations outside macros."""
        own = self.outline.named(name)
        is_plain = all(each.sort is Sort.FUNCTION and not each.is_kernel for each in own)
        tokens = (source.tokens for source in self.outline.sources.values())
        return (
            is_plain
            and name in self.function_values
            and all(
                token.directive < 0 and each.after(token).text in ("(", "<")
                for each in tokens
                for token in each.spelling(name)
            )
        )

    @cached_property
    def may_overlap(self) -> bool:
        """The host, or other work, may use a kernel's memory while it runs."""
        return any(_MAY_OVERLAP.fullmatch(word) for each in self.outline.own for word in each.words)

    @cached_property
    def jumping_macros(self) -> set[str]:
        macros = (each for each in self.outline.own if each.sort is Sort.MACRO)
        return self.outline.standing_for(each.names[0] for each in macros if not each.words.isdisjoint(JUMPS[:4]))

    @cached_property
    def _host_marks(self) -> set[str]:
        return self.outline.standing_for(["__host__"])

    def is_for_host(self, function: Definition) -> bool:
        return not self.outline.is_on_device(function) or any(map(function.is_marked, self._host_marks))

    def runs_on_host(self, function: Definition) -> bool:
        """Host code names it, perhaps through other functions that both sides can run."""
        candidates = [each for each in self.outline.own if self.is_for_host(each)]
        found = {each for each in candidates if each.sort is Sort.FUNCTION and not self.outline.is_on_device(each)}
        while True:
            words = {word for each in found for word in each.words}
            if not (fresh := {each for each in candidates if not words.isdisjoint(each.names)} - found):
                return function in found
            found |= fresh

    @cached_property
    def with_effects(self) -> set[str]:
        """The functions and macros that wait, use a variable or call a library, at any depth."""
        return self._with_callers(self._has_own_effect)

    @cached_property
    def with_memory(self) -> set[str]:
        """Those too whose arguments may decide which memory they reach."""
        return self.with_effects | self._with_callers(lambda each: bool(indirect_names(each)))

    @cached_property
    def with_stores(self) -> set[str]:
        """Those with effects, and those that may store through their arguments."""

        def may_store(each: Definition) -> bool:
            return not all(self.only_reads(each, name) for name in indirect_names(each) if name in parameters(each))

        return self.with_effects | self._with_callers(may_store)

    def _with_callers(self, is_wanted: Callable[[Definition], bool]) -> set[str]:
        own = [each for each in self.outline.own if each.sort is not Sort.OTHER]
        found = {each.names[0] for each in own if is_wanted(each)}
        while fresh := {each.names[0] for each in own if each.words & found} - found:
            found |= fresh
        return found

    def _has_own_effect(self, definition: Definition) -> bool:
        is_macro = definition.sort is Sort.MACRO
        code = Code([each._replace(directive=-1) for each in definition.head[1:]] if is_macro else definition.body)
        declared = set() if is_macro else Expressions(self.outline, definition).declared
        callees = (code.texts[at] for at, _ in calls(code, declared))
        stores = is_macro and any(CHANGE.fullmatch(word) or word in (*JUMPS, "[") for word in code.texts)
        return stores or any(map(self.is_library, callees)) or bool(definition.words & {*self.variables, "__shared__"})

    def is_library(self, name: str) -> bool:
        return name not in (*self.functions, *self.values) and not _WATCHED_CALLS.fullmatch(name)

    def is_number_member(self, name: str) -> bool:
        found = [each for each in self.outline.own if each.sort is Sort.OTHER and not each.body and name in each.words]
        return bool(found) and all(KEYWORD.fullmatch(each.texts[0]) and each.words.isdisjoint("*[&") for each in found)

    def only_reads(self, function: Definition, pointer: str, depth: int = 0) -> bool:
        code = Code(function.body)
        for at in (at for at, word in enumerate(code.texts) if word == pointer):
            if use_of(code, at)[0] != READ and not (depth < 8 and self._is_read_by_callee(code, at, depth)):
                return False
        return True

    def _is_read_by_callee(self, code: Code, at: int, depth: int) -> bool:
        around = [(name, opener) for name, opener in calls(code, set()) if opener < at < code.end_of(opener)]
        if not around:
            return False
        name, opener = around[-1]
        position = sum(code.texts[each] == "," for each in code.outermost(opener + 1, at))
        callees = [each for each in self.outline.functions if code.texts[name] in each.names]
        named = [(each, parameter) for each in callees for parameter in list(parameters(each))[position : position + 1]]
        return bool(named) and all(self.only_reads(each, parameter, depth + 1) for each, parameter in named)

    def shares_global_memory(self, name: str) -> bool:
        """False if the kernel reads none of the buffers that it writes, and has no other effect."""
        kernel = self.outline.kernels[name]
        code = Code(kernel.body)
        for pointer in (each for each in indirect_names(kernel) & parameters(kernel).keys()):
            mentions = [use_of(code, at) for at, word in enumerate(code.texts) if word == pointer]
            only_stores = all(verb == WRITE and code.text(end) == "=" for verb, end in mentions)
            if not only_stores and not self.only_reads(kernel, pointer):
                return True
        return any(not self.variables.isdisjoint(each.words) for each in self.outline.run_by(name))


def _has_default(members: Sequence[Definition], owner: str) -> bool:
    return any(each.names == (owner,) and not each.words.isdisjoint(("=", "{")) for each in members)


def indirect_names(function: Definition) -> set[str]:
    """Those of arrays, pointers and references, and of the structs that hold any."""
    code, names = Code(function.body), set()
    for at, word in enumerate(code.texts):
        end = at + 1
        while code.text(end) == ".":
            end += 2
        is_dereferenced = code.text(at - 1) == "*" and is_unary(code, at - 1)
        is_declared = code.text(at - 1) in ("*", "&") and code.text(at - 2).isidentifier() and code.text(end) == "="
        if code.text(at - 1) not in (".", "->", "new") and (
            code.text(end) in ("[", "->") or is_dereferenced or is_declared
        ):
            names.add(word)
    names |= {name for name, words in parameters(function).items() if {"*", "&", "["} & set(words)}
    return {name for name in names if name.isidentifier() and not KEYWORD.fullmatch(name)}


def use_of(code: Code, at: int) -> tuple[str, int]:
    """How a name is used, and where its subscripts and members end."""
    end = at + 1
    while code.text(end) in ("[", ".", "->"):
        end = code.end_of(end) + 1 if code.texts[end] == "[" else end + 2
    is_dereferenced = code.text(at - 1) == "*" and is_unary(code, at - 1)
    is_element = is_dereferenced or any(word in ("[", "->") for word in code.texts[at:end])
    if CHANGE.fullmatch(code.text(end)) or code.text(at - 1 - is_dereferenced) in ("++", "--"):
        return WRITE, end
    is_bound = code.text(at - 1) == "=" and code.text(at - 3) in ("&", "&&")
    is_plain = is_element and not is_address_taken(code, at) and not is_bound and code.text(end) != "("
    return READ if is_plain else PASS, end
