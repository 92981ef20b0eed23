"""Lowers what expressions refer to: files, types, variables and callees."""

import os
import re
import sys
from dataclasses import replace

from clang.cindex import CursorKind, TypeKind

from cuda_refactor.model.types import UNKNOWN_TYPE, Callee, Storage, Type, Variable
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree

from . import libclang
from .arguments import STUBS
from .cursors import ClangType, Cursor
from .dialect import MASK
from .libclang import Location
from .types import TypeTable

_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)")
FUNCTION_KINDS = (
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.DESTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
)
VARIABLE_KINDS = (
    CursorKind.VAR_DECL,
    CursorKind.PARM_DECL,
    CursorKind.ENUM_CONSTANT_DECL,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
)
_ARRAY_VALUES = (CursorKind.INIT_LIST_EXPR, CursorKind.STRING_LITERAL, CursorKind.CALL_EXPR, CursorKind.UNEXPOSED_EXPR)
_SYSTEM_FOLDERS = ("/usr/include/", "/usr/lib/", "/usr/local/cuda", str(STUBS.resolve()))
_FIRST_MACRO_CODE = 1 << 31


def qualified_name(cursor: Cursor) -> str:
    parts = [cursor.spelling]
    scope = cursor.semantic_parent
    while scope is not None and scope.kind != CursorKind.TRANSLATION_UNIT and scope.kind not in FUNCTION_KINDS:
        name = scope.spelling
        if name.isidentifier() and (scope.kind != CursorKind.ENUM_DECL or scope.is_scoped_enum):
            parts.append(name)
        scope = scope.semantic_parent
    return "::".join(reversed(parts))


def template_chain(cursor: Cursor) -> list[Cursor]:
    """A function, then each template that it is made from."""
    chain = [cursor]
    while (template := chain[-1].specialized_template) is not None and template not in chain:
        chain.append(template)
    return chain


def is_in_a_function(variable: Cursor) -> bool:
    scope = variable.lexical_parent
    while scope is not None and scope.kind == CursorKind.ENUM_DECL:
        scope = scope.lexical_parent
    return scope is not None and scope.kind in FUNCTION_KINDS


def _is_pointer_in_disguise(variable: Cursor) -> bool:
    """A parameter, or a variable that `auto` or `decltype` gives the type of one. No array is set from a pointer."""
    if variable.kind != CursorKind.VAR_DECL:
        return variable.kind is CursorKind.PARM_DECL
    value = variable.initialiser
    while value is not None and value.kind == CursorKind.UNEXPOSED_EXPR and len(value.children) == 1:
        value = value.children[0]
    return value is not None and value.kind not in _ARRAY_VALUES


class Entities:
    def __init__(self, sources: dict[str, SourceFile], tree: Tree) -> None:
        self.sources = sources
        self.tree = tree
        self.types = TypeTable(self._has_unseen_base)
        self.instantiated_here: list[Cursor] = []
        """Explicit instantiations, and variables at file scope, whose initialisers can name further ones."""
        self.free_functions: dict[str, list[Cursor]] = {}
        """The user's, by name."""
        self._cursors: dict[Callee, Cursor] = {}
        self._paths: dict[int, str] = {0: ""}
        self._variables: dict[Cursor, Variable] = {}
        self._earlier: dict[tuple[str, Storage, Span, Type, int | None], Variable] = {}
        self._callees: dict[Cursor, Callee] = {}
        self._has_defaults: dict[Cursor, bool] = {}
        self._recent_path, self._recent_codes = "", range(0)

    def place(self, location: Location, spelled: bool = False) -> tuple[str, int]:
        """Outside macros, Clang numbers a file's bytes in a row, so most places follow from the one before."""
        code = location.code
        if code in self._recent_codes:
            return self._recent_path, code - self._recent_codes.start
        handle, offset = libclang.place(location, spelled)
        if handle not in self._paths:
            self._paths[handle] = os.path.realpath(os.fsdecode(libclang.file_name(handle)))
        path = self._paths[handle]
        if code < _FIRST_MACRO_CODE and path in self.sources:
            self._recent_path = path
            self._recent_codes = range(code - offset, code - offset + len(self.sources[path].text) + 1)
        return path, offset

    def add_headers(self, paths: list[str], folders: tuple[str, ...]) -> None:
        """Those that flags or macros lead to. `owns` would miss one that has nothing but macros."""
        for name in (name for name in paths if name.startswith(folders)):
            if (path := os.path.realpath(name)) != os.path.normpath(name):
                self.tree.stamp(name)  # the link may come to lead elsewhere
            if not path.startswith((*_SYSTEM_FOLDERS, sys.prefix + os.sep + "lib")) and self.tree.text(path):
                self.sources.setdefault(path, self.tree.source(path))

    def owns(self, cursor: Cursor) -> bool:
        """Whether a declaration is the user's. Notes headers that the tree's include lines do not lead to."""
        location = cursor.location
        path = self.place(location)[0]
        if path not in self.sources:
            if not path or libclang.is_in_system_header(location) or path.startswith(_SYSTEM_FOLDERS):
                return False
            if not self.tree.text(path):
                return False
            self.sources[path] = self.tree.source(path)
        return True

    def extent(self, cursor: Cursor) -> Span:
        extent, codes = cursor.extent, self._recent_codes
        if extent.start in codes and extent.end in codes:
            return Span(self._recent_path, extent.start - codes.start, extent.end - codes.start)
        return Span(*self.place(libclang.start_of(extent)), self.place(libclang.end_of(extent))[1])

    def name_of(self, cursor: Cursor) -> str:
        """As it is written, also if it was masked for Clang."""
        name = cursor.spelling
        span = self.name_span(cursor) if name.startswith(MASK) else None
        return self.sources[span.path].slice(span) if span and span.path in self.sources else name

    def name_span(self, cursor: Cursor) -> Span:
        path, offset = self.place(cursor.location)
        return Span(path, offset, offset + len(cursor.spelling.partition("<")[0]))

    def spelled_at(self, cursor: Cursor) -> tuple[str, int]:
        return self.place(cursor.location, spelled=True)

    def word_at(self, cursor: Cursor) -> str:
        """The word that a cursor starts with, in the user's code or in a macro of theirs, else the macro's name."""
        for path, offset in (self.spelled_at(cursor), self.place(cursor.location)):
            if path in self.sources:
                return self.sources[path].tokens.at(offset).text
        return ""

    def keep_variables_of(self, earlier: "Entities") -> None:
        """A variable that several functions name stays one object when their file is parsed again."""
        lasting = (each for each in earlier._variables.values() if not each.is_automatic)
        self._earlier = earlier._earlier | {
            (each.qualified_name, each.storage, each.span, each.type, each.constant): each for each in lasting
        }

    def variable(self, cursor: Cursor) -> Variable:
        if cursor not in self._variables:
            lower = self.types.decayed if _is_pointer_in_disguise(cursor) else self.types.lower
            type_ = UNKNOWN_TYPE if cursor.is_invalid else lower(cursor.type)
            name, span = self.name_of(cursor), self.name_span(cursor)
            storage = self._storage(cursor, span)
            is_local = storage in (Storage.LOCAL, Storage.PARAMETER, Storage.TEMPLATE)
            at_file_scope = not is_local and not is_in_a_function(cursor)
            full_name = qualified_name(cursor).removesuffix(cursor.spelling) + name if at_file_scope else name
            constant = self._constant(cursor, type_)
            variable = Variable(name, full_name, type_, storage, span, at_file_scope, constant)
            self._variables[cursor] = self._earlier.get((full_name, storage, span, type_, constant), variable)
        return self._variables[cursor]

    def _storage(self, cursor: Cursor, span: Span) -> Storage:
        if cursor.kind == CursorKind.PARM_DECL:
            return Storage.PARAMETER
        if cursor.kind == CursorKind.TEMPLATE_NON_TYPE_PARAMETER:
            return Storage.TEMPLATE
        if cursor.kind != CursorKind.VAR_DECL:
            return Storage.STATIC
        is_extern = cursor.is_extern
        is_shared = cursor.has_attribute(CursorKind.CUDASHARED_ATTR)
        words = self._specifiers(span) if is_shared or is_extern else []
        if is_shared or "__shared__" in words:
            return Storage.DYNAMIC_SHARED if is_extern or "extern" in words else Storage.SHARED
        scope = cursor.semantic_parent
        in_function = scope is not None and scope.kind in FUNCTION_KINDS
        is_static = is_extern or cursor.is_static
        return Storage.LOCAL if in_function and not is_static else Storage.STATIC

    def _specifiers(self, name: Span) -> list[str]:
        """The words before a declared name. Clang drops or never sees those of an `extern __shared__` scalar."""
        source = self.sources.get(name.path)
        words: list[str] = []
        if source:
            token = source.tokens.before(name.start)
            while token.text not in (";", "{", "}", "") and token.directive < 0:
                words.append(token.text)
                token = source.tokens.after(token, -1)
        return words

    @staticmethod
    def _constant(cursor: Cursor, type_: Type) -> int | None:
        if cursor.kind == CursorKind.ENUM_CONSTANT_DECL:
            return cursor.enumerator_value() if type_.is_integer else None
        if cursor.kind == CursorKind.VAR_DECL and type_.const and type_.is_integer and not type_.volatile:
            return cursor.evaluate()
        return None

    def _has_unseen_base(self, record: Cursor) -> bool:
        """Clang drops a base that it does not know, and another build may add one."""
        span = self.extent(record) if self.owns(record) else None
        if span is None or span.path not in self.sources:
            return False
        source = self.sources[span.path]
        head = source.skim.code[span.start : span.end].partition("{")[0]
        if source.directives.branches_within(span.start, span.start + len(head)):
            return True
        while (shorter := _BRACKETED.sub("", head)) != head:
            head = shorter
        _, colon, bases = head.replace("::", "").partition(":")
        return bool(colon) and bases.count(",") + 1 > len(record.type.bases)

    def callee(self, cursor: Cursor) -> Callee:
        if cursor not in self._callees:
            self._callees[cursor] = self._callee(cursor)
            self._cursors[self._callees[cursor]] = cursor
        return self._callees[cursor]

    def cursor_of(self, callee: Callee) -> Cursor:
        return self._cursors[callee]

    def _callee(self, cursor: Cursor) -> Callee:
        # Clang declares a builtin such as `__syncthreads` at its first use, in the user's file.
        is_builtin = cursor.spelling.startswith(("__builtin_", "__sync", "__nvvm_")) and cursor.definition is None
        chain, users = template_chain(cursor), self.owns(cursor) and not is_builtin
        is_template = cursor.kind == CursorKind.FUNCTION_TEMPLATE
        kind = cursor.templated_kind if is_template else cursor.kind
        is_method = kind in (CursorKind.CXX_METHOD, CursorKind.CONVERSION_FUNCTION) and not cursor.is_static_method
        parameters = None
        if cursor.type.kind == TypeKind.FUNCTIONPROTO:
            parameters = tuple(map(self.types.decayed, cursor.type.parameters))
        owner = cursor.semantic_parent
        return Callee(
            name=cursor.spelling.partition("<")[0] if kind == CursorKind.CONSTRUCTOR else cursor.spelling,
            qualified_name=qualified_name(cursor),
            candidates=(tuple(link.symbol for link in chain),) if users else (),
            library=not users,
            parameters=parameters,
            is_method=is_method,
            is_const=is_method and cursor.is_const_method,
            is_virtual=is_method and cursor.is_virtual_method,
            is_implicit=cursor.is_defaulted and owner is not None and self.types.copies_bytes(cursor, owner.type),
            is_defaulted=cursor.is_defaulted,
            returns_reference=cursor.result_type.canonical.kind in (TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE),
            template_arguments=self.template_arguments(cursor),
            defaults=tuple(map(self._default, cursor.parameters)) if users else (),
        )

    def has_default_arguments(self, function: Cursor) -> bool:
        """False for a library's function."""
        if function not in self._has_defaults:
            parameters = function.parameters if self.owns(function) else ()
            self._has_defaults[function] = any(each.initialiser is not None for each in parameters)
        return self._has_defaults[function]

    def _default(self, parameter: Cursor) -> int | None:
        value = parameter.initialiser
        span = self.extent(value) if value is not None else None
        source = self.sources.get(span.path) if span else None
        is_number = source and span and source.slice(span).isdecimal() and source.directives.branch_at(span.start) < 0
        return value.evaluate() if value is not None and is_number else None

    def overloaded(self, reference: Cursor, is_qualified: bool) -> Callee:
        """A name that is looked up again in each instantiation, where its arguments can lead to later declarations."""
        options, visible = [], reference.overloads
        known_here = {cursor.canonical for cursor in visible}
        is_found_by_arguments = visible and not is_qualified and reference.spelling.isidentifier()
        others = self.free_functions.get(reference.spelling, []) if is_found_by_arguments else []
        for cursor in visible + [other for other in others if other not in known_here]:
            inner = cursor.definition if cursor.kind not in FUNCTION_KINDS else cursor
            options.append(self.callee(inner) if inner is not None and inner.kind in FUNCTION_KINDS else None)
        known = [option for option in options if option]
        name = reference.spelling
        if len(options) == 1 and known:
            return replace(known[0], name=name)
        return Callee(
            name=name,
            qualified_name=known[0].qualified_name if known else name,
            candidates=tuple(chain for option in known for chain in option.candidates),
            library=len(known) < len(options) or any(option.library for option in known),
            is_method=any(option.is_method for option in known),
        )

    def template_arguments(self, cursor: Cursor) -> tuple[Type | int | None, ...]:
        return tuple(
            self.types.lower(each) if isinstance(each, ClangType) else each for each in cursor.template_arguments
        )
