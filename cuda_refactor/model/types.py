"""Types and the entities that names refer to."""

from dataclasses import dataclass, field
from enum import Enum, auto

from cuda_refactor.project.source import Span


class TypeKind(Enum):
    VOID = auto()
    BOOL = auto()
    INTEGER = auto()
    FLOAT = auto()
    POINTER = auto()
    REFERENCE = auto()
    ARRAY = auto()
    RECORD = auto()
    PARAMETER = auto()
    """A template's type parameter."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Type:
    kind: TypeKind
    spelling: str
    """As the user wrote it, without top-level qualifiers."""
    canonical: str
    size: int | None = None
    alignment: int | None = None
    element: "Type | None" = None
    count: int | None = None
    signed: bool = False
    const: bool = False
    volatile: bool = False
    restrict: bool = field(default=False, compare=False)
    is_bit_field: bool = field(default=False, compare=False)
    """Only the type of a member access has it."""
    plain: bool = True
    """Clang calls it plain old data: creating, copying and destroying one runs no code."""
    has_destructor: bool = False
    has_allocator: bool = False
    is_union: bool = False
    has_independent_fields: bool = True
    """Each field, at any depth, holds what was last stored under its name: none is a reference, `mutable`, a
    bit-field, or hidden by a namesake."""
    fields: "tuple[Field, ...] | None" = field(default=None, compare=False, repr=False)
    """Of a record whose bytes are all in named members or padding. Pointers to records have no `element` here."""

    @property
    def is_integer(self) -> bool:
        return self.kind in (TypeKind.INTEGER, TypeKind.BOOL)

    @property
    def is_arithmetic(self) -> bool:
        return self.is_integer or self.kind is TypeKind.FLOAT

    @property
    def is_indexable(self) -> bool:
        return self.kind in (TypeKind.POINTER, TypeKind.ARRAY)

    @property
    def is_dependent(self) -> bool:
        """Whether it may differ between the instantiations of a template."""
        if self.element:
            return self.element.is_dependent
        return self.kind is TypeKind.PARAMETER or (self.kind is TypeKind.UNKNOWN and bool(self.canonical))

    @property
    def value(self) -> "Type":
        """The type without its reference."""
        return self.element if self.kind is TypeKind.REFERENCE and self.element else self

    @property
    def pointee(self) -> "Type":
        return self.element if self.is_indexable and self.element else UNKNOWN_TYPE

    @property
    def scalar(self) -> "Type":
        """The type without its array dimensions."""
        inner = self
        while inner.kind is TypeKind.ARRAY and inner.element:
            inner = inner.element
        return inner

    @property
    def limits(self) -> tuple[int, int] | None:
        if self.kind is TypeKind.BOOL:
            return 0, 1
        if self.kind is not TypeKind.INTEGER or not self.size:
            return None
        bits = 8 * self.size - self.signed
        return (-(1 << bits) if self.signed else 0), (1 << bits) - 1


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    type: Type


UNKNOWN_TYPE = Type(TypeKind.UNKNOWN, "", "", plain=False)
ADDRESS = Type(TypeKind.POINTER, "", "*", 8, 8)
INT = Type(TypeKind.INTEGER, "int", "int", 4, 4, signed=True)
UNSIGNED = Type(TypeKind.INTEGER, "unsigned", "unsigned int", 4, 4)
BOOL = Type(TypeKind.BOOL, "bool", "bool", 1, 1)
BYTE = Type(TypeKind.INTEGER, "unsigned char", "unsigned char", 1, 1)


class Storage(Enum):
    LOCAL = auto()
    PARAMETER = auto()
    TEMPLATE = auto()
    """A template's value parameter."""
    STATIC = auto()
    """Any variable that outlives a call and is not shared; enumerators too."""
    SHARED = auto()
    DYNAMIC_SHARED = auto()
    """Declared `extern __shared__`."""


@dataclass(frozen=True, eq=False)
class Variable:
    """Compared by identity: a unit has one object for each declaration."""

    name: str
    qualified_name: str
    type: Type
    storage: Storage
    span: Span
    """Of the name in the declaration."""
    at_file_scope: bool = False
    constant: int | None = None

    @property
    def is_automatic(self) -> bool:
        return self.storage in (Storage.LOCAL, Storage.PARAMETER)


@dataclass(frozen=True)
class Callee:
    """What a call names. A call that depends on a template parameter has only candidates."""

    name: str
    qualified_name: str = ""
    candidates: tuple[tuple[str, ...], ...] = ()
    """For each of the user's functions that it may be: its symbol, then those of the templates it comes from."""
    library: bool = False
    """It is, or may be, declared in a system header."""
    parameters: tuple[Type, ...] | None = None
    is_method: bool = False
    is_const: bool = False
    is_virtual: bool = False
    is_implicit: bool = False
    """A constructor or assignment that only copies or leaves bytes."""
    is_defaulted: bool = False
    """The compiler writes it."""
    returns_reference: bool = False
    template_arguments: tuple[Type | int | None, ...] = ()
    defaults: tuple[int | None, ...] = ()
    """For each parameter, its default argument if that is written as a number."""


class Role(Enum):
    """Why code runs that no expression names."""

    CONVERSION = auto()
    """It gets the value of its node: a constructor, a conversion function or a replaced `operator new`."""
    OPERATOR = auto()
    """It gets the operands of its node: the overload that an instantiation chooses."""
    TARGET = auto()
    """What a dependent call turns out to call."""
    INITIALISER = auto()
    """A default argument, a default member initialiser, or the constructor of a member."""
    DESTRUCTOR = auto()


@dataclass(frozen=True)
class ImplicitCall:
    role: Role
    callee: Callee | None
    """None for code that is not followed, which has every effect."""
    description: str
    """A noun phrase, such as "the destructor of `Guard`"."""
