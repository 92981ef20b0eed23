"""Signs in a function's text that a rule may apply. Without them, the rule is spared the cost of its body."""

import re

from cuda_refactor.model.code import Declaration, Function, Unit
from cuda_refactor.program.library_calls import ALLOCATORS
from cuda_refactor.program.linker import may_be_defined_elsewhere
from cuda_refactor.program.memo import memoised
from cuda_refactor.program.outline import Outline
from cuda_refactor.program.program import Program
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile, per_source

_SHARED_DECLARATION = re.compile(r"__shared__[^;]*;")
_DYNAMIC_SHARED = re.compile(r"__shared__[^;{}]*?(?:\[\s*\]|\bextern\b)|extern\b[^;{}]*?__shared__")
_TYPE_AND_ARRAY = re.compile(r"\[\s*\w+(?:\s+(?!nruter\b|esle\b|od\b)\w|\s*>[\w\s,:>]*<)")
"""Matches reversed text, so that the search can start from the rare `[`."""
_FURTHER_ARRAY = re.compile(r",\s*\w+\s*\[")
_PARENTHESES = re.compile(r"\([^()]*\)")
_ASSIGNMENT = re.compile(r"=(?<![-+*/%&|^<>=!]=)([^;=]*)")
_UPDATE = re.compile(r"\+\+|--|[-+|&^]=")
_REVERSED_LVALUE = re.compile(r"(?:\](?:[^][]|\][^][]*\[)*\[|\w|\.|>-)+\*?|\)[^()]*\(")
_STARTS_LVALUE = re.compile(r"(?<![\w.])")
_ENDS_READ = re.compile(r"(?![\w\[.]|=[^=])")
_ADDS_TO_A_VARIABLE = re.compile(r"atomicAdd\w*\s*\(\s*&\s*\w+\s*,")
_OPERAND_AFTER = re.compile(r"\s*(?:([\w:]+)\s*([\[.(]|->)?|([(*]))")
_OPERAND_BEFORE = re.compile(r"\s*(?:(?:\w+\s*\.\s*)*(\w+)\s*([*.]|>-|::)?|([\])]))")
"""Matches reversed text. Of `a.b.c`, it is `a` that counts."""
_LASTING = re.compile(r"(?:__shared__|static\b|extern\b)[^;]*|&\s*(?:__restrict__\s*)?\w+")
_LAUNCH_WITH_BYTES = re.compile(r"<<<(?:(?:[^;,()]|\((?:[^;()]|\([^;()]*\))*\))*,){2}\s*[^0\s][^;]*>>>")
_NOT_CALLED = re.compile(r"[=,(&{?:]\s*([A-Za-z_]\w*)\s*[,;)}:]")
_SHARED_WORDS = {"extern", "__shared__"}
_LAUNCH = re.compile(r"<\s*<\s*<|cudaLaunch")


def _has_device_code(program: Program, function: Function) -> bool:
    return function.on_device or "__device__" in program.outline(function).words


def may_allocate(program: Program, function: Function) -> bool:
    return _has_device_code(program, function) and spells_allocation(program.outline(function))


def spells_allocation(outline: Outline) -> bool:
    return outline.may_spell("new", "calloc", *ALLOCATORS)


def may_have_own_array(program: Program, function: Function) -> bool:
    return _has_device_code(program, function) and spells_own_array(program.outline(function))


def spells_own_array(outline: Outline) -> bool:
    code = _SHARED_DECLARATION.sub(";", outline.code.partition("{")[2] or outline.code)
    if outline.pastes or spells_allocation(outline) or _TYPE_AND_ARRAY.search(code[::-1]):
        return True
    while _FURTHER_ARRAY.search(code):
        code, count = _PARENTHESES.subn(" ", code)
        if not count:
            return True
    return False


def may_declare_shared(program: Program, function: Function) -> bool:
    return function.is_kernel and program.outline(function).may_spell("__shared__")


def may_update_memory(program: Program, function: Function) -> bool:
    """Whether it may have an update, such as `++`, `+=` or `x = max(x, …)`, of anything but a variable of its own."""
    return spells_update(program.outline(function), _names_outside_functions(program, function.unit))


@memoised
def _names_outside_functions(program: Program, unit: Unit) -> set[str]:
    return {name.rpartition("::")[2] for name, _ in unit.named_values}


def spells_update(outline: Outline, variables: set[str]) -> bool:
    """`variables` has the names of those outside functions."""
    code = outline.code
    lasting = words_in(" ".join(_LASTING.findall(code))) | (variables & outline.words) | outline.macro_words
    ends = [(match.start(), match.end()) for match in _UPDATE.finditer(code)]
    ends += [(match.start(), match.end()) for match in _ASSIGNMENT.finditer(code) if _reads_its_target(code, match)]
    for start, end in ends:
        if before := _OPERAND_BEFORE.match(code[max(0, start - 400) : start][::-1]):
            if before[2] or before[3] or before[1][::-1] in lasting or before[1] in ("esle", "nruter"):
                return True
        elif (after := _OPERAND_AFTER.match(code, end)) and (after[2] or after[3] or after[1] in lasting):
            return True
    return outline.pastes or ("__shared__" in outline.words and bool(_ADDS_TO_A_VARIABLE.search(code)))


def _reads_its_target(code: str, assignment: re.Match[str]) -> bool:
    """In its value, or in the test or statement before it."""
    before = re.sub(r"(?<=\w)\s+(?=\w)", "@", code[max(0, assignment.start() - 400) : assignment.start()])
    before = "".join(before.split())
    lvalue = _REVERSED_LVALUE.match(before[::-1])
    if lvalue is None:
        return False
    target, earlier = lvalue[0][::-1], ";".join(before[: -lvalue.end()].split(";")[-2:])
    around = earlier + ";" + "".join(assignment[1][:400].split())
    starts = (start for start in range(len(around)) if around.startswith(target, start)) if target in around else ()
    return any(_is_whole_lvalue(around, start, start + len(target)) for start in starts)


def _is_whole_lvalue(code: str, start: int, end: int) -> bool:
    """It is no part of a longer one, and is not assigned to."""
    return bool(_STARTS_LVALUE.match(code, start) and _ENDS_READ.match(code, end))


def may_pass_bytes(program: Program, function: Function) -> bool:
    """Whether it may have a launch with a third argument other than 0."""
    return spells_launch_bytes(program.outline(function))


def spells_launch_bytes(outline: Outline) -> bool:
    return bool(_LAUNCH_WITH_BYTES.search(outline.code))


def spells_launch(outline: Outline) -> bool:
    return bool(_LAUNCH.search(outline.code))


def may_meet_dynamic_shared(program: Program, function: Function) -> bool:
    """Whether it may name an `extern __shared__`, or be or launch a kernel that may reach one."""
    outline = program.outline(function)
    if not (function.is_kernel or spells_launch(outline) or _may_name_shared(program, function)):
        return False
    key = may_meet_dynamic_shared, function.unit
    if key not in program.memo:
        program.memo[key] = _reaches_dynamic_shared(program, function.unit)
    is_plain_kernel = function.is_kernel and not spells_launch(outline)
    return bool(program.memo[key]) and (not is_plain_kernel or _may_lead_to_dynamic_shared(program, function))


def _may_lead_to_dynamic_shared(program: Program, kernel: Function) -> bool:
    """By the names that it spells, and those that their functions spell."""
    by_name, unnamed, undefined = _device_functions(program, kernel.unit)
    reached = [kernel, *unnamed]
    seen = set(reached)
    for function in reached:
        outline = program.outline(function)
        if outline.may_spell("extern") or _names_file_shared(program, function) or outline.may_spell(*undefined):
            return True
        names = filter(outline.may_spell, by_name) if outline.pastes else outline.words & by_name.keys()
        fresh = [callee for name in names for callee in by_name[name] if callee not in seen]
        seen.update(fresh)
        reached += fresh
    return False


@memoised
def _device_functions(program: Program, unit: Unit) -> tuple[dict[str, list[Function]], list[Function], set[str]]:
    """By name; those that can run without being named; and the names of those that another file defines."""
    by_name: dict[str, list[Function]] = {}
    for function in (function for function in unit.functions if not function.is_kernel):
        by_name.setdefault(function.name, []).append(function)
    not_called = set().union(*map(_names_not_called, unit.sources.values()))
    named = (function for functions in by_name.values() for function in functions if function.on_device)
    unnamed = [function for function in named if function.is_special or function.name in not_called]
    return by_name, unnamed, {each.name for each in _defined_elsewhere(unit) if not each.is_kernel}


def _defined_elsewhere(unit: Unit) -> list[Declaration]:
    """The kernels and device functions that only another file can define."""
    undefined = (each for each in unit.declarations if not each.is_host_only and each.symbol not in unit.definitions)
    return [each for each in undefined if may_be_defined_elsewhere(unit, each)]


@per_source
def _names_not_called(source: SourceFile) -> set[str]:
    """Among them is each function whose address is taken, but for a template's."""
    return set(_NOT_CALLED.findall(source.skim.code))


def _may_name_shared(program: Program, function: Function) -> bool:
    is_device_code = _has_device_code(program, function)
    return is_device_code and (
        program.outline(function).may_spell("__shared__") or _names_file_shared(program, function)
    )


def _names_file_shared(program: Program, function: Function) -> bool:
    return program.outline(function).may_spell(*_shared_at_file_scope(program, function.unit))


@memoised
def _shared_at_file_scope(program: Program, unit: Unit) -> set[str]:
    """Judging by the lines that declare them, where a macro may stand for the keywords."""
    named = ((name, span) for name, span in unit.named_values if span.path in unit.sources)
    macros = {name for each in unit.sources.values() for name, words in each.macro_words if words & _SHARED_WORDS}
    lines = ((name, words_in(unit.sources[span.path].line(span.start))) for name, span in named)
    return {name.rpartition("::")[2] for name, words in lines if words & _SHARED_WORDS or words & macros}


def _reaches_dynamic_shared(program: Program, unit: Unit) -> bool:
    if any(map(has_dynamic_shared, unit.sources.values())):
        return True
    tree = program.tree
    for declaration in _defined_elsewhere(unit):
        if not declaration.is_kernel:
            return True  # with separate compilation, it can lead to any file
        name = unit.sources[declaration.name_span.path].slice(declaration.name_span)
        homes = (home for path in tree.containing(name) for home in tree.closure(path))
        if any(tree.text(home) and has_dynamic_shared(tree.source(home)) for home in homes):
            return True
    return False


@per_source
def has_dynamic_shared(source: SourceFile) -> bool:
    return "__shared__" in source.text and bool(_DYNAMIC_SHARED.search(source.skim.code))
