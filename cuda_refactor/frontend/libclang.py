"""libclang's C API. The wrappers of `clang.cindex` check each cursor at each step, which is ten times too slow."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_longlong, c_uint, c_ulong, c_ulonglong, c_void_p
from functools import cache
from typing import Any

from clang import cindex

from cuda_refactor.project.errors import UserError


class RawString(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class Location(ctypes.Structure):
    _fields_ = (("manager", c_void_p), ("options", c_void_p), ("code", c_uint))


class Range(ctypes.Structure):
    _fields_ = (("manager", c_void_p), ("options", c_void_p), ("start", c_uint), ("end", c_uint))


class RangeList(ctypes.Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(Range)))


class UnsavedFile(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("contents", c_char_p), ("length", c_ulong))


class UsageEntry(ctypes.Structure):
    _fields_ = (("kind", c_int), ("amount", c_ulong))


class Usage(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("count", c_uint), ("entries", POINTER(UsageEntry)))


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(cindex.conf.get_filename())
    except (cindex.LibclangError, OSError) as error:
        raise _unusable(error) from error


def _unusable(error: Exception) -> UserError:
    remedy = "pip install 'libclang-ng>=22,<23', or set LIBCLANG_LIBRARY_FILE to a libclang 22"
    return UserError(f"cannot load libclang ({error}): {remedy}")


class Functions:
    """`clang_` functions as attributes, each bound when it is first used. A signature starts with the result."""

    def __init__(self, signatures: dict[str, tuple[Any, ...]]) -> None:
        self._signatures = signatures

    def __getattr__(self, name: str) -> Callable[..., Any]:
        result, *arguments = self._signatures[name]
        try:
            function = _library()["clang_" + name]
        except AttributeError as error:
            raise _unusable(error) from error
        function.restype, function.argtypes = result, arguments
        setattr(self, name, function)
        return function


_DECODER = (None, Location, POINTER(c_void_p), c_void_p, c_void_p, POINTER(c_uint))
_api = Functions(
    {
        "getCString": (c_char_p, RawString),
        "disposeString": (None, RawString),
        "getClangVersion": (RawString,),
        "getFileName": (RawString, c_void_p),
        "getFileLocation": _DECODER,
        "getSpellingLocation": _DECODER,
        "Location_isInSystemHeader": (c_int, Location),
        "EvalResult_getKind": (c_int, c_void_p),
        "EvalResult_getAsLongLong": (c_longlong, c_void_p),
        "EvalResult_getAsUnsigned": (c_ulonglong, c_void_p),
        "EvalResult_isUnsignedInt": (c_uint, c_void_p),
        "EvalResult_dispose": (None, c_void_p),
    }
)
_INTEGER_RESULT = 1


def take_bytes(string: RawString) -> bytes:
    data: bytes = _api.getCString(string) or b""
    _api.disposeString(string)
    return data


def take_integer(result: int | None) -> int | None:
    if not result:
        return None
    value = None
    if _api.EvalResult_getKind(result) == _INTEGER_RESULT:
        is_unsigned = _api.EvalResult_isUnsignedInt(result)
        value = int((_api.EvalResult_getAsUnsigned if is_unsigned else _api.EvalResult_getAsLongLong)(result))
    _api.EvalResult_dispose(result)
    return value


def version() -> str:
    return take_bytes(_api.getClangVersion()).decode()


def resource_dir() -> str:
    return str(cindex.Config.resource_dir)


def file_name(handle: int) -> bytes:
    return take_bytes(_api.getFileName(handle))


def place(location: Location, spelled: bool = False) -> tuple[int, int]:
    """A file handle and an offset. In a macro's body this is the macro's use, unless `spelled`."""
    handle, offset = c_void_p(), c_uint()
    (_api.getSpellingLocation if spelled else _api.getFileLocation)(location, handle, None, None, offset)
    return handle.value or 0, offset.value


def start_of(extent: Range) -> Location:
    return Location(extent.manager, extent.options, extent.start)


def end_of(extent: Range) -> Location:
    return Location(extent.manager, extent.options, extent.end)


def is_in_system_header(location: Location) -> bool:
    return bool(_api.Location_isInSystemHeader(location))
