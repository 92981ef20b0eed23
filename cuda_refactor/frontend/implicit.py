"""The code that C++ runs where no expression names it. libclang has no cursors for these calls."""

from collections.abc import Iterator

from clang.cindex import CursorKind
from clang.cindex import TypeKind as Clang

from cuda_refactor.model.types import ImplicitCall, Role

from .cursors import ClangType, Cursor, codes_of
from .entities import FUNCTION_KINDS, VARIABLE_KINDS, Entities
from .reading import code_in

_REFERENCES = (Clang.LVALUEREFERENCE, Clang.RVALUEREFERENCE)
_KNOWN_ATTRIBUTES = (
    CursorKind.ALIGNED_ATTR,
    CursorKind.CUDACONSTANT_ATTR,
    CursorKind.CUDADEVICE_ATTR,
    CursorKind.CUDASHARED_ATTR,
)
_HARMLESS_ATTRIBUTES = ("unused", "maybe_unused", "gnu", "managed", "grid_constant", "used", "deprecated")
_PLAIN_RANGES = ("std::initializer_list<", "std::array<", "cuda::std::array<")
_ONLY_COMPUTES = {
    *(CursorKind.INTEGER_LITERAL, CursorKind.FLOATING_LITERAL, CursorKind.CHARACTER_LITERAL, CursorKind.STRING_LITERAL),
    *(CursorKind.CXX_BOOL_LITERAL_EXPR, CursorKind.CXX_NULL_PTR_LITERAL_EXPR, CursorKind.GNU_NULL_EXPR),
    *(CursorKind.CSTYLE_CAST_EXPR, CursorKind.CXX_STATIC_CAST_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR),
    *(CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR, CursorKind.CONDITIONAL_OPERATOR, CursorKind.CXX_UNARY_EXPR),
    *(CursorKind.INIT_LIST_EXPR, CursorKind.CALL_EXPR),
}
_VARIABLES = (CursorKind.VAR_DECL, CursorKind.PARM_DECL)
MAY_CALL_IMPLICITLY = codes_of(
    *_VARIABLES,
    *(CursorKind.CALL_EXPR, CursorKind.INIT_LIST_EXPR, CursorKind.LAMBDA_EXPR, CursorKind.CXX_FOR_RANGE_STMT),
    *(CursorKind.CXX_NEW_EXPR, CursorKind.CXX_DELETE_EXPR, CursorKind.CONSTRUCTOR),
)


def implicit_calls(cursor: Cursor, entities: Entities) -> tuple[ImplicitCall, ...]:
    """Those of this cursor alone. Where Clang does not tell which of several constructors runs, all are listed."""
    return tuple(dict.fromkeys(_Finder(entities).at(cursor))) if cursor.code in MAY_CALL_IMPLICITLY else ()


def is_generated_default_constructor(function: Cursor) -> bool:
    """It has no body to follow. What it runs for bases and members is among the implicit calls of each use."""
    return function.kind is CursorKind.CONSTRUCTOR and bool(function.is_defaulted and function.is_default_constructor)


def indirect_member(member: Cursor) -> str:
    """Describes a member access that does not name a part of its object by that part's own name, else ''."""
    field = member.referenced
    if field is None or field.kind != CursorKind.FIELD_DECL:
        return ""
    if field.type.canonical.kind in _REFERENCES:
        return f"the reference member `{field.spelling}`"
    is_qualified = any(child.kind == CursorKind.TYPE_REF for child in member.children)
    return f"the qualified member `{field.spelling}`" if is_qualified else ""


def _record(type_: ClangType) -> ClangType | None:
    """The class of an object or of an array's elements, unless it depends on a template's parameter."""
    type_ = type_.canonical
    while type_.kind == Clang.CONSTANTARRAY:
        type_ = type_.element.canonical
    return type_ if type_.kind == Clang.RECORD and type_.size >= 0 else None


def _parts(record: ClangType) -> list[ClangType]:
    return [part for member in (*record.bases, *record.fields) if (part := _record(member.type)) is not None]


def _constructors(record: ClangType) -> list[Cursor]:
    """Those that the user wrote. An instantiated class lists its constructor templates only in its pattern."""
    declaration = record.declaration
    members = (declaration.specialized_template or declaration).children if declaration is not None else []
    templates = [each for each in members if each.kind == CursorKind.FUNCTION_TEMPLATE]
    return [
        *(each for each in record.methods if each.kind == CursorKind.CONSTRUCTOR and not each.is_defaulted),
        *(each for each in templates if each.templated_kind == CursorKind.CONSTRUCTOR),
    ]


class _Finder:
    def __init__(self, entities: Entities) -> None:
        self.entities = entities

    def at(self, cursor: Cursor) -> Iterator[ImplicitCall]:
        match cursor.kind:
            case CursorKind.VAR_DECL | CursorKind.PARM_DECL:
                yield from self._destructors(cursor.type)
                yield from self._attributes(cursor)
            case CursorKind.CALL_EXPR:
                yield from self._call(cursor)
            case CursorKind.INIT_LIST_EXPR:
                yield from self._aggregate(cursor)
            case CursorKind.LAMBDA_EXPR:
                yield from self._members(cursor.type, Role.INITIALISER, any_constructor=True)
                yield from self._destructors(cursor.type)
            case CursorKind.CONSTRUCTOR if (owner := cursor.semantic_parent) is not None:
                yield from self._members(owner.type, Role.INITIALISER)
            case CursorKind.CXX_NEW_EXPR:
                yield from self._allocator(cursor.type.canonical.pointee)
            case CursorKind.CXX_DELETE_EXPR:
                for operand in code_in(cursor):
                    yield from self._destructors(operand.type.canonical.pointee)
                    yield from self._allocator(operand.type.canonical.pointee)
            case CursorKind.CXX_FOR_RANGE_STMT:
                for range_ in code_in(cursor)[-2:-1]:
                    type_ = range_.type.canonical
                    if type_.kind == Clang.RECORD and not type_.spelling.startswith(_PLAIN_RANGES):
                        yield from self._iterators(type_)

    def _iterators(self, range_: ClangType) -> Iterator[ImplicitCall]:
        """A class of iterators runs further code, which is not followed."""
        description = f"the iterators of `{range_.spelling}`"
        ends = [each for each in range_.methods if each.spelling in ("begin", "end")] if self._is_users(range_) else []
        are_pointers = all(each.result_type.canonical.kind == Clang.POINTER for each in ends)
        if not are_pointers or len({each.spelling for each in ends}) < 2:
            yield ImplicitCall(Role.INITIALISER, None, description)
        else:
            yield from (ImplicitCall(Role.INITIALISER, self.entities.callee(each), description) for each in ends)

    def _call(self, call: Cursor) -> Iterator[ImplicitCall]:
        target = call.referenced
        if target is None or target.kind not in FUNCTION_KINDS:
            return
        if target.result_type.canonical.kind not in _REFERENCES:
            yield from self._destructors(call.type)
        if is_generated_default_constructor(target) and (owner := target.semantic_parent) is not None:
            yield from self._members(owner.type, Role.INITIALISER)  # under `new T[n]` the call's type is `T[]`
        if self.entities.has_default_arguments(target):
            omitted = sum(each.kind == CursorKind.UNEXPOSED_EXPR and not each.extent.start for each in call.children)
            for parameter in target.parameters[-omitted:] if omitted else ():
                yield from self._expression(parameter.initialiser, f"a default argument of `{target.spelling}`")

    def _aggregate(self, values: Cursor) -> Iterator[ImplicitCall]:
        """Clang shows the list as it is written, without what converts its values or stands in for missing ones."""
        record = _record(values.type)
        if record is not None and values.type.canonical.kind == Clang.CONSTANTARRAY:
            yield from self._constructors(record, Role.CONVERSION, any_constructor=True)
        yield from self._members(values.type, Role.CONVERSION, any_constructor=True)
        yield from self._destructors(values.type)
        for value in code_in(values):
            given = _record(value.type)
            for method in given.methods if given is not None else ():
                if method.kind == CursorKind.CONVERSION_FUNCTION and self.entities.owns(method):
                    yield ImplicitCall(Role.CONVERSION, self.entities.callee(method), f"`{method.spelling}`")

    def _members(self, type_: ClangType, role: Role, any_constructor: bool = False) -> Iterator[ImplicitCall]:
        """What initialises the bases and fields of a class."""
        record = _record(type_)
        if record is None or not self._is_users(record):
            return
        for field in record.fields if not record.is_pod else ():
            yield from self._expression(_member_initialiser(field), f"the initialiser of `{field.spelling}`")
        for part in _parts(record):
            yield from self._constructors(part, role, any_constructor)
            yield from self._members(part, role, any_constructor)

    def _constructors(self, record: ClangType, role: Role, any_constructor: bool) -> Iterator[ImplicitCall]:
        if record.is_pod and not (any_constructor and self._is_users(record)):
            return
        for constructor in _constructors(record):
            is_template = constructor.kind == CursorKind.FUNCTION_TEMPLATE
            if any_constructor or is_template or constructor.is_default_constructor:
                description = f"a constructor of `{record.spelling}`"
                yield ImplicitCall(role, self.entities.callee(constructor), description)
                for parameter in constructor.parameters if self._is_users(record) else ():
                    yield from self._expression(parameter.initialiser, f"a default argument of {description}")

    def _destructors(self, type_: ClangType) -> Iterator[ImplicitCall]:
        record = _record(type_)
        if record is None or not self.entities.types.lower(record).has_destructor:
            return
        description = f"the destructor of `{record.spelling}`"
        if not self._is_users(record):
            yield ImplicitCall(Role.DESTRUCTOR, None, description)
            return
        for method in record.methods:
            if method.kind == CursorKind.DESTRUCTOR and (method.is_virtual_method or not method.is_defaulted):
                yield ImplicitCall(Role.DESTRUCTOR, self.entities.callee(method), description)
        for part in _parts(record):
            yield from self._destructors(part)

    def _allocator(self, element: ClangType) -> Iterator[ImplicitCall]:
        if self.entities.types.lower(element).scalar.has_allocator:
            yield ImplicitCall(Role.INITIALISER, None, f"the `operator new` or `delete` of `{element.spelling}`")
        for name in ("operator new", "operator new[]", "operator delete", "operator delete[]"):
            if any(len(each.type.parameters) == 1 for each in self.entities.free_functions.get(name, ())):
                yield ImplicitCall(Role.CONVERSION, None, f"the program's own `{name}`")

    def _attributes(self, variable: Cursor) -> Iterator[ImplicitCall]:
        for attribute in variable.attributes:
            if attribute.kind not in _KNOWN_ATTRIBUTES:
                name = self.entities.word_at(attribute).strip("_")
                if name not in _HARMLESS_ATTRIBUTES:
                    yield ImplicitCall(Role.DESTRUCTOR, None, f"the attribute `{name}` of `{variable.spelling}`")

    def _expression(self, expression: Cursor | None, description: str) -> Iterator[ImplicitCall]:
        """Code that is written outside any function. Its calls are followed, if the rest only computes."""
        pending = [] if expression is None else [expression]
        while pending:
            part = pending.pop()
            pending += code_in(part)
            if not self._only_computes(part):
                yield ImplicitCall(Role.INITIALISER, None, description)
                return
            target = part.referenced if part.kind == CursorKind.CALL_EXPR else None
            if target is not None and target.kind in FUNCTION_KINDS:
                yield ImplicitCall(Role.INITIALISER, self.entities.callee(target), description)
            yield from self.at(part)

    def _only_computes(self, part: Cursor) -> bool:
        match part.kind:
            case CursorKind.UNARY_OPERATOR:
                return part.unary_operator in ("+", "-", "~", "!")
            case CursorKind.BINARY_OPERATOR:
                return part.binary_operator != "="
            case CursorKind.DECL_REF_EXPR if (target := part.referenced) is not None:
                if target.kind not in VARIABLE_KINDS:
                    return target.kind in FUNCTION_KINDS
                type_ = self.entities.variable(target).type
                return target.kind != CursorKind.VAR_DECL or (type_.const and type_.is_arithmetic)
            case CursorKind.MEMBER_REF_EXPR:  # another number of the object that is being made
                return not code_in(part) and self.entities.types.lower(part.type).is_arithmetic
            case kind:
                return kind in _ONLY_COMPUTES

    def _is_users(self, record: ClangType) -> bool:
        return record.declaration is not None and self.entities.owns(record.declaration)


def _member_initialiser(field: Cursor) -> Cursor | None:
    """A field's children also hold its array sizes and its width, which are integer constants."""
    values = code_in(field)
    if not values or field.is_bit_field:
        return None
    is_size = field.type.canonical.kind == Clang.CONSTANTARRAY and values[-1].evaluate() is not None
    return None if is_size else values[-1]
