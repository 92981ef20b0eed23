"""One run of Clang, and what it knows apart from cursors."""

import os
import signal
import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from ctypes import CDLL, CFUNCTYPE, POINTER, c_char_p, c_int, c_uint, c_void_p, py_object
from functools import cache, cached_property
from typing import NamedTuple

from cuda_refactor.model.code import Problem
from cuda_refactor.project.resources import peak_bytes
from cuda_refactor.project.source import Span

from .cursors import Cursor, root_cursor
from .libclang import (
    Functions,
    Location,
    RangeList,
    RawString,
    UnsavedFile,
    Usage,
    end_of,
    file_name,
    place,
    start_of,
    take_bytes,
)

_PREPROCESSING_RECORD, _INCOMPLETE, _FOR_SAVING, _SKIP_BODIES, _KEEP_GOING = 0x01, 0x02, 0x10, 0x40, 0x200
CHECKING = _KEEP_GOING | _PREPROCESSING_RECORD
READING = CHECKING | _INCOMPLETE
"""Leaves out the last pass, which looks through every device function of the toolkit for calls to the host."""
PRECOMPILING_PROJECT = READING | _FOR_SAVING
PRECOMPILING = _INCOMPLETE | _FOR_SAVING | _SKIP_BODIES
"""A library's functions are never lowered. Clang keeps the bodies that constants and `auto` need."""
_ERROR = 3
_LARGE_BYTES = 50 << 20
_ROOMY_BYTES = 450 << 20
"""A smaller process keeps its free pages: getting them anew takes a third of a parse on precompiled Thrust."""
_FIRST_PRECOMPILED_CODE = 1 << 30
"""Clang numbers the places in precompiled headers downwards from 2 ** 31."""
_InclusionVisitor = CFUNCTYPE(None, c_void_p, c_void_p, c_uint, py_object)
_collect_inclusion = _InclusionVisitor(lambda file, _stack, _depth, found: found.append(file))
_api = Functions(
    {
        "createIndex": (c_void_p, c_int, c_int),
        "toggleCrashRecovery": (None, c_uint),
        "parseTranslationUnit": (c_void_p, c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_uint, c_uint),
        "saveTranslationUnit": (c_int, c_void_p, c_char_p, c_uint),
        "disposeTranslationUnit": (None, c_void_p),
        "getCXTUResourceUsage": (Usage, c_void_p),
        "disposeCXTUResourceUsage": (None, Usage),
        "getNumDiagnostics": (c_uint, c_void_p),
        "getDiagnostic": (c_void_p, c_void_p, c_uint),
        "getDiagnosticSeverity": (c_int, c_void_p),
        "getDiagnosticLocation": (Location, c_void_p),
        "getDiagnosticSpelling": (RawString, c_void_p),
        "getAllSkippedRanges": (POINTER(RangeList), c_void_p),
        "disposeSourceRangeList": (None, POINTER(RangeList)),
        "getInclusions": (None, c_void_p, _InclusionVisitor, py_object),
    }
)


@cache
def _index() -> int:
    """Hides the declarations of precompiled headers from visitors."""
    index = int(_api.createIndex(True, False))
    _api.toggleCrashRecovery(False)  # it would go on with damaged memory; a worker that dies is replaced
    return index


class Record(NamedTuple):
    """What a parse found that a precompiled header does not keep."""

    errors: list[Problem]
    inactive: list[Span]
    included_files: Counter[str]


class Translation:
    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._dispose = weakref.finalize(self, _api.disposeTranslationUnit, handle)
        self._dispose.atexit = False
        self._paths = {0: ""}
        self.hides_instantiations = False
        """Some lie in a precompiled header, so `root` does not list them."""

    @classmethod
    def parse(cls, path: str, arguments: Sequence[str], texts: Mapping[str, str], options: int) -> "Translation | None":
        """`texts` stand in for files. None if Clang gives up, as it does on a stale precompiled header."""
        words = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
        files = [UnsavedFile(os.fsencode(name), text.encode("latin-1"), len(text)) for name, text in texts.items()]
        unsaved = (UnsavedFile * len(files))(*files)
        handle = _api.parseTranslationUnit(_index(), os.fsencode(path), words, len(words), unsaved, len(files), options)
        return cls(handle) if handle else None

    def close(self) -> None:
        is_large = self.is_open and self.size > _LARGE_BYTES
        self._dispose()
        # glibc would keep the memory, mostly in pieces too small to reuse
        if is_large and sys.platform == "linux" and peak_bytes() > _ROOMY_BYTES:
            getattr(CDLL(None), "malloc_trim", int)(0)

    @property
    def is_open(self) -> bool:
        return self._dispose.alive

    @cached_property
    def root(self) -> Cursor:
        return root_cursor(self._handle)

    @property
    def size(self) -> int:
        """The bytes that Clang holds for it. Precompiled headers count, as each parse maps them anew."""
        usage = _api.getCXTUResourceUsage(self._handle)
        total: int = sum(entry.amount for entry in usage.entries[: usage.count])
        _api.disposeCXTUResourceUsage(usage)
        return total

    def save(self, path: str) -> bool:
        """In a child process, as LLVM aborts when a write fails, for instance on a full disk."""
        save, name = _api.saveTranslationUnit, os.fsencode(path)
        if sys.platform == "win32":
            return not save(self._handle, name, 0)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
            child = os.fork()
        if not child:
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                signal.signal(signal.SIGABRT, signal.SIG_DFL)
                os._exit(save(self._handle, name, 0))
            finally:
                os._exit(1)
        return not os.waitpid(child, 0)[1]

    @cached_property
    def errors(self) -> list[Problem]:
        diagnostics = (_api.getDiagnostic(self._handle, index) for index in range(_api.getNumDiagnostics(self._handle)))
        errors = []
        for each in (each for each in diagnostics if _api.getDiagnosticSeverity(each) >= _ERROR):
            location, message = _api.getDiagnosticLocation(each), take_bytes(_api.getDiagnosticSpelling(each))
            errors.append(Problem(self._span(location, location), message.decode(errors="replace")))
        return errors

    @cached_property
    def inactive(self) -> list[Span]:
        """Outside precompiled headers."""
        listed = _api.getAllSkippedRanges(self._handle)
        ranges = listed.contents.ranges[: listed.contents.count]
        found = [self._span(start_of(item), end_of(item)) for item in ranges if item.start < _FIRST_PRECOMPILED_CODE]
        _api.disposeSourceRangeList(listed)
        return found

    @cached_property
    def included_files(self) -> Counter[str]:
        """With how often each was read."""
        found: list[int] = []
        _api.getInclusions(self._handle, _collect_inclusion, found)
        return Counter({os.fsdecode(file_name(handle)): count for handle, count in Counter(found).items()})

    def _span(self, start: Location, end: Location) -> Span:
        handle, offset = place(start)
        if handle not in self._paths:
            self._paths[handle] = os.path.realpath(os.fsdecode(file_name(handle)))
        return Span(self._paths[handle], offset, place(end)[1])

    def record(self, without: str) -> Record:
        files = Counter({file: count for file, count in self.included_files.items() if file != without})
        return Record(self.errors, self.inactive, files)

    def prepend(self, declarations: list[Cursor], record: Record) -> None:
        """Makes what a precompiled header holds count as a part of this parse."""
        self.root.children[:0] = declarations
        self.errors[:0] = record.errors
        self.inactive[:0] = record.inactive
        self.included_files.update(record.included_files)
