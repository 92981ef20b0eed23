"""Lists what each name in the user's code resolves to."""

import re

from clang.cindex import CursorKind

from cuda_refactor.model.code import Problem
from cuda_refactor.model.resolutions import Compilation, Resolution
from cuda_refactor.project.source import Span

from .cursors import Cursor, codes_of
from .entities import FUNCTION_KINDS, Entities
from .instantiations import Walk
from .reading import code_in

_MAX_CURSORS = 3_000_000
"""In instantiations. That is about twenty seconds' work."""
_REFERENCES = codes_of(
    *(CursorKind.DECL_REF_EXPR, CursorKind.MEMBER_REF_EXPR, CursorKind.TYPE_REF, CursorKind.TEMPLATE_REF),
    CursorKind.CALL_EXPR,
)
_TEMPLATES = (CursorKind.FUNCTION_TEMPLATE, CursorKind.CLASS_TEMPLATE, CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
_LISTED = _REFERENCES | codes_of(CursorKind.CXX_UNARY_EXPR, CursorKind.VAR_DECL, *FUNCTION_KINDS, *_TEMPLATES)
_ON_DEVICE = (CursorKind.CUDAGLOBAL_ATTR, CursorKind.CUDADEVICE_ATTR)
_DEPENDENT = re.compile(r"type-parameter|dependent type|\b(?:auto|decltype|typename)\b")
_POSITION = re.compile(r" at [^)]*:\d+:\d+")
"""In the name of a lambda or an unnamed class. An edit above moves it."""


def compilation(root: Cursor, entities: Entities, problems: list[Problem]) -> Compilation:
    found = Compilation(problems, {}, [], [])
    own = (each for each in root.children if each.is_declaration and entities.owns(each))
    walk = Walk(own, entities, _LISTED, _MAX_CURSORS)
    known: dict[tuple[Cursor, bool], Resolution] = {}
    for cursor, is_instantiated in walk:
        kind = cursor.kind
        if cursor.code in _REFERENCES:
            if reference := _reference(cursor):
                if reference not in known:
                    known[reference] = _resolution(*reference, entities)
                path, offset = entities.place(cursor.location)
                found.resolutions.setdefault(Span(path, offset, offset + 1), set()).add(known[reference])
        elif kind == CursorKind.CXX_UNARY_EXPR:
            size = Resolution("sizeof", None, str(cursor.evaluate()))
            found.resolutions.setdefault(entities.extent(cursor), set()).add(size)
        elif kind == CursorKind.VAR_DECL:
            text = _type_of(cursor)
            type_ = Resolution(entities.name_of(cursor), None, text, is_variable=not _DEPENDENT.search(text))
            found.resolutions.setdefault(entities.extent(cursor), set()).add(type_)
        elif kind in FUNCTION_KINDS and not is_instantiated:
            found.functions.append(entities.extent(cursor))
            if any(child.kind in _ON_DEVICE for child in cursor.children):
                found.device_functions.add(found.functions[-1])
        if kind in _TEMPLATES and not is_instantiated:
            found.templates.append(entities.extent(cursor))
    if walk.is_complete:
        found.templates.clear()
    return found


def _reference(cursor: Cursor) -> tuple[Cursor, bool] | None:
    """The declaration, and whether it is named as a member of an object, which no local can hide.

    A call names its function by a reference of its own, except where it constructs.
    """
    target = cursor.referenced
    if target is None or not target.is_declaration:
        return None
    if cursor.kind == CursorKind.CALL_EXPR and (target.kind != CursorKind.CONSTRUCTOR or target.is_defaulted):
        return None
    return target, cursor.kind == CursorKind.MEMBER_REF_EXPR and bool(code_in(cursor))


def _resolution(target: Cursor, has_object: bool, entities: Entities) -> Resolution:
    is_function, is_extern = target.kind in FUNCTION_KINDS, target.kind == CursorKind.VAR_DECL and target.is_extern
    # Clang declares a builtin function at its first use.
    if not entities.owns(target) or (is_function and target.spelling.startswith("__") and target.definition is None):
        return Resolution(target.spelling, None, _type_of(target) if is_function else "", is_function)
    is_instantiation = is_function and target.specialized_template is not None
    type_ = _type_of(target) if is_function else ""
    detail = type_ if is_instantiation or "cuda_refactor::" in type_ else ""
    name = entities.name_of(target) + "()" * (
        target.kind == CursorKind.CONSTRUCTOR
    )  # else its class would count as a namesake
    return Resolution(name, entities.name_span(target.canonical), detail, is_function or has_object, is_extern)


def _type_of(declaration: Cursor) -> str:
    return _POSITION.sub("", declaration.type.canonical.spelling)
