"""Finds the user's declarations in a parsed file."""

import re
from bisect import bisect_right
from collections.abc import Iterable

from clang.cindex import CursorKind

from cuda_refactor.model.code import Declaration, Function, TemplateArguments, Unit
from cuda_refactor.project.embedded.model import ALL_ON_DEVICE
from cuda_refactor.project.embedded.paths import is_virtual
from cuda_refactor.project.skim import words_in
from cuda_refactor.project.source import SourceFile, Span, per_source

from .cursors import Cursor
from .entities import FUNCTION_KINDS, Entities, qualified_name, template_chain
from .instantiations import all_instantiations

_CLASS_TEMPLATES = (CursorKind.CLASS_TEMPLATE, CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
_CLASSES = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.UNION_DECL, *_CLASS_TEMPLATES)
_SCOPES = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL, CursorKind.FRIEND_DECL)
_CONTAINERS = (*_SCOPES, *_CLASSES, CursorKind.ENUM_DECL)
_LEADING_ATTRIBUTES = re.compile(r"(?:\s*\w*__\b)*")
"""Matches reversed text."""
_NAMED_VALUES = (
    CursorKind.VAR_DECL,
    CursorKind.TYPEDEF_DECL,
    CursorKind.TYPE_ALIAS_DECL,
    CursorKind.ENUM_CONSTANT_DECL,
)
_TEMPLATE_PARAMETERS = (
    CursorKind.TEMPLATE_TYPE_PARAMETER,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TEMPLATE_PARAMETER,
)


def lower_declarations(root: Cursor, unit: Unit, entities: Entities) -> dict[Function, Cursor]:
    """Fills in `unit`, and gives the cursor of each function that it defines."""
    cursors = {}
    pending = [cursor for cursor in reversed(root.children) if cursor.is_declaration]
    seen = set()
    while pending:
        cursor = pending.pop()
        if not cursor.is_declaration or cursor in seen or not entities.owns(cursor):
            continue
        seen.add(cursor)
        kind = cursor.kind
        if kind in _CONTAINERS:
            pending += reversed(cursor.children)
        elif kind in FUNCTION_KINDS and _is_instantiation(cursor):
            entities.instantiated_here.append(cursor)
        elif kind in FUNCTION_KINDS:
            if _is_free(cursor) and cursor.canonical not in entities.free_functions.get(cursor.spelling, ()):
                entities.free_functions.setdefault(cursor.spelling, []).append(cursor.canonical)
            parts = {child.kind for child in cursor.children}
            is_kernel = CursorKind.CUDAGLOBAL_ATTR in parts
            is_host_only = not is_kernel and CursorKind.CUDADEVICE_ATTR not in parts
            declaration = Declaration(
                cursor.symbol, cursor.spelling, entities.name_span(cursor), is_kernel, is_host_only
            )
            unit.declarations.append(declaration)
            if CursorKind.COMPOUND_STMT in parts:
                cursors[_function(cursor, declaration, unit, entities)] = cursor
        elif kind == CursorKind.VAR_DECL:
            entities.instantiated_here.append(cursor)
        if kind in _NAMED_VALUES or kind in _CLASSES:
            unit.named_values.append((qualified_name(cursor), entities.extent(cursor)))
    unit.functions.extend(cursors)
    return cursors


def _is_free(function: Cursor) -> bool:
    """An explicit specialisation is found through its template."""
    if function.kind == CursorKind.FUNCTION_TEMPLATE:
        return function.templated_kind is CursorKind.FUNCTION_DECL
    return function.kind == CursorKind.FUNCTION_DECL and function.specialized_template is None


def _is_instantiation(cursor: Cursor) -> bool:
    """Unlike an explicit specialisation, it ends where its template does."""
    patterns = [template.definition or template for template in template_chain(cursor)[1:]]
    return any(pattern.extent.end == cursor.extent.end for pattern in patterns)


def _parameter_names(template: Cursor) -> list[str]:
    return [child.spelling for child in template.leading_children if child.kind in _TEMPLATE_PARAMETERS]


def _enclosing_classes(cursor: Cursor) -> list[Cursor]:
    classes = []
    scope = cursor.semantic_parent
    while scope is not None and scope.kind in _CLASSES:
        classes.append(scope)
        scope = scope.semantic_parent
    return classes


def _function(cursor: Cursor, declaration: Declaration, unit: Unit, entities: Entities) -> Function:
    kinds = {child.kind for each in {cursor, cursor.canonical} for child in each.children}
    is_template = cursor.kind == CursorKind.FUNCTION_TEMPLATE
    kind = cursor.templated_kind if is_template else cursor.kind
    name, name_span = cursor.spelling, declaration.name_span
    source = entities.sources[name_span.path]
    extent = entities.extent(cursor)
    start = min(extent.start, name_span.start) if extent.path == source.path else name_span.start
    start = _with_attributes(source, start)
    words = words_in(source.skim.code[start : name_span.start])
    is_kernel = CursorKind.CUDAGLOBAL_ATTR in kinds or "__global__" in words
    on_device = is_kernel or CursorKind.CUDADEVICE_ATTR in kinds or "__device__" in words
    is_forced = is_virtual(source.path) and source.text.count(ALL_ON_DEVICE, 0, start) == 1  # Clang hides that
    own = _parameter_names(cursor) if is_template else []
    inherited = [name for scope in _enclosing_classes(cursor) for name in _parameter_names(scope)]
    template = None if is_template else cursor.specialized_template
    return Function(
        unit=unit,
        source=source,
        symbol=declaration.symbol,
        name=name,
        qualified_name=qualified_name(cursor),
        span=Span(source.path, start, max(extent.end, name_span.end)),
        name_span=name_span,
        result=entities.types.lower(cursor.result_type),
        is_kernel=is_kernel,
        on_device=on_device or is_forced,
        on_host=not on_device or CursorKind.CUDAHOST_ATTR in kinds,
        is_internal=cursor.is_internal,
        is_method=kind != CursorKind.FUNCTION_DECL and not cursor.is_static_method,
        is_virtual=cursor.is_virtual_method or (bool(inherited) and _may_override(cursor, entities)),
        is_special=kind not in (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD) or not name.isidentifier(),
        template_parameters=(*own, *inherited),
        specializes=template.symbol if template is not None else None,
    )


def _may_override(method: Cursor, entities: Entities) -> bool:
    """Clang cannot tell where a class template has a base that depends on its parameters."""
    owner = method.semantic_parent
    if owner is None or all(each.kind != CursorKind.CXX_BASE_SPECIFIER for each in owner.leading_children):
        return False
    name = method.spelling
    heads = (head for source in entities.sources.values() for head in _virtual_heads(source) if name in head)
    return any(re.search(rf"(?<!\w){re.escape(name)}\s*\(", head) for head in heads)


@per_source
def _virtual_heads(source: SourceFile) -> list[str]:
    return re.findall(r"\bvirtual\b[^;{]*", source.skim.code) if "virtual" in source.text else []


def _with_attributes(source: SourceFile, start: int) -> int:
    """Clang leaves out of a function's extent the attributes that come first."""
    lines = source.skim.lines
    position = bisect_right(lines, start, key=lambda line: line.end)
    first = max(lines[position - 1].end if position else 0, start - 200)
    attributes = _LEADING_ATTRIBUTES.match(source.skim.code[first:start][::-1])
    return start - (attributes.end() if attributes else 0)


def template_instances(
    unit: Unit, functions: Iterable[Cursor], entities: Entities
) -> dict[str, list[TemplateArguments]]:
    """Each template's arguments, following the calls that instantiations make in turn."""
    instances: dict[str, list[TemplateArguments]] = {}
    for cursor in all_instantiations(functions, entities):
        pattern = template_chain(cursor)[-1]
        if cursor.symbol in unit.definitions:
            continue
        arguments: TemplateArguments = {}
        if pattern.kind == CursorKind.FUNCTION_TEMPLATE:
            names = _parameter_names(pattern.definition or pattern)
            arguments.update(zip(names, entities.template_arguments(cursor), strict=False))
        for scope in _enclosing_classes(cursor):
            template = scope.specialized_template
            if template is not None and template.kind == CursorKind.CLASS_TEMPLATE:
                arguments.update(zip(_parameter_names(template), entities.template_arguments(scope), strict=False))
        instances.setdefault(pattern.symbol, []).append(arguments)
    return instances
