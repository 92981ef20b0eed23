"""Lowers Clang's types."""

from dataclasses import replace

from clang import cindex
from clang.cindex import Cursor, CursorKind
from clang.cindex import TypeKind as Clang

from cuda_refactor.model.types import UNKNOWN_TYPE, Type, TypeKind

from . import libclang

_SIGNED = (Clang.CHAR_S, Clang.SCHAR, Clang.WCHAR, Clang.SHORT, Clang.INT, Clang.LONG, Clang.LONGLONG, Clang.ENUM)
_UNSIGNED = (Clang.CHAR_U, Clang.UCHAR, Clang.CHAR16, Clang.CHAR32, Clang.USHORT, Clang.UINT, Clang.ULONG)
_KINDS = {
    Clang.VOID: TypeKind.VOID,
    Clang.BOOL: TypeKind.BOOL,
    Clang.RECORD: TypeKind.RECORD,
    Clang.POINTER: TypeKind.POINTER,
    **dict.fromkeys((*_SIGNED, *_UNSIGNED, Clang.ULONGLONG), TypeKind.INTEGER),
    **dict.fromkeys((Clang.FLOAT, Clang.DOUBLE, Clang.LONGDOUBLE), TypeKind.FLOAT),
    **dict.fromkeys((Clang.LVALUEREFERENCE, Clang.RVALUEREFERENCE), TypeKind.REFERENCE),
    **dict.fromkeys((Clang.CONSTANTARRAY, Clang.INCOMPLETEARRAY, Clang.DEPENDENTSIZEDARRAY), TypeKind.ARRAY),
}


def _kind(type_: cindex.Type) -> Clang:
    try:
        return type_.kind
    except ValueError:  # a kind newer than the bindings
        return Clang.UNEXPOSED


class TypeTable:
    def __init__(self) -> None:
        self._lowered: dict[int | None, Type] = {None: UNKNOWN_TYPE}

    def lower(self, type_: cindex.Type) -> Type:
        key = type_.data[0]
        if key not in self._lowered:
            self._lowered[key] = self._lower(type_)
        return self._lowered[key]

    def _lower(self, type_: cindex.Type) -> Type:
        canonical = type_.get_canonical()
        clang_kind, name = _kind(canonical), libclang.type_spelling(canonical)
        kind = _KINDS.get(clang_kind, TypeKind.UNKNOWN)
        if name.startswith("type-parameter-") and name.replace("-", "").isalnum():
            kind = TypeKind.PARAMETER
        if _kind(type_) in (Clang.TYPEDEF, Clang.ELABORATED) and libclang.is_invalid(type_.get_declaration()):
            kind = TypeKind.UNKNOWN
        spelling = libclang.type_spelling(type_)
        if _kind(type_) == Clang.AUTO or spelling.startswith("__size_t"):
            spelling = name
        lowered = Type(
            kind,
            spelling,
            name,
            signed=clang_kind in _SIGNED,
            const=canonical.is_const_qualified(),
            volatile=canonical.is_volatile_qualified(),
            plain=kind not in (TypeKind.PARAMETER, TypeKind.UNKNOWN),
        )
        if kind in (TypeKind.PARAMETER, TypeKind.UNKNOWN, TypeKind.VOID):
            return lowered
        if canonical.get_size() >= 0:
            lowered = replace(lowered, size=canonical.get_size(), alignment=type_.get_align())
        written = type_ if _kind(type_) == clang_kind else canonical
        if kind in (TypeKind.POINTER, TypeKind.REFERENCE):
            return replace(lowered, element=self.lower(written.get_pointee()))
        if kind is TypeKind.ARRAY:
            element = self.lower(written.get_array_element_type())
            count = canonical.get_array_size() if clang_kind == Clang.CONSTANTARRAY else None
            return replace(lowered, element=element, count=count, plain=element.plain)
        return self._record(lowered, canonical) if kind is TypeKind.RECORD else lowered

    def _record(self, lowered: Type, record: cindex.Type) -> Type:
        declaration = record.get_declaration()
        if lowered.size is None or libclang.is_invalid(declaration):
            return replace(lowered, plain=False, size=None, has_destructor=True)
        parts = self._parts(record)
        methods = [method for method in record.get_methods() if not method.is_default_method()]
        has_destructor = any(part.has_destructor for part in parts) or any(
            method.kind == CursorKind.DESTRUCTOR and not _does_nothing(method) for method in methods
        )
        constructs = any(
            method.is_virtual_method() or (method.is_default_constructor() and not _does_nothing(method))
            for method in methods
        )
        initialises = not record.is_pod() and any(
            (child.kind.is_expression() and not field.is_bitfield() and field.type.get_array_size() < 0)
            or child.kind == CursorKind.INIT_LIST_EXPR
            for field in record.get_fields()
            for child in field.get_children()
        )
        has_references = any(_KINDS.get(_kind(field.type)) is TypeKind.REFERENCE for field in record.get_fields())
        return replace(
            lowered,
            plain=not (has_destructor or constructs or initialises or has_references)
            and all(part.plain for part in parts),
            has_destructor=has_destructor,
            has_allocator=any(part.has_allocator for part in parts)
            or any(method.spelling.startswith(("operator new", "operator delete")) for method in methods),
            is_union=declaration.kind == CursorKind.UNION_DECL
            or any(p.is_union and "(anonymous" in p.canonical for p in parts),
        )

    def _parts(self, record: cindex.Type) -> list[Type]:
        """Bases and fields, without pointers, which may lead back to the record."""
        parts = []
        for member in (*record.get_bases(), *record.get_fields()):
            type_ = member.type.get_canonical()
            while _kind(type_) == Clang.CONSTANTARRAY:
                type_ = type_.get_array_element_type()
            if _kind(type_) == Clang.RECORD:
                parts.append(self.lower(type_))
        return parts

    @staticmethod
    def copies_bytes(record: cindex.Type) -> bool:
        """Whether the members that the compiler writes for a class run none of the user's code."""
        if record.is_pod():
            return True
        members = (*record.get_canonical().get_bases(), *record.get_canonical().get_fields())
        return bool(members) and all(member.type.is_pod() for member in members)


def _does_nothing(method: Cursor) -> bool:
    definition = method.get_definition()
    if definition is None:
        return False
    parts = [child for child in definition.get_children() if not child.kind.is_attribute()]
    return len(parts) == 1 and parts[0].kind == CursorKind.COMPOUND_STMT and not list(parts[0].get_children())
