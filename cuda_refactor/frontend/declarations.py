"""Finds the user's declarations in a parsed file."""

from clang import cindex
from clang.cindex import Cursor, CursorKind

from cuda_refactor.model.code import Declaration, Function, TemplateArguments
from cuda_refactor.project.source import Span

from . import libclang
from .bodies import lower_body
from .entities import FUNCTION_KINDS, Entities, qualified_name, template_chain

_CLASS_TEMPLATES = (CursorKind.CLASS_TEMPLATE, CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
_CLASSES = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.UNION_DECL, *_CLASS_TEMPLATES)
_SCOPES = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL, CursorKind.FRIEND_DECL)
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


def lower_declarations(root: Cursor, entities: Entities) -> None:
    unit = entities.unit
    pending = [cursor for cursor in root.get_children() if cursor.kind.is_declaration() and entities.owns(cursor)]
    pending.reverse()
    seen = set()
    while pending:
        cursor = pending.pop()
        if cursor in seen or not cursor.kind.is_declaration() or not entities.owns(cursor):
            continue
        seen.add(cursor)
        if cursor.kind in (*_SCOPES, *_CLASSES, CursorKind.ENUM_DECL):
            pending += reversed(list(cursor.get_children()))
        elif cursor.kind in FUNCTION_KINDS and _is_instantiation(cursor):
            entities.callee(cursor)
        elif cursor.kind in FUNCTION_KINDS:
            unit.declarations.append(Declaration(cursor.get_usr(), entities.name_span(cursor)))
            children = list(cursor.get_children())
            if children and any(child.kind == CursorKind.COMPOUND_STMT for child in children):
                unit.functions.append(_function(cursor, children, entities))
        if cursor.kind in (*_NAMED_VALUES, *_CLASSES):
            unit.named_values.append((qualified_name(cursor), entities.extent(cursor)))
    _record_instances(entities)


def _is_instantiation(cursor: Cursor) -> bool:
    """Unlike an explicit specialisation, it ends where its template does."""
    patterns = [template.get_definition() or template for template in template_chain(cursor)[1:]]
    return any(pattern.extent.end == cursor.extent.end for pattern in patterns)


def _parameter_names(template: Cursor) -> list[str]:
    return [libclang.spelling(child) for child in template.get_children() if child.kind in _TEMPLATE_PARAMETERS]


def _enclosing_classes(cursor: Cursor) -> list[Cursor]:
    classes = []
    scope = cursor.semantic_parent
    while scope is not None and scope.kind in _CLASSES:
        classes.append(scope)
        scope = scope.semantic_parent
    return classes


def _function(cursor: Cursor, children: list[Cursor], entities: Entities) -> Function:
    kinds = {child.kind for child in (*children, *cursor.canonical.get_children())}
    is_template = cursor.kind == CursorKind.FUNCTION_TEMPLATE
    kind = libclang.templated_kind(cursor) if is_template else cursor.kind
    name, name_span = libclang.spelling(cursor), entities.name_span(cursor)
    source = entities.unit.sources[name_span.path]
    extent = entities.extent(cursor)
    start = min(extent.start, name_span.start) if extent.path == source.path else name_span.start
    # Clang leaves out of the extent the attributes that come first.
    while (before := source.tokens.before(start)).text.startswith("__") and before.directive < 0:
        start = before.start
    words = {token.text for token in source.tokens.between(start, name_span.start)}
    is_kernel = CursorKind.CUDAGLOBAL_ATTR in kinds or "__global__" in words
    on_device = is_kernel or CursorKind.CUDADEVICE_ATTR in kinds or "__device__" in words
    own = _parameter_names(cursor) if is_template else []
    inherited = [name for scope in _enclosing_classes(cursor) for name in _parameter_names(scope)]
    template = None if is_template else cursor.specialized_template
    function = Function(
        unit=entities.unit,
        source=source,
        symbol=cursor.get_usr(),
        name=name,
        qualified_name=qualified_name(cursor),
        span=Span(source.path, start, max(extent.end, name_span.end)),
        name_span=name_span,
        result=entities.types.lower(cursor.result_type),
        is_kernel=is_kernel,
        on_device=on_device,
        on_host=not on_device or CursorKind.CUDAHOST_ATTR in kinds,
        is_internal=cursor.linkage in (cindex.LinkageKind.INTERNAL, cindex.LinkageKind.UNIQUE_EXTERNAL),
        is_method=kind != CursorKind.FUNCTION_DECL and not cursor.is_static_method(),
        is_virtual=cursor.is_virtual_method(),
        is_special=kind not in (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD) or not name.isidentifier(),
        template_parameters=(*own, *inherited),
        specializes=template.get_usr() if template is not None else None,
    )
    lower_body(function, cursor, entities)
    return function


def _record_instances(entities: Entities) -> None:
    """Notes each template's arguments, following the calls that instantiations make in turn."""
    for cursor in entities.instantiations:  # grows while it is walked
        pattern = template_chain(cursor)[-1]
        if cursor.get_usr() in entities.unit.definitions:
            continue
        arguments: TemplateArguments = {}
        if pattern.kind == CursorKind.FUNCTION_TEMPLATE:
            names = _parameter_names(pattern.get_definition() or pattern)
            arguments.update(zip(names, entities.template_arguments(cursor), strict=False))
        for scope in _enclosing_classes(cursor):
            template = scope.specialized_template
            if template is not None and template.kind == CursorKind.CLASS_TEMPLATE:
                arguments.update(zip(_parameter_names(template), entities.template_arguments(scope), strict=False))
        entities.unit.instances.setdefault(pattern.get_usr(), []).append(arguments)
        pending = list((cursor.get_definition() or cursor).get_children())
        while pending:
            node = pending.pop()
            pending += node.get_children()
            if node.kind in (CursorKind.CALL_EXPR, CursorKind.DECL_REF_EXPR):
                target = node.referenced
                if target is not None and target.kind in FUNCTION_KINDS:
                    entities.callee(target)
