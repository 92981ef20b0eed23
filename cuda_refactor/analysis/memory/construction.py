"""The code that runs on an object although no expression names it."""

from dataclasses import replace

from cuda_refactor.model.code import Function, Kind, Node, Unit
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.program.classes import parts_of
from cuda_refactor.program.names import TYPE_WORDS, words
from cuda_refactor.program.program import Program
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tokens import TokenKind

from ..obstacles import Obstacle
from ..values.templates import concrete_types
from .classes import classes_in, definitions_of, member_initialisers, member_tokens, written_name

KEEPS_ITS_ADDRESS = "set such pointers after the allocation, in the function that makes it"


def is_dependent_class(element: Type) -> bool:
    return element.kind in (TypeKind.UNKNOWN, TypeKind.RECORD) and "type-parameter" in element.canonical


def element_types(program: Program, allocation: Node, element: Type) -> list[Type] | None:
    """What the elements can be. Clang makes no class of `Box<T>`, so that is read from its template's text."""
    if not is_dependent_class(element):
        is_pointer = element.kind is TypeKind.POINTER
        return [element] if is_pointer else concrete_types(program, allocation.function, element)
    if element.canonical.startswith("typename"):
        return None
    unit = allocation.function.unit
    classes = classes_in(program, unit, replace(element, plain=True), allocation)
    homes = definitions_of(unit, classes)
    pairs = {
        (each.text, source.tokens.after(each).text) for source, span in homes for each in member_tokens(source, span)
    }
    has_destructor = any(first == "~" for first, _ in pairs)
    has_allocator = not pairs.isdisjoint((("operator", "new"), ("operator", "delete")))
    runs_code = any(first == "virtual" or (first in classes and second == "(") for first, second in pairs)
    plain = bool(homes) and not runs_code and not any(list(member_initialisers(*home)) for home in homes)
    return [
        replace(element, kind=TypeKind.RECORD, plain=plain, has_destructor=has_destructor, has_allocator=has_allocator)
    ]


def special_members(program: Program, new: Node) -> list[Function]:
    """Constructors and destructors of the class, its bases and its members. Raises if some cannot be followed."""
    element, unit = new.type.pointee.scalar, new.function.unit
    ending = [token.text for token in new.tokens[-2:]]
    has_arguments = ending[-1:] in ([")"], ["}"]) and ending[0] not in ("(", "{")
    calls = [child for child in new.children if child.kind is Kind.CONSTRUCT and child.type.scalar == element]
    found = []
    for type_ in element_types(program, new, element) or []:
        if type_.scalar.kind is not TypeKind.RECORD or (type_.plain and not has_arguments):
            continue
        chosen = _with_delegates(program, calls)
        classes = classes_in(program, unit, type_.scalar, new)
        _require_plain_initialisers(program, unit, classes, type_.scalar)
        settled = {written_name(function) for function in chosen if not function.template_parameters}
        names = {*(classes.keys() - settled), *(f"~{name}" for name in classes)}
        _require_bodies(unit, names, new)
        found += chosen + [each for each in unit.functions if written_name(each) in names and each.on_device]
    return found


def unnamed_members(program: Program, at: Node, declared: Type) -> list[Function]:
    """What runs on an object besides its methods: destructors and, if `at` declares it, constructors."""
    unit, found = at.function.unit, []
    is_class = declared.kind in (TypeKind.RECORD, TypeKind.PARAMETER) or is_dependent_class(declared)
    for type_ in element_types(program, at, declared) or [declared] if is_class else ():
        _require_no_optional_destructor(unit, type_)
        made = [at.initialiser] if at.initialiser and at.initialiser.kind is Kind.CONSTRUCT else []
        found += _with_delegates(program, made)
        if type_.kind is TypeKind.RECORD and (not type_.plain or type_.has_destructor):
            classes = classes_in(program, unit, type_, at)
            _require_plain_initialisers(program, unit, classes, type_)
            destructors = {f"~{name}" for name in classes}
            _require_bodies(unit, destructors, at)
            of_parts = classes.keys() - set(map(written_name, found)) if at.kind is Kind.VARIABLE else set()
            own = [each for each in unit.functions if written_name(each) in destructors | of_parts]
            if type_.has_destructor and not any(each.name.startswith("~") for each in own):
                raise Obstacle(f"`{type_.spelling}` has a destructor, which may free or keep it", at)
            found += [each for each in own if each.on_device]
    return found


def _require_no_optional_destructor(unit: Unit, type_: Type) -> None:
    names = dict.fromkeys(name for part in parts_of(type_) for name in words(part.canonical.partition("<")[0]))
    for source in (each for each in unit.sources.values() if "~" in each.text):
        for token in (token for name in names for token in source.tokens.spelling(name)):
            if source.tokens.after(token, -1).text == "~" and unit.is_inactive(source.path, token.start):
                reason = f"`{token.text}` has a destructor in an #if branch that this build leaves out"
                raise Obstacle(reason, source.span(token), "pass the -D flags under which that code is built")


def _with_delegates(program: Program, calls: list[Node]) -> list[Function]:
    found: list[Function] = []
    pending = list(calls)
    for call in pending:
        fresh = [function for function in program.targets(call).functions if function not in found]
        found += fresh
        pending += [part for function in fresh for part in function.root.children if part.kind is Kind.CONSTRUCT]
    return found


def _require_bodies(unit: Unit, names: set[str], new: Node) -> None:
    for declaration in unit.declarations:
        source = unit.sources.get(declaration.name_span.path)
        if source is None or declaration.is_host_only or declaration.symbol in unit.definitions:
            continue
        name = source.slice(declaration.name_span)
        if name in names and not source.skim.code[declaration.name_span.end :].partition(";")[0].endswith(
            ("default", "delete")
        ):
            raise Obstacle(f"it is passed to `{name}`, whose body is not in sight", new, "define it in its class")


def _require_plain_initialisers(program: Program, unit: Unit, classes: dict[str, list[Span]], type_: Type) -> None:
    """A default member initialiser, like `int *data = cells;`, is part of no function that could be followed."""
    homes = definitions_of(unit, classes)
    values = [(source, value) for source, span in homes for value in member_initialisers(source, span)]
    in_values = {(source.path, token.start) for source, value in values for token in value}
    declared = [
        (source.tokens.after(token, -1).text, token.text, source.tokens.after(token).text)
        for source, span in homes
        for token in member_tokens(source, span)
        if token.kind is TokenKind.WORD and (source.path, token.start) not in in_values
    ]
    members = {"this"} | {name for _, name, after in declared if after in (";", ",", "[", "=", "{", "(")}
    members -= {*classes, *(name.rpartition("::")[2] for name, at in unit.named_values if _is_inside(at, homes))}
    numbers = {member.name for part in parts_of(type_) for member in part.fields or () if member.type.is_arithmetic}
    numbers |= {name for before, name, after in declared if before in TYPE_WORDS and after in (";", ",", "=", "{")}
    for source, value in values:
        texts = [token.text for token in value]
        for text in texts:
            bodies = (token.text for _, macro in program.names(unit).macros.get(text, []) for token in macro.body)
            texts += [each for each in dict.fromkeys(bodies) if each not in texts]
        only_computes = "&" not in texts and "(" not in texts
        if (members - numbers if only_computes else members).intersection(texts):
            raise Obstacle("a member's initialiser may keep its address", source.span(value[0]), KEEPS_ITS_ADDRESS)


def _is_inside(span: Span, homes: list[tuple[SourceFile, Span]]) -> bool:
    return any(home.covers(span) for _, home in homes)
