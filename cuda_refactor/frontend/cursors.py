"""Clang's cursors and types. They are valid as long as their `Translation` is open."""

import ctypes
from ctypes import CFUNCTYPE, c_int, c_longlong, c_uint, c_ulonglong, c_void_p, py_object
from typing import Any

from clang.cindex import CursorKind, LinkageKind, StorageClass, TemplateArgumentKind, TypeKind

from .libclang import Functions, Location, Range, RawString, take_bytes, take_integer

_CURSOR_KINDS = {kind.value: kind for kind in CursorKind}
_TYPE_KINDS = {kind.value: kind for kind in TypeKind}
_OTHER_KIND, _OTHER_TYPE = CursorKind.NOT_IMPLEMENTED, TypeKind.UNEXPOSED
_NO_CURSOR = range(70, 74)
_CONTINUE, _RECURSE = 1, 2
_MEMBERS = {CursorKind.FIELD_DECL.value, CursorKind.CXX_METHOD.value, CursorKind.CONSTRUCTOR.value}
_TEMPLATE_PARAMETERS = (
    CursorKind.TEMPLATE_TYPE_PARAMETER,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TEMPLATE_PARAMETER,
)
_UNARY = ("", "post++", "post--", "++", "--", "&", "*", "+", "-", "~", "!", "__real", "__imag", "__extension__", "")
_BINARY = " .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
_BINARY_OPERATORS = _BINARY.split(" ")


def codes_of(*kinds: CursorKind) -> frozenset[int]:
    """Testing `Cursor.code` against these is several times faster than testing its kind."""
    return frozenset(kind.value for kind in kinds)


class Cursor(ctypes.Structure):
    _fields_ = (("code", c_int), ("extra", c_int), ("node", c_void_p), ("detail", c_void_p), ("unit", c_void_p))
    _children: "list[Cursor] | None" = None
    _extent: Range | None = None

    def __eq__(self, other: object) -> bool:
        """For declarations, which one pointer identifies."""
        return isinstance(other, Cursor) and self.node == other.node and self.code == other.code

    def __hash__(self) -> int:
        return self.node or 0

    @property
    def kind(self) -> CursorKind:
        return _CURSOR_KINDS.get(self.code, _OTHER_KIND)

    @property
    def is_declaration(self) -> bool:
        return bool(self.code < 40 or 600 <= self.code < 700)

    @property
    def is_expression(self) -> bool:
        return bool(100 <= self.code < 200)

    @property
    def is_statement(self) -> bool:
        return bool(200 <= self.code < 350)

    @property
    def is_attribute(self) -> bool:
        return bool(400 <= self.code < 500)

    @property
    def children(self) -> "list[Cursor]":
        if self._children is None:
            self._children = []
            _api.visitChildren(self, _collect_child, self._children)
        return self._children

    def descendants(self, codes: frozenset[int]) -> "tuple[list[Cursor], int]":
        """Those with these codes, parents first, and the count of all. Many times faster than going by `children`."""
        found: list[Cursor] = []
        count = 0

        def visit(cursor: Cursor) -> int:
            nonlocal count
            count += 1
            if cursor.code in codes:
                found.append(cursor)
            return _RECURSE

        _api.visitChildren(self, ctypes.cast(_CursorVisitor(visit), _ChildVisitor), None)
        return found, count

    @property
    def leading_children(self) -> "list[Cursor]":
        """Up to the first method or field, of which a class template can have thousands."""
        found: list[Cursor] = []
        _api.visitChildren(self, _collect_until_member, found)
        return found

    @property
    def extent(self) -> Range:
        if self._extent is None:
            self._extent = _api.getCursorExtent(self)
        return self._extent

    def has_extent_of(self, other: "Cursor") -> bool:
        mine, theirs = self.extent, other.extent
        return bool(mine.start == theirs.start and mine.end == theirs.end)

    @property
    def location(self) -> Location:
        location: Location = _api.getCursorLocation(self)
        return location

    @property
    def spelling(self) -> str:
        """As byte text, like `SourceFile.text`."""
        return take_bytes(_api.getCursorSpelling(self)).decode("latin-1")

    @property
    def symbol(self) -> str:
        return take_bytes(_api.getCursorUSR(self)).decode("latin-1")

    @property
    def type(self) -> "ClangType":
        type_: ClangType = _api.getCursorType(self)
        return type_

    @property
    def result_type(self) -> "ClangType":
        return _type(_api.getCursorResultType(self))

    @property
    def referenced(self) -> "Cursor | None":
        return _optional(_api.getCursorReferenced(self))

    @property
    def definition(self) -> "Cursor | None":
        return _optional(_api.getCursorDefinition(self))

    @property
    def canonical(self) -> "Cursor":
        return _optional(_api.getCanonicalCursor(self)) or self

    @property
    def semantic_parent(self) -> "Cursor | None":
        return _optional(_api.getCursorSemanticParent(self))

    @property
    def lexical_parent(self) -> "Cursor | None":
        return _optional(_api.getCursorLexicalParent(self))

    @property
    def specialized_template(self) -> "Cursor | None":
        return _optional(_api.getSpecializedCursorTemplate(self))

    @property
    def initialiser(self) -> "Cursor | None":
        return _optional(_api.Cursor_getVarDeclInitializer(self))

    @property
    def parameters(self) -> "list[Cursor]":
        return [child for child in self.children if child.kind == CursorKind.PARM_DECL]

    @property
    def attributes(self) -> "list[Cursor]":
        return [child for child in self.children if child.is_attribute] if _api.Cursor_hasAttrs(self) else []

    @property
    def overloads(self) -> "list[Cursor]":
        found = (_optional(_api.getOverloadedDecl(self, index)) for index in range(_api.getNumOverloadedDecls(self)))
        return [cursor for cursor in found if cursor is not None]

    @property
    def templated_kind(self) -> CursorKind:
        return _CURSOR_KINDS.get(_api.getTemplateCursorKind(self), CursorKind.NOT_IMPLEMENTED)

    @property
    def template_arguments(self) -> "list[ClangType | int | None]":
        arguments: list[ClangType | int | None] = []
        for position in range(_api.Cursor_getNumTemplateArguments(self)):
            kind = _api.Cursor_getTemplateArgumentKind(self, position)
            if kind == TemplateArgumentKind.TYPE.value:
                arguments.append(_api.Cursor_getTemplateArgumentType(self, position))
            elif kind == TemplateArgumentKind.INTEGRAL.value:
                arguments.append(self._integer_argument(position))
            else:
                arguments.append(None)
        return arguments

    def _integer_argument(self, position: int) -> int | None:
        """libclang extends the top bit as a sign whatever the type, which makes `true` -1."""
        value = int(_api.Cursor_getTemplateArgumentValue(self, position))
        if value >= 0:
            return value
        template = self.specialized_template
        if template is None or template.kind is CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION:
            return None
        parameters = [each for each in template.children if each.kind in _TEMPLATE_PARAMETERS]
        code = parameters[position].type.canonical.code if position < len(parameters) else 0
        if TypeKind.BOOL.value <= code <= TypeKind.UINT128.value:
            return int(_api.Cursor_getTemplateArgumentUnsignedValue(self, position))
        return value if TypeKind.CHAR_S.value <= code <= TypeKind.INT128.value else None

    @property
    def unary_operator(self) -> str:
        return _UNARY[int(_api.getCursorUnaryOperatorKind(self))]

    @property
    def binary_operator(self) -> str:
        return _BINARY_OPERATORS[int(_api.getCursorBinaryOperatorKind(self))]

    def evaluate(self) -> int | None:
        """The value of a constant integer expression or variable."""
        return take_integer(_api.Cursor_Evaluate(self))

    def enumerator_value(self) -> int | None:
        """In a template Clang leaves each enumerator at zero, so a zero is worked out again from the text."""
        underlying = self.type.canonical
        underlying = underlying.underlying if underlying.kind is TypeKind.ENUM else underlying
        is_unsigned = TypeKind.BOOL.value <= underlying.code <= TypeKind.UINT128.value
        value = int((_api.getEnumConstantDeclUnsignedValue if is_unsigned else _api.getEnumConstantDeclValue)(self))
        if value or self.semantic_parent is None:
            return value
        if initialisers := [child for child in self.children if child.kind.is_expression]:
            return initialisers[0].evaluate()
        first = next(child for child in self.semantic_parent.children if child.kind is self.kind)
        return 0 if first == self else None

    @property
    def is_extern(self) -> bool:
        return bool(_api.Cursor_getStorageClass(self) == StorageClass.EXTERN.value)

    @property
    def is_static(self) -> bool:
        return bool(_api.Cursor_getStorageClass(self) == StorageClass.STATIC.value)

    @property
    def is_internal(self) -> bool:
        return _api.getCursorLinkage(self) in (LinkageKind.INTERNAL.value, LinkageKind.UNIQUE_EXTERNAL.value)

    def has_attribute(self, kind: CursorKind) -> bool:
        return any(attribute.kind is kind for attribute in self.attributes)

    is_invalid = property(lambda self: bool(_api.isInvalidDeclaration(self)))
    is_scoped_enum = property(lambda self: bool(_api.EnumDecl_isScoped(self)))
    is_bit_field = property(lambda self: bool(_api.Cursor_isBitField(self)))
    is_mutable = property(lambda self: bool(_api.CXXField_isMutable(self)))
    bit_offset = property(lambda self: int(_api.Cursor_getOffsetOfField(self)))
    is_static_method = property(lambda self: bool(_api.CXXMethod_isStatic(self)))
    is_const_method = property(lambda self: bool(_api.CXXMethod_isConst(self)))
    is_virtual_method = property(lambda self: bool(_api.CXXMethod_isVirtual(self)))
    is_defaulted = property(lambda self: bool(_api.CXXMethod_isDefaulted(self)))
    is_default_constructor = property(lambda self: bool(_api.CXXConstructor_isDefaultConstructor(self)))


class ClangType(ctypes.Structure):
    _fields_ = (("code", c_int), ("identity", c_void_p), ("unit", c_void_p))

    @property
    def kind(self) -> TypeKind:
        return _TYPE_KINDS.get(self.code, _OTHER_TYPE)

    @property
    def spelling(self) -> str:
        """Without top-level qualifiers."""
        return take_bytes(_api.getTypeSpelling(_api.getUnqualifiedType(self))).decode("latin-1") if self.code else ""

    @property
    def canonical(self) -> "ClangType":
        return _type(_api.getCanonicalType(self))

    @property
    def pointee(self) -> "ClangType":
        return _type(_api.getPointeeType(self))

    @property
    def element(self) -> "ClangType":
        return _type(_api.getArrayElementType(self))

    @property
    def underlying(self) -> "ClangType":
        """Of an enumeration."""
        declaration = self.declaration
        return _type(_api.getEnumDeclIntegerType(declaration)).canonical if declaration is not None else self

    @property
    def declaration(self) -> Cursor | None:
        return _optional(_api.getTypeDeclaration(self))

    @property
    def parameters(self) -> "list[ClangType]":
        return [_api.getArgType(self, position) for position in range(_api.getNumArgTypes(self))]

    size = property(lambda self: int(_api.Type_getSizeOf(self)))
    alignment = property(lambda self: int(_api.Type_getAlignOf(self)))
    length = property(lambda self: int(_api.getArraySize(self)))
    is_const = property(lambda self: bool(_api.isConstQualifiedType(self)))
    is_volatile = property(lambda self: bool(_api.isVolatileQualifiedType(self)))
    is_restrict = property(lambda self: bool(_api.isRestrictQualifiedType(self)))
    is_pod = property(lambda self: bool(_api.isPODType(self)))
    fields = property(lambda self: _members(_api.Type_visitFields, self))
    bases = property(lambda self: _members(_api.visitCXXBaseClasses, self))
    methods = property(lambda self: _members(_api.visitCXXMethods, self))


def _optional(cursor: Cursor) -> Cursor | None:
    return None if cursor.code in _NO_CURSOR else cursor


def _type(type_: ClangType) -> ClangType:
    return type_


def _members(visit: Any, record: ClangType) -> list[Cursor]:
    found: list[Cursor] = []
    visit(record, _collect_member, found)
    return found


def root_cursor(handle: int) -> Cursor:
    cursor: Cursor = _api.getTranslationUnitCursor(handle)
    return cursor


_ChildVisitor = CFUNCTYPE(c_int, Cursor, Cursor, py_object)
_CursorVisitor = CFUNCTYPE(c_int, Cursor)
"""Leaves out the further arguments, which ctypes would copy for each cursor."""
_MemberVisitor = CFUNCTYPE(c_int, Cursor, py_object)
_collect_child = _ChildVisitor(lambda child, _, found: found.append(child) or _CONTINUE)
_collect_until_member = _ChildVisitor(lambda child, _, found: found.append(child) or child.code not in _MEMBERS)
_collect_member = _MemberVisitor(lambda member, found: found.append(member) or _CONTINUE)


def _alike(names: str, *signature: Any) -> dict[str, tuple[Any, ...]]:
    return dict.fromkeys(names.split(), signature)


_api: Functions = Functions(
    {
        "getTranslationUnitCursor": (Cursor, c_void_p),
        "visitChildren": (c_uint, Cursor, _ChildVisitor, py_object),
        "getCursorExtent": (Range, Cursor),
        "getCursorLocation": (Location, Cursor),
        "getOverloadedDecl": (Cursor, Cursor, c_uint),
        "Cursor_Evaluate": (c_void_p, Cursor),
        "getEnumConstantDeclValue": (c_longlong, Cursor),
        "getEnumConstantDeclUnsignedValue": (c_ulonglong, Cursor),
        "Cursor_getTemplateArgumentKind": (c_int, Cursor, c_uint),
        "Cursor_getTemplateArgumentType": (ClangType, Cursor, c_uint),
        "Cursor_getTemplateArgumentValue": (c_longlong, Cursor, c_uint),
        "Cursor_getTemplateArgumentUnsignedValue": (c_ulonglong, Cursor, c_uint),
        "getTypeSpelling": (RawString, ClangType),
        "getTypeDeclaration": (Cursor, ClangType),
        "getArgType": (ClangType, ClangType, c_uint),
        **_alike("getCursorSpelling getCursorUSR", RawString, Cursor),
        **_alike("getCursorType getCursorResultType getEnumDeclIntegerType", ClangType, Cursor),
        **_alike("getCursorReferenced getCursorDefinition getCanonicalCursor getCursorSemanticParent", Cursor, Cursor),
        **_alike("getCursorLexicalParent getSpecializedCursorTemplate Cursor_getVarDeclInitializer", Cursor, Cursor),
        **_alike("getNumOverloadedDecls getTemplateCursorKind Cursor_getNumTemplateArguments", c_int, Cursor),
        **_alike("getCursorUnaryOperatorKind getCursorBinaryOperatorKind getCursorLinkage", c_int, Cursor),
        **_alike("Cursor_getStorageClass Cursor_hasAttrs isInvalidDeclaration EnumDecl_isScoped", c_int, Cursor),
        **_alike("Cursor_isBitField CXXMethod_isStatic CXXMethod_isConst CXXMethod_isVirtual", c_int, Cursor),
        **_alike("Cursor_getOffsetOfField", c_longlong, Cursor),
        **_alike("CXXField_isMutable CXXMethod_isDefaulted CXXConstructor_isDefaultConstructor", c_int, Cursor),
        **_alike("getUnqualifiedType getCanonicalType getPointeeType getArrayElementType", ClangType, ClangType),
        **_alike("Type_getSizeOf Type_getAlignOf getArraySize", c_longlong, ClangType),
        **_alike("getNumArgTypes isPODType", c_int, ClangType),
        **_alike("isConstQualifiedType isVolatileQualifiedType isRestrictQualifiedType", c_int, ClangType),
        **_alike("Type_visitFields visitCXXBaseClasses visitCXXMethods", c_uint, ClangType, _MemberVisitor, py_object),
    }
)
