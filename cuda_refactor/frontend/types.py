"""Lowers Clang's types."""

from collections.abc import Callable
from dataclasses import replace

from clang.cindex import CursorKind
from clang.cindex import TypeKind as Clang

from cuda_refactor.model.types import UNKNOWN_TYPE, Field, Type, TypeKind

from .cursors import ClangType, Cursor

_SIGNED = (Clang.CHAR_S, Clang.SCHAR, Clang.WCHAR, Clang.SHORT, Clang.INT, Clang.LONG, Clang.LONGLONG)
_UNSIGNED = (Clang.CHAR_U, Clang.UCHAR, Clang.CHAR16, Clang.CHAR32, Clang.USHORT, Clang.UINT, Clang.ULONG)
_KINDS = {
    Clang.VOID: TypeKind.VOID,
    Clang.BOOL: TypeKind.BOOL,
    Clang.RECORD: TypeKind.RECORD,
    Clang.POINTER: TypeKind.POINTER,
    **dict.fromkeys((*_SIGNED, *_UNSIGNED, Clang.ULONGLONG, Clang.ENUM), TypeKind.INTEGER),
    **dict.fromkeys((Clang.FLOAT, Clang.DOUBLE, Clang.LONGDOUBLE), TypeKind.FLOAT),
    **dict.fromkeys((Clang.LVALUEREFERENCE, Clang.RVALUEREFERENCE), TypeKind.REFERENCE),
    **dict.fromkeys((Clang.CONSTANTARRAY, Clang.INCOMPLETEARRAY, Clang.DEPENDENTSIZEDARRAY), TypeKind.ARRAY),
}


class TypeTable:
    def __init__(self, has_unseen_base: Callable[[Cursor], bool]) -> None:
        self._has_unseen_base = has_unseen_base
        self._lowered: dict[int | None, Type] = {None: UNKNOWN_TYPE}

    def lower(self, type_: ClangType) -> Type:
        key = type_.identity
        if key not in self._lowered:
            self._lowered[key] = self._lower(type_)
        return self._lowered[key]

    def decayed(self, type_: ClangType) -> Type:
        """libclang gives an array parameter, and whatever is made from it, the type as written and not the pointer."""
        written = self.lower(type_)
        if written.kind is not TypeKind.ARRAY or written.element is None:
            return written
        element = written.element
        names = (_pointer_name(element, name) for name in (element.spelling, element.canonical))
        return Type(TypeKind.POINTER, next(names), next(names), size=8, alignment=8, element=element)

    def _lower(self, type_: ClangType) -> Type:
        canonical = type_.canonical
        clang_kind, name = canonical.kind, canonical.spelling
        kind = _KINDS.get(clang_kind, TypeKind.UNKNOWN)
        if name.startswith("type-parameter-") and name.replace("-", "").isalnum():
            kind = TypeKind.PARAMETER
        if type_.kind in (Clang.TYPEDEF, Clang.ELABORATED) and _is_invalid(type_.declaration):
            kind = TypeKind.UNKNOWN
        spelling = type_.spelling
        if type_.kind == Clang.AUTO or spelling.startswith("__size_t"):
            spelling = name
        lowered = Type(
            kind,
            spelling,
            name,
            signed=(canonical.underlying if clang_kind == Clang.ENUM else canonical).kind in _SIGNED,
            const=canonical.is_const,
            volatile=canonical.is_volatile,
            restrict=kind is TypeKind.POINTER and canonical.is_restrict,
            plain=kind not in (TypeKind.PARAMETER, TypeKind.UNKNOWN),
        )
        if kind in (TypeKind.PARAMETER, TypeKind.UNKNOWN, TypeKind.VOID):
            return lowered
        if canonical.size >= 0:
            lowered = replace(lowered, size=canonical.size, alignment=type_.alignment)
        written = type_ if type_.kind == clang_kind else canonical
        if kind in (TypeKind.POINTER, TypeKind.REFERENCE):
            return replace(lowered, element=self.lower(written.pointee))
        if kind is TypeKind.ARRAY:
            element = self.lower(written.element)
            count = canonical.length if clang_kind == Clang.CONSTANTARRAY else None
            return replace(lowered, element=element, count=count, plain=element.plain)
        return self._record(lowered, canonical) if kind is TypeKind.RECORD else lowered

    def _record(self, lowered: Type, record: ClangType) -> Type:
        declaration = record.declaration
        if lowered.size is None or declaration is None or declaration.is_invalid:
            return replace(lowered, plain=False, size=None, has_destructor=True)
        parts = self._parts(record)
        if self._has_unseen_base(declaration) or any(part.size is None for part in parts):
            return replace(lowered, plain=False, size=None, has_destructor=True, has_allocator=True)
        methods = [method for method in record.methods if not method.is_defaulted]
        has_destructor = any(part.has_destructor for part in parts) or any(
            method.kind == CursorKind.DESTRUCTOR and not _does_nothing(method) for method in methods
        )
        return replace(
            lowered,
            plain=record.is_pod,
            has_destructor=has_destructor,
            has_independent_fields=all(part.has_independent_fields for part in parts) and _are_independent(record),
            has_allocator=any(part.has_allocator for part in parts)
            or any(method.spelling.startswith(("operator new", "operator delete")) for method in methods),
            is_union=declaration.kind == CursorKind.UNION_DECL
            or any(p.is_union and "(anonymous" in p.canonical for p in parts),
            fields=None if any(method.is_virtual_method for method in methods) else self._fields(record),
        )

    def _fields(self, record: ClangType) -> tuple[Field, ...] | None:
        if record.bases or any(member.is_bit_field for member in record.fields):
            return None
        return tuple(Field(each.spelling, each.bit_offset // 8, self._member_type(each.type)) for each in record.fields)

    def _member_type(self, type_: ClangType) -> Type:
        """Stops at a pointer to a record, which may lead back to this one."""
        inner = canonical = type_.canonical
        is_indirect = False
        while (kind := _KINDS.get(inner.kind)) in (TypeKind.POINTER, TypeKind.REFERENCE, TypeKind.ARRAY):
            is_indirect |= kind is not TypeKind.ARRAY
            inner = inner.element if kind is TypeKind.ARRAY else inner.pointee
        if kind is not TypeKind.RECORD or not is_indirect:
            return self.lower(canonical)
        return Type(_KINDS[canonical.kind], canonical.spelling, canonical.spelling, canonical.size, canonical.alignment)

    def _parts(self, record: ClangType) -> list[Type]:
        """Bases and fields, without pointers, which may lead back to the record."""
        parts = []
        for member in (*record.bases, *record.fields):
            type_ = member.type.canonical
            while type_.kind == Clang.CONSTANTARRAY:
                type_ = type_.element
            if type_.kind == Clang.RECORD:
                parts.append(self.lower(type_))
        return parts

    @staticmethod
    def copies_bytes(member: Cursor, record: ClangType) -> bool:
        """Whether a member that the compiler writes for a class runs none of the user's code."""
        if record.is_pod:
            return True
        parts = [part.type.canonical for part in (*record.canonical.bases, *record.canonical.fields)]
        return bool(parts) and all(_is_copied_as_bytes(member, part) for part in parts)


def _is_copied_as_bytes(member: Cursor, part: ClangType) -> bool:
    while part.kind == Clang.CONSTANTARRAY:
        part = part.element
    if part.is_pod:
        return True
    if part.kind != Clang.RECORD or not member.type.parameters:
        return False
    for method in (method for method in part.methods if not method.is_defaulted and method.kind == member.kind):
        taken = [each.pointee.canonical.spelling for each in method.type.parameters[:1]]
        if method.spelling == "operator=" or (method.kind == CursorKind.CONSTRUCTOR and taken == [part.spelling]):
            return False
    return TypeTable.copies_bytes(member, part)


def _pointer_name(element: Type, name: str) -> str:
    name = "const " * element.const + name
    return name.replace("[", " (*)[", 1) if element.kind is TypeKind.ARRAY else f"{name} *"


def _are_independent(record: ClangType) -> bool:
    names = _field_names(record)
    is_tied = any(
        field.is_bit_field or field.is_mutable or _KINDS.get(field.type.canonical.kind) is TypeKind.REFERENCE
        for field in record.fields
    )
    return not is_tied and len(set(names)) == len(names)


def _field_names(record: ClangType) -> list[str]:
    inherited = [name for base in record.bases for name in _field_names(base.type.canonical)]
    return [*inherited, *(field.spelling for field in record.fields if field.spelling.isidentifier())]


def _is_invalid(declaration: Cursor | None) -> bool:
    return declaration is not None and declaration.is_invalid


def _does_nothing(method: Cursor) -> bool:
    definition = method.definition
    if definition is None:
        return False
    parts = [child for child in definition.children if not child.is_attribute]
    return len(parts) == 1 and parts[0].kind == CursorKind.COMPOUND_STMT and not parts[0].children
