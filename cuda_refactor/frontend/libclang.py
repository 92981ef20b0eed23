"""libclang's C API where `clang.cindex` lacks a call, or is too slow for one made on every node."""

import ctypes
from ctypes import POINTER, byref, c_int, c_longlong, c_uint, c_void_p
from functools import cache
from typing import Any

from clang import cindex
from clang.cindex import Cursor, SourceLocation, SourceRange, TranslationUnit

from cuda_refactor.project.errors import UserError

_INTEGER_RESULT = 1


class _RangeList(ctypes.Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(SourceRange)))


_LOCATION = [SourceLocation, POINTER(c_void_p), c_void_p, c_void_p, POINTER(c_uint)]
_SIGNATURES: dict[str, tuple[list[Any], Any]] = {
    "clang_getFileLocation": (_LOCATION, None),
    "clang_getSpellingLocation": (_LOCATION, None),
    "clang_getFileName": ([c_void_p], cindex._CXString),
    "clang_getCString": ([cindex._CXString], ctypes.c_char_p),
    "clang_getClangVersion": ([], cindex._CXString),
    "clang_getCursorSpelling": ([Cursor], cindex._CXString),
    "clang_getTypeSpelling": ([cindex.Type], cindex._CXString),
    "clang_getDiagnosticSpelling": ([c_void_p], cindex._CXString),
    "clang_getAllSkippedRanges": ([c_void_p], POINTER(_RangeList)),
    "clang_disposeSourceRangeList": ([POINTER(_RangeList)], None),
    "clang_Cursor_Evaluate": ([Cursor], c_void_p),
    "clang_EvalResult_getKind": ([c_void_p], c_int),
    "clang_EvalResult_getAsLongLong": ([c_void_p], c_longlong),
    "clang_EvalResult_isUnsignedInt": ([c_void_p], c_uint),
    "clang_EvalResult_dispose": ([c_void_p], None),
    "clang_getCursorUnaryOperatorKind": ([Cursor], c_int),
    "clang_getCursorBinaryOperatorKind": ([Cursor], c_int),
    "clang_Cursor_getVarDeclInitializer": ([Cursor], Cursor),
    "clang_isInvalidDeclaration": ([Cursor], c_uint),
    "clang_getNumOverloadedDecls": ([Cursor], c_uint),
    "clang_getOverloadedDecl": ([Cursor, c_uint], Cursor),
    "clang_getTemplateCursorKind": ([Cursor], c_int),
    "clang_getUnqualifiedType": ([cindex.Type], cindex.Type),
}
_UNARY = ("", "post++", "post--", "++", "--", "&", "*", "+", "-", "~", "!", "__real", "__imag", "__extension__", "")
_BINARY = " .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
_BINARY_OPERATORS = _BINARY.split(" ")


@cache
def _api() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(cindex.conf.lib._name)
        for name, (arguments, result) in _SIGNATURES.items():
            function = getattr(library, name)
            function.argtypes, function.restype = arguments, result
    except (cindex.LibclangError, OSError, AttributeError) as error:
        remedy = "pip install 'libclang-ng>=22,<23', or set LIBCLANG_LIBRARY_FILE to a libclang 22"
        raise UserError(f"cannot load libclang ({error}): {remedy}") from error
    return library


def _bytes(string: Any) -> bytes:
    return bytes(_api().clang_getCString(string) or b"")


def version() -> str:
    return _bytes(_api().clang_getClangVersion()).decode()


def spelling(cursor: Cursor) -> str:
    """As byte text, like `SourceFile.text`."""
    return _bytes(_api().clang_getCursorSpelling(cursor)).decode("latin-1")


def type_spelling(type_: cindex.Type) -> str:
    return _bytes(_api().clang_getTypeSpelling(_api().clang_getUnqualifiedType(type_))).decode("latin-1")


def diagnostic_text(diagnostic: cindex.Diagnostic) -> str:
    return _bytes(_api().clang_getDiagnosticSpelling(diagnostic.ptr)).decode(errors="replace")


def file_name(handle: int) -> bytes:
    return _bytes(_api().clang_getFileName(handle))


def place(location: SourceLocation, spelled: bool = False) -> tuple[int, int]:
    """A file handle and an offset. In a macro's body this is the macro's use, unless `spelled`."""
    handle, offset = c_void_p(), c_uint()
    locate = _api().clang_getSpellingLocation if spelled else _api().clang_getFileLocation
    locate(location, byref(handle), None, None, byref(offset))
    return handle.value or 0, offset.value


def skipped_ranges(unit: TranslationUnit) -> list[tuple[int, int, int]]:
    ranges = _api().clang_getAllSkippedRanges(unit.obj)
    found = [(*place(item.start), place(item.end)[1]) for item in ranges.contents.ranges[: ranges.contents.count]]
    _api().clang_disposeSourceRangeList(ranges)
    return found


def evaluate(cursor: Cursor) -> int | None:
    """The value of a constant integer expression or variable."""
    result = _api().clang_Cursor_Evaluate(cursor)
    if not result:
        return None
    value = None
    if _api().clang_EvalResult_getKind(result) == _INTEGER_RESULT:
        value = int(_api().clang_EvalResult_getAsLongLong(result))
        if _api().clang_EvalResult_isUnsignedInt(result):
            value %= 1 << 64
    _api().clang_EvalResult_dispose(result)
    return value


def unary_operator(cursor: Cursor) -> str:
    return _UNARY[int(_api().clang_getCursorUnaryOperatorKind(cursor))]


def binary_operator(cursor: Cursor) -> str:
    return _BINARY_OPERATORS[int(_api().clang_getCursorBinaryOperatorKind(cursor))]


def initialiser(variable: Cursor) -> Cursor | None:
    return Cursor.from_cursor_result(_api().clang_Cursor_getVarDeclInitializer(variable), variable)


def is_invalid(declaration: Cursor) -> bool:
    return bool(_api().clang_isInvalidDeclaration(declaration))


def overloads(reference: Cursor) -> list[Cursor]:
    count = _api().clang_getNumOverloadedDecls(reference)
    found = (Cursor.from_cursor_result(_api().clang_getOverloadedDecl(reference, i), reference) for i in range(count))
    return [cursor for cursor in found if cursor is not None]


def templated_kind(template: Cursor) -> cindex.CursorKind:
    return cindex.CursorKind.from_id(_api().clang_getTemplateCursorKind(template))
