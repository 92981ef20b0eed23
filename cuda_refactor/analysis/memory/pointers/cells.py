"""Abstract memory, and what code does to it. Nothing here holds a syntax node, so summaries can be stored."""

from collections.abc import Hashable
from enum import IntEnum, auto
from typing import NamedTuple

from cuda_refactor.ir.instructions import ANY_FIELD
from cuda_refactor.model.types import Type, TypeKind
from cuda_refactor.project.source import Span

Fields = tuple[str, ...]
HEAP_ALIGNMENT = 16
_MAX_FIELDS = 6
_MAX_INDIRECTIONS = 4


class Region(IntEnum):
    """The comments give each object's key."""

    LOCAL = auto()  # its slot
    GLOBAL = auto()  # its slot
    HEAP = auto()  # the site that allocates it
    CLOSURE = auto()  # its instruction's index
    FUNCTION = auto()  # its instruction's index
    RETURNED = auto()  # a `Returned`
    FOREIGN = auto()  # the index of the call that returns a pointer to escaped memory
    UNKNOWN = auto()  # any escaped memory
    ARGUMENT = auto()  # its position
    POINTEE = auto()  # the cell of the caller's that points to it
    REACHABLE = auto()  # likewise, with all that can be reached from there


class Site(NamedTuple):
    """A node of some function."""

    unit: str
    function: Span
    symbol: str
    node: int


class Returned(NamedTuple):
    """Memory that a callee made. The numbers are those of nodes."""

    call: int
    origin: int
    """In the callee: an allocation, or a further call."""
    made: Hashable


class Object(NamedTuple):
    """All the elements of an array, and all that one allocation gives, are one object."""

    region: Region
    key: Hashable = None

    @property
    def is_callers(self) -> bool:
        return self.region >= Region.ARGUMENT


class Cell(NamedTuple):
    """A part of an object. As a value, it stands for a pointer to that part."""

    object: Object
    fields: Fields = ()
    is_contents: bool = False
    """As a value, it is a copy of that part instead, with all the pointers in it."""

    def field(self, *names: str) -> "Cell":
        if not names or ANY_FIELD in self.fields or self.object.region is Region.UNKNOWN:
            return self
        fields = (*self.fields, *names)
        if ANY_FIELD in fields or len(fields) > _MAX_FIELDS:
            fields = (*fields[: min(_MAX_FIELDS, (*fields, ANY_FIELD).index(ANY_FIELD))], ANY_FIELD)
        return Cell(self.object, fields, self.is_contents)

    @property
    def contents(self) -> "Cell":
        return Cell(self.object, self.fields, True)

    @property
    def anywhere(self) -> "Cell":
        """Any part of the same object."""
        return Cell(self.object).field(ANY_FIELD)


UNKNOWN = Cell(Object(Region.UNKNOWN))


def overlap(first: Fields, second: Fields) -> bool:
    for left, right in zip(first, second, strict=False):
        if ANY_FIELD in (left, right):
            return True
        if left != right:
            return False
    return True


def holders(object_: Object) -> list[Cell]:
    """The cells through which a caller's object is reached, from the nearest to the argument."""
    chain = []
    while isinstance(object_.key, Cell):
        chain.append(object_.key)
        object_ = object_.key.object
    return chain


def pointee(cell: Cell) -> Cell:
    """What a cell of the caller's points to on entry. A list or a tree becomes one object."""
    if cell.object.region is Region.REACHABLE:
        return cell.anywhere
    chain = holders(cell.object)
    if len(chain) >= _MAX_INDIRECTIONS or (cell.fields and any(each.fields == cell.fields for each in chain)):
        return Cell(Object(Region.REACHABLE, Cell(cell.object, cell.fields))).anywhere
    return Cell(Object(Region.POINTEE, Cell(cell.object, cell.fields)))


class Action(IntEnum):
    READ = auto()
    WRITE = auto()
    CLEAR = auto()
    """A store of null."""
    UNSEEN = auto()
    """Text with no syntax tree may read and write it, anywhere in the function."""
    DEFERRED = auto()
    """A lambda or function that the caller supplies may write it. The caller knows better."""
    FREE = auto()
    LEAK = auto()
    """Code that is not followed gets its address."""
    SHARE = auto()
    """Its address goes into a `__shared__` pointer of the function's own."""
    ATOMIC = auto()
    GLOBAL_ONLY = auto()
    ALIGN = auto()
    DOUBT = auto()
    OTHER = auto()
    """Anything else that can be observed: output, a barrier, an allocation."""
    VARY = auto()
    """The result can differ between threads that pass the same arguments."""


WRITES = (Action.WRITE, Action.CLEAR, Action.UNSEEN)


class Effect(NamedTuple):
    action: Action
    text: str = ""
    """The reason for a leak or a doubt, or the `alias_class` of an access."""
    site: Site | None = None
    span: Span | None = None
    remedy: str = ""
    assumption: str = ""
    """With which a `review` fix can ignore a leak."""
    borrower: str = ""
    """The unknown function that gets the pointer. A `review` fix can ignore that leak if the owner frees the memory."""
    is_read_only: bool = False
    """Of a leak through a `const` reference."""
    alignment: int = 0


READ, WRITE, OTHER, VARY = (Effect(each) for each in (Action.READ, Action.WRITE, Action.OTHER, Action.VARY))
VOLATILE = Effect(Action.OTHER, "volatile")
"""A thread may wait for another with such an access, and then see its stores."""


def alias_class(type_: Type) -> str:
    """Accesses of two classes touch different objects, as nvcc assumes too. '' can touch any."""
    if type_.kind is TypeKind.POINTER:
        return "pointer"
    return f"{type_.kind.name}{type_.size}" if type_.is_arithmetic and type_.size != 1 else ""


class Passed(NamedTuple):
    """An argument."""

    cells: frozenset[Cell]
    is_address: bool = False
    is_const: bool = False


class Invocation(NamedTuple):
    """A call of a lambda or a function pointer that the caller supplies."""

    callables: frozenset[Cell]
    arguments: tuple[Passed, ...]
    site: Site


class Summary(NamedTuple):
    """What a call does, in terms of its arguments."""

    effects: frozenset[tuple[Cell, Effect]] = frozenset()
    stores: frozenset[tuple[Cell, Cell]] = frozenset()
    """Where it puts which pointers."""
    result: frozenset[Cell] = frozenset()
    invocations: frozenset[Invocation] = frozenset()
    returns_address: bool = False
    pins_result: bool = False
    """The object that it returns can be reached by a pointer that was made before it was returned."""
